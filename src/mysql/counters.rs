//! `AUTO_INCREMENT` counters. They are not part of any transaction, and are only ever raised.

use std::collections::BTreeMap;

use mysql::Value as Sent;

use super::definition::Definition;
use super::session::{STRICT, Session, quote};
use crate::Result;

/// The highest ID that each table has handed out, by its exact name.
pub fn read(session: &Session) -> Result<BTreeMap<String, i64>> {
    let select = "SELECT TABLE_NAME, AUTO_INCREMENT FROM information_schema.tables WHERE TABLE_SCHEMA = DATABASE()";
    let rows = session.query(select, &[])?.into_iter();
    Ok(rows.filter_map(|row| Some((row[0].to_string(), row[1].as_integer()? - 1))).collect())
}

/// It must come before the plan's rows: those would leave the counter in a branch's band, and the
/// site's next insert would collide with the next of them.
pub fn raise(session: &Session, wanted: &[(&Definition, i64)]) -> Result<()> {
    let behind = || {
        let now = read(session)?;
        let is_behind =
            |(table, counter): &&(&Definition, i64)| now.get(&table.name).unwrap_or(&0) < counter;
        Ok::<_, crate::Error>(Vec::from_iter(wanted.iter().filter(is_behind)))
    };
    if wanted.is_empty() {
        return Ok(());
    }
    for (table, counter) in behind()? {
        // A counter at the top of its type would make the site's inserts fail.
        let column = table.columns.iter().find(|it| it.is_counter && *counter < it.ceiling());
        let (Some(column), false) = (column, table.has_triggers || table.engine != "InnoDB") else {
            continue;
        };
        // A row that is rolled back moves the counter too, and needs no lock on the table.
        session.run("SET sql_mode = ''")?;
        session.run("START TRANSACTION")?;
        let insert = format!(
            "INSERT IGNORE INTO {} ({}) VALUES (?)",
            quote(&table.name),
            quote(&column.name)
        );
        let inserted = session.attempt(&insert, vec![Sent::Int(*counter)]).map(drop);
        session.run("ROLLBACK")?;
        session.run(&format!("SET sql_mode = '{STRICT}'")).and(inserted)?;
    }
    // A unique key or a check may have kept that row out.
    for (table, counter) in behind()? {
        if table.columns.iter().any(|it| it.is_counter && *counter < it.ceiling()) {
            session.run(&format!(
                "ALTER TABLE {} AUTO_INCREMENT = {}",
                quote(&table.name),
                counter + 1
            ))?;
        }
    }
    Ok(())
}
