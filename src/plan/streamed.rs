//! Row changes that a plan names by rowid, and reads from two snapshots whenever it needs them.

use std::rc::Rc;
use std::sync::Arc;
use std::sync::mpsc::{SyncSender, sync_channel};

use super::RowChange;
use crate::sqlite::diff::{Pair, Reader, Spot};
use crate::sqlite::pages::Image;
use crate::sqlite::{Database, Layout, Row};
use crate::{Error, Result};

const BATCH_ROWS: usize = 64;
const BATCHES_AHEAD: usize = 4;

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
        self.each_of(&self.spots, visit)
    }

    /// Visits some of its changes, in the given order. Another thread reads ahead, so that a site's
    /// lock is held only for the writing.
    pub fn each_of(
        &self,
        spots: &[Spot],
        mut visit: impl FnMut(&RowChange) -> Result<()>,
    ) -> Result<()> {
        let images = self.states.each_ref().map(|state| Arc::clone(&state.image));
        let (table, layout) = (self.table.as_str(), self.layout.clone());
        let (sender, batches) = sync_channel(BATCHES_AHEAD);
        std::thread::scope(|scope| {
            let reader = std::thread::Builder::new()
                .spawn_scoped(scope, move || read(images, (table, &layout), spots, &sender))
                .map_err(Error::internal)?;
            for [before, mut after] in batches.into_iter().flatten() {
                after.iter_mut().zip(&self.rewrite).for_each(|(row, rewrite)| rewrite(row));
                visit(&RowChange { before, after })?;
            }
            reader.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
        })
    }
}

/// It stops early if nobody is listening any more.
fn read(
    [old, new]: [Arc<Image>; 2],
    (table, layout): (&str, &Layout),
    spots: &[Spot],
    sender: &SyncSender<Vec<Pair>>,
) -> Result<()> {
    let (old, new) = (Database::open(old)?, Database::open(new)?);
    let (old, new) = (Reader::new(&old, table, layout)?, Reader::new(&new, table, layout)?);
    let mut finders = [old.finder()?, new.finder()?];
    for batch in spots.chunks(BATCH_ROWS) {
        let rows = batch.iter().map(|spot| spot.read(&mut finders));
        if sender.send(rows.collect::<Result<_>>()?).is_err() {
            break;
        }
    }
    Ok(())
}

impl std::fmt::Debug for Streamed {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} rows of {}", self.spots.len(), self.table)
    }
}
