//! What a branch has changed, in the words of the site.

use serde::Serialize;

use super::base::History;
use super::capture::{Capture, destination, setting, stored_state};
use super::sifted;
use crate::Result;
use crate::content::SecretColumns;
use crate::merge::live::{Flow, LeftBehind};
use crate::merge::{self, Changes, Destination, Mode, State};
use crate::plan::{Action, RowChange, Sides, Step};
use crate::project::{MAIN, Project};
use crate::sqlite::{Layout, Object, Row};
use crate::tree::{Entry, Folders, path};
use crate::wordpress::{Hidden, Part, WordPress};

#[derive(Debug, Serialize)]
pub struct Diff {
    pub branch: String,
    /// What it is compared with, in words.
    pub against: String,
    pub schema: Vec<SchemaDiff>,
    pub rows: Vec<RowDiff>,
    pub files: Vec<FileDiff>,
    /// The changes that no merge into `main` would carry.
    pub left_behind: LeftBehind,
}

#[derive(Debug, Serialize)]
pub struct SchemaDiff {
    pub change: &'static str,
    pub subject: String,
}

#[derive(Debug, Serialize)]
pub struct RowDiff {
    pub change: &'static str,
    pub table: String,
    pub key: Vec<String>,
    pub subject: String,
    /// It is only a part of something, as meta and revisions are.
    pub minor: bool,
    /// That thing, and what the row is to it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub part: Option<Part>,
    pub cells: Vec<CellDiff>,
    /// The same cells without people's details. `None` if the whole row is about people.
    #[serde(skip)]
    pub(super) impersonal: Option<Vec<CellDiff>>,
}

#[derive(Debug, Serialize)]
pub struct CellDiff {
    pub column: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub before: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub after: Option<String>,
    /// By its column's name, or by the name that its row gives it.
    #[serde(skip)]
    pub is_secret: bool,
}

#[derive(Debug, Serialize)]
pub struct FileDiff {
    pub change: &'static str,
    pub path: String,
    pub folder: bool,
    /// The plugin, theme, month of uploads or part of WordPress that it is in, and that one's folder.
    #[serde(skip)]
    pub bundle: Option<(String, String)>,
    /// Before and after.
    #[serde(skip)]
    pub entries: [Option<Entry>; 2],
}

fn verb(had: bool, has: bool) -> &'static str {
    match (had, has) {
        (false, _) => "added",
        (_, false) => "deleted",
        _ => "changed",
    }
}

impl Diff {
    pub fn is_empty(&self) -> bool {
        self.schema.is_empty() && self.rows.is_empty() && self.files.is_empty()
    }
}

impl RowDiff {
    /// Leaves only the names of the columns that changed.
    pub fn drop_values(&mut self) {
        self.cells.iter_mut().for_each(|cell| (cell.before, cell.after) = (None, None));
    }
}

pub(super) struct Comparison {
    pub old: State,
    against: String,
    pub changes: Changes,
}

impl Comparison {
    pub fn of(project: &Project, new: &Capture, other: Option<Capture>) -> Result<Self> {
        let home = destination(project, MAIN, &other.iter().chain([new]).collect::<Vec<_>>())?;
        let (setting, metadata) = (setting(project, &home), project.metadata()?);
        let (old, against) = match other {
            Some(other) if new.branch.without_personal_data => (other.state, other.branch.name),
            Some(other) => (sifted::beside(project, &other, &new.state)?, other.branch.name),
            None if new.branch.name == MAIN => {
                (stored_state(project, new.branch.head)?, "its last snapshot".into())
            }
            None => {
                let parent =
                    new.branch.parent.as_ref().map_or(Ok(None), |name| metadata.branch(name))?;
                let parent = parent.map_or_else(|| project.branch(MAIN), Ok)?;
                let mut history = History::load(project, setting)?;
                let sides = Sides { source: history.tip_of(new), target: parent.head };
                let base = history.base(sides)?;
                (base.state, format!("what it has in common with {}", parent.name))
            }
        };
        let flow = if new.branch.name == MAIN { Flow::FromLive } else { Flow::ToLive };
        let new = sifted::beside(project, new, &old)?;
        Ok(Self { changes: merge::changes_along(flow, setting, &old, &new)?, old, against })
    }

    pub fn wordpress<'a>(&self, project: &'a Project, new: &Capture) -> WordPress<'a> {
        WordPress::detect(
            setting(project, Destination::none()),
            Mode::Merge,
            [&self.old, &new.state, &self.old],
        )
    }
}

/// With `other`, how `name` differs from it now. Without, what merging `name` into the branch that
/// it came from would bring; for `main`, what changed since its last snapshot.
pub fn diff(project: &Project, name: &str, other: Option<&str>) -> Result<Diff> {
    let listing = Listing::of(project, name, other)?;
    let mut diff = listing.without_rows();
    listing.each_row(|row| {
        diff.rows.push(row);
        Ok(())
    })?;
    Ok(diff)
}

/// A [`diff`] whose rows are worked out one at a time, as they may be too many to hold.
pub struct Listing<'a> {
    project: &'a Project,
    new: Capture,
    comparison: Comparison,
}

impl<'a> Listing<'a> {
    pub fn of(project: &'a Project, name: &str, other: Option<&str>) -> Result<Self> {
        let new = Capture::of(project, name)?;
        let other = other.map(|other| Capture::of(project, other)).transpose()?;
        Ok(Self { project, comparison: Comparison::of(project, &new, other)?, new })
    }

    pub fn has_rows(&self) -> bool {
        self.comparison.changes.step.tables.iter().any(|table| table.row_count() > 0)
    }

