//! Checks the event chain, and every table against it.

use std::collections::HashMap;

use rusqlite::params;
use rusqlite::types::Value as Sql;
use serde::Serialize;

use super::record::{Record, decode, digest};
use super::{Event, GENESIS, Ledger, REMEDY};
use crate::ledger::conflicts::Resolution;
use crate::ledger::intents::Work;
use crate::ledger::{Agent, ChangeSet, Home};
use crate::{Code, Error, ErrorKind, Result};

#[derive(Debug, Default, Serialize)]
pub struct Audit {
    pub valid: bool,
    pub events_verified: u64,
    pub records_verified: u64,
    pub last_seq: i64,
    pub head_hash: Option<String>,
    pub findings: Vec<Finding>,
}

#[derive(Debug, Serialize)]
pub struct Finding {
    pub severity: &'static str,
    pub kind: &'static str,
    pub subject: String,
    pub message: String,
    pub remedy: &'static str,
}

/// For each record, its hash after the last event that changed it.
type States = HashMap<String, String>;

impl Audit {
    /// Audits one snapshot, without the write lock. Damage is a finding, also when it keeps the
    /// ledger from opening. `known_head` is a `head_hash` from an earlier audit: only that can show
    /// that the whole file was rewritten or put back from a backup.
    pub fn of(home: &Home, known_head: Option<&str>) -> Result<Self> {
        let mut audit = Self::default();
        let checked = Ledger::open(home)
            .and_then(|ledger| ledger.db.read(|| audit.check(&ledger, known_head)));
        match checked {
            Err(error) if is_damage(&error) => audit.report("ledger_unreadable", "ledger", error),
            other => other?,
        }
        audit.valid = audit.findings.is_empty();
        Ok(audit)
    }

    /// The error that a failed audit exits with.
    pub fn error(&self) -> Option<Error> {
        let first = self.findings.first()?;
        let message = format!("the ledger fails its audit: {}: {}", first.subject, first.message);
        Some(Error::new(ErrorKind::Damaged, Code::AuditFailed, message).hint(first.remedy))
    }

    fn report(&mut self, kind: &'static str, subject: impl ToString, message: impl ToString) {
        let (subject, message) = (subject.to_string(), message.to_string());
        self.findings.push(Finding { severity: "error", kind, subject, message, remedy: REMEDY });
    }

    fn check(&mut self, ledger: &Ledger, known_head: Option<&str>) -> Result<()> {
        for problem in ledger.db.column::<String>("PRAGMA integrity_check", [])? {
            if problem != "ok" {
                self.report("ledger_unreadable", "ledger", problem);
            }
        }
        let mut states = self.check_chain(ledger, known_head)?;
        self.check_table::<Agent>(ledger, &mut states, |_| Ok(true))?;
        self.check_table::<ChangeSet>(ledger, &mut states, |_| Ok(true))?;
        self.check_table::<Resolution>(ledger, &mut states, |_| Ok(true))?;
        self.check_intents(ledger, &mut states)?;
        let mut missing: Vec<_> = states.into_keys().collect();
        missing.sort();
        for id in missing {
            self.report("ledger_record_missing", id, "it has events, but no row");
        }
        Ok(())
    }

    fn check_chain(&mut self, ledger: &Ledger, mut known_head: Option<&str>) -> Result<States> {
        let mut states = States::new();
        let mut last = (0, GENESIS.to_owned());
        ledger.db.each("SELECT * FROM events ORDER BY seq", [], |row| {
            let event = Event::from_row(row)?;
            let subject = format_args!("event {}", event.seq);
            if event.computed_hash()? != event.event_hash {
                self.report("ledger_event_edited", subject, "it does not match its hash");
            } else if event.seq - 1 != last.0 || event.prev_hash != last.1 {
                let message = format!("it does not follow event {}", last.0);
                self.report("ledger_chain_broken", subject, message);
            } else {
                self.events_verified += 1;
            }
            if states.insert(event.entity_id.clone(), event.state_after) != event.state_before {
                let message = format!("it was changed without an event, before {subject}");
                self.report("ledger_record_edited", event.entity_id, message);
            }
            known_head.take_if(|hash| *hash == event.event_hash);
            last = (event.seq, event.event_hash);
            Ok(())
        })?;
        let head = ledger.head()?;
        if head != last {
            let message = format!("it ends at event {}, but its head is event {}", last.0, head.0);
            self.report("ledger_tail_cut", "event chain", message);
        }
        if let Some(hash) = known_head {
            self.report("ledger_tail_cut", "event chain", format!("no event has the hash {hash}"));
        }
        self.last_seq = last.0;
        self.head_hash = (last.0 > 0).then_some(last.1);
        Ok(states)
    }

    fn check_intents(&mut self, ledger: &Ledger, states: &mut States) -> Result<()> {
        let mut expected = 0;
        self.check_table::<Work>(ledger, states, |work| {
            let sql = "SELECT agent_id FROM anchors WHERE closed = ? AND anchor = ? AND intent = ?";
            let mut indexed = true;
            for anchor in work.anchors() {
                let owner = ledger.db.value(sql, params![work.closed, anchor, work.number])?;
                indexed &= owner.as_ref() == Some(&work.intent.agent_id);
                expected += i64::from(owner.is_some());
            }
            Ok(indexed)
        })?;
        let stored = ledger.db.value("SELECT count(*) FROM anchors", [])?;
        if self.findings.is_empty() && stored != Some(expected) {
            self.report("ledger_record_edited", "anchors", "it has rows that belong to no intent");
        }
        Ok(())
    }

    fn check_table<R: Record>(
        &mut self,
        ledger: &Ledger,
        states: &mut States,
        mut is_indexed: impl FnMut(&R) -> Result<bool>,
    ) -> Result<()> {
        let sql = format!("SELECT id, body, {} FROM {}", R::COLUMNS.join(", "), R::TABLE);
        ledger.db.each(&sql, [], |row| {
            let (id, body): (String, String) = (row.get(0)?, row.get(1)?);
            if states.remove(&id) != Some(digest(&body)) {
                self.report("ledger_record_edited", id, "it is not what its events left");
                return Ok(());
            }
            let record: R = decode(&body)?;
            let columns = (0..R::COLUMNS.len()).map(|index| row.get(2 + index));
            let columns: Vec<Sql> = columns.collect::<Result<_, _>>()?;
            if is_indexed(&record)? && columns == record.columns() {
                self.records_verified += 1;
            } else {
                self.report("ledger_record_edited", id, "its indexed values are not its own");
            }
            Ok(())
        })
    }
}

/// `SQLITE` covers a dropped table and a value of the wrong type.
fn is_damage(error: &Error) -> bool {
    error.kind == ErrorKind::Damaged || matches!(error.code, Code::CorruptDatabase | Code::Sqlite)
}
