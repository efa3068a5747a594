//! Turns what a try found into questions: one for each thing, with all that each answer would do.

use std::cell::OnceCell;
use std::collections::{BTreeMap, BTreeSet, HashSet};

use bstr::{BString, ByteSlice};

use super::attempt::Attempt;
use super::draft::Draft;
use super::files;
use super::paths::Paths;
use super::rules::Treatment;
use super::state::Mode;
use crate::Result;
use crate::plan::{Conflict, ConflictKind, Effect, Listed, Place, Settlement, Side, Verb, Work};
use crate::sqlite::{Row, Table, Value};
use crate::tree::{Entry, path};
use crate::wording::count;

/// What the one column that matters is called, in a table of named values.
const VALUE: &str = "value";

/// Leaves in the draft's findings the conflicts to ask about, and the results of those answered.
pub fn prepare(attempt: &Attempt<'_>, draft: &mut Draft<'_>) -> Result<()> {
    if !draft.findings.aliases.is_empty() {
        return Ok(());
    }
    let mut conflicts = grouped(std::mem::take(&mut draft.findings.conflicts));
    // The other merges ask nobody.
    if matches!(attempt.mode, Mode::Merge | Mode::Undo | Mode::Reset) {
        let lister = Lister { attempt, draft, unmerged_paths: OnceCell::new() };
        conflicts.iter_mut().try_for_each(|conflict| lister.list(conflict))?;
        let answered = attempt.rulings.answered().filter(|_| conflicts.is_empty());
        draft.findings.results = answered.map(|it| lister.results(it)).collect::<Result<_>>()?;
    }
    draft.findings.conflicts = conflicts;
    Ok(())
}

fn grouped(mut conflicts: Vec<Conflict>) -> Vec<Conflict> {
    // Until IDs are told apart, unrelated rows seem to be in conflict too.
    let is_collision = |conflict: &Conflict| conflict.kind == ConflictKind::IdCollision;
    if conflicts.iter().any(is_collision) {
        conflicts.retain(is_collision);
    }
    let mut groups = BTreeMap::<Place, Conflict>::new();
    for conflict in conflicts {
        match groups.get_mut(&conflict.about) {
            Some(group) => group.absorb(conflict),
            None => drop(groups.insert(conflict.about.clone(), conflict)),
        }
    }
    groups.into_values().collect()
}

/// Something that the source and the target have differently.
struct Difference {
    place: Place,
    subject: String,
    in_source: bool,
    in_target: bool,
    by_source: bool,
    by_target: Option<Work>,
    is_part: bool,
}

impl Difference {
    fn of<T: PartialEq>(
        place: Place,
        subject: String,
        [base, source, target]: [Option<T>; 3],
    ) -> Option<Self> {
        let by_target = match (&base, &target) {
            _ if base == target => None,
            (_, None) => Some(Work::Deleted),
            (None, _) => Some(Work::Made),
            _ => Some(Work::Changed),
        };
        let (in_source, in_target, by_source) =
            (source.is_some(), target.is_some(), source != base);
        (source != target).then_some(Self {
            place,
            subject,
            in_source,
            in_target,
            by_source,
            by_target,
            is_part: false,
        })
    }

    /// What it comes to if `side` is chosen. The target's own work stays without a word.
    fn listed(self, side: Side) -> Option<Listed> {
        let action = match (side, self.in_source, self.in_target) {
            (Side::Source, false, _) => Verb::Remove,
            (Side::Source, _, false) => Verb::Add,
            (Side::Source, ..) => Verb::Change,
            (Side::Target, ..) if !self.by_source => return None,
            (Side::Target, _, false) => Verb::LeaveOut,
            (Side::Target, ..) => Verb::Keep,
        };
        let loses = self.by_target.filter(|_| side == Side::Source);
        let effect = Effect { action, subject: self.subject, loses };
        Some(Listed { place: self.place, effect, is_part: self.is_part })
    }
}

struct Lister<'l> {
    attempt: &'l Attempt<'l>,
    draft: &'l Draft<'l>,
    unmerged_paths: OnceCell<Result<Paths>>,
}

