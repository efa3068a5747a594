//! What belongs to one copy of a site stays there. Nothing here needs PHP.

use std::fs;
use std::os::unix::fs::MetadataExt;

use rusqlite::Connection;
use serde_json::json;

use super::diverged;
use crate::support::{Project, WORDPRESS, select};

const MERGE: &str = "merge work --into main";

fn set_option(value: &str) -> String {
    format!("INSERT INTO wp_options (option_name, option_value) VALUES ('probe', '{value}')")
}

fn option(project: &Project, branch: &str) -> String {
    let select = "SELECT option_value FROM wp_options WHERE option_name = 'probe'";
    project.connect(branch).query_row(select, [], |row| row.get(0)).unwrap()
}

#[test]
fn settings_drop_ins_and_caches_are_never_merged() {
    let own = [
        ".env",
        "app/.env.production",
        "app/wp-config.php",
        "wp-config-local.php",
        "wp-content/object-cache.php",
        "wp-content/database/db-path.txt",
        "keys.local",
        "logs/a/today.log",
    ];
    let project = diverged("", "", "");
    project.configure("[environment]\nfiles = ['keys*', 'logs/*.log']");
    for file in own {
        project.write(&format!("main/{file}"), "live");
        project.write(&format!("work/{file}"), "test");
    }
    project.write("work/wp-config-sample.php", "sample");
    project.write("work/wp-content/cache/a.html", "test");
    project.write("main/wp-content/cache/pages/a.html", "old page");
    project.write("main/wp-content/cache/.htaccess", "rules");
    project.merge();
    assert_eq!(own.map(|file| project.read(&format!("main/{file}"))), ["live"; 8]);
    assert_eq!(project.read("main/wp-config-sample.php"), "sample");
    let cached = ["a.html", "pages/a.html", ".htaccess"];
    assert_eq!(
        cached.map(|it| project.has(&format!("main/wp-content/cache/{it}"))),
        [false, false, true]
    );
}

