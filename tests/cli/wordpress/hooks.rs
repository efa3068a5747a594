//! Validators, drivers and `after_merge`. A shell stands in for PHP.

use std::collections::HashMap;
use std::process::Stdio;
use std::time::Duration;

use rusqlite::Connection;

use super::diverged;
use crate::support::{Answer, Project, WORDPRESS, select};

const MERGE: &str = "merge work --into main";
const EDIT: &str = "UPDATE wp_posts SET post_title = 'Sale' WHERE ID = 1";
const FINDING: &str =
    r#"[{"plugin":"shop","object":"cart","reason":"no price list","type":"plugin-shop"}]"#;
const APPLIED: &str = r#"{"status":"applied","result":{}}"#;
const VALIDATOR: &str = "wp-content/mu-plugins/shop.forkpress-merge-validator.php";
const DRIVER: &str = "wp-content/mu-plugins/shop.forkpress-merge-driver.php";

fn hooked(validator: &str, driver: Option<&str>) -> Project {
    let project = Project::site(WORDPRESS);
    project.write(&format!("main/{VALIDATOR}"), validator);
    project.write("main/wp-content/uploads/old.txt", "old");
    driver.inspect(|driver| project.write(&format!("main/{DRIVER}"), driver));
    let project = project.init_and_branch();
    project.configure("[hooks]\nphp = 'sh'");
    project.sql("work", EDIT);
    project
}

fn wants_prices() -> String {
    format!("if [ -f wp-content/uploads/prices ]; then echo []; else echo '{FINDING}'; fi")
}

fn has_scratch(project: &Project) -> bool {
    project.path(".forkpress/candidates").read_dir().is_ok_and(|mut all| all.next().is_some())
}

/// Hands its environment to the test, and prints what the test replies.
const REMOTE: &str = r#"d=${FORKPRESS_MERGE_TARGET_ROOT%/.forkpress/*}
env >"$d/asking" && mv "$d/asking" "$d/asked"
until [ -f "$d/reply" ]; do sleep 0.01; done; cat "$d/reply"; rm "$d/reply""#;

struct Call(HashMap<String, String>);

impl Call {
    fn get(&self, name: &str) -> &str {
        self.0.get(&format!("FORKPRESS_MERGE_{name}")).map_or("", String::as_str)
    }

    fn open(&self, name: &str) -> Connection {
        Connection::open(self.get(name)).unwrap()
    }
}

fn merge_answering(project: &Project, reply: impl FnMut(&Call) -> &'static str) -> Answer {
    answering(project, MERGE, reply)
}

fn answering(
    project: &Project,
    arguments: &str,
    mut reply: impl FnMut(&Call) -> &'static str,
) -> Answer {
    let mut command = project.command(arguments);
    command.env("SECRET", "1").stdout(Stdio::piped()).stderr(Stdio::piped());
    let mut child = command.spawn().unwrap();
    while child.try_wait().unwrap().is_none() {
        std::thread::sleep(Duration::from_millis(2));
        if project.has("asked") {
            let text = project.read("asked");
            std::fs::remove_file(project.path("asked")).unwrap();
            let pairs = text.lines().filter_map(|line| line.split_once('='));
            project.write(
                "replying",
                reply(&Call(pairs.map(|(k, v)| (k.into(), v.into())).collect())),
            );
            std::fs::rename(project.path("replying"), project.path("reply")).unwrap();
        }
    }
    let output = child.wait_with_output().unwrap();
    let [stdout, stderr] =
        [output.stdout, output.stderr].map(|text| String::from_utf8(text).unwrap());
    Answer { code: output.status.code().unwrap(), stdout, stderr }
}

