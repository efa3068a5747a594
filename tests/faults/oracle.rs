//! The one judge of every disturbed run. It reads the sites itself, and never uses forkpress's diff.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use rusqlite::Connection;

use crate::fault::Fault;
use crate::operations::{AUTO, BACK, FINISH, MERGE};
use crate::scene::{Scene, Stage};
use crate::support::{Answer, DATABASE, Project, SiteState, files, select};

/// What went wrong, if anything did.
pub type Verdict<T = ()> = Result<T, String>;

macro_rules! ensure {
    ($holds:expr, $($message:tt)*) => {
        if !$holds {
            return Err(format!($($message)*));
        }
    };
}
pub(crate) use ensure;

/// All that a user can tell apart.
#[derive(Debug, PartialEq)]
pub struct World {
    /// Each folder in the project, or what is wrong with its database.
    sites: BTreeMap<String, Result<SiteState, String>>,
    completed_runs: usize,
    ledger: Vec<String>,
}

fn query(database: &Path, sql: &str) -> Vec<String> {
    if database.exists() { select(&Connection::open(database).unwrap(), sql) } else { Vec::new() }
}

fn is_project(project: &Project) -> bool {
    project.run("branch list").code == 0
}

impl World {
    pub fn of(project: &Project) -> Self {
        let mut sites = BTreeMap::new();
        for entry in project.root.read_dir().unwrap().map(Result::unwrap) {
            let name = entry.file_name().into_string().unwrap();
            if !name.starts_with('.') {
                let check = query(&entry.path().join(DATABASE), "PRAGMA integrity_check");
                let site = (check == ["ok"]).then(|| SiteState::of(&entry.path()));
                sites.insert(name, site.ok_or_else(|| check.join("; ")));
            }
        }
        let completed = "SELECT id FROM runs WHERE body ->> 'status' = 'completed'";
        // What an unfinished `init` recorded does not count.
        let completed_runs = match project.has(".forkpress/initializing") {
            true => 0,
            false => query(&project.path(".forkpress/metadata.sqlite"), completed).len(),
        };
        let statuses = "SELECT status FROM intents UNION ALL SELECT status FROM changesets";
        Self {
            sites,
            completed_runs,
            ledger: query(&project.path(".forkpress/ledger.sqlite"), statuses),
        }
    }

    fn unlike(&self, other: &Self) -> String {
        let names =
            self.sites.keys().chain(other.sites.keys()).collect::<std::collections::BTreeSet<_>>();
        let mut parts = Vec::new();
        for name in names {
            match (self.sites.get(name), other.sites.get(name)) {
                (ours, theirs) if ours == theirs => {}
                (Some(Ok(ours)), Some(Ok(theirs))) => {
                    parts.extend((ours.rows != theirs.rows).then(|| format!("rows of {name}")));
                    let paths = ours.files.keys().chain(theirs.files.keys());
                    let mut paths =
                        paths.filter(|path| ours.files.get(*path) != theirs.files.get(*path));
                    parts.extend(paths.next().map(|path| format!("{name}/{}", path.display())));
                }
                (ours, _) => {
                    parts.push(format!("{name}: {:?}", ours.map(|site| site.as_ref().err())))
                }
            }
        }
        parts
            .extend((self.completed_runs != other.completed_runs).then(|| "completed runs".into()));
        parts.extend((self.ledger != other.ledger).then(|| "the ledger".into()));
        parts.join(", ")
    }
}

fn succeeds(project: &Project, command: &str) -> Verdict<Answer> {
    let answer = Fault::None.run(project, command);
    ensure!(
        answer.code == 0,
        "`{command}` exits {}: {}{}",
        answer.code,
        answer.stdout,
        answer.stderr
    );
    Ok(answer)
}

/// Judges `project` after `scene.command` ended with `answer`. `choice` picks the way to recover.
pub fn judge(scene: &Scene, project: &Stage, answer: &Answer, choice: usize) -> Verdict {
    let (old, new, code) = (scene.old_world(), scene.new_world(), answer.code);
    let is_repair = scene.operation.name == "repair";
    ensure!(matches!(code, 0 | 1 | 4 | 86 | 137 | 143) || code == 5 && is_repair, "exit {code}");
    // forkpress goes first, so that it is the one to meet a hot journal.
    let report = project.run("recover-crash");
    let is_pending = report.code == 4;
    let may_be_no_project = old.completed_runs == 0 && !is_project(project);
    ensure!(is_pending || report.code == 0 || may_be_no_project, "no report: {}", report.stdout);

    let mut wanted = match code {
        0 if scene.command == BACK => Some(old),
        0 => Some(new),
        1 if scene.crash.is_none() => Some(old),
        _ => None,
    };
    if is_pending {
        ensure!(wanted.is_none(), "exit {code}, yet a run is pending");
        let blocked = project.run(MERGE);
        ensure!(blocked.code == 4, "a merge is not blocked: {}", blocked.stdout);
        let recovery = [AUTO, BACK, FINISH][choice % 3];
        let settled = succeeds(project, recovery)?;
        // A repair, or a push of several refs, can only go the way that it had got to.
        let is_steered = !["repair", "push"].contains(&scene.operation.name);
        wanted = match settled.data(0)["settled"][0]["status"] == "completed" {
            true if is_steered && recovery == BACK => return Err("going back completed it".into()),
            false if is_steered && recovery == FINISH => {
                return Err("finishing took it back".into());
            }
            true => Some(new),
            false => Some(old),
        };
    }
    project.kill_sites();
    let now = World::of(project);
    ensure!(
        wanted.map_or(now == *old || now == *new, |wanted| now == *wanted),
        "pending: {is_pending}; unlike the old state in [{}], and the new in [{}]",
        now.unlike(old),
        now.unlike(new)
    );

    if now == *old || scene.operation.repeats {
        succeeds(project, scene.operation.command)?;
        let mut again = World::of(project);
        if now == *new {
            // Repeating a reset is a run of its own.
            again.completed_runs = new.completed_runs;
        }
        ensure!(again == *new, "a retry leaves it unlike the new state in [{}]", again.unlike(new));
    }
    let beside =
        project.elsewhere.as_ref().map_or(1, |folder| folder.root.read_dir().unwrap().count());
    ensure!(beside == 1, "something is left beside the site");
    is_sound(project, is_repair)
}

/// The full audit passes, and nothing is left behind that `gc` does not remove.
pub fn is_sound(project: &Project, may_have_saved: bool) -> Verdict {
    if !litter(project, may_have_saved).is_empty() {
        succeeds(project, "gc")?;
        let left = litter(project, may_have_saved);
        ensure!(left.is_empty(), "left behind: {left:?}");
    }
    let findings = succeeds(project, "integrity check --full")?.data(0)["findings"].take();
    ensure!(findings == serde_json::json!([]), "the audit finds {findings}");
    Ok(())
}

fn litter(project: &Project, may_have_saved: bool) -> Vec<PathBuf> {
    let is_litter = |path: &PathBuf| {
        let (path, name) = (path.to_string_lossy(), path.file_name().unwrap().to_string_lossy());
        name.contains("tmp")
            || name.ends_with(".lock") && path.contains("git/")
            || ["operations/", "candidates/"].iter().any(|folder| path.starts_with(folder))
            || path.starts_with("saved/") && !may_have_saved
    };
    files(&project.path(".forkpress")).into_keys().filter(is_litter).collect()
}
