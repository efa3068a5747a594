//! Which validators judge a merge. None comes from the source: a branch does not get to run its
//! code by asking to be merged, nor to switch off a check by editing or deleting it.

use std::path::{Path, PathBuf};

use bstr::{BString, ByteSlice};

use crate::merge::State;
use crate::project::Project;
use crate::tree::path;
use crate::wordpress;
use crate::{Result, durable};

const VALIDATOR: &str = "forkpress-merge-validator.php";
const DRIVER: &str = "forkpress-merge-driver.php";

#[derive(Clone)]
pub struct Program {
    /// From the site's folder, or for one that the config names, from the project's.
    pub name: PathBuf,
    in_site: bool,
}

impl Program {
    pub fn configured(name: &Path) -> Self {
        Self { name: name.into(), in_site: false }
    }

    pub fn path(&self, project: &Project, site: &Path) -> PathBuf {
        if self.in_site { site } else { project.layout.root() }.join(&self.name)
    }
}

pub struct Validator {
    pub program: Program,
    /// The driver that lies beside it.
    pub driver: Option<Program>,
}

pub fn is_hook(path: &[u8]) -> bool {
    path.ends_with_str(VALIDATOR) || path.ends_with_str(DRIVER)
}

/// Those that the config names, and those that `target` has, of plugins that are active in it or
/// in `result`.
pub fn find(
    project: &Project,
    name: &str,
    target: &State,
    result: &State,
) -> Result<Vec<Validator>> {
    let (folders, root) = (&project.trees.scope.folders, project.root(name));
    let mut paths = std::collections::BTreeSet::<BString>::new();
    for plugin in [target, result].map(|state| wordpress::active_plugins(&state.database)) {
        paths.extend(plugin?.iter().map(|plugin| {
            let (stem, joint) = match plugin.split_once_str("/") {
                Some((folder, _)) => (folder, "/"),
                None => (plugin.strip_suffix(b".php").unwrap_or(plugin), "."),
            };
            path::join(
                folders.plugins.as_bytes(),
                &bstr::concat([stem, joint.as_bytes(), VALIDATOR.as_bytes()]),
            )
        }));
    }
    let must_use = root.path_of(folders.must_use.as_bytes());
    for entry in if must_use.is_dir() { durable::list(&must_use)? } else { Vec::new() } {
        let name = path::from_path(entry.file_name().unwrap_or_default().as_ref());
        let is_validator = name == VALIDATOR || name.ends_with_str(format!(".{VALIDATOR}"));
        let entry = path::join(folders.must_use.as_bytes(), &name);
        paths.insert(if is_validator { entry } else { path::join(&entry, VALIDATOR.as_bytes()) });
    }

    let program = |path: &[u8]| {
        let is_inside = path.split_str("/").all(|part| part != b"..");
        (is_inside && root.path_of(path).is_file())
            .then(|| Program { name: path::below(Path::new(""), path), in_site: true })
    };
    let found = paths.iter().filter_map(|path| {
        let driver = [&path[..path.len() - VALIDATOR.len()], DRIVER.as_bytes()].concat();
        Some(Validator { program: program(path)?, driver: program(&driver) })
    });
    let configured = project.config.hooks.validators.iter();
    let configured =
        configured.map(|name| Validator { program: Program::configured(name), driver: None });
    Ok(configured.chain(found).collect())
}
