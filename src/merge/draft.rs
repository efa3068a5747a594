//! The stages of one try. Each reads the [`Attempt`] and what earlier stages gave, and adds to the
//! [`Findings`].
//!
//! | Stage | Also reads | Gives |
//! |---|---|---|
//! | [`virtual_tables`] | | the side to take each shadow table from |
//! | [`tables`] | those sides | each table's definition, and the rows that the sides changed |
//! | [`Objects`] | the tables | the indexes, views and triggers to drop and to create |
//! | [`rows`] | the tables | each changed row's result |
//! | [`files`] | | each changed path's result |
//! | [`Installation::review`] | rows and paths | conflicts about whole things |

use std::rc::Rc;
use std::time::Duration;

use super::application::{Addresses, Installation};
use super::attempt::{Attempt, Findings};
use super::counters::Ids;
use super::objects::Objects;
use super::paths::Paths;
use super::table::Tables;
use super::{files, keyless, live, rows, streaming, tables, virtual_tables};
use crate::Result;
use crate::plan::Step;
use crate::tree::FileChange;

pub struct Draft<'a> {
    pub tables: Tables<'a>,
    pub objects: Objects,
    /// Full-text indexes whose content both sides changed.
    pub stale_search: Vec<String>,
    /// `None` while the schema is in dispute. Rows are not merged then either.
    pub paths: Option<Paths>,
    pub findings: Findings,
    pub has_work: bool,
    /// How long it took to write and verify on a scratch copy.
    pub write_time: Duration,
}

impl<'a> Draft<'a> {
    pub fn make(attempt: &Attempt<'_>, app: &'a dyn Installation, ids: &mut Ids) -> Result<Self> {
        let mut findings = Findings::default();
        let shadows = virtual_tables::merge(attempt, &mut findings)?;
        let mut tables = tables::shape(attempt, app, &shadows, &mut findings)?;
        let objects = Objects::merge(attempt, &tables, &mut findings)?;
        let mut paths = None;
        // Rows mean little while it is not known what their tables look like.
        if findings.conflicts.is_empty() {
            let urls = Rc::<dyn Addresses>::from(app.addresses(attempt, &mut tables)?);
            for table in tables.values_mut() {
                if !attempt.independent {
                    keyless::fold_edits(&*table.rules, &mut table.diffs, &mut findings);
                }
                rows::group(table, &*urls);
                streaming::adapt(table, &urls)?;
            }
            app.identify(attempt, &mut tables, &mut findings)?;
            for table in tables.values_mut() {
                rows::merge(attempt, table, &*urls, ids, &mut findings)?;
            }
            paths = Some(files::merge(attempt, &*urls, &mut findings)?);
        }
        app.review(attempt, &mut tables, paths.as_ref(), &mut findings)?;
        let has_work = objects.has_work
            || tables.values().any(|table| table.has_work)
            || paths.as_ref().is_some_and(|paths| paths.has_work(&attempt.trees.scope));
        let mut draft = Self {
            tables,
            objects,
            stale_search: shadows.stale,
            paths,
            findings,
            has_work,
            write_time: Duration::ZERO,
        };
        draft.settle_live_conflicts(attempt);
        Ok(draft)
    }

    pub fn settle_live_conflicts(&mut self, attempt: &Attempt<'_>) {
        let (findings, is_ruled) =
            (&mut self.findings, |it: &_| attempt.rulings.choice(it).is_some());
        let settled = live::settle(attempt.flow, &self.tables, &mut findings.conflicts, is_ruled);
        for (rulings, why) in settled {
            findings.rulings.extend(rulings);
            findings.lasting_decisions.push(why);
        }
    }

    pub fn files(&self) -> Vec<FileChange> {
        self.paths.as_ref().map(Paths::changes).unwrap_or_default()
    }

    /// Nothing calls for another try.
    pub fn is_final(&self) -> bool {
        let Findings { conflicts, aliases, rulings, .. } = &self.findings;
        conflicts.is_empty() && aliases.is_empty() && rulings.is_empty()
    }

    /// The step that takes the target to the merged state, with only the rows that change.
    pub fn differences(&self, attempt: &Attempt<'_>, ids: &mut Ids) -> Result<Step> {
        let mut step = Step {
            dropped_objects: self.objects.dropped.clone(),
            created_objects: self.objects.created.clone(),
            user_version: self.objects.user_version,
            ..Step::default()
        };
        for table in self.tables.values() {
            step.tables.extend(tables::change(attempt, table, ids)?);
        }
        Ok(step)
    }
}
