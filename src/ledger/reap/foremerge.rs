//! Reaps a foremerge ledger in place, leaving it as foremerge's own discard would.

use std::cell::RefCell;
use std::collections::HashMap;
use std::path::Path;

use git2::Repository;
use jiff::Timestamp;
use rusqlite::params;
use serde_json::{Value, json};

use super::{Candidate, ReapOptions, ReapReport, Reapable};
use crate::ledger::Home;
use crate::ledger::life::{Standing, Threshold, last_edit_in_worktree};
use crate::ledger::store::{Database, GENESIS, new_id, sha256};
use crate::{Code, Error, ErrorKind, Result, clock};

/// The tables are foremerge's private format, so only the version that was tested is written.
const SCHEMA: &str = "9";
const EVENT_SCHEMA: i64 = 1;
const IS_OPEN: &str = "status NOT IN ('COMMITTED', 'DISCARDED')";

struct Foremerge {
    db: Database,
    threshold: Threshold,
    last_edits: RefCell<HashMap<String, Option<Timestamp>>>,
}

impl Home {
    pub fn reap_foremerge(&self, options: &ReapOptions) -> Result<ReapReport> {
        let path = self.foremerge_ledger();
        let (threshold, report) = options.begin(self, path.as_deref())?;
        let Some(path) = path else { return Ok(report) };
        let reap = || {
            let db = Database::open(&path, self.config.lock_timeout)?;
            let ledger = Foremerge { db, threshold, last_edits: RefCell::default() };
            ledger.db.read(|| ledger.refresh().and_then(|()| ledger.check_chain()))?;
            report.sweep(&ledger, &options.stop)
        };
        reap().map_err(|error| error.about(path.display()))
    }
}

impl Foremerge {
    /// Appending to a broken chain would make it look tended.
    fn check_chain(&self) -> Result<()> {
        let sql = "SELECT seq, event_hash, prev_hash, event_id, CAST(schema_version AS TEXT), event_type,
            entity_type, entity_id, ifnull(agent_id, ''), created_at, payload_json FROM events ORDER BY seq";
        let mut previous = GENESIS.to_owned();
        self.db.each(sql, [], |row| {
            let (seq, hash): (i64, String) = (row.get(0)?, row.get(1)?);
            let fields: Vec<String> =
                (2..11).map(|index| row.get(index)).collect::<Result<_, _>>()?;
            if fields[0] != previous || sha256(&fields.join("|")) != hash {
                let message = format!("the event chain is broken at event {seq}");
                return Err(Error::new(ErrorKind::Damaged, Code::AuditFailed, message)
                    .hint("run `foremerge events audit`, and restore its ledger from a backup"));
            }
            previous = hash;
            Ok(())
        })
    }

    fn append(
        &self,
        event_type: &str,
        entity_type: &str,
        entity_id: &str,
        payload: Value,
    ) -> Result<()> {
        let head = self.db.value("SELECT event_hash FROM events ORDER BY seq DESC LIMIT 1", [])?;
        let previous: String = head.unwrap_or_else(|| GENESIS.into());
        let (id, now) = (new_id("evt")?, now());
        let hash = sha256(&format!(
            "{previous}|{id}|{EVENT_SCHEMA}|{event_type}|{entity_type}|{entity_id}||{now}|{payload}"
        ));
        let sql =
            "INSERT INTO events (event_id, schema_version, event_type, entity_type, entity_id,
            payload_json, created_at, prev_hash, event_hash) VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)";
        let payload = payload.to_string();
        let values = params![
            id,
            EVENT_SCHEMA,
            event_type,
            entity_type,
            entity_id,
            payload,
            now,
            previous,
            hash
        ];
        self.db.run(sql, values).map(drop)
    }

    /// `foremerge graph` shows a copy of each row. Only fields that the copy has are set.
    fn mirror(&self, kind: &str, id: &str, status: &str, now: &str) -> Result<()> {
        let sql = "UPDATE graph_nodes SET data_json = json_replace(data_json, '$.status', ?3, '$.updated_at', ?4)
            WHERE kind = ?1 AND node_key = ?2";
        self.db.run(sql, [kind, id, status, now]).map(drop)
    }

    /// The same rule as for forkpress's agents: a linked worktree, and the agent's alone.
    fn last_edit(&self, agent_id: &str, worktree: Option<&str>) -> Result<Option<Timestamp>> {
        if let Some(known) = self.last_edits.borrow().get(agent_id) {
            return Ok(*known);
        }
        let sql = format!(
            "SELECT 1 FROM agents other WHERE worktree = ?2 AND id <> ?1 AND (
                rowid > (SELECT rowid FROM agents WHERE id = ?1)
                OR EXISTS (SELECT 1 FROM intents WHERE agent_id = other.id AND {IS_OPEN})) LIMIT 1"
        );
        let mut newest = None;
        if let Some(folder) = worktree.filter(|folder| Path::new(folder).join(".git").is_file())
            && self.db.value::<i64>(&sql, [agent_id, folder])?.is_none()
        {
            let linked = Repository::open(folder).ok().filter(Repository::is_worktree);
            newest = linked.and_then(|worktree| last_edit_in_worktree(&worktree));
        }
        self.last_edits.borrow_mut().insert(agent_id.into(), newest);
        Ok(newest)
    }
}

