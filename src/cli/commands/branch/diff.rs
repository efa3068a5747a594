use std::collections::{BTreeMap, BTreeSet};

use anstyle::Style;
use forkpress::Result;
use forkpress::content::outline;
use forkpress::workflow::{self, CellDiff, Diff, FileDiff, RowDiff};

use crate::cli::text::{BAD, BOLD, DIM, GOOD, NOTICE, Text, count};
use crate::cli::{Context, Report, difference};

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
const SHOWN_ASPECTS: usize = 6;
/// They change along with others.
const FOLLOWERS: [&str; 3] = ["post_modified", "post_modified_gmt", "option_id"];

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
        if let Some(left) = diff.left_behind.sentence(&diff.branch) {
            text.line(format_args!("{left}."));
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
    let noun = if file.folder { "folder" } else { "file" };
    file.bundle.clone().unwrap_or_else(|| (format!("{noun} {}", file.path), file.path.clone()))
}

/// By subject: what became of each thing, and which of its columns, keys and parts changed.
fn things(diff: &Diff) -> BTreeMap<&str, (&str, BTreeSet<String>)> {
    let mut things = BTreeMap::<_, (_, BTreeSet<_>)>::new();
    for row in diff.rows.iter().filter(|row| !row.minor || row.part.is_some()) {
        let subject = row.part.as_ref().map_or(&row.subject, |part| &part.whole);
        let (change, aspects) =
            things.entry(subject.as_str()).or_insert(("changed", BTreeSet::new()));
        match &row.part {
            Some(part) => aspects.extend([part.role.clone()]),
            None => {
                *change = row.change;
                let is_cron = subject.split(' ').take(2).eq(["option", "cron"]);
                let cells = row.cells.iter().filter(|_| row.change == "changed");
                aspects.extend(cells.flat_map(|cell| cell_aspects(cell, is_cron)));
            }
        }
    }
    things
}

/// A column's name. For an option: the keys that changed, the members of a list, or the new value.
fn cell_aspects(cell: &CellDiff, is_cron: bool) -> Vec<String> {
    if cell.column != "option_value" {
        return Vec::from_iter(
            (!FOLLOWERS.contains(&cell.column.as_str())).then(|| cell.column.clone()),
        );
    }
    let values = [&cell.before, &cell.after].map(|value| value.as_deref().unwrap_or_default());
    let [old, new] = values.map(|value| outline(value.as_bytes()).unwrap_or_default());
    if old.is_empty() && new.is_empty() {
        return Vec::from_iter(
            values
                .iter()
                .all(|value| difference::is_one_line(value))
                .then(|| format!("{:?} → {:?}", values[0], values[1])),
        );
    }
    // Numbers say little: `cron` files its hooks by time, and deactivating a plugin leaves a gap.
    let [old, new] = [&old, &new].map(|text| {
        let unnumbered = |line: &str| match line.trim_start_matches(|c: char| c.is_ascii_digit()) {
            rest if rest.len() < line.len() && rest.starts_with(": ") => format!("[]{rest}"),
            rest if is_cron => rest.trim_start_matches('.').into(),
            _ => line.into(),
        };
        text.lines().map(unnumbered).collect::<BTreeSet<_>>()
    });
    let aspect = |line: &String| match line.strip_prefix("[]: ") {
        Some(member) => format!("{}{member}", if new.contains(line) { '+' } else { '-' }),
        None => line.split(['.', ':', '[']).next().unwrap_or_default().into(),
    };
    old.symmetric_difference(&new).map(aspect).filter(|name| !name.is_empty()).collect()
}

fn summary(text: &mut Text, diff: &Diff) {
    let things = things(diff);
    for (subject, (change, aspects)) in things.iter().take(SHOWN) {
        let mut named: Vec<_> = aspects.iter().take(SHOWN_ASPECTS).map(String::as_str).collect();
        named.extend((aspects.len() > SHOWN_ASPECTS).then_some("…"));
        if *change != "changed" || named.is_empty() {
            line(text, change, subject);
        } else {
            line(text, change, format_args!("{subject}: {}", named.join(", ")));
        }
    }
    if things.is_empty() && diff.files.is_empty() && diff.schema.is_empty() {
        text.styled(DIM, "  only counts, times and other bookkeeping; `--rows` lists it");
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
    let (rows, paths) = (things.len().saturating_sub(SHOWN), bundles.len().saturating_sub(SHOWN));
    if rows + paths > 0 {
        let paths =
            if paths > 0 { format!(" and {}", count(paths, "path")) } else { String::new() };
        text.styled(
            DIM,
            format_args!("  and {}{paths}; `--rows` lists everything", count(rows, "more thing")),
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
            let prefix = format!("      {}: ", cell.column);
            difference::show(
                text,
                &prefix,
                cell.before.as_deref(),
                cell.after.as_deref().unwrap_or_default(),
            );
        }
    }
    diff.files.iter().for_each(|file| line(text, file.change, &file.path));
}
