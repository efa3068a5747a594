//! Stores a definition as WordPress's SQLite driver would, so that a branch can run on the mirror.
//!
//! The driver describes each table in its own copy of `information_schema`, and makes the SQLite
//! table from that. Expressions and checks are left out, since only the driver could translate them.

use rusqlite::Connection;

use super::definition::{Column, Definition, Index, NOW, PRIMARY, Part, Storage};
use super::session::{quote, quote_all};
use crate::Result;
use crate::sqlite::sql::placeholders;
use crate::sqlite::{Value, query_rows};

/// The release whose tables these are. A later one upgrades them in each branch.
pub const RELEASE: &str = "3.0.2";
/// Of its zip on wordpress.org.
pub const RELEASE_SHA256: &str = "1602e75577ad9b3a7e3e4a6a44a81b9541cdee2124d48928faf61c6fd3cd4f74";
const SCHEMA: &str = "sqlite_database";
const OWN: &str = "_wp_sqlite_";

/// Each view with its keys, then its columns. A column is text without regard to case, unless `#`
/// makes it a number, `!` exact text, or `~` plain text. `?` allows NULL, and `=` gives a default.
const VIEWS: [(&str, &str, &str); 8] = [
    (
        "schemata",
        "PRIMARY KEY (SCHEMA_NAME)",
        "CATALOG_NAME='def' SCHEMA_NAME DEFAULT_CHARACTER_SET_NAME DEFAULT_COLLATION_NAME SQL_PATH? DEFAULT_ENCRYPTION='NO'",
    ),
    (
        "tables",
        "PRIMARY KEY (TABLE_SCHEMA, TABLE_NAME)",
        "TABLE_CATALOG='def' TABLE_SCHEMA TABLE_NAME TABLE_TYPE! ENGINE VERSION#=10 ROW_FORMAT! TABLE_ROWS#=0 \
         AVG_ROW_LENGTH#=0 DATA_LENGTH#=0 MAX_DATA_LENGTH#=0 INDEX_LENGTH#=0 DATA_FREE#=0 AUTO_INCREMENT#? \
         CREATE_TIME~=CURRENT_TIMESTAMP UPDATE_TIME~? CHECK_TIME~? TABLE_COLLATION CHECKSUM#? CREATE_OPTIONS='' TABLE_COMMENT=''",
    ),
    (
        "columns",
        "PRIMARY KEY (TABLE_SCHEMA, TABLE_NAME, COLUMN_NAME)",
        "TABLE_CATALOG='def' TABLE_SCHEMA TABLE_NAME COLUMN_NAME ORDINAL_POSITION# COLUMN_DEFAULT!? IS_NULLABLE DATA_TYPE! \
         CHARACTER_MAXIMUM_LENGTH#? CHARACTER_OCTET_LENGTH#? NUMERIC_PRECISION#? NUMERIC_SCALE#? DATETIME_PRECISION#? \
         CHARACTER_SET_NAME? COLLATION_NAME? COLUMN_TYPE! COLUMN_KEY!='' EXTRA='' PRIVILEGES COLUMN_COMMENT!='' \
         GENERATION_EXPRESSION!='' SRS_ID#?",
    ),
    (
        "statistics",
        "PRIMARY KEY (TABLE_SCHEMA, TABLE_NAME, INDEX_NAME, SEQ_IN_INDEX), UNIQUE (INDEX_SCHEMA, TABLE_NAME, INDEX_NAME, SEQ_IN_INDEX)",
        "TABLE_CATALOG='def' TABLE_SCHEMA TABLE_NAME NON_UNIQUE# INDEX_SCHEMA INDEX_NAME SEQ_IN_INDEX# COLUMN_NAME? \
         COLLATION? CARDINALITY#? SUB_PART#? PACKED~? NULLABLE INDEX_TYPE! COMMENT='' INDEX_COMMENT!='' IS_VISIBLE='YES' EXPRESSION!?",
    ),
    (
        "table_constraints",
        "PRIMARY KEY (TABLE_SCHEMA, TABLE_NAME, CONSTRAINT_TYPE, CONSTRAINT_NAME), UNIQUE (CONSTRAINT_SCHEMA, TABLE_NAME, CONSTRAINT_TYPE, CONSTRAINT_NAME)",
        "CONSTRAINT_CATALOG='def' CONSTRAINT_SCHEMA CONSTRAINT_NAME TABLE_SCHEMA TABLE_NAME CONSTRAINT_TYPE! ENFORCED!='YES'",
    ),
    (
        "referential_constraints",
        "PRIMARY KEY (CONSTRAINT_SCHEMA, CONSTRAINT_NAME)",
        "CONSTRAINT_CATALOG='def' CONSTRAINT_SCHEMA CONSTRAINT_NAME UNIQUE_CONSTRAINT_CATALOG='def' UNIQUE_CONSTRAINT_SCHEMA \
         UNIQUE_CONSTRAINT_NAME? MATCH_OPTION='NONE' UPDATE_RULE DELETE_RULE TABLE_NAME REFERENCED_TABLE_NAME",
    ),
    (
        "key_column_usage",
        "UNIQUE (CONSTRAINT_SCHEMA, CONSTRAINT_NAME, COLUMN_NAME, REFERENCED_TABLE_SCHEMA)",
        "CONSTRAINT_CATALOG='def' CONSTRAINT_SCHEMA CONSTRAINT_NAME TABLE_CATALOG='def' TABLE_SCHEMA TABLE_NAME COLUMN_NAME \
         ORDINAL_POSITION# POSITION_IN_UNIQUE_CONSTRAINT#? REFERENCED_TABLE_SCHEMA? REFERENCED_TABLE_NAME? REFERENCED_COLUMN_NAME?",
    ),
    (
        "check_constraints",
        "PRIMARY KEY (CONSTRAINT_SCHEMA, CONSTRAINT_NAME)",
        "CONSTRAINT_CATALOG='def' CONSTRAINT_SCHEMA CONSTRAINT_NAME CHECK_CLAUSE!",
    ),
];

