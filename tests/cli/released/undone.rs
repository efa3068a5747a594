//! Undos and renamings that metadata format 1 stored. `make-undone.sh` tells their story.

use serde_json::json;

use crate::support::Project;

fn notes(project: &Project, branch: &str) -> String {
    project.select(branch, "SELECT k FROM notes ORDER BY k").join(" ")
}

#[test]
fn they_are_honoured_after_an_upgrade_that_is_killed() {
    for (recovery, is_rebuilt) in
        [("--auto", false), ("--auto", true), ("--restore-target-db --restore-files", false)]
    {
        let project = super::unpacked("0.1.0-undone");
        let format = || -> u32 {
            let metadata = rusqlite::Connection::open(project.path(".forkpress/metadata.sqlite"));
            metadata.unwrap().pragma_query_value(None, "user_version", |row| row.get(0)).unwrap()
        };
        project.kill_at("branch list", "before-metadata-commit");
        assert_eq!(format(), 1);
        project.ok(&format!("recover-crash {recovery}"));
        assert_eq!(format(), 2);
        assert_eq!(project.ok("integrity check --full")["findings"], json!([]));
        if is_rebuilt {
            std::fs::remove_file(project.path(".forkpress/metadata.sqlite")).unwrap();
            project.ok("integrity repair");
        }
        project.configure("retention = '0s'");
        project.ok("gc");

        project.ok("merge pending --into main");
        project.ok("merge main --into bystander");
        assert_eq!(notes(&project, "bystander"), "again pending");
        project.ok("merge main --into work");
        assert_eq!(notes(&project, "work"), "again pending undone");
        project.merge();
        project.sql("main", "DELETE FROM notes WHERE k = 'again'");
        project.ok("merge main --into again");
        assert_eq!(notes(&project, "again"), "pending undone");

        project.sql("renamed", "UPDATE orders SET name = 'final'");
        project.ok("merge renamed --into main");
        assert_eq!(
            project.select("main", "SELECT name FROM orders ORDER BY id"),
            ["live", "final"]
        );
        assert_eq!(project.ok("integrity check --full")["findings"], json!([]));
    }
}
