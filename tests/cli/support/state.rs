//! What is in a site, read without any of forkpress's own code.

use std::collections::BTreeMap;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use rusqlite::Connection;
use rusqlite::types::ValueRef;

pub const DATABASE: &str = "wp-content/database/.ht.sqlite";

/// Leaves out the witness and the ID counters, which a merge moves and a rollback does not lower.
#[derive(Debug, PartialEq, Clone)]
pub struct SiteState {
    /// By table: its rows, each as `column=value` in the order of the columns' names, sorted.
    pub rows: BTreeMap<String, Vec<String>>,
    /// The names of its indexes, views and triggers.
    pub objects: Vec<String>,
    pub files: BTreeMap<PathBuf, String>,
}

/// Unlike SQL's `=`, this tells `1` from `1.0` and `'a'` from `'A'`.
pub fn spell(value: ValueRef<'_>) -> String {
    match value {
        ValueRef::Null => "NULL".into(),
        ValueRef::Integer(number) => number.to_string(),
        ValueRef::Real(number) => format!("{number:?}"),
        ValueRef::Text(bytes) => bytes.escape_ascii().to_string().replace("\\\"", "\""),
        ValueRef::Blob(bytes) => format!("x{}", hex::encode(bytes)),
    }
}

/// Each row as its values, joined by `|`.
pub fn select(connection: &Connection, sql: &str) -> Vec<String> {
    let mut statement = connection.prepare(sql).unwrap();
    let width = statement.column_count();
    let row = |row: &rusqlite::Row<'_>| {
        Ok((0..width).map(|at| spell(row.get_ref_unwrap(at))).collect::<Vec<_>>().join("|"))
    };
    statement.query_map([], row).unwrap().map(Result::unwrap).collect()
}

impl SiteState {
    pub fn of(site: &Path) -> Self {
        let connection = Connection::open(site.join(DATABASE)).unwrap();
        assert_eq!(select(&connection, "PRAGMA integrity_check"), ["ok"]);
        let own = "name NOT LIKE 'sqlite%' AND name NOT LIKE '_forkpress%'";
        let mut rows = BTreeMap::new();
        for table in select(
            &connection,
            &format!("SELECT name FROM sqlite_schema WHERE type = 'table' AND {own}"),
        ) {
            let mut statement = connection.prepare(&format!("SELECT * FROM `{table}`")).unwrap();
            let names: Vec<String> = statement.column_names().map(String::from).collect();
            let row = |row: &rusqlite::Row<'_>| {
                let cell = |(at, name)| {
                    format!(
                        "{name}={:?}:{}",
                        row.get_ref_unwrap(at).data_type(),
                        spell(row.get_ref_unwrap(at))
                    )
                };
                let mut cells: Vec<_> = names.iter().enumerate().map(cell).collect();
                cells.sort();
                Ok(cells.join(" "))
            };
            let mut all: Vec<_> =
                statement.query_map([], row).unwrap().map(Result::unwrap).collect();
            all.sort();
            rows.insert(table, all);
        }
        let objects = select(
            &connection,
            &format!(
                "SELECT type, name FROM sqlite_schema WHERE type != 'table' AND {own} ORDER BY 1, 2"
            ),
        );
        Self { rows, objects, files: files(site) }
    }
}

/// Everything below `root` but the database, with its mode and bytes.
pub fn files(root: &Path) -> BTreeMap<PathBuf, String> {
    let (mut found, mut waiting) = (BTreeMap::new(), vec![root.to_owned()]);
    while let Some(folder) = waiting.pop() {
        for path in folder.read_dir().unwrap().map(|entry| entry.unwrap().path()) {
            let metadata = path.symlink_metadata().unwrap();
            let mode = metadata.permissions().mode() & 0o777;
            let described = if path.to_string_lossy().contains(".ht.sqlite") {
                continue;
            } else if metadata.is_symlink() {
                format!("-> {}", path.read_link().unwrap().display())
            } else if metadata.is_dir() {
                waiting.push(path.clone());
                format!("folder {mode:o}")
            } else {
                format!("{mode:o} {}", std::fs::read(&path).unwrap().escape_ascii())
            };
            found.insert(path.strip_prefix(root).unwrap().into(), described);
        }
    }
    found
}
