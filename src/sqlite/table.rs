//! A table's definition, and the layout in which its rows are read.

use std::cell::OnceCell;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use rusqlite::Connection;
use rusqlite::types::ValueRef;

use super::pages::Fields;
use super::sql::{self, Token, quote};
use super::{Cells, Row, Value, query_rows};
use crate::{Code, Error, Result};

/// A piece of DDL, as written and as compared.
#[derive(Clone, Debug, Default)]
pub struct Clause {
    pub sql: String,
    pub structure: String,
}

impl PartialEq for Clause {
    fn eq(&self, other: &Self) -> bool {
        self.structure == other.structure
    }
}

impl Clause {
    pub(super) fn new(sql: &str, tokens: &[Token<'_>]) -> Self {
        Self { sql: sql::span(sql, tokens).into(), structure: sql::structure(tokens) }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Column {
    pub name: String,
    pub definition: Clause,
    pub generated: bool,
    /// `ALTER TABLE ADD COLUMN` can add it, whatever rows the table has.
    pub addable: bool,
    affinity: &'static str,
    default: Option<Clause>,
    /// Its [implicit default](super::implicit_default), in a table that was defined for MySQL.
    blank: Option<Value>,
}

#[derive(Clone, Debug)]
pub struct Table {
    pub name: String,
    pub sql: String,
    pub root: u32,
    pub columns: Arc<[Column]>,
    pub constraints: Vec<Clause>,
    /// `STRICT` and `WITHOUT ROWID`.
    pub options: Clause,
    /// The primary key's columns; empty if there is none.
    pub key: Vec<String>,
    /// A name that selects the rowid, unless the table has none.
    pub rowid: Option<String>,
    /// The primary key is the rowid.
    pub keyed_by_rowid: bool,
    pub autoincrement: bool,
    /// The virtual table, in lower case, that keeps its data in this one.
    pub shadow_of: Option<String>,
}

const CONSTRAINT_WORDS: [&str; 5] = ["constraint", "primary", "unique", "check", "foreign"];

impl Table {
    pub(super) fn read(connection: &Connection, name: &str, sql: &str, root: u32) -> Result<Self> {
        let tokens = sql::tokenize(sql);
        let (items, options) = sql::bracketed(&tokens);
        let has_option = |word| options.iter().any(|token| token.is_any(&[word]));
        let (constraints, definitions): (Vec<_>, Vec<_>) = items
            .into_iter()
            .partition(|item| item.first().is_none_or(|token| token.is_any(&CONSTRAINT_WORDS)));
        let mut statement = connection.prepare_cached(
            "SELECT name, type, dflt_value, pk, hidden FROM pragma_table_xinfo(?)",
        )?;
        let mut rows = statement.query([name])?;
        let (mut columns, mut key) = (Vec::new(), BTreeMap::<i64, String>::new());
        while let Some(row) = rows.next()? {
            let tokens = definitions.get(columns.len()).ok_or_else(|| unsupported(name))?;
            let default = row.get::<_, Option<String>>(2)?;
            columns.push(Column {
                name: row.get(0)?,
                definition: Clause {
                    sql: sql::span(sql, tokens).into(),
                    structure: sorted(tokens),
                },
                generated: row.get::<_, i64>(4)? != 0,
                addable: is_addable(tokens),
                affinity: affinity(&row.get::<_, String>(1)?, has_option("strict")),
                default: default.map(|sql| Clause::new(&sql, &sql::tokenize(&sql))),
                blank: None,
            });
            if let position @ 1.. = row.get(3)? {
                key.insert(position, row.get(0)?);
            }
        }
        let key: Vec<_> = key.into_values().collect();
        let key_has_index = connection
            .prepare_cached("SELECT 1 FROM pragma_index_list(?) WHERE origin = 'pk'")?
            .exists([name])?;
        let keyed_by_rowid = key.len() == 1 && !key_has_index;
        let is_free = |name: &&str| !columns.iter().any(|c| c.name.eq_ignore_ascii_case(name));
        let rowid = match ["rowid", "_rowid_", "oid"].into_iter().find(is_free) {
            _ if has_option("without") => None,
            _ if keyed_by_rowid => Some(quote(&key[0])),
            free => Some(free.ok_or_else(|| unsupported(name))?.into()),
        };
        Ok(Self {
            name: name.into(),
            sql: sql.into(),
            root,
            columns: columns.into(),
            constraints: constraints.iter().map(|tokens| Clause::new(sql, tokens)).collect(),
            options: Clause::new(sql, options),
            key,
            rowid,
            keyed_by_rowid,
            autoincrement: tokens.iter().any(|token| token.is_any(&["autoincrement"])),
            shadow_of: None,
        })
    }

    /// The table that these parts define, or SQLite's reason for refusing them.
    pub fn assemble(
        name: &str,
        columns: &[&Column],
        constraints: &[&Clause],
        options: &Clause,
    ) -> Result<Self> {
        let parts =
            columns.iter().map(|column| &column.definition).chain(constraints.iter().copied());
        let parts: Vec<_> = parts.map(|part| part.sql.as_str()).collect();
        let sql =
            format!("CREATE TABLE {} (\n  {}\n) {}", quote(name), parts.join(",\n  "), options.sql);
        let connection = Connection::open_in_memory()?;
        super::add_driver_functions(&connection)?;
        connection.execute(&sql, [])?;
        let mut table = Self::read(&connection, name, sql.trim_end(), 0)?;
        for column in columns {
            column.blank.iter().for_each(|blank| table.set_blank(&column.name, blank.clone()));
        }
        Ok(table)
    }

    pub(super) fn set_blank(&mut self, column: &str, blank: Value) {
        if let Some(at) = self.position(column).filter(|at| self.columns[*at].default.is_none()) {
            Arc::make_mut(&mut self.columns)[at].blank = Some(blank);
        }
    }

    pub fn column(&self, name: &str) -> Option<&Column> {
        Some(&self.columns[self.position(name)?])
    }

    pub fn position(&self, name: &str) -> Option<usize> {
        self.columns.iter().position(|column| column.name.eq_ignore_ascii_case(name))
    }

    /// A stored row's value in each column, as SQL would give it. `None` wherever only SQL can
    /// tell: with generated columns, or a record that is older than a column, or malformed.
    pub(super) fn decode(&self, rowid: i64, record: &[u8]) -> Option<Cells> {
        let (mut fields, mut is_plain) = (Fields::of(record), true);
        let cells = (self.columns.iter())
            .map(|column| match fields.next().filter(|_| !column.generated) {
                Some(_) if self.keyed_by_rowid && column.name == self.key[0] => {
                    Value::Integer(rowid)
                }
                Some(ValueRef::Integer(whole)) if column.affinity == "REAL" => {
                    ValueRef::Real(whole as f64).into()
                }
                Some(ValueRef::Real(number)) if number.is_nan() => Value::Null,
                Some(value) => value.into(),
                None => {
                    is_plain = false;
                    Value::Null
                }
            })
            .collect();
        (is_plain && fields.next().is_none() && fields.is_whole()).then_some(cells)
    }

    fn has_same_rules(&self, other: &Self) -> bool {
        let constraints = |table: &'_ Self| -> BTreeSet<String> {
            table.constraints.iter().map(|clause| clause.structure.clone()).collect()
        };
        self.options == other.options && constraints(self) == constraints(other)
    }

    /// The columns that `self` has after all of `older`'s, if that is the only difference.
    /// Then a stored record means the same row under both.
    pub fn appended_to(&self, older: &Self) -> Option<&[Column]> {
        let (shared, appended) = self.columns.split_at_checked(older.columns.len())?;
        let same = shared.iter().zip(&*older.columns).all(|(a, b)| a.definition == b.definition);
        (same && self.has_same_rules(older)).then_some(appended)
    }

    /// Whether SQLite may give a new row the ID of a deleted one.
    pub fn reuses_ids(&self) -> bool {
        self.keyed_by_rowid && !self.autoincrement
    }

    /// Whether rows of both tables are identified by the same columns.
    pub fn has_same_key(&self, other: &Self) -> bool {
        self.key.len() == other.key.len()
            && self.key.iter().zip(&other.key).all(|(a, b)| a.eq_ignore_ascii_case(b))
    }

    pub fn layout(&self) -> Layout {
        let mut columns = Arc::clone(&self.columns);
        if columns.iter().any(|column| column.generated) {
            columns = columns.iter().filter(|column| !column.generated).cloned().collect();
        }
        let position = |name: &String| columns.iter().position(|column| column.name == *name);
        Layout {
            key: self.key.iter().filter_map(position).collect(),
            columns,
            defaults: OnceCell::new(),
        }
    }
}

/// Tables are equal in structure, whatever the order of their columns.
impl PartialEq for Table {
    fn eq(&self, other: &Self) -> bool {
        let is_shared = |column: &Column| {
            other.column(&column.name).is_some_and(|twin| twin.definition == column.definition)
        };
        self.columns.len() == other.columns.len()
            && self.columns.iter().all(is_shared)
            && self.has_same_rules(other)
    }
}

fn unsupported(table: &str) -> Error {
    Error::failed(
        Code::UnsupportedSchema,
        format!("cannot address the columns and rows of {table}"),
    )
    .hint("give the table a primary key, and rename any column called rowid")
}

/// A column's structure, in which the order of its constraints does not matter.
fn sorted(tokens: &[Token<'_>]) -> String {
    const STARTS: [&str; 7] =
        ["primary", "not", "unique", "check", "default", "collate", "references"];
    let is_start = |before: &Token<'_>, token: &Token<'_>| {
        token.depth == 1 && token.is_any(&STARTS) && !before.is_any(&["set"])
    };
    let mut parts: Vec<_> = tokens.chunk_by(|a, b| !is_start(a, b)).map(sql::structure).collect();
    parts[1..].sort();
    parts.join(" ")
}

fn is_addable(tokens: &[Token<'_>]) -> bool {
    const REFUSED: [&str; 8] = [
        "primary",
        "unique",
        "check",
        "references",
        "as",
        "current_time",
        "current_date",
        "current_timestamp",
    ];
    let default = tokens.iter().position(|token| token.is_any(&["default"]));
    let default = default.and_then(|position| tokens.get(position + 1));
    let not_null = tokens.iter().any(|token| token.is_any(&["not"]));
    !tokens.iter().any(|token| token.is_any(&REFUSED))
        && default.is_none_or(|token| token.text != "(")
        && (!not_null || default.is_some_and(|token| !token.is_any(&["null"])))
}

/// The rules of "Determination Of Column Affinity" in SQLite's manual.
fn affinity(declared: &str, strict: bool) -> &'static str {
    let declared = declared.to_ascii_uppercase();
    let has = |words: &[&str]| words.iter().any(|word| declared.contains(word));
    match () {
        () if has(&["INT"]) => "INTEGER",
        () if has(&["CHAR", "CLOB", "TEXT"]) => "TEXT",
        () if has(&["BLOB"]) || declared.is_empty() || strict && declared == "ANY" => "BLOB",
        () if has(&["REAL", "FLOA", "DOUB"]) => "REAL",
        () => "NUMERIC",
    }
}

/// The columns of a [`Row`]: those of one table that can be written.
#[derive(Clone, Debug)]
pub struct Layout {
    pub columns: Arc<[Column]>,
    /// Positions of the primary key's columns.
    pub key: Vec<usize>,
    /// Worked out once, since a default may be the time of day.
    defaults: OnceCell<Vec<Value>>,
}

impl Layout {
    pub fn position(&self, name: &str) -> Option<usize> {
        self.columns.iter().position(|column| column.name.eq_ignore_ascii_case(name))
    }

    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.columns.iter().map(|column| column.name.as_str())
    }

    /// The row's primary key. SQLite lets a key hold NULL, and such a key identifies nothing.
    pub fn key_of(&self, cells: &[Value]) -> Option<Vec<Value>> {
        let key: Vec<_> = self.key.iter().map(|&position| cells[position].clone()).collect();
        (!key.is_empty() && !key.contains(&Value::Null)).then_some(key)
    }

    /// What each column holds in a row that was written without it.
    pub fn defaults(&self) -> Result<&[Value]> {
        if let Some(defaults) = self.defaults.get() {
            return Ok(defaults);
        }
        let connection = self.plain_table()?;
        connection.execute("INSERT INTO t DEFAULT VALUES", [])?;
        for (name, blank) in
            self.columns.iter().filter_map(|it| Some((&it.name, it.blank.as_ref()?)))
        {
            connection.execute(&format!("UPDATE t SET {} = ?", quote(name)), [blank])?;
        }
        let defaults = query_rows(&connection, "SELECT * FROM t", &[])?.concat();
        Ok(self.defaults.get_or_init(|| defaults))
    }

    pub fn cell<'a>(&self, row: &'a Row, column: &str) -> Option<&'a Value> {
        row.cells.get(self.position(column)?)
    }

