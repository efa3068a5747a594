//! Lists that are stored as one option or meta row for each field of each entry, with the entry's
//! position in the name: `team_0_name`. Where both sides changed such a list, it is merged as one
//! value, and each row is then given its result as if only the source had changed it.

use std::collections::{BTreeMap, BTreeSet};

use bstr::{BString, ByteSlice};

use super::site::Kind;
use super::{TableMerge, TableRules, Treatment};
use crate::Result;
use crate::content::{self, Fields};
use crate::merge::attempt::{Attempt, Findings};
use crate::merge::versions::Versions;
use crate::plan::{Conflict, ConflictKind, Decision, Place, Side};
use crate::sqlite::diff::Reader;
use crate::sqlite::sql::{match_all, quote};
use crate::sqlite::{Database, Row, Value};

/// The rows of one list, by name.
type Rows = BTreeMap<Vec<u8>, Row>;

pub fn merge(
    attempt: &Attempt<'_>,
    table: &mut TableMerge<'_>,
    findings: &mut Findings,
) -> Result<()> {
    let rules = &table.rules;
    let Some(position) = rules.value_position() else { return Ok(()) };
    let [theirs, ours] = Side::BOTH.map(|side| {
        let changed = table.rows.iter().filter(|(_, versions)| versions.is_changed_by(side));
        let list = |(identity, versions): (&Vec<Value>, &Versions)| {
            let row = versions.rows().next()?;
            let name = content::indexed_family(rules.value_name(row))?;
            let owner = identity[..identity.len() - 1].to_vec();
            (rules.treatment(row) == Treatment::Merge).then(|| (owner, BString::from(name)))
        };
        changed.filter_map(list).collect::<BTreeSet<_>>()
    });
    for (owner, name) in theirs.intersection(&ours) {
        let [base, source, target] = attempt.databases().map(|it| read(it, rules, owner, name));
        let (Some(base), Some(source), Some(target)) = (base?, source?, target?) else { continue };
        let fields = [&base, &source, &target].map(|rows| {
            rows.iter()
                .map(|(key, row)| (key.clone(), rules.value(row).to_vec()))
                .collect::<Fields>()
        });
        // A side without any of it has deleted the list, or what it belongs to.
        if source.is_empty() || target.is_empty() || !content::is_indexed_list(&fields) {
            continue;
        }
        let identity = [&owner[..], &[Value::text(name)]].concat();
        let place = Place::Cell(rules.name.clone(), identity, "entries".into());
        let Some(model) = target.values().next() else { continue };
        let subject = rules.describe(&renamed(rules, model, name));
        let merged = content::merge_indexed_list(&fields, attempt.rulings.on_dispute(&place));
        if merged.is_some() {
            let why = "its entries were matched by what they hold";
            findings.decisions.push(Decision::new("merged-list", subject, why));
        } else {
            let reason = attempt.disagreement([!base.is_empty(), true, true]);
            let conflict = Conflict::new(ConflictKind::CellConflict, place, subject, reason);
            findings.conflicts.push(conflict.showing("entries", fields.each_ref().map(show)));
        }
        let merged = merged.as_ref().unwrap_or(&fields[2]);
        table.has_work = true;
        for key in fields.iter().chain([merged]).flat_map(Fields::keys).collect::<BTreeSet<_>>() {
            let row = target.get(key).or(source.get(key)).cloned();
            let mut row = row.unwrap_or_else(|| renamed(rules, model, key));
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
    Ok(())
}

/// The rows of the list `name`, and the one of that very name, which may count them. `None` if a
/// name has several rows.
fn read(
    database: &Database,
    rules: &TableRules<'_>,
    owner: &[Value],
    name: &[u8],
) -> Result<Option<Rows>> {
    let Some(([owners @ .., key], _)) = rules.kind().and_then(Kind::named_values) else {
        return Ok(None);
    };
    let mut condition = format!("instr({}, ?)", quote(key));
    if !owners.is_empty() {
        condition = format!("{condition} AND {}", match_all(owners));
    }
    let parameters = [&[Value::text(name)], owner].concat();
    let mut rows = Rows::new();
    for row in
        Reader::new(database, &rules.name, &rules.layout)?.matching(&condition, &parameters)?
    {
        let key = rules.value_name(&row).to_vec();
        if (key == name || content::indexed_family(&key) == Some(name))
            && rows.insert(key, row).is_some()
        {
            return Ok(None);
        }
    }
    Ok(Some(rows))
}

/// The copy keeps the row's ID, which is replaced if it is taken.
fn renamed(rules: &TableRules<'_>, row: &Row, name: &[u8]) -> Row {
    let mut row = row.clone();
    rules.naming.last().into_iter().for_each(|&at| row.cells[at] = Value::text(name));
    row
}

fn show(fields: &Fields) -> Option<BString> {
    let line = |(key, value): (&Vec<u8>, &Vec<u8>)| [key, &b": "[..], value, b"\n"].concat();
    let visible = fields.iter().filter(|(key, _)| !key.starts_with_str("_"));
    (!fields.is_empty()).then(|| visible.flat_map(line).collect())
}
