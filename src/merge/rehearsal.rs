//! Carries a draft out on a scratch copy of the target. What SQLite refuses there is a conflict.

use std::time::Instant;

use super::application::{Application, Installation};
use super::attempt::{Attempt, Findings};
use super::counters::{self, Ids};
use super::draft::Draft;
use super::scratch::{rehearse, rehearse_exactly};
use super::state::{Mode, State};
use super::versions::show;
use super::{foreign_keys, objects, tables, virtual_tables};
use crate::plan::{
    Action, Conflict, ConflictKind, Decision, Place, Refusal, Side, Step, TableChange, Verdict,
};
use crate::sqlite::{Database, Table};
use crate::verify::{Losses, Naming};
use crate::wording::count;
use crate::{Code, Error, Result};

/// The merged state and the steps that lead to it, unless conflicts were added to the draft.
pub fn run(
    attempt: &Attempt<'_>,
    application: &dyn Application,
    app: &dyn Installation,
    draft: &mut Draft<'_>,
    ids: &mut Ids,
) -> Result<Option<(State, Vec<Step>)>> {
    let [_, source, target] = attempt.databases();
    let mut step = draft.differences(attempt, ids)?;
    let list_all_rows = |change: &mut TableChange| {
        let merge = &draft.tables[&change.table.name.to_ascii_lowercase()];
        tables::list_all_rows(attempt, merge, change)
    };
    for change in step.tables.iter_mut().filter(|change| change.action == Action::Replace) {
        let old = target.schema.table(&change.table.name);
        match old.and_then(|old| tables::rebuild(old, &change.table)) {
            Some(rebuild) => change.action = rebuild,
            None => list_all_rows(change)?,
        }
    }
    counters::follow_rows(&mut step, target, source)?;
    let start = Instant::now();
    let mut rehearsed = rehearse(target, &step)?;
    // An old row may break a new constraint, and only rows that go in one by one say which.
    let is_rebuilt = |change: &TableChange| matches!(change.action, Action::Rebuild(_));
    if rehearsed.is_err() && step.tables.iter().any(is_rebuilt) {
        step.tables.iter_mut().filter(|it| is_rebuilt(it)).try_for_each(list_all_rows)?;
        rehearsed = rehearse(target, &step)?;
    }
    draft.write_time = start.elapsed();
    let mut database = match rehearsed {
        Ok(database) => database,
        Err(refusals) => return refuse(attempt, draft, &step, refusals).map(|()| None),
    };
    objects::check(attempt, &step, &database, &mut draft.findings)?;
    foreign_keys::check(attempt, app, &step, &database, &mut draft.findings)?;
    if !draft.is_final() {
        return Ok(None);
    }

    let mut steps = vec![step];
    let mut take = |database: &mut Database, step: Step| {
        *database = rehearse_exactly(database, &step)?;
        steps.push(step);
        Ok::<_, Error>(())
    };
    let derived = app.derive(attempt, &mut draft.tables, &database, &mut draft.findings)?;
    take(&mut database, derived)?;
    let fresh_id = &mut |table: &str| ids.fresh(attempt.sides(), table);
    let mut recomputed =
        app.recompute(attempt, &mut draft.tables, &database, fresh_id, &mut draft.findings)?;
    counters::follow_rows(&mut recomputed, &database, source)?;
    take(&mut database, recomputed)?;
    if attempt.mode == Mode::Merge {
        let described = app.redescribe(attempt, &database, &mut draft.findings)?;
        waive_tables(&described, "driver-upgrade", &mut draft.findings);
        take(&mut database, described)?;
    }
    let rebuilt = virtual_tables::rebuild(&database, &draft.stale_search)?;
    waive_tables(&rebuilt, "search-rebuilt", &mut draft.findings);
    take(&mut database, rebuilt)?;
    let moved = counters::reband(application, attempt, &database, &mut ids.bands)?;
    take(&mut database, moved)?;
    let tree = attempt.trees.edit(attempt.target.tree, &draft.files())?;
    let mut result = State { database, tree, folder: None };
    check_losses(attempt, app, &draft.findings, &steps, &result)?;

    let Verdict { refusals, stored, warnings } = (attempt.engine)(&result.database)?;
    if !refusals.is_empty() {
        return refuse(attempt, draft, &steps[0], refusals).map(|()| None);
    }
    let decisions = &mut draft.findings.decisions;
    decisions.extend(stored.tables.iter().map(|change| {
        let why = format!(
            "the server stores values of {} in a form of its own",
            count(change.rows.len(), "row")
        );
        Decision::new("stored-form", format!("table {}", change.table.name), why)
    }));
    let warn = |why| Decision {
        needs_attention: true,
        ..Decision::new("server", attempt.name(Side::Target), why)
    };
    decisions.extend(warnings.into_iter().map(warn));
    result.database = rehearse_exactly(&result.database, &stored)?;
    steps.push(stored);
    Ok(Some((result, steps)))
}

