//! Writes one step of a plan, on a scratch copy or on the site itself.
//!
//! Triggers and foreign keys are off, so only unique indexes care about order. Rows are deleted,
//! then updated, then inserted; an update that collides becomes a delete and a later insert.
//! So whatever is still refused would be invalid in the end state too.

use std::collections::HashMap;

use rusqlite::{Connection, ErrorCode, params_from_iter};

use super::{Action, Place, Rename, RowChange, Step, TableChange};
use crate::progress::Task;
use crate::sqlite::sql::{self, quote};
use crate::sqlite::{Layout, Object, ObjectKind, Row, Table, Value, query_rows};
use crate::{Error, Result};

/// A write that the schema does not allow.
#[derive(Debug)]
pub enum Refusal {
    Row {
        table: String,
        row: Row,
        collides_with: Option<Row>,
        reason: String,
    },
    /// Nothing after it was tried.
    Definition {
        place: Place,
        reason: String,
    },
}

impl Refusal {
    pub fn reason(&self) -> &str {
        let (Self::Row { reason, .. } | Self::Definition { reason, .. }) = self;
        reason
    }
}

/// If anything is refused, the caller must throw the transaction away.
pub fn apply(connection: &Connection, step: &Step) -> Result<Vec<Refusal>> {
    let is_replaced =
        |object: &Object| step.table(&object.table).is_some_and(|c| c.action == Action::Replace);
    // A new table gets its indexes first, so that a collision is reported for its row.
    let (early, late): (Vec<_>, Vec<_>) =
        step.created_objects.iter().partition(|object| match object.kind {
            ObjectKind::Index => is_replaced(object),
            kind => kind == ObjectKind::VirtualTable,
        });
    let create = |object: &Object| {
        (Place::Object(object.kind, object.key().1), object.definition.sql.clone())
    };
    let (virtual_tables, indexes): (Vec<_>, Vec<_>) =
        early.into_iter().partition(|o| o.kind != ObjectKind::Index);
    let drops = step.dropped_objects.iter().rev().map(|object| {
        (
            create(object).0,
            format!("DROP {} IF EXISTS {}", object.kind.keyword(), quote(&object.name)),
        )
    });
    let renames = step.renames.iter().map(|Rename { table, column, to }| {
        let what =
            column.as_ref().map(|name| format!("COLUMN {} ", quote(name))).unwrap_or_default();
        (
            Place::Definition(table.to_ascii_lowercase()),
            format!("ALTER TABLE {} RENAME {what}TO {}", quote(table), quote(to)),
        )
    });
    let definitions = renames
        .chain(drops)
        .chain(step.tables.iter().filter_map(drop_table))
        .chain(virtual_tables.into_iter().map(create))
        .chain(step.tables.iter().flat_map(define_table))
        .chain(indexes.into_iter().map(create));
    let mut refusals = Vec::from_iter(define(connection, definitions)?);
    if !refusals.is_empty() {
        return Ok(refusals);
    }

    let total = step.tables.iter().map(TableChange::row_count).sum::<usize>();
    let task = Task::begin("Writing rows", total as u64);
    for change in step.tables.iter().filter(|change| change.row_count() > 0) {
        refusals.extend(Writer::new(connection, &change.table).write(change, &task)?);
    }
    refusals.extend(define(connection, late.into_iter().map(create))?);
    for (table, counter) in step.counters.iter().filter(|_| refusals.is_empty()) {
        connection
            .prepare_cached("DELETE FROM sqlite_sequence WHERE lower(name) = ?")?
            .execute([table])?;
        let insert = "INSERT INTO sqlite_sequence \
                      SELECT name, ?2 FROM sqlite_schema WHERE type = 'table' AND lower(name) = ?1";
        connection.prepare_cached(insert)?.execute((table, counter))?;
    }
    if let Some(version) = step.user_version {
        connection.pragma_update(None, "user_version", version)?;
    }
    Ok(refusals)
}

fn definition_of(table: &Table) -> Place {
    Place::Definition(table.name.to_ascii_lowercase())
}

/// A virtual table creates and drops its shadow tables itself.
fn drop_table(change: &TableChange) -> Option<(Place, String)> {
    let table = &change.table;
    (table.shadow_of.is_none() && matches!(change.action, Action::Replace | Action::Drop))
        .then(|| (definition_of(table), format!("DROP TABLE IF EXISTS {}", quote(&table.name))))
}

fn define_table(change: &TableChange) -> Vec<(Place, String)> {
    let (table, name) = (&change.table, quote(&change.table.name));
    let statements = match &change.action {
        Action::Edit(columns) => columns
            .iter()
            .map(|column| format!("ALTER TABLE {name} ADD COLUMN {}", column.definition.sql))
            .collect(),
        Action::Replace if table.shadow_of.is_some() => vec![format!("DELETE FROM {name}")],
        Action::Replace => vec![table.sql.clone()],
        Action::Rebuild(columns) => rebuild(table, columns),
        Action::Drop => Vec::new(),
    };
    statements.into_iter().map(|sql| (definition_of(table), sql)).collect()
}

