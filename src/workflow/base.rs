//! Finds what two lines of work have in common.

use super::capture::{Capture, stored_state};
use crate::merge::{self, Mode, Request, Setting, State};
use crate::plan::{Alias, Choice, Conflict, Place, Side};
use crate::project::{Ancestry, Project};
use crate::{Error, Result};

pub struct Base {
    pub state: State,
    /// Where its own ancestors disagree.
    pub disputed: Vec<Place>,
    /// The aliases that only one side has.
    pub earlier: Vec<(Side, Vec<Alias>)>,
}

pub struct History<'a> {
    project: &'a Project,
    setting: Setting<'a>,
    ancestry: Ancestry,
}

impl<'a> History<'a> {
    pub fn load(project: &'a Project, setting: Setting<'a>) -> Result<Self> {
        Ok(Self { project, setting, ancestry: project.metadata()?.ancestry()? })
    }

    /// The base for merging what descends from `source` into what descends from `target`.
    /// Several nearest ancestors are merged with each other first.
    pub fn base(&self, source: &[i64], target: &[i64]) -> Result<Base> {
        let nearest = self.ancestry.nearest_common(source, target);
        let first = nearest
            .first()
            .ok_or_else(|| Error::damaged_store("the two branches have no ancestor in common"))?;
        let mut base = Base {
            state: stored_state(self.project, *first)?,
            disputed: Vec::new(),
            earlier: Vec::new(),
        };
        for count in 1..nearest.len() {
            let inner = self.base(&nearest[count..=count], &nearest[..count])?;
            self.fold(&mut base, &inner, &stored_state(self.project, nearest[count])?)?;
        }

        let metadata = self.project.metadata()?;
        let (undone, aliases) = (metadata.undone()?, metadata.aliases()?);
        if undone.is_empty() && aliases.is_empty() {
            return Ok(base);
        }
        let [in_base, in_source, in_target] =
            [&nearest[..], source, target].map(|ids| self.ancestry.ancestors(ids));
        let only_in = |id: Option<i64>| match id
            .map(|id| (in_source.contains(&id), in_target.contains(&id)))?
        {
            (true, false) => Some(Side::Source),
            (false, true) => Some(Side::Target),
            _ => None,
        };
        // If the branch whose merge was undone had already taken that merge in, the undo would
        // look like a deletion of its work. Taken out of the base too, that work is new again.
        for (undo, merge) in undone {
            if let (Some(undoer), Some(author), Some(before), Some(after)) =
                (only_in(undo.after), only_in(merge.merged), merge.before, merge.after)
                && undoer != author
                && in_base.contains(&after)
            {
                let with_merge = Base {
                    state: stored_state(self.project, after)?,
                    disputed: Vec::new(),
                    earlier: Vec::new(),
                };
                self.fold(&mut base, &with_merge, &stored_state(self.project, before)?)?;
            }
        }
        for (merge, parents, aliases) in aliases {
            let (Some(knowing), &[keeper, yielder]) = (only_in(Some(merge)), &parents[..]) else {
                continue;
            };
            let [kept, renamed] = [keeper, yielder].map(|id| self.ancestry.ancestors(&[id]));
            // Only a base from the yielder's line has the old IDs.
            if in_base.contains(&yielder)
                || nearest.iter().any(|id| renamed.contains(id) && !kept.contains(id))
            {
                match base.earlier.iter_mut().find(|(side, _)| *side == knowing) {
                    Some((_, known)) => known.extend(aliases),
                    None => base.earlier.push((knowing, aliases)),
                }
            }
        }
        Ok(base)
    }

    /// Merges `other` into `base`. Where they conflict, the base is no longer known.
    fn fold(&self, base: &mut Base, common: &Base, other: &State) -> Result<()> {
        let request =
            Request::new(self.setting, Mode::Ancestors, [&common.state, other, &base.state]);
        let choose = &|_: &Conflict| Some(Choice::Side(Side::Target));
        let outcome =
            Request { disputed: &common.disputed, earlier: &common.earlier, choose, ..request }
                .run()?;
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
        base.disputed.extend(outcome.settled.into_iter().flat_map(|(conflict, _)| conflict.places));
        base.state = outcome.result;
        Ok(())
    }

    /// Fails if the branch has work that no other branch has.
    pub fn refuse_unmerged(&self, capture: &Capture, verb: &str) -> Result<()> {
        let name = &capture.branch.name;
        let branches = self.project.metadata()?.branches()?;
        let others: Vec<_> =
            branches.iter().filter(|other| other.name != *name).map(|other| other.head).collect();
        let base = self.base(&[capture.branch.head], &others)?;
        if !merge::changes(self.setting, &base.state, &capture.state)?.has_work {
            return Ok(());
        }
        Err(Error::failed("UNMERGED_WORK", format!("{name} has work that is in no other branch"))
            .hint(format!("see it with `forkpress branch diff {name}` and merge it, or {verb} it anyway with `--force`")))
    }
}
