//! Lets an edit follow a file that the other side renamed.

use std::collections::{HashMap, HashSet};

use bstr::{BString, ByteSlice};

use super::attempt::{Attempt, Findings};
use super::paths::{Paths, ruling};
use crate::Result;
use crate::plan::{Conflict, ConflictKind, Decision, Place, Side, Sides};
use crate::tree::{Content, path};

/// The share of its lines, in percent, that a file must keep to count as renamed and edited.
const SIMILAR: usize = 60;
/// With more new files than this, only those of the same name or folder are compared.
const MAX_CANDIDATES: usize = 200;

const STUB_BYTES: u64 = 100;

pub fn follow(attempt: &Attempt<'_>, paths: &mut Paths, findings: &mut Findings) -> Result<()> {
    let added = Sides::from_fn(|side| Added::by(side, paths));
    let contested: Vec<_> = (paths.0.iter())
        .filter(|(_, v)| {
            v.source != v.base && v.target != v.base && (v.source.is_none() || v.target.is_none())
        })
        .filter_map(|(path, v)| {
            Some((path.clone(), *v.base.as_ref()?.content().filter(|content| content.size > 0)?))
        })
        .filter(|(path, _)| ruling(attempt, path).is_none())
        // Every plugin has the same stub that keeps its folder from being listed.
        .filter(|(path, content)| {
            !path::split(path).1.starts_with(b"index.") || content.size > STUB_BYTES
        })
        .collect();
    let mut taken = HashSet::new();
    for (old, content) in contested {
        let (side, edit) = match (&paths.0[&old].source, &paths.0[&old].target) {
            (None, Some(edit)) => (Side::Source, edit.clone()),
            (Some(edit), None) => (Side::Target, edit.clone()),
            _ => {
                if let [Some(theirs), Some(ours)] =
                    [&added.source, &added.target].map(|added| added.identical(&old, &content))
                {
                    findings.conflicts.push(renamed_twice(attempt, &old, theirs, ours));
                }
                continue;
            }
        };
        let added = &added[side];
        let new = match added.identical(&old, &content) {
            Some(new) => Some(new),
            None => added.similar(attempt, &old, &content)?,
        };
        let Some(new) = new.filter(|new| edit.content().is_some() && taken.insert(*new)) else {
            continue;
        };
        let base = paths.0.get_mut(&old).and_then(|versions| {
            *versions.side_mut(side.other()) = None;
            versions.base.clone()
        });
        if let Some(versions) = paths.0.get_mut(new) {
            (versions.base, *versions.side_mut(side.other())) = (base, Some(edit));
        }
        for path in [&old, new] {
            findings.waive("followed-rename", Place::Path(path.clone()));
        }
        let explanation =
            format!("{} renamed it to {new}, and the edit went there", attempt.name(side));
        findings.decisions.push(Decision::new(
            "followed-rename",
            format!("file {old}"),
            explanation,
        ));
    }
    Ok(())
}

fn renamed_twice(
    attempt: &Attempt<'_>,
    old: &BString,
    theirs: &BString,
    ours: &BString,
) -> Conflict {
    let reason =
        attempt.contrast(Side::Source, &format!("renamed to {theirs}"), &format!("to {ours}"));
    let names = [old, theirs, ours];
    let conflict = Conflict::new(
        ConflictKind::FileRenameConflict,
        Place::Path(old.clone()),
        format!("file {old}"),
        reason,
    );
    Conflict { places: names.map(|path| Place::Path(path.clone())).into(), ..conflict }
        .showing("path", names.map(|path| Some(path.clone())))
}

/// The files that only one side has added, by content.
struct Added(HashMap<[u8; 32], Vec<(BString, Content)>>);

impl Added {
    fn by(side: Side, paths: &Paths) -> Self {
        let mut added = HashMap::<_, Vec<_>>::new();
        for (path, versions) in &paths.0 {
            if let (None, None, Some(entry)) =
                (&versions.base, versions.side(side.other()), versions.side(side))
                && let Some(content) = entry.content()
            {
                added.entry(content.hash).or_default().push((path.clone(), *content));
            }
        }
        Self(added)
    }

    /// The one new file with these bytes; among several, the one with the same name.
    fn identical(&self, old: &[u8], content: &Content) -> Option<&BString> {
        let copies = self.0.get(&content.hash)?;
        let mut found = copies
            .iter()
            .filter(|(new, _)| copies.len() == 1 || path::split(new).1 == path::split(old).1);
        found.next().filter(|_| found.next().is_none()).map(|(new, _)| new)
    }

    /// The new file that has most of the old one's lines, unless two have as many.
    fn similar(
        &self,
        attempt: &Attempt<'_>,
        old: &[u8],
        content: &Content,
    ) -> Result<Option<&BString>> {
        let Some(text) = attempt.trees.read(content)?.filter(|text| !text.contains(&0)) else {
            return Ok(None);
        };
        let lines = |text: &[u8]| -> HashSet<BString> {
            text.lines().filter(|line| !line.trim().is_empty()).map(BString::from).collect()
        };
        let old_lines = lines(&text);
        let (folder, name) = path::split(old);
        let is_near = |new: &[u8]| {
            self.0.len() <= MAX_CANDIDATES
                || path::split(new).0 == folder
                || path::split(new).1 == name
        };
        let mut scores = Vec::new();
        for (new, candidate) in self.0.values().flatten().filter(|(new, _)| is_near(new)) {
            if candidate.size > 2 * content.size || content.size > 2 * candidate.size {
                continue;
            }
            let new_lines = lines(&attempt.trees.read(candidate)?.unwrap_or_default());
            let shared = old_lines.intersection(&new_lines).count();
            let percent = shared * 100 / old_lines.len().max(new_lines.len()).max(1);
            scores.extend((percent >= SIMILAR).then_some((percent, new)));
        }
        scores.sort();
        Ok(match scores[..] {
            [.., (second, _), (best, _)] if second == best => None,
            _ => scores.last().map(|(_, new)| *new),
        })
    }
}
