//! Reads definitions from the server's `information_schema`, or from the driver's copy of that.

use super::definition::{Column, Definition, Definitions, ForeignKey, Index, NOW, Part, Storage};
use super::driver::{self, is_mirrored};
use super::session::Session;
use crate::Result;
use crate::sqlite::{Value, query_rows};

#[derive(Clone, Copy, PartialEq)]
enum Dialect {
    MariaDb,
    MySql,
    Driver,
}

/// All tables of the database, whoever they belong to.
pub fn of_server(session: &Session) -> Result<Vec<Definition>> {
    let ask = |columns: &str, view: &str, schema: &str| {
        let select =
            format!("SELECT {columns} FROM information_schema.{view} WHERE {schema} = DATABASE()");
        session.query(&select, &[])
    };
    let mut tables =
        read(&ask, if session.is_mariadb { Dialect::MariaDb } else { Dialect::MySql })?;
    let triggered = ask("EVENT_OBJECT_TABLE", "triggers", "EVENT_OBJECT_SCHEMA")?.concat();
    tables.iter_mut().for_each(|it| it.has_triggers = triggered.contains(&Value::text(&it.name)));
    Ok(tables)
}

/// The name and the condition of each `CHECK` that the server enforces on `table`.
pub fn checks(session: &Session, table: &Definition) -> Result<Vec<[String; 2]>> {
    if table.checks.is_empty() {
        return Ok(Vec::new());
    }
    let only = if session.is_mariadb {
        "AND TABLE_NAME = ?"
    } else {
        "AND CONSTRAINT_NAME IN (SELECT CONSTRAINT_NAME FROM information_schema.table_constraints \
         WHERE TABLE_SCHEMA = DATABASE() AND ENFORCED = 'YES' AND TABLE_NAME = ?)"
    };
    let select = format!(
        "SELECT CONSTRAINT_NAME, CHECK_CLAUSE FROM information_schema.check_constraints WHERE CONSTRAINT_SCHEMA = DATABASE() {only}"
    );
    // MySQL escapes a condition's quotes and backslashes once more.
    let plain = |clause: String| match session.is_mariadb {
        true => clause,
        false => unquoted(&format!("'{clause}'")).unwrap_or(clause),
    };
    let rows = session.query(&select, &[&table.name])?;
    Ok(rows.iter().map(|row| [text(&row[0]), plain(text(&row[1]))]).collect())
}

pub fn of_mirror(connection: &rusqlite::Connection) -> Result<Definitions> {
    let ask = |columns: &str, view: &str, _: &str| {
        let table = driver::view(view);
        match connection.table_exists(None, table.as_str())? {
            true => query_rows(
                connection,
                &format!("SELECT {columns} FROM {table} ORDER BY rowid"),
                &[],
            ),
            false => Ok(Vec::new()),
        }
    };
    Ok(by_name(read(&ask, Dialect::Driver)?))
}

pub fn by_name(tables: impl IntoIterator<Item = Definition>) -> Definitions {
    tables.into_iter().map(|it| (it.name.to_ascii_lowercase(), it)).collect()
}

fn optional(value: &Value) -> Option<String> {
    (*value != Value::Null).then(|| value.to_string())
}

fn text(value: &Value) -> String {
    optional(value).unwrap_or_default()
}

/// Takes the columns, the view, and the view's column for the database's name.
type Ask<'a> = &'a dyn Fn(&str, &str, &str) -> Result<Vec<Vec<Value>>>;

