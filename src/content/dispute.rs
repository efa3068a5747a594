//! What becomes of a part that the two sides changed differently.

/// Positions in arrays of three versions.
pub(super) const BASE: usize = 0;
pub(super) const SOURCE: usize = 1;
pub(super) const TARGET: usize = 2;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum OnDispute {
    /// The merge fails.
    Conflict,
    /// The disputed part becomes as it is in the source. The rest merges as usual.
    Source,
    Target,
}

impl OnDispute {
    /// The position of the version that wins.
    pub(super) fn winner(self) -> Option<usize> {
        self.settle(SOURCE, TARGET)
    }

    /// Settles a part that is known to be disputed.
    pub fn settle<T>(self, source: T, target: T) -> Option<T> {
        match self {
            Self::Conflict => None,
            Self::Source => Some(source),
            Self::Target => Some(target),
        }
    }

    /// Merges a part that can only be taken whole.
    pub(super) fn pick<T: PartialEq>(self, base: T, source: T, target: T) -> Option<T> {
        if source == base || source == target {
            Some(target)
        } else if target == base {
            Some(source)
        } else {
            self.settle(source, target)
        }
    }

    /// Tries `in_parts` on a value that both sides changed. If that fails, all of it is disputed.
    pub(super) fn merge(
        self,
        base: Option<&[u8]>,
        source: &[u8],
        target: &[u8],
        in_parts: impl FnOnce() -> Option<Vec<u8>>,
    ) -> Option<Vec<u8>> {
        match pick(base, Some(source), Some(target)) {
            Some(whole) => whole.map(<[u8]>::to_vec),
            None => in_parts().or_else(|| self.settle(source, target).map(<[u8]>::to_vec)),
        }
    }
}

/// The merge of a value taken whole: `None` when the two sides changed it differently.
pub(super) fn pick<T: PartialEq>(base: T, source: T, target: T) -> Option<T> {
    OnDispute::Conflict.pick(base, source, target)
}

pub(super) fn other_side(side: usize) -> usize {
    SOURCE + TARGET - side
}
