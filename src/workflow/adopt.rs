//! Gives claims to the undos of metadata format 1, which had none.
//!
//! It runs whenever such an undo turns up: after an upgrade, a recovery or a repair.

use std::collections::{BTreeMap, BTreeSet};

use crate::Result;
use crate::history::{Claimant, Claims, History, Sites, Undo, Undone};
use crate::project::{MAIN, Metadata, Operation, Run, Status};

pub fn old_undos(history: &mut History<impl Sites>, metadata: &Metadata) -> Result<()> {
    for (undo, merge) in metadata.undos_without_claims()? {
        let Some(id) = undo.after else { continue };
        let (record, mut changed) = (describe(history, metadata, &merge)?, BTreeMap::new());
        if let Some(record) = &record {
            // The snapshots that have heard of the undo, and whether they still lack the work.
            let mut lacks = BTreeMap::from([(id, true)]);
            let runs = metadata.runs_after(undo.id)?;
            let is_merge =
                |run: &&Run| run.operation == Operation::Merge && run.status == Status::Completed;
            let merges: BTreeMap<_, _> =
                runs.iter().filter(is_merge).map(|run| (run.after, run)).collect();
            for child in history.ancestry.descendants(id) {
                let parents = history.ancestry.parents(child);
                let is_author = |head: &i64| {
                    let is_named = merges.get(&Some(child)).is_some_and(|run| {
                        merge.source.as_ref()
                            == if run.before == Some(*head) {
                                Some(&run.target)
                            } else {
                                run.source.as_ref()
                            }
                    });
                    is_named
                        || history
                            .ancestry
                            .own_line(*head)
                            .any(|id| record.claimants.iter().any(|it| it.snapshot == Some(id)))
                };
                let is_open = child == id
                    || parents
                        .iter()
                        .all(|it| lacks.get(it).copied().unwrap_or_else(|| !is_author(it)));
                lacks.insert(child, is_open);
                if lacks.get(&parents[0]).is_some_and(|it| *it) != is_open
                    || history.claiming.contains(&child)
                {
                    let Claims { mut open, doubts } = history.claims(child)?;
                    open.extend(record.claims(id).filter(|_| is_open));
                    changed.insert(child, Claims { open, doubts });
                }
            }
        }
        metadata.adopt_undo(id, record.as_ref(), &changed)?;
        history.claiming.extend(changed.into_keys());
    }
    Ok(())
}

/// `None` if `gc` had found that no branch could miss the merge's work.
fn describe(
    history: &History<impl Sites>,
    metadata: &Metadata,
    merge: &Run,
) -> Result<Option<Undo>> {
    let sites = &history.sites;
    let (Some(with), Some(without), Some(merged)) = (merge.after, merge.before, merge.merged)
    else {
        return Ok(None);
    };
    if metadata.find_snapshot(with)?.is_none() || metadata.find_snapshot(without)?.is_none() {
        return Ok(None);
    }
    let work = &history.ancestry.ancestors(&[merged]) - &history.ancestry.ancestors(&[without]);
    let mut claimants = vec![metadata.source_of(merge)?];
    let mains = metadata.snapshots_of(MAIN)?;
    for branch in metadata.branches()?.iter().filter(|branch| branch.name != merge.target) {
        let last = history.ancestry.own_line(branch.head).find(|id| work.contains(id));
        let snapshot = last.filter(|id| !mains.contains(id));
        if snapshot.is_some() || last.is_some() && branch.name == MAIN {
            claimants.push(Claimant { line: Some(branch.line()), snapshot });
        }
    }
    let all = BTreeSet::from_iter(0..claimants.len());
    let places = sites.changes(&sites.stored(with)?.state, &sites.stored(without)?.state)?;
    let places = places.into_iter().map(|place| Undone {
        place,
        claimants: all.clone(),
        was_conflict: false,
    });
    Ok(Some(Undo { with, without, met: None, claimants, places: places.collect() }))
}
