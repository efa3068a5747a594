//! What a change to a row has to do with other changes, without the row itself.
//!
//! Each change leaves a few *marks*: hashes of its key, of the post that it is part of, of the slug
//! that it claims, and so on. Two changes whose marks do not meet can be made in either order, and
//! no rule has anything to say about the pair. A false meeting only costs time.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher, Hash};

use super::rules::Columns;
use crate::plan::Lookups;
use crate::sqlite::diff::Pair;
use crate::sqlite::{Row, Value};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Relation {
    /// It writes this row, a part of this thing, or this name.
    Touches,
    /// It refers to this thing, and so meets a change that `Ends` it.
    Uses,
    Ends,
    /// It adds to this count or takes from it. One change of each side is enough for a recount.
    Counts,
    /// It is derived data, which is out of date after a change that `Outdates` it.
    Derives,
    Outdates,
    /// It is part of a structure that is merged only as a whole, such as a menu.
    Reshapes,
    /// Every plan depends on it, as on the site's address.
    Governs,
    /// It says that all rows are in a new shape.
    Migrates,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Mark {
    pub(super) hash: u64,
    pub relation: Relation,
}

impl Mark {
    pub fn new(relation: Relation, subject: impl Hash) -> Self {
        Self { hash: BuildHasherDefault::<DefaultHasher>::default().hash_one(subject), relation }
    }

    /// About the row with this key. `table` is in lower case.
    pub fn row(relation: Relation, table: &str, key: &[Value]) -> Self {
        Self::new(relation, (table, Vec::from_iter(key.iter().map(Value::folded))))
    }

    /// The mark that this one meets.
    pub(super) fn counterpart(self) -> Self {
        let relation = match self.relation {
            Relation::Uses => Relation::Ends,
            Relation::Ends => Relation::Uses,
            Relation::Derives => Relation::Outdates,
            Relation::Outdates => Relation::Derives,
            same => same,
        };
        Self { relation, ..self }
    }
}

/// What only the program knows about the changes to one table.
pub trait Meaning {
    fn columns(&self) -> &Columns;

    /// Adds the marks that do not follow from the table's keys.
    fn mark(&self, change: &Pair, marks: &mut Vec<Mark>);

    /// Adds the searches by which the site could come to meet the change, for an engine that locks single rows.
    fn look_up(&self, change: &Pair, lookups: &mut Lookups);

    /// Whether a merge would simply carry it over, as long as it meets no other change.
    fn is_plain(&self, change: &Pair) -> bool;

    /// Whether it is of a kind that no merge into the live site takes away, such as an order.
    fn is_own(&self, change: &Pair) -> bool;

    /// Whether the row is a cache, which the program makes again if it is gone.
    fn is_cache(&self, row: &Row) -> bool;

    /// Whether the row is anyone's data, as opposed to a cache, a session or a lock.
    fn is_data(&self, row: &Row) -> bool;
}
