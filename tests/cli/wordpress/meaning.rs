//! Results that SQLite would take and WordPress would not.

use serde_json::json;

use super::{diverged, meta, php, publish, set};
use crate::support::{Project, WORDPRESS};

const COMMENT: &str = "INSERT INTO wp_comments (comment_post_ID) VALUES (2); UPDATE wp_posts SET comment_count = comment_count + 1 WHERE ID = 2;";
const DELETE: &str = "DELETE FROM wp_posts WHERE ID = 2; DELETE FROM wp_postmeta WHERE post_id = 2; DELETE FROM wp_comments;";

#[test]
fn comments_are_counted_again() {
    let project = diverged("", COMMENT, COMMENT);
    project.merge();
    assert_eq!(project.select("main", "SELECT comment_count FROM wp_posts"), ["0", "2"]);
}

#[test]
fn a_duplicate_slug_login_or_address_is_a_conflict() {
    for (choice, slugs) in [
        ("source", &["launch|work"][..]),
        ("target", &["launch|main"]),
        ("both", &["launch|main", "launch-2|work"]),
    ] {
        let launch = |side| {
            format!("INSERT INTO wp_posts (post_name, post_title) VALUES ('launch', '{side}')")
        };
        let project = diverged("", &launch("work"), &launch("main"));
        project.settle("duplicate-slug", choice);
        assert_eq!(
            project.select("main", "SELECT post_name, post_title FROM wp_posts WHERE ID > 2"),
            slugs
        );
        project.converges();
    }
    let user = |login, mail| {
        format!("INSERT INTO wp_users (user_login, user_email) VALUES ('{login}', '{mail}')")
    };
    assert_eq!(diverged("", &user("Sam", "a"), &user("sam", "b")).conflicts(), ["duplicate-login"]);
    assert_eq!(
        diverged("", &user("a", "desk"), &user("b", "desk")).conflicts(),
        ["duplicate-email"]
    );
}

#[test]
fn what_was_already_broken_is_no_conflict() {
    let edit = |id| format!("UPDATE wp_posts SET post_excerpt = 'x' WHERE ID = {id};");
    diverged(&(publish("hello") + &meta(1, "_thumbnail_id", "99")), &edit(1), &edit(3)).merge();
    diverged(
        "",
        &(meta(1, "_thumbnail_id", "2") + DELETE + &publish("twin") + &publish("twin")),
        &edit(1),
    )
    .merge();
}

#[test]
fn trash_against_an_edit_is_a_conflict_that_loses_no_comment() {
    let trash = "UPDATE wp_posts SET post_status = 'trash' WHERE ID = 2; UPDATE wp_comments SET comment_approved = 'post-trashed';".to_owned()
        + &meta(2, "_wp_trash_meta_status", "publish");
    let edit = format!("UPDATE wp_posts SET post_content = 'Better' WHERE ID = 2; {COMMENT}");
    for (choice, expected) in [("source", "trash|1|post-trashed,1"), ("target", "publish|0|1,1")] {
        let project = diverged(COMMENT, &trash, &edit);
        project.settle("trash-conflict", choice);
        let facts = "SELECT post_status, (SELECT count(*) FROM wp_postmeta), (SELECT group_concat(comment_approved) FROM wp_comments) FROM wp_posts WHERE ID = 2";
        assert_eq!(project.select("main", facts), [expected]);
    }
}

#[test]
fn a_new_reference_to_something_deleted_is_one_conflict_and_leaves_no_orphan() {
    let references = [
        COMMENT.into(),
        meta(2, "new", "x"),
        meta(1, "_thumbnail_id", "2"),
        set("page_on_front", "2"),
        set("theme_mods_x", &php(&json!({"custom_logo": 2}))),
        "UPDATE wp_posts SET post_parent = 2 WHERE ID = 1;".into(),
        r#"UPDATE wp_posts SET post_content = '<!-- wp:block {"ref":2} /-->' WHERE ID = 1;"#.into(),
    ];
    let base = meta(2, "old", "x");
    for reference in &references {
        assert_eq!(
            diverged(&base, DELETE, reference).conflicts(),
            ["deleted-reference"],
            "{reference}"
        );
    }
    for choice in ["source", "target"] {
        let project = diverged(&base, DELETE, &references.concat());
        let chosen = project.state(if choice == "source" { "work" } else { "main" });
        project.settle("deleted-reference", choice);
        assert_eq!(project.state("main"), chosen);
    }
}