impl Lister<'_> {
    fn list(&self, conflict: &mut Conflict) -> Result<()> {
        // Under a disputed base, nobody knows who made what.
        let is_unknown = conflict.kind == ConflictKind::AmbiguousBase;
        // These trade one side's files for the other's.
        let is_trade = matches!(
            conflict.kind,
            ConflictKind::ReleaseConflict | ConflictKind::FileRenameConflict
        );
        for side in Side::BOTH {
            let mut found = Vec::new();
            let places: BTreeSet<_> = conflict.places_of(side).collect();
            for place in &places {
                found.extend(self.differences(place, conflict.kind)?);
            }
            found.extend(self.of_spread_value(conflict));
            for place in conflict
                .last_resort
                .iter()
                .filter(|it| side == Side::Target && !places.contains(it))
            {
                let held_back = self.differences(place, conflict.kind)?.into_iter();
                found.extend(
                    held_back.map(|it| Difference { subject: it.subject + ", if need be", ..it }),
                );
            }
            let list = &mut conflict.changes[side];
            for mut difference in found {
                difference.is_part |= is_trade;
                if is_unknown {
                    (difference.by_source, difference.by_target) = (true, Some(Work::Changed));
                }
                list.extend(difference.listed(side));
            }
            let mut seen = HashSet::new();
            list.retain(|it| {
                seen.insert((it.place.clone(), it.effect.subject.clone(), it.effect.action as u8))
            });
            list.sort_by_key(|it| (it.place != conflict.about, it.is_part, it.effect.action));
        }
        Ok(())
    }

    fn differences(&self, place: &Place, kind: ConflictKind) -> Result<Vec<Difference>> {
        let (attempt, own) = (self.attempt, place.clone());
        let one = match place {
            Place::Row(table, identity) => return Ok(self.of_row(table, identity, kind)),
            Place::Path(folder) => return self.of_paths(folder),
            Place::Table(name) => return self.of_table(name),
            Place::Definition(name) => return Ok(self.of_definition(name)),
            Place::Cell(table, identity, column) => self.of_cell(table, identity, column),
            Place::Column(table, column) => self.of_column(table, column),
            Place::Object(kind, name) => {
                let versions =
                    attempt.databases().map(|it| it.schema.objects.get(&(*kind, name.clone())));
                Difference::of(own, format!("{} {name}", kind.keyword()), versions)
            }
            Place::UserVersion => {
                let [base, source, target] = attempt.databases().map(|it| it.user_version());
                Difference::of(
                    own,
                    "PRAGMA user_version".into(),
                    [base?, source?, target?].map(Some),
                )
            }
            Place::Finding(..) => None,
        };
        Ok(one.into_iter().collect())
    }

    fn of_row(&self, table: &str, identity: &[Value], kind: ConflictKind) -> Vec<Difference> {
        let Some(merge) = self.draft.tables.get(table) else { return Vec::new() };
        let (rules, place) = (&merge.rules, merge.place(identity));
        let Some(own) = merge.rows.get(identity) else {
            // While the schema is in dispute, no rows have been compared.
            let key: Vec<_> = identity.iter().map(Value::literal).collect();
            let subject = format!("row {} of {table}, if the sides differ there", key.join(", "));
            let unknown = Difference::of(place, subject, [0, 1, 0].map(Some));
            return unknown.filter(|_| self.draft.paths.is_none()).into_iter().collect();
        };
        let row = own.rows().next().filter(|row| match rules.treatment(row) {
            Treatment::Keep(_) => false,
            // A choice only brings it or takes it along with its thing.
            Treatment::Live { .. } => own.source.is_empty() || own.target.is_empty(),
            _ => true,
        });
        let Some(row) = row else { return Vec::new() };
        let [base, source, target] = [&own.base, &own.source, &own.target]
            .map(|rows| (!rows.is_empty()).then(|| rules.meaning(rows)));
        let difference = |row, versions| {
            let mut found = Difference::of(place.clone(), rules.describe(row), versions)?;
            found.is_part = rules.is_minor(row);
            // Counts and bookkeeping change by themselves, and must not make a choice lapse.
            let only_follows = matches!((&own.base[..], &own.target[..]), ([old], [new]) if !rules.is_edit(old, new));
            if only_follows || !rules.is_work(&own.base, &own.target) {
                found.by_target = None;
            }
            Some(found)
        };
        // An undo never renumbers, so it has no other name for two unrelated rows under one ID.
        let are_unrelated = kind == ConflictKind::IdCollision
            || self.attempt.mode == Mode::Undo
                && merge.table.keyed_by_rowid
                && rules.is_identified_by_key();
        match &own.source[..] {
            [theirs] if are_unrelated && base.is_none() && target.is_some() && source != target => {
                [difference(row, [None, None, target]), difference(theirs, [None, source, None])]
                    .into_iter()
                    .flatten()
                    .collect()
            }
            _ => difference(row, [base, source, target]).into_iter().collect(),
        }
    }

    /// What to call a row and one of its columns, and the cell in the base, the source, the target
    /// and the result.
    fn cell<'c>(
        &self,
        table: &str,
        identity: &[Value],
        column: &'c str,
    ) -> Option<(String, &'c str, [Option<&Value>; 4])> {
        let merge = self.draft.tables.get(table)?;
        let (own, position) = (merge.rows.get(identity)?, merge.rules.layout.position(column)?);
        let what = if merge.rules.value_position() == Some(position) { VALUE } else { column };
        let versions = [&own.base, &own.source, &own.target, &own.result];
        let cells = versions.map(|rows| Some(&rows.first()?.cells[position]));
        Some((merge.rules.describe(own.rows().next()?), what, cells))
    }

    fn of_cell(&self, table: &str, identity: &[Value], column: &str) -> Option<Difference> {
        let (row, what, [base, source, target, _]) = self.cell(table, identity, column)?;
        let subject = if what == VALUE { row } else { format!("{what} of {row}") };
        let place = Place::Cell(table.into(), identity.into(), column.into());
        Difference::of(place, subject, [base, source, target])
    }

    /// A menu's order or a repeater is spread over many rows, so only its conflict has its versions.
    fn of_spread_value(&self, conflict: &Conflict) -> Option<Difference> {
        let Place::Cell(table, identity, column) = &conflict.about else { return None };
        let own =
            conflict.details.first().filter(|_| self.cell(table, identity, column).is_none())?;
        let subject = format!("{} of {}", own.what, conflict.subject);
        let versions = [&own.base, &own.source, &own.target].map(Option::as_ref);
        Difference::of(conflict.about.clone(), subject, versions)
    }

    fn of_paths(&self, folder: &BString) -> Result<Vec<Difference>> {
        let paths = match &self.draft.paths {
            Some(paths) => paths,
            None => self
                .unmerged_paths
                .get_or_init(|| Paths::changed(self.attempt))
                .as_ref()
                .map_err(Clone::clone)?,
        };
        let near = paths.0.range(folder.clone()..).take_while(|(path, _)| path.starts_with(folder));
        let mut found = Vec::new();
        for (path, own) in near.filter(|(path, _)| path::is_within(path, folder)) {
            let versions = [&own.base, &own.source, &own.stored].map(Option::as_ref);
            let is_folder = versions[1..].iter().flatten().all(|entry| entry.is_folder());
            // Any other folder comes and goes with its files.
            if !is_folder || path == folder {
                let subject = format!("{} {path}", if is_folder { "folder" } else { "file" });
                found.extend(Difference::of(Place::Path(path.clone()), subject, versions));
            }
        }
        Ok(found)
    }

    fn of_column(&self, table: &str, column: &str) -> Option<Difference> {
        let versions =
            self.attempt.definitions(table).map(|it| Some(&it?.column(column)?.definition));
        let place = Place::Column(table.into(), column.to_ascii_lowercase());
        let mut found = Difference::of(place, format!("column {column} of {table}"), versions)?;
        if found.in_target && !found.in_source {
            found.subject += ", with its values";
        }
        Some(found)
    }

    fn of_definition(&self, name: &str) -> Vec<Difference> {
        let versions @ [_, source, target] = self.attempt.definitions(name);
        let whole = Difference::of(
            Place::Definition(name.into()),
            format!("the definition of {name}"),
            versions,
        );
        let columns = source.into_iter().chain(target).flat_map(|table| table.columns.iter());
        whole.into_iter().chain(columns.filter_map(|it| self.of_column(name, &it.name))).collect()
    }

    fn of_table(&self, name: &str) -> Result<Vec<Difference>> {
        let (attempt, place) = (self.attempt, Place::Table(name.into()));
        let [base, source, target] = attempt.definitions(name);
        // A virtual table is an object, and has its rows in other tables.
        let is_virtual = source.is_none() && target.is_none();
        let has = |table: Option<&Table>| is_virtual || table.is_some();
        let is_changed =
            |side| Ok::<_, crate::Error>(is_virtual || attempt.differ(side).table_differs(name)?);
        let versions = [
            has(base).then_some(None),
            has(source).then_some(is_changed(Side::Source)?.then_some(Side::Source)),
            has(target).then_some(is_changed(Side::Target)?.then_some(Side::Target)),
        ];
        let mut found = Vec::from_iter(Difference::of(
            place.clone(),
            format!("table {name}, with its rows"),
            versions,
        ));
        if let Some(table) = target
            && let made @ 1.. = self.made_by_target(name, table)?
        {
            let subject = format!("{} of {name}", count(made, "new row"));
            found.extend(Difference::of(place, subject, [None, None, Some(())]));
        }
        Ok(found)
    }

    /// How many rows of the table only the target has ever had.
    fn made_by_target(&self, name: &str, table: &Table) -> Result<usize> {
        let layout = table.layout();
        let ours = self.attempt.differ(Side::Target).rows(name, &layout)?;
        if layout.key.is_empty() || ours.added.is_empty() {
            return Ok(ours.added.len().saturating_sub(ours.removed.len()));
        }
        let theirs = self.attempt.differ(Side::Source).rows(name, &layout)?;
        let key = |row: &Row| layout.key_of(&row.cells);
        let old: HashSet<_> = ours.removed.iter().filter_map(key).collect();
        let shared: HashSet<_> = theirs.added.iter().map(|row| &row.cells).collect();
        let is_new = |row: &&Row| {
            key(row).is_none_or(|key| !old.contains(&key)) && !shared.contains(&row.cells)
        };
        Ok(ours.added.iter().filter(is_new).count())
    }

    /// The cells that `conflict` disputes, and the row or the file that it is about, as they end up.
    fn results(&self, conflict: &Conflict) -> Result<Vec<Settlement>> {
        let (mut results, mut seen) = (Vec::new(), HashSet::new());
        let is_about_whole = conflict.places.contains(&conflict.about);
        for place in conflict.places.iter().filter(|place| seen.insert(*place)) {
            let (subject, what, value) = match place {
                Place::Cell(table, identity, column) => {
                    let Some((row, what, [.., result])) = self.cell(table, identity, column) else {
                        continue;
                    };
                    (row, what.into(), result.map(Value::bytes))
                }
                _ if is_about_whole && *place != conflict.about => continue,
                Place::Row(table, identity) => {
                    let Some(merge) = self.draft.tables.get(table) else { continue };
                    let Some(own) = merge.rows.get(identity) else { continue };
                    let (what, [result, ..]) = merge.rules.shown([&own.result, &[], &[]]);
                    (
                        own.rows().next().map(|row| merge.rules.describe(row)).unwrap_or_default(),
                        what,
                        result,
                    )
                }
                Place::Path(path) => {
                    let Some(own) = self.draft.paths.as_ref().and_then(|it| it.0.get(path)) else {
                        continue;
                    };
                    let shown = |entry: &Entry| files::show(self.attempt, path.as_bstr(), entry);
                    (
                        format!("file {path}"),
                        path.to_string(),
                        own.result.as_ref().map(shown).transpose()?,
                    )
                }
                _ => continue,
            };
            results.push(Settlement { subject, what, value });
        }
        Ok(results)
    }
}
