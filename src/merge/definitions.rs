//! Merges one table's definition, column by column and constraint by constraint.

use std::collections::HashSet;

use super::application::Installation;
use super::attempt::{Attempt, Findings};
use super::rulings::Likeness;
use crate::Result;
use crate::plan::{Conflict, ConflictKind, Place, Side};
use crate::sqlite::{Clause, Column, Row, Table};

/// Both sides have the table, with the same key. On a conflict, the target's part stands.
pub fn merge(
    attempt: &Attempt<'_>,
    app: &dyn Installation,
    name: &str,
    (base, source, target): (Option<&Table>, &Table, &Table),
    findings: &mut Findings,
) -> Result<Table> {
    let whole = Place::Definition(name.into());
    if let Some(side) = attempt.rulings.side(&whole) {
        return Ok(side.pick(source, target).clone());
    }
    if base.is_none() && source.columns.len() == target.columns.len() {
        let sides: Option<Vec<_>> = source
            .columns
            .iter()
            .map(|column| app.same_column(attempt, name, &column.name))
            .collect();
        if let Some([side, ..]) = sides.as_deref() {
            let columns = target.columns.iter().map(|it| it.name.to_ascii_lowercase());
            for place in columns.map(|it| Place::Column(name.into(), it)).chain([whole]) {
                findings.waive("driver-upgrade", place);
            }
            return Ok(side.pick(source, target).clone());
        }
    }
    let conflict = |reason: String| {
        Conflict::new(
            ConflictKind::SchemaConflict,
            whole.clone(),
            format!("table {}", target.name),
            reason,
        )
        .showing(
            "definition",
            [base, Some(source), Some(target)].map(|table| Some(table?.sql.as_str().into())),
        )
    };
    let disagreement = attempt.disagreement([base.is_some(), true, true]);

    let only_in_source =
        source.columns.iter().filter(|column| target.column(&column.name).is_none());
    let mut columns = Vec::new();
    for column in target.columns.iter().chain(only_in_source) {
        let versions = [base, Some(source), Some(target)].map(|table| table?.column(&column.name));
        columns.extend(merge_column(attempt, app, target, &column.name, versions, findings)?);
    }
    let base_constraints = base.map_or(&[][..], |table| &table.constraints);
    let constraints =
        merge_constraints([base_constraints, &source.constraints, &target.constraints]);
    let options = Likeness::of([
        base.map(|table| &table.options),
        Some(&source.options),
        Some(&target.options),
    ]);
    let is_known = source == target || !attempt.rulings.is_disputed(&whole);
    let (Some(constraints), Some(side), true) = (constraints, options.winner(), is_known) else {
        findings.conflicts.push(conflict(disagreement));
        return Ok(target.clone());
    };

    // Where one side's own text will do, it is kept, comments and all.
    let options = side.pick(&source.options, &target.options);
    let fits = |table: &&Table| {
        table.columns.len() == columns.len()
            && columns
                .iter()
                .all(|c| table.column(&c.name).is_some_and(|own| own.definition == c.definition))
            && table.constraints.len() == constraints.len()
            && constraints.iter().all(|constraint| table.constraints.contains(constraint))
            && table.options == *options
    };
    if let Some(table) = [target, source].into_iter().find(fits) {
        return Ok(table.clone());
    }
    Ok(Table::assemble(&target.name, &columns, &constraints, options).unwrap_or_else(|error| {
        findings
            .conflicts
            .push(conflict(format!("{disagreement}, and SQLite refuses both together: {error}")));
        target.clone()
    }))
}

fn merge_column<'t>(
    attempt: &Attempt<'_>,
    app: &dyn Installation,
    table: &Table,
    name: &str,
    versions: [Option<&'t Column>; 3],
    findings: &mut Findings,
) -> Result<Option<&'t Column>> {
    let [base, source, target] = versions;
    let place = Place::Column(table.name.to_ascii_lowercase(), name.to_ascii_lowercase());
    let definitions = versions.map(|column| Some(&column?.definition));
    let mut winner = attempt.rulings.pick(&place, Likeness::of(definitions)).or_else(|| {
        app.same_column(attempt, &table.name, name)
            .inspect(|_| findings.waive("driver-upgrade", place.clone()))
    });
    let mut reason = attempt.disagreement(versions.map(|column| column.is_some()));
    if let Some(dropper) = winner.filter(|side| side.pick(source, target).is_none())
        && base.is_some()
        && attempt.rulings.side(&place).is_none()
        && has_new_values(attempt, dropper.other(), &table.name, name)?
    {
        (winner, reason) = (None, attempt.contrast(dropper, "dropped", "given new values"));
    }
    if winner.is_none() {
        let subject = format!("column {name} of {}", table.name);
        let mut conflict =
            Conflict::new(ConflictKind::SchemaColumnConflict, place, subject, reason)
                .showing("definition", definitions.map(|clause| Some(clause?.sql.as_str().into())));
        // Without a key, a row that lost a column cannot be matched with one that kept it.
        if table.key.is_empty() && (source.is_none() || target.is_none()) {
            conflict.places.push(Place::Table(table.name.to_ascii_lowercase()));
        }
        findings.conflicts.push(conflict);
    }
    Ok(winner.unwrap_or(Side::Target).pick(source, target))
}

/// Whether dropping the column would lose something that `side` has written since the base.
fn has_new_values(attempt: &Attempt<'_>, side: Side, table: &str, column: &str) -> Result<bool> {
    let Some(layout) = attempt.state(side).database.schema.table(table).map(Table::layout) else {
        return Ok(false);
    };
    let Some(position) = layout.position(column) else { return Ok(false) };
    let diff = attempt.differ(side).rows(table, &layout)?;
    let entry = |row: &Row| (layout.key_of(&row.cells), row.cells[position].clone());
    let (old, default): (HashSet<_>, _) =
        (diff.removed.iter().map(entry).collect(), &layout.defaults()?[position]);
    let updated: HashSet<_> = old.iter().filter_map(|(key, _)| key.as_ref()).collect();
    let is_lost = |(key, value): &(Option<_>, _)| {
        value != default || key.as_ref().is_some_and(|key| updated.contains(key))
    };
    Ok(diff.added.iter().map(entry).any(|entry| is_lost(&entry) && !old.contains(&entry)))
}

/// As sets. Constraints have no reliable names, so if both sides replaced the same one, whatever
/// they put in its place must agree.
fn merge_constraints([base, source, target]: [&[Clause]; 3]) -> Option<Vec<&Clause>> {
    let adds_alone = |own: &[Clause], other: &[Clause]| {
        own.iter().any(|c| !base.contains(c) && !other.contains(c))
    };
    let both_removed =
        base.iter().any(|clause| !source.contains(clause) && !target.contains(clause));
    if both_removed && adds_alone(source, target) && adds_alone(target, source) {
        return None;
    }
    let kept = target.iter().filter(|clause| source.contains(clause) || !base.contains(clause));
    Some(
        kept.chain(
            source.iter().filter(|clause| !base.contains(clause) && !target.contains(clause)),
        )
        .collect(),
    )
}
