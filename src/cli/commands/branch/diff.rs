use std::collections::BTreeMap;

use anstyle::Style;
use forkpress::Result;
use forkpress::workflow::{self, Diff, FileDiff, RowDiff};

use crate::cli::text::{BAD, BOLD, DIM, GOOD, NOTICE, Text, count};
use crate::cli::{Context, Report};

/// Show what a branch has changed
#[derive(clap::Args)]
pub struct Args {
    name: String,
    /// Compare with this branch as it is now [default: with what NAME and its parent have in common]
    other: Option<String>,
    /// Only count the changes in each table and folder
    #[arg(long, conflicts_with = "rows")]
    stat: bool,
    /// List every row and path, with the values
    #[arg(long)]
    rows: bool,
}

/// The summary lists this many of each kind.
const SHOWN: usize = 100;

impl Args {
    pub fn run(self, context: &Context) -> Result<Report> {
        let mut diff =
            workflow::diff(&context.project_to_read()?, &self.name, self.other.as_deref())?;
        let mut text = Text::default();
        if diff.is_empty() {
            text.line(format_args!("{} has no changes against {}.", diff.branch, diff.against));
        } else {
            text.styled(BOLD, format_args!("{} against {}:", diff.branch, diff.against));
            diff.schema.iter().for_each(|change| line(&mut text, change.change, &change.subject));
            match self {
                Self { stat: true, .. } => counts(&mut text, &diff),
                Self { rows: true, .. } => everything(&mut text, &diff),
                _ => summary(&mut text, &diff),
            }
        }
        if !self.rows {
            diff.drop_values();
        }
        Report::new(diff, text)
    }
}

fn line(text: &mut Text, change: &str, subject: impl std::fmt::Display) {
    let style: Style = match change {
        "added" => GOOD,
        "deleted" => BAD,
        _ => NOTICE,
    };
    text.labelled(style, format_args!("  {change:8}"), subject);
}

/// A plugin, a theme or a month of uploads is one line. Returns its name and its folder.
fn bundle(file: &FileDiff) -> (String, String) {
    let parts: Vec<_> = file.path.split('/').collect();
    let (name, depth) = match parts[..] {
        ["wp-content", kind @ ("plugins" | "themes"), name, ..] => {
            (format!("{} {name}", kind.trim_end_matches('s')), 3)
        }
        ["wp-content", "uploads", year, month, ..] => (format!("uploads {year}/{month}"), 4),
        [core @ ("wp-admin" | "wp-includes"), _, ..] => (format!("folder {core}"), 1),
        _ => {
            (format!("{} {}", if file.folder { "folder" } else { "file" }, file.path), parts.len())
        }
    };
    (name, parts[..depth].join("/"))
}

fn summary(text: &mut Text, diff: &Diff) {
    let major: Vec<_> = diff.rows.iter().filter(|row| !row.minor).collect();
    let shown: Vec<_> = if major.is_empty() { diff.rows.iter().collect() } else { major };
    for row in shown.iter().take(SHOWN) {
        let columns: Vec<_> = row.cells.iter().map(|cell| cell.column.as_str()).collect();
        let is_plain = row.change != "changed" || columns == ["option_value"];
        line(
            text,
            row.change,
            if is_plain {
                row.subject.clone()
            } else {
                format!("{}: {}", row.subject, columns.join(", "))
            },
        );
    }
    let mut bundles = BTreeMap::<_, Vec<_>>::new();
    diff.files.iter().for_each(|file| bundles.entry(bundle(file)).or_default().push(file));
    for ((name, root), files) in bundles.iter().take(SHOWN) {
        let change =
            files.iter().find(|file| file.path == *root).map_or("changed", |file| file.change);
        let inside: Vec<_> =
            files.iter().filter(|file| !file.folder && file.path != *root).collect();
        match inside[..] {
            [] => line(text, change, name),
            [file] => line(text, change, format_args!("{name}: {}", &file.path[root.len() + 1..])),
            _ => line(text, change, format_args!("{name}: {}", count(inside.len(), "file"))),
        }
    }
    let (rows, paths) =
        (diff.rows.len() - shown.len().min(SHOWN), bundles.len().saturating_sub(SHOWN));
    if rows + paths > 0 {
        let paths =
            if paths > 0 { format!(" and {}", count(paths, "path")) } else { String::new() };
        text.styled(
            DIM,
            format_args!("  and {}{paths}; `--rows` lists everything", count(rows, "more row")),
        );
    }
}

fn counts(text: &mut Text, diff: &Diff) {
    let mut tallies = BTreeMap::<_, [usize; 3]>::new();
    let rows = diff.rows.iter().map(|row| (format!("table {}", row.table), row.change));
    for (name, change) in rows.chain(diff.files.iter().map(|file| (bundle(file).0, file.change))) {
        let column = ["added", "changed"].iter().position(|known| *known == change).unwrap_or(2);
        tallies.entry(name).or_default()[column] += 1;
    }
    let row = |(name, [added, changed, deleted]): (String, [usize; 3])| {
        [name, added.to_string(), changed.to_string(), deleted.to_string()]
    };
    text.table(["", "ADDED", "CHANGED", "DELETED"], tallies.into_iter().map(row));
}

fn everything(text: &mut Text, diff: &Diff) {
    for RowDiff { change, subject, cells, .. } in &diff.rows {
        line(text, change, subject);
        for cell in cells {
            let [before, after] =
                [&cell.before, &cell.after].map(|value| value.as_deref().unwrap_or_default());
            text.difference(&format!("      {}: ", cell.column), before, after);
        }
    }
    diff.files.iter().for_each(|file| line(text, file.change, &file.path));
}
