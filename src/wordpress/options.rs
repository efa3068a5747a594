//! Reads one option of a state, and takes its change back out of a merge's result.

use bstr::BString;

use super::TableRules;
use crate::Result;
use crate::plan::{RowChange, Step, TableChange};
use crate::sqlite::diff::Reader;
use crate::sqlite::sql::match_all;
use crate::sqlite::{Database, Row, Value};

impl TableRules<'_> {
    /// The rows of `database` that have the name, or else the key, of `like`.
    pub(super) fn namesakes(&self, database: &Database, like: &Row) -> Result<Vec<Row>> {
        let (condition, values) = self.condition(like);
        Reader::new(database, &self.name, &self.layout)?.matching(&condition, &values)
    }

    /// In SQL, with its parameters: being a namesake of `like`.
    pub(super) fn condition(&self, like: &Row) -> (String, Vec<Value>) {
        let all = Vec::from_iter(0..self.layout.columns.len());
        let positions = [&self.naming, &self.layout.key].into_iter().find(|it| !it.is_empty());
        let positions = positions.unwrap_or(&all).iter();
        let names = positions.clone().map(|at| &self.layout.columns[*at].name);
        (match_all(names), positions.map(|at| like.cells[*at].clone()).collect())
    }

    /// Gives the option `like` the value that `in_part` makes of its present one. If that is
    /// `None`, it becomes as `old` is.
    pub(super) fn restore_option(
        &self,
        result: &Database,
        like: &Row,
        old: Option<&Row>,
        in_part: impl FnOnce(&[u8]) -> Option<BString>,
    ) -> Result<Step> {
        let before = self.namesakes(result, like)?.pop();
        let mut after = old.cloned();
        if let Some((now, at)) = before.as_ref().zip(self.value_position()) {
            let value = in_part(self.value(now)).map(Value::Text);
            after = value.or(old.map(|it| it.cells[at].clone())).map(|value| {
                let mut row = now.clone();
                row.cells[at] = value;
                row
            });
        }
        let table = result.schema.table(&self.name).filter(|_| before != after);
        let edit = |table| TableChange::edit(table, vec![RowChange { before, after }]);
        Ok(Step { tables: Vec::from_iter(table.map(edit)), ..Step::default() })
    }
}
