//! Proves that a step changed names and nothing else.

use std::collections::BTreeSet;

use super::mismatch;
use crate::Result;
use crate::plan::Rename;
use crate::sqlite::Database;
use crate::sqlite::pages::Comparison;

pub fn check(before: &Database, after: &Database, renames: &[Rename]) -> Result<()> {
    // The counters are kept by name, so their table does change.
    let roots = |database: &Database| -> BTreeSet<u32> {
        database
            .schema
            .roots()
            .iter()
            .filter(|(name, _)| *name != "sqlite_sequence")
            .map(|(_, root)| *root)
            .collect()
    };
    let counters = |database: &Database| {
        database.counters().map(|all| all.into_values().collect::<BTreeSet<_>>())
    };
    let pages =
        Comparison::new(&before.image, &after.image).filter(|_| roots(before) == roots(after));
    let mut is_same = pages.is_some() && counters(before)? == counters(after)?;
    for (pages, root) in
        pages.iter().flat_map(|pages| roots(before).into_iter().map(move |root| (pages, root)))
    {
        is_same &= pages.is_same_tree(root, root)?;
    }
    for rename @ Rename { table, column, to } in renames {
        let place = |database: &Database, table: &str, column: Option<&String>| {
            let table = database.schema.table(table)?;
            Some((table.root, column.map(|name| table.position(name))))
        };
        let now =
            if column.is_some() { place(after, table, Some(to)) } else { place(after, to, None) };
        if !is_same || now != place(before, table, column.as_ref()) {
            return Err(mismatch(format!("{} was not just renamed", rename.subject())));
        }
    }
    Ok(())
}
