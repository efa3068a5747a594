//! What an undo means for later merges. It reaches every branch but those whose work it took back.

use std::borrow::Cow;
use std::collections::BTreeSet;

use super::{Ancestry, Metadata, Operation, Run, Snapshot, Status};
use crate::Result;

struct Undo {
    run: i64,
    /// The snapshot that the undo made.
    result: i64,
    merge: Run,
    /// The target around that merge.
    before: i64,
    after: i64,
    /// The head of that merge's source, unless it has been deleted since.
    source_head: Option<i64>,
    /// The result of that merge, unless `gc` has dropped it or its source.
    kept: Option<Snapshot>,
}

struct Meeting<'r> {
    result: i64,
    other: i64,
    branch: Option<&'r String>,
}

/// Undone work that must be taken out of a base.
pub struct Withdrawal {
    /// The result of the merge that was undone.
    pub after: i64,
    /// Its target before it, and then the parts of its work that have been redone.
    pub rest: Vec<i64>,
    /// The latest snapshots of the work that the base has, unless it has `after`.
    pub parts: Vec<i64>,
}

pub struct Undos {
    undos: Vec<Undo>,
    /// The completed merges since the first undo.
    later: Vec<Run>,
}

impl Undo {
    /// Whether a snapshot is of a branch that made some of the work.
    fn is_author(&self, ancestry: &Ancestry, work: &BTreeSet<i64>, id: i64) -> bool {
        ancestry.own_line(id).any(|id| work.contains(&id) && id != self.after)
    }

    /// Each merge with the undo on one side: its result, and the other side's snapshot and branch.
    fn meetings<'r>(&self, ancestry: &Ancestry, runs: &'r [Run]) -> Vec<Meeting<'r>> {
        let (undoing, mut meetings) = (ancestry.descendants(self.result), Vec::new());
        for run in runs.iter().filter(|run| run.id > self.run) {
            let (Some(result), Some(target), Some(source)) = (run.after, run.before, run.merged)
            else {
                continue;
            };
            let ways = [(target, source, run.source.as_ref()), (source, target, Some(&run.target))];
            let ways = ways.into_iter().filter(|(undoer, ..)| undoing.contains(undoer));
            meetings.extend(ways.map(|(_, other, branch)| Meeting { result, other, branch }));
        }
        meetings
    }

    /// Each time that the undo met an author and lost: the result, and that author's snapshot.
    fn defeats(&self, ancestry: &Ancestry, work: &BTreeSet<i64>, runs: &[Run]) -> Vec<(i64, i64)> {
        let mut meetings = self.meetings(ancestry, runs);
        meetings.retain(|it| {
            it.branch == self.merge.source.as_ref() || self.is_author(ancestry, work, it.other)
        });
        meetings.dedup_by_key(|it| it.result);
        meetings.iter().map(|it| (it.result, it.other)).collect()
    }

    /// The snapshots whose work the undo took from a `line`: those that it descends from, and those
    /// of each branch that had the merge when the undo reached it. Other work came afresh.
    fn reach(&self, ancestry: &Ancestry, line: &BTreeSet<i64>, runs: &[Run]) -> BTreeSet<i64> {
        let had_merge = &ancestry.descendants(self.after) - &ancestry.descendants(self.result);
        let meetings = self.meetings(ancestry, runs).into_iter();
        let losers =
            meetings.filter(|it| line.contains(&it.result) && had_merge.contains(&it.other));
        ancestry.ancestors(&losers.map(|it| it.other).chain([self.result]).collect::<Vec<_>>())
    }

    /// The latest snapshots of the work that these snapshots descend from.
    fn parts(&self, ancestry: &Ancestry, work: &BTreeSet<i64>, ids: &[i64]) -> Vec<i64> {
        let mut had = &ancestry.ancestors(ids) & work;
        had.remove(&self.after);
        ancestry.latest(&had)
    }
}

impl Undos {
    pub fn load(metadata: &Metadata) -> Result<Self> {
        let undone = metadata.undone()?;
        let Some(first) = undone.first().map(|(undo, _)| undo.id) else {
            return Ok(Self { undos: Vec::new(), later: Vec::new() });
        };
        let (branches, mut later) = (metadata.branches()?, metadata.runs_after(first)?);
        later.retain(|run| run.status == Status::Completed && run.operation == Operation::Merge);
        let mut undos = Vec::new();
        for (undo, merge) in undone {
            let (Some(result), Some(before), Some(after)) = (undo.after, merge.before, merge.after)
            else {
                continue;
            };
            let source = branches.iter().find(|branch| {
                Some(&branch.name) == merge.source.as_ref() && branch.created_at <= merge.started_at
            });
            let kept = match merge.merged.map_or(Ok(None), |id| metadata.find_snapshot(id))? {
                Some(_) => metadata.find_snapshot(after)?,
                None => None,
            };
            let source_head = source.map(|branch| branch.head);
            undos.push(Undo { run: undo.id, result, merge, before, after, source_head, kept });
        }
        Ok(Self { undos, later })
    }