pub fn view(name: &str) -> String {
    format!("{OWN}mysql_information_schema_{name}")
}

/// Whether a table of this name is the same thing in the mirror and on the server.
pub fn is_mirrored(name: &str) -> bool {
    let own = [OWN, "_forkpress_", "_mysql_data_types_cache", "sqlite_"];
    !own.iter().any(|start| name.to_ascii_lowercase().starts_with(start))
}

/// Makes the driver's own tables, unless they are there.
pub fn install(connection: &Connection) -> Result<()> {
    if connection.table_exists(None, view("tables").as_str())? {
        return Ok(());
    }
    let column = |spelled: &str| {
        let (head, default) = spelled.split_once('=').unzip();
        let head = head.unwrap_or(spelled);
        let kinds = [('#', "INTEGER"), ('!', "TEXT COLLATE BINARY"), ('~', "TEXT")];
        let kind =
            kinds.iter().find(|it| head.contains(it.0)).map_or("TEXT COLLATE NOCASE", |it| it.1);
        let null = if head.ends_with('?') { "" } else { " NOT NULL" };
        let default = default.map(|it| format!(" DEFAULT {it}")).unwrap_or_default();
        format!("{} {kind}{null}{default}", head.trim_end_matches(['#', '!', '~', '?']))
    };
    for (name, keys, columns) in VIEWS {
        let columns = Vec::from_iter(columns.split_whitespace().map(column)).join(", ");
        connection
            .execute(&format!("CREATE TABLE {} ({columns}, {keys}) STRICT", view(name)), [])?;
    }
    Ok(connection.execute_batch(&format!(
        "CREATE TABLE IF NOT EXISTS {OWN}global_variables (name TEXT PRIMARY KEY, value TEXT);
         REPLACE INTO {OWN}global_variables VALUES ('{OWN}driver_version', '{RELEASE}');
         INSERT INTO {} (SCHEMA_NAME, DEFAULT_CHARACTER_SET_NAME, DEFAULT_COLLATION_NAME)
         VALUES ('information_schema', 'utf8mb3', 'utf8mb3_general_ci'), ('{SCHEMA}', 'utf8mb4', 'utf8mb4_0900_ai_ci')",
        view("schemata")
    ))?)
}

/// The rows that describe one table.
pub struct Description<'a> {
    pub connection: &'a Connection,
    pub table: &'a str,
}

fn text(text: &str) -> Value {
    Value::text(text)
}

fn or_null<T>(value: Option<T>, make: impl Fn(T) -> Value) -> Value {
    value.map_or(Value::Null, make)
}

