//! The event chain. Each event hashes the one before it, and the record that it changed.

use rusqlite::{Row, params};
use serde::{Serialize, Serializer};
use serde_json::Value;
use sha2::{Digest, Sha256};

use super::record::{encode, new_id};
use super::{Ledger, damaged};
use crate::ledger::input::{self, Page};
use crate::{Result, clock};

pub const GENESIS: &str = "GENESIS";

pub fn sha256(text: &str) -> String {
    hex::encode(Sha256::digest(text))
}

#[derive(Debug, Serialize)]
pub struct Event {
    pub seq: i64,
    pub event_id: String,
    pub event_type: String,
    pub entity_type: String,
    pub entity_id: String,
    pub agent_id: Option<String>,
    /// JSON, as it was hashed.
    #[serde(serialize_with = "as_json")]
    pub payload: String,
    pub created_at: String,
    pub state_before: Option<String>,
    pub state_after: String,
    pub prev_hash: String,
    pub event_hash: String,
}

fn as_json<S: Serializer>(text: &str, serializer: S) -> Result<S::Ok, S::Error> {
    serde_json::from_str(text).unwrap_or_else(|_| Value::from(text)).serialize(serializer)
}

pub(super) struct Change<'a> {
    pub event_type: &'a str,
    pub entity_type: &'a str,
    pub entity_id: &'a str,
    pub agent_id: Option<&'a str>,
    pub payload: Value,
    pub state_before: Option<String>,
    pub state_after: String,
}

impl Event {
    pub(super) fn from_row(row: &Row) -> Result<Self> {
        Ok(Self {
            seq: row.get(0)?,
            event_id: row.get(1)?,
            event_type: row.get(2)?,
            entity_type: row.get(3)?,
            entity_id: row.get(4)?,
            agent_id: row.get(5)?,
            payload: row.get(6)?,
            created_at: row.get(7)?,
            state_before: row.get(8)?,
            state_after: row.get(9)?,
            prev_hash: row.get(10)?,
            event_hash: row.get(11)?,
        })
    }

    /// Hashes a JSON array, so that no text can slip from one field into the next.
    pub(super) fn computed_hash(&self) -> Result<String> {
        let what = (&self.event_type, &self.entity_type, &self.entity_id, &self.agent_id);
        let state = (&self.state_before, &self.state_after);
        let place = (&self.prev_hash, self.seq, &self.event_id, &self.created_at);
        Ok(sha256(&encode(&(place, what, &self.payload, state))?))
    }
}

impl Ledger {
    pub fn events(&self, after_seq: i64, limit: usize) -> Result<Page<Event>> {
        let sql = "SELECT * FROM events WHERE seq > ? ORDER BY seq LIMIT ?";
        let after_seq = input::within("sequence number", after_seq, 0..=i64::MAX)?;
        let events = self.db.rows(sql, [after_seq, input::rows_for(limit)?], Event::from_row)?;
        Ok(Page::first(limit, events))
    }

    /// The last event's number and hash.
    pub(super) fn head(&self) -> Result<(i64, String)> {
        let sql = "SELECT seq, event_hash FROM head";
        let head = self.db.rows(sql, [], |row| Ok((row.get(0)?, row.get(1)?)))?.pop();
        head.ok_or_else(|| damaged("the ledger has lost the head of its event chain"))
    }

    pub(in crate::ledger) fn next_seq(&self) -> Result<i64> {
        Ok(self.head()?.0.saturating_add(1))
    }

    pub(super) fn append(&self, change: Change) -> Result<()> {
        let (last_seq, prev_hash) = self.head()?;
        let event = Event {
            seq: last_seq.saturating_add(1),
            event_id: new_id("evt")?,
            event_type: change.event_type.into(),
            entity_type: change.entity_type.into(),
            entity_id: change.entity_id.into(),
            agent_id: change.agent_id.map(Into::into),
            payload: change.payload.to_string(),
            created_at: clock::now().to_string(),
            state_before: change.state_before,
            state_after: change.state_after,
            prev_hash,
            event_hash: String::new(),
        };
        let hash = event.computed_hash()?;
        self.db.run(
            "INSERT INTO events VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
            params![
                event.seq,
                event.event_id,
                event.event_type,
                event.entity_type,
                event.entity_id,
                event.agent_id,
                event.payload,
                event.created_at,
                event.state_before,
                event.state_after,
                event.prev_hash,
                hash,
            ],
        )?;
        self.db.run("UPDATE head SET seq = ?, event_hash = ?", params![event.seq, hash]).map(drop)
    }
}
