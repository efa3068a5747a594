//! One branch's live database and files, and its dirty mark.

use std::collections::BTreeMap;

use super::finding::REPAIR;
use super::{Depth, Finding, Report, bands, records, wordpress};
use crate::project::{DirtyMark, Evidence, Project};
use crate::sqlite::Database;
use crate::tree::{FileChange, FileSurvey, StatCache};
use crate::verify::{self, Inspection, summary};
use crate::{Error, Result, operation};

/// The kinds of finding that mark a branch as dirty.
const IN_PLACE: [&str; 3] = ["database_damaged", "rows_wrong", "file_damaged"];

#[tracing::instrument(level = "debug", name = "check_branch", skip_all)]
pub(super) fn check(project: &Project, name: &str, depth: Depth, report: &mut Report) {
    let mut audit = Audit { project, name, depth, findings: Vec::new(), report };
    if let Err(error) = audit.run() {
        audit.findings.push(Finding::unchecked(name, &error));
    }
    let findings = audit.findings.into_iter().map(|finding| finding.of_branch(name));
    report.findings.extend(findings);
}

struct Audit<'a> {
    project: &'a Project,
    name: &'a str,
    depth: Depth,
    findings: Vec<Finding>,
    report: &'a mut Report,
}

impl Audit<'_> {
    fn run(&mut self) -> Result<()> {
        let (project, name) = (self.project, self.name);
        let mark = project.read_mark(name)?;
        let evidence = mark.as_ref().and_then(|mark| mark.evidence.as_ref());
        let checked = [self.database(evidence), self.files(evidence)];
        self.findings.extend(
            checked.iter().filter_map(|part| Some(Finding::unchecked(name, part.as_ref().err()?))),
        );
        if !project.layout.branch(name).exists() {
            // A branch is recorded before its folder is shown, and hidden before it is forgotten.
            let is_expected = !records::is_in_flux(project)? && project.branch(name).is_ok();
            let remedy = format!("put it back, or run `forkpress branch delete {name} --force`");
            let missing = Finding::error("branch_missing", name, "its folder is gone", remedy);
            let is_gone = is_expected && !project.layout.branch(name).exists();
            self.findings = Vec::from_iter(is_gone.then_some(missing));
            return Ok(());
        }
        self.report.checked.branches += 1;
        self.settle_mark(mark)
    }

    fn settle_mark(&mut self, mark: Option<DirtyMark>) -> Result<()> {
        let (project, name) = (self.project, self.name);
        if let Some(damage) = self.findings.iter().find(|finding| IN_PLACE.contains(&finding.kind))
        {
            self.report.dirty.push(name.into());
            return project.mark_dirty(
                name,
                &format!("{}: {}", damage.subject, damage.message),
                None,
            );
        }
        let Some(mark) = mark else { return Ok(()) };
        let is_pending = |found: &Finding| {
            found.kind == "operation_pending" && found.branch.as_deref() == Some(name)
        };
        let has_passed = self.depth == Depth::Full
            && !self.findings.iter().any(|found| found.is_error() || found.kind == "unchecked")
            && !self.report.findings.iter().any(is_pending);
        if has_passed && project.clear_mark(name, &mark)? {
            self.report.cleared.push(name.into());
        } else {
            let message = format!("it is marked as damaged: {}", mark.reason);
            let remedy =
                format!("{REPAIR}; or mend it, and run `forkpress integrity check {name} --full`");
            self.findings.push(Finding::error("branch_dirty", name, message, remedy));
            self.report.dirty.push(name.into());
        }
        Ok(())
    }

    fn database(&mut self, evidence: Option<&Evidence>) -> Result<()> {
        let (project, name) = (self.project, self.name);
        let subject = format!("the database of {name}");
        let branches =
            || project.metadata().and_then(|metadata| metadata.branches()).unwrap_or_default();
        let recorded = branches();
        let uploads = project.root(name).path_of(project.trees.scope.folders.uploads.as_bytes());
        let contents = |database: &Database| {
            let mut findings = wordpress::check(database, name, &uploads)?;
            if self.depth == Depth::Full {
                findings.extend(foreign_keys(database, name));
            }
            Ok::<_, Error>((database.count_rows()? as u64, findings))
        };
        let (database, contents) = match Inspection::of(project, name, self.depth, contents)? {
            Inspection::Sound(database, contents) => (database, contents),
            Inspection::Damaged(problems) => {
                self.findings.push(Finding::error(
                    "database_damaged",
                    subject,
                    summary(&problems),
                    REPAIR,
                ));
                return Ok(());
            }
        };
        if let Some((run, write)) = evidence.and_then(|it| Some((it.run, it.database?))) {
            for table in verify::wrong_rows(project, &write, &database)?.names() {
                let message = format!("it still has what run {run} found wrong after writing");
                self.findings.push(Finding::error(
                    "rows_wrong",
                    format!("{table} of {name}"),
                    message,
                    REPAIR,
                ));
            }
        }
        let (rows, findings) = contents?;
        self.report.checked.rows += rows;
        self.findings.extend(findings);

        let own = |branches: &[crate::project::Branch]| {
            branches
                .iter()
                .find(|branch| branch.name == name)
                .map(|branch| (branch.witness, branch.head))
        };
        // A run writes its witness and moves the counters before it records them, and those of its
        // source even before it has a journal.
        let is_idle = crate::durable::list(&project.layout.operations())?.is_empty();
        if is_idle && own(&branches()) == own(&recorded) {
            // Damage to the snapshot is another check's finding.
            let restore = recorded.iter().find(|branch| branch.name == name).and_then(|branch| {
                let head = project.metadata().and_then(|metadata| metadata.snapshot(branch.head));
                let head = project.stored_database(&head.ok()?).ok()?;
                project.find_restore(branch, &head, &database).ok()?
            });
            self.findings.extend(restore.map(|restore| {
                let message = format!("it {}", restore.describe());
                Finding::warning("database_behind", &subject, message, restore.remedy())
            }));
            let tables = bands::strays(&recorded, name, &database)?;
            let message =
                format!("new rows may get IDs that another branch uses, in {}", tables.join(", "));
            self.findings.extend(
                (!tables.is_empty())
                    .then(|| Finding::warning("band_lost", subject, message, REPAIR)),
            );
        }
        Ok(())
    }

    fn files(&mut self, evidence: Option<&Evidence>) -> Result<()> {
        if self.depth == Depth::Quick {
            return Ok(());
        }
        let survey = damaged_files(self.project, self.name, evidence)?;
        self.report.checked.files += survey.files;
        self.findings
            .extend(survey.unreadable.iter().map(|error| Finding::unchecked(self.name, error)));
        for FileChange { path, .. } in survey.decayed {
            let remedy = format!("{REPAIR}; or write the right bytes to it yourself");
            let message = "its bytes are not those that were last written to it";
            self.findings.push(Finding::error(
                "file_damaged",
                format!("{}/{path}", self.name),
                message,
                remedy,
            ));
        }
        Ok(())
    }
}