/// In legacy mode, views, triggers and foreign keys do not follow the old table aside.
fn rebuild(table: &Table, columns: &[String]) -> Vec<String> {
    let (name, aside) = (quote(&table.name), "_forkpress_rebuilding");
    let rowid = table.rowid.iter().filter(|_| !table.keyed_by_rowid).cloned();
    let columns = Vec::from_iter(rowid.chain(columns.iter().map(|it| quote(it)))).join(", ");
    vec![
        "PRAGMA legacy_alter_table = ON".into(),
        format!("ALTER TABLE {name} RENAME TO {aside}"),
        "PRAGMA legacy_alter_table = OFF".into(),
        table.sql.clone(),
        format!("INSERT OR ABORT INTO {name} ({columns}) SELECT {columns} FROM {aside}"),
        format!("DROP TABLE {aside}"),
    ]
}

fn define(
    connection: &Connection,
    statements: impl Iterator<Item = (Place, String)>,
) -> Result<Option<Refusal>> {
    for (place, sql) in statements {
        if let Some(reason) = refusal_reason(connection.execute(&sql, []))? {
            return Ok(Some(Refusal::Definition { place, reason }));
        }
    }
    Ok(None)
}

/// Tells SQLite's objections to a statement from trouble with the disk or the file.
fn refusal_reason<T>(result: rusqlite::Result<T>) -> Result<Option<String>> {
    use ErrorCode::{ConstraintViolation, TypeMismatch, Unknown};
    match result {
        Ok(_) => Ok(None),
        Err(rusqlite::Error::SqlInputError { msg, .. }) => Ok(Some(msg)),
        Err(error)
            if matches!(
                error.sqlite_error_code(),
                Some(ConstraintViolation | TypeMismatch | Unknown)
            ) =>
        {
            Ok(Some(error.to_string()))
        }
        Err(error) => Err(error.into()),
    }
}

struct Writer<'a> {
    connection: &'a Connection,
    table: &'a Table,
    layout: Layout,
    name: String,
    /// The condition that finds a row by its key.
    by_key: String,
    /// Without a rowid, and with one to keep if it is free.
    inserts: [String; 2],
    /// Where each row is, for rows without a key that are not where they were seen.
    rowids: Option<HashMap<Vec<Value>, Vec<Value>>>,
}

impl<'a> Writer<'a> {
    fn new(connection: &'a Connection, table: &'a Table) -> Self {
        let (layout, name) = (table.layout(), quote(&table.name));
        // The first term uses the index; the second holds under any collation.
        let term = |(number, name): (usize, &String)| {
            format!("{0} = ?{1} AND {0} = ?{1} COLLATE BINARY", quote(name), number + 1)
        };
        let by_key = Vec::from_iter(table.key.iter().enumerate().map(term)).join(" AND ");
        let columns = sql::quote_all(layout.names());
        let values = sql::placeholders(layout.columns.len());
        // Keeping the rowid keeps the order in which the table lists its rows.
        let rowid = table.rowid.as_deref().unwrap_or("NULL");
        let free =
            format!("(SELECT ?1 WHERE NOT EXISTS (SELECT 1 FROM {name} WHERE {rowid} = ?1))");
        let inserts = [
            format!("INSERT OR ABORT INTO {name} ({columns}) VALUES ({values})"),
            format!("INSERT OR ABORT INTO {name} ({rowid}, {columns}) VALUES ({free}, {values})"),
        ];
        Self { connection, table, layout, name, by_key, inserts, rowids: None }
    }

    fn write(mut self, change: &TableChange, task: &Task) -> Result<Vec<Refusal>> {
        let (mut waiting, mut refusals) = (Vec::new(), Vec::new());
        let (deletes, others): (Vec<_>, Vec<_>) =
            change.rows.iter().partition(|row| row.after.is_none());
        for row in deletes.into_iter().chain(others) {
            waiting.extend(self.edit(row)?.cloned());
        }
        if let Some(streamed) = &change.streamed {
            // Their deletes and updates come first, so their inserts need not wait.
            streamed.each(|row| {
                match self.edit(row)? {
                    Some(new) if row.before.is_none() => refusals.extend(self.insert(new)?),
                    displaced => waiting.extend(displaced.cloned()),
                }
                task.advance(1);
                Ok(())
            })?;
        }
        waiting.sort_by_key(|row| row.rowid);
        for row in &waiting {
            refusals.extend(self.insert(row)?);
        }
        task.advance(change.rows.len() as u64);
        Ok(refusals)
    }

