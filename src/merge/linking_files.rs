//! Files that hold the address of a renamed upload, such as a page builder's style sheets.

use std::collections::BTreeMap;

use bstr::BString;

use super::application::Installation;
use super::state::State;
use crate::Result;
use crate::plan::Alias;
use crate::tree::{Entry, FileChange, Trees};

/// The changes that carry out `aliases`, one by one, in the files that one of `others` lacks.
pub fn follow(
    app: &dyn Installation,
    trees: &Trees,
    state: &State,
    others: &[&State],
    aliases: &[Alias],
) -> Result<Vec<FileChange>> {
    let (mut own, mut changes) = (BTreeMap::new(), Vec::new());
    if !aliases.iter().any(|alias| matches!(alias, Alias::Upload { .. })) {
        return Ok(changes);
    }
    for other in others {
        let differences = trees.diff(Some(other.tree), Some(state.tree))?;
        own.extend(differences.into_iter().map(|change| (change.path, change.after)));
    }
    for (path, before) in own.into_iter().filter(|(path, _)| app.may_name_uploads(path)) {
        let Some(Entry::File { mode, content }) = &before else { continue };
        if let Some(folder) = &state.folder {
            trees.note_location(content, folder.path_of(&path));
        }
        let Some(old) = trees.read(content)?.filter(|_| !trees.scope.is_private(&path)) else {
            continue;
        };
        let mut text = BString::from(old.clone());
        aliases.iter().for_each(|alias| app.rename_in_file(&path, &mut text, alias));
        if text != old {
            let after = Some(Entry::file(*mode, trees.put_content(&text)?));
            changes.push(FileChange { path, before, after });
        }
    }
    Ok(changes)
}
