//! Finds what two lines of work have in common.

mod renamings;

use std::collections::{BTreeMap, BTreeSet};

use super::capture::{Capture, stored_state};
use crate::merge::{self, Fate, Mode, Renamed, Request, Setting, State};
use crate::plan::{Alias, Choice, Conflict, Name, Place, Side};
use crate::project::{Ancestry, Branch, Project, Undos, Vacated, Withdrawal};
use crate::{Code, Error, Result};
use renamings::{Renamings, Trail};

pub struct Base {
    pub state: State,
    /// Where its own ancestors disagree.
    pub disputed: Vec<Place>,
    /// Where a recovery kept it from reaching the branch that it was merged into.
    pub skipped: Vec<Place>,
    /// Its things that a side has under another name.
    pub earlier: Vec<Renamed>,
}

/// What became of one ancestor's things as the base was made.
#[derive(Default)]
struct Folded {
    id: i64,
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

/// The trail that leads from a given ancestor.
type Trails<'a> = dyn Fn(i64) -> Trail<'a> + 'a;

pub struct History<'a> {
    project: &'a Project,
    setting: Setting<'a>,
    ancestry: Ancestry,
    branches: Vec<Branch>,
    undos: Undos,
    renamings: Renamings,
}

impl<'a> History<'a> {
    pub fn load(project: &'a Project, setting: Setting<'a>) -> Result<Self> {
        let metadata = project.metadata()?;
        Ok(Self {
            project,
            setting,
            ancestry: metadata.ancestry()?,
            branches: metadata.branches()?,
            undos: Undos::load(metadata)?,
            renamings: Renamings::load(metadata)?,
        })
    }

    /// The base for merging what descends from `source` into what descends from `target`.
    pub fn base(&self, source: &[i64], target: &[i64]) -> Result<Base> {
        let (ancestry, standing) =
            self.undos.as_seen_by(&self.ancestry, &[source, target].concat());
        let nearest = ancestry.nearest_common(source, target);
        let renamings = self.renamings.with(&standing);
        let (mut base, folded) = self.union(&nearest)?;
        for withdrawal in self.undos.withdrawals(&ancestry, &nearest, [source, target]) {
            let trail = |id| renamings.since(&ancestry, id, [&[id], &nearest]);
            self.withdraw(&mut base, withdrawal, &trail)?;
        }
        self.trace(&mut base, &folded, &|id| renamings.since(&ancestry, id, [source, target]))?;
        Ok(base)
    }

    /// The things of a snapshot that a descendant has under another name, as a merge from the
    /// one into the other needs them.
    pub fn renamed_since(&self, id: i64, head: i64) -> Result<Vec<Renamed>> {
        let (mut base, folded) = self.union(&[id])?;
        let trail = |id| self.renamings.since(&self.ancestry, id, [&[id], &[head]]);
        self.trace(&mut base, &folded, &trail).map(|()| base.earlier)
    }

    /// Notes the things of a base's ancestors that have not simply kept their names.
    fn trace(&self, base: &mut Base, ancestors: &[Folded], trail: &Trails<'_>) -> Result<()> {
        let in_doubt = base.disputed.iter().filter_map(Place::thing).collect();
        for ancestor in ancestors {
            let mut trail = trail(ancestor.id);
            if trail.is_empty() && ancestor.names.is_empty() {
                continue;
            }
            let state = stored_state(self.project, ancestor.id)?;
            let mut names = trail.suspects(&state.database)?;
            names.extend(ancestor.names.keys().cloned());
            for name in names {
                if let Some(in_base) = ancestor.name(&name, &in_doubt)
                    && merge::has_thing(self.setting.trees, &state, &name)?
                {
                    base.earlier.push(Renamed { base: in_base, sides: trail.follow(&name) });
                }
            }
        }
        Ok(())
    }

    /// Merges snapshots with each other. Also says what that did to the things of each.
    fn union(&self, ids: &[i64]) -> Result<(Base, Vec<Folded>)> {
        let first = ids
            .first()
            .ok_or_else(|| Error::damaged_store("the two branches have no ancestor in common"))?;
        let (mut base, mut folded) =
            (self.stored(*first)?, vec![Folded { id: *first, ..Folded::default() }]);
        for count in 1..ids.len() {
            let common = self.base(&ids[count..=count], &ids[..count])?;
            let (aliases, [own, others]) =
                self.fold(&mut base, &common, self.stored(ids[count])?)?;
            folded.iter_mut().for_each(|earlier| earlier.later.push(others.clone()));
            folded.push(Folded {
                id: ids[count],
                names: Alias::by_name(&aliases),
                own,
                later: Vec::new(),
            });
        }
        Ok((base, folded))
    }

