//! Ties the ledger to branches: a branch's diff is its intent's ChangeSet.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::capture::Capture;
use super::diff::Comparison;
use crate::Result;
use crate::ledger::{self, Home, Ledger, Scope, ScopeKind};
use crate::plan::Action;
use crate::project::{Access, Project};
use crate::wordpress::Topic;

/// Lets a site's ledger read its branches.
pub fn with_branches(home: Home) -> Home {
    let Some(layout) = home.layout().cloned() else { return home };
    home.with_branches(Arc::new(move |branch: &str| {
        let project = Project::open(layout.clone(), Access::Read)?;
        describe(&project, &Capture::of(&project, branch)?)
    }))
}

/// The fingerprint for the merge to commit, if the source has a ChangeSet. Fails if that was
/// accepted and the source has moved since.
pub(super) fn check(project: &Project, source: &Capture) -> Result<Option<String>> {
    let name = &source.branch.name;
    let ledger = Ledger::open(&Home::site(project.layout.clone(), project.config.clone()))?;
    if ledger.awaiting_merge(name)?.is_empty() {
        return Ok(None);
    }
    let ledger::Changes { touched, fingerprint } = describe(project, source)?;
    // Its work has all arrived by another way, so there is nothing that could differ.
    if touched.is_empty() {
        return Ok(None);
    }
    ledger.check_merge(name, &fingerprint).map(|()| Some(fingerprint))
}

fn describe(project: &Project, branch: &Capture) -> Result<ledger::Changes> {
    let comparison = Comparison::of(project, branch, None)?;
    let (step, wordpress) = (&comparison.changes.step, comparison.wordpress(project, branch));
    let mut touched = BTreeSet::new();
    let mut touch = |kind, key: String| touched.extend([Scope::new(kind, key)]);
    for change in &step.tables {
        let rules = wordpress.rules(&change.table, &comparison.old.database);
        if change.action != Action::Edit(Vec::new()) {
            touch(ScopeKind::Table, rules.name.clone());
        }
        change.each_row(|row| {
            match rules.topic(row) {
                Some(Topic::Post(id)) => touch(ScopeKind::Post, id.to_string()),
                Some(Topic::Option(name)) => touch(ScopeKind::Option, name),
                Some(Topic::Table) => touch(ScopeKind::Table, rules.name.clone()),
                None => {}
            }
            Ok(())
        })?;
    }
    for object in step.dropped_objects.iter().chain(&step.created_objects) {
        touch(ScopeKind::Table, object.table.clone());
    }
    if step.user_version.is_some() {
        touch(ScopeKind::Table, "sqlite_schema".into());
    }
    for change in &comparison.changes.files {
        if [&change.before, &change.after].into_iter().flatten().any(|entry| !entry.is_folder()) {
            touch(ScopeKind::File, change.path.to_string());
        }
    }
    Ok(ledger::Changes {
        touched: touched.into_iter().collect(),
        fingerprint: super::fingerprint::of(&comparison.changes)?,
    })
}
