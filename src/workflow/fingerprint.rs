//! Names a branch's work exactly, so that what is merged can be held to what was reviewed.

use std::collections::HashSet;

use super::base::History;
use super::capture::Capture;
use crate::history::Id;
use crate::merge::{self, Changes, Setting, State};
use crate::plan::{Action, Sides};
use crate::project::{Project, Status};
use crate::tree::Entry;
use crate::wording::count;
use crate::{Code, Error, Result};

/// How many runs into the target may lie between a dry run and its merge.
const MAX_RUNS_SINCE: usize = 100;

/// The ledger stores these, so equal changes must give the same one in every release.
pub(super) fn of(changes @ Changes { step, files, .. }: &Changes) -> Result<String> {
    let mut hasher = blake3::Hasher::new();
    let mut absorb = |bytes: postcard::Result<Vec<u8>>| {
        hasher.update(&bytes.map_err(Error::internal)?);
        Ok::<_, Error>(())
    };
    for change in &step.tables {
        if change.action != Action::Edit(Vec::new()) {
            absorb(postcard::to_stdvec(&(&change.table.sql, change.action == Action::Drop)))?;
        }
        let name = change.table.name.to_ascii_lowercase();
        changes.each_row(change, |row| {
            let cells = [&row.before, &row.after].map(|row| row.as_ref().map(|row| &*row.cells));
            absorb(postcard::to_stdvec(&(&name, cells)))
        })?;
    }
    for (objects, is_created) in [(&step.dropped_objects, false), (&step.created_objects, true)] {
        for object in objects {
            absorb(postcard::to_stdvec(&(is_created, &object.definition.structure)))?;
        }
    }
    if let Some(version) = step.user_version {
        absorb(postcard::to_stdvec(&version))?;
    }
    for change in files {
        let after = change.after.as_ref();
        let hash = after.and_then(Entry::content).map(|content| content.hash);
        absorb(postcard::to_stdvec(&(&change.path, after.map(Entry::to_string), hash)))?;
    }
    Ok(hasher.finalize().to_hex().to_string())
}

/// The hash of each change, whatever it was made to.
fn outcomes(Changes { step, files, .. }: &Changes) -> Result<HashSet<blake3::Hash>> {
    let mut all = HashSet::new();
    let mut add = |text: String| _ = all.insert(blake3::hash(text.as_bytes()));
    for change in &step.tables {
        let (name, layout) = (change.table.name.to_ascii_lowercase(), change.table.layout());
        if change.action != Action::Edit(Vec::new()) {
            add(format!("{} {}", change.table.sql, change.action == Action::Drop));
        }
        change.each_row(|row| {
            add(match (&row.before, &row.after) {
                (Some(old), None) => {
                    format!(
                        "{name} - {:?}",
                        layout.key_of(&old.cells).unwrap_or(old.cells.to_vec())
                    )
                }
                (_, new) => format!("{name} + {:?}", new.as_ref().map(|new| &new.cells)),
            });
            Ok(())
        })?;
    }
    step.dropped_objects.iter().for_each(|it| add(format!("- {:?}", it.key())));
    step.created_objects.iter().for_each(|it| add(it.definition.structure.clone()));
    step.user_version.iter().for_each(|version| add(version.to_string()));
    files.iter().for_each(|file| add(format!("{:?} {:?}", file.path, file.after)));
    Ok(all)
}

/// The source's work is what the target lacks, so it also changes when the target gets some of it,
/// or undoes some.
pub(super) struct Review<'a, 'h> {
    pub project: &'a Project,
    pub setting: Setting<'a>,
    pub history: &'a mut History<'h>,
    /// What `history` calls the source as it is now.
    pub source: Id,
    pub sides: Sides<&'a Capture>,
    /// The digest of the selection, if there is one.
    pub selection: Option<String>,
}

impl Review<'_, '_> {
    /// The fingerprint of the work since `base`, and of the selection. Fails unless all that work is
    /// among what the `expected` fingerprint stands for. Whoever reviewed all may ship any part.
    pub fn fingerprint(mut self, base: &State, expected: Option<&str>) -> Result<String> {
        let Sides { source, target } = self.sides.map(|side| &side.branch.name);
        let work = merge::changes(self.setting, base, &self.sides.source.state)?;
        let digest = of(&work)?;
        let refuse = |message: String| {
            Err(Error::failed(Code::NotAsExpected, message)
                .hint("review it again with `--dry-run`, and pass the fingerprint that this gives"))
        };
        let (expected, selection) = match expected.map(|it| it.split_once('-').ok_or(it)) {
            Some(Ok((work, selection))) => (work, Some(selection)),
            Some(Err(work)) => (work, None),
            None => (digest.as_str(), None),
        };
        if selection.is_some_and(|it| Some(it) != self.selection.as_deref()) {
            return refuse("that fingerprint is of another selection".into());
        }
        if expected != digest {
            let Some(reviewed) = self.reviewed(expected, base)? else {
                return refuse(format!(
                    "{source} has changed since the dry run that gave that fingerprint, or that was not for {target}"
                ));
            };
            if let unseen @ 1.. = outcomes(&work)?.difference(&outcomes(&reviewed)?).count() {
                return refuse(format!(
                    "{source} is as it was reviewed, but {target} has since given up some of its earlier work, so the merge would bring {} that the dry run did not show",
                    count(unseen, "change")
                ));
            }
        }
        Ok(Vec::from_iter([digest].into_iter().chain(self.selection)).join("-"))
    }

    /// The source's work as some earlier state of the target lacked it, if that has this digest.
    fn reviewed(&mut self, digest: &str, base: &State) -> Result<Option<Changes>> {
        let (Sides { source, target }, mut last) = (self.sides, base.clone());
        let runs = self.project.metadata()?.runs()?.into_iter();
        let runs =
            runs.filter(|it| it.target == target.branch.name && it.status == Status::Completed);
        for head in runs.filter_map(|run| run.before).take(MAX_RUNS_SINCE) {
            // From here on, `gc` has dropped what this needs.
            let Ok(base) = self.history.base(Sides { source: self.source, target: head }) else {
                break;
            };
            let base = base.state;
            if base.tree != last.tree || !base.database.image.is_identical_to(&last.database.image)
            {
                let work = merge::changes(self.setting, &base, &source.state)?;
                if of(&work)? == digest {
                    return Ok(Some(work));
                }
            }
            last = base;
        }
        Ok(None)
    }
}