    /// Returns the row that is left to insert, if there is one.
    fn edit<'r>(&mut self, change: &'r RowChange) -> Result<Option<&'r Row>> {
        match (&change.before, &change.after) {
            (Some(before), Some(after)) if self.update(before, after)? => Ok(None),
            (before, after) => {
                before.iter().try_for_each(|row| self.delete(row)).map(|()| after.as_ref())
            }
        }
    }

    /// A condition that matches just this row, and its parameters.
    fn locate(&mut self, row: &Row) -> Result<(String, Vec<Value>)> {
        if let Some(key) = self.layout.key_of(&row.cells) {
            return Ok((self.by_key.clone(), key));
        }
        let rowid = self.table.rowid.as_deref().unwrap_or("NULL");
        let (columns, condition) = (sql::quote_all(self.layout.names()), format!("{rowid} = ?1"));
        if let (None, Some(hint)) = (&self.rowids, row.rowid.map(Value::Integer)) {
            let select = format!("SELECT {columns} FROM {} WHERE {condition}", self.name);
            if query_rows(self.connection, &select, std::slice::from_ref(&hint))? == [&*row.cells] {
                return Ok((condition, vec![hint]));
            }
        }
        if self.rowids.is_none() {
            let rowids = self.rowids.get_or_insert_default();
            for mut cells in query_rows(
                self.connection,
                &format!("SELECT {columns}, {rowid} FROM {}", self.name),
                &[],
            )? {
                let rowid = cells.pop();
                rowids.entry(cells).or_default().extend(rowid);
            }
        }
        let found = self.rowids.as_mut().and_then(|rowids| rowids.get_mut(&*row.cells)?.pop());
        Ok((condition, vec![found.ok_or_else(|| self.row_is_missing())?]))
    }

    fn row_is_missing(&self) -> Error {
        Error::corrupt_database(format!(
            "a row of {} is stored, but its key does not find it",
            self.table.name
        ))
    }

    fn delete(&mut self, row: &Row) -> Result<()> {
        let (condition, key) = self.locate(row)?;
        let mut delete = self
            .connection
            .prepare_cached(&format!("DELETE FROM {} WHERE {condition}", self.name))?;
        if delete.execute(params_from_iter(&key))? == 1 {
            Ok(())
        } else {
            Err(self.row_is_missing())
        }
    }

    /// False if the row must be deleted and inserted instead.
    fn update(&mut self, before: &Row, after: &Row) -> Result<bool> {
        if self.layout.key_of(&before.cells).is_none() || before == after {
            return Ok(before == after);
        }
        let (condition, mut parameters) = self.locate(before)?;
        let mut assignments = Vec::new();
        for ((name, old), new) in self.layout.names().zip(&before.cells).zip(&after.cells) {
            if old != new {
                parameters.push(new.clone());
                assignments.push(format!("{} = ?{}", quote(name), parameters.len()));
            }
        }
        let update = format!(
            "UPDATE OR ABORT {} SET {} WHERE {condition}",
            self.name,
            assignments.join(", ")
        );
        match self.connection.prepare_cached(&update)?.execute(params_from_iter(&parameters)) {
            Ok(0) => Err(self.row_is_missing()),
            result => Ok(refusal_reason(result)?.is_none()),
        }
    }

    /// `OR ABORT` overrides the table's own `ON CONFLICT`, which could drop or alter rows.
    fn insert(&self, row: &Row) -> Result<Option<Refusal>> {
        let has_own_rowid = self.table.rowid.is_some() && !self.table.keyed_by_rowid;
        let hint = row.rowid.filter(|_| has_own_rowid).map(Value::Integer);
        let insert = &self.inserts[usize::from(hint.is_some())];
        let parameters = params_from_iter(hint.iter().chain(&row.cells));
        let Some(reason) =
            refusal_reason(self.connection.prepare_cached(insert)?.execute(parameters))?
        else {
            return Ok(None);
        };
        let mut collides_with = None;
        if reason.starts_with("UNIQUE") {
            // An upsert that changes nothing names the other row, whatever kind of index it is.
            let first = quote(&self.layout.columns[0].name);
            let probe = format!(
                "{} ON CONFLICT DO UPDATE SET {first} = {first} RETURNING {}",
                self.inserts[0],
                sql::quote_all(self.layout.names())
            );
            collides_with = query_rows(self.connection, &probe, &row.cells)?
                .pop()
                .map(|cells| Row { rowid: None, cells: cells.into() });
        }
        Ok(Some(Refusal::Row {
            table: self.table.name.to_ascii_lowercase(),
            row: row.clone(),
            collides_with,
            reason,
        }))
    }
}
