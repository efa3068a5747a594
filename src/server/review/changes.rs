//! A branch's diff. The token is also every Git client's, so secrets are redacted here as there.

use std::time::{Duration, Instant};

use bstr::ByteSlice;
use maud::{Markup, html};
use similar::{ChangeTag, TextDiff};

use super::frame::{count, empty};
use crate::Result;
use crate::mirror::is_confidential;
use crate::project::Project;
use crate::tree::{Entry, path};
use crate::workflow::{Diff, FileDiff, RowDiff, secrets};

/// Of each kind of change.
const SHOWN: usize = 200;
const SHOWN_LINES: usize = 400;
const SHOWN_CHARACTERS: usize = 20_000;
const LARGEST_FILE: u64 = 1 << 20;
/// More changes than these start folded.
const UNFOLDED: usize = 12;
const TIME_FOR_ONE_DIFF: Duration = Duration::from_millis(50);

/// Changes when anything that a reviewer was shown does.
pub fn fingerprint(diff: &Diff) -> String {
    let files: Vec<_> =
        diff.files.iter().map(|file| (&file.path, file.entries[1].as_ref().map(exactly))).collect();
    let facts = serde_json::to_vec(&(&diff.schema, &diff.rows, files)).unwrap_or_default();
    blake3::hash(&facts).to_hex()[..32].into()
}

fn exactly(entry: &Entry) -> String {
    format!("{entry} {}", entry.content().map(|content| content.hex()).unwrap_or_default())
}

/// `personal` rows have been taken out of the diff.
pub fn list(project: &Project, diff: &Diff, personal: usize) -> Result<Markup> {
    let (minor, mut major): (Vec<_>, Vec<_>) = diff.rows.iter().partition(|row| row.minor);
    major.sort_by_key(|row| !row.table.ends_with("posts"));
    let files: Vec<_> =
        diff.files.iter().filter(|file| !file.folder || file.change == "changed").collect();
    let is_open = major.len() + files.len() <= UNFOLDED;
    let rest = |length: usize| {
        let text =
            || format!("{} more; see `forkpress branch diff {}`.", length - SHOWN, diff.branch);
        html! { @if length > SHOWN { (empty(&text())) } }
    };
    Ok(html! {
        @if diff.is_empty() && personal == 0 { (empty("Nothing has changed.")) }
        @if personal > 0 { (empty(&format!("Not shown: {} of personal data.", count(personal, "row")))) }
        @for change in diff.schema.iter().take(SHOWN) { div.row { (badge(change.change)) span.grow { (change.subject) } } }
        (rest(diff.schema.len()))
        @for change in major.iter().take(SHOWN) { (row(change, is_open)) }
        (rest(major.len()))
        @for change in files.iter().take(SHOWN) {
            details.change open[is_open] {
                summary.row { (badge(change.change)) code.grow { (change.path) } }
                (file(project, &diff.branch, change)?)
            }
        }
        (rest(files.len()))
        @if !minor.is_empty() {
            details.change {
                summary.row.muted { (count(minor.len(), "supporting row")) ", such as meta and revisions" }
                @for change in minor.iter().take(SHOWN) { (row(change, false)) }
                (rest(minor.len()))
            }
        }
    })
}

fn badge(change: &str) -> Markup {
    html! { span.badge.good[change == "added"].bad[change == "deleted"].warn[change == "changed"] { (change) } }
}

fn row(row: &RowDiff, is_open: bool) -> Markup {
    html! {
        details.change open[is_open && row.change == "changed"] {
            summary.row { (badge(row.change)) span.grow { (row.subject) } span.muted { (row.table) } }
            dl {
                @for cell in &row.cells {
                    @let [before, after] = secrets::cell(cell).map(Option::unwrap_or_default);
                    @if row.change == "changed" || before != after {
                        dt { code { (cell.column) } }
                        dd { pre { (marked(&before, &after, true)) } }
                    }
                }
            }
        }
    }
}