#[test]
fn switching_on_what_the_other_side_deleted_is_a_conflict() {
    let cases = [
        (
            "plugins/a/a.php",
            "active_plugins",
            php(&json!(["a/a.php", "b.php"])),
            php(&json!(["b.php"])),
        ),
        ("themes/a/style.css", "stylesheet", "a".into(), String::new()),
    ];
    for (file, option, activated, without) in cases {
        for (choice, expected) in [("source", &activated), ("target", &without)] {
            let (project, file) = (Project::site(WORDPRESS), format!("main/wp-content/{file}"));
            project.write(&file, "");
            let project = project.init_and_branch();
            project.sql("work", &set(option, &activated));
            std::fs::remove_dir_all(project.path(&file).parent().unwrap()).unwrap();
            project.settle("deleted-reference", choice);
            assert_eq!(
                (&project.option("main", option), project.has(&file)),
                (expected, choice == "source")
            );
        }
    }
}

#[test]
fn the_rules_hold_under_any_prefix() {
    let prefixed = |sql: &str| sql.replace("wp_", "Blog7_");
    let project = Project::branched(&prefixed(WORDPRESS));
    project.sql("work", &prefixed(&(DELETE.to_owned() + &set("_transient_a", "1"))));
    project.sql("main", &prefixed(&(COMMENT.to_owned() + &set("_transient_a", "2"))));
    assert_eq!(project.conflicts(), ["deleted-reference"]);
}

#[test]
fn a_deleted_site_of_a_network_is_one_conflict() {
    let site: String =
        WORDPRESS.split_inclusive(';').filter(|sql| !sql.contains("wp_user")).collect();
    let base = site.replace("wp_", "wp_2_")
        + "CREATE TABLE wp_blogs (blog_id INTEGER PRIMARY KEY AUTOINCREMENT, domain, path);
           INSERT INTO wp_blogs VALUES (1, 'site.example', '/'), (2, 'site.example', '/shop/');
           INSERT INTO wp_usermeta VALUES (NULL, 1, 'wp_2_capabilities', 'x');";
    let tables = [
        "options",
        "posts",
        "postmeta",
        "comments",
        "terms",
        "term_taxonomy",
        "term_relationships",
    ];
    let delete = tables.map(|table| format!("DROP TABLE wp_2_{table};")).concat()
        + "DELETE FROM wp_blogs WHERE blog_id = 2; DELETE FROM wp_usermeta";
    for (choice, branch) in [("source", "work"), ("target", "main")] {
        let project = diverged(&base, &COMMENT.replace("wp_", "wp_2_"), &delete);
        let chosen = project.state(branch);
        project.settle("row-target-deleted", choice);
        assert_eq!(project.state("main"), chosen);
    }
}

#[test]
fn keeping_an_attachment_that_the_target_deleted_brings_its_files_back() {
    let project = Project::site(&format!("{WORDPRESS}{}", meta(2, "_wp_attached_file", "a.jpg")));
    project.write("main/wp-content/uploads/a.jpg", "picture");
    let project = project.init_and_branch();
    project.sql("work", &meta(1, "_thumbnail_id", "2"));
    project.sql("main", DELETE);
    std::fs::remove_file(project.path("main/wp-content/uploads/a.jpg")).unwrap();
    project.settle("deleted-reference", "source");
    assert_eq!(project.state("main"), project.state("work"));
}

fn move_below(page: i64, parent: i64) -> String {
    format!("UPDATE wp_posts SET post_parent = {parent} WHERE ID = {page};")
}

