//! Everything that a database defines, apart from SQLite's own tables and the witness.

use std::cell::RefCell;
use std::collections::{BTreeMap, HashMap};
use std::rc::Rc;

use rusqlite::Connection;

use super::implicit::{self, Blank};
use super::sql::{self, quote};
use super::{Clause, Table, witness};
use crate::Result;

/// Keyed by names in lower case, as SQLite ignores their case.
#[derive(Debug, Default)]
pub struct Schema {
    pub tables: BTreeMap<String, Table>,
    /// Triggers have names of their own, so the kind is part of the key.
    pub objects: BTreeMap<(ObjectKind, String), Object>,
    roots: BTreeMap<String, u32>,
    /// By table, for those that have been asked for.
    indexes: RefCell<HashMap<String, Vec<Index>>>,
}

/// A row of `sqlite_schema`: type, name, table, root page and SQL.
type Definition = (String, String, String, u32, Option<String>);

/// All that a [`Schema`] is made from.
type Sources = (Vec<Definition>, Vec<Blank>);

thread_local! {
    /// An operation opens a dozen states of a database, and they mostly have one schema.
    static RECENT: RefCell<Option<(Sources, Rc<Schema>)>> = RefCell::default();
}

/// In the order in which they can be created.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, serde::Serialize, serde::Deserialize,
)]
#[serde(rename_all = "snake_case")]
pub enum ObjectKind {
    VirtualTable,
    Index,
    View,
    Trigger,
}

impl ObjectKind {
    pub fn keyword(self) -> &'static str {
        match self {
            Self::VirtualTable => "table",
            Self::Index => "index",
            Self::View => "view",
            Self::Trigger => "trigger",
        }
    }
}

/// A definition that holds no rows of its own.
#[derive(Clone, Debug)]
pub struct Object {
    pub kind: ObjectKind,
    pub name: String,
    /// The table or view that it is dropped with, in lower case.
    pub table: String,
    pub definition: Clause,
}

impl Object {
    pub fn key(&self) -> (ObjectKind, String) {
        (self.kind, self.name.to_ascii_lowercase())
    }
}

impl PartialEq for Object {
    fn eq(&self, other: &Self) -> bool {
        self.definition == other.definition
    }
}

/// Any index of a table, those behind its constraints included.
#[derive(Clone, Debug, PartialEq)]
pub struct Index {
    pub name: String,
    /// SQL for each indexed value, with its collation.
    pub terms: Vec<String>,
    /// SQL that is true for the rows that it covers.
    pub filter: String,
    /// The position of each indexed column in the table, if it has only columns, and all rows.
    pub columns: Option<Vec<usize>>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct ForeignKey {
    pub columns: Vec<String>,
    /// In lower case.
    pub parent: String,
    /// Empty if the parent's primary key is meant.
    pub parent_columns: Vec<String>,
}

impl Schema {
    pub fn read(connection: &Connection) -> Result<Rc<Self>> {
        let mut statement =
            connection.prepare("SELECT type, name, tbl_name, rootpage, sql FROM sqlite_schema")?;
        let rows = statement.query_map([], |row| row.try_into())?.collect::<Result<Vec<_>, _>>()?;
        let sources = (rows, implicit::read(connection)?);
        let schema = match RECENT.take() {
            Some((known, schema)) if known == sources => schema,
            _ => Rc::new(Self::parse(connection, sources.clone())?),
        };
        RECENT.set(Some((sources, Rc::clone(&schema))));
        Ok(schema)
    }

    fn parse(connection: &Connection, (definitions, blanks): Sources) -> Result<Self> {
        let mut schema = Self::default();
        for (kind, name, table, root, sql) in definitions {
            let table = table.to_ascii_lowercase();
            if root != 0 {
                schema.roots.insert(name.clone(), root);
            }
            let is_internal = table.starts_with("sqlite_") || table == witness::TABLE;
            let Some(sql) = sql.filter(|_| !is_internal) else {
                continue;
            };
            let kind = match kind.as_str() {
                "table" if root != 0 => {
                    schema.tables.insert(table, Table::read(connection, &name, &sql, root)?);
                    continue;
                }
                "table" => ObjectKind::VirtualTable,
                "index" => ObjectKind::Index,
                "view" => ObjectKind::View,
                _ => ObjectKind::Trigger,
            };
            let definition = Clause::new(&sql, &sql::tokenize(&sql));
            let object = Object { kind, name, table, definition };
            schema.objects.insert(object.key(), object);
        }
        for (table, column, blank) in blanks {
            schema.tables.entry(table).and_modify(|table| table.set_blank(&column, blank));
        }
        if schema.objects.keys().any(|(kind, _)| *kind == ObjectKind::VirtualTable) {
            schema.mark_shadows(connection)?;
        }
        Ok(schema)
    }

