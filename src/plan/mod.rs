//! What an operation will write, each change with its before and after, and what stops it.

mod apply;
mod between;
mod conflict;
mod effect;
mod kind;
mod server;
mod sides;
mod streamed;
mod value_kind;

use std::collections::BTreeMap;

pub use apply::{Refusal, apply};
pub use conflict::{
    Alias, Choice, Conflict, Decision, Detail, Listed, Name, Place, Settlement, Uses,
};
pub use effect::{Effect, Verb, Work};
pub use kind::ConflictKind;
pub use server::{Judge, Lookups, Verdict};
pub use sides::{Side, Sides};
pub use streamed::Streamed;
pub use value_kind::ValueKind;

use crate::Result;
use crate::sqlite::diff::Spot;
use crate::sqlite::{Column, Object, Row, Table};
use crate::tree::FileChange;
use crate::wording::count;

#[derive(Debug, Default)]
pub struct Plan {
    /// Written in order, in one transaction. A later step may depend on the result of an earlier
    /// one, as a recount does.
    pub steps: Vec<Step>,
    /// If the target has been written since: what makes way for the steps, and what follows them.
    pub first: Step,
    pub last: Step,
    /// Each folder comes before what is in it.
    pub files: Vec<FileChange>,
}

/// Derived data that is not the plan's to write, and is seen to after the commit.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, serde::Serialize, serde::Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Rebuild {
    /// A plugin's PHP function, and the address of the site of a network to call it in.
    Function { name: String, home: Option<String> },
    /// A folder to empty.
    Folder(String),
}

#[derive(Debug, Default)]
pub struct Step {
    /// A step with renames has nothing else.
    pub renames: Vec<Rename>,
    pub tables: Vec<TableChange>,
    pub dropped_objects: Vec<Object>,
    pub created_objects: Vec<Object>,
    /// The `AUTOINCREMENT` counters that move, by table name in lower case.
    pub counters: BTreeMap<String, i64>,
    /// The new `PRAGMA user_version`, if it changes.
    pub user_version: Option<i32>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Rename {
    pub table: String,
    /// `None` if the table itself is renamed.
    pub column: Option<String>,
    pub to: String,
}

impl Rename {
    pub fn subject(&self) -> String {
        let table = &self.table;
        self.column
            .as_ref()
            .map_or(format!("table {table}"), |name| format!("column {name} of {table}"))
    }
}

#[derive(Debug)]
pub struct TableChange {
    /// As it will be, or as it was if it is dropped. The rows are in its layout.
    pub table: Table,
    pub action: Action,
    pub rows: Vec<RowChange>,
    /// Further changes, which are too many to hold.
    pub streamed: Option<Streamed>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Action {
    /// The table stays, and gains these columns.
    Edit(Vec<Column>),
    /// The table is made anew, and all its rows are listed as inserts.
    Replace,
    /// The table is made anew, and SQLite copies these columns of its rows. Then it is edited.
    Rebuild(Vec<String>),
    Drop,
}

#[derive(Clone, Debug, PartialEq)]
pub struct RowChange {
    pub before: Option<Row>,
    pub after: Option<Row>,
}

impl RowChange {
    pub fn rows(&self) -> impl Iterator<Item = &Row> {
        self.before.iter().chain(&self.after)
    }
}

impl TableChange {
    pub fn new(table: &Table, action: Action, rows: Vec<RowChange>) -> Self {
        Self { table: table.clone(), action, rows, streamed: None }
    }

    pub fn edit(table: &Table, rows: Vec<RowChange>) -> Self {
        Self::new(table, Action::Edit(Vec::new()), rows)
    }

    /// Where its streamed changes are.
    pub fn spots(&self) -> &[Spot] {
        self.streamed.as_ref().map_or(&[], |streamed| &streamed.spots)
    }

    pub fn row_count(&self) -> usize {
        self.rows.len() + self.spots().len()
    }

    /// Visits all its changes, the streamed ones last.
    pub fn each_row(&self, mut visit: impl FnMut(&RowChange) -> Result<()>) -> Result<()> {
        self.rows.iter().try_for_each(&mut visit)?;
        self.streamed.iter().try_for_each(|streamed| streamed.each(&mut visit))
    }
}

impl Action {
    /// Whether the table loses its indexes and triggers, and must get them again.
    pub fn makes_anew(&self) -> bool {
        matches!(self, Self::Replace | Self::Rebuild(_))
    }
}

impl Step {
    pub fn is_empty(&self) -> bool {
        self.tables.is_empty()
            && self.renames.is_empty()
            && self.dropped_objects.is_empty()
            && self.created_objects.is_empty()
            && self.counters.is_empty()
            && self.user_version.is_none()
    }

    /// The tables that it writes, the objects that it creates, and the setting that it changes.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        let tables = self.tables.iter().map(|change| change.table.name.as_str());
        let objects = self.created_objects.iter().map(|object| object.name.as_str());
        tables.chain(objects).chain(self.user_version.map(|_| "user_version"))
    }

    pub fn table(&self, name: &str) -> Option<&TableChange> {
        self.tables.iter().find(|change| change.table.name.eq_ignore_ascii_case(name))
    }
}

/// How much a plan writes.
#[derive(Clone, Copy, Debug, Default, PartialEq, serde::Serialize, serde::Deserialize)]
pub struct Totals {
    pub rows: usize,
    pub schema: usize,
    pub files: usize,
}

impl std::fmt::Display for Totals {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}, ", count(self.rows, "row"))?;
        if self.schema > 0 {
            write!(f, "{}, ", count(self.schema, "schema change"))?;
        }
        f.write_str(&count(self.files, "path"))
    }
}

impl Plan {
    pub fn new(steps: Vec<Step>, files: Vec<FileChange>) -> Self {
        Self { steps, files, ..Self::default() }
    }

    /// All that its transaction writes, in order.
    pub fn transaction(&self) -> impl Iterator<Item = &Step> {
        [&self.first].into_iter().chain(&self.steps).chain([&self.last])
    }

    pub fn totals(&self) -> Totals {
        let mut totals = Totals { files: self.files.len(), ..Totals::default() };
        for step in &self.steps {
            let redefined =
                step.tables.iter().filter(|change| change.action != Action::Edit(Vec::new()));
            let is_recreated =
                |old: &&Object| step.created_objects.iter().any(|new| new.key() == old.key());
            totals.rows += step.tables.iter().map(TableChange::row_count).sum::<usize>();
            totals.schema += redefined.count()
                + step.renames.len()
                + usize::from(step.user_version.is_some())
                + step
                    .created_objects
                    .iter()
                    .filter(|new| !step.dropped_objects.contains(new))
                    .count()
                + step.dropped_objects.iter().filter(|old| !is_recreated(old)).count();
        }
        totals
    }
}
