//! Which changes must go together, and what follows from naming some of them.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use crate::plan::Place;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Tie {
    /// The other is a part of it, and is shipped or left out with it.
    Owns,
    /// Like `Owns`, but the other is not left out while something that is shipped needs it.
    Holds,
    /// It is broken without the other, so leaving the other out leaves it out.
    Needs,
    /// The other is shipped with it, unless that is left out by name.
    Brings,
}

/// Each place that was reached, with the one that led to it unless it was named.
pub type Reached = BTreeMap<Place, Option<(Place, Tie)>>;

#[derive(Default)]
pub struct Ties {
    from: BTreeMap<Place, Vec<(Place, Tie)>>,
    needed_by: BTreeMap<Place, Vec<Place>>,
}

impl Ties {
    pub fn add(&mut self, from: &Place, tie: Tie, to: &Place) {
        self.from.entry(from.clone()).or_default().push((to.clone(), tie));
        if tie == Tie::Needs {
            self.needed_by.entry(to.clone()).or_default().push(from.clone());
        }
    }

    /// Neither is shipped without the other.
    pub fn join(&mut self, a: &Place, b: &Place) {
        self.add(a, Tie::Needs, b);
        self.add(b, Tie::Needs, a);
    }

    fn of(&self, place: &Place) -> impl Iterator<Item = (Place, Tie)> {
        self.from.get(place).into_iter().flatten().cloned()
    }

    fn needers(&self, place: &Place) -> impl Iterator<Item = &Place> {
        self.needed_by.get(place).into_iter().flatten()
    }

    /// All that is shipped with `named`, without passing through what is `left_out`.
    pub fn shipped_with(&self, named: &BTreeSet<Place>, left_out: &Reached) -> Reached {
        let named = named.iter().filter(|place| !left_out.contains_key(place));
        spread(Reached::new(), named.map(|place| (place.clone(), None)), |place| {
            self.of(place).filter(|(other, _)| !left_out.contains_key(other)).collect()
        })
    }

    /// All that must be left out with `named`.
    pub fn left_out_with(&self, named: &BTreeSet<Place>) -> Reached {
        let next = |place: &Place| {
            let parts = self.of(place).filter(|(_, tie)| *tie == Tie::Owns);
            parts.chain(self.needers(place).map(|other| (other.clone(), Tie::Needs))).collect()
        };
        let left_out = spread(Reached::new(), named.iter().map(|it| (it.clone(), None)), next);
        let mut held = Vec::new();
        for holder in left_out.keys() {
            for (place, tie) in self.of(holder).filter(|(_, tie)| *tie == Tie::Holds) {
                let parts: BTreeSet<_> =
                    self.of(&place).filter(|it| it.1 == Tie::Owns).map(|it| it.0).collect();
                let mut users = parts.iter().chain([&place]).flat_map(|it| self.needers(it));
                if users.all(|it| *it == place || parts.contains(it) || left_out.contains_key(it)) {
                    held.push((place.clone(), Some((holder.clone(), tie))));
                }
            }
        }
        spread(left_out, held, next)
    }
}

fn spread(
    mut reached: Reached,
    start: impl IntoIterator<Item = (Place, Option<(Place, Tie)>)>,
    next: impl Fn(&Place) -> Vec<(Place, Tie)>,
) -> Reached {
    let mut waiting = VecDeque::from_iter(start);
    while let Some((place, cause)) = waiting.pop_front() {
        reached.entry(place).or_insert_with_key(|place| {
            let others = next(place).into_iter();
            waiting.extend(others.map(|(other, tie)| (other, Some((place.clone(), tie)))));
            cause
        });
    }
    reached
}
