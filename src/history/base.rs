//! Finds the nearest common ancestors of two sides, merges them, and follows their things.

use std::collections::{BTreeMap, BTreeSet};

use super::graph::{Ancestry, Id};
use super::records::{Claimant, Claims, Line};
use super::sites::{Ancestor, Base, Sites};
use super::trail::{Fate, Renamed, Renamings};
use super::vacated::Vacated;
use crate::plan::{Name, Place, Side, Sides};
use crate::{Error, Result};

pub struct History<S> {
    pub sites: S,
    pub ancestry: Ancestry,
    pub renamings: Renamings,
    /// The snapshots that have claims of their own. Any other has those of its first parent.
    pub claiming: BTreeSet<Id>,
}

/// One side of a merge.
#[derive(Clone)]
pub struct Tip<State> {
    /// The snapshots that it descends from.
    pub heads: Vec<Id>,
    pub state: State,
    pub claims: Claims,
    /// `None` if it is no branch, and so keeps nothing from an undo.
    pub line: Option<Line>,
}

/// What became of one ancestor's things as the base was made.
#[derive(Default)]
struct Folded {
    names: BTreeMap<Name, Name>,
    /// What was vacated as it joined the base, and as each further ancestor did.
    own: Vacated,
    later: Vec<Vacated>,
}

impl Folded {
    /// What the base calls the thing, unless it is gone from there and that is not `in_doubt`.
    fn name(&self, old: &Name, in_doubt: &BTreeSet<Name>) -> Option<Name> {
        let name = self.names.get(old).unwrap_or(old);
        let is_gone = name == old && self.own.contains(old)
            || self.later.iter().any(|vacated| vacated.contains(name));
        (!is_gone || in_doubt.contains(name)).then(|| name.clone())
    }
}

impl<S: Sites> History<S> {
    /// The snapshot whose claims this one has.
    pub(super) fn claims_at(&self, id: Id) -> Option<Id> {
        let first = self.claiming.first()?;
        self.ancestry
            .own_line(id)
            .take_while(|id| id >= first)
            .find(|id| self.claiming.contains(id))
    }

    pub fn claims(&self, id: Id) -> Result<Claims> {
        self.claims_at(id).map_or(Ok(Claims::default()), |id| self.sites.claims(id))
    }

    /// A branch whose latest snapshot is `head`, and whose site is `state` now.
    pub fn tip(&self, line: Option<Line>, head: Id, state: S::State) -> Result<Tip<S::State>> {
        Ok(Tip { heads: vec![head], state, claims: self.claims(head)?, line })
    }

    pub fn stored_tip(&self, id: Id) -> Result<Tip<S::State>> {
        self.tip(None, id, self.sites.stored(id)?.state)
    }

    pub fn stored_base(&self, source: Id, target: Id) -> Result<Base<S::State>> {
        let (source, target) = (self.stored_tip(source)?, self.stored_tip(target)?);
        Ok(self.meet(Sides { source: &source, target: &target })?.base)
    }

    pub fn keeps(&self, line: &Line, head: Id, claimant: &Claimant) -> bool {
        let is_fork = |at| self.ancestry.own_line(head).find(|id| *id <= at) == Some(at);
        claimant.line.as_ref() == Some(line) || claimant.snapshot.is_some_and(is_fork)
    }

    /// What the descendants of `to` call places of the snapshot `from`, and whether the thing that
    /// was at each may still be there.
    pub(super) fn locate(
        &self,
        from: Id,
        to: &[Id],
        places: &[&Place],
    ) -> Result<Vec<(Place, bool)>> {
        let (mut names, mut gone) = (BTreeMap::new(), BTreeSet::new());
        for ancestor in self.ancestry.nearest_common(&[from], to) {
            for Renamed { sides: [own, other], .. } in self.follow(ancestor, [&[from], to], [])? {
                let Fate::Called(own) = own else { continue };
                gone.extend(matches!(other, Fate::Gone(_)).then(|| own.clone()));
                let (Fate::Called(name) | Fate::Gone(name)) = other;
                names.extend((name != own).then_some((own, name)));
            }
        }
        let mut found = Vec::from_iter(places.iter().map(|place| place.under(&names)));
        if !names.is_empty() {
            self.sites.rekey(&self.sites.stored(from)?.state, &mut found, &names)?;
        }
        let may_be_there =
            places.iter().map(|it| it.thing().is_none_or(|name| !gone.contains(&name)));
        Ok(found.into_iter().zip(may_be_there).collect())
    }