    fn stored(&self, id: i64) -> Result<Base> {
        Ok(Base {
            state: stored_state(self.project, id)?,
            disputed: Vec::new(),
            skipped: self.project.metadata()?.snapshot(id)?.skipped,
            earlier: Vec::new(),
        })
    }

    /// To the branch whose work was undone, the undo must not look like a deletion of that work.
    /// Taken out of the base too, the work is new again. `trail` leads from the work to the base.
    fn withdraw(&self, base: &mut Base, withdrawal: Withdrawal, trail: &Trails<'_>) -> Result<()> {
        let Withdrawal { after, mut rest, mut parts } = withdrawal;
        // A project that an older version collected has only the two states around the merge.
        for id in self.ancestry.with_bases(rest.iter().chain(&parts).copied().collect()) {
            if self.project.metadata()?.find_snapshot(id)?.is_none() {
                rest.truncate(1);
                parts.clear();
            }
        }
        let ((mut with, folded), without) = if parts.is_empty() {
            (self.union(&[after])?, self.union(&rest)?.0)
        } else {
            (self.union(&parts)?, self.base(&parts, &rest)?)
        };
        self.trace(&mut with, &folded, trail)?;
        // What is left of the work is called as the work calls it.
        with.earlier.iter_mut().for_each(|thing| thing.sides[0] = Fate::Called(thing.base.clone()));
        self.fold(base, &with, Base { skipped: Vec::new(), ..without }).map(drop)
    }

    /// Merges `other` into `base`. Where they conflict, the base is no longer known.
    /// Returns how things of `other` were renamed, and what it and `base` vacated.
    fn fold(
        &self,
        base: &mut Base,
        common: &Base,
        other: Base,
    ) -> Result<(Vec<Alias>, [Vacated; 2])> {
        let request =
            Request::new(self.setting, Mode::Ancestors, [&common.state, &other.state, &base.state]);
        // Two things that only share a name are both ancestors of what the sides have.
        let choose = &|conflict: &Conflict| {
            Some(if conflict.both.is_empty() { Choice::Side(Side::Target) } else { Choice::Both })
        };
        let Base { disputed, skipped, earlier, .. } = common;
        let outcome = Request { disputed, skipped, earlier, choose, ..request }.run()?;
        if let Some(conflict) = outcome.conflicts.first() {
            return Err(Error::failed(
                Code::NoBase,
                format!(
                    "the branches' ancestors cannot be merged: {}: {}",
                    conflict.subject, conflict.reason
                ),
            )
            .hint("reset one branch from the other, with `forkpress branch reset`"));
        }
        let guessed = outcome.settled.into_iter().filter(|(_, choice)| *choice != Choice::Both);
        base.disputed.extend(guessed.flat_map(|(conflict, _)| conflict.places));
        base.skipped.extend(other.skipped);
        base.state = outcome.result;
        Ok((outcome.aliases, outcome.vacated))
    }

    /// Whether a merge that changes nothing must be recorded all the same. It must if the source
    /// has taken back work that a third branch still has, or that branch would bring it in later.
    pub fn must_record(&self, base: &Base, source: &Branch, target: &Branch) -> Result<bool> {
        if !base.skipped.is_empty() {
            return Ok(true);
        }
        let known = self.ancestry.ancestors(&[target.head]);
        if known.contains(&source.head) {
            return Ok(false);
        }
        let others = self.branches.iter().filter(|other| other.name != source.name);
        let shared: BTreeSet<_> = others
            .flat_map(|other| self.ancestry.nearest_common(&[source.head], &[other.head]))
            .collect();
        for &id in shared.difference(&known) {
            let old = self.base(&[id], &[target.head])?.state;
            if merge::changes(self.setting, &old, &stored_state(self.project, id)?)?.has_work {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Fails if the branch has work that no other branch has.
    pub fn refuse_unmerged(&self, capture: &Capture, verb: &str) -> Result<()> {
        let name = &capture.branch.name;
        let others = self.branches.iter().filter(|other| other.name != *name);
        let others: Vec<_> = others.map(|other| other.head).collect();
        let base = self.base(&[capture.branch.head], &others)?;
        if base.skipped.is_empty()
            && !merge::changes(self.setting, &base.state, &capture.state)?.has_work
        {
            return Ok(());
        }
        Err(Error::failed(Code::UnmergedWork, format!("{name} has work that is in no other branch"))
            .hint(format!("see it with `forkpress branch diff {name}` and merge it, or {verb} it anyway with `--force`")))
    }
}
