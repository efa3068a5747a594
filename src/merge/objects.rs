//! Merges indexes, views, triggers and virtual tables, each as a whole, and `user_version`.

use std::collections::{BTreeMap, BTreeSet};

use rusqlite::config::DbConfig;

use super::attempt::{Attempt, Findings};
use super::rulings::Likeness;
use super::table::Tables;
use crate::Result;
use crate::plan::{Action, Conflict, ConflictKind, Decision, Place, Side, Step};
use crate::sqlite::sql::{self, quote};
use crate::sqlite::{Database, Object, ObjectKind, Scratch, Value};

pub struct Objects {
    pub dropped: Vec<Object>,
    pub created: Vec<Object>,
    pub user_version: Option<i32>,
    pub has_work: bool,
}

type Key = (ObjectKind, String);

fn versions<'a>(attempt: &Attempt<'a>, key: &Key) -> [Option<&'a Object>; 3] {
    attempt.databases().map(|database| database.schema.objects.get(key))
}

pub fn conflict(attempt: &Attempt<'_>, key: &Key, reason: String) -> Conflict {
    let (kind, name) = key.clone();
    let subject = format!("{} {name}", kind.keyword());
    Conflict::new(ConflictKind::SchemaConflict, Place::Object(kind, name), subject, reason).showing(
        "definition",
        versions(attempt, key).map(|object| Some(object?.definition.sql.as_str().into())),
    )
}

impl Objects {
    pub fn merge(
        attempt: &Attempt<'_>,
        tables: &Tables<'_>,
        findings: &mut Findings,
    ) -> Result<Self> {
        let [base, source, target] = attempt.databases().map(|database| &database.schema);
        let mut merged = BTreeMap::new();
        for key in source.objects.keys().chain(target.objects.keys()).collect::<BTreeSet<_>>() {
            let all @ [_, in_source, in_target] = versions(attempt, key);
            let with_table = all
                .iter()
                .flatten()
                .find_map(|o| attempt.rulings.side(&Place::Table(o.table.clone())));
            let side = with_table.or_else(|| {
                attempt.rulings.pick(&Place::Object(key.0, key.1.clone()), Likeness::of(all))
            });
            if side.is_none() && key.0 != ObjectKind::VirtualTable {
                findings.conflicts.push(conflict(
                    attempt,
                    key,
                    attempt.disagreement(all.map(|o| o.is_some())),
                ));
            }
            merged.extend(
                side.unwrap_or(Side::Target).pick(in_source, in_target).map(|object| (key, object)),
            );
        }

        let view = |name: &str| (ObjectKind::View, name.to_owned());
        let views: BTreeMap<_, _> = merged
            .iter()
            .filter(|(key, _)| key.0 == ObjectKind::View)
            .map(|(k, v)| (*k, *v))
            .collect();
        let action = |table: &str| tables.get(table).map(|table| &table.action);
        merged.retain(|key, object| {
            let has_owner = matches!(key.0, ObjectKind::View | ObjectKind::VirtualTable)
                || views.contains_key(&view(&object.table))
                || action(&object.table)
                    .map_or(target.tables.contains_key(&object.table), |a| *a != Action::Drop);
            if !has_owner && !base.objects.contains_key(key) {
                let subject = format!("{} {}", key.0.keyword(), object.name);
                findings.decisions.push(Decision::new(
                    "dropped-with-table",
                    subject,
                    format!("{} was dropped", object.table),
                ));
            }
            if !has_owner {
                findings.waive("dropped-with-table", Place::Object(key.0, key.1.clone()));
            }
            has_owner
        });
        // Dropping a table or a view takes its indexes and triggers along.
        let stays = |object: &&Object| {
            let key = object.key();
            merged.get(&key).copied() == target.objects.get(&key)
                && action(&object.table) != Some(&Action::Replace)
                && views.get(&view(&object.table)).copied()
                    == target.objects.get(&view(&object.table))
        };
        let [in_base, in_source, in_target] = attempt.databases().map(Database::user_version);
        let numbers = [in_base?, in_source?, in_target?];
        Ok(Self {
            dropped: target.objects.values().filter(|object| !stays(object)).cloned().collect(),
            created: merged.values().copied().filter(|object| !stays(object)).cloned().collect(),
            user_version: merge_user_version(attempt, numbers, findings),
            has_work: base.objects != source.objects || numbers[0] != numbers[1],
        })
    }
}

