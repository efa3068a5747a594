use std::fs;
use std::os::unix::fs::symlink;

use rusqlite::Connection;

use super::client::Server;
use crate::support::{Project, WORDPRESS, select};

const SECRETS: &str = r#"
    UPDATE wp_users SET user_pass = 'LEAK-1';
    INSERT INTO wp_usermeta VALUES (1, 1, 'session_tokens', 'a:1:{s:6:"LEAK-2";i:1;}');
    INSERT INTO wp_options (option_name, option_value) VALUES
        ('auth_salt', 'LEAK-3'), ('_transient_x', 'LEAK-4'),
        ('shop', 'a:2:{s:4:"live";a:1:{s:10:"secret_key";s:6:"LEAK-5";}s:5:"title";s:4:"Card";}'),
        ('mailer', '{"smtp":{"password":"LEAK-6"}}');
    CREATE TABLE wp_settings (setting_key TEXT, setting_value TEXT);
    INSERT INTO wp_settings VALUES ('api_token', 'LEAK-7'), ('colour', 'red');
    CREATE TABLE wp_oauth_tokens (id INTEGER PRIMARY KEY, value BLOB, consumerkey TEXT);
    INSERT INTO wp_oauth_tokens VALUES (1, 'LEAK-9', 'LEAK-10');"#;

