//! What one state changed since another, leaving out what merges leave out.

use std::collections::BTreeMap;

use super::Request;
use super::application::Setting;
use super::attempt::Attempt;
use super::counters::Ids;
use super::draft::Draft;
use super::live::{Flow, LeftBehind};
use super::paths::is_new_media_folder;
use super::rules::{Columns, Treatment};
use super::rulings::Rulings;
use super::state::{Mode, State};
use crate::Result;
use crate::plan::{RowChange, Step, TableChange};
use crate::sqlite::Value;
use crate::tree::FileChange;

pub struct Changes {
    pub step: Step,
    pub files: Vec<FileChange>,
    pub has_work: bool,
    pub left_behind: LeftBehind,
    /// By table name in lower case.
    columns: BTreeMap<String, Columns>,
}

/// As a merge into the live site would see them.
pub fn changes(setting: Setting<'_>, old: &State, new: &State) -> Result<Changes> {
    changes_along(Flow::ToLive, setting, old, new)
}

pub fn changes_along(
    flow: Flow,
    setting: Setting<'_>,
    old: &State,
    new: &State,
) -> Result<Changes> {
    let request = Request::new(setting, Mode::Merge, [old, new, old]);
    let app = setting.installation(request.mode, [old, new, old]);
    let rulings = Rulings::new(&[], &|_| None);
    let none = Default::default();
    let mut attempt = Attempt::new(&request, &rulings, [old, new, old]);
    (attempt.flow, attempt.held) = (flow, Some(&none));
    let mut ids = Ids::new(request.bands.clone());
    let mut draft = Draft::make(&attempt, &*app, &mut ids)?;
    for table in draft.tables.values_mut() {
        let rules = &table.rules;
        table.rows.retain(|_, rows| {
            rules.is_work(&rows.target, &rows.result)
                || rows
                    .rows()
                    .take(1)
                    .any(|it| matches!(rules.treatment(it), Treatment::Live { .. }))
        });
    }
    let step = draft.differences(&attempt, &mut ids)?;
    let (scope, mut files) = (&setting.trees.scope, draft.files());
    files.retain(|file| !is_new_media_folder(scope, &file.path, [&file.before, &file.after]));
    let columns = draft.tables.iter().map(|(name, it)| (name.clone(), (**it.rules).clone()));
    Ok(Changes {
        step,
        files,
        has_work: draft.has_work,
        left_behind: draft.findings.left.sum_up(),
        columns: columns.collect(),
    })
}

impl Changes {
    /// Visits the changes to one of its tables in order of their identities, streamed or not.
    pub fn each_row(
        &self,
        table: &TableChange,
        mut visit: impl FnMut(&RowChange) -> Result<()>,
    ) -> Result<()> {
        let mut held = table.rows.iter().peekable();
        if let Some(streamed) = &table.streamed {
            let columns = &self.columns[&table.table.name.to_ascii_lowercase()];
            let identity = |change: &RowChange| -> Option<Vec<Value>> {
                change.rows().next().map(|row| columns.identity(row))
            };
            let (mut order, mut spots) = (Vec::new(), streamed.spots.iter());
            streamed.each(|change| {
                order.extend(spots.next().map(|spot| (identity(change), *spot)));
                Ok(())
            })?;
            order.sort_unstable_by(|a, b| a.0.cmp(&b.0));
            let order = Vec::from_iter(order.into_iter().map(|(_, spot)| spot));
            streamed.each_of(&order, |change| {
                while let Some(earlier) = held.next_if(|it| identity(it) < identity(change)) {
                    visit(earlier)?;
                }
                visit(change)
            })?;
        }
        held.try_for_each(visit)
    }
}
