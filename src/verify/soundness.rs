//! Whether a database is sound in itself, whatever it is meant to hold.

use std::collections::HashSet;
use std::sync::Arc;

use super::verdicts::verdicts;
use super::{agreement, indexes, is_damage};
use crate::project::{Access, Project};
use crate::sqlite::Database;
use crate::sqlite::diff::Differ;
use crate::sqlite::pages::Image;
use crate::wording::some_of;
use crate::{Code, Error, ErrorKind, Result};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Depth {
    /// Pages, records and column constraints.
    Quick,
    /// Also every row against every index.
    Full,
}

/// The pages that SQLite has a complaint about.
pub fn suspect_pages(database: &Database) -> Result<HashSet<u32>> {
    let complaints = verdicts(database, "PRAGMA quick_check(1000000)")?;
    let numbers = complaints.iter().flat_map(|complaint| complaint.split(" page ").skip(1));
    Ok(numbers.filter_map(|rest| rest.split([' ', ':']).next()?.parse().ok()).collect())
}

/// Where any index disagrees with its table.
pub(super) fn index_problems(image: &Arc<Image>) -> Result<Vec<String>> {
    let (database, mut problems) = (Database::open(Arc::clone(image))?, Vec::new());
    for table in database.schema.tables.values() {
        problems.extend(agreement::problems(&database, table)?);
    }
    Ok(problems)
}

/// All that is wrong with a state of a database.
#[tracing::instrument(level = "debug", skip_all)]
pub fn examine(image: &Arc<Image>, depth: Depth) -> Result<Vec<String>> {
    let (pages, rows) = rayon::join(
        || verdicts(&Database::open(Arc::clone(image))?, "PRAGMA quick_check"),
        || if depth == Depth::Full { index_problems(image) } else { Ok(Vec::new()) },
    );
    let (mut problems, mut seen) = ([pages?, rows?].concat(), HashSet::new());
    problems.retain(|problem| seen.insert(problem.clone()));
    Ok(problems)
}

/// Fails unless the indexes changed as the rows did. It costs what changed, and given that
/// `earlier` was sound, shows that `later` is.
#[tracing::instrument(level = "debug", skip_all)]
pub fn still_sound(earlier: &Database, later: &Database) -> Result<()> {
    if later.image.is_identical_to(&earlier.image) {
        return Ok(());
    }
    let differ = Differ::new(earlier, later);
    for table in later.schema.tables.values() {
        // The site may have done anything that SQLite allows, so only the whole table can convict.
        match indexes::check(&differ, table).or_else(|_| indexes::check_whole(later, table)) {
            // An index may need a function or a collation that only the site has.
            Err(error) if needs_site(&error) => {}
            checked => checked?,
        }
    }
    Ok(())
}

fn needs_site(error: &Error) -> bool {
    // SQLite has one code for these and for many other faults. It has "no query solution" for an
    // index that it has set aside for want of a collation.
    let reasons =
        ["no such collation", "no such function", "unknown function", "no query solution"];
    error.code == Code::Sqlite && reasons.iter().any(|reason| error.message.contains(reason))
}

/// A branch's database as it is now.
pub enum Inspection<T> {
    Sound(Database, T),
    Damaged(Vec<String>),
}

impl<T> Inspection<T> {
    /// Examines a snapshot, so that the site is held up for no longer than one pass over its pages.
    /// `beside` reads the same state meanwhile.
    pub fn of(
        project: &Project,
        branch: &str,
        depth: Depth,
        beside: impl Fn(&Database) -> T,
    ) -> Result<Self> {
        let read = |previous: Option<&Arc<Image>>| -> Result<Self> {
            let database = project.live_database(branch)?.snapshot(&project.pages, previous)?;
            let (image, mut problems) = (&database.image, Ok(Vec::new()));
            let seen = rayon::in_place_scope(|scope| {
                scope.spawn(|_| problems = examine(image, depth));
                beside(&database)
            });
            let problems = problems?;
            Ok(if problems.is_empty() {
                Self::Sound(database, seen)
            } else {
                Self::Damaged(problems)
            })
        };
        let head = || {
            let head = project.metadata()?.snapshot(project.branch(branch)?.head)?;
            Image::load(&project.pages, head.image)
        };
        match read(head().ok().as_ref()) {
            Ok(sound @ Self::Sound(..)) => return Ok(sound),
            Err(error) if error.kind == ErrorKind::Locked => return Err(error),
            _ => {}
        }
        // The second reading shares no page with the store, so that only the site can be at fault.
        match read(None) {
            Err(error) if is_damage(&error) => Ok(Self::Damaged(vec![error.message])),
            second => second,
        }
    }
}

/// One line for a list of problems.
pub fn summary(problems: &[String]) -> String {
    const SHOWN: usize = 3;
    some_of(&problems[..problems.len().min(SHOWN)], "; ", problems.len())
}

/// Passes on an error from work on `branches`. If it speaks of damage, each of them whose database
/// is in fact damaged is marked as dirty, unless the command is one that changes nothing.
pub fn blame(project: &Project, branches: &[&str], mut error: Error) -> Error {
    if project.access != Access::Write
        || !matches!(error.code, Code::CorruptDatabase | Code::VerificationFailed)
    {
        return error;
    }
    for branch in branches {
        if let Ok(Inspection::Damaged(problems)) =
            Inspection::of(project, branch, Depth::Full, |_| ())
            && project.mark_dirty(branch, &summary(&problems), None).is_ok()
        {
            let message = format!("{error}. {branch} is now marked as damaged");
            error = Error::new(ErrorKind::Damaged, error.code, message)
                .hint("see what can be mended with `forkpress integrity repair --dry-run`");
        }
    }
    error
}
