//! A throwaway project with a clock that the test moves.

use std::cell::Cell;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::{Duration, Instant};

use forkpress::ledger::{Home, Ledger};
use jiff::{SignedDuration, Timestamp};
use serde_json::Value;
use tempfile::TempDir;

use crate::support::{Answer, forkpress};

/// Past the default threshold, and past the default lease.
pub const LONG: i64 = 7201;

pub struct Fleet {
    pub root: PathBuf,
    now: Cell<Timestamp>,
    _folder: TempDir,
}

impl Fleet {
    pub fn empty() -> Self {
        let folder = tempfile::tempdir().unwrap();
        let root = folder.path().canonicalize().unwrap().join("project");
        fs::create_dir(&root).unwrap();
        let now = Timestamp::from_second(Timestamp::now().as_second()).unwrap();
        Self { root, now: Cell::new(now), _folder: folder }
    }

    pub fn repository() -> Self {
        let fleet = Self::empty();
        fleet.git("", "init -b main");
        fleet.commit("", "src/lib.rs", "one\n");
        fleet
    }

    pub fn site() -> Self {
        let fleet = Self::empty();
        fs::create_dir(fleet.root.join(".forkpress")).unwrap();
        for branch in ["main", "draft"] {
            fleet.write(&format!("{branch}/wp-content/database/.ht.sqlite"), "");
        }
        fleet
    }

    pub fn now(&self) -> Timestamp {
        self.now.get()
    }

    pub fn wait(&self, seconds: i64) {
        self.now.set(self.now() + SignedDuration::from_secs(seconds));
    }

    pub fn git(&self, folder: &str, line: &str) {
        let mut git = Command::new("git");
        git.current_dir(self.root.join(folder)).env("GIT_CONFIG_GLOBAL", "/dev/null");
        git.args(["-c", "user.name=test", "-c", "user.email=test@example.invalid"]);
        let answer = Answer::of(git.args(line.split(' ')));
        assert_eq!(answer.code, 0, "git {line}: {answer:#?}");
    }

    pub fn commit(&self, folder: &str, file: &str, content: &str) {
        self.write(Path::new(folder).join(file).to_str().unwrap(), content);
        self.git(folder, "add -A");
        self.git(folder, "commit -m work");
    }

    /// The file is dated by the test's clock.
    pub fn write(&self, file: &str, content: &str) {
        let path = self.root.join(file);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, content).unwrap();
        File::open(path).unwrap().set_modified(self.now().try_into().unwrap()).unwrap();
    }

    /// Words are split at single spaces.
    pub fn command(&self, line: &str) -> Command {
        let mut command = forkpress(&self.root);
        command.env_remove("FORKPRESS_AGENT").env("FORKPRESS_TEST_NOW", self.now().to_string());
        command.args(line.split(' '));
        command
    }

    pub fn run(&self, line: &str) -> Answer {
        Answer::of(&mut self.command(&format!("--json {line}")))
    }

    #[track_caller]
    pub fn ok(&self, line: &str) -> Value {
        self.run(line).data(0)
    }

    #[track_caller]
    pub fn refused(&self, line: &str, code: &str) -> String {
        self.run(line).error(1, code)
    }

    pub fn agent(&self, name_and_flags: &str) -> String {
        id(&self.ok(&format!("agent register --name {name_and_flags}")))
    }

    #[track_caller]
    pub fn publish(&self, agent: &str, scope_and_flags: &str) -> Value {
        self.ok(&format!(
            "intent publish --agent {agent} --task t --summary s --scope {scope_and_flags}"
        ))
    }

    #[track_caller]
    pub fn intent(&self, agent: &str, scope_and_flags: &str) -> String {
        id(&self.publish(agent, scope_and_flags)["intent"])
    }

    #[track_caller]
    pub fn claimed(&self, agent: &str, scope_and_flags: &str) -> String {
        let intent = self.intent(agent, scope_and_flags);
        self.ok(&format!("work claim {intent} --agent {agent}"));
        intent
    }

    #[track_caller]
    pub fn changeset(&self, agent: &str, intent: &str) -> Value {
        self.ok(&format!("changeset publish --agent {agent} --intent {intent} --summary done"))
    }

    pub fn state(&self, intent: &str) -> Value {
        self.ok(&format!("intent show {intent}"))["intent"]["status"].take()
    }

    /// What a dry run would reap.
    pub fn doomed(&self) -> Vec<String> {
        column(&self.ok("work reap --dry-run")["reaped"], "intent_id")
    }

    pub fn home(&self) -> Home {
        Home::find(&self.root, |_| Ok(())).unwrap().unwrap()
    }

    /// On the real clock.
    pub fn ledger(&self) -> Ledger {
        Ledger::open(&self.home()).unwrap()
    }

    pub fn sql(&self) -> rusqlite::Connection {
        rusqlite::Connection::open(self.home().database()).unwrap()
    }

    #[track_caller]
    pub fn audit(&self) -> Value {
        self.ok("events audit")
    }
}

#[track_caller]
pub fn id(record: &Value) -> String {
    record["id"].as_str().unwrap().into()
}

#[track_caller]
pub fn column(list: &Value, field: &str) -> Vec<String> {
    list.as_array().unwrap().iter().map(|item| item[field].as_str().unwrap().into()).collect()
}

#[track_caller]
pub fn eventually(mut condition: impl FnMut() -> bool) {
    let start = Instant::now();
    while !condition() {
        assert!(start.elapsed() < Duration::from_secs(60), "it never came true");
        std::thread::sleep(Duration::from_millis(20));
    }
}
