//! The part of the metadata that [`crate::history`] reads. It outlasts the data of snapshots.

use std::collections::{BTreeMap, BTreeSet};

use super::metadata::{damaged, to_json};
use super::{MAIN, Metadata, Run, Snapshot};
use crate::Result;
use crate::history::{Ancestry, Claimant, Claims, Id, Renamings, Undo, Vacated};
use crate::plan::Alias;

const UNDOS: &str = "SELECT json_array(json(undo.body), json(merge.body))
    FROM runs AS undo INDEXED BY undo_runs JOIN runs AS merge ON merge.id = undo.undoes
    WHERE undo.undoes IS NOT NULL AND undo.body ->> 'status' = 'completed'";

impl Metadata {
    pub fn ancestry(&self) -> Result<Ancestry> {
        let select = "SELECT json_group_array(json_array(child, position, parent)) FROM edges";
        let mut edges = self.select::<Vec<(Id, u32, Id)>>(select, [])?.concat();
        edges.sort_unstable();
        Ok(Ancestry::new(edges.into_iter().map(|(child, _, parent)| (child, parent))))
    }

    pub fn renamings(&self) -> Result<Renamings> {
        let mut renamings = Renamings::default();
        let select = "SELECT aliases FROM snapshots WHERE aliases IS NOT NULL ORDER BY id";
        for (child, keeper_first, aliases) in
            self.select::<(Id, Vec<Id>, Vec<Alias>)>(select, [])?
        {
            keeper_first.last().into_iter().for_each(|it| renamings.add((child, *it), &aliases));
        }
        let select = "SELECT json_array(json_array(child, parent), json(body)) FROM vacancies";
        renamings.vacated.extend(self.select::<((Id, Id), Vacated)>(select, [])?);
        Ok(renamings)
    }

    pub fn claiming(&self) -> Result<BTreeSet<Id>> {
        Ok(self.select("SELECT CAST(snapshot AS TEXT) FROM claims", [])?.into_iter().collect())
    }

    pub fn claims(&self, id: Id) -> Result<Claims> {
        let found = self.select("SELECT body FROM claims WHERE snapshot = ?", [id])?.pop();
        found.ok_or_else(|| damaged(format_args!("the claims of snapshot {id} are missing")))
    }

    /// `None` once `gc` has found that no merge can depend on it.
    pub fn undo(&self, id: Id) -> Result<Option<Undo>> {
        let found = self.select("SELECT body FROM undos WHERE snapshot = ?", [id])?.pop();
        found.ok_or_else(|| damaged(format_args!("the undo that made snapshot {id} is missing")))
    }

    /// The completed runs that an undo has taken back, unless that undo was taken back in turn.
    pub fn undone(&self) -> Result<BTreeMap<i64, Run>> {
        let (mut undos, mut undone) = (self.select::<(Run, Run)>(UNDOS, [])?, BTreeMap::new());
        undos.sort_by_key(|(undo, _)| -undo.id);
        for (undo, run) in undos {
            if !undone.contains_key(&undo.id) {
                undone.entry(run.id).or_insert(undo);
            }
        }
        Ok(undone)
    }

    /// The source of a merge, as the claimant of its work.
    pub fn source_of(&self, merge: &Run) -> Result<Claimant> {
        let name = merge.source.as_deref().unwrap_or_default();
        let branch = self.branch(name)?.filter(|branch| branch.created_at <= merge.started_at);
        Ok(Claimant {
            line: branch.map(|it| it.line()),
            snapshot: merge.merged.filter(|_| name != MAIN),
        })
    }

    /// The snapshots that were taken of a branch with this name.
    pub fn snapshots_of(&self, name: &str) -> Result<BTreeSet<Id>> {
        let select = "SELECT iif(body ->> 'target' = ?1, json_array(body -> 'before', body -> 'after'), json_array(body -> 'merged'))
            FROM runs WHERE ?1 IN (body ->> 'source', body ->> 'target') AND body ->> 'status' = 'completed'";
        Ok(self
            .select::<Vec<Option<Id>>>(select, [name])?
            .into_iter()
            .flatten()
            .flatten()
            .collect())
    }

    /// Each undo of format 1 that is still to be adopted, with its merge. Oldest first.
    pub fn undos_without_claims(&self) -> Result<Vec<(Run, Run)>> {
        let select = format!(
            "{UNDOS} AND undo.body ->> 'after' NOT IN (SELECT snapshot FROM undos) ORDER BY undo.id"
        );
        self.select(&select, [])
    }

    pub fn adopt_undo(
        &self,
        id: Id,
        undo: Option<&Undo>,
        claims: &BTreeMap<Id, Claims>,
    ) -> Result<()> {
        self.transaction(|| {
            // Readers run side by side, and another may have been first.
            if !self.select::<i64>("SELECT '1' FROM undos WHERE snapshot = ?", [id])?.is_empty() {
                return Ok(());
            }
            self.execute("INSERT INTO undos VALUES (?, ?, 1)", (id, to_json(&undo)?))?;
            claims.iter().try_for_each(|(id, claims)| {
                let put =
                    "INSERT INTO claims VALUES (?1, ?2, 1) ON CONFLICT DO UPDATE SET body = ?2";
                self.execute(put, (id, to_json(claims)?))
            })
        })
    }

    pub(super) fn put_snapshot(&self, snapshot: &Snapshot) -> Result<()> {
        let id = snapshot.id;
        let aliases = (!snapshot.aliases.is_empty()).then_some((
            id,
            snapshot.keeper_first(),
            &snapshot.aliases,
        ));
        let aliases = aliases.as_ref().map(to_json).transpose()?;
        self.execute("REPLACE INTO snapshots VALUES (?, ?, ?)", (id, to_json(snapshot)?, aliases))?;
        for (position, parent) in (0..).zip(&snapshot.parents) {
            self.execute("REPLACE INTO edges VALUES (?, ?, ?)", [id, *parent, position])?;
        }
        for (parent, ids) in
            snapshot.parents.iter().zip(&snapshot.vacated).filter(|it| !it.1.is_empty())
        {
            self.execute("REPLACE INTO vacancies VALUES (?, ?, ?)", (id, parent, to_json(ids)?))?;
        }
        if let Some(claims) = &snapshot.claims {
            self.execute("REPLACE INTO claims VALUES (?, ?, 0)", (id, to_json(claims)?))?;
        }
        let Some(undo) = &snapshot.undo else { return Ok(()) };
        self.execute("REPLACE INTO undos VALUES (?, ?, 0)", (id, to_json(undo)?))
    }

    /// For a run that was recorded as completed, and then had to be taken back.
    pub(super) fn remove_snapshot(&self, id: Id) -> Result<()> {
        let rows = [
            "edges WHERE child",
            "vacancies WHERE child",
            "claims WHERE snapshot",
            "undos WHERE snapshot",
            "snapshots WHERE id",
        ];
        rows.iter().try_for_each(|rows| self.execute(&format!("DELETE FROM {rows} = ?"), [id]))
    }

    /// Forgets the undos that cannot be honoured without one of these snapshots, a JSON list.
    pub(super) fn forget_undos(&self, dropped: &str) -> Result<()> {
        let forget = "UPDATE undos SET body = 'null' WHERE body != 'null' AND EXISTS (
            SELECT 1 FROM json_each(body -> '$.met') AS met WHERE met.value IN (SELECT value FROM json_each(?1))
            UNION ALL SELECT 1 FROM json_each(?1) WHERE value IN (body ->> 'with', body ->> 'without'))";
        self.execute(forget, [dropped])
    }
}
