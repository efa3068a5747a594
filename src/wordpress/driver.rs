//! The SQLite driver describes the schema in tables of its own, and trusts them over the real one:
//! it drops a column that they lack. So their rows go wherever the DDL that they describe goes.

use std::collections::BTreeSet;

use bstr::ByteSlice;

use super::site::Kind;
use super::{TableRules, WordPress};
use crate::Result;
use crate::merge::attempt::{Attempt, Findings};
use crate::merge::versions::Versions;
use crate::mysql::Spellings;
use crate::plan::{Conflict, ConflictKind, Decision, Place, Side, Step, TableChange};
use crate::sqlite::diff::{Differ, RowDiff};
use crate::sqlite::{Database, ObjectKind, Row, Scratch, Value};

pub(super) const COLUMNS: &str = crate::sqlite::DESCRIBED_COLUMNS;
pub(super) const TABLES: &str = "_wp_sqlite_mysql_information_schema_tables";
pub(super) const VARIABLES: &str = "_wp_sqlite_global_variables";
/// All that the legacy driver keeps.
pub(super) const TYPES: &str = "_mysql_data_types_cache";

/// Strikes the table `?1` from the description and lowers the driver's version, whereupon it describes
/// the table anew, as when it is first installed. It looks for MySQL types where the legacy driver
/// keeps them, so any that only it knew are copied there.
fn strike() -> Vec<String> {
    vec![
        format!(
            "INSERT INTO {TYPES} (`table`, column_or_index, mysql_type)
             SELECT TABLE_NAME, COLUMN_NAME, COLUMN_TYPE FROM {COLUMNS} WHERE TABLE_NAME = ?1 AND COLUMN_NAME NOT IN
                 (SELECT trim(column_or_index, '`') FROM {TYPES} WHERE lower(`table`) = ?1)"
        ),
        format!("UPDATE {VARIABLES} SET value = '0.0.0' WHERE name = '_wp_sqlite_driver_version' AND ?1 NOTNULL"),
        // Of a table that is gone, the driver removes the description only if it finds this row.
        format!("DELETE FROM {TABLES} WHERE TABLE_NAME = ?1 AND ?1 IN (SELECT lower(name) FROM sqlite_schema)"),
    ]
}

/// Makes the description of the table `?1` have the columns that the table has.
fn follow_columns() -> Vec<String> {
    vec![
        format!("DELETE FROM {COLUMNS} WHERE TABLE_NAME = ?1 AND COLUMN_NAME NOT IN (SELECT name FROM pragma_table_info(?1))"),
        format!(
            "INSERT OR IGNORE INTO {COLUMNS} (TABLE_SCHEMA, TABLE_NAME, COLUMN_NAME, ORDINAL_POSITION,
                 COLUMN_DEFAULT, IS_NULLABLE, DATA_TYPE, COLUMN_TYPE, PRIVILEGES)
             SELECT TABLE_SCHEMA, TABLE_NAME, name, cid + 1, trim(nullif(dflt_value, 'NULL'), char(39)), iif(`notnull`, 'NO', 'YES'),
                 substr(mysql, 1, min(instr(mysql || '(', '('), instr(mysql || ' ', ' ')) - 1), mysql, 'select,insert,update,references'
             FROM {TABLES}, (
                 SELECT *, lower(coalesce((SELECT mysql_type FROM {TYPES}
                     WHERE lower(`table`) = ?1 AND trim(column_or_index, '`') = name COLLATE NOCASE), type)) AS mysql
                 FROM pragma_table_info(?1)
             ) WHERE TABLE_NAME = ?1"
        ),
    ]
}