#[test]
fn a_validator_sees_four_scratch_sites_and_cannot_write_through_them() {
    let project = hooked(REMOTE, None);
    project.sql("main", "UPDATE wp_posts SET post_title = 'Us' WHERE ID = 2");
    project.write("work/wp-content/uploads/new.txt", "new");
    project.write("main/live.txt", "live");
    project.write("outside/shared.txt", "shared");
    std::os::unix::fs::symlink(project.path("outside"), project.path("main/linked")).unwrap();
    let mut calls = 0;
    let answer = merge_answering(&project, |call| {
        calls += 1;
        assert!(!call.0.contains_key("SECRET") && !call.0.contains_key("HOME"));
        assert_eq!([call.get("SOURCE_BRANCH"), call.get("TARGET_BRANCH")], ["work", "main"]);
        let views = [
            ("BASE", ["Hello", "About"], [false, false]),
            ("SOURCE", ["Sale", "About"], [true, false]),
            ("TARGET_BEFORE", ["Hello", "Us"], [false, true]),
            ("TARGET", ["Sale", "Us"], [true, true]),
        ];
        for (view, titles, files) in views {
            let database = call.open(&format!("{view}_DB"));
            assert_eq!(select(&database, "SELECT post_title FROM wp_posts"), titles, "{view}");
            let root = std::path::Path::new(call.get(&format!("{view}_ROOT")));
            let has =
                ["wp-content/uploads/new.txt", "live.txt"].map(|file| root.join(file).exists());
            assert_eq!(has, files, "{view}");
            database.execute_batch("DELETE FROM wp_posts").unwrap();
            std::fs::write(root.join("wp-content/uploads/old.txt"), "spoiled").unwrap();
            if files[1] {
                std::fs::write(root.join("linked/shared.txt"), "spoiled").unwrap();
            }
        }
        r#"{"status":"valid"}"#
    });
    assert_eq!((answer.data(0)["status"].as_str(), calls), (Some("completed"), 1));
    assert_eq!(project.select("main", "SELECT post_title FROM wp_posts"), ["Sale", "Us"]);
    assert_eq!(project.read("outside/shared.txt"), "shared");
    for branch in ["main", "work"] {
        assert_eq!(project.read(&format!("{branch}/wp-content/uploads/old.txt")), "old");
    }
    assert!(!has_scratch(&project));
}

#[test]
fn no_candidate_is_made_without_a_validator_and_the_sources_own_is_not_run() {
    let project = diverged("", EDIT, "");
    project.configure("[hooks]\nphp = 'sh'");
    project.write(&format!("work/{VALIDATOR}"), "exit 1");
    project.merge();
    assert!(!project.has(".forkpress/candidates"));
    project.write(&format!("work/{VALIDATOR}"), "echo []");
    project.run(MERGE).error(1, "VALIDATOR_FAILED");
}

#[test]
fn validators_are_found_in_active_plugins_and_in_the_config() {
    let project = Project::site(&format!(
        r#"{WORDPRESS} UPDATE wp_options SET option_value = 'a:2:{{i:0;s:7:"a/a.php";i:1;s:5:"b.php";}}' WHERE option_name = 'active_plugins'"#
    ));
    let places = [
        ("main/wp-content/plugins/a/", "a"),
        ("main/wp-content/plugins/b.", "b"),
        ("main/wp-content/plugins/inactive/", "inactive"),
        ("main/wp-content/mu-plugins/", "c"),
        ("main/wp-content/mu-plugins/d/", "d"),
        ("checks/", "e"),
    ];
    for (place, name) in places {
        let script = format!("echo '{}'", FINDING.replace("cart", name));
        project.write(&format!("{place}forkpress-merge-validator.php"), script);
    }
    let project = project.init_and_branch();
    project.configure("[hooks]\nphp = 'sh'\nvalidators = ['checks/forkpress-merge-validator.php']");
    project.sql(
        "work",
        "UPDATE wp_options SET option_value = 'a:0:{}' WHERE option_name = 'active_plugins'",
    );
    assert_eq!(project.conflicts(), ["plugin-shop"; 5]);
    assert!(!project.text("branch conflicts").stdout.contains("inactive"));
}

#[test]
fn a_finding_blocks_until_a_person_accepts_it() {
    let project = hooked(&wants_prices(), None);
    assert_eq!(project.conflicts(), ["plugin-shop"]);
    project.run(&format!("{MERGE} --on-conflict source")).error(3, "MERGE_CONFLICTS");
    project.run("branch merge-resolve conflict 1 --choice target").error(1, "INVALID_CHOICE");
    assert!(project.text("branch conflicts").stdout.contains("conflict 1 --choice accept"));
    assert_eq!(
        project.ok("branch merge-resolve conflict 1 --choice accept --apply")["resolved"],
        1
    );
}