impl Description<'_> {
    /// `schemas` are the columns that hold the database's name.
    fn add(&self, name: &str, schemas: &[&str], cells: &[(&str, Value)]) -> Result<()> {
        let schemas = schemas.iter().map(|it| (*it, text(SCHEMA)));
        let cells = schemas.chain([("TABLE_NAME", text(self.table))]).chain(cells.iter().cloned());
        let (columns, values): (Vec<_>, Vec<_>) = cells.unzip();
        let (columns, marks) = (columns.join(", "), placeholders(values.len()));
        let insert = format!("INSERT OR REPLACE INTO {} ({columns}) VALUES ({marks})", view(name));
        query_rows(self.connection, &insert, &values).map(drop)
    }

    fn remove(&self, name: &str, condition: &str, values: &[Value]) -> Result<()> {
        let delete = format!("DELETE FROM {} WHERE TABLE_NAME = ? AND {condition}", view(name));
        query_rows(self.connection, &delete, &[&[text(self.table)], values].concat()).map(drop)
    }

    pub fn forget(&self) -> Result<()> {
        VIEWS[1..7].iter().try_for_each(|(name, ..)| self.remove(name, "1", &[]))
    }

    /// Leaves alone all that `old` says already, however it spells it.
    pub fn update(&self, old: Option<&Definition>, new: &Definition) -> Result<()> {
        let none = Definition::default();
        let old = old.filter(|old| old.name == new.name).unwrap_or(&none);
        if old.name.is_empty() {
            self.forget()?;
            let cells = [
                ("TABLE_TYPE", text("BASE TABLE")),
                ("ENGINE", text(&new.engine)),
                ("ROW_FORMAT", text(if new.engine == "MyISAM" { "Fixed" } else { "Dynamic" })),
                ("TABLE_COLLATION", text(&new.collation)),
                ("TABLE_COMMENT", text(&new.comment)),
                // So that two readings of one database are equal.
                ("CREATE_TIME", text("1970-01-01 00:00:00")),
            ];
            self.add("tables", &["TABLE_SCHEMA"], &cells)?;
        }
        for gone in old.columns.iter().filter(|it| new.column(&it.name).is_none()) {
            self.remove("columns", "COLUMN_NAME = ?", &[text(&gone.name)])?;
        }
        for (place, column) in (1..).zip(&new.columns) {
            if !old.column(&column.name).is_some_and(|it| it.is_like(column)) {
                self.add_column(column)?;
            }
            let update = format!(
                "UPDATE {} SET ORDINAL_POSITION = ?, COLUMN_KEY = ? WHERE TABLE_NAME = ? AND COLUMN_NAME = ?",
                view("columns")
            );
            let key = key_of(new, column);
            let values = [Value::Integer(place), text(key), text(self.table), text(&column.name)];
            query_rows(self.connection, &update, &values)?;
        }
        let has = |table: &Definition, it: &Index| {
            table.index(&it.name).is_some_and(|own| own.is_like(it))
        };
        for name in old.indexes.iter().filter(|it| !has(new, it)).map(|it| [text(&it.name)]) {
            self.remove("statistics", "INDEX_NAME = ?", &name)?;
            self.remove(
                "table_constraints",
                "CONSTRAINT_NAME = ? AND CONSTRAINT_TYPE != 'FOREIGN KEY'",
                &name,
            )?;
            self.remove(
                "key_column_usage",
                "CONSTRAINT_NAME = ? AND REFERENCED_TABLE_NAME ISNULL",
                &name,
            )?;
        }
        new.indexes.iter().filter(|it| !has(old, it)).try_for_each(|it| self.add_index(new, it))?;
        self.remove("table_constraints", "CONSTRAINT_TYPE = 'CHECK'", &[])?;
        if old.has_foreign_keys_like(new) { Ok(()) } else { self.replace_foreign_keys(new) }
    }

    fn add_column(&self, column: &Column) -> Result<()> {
        // The driver knows no type that only MariaDB has, such as `uuid`.
        let is_unknown =
            matches!(column.kind.as_str(), "uuid" | "inet4" | "inet6" | "vector" | "xmltype");
        let sizes = [
            "CHARACTER_MAXIMUM_LENGTH",
            "CHARACTER_OCTET_LENGTH",
            "NUMERIC_PRECISION",
            "NUMERIC_SCALE",
            "DATETIME_PRECISION",
        ];
        let mut cells = vec![
            ("COLUMN_NAME", text(&column.name)),
            ("ORDINAL_POSITION", Value::Integer(0)),
            ("COLUMN_DEFAULT", or_null(column.default.as_deref(), text)),
            ("IS_NULLABLE", text(if column.is_nullable { "YES" } else { "NO" })),
            ("DATA_TYPE", text(if is_unknown { "text" } else { &column.kind })),
            ("CHARACTER_SET_NAME", or_null(column.charset.as_deref(), text)),
            ("COLLATION_NAME", or_null(column.collation.as_deref(), text)),
            ("COLUMN_TYPE", text(&column.full_type)),
            ("EXTRA", text(&extra(column))),
            ("PRIVILEGES", text("select,insert,update,references")),
            ("COLUMN_COMMENT", text(&column.comment)),
        ];
        cells.extend(sizes.into_iter().zip(column.sizes.map(|it| or_null(it, Value::Integer))));
        self.add("columns", &["TABLE_SCHEMA"], &cells)
    }

    fn add_constraint(&self, name: &str, kind: &str) -> Result<()> {
        let cells = [("CONSTRAINT_NAME", text(name)), ("CONSTRAINT_TYPE", text(kind))];
        self.add("table_constraints", &["CONSTRAINT_SCHEMA", "TABLE_SCHEMA"], &cells)
    }

    fn add_index(&self, table: &Definition, index: &Index) -> Result<()> {
        for (place, part) in (1..).zip(&index.parts) {
            let is_nullable = table.column(&part.column).is_some_and(|it| it.is_nullable);
            let order =
                (index.method != "FULLTEXT").then_some(if part.descends { "D" } else { "A" });
            let cells = [
                ("NON_UNIQUE", Value::Integer((!index.is_unique).into())),
                ("INDEX_NAME", text(&index.name)),
                ("SEQ_IN_INDEX", Value::Integer(place)),
                ("COLUMN_NAME", text(&part.column)),
                ("COLLATION", or_null(order, text)),
                ("CARDINALITY", Value::Integer(0)),
                ("SUB_PART", or_null(part.prefix, Value::Integer)),
                ("NULLABLE", text(if is_nullable { "YES" } else { "" })),
                ("INDEX_TYPE", text(&index.method)),
                ("INDEX_COMMENT", text(&index.comment)),
            ];
            self.add("statistics", &["TABLE_SCHEMA", "INDEX_SCHEMA"], &cells)?;
            if index.is_unique {
                let cells = [
                    ("CONSTRAINT_NAME", text(&index.name)),
                    ("COLUMN_NAME", text(&part.column)),
                    ("ORDINAL_POSITION", Value::Integer(place)),
                ];
                self.add("key_column_usage", &["CONSTRAINT_SCHEMA", "TABLE_SCHEMA"], &cells)?;
            }
        }
        let kind = if index.is_primary() { "PRIMARY KEY" } else { "UNIQUE" };
        if index.is_unique { self.add_constraint(&index.name, kind) } else { Ok(()) }
    }

    fn replace_foreign_keys(&self, table: &Definition) -> Result<()> {
        self.remove("referential_constraints", "1", &[])?;
        self.remove("table_constraints", "CONSTRAINT_TYPE = 'FOREIGN KEY'", &[])?;
        self.remove("key_column_usage", "REFERENCED_TABLE_NAME NOTNULL", &[])?;
        for key in &table.foreign_keys {
            self.add_constraint(&key.name, "FOREIGN KEY")?;
            let own = [
                ("CONSTRAINT_NAME", text(&key.name)),
                ("REFERENCED_TABLE_NAME", text(&key.parent)),
            ];
            let rules = [
                ("UNIQUE_CONSTRAINT_NAME", text(PRIMARY)),
                ("UPDATE_RULE", text(&key.on_update)),
                ("DELETE_RULE", text(&key.on_delete)),
            ];
            let schemas = ["CONSTRAINT_SCHEMA", "UNIQUE_CONSTRAINT_SCHEMA"];
            self.add("referential_constraints", &schemas, &[&own[..], &rules].concat())?;
            for (place, [column, parent]) in (1..).zip(&key.columns) {
                let cells = [
                    ("COLUMN_NAME", text(column)),
                    ("ORDINAL_POSITION", Value::Integer(place)),
                    ("POSITION_IN_UNIQUE_CONSTRAINT", Value::Integer(place)),
                    ("REFERENCED_COLUMN_NAME", text(parent)),
                ];
                let schemas = ["CONSTRAINT_SCHEMA", "TABLE_SCHEMA", "REFERENCED_TABLE_SCHEMA"];
                self.add("key_column_usage", &schemas, &[&own[..], &cells].concat())?;
            }
        }
        Ok(())
    }
}

