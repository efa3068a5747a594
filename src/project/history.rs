//! The part of the metadata that [`crate::history`] reads. It outlasts the data of snapshots.

use std::collections::{BTreeMap, BTreeSet};

use super::metadata::to_json;
use super::{MAIN, Metadata, Operation, Run, Snapshot, Vacated};
use crate::Result;
use crate::history::{Ancestry, Event, Id, Log, MAIN_LINE};
use crate::plan::{Alias, Side};

const UNDOS: &str = "SELECT json_array(json(undo.body), json(merge.body))
    FROM runs AS undo INDEXED BY undo_runs JOIN runs AS merge ON merge.id = undo.undoes
    WHERE undo.undoes IS NOT NULL AND undo.body ->> 'status' = 'completed'";
const PARTIAL_MERGES: &str = "SELECT body FROM runs INDEXED BY partial_runs
    WHERE (body -> '$.selection.only[0]' IS NOT NULL OR body -> '$.selection.except[0]' IS NOT NULL)
    AND body ->> 'status' = 'completed'";
const VACANCIES: &str = "FROM vacancies JOIN edges USING (child, parent) WHERE position = 0";

impl Metadata {
    pub fn ancestry(&self) -> Result<Ancestry> {
        let select = "SELECT json_group_array(json_array(child, position, parent)) FROM edges";
        let (mut edges, mut ancestry) =
            (self.select::<Vec<(Id, u32, Id)>>(select, [])?.concat(), Ancestry::default());
        edges.sort_unstable();
        edges.into_iter().for_each(|(child, _, parent)| ancestry.add(child, parent));
        Ok(ancestry)
    }

    pub fn events(&self) -> Result<BTreeMap<Id, Event>> {
        let mut events = BTreeMap::<_, Event>::new();
        for (undo, run) in self.select::<(Run, Run)>(UNDOS, [])? {
            events.extend(
                undo.after.map(|id| {
                    (id, Event { source: run.before, undoes: run.after, renaming: None })
                }),
            );
        }
        for run in self.select::<Run>(PARTIAL_MERGES, [])? {
            events
                .extend(run.after.map(|id| (id, Event { source: run.merged, ..Event::default() })));
        }
        let select = "SELECT aliases FROM snapshots WHERE aliases IS NOT NULL";
        for (id, yielder, aliases) in self.select::<(Id, Side, Vec<Alias>)>(select, [])? {
            events.entry(id).or_default().renaming = Some((yielder, aliases));
        }
        for id in self.select(&format!("SELECT CAST(child AS TEXT) {VACANCIES}"), [])? {
            events.entry(id).or_default();
        }
        Ok(events)
    }

    /// For each snapshot, the run that created its branch.
    pub fn lines(&self) -> Result<BTreeMap<Id, i64>> {
        let (mut branches, mut lines) =
            (BTreeMap::from([(MAIN.into(), MAIN_LINE)]), BTreeMap::new());
        let select = "SELECT body FROM runs WHERE body ->> 'status' = 'completed' ORDER BY id";
        for run in self.select::<Run>(select, [])? {
            branches
                .extend((run.operation == Operation::Create).then(|| (run.target.clone(), run.id)));
            let target = Some(&run.target);
            for (id, name) in
                [(run.merged, run.source.as_ref()), (run.before, target), (run.after, target)]
            {
                lines.extend(id.zip(name.and_then(|name| branches.get(name)).copied()));
            }
        }
        Ok(lines)
    }

    /// The nearest snapshot before this one on its own line whose data is kept, and whether that is
    /// its parent.
    pub fn kept_before(&self, id: Id) -> Result<Option<(Snapshot, bool)>> {
        let select = "WITH RECURSIVE line (id, steps, body) AS (
                SELECT ?, 0, NULL UNION ALL
                SELECT parent, steps + 1, snapshots.body FROM line
                JOIN edges ON child = line.id AND position = 0 AND parent < child
                JOIN snapshots ON snapshots.id = parent WHERE line.body IS NULL
            ) SELECT json_array(json(body), json(iif(steps = 1, 'true', 'false'))) FROM line WHERE body IS NOT NULL";
        Ok(self.select(select, [id])?.pop())
    }

    pub fn vacated(&self, id: Id) -> Result<Vacated> {
        Ok(self
            .select(&format!("SELECT body {VACANCIES} AND child = ?"), [id])?
            .pop()
            .unwrap_or_default())
    }

    /// Only `gc` stores logs.
    pub fn log(&self, id: Id) -> Result<Option<Log>> {
        Ok(self.select("SELECT body FROM logs WHERE snapshot = ?", [id])?.pop())
    }

    /// Stores the `new` logs, and forgets those that are not `needed`.
    pub fn keep_logs(
        &self,
        needed: &BTreeSet<Id>,
        new: impl Iterator<Item = Result<(Id, Log)>>,
    ) -> Result<()> {
        self.transaction(|| {
            for log in new {
                let (id, log) = log?;
                self.execute("INSERT OR IGNORE INTO logs VALUES (?, ?)", (id, to_json(&log)?))?;
            }
            let forget = "DELETE FROM logs WHERE snapshot NOT IN (SELECT value FROM json_each(?))";
            self.execute(forget, [to_json(needed)?])
        })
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

    pub(super) fn put_snapshot(&self, snapshot: &Snapshot) -> Result<()> {
        let Snapshot { id, yielder, aliases, parents, vacated, .. } = snapshot;
        let aliases =
            (!aliases.is_empty()).then(|| to_json(&(id, yielder, aliases))).transpose()?;
        self.execute("REPLACE INTO snapshots VALUES (?, ?, ?)", (id, to_json(snapshot)?, aliases))?;
        for (position, parent) in (0..).zip(parents) {
            self.execute("REPLACE INTO edges VALUES (?, ?, ?)", [*id, *parent, position])?;
        }
        let Some(ids) = vacated.first().filter(|ids| !ids.is_empty()) else { return Ok(()) };
        self.execute(
            "REPLACE INTO vacancies VALUES (?, ?, ?)",
            (id, parents.first(), to_json(ids)?),
        )
    }

    /// For a run that was recorded as completed, and then had to be taken back.
    pub(super) fn remove_snapshot(&self, id: Id) -> Result<()> {
        let rows = [
            "edges WHERE child",
            "vacancies WHERE child",
            "logs WHERE snapshot",
            "snapshots WHERE id",
        ];
        rows.iter().try_for_each(|rows| self.execute(&format!("DELETE FROM {rows} = ?"), [id]))
    }
}