    /// The things of a snapshot that may have another name in its descendants, and those in `more`.
    pub fn follow(
        &self,
        id: Id,
        heads: [&[Id]; 2],
        more: impl IntoIterator<Item = Name>,
    ) -> Result<Vec<Renamed>> {
        let mut trail = self.renamings.since(&self.ancestry, id, heads);
        let mut names: BTreeSet<_> = trail.renamed().chain(more).collect();
        if names.is_empty() && trail.vacated().next().is_none() {
            return Ok(Vec::new());
        }
        let (state, mut things) = (self.sites.stored(id)?.state, Vec::new());
        for vacated in trail.vacated() {
            names.extend(self.sites.holders(&state, vacated)?);
        }
        for name in names {
            if self.sites.has(&state, &name)? {
                things.push(Renamed { sides: trail.follow(&name), base: name });
            }
        }
        Ok(things)
    }

    /// The nearest common ancestors, merged, and their claims.
    pub fn common(&self, heads: Sides<&[Id]>) -> Result<(Base<S::State>, Claims)> {
        let ancestors = self.ancestry.nearest_common(heads.source, heads.target);
        let (&first, others) = ancestors
            .split_first()
            .ok_or_else(|| Error::damaged_store("the two branches have no ancestor in common"))?;
        let Ancestor { state, mut skipped } = self.sites.stored(first)?;
        let (mut tip, mut disputed) = (self.tip(None, first, state)?, Vec::new());
        let mut folded = vec![Folded::default()];
        for &id in others {
            let other = self.sites.stored(id)?;
            skipped.extend(other.skipped);
            let other = self.tip(None, id, other.state)?;
            let sides = Sides { source: &other, target: &tip };
            let meeting = self.meet(sides)?;
            let joined = self.sites.join(&meeting.base, sides.map(|tip| &tip.state))?;
            let names = (Side::Source, &joined.names);
            tip.claims = self.review(&meeting, &joined.state, names)?;
            tip.heads.push(id);
            tip.state = joined.state;
            disputed.extend(joined.disputed);
            folded.iter_mut().for_each(|earlier| earlier.later.push(joined.vacated.target.clone()));
            folded.push(Folded { names: joined.names, own: joined.vacated.source, later: vec![] });
        }
        let in_doubt = disputed.iter().filter_map(Place::thing).collect();
        let mut earlier = Vec::new();
        for (&id, folded) in ancestors.iter().zip(&folded) {
            let things =
                self.follow(id, [heads.source, heads.target], folded.names.keys().cloned())?;
            earlier.extend(things.into_iter().filter_map(|Renamed { base, sides }| {
                Some(Renamed { base: folded.name(&base, &in_doubt)?, sides })
            }));
        }
        let slugs = heads.map(|heads| self.renamings.slugs(&self.ancestry, &ancestors, heads));
        Ok((Base { state: tip.state, ancestors, disputed, skipped, earlier, slugs }, tip.claims))
    }

    /// Whether the source has taken back work that one of `others` has, and the target has not
    /// seen. Unless even a merge without changes is recorded then, that work would come in later.
    pub fn has_retracted(
        &self,
        heads: Sides<Id>,
        others: &[Id],
        differs: impl Fn(&S::State, &S::State) -> Result<bool>,
    ) -> Result<bool> {
        let known = self.ancestry.ancestors(&[heads.target]);
        let others = others.iter().filter(|_| !known.contains(&heads.source));
        let shared =
            others.flat_map(|other| self.ancestry.nearest_common(&[heads.source], &[*other]));
        for &id in shared.collect::<BTreeSet<_>>().difference(&known) {
            if differs(&self.stored_base(id, heads.target)?.state, &self.sites.stored(id)?.state)? {
                return Ok(true);
            }
        }
        Ok(false)
    }
}
