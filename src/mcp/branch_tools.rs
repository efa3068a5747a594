//! The branch tools. An agent can make a branch and rehearse its merge; merging is an operator's.

use serde_json::json;

use super::{Session, Tool};
use crate::Result;
use crate::project::{Access, MAIN, Project, StoredConflict, not_initialized};
use crate::workflow::{self, CreateOptions, Engine, MergeOptions, people, secrets};

arguments! {
    Create {
        name: String,
        /// By default, main.
        from: Option<String>,
        /// By default sqlite. Choose mysql for a plugin that does not run on SQLite.
        engine: Option<Engine>,
        /// Leave out orders and other live-only data, people's contact details, and keys.
        without_personal_data: Option<bool>
    }
    Diff {
        name: String,
        /// A branch to compare with, in place of what `name` has in common with its parent.
        other: Option<String>,
        /// Include each changed cell's values.
        values: Option<bool>
    }
    Merge {
        source: String,
        /// By default, main.
        target: Option<String>
    }
    Nothing {}
}

fn project(session: &Session, access: Access) -> Result<Project> {
    Project::open(session.home.layout().ok_or_else(not_initialized)?.clone(), access)
}

fn redact(session: &Session, project: &Project, conflicts: &mut [StoredConflict]) {
    for conflict in conflicts.iter_mut().filter(|_| !session.shows.personal_data) {
        people::take_from_conflict(project.config.rulebook(), conflict);
    }
    if !session.shows.secrets {
        conflicts.iter_mut().for_each(secrets::take_from_conflict);
    }
}

pub fn all() -> Vec<Tool> {
    let create = Tool::new(
        "create_branch",
        "Copy the site to a new branch, and return its folder.",
        |s, a: Create| {
            workflow::create(
                &project(s, Access::Write)?,
                &a.name,
                a.from.as_deref().unwrap_or(MAIN),
                CreateOptions {
                    without_personal_data: a.without_personal_data == Some(true),
                    engine: a.engine.unwrap_or_default(),
                    force: false,
                },
            )
        },
    );
    let reading = [
        Tool::new("list_branches", "The site's branches and their folders.", |s, _: Nothing| {
            Ok(json!({"branches": workflow::branches(&project(s, Access::Read)?)?}))
        }),
        Tool::new(
            "diff_branch",
            "The rows, schema and files that a branch has changed.",
            |s, a: Diff| {
                let mut diff =
                    workflow::diff(&project(s, Access::Read)?, &a.name, a.other.as_deref())?;
                if !s.shows.personal_data {
                    people::take_from_diff(&mut diff);
                }
                if a.values != Some(true) {
                    diff.rows.iter_mut().for_each(workflow::RowDiff::drop_values);
                } else if !s.shows.secrets {
                    secrets::take_from_diff(&mut diff);
                }
                Ok(diff)
            },
        ),
        Tool::new(
            "dry_run_merge",
            "What a merge would write, or its conflicts. Changes nothing.",
            |s, a: Merge| {
                let options = MergeOptions { dry_run: true, ..MergeOptions::default() };
                let project = project(s, Access::Settled)?;
                let mut report = workflow::merge(
                    &project,
                    &a.source,
                    a.target.as_deref().unwrap_or(MAIN),
                    options,
                )?;
                redact(s, &project, &mut report.conflicts);
                if !s.shows.personal_data {
                    let rules = project.config.rulebook();
                    report.settled.iter_mut().for_each(|it| people::take_from_settled(rules, it));
                    report.warnings.iter_mut().for_each(|text| *text = people::message(text));
                }
                report
                    .settled
                    .iter_mut()
                    .filter(|_| !s.shows.secrets)
                    .for_each(secrets::take_from_settled);
                report.warnings.iter_mut().for_each(|text| *text = s.message(text));
                Ok(report)
            },
        ),
        Tool::new(
            "list_merge_conflicts",
            "The conflicts that have stopped merges, with their values.",
            |s, _: Nothing| {
                let project = project(s, Access::Read)?;
                let mut conflicts = project.metadata()?.open_conflicts()?;
                redact(s, &project, &mut conflicts);
                Ok(json!({"conflicts": conflicts}))
            },
        ),
    ];
    [create].into_iter().chain(reading.map(Tool::read_only)).collect()
}