#[test]
fn moves_that_add_up_to_a_loop_are_a_conflict() {
    // The loop closes through a row that neither side touched.
    let base = publish("third") + &move_below(2, 3);
    for (choice, parents) in [("source", ["2", "3", "0"]), ("target", ["0", "3", "1"])] {
        let project = diverged(&base, &move_below(1, 2), &move_below(3, 1));
        project.settle("parent-loop", choice);
        assert_eq!(project.select("main", "SELECT post_parent FROM wp_posts"), parents);
        project.converges();
    }
    diverged(&publish("third"), &move_below(1, 2), &move_below(3, 1)).merge();
}

#[test]
fn a_theme_comes_with_its_parent_and_its_name() {
    let theme = |name: &str, parent: &str| {
        set("stylesheet", name) + &set("template", parent) + &set("current_theme", name)
    };
    let mods =
        |time: i64| set("theme_mods_old", &php(&json!({"sidebars_widgets": {"time": time}})));
    for (choice, expected) in [("source", ["child", "old", "child"]), ("target", ["new"; 3])] {
        let (work, main) = (theme("child", "old") + &mods(1), theme("new", "new") + &mods(2));
        let project = diverged(&theme("old", "old"), &work, &main);
        project.settle("cell-conflict", choice);
        let options = ["stylesheet", "template", "current_theme"];
        assert_eq!(options.map(|name| project.option("main", name)), expected);
    }
}

#[test]
fn two_replacements_of_one_role_are_never_both_granted() {
    let role = |name: &str, level: i64| {
        let roles = php(&json!({name: true}));
        format!(
            "DELETE FROM wp_usermeta; INSERT INTO wp_usermeta (user_id, meta_key, meta_value)
             VALUES (1, 'wp_capabilities', '{roles}'), (1, 'wp_user_level', '{level}');"
        )
    };
    let project = diverged(&role("administrator", 10), &role("editor", 7), &role("subscriber", 0));
    project.settle("cell-conflict", "target");
    assert_eq!(
        project.select("main", "SELECT meta_value FROM wp_usermeta ORDER BY meta_key"),
        [php(&json!({"subscriber": true})), "0".into()]
    );
}

#[test]
fn trash_conflicts_with_a_new_use_and_agrees_with_a_deletion() {
    let trash = "UPDATE wp_posts SET post_status = 'trash' WHERE ID = 2;";
    for (choice, expected) in [("source", ["publish", "2"]), ("target", ["trash", "0"])] {
        let project = diverged(&set("page_on_front", "0"), &set("page_on_front", "2"), trash);
        project.settle("trash-conflict", choice);
        let status = project.select("main", "SELECT post_status FROM wp_posts WHERE ID = 2");
        assert_eq!([status.concat(), project.option("main", "page_on_front")], expected);
    }
    let marked = format!("{trash}{}", meta(2, "_wp_trash_meta_status", "publish"));
    for (work, main) in [(marked.as_str(), DELETE), (DELETE, &marked)] {
        let project = diverged("", work, main);
        project.merge();
        let left = "SELECT ID FROM wp_posts UNION ALL SELECT post_id FROM wp_postmeta";
        assert_eq!(project.select("main", left), ["1"]);
        let decisions = project.text("branch merge-audit --records decisions").stdout;
        assert_eq!(decisions.matches("whole-thing").count(), 1, "{decisions}");
    }
}

#[test]
fn filling_in_a_new_column_is_no_edit_of_a_deleted_row() {
    let base = "CREATE TABLE orders (id INTEGER PRIMARY KEY, net); INSERT INTO orders VALUES (1, 1), (2, 2), (3, 3);";
    let fill = "ALTER TABLE orders ADD COLUMN gross; UPDATE orders SET gross = net * 2";
    let delete = "DELETE FROM orders WHERE id = 2";
    for (work, main) in [(fill, delete), (delete, fill)] {
        let project = diverged(base, work, main);
        project.merge();
        assert_eq!(project.select("main", "SELECT id, gross FROM orders"), ["1|2", "3|6"]);
    }
    let project = diverged(base, &format!("{fill} WHERE id = 2"), delete);
    assert_eq!(project.conflicts(), ["row-target-deleted"]);
}