fn refuse(
    attempt: &Attempt<'_>,
    draft: &mut Draft<'_>,
    step: &Step,
    refusals: Vec<Refusal>,
) -> Result<()> {
    for refusal in refusals {
        if let Refusal::Row { table, reason, .. } = &refusal
            && !draft.tables.contains_key(table)
        {
            return Err(Error::failed(
                Code::Constraint,
                format!("a derived change to {table}: {reason}"),
            )
            .hint("make that table take the value, or change it on the branch"));
        }
        let conflict = conflict(attempt, draft, step, refusal);
        draft.findings.conflicts.push(conflict);
    }
    draft.settle_live_conflicts(attempt);
    Ok(())
}

fn waive_tables(step: &Step, rule: &str, findings: &mut Findings) {
    for change in &step.tables {
        findings.waive(rule, Place::Table(change.table.name.to_ascii_lowercase()));
    }
}

/// Hands the result to the last check, if it is one that may be published as a merge.
fn check_losses(
    attempt: &Attempt<'_>,
    app: &dyn Installation,
    findings: &Findings,
    steps: &[Step],
    result: &State,
) -> Result<()> {
    let (Mode::Merge | Mode::Undo, Some(allowed)) =
        (attempt.mode, attempt.rulings.allowed_losses())
    else {
        return Ok(());
    };
    let naming = |table: &Table| {
        let rules = app.rules(table, &attempt.target.database);
        Naming { columns: rules.naming.clone(), ignores_case: rules.ignores_case }
    };
    let losses =
        Losses { allowed: allowed.into_iter().chain(&findings.waived).collect(), naming: &naming };
    let source = &attempt.source.database;
    losses.check_database(attempt.differ(Side::Target), source, &result.database, steps)?;
    losses.check_files(
        attempt.trees,
        [attempt.base, attempt.source, attempt.target, result].map(|it| it.tree),
    )
}

fn conflict(attempt: &Attempt<'_>, draft: &Draft<'_>, step: &Step, refusal: Refusal) -> Conflict {
    match refusal {
        Refusal::Definition { place: Place::Object(kind, name), reason } => {
            objects::invalid(attempt, step, &(kind, name), &reason)
        }
        Refusal::Definition { place, reason } => {
            let name =
                if let Place::Definition(name) = &place { name.clone() } else { String::new() };
            let versions = attempt.definitions(&name).map(|table| Some(table?.sql.as_str().into()));
            let conflict =
                Conflict::new(ConflictKind::SchemaConflict, place, format!("table {name}"), reason);
            Conflict {
                last_resort: vec![Place::Table(name)],
                ..conflict.showing("definition", versions)
            }
        }
        Refusal::Row { table, row, collides_with, reason } => {
            let merge = &draft.tables[&table];
            let rules = &merge.rules;
            let place = |row| merge.place(&rules.identity(row));
            let mut conflict = Conflict::new(
                ConflictKind::ConstraintViolation,
                place(&row),
                rules.describe(&row),
                reason,
            );
            conflict.last_resort.push(Place::Definition(table));
            let new_indexes =
                step.created_objects.iter().filter(|object| object.table == rules.name);
            conflict
                .last_resort
                .extend(new_indexes.map(|object| Place::Object(object.kind, object.key().1)));
            if let Some(other) = &collides_with {
                conflict.kind = ConflictKind::UniqueCollision;
                conflict.reason =
                    format!("it collides with {}: {}", rules.describe(other), conflict.reason);
                conflict.places.push(place(other));
            }
            let shown = |side: Side| {
                show(
                    &rules.layout,
                    side.pick(Some(&row), collides_with.as_ref()).cloned().as_slice(),
                )
            };
            conflict.showing("row", [None, shown(Side::Source), shown(Side::Target)])
        }
    }
}
