use std::collections::{BTreeMap, BTreeSet};

use anstyle::Style;
use forkpress::Result;
use forkpress::content::outline;
use forkpress::workflow::{CellDiff, Diff, FileDiff, Listing, RowDiff};

use crate::cli::report::{Output, Rows};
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
        let project = context.project_to_read()?;
        let listing = Listing::of(&project, &self.name, self.other.as_deref())?;
        let (diff, mut text) = (listing.without_rows(), Text::default());
        let is_empty = diff.is_empty() && !listing.has_rows();
        if is_empty {
            text.line(format_args!("{} has no changes against {}.", diff.branch, diff.against));
        } else {
            text.styled(BOLD, format_args!("{} against {}:", diff.branch, diff.against));
            diff.schema.iter().for_each(|change| line(&mut text, change.change, &change.subject));
        }
        let (mut things, mut tallies, mut rows) = (Things::new(), Tallies::new(), Rows::default());
        listing.each_row(|mut row| {
            if context.output == Output::Json {
                if !self.rows {
                    row.drop_values();
                }
                rows.push(&row)?;
            } else if self.stat {
                tally(&mut tallies, format!("table {}", row.table), row.change);
            } else if self.rows {
                // Whoever has stopped reading has seen enough.
                let _ = context.output.show(&std::mem::take(&mut text));
                with_values(&mut text, &row);
            } else {
                note(&mut things, &row);
            }
            Ok(())
        })?;
        match self {
            _ if is_empty || context.output == Output::Json => {}
            Self { stat: true, .. } => counts(&mut text, tallies, &diff.files),
            Self { rows: true, .. } => {
                diff.files.iter().for_each(|file| line(&mut text, file.change, &file.path))
            }
            _ => summary(&mut text, &things, &diff),
        }
        if let Some(left) = diff.left_behind.sentence(&diff.branch) {
            text.line(format_args!("{left}."));
        }
        Ok(Report::new(diff, text)?.with_rows(rows))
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
type Things = BTreeMap<String, (&'static str, Vec<String>)>;

fn note(things: &mut Things, row: &RowDiff) {
    if row.minor && row.part.is_none() {
        return;
    }
    let subject = row.part.as_ref().map_or(&row.subject, |part| &part.whole);
    let (change, aspects) = things.entry(subject.clone()).or_insert(("changed", Vec::new()));
    match &row.part {
        Some(part) => aspects.push(part.role.clone()),
        None => {
            *change = row.change;
            let is_cron = subject.split(' ').take(2).eq(["option", "cron"]);
            let cells = row.cells.iter().filter(|_| row.change == "changed");
            aspects.extend(cells.flat_map(|cell| cell_aspects(cell, is_cron)));
        }
    }
    aspects.sort();
    aspects.dedup();
    aspects.truncate(SHOWN_ASPECTS + 1);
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

fn summary(text: &mut Text, things: &Things, diff: &Diff) {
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

/// By table or folder: how many were added, changed and deleted.
type Tallies = BTreeMap<String, [usize; 3]>;

fn tally(tallies: &mut Tallies, name: String, change: &str) {
    let column = ["added", "changed"].iter().position(|known| *known == change).unwrap_or(2);
    tallies.entry(name).or_default()[column] += 1;
}

fn counts(text: &mut Text, mut tallies: Tallies, files: &[FileDiff]) {
    files.iter().for_each(|file| tally(&mut tallies, bundle(file).0, file.change));
    let row = |(name, [added, changed, deleted]): (String, [usize; 3])| {
        [name, added.to_string(), changed.to_string(), deleted.to_string()]
    };
    text.table(["", "ADDED", "CHANGED", "DELETED"], tallies.into_iter().map(row));
}

fn with_values(text: &mut Text, RowDiff { change, subject, cells, .. }: &RowDiff) {
    line(text, change, subject);
    for CellDiff { column, before, after, .. } in cells {
        let prefix = format!("      {column}: ");
        difference::show(text, &prefix, before.as_deref(), after.as_deref().unwrap_or_default());
    }
}
