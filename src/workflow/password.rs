//! Keeps the live database's password from travelling in a site's own scripts, such as a feed that
//! connects by itself. In a branch, such a script would write to the live database.

use rayon::prelude::*;

use crate::project::{MAIN, Project};
use crate::site::sandbox::password;
use crate::tree::{Entry, FileChange, TreeId};
use crate::{Code, Error, Result, wording};

/// Searches the files of `tree`, which is that of the branch `from`, but for those that the `receiver` has already.
pub fn keep_in_main(
    project: &Project,
    from: &str,
    tree: TreeId,
    receiver: Option<TreeId>,
) -> Result<()> {
    let (main, scope) = (&project.sites.main, &project.trees.scope);
    let credentials =
        main.server().filter(|_| from == MAIN).and_then(|it| it.credentials.as_ref().ok());
    let Some(secret) = credentials.map(|it| it.password()).filter(|it| password::is_telling(it))
    else {
        return Ok(());
    };
    let is_code = |file: &&FileChange| {
        let content = file.after.as_ref().and_then(Entry::content);
        content.is_some_and(|it| it.is_stored()) && !scope.is_private(&file.path)
    };
    let (root, files) = (&main.root, project.trees.diff(receiver, Some(tree))?);
    // A file that has just gone has no password to give away.
    let has_it = |file: &&FileChange| {
        std::fs::read(root.path_of(&file.path)).is_ok_and(|text| password::is_in(&text, secret))
    };
    let found: Vec<_> = files.par_iter().filter(is_code).filter(has_it).collect();
    if found.is_empty() {
        return Ok(());
    }
    let names = Vec::from_iter(found.iter().take(5).map(|file| file.path.to_string()));
    let message = format!(
        "the live database's password is in {}, so a branch could write to that database",
        wording::some_of(&names, ", ", found.len())
    );
    Err(Error::failed(Code::NotIsolated, message).hint(
        "let each use DB_PASSWORD instead, or list it in `environment.files` in .forkpress/config.toml: branches then get it without the password, and no merge carries it",
    ))
}