    pub fn integer(&self, row: &Row, column: &str) -> Option<i64> {
        self.cell(row, column)?.as_integer()
    }

    /// Empty if there is no such column, or it holds no text.
    pub fn text<'a>(&self, row: &'a Row, column: &str) -> &'a [u8] {
        self.cell(row, column).and_then(Value::as_text).unwrap_or_default()
    }

    /// Whether storing the table's rows in these columns may convert values.
    pub(super) fn changes_types_of(&self, table: &Table) -> bool {
        let differs = |column: &Column| {
            table.column(&column.name).is_some_and(|twin| twin.affinity != column.affinity)
        };
        self.columns.iter().any(differs)
    }

    /// Whether a row of one layout is a row of the other, with the same key.
    pub fn stores_like(&self, other: &Self) -> bool {
        let [ours, theirs] =
            [self, other].map(|it| it.columns.iter().map(|column| (&column.name, column.affinity)));
        ours.eq(theirs) && self.key == other.key
    }

    /// Gives each value the type that its column would.
    pub fn store(&self, rows: &mut [Row]) -> Result<()> {
        let connection = self.plain_table()?;
        let (names, values) = (sql::quote_all(self.names()), sql::placeholders(self.columns.len()));
        for row in rows {
            query_rows(
                &connection,
                &format!("INSERT INTO t ({names}) VALUES ({values})"),
                &row.cells,
            )?;
            row.cells = query_rows(&connection, "SELECT * FROM t", &[])?.concat().into();
            query_rows(&connection, "DELETE FROM t", &[])?;
        }
        Ok(())
    }

    /// A table `t` with these columns' types and defaults, and no constraints.
    fn plain_table(&self) -> Result<Connection> {
        let define = |column: &Column| {
            let default = match column.default.as_ref().map(|default| &default.sql) {
                // A lone token stays bare: there a quoted name counts as text.
                Some(sql) if sql::tokenize(sql).len() == 1 => sql.clone(),
                Some(sql) => format!("({sql})"),
                None => "NULL".into(),
            };
            format!("{} {} DEFAULT {default}", quote(&column.name), column.affinity)
        };
        let columns: Vec<_> = self.columns.iter().map(define).collect();
        let connection = Connection::open_in_memory()?;
        super::add_driver_functions(&connection)?;
        connection.execute(&format!("CREATE TABLE t ({})", columns.join(", ")), [])?;
        Ok(connection)
    }
}
