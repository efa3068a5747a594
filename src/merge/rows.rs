//! Merges the rows that share one identity: usually one row, cell by cell; several as a multiset.

use std::collections::{BTreeMap, HashMap};

use super::aliases::has_plain_ids;
use super::application::Addresses;
use super::attempt::{Attempt, Findings};
use super::counters::Ids;
use super::live::{self, Flow};
use super::rules::{Role, Rules, Treatment};
use super::rulings::Likeness;
use super::state::Mode;
use super::sums;
use super::table::TableMerge;
use super::versions::{self, Versions};
use crate::Result;
use crate::plan::{Alias, Choice, Conflict, ConflictKind, Decision, Place, Side, Sides};
use crate::sqlite::{Row, Table, Value};

/// Groups the rows that the sides changed by their identity.
pub fn group(merge: &mut TableMerge<'_>, urls: &dyn Addresses) {
    let rules = &merge.rules;
    merge.rows = versions::group(std::mem::take(&mut merge.diffs), |row| {
        rules
            .key(row)
            .unwrap_or_else(|| urls.replace_in(std::slice::from_ref(row))[0].cells.to_vec())
    });
}

/// Gives each group of rows its result.
pub fn merge(
    attempt: &Attempt<'_>,
    merge: &mut TableMerge<'_>,
    urls: &dyn Addresses,
    ids: &mut Ids,
    findings: &mut Findings,
) -> Result<()> {
    let mut merger = RowMerger {
        attempt,
        table: &merge.table,
        rules: &*merge.rules,
        urls,
        ids,
        findings,
        has_work: false,
        has_plain_ids: None,
    };
    for (identity, versions) in &mut merge.rows {
        versions.result = merger.merge(identity, versions)?;
    }
    merge.has_work |= merger.has_work;
    Ok(())
}

struct RowMerger<'a> {
    attempt: &'a Attempt<'a>,
    table: &'a Table,
    rules: &'a dyn Rules,
    urls: &'a dyn Addresses,
    ids: &'a mut Ids,
    findings: &'a mut Findings,
    has_work: bool,
    /// Whether its rows can be renumbered, once a collision has raised the question.
    has_plain_ids: Option<bool>,
}

