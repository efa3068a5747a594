//! What a plan has to tell a database server, and to ask it, beyond its own steps.

use std::collections::{BTreeMap, BTreeSet};

use super::{Refusal, Step};
use crate::Result;
use crate::sqlite::{Database, Value};

/// Searches that must still find the same rows when the plan is written: the comments of a post
/// that goes, say, or the posts with a slug that is new. By table and column, in lower case.
#[derive(Clone, Debug, Default)]
pub struct Lookups(pub BTreeMap<(String, String), BTreeSet<Value>>);

impl Lookups {
    pub fn add(&mut self, table: &str, column: &str, value: Value) {
        let place = (table.to_ascii_lowercase(), column.to_ascii_lowercase());
        self.0.entry(place).or_default().extend((value != Value::Null).then_some(value));
    }
}

/// What the target's own engine makes of a result that SQLite took.
#[derive(Debug, Default)]
pub struct Verdict {
    pub refusals: Vec<Refusal>,
    /// Gives values the form in which it would store them, as 1.01 for 1.005.
    pub stored: Step,
    pub warnings: Vec<String>,
}

pub type Judge<'a> = &'a dyn Fn(&Database) -> Result<Verdict>;