/// `COLUMN_KEY`, as the driver works it out after each `ALTER`. A server has other rules for unique keys.
fn key_of(table: &Definition, column: &Column) -> &'static str {
    let is_own = |part: &Part| part.column == column.name;
    let starts = || table.indexes.iter().filter(|it| it.parts.first().is_some_and(is_own));
    match () {
        () if table.index(PRIMARY).is_some_and(|it| it.parts.iter().any(is_own)) => "PRI",
        () if starts().any(|it| it.is_unique) => "UNI",
        () if starts().next().is_some() => "MUL",
        () => "",
    }
}

fn extra(column: &Column) -> String {
    let parts = [
        (column.is_counter, "auto_increment"),
        (column.is_generated, "VIRTUAL GENERATED"),
        (column.defaults_to_now(), "DEFAULT_GENERATED"),
        (column.follows_updates, "on update CURRENT_TIMESTAMP"),
    ];
    Vec::from_iter(parts.into_iter().filter(|it| it.0).map(|it| it.1)).join(" ")
}

/// The SQLite table. With `is_exact`, its keys tell `a` from `A`, which the driver's never do.
pub fn table(table: &Definition, is_exact: bool) -> String {
    let key = table.index(PRIMARY).filter(|_| !table.has_counter());
    let column = |column: &Column| {
        let is_in = |index: &Index| index.parts.iter().any(|part| part.column == column.name);
        let kind = match column.storage() {
            // `INTEGER` would make it the rowid.
            Storage::Integer if key.is_some_and(|it| it.parts.len() == 1 && is_in(it)) => "INT",
            Storage::Integer => "INTEGER",
            Storage::Real => "REAL",
            Storage::Blob => "BLOB",
            Storage::Text
                if is_exact && table.indexes.iter().any(|it| it.is_unique && is_in(it)) =>
            {
                "TEXT"
            }
            Storage::Text => "TEXT COLLATE NOCASE",
        };
        let default = column.default.as_ref().map(|default| match column.kind.as_str() {
            _ if column.defaults_to_now() => NOW.into(),
            "bit" => {
                u64::from_str_radix(default.trim_matches(['b', '\'']), 2).unwrap_or(0).to_string()
            }
            _ => format!("'{}'", default.replace('\0', "").replace('\'', "''")),
        });
        format!(
            "  {} {kind}{}{}{}",
            quote(&column.name),
            if column.is_nullable { "" } else { " NOT NULL" },
            if column.is_counter { " PRIMARY KEY AUTOINCREMENT" } else { "" },
            default.map(|it| format!(" DEFAULT {it}")).unwrap_or_default()
        )
    };
    let mut lines = Vec::from_iter(table.columns.iter().map(column));
    lines.extend(key.map(|key| format!("  PRIMARY KEY ({})", terms(key))));
    lines.extend(table.foreign_keys.iter().map(|key| {
        let [own, parents] = [0, 1].map(|side| quote_all(key.columns.iter().map(|it| &it[side])));
        let ([name, parent], [delete, update]) = ([&key.name, &key.parent].map(|it| quote(it)), key.rules());
        format!("  CONSTRAINT {name} FOREIGN KEY ({own}) REFERENCES {parent} ({parents}) ON DELETE {delete} ON UPDATE {update}")
    }));
    format!("CREATE TABLE {} (\n{}\n) STRICT", quote(&table.name), lines.join(",\n"))
}

