//! The commands' own behaviour: their output, their guards, and bad input.

use std::os::unix::fs::PermissionsExt;

use serde_json::json;

use crate::support::{Answer, DATABASE, Project, WORDPRESS, files, forkpress};

#[test]
fn conflicts_are_shown_with_their_values_and_commands() {
    let project = Project::branched(WORDPRESS);
    project.configure("band_size = 50");
    project
        .sql("work", "UPDATE wp_posts SET post_title = 'Theirs' || char(27) || '[2J' WHERE ID = 2");
    project.sql("main", "UPDATE wp_posts SET post_title = 'Ours' WHERE ID = 2");
    assert_eq!(project.conflicts(), ["cell-conflict"]);
    let shown = project.text("branch conflicts").stdout;
    for part in [
        "page \"Ours\" (2)",
        "base  About",
        "work  Theirs\\u{1b}[2J",
        "main  Ours",
        "merge-resolve conflict 1 --choice source",
    ] {
        assert!(shown.contains(part), "{shown}");
    }
    assert!(!shown.contains('\x1b'));
}

#[test]
fn a_choice_is_remembered_until_a_value_moves() {
    let project = Project::branched(WORDPRESS);
    let retitle = |branch, title| {
        project.sql(branch, &format!("UPDATE wp_posts SET post_title = '{title}' WHERE ID = 2"))
    };
    retitle("work", "w");
    retitle("main", "m");
    project.conflicts();
    project.ok("branch merge-resolve conflict 1 --choice source --note why");
    retitle("main", "moved");
    let conflict = project.run("merge work --into main").data(3)["conflicts"][0].take();
    assert_eq!((&conflict["id"], &conflict["key"]), (&json!(2), &json!("row:wp_posts:2")));
    project.run("branch merge-resolve conflict 2 --choice both").error(1, "INVALID_CHOICE");
    project.write("value", "by hand");
    project.ok("branch merge-resolve conflict 2 --value-file value --apply");
    assert_eq!(project.select("main", "SELECT post_title FROM wp_posts WHERE ID = 2"), ["by hand"]);
    let audit = |records: &str| {
        project.ok(&format!("branch merge-audit --records {records}"))[records].take()
    };
    let statuses: Vec<_> =
        audit("runs").as_array().unwrap().iter().map(|run| run["status"].clone()).collect();
    assert_eq!(statuses, ["completed", "conflicts", "conflicts"]);
    assert_eq!(
        (&audit("resolutions")[0]["note"], &audit("decisions")[0]["rule"]),
        (&json!("why"), &json!("choice"))
    );
    assert_eq!(project.ok("branch conflicts")["conflicts"], json!([]));
}

#[test]
fn looking_changes_nothing() {
    let project = Project::branched(WORDPRESS);
    project.sql("work", "INSERT INTO wp_posts (post_title) VALUES ('New')");
    project.write("work/wp-content/plugins/shop/shop.php", "<?php");
    let stored = files(&project.path(".forkpress"));
    let merge = project.ok("merge work --into main --dry-run");
    assert_eq!(
        (&merge["run"], &merge["status"], &merge["changes"]["rows"]),
        (&json!(null), &json!("dry_run"), &json!(1))
    );
    let diff = project.text("branch diff work").stdout;
    assert!(
        diff.contains("added   post \"New\" (10101)") && diff.contains("added   plugin shop"),
        "{diff}"
    );
    assert_eq!(
        project.ok("branch show work")["database"],
        project.path("work").join(DATABASE).to_str().unwrap()
    );
    for command in [
        "status",
        "branch list",
        "branch history",
        "branch diff main work --stat",
        "gc --dry-run",
        "config check",
    ] {
        project.ok(command);
    }
    let mut now = files(&project.path(".forkpress"));
    now.retain(|path, _| path.extension() != Some("lock".as_ref()) || stored.contains_key(path));
    assert!(now == stored);
}

#[test]
fn a_copied_project_is_found_from_inside_and_stands_alone() {
    let (project, copy) = (Project::branched(WORDPRESS), tempfile::tempdir().unwrap());
    assert_eq!(project.path(".forkpress").metadata().unwrap().permissions().mode() & 0o777, 0o700);
    project.write("work/new", "new");
    assert!(
        std::process::Command::new("cp")
            .arg("-a")
            .arg(project.path("."))
            .arg(copy.path())
            .status()
            .unwrap()
            .success()
    );
    let mut command = forkpress(&project.root);
    command
        .arg("-C")
        .arg(copy.path().join("work/wp-content"))
        .args(["--format", "json", "merge", "work", "--into", "main"]);
    Answer::of(&mut command).data(0);
    assert!(copy.path().join("main/new").exists() && !project.has("main/new"));
}