#[test]
fn no_secret_is_in_any_object_of_a_clone() {
    let project = Project::site(&format!("{WORDPRESS}{SECRETS}"));
    let private = [
        "wp-config.php",
        "wp-config.php.bak",
        ".env",
        "wp-content/debug.log",
        "wp-content/uploads/a.jpg",
        "wp-content/database/copy.bak",
        "old.sqlite",
        "wp-content/plugins/p/.git/config",
    ];
    private.iter().for_each(|path| project.write(&format!("main/{path}"), "LEAK-8"));
    symlink("wp-config.php", project.path("main/settings.txt")).unwrap();
    let project = project.init_and_branch();
    project.write("work/new.php", "new");
    project.merge();
    let server = Server::start(&project);
    let clone = server.checkout();

    assert_eq!(clone.git("ls-files"), "database.sql\nwordpress/index.php\nwordpress/new.php");
    clone.git("fsck --strict");
    for id in clone.git("cat-file --batch-all-objects --batch-check=%(objectname)").lines() {
        let object = clone.git(&format!("cat-file -p {id}"));
        assert!(!object.contains("LEAK") && !object.contains("_forkpress"), "{object}");
    }
    let dump = clone.read("database.sql");
    assert!(
        dump.contains(r#"s:10:"secret_key";s:10:"[redacted]";}s:5:"title";s:4:"Card";"#),
        "{dump}"
    );
    assert!(dump.contains("('colour', 'red')"), "{dump}");
    let refs = clone.git("ls-remote origin");
    let refs: Vec<_> = refs.lines().map(|line| &line[41..]).collect();
    assert_eq!(refs, ["HEAD", "refs/heads/main", "refs/heads/work"]);
    let internal = project.read(".forkpress/git/refs/heads/main");
    assert_ne!(clone.attempt(&format!("fetch origin {internal}")).code, 0);
    assert_eq!(server.with_token("GET /site.git/forkpress-state", "").status, 404);
}

#[test]
fn the_dump_loads_back_and_ignores_the_order_of_writes() {
    let rows = [
        r"('it''s\n' || char(10, 13), 1.5)",
        "(CAST(x'ff00' AS TEXT), x'00')",
        "(NULL, -9e999)",
        "('a', 7)",
        "('A', 7)",
    ];
    let schema = "CREATE TABLE t (a TEXT COLLATE NOCASE, b); CREATE VIEW v AS SELECT a FROM t;";
    let dumps = [rows.to_vec(), rows.into_iter().rev().collect()].map(|rows| {
        let project =
            Project::branched(&format!("{schema} INSERT INTO t VALUES {}", rows.join(",")));
        let dump = Server::start(&project).checkout().read("database.sql");
        let loaded = Connection::open_in_memory().unwrap();
        loaded.execute_batch(&dump).unwrap();
        let all = "SELECT *, typeof(a) FROM t JOIN v USING (a) ORDER BY hex(a)";
        assert_eq!(select(&loaded, all), project.select("main", all));
        dump
    });
    assert_eq!(dumps[0], dumps[1]);
}

#[test]
fn a_fetch_sees_each_direct_edit_and_nothing_else() {
    let project = Project::branched(WORDPRESS);
    let server = Server::start(&project);
    let clone = server.checkout();
    clone.git("checkout -q work");
    let (main, mut last) = (clone.remote("main"), clone.remote("work"));
    assert_eq!(main, last);
    let mut pull = || {
        clone.git("pull -q --ff-only");
        assert_ne!(std::mem::replace(&mut last, clone.git("rev-parse HEAD")), last);
        assert_eq!(clone.remote("work"), last);
    };
    for text in ["one", "two"] {
        project.write("work/a/b/c.txt", text);
        pull();
        assert_eq!(clone.read("wordpress/a/b/c.txt"), text);
    }
    fs::rename(project.path("work/a"), project.path("work/z")).unwrap();
    pull();
    assert!(clone.path("wordpress/z/b/c.txt").exists() && !clone.path("wordpress/a").exists());
    let site = project.connect("work");
    for title in ["Kept open", "Still open"] {
        site.execute("UPDATE wp_posts SET post_title = ? WHERE ID = 1", [title]).unwrap();
        pull();
        assert!(clone.read("database.sql").contains(title));
    }
    project.write("work/wp-content/uploads/photo.jpg", "");
    drop((site, server));
    let server = Server::start(&project);
    clone.follow(&server);
    assert_eq!((clone.remote("main"), clone.remote("work")), (main, last));
}

#[test]
fn a_fetch_without_changes_needs_no_lock() {
    let project = Project::branched(WORDPRESS);
    project.configure("queue_timeout = '0s'");
    let server = Server::start(&project);
    let clone = server.checkout();
    let lock = fs::File::open(project.path(".forkpress/project.lock")).unwrap();
    lock.lock().unwrap();
    clone.git("fetch");
    project.write("work/new.txt", "");
    assert!(clone.attempt("fetch").stderr.contains("LOCKED"));
}

#[test]
fn a_site_merge_is_a_merge_commit_and_history_only_grows() {
    let project = Project::branched(WORDPRESS);
    let server = Server::start(&project);
    let clone = server.checkout();
    let pushed = clone.write("wordpress/theme.css", "a {}").commit();
    clone.git("push -q origin HEAD:theme");
    project.sql("main", "UPDATE wp_posts SET post_title = 'Live' WHERE ID = 1");
    project.ok("merge theme --into main");
    clone.git("pull -q --ff-only");
    assert_eq!(clone.git("log -1 --format=%s"), "Merge theme into main");
    assert_eq!(clone.git("rev-parse HEAD^2"), pushed);
    assert!(clone.git("show HEAD^1:database.sql").contains("Live"));

    // Its snapshots may be gone before any client has seen a run.
    project.ok("branch undo");
    project.configure("retention = '0s'");
    project.ok("gc");
    clone.git("pull -q --ff-only");
    assert!(!clone.path("wordpress/theme.css").exists());
    server.checkout().git("fsck --strict");
}

#[test]
fn a_broken_branch_or_a_removed_mirror_does_not_stop_a_fetch() {
    let project = Project::branched(WORDPRESS);
    let server = Server::start(&project);
    let clone = server.checkout();
    clone.write("wordpress/a.txt", "a").commit();
    clone.git("push -q origin HEAD:pushed");
    fs::remove_dir_all(project.path("work/wp-content")).unwrap();
    fs::remove_dir_all(project.path(".forkpress/site.git")).unwrap();
    assert_eq!(server.checkout().git("show origin/pushed:wordpress/a.txt"), "a");
}

#[test]
fn a_partial_merge_and_a_branch_that_a_push_deleted_show_as_they_are() {
    let project = Project::branched(WORDPRESS);
    let server = Server::start(&project);
    let clone = server.checkout();
    let pushed = clone.write("wordpress/a.css", "a").write("wordpress/b.css", "b").commit();
    clone.git("push -q origin HEAD:theme");
    project.ok("merge theme --only file:a.css");
    clone.git("fetch -q");
    assert_eq!(clone.git("rev-parse origin/theme"), pushed);
    assert_eq!(clone.git("diff --name-only origin/main origin/theme"), "wordpress/b.css");
    assert_eq!(clone.git("rev-list --merges origin/main"), "");

    clone.git("push -q origin :theme");
    project.ok(&format!("branch create back --at {}", project.ok("log")["runs"][0]["id"]));
    clone.git("fetch -q");
    assert_eq!(clone.git("diff --name-only origin/main origin/back"), "wordpress/b.css");
}