impl RowMerger<'_> {
    /// The rows that the target should have. On a conflict, those it has.
    fn merge(&mut self, identity: &[Value], raw: &Versions) -> Result<Vec<Row>> {
        let (rules, rulings) = (self.rules, self.attempt.rulings);
        let (Some(sample), false) =
            (raw.rows().next(), rulings.is_empty() && !raw.is_changed_by(Side::Source))
        else {
            return Ok(raw.target.clone());
        };
        let treatment = rules.treatment(sample);
        if let Treatment::Live { takes_first } = treatment {
            return Ok(self.merge_live(identity, raw, takes_first));
        }
        if let Treatment::Keep(rule) = treatment {
            if raw.is_changed_by(Side::Source) {
                self.decide(rule, sample, "the target's own value stays");
            }
            return Ok(raw.target.clone());
        }
        let [base, source, target] =
            [&raw.base, &raw.source, &raw.target].map(|rows| self.urls.replace_in(rows));
        let versions = [&*base, &source, &target];
        self.has_work = self.has_work || rules.is_work(&base, &source);

        let place = Place::Row(rules.name.clone(), identity.into());
        let take = |side: Side| side.pick(&*source, &raw.target).to_vec();
        if let Some(side) = rulings.side(&place) {
            return Ok(take(side));
        }
        if let Some(side) = rules.schema_places(sample).iter().find_map(|it| rulings.side(it)) {
            self.findings.waive("follows-schema", place);
            return Ok(take(side));
        }
        if raw.twins {
            self.findings.waive("unified", place.clone());
        }
        if raw.is_changed_by(Side::Target) && (*base != raw.base || *target != raw.target) {
            for row in &raw.target {
                self.findings
                    .waive("preview-address", Place::Row(rules.name.clone(), rules.identity(row)));
            }
        }
        if self.attempt.independent
            && rules.layout.key_of(&sample.cells).is_none()
            && source.len() > base.len()
        {
            return Ok([&raw.target, &source[base.len()..]].concat());
        }
        let whole = !rulings.splits(&place)
            && !rules.roles.iter().any(|role| matches!(role, Role::From(_)));
        let sums = raw.is_changed_by(Side::Source)
            && raw.is_changed_by(Side::Target)
            && (0..rules.roles.len()).any(|position| rules.is_counter(sample, position));
        let meanings = versions.map(|rows| rules.meaning(rows));
        let exact = Likeness {
            sides: source == target,
            ..Likeness::of([&raw.base, &raw.source, &raw.target])
        };
        let winner = [exact, Likeness::of(meanings.each_ref())]
            .into_iter()
            .find_map(|likeness| rulings.pick(&place, likeness));
        if let Some(side) = winner
            .filter(|_| whole && !sums || source.len() != 1 || target.len() != 1 || base.len() != 1)
        {
            return Ok(take(side));
        }

        let found = self.findings.conflicts.len();
        let merged = match versions {
            _ if rulings.is_disputed(&place) => None,
            [[base], [source], [changed]] => Some(vec![self.merge_cells(
                identity,
                Some(base),
                source,
                [changed, &raw.target[0]],
            )?]),
            [[], [source], [changed]]
                if raw.twins || rules.merges_without_base(source, changed) =>
            {
                let base = raw
                    .twins
                    .then(|| rules.base_of_twins(self.attempt.yielder.pick(source, changed)));
                Some(vec![self.merge_cells(
                    identity,
                    base.as_ref(),
                    source,
                    [changed, &raw.target[0]],
                )?])
            }
            [[base], [], [kept]] | [[base], [kept], []] if !rules.is_edit(base, kept) => {
                self.decide("deleted", base, "one side deleted it, and the other did not edit it");
                self.findings.waive("deleted", place.clone());
                Some(Vec::new())
            }
            [[], [_], [_]]
                if !rules.has_several_values(&self.attempt.base.database, identity)? =>
            {
                None
            }
            [[_], [_] | [], [_] | []] => None,
            _ => merge_multisets(rules, versions, &raw.target),
        };
        if merged.is_none() {
            let conflict = self.whole_conflict(place, versions)?;
            self.findings.conflicts.push(conflict);
        }
        if treatment == Treatment::Soft && self.findings.conflicts.len() > found {
            self.findings.conflicts.truncate(found);
            self.decide("bookkeeping", sample, "both sides changed it, and the target's stays");
            return Ok(raw.target.clone());
        }
        Ok(merged.unwrap_or_else(|| raw.target.clone()))
    }

    fn merge_live(&mut self, identity: &[Value], raw: &Versions, takes_first: bool) -> Vec<Row> {
        let (flow, place) =
            (self.attempt.flow, Place::Row(self.rules.name.clone(), identity.into()));
        let ruling = self.attempt.rulings.side(&place);
        if live::side(flow, self.rules, raw, takes_first, ruling) == Side::Target {
            return raw.target.clone();
        }
        self.has_work |= flow != Flow::Aside && raw.source != raw.target;
        if raw.is_changed_by(Side::Target) {
            self.findings.waive("live-only", place);
        }
        self.urls.replace_in(&raw.source).into_owned()
    }

    fn decide(&mut self, rule: &str, row: &Row, explanation: impl Into<String>) {
        self.findings.decisions.push(Decision::new(rule, self.rules.describe(row), explanation));
    }

    fn whole_conflict(&mut self, place: Place, versions: [&[Row]; 3]) -> Result<Conflict> {
        let (attempt, rules) = (self.attempt, self.rules);
        let sample = versions.iter().rev().find_map(|rows| rows.first());
        let mut reason = attempt.disagreement(versions.map(|rows| !rows.is_empty()));
        let mut both = Vec::new();
        let kind = match versions {
            _ if attempt.rulings.is_disputed(&place) => ConflictKind::AmbiguousBase,
            [_, [], _] => ConflictKind::RowSourceDeleted,
            [_, _, []] => ConflictKind::RowTargetDeleted,
            [[], [row], _] => match self.renumbering(row)? {
                Some(alias) => {
                    reason = format!(
                        "{} and {} each made a different row with this ID",
                        attempt.name(Side::Source),
                        attempt.name(Side::Target)
                    );
                    both.push(alias);
                    ConflictKind::IdCollision
                }
                None => ConflictKind::RowInsertCollision,
            },
            _ => ConflictKind::RowConflict,
        };
        let subject = sample.map(|row| rules.describe(row)).unwrap_or_default();
        let (what, shown) = rules.shown(versions);
        let mut conflict =
            Conflict { both, ..Conflict::new(kind, place, subject, reason).showing(what, shown) };
        sample.into_iter().for_each(|row| rules.tie_to_schema(&mut conflict, row));
        Ok(conflict)
    }

    /// A new ID for the yielder's row, if it can have one.
    fn renumbering(&mut self, row: &Row) -> Result<Option<Alias>> {
        let (table, rules) = (self.table, self.rules);
        if !matches!(self.attempt.mode, Mode::Merge | Mode::Ancestors | Mode::Undo) {
            return Ok(None);
        }
        let ask = || has_plain_ids(&self.attempt.source.database, table, rules);
        let is_plain = self.has_plain_ids.map_or_else(ask, Ok)?;
        if !*self.has_plain_ids.insert(is_plain) {
            return Ok(None);
        }
        let Some(from) = rules.layout.integer(row, &table.key[0]) else { return Ok(None) };
        Ok(self.ids.fresh(self.attempt.sides(), &rules.name)?.map(|to| Alias::Id {
            table: rules.name.clone(),
            from,
            to,
        }))
    }

    /// `stored` is the target's row as it is, and `target` the same with preview URLs replaced.
    fn merge_cells(
        &mut self,
        identity: &[Value],
        base: Option<&Row>,
        source: &Row,
        [target, stored]: [&Row; 2],
    ) -> Result<Row> {
        let (rules, rulings) = (self.rules, self.attempt.rulings);
        let (mut merged, mut is_untyped) = (stored.clone(), false);
        for (position, name) in rules.layout.names().enumerate() {
            let cells @ [old, theirs, ours] =
                [base, Some(source), Some(target)].map(|row| Some(&row?.cells[position]));
            let place = Place::Cell(rules.name.clone(), identity.into(), name.to_ascii_lowercase());
            let sum = || sums::of([old?, theirs?, ours?]);
            let side = match rules.roles[position] {
                Role::Surrogate => Some(Side::Target),
                Role::From(side) => Some(side),
                _ if old != theirs
                    && old != ours
                    && rules.is_counter(source, position)
                    && let Some(sum) = sum() =>
                {
                    merged.cells[position] = like(&target.cells[position], sum.as_bytes());
                    // A column of numbers stores 2.0 as 2, and 2.5 as it is.
                    is_untyped |= sum.contains('.');
                    self.decide(
                        "counter",
                        stored,
                        format!("both sides' changes to {name} were added up"),
                    );
                    self.findings.waive("counter", place);
                    continue;
                }
                _ => rulings.pick(&place, Likeness::of(cells)).or_else(|| {
                    let (side, why) = rules.prefer(
                        position,
                        base,
                        Sides { source, target },
                        self.attempt.yielder.other(),
                    )?;
                    self.decide("derived-cell", stored, format!("{name}: {why}"));
                    self.findings.waive("derived-cell", place.clone());
                    Some(side)
                }),
            };
            let inside =
                || rules.merge_inside(position, old, source, target, rulings.on_dispute(&place));
            let value = match (rulings.choice(&place), side) {
                (Some(Choice::Value(bytes)), _) => Some(like(&target.cells[position], bytes)),
                _ if rulings.settles_parts(&place)
                    && Likeness::of(cells).winner().is_none()
                    && let Some(value) = inside() =>
                {
                    Some(value)
                }
                (_, Some(side)) => Some(side.pick(source, stored).cells[position].clone()),
                _ if rulings.is_disputed(&place) => None,
                _ => inside().inspect(|_| {
                    self.decide(
                        "merged-inside",
                        stored,
                        format!("both sides changed different parts of {name}"),
                    );
                }),
            };
            if let Some(value) = value {
                merged.cells[position] = value;
                continue;
            }
            let kind = match base {
                _ if rulings.is_disputed(&place) => ConflictKind::AmbiguousBase,
                None => ConflictKind::RowInsertCollision,
                Some(_) => ConflictKind::CellConflict,
            };
            let how = self.attempt.disagreement([base.is_some(), true, true]);
            let (name, reason) = match rules.value_position() {
                Some(value) if value == position => ("value", how),
                _ => (name, format!("{name} {how}")),
            };
            let row = Place::Row(rules.name.clone(), identity.into());
            let conflict = Conflict::new(kind, row, rules.describe(stored), reason);
            let mut conflict = Conflict { places: vec![place], allows_value: true, ..conflict }
                .showing(name, cells.map(|cell| cell.map(Value::bytes)));
            rules.tie_to_schema(&mut conflict, stored);
            self.findings.conflicts.push(conflict);
        }
        if is_untyped {
            rules.layout.store(std::slice::from_mut(&mut merged))?;
        }
        Ok(merged)
    }
}

