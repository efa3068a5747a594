//! The two sides of a merge, and a value for each.

use std::ops::{Index, IndexMut};

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Side {
    Source,
    Target,
}

impl Side {
    pub const BOTH: [Self; 2] = [Self::Source, Self::Target];

    /// Its position in [`Self::BOTH`].
    pub fn index(self) -> usize {
        self.pick(0, 1)
    }

    #[must_use]
    pub fn other(self) -> Self {
        if self == Self::Source { Self::Target } else { Self::Source }
    }

    pub fn pick<T>(self, source: T, target: T) -> T {
        if self == Self::Source { source } else { target }
    }
}

/// One value for the source and one for the target. Unlike a pair, it has no order to get wrong.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Sides<T> {
    pub source: T,
    pub target: T,
}

impl<T> Sides<T> {
    pub fn from_fn(mut value: impl FnMut(Side) -> T) -> Self {
        Self { source: value(Side::Source), target: value(Side::Target) }
    }

    /// `own` for `side`, and `other` for the other side.
    pub fn seen_from(side: Side, own: T, other: T) -> Self {
        match side {
            Side::Source => Self { source: own, target: other },
            Side::Target => Self { source: other, target: own },
        }
    }

    pub fn map<U>(self, mut change: impl FnMut(T) -> U) -> Sides<U> {
        Sides { source: change(self.source), target: change(self.target) }
    }

    pub fn iter(&self) -> impl Iterator<Item = &T> {
        [&self.source, &self.target].into_iter()
    }
}

impl<T> Index<Side> for Sides<T> {
    type Output = T;

    fn index(&self, side: Side) -> &T {
        side.pick(&self.source, &self.target)
    }
}

impl<T> IndexMut<Side> for Sides<T> {
    fn index_mut(&mut self, side: Side) -> &mut T {
        side.pick(&mut self.source, &mut self.target)
    }
}