fn terms(index: &Index) -> String {
    let terms =
        index.parts.iter().map(|it| quote(&it.column) + if it.descends { " DESC" } else { "" });
    Vec::from_iter(terms).join(", ")
}

/// The table's indexes and triggers, each with its name.
pub fn objects(table: &Definition) -> Vec<(String, String)> {
    let (name, quoted) = (&table.name, quote(&table.name));
    let indexes = table.indexes.iter().filter_map(|index| {
        let own = match index.is_primary() {
            true if table.has_counter() && index.parts.len() > 1 => format!("{OWN}{name}__primary"),
            true => return None,
            false => format!("{name}__{}", index.name),
        };
        let unique = if index.is_unique { "UNIQUE " } else { "" };
        let sql = format!("CREATE {unique}INDEX {} ON {quoted} ({})", quote(&own), terms(index));
        Some((own, sql))
    });
    let triggers = table.columns.iter().filter(|it| it.follows_updates && !it.defaults_to_now()).map(|it| {
        let (own, column) = (format!("{OWN}{name}_{}_on_update", it.name), quote(&it.name));
        let sql = format!(
            "CREATE TRIGGER {} AFTER UPDATE ON {quoted} FOR EACH ROW BEGIN UPDATE {quoted} SET {column} = {NOW} WHERE rowid = NEW.rowid; END",
            quote(&own)
        );
        (own, sql)
    });
    indexes.chain(triggers).collect()
}