    pub fn without_rows(&self) -> Diff {
        let Comparison { old, against, changes } = &self.comparison;
        let file = |change: &crate::tree::FileChange| FileDiff {
            change: verb(change.before.is_some(), change.after.is_some()),
            path: change.path.to_string(),
            folder: change.after.as_ref().or(change.before.as_ref()).is_some_and(Entry::is_folder),
            bundle: bundle(&self.project.trees.scope.folders, &change.path),
            entries: [change.before.clone(), change.after.clone()],
        };
        Diff {
            branch: self.new.branch.name.clone(),
            against: against.clone(),
            schema: schema(&changes.step, |table| old.database.schema.table(table).is_some()),
            rows: Vec::new(),
            files: changes.files.iter().map(file).collect(),
            left_behind: changes.left_behind.clone(),
        }
    }

    pub fn each_row(&self, mut visit: impl FnMut(RowDiff) -> Result<()>) -> Result<()> {
        let wordpress = self.comparison.wordpress(self.project, &self.new);
        let Comparison { old, changes, .. } = &self.comparison;
        for change in &changes.step.tables {
            let rules = wordpress.rules(&change.table, &old.database);
            let names: Vec<_> = rules.layout.names().collect();
            let secrets = SecretColumns::new(&change.table.name, &names);
            let sieve = wordpress.sieve(&change.table, Hidden { people: true, keys: false });
            changes.each_row(change, |row| {
                let Some(sample) = row.rows().last() else { return Ok(()) };
                let only_follows = matches!((&row.before, &row.after), (Some(old), Some(new)) if !rules.is_edit(old, new));
                let sift =
                    |row: &Option<Row>| row.as_ref().map_or(Some(None), |it| sieve.sift(it).map(Some));
                let left = sift(&row.before).zip(sift(&row.after));
                let left = left.map(|(before, after)| RowChange { before, after });
                let key = rules.layout.key_of(&sample.cells);
                visit(RowDiff {
                    change: verb(row.before.is_some(), row.after.is_some()),
                    table: change.table.name.clone(),
                    key: key.iter().flatten().map(ToString::to_string).collect(),
                    subject: rules.describe(sample),
                    minor: only_follows || rules.is_minor(sample),
                    part: rules.part(sample).filter(|_| !only_follows),
                    cells: cells(&rules.layout, &secrets, row, row),
                    impersonal: left.map(|left| cells(&rules.layout, &secrets, row, &left)),
                })
            })?;
        }
        Ok(())
    }
}

fn bundle(folders: &Folders, file: &[u8]) -> Option<(String, String)> {
    let text = |path: &[u8]| String::from_utf8_lossy(path).into_owned();
    if let Some((noun, whole)) = folders.extension(file) {
        return Some((format!("{noun} {}", text(path::split(whole).1)), text(whole)));
    }
    let uploads = folders.uploads.as_bytes();
    if path::is_within(file, uploads) {
        let month = path::prefixes(file).nth(path::prefixes(uploads).count() + 1)?;
        return Some((format!("uploads {}", text(&month[uploads.len() + 1..])), text(month)));
    }
    let core = ["wp-admin", "wp-includes"].map(|name| folders.in_wordpress(name));
    let core = core.iter().find(|core| path::is_within(path::split(file).0, core))?;
    Some((format!("folder {core}"), text(core)))
}

/// The cells that differ in `change`, as they are in `shown`.
fn cells(
    layout: &Layout,
    secrets: &SecretColumns,
    change: &RowChange,
    shown: &RowChange,
) -> Vec<CellDiff> {
    let cell =
        |row: &'_ Option<Row>, position: usize| row.as_ref().map(|row| row.cells[position].clone());
    let pairs = layout
        .names()
        .enumerate()
        .map(|(at, name)| (at, name, cell(&shown.before, at), cell(&shown.after, at)));
    let show = |value: Option<crate::sqlite::Value>| value.map(|value| value.to_string());
    let differing = pairs.filter(|(at, ..)| cell(&change.before, *at) != cell(&change.after, *at));
    let labels = || {
        let cells = change.rows().flat_map(|row| secrets.labels.iter().map(|at| &row.cells[*at]));
        cells.filter_map(crate::sqlite::Value::as_text)
    };
    differing
        .map(|(at, name, before, after)| CellDiff {
            column: name.into(),
            before: show(before),
            after: show(after),
            is_secret: secrets.is_secret(at, labels()),
        })
        .collect()
}

fn schema(step: &Step, had_table: impl Fn(&str) -> bool) -> Vec<SchemaDiff> {
    let mut changes = Vec::new();
    for change in &step.tables {
        let table = &change.table.name;
        match &change.action {
            Action::Edit(columns) => changes.extend(
                columns
                    .iter()
                    .map(|column| ("added", format!("column {} of {table}", column.name))),
            ),
            action => changes
                .push((verb(had_table(table), *action != Action::Drop), format!("table {table}"))),
        }
    }
    let named = |object: &Object| format!("{} {}", object.kind.keyword(), object.name);
    let has = |objects: &[Object], object: &Object| {
        objects.iter().any(|other| other.key() == object.key())
    };
    for object in
        step.created_objects.iter().filter(|object| !step.dropped_objects.contains(object))
    {
        changes.push((verb(has(&step.dropped_objects, object), true), named(object)));
    }
    changes.extend(
        step.dropped_objects
            .iter()
            .filter(|object| !has(&step.created_objects, object))
            .map(|object| ("deleted", named(object))),
    );
    changes.extend(step.user_version.map(|_| ("changed", "PRAGMA user_version".into())));
    changes.into_iter().map(|(change, subject)| SchemaDiff { change, subject }).collect()
}
