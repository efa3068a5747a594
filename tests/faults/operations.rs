//! What the faults are applied to. A new row here meets every kind of fault.

use crate::support::{Project, WORDPRESS};

pub const MERGE: &str = "merge work --into main";
pub const BACK: &str = "recover-crash --restore-target-db --restore-files";
pub const FINISH: &str = "recover-crash --finish";
pub const AUTO: &str = "recover-crash --auto";

pub struct Operation {
    pub name: &'static str,
    /// Builds the project, in the given journal mode.
    pub prepare: fn(&str) -> Project,
    pub command: &'static str,
    /// Whether running it again after it worked must succeed, and change nothing.
    pub repeats: bool,
    /// Each is a failpoint to kill the command at, and a recovery that then meets the faults.
    pub recoveries: &'static [(&'static str, &'static str)],
}

const PLAIN: Operation =
    Operation { name: "", prepare: diverged, command: MERGE, repeats: true, recoveries: &[] };

pub const OPERATIONS: &[Operation] = &[
    Operation {
        name: "merge",
        recoveries: &[
            ("before-metadata-commit", BACK),
            ("before-target-db-commit", FINISH),
            ("after-file-op@2", AUTO),
        ],
        ..PLAIN
    },
    // A plugin's files go in before the commit that activates it, whichever way the run is going.
    Operation {
        name: "merge-plugins",
        prepare: with_plugins,
        recoveries: &[
            ("after-early-file-op", BACK),
            ("after-early-file-op", FINISH),
            ("before-metadata-commit", BACK),
        ],
        ..PLAIN
    },
    // `main` is a link to another filesystem.
    Operation { name: "elsewhere", recoveries: &[("after-file-op@4", BACK)], ..PLAIN },
    Operation { name: "driver", prepare: with_driver, ..PLAIN },
    Operation { name: "changeset", prepare: with_changeset, ..PLAIN },
    Operation {
        name: "undo",
        prepare: merged,
        command: "branch undo",
        repeats: false,
        recoveries: &[("after-file-op@2", BACK)],
    },
    Operation {
        name: "init",
        prepare: beside,
        command: "init --from site",
        repeats: false,
        ..PLAIN
    },
    Operation { name: "adopt", prepare: site, command: "init", repeats: false, ..PLAIN },
    Operation {
        name: "create",
        command: "branch create next",
        repeats: false,
        recoveries: &[("after-journal-write", FINISH), ("after-journal-write", BACK)],
        ..PLAIN
    },
    Operation { name: "reset", command: "branch reset work --from main --force", ..PLAIN },
    Operation {
        name: "delete",
        command: "branch delete work --force",
        repeats: false,
        recoveries: &[("after-branch-delete", BACK)],
        ..PLAIN
    },
    Operation {
        name: "push",
        prepare: cloned,
        command: "git push HEAD:work HEAD:refs/heads/next :spare",
        repeats: false,
        recoveries: &[("after-branch-update", FINISH), ("after-branch-update", BACK)],
    },
    Operation { name: "repair", prepare: damaged, command: "integrity repair", ..PLAIN },
    Operation { name: "gc", prepare: littered, command: "gc", ..PLAIN },
    Operation { name: "reap", prepare: abandoned, command: "work reap", ..PLAIN },
];

fn site(mode: &str) -> Project {
    let site = Project::site(&format!(
        "PRAGMA journal_mode = {mode}; PRAGMA synchronous = OFF; {WORDPRESS}
         CREATE TABLE old (a); INSERT INTO old VALUES (1);"
    ));
    for path in ["edited.php", "gone/file.php", "wp-content/uploads/swapped.jpg", "becomes-folder"]
    {
        site.write(&format!("main/{path}"), path);
    }
    site
}

fn beside(mode: &str) -> Project {
    let project = site(mode);
    std::fs::rename(project.path("main"), project.path("site")).unwrap();
    project
}

fn diverged(mode: &str) -> Project {
    diverge(site(mode))
}

/// Rows, a table and files of each kind change on `work`, and a row on `main`.
fn diverge(site: Project) -> Project {
    let project = site.init_and_branch();
    project.sql(
        "work",
        "INSERT INTO wp_posts (post_title) VALUES ('From work'); DROP TABLE old;
         UPDATE wp_posts SET post_title = 'Edited' WHERE ID = 1; DELETE FROM wp_posts WHERE ID = 2;",
    );
    project.sql("main", "INSERT INTO wp_posts (post_title) VALUES ('From main')");
    std::fs::remove_dir_all(project.path("work/gone")).unwrap();
    std::fs::remove_file(project.path("work/becomes-folder")).unwrap();
    for path in ["edited.php", "plugin/a.php", "wp-content/uploads/swapped.jpg", "becomes-folder/x"]
    {
        project.write(&format!("work/{path}"), format!("new {path}"));
    }
    project
}

