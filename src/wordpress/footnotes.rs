//! A post's notes are listed in its meta `footnotes`, in the order of their markers in its content.

use std::collections::BTreeSet;

use super::Tables;
use super::site::{Kind, Known};
use crate::merge::attempt::Findings;
use crate::plan::{Decision, RowChange, Side};
use crate::sqlite::diff::Reader;
use crate::sqlite::{Database, Row, Value};
use crate::{Result, content};

pub const KEY: &str = "footnotes";

/// The changes to `merged` that make that so again, in posts that both sides changed.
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
        let Some(history) = posts.rows.get(std::slice::from_ref(id)) else { continue };
        let Some(post) = history.result.first() else { continue };
        let [text, contents @ ..] =
            [&history.result, &history.base, &history.source, &history.target].map(|rows| {
                rows.first().map_or(&b""[..], |it| posts.rules.layout.text(it, "post_content"))
            });
        let reader = Reader::new(merged, site.table(Kind::PostMeta), &meta.rules.layout)?;
        let identity = vec![id.clone(), Value::text(KEY)];
        let before = reader.matching("post_id = ? AND meta_key = ?", &identity)?.into_iter().next();
        let changed = meta
            .rows
            .get(&identity)
            .map(|it| [&it.base, &it.source, &it.target].map(|rows| rows.first()));
        let versions = changed.unwrap_or([before.as_ref(); 3]);
        let Some(mut after) = before.as_ref().or(versions[2]).or(versions[1]).cloned() else {
            continue;
        };
        let value =
            |row: Option<&'_ Row>| row.map_or(Vec::new(), |row| meta.rules.value(row).to_vec());
        let lists = versions.map(value);
        let lists = lists.each_ref().map(Vec::as_slice);
        let Some(notes) = content::notes_for(text, &value(before.as_ref()), contents, lists) else {
            continue;
        };
        after.cells[position] = Value::text(notes);
        let why = "its footnotes follow their markers";
        findings.decisions.push(Decision::new("reordered", posts.rules.describe(post), why));
        findings.waive("reordered", meta.place(&identity));
        changes.push(RowChange { before, after: Some(after) });
    }
    Ok(changes)
}
