//! Finds what two lines of work have in common.

mod renamings;

use std::collections::BTreeSet;

use super::capture::{Capture, stored_state};
use crate::merge::{self, Mode, Renamed, Request, Setting, State};
use crate::plan::{Alias, Choice, Conflict, Name, Place, Side};
use crate::project::{Ancestry, Branch, Project, Undos, Withdrawal};
use crate::{Error, Result};
use renamings::Renamings;

pub struct Base {
    pub state: State,
    /// Where its own ancestors disagree.
    disputed: Vec<Place>,
    /// Where a recovery kept it from reaching the branch that it was merged into.
    skipped: Vec<Place>,
    /// Its things that a side has under another name.
    pub earlier: Vec<Renamed>,
}

impl Base {
    /// Where it says nothing about which side has changed, by the names of the side that keeps its own.
    pub fn unknown(&self, yielder: Side) -> Vec<Place> {
        let follow = |place| renamings::follow(place, &self.earlier, yielder.other());
        self.disputed.iter().map(follow).chain(self.skipped.iter().cloned()).collect()
    }
}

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
        let (mut base, folded) = self.union(&nearest)?;
        for withdrawal in self.undos.withdrawals(&ancestry, &nearest, [source, target]) {
            self.withdraw(&mut base, withdrawal)?;
        }
        let renamings = self.renamings.with(&standing);
        for (ancestor, folded) in nearest.iter().zip(&folded) {
            let traced =
                renamings.trace(&ancestry, (*ancestor, folded), [&nearest, source, target]);
            base.earlier.extend(self.present(*ancestor, traced)?);
        }
        Ok(base)
    }

    /// The things of a snapshot that a descendant has under another name, as a merge from the
    /// one into the other needs them.
    pub fn renamed_since(&self, id: i64, head: i64) -> Result<Vec<Renamed>> {
        self.present(id, self.renamings.trace(&self.ancestry, (id, &[]), [&[id], &[id], &[head]]))
    }

    /// Those of the traced names that something in the snapshot has.
    fn present(&self, id: i64, traced: Vec<(Name, Renamed)>) -> Result<Vec<Renamed>> {
        let mut present = Vec::new();
        if !traced.is_empty() {
            let state = stored_state(self.project, id)?;
            for (name, renamed) in traced {
                let is_there = merge::has_thing(self.setting.trees, &state, &name)?;
                present.extend(is_there.then_some(renamed));
            }
        }
        Ok(present)
    }

    /// Merges snapshots with each other. Also says, for each, how that renamed its things.
    fn union(&self, ids: &[i64]) -> Result<(Base, Vec<Vec<Alias>>)> {
        let first = ids
            .first()
            .ok_or_else(|| Error::damaged_store("the two branches have no ancestor in common"))?;
        let (mut base, mut folded) = (self.stored(*first)?, vec![Vec::new()]);
        for count in 1..ids.len() {
            let common = self.base(&ids[count..=count], &ids[..count])?;
            folded.push(self.fold(&mut base, &common, self.stored(ids[count])?)?);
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
    /// Taken out of the base too, the work is new again.
    fn withdraw(&self, base: &mut Base, withdrawal: Withdrawal) -> Result<()> {
        let Withdrawal { after, mut rest, mut parts } = withdrawal;
        // A project that an older version collected has only the two states around the merge.
        for id in self.ancestry.with_bases(rest.iter().chain(&parts).copied().collect()) {
            if self.project.metadata()?.find_snapshot(id)?.is_none() {
                rest.truncate(1);
                parts.clear();
            }
        }
        let (with, without) = if parts.is_empty() {
            (self.stored(after)?, self.union(&rest)?.0)
        } else {
            (self.union(&parts)?.0, self.base(&parts, &rest)?)
        };
        self.fold(base, &with, Base { skipped: Vec::new(), ..without }).map(drop)
    }

    /// Merges `other` into `base`. Where they conflict, the base is no longer known.
    /// Returns how things of `other` were renamed.
    fn fold(&self, base: &mut Base, common: &Base, other: Base) -> Result<Vec<Alias>> {
        let request =
            Request::new(self.setting, Mode::Ancestors, [&common.state, &other.state, &base.state]);
        // Two things that only share a name are both ancestors of what the sides have.
        let choose = &|conflict: &Conflict| {
            Some(if conflict.both.is_empty() { Choice::Side(Side::Target) } else { Choice::Both })
        };
        let disputed = &common.unknown(request.yielder);
        let outcome = Request { disputed, earlier: &common.earlier, choose, ..request }.run()?;
        if let Some(conflict) = outcome.conflicts.first() {
            return Err(Error::failed(
                "NO_BASE",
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
        Ok(outcome.aliases)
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
        Err(Error::failed("UNMERGED_WORK", format!("{name} has work that is in no other branch"))
            .hint(format!("see it with `forkpress branch diff {name}` and merge it, or {verb} it anyway with `--force`")))
    }
}