#[test]
fn usage_errors_exit_2_and_speak_json() {
    let project = Project::branched(WORDPRESS);
    for command in [
        "frobnicate",
        "merge",
        "merge work --into main --on-conflict mine",
        "merge work --into WORK",
        "recover-crash --auto --finish",
    ] {
        project.run(command).error(2, "USAGE");
    }
    for name in ["../x", "a/b", ".forkpress", "é", &"x".repeat(64)] {
        project.run(&format!("branch create {name}")).error(2, "INVALID_BRANCH_NAME");
    }
    project.with_failpoint("status", "before-lunch", "kill").error(2, "USAGE");
    project.run("branch create Work").error(1, "ALREADY_EXISTS");
    project.write("taken/file", "");
    project.run("branch create taken").error(1, "ALREADY_EXISTS");
    project.run("merge nothing --into main").error(1, "NOT_FOUND");
    project.run("init").error(1, "ALREADY_EXISTS");
    Project::site("").run("branch list").error(1, "NOT_INITIALIZED");
    assert!(project.text("completions bash").stdout.contains("recover-crash"));
}

#[test]
fn a_bad_database_is_named_and_nothing_changes() {
    type Spoil = fn(&mut Vec<u8>);
    let cases: [(&str, Spoil); 5] = [
        ("NOT_A_DATABASE", |bytes| bytes.clear()),
        ("NOT_A_DATABASE", |bytes| *bytes = b"-- a MySQL dump\n".repeat(500)),
        ("CORRUPT_DATABASE", |bytes| bytes.truncate(3 * 4096)),
        ("CORRUPT_DATABASE", |bytes| bytes[4096..2 * 4096].fill(0xff)),
        ("CORRUPT_DATABASE", |bytes| bytes[4096 + 8..4096 + 12].fill(0xff)),
    ];
    for (code, spoil) in cases {
        for (spoilt, other) in [("work", "main"), ("main", "work")] {
            let project = Project::branched(WORDPRESS);
            project.write("work/new", "");
            let (path, before) = (project.path(spoilt).join(DATABASE), project.state(other));
            let mut bytes = std::fs::read(&path).unwrap();
            spoil(&mut bytes);
            std::fs::write(&path, &bytes).unwrap();
            // Damage in a database also marks its branch as dirty.
            let exit = if code == "CORRUPT_DATABASE" { 5 } else { 1 };
            let message = project.run("merge work --into main").error(exit, code);
            assert!(message.contains(&format!("{spoilt}/{DATABASE}")), "{message}");
            assert!(
                project.state(other) == before
                    && !project.has("main/new")
                    && std::fs::read(&path).unwrap() == bytes
            );

            let fresh = tempfile::tempdir().unwrap();
            Answer::of(
                forkpress(fresh.path())
                    .args(["--json", "init", "--from"])
                    .arg(project.path(spoilt)),
            )
            .error(1, code);
            assert_eq!(fresh.path().read_dir().unwrap().count(), 0);
        }
    }
}

#[test]
fn a_missing_database_is_not_a_deletion_and_a_locked_one_times_out() {
    let project = Project::branched(WORDPRESS);
    project.configure("lock_timeout = '50ms'");
    project.write("work/new", "");
    let holder = project.connect("main");
    holder.execute_batch("BEGIN IMMEDIATE").unwrap();
    project.run("merge work --into main").error(6, "LOCKED");
    drop(holder);
    project.remove(&format!("work/{DATABASE}"));
    project.run("merge work --into main").error(1, "DATABASE_MISSING");
    assert!(!project.has("main/new") && !project.has(&format!("work/{DATABASE}")));
    project.ok("recover-crash");
}

#[test]
fn a_restored_backup_or_a_gutted_source_needs_force() {
    let project = Project::branched(
        "CREATE TABLE t (a); WITH RECURSIVE n (i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 1500) INSERT INTO t SELECT i FROM n",
    );
    let backup = std::fs::read(project.path("work").join(DATABASE)).unwrap();
    project.sql("main", "INSERT INTO t VALUES ('later')");
    project.ok("merge main --into work");
    project.write(&format!("work/{DATABASE}"), backup);
    project.run("merge work --into main").error(1, "DATABASE_BEHIND");
    for command in ["branch create copy --from work", "branch undo work"] {
        project.run(command).error(1, "DATABASE_BEHIND");
    }
    project.ok("branch reset work --from main --force");

    project.sql("work", "DELETE FROM t WHERE rowid > 10");
    project.run("merge work --into main").error(1, "MASS_DELETION");
    project.ok("merge work --into main --force");
    (0..1001).for_each(|number| project.write(&format!("main/wp-content/uploads/{number}"), ""));
    project.ok("branch create gutted");
    project.remove("gutted/wp-content/uploads");
    project.run("merge gutted --into main").error(1, "MASS_DELETION");
}