/// `new`, with the words that `old` lacks marked.
pub fn marked(old: &str, new: &str, show_removed: bool) -> Markup {
    // Serialized data and JSON have no spaces, so their punctuation ends a word too.
    let ends_word = |character: char| character.is_whitespace() || ";,{}>".contains(character);
    let [old, new] = [old, new].map(|text| text.split_inclusive(ends_word).collect::<Vec<_>>());
    let diff =
        TextDiff::configure().deadline(Instant::now() + TIME_FOR_ONE_DIFF).diff_slices(&old, &new);
    // Each piece is unchanged text, then what was removed, then what was added.
    let mut pieces = vec![<[String; 3]>::default()];
    let mut changes = diff.iter_all_changes();
    while let Some((change, [same, removed, added])) = changes.next().zip(pieces.last_mut()) {
        let (text, is_changing) = (change.value(), !removed.is_empty() || !added.is_empty());
        match change.tag() {
            ChangeTag::Delete => removed.push_str(text),
            ChangeTag::Insert => added.push_str(text),
            ChangeTag::Equal if !is_changing => same.push_str(text),
            ChangeTag::Equal => pieces.push([text.into(), String::new(), String::new()]),
        }
    }
    html! {
        @for [same, removed, added] in pieces.iter().take(SHOWN_LINES) {
            (shortened(same, 600))
            @if show_removed && !removed.is_empty() { del { (shortened(removed, SHOWN_CHARACTERS)) } }
            @if !added.is_empty() { ins { (shortened(added, SHOWN_CHARACTERS)) } }
        }
        @if pieces.len() > SHOWN_LINES { em.muted { " [and more] " } }
    }
}

/// Leaves out the middle of a text that is longer than `limit`.
fn shortened(text: &str, limit: usize) -> Markup {
    if text.len() <= limit {
        return html! { (text) };
    }
    let (end, start) =
        (text.floor_char_boundary(limit / 2), text.ceil_char_boundary(text.len() - limit / 2));
    html! { (text[..end]) em.muted { " [" (count(start - end, "byte")) " left out] " } (text[start..]) }
}

fn file(project: &Project, branch: &str, change: &FileDiff) -> Result<Markup> {
    let text = |entry: &Option<Entry>| -> Result<Option<String>> {
        let Some(entry) = entry else { return Ok(Some(String::new())) };
        let is_shown = !is_confidential(&project.trees.scope, change.path.as_bytes());
        let Some(content) =
            entry.content().filter(|content| is_shown && content.size <= LARGEST_FILE)
        else {
            return Ok(None);
        };
        project.trees.note_location(
            content,
            path::below(&project.layout.branch(branch), change.path.as_bytes()),
        );
        let bytes = project.trees.read(content)?.filter(|bytes| !bytes.contains(&0));
        Ok(bytes.map(|bytes| bytes.to_str_lossy().into()))
    };
    let [before, after] = &change.entries;
    let Some((old, new)) = text(before)?.zip(text(after)?).filter(|(old, new)| old != new) else {
        return Ok(html! {
            pre.lines {
                @if let Some(before) = before { del { (before) } }
                @if let Some(after) = after { ins { (after) } }
            }
        });
    };
    let diff =
        TextDiff::configure().deadline(Instant::now() + TIME_FOR_ONE_DIFF).diff_lines(&old, &new);
    let mut lines = Vec::new();
    for group in diff.grouped_ops(3) {
        lines.push(html! { span.muted { "line " (group[0].new_range().start + 1) } });
        lines.extend(group.iter().flat_map(|operation| diff.iter_changes(operation)).map(|line| {
            let text = html! { (line.tag()) " " (shortened(line.value().trim_end_matches(['\r', '\n']), 2000)) };
            match line.tag() {
                ChangeTag::Equal => html! { span { (text) } },
                ChangeTag::Insert => html! { ins { (text) } },
                ChangeTag::Delete => html! { del { (text) } },
            }
        }));
    }
    Ok(html! {
        pre.lines {
            @for line in lines.iter().take(SHOWN_LINES) { (line) }
            @if lines.len() > SHOWN_LINES { em.muted { (count(lines.len() - SHOWN_LINES, "more line")) } }
        }
    })
}