fn read(ask: Ask<'_>, dialect: Dialect) -> Result<Vec<Definition>> {
    let mut tables = std::collections::BTreeMap::new();
    let columns = "TABLE_NAME, TABLE_TYPE, ENGINE, TABLE_COLLATION, TABLE_COMMENT, CREATE_OPTIONS";
    for row in ask(columns, "tables", "TABLE_SCHEMA")? {
        let [name, kind, engine, collation, comment, options] =
            [0, 1, 2, 3, 4, 5].map(|at| text(&row[at]));
        if is_mirrored(&name) && matches!(kind.as_str(), "BASE TABLE" | "SYSTEM VERSIONED") {
            let is_partitioned = options.contains("partitioned");
            let table = Definition {
                name,
                engine,
                collation,
                comment,
                is_partitioned,
                ..Definition::default()
            };
            tables.insert(table.name.clone(), table);
        }
    }
    // Each row starts with its table's name, and its place among its like.
    let mut each =
        |columns: &str, view: &str, schema: &str, add: &dyn Fn(&mut Definition, &[Value])| {
            let mut rows = ask(&format!("TABLE_NAME, {columns}"), view, schema)?;
            rows.sort_by_key(|row| row[1].as_integer());
            for row in rows {
                tables.get_mut(&text(&row[0])).into_iter().for_each(|table| add(table, &row[2..]));
            }
            Ok::<_, crate::Error>(())
        };
    let columns = "ORDINAL_POSITION, COLUMN_NAME, DATA_TYPE, COLUMN_TYPE, IS_NULLABLE, COLUMN_DEFAULT, EXTRA, \
        CHARACTER_SET_NAME, COLLATION_NAME, COLUMN_COMMENT, COLUMN_KEY, CHARACTER_MAXIMUM_LENGTH, \
        CHARACTER_OCTET_LENGTH, NUMERIC_PRECISION, NUMERIC_SCALE, DATETIME_PRECISION";
    each(columns, "columns", "TABLE_SCHEMA", &|table, row| {
        table.columns.push(column(row, dialect))
    })?;
    let columns = "SEQ_IN_INDEX, INDEX_NAME, NON_UNIQUE, INDEX_TYPE, COLUMN_NAME, SUB_PART, COLLATION, INDEX_COMMENT";
    each(columns, "statistics", "TABLE_SCHEMA", &|table, row| {
        let name = text(&row[0]);
        if table.index(&name).is_none() {
            let (is_unique, method) = (row[1].as_integer() == Some(0), text(&row[2]));
            let (name, comment) = (name.clone(), text(&row[6]));
            table.indexes.push(Index { name, is_unique, method, comment, parts: Vec::new() });
        }
        let part = Part {
            column: text(&row[3]),
            prefix: row[4].as_integer(),
            descends: text(&row[5]) == "D",
        };
        table
            .indexes
            .iter_mut()
            .filter(|it| it.name == name)
            .for_each(|it| it.parts.push(part.clone()));
    })?;
    let columns = "0, CONSTRAINT_NAME, REFERENCED_TABLE_NAME, DELETE_RULE, UPDATE_RULE";
    each(columns, "referential_constraints", "CONSTRAINT_SCHEMA", &|table, row| {
        let [name, parent, on_delete, on_update] = [0, 1, 2, 3].map(|at| text(&row[at]));
        table.foreign_keys.push(ForeignKey {
            name,
            parent,
            columns: Vec::new(),
            on_delete,
            on_update,
        });
    })?;
    let columns = "ORDINAL_POSITION, CONSTRAINT_NAME, COLUMN_NAME, REFERENCED_COLUMN_NAME";
    each(columns, "key_column_usage", "TABLE_SCHEMA", &|table, row| {
        let keys = table
            .foreign_keys
            .iter_mut()
            .filter(|it| it.name == text(&row[0]) && row[2] != Value::Null);
        keys.for_each(|key| key.columns.push([text(&row[1]), text(&row[2])]));
    })?;
    each(
        "0, CONSTRAINT_NAME, CONSTRAINT_TYPE",
        "table_constraints",
        "TABLE_SCHEMA",
        &|table, row| {
            table.checks.extend((text(&row[1]) == "CHECK").then(|| text(&row[0])));
        },
    )?;
    for table in tables.values_mut() {
        // An index on an expression has no column.
        table.indexes.retain(|index| index.parts.iter().all(|part| !part.column.is_empty()));
        table.foreign_keys.sort_by_key(|key| key.name.to_ascii_lowercase());
        table.checks.sort();
    }
    Ok(tables.into_values().collect())
}

fn column(row: &[Value], dialect: Dialect) -> Column {
    let extra = text(&row[5]).to_ascii_lowercase();
    let mut column = Column {
        name: text(&row[0]),
        kind: text(&row[1]).to_ascii_lowercase(),
        full_type: text(&row[2]),
        is_nullable: text(&row[3]) == "YES",
        is_generated: extra.contains(" generated"),
        is_counter: extra.contains("auto_increment"),
        follows_updates: extra.contains("on update"),
        charset: optional(&row[6]),
        collation: optional(&row[7]),
        comment: text(&row[8]),
        key: text(&row[9]),
        sizes: [10, 11, 12, 13, 14].map(|at| row[at].as_integer()),
        ..Column::default()
    };
    let is_number = matches!(column.storage(), Storage::Integer | Storage::Real);
    let default = match optional(&row[4]) {
        Some(now) if column.is_moment() && now.to_ascii_uppercase().starts_with(NOW) => {
            Ok(Some(NOW.into()))
        }
        Some(null) if dialect == Dialect::MariaDb && null == "NULL" => Ok(None),
        Some(number) if is_number && (number.parse::<f64>().is_ok() || column.kind == "bit") => {
            Ok(Some(number))
        }
        Some(spelled) if dialect == Dialect::MariaDb => unquoted(&spelled).map(Some).ok_or(()),
        Some(_) if extra.contains("default_generated") => Err(()),
        Some(bytes) if dialect == Dialect::MySql && column.storage() == Storage::Blob => {
            let decoded = hex::decode(bytes.trim_start_matches("0x")).ok();
            decoded.and_then(|it| String::from_utf8(it).ok()).map(Some).ok_or(())
        }
        default => Ok(default),
    };
    column.has_expression = default.is_err() || column.is_generated;
    column.default = default.unwrap_or_default();
    column
}

/// The text of a literal as MariaDB spells it. `None` for any other expression.
fn unquoted(literal: &str) -> Option<String> {
    let (mut rest, mut text) =
        (literal.strip_prefix('\'')?.strip_suffix('\'')?.chars(), String::new());
    while let Some(letter) = rest.next() {
        text.push(match letter {
            '\'' => rest.next().filter(|next| *next == '\'')?,
            '\\' => match rest.next()? {
                '0' => '\0',
                'n' => '\n',
                'r' => '\r',
                'Z' => '\x1a',
                other => other,
            },
            other => other,
        });
    }
    Some(text)
}