/// The target's new `user_version`, if it gets one.
fn merge_user_version(
    attempt: &Attempt<'_>,
    numbers @ [_, source, target]: [i32; 3],
    findings: &mut Findings,
) -> Option<i32> {
    let side = attempt.rulings.pick(&Place::UserVersion, Likeness::of(numbers));
    if side.is_none() {
        let (subject, reason) = ("PRAGMA user_version".into(), attempt.disagreement([true; 3]));
        let conflict =
            Conflict::new(ConflictKind::SchemaConflict, Place::UserVersion, subject, reason);
        let shown = numbers.map(|number| Some(number.to_string().into()));
        findings.conflicts.push(conflict.showing("value", shown));
    }
    (side == Some(Side::Source) && source != target).then_some(source)
}

/// A conflict for an object that does not work in the merged schema. If the target is chosen and
/// that is not enough, the changes to whatever the object mentions are held back as well.
pub fn invalid(attempt: &Attempt<'_>, step: &Step, key: &Key, reason: &str) -> Conflict {
    let mut conflict =
        conflict(attempt, key, format!("it would not work after the merge: {reason}"));
    let mentions = |name: &str| {
        let word = format!(" {} ", name.to_ascii_lowercase());
        versions(attempt, key)
            .iter()
            .flatten()
            .any(|object| format!("{} ", object.definition.structure).contains(&word))
    };
    for change in step.tables.iter().filter(|change| mentions(&change.table.name)) {
        let name = change.table.name.to_ascii_lowercase();
        conflict.last_resort.push(if change.action == Action::Drop {
            Place::Table(name)
        } else {
            Place::Definition(name)
        });
    }
    let others = step.dropped_objects.iter().filter(|object| mentions(&object.name));
    conflict.last_resort.extend(others.map(|object| Place::Object(object.kind, object.key().1)));
    conflict
}

/// SQLite accepts a view or a trigger that names what does not exist, and fails only on use.
pub fn check(
    attempt: &Attempt<'_>,
    step: &Step,
    result: &Database,
    findings: &mut Findings,
) -> Result<()> {
    let redefines = step.tables.iter().any(|change| change.action != Action::Edit(Vec::new()));
    if !redefines && step.created_objects.is_empty() && step.dropped_objects.is_empty() {
        return Ok(());
    }
    for (key, object) in &result.schema.objects {
        let Some(reason) = fault(result, object)? else { continue };
        let had_it = |side: Side| -> Result<bool> {
            let database = &attempt.state(side).database;
            Ok(database.schema.objects.get(key) == Some(object)
                && fault(database, object)?.as_ref() == Some(&reason))
        };
        let accepted =
            attempt.rulings.side(&Place::Object(key.0, key.1.clone())) == Some(Side::Source);
        if !(had_it(Side::Target)? || accepted && had_it(Side::Source)?) {
            findings.conflicts.push(invalid(attempt, step, key, &reason));
        }
    }
    Ok(())
}

fn fault(database: &Database, object: &Object) -> Result<Option<String>> {
    let (table, name) = (quote(&object.table), [Value::text(&object.table)]);
    let tokens = sql::tokenize(&object.definition.sql);
    let statement = match object.kind {
        ObjectKind::VirtualTable => return Ok(None),
        // SQLite takes a quoted name that is no column for text, and indexes that.
        ObjectKind::Index => {
            let columns = database.schema.table(&object.table);
            let names = sql::bracketed(&tokens)
                .0
                .into_iter()
                .filter(|item| item.len() == 1)
                .map(sql::structure);
            let mut missing =
                names.filter(|name| columns.is_some_and(|table| table.column(name).is_none()));
            return Ok(missing.next().map(|name| format!("no such column: {name}")));
        }
        ObjectKind::View => format!("SELECT * FROM {table}"),
        ObjectKind::Trigger => {
            match tokens.iter().find(|token| token.is_any(&["insert", "update", "delete"])) {
                Some(event) if event.is_any(&["insert"]) => {
                    format!("INSERT INTO {table} DEFAULT VALUES")
                }
                Some(event) if event.is_any(&["delete"]) => format!("DELETE FROM {table}"),
                _ => {
                    let columns = database
                        .query("SELECT name FROM pragma_table_info(?)", &name)
                        .unwrap_or_default();
                    let assignments =
                        columns.iter().map(|row| format!("{} = NULL", quote(&row[0].to_string())));
                    format!("UPDATE {table} SET {}", assignments.collect::<Vec<_>>().join(", "))
                }
            }
        }
    };
    // The statement is compiled, with its triggers, and never run. A read-only connection
    // would not even load them.
    let scratch = Scratch::of(database)?;
    scratch.connection.set_db_config(DbConfig::SQLITE_DBCONFIG_ENABLE_TRIGGER, true)?;
    let error = scratch.connection.prepare(&statement).err();
    // The site's driver defines functions that this connection does not have.
    Ok(error.map(|error| error.to_string()).filter(|error| !error.contains("no such function")))
}
