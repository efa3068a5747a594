//! Branches without personal data.
//!
//! Such a branch is stored as it is, and a merge knows nothing of it. Before one is planned, the
//! three states are made to agree on all that the branch lacks: it is taken out of them on the way
//! into the branch, and lent to them on the way out.

use std::path::Path;

use super::capture::{Capture, setting, stored_state};
use crate::merge::{self, Destination, Mode, State};
use crate::project::{Branch, MAIN, Project};
use crate::rules::{Kind, Sort};
use crate::site::sandbox;
use crate::sqlite::{Database, Live};
use crate::wording::count;
use crate::wordpress::WordPress;
use crate::{Code, Error, Result};

pub fn sift(project: &Project, database: &Database) -> Result<Database> {
    let wordpress = WordPress::of(setting(project, Destination::none()), database);
    merge::rehearse_exactly(database, &wordpress.sift_all()?)
}

/// `state` with the details and keys that `donor` has, and how many of its own rows they overrule.
fn lend(project: &Project, donor: &State, state: &State) -> Result<(State, usize)> {
    let wordpress = WordPress::of(setting(project, Destination::none()), &donor.database);
    let (database, overruled) = wordpress.lend_to(&state.database)?;
    Ok((State { database, ..state.clone() }, overruled))
}

/// The branch's state, so that what it was made without is no difference from `other`.
pub fn beside(project: &Project, capture: &Capture, other: &State) -> Result<State> {
    match capture.branch.without_personal_data {
        true => Ok(lend(project, other, &capture.state)?.0),
        false => Ok(capture.state.clone()),
    }
}

/// The source of a merge, and a warning if some of its changes stay behind. `base` is made to fit.
pub fn align(
    project: &Project,
    base: &mut State,
    [source, target]: [&Capture; 2],
) -> Result<(State, Option<String>)> {
    let mut state = source.state.clone();
    let is_sifted = source.branch.without_personal_data;
    if target.branch.without_personal_data {
        base.database = sift(project, &base.database)?;
        if !is_sifted {
            state.database = sift(project, &state.database)?;
        }
    }
    if !is_sifted || target.branch.without_personal_data {
        return Ok((state, None));
    }
    *base = lend(project, &target.state, base)?.0;
    let (mut state, overruled) = lend(project, base, &state)?;
    // What only the branch that it was made from has is known only there.
    if let Some(origin) =
        origin(project, &source.branch)?.filter(|it| it.name != target.branch.name)
    {
        let fuller = lend(project, &stored_state(project, origin.head)?, &state)?.0;
        state = lend(project, base, &fuller)?.0;
    }
    let (name, rows) = (&source.branch.name, count(overruled, "row"));
    let warning = format!(
        "{name} has no personal data, so its passwords, addresses and keys in {rows} stay there"
    );
    Ok((state, (overruled > 0).then_some(warning)))
}

/// The nearest branch above `branch` that has personal data, unless that is main.
fn origin(project: &Project, branch: &Branch) -> Result<Option<Branch>> {
    let (mut others, mut parent) = (project.metadata()?.branches()?, branch.parent.clone());
    while let Some(at) = others.iter().position(|it| Some(&it.name) == parent.as_ref()) {
        let next = others.swap_remove(at);
        if !next.without_personal_data {
            return Ok(Some(next).filter(|it| it.name != MAIN));
        }
        parent = next.parent;
    }
    Ok(None)
}

/// A copy of a placeholder, or one that came from a third branch, has no real value to get back.
pub fn refuse_placeholders(
    project: &Project,
    [base, source]: [&State; 2],
    name: &str,
) -> Result<()> {
    let setting = setting(project, Destination::none());
    let wordpress = WordPress::detect(setting, Mode::Merge, [base, source, base]);
    wordpress.new_placeholder()?.map_or(Ok(()), |subject| {
        let message = format!("in {name}, {subject} has a placeholder for an address or a key");
        Err(Error::failed(Code::InvalidInput, message).hint(
            "merge the branch that has the real value first, or write one; `--force` merges the placeholder",
        ))
    })
}

/// Rewrites a new copy's database, so that no free page or statistic has what was taken out.
pub fn wipe(project: &Project, path: &Path) -> Result<Database> {
    let live = Live::open(path, project.config.lock_timeout)?;
    let connection = live.connection();
    if connection.table_exists(None, "sqlite_stat4")? {
        connection.execute_batch("DELETE FROM sqlite_stat4")?;
    }
    connection.execute_batch("VACUUM")?;
    connection.pragma(None, "wal_checkpoint", "TRUNCATE", |_| Ok(()))?;
    live.snapshot(&project.pages, None)
}

/// Of a new copy's files, changes only those that no merge carries.
pub fn sift_files(project: &Project, copy: &sandbox::Copy<'_>) -> Result<()> {
    let rules = project.config.rulebook().packs().flat_map(|pack| &pack.rules);
    let rules = rules.filter(|rule| matches!(rule.kind, Kind::Personal | Kind::Secret));
    let is_private = |path: &[u8]| project.trees.scope.is_private(path);
    copy.take_out(rules.flat_map(|rule| rule.named(Sort::File)), &is_private)
}
