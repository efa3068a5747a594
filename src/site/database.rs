//! Which file the SQLite plugin opens.
//!
//! From release 3.1 it moves `.ht.sqlite` into a folder with a random name, and notes the place in
//! `db-path.php`. A path that the config gives explicitly is never moved.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use bstr::ByteSlice;

use super::{config_text, join, parent};
use crate::{Code, Error, Result, durable};

pub const USUAL_DATABASE: &str = "wp-content/database/.ht.sqlite";
pub(super) const USUAL_NAME: &str = ".ht.sqlite";
const POINTER: &str = "db-path.php";

pub(super) fn usual_in(content: &str) -> String {
    join(content, &join("database", USUAL_NAME))
}

/// Whether this piece of the plugin's source knows of `db-path.php`.
pub fn follows_moves(source: &[u8]) -> bool {
    source.contains_str(POINTER)
}

/// The folder that the plugin manages, which for a moved database is two levels up.
pub(super) fn own_folder(database: &str) -> &str {
    let folder = parent(database);
    let name = folder.rsplit('/').next().unwrap_or_default();
    if name.starts_with(".ht.") { parent(folder) } else { folder }
}

/// Where `db-path.php` in `folder` leads, if it can be read and returns a plain path.
fn pointed_at(folder: &Path) -> Option<PathBuf> {
    let source = std::fs::read(folder.join(POINTER)).ok()?;
    config_text::returned_path(&source, folder)
}

/// `database`, a path in `root`, or where the plugin has moved it within its folder.
pub(super) fn after_move(root: &Path, database: &str) -> String {
    let folder = own_folder(database);
    let moved = || {
        let file = pointed_at(&root.join(folder)).filter(|_| database.ends_with(USUAL_NAME))?;
        let rest = file.strip_prefix(root.join(folder)).ok()?.to_str()?;
        (!rest.contains("..") && file.exists()).then(|| join(folder, rest))
    };
    moved().unwrap_or_else(|| database.into())
}

/// The file that a live site opens. `fallback` is for a config that says nothing of it.
pub(super) fn declared(
    constants: &BTreeMap<String, String>,
    content: &Path,
    plugins: &Path,
    fallback: Option<PathBuf>,
) -> Result<PathBuf> {
    let constant = |name: &str| constants.get(name).filter(|value| !value.is_empty());
    let has_new_driver = || has_new_driver(&[plugins, &content.join("mu-plugins")]);
    let explicit = match (constant("DB_PATH"), constant("FQDB")) {
        (Some(path), _) if Path::new(path).exists() && has_new_driver() => Some(path),
        (_, Some(path)) => Some(path),
        _ => None,
    };
    if let Some(path) = explicit {
        return Ok(path.into());
    }
    let folder = constant("FQDBDIR").or(constant("DB_DIR")).map(PathBuf::from);
    let name = constant("DB_FILE");
    let file = match (&folder, name, fallback) {
        (None, None, Some(fallback)) => return Ok(fallback),
        _ => (folder.unwrap_or_else(|| content.join("database")))
            .join(name.map_or(USUAL_NAME, String::as_str)),
    };
    // An older driver ignores `DB_PATH` and `db-path.php`, but only one with a database can run.
    let pointer = file.with_file_name(POINTER);
    let has_newer = constant("DB_PATH").is_some() || name.is_none() && pointer.exists();
    if !has_newer || file.exists() && !has_new_driver() {
        return Ok(file);
    }
    constant("DB_PATH").map(PathBuf::from).or_else(|| pointed_at(file.parent()?)).ok_or_else(|| {
        let message =
            format!("{} cannot be read, or does more than return a path", pointer.display());
        Error::failed(Code::SiteConfig, message).hint(
            "run forkpress as its owner, or give the database's path as `DB_PATH` in wp-config.php",
        )
    })
}

/// Whether the site finds `file` only through `db-path.php`.
pub(super) fn is_moved(constants: &BTreeMap<String, String>, file: &Path) -> bool {
    let is_named =
        constants.values().any(|it| Path::new(it) == file || Some(Path::new(it)) == file.parent());
    !is_named && file.ancestors().nth(2).and_then(pointed_at).is_some_and(|it| it == file)
}

fn has_new_driver(homes: &[&Path]) -> bool {
    let is_driver = |path: &PathBuf| {
        path.file_name().is_some_and(|name| name.as_encoded_bytes().contains_str("sqlite"))
    };
    let list = |folder: &Path| durable::list(folder).unwrap_or_default();
    let drivers = homes.iter().flat_map(|home| list(home)).filter(is_driver);
    let folders = drivers.flat_map(|it| ["", "wp-includes/sqlite"].map(|part| it.join(part)));
    let mut files = folders.flat_map(|folder| list(&folder));
    files.any(|file| {
        file.extension().is_some_and(|ending| ending == "php")
            && std::fs::read(file)
                .is_ok_and(|it| follows_moves(&it) || it.contains_str("'DB_PATH'"))
    })
}
