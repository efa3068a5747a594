//! Moves staged files into a live site, each by one rename.
//!
//! What a rename displaces is checked afterwards, and put back if it is not what the plan expected.
//! Checking only beforehand would leave a moment in which an edit could be lost.

use std::collections::BTreeSet;

use super::site::{changed_meanwhile, entry_in, is_open_database};
use super::stage::{Staged, Unit, makes_folder};
use crate::Result;
use crate::durable::{Batch, Folder, failpoint};
use crate::tree::{Entry, FileChange, path};

#[tracing::instrument(level = "debug", name = "publish", skip_all)]
pub fn move_in(
    staged @ Staged { site, .. }: &Staged<'_>,
    mut units: Vec<&Unit>,
    step: &str,
    done: &mut Vec<FileChange>,
) -> Result<Vec<String>> {
    units.iter().try_for_each(|unit| staged.check(unit))?;
    // Code may need a new file as soon as it is in place, and an old one until it is replaced.
    units.sort_by_key(|unit| match &staged.changes[unit.changes[0]] {
        FileChange { before: None, .. } => (0, 0),
        FileChange { after: None, .. } => (2, usize::MAX - unit.changes[0]),
        FileChange { before: Some(before), after: Some(after), .. }
            if before.is_folder() && !after.is_folder() =>
        {
            (3, 0)
        }
        _ => (1, 0),
    });
    let (mut warnings, mut touched) = (Vec::new(), BTreeSet::new());
    for unit in units {
        let change = &staged.changes[unit.changes[0]];
        let (parent, name) = path::split(&change.path);
        failpoint::before(step)?;
        let folder =
            site.folder(parent)?.ok_or_else(|| changed_meanwhile(&site.path_of(parent)))?;
        let swap = || swap(&folder, name, change, unit);
        let is_done = if folder.is_writable() { swap() } else { folder.while_writable(swap) };
        if is_done? {
            done.extend(unit.changes.iter().map(|&position| staged.changes[position].clone()));
        } else {
            warnings.push(format!(
                "{} was not removed, since it has other files in it",
                site.path_of(&change.path).display()
            ));
        }
        touched.extend([folder.path().to_owned(), unit.stage.path().to_owned()]);
        for change in unit.changes.iter().rev().map(|&position| &staged.changes[position]) {
            if let Some(Entry::Folder { mode }) = change.after
                && (mode & 0o700 != 0o700 || !makes_folder(change))
                && let Some(folder) = site.folder(&change.path)?
            {
                folder.set_ownership(&folder.ownership()?.with_mode(mode))?;
                touched.insert(folder.path().to_owned());
            }
        }
        failpoint::after(step)?;
    }
    let batch = Batch::default();
    touched.iter().filter(|folder| folder.is_dir()).for_each(|folder| batch.add(folder));
    batch.sync()?;
    Ok(warnings)
}

/// False if a folder that should go has to stay.
fn swap(
    folder: &Folder,
    name: &[u8],
    change: &FileChange,
    Unit { stage, name: staged, .. }: &Unit,
) -> Result<bool> {
    let displaced_as_planned = || -> Result<bool> {
        Ok(match (entry_in(stage, staged, false)?, &change.before) {
            (Some(Entry::Folder { .. }), Some(Entry::Folder { .. })) => stage
                .child(staged, false)?
                .map_or(Ok(false), |folder| folder.names().map(|names| names.is_empty()))?,
            (displaced, expected) => {
                displaced == *expected && !is_open_database(&stage.path_of(staged))
            }
        })
    };
    let checked = match (&change.before, &change.after) {
        (Some(Entry::Folder { .. }), Some(Entry::Folder { .. })) => Ok(true),
        (Some(Entry::Folder { .. }), None) => return folder.remove_empty_folder(name),
        (None, _) => stage.move_out(staged, folder, name),
        (_, None) => {
            folder.move_out(name, stage, staged)?;
            let checked = displaced_as_planned();
            if !matches!(checked, Ok(true)) {
                stage.move_out(staged, folder, name)?;
            }
            checked
        }
        _ => {
            stage.exchange(staged, folder, name)?;
            let checked = displaced_as_planned();
            if !matches!(checked, Ok(true)) {
                stage.exchange(staged, folder, name)?;
            }
            checked
        }
    };
    if checked? { Ok(true) } else { Err(changed_meanwhile(&folder.path_of(name))) }
}