#[test]
fn two_releases_of_one_program_are_one_conflict_and_are_never_mixed() {
    for (folder, marker, label) in [
        ("wp-content/plugins/cart", "readme.txt", "Stable tag: "),
        ("wp-includes", "version.php", "$wp_version = "),
    ] {
        let install = |project: &Project, branch: &str, release: &str| {
            project.write(&format!("{branch}/{folder}/{marker}"), format!("{label}{release}\n"));
            project.write(&format!("{branch}/{folder}/main.php"), release);
        };
        let site = Project::site(WORDPRESS);
        install(&site, "main", "1.0");
        let project = site.init_and_branch();
        install(&project, "work", "1.1");
        install(&project, "main", "2.0");
        project.write(&format!("main/{folder}/only-in-2.php"), "");
        project.settle("release-conflict", "source");
        assert_eq!(project.state("main").files, project.state("work").files);
    }
}

#[test]
fn two_authors_do_not_share_an_address() {
    let column = "ALTER TABLE wp_users ADD user_nicename TEXT DEFAULT 'admin'";
    let user = |login| {
        format!("INSERT INTO wp_users (user_login, user_nicename) VALUES ('{login}', 'a-b')")
    };
    let project = diverged(column, &user("a.b"), &user("a b"));
    project.settle("duplicate-slug", "both");
    assert_eq!(
        project.select("main", "SELECT user_login, user_nicename FROM wp_users WHERE ID > 1"),
        ["a b|a-b", "a.b|a-b-2"]
    );
    project.converges();

    let same_login = diverged(column, &user("a.b"), &user("a.b").replace("a.b", "A.B"));
    assert_eq!(same_login.conflicts(), ["duplicate-login"]);
    same_login.run("branch merge-resolve conflict 1 --choice both").error(1, "INVALID_CHOICE");
}

#[test]
fn a_draft_that_both_published_keeps_mains_date_unless_one_was_backdated() {
    let draft = "UPDATE wp_posts SET post_status = 'draft', post_date_gmt = '0000-00-00 00:00:00'";
    let on = |day| {
        format!(
            "UPDATE wp_posts SET post_status = 'publish', post_date = '{day} 02:00:00',
                 post_date_gmt = '{day} 01:00:00' WHERE ID = 1"
        )
    };
    for (source, target) in [("work", "main"), ("main", "work")] {
        let project = diverged(draft, &on("2026-03-03"), &on("2026-02-02"));
        project.ok(&format!("merge {source} --into {target}"));
        assert_eq!(
            project.select(target, "SELECT post_date, post_date_gmt FROM wp_posts WHERE ID = 1"),
            ["2026-02-02 02:00:00|2026-02-02 01:00:00"]
        );
    }
    assert_eq!(
        diverged(draft, &on("2020-01-01"), &on("2026-02-02")).conflicts(),
        ["cell-conflict"]
    );
}

#[test]
fn a_choice_about_the_trash_keeps_both_sides_other_edits() {
    let edit = |cells: &str| format!("UPDATE wp_posts SET {cells} WHERE ID = 2;");
    let trash = edit("post_status = 'trash', post_name = 'about__trashed', post_title = 'Old'");
    let facts =
        "SELECT post_status, post_name, post_title, post_content FROM wp_posts WHERE ID = 2";
    for (other, status) in [
        (edit("post_content = 'Better'"), "publish"),
        (edit("post_content = 'Better', post_status = 'private'"), "private"),
    ] {
        let kept = format!("{status}|about|Old|Better");
        let trashed = "trash|about__trashed|Old|Better";
        for (work, main, choice, expected) in [
            (&trash, &other, "source", trashed),
            (&trash, &other, "target", &kept),
            (&other, &trash, "source", &kept),
            (&other, &trash, "target", trashed),
        ] {
            let project = diverged("", work, main);
            project.settle("trash-conflict", choice);
            assert_eq!(project.select("main", facts), [expected]);
        }
    }
    let project = diverged("", &trash, &set("page_on_front", "2"));
    project.settle("trash-conflict", "target");
    assert_eq!(project.select("main", facts), ["publish|about|Old|"]);
}