/// The files whose bytes changed without a write, or are still as a run found them wrong.
pub fn damaged_files(
    project: &Project,
    name: &str,
    evidence: Option<&Evidence>,
) -> Result<FileSurvey> {
    let cache = StatCache::load(&project.cache_path(name));
    let survey = |cache| FileSurvey::of(&project.trees, &project.root(name), &cache);
    let mut survey = cache.map(survey).transpose()?.unwrap_or_default();
    for change in evidence.iter().flat_map(|evidence| &evidence.files) {
        if operation::files(project, name).entry(&change.path)? == change.before {
            survey.decayed.push(change.clone());
        }
    }
    Ok(survey)
}

/// Warnings, since SQLite enforces foreign keys only for writers that ask it to.
fn foreign_keys(database: &Database, name: &str) -> Vec<Finding> {
    let check = "SELECT parent, count(*) FROM pragma_foreign_key_check(?) GROUP BY 1";
    let mut broken = BTreeMap::new();
    for table in database.schema.tables.values() {
        let describe =
            |row: Vec<_>| format!("{} of its rows refer to no row of {}", row[1], row[0]);
        let problems = match database.query(check, &[crate::sqlite::Value::text(&table.name)]) {
            Ok(rows) => rows.into_iter().map(describe).collect(),
            Err(error) => vec![error.message],
        };
        broken.extend((!problems.is_empty()).then(|| (&table.name, summary(&problems))));
    }
    let remedy = "list them with `PRAGMA foreign_key_check`, then correct or delete them";
    let finding = |(table, message)| {
        Finding::warning("foreign_key_broken", format!("{table} of {name}"), message, remedy)
    };
    broken.into_iter().map(finding).collect()
}
