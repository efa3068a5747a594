//! Records: the things that the ledger stores. Saving one always appends its event.

use rusqlite::types::Value as Sql;
use rusqlite::{Params, params_from_iter};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::events::{Change, sha256};
use super::{Ledger, damaged};
use crate::{Code, Error, Result, clock};

pub trait Record: Serialize + DeserializeOwned {
    const TABLE: &str;
    /// Its `entity_type` in events.
    const ENTITY: &str;
    /// The command that shows which ids exist.
    const LISTED_BY: &str;
    /// Copied out of the record for the indexes, in the order of [`Self::columns`].
    const COLUMNS: &[&str];

    fn id(&self) -> &str;
    fn columns(&self) -> Vec<Sql>;

    fn not_found(id: &str) -> Error {
        Error::failed(Code::NotFound, format!("there is no {} `{id}`", Self::ENTITY.to_lowercase()))
            .hint(format!("`forkpress {}` shows the ids", Self::LISTED_BY))
    }
}

/// `PREFIX_` and 32 hex digits. The time comes first, so that new rows share their index pages.
pub fn new_id(prefix: &str) -> Result<String> {
    let mut random = [0; 10];
    getrandom::fill(&mut random).map_err(Error::internal)?;
    let time = clock::now().as_millisecond() & 0xffff_ffff_ffff;
    Ok(format!("{prefix}_{time:012x}{}", hex::encode(random)))
}

pub fn encode(value: &impl Serialize) -> Result<String> {
    serde_json::to_string(value).map_err(Error::internal)
}

/// 128 bits of SHA-256, in hex.
pub fn digest(text: &str) -> String {
    let mut hash = sha256(text);
    hash.truncate(32);
    hash
}

pub(super) fn decode<R: Record>(body: &str) -> Result<R> {
    serde_json::from_str(body)
        .map_err(|error| damaged(format!("a row of `{}` is unreadable: {error}", R::TABLE)))
}

impl Ledger {
    /// The records that `clause`, the SQL after the table's name, selects.
    pub(in crate::ledger) fn select<R: Record>(
        &self,
        clause: &str,
        params: impl Params,
    ) -> Result<Vec<R>> {
        let sql = format!("SELECT body FROM {} {clause}", R::TABLE);
        self.db.rows(&sql, params, |row| decode(&row.get::<_, String>(0)?))
    }

    pub(in crate::ledger) fn find<R: Record>(&self, id: &str) -> Result<Option<R>> {
        Ok(self.select("WHERE id = ?", [id])?.pop())
    }

    pub(in crate::ledger) fn get<R: Record>(&self, id: &str) -> Result<R> {
        self.find(id)?.ok_or_else(|| R::not_found(id))
    }

    /// Stores `record`, and appends the event `event_type` with its hash before and after.
    pub(in crate::ledger) fn save<R: Record>(
        &self,
        record: &R,
        event_type: &str,
        agent_id: Option<&str>,
        payload: Value,
    ) -> Result<()> {
        debug_assert!(!self.db.is_autocommit(), "a record and its event commit together");
        let (table, id, body) = (R::TABLE, record.id(), encode(record)?);
        let before: Option<String> =
            self.db.value(&format!("SELECT body FROM {table} WHERE id = ?"), [id])?;
        self.append(Change {
            event_type,
            entity_type: R::ENTITY,
            entity_id: id,
            agent_id,
            payload,
            state_before: before.as_deref().map(digest),
            state_after: digest(&body),
        })?;
        let (names, marks) = (R::COLUMNS.join(", "), "?, ".repeat(R::COLUMNS.len()));
        let sql = match before {
            Some(_) => format!("UPDATE {table} SET ({names}, body) = ({marks}?) WHERE id = ?"),
            None => format!("INSERT INTO {table} ({names}, body, id) VALUES ({marks}?, ?)"),
        };
        let values = record.columns().into_iter().chain([body.into(), id.to_owned().into()]);
        self.db.run(&sql, params_from_iter(values)).map(drop)
    }
}
