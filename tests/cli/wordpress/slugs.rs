//! A slug that a merge gave a post is nobody's edit.

use crate::support::{Project, WORDPRESS};

/// Each of these branches has a post of its own with the slug `sale`.
fn sales(branches: &[&str]) -> Project {
    let project = Project::branched(WORDPRESS);
    project.ok("branch create other");
    for branch in branches {
        project.sql(
            branch,
            &format!("INSERT INTO wp_posts (post_title, post_name) VALUES ('{branch}', 'sale')"),
        );
    }
    project
}

fn slugs(project: &Project, branch: &str) -> String {
    project
        .select(branch, "SELECT post_title, post_name FROM wp_posts WHERE ID > 2 ORDER BY 1")
        .join(" ")
}

#[test]
fn three_posts_end_with_the_slugs_that_main_gave_them() {
    const ALL: &str = "main|sale other|sale-3 work|sale-2";
    for last in ["work --into main", "main --into work"] {
        let project = sales(&["main", "work", "other"]);
        for merge in ["work --into main", "other --into work", "other --into main"] {
            project.ok(&format!("merge {merge} --on-conflict target"));
        }
        for merge in [last, "main --into work", "main --into other"] {
            project.ok(&format!("merge {merge}"));
        }
        assert_eq!(["main", "work", "other"].map(|branch| slugs(&project, branch)), [ALL; 3]);
    }
}

#[test]
fn a_renamed_post_can_be_deleted_or_given_another_slug() {
    for (change, left) in [
        ("DELETE FROM wp_posts", "main|sale"),
        ("UPDATE wp_posts SET post_name = 'own'", "main|sale work|own"),
    ] {
        let project = sales(&["main", "work"]);
        project.ok("merge work --into main --on-conflict target");
        project.sql("work", &format!("{change} WHERE post_title = 'work'"));
        project.ok("merge main --into work");
        project.merge();
        assert_eq!([slugs(&project, "main"), slugs(&project, "work")], [left; 2]);
    }
}