impl TableRules<'_> {
    /// Whether either driver made the table, from a definition for MySQL.
    pub fn is_from_mysql(&self) -> bool {
        let asks = [(COLUMNS, "TABLE_NAME"), (TYPES, "`table`")].map(|(table, column)| {
            format!("SELECT 1 FROM {table} WHERE {column} = ? COLLATE NOCASE LIMIT 1")
        });
        let name = [Value::text(self.name.as_str())];
        // A state may well lack those tables.
        let is_in = |database: &Database| {
            asks.iter().any(|ask| matches!(database.value(ask, &name), Ok(Some(_))))
        };
        self.wordpress.databases().any(is_in)
    }
}

/// Where one side still ran the legacy driver, the newer one's description misses what that side
/// did to the schema.
pub(super) fn redescribe(
    wordpress: &WordPress<'_>,
    attempt: &Attempt<'_>,
    merged: &Database,
    findings: &mut Findings,
) -> Result<Step> {
    let has = |database: &Database, table| database.schema.table(table).is_some();
    let [base, source, target] = attempt.databases();
    let legacy = [source, target].into_iter().find(|side| !has(side, TABLES));
    let is_mixed = [TABLES, COLUMNS, VARIABLES, TYPES].iter().all(|table| has(merged, table));
    let Some(legacy) = legacy.filter(|_| is_mixed) else { return Ok(Step::default()) };
    let names: BTreeSet<_> = base.schema.tables.keys().chain(legacy.schema.tables.keys()).collect();
    let scratch = Scratch::of(merged)?;
    for name in names {
        let [old, new] = [base, legacy].map(|database| {
            let objects = database.schema.objects.values().filter(|object| object.table == *name);
            (database.schema.table(name), objects.collect::<Vec<_>>())
        });
        if old == new || name.starts_with("_wp_sqlite_") {
            continue;
        }
        // The driver would describe a core table from WordPress's schema, without plugins' columns.
        let is_core = wordpress.is_core_table(name) && old.0.is_some() && new.0.is_some();
        for sql in if is_core { follow_columns() } else { strike() } {
            scratch.connection.execute(&sql, [name])?;
        }
        let why =
            "it was changed under the legacy SQLite driver; the newer one's description follows";
        findings.decisions.push(Decision::new("driver-upgrade", format!("table {name}"), why));
    }
    let edited = scratch.finish()?;
    let mut step = Step::default();
    for table in
        [TABLES, COLUMNS, VARIABLES, TYPES].iter().filter_map(|name| merged.schema.table(name))
    {
        let RowDiff { removed, added } =
            Differ::new(merged, &edited).rows(&table.name, &table.layout())?;
        let rows = Versions { target: removed, result: added, ..Versions::default() }
            .changes(&table.layout());
        step.tables.extend((!rows.is_empty()).then(|| TableChange::edit(table, rows)));
    }
    Ok(step)
}

/// The two drivers spell one MySQL column differently. If the sides have the same column in those
/// two spellings, this is the side with the legacy one, which either driver can use.
pub(super) fn legacy_twin(attempt: &Attempt<'_>, table: &str, column: &str) -> Option<Side> {
    let has = |side: Side, table| attempt.state(side).database.schema.table(table).is_some();
    let legacy = Side::BOTH.into_iter().find(|side| !has(*side, COLUMNS))?;
    let [old, new] = [legacy, legacy.other()].map(|side| &attempt.state(side).database);
    let names = [table, column].map(|name| Value::text(name.to_ascii_lowercase()));
    let cached = format!(
        "SELECT lower(mysql_type) FROM {TYPES} WHERE lower(\"table\") = ? AND lower(trim(column_or_index, '`')) = ?"
    );
    let described = format!(
        "SELECT lower(COLUMN_TYPE), IS_NULLABLE = 'NO', coalesce(COLUMN_DEFAULT, '') FROM {COLUMNS} \
         WHERE lower(TABLE_NAME) = ? AND lower(COLUMN_NAME) = ?"
    );
    let declared = "SELECT \"notnull\" OR pk, iif(dflt_value = 'NULL', '', trim(coalesce(dflt_value, ''), char(39))) \
                    FROM pragma_table_info(?) WHERE lower(name) = ?";
    let mut ours =
        [old.query(&cached, &names).ok()?.pop()?, old.query(declared, &names).ok()?.pop()?]
            .concat();
    let theirs = new.query(&described, &names).ok()?.pop()?;
    // The legacy driver makes up a default for a number that must not be NULL.
    if ours[2] == Value::text("0") && theirs[2] == Value::text("") {
        ours[2] = Value::text("");
    }
    (ours == theirs).then_some(legacy)
}