impl Reapable for Foremerge {
    /// The intent's id and state.
    type Record = (String, String);

    fn database(&self) -> &Database {
        &self.db
    }

    /// Asked in every transaction, since a newer foremerge may migrate the ledger between two.
    fn refresh(&self) -> Result<()> {
        let has_meta = self.db.table_exists(None, "meta")?;
        let sql = "SELECT value FROM meta WHERE key = 'schema_version'";
        let found: Option<String> = has_meta.then(|| self.db.value(sql, [])).transpose()?.flatten();
        if found.as_deref() == Some(SCHEMA) {
            return Ok(());
        }
        let found = found.unwrap_or_else(|| "unknown".into());
        Err(Error::failed(
            Code::UnsupportedSchema,
            format!("its schema is {found}, and forkpress reaps only {SCHEMA}"),
        )
        .hint("migrate an older ledger with foremerge 0.5; for a newer one, upgrade forkpress"))
    }

    fn open_after(&self, number: i64, limit: i64) -> Result<Vec<i64>> {
        let sql = format!(
            "SELECT rowid FROM intents WHERE rowid > ? AND {IS_OPEN} ORDER BY rowid LIMIT ?"
        );
        self.db.column(&sql, [number, limit])
    }

    fn inspect(&self, number: i64) -> Result<Option<Candidate<Self::Record>>> {
        let sql = format!(
            "SELECT i.id, i.agent_id, i.status, a.last_seen_at, a.worktree, EXISTS (
                SELECT 1 FROM changesets WHERE intent_id = i.id
                    AND status IN ('PROVISIONAL', 'VALIDATED', 'ACCEPTED'))
            FROM intents i JOIN agents a ON a.id = i.agent_id WHERE i.rowid = ? AND i.{IS_OPEN}"
        );
        let found = self.db.rows(&sql, [number], |row| {
            let (intent_id, agent_id, status): (String, String, String) =
                (row.get(0)?, row.get(1)?, row.get(2)?);
            let (last_call, worktree): (Option<String>, Option<String>) =
                (row.get(3)?, row.get(4)?);
            let sql =
                "SELECT lease_expires_at FROM claims WHERE intent_id = ? AND status = 'ACTIVE'";
            let leases: Vec<Option<String>> = self.db.column(sql, [&intent_id])?;
            let last_edit = || self.last_edit(&agent_id, worktree.as_deref());
            Ok(Candidate {
                standing: Standing {
                    owner: self.threshold.judge(
                        time(&last_call),
                        false,
                        clock::now(),
                        last_edit,
                    )?,
                    lease_until: leases.iter().map(time).max(),
                    open_changeset: row.get(5)?,
                },
                held_claims: leases.len(),
                status: status.parse()?,
                record: (intent_id.clone(), status),
                intent_id,
                agent_id,
            })
        });
        Ok(found?.pop())
    }

    fn discard(&self, (id, from): Self::Record, reason: &str) -> Result<()> {
        let now = now();
        let sql = "UPDATE intents SET status = 'DISCARDED', version = version + 1, updated_at = ?2 WHERE id = ?1";
        self.db.run(sql, [&id, &now])?;
        self.mirror("Intent", &id, "DISCARDED", &now)?;
        let sql = "UPDATE claims SET status = 'RELEASED', released_at = ?2
            WHERE intent_id = ?1 AND status = 'ACTIVE' RETURNING id";
        let claims: Vec<String> = self.db.column(sql, [&id, &now])?;
        for claim in &claims {
            self.mirror("Claim", claim, "RELEASED", &now)?;
        }
        let sql =
            "UPDATE conflicts SET status = 'DISMISSED' WHERE status IN ('OPEN', 'COORDINATING')
            AND (source_intent_id = ?1 OR target_intent_id = ?1) RETURNING id";
        for conflict in self.db.column::<String>(sql, [&id])? {
            self.mirror("Conflict", &conflict, "DISMISSED", &now)?;
            let payload = json!({"intent_id": id, "reason": "one side was reaped"});
            self.append("conflict.dismissed", "Conflict", &conflict, payload)?;
        }
        let payload =
            json!({"from": from, "to": "DISCARDED", "reason": reason, "released_claims": claims});
        self.append("work.reaped", "Intent", &id, payload)
    }
}

/// A time that cannot be read keeps its owner, or its lease, alive.
fn time(text: &Option<String>) -> Timestamp {
    text.as_deref().and_then(|text| text.parse().ok()).unwrap_or(Timestamp::MAX)
}

/// foremerge compares times as text, so they must be spelt its way.
fn now() -> String {
    format!("{:.9}", clock::now().display_with_offset(jiff::tz::Offset::UTC))
}
