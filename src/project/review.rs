//! Conflicts and people's choices for them, in the metadata.
//!
//! A conflict is the same one, with the same id and choice, for as long as its values stay the same
//! and choosing the source would take no other work from the target.

use std::collections::{BTreeMap, HashMap};

use bstr::BString;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::metadata::to_json;
use super::{Metadata, Run, Status};
use crate::Result;
use crate::plan::{
    Alias, Choice, Conflict, Detail, Effect, Settlement, Side, Sides, ValueKind, Verb,
};

/// Longer values are cut for display. The fingerprint covers them whole.
const MAX_SHOWN_BYTES: usize = 256 << 10;
const MAX_DETAILS: usize = 20;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct StoredConflict {
    pub id: Option<i64>,
    pub key: String,
    #[serde(rename = "type")]
    pub kind: String,
    pub subject: String,
    pub reason: String,
    /// The last run that met it. `None` in a dry run, which records nothing.
    pub run: Option<i64>,
    pub source: String,
    pub target: String,
    pub open: bool,
    pub choices: Vec<String>,
    /// What a choice does, where that is not plain.
    pub effects: BTreeMap<String, String>,
    /// For each choice, all that it does.
    #[serde(default)]
    pub changes: BTreeMap<String, Vec<Effect>>,
    /// What a value of a person's own must be.
    #[serde(default)]
    pub value_kind: Option<ValueKind>,
    /// The choice that was recorded for it, if any.
    pub choice: Option<String>,
    pub details: Vec<Detail<String>>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Resolution {
    pub conflict: i64,
    pub choice: Choice,
    pub note: Option<String>,
    pub at: Timestamp,
}

impl StoredConflict {
    pub fn new(conflict: &Conflict, run: &Run) -> Self {
        let detail = |detail: &Detail| Detail {
            what: detail.what.clone(),
            base: shown(&detail.base),
            source: shown(&detail.source),
            target: shown(&detail.target),
        };
        Self {
            id: None,
            key: conflict.key(),
            kind: conflict.finding_type().map_or_else(|| conflict.kind.to_string(), Into::into),
            subject: conflict.subject.clone(),
            reason: conflict.reason.clone(),
            run: None,
            source: run.origin(),
            target: run.target.clone(),
            open: true,
            choices: conflict.choices().into_iter().map(String::from).collect(),
            effects: ["source", "target"]
                .map(String::from)
                .into_iter()
                .zip(conflict.effects.iter().flat_map(Sides::iter).cloned())
                .collect(),
            changes: (conflict.choices().into_iter())
                .map(|choice| (choice.into(), changes(conflict, choice)))
                .collect(),
            value_kind: conflict.value_kind(),
            choice: None,
            details: conflict.details.iter().take(MAX_DETAILS).map(detail).collect(),
        }
    }
}

fn shown(value: &Option<BString>) -> Option<String> {
    let bytes = value.as_ref()?;
    Some(String::from_utf8_lossy(&bytes[..bytes.len().min(MAX_SHOWN_BYTES)]).into_owned())
}

fn changes(conflict: &Conflict, choice: &str) -> Vec<Effect> {
    let renaming = |alias: &Alias| {
        let subject = match alias {
            Alias::Id { table, from, .. } => format!("row {from} of {table} to a free ID"),
            Alias::Slug { table, id, from, to } => {
                format!("the slug {from} of row {id} of {table} to {to}")
            }
            Alias::Widget { option, from, to, .. } => format!("{option} {from} to {to}"),
            Alias::Upload { from, to } => format!("file {from} to {to}"),
        };
        Effect::new(Verb::Rename, subject)
    };
    let side = match choice {
        "both" => return conflict.both.iter().map(renaming).collect(),
        "target" => Side::Target,
        // A person's own value goes where the source's would.
        _ => Side::Source,
    };
    conflict.changes[side].iter().map(|listed| listed.effect.clone()).collect()
}

/// A conflict that a choice settles, and what comes of that.
#[derive(Debug, Serialize)]
pub struct Settled {
    pub key: String,
    pub subject: String,
    pub choice: &'static str,
    pub changes: Vec<Effect>,
    pub results: Vec<Settlement<String>>,
}

impl Settled {
    pub fn new((conflict, choice): &(Conflict, Choice)) -> Self {
        let result = |Settlement { subject, what, value }: &Settlement| Settlement {
            subject: subject.clone(),
            what: what.clone(),
            value: shown(value),
        };
        Self {
            key: conflict.key(),
            subject: conflict.subject.clone(),
            choice: choice.name(),
            changes: changes(conflict, choice.name()),
            results: conflict.results.iter().take(MAX_DETAILS).map(result).collect(),
        }
    }
}

/// The latest choice for each conflict, by its key and the fingerprint of its values, with the
/// fingerprint of the losses that it listed then. Release 0.1.0 listed none.
#[derive(Default)]
pub struct Choices(HashMap<(String, String), (Option<String>, Choice)>);

impl Choices {
    fn split(fingerprint: &str) -> (String, Option<String>) {
        let parts = fingerprint.split_once(':');
        parts.map_or((fingerprint.into(), None), |(values, losses)| {
            (values.into(), Some(losses.into()))
        })
    }

    /// The choice for `conflict`, unless it would do more than its maker was shown.
    pub fn get(&self, conflict: &Conflict) -> Option<Choice> {
        let (values, losses) = Self::split(&conflict.fingerprint());
        let (listed, choice) = self.0.get(&(conflict.key(), values))?;
        let holds = match choice {
            Choice::Side(Side::Source) if listed.is_none() => {
                !conflict.removes_new_thing(Side::Source)
            }
            Choice::Side(Side::Source) => *listed == losses,
            Choice::Value(bytes) => conflict.value_kind().is_none_or(|kind| kind.admits(bytes)),
            Choice::Side(Side::Target) | Choice::Both => true,
        };
        holds.then(|| choice.clone())
    }
}

impl Metadata {
    fn conflicts_where(
        &self,
        condition: &str,
        parameters: impl rusqlite::Params,
    ) -> Result<Vec<StoredConflict>> {
        let select = format!(
            "SELECT json_array(
                json_set(body, '$.id', id, '$.run', last_run, '$.open', json(iif(open, 'true', 'false'))),
                json((SELECT body FROM resolutions WHERE conflict = conflicts.id ORDER BY id DESC LIMIT 1))
             ) FROM conflicts WHERE {condition} ORDER BY id"
        );
        let rows: Vec<(StoredConflict, Option<Resolution>)> = self.select(&select, parameters)?;
        let with_choice = |(conflict, resolution): (_, Option<Resolution>)| StoredConflict {
            choice: resolution.map(|resolution| resolution.choice.name().into()),
            ..conflict
        };
        Ok(rows.into_iter().map(with_choice).collect())
    }

    pub fn conflict(&self, id: i64) -> Result<Option<StoredConflict>> {
        Ok(self.conflicts_where("id = ?", [id])?.pop())
    }

    pub fn open_conflicts(&self) -> Result<Vec<StoredConflict>> {
        self.conflicts_where("open", [])
    }

    /// Those that stood in the way of one run, or of any.
    pub fn conflicts(&self, run: Option<&Run>) -> Result<Vec<StoredConflict>> {
        let Some(run) = run else { return self.conflicts_where("1", []) };
        let condition = "origin = ? AND target = ? AND ? BETWEEN first_run AND last_run";
        self.conflicts_where(condition, (run.origin(), &run.target, run.id))
    }

    /// Closes those between the run's two branches.
    pub fn close_conflicts(&self, run: &Run) -> Result<()> {
        self.execute(
            "UPDATE conflicts SET open = 0 WHERE origin = ? AND target = ? AND open",
            (run.origin(), &run.target),
        )
    }

    /// Records a run that stopped at `conflicts`. They replace those that were open between its
    /// two branches.
    pub fn record_conflicts(
        &self,
        run: &Run,
        conflicts: &[Conflict],
    ) -> Result<Vec<StoredConflict>> {
        self.transaction(|| {
            self.put_run(&Run { status: Status::Conflicts, ..run.clone() })?;
            self.close_conflicts(run)?;
            for conflict in conflicts {
                self.execute(
                    "INSERT INTO conflicts VALUES (?7, ?1, ?2, ?3, ?4, ?5, ?5, 1, ?6)
                     ON CONFLICT DO UPDATE SET last_run = ?5, open = 1, body = ?6",
                    (
                        run.origin(),
                        &run.target,
                        conflict.key(),
                        conflict.fingerprint(),
                        run.id,
                        to_json(&StoredConflict::new(conflict, run))?,
                        self.conflict_id(run, conflict)?,
                    ),
                )?;
            }
            self.conflicts_where("open AND last_run = ?", [run.id])
        })
    }

    /// The conflicts with the ids that recording them now would give them.
    pub fn preview_conflicts(
        &self,
        run: &Run,
        conflicts: &[Conflict],
    ) -> Result<Vec<StoredConflict>> {
        let mut last = self.last_conflict_id()?;
        let preview = |conflict: &Conflict| {
            let known = self.conflict_id(run, conflict)?;
            last += i64::from(known.is_none());
            let choice = known.map_or(Ok(None), |id| self.conflict(id))?.and_then(|it| it.choice);
            Ok(StoredConflict {
                id: known.or(Some(last)),
                choice,
                ..StoredConflict::new(conflict, run)
            })
        };
        conflicts.iter().map(preview).collect()
    }

    fn last_conflict_id(&self) -> Result<i64> {
        let select = "SELECT CAST(seq AS TEXT) FROM sqlite_sequence WHERE name = 'conflicts'";
        Ok(self.select(select, [])?.pop().unwrap_or(0))
    }

    fn conflict_id(&self, run: &Run, conflict: &Conflict) -> Result<Option<i64>> {
        let select = "SELECT CAST(id AS TEXT) FROM conflicts WHERE (origin, target, key, fingerprint) = (?, ?, ?, ?)";
        Ok(self
            .select(select, (run.origin(), &run.target, conflict.key(), conflict.fingerprint()))?
            .pop())
    }

    pub fn add_resolution(&self, resolution: &Resolution) -> Result<()> {
        self.execute(
            "INSERT INTO resolutions VALUES (NULL, ?, ?)",
            (resolution.conflict, to_json(resolution)?),
        )
    }

    pub fn resolutions(&self) -> Result<Vec<Resolution>> {
        self.select("SELECT body FROM resolutions ORDER BY id", [])
    }

    /// The latest choice for each conflict between a run's branches. If a
    /// merge that used it has been undone, it counts only once the conflict has been shown again.
    pub fn choices(&self, run: &Run) -> Result<Choices> {
        let mut rows: Vec<(String, String, i64, Resolution)> = self.select(
            "SELECT json_array(key, fingerprint, last_run, json(resolutions.body)) FROM conflicts JOIN resolutions ON conflict = conflicts.id
             WHERE origin = ? AND target = ? ORDER BY resolutions.id",
            (run.origin(), &run.target),
        )?;
        let undone =
            if rows.is_empty() || run.undoes.is_some() { BTreeMap::new() } else { self.undone()? };
        rows.retain(|(.., shown, resolution)| {
            !undone.range(shown..).any(|(_, undo)| {
                (&undo.source, &undo.target) == (&run.source, &run.target)
                    && undo.id > *shown
                    && undo.started_at > resolution.at
            })
        });
        let entry = |(key, fingerprint, _, resolution): (String, String, i64, Resolution)| {
            let (values, losses) = Choices::split(&fingerprint);
            ((key, values), (losses, resolution.choice))
        };
        Ok(Choices(rows.into_iter().map(entry).collect()))
    }
}
