//! Lists that are spread over several options or meta rows: one for each field of each entry, as
//! in `team_0_name`, or one for each field of all entries. Where both sides changed such a list, it
//! is merged as one value, and each row is then given its result as if only the source had changed it.

use std::collections::{BTreeMap, BTreeSet};

use bstr::{BString, ByteSlice};

use super::site::{Kind, Known};
use super::{TableMerge, TableRules, Treatment};
use crate::Result;
use crate::content::{self, Fields, Tie};
use crate::merge::attempt::{Attempt, Findings};
use crate::merge::versions::Versions;
use crate::plan::{Conflict, ConflictKind, Decision, Place, Side};
use crate::sqlite::diff::Reader;
use crate::sqlite::sql::match_all;
use crate::sqlite::{Row, Value};

/// The rows of one owner, by name.
type Rows = BTreeMap<Vec<u8>, Row>;

pub fn merge(
    attempt: &Attempt<'_>,
    table: &mut TableMerge<'_>,
    findings: &mut Findings,
) -> Result<()> {
    let rules = &table.rules;
    if rules.value_position().is_none() {
        return Ok(());
    }
    let [theirs, ours] = Side::BOTH.map(|side| {
        let changed = table.rows.iter().filter(|(_, versions)| versions.is_changed_by(side));
        let owner = |(identity, versions): (&Vec<Value>, &Versions)| {
            let may_be_tied = versions.rows().any(|row| {
                (content::has_number(&rules.value_name(row).into())
                    || may_be_list(rules.value(row)))
                    && is_plain(rules, row)
            });
            may_be_tied.then(|| identity[..identity.len() - 1].to_vec())
        };
        changed.filter_map(owner).collect::<BTreeSet<_>>()
    });
    for owner in theirs.intersection(&ours) {
        let rows = read(attempt, &table.rules, owner)?;
        let fields = rows.each_ref().map(|rows| {
            rows.iter()
                .map(|(key, row)| (key.clone(), table.rules.value(row).to_vec()))
                .collect::<Fields>()
        });
        // A side without any row has deleted the owner.
        if fields[1..].iter().all(|it| !it.is_empty()) {
            for tie in content::ties(&fields) {
                merge_tie(attempt, table, owner, &rows, &tie, findings);
            }
        }
    }
    Ok(())
}

fn may_be_list(value: &[u8]) -> bool {
    value.starts_with(b"[")
        || value.split_once_str(":{").is_some_and(|it| it.1.starts_with(b"i:0;"))
}

/// Whether the row has no rule of its own. In a user's meta, `wp_2_` names a site.
fn is_plain(rules: &TableRules<'_>, row: &Row) -> bool {
    let name = rules.value_name(row);
    let is_of_site =
        |it: &Known| it.kind == Kind::UserMeta && name.starts_with(it.prefix.as_bytes());
    !rules.known.is_some_and(is_of_site)
        && !rules.is_set(row)
        && rules.treatment(row) == Treatment::Merge
}

fn merge_tie(
    attempt: &Attempt<'_>,
    table: &mut TableMerge<'_>,
    owner: &[Value],
    [_, source, target]: &[Rows; 3],
    tie: &Tie,
    findings: &mut Findings,
) {
    let (rules, fields) = (&table.rules, &tie.versions);
    let own = |rows: &'_ Rows, at: usize| rows.get(fields[at].keys().next()?).cloned();
    let model = own(target, 2).or_else(|| own(source, 1));
    let Some((position, model)) = rules.value_position().zip(model) else { return };
    let identity = [owner, &[Value::text(&tie.name)]].concat();
    let place = Place::Cell(rules.name.clone(), identity, "entries".into());
    let subject = rules.describe(&renamed(rules, &model, &tie.name));
    let merged = tie.merge(attempt.rulings.on_dispute(&place));
    if merged.is_some() {
        let why = "its entries were matched by what they hold";
        findings.decisions.push(Decision::new("merged-list", subject, why));
    } else {
        let reason = attempt.disagreement(fields.each_ref().map(|it| !it.is_empty()));
        let conflict = Conflict::new(ConflictKind::CellConflict, place, subject, reason);
        findings.conflicts.push(conflict.showing("entries", fields.each_ref().map(show)));
    }
    let merged = merged.as_ref().unwrap_or(&fields[2]);
    table.has_work = true;
    for key in fields.iter().chain([merged]).flat_map(Fields::keys).collect::<BTreeSet<_>>() {
        let row = target.get(key).or(source.get(key)).cloned();
        let mut row = row.unwrap_or_else(|| renamed(rules, &model, key));
        let identity = rules.identity(&row);
        let result = merged.get(key).map(|value| {
            if rules.value(&row) != value {
                row.cells[position] = Value::text(value);
            }
            row
        });
        let stored = Vec::from_iter(target.get(key).cloned());
        let source = Vec::from_iter(result);
        let versions =
            Versions { base: stored.clone(), source, target: stored, ..Versions::default() };
        findings.waive("merged-list", table.place(&identity));
        table.rows.insert(identity, versions);
    }
}

/// The owner's plain rows in the base, source and target, without names that have several rows.
fn read(attempt: &Attempt<'_>, rules: &TableRules<'_>, owner: &[Value]) -> Result<[Rows; 3]> {
    let (mut versions, mut repeated) = (<[Rows; 3]>::default(), BTreeSet::new());
    let Some(([owners @ .., _], _)) = rules.kind().and_then(Kind::named_values) else {
        return Ok(versions);
    };
    let condition = if owners.is_empty() { "1".into() } else { match_all(owners) };
    for (database, rows) in attempt.databases().into_iter().zip(&mut versions) {
        let all = Reader::new(database, &rules.name, &rules.layout)?.matching(&condition, owner)?;
        for row in all.into_iter().filter(|row| is_plain(rules, row)) {
            let name = rules.value_name(&row).to_vec();
            repeated.extend(rows.insert(name.clone(), row).map(|_| name));
        }
    }
    versions.iter_mut().for_each(|rows| rows.retain(|name, _| !repeated.contains(name)));
    Ok(versions)
}

/// The copy keeps the row's ID, which is replaced if it is taken.
fn renamed(rules: &TableRules<'_>, row: &Row, name: &[u8]) -> Row {
    let mut row = row.clone();
    rules.naming.last().into_iter().for_each(|&at| row.cells[at] = Value::text(name));
    row
}

fn show(fields: &Fields) -> Option<BString> {
    let line = |(key, value): (&Vec<u8>, &Vec<u8>)| [key, &b": "[..], value, b"\n"].concat();
    // ACF has a second row for each value, which names the field's definition.
    let is_twin = |key: &[u8]| key.strip_prefix(b"_").is_some_and(|it| fields.contains_key(it));
    let visible = fields.iter().filter(|(key, _)| !is_twin(key));
    (!fields.is_empty()).then(|| visible.flat_map(line).collect())
}
