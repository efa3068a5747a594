//! What the rows of one table mean: how they are identified, and what each column is for.

use std::collections::BTreeSet;
use std::ops::DerefMut;

use bstr::BString;

use crate::Result;
use crate::content::OnDispute;
use crate::plan::{Alias, Conflict, Name, Place, Side, Sides};
use crate::sqlite::diff::RowDiff;
use crate::sqlite::sql::quote;
use crate::sqlite::{Database, Layout, Row, Value};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Role {
    Data,
    /// An ID that nothing refers to, in a table whose rows are identified otherwise.
    Surrogate,
    /// Follows from other data. It never conflicts, and changing it is not an edit.
    Derived,
    /// The time of the last edit.
    Modified,
    /// Only this side has the column.
    From(Side),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Treatment {
    Merge,
    /// Merged along with real work, but never a conflict.
    Soft,
    /// The target keeps its own. The text names the rule.
    Keep(&'static str),
    /// It flows from the live site, and never to it. With `takes_first`, it does while that has no value.
    Live {
        takes_first: bool,
    },
}

/// The part of a table's rules that is plain data.
#[derive(Clone)]
pub struct Columns {
    /// The table's, in lower case.
    pub name: String,
    pub layout: Layout,
    pub roles: Vec<Role>,
    /// The columns that identify a row in place of the primary key.
    pub naming: Vec<usize>,
    /// Whether names that differ only in case are one name.
    pub ignores_case: bool,
    /// New columns that a side filled in for most rows, as a migration does.
    pub backfilled: Vec<usize>,
}

impl Columns {
    /// The row's name, or else its primary key.
    pub fn key(&self, row: &Row) -> Option<Vec<Value>> {
        if self.naming.is_empty() {
            return self.layout.key_of(&row.cells);
        }
        let cells = self.naming.iter().map(|&at| &row.cells[at]);
        Some(
            cells
                .map(|cell| if self.ignores_case { cell.folded() } else { cell.clone() })
                .collect(),
        )
    }

    /// A row without a key is identified by all that it holds.
    pub fn identity(&self, row: &Row) -> Vec<Value> {
        self.key(row).unwrap_or_else(|| row.cells.to_vec())
    }

    /// Equal for rows that say the same.
    pub fn meaning<'r>(&self, rows: &'r [Row]) -> Vec<Vec<&'r Value>> {
        let meant = |row: &'r Row| {
            row.cells
                .iter()
                .zip(&self.roles)
                .filter(|(_, role)| **role != Role::Surrogate)
                .map(|(cell, _)| cell)
                .collect()
        };
        let mut meaning: Vec<_> = rows.iter().map(meant).collect();
        meaning.sort();
        meaning
    }

    pub fn differs_in(&self, a: &Row, b: &Row, roles: &[Role]) -> bool {
        a.cells
            .iter()
            .zip(&b.cells)
            .zip(&self.roles)
            .any(|((a, b), role)| a != b && roles.contains(role))
    }

    /// Whether deleting the row would lose what someone did to it.
    pub fn is_edit(&self, base: &Row, changed: &Row) -> bool {
        (0..self.roles.len()).any(|at| {
            self.roles[at] == Role::Data
                && base.cells[at] != changed.cells[at]
                && !self.backfilled.contains(&at)
        })
    }

    /// Notes which of the columns that `base` lacks a side has backfilled. That is no edit of any one row.
    pub fn find_backfills(&mut self, base: &Database, diffs: &Sides<RowDiff>) -> Result<()> {
        let Some(table) = base.schema.table(&self.name) else { return Ok(()) };
        for (at, _) in self.layout.names().enumerate().filter(|it| table.column(it.1).is_none()) {
            let default = &self.layout.defaults()?[at];
            let filled = diffs.iter().map(|RowDiff { removed, added }| {
                added.iter().filter(|row| row.cells[at] != *default).count().min(removed.len())
            });
            // Counting stops as soon as those are known to be no majority.
            let Some(filled @ 2..) = filled.max() else { continue };
            let select = format!("SELECT 1 FROM {} LIMIT 1 OFFSET ?", quote(&self.name));
            if base.value(&select, &[Value::Integer(2 * filled as i64 - 1)])?.is_none() {
                self.backfilled.push(at);
            }
        }
        Ok(())
    }
}

/// The part of a table's rules that is code. Rows come in the order base, source, target.
pub trait Rules: DerefMut<Target = Columns> {
    fn treatment(&self, row: &Row) -> Treatment;

    /// Whether a change is more than what using the program leaves behind.
    fn is_work(&self, base: &[Row], changed: &[Row]) -> bool;

    /// Whether a row could trade its primary key for another, as far as the program goes.
    fn is_identified_by_key(&self) -> bool;

    /// Whether the table was made from a definition for MySQL.
    fn is_from_mysql(&self) -> bool;

    /// Whether two rows that the sides added under one name are about the same thing.
    fn merges_without_base(&self, source: &Row, target: &Row) -> bool;

    /// Whether rows that the sides added under this name were added to a list.
    fn has_several_values(&self, base: &Database, identity: &[Value]) -> Result<bool>;

    /// What stands in for the base of one thing that both sides made.
    fn base_of_twins(&self, yielding: &Row) -> Row;

    /// Whether both sides' increases to this cell add up.
    fn is_counter(&self, row: &Row, position: usize) -> bool;

    /// The side whose value of a cell stands without a question, and why.
    fn prefer(
        &self,
        position: usize,
        base: Option<&Row>,
        sides: Sides<&Row>,
        keeper: Side,
    ) -> Option<(Side, &'static str)>;

    /// Merges two different changes to one cell.
    fn merge_inside(
        &self,
        position: usize,
        base: Option<&Value>,
        source: &Row,
        target: &Row,
        on_dispute: OnDispute,
    ) -> Option<Value>;

    /// The parts of the schema that a bookkeeping row describes, from the widest to the narrowest.
    fn schema_places(&self, row: &Row) -> Vec<Place>;

    /// Makes a conflict in such a row one about what the row describes.
    fn tie_to_schema(&self, conflict: &mut Conflict, row: &Row);

    /// The column that holds the value, in a table of named values.
    fn value_position(&self) -> Option<usize>;

    /// Whether the row is only a part of something, or only bookkeeping.
    fn is_minor(&self, row: &Row) -> bool;

    /// What people call the row.
    fn describe(&self, row: &Row) -> String;

    /// What to call three versions of a row, and each as text.
    fn shown(&self, versions: [&[Row]; 3]) -> (String, [Option<BString>; 3]);

    /// The cells that change if each ID in the row is replaced, given its table.
    fn with_ids(
        &self,
        row: &Row,
        replace: &mut dyn FnMut(&str, i64) -> Option<i64>,
    ) -> Vec<(usize, Value)>;

    /// The rows that `aliases` may rename things in, even where no side changed them.
    fn rows_to_rename(&self, database: &Database, aliases: &[Alias]) -> Result<Vec<Row>>;

    /// The widgets that these rows hold.
    fn widgets(&self, rows: &[Row]) -> BTreeSet<Name>;

    /// Carries out an alias that is not of an ID.
    fn rename(&self, row: &mut Row, alias: &Alias);
}
