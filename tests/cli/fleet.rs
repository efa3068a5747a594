//! What a service manager and a packager ask of the binary. `test-module.sh` runs it under systemd.

use std::os::unix::net::UnixDatagram;
use std::process::Command;

use serde_json::json;

use crate::support::{Answer, Project, WORDPRESS};

const MERGE: &str = "merge work --into main";

fn edited() -> Project {
    let project = Project::branched(WORDPRESS);
    project.sql("work", "UPDATE wp_posts SET post_title = 'Edited' WHERE ID = 1");
    project.write("work/a.php", "a");
    project.write("work/b.php", "b");
    project
}

#[track_caller]
fn assert_merged(project: &Project) {
    assert_eq!(project.ok("recover-crash")["pending"], json!([]));
    assert_eq!(project.state("main"), project.state("work"));
}

#[test]
fn sigterm_lets_a_journaled_merge_finish_and_report() {
    for step in ["journal-write", "target-db-commit", "file-op", "metadata-commit", "cleanup"] {
        let project = edited();
        let answer = project.with_failpoint(MERGE, &format!("after-{step}"), "term");
        assert_eq!(answer.data(0)["status"], "completed", "{step}");
        assert_merged(&project);
    }
}

#[test]
fn sigterm_lets_recovery_and_branch_commands_finish() {
    let project = edited();
    project.kill_at(MERGE, "after-target-db-commit");
    project.with_failpoint("recover-crash --auto", "after-file-op", "term").data(0);
    assert_merged(&project);
    project.with_failpoint("branch create other", "after-branch-birth", "term").data(0);
    project.with_failpoint("branch delete other", "after-branch-delete", "term").data(0);
    Project::site(WORDPRESS).with_failpoint("init", "after-branch-birth", "term").data(0);
}

#[test]
fn a_second_sigterm_does_not_wait() {
    let project = edited();
    let answer = project.with_failpoint(MERGE, "after-target-db-commit,after-file-op", "term");
    assert_eq!(answer.code, 143);
    project.ok("recover-crash --auto");
    assert_merged(&project);
}

#[test]
fn sigterm_ends_a_command_that_has_no_journal() {
    let project = edited();
    let before = project.state("main");
    // The command waits for this lock, so nothing but the signal can end it with 143.
    let lock = std::fs::File::open(project.path(".forkpress/project.lock")).unwrap();
    lock.lock().unwrap();
    let mut merge = project.command(MERGE).spawn().unwrap();
    let pid = rustix::process::Pid::from_child(&merge);
    let threads = || std::fs::read_dir(format!("/proc/{}/task", pid.as_raw_pid())).unwrap().count();
    while threads() < 2 && merge.try_wait().unwrap().is_none() {
        std::thread::sleep(std::time::Duration::from_millis(5));
    }
    rustix::process::kill_process(pid, rustix::process::Signal::TERM).unwrap();
    assert_eq!(std::os::unix::process::ExitStatusExt::signal(&merge.wait().unwrap()), Some(15));
    assert_eq!(project.state("main"), before);
}

fn notifications(project: &Project, command: &mut Command) -> Vec<String> {
    let folder = tempfile::tempdir_in(&project.root).unwrap();
    let path = folder.path().join("notify");
    let socket = UnixDatagram::bind(&path).unwrap();
    socket.set_read_timeout(Some(std::time::Duration::from_millis(20))).unwrap();
    let mut child =
        command.env("NOTIFY_SOCKET", path).stdout(std::process::Stdio::null()).spawn().unwrap();
    let (mut buffer, mut lines) = ([0; 4096], Vec::new());
    loop {
        let has_ended = child.try_wait().unwrap().is_some();
        match socket.recv(&mut buffer) {
            Ok(size) => {
                lines.extend(str::from_utf8(&buffer[..size]).unwrap().lines().map(String::from))
            }
            Err(_) if has_ended => return lines,
            Err(_) => {}
        }
    }
}

#[test]
fn progress_extends_the_timeout_and_the_outcome_is_the_last_status() {
    let project = edited();
    let lines = notifications(&project, &mut project.command(MERGE));
    assert!(lines[0].starts_with("STATUS=Reading"), "{lines:?}");
    assert_eq!(lines[1], "EXTEND_TIMEOUT_USEC=600000000");
    let lines = notifications(&project, &mut project.command("recover-crash"));
    assert_eq!(lines, ["STATUS=Nothing is pending."]);
    let lines = notifications(&project, project.command("branch show").arg("x\nREADY=1"));
    assert_eq!(lines, [r"STATUS=`x\nREADY=1` is not a branch name"]);
}

#[test]
fn an_inherited_journal_variable_leaves_errors_on_stderr() {
    let project = edited();
    let mut command = crate::support::forkpress(&project.root);
    let answer = Answer::of(command.args(["branch", "show", "none"]).env("JOURNAL_STREAM", "8:1"));
    assert!(answer.stderr.starts_with("error: there is no branch called none"), "{answer:?}");
}

#[test]
fn config_install_replaces_only_with_a_config_that_fits_the_site() {
    let project = edited();
    project.configure("broken [");
    for refused in ["band_sise = 10", "database = 'elsewhere.sqlite'"] {
        project.write("new.toml", refused);
        project.run("config install new.toml").error(1, "INVALID_CONFIG");
    }
    project.write("new.toml", "band_size = 500");
    assert_eq!(project.ok("config install new.toml")["changed"], true);
    assert_eq!(project.ok("config install new.toml")["changed"], false);
    assert_eq!(project.ok("config check")["config"]["band_size"], 500);
    assert_eq!(project.read(".forkpress/config.toml.previous"), "broken [");
}

#[test]
fn config_install_reaches_a_plain_repository() {
    let project = Project::site(WORDPRESS);
    project.write("new.toml", "[ledger]\nstale_after = '5min'");
    project.run("config install new.toml").error(1, "NOT_INITIALIZED");
    git2::Repository::init(&project.root).unwrap();
    project.ok("config install new.toml");
    assert_eq!(project.ok("work reap")["stale_seconds"], 300);
}

#[test]
fn every_command_has_a_manual_page() {
    let project = Project::site(WORDPRESS);
    project.ok("man-pages man/man1");
    assert!(project.read("man/man1/forkpress.1").contains(r"forkpress\-branch(1)"));
    assert!(project.read("man/man1/forkpress-work-reap.1").contains(r"\-\-wake\-grace"));
    assert!(!project.has("man/man1/forkpress-help.1"));
}