/// `work` deletes the active plugin, and activates a new one and an updated one.
fn with_plugins(mode: &str) -> Project {
    let activate = |list| {
        format!(
            "UPDATE wp_options SET option_value = '{list}' WHERE option_name = 'active_plugins'"
        )
    };
    let site = site(mode);
    site.sql("main", &activate(r#"a:1:{i:0;s:7:"a/a.php";}"#));
    for path in ["a/a.php", "b/b.php", "b/old.php"] {
        site.write(&format!("main/wp-content/plugins/{path}"), path);
    }
    let project = site.init_and_branch();
    project.sql("work", &activate(r#"a:2:{i:0;s:7:"b/b.php";i:1;s:7:"c/c.php";}"#));
    for plugin in ["a", "b"] {
        std::fs::remove_dir_all(project.path("work/wp-content/plugins").join(plugin)).unwrap();
    }
    for path in ["b/b.php", "c/c.php"] {
        project.write(&format!("work/wp-content/plugins/{path}"), format!("new {path}"));
    }
    project
}

fn merged(mode: &str) -> Project {
    let project = diverged(mode);
    project.merge();
    project
}

/// A validator objects until a driver has written a file. A shell stands in for PHP.
fn with_driver(mode: &str) -> Project {
    let (site, hook) = (site(mode), "main/wp-content/mu-plugins/shop.forkpress-merge");
    site.write(
        &format!("{hook}-validator.php"),
        r#"if [ -f wp-content/uploads/prices ]; then echo []; else
           echo '[{"plugin":"shop","object":"cart","reason":"no prices","type":"plugin-shop"}]'; fi"#,
    );
    site.write(
        &format!("{hook}-driver.php"),
        r#"echo 5 >wp-content/uploads/prices; echo '{"status":"applied","result":{}}'"#,
    );
    let project = diverge(site);
    project.configure("[hooks]\nphp = 'sh'");
    project
}

fn with_changeset(mode: &str) -> Project {
    let project = diverged(mode);
    let agent = project.ok("agent register --name a")["id"].take();
    let agent = format!("--agent {}", agent.as_str().unwrap());
    let publish =
        format!("intent publish {agent} --scope post:1 --task t --summary s --branch work");
    let intent = project.ok(&publish)["intent"]["id"].take();
    let both = format!("{agent} --intent {}", intent.as_str().unwrap());
    project.ok(&format!("work claim {both} --scope post:1"));
    project.ok(&format!("changeset publish {both} --summary s"));
    project
}

fn cloned(mode: &str) -> Project {
    let project = site(mode).init_and_branch();
    project.ok("branch create spare");
    crate::push::clone_and_commit(&project);
    project
}

/// An index of `main` no longer agrees with its table.
fn damaged(mode: &str) -> Project {
    let project = diverged(mode);
    let redefine = |sql| {
        let update =
            format!("UPDATE sqlite_schema SET sql = {sql} WHERE name = 'wp_posts__post_name'");
        project.sql("main", &format!("PRAGMA writable_schema = ON; {update}"));
    };
    redefine("sql || ' WHERE 0'");
    project.sql("main", "UPDATE wp_posts SET post_name = 'unindexed' WHERE ID = 2");
    redefine("replace(sql, ' WHERE 0', '')");
    project
}

/// Has snapshots, Git objects and a displaced upload that nothing needs.
fn littered(mode: &str) -> Project {
    let project = merged(mode);
    project.ok("branch create spare");
    project.sql("spare", "INSERT INTO wp_posts (post_content) VALUES (hex(zeroblob(20000)))");
    project.write("spare/spare.php", "spare");
    project.ok("merge work --into spare");
    project.ok("branch create last --from spare");
    project.ok("branch delete last --force");
    project.ok("branch delete spare --force");
    project.configure("retention = '0s'");
    project
}

/// Two intents whose owner was last seen long ago.
fn abandoned(mode: &str) -> Project {
    let project = diverged(mode);
    let long_ago = |arguments: &str| {
        let mut command = project.command(arguments);
        crate::support::Answer::of(command.env("FORKPRESS_TEST_NOW", "2020-01-01T00:00:00Z"))
            .data(0)
    };
    let agent = long_ago("agent register --name a")["id"].take();
    for post in [1, 2] {
        let agent = agent.as_str().unwrap();
        long_ago(&format!(
            "intent publish --agent {agent} --scope post:{post} --task t --summary {post}"
        ));
    }
    project
}
