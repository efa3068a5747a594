//! A post's notes are listed in its meta `footnotes`, in the order of their markers in its content.

use std::collections::BTreeSet;

use super::Tables;
use super::site::{Kind, Known};
use crate::merge::attempt::Findings;
use crate::plan::{Decision, RowChange, Side};
use crate::sqlite::diff::Reader;
use crate::sqlite::{Database, Value};
use crate::{Result, content};

const KEY: &str = "footnotes";

/// The changes to `merged` that restore that order, in posts that both sides changed.
pub fn sort(
    site: &Known,
    tables: &Tables<'_>,
    merged: &Database,
    findings: &mut Findings,
) -> Result<Vec<RowChange>> {
    let mut changes = Vec::new();
    let [Some(posts), Some(meta)] =
        [Kind::Posts, Kind::PostMeta].map(|it| tables.get(site.table(it)))
    else {
        return Ok(changes);
    };
    let Some(position) = meta.rules.value_position() else { return Ok(changes) };
    let [theirs, ours] = Side::BOTH.map(|side| {
        let notes = meta.rows.iter().filter(|(key, _)| key.last() == Some(&Value::text(KEY)));
        let changed = notes.chain(&posts.rows).filter(|(_, versions)| versions.is_changed_by(side));
        changed.filter_map(|(key, _)| key.first()).collect::<BTreeSet<_>>()
    });
    for &id in theirs.intersection(&ours) {
        let post = posts.rows.get(std::slice::from_ref(id)).and_then(|it| it.result.first());
        let Some(post) = post else { continue };
        let reader = Reader::new(merged, site.table(Kind::PostMeta), &meta.rules.layout)?;
        for before in
            reader.matching("post_id = ? AND meta_key = ?", &[id.clone(), Value::text(KEY)])?
        {
            let text = posts.rules.layout.text(post, "post_content");
            let Some(sorted) = content::sort_footnotes(meta.rules.value(&before), text) else {
                continue;
            };
            let mut after = before.clone();
            after.cells[position] = Value::text(sorted);
            let why = "its footnotes are in the order of their markers";
            findings.decisions.push(Decision::new("reordered", posts.rules.describe(post), why));
            changes.push(RowChange { before: Some(before), after: Some(after) });
        }
    }
    Ok(changes)
}