#[test]
fn the_config_is_checked_and_read_as_people_save_it() {
    let project = Project::branched(WORDPRESS);
    project.configure("\u{feff}# saved on Windows\r\nband_size = 50\r\n");
    assert_eq!(project.ok("config check")["config"]["band_size"], 50);
    for (config, named) in [
        ("\nbandsize = 5", "line 2: unknown field `bandsize`"),
        ("database = '../x'", "`database`"),
        ("retention = 30", "\"30d\""),
        ("Band_Size = 50", "`band_size`"),
        ("database = “a.db”", "curly quotes"),
        ("band_size\u{a0}= 50", "no-break space"),
        (r#"database = "data\site.db""#, "in place of each backslash"),
        (r#"database = "data\new.db""#, "read as an escape"),
        (r"database = 'C:\site.db'", "not a path inside"),
        ("#\0 \0u\0t\0f\0-\x001\x006\0", "not UTF-8"),
    ] {
        project.configure(config);
        let answer = project.run("branch list");
        let hint = answer.envelope(1)["error"]["hint"].take();
        let words = answer.error(1, "INVALID_CONFIG") + hint.as_str().unwrap();
        assert!(words.contains(named), "{words}");
    }
    project.configure(r"environment.files = ['wp-content\keys.php']");
    project.write("work/wp-content/keys.php", "private");
    assert_eq!(project.merge()["status"], "up_to_date");
}

#[test]
fn a_newer_format_is_refused_by_name() {
    let refused = |project: &Project, name: &str| {
        project.write("work/new", "");
        let message = project.run("merge work --into main").error(1, "UNSUPPORTED_FORMAT");
        assert!(message.contains(name) && !project.has("main/new"), "{message}");
    };
    let project = Project::branched(WORDPRESS);
    project.configure("format = 2\nnovelty = true");
    refused(&project, "config");

    let project = Project::branched(WORDPRESS);
    rusqlite::Connection::open(project.path(".forkpress/metadata.sqlite"))
        .unwrap()
        .pragma_update(None, "user_version", 99)
        .unwrap();
    refused(&project, "metadata.sqlite");

    let project = Project::branched(WORDPRESS);
    project.write(".forkpress/operations/9/journal.json", r#"{"format": 99}"#);
    refused(&project, "journal.json");

    let project = Project::branched(WORDPRESS);
    for path in files(&project.path(".forkpress/snapshots"))
        .into_keys()
        .filter(|path| path.extension() == Some("layer".as_ref()))
    {
        project.write(&format!(".forkpress/snapshots/{}", path.display()), b"fplayer\x02");
    }
    refused(&project, ".layer");
}

#[test]
fn init_takes_another_database_path_and_refuses_a_docroot() {
    let site = Project::site(WORDPRESS);
    Answer::of(forkpress(&site.path("main")).args(["--json", "init", "--from", "."]))
        .error(1, "INSIDE_DOCROOT");
    std::fs::rename(site.path("main").join(DATABASE), site.path("main/site.db")).unwrap();
    site.run("init").error(1, "DATABASE_MISSING");
    site.ok("init --database site.db");
    site.ok("branch create work");
    assert!(site.has("work/site.db"));
}

#[test]
fn the_demo_runs_to_its_end_and_spares_a_folder_in_use() {
    let project = Project::site("");
    project.run("demo main").error(1, "ALREADY_EXISTS");
    let shown = project.text("demo playground");
    assert_eq!(shown.code, 0, "{shown:#?}");
    assert!(
        shown.stdout.contains("We open at 7. We bake bread and cakes.")
            && !shown.stdout.contains('\x1b')
    );
}

#[test]
fn first_mistakes_are_told_the_way() {
    let project = Project::empty_in(&std::env::temp_dir());
    assert!(project.text("reset").stderr.contains("'branch reset'"));
    project.write("main/wp-load.php", "<?php");
    assert!(project.text("init").stderr.contains("--database PATH"));
}

#[test]
fn the_short_forms_are_the_same_commands() {
    let project = Project::branched(WORDPRESS);
    project.write("work/new", "");
    assert_eq!(project.ok("diff work")["files"][0]["path"], "new");
    assert_eq!(project.ok("diff work --stat"), project.ok("branch diff work --stat"));
    project.merge();
    assert_eq!(project.ok("undo --dry-run"), project.ok("branch undo --dry-run"));
    project.ok("undo");
    assert!(!project.has("main/new"));
    assert_eq!(project.ok("log main --limit 2"), project.ok("branch history main --limit 2"));
}