    /// The snapshots that hold what an undone merge brought: its result, and the source's.
    fn work(&self, ancestry: &Ancestry, undo: &Undo) -> BTreeSet<i64> {
        let mut merges: Vec<_> = self.undos.iter().collect();
        merges.sort_by_key(|other| -other.after);
        let [theirs, ours] = [undo.merge.merged, Some(undo.before)].map(|id| {
            let mut line = ancestry.ancestors(id.as_slice());
            // It has the work of each merge that was undone only later, or elsewhere.
            for other in &merges {
                if line.contains(&other.after) && !line.contains(&other.result) {
                    line.extend(ancestry.ancestors(other.merge.merged.as_slice()));
                }
            }
            line
        });
        theirs.difference(&ours).copied().chain([undo.after]).collect()
    }

    /// An undo cancels its merge's edge, but only for those who have heard of it. Returns the
    /// graph as `heads` know it, and the undone merges that still stand for them.
    pub fn as_seen_by<'a>(
        &self,
        ancestry: &'a Ancestry,
        heads: &[i64],
    ) -> (Cow<'a, Ancestry>, Vec<&Snapshot>) {
        let (mut seen, mut standing) = (Cow::Borrowed(ancestry), Vec::new());
        let mut waiting: Vec<_> =
            self.undos.iter().filter_map(|undo| Some((undo.kept.as_ref()?, undo.result))).collect();
        // A restored edge leads only to older merges.
        waiting.sort_by_key(|(merge, _)| -merge.id);
        let mut known = None;
        for (merge, undo) in waiting {
            let line = known.get_or_insert_with(|| seen.ancestors(heads));
            if line.contains(&merge.id) && !line.contains(&undo) {
                seen.to_mut().set_parents(merge.id, merge.parents.clone());
                standing.push(merge);
                known = None;
            }
        }
        (seen, standing)
    }

    /// For a merge of two sides whose nearest common ancestors are `base`: each undo that one side
    /// has, of work by the other. Newest first, since a merge may have brought an older undo.
    pub fn withdrawals(
        &self,
        ancestry: &Ancestry,
        base: &[i64],
        sides: [&[i64]; 2],
    ) -> Vec<Withdrawal> {
        if self.undos.is_empty() {
            return Vec::new();
        }
        let (in_base, lines) = (ancestry.ancestors(base), sides.map(|ids| ancestry.ancestors(ids)));
        let withdrawal = |undo: &Undo| {
            let (undoer, other) = match lines.each_ref().map(|line| line.contains(&undo.result)) {
                [true, false] => (&lines[0], sides[1]),
                [false, true] => (&lines[1], sides[0]),
                _ => return None,
            };
            let work = self.work(ancestry, undo);
            let is_author =
                |&id: &i64| Some(id) == undo.source_head || undo.is_author(ancestry, &work, id);
            let undone = undo.reach(ancestry, undoer, &self.later);
            if !in_base.intersection(&work).any(|id| undone.contains(id))
                || !other.iter().any(is_author)
            {
                return None;
            }
            let stands = |result: &i64| {
                let undoes =
                    |other: &Undo| other.after == *result && undoer.contains(&other.result);
                undoer.contains(result) && !self.undos.iter().any(undoes)
            };
            let defeats = undo.defeats(ancestry, &work, &self.later).into_iter();
            let authors: Vec<_> = defeats.filter(|it| stands(&it.0)).map(|it| it.1).collect();
            let redone = ancestry.ancestors(&authors);
            if undo.merge.merged.into_iter().chain([undo.after]).any(|id| redone.contains(&id)) {
                return None;
            }
            let rest = [vec![undo.before], undo.parts(ancestry, &work, &authors)].concat();
            let parts = match in_base.contains(&undo.after) {
                true => Vec::new(),
                false => undo.parts(ancestry, &work, base),
            };
            Some(Withdrawal { after: undo.after, rest, parts })
        };
        self.undos.iter().rev().filter_map(withdrawal).collect()
    }

    /// `kept`, and every snapshot that a merge among their descendants could need. An undone merge
    /// is part of the base for any branch that has its work but not the undo. Bases are merged with
    /// each other in turn, so the same goes for each of those.
    pub fn with_bases(&self, ancestry: &Ancestry, mut kept: BTreeSet<i64>) -> BTreeSet<i64> {
        let mut waiting: Vec<_> =
            self.undos.iter().map(|undo| (undo, self.work(ancestry, undo))).collect();
        loop {
            kept = ancestry.with_bases(kept);
            let (count, known) = (kept.len(), kept.clone());
            waiting.retain(|(undo, work)| {
                let undoing = ancestry.descendants(undo.result);
                let others: Vec<_> = known.difference(&undoing).copied().collect();
                if ancestry.ancestors(&others).is_disjoint(work) {
                    return true;
                }
                kept.extend([undo.before, undo.after].into_iter().chain(ancestry.latest(work)));
                for (_, author) in undo.defeats(ancestry, work, &self.later) {
                    kept.extend(undo.parts(ancestry, work, &[author]));
                }
                false
            });
            if kept.len() == count {
                return kept;
            }
        }
    }
}
