//! A throwaway site project.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::process::Command;

use rusqlite::Connection;
use serde_json::Value;
use tempfile::TempDir;

use super::{Answer, DATABASE, SiteState, forkpress, select};

/// The parts of WordPress's schema that the rules read, with a little content.
pub const WORDPRESS: &str = include_str!("wordpress.sql");

pub struct Project {
    pub root: PathBuf,
    _folder: TempDir,
}

impl Project {
    /// An empty folder in `parent`.
    pub fn empty_in(parent: &std::path::Path) -> Self {
        let folder = tempfile::tempdir_in(parent).unwrap();
        Self { root: folder.path().canonicalize().unwrap(), _folder: folder }
    }

    /// A site in `main`, in WAL mode unless `sql` says otherwise, that is not a project yet.
    pub fn site(sql: &str) -> Self {
        let project = Self::empty_in(&std::env::temp_dir());
        project.write("main/index.php", "<?php\n");
        project.write("main/wp-content/database/.htaccess", "Require all denied\n");
        project.sql("main", &format!("PRAGMA journal_mode = WAL; {sql}"));
        project
    }

    /// A project with `main` and a branch `work`.
    pub fn branched(sql: &str) -> Self {
        Self::site(sql).init_and_branch()
    }

    pub fn init_and_branch(self) -> Self {
        self.ok("init");
        self.ok("branch create work");
        self
    }

    /// The arguments are split at spaces, and `--json` is added.
    pub fn command(&self, arguments: &str) -> Command {
        let mut command = forkpress(&self.root);
        command.arg("--json").args(arguments.split_whitespace());
        command
    }

    pub fn run(&self, arguments: &str) -> Answer {
        Answer::of(&mut self.command(arguments))
    }

    #[track_caller]
    pub fn ok(&self, arguments: &str) -> Value {
        self.run(arguments).data(0)
    }

    /// What a person would see.
    pub fn text(&self, arguments: &str) -> Answer {
        Answer::of(forkpress(&self.root).args(arguments.split_whitespace()))
    }

    pub fn with_failpoint(&self, arguments: &str, failpoint: &str, action: &str) -> Answer {
        let mut command = self.command(arguments);
        Answer::of(
            command
                .env("FORKPRESS_TEST_FAILPOINT", failpoint)
                .env("FORKPRESS_TEST_FAILPOINT_ACTION", action),
        )
    }

    #[track_caller]
    pub fn kill_at(&self, arguments: &str, failpoint: &str) {
        let answer = self.with_failpoint(arguments, failpoint, "kill");
        assert_eq!(answer.code, 137, "{failpoint} was not reached: {answer:#?}");
    }

    /// Merges `work` into `main`.
    #[track_caller]
    pub fn merge(&self) -> Value {
        self.ok("merge work --into main")
    }

    /// The types of the conflicts of merging `work` into `main`, which a dry run must find too,
    /// and which must leave `main` as it was.
    #[track_caller]
    pub fn conflicts(&self) -> Vec<String> {
        let before = self.state("main");
        let types = ["merge work --into main --dry-run", "merge work --into main"].map(|command| {
            let conflicts = self.run(command).data(3)["conflicts"].take();
            conflicts
                .as_array()
                .unwrap()
                .iter()
                .map(|conflict| {
                    (
                        conflict["id"].as_i64().unwrap(),
                        conflict["type"].as_str().unwrap().to_owned(),
                    )
                })
                .collect::<Vec<_>>()
        });
        assert_eq!(types[0], types[1]);
        assert_eq!(self.state("main"), before);
        types[1].iter().map(|(_, kind)| kind.clone()).collect()
    }

    /// Merges `work` into `main` with `choice` recorded for each open conflict.
    #[track_caller]
    pub fn merge_choosing(&self, choice: &str) -> Value {
        for conflict in self.ok("branch conflicts")["conflicts"].as_array().unwrap() {
            self.ok(&format!("branch merge-resolve conflict {} --choice {choice}", conflict["id"]));
        }
        self.merge()
    }

    /// Runs a merge or an undo with `--on-conflict`, and answers what that leaves open the same way.
    #[allow(dead_code, reason = "only the random histories use it")]
    pub fn run_choosing(&self, command: &str, side: &str) -> Answer {
        let command = format!("{command} --on-conflict {side}");
        for _ in 0..5 {
            let answer = self.run(&command);
            if answer.code != 3 {
                return answer;
            }
            for id in answer.data(3)["conflicts"].as_array().unwrap().iter().map(|it| &it["id"]) {
                self.ok(&format!("branch merge-resolve conflict {id} --choice {side}"));
            }
        }
        self.run(&command)
    }

    pub fn connect(&self, branch: &str) -> Connection {
        Connection::open(self.root.join(branch).join(DATABASE)).unwrap()
    }

    #[track_caller]
    pub fn sql(&self, branch: &str, sql: &str) {
        self.connect(branch).execute_batch(sql).unwrap();
    }

    #[track_caller]
    pub fn select(&self, branch: &str, sql: &str) -> Vec<String> {
        select(&self.connect(branch), sql)
    }

    pub fn state(&self, branch: &str) -> SiteState {
        SiteState::of(&self.root.join(branch))
    }

    pub fn path(&self, path: &str) -> PathBuf {
        self.root.join(path)
    }

    pub fn write(&self, path: &str, bytes: impl AsRef<[u8]>) {
        fs::create_dir_all(self.path(path).parent().unwrap()).unwrap();
        fs::write(self.path(path), bytes).unwrap();
    }

    #[track_caller]
    pub fn read(&self, path: &str) -> String {
        fs::read_to_string(self.path(path)).unwrap()
    }

    pub fn has(&self, path: &str) -> bool {
        self.path(path).symlink_metadata().is_ok()
    }

    /// The size of everything in `.forkpress`, but for the kept files that are still in a site.
    pub fn stored_bytes(&self) -> u64 {
        let state = self.path(".forkpress");
        let size = |path| {
            let file = state.join(path);
            let metadata = file.metadata().unwrap();
            let is_shared = file.starts_with(state.join("kept")) && metadata.nlink() > 1;
            (metadata.is_file() && !is_shared).then_some(metadata.len())
        };
        super::files(&state).into_keys().filter_map(size).sum()
    }

    pub fn configure(&self, toml: &str) {
        self.write(".forkpress/config.toml", toml);
    }
}