/// `bytes` as a value of the same type as `model`, where they spell one.
fn like(model: &Value, bytes: &[u8]) -> Value {
    let number = str::from_utf8(bytes).unwrap_or_default().trim();
    match model {
        Value::Blob(_) => Some(Value::Blob(bytes.into())),
        Value::Integer(_) => number.parse().ok().map(Value::Integer),
        Value::Real(_) => number
            .parse()
            .ok()
            .filter(|real: &f64| real.is_finite())
            .map(|real| Value::Real(real.to_bits())),
        _ => None,
    }
    .unwrap_or_else(|| Value::text(bytes))
}

/// Each side's additions and removals count; those that both made count once.
/// `None` if both sides changed one stored row differently.
fn merge_multisets(
    rules: &dyn Rules,
    [base, source, target]: [&[Row]; 3],
    stored: &[Row],
) -> Option<Vec<Row>> {
    let key = |row: &Row| rules.layout.key_of(&row.cells);
    let in_target: HashMap<_, _> = target.iter().filter_map(|row| Some((key(row)?, row))).collect();
    let in_source: HashMap<_, _> = source.iter().filter_map(|row| Some((key(row)?, row))).collect();
    for (row, key) in base.iter().filter_map(|row| Some((row, key(row)?))) {
        if let (Some(theirs), Some(ours)) = (in_source.get(&key), in_target.get(&key)) {
            Likeness::of([row, theirs, ours]).winner()?;
        }
    }
    let mut groups = BTreeMap::<_, [Vec<&Row>; 3]>::new();
    for (version, (rows, originals)) in
        [(base, base), (source, source), (target, stored)].into_iter().enumerate()
    {
        for (row, original) in rows.iter().zip(originals) {
            groups.entry(rules.meaning(std::slice::from_ref(row))).or_default()[version]
                .push(original);
        }
    }
    let mut merged = Vec::new();
    for [base, source, target] in groups.into_values() {
        let (old, theirs, ours) = (base.len(), source.len(), target.len());
        let count = match (theirs > old, ours > old) {
            (true, true) => theirs.max(ours),
            (false, false) => theirs.min(ours),
            _ => theirs + ours - old,
        };
        merged.extend(target.into_iter().chain(source.into_iter().rev()).take(count).cloned());
    }
    Some(merged)
}