    fn mark_shadows(&mut self, connection: &Connection) -> Result<()> {
        let mut statement = connection
            .prepare("SELECT lower(name) FROM pragma_table_list WHERE type = 'shadow'")?;
        for name in statement.query_map([], |row| row.get::<_, String>(0))? {
            let name = name?;
            if let Some(table) = self.tables.get_mut(&name) {
                table.shadow_of = name.rsplit_once('_').map(|(owner, _)| owner.into());
            }
        }
        Ok(())
    }

    pub fn table(&self, name: &str) -> Option<&Table> {
        self.tables.get(&name.to_ascii_lowercase())
    }

    /// The root page of every table and index, by exact name.
    pub fn roots(&self) -> &BTreeMap<String, u32> {
        &self.roots
    }

    pub fn indexes(&self, connection: &Connection, table: &Table) -> Result<Vec<Index>> {
        if let Some(known) = self.indexes.borrow().get(&table.name) {
            return Ok(known.clone());
        }
        let mut names = connection.prepare_cached("SELECT name FROM pragma_index_list(?)")?;
        let mut columns = connection
            .prepare_cached("SELECT name, coll, cid FROM pragma_index_xinfo(?) WHERE key")?;
        let mut indexes = Vec::new();
        for name in names.query_map([&table.name], |row| row.get::<_, String>(0))? {
            let name = name?;
            let object = self.objects.get(&(ObjectKind::Index, name.to_ascii_lowercase()));
            let sql = object.map_or("", |object| &object.definition.sql);
            let tokens = sql::tokenize(sql);
            let (items, rest) = sql::bracketed(&tokens);
            let (mut terms, mut positions) = (Vec::new(), Vec::new());
            let mut rows = columns.query([&name])?;
            while let Some(row) = rows.next()? {
                let term = row.get::<_, Option<String>>(0)?.map_or_else(
                    || {
                        match items.get(terms.len()).copied().unwrap_or_default() {
                            [item @ .., order] if order.is_any(&["asc", "desc"]) => {
                                sql::span(sql, item)
                            }
                            item => sql::span(sql, item),
                        }
                        .into()
                    },
                    |column| quote(&column),
                );
                positions.push(usize::try_from(row.get::<_, i64>(2)?).ok());
                terms.push(format!("({term}) COLLATE {}", quote(&row.get::<_, String>(1)?)));
            }
            let filter = rest.get(1..).map_or("1", |tokens| sql::span(sql, tokens)).into();
            let columns = Option::<Vec<_>>::from_iter(positions).filter(|_| rest.is_empty());
            indexes.push(Index { name, terms, filter, columns });
        }
        self.indexes.borrow_mut().insert(table.name.clone(), indexes.clone());
        Ok(indexes)
    }

    pub fn foreign_keys(connection: &Connection, table: &Table) -> Result<Vec<ForeignKey>> {
        let mut statement = connection.prepare_cached(
            r#"SELECT id, lower("table"), "from", "to" FROM pragma_foreign_key_list(?) ORDER BY id, seq"#,
        )?;
        let mut keys = BTreeMap::<i64, ForeignKey>::new();
        let mut rows = statement.query([&table.name])?;
        while let Some(row) = rows.next()? {
            let empty = ForeignKey { columns: vec![], parent: row.get(1)?, parent_columns: vec![] };
            let key = keys.entry(row.get(0)?).or_insert(empty);
            key.columns.push(row.get(2)?);
            key.parent_columns.extend(row.get::<_, Option<String>>(3)?);
        }
        Ok(keys.into_values().collect())
    }
}

/// The highest ID that an `AUTOINCREMENT` table has handed out.
pub fn counter(connection: &Connection, table: &Table) -> Result<i64> {
    let select =
        "SELECT coalesce(max(CAST(seq AS INTEGER)), 0) FROM sqlite_sequence WHERE name = ?";
    Ok(connection.prepare_cached(select)?.query_row([&table.name], |row| row.get(0))?)
}
