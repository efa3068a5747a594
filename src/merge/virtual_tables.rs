//! A virtual table keeps its data in shadow tables, whose rows make sense only all together.

use std::collections::BTreeMap;

use super::attempt::{Attempt, Findings};
use super::objects;
use super::rulings::Likeness;
use crate::Result;
use crate::plan::{Place, Side, Step, TableChange};
use crate::sqlite::diff::Differ;
use crate::sqlite::sql::quote;
use crate::sqlite::{Database, Object, ObjectKind, Scratch};

#[derive(Default)]
pub struct Shadows {
    /// The side to take each shadow table from. One that is not listed merges by row.
    pub sides: BTreeMap<String, Side>,
    /// The shadow tables whose virtual table is created anew.
    pub recreated: Vec<String>,
    /// Full-text tables to rebuild from their merged content.
    pub stale: Vec<String>,
}

fn shadows_of<'a>(database: &'a Database, owner: &'a str) -> impl Iterator<Item = &'a String> {
    let tables = database.schema.tables.iter();
    tables.filter(move |(_, table)| table.shadow_of.as_deref() == Some(owner)).map(|(name, _)| name)
}

/// Whether it is a full-text index that has the text to rebuild itself from.
fn can_rebuild(object: &Object) -> bool {
    let structure = &object.definition.structure;
    [" using fts3", " using fts4", " using fts5"].iter().any(|module| structure.contains(module))
        && !["content = ''", "content = ,", "content = )", "content =  "]
            .iter()
            .any(|none| structure.contains(none))
}

pub fn merge(attempt: &Attempt<'_>, findings: &mut Findings) -> Result<Shadows> {
    let databases = attempt.databases();
    let keys = databases.iter().flat_map(|database| database.schema.objects.keys());
    let mut keys: Vec<_> = keys.filter(|key| key.0 == ObjectKind::VirtualTable).collect();
    keys.sort();
    keys.dedup();
    let mut shadows = Shadows::default();
    for key @ (_, name) in keys {
        let versions @ [base, source, target] =
            databases.map(|database| database.schema.objects.get(key));
        let tables: Vec<_> =
            databases.iter().flat_map(|database| shadows_of(database, name)).collect();
        let alike = |a, b, differ: &Differ<'_>| {
            tables.iter().try_fold(a == b, |alike, table| {
                Ok::<_, crate::Error>(alike && !differ.table_differs(table)?)
            })
        };
        let likeness = Likeness {
            sides: alike(source, target, &Differ::new(databases[1], databases[2]))?,
            source_is_base: alike(base, source, attempt.differ(Side::Source))?,
            target_is_base: alike(base, target, attempt.differ(Side::Target))?,
        };
        let place = Place::Table(name.clone());
        let side = attempt.rulings.pick(&place, likeness);
        let rebuild = side.is_none() && source == target && target.is_some_and(can_rebuild);
        if rebuild {
            shadows.stale.push(name.clone());
        } else if side.is_none() {
            let mut conflict = objects::conflict(
                attempt,
                key,
                attempt.disagreement(versions.map(|o| o.is_some())),
            );
            conflict.places = vec![place];
            findings.conflicts.push(conflict);
        }
        for table in
            tables.into_iter().filter(|table| !rebuild || **table != format!("{name}_content"))
        {
            shadows.sides.insert(table.clone(), side.unwrap_or(Side::Target));
            if side == Some(Side::Source) && source != target {
                shadows.recreated.push(table.clone());
            }
        }
    }
    Ok(shadows)
}

/// The rows that rebuilding these full-text tables changes.
pub fn rebuild(database: &Database, names: &[String]) -> Result<Step> {
    let mut step = Step::default();
    for name in names {
        let scratch = Scratch::of(database)?;
        scratch
            .connection
            .execute(&format!("INSERT INTO {0} ({0}) VALUES ('rebuild')", quote(name)), [])?;
        let rebuilt = scratch.finish()?;
        for shadow in shadows_of(database, name) {
            let table = &database.schema.tables[shadow];
            let diff = Differ::new(database, &rebuilt).rows(shadow, &table.layout())?;
            step.tables.push(TableChange::edit(table, diff.into()));
        }
    }
    Ok(step)
}
