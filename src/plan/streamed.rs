//! Row changes that a plan names by rowid, and reads from two snapshots whenever it needs them.

use std::rc::Rc;

use super::RowChange;
use crate::Result;
use crate::sqlite::diff::{Reader, Spot};
use crate::sqlite::{Database, Layout, Row};

/// Adapts a row of the new state to the place that it is written to.
pub type Rewrite = Rc<dyn Fn(&mut Row)>;

#[derive(Clone)]
pub struct Streamed {
    /// The old state has each row just as the plan's target does.
    pub states: [Database; 2],
    pub table: String,
    pub layout: Layout,
    /// Deletes, then updates, then inserts, each in order of rowid.
    pub spots: Rc<[Spot]>,
    pub rewrite: Option<Rewrite>,
}

impl Streamed {
    pub fn new(states: [Database; 2], table: &str, layout: &Layout, mut spots: Vec<Spot>) -> Self {
        spots.sort_by_key(|Spot { rowid, present: [was, is] }| (*is, !*was, *rowid));
        let (table, layout) = (table.into(), layout.clone());
        Self { states, table, layout, spots: spots.into(), rewrite: None }
    }

    pub fn each(&self, visit: impl FnMut(&RowChange) -> Result<()>) -> Result<()> {
        self.each_of(self.spots.iter().copied(), visit)
    }

    /// Visits some of its changes, in the given order.
    pub fn each_of(
        &self,
        spots: impl Iterator<Item = Spot>,
        mut visit: impl FnMut(&RowChange) -> Result<()>,
    ) -> Result<()> {
        let [old, new] =
            self.states.each_ref().map(|it| Reader::new(it, &self.table, &self.layout));
        let (old, new) = (old?, new?);
        let mut finders = [old.finder()?, new.finder()?];
        for spot in spots {
            let [before, mut after] = spot.read(&mut finders)?;
            after.iter_mut().zip(&self.rewrite).for_each(|(row, rewrite)| rewrite(row));
            visit(&RowChange { before, after })?;
        }
        Ok(())
    }
}

impl std::fmt::Debug for Streamed {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} rows of {}", self.spots.len(), self.table)
    }
}
