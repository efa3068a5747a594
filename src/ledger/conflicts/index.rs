//! Narrows down, by their anchors, which intents can overlap.

use std::collections::BTreeSet;

use rusqlite::params;

use crate::Result;
use crate::ledger::Ledger;
use crate::ledger::intents::OPEN;

/// Both take the lowest anchor, the first one too high, an agent to leave out, and an event.
const OPEN_IN_RANGE: &str = "SELECT intent FROM anchors
    WHERE closed = ?4 AND anchor >= ?1 AND anchor < ?2 AND agent_id IS NOT ?3";
const CLOSED_IN_RANGE: &str = "SELECT intent FROM anchors INDEXED BY closed_anchors
    WHERE closed < 9223372036854775807 AND closed >= ?4
        AND anchor >= ?1 AND anchor < ?2 AND agent_id IS NOT ?3";

impl Ledger {
    /// The numbers of the intents at, above or below `anchors` that had not ended before the event
    /// `since`. With [`OPEN`] those are the open ones.
    pub(in crate::ledger) fn neighbours(
        &self,
        anchors: impl IntoIterator<Item = String>,
        since: i64,
        except_agent: Option<&str>,
    ) -> Result<BTreeSet<i64>> {
        let mut ranges = BTreeSet::new();
        for anchor in anchors {
            for (end, _) in anchor.match_indices('/') {
                let above = &anchor[..=end];
                // `0` follows `/`, so the anchor's own range takes in all that is below it.
                let limit = if above == anchor {
                    format!("{}0", &anchor[..end])
                } else {
                    format!("{above}\u{1}")
                };
                ranges.insert((above.to_owned(), limit));
            }
        }
        let mut numbers = BTreeSet::new();
        for (low, high) in ranges {
            numbers.extend(
                self.db.column::<i64>(OPEN_IN_RANGE, params![low, high, except_agent, OPEN])?,
            );
            if since != OPEN {
                let closed = params![low, high, except_agent, since];
                numbers.extend(self.db.column::<i64>(CLOSED_IN_RANGE, closed)?);
            }
        }
        Ok(numbers)
    }

    /// The intents whose anchors meet another agent's, in one pass over the index.
    pub(super) fn contested(&self, open_only: bool) -> Result<BTreeSet<i64>> {
        /// Adjacent rows that all lie below the first one.
        #[derive(Default)]
        struct Family {
            top: String,
            agent: String,
            mixed: bool,
            members: Vec<i64>,
        }
        let sql = match open_only {
            true => "SELECT anchor, intent, agent_id FROM anchors WHERE closed = ? ORDER BY anchor",
            false => {
                "SELECT anchor, intent, agent_id FROM anchors WHERE closed <= ? ORDER BY anchor"
            }
        };
        let mut contested = BTreeSet::new();
        let mut family = Family::default();
        self.db.each(sql, [OPEN], |row| {
            let (anchor, agent): (String, String) = (row.get(0)?, row.get(2)?);
            if family.top.is_empty() || !anchor.starts_with(&family.top) {
                family = Family { top: anchor, agent, ..Family::default() };
            } else {
                family.mixed |= agent != family.agent;
            }
            family.members.push(row.get(1)?);
            if family.mixed {
                contested.extend(family.members.drain(..));
            }
            Ok(())
        })?;
        Ok(contested)
    }
}
