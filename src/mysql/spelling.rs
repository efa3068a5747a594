//! A plugin that is installed on a branch and on the live site makes the same tables in both. The
//! driver and the server describe them in different words, such as `int` and `int(11)`.

use super::catalog;
use super::definition::{Column, Definitions};
use crate::sqlite::Database;

/// What the driver writes where a statement names no collation. A server takes its database's.
const UNNAMED: &str = "utf8mb4_0900_ai_ci";

/// The definitions in two states.
pub struct Spellings([Definitions; 2]);

impl Spellings {
    /// A description that cannot be read agrees with nothing.
    pub fn of(states: [&Database; 2]) -> Self {
        Self(states.map(|it| catalog::of_mirror(&it.connection).unwrap_or_default()))
    }

    /// `table` is in lower case, here and below.
    pub fn agree_on_collation(&self, table: &str) -> bool {
        let [Some(a), Some(b)] = self.0.each_ref().map(|it| it.get(table)) else { return false };
        a.collation == b.collation || a.collation == UNNAMED || b.collation == UNNAMED
    }

    pub fn agree_on_index(&self, table: &str, index: &str) -> bool {
        let [a, b] = self.0.each_ref().map(|it| it.get(table)?.index(index));
        a.zip(b).is_some_and(|(a, b)| a.is_like(b))
    }

    pub fn agree_on_column(&self, table: &str, column: &str) -> bool {
        let [Some(a), Some(b)] = self.0.each_ref().map(|it| it.get(table)?.column(column)) else {
            return false;
        };
        let is_unnamed = |it: &Column| it.collation.as_deref().is_none_or(|it| it == UNNAMED);
        (a.collation == b.collation || is_unnamed(a) || is_unnamed(b))
            && a.comment == b.comment
            && a.is_like(&Column { charset: None, ..b.clone() })
    }
}