#[test]
fn a_broken_validator_changes_nothing() {
    let scripts = [
        ("echo oops >&2; exit 3", "exited with 3: oops"),
        ("kill -9 $$", "killed by a signal"),
        ("sleep 60", "did not end within"),
        ("true", "printed nothing"),
        ("echo '<b>Warning</b>[]'", "other than JSON"),
        ("echo 7", "do not bear out"),
        ("echo '{}'", "do not bear out"),
        (r#"echo '{"status":"failed","reason":"no licence"}'"#, "no licence"),
        (r#"echo '{"status":"conflicts","findings":[]}'"#, "do not bear out"),
        (&format!(r#"echo '{{"status":"valid","findings":{FINDING}}}'"#), "do not bear out"),
        (r#"echo '[{"plugin":"a"}]'"#, "invalid finding"),
        (&format!("echo '{}'", FINDING.replace("plugin-shop", "shop")), "`plugin-`"),
        ("head -c 20000000 /dev/zero", "printed over"),
    ];
    let project = hooked("", None);
    for (script, complaint) in scripts {
        let timeout = if script.starts_with("sleep") { "100ms" } else { "60s" };
        project.configure(&format!("[hooks]\nphp = 'sh'\ntimeout = '{timeout}'"));
        project.write(&format!("main/{VALIDATOR}"), script);
        let before = project.state("main");
        let message = project.run(MERGE).error(1, "VALIDATOR_FAILED");
        assert!(message.contains(complaint), "{message}");
        assert_eq!(project.state("main"), before);
        assert!(!has_scratch(&project));
    }
}

#[test]
fn a_driver_that_goes_wrong_leaves_no_trace() {
    let edit = "echo 5 >wp-content/uploads/prices;";
    let endings = [
        "exit 1".into(),
        "kill -9 $$".into(),
        "sleep 60".into(),
        "echo done".into(),
        r#"echo '{"status":"applied"}'"#.into(),
        r#"echo '{"status":"validated","result":1}'"#.into(),
        format!("echo 'echo []' >{VALIDATOR}; echo '{APPLIED}'"),
        format!(
            r#"echo 'echo []' >"$FORKPRESS_MERGE_TARGET_BEFORE_ROOT/{VALIDATOR}"; echo '{APPLIED}'"#
        ),
        format!(r#"echo junk >"$FORKPRESS_MERGE_TARGET_DB"; echo '{APPLIED}'"#),
    ];
    let project = hooked(&wants_prices(), None);
    let check = |run: &dyn Fn()| {
        let before = project.state("main");
        run();
        assert_eq!(project.state("main"), before);
        for records in ["resolutions", "decisions"] {
            let audit = project.ok(&format!("branch merge-audit --records {records}"));
            assert_eq!(audit[records], serde_json::json!([]));
        }
    };
    for ending in endings {
        let timeout = if ending.starts_with("sleep") { "2s" } else { "60s" };
        project.configure(&format!("[hooks]\nphp = 'sh'\ntimeout = '{timeout}'"));
        project.write(&format!("main/{DRIVER}"), format!("{edit} {ending}"));
        check(&|| drop(project.run(MERGE).error(1, "DRIVER_FAILED")));
    }
    for script in
        [format!(r#"{edit} echo '{{"status":"failed"}}'"#), format!("touch x; echo '{APPLIED}'")]
    {
        project.write(&format!("main/{DRIVER}"), script);
        check(&|| assert_eq!(project.conflicts(), ["plugin-shop"]));
    }
    project.write(&format!("main/{DRIVER}"), format!("{edit} echo '{APPLIED}'"));
    check(&|| project.kill_at(MERGE, "before-driver-resolution"));
    check(&|| project.kill_at(MERGE, "after-driver-resolution"));
    check(&|| assert_eq!(project.ok(&format!("{MERGE} --dry-run"))["changes"]["files"], 1));
    project.merge();
    assert_eq!(project.read("main/wp-content/uploads/prices"), "5\n");
    assert!(!has_scratch(&project));
}

#[test]
fn a_drivers_rows_join_the_plan_of_a_site_that_never_holds_still() {
    let project = hooked(REMOTE, Some(REMOTE));
    let mut visits = 0;
    let answer = merge_answering(&project, |call| {
        let live = project.connect("main");
        live.busy_timeout(Duration::ZERO).unwrap();
        live.execute_batch("INSERT INTO wp_posts (post_title) VALUES ('Visit')").unwrap();
        visits += 1;
        let candidate = call.open("TARGET_DB");
        if call.get("PLUGIN") == "shop" {
            let conflict = std::fs::read_to_string(call.get("CONFLICT_JSON")).unwrap();
            let conflict: serde_json::Value = serde_json::from_str(&conflict).unwrap();
            assert_eq!(conflict["payloads"]["chosen"]["reason"], "no price list");
            assert_eq!(conflict["plugin"]["object"], call.get("PLUGIN_OBJECT"));
            assert_eq!(conflict["merge"]["target_db"], call.get("TARGET_DB"));
            assert_eq!(conflict["conflict_id"].to_string(), call.get("CONFLICT_ID"));
            let repair = "INSERT INTO wp_posts (post_title) VALUES ('Prices');
                          UPDATE wp_posts SET post_title = 'Sale!' WHERE ID = 1";
            candidate.execute_batch(repair).unwrap();
            return APPLIED;
        }
        let is_mended =
            !select(&candidate, "SELECT 1 FROM wp_posts WHERE post_title = 'Prices'").is_empty();
        if is_mended { "[]" } else { FINDING }
    });
    answer.data(0);
    let titles = || project.select("main", "SELECT post_title, count(*) FROM wp_posts GROUP BY 1");
    assert_eq!(
        (titles(), visits),
        (["About|1", "Prices|1", "Sale!|1", "Visit|6"].map(String::from).into(), 6)
    );
    assert!(project.text("branch merge-audit --records decisions").stdout.contains("mended it"));
    project.ok("branch undo");
    assert_eq!(titles(), ["About|1", "Hello|1", "Visit|6"]);
}

#[test]
fn what_the_site_writes_during_validation_is_judged_too() {
    let project = hooked(REMOTE, None);
    let answer = merge_answering(&project, |call| {
        project.sql("main", "DELETE FROM wp_posts WHERE ID = 2");
        if select(&call.open("TARGET_DB"), "SELECT ID FROM wp_posts").len() == 2 {
            "[]"
        } else {
            FINDING
        }
    });
    answer.error(3, "MERGE_CONFLICTS");
}

#[test]
fn after_merge_runs_once_the_site_has_changed_and_its_failure_is_a_warning() {
    let project = diverged("", EDIT, "");
    project.write("flush", "#!/bin/sh\necho $1 $FORKPRESS_MERGE_TARGET_BRANCH ${PWD##*/} >>../log");
    project.configure("[hooks]\nafter_merge = ['sh', '../flush', 'a;b']");
    project.ok(&format!("{MERGE} --dry-run"));
    assert!(!project.has("log"));
    project.kill_at(MERGE, "after-target-db-commit");
    project.ok("recover-crash --auto");
    project.merge();
    project.ok("branch undo");
    assert_eq!(project.read("log"), "a;b main main\n".repeat(2));
    project.configure("[hooks]\nafter_merge = ['./missing']");
    assert!(project.merge()["warnings"][0].as_str().unwrap().contains("after_merge"));
}

#[test]
fn findings_may_come_as_php_prints_them() {
    let sparse =
        r#"{"status":"conflicts","findings":{"3":{"plugin":"shop","object":7,"reason":"r"}}}"#;
    let project = hooked(&format!("echo '{sparse}'"), None);
    assert_eq!(project.run(MERGE).data(3)["conflicts"][0]["subject"], "7 of shop");
}

#[test]
fn a_validator_and_its_children_end_with_a_merge_that_is_killed() {
    // Reading a named pipe ends only once every process that has it open for writing is gone.
    let project =
        hooked(r#"exec >"${PWD%/.forkpress/*}/pipe"; sleep 600 & kill -9 $PPID; wait"#, None);
    let pipe = project.path("pipe");
    assert!(std::process::Command::new("mkfifo").arg(&pipe).status().unwrap().success());
    let (ended, has_ended) = std::sync::mpsc::channel();
    std::thread::spawn(move || ended.send(std::fs::read(pipe).unwrap()));
    assert_eq!(project.run(MERGE).code, 137);
    has_ended.recv_timeout(Duration::from_secs(60)).unwrap();
}

#[test]
fn a_target_that_keeps_taking_the_next_id_does_not_starve_a_validated_merge() {
    let project = hooked(REMOTE, None);
    let visit = "INSERT INTO log (who) VALUES ('main')";
    project.sql("main", "CREATE TABLE log (id INTEGER PRIMARY KEY, who)");
    project.sql(
        "work",
        "CREATE TABLE log (id INTEGER PRIMARY KEY, who);
         WITH RECURSIVE n (i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 50)
         INSERT INTO log (who) SELECT 'work' FROM n",
    );
    project.sql("main", visit);
    let answer = answering(&project, &format!("{MERGE} --on-conflict target"), |_| {
        project.sql("main", visit);
        "[]"
    });
    answer.data(0);
    let counts = project.select("main", "SELECT who, count(*) FROM log GROUP BY 1");
    assert_eq!(counts, ["main|3", "work|50"]);
}
