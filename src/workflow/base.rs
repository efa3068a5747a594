//! Finds what two lines of work have in common.

use std::collections::{BTreeMap, BTreeSet};

use super::capture::{Capture, stored_state};
use crate::merge::{self, Mode, Renamed, Request, Setting, State};
use crate::plan::{Alias, Choice, Conflict, Name, Place, Side};
use crate::project::{Ancestry, Project, Run, Status};
use crate::{Error, Result};

pub struct Base {
    pub state: State,
    /// Where its own ancestors disagree.
    pub disputed: Vec<Place>,
    /// Its things that a side has under another name.
    pub earlier: Vec<Renamed>,
}

/// A merge that renamed things of one of its parents.
struct Renaming {
    merge: i64,
    /// That parent and its ancestors.
    yielder: BTreeSet<i64>,
    /// From what that parent calls a thing to what the merge does.
    names: BTreeMap<Name, Name>,
}

/// What a thing is called in each of two snapshots, given their ancestors. The last merge among
/// those that renamed it decides. `renamings` are in order, oldest first.
fn trace(name: &Name, renamings: &[&Renaming], lines: [&BTreeSet<i64>; 2]) -> [Name; 2] {
    let mut given = Vec::<(i64, Name)>::new();
    let latest = |given: &[(i64, Name)], line: &BTreeSet<i64>| {
        given.iter().rfind(|(merge, _)| line.contains(merge)).map_or(name, |(_, name)| name).clone()
    };
    for renaming in renamings {
        let new = renaming.names.get(&latest(&given, &renaming.yielder));
        given.extend(new.map(|new| (renaming.merge, new.clone())));
    }
    lines.map(|line| latest(&given, line))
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
        // For each of `nearest`: the names that its things have in the base, where they differ.
        let mut folded = vec![Vec::new()];
        for count in 1..nearest.len() {
            let inner = self.base(&nearest[count..=count], &nearest[..count])?;
            folded.push(self.fold(
                &mut base,
                &inner,
                &stored_state(self.project, nearest[count])?,
            )?);
        }

        let metadata = self.project.metadata()?;
        let (undone, aliases) = (metadata.undone()?, metadata.aliases()?);
        if undone.is_empty() && aliases.is_empty() && nearest.len() == 1 {
            return Ok(base);
        }
        let [in_base, in_source, in_target] =
            [&nearest[..], source, target].map(|ids| self.ancestry.ancestors(ids));
        // To the branch whose work was undone, the undo must not look like a deletion of that work.
        // Taken out of the base too, the work is new again.
        for (undo, merge) in undone {
            let (Some(undone_at), Some(before), Some(after)) =
                (undo.after, merge.before, merge.after)
            else {
                continue;
            };
            let (undoer, other) =
                match [&in_source, &in_target].map(|line| line.contains(&undone_at)) {
                    [true, false] => (&in_source, target),
                    [false, true] => (&in_target, source),
                    _ => continue,
                };
            let work = self.ancestry.brought_by(&merge);
            let is_author = |head: i64, name: Option<&String>| {
                name == merge.source.as_ref()
                    || self.ancestry.own_line(head).any(|id| work.contains(&id) && id != after)
            };
            let has = |snapshot: i64, wanted: &[i64]| {
                let line = self.ancestry.ancestors(&[snapshot]);
                wanted.iter().any(|id| line.contains(id))
            };
            // The undo has met an author with all of the work, in either direction, and lost.
            let is_redone = |run: &Run| {
                let whole: Vec<_> = merge.merged.into_iter().chain([after]).collect();
                let met = |undoing: Option<i64>, author: Option<i64>, name: Option<&String>| {
                    undoing.is_some_and(|id| has(id, &[undone_at]))
                        && author.is_some_and(|id| is_author(id, name) && has(id, &whole))
                };
                run.id > undo.id
                    && run.after.is_some_and(|id| undoer.contains(&id))
                    && (met(run.before, run.merged, run.source.as_ref())
                        || met(run.merged, run.before, Some(&run.target)))
            };
            let branches = metadata.branches()?;
            let name = |head| {
                branches
                    .iter()
                    .find(|b| b.head == head && b.created_at <= merge.started_at)
                    .map(|b| &b.name)
            };
            // Work that the undo does not descend from came to the undoer afresh.
            let shared: Vec<_> = in_base.intersection(&work).copied().collect();
            if has(undone_at, &shared)
                && other.iter().any(|&head| is_author(head, name(head)))
                && !metadata
                    .runs()?
                    .iter()
                    .any(|run| run.status == Status::Completed && is_redone(run))
            {
                let state = stored_state(self.project, after)?;
                let with_merge = Base { state, disputed: Vec::new(), earlier: Vec::new() };
                self.fold(&mut base, &with_merge, &stored_state(self.project, before)?)?;
            }
        }
        let mut later = Vec::new();
        for (merge, parents, aliases) in aliases {
            if let (false, &[_, yielder]) = (in_base.contains(&merge), &parents[..])
                && (in_source.contains(&merge) || in_target.contains(&merge))
            {
                let names = aliases.iter().filter_map(Alias::names).collect();
                later.push(Renaming { merge, yielder: self.ancestry.ancestors(&[yielder]), names });
            }
        }
        for (ancestor, folded) in nearest.iter().zip(folded) {
            let folded: BTreeMap<_, _> = folded.iter().filter_map(Alias::names).collect();
            let renamings: Vec<_> =
                later.iter().filter(|later| later.yielder.contains(ancestor)).collect();
            let names: BTreeSet<_> = renamings
                .iter()
                .map(|later| &later.names)
                .chain([&folded])
                .flat_map(BTreeMap::keys)
                .collect();
            let state = stored_state(self.project, *ancestor)?;
            for name in names {
                if merge::has_thing(self.setting.trees, &state, name)? {
                    let [source, target] = trace(name, &renamings, [&in_source, &in_target]);
                    base.earlier.push([folded.get(name).unwrap_or(name).clone(), source, target]);
                }
            }
        }
        Ok(base)
    }

    /// Merges `other` into `base`. Where they conflict, the base is no longer known.
    /// Returns how things of `other` were renamed.
    fn fold(&self, base: &mut Base, common: &Base, other: &State) -> Result<Vec<Alias>> {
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
        Ok(outcome.aliases)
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