impl WordPress<'_> {
    fn described(&self) -> &Spellings {
        self.described.get_or_init(|| Spellings::of([&self.sides.source, &self.sides.target]))
    }

    /// The side that keeps its words, if the sides have one MySQL column under two SQLite definitions.
    pub(super) fn respelled(
        &self,
        attempt: &Attempt<'_>,
        table: &str,
        column: &str,
    ) -> Option<Side> {
        let table = table.to_ascii_lowercase();
        let [_, source, target] =
            attempt.definitions(&table).map(|it| Some(&it?.column(column)?.definition));
        (source != target && self.described().agree_on_column(&table, column))
            .then_some(attempt.yielder.other())
    }
}

impl TableRules<'_> {
    /// Whether the sides' versions of this cell of a bookkeeping row mean the same.
    pub(super) fn is_respelled(&self, row: &Row, position: usize) -> bool {
        let is = |column| self.name == TABLES && self.layout.position(column) == Some(position);
        match self.schema_places(row).pop() {
            Some(Place::Column(table, column)) => {
                self.wordpress.described().agree_on_column(&table, &column)
            }
            Some(Place::Object(..)) if self.layout.position("sub_part") == Some(position) => {
                let [table, index] =
                    ["table_name", "index_name"].map(|it| self.layout.text(row, it).to_str_lossy());
                self.wordpress.described().agree_on_index(&table.to_ascii_lowercase(), &index)
            }
            Some(Place::Definition(table)) => {
                is("table_collation") && self.wordpress.described().agree_on_collation(&table)
            }
            _ => false,
        }
    }

    /// The parts of the schema that a bookkeeping row describes, from the widest to the narrowest.
    pub fn schema_places(&self, row: &Row) -> Vec<Place> {
        if self.kind() != Some(Kind::Driver) {
            return Vec::new();
        }
        let name = |column| {
            self.layout
                .cell(row, column)?
                .as_text()
                .map(|name| name.to_str_lossy().to_ascii_lowercase())
        };
        let Some(table) = name("table_name").or_else(|| name("table")) else { return Vec::new() };
        let mut places = vec![Place::Table(table.clone())];
        let index = name("index_name")
            .filter(|index| index != "primary")
            .map(|index| format!("{table}__{index}"));
        let column = name("column_name")
            .filter(|_| self.name == COLUMNS)
            .or_else(|| name("column_or_index"));
        match (index, column) {
            (Some(index), _) => places.push(Place::Object(ObjectKind::Index, index)),
            (_, Some(index)) if index.starts_with(&format!("{table}__")) => {
                places.push(Place::Object(ObjectKind::Index, index))
            }
            (_, column) => {
                places.push(Place::Definition(table.clone()));
                places.extend(column.map(|column| Place::Column(table, column)));
            }
        }
        places
    }

    /// Makes a conflict in a bookkeeping row one about what the row describes.
    pub fn tie_to_schema(&self, conflict: &mut Conflict, row: &Row) {
        let Some(place) = self.schema_places(row).pop() else { return };
        conflict.subject = match &place {
            Place::Column(table, column) => format!("column {column} of {table}"),
            Place::Object(_, index) => format!("index {index}"),
            Place::Definition(table) => format!("table {table}"),
            _ => return,
        };
        (conflict.kind, conflict.allows_value) = (ConflictKind::SchemaConflict, false);
        (conflict.places, conflict.about) = (vec![place.clone()], place);
    }
}
