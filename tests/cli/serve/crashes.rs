//! Real pushes to a server that fails or is killed at each step.

use super::client::{Checkout, Server};
use crate::support::{Project, SiteState, WORDPRESS};

const CREATE: &str = "HEAD:refs/heads/one";
const UPDATE: &str = "HEAD:work";
const DELETE: &str = ":old";
const ALL: &str = "HEAD:refs/heads/one HEAD:refs/heads/two HEAD:work :old";

/// Those that every push passes once it is recorded.
const AFTERWARDS: [&str; 7] = [
    "after-metadata-commit",
    "before-git-ref-update",
    "after-git-ref-update",
    "before-branch-list-update",
    "after-branch-list-update",
    "before-cleanup",
    "after-cleanup",
];

struct Scene {
    project: Project,
    clone: Checkout,
    refspecs: &'static str,
    commit: String,
    before: SiteState,
}

impl Scene {
    fn new(refspecs: &'static str) -> Self {
        let project = Project::branched(WORDPRESS);
        project.ok("branch create old");
        let clone = Server::start(&project).checkout();
        let commit = clone.write("wordpress/index.php", "new").write("wordpress/p/a", "a").commit();
        Self { before: project.state("work"), project, clone, refspecs, commit }
    }

    fn push(&self, server: &Server) -> bool {
        self.clone.follow(server);
        self.clone.attempt(&format!("push origin {}", self.refspecs)).code == 0
    }

    #[track_caller]
    fn kill_at(&self, failpoint: &str) {
        let server = Server::with_failpoint(&self.project, failpoint, "kill");
        assert!(!self.push(&server), "{failpoint} was not reached");
        server.assert_killed();
    }

    /// The folders, the list, the metadata and the refs all have the whole push, or none of it.
    #[track_caller]
    fn assert_pushed(&self, server: &Server, is_pushed: bool, at: &str) {
        let Self { project, clone, .. } = self;
        clone.follow(server);
        let (refs, mut names) = (clone.git("ls-remote --heads origin"), Vec::new());
        for name in ["main", "old", "one", "two", "work"] {
            let is_changed = is_pushed && self.refspecs.contains(name);
            let exists = match name {
                "old" => !is_changed,
                "one" | "two" => is_changed,
                _ => true,
            };
            assert_eq!((project.has(name), refs.contains(name)), (exists, exists), "{name} {at}");
            names.extend(exists.then(|| format!("{name}\n")));
            if exists && is_changed {
                assert!(
                    refs.contains(&format!("{}\trefs/heads/{name}", self.commit)),
                    "{name} {at}"
                );
                assert_eq!(
                    ["index.php", "p/a"].map(|path| project.read(&format!("{name}/{path}"))),
                    ["new", "a"]
                );
                assert_eq!(project.state(name).rows, self.before.rows, "{name} {at}");
            } else if exists {
                assert_eq!(project.state(name), self.before, "{name} {at}");
            }
        }
        assert_eq!(project.read(".forkpress/branches.txt"), names.concat(), "{at}");
        assert_eq!(project.ok("branch list")["branches"].as_array().unwrap().len(), names.len());
        assert_eq!(project.path(".forkpress/operations").read_dir().unwrap().count(), 0, "{at}");
    }

    /// After a restart the push is whole or absent, a retry works, and its branches can be merged.
    #[track_caller]
    fn restart(&self, is_pushed: bool, at: &str) {
        let (project, server) = (&self.project, Server::start(&self.project));
        self.assert_pushed(&server, is_pushed, at);
        if !is_pushed {
            assert!(self.push(&server), "{at}");
            self.assert_pushed(&server, true, at);
        }
        let mut posts = 2;
        for name in ["one", "two", "work"].into_iter().filter(|name| self.refspecs.contains(name)) {
            project.sql(name, "INSERT INTO wp_posts (post_title) VALUES ('New')");
            project.ok(&format!("merge {name} --into main"));
            assert_eq!(project.read("main/p/a"), "a");
            posts += 1;
        }
        assert_eq!(project.select("main", "SELECT count(*) FROM wp_posts"), [posts.to_string()]);
        assert_eq!(project.ok("integrity check --full")["findings"], serde_json::json!([]), "{at}");
    }
}