#[test]
fn a_previews_address_is_replaced_in_every_spelling() {
    let spellings = [
        ("//work.wp.localhost:18080/a", "//site.example/a"),
        ("work.wp.localhost:18080", "site.example"),
        ("cookies for work.wp.localhost.", "cookies for site.example."),
        ("to=http%3A%2F%2Fwork.wp.localhost%3A81%2Fa", "to=https%3A%2F%2Fsite.example%2Fa"),
        (
            "to%3Dhttp%253A%252F%252Fwork.wp.localhost%253A81",
            "to%3Dhttps%253A%252F%252Fsite.example",
        ),
        (r#"{"a":"x\nwork.wp.localhost:81"}"#, r#"{"a":"x\nsite.example"}"#),
        (r#"a:1:{i:0;s:17:"work.wp.localhost";}"#, r#"a:1:{i:0;s:12:"site.example";}"#),
        ("my-wp.localhost", "my-wp.localhost"),
    ];
    for (stored, merged) in spellings {
        let project = diverged("", &set_option(stored), "");
        project.merge();
        assert_eq!(option(&project, "main"), merged);
    }
}

#[test]
fn a_branchs_folder_becomes_the_targets() {
    let project = diverged("", "", "");
    project.ok("branch create other");
    let spelled = |branch: &str| {
        let path = format!("{}/{branch}/geo.dat", project.root.display());
        let unrelated = format!("{}/work-notes", project.root.display());
        let text = format!("{} {} {unrelated}", path.replace('/', r"\/"), path.replace('/', "%2F"));
        format!(r#"a:2:{{i:0;s:{}:"{path}";i:1;s:{}:"{text}";}}"#, path.len(), text.len())
    };
    project.sql("work", &set_option(&spelled("work")));
    project.write("work/wp-content/plugins/geo/settings.php", spelled("work"));
    for (source, target) in [("work", "other"), ("other", "main")] {
        project.ok(&format!("merge {source} --into {target}"));
        assert_eq!(option(&project, target), spelled(target));
        assert_eq!(
            project.read(&format!("{target}/wp-content/plugins/geo/settings.php")),
            spelled(target)
        );
    }
    project.merge();
    assert_eq!(option(&project, "main"), spelled("main"));
}

#[test]
fn a_plugins_own_database_is_replaced_only_when_asked_and_closed() {
    const FILE: &str = "wp-content/plugin.sqlite";
    for mode in ["wal", "delete"] {
        let project = Project::site(WORDPRESS);
        let open =
            |branch: &str| Connection::open(project.path(&format!("{branch}/{FILE}"))).unwrap();
        open("main")
            .execute_batch(&format!("PRAGMA journal_mode = {mode}; CREATE TABLE t (v)"))
            .unwrap();
        project.ok("init");
        project.ok("branch create work");
        open("work").execute_batch("INSERT INTO t VALUES ('work')").unwrap();
        let live = open("main");
        assert!(select(&live, "SELECT v FROM t").is_empty());
        let conflicts = project.run(MERGE).data(3)["conflicts"].take();
        assert_eq!(conflicts[0]["type"], "database-file");
        let take = format!("{MERGE} --on-conflict source");
        project.run(&take).error(1, "FILE_IN_USE");
        drop(live);
        project.ok(&take);
        assert_eq!(select(&open("main"), "SELECT v FROM t"), ["work"]);
    }
}

#[test]
fn a_database_that_its_plugin_moved_on_one_side_is_followed() {
    for side in ["main", "work"] {
        let project = diverged("", &set_option("merged"), "");
        let folder = format!("{side}/wp-content/database");
        let moved = project.path(&format!("{folder}/.ht.0a1b/.ht.sqlite"));
        project.write(&format!("{folder}/.ht.0a1b/index.php"), "");
        project.write(
            &format!("{folder}/db-path.php"),
            "<?php return __DIR__ . '/.ht.0a1b/.ht.sqlite';",
        );
        fs::rename(project.path(&format!("{folder}/.ht.sqlite")), &moved).unwrap();
        assert_eq!(project.merge()["changes"], json!({"rows": 1, "schema": 0, "files": 0}));
        assert_eq!(project.ok(&format!("branch show {side}"))["database"], json!(moved));
        assert_eq!(project.ok("integrity repair")["repairs"], json!([]));
        assert!(!project.has(&format!("{folder}/.ht.sqlite")));
    }
}

#[test]
fn init_live_links_to_the_site_and_leaves_no_link_if_it_fails() {
    let (site, project) = (Project::site(WORDPRESS), Project::empty_in(&std::env::temp_dir()));
    let init = format!("init --live {}", site.path("main").display());
    project.with_failpoint(&init, "before-journal-write", "error").error(1, "FAILPOINT");
    assert_eq!(project.root.read_dir().unwrap().count(), 0);
    project.kill_at(&init, "before-journal-write");
    project.ok(&init);
    project.ok("branch create work");
    project.sql("work", &set_option("live"));
    project.merge();
    assert_eq!(option(&site, "main"), "live");
}

#[test]
fn validators_get_media_without_its_bytes_and_drivers_with_them() {
    const HOOKS: &str = "main/wp-content/mu-plugins/forkpress-merge";
    let (project, picture) = (Project::site(WORDPRESS), vec![7; 1 << 20]);
    project.write("main/wp-content/uploads/a.jpg", &picture);
    let validator = r#"cd wp-content/uploads; [ -f b.jpg ] && echo [] && exit
        stat -c '%s %b' a.jpg >"${PWD%/.forkpress/*}/seen"; echo '[{"plugin":"p","object":"o","reason":"r"}]'"#;
    project.write(&format!("{HOOKS}-validator.php"), validator);
    let driver = r#"cd wp-content/uploads; mv a.jpg b.jpg; echo '{"status":"applied","result":1}'"#;
    project.write(&format!("{HOOKS}-driver.php"), driver);
    let project = project.init_and_branch();
    project.configure("[hooks]\nphp = 'sh'");
    project.sql("work", &set_option("any"));
    project.merge();
    assert_eq!(project.read("seen"), "1048576 0\n");
    assert_eq!(fs::read(project.path("main/wp-content/uploads/b.jpg")).unwrap(), picture);
    assert_eq!(project.path("work/wp-content/uploads/a.jpg").metadata().unwrap().nlink(), 1);
}

#[test]
fn a_flush_command_that_fails_stays_due() {
    let project = diverged("", &set_option("any"), "");
    project.configure("[caches]\ncommand = ['cp', '../ready', '../flushed']");
    assert!(project.merge()["warnings"][0].as_str().unwrap().contains("page cache of main is due"));
    assert_eq!(project.ok("status")["flushes_due"][0]["cache"], "pages");
    project.write("ready", "");
    assert_eq!(project.merge()["warnings"], json!([]));
    assert!(project.has("flushed"));
    assert_eq!(project.ok("status")["flushes_due"], json!([]));
}

#[test]
fn a_past_state_comes_back_without_what_has_become_private_since() {
    let project = diverged("", &set_option("then"), "");
    project.write("work/keys.local", "old");
    let run = project.merge()["run"].take();
    project.configure("[environment]\nfiles = ['keys*']");
    project.write("main/keys.local", "new");
    project.ok(&format!("branch create past --at {run}"));
    assert_eq!([option(&project, "past"), project.read("past/keys.local")], ["then", "new"]);
}