fn kill_at_each(refspecs: &'static str, undone: &[&str], done: &[&str]) {
    for (failpoints, is_pushed) in [(undone, false), (done, true)] {
        for failpoint in failpoints {
            let scene = Scene::new(refspecs);
            scene.kill_at(failpoint);
            scene.restart(is_pushed, failpoint);
        }
    }
}

#[test]
fn killed_while_creating() {
    let undone =
        ["after-file-op", "before-journal-write", "after-journal-write", "before-branch-birth"];
    let done = ["after-branch-birth", "before-branch-publish", "after-branch-publish"];
    kill_at_each(CREATE, &undone, &[&done[..], &AFTERWARDS].concat());
}

#[test]
fn killed_while_updating() {
    let undone =
        ["before-branch-update", "after-file-op", "after-file-op@2", "after-branch-update"];
    kill_at_each(UPDATE, &undone, &AFTERWARDS);
}

#[test]
fn killed_while_deleting() {
    kill_at_each(DELETE, &["before-branch-delete", "after-branch-delete"], &AFTERWARDS);
}

#[test]
fn several_refs_stay_together_when_killed() {
    let undone = ["after-journal-write@2", "after-branch-update", "before-metadata-commit"];
    kill_at_each(
        ALL,
        &undone,
        &["after-metadata-commit", "after-branch-publish", "after-cleanup@3"],
    );
}

#[test]
fn several_refs_stay_together_after_an_error() {
    for (failpoint, is_pushed) in [
        ("after-journal-write@3", false),
        ("before-branch-birth@2", false),
        ("after-branch-delete", false),
        ("before-metadata-commit", false),
        ("before-branch-publish@2", true),
        ("after-branch-list-update", true),
    ] {
        let scene = Scene::new(ALL);
        let server = Server::with_failpoint(&scene.project, failpoint, "error");
        assert_eq!(scene.push(&server), is_pushed, "{failpoint}");
        scene.assert_pushed(&server, is_pushed, failpoint);
        drop(server);
        scene.restart(is_pushed, failpoint);
    }
}

#[test]
fn recover_crash_settles_a_push_as_one_even_if_killed_itself() {
    let back = "--restore-target-db --restore-files";
    for (crash, first, second, is_pushed) in [
        ("after-branch-update", "--finish", back, true),
        ("after-branch-update", back, "--finish", false),
        ("after-journal-write@3", "--finish", "--finish", false),
    ] {
        let scene = Scene::new(ALL);
        scene.kill_at(crash);
        let pending = scene.project.run("recover-crash").data(4)["pending"].take();
        scene.project.run("merge work --into main").error(4, "RECOVERY_PENDING");
        let command = format!("recover-crash --run {} {first}", pending[1]["run"]);
        scene.project.kill_at(&command, "after-crash-recovery-restore@2");
        scene.project.ok(&format!("recover-crash {second}"));
        scene.restart(is_pushed, first);
    }
}

#[test]
fn gc_prunes_the_mirror_and_survives_a_kill_at_each_object() {
    let scene = Scene::new(UPDATE);
    let (project, clone, server) = (&scene.project, &scene.clone, Server::start(&scene.project));
    assert!(scene.push(&server));
    clone.write("wordpress/gone", "soon unreachable").commit();
    clone.git("push -q origin HEAD:gone");
    clone.git("push -q origin :gone");
    let blob = clone.git("rev-parse HEAD:wordpress/gone");
    let in_mirror = |command: &str| {
        clone.attempt(&format!(
            "--git-dir {} {command}",
            project.path(".forkpress/site.git").display()
        ))
    };
    project.ok("gc --dry-run");
    assert_eq!(in_mirror(&format!("cat-file -e {blob}")).code, 0);
    let mut kills = 0;
    while project.with_failpoint("gc", "after-prune@2", "kill").code == 137 {
        assert_eq!(server.checkout().remote("work"), scene.commit);
        kills += 1;
        if in_mirror("count-objects").stdout.starts_with("0 ") {
            break;
        }
    }
    assert!(kills >= 4);
    project.ok("gc");
    assert_ne!(in_mirror(&format!("cat-file -e {blob}")).code, 0);
    let check = in_mirror("fsck --strict --unreachable");
    assert_eq!((check.code, &*check.stdout), (0, ""));
    clone.git("push -q origin HEAD:gone");
    assert_eq!(project.read("gone/gone"), "soon unreachable");
}
