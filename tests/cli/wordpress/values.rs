//! What happens inside options, meta and posts that both sides changed.

use serde_json::json;

use super::{diverged, meta, php, set};
use crate::support::{Project, WORDPRESS};

#[test]
fn options_merge_by_what_they_mean() {
    let event = |schedule| json!({"x": {"args": [], "schedule": schedule}});
    let (daily, once) = (event(json!("daily")), event(json!(false)));
    let cases = [
        ("active_plugins", [json!(["m"]), json!(["a", "m"]), json!(["z"]), json!(["a", "z"])]),
        ("sticky_posts", [json!([]), json!([1]), json!([2]), json!([2, 1])]),
        ("listed", [json!(["a"]), json!(["b"]), json!(["c"]), json!(["c", "b"])]),
        (
            "settings",
            [json!({"a": 1, "b": 1}), json!({"a": 2, "b": 1}), json!({"a": 1}), json!({"a": 2})],
        ),
        (
            "cron",
            [
                json!({}),
                json!({"1": {"d": daily}, "3": {"s": once}}),
                json!({"2": {"d": daily}, "4": {"t": once}}),
                json!({"2": {"d": daily}, "3": {"s": once}, "4": {"t": once}}),
            ],
        ),
    ];
    let version = |at: usize| {
        cases.iter().map(|(name, values)| set(name, &php(&values[at]))).collect::<String>()
    };
    let project = diverged(&version(0), &version(1), &version(2));
    project.configure("[rules]\nset_options = ['list*']");
    project.merge();
    for (name, values) in &cases {
        assert_eq!(project.option("main", name), php(&values[3]), "{name}");
    }
    project.converges();
}

#[test]
fn an_option_is_known_by_its_name_in_any_case() {
    let readd = format!(
        "DELETE FROM wp_options WHERE option_name = 'blogname'; {}",
        set("blogname", "Site")
    );
    let project =
        diverged("", &(readd + &set("Mixed", "1")), &(set("blogname", "New") + &set("mixed", "1")));
    project.merge();
    assert_eq!(["blogname", "mixed"].map(|name| project.option("main", name)), ["New", "1"]);
}

#[test]
fn values_with_references_are_opaque() {
    let value = |a, b| set("shared", &format!("a:3:{{i:0;i:{a};i:1;i:{b};i:2;R:2;}}"));
    assert_eq!(diverged(&value(0, 0), &value(1, 0), &value(0, 1)).conflicts(), ["cell-conflict"]);
}

#[test]
fn caches_and_the_environment_never_conflict() {
    let side = |value: &str| {
        let names = [
            "_transient_a",
            "_transient_timeout_a",
            "rewrite_rules",
            "category_children",
            "blog_public",
            "mode",
            "log",
        ];
        names.map(|name| set(name, value)).concat()
            + &meta(1, "_edit_lock", value)
            + &meta(1, "seen", value)
            + &format!(
                "INSERT INTO wp_usermeta VALUES (NULL, 1, 'session_tokens', '{value}'); INSERT INTO wp_hits VALUES (1, '{value}');"
            )
    };
    let project = diverged(
        "CREATE TABLE wp_hits (id INTEGER PRIMARY KEY, who);",
        &side("work"),
        &side("main"),
    );
    project.configure(
        "[environment]\noptions = ['blog_public', 'mode']\n\
         [rules]\nvolatile_options = ['log']\nvolatile_meta = ['seen']\nvolatile_tables = ['hits']",
    );
    assert_eq!(project.merge()["status"], "up_to_date");
    project.sql("work", &set("_transientish", "kept"));
    project.merge();
    let options = project.select(
        "main",
        "SELECT option_name, option_value FROM wp_options WHERE option_id > 2 ORDER BY 1",
    );
    assert_eq!(
        options,
        [
            "_transientish|kept",
            "active_plugins|a:0:{}",
            "blog_public|main",
            "blogname|Site",
            "log|main",
            "mode|main"
        ]
    );
    let others = "SELECT meta_value FROM wp_postmeta UNION ALL SELECT meta_value FROM wp_usermeta UNION ALL SELECT who FROM wp_hits";
    assert_eq!(project.select("main", others), ["main"; 4]);
}

#[test]
fn counters_that_the_config_names_add_up() {
    let base = set("sold", "100")
        + &meta(1, "views", "10")
        + "CREATE TABLE wp_stock (id INTEGER PRIMARY KEY, n); INSERT INTO wp_stock VALUES (1, 9);";
    let step =
        set("sold", "101") + "UPDATE wp_postmeta SET meta_value = '12'; UPDATE wp_stock SET n = 8";
    let project = diverged(&base, &step, &step);
    project.configure("[rules]\ncounter_options = ['sold']\ncounter_meta = ['views']\ncounter_columns = ['stock.n']");
    project.merge();
    assert_eq!(project.option("main", "sold"), "102");
    assert_eq!(project.select("main", "SELECT meta_value, n FROM wp_postmeta, wp_stock"), ["14|7"]);
    project.converges();
}

#[test]
fn a_post_merges_by_field_and_word_and_takes_the_later_time() {
    let edit = |set: &str, day| {
        format!(
            "UPDATE wp_posts SET {set}, post_modified = '2026-02-0{day}', post_modified_gmt = '2026-02-0{day}' WHERE ID = 1;"
        )
    };
    let project = diverged(
        &edit("post_content = 'one two three four five'", 1),
        &edit("post_content = 'ONE two three four five', post_title = 'HELLO'", 3),
        &edit("post_content = 'one two three four FIVE', post_excerpt = 'Hi'", 2),
    );
    project.merge();
    let post = "SELECT post_title, post_excerpt, post_content, post_modified, post_modified_gmt FROM wp_posts WHERE ID = 1";
    assert_eq!(
        project.select("main", post),
        ["HELLO|Hi|ONE two three four FIVE|2026-02-03|2026-02-03"]
    );
}

#[test]
fn preview_addresses_never_reach_main() {
    let values = |url: &str| {
        let (encoded, bare) =
            (url.replace(':', "%3A").replace('/', "%2F"), &url[url.find("//").unwrap()..]);
        let text = format!("{url}/a ?share={encoded}%2Fa {bare}/a");
        [text, json!([url]).to_string().replace('/', "\\/"), php(&json!([url]))]
    };
    for preview in
        ["http://work.wp.localhost:18080", "https://staging.example", "http://127.0.0.1:8081"]
    {
        let rows: String =
            (0..).zip(values(preview)).map(|(at, value)| set(&format!("u{at}"), &value)).collect();
        let project = diverged(
            "",
            &format!("{rows} INSERT INTO wp_posts (guid) VALUES ('{preview}/?p=9')"),
            "",
        );
        project.configure("[environment]\npreview_urls = ['https://staging.example/']");
        project.write("work/wp-content/uploads/page.css", format!("url({preview}/a.png)"));
        project.merge();
        assert_eq!(
            project.read("main/wp-content/uploads/page.css"),
            "url(https://site.example/a.png)"
        );
        assert_eq!(
            ["u0", "u1", "u2"].map(|name| project.option("main", name).replace("\\\\", "\\")),
            values("https://site.example")
        );
        assert_eq!(
            project.select("main", "SELECT guid FROM wp_posts WHERE ID > 2"),
            ["https://site.example/?p=9"]
        );
        project.ok("merge main --into work");
        assert_eq!(project.merge()["status"], "up_to_date");
    }
}

#[test]
fn what_browsing_writes_is_no_change() {
    let browse = set("widget_pages", &php(&json!({"_multiwidget": 1})))
        + &set("cron", &php(&json!({"5": {"wp_version_check": {"x": {"schedule": "daily"}}}})))
        + r#"INSERT INTO wp_posts (post_status) VALUES ('auto-draft');
             INSERT INTO wp_posts (post_type, post_name, post_content) VALUES
                 ('wp_navigation', 'navigation', '<!-- wp:page-list /-->'), ('wp_global_styles', 'styles', '{"version": 3}');"#
        + &super::tag("theme").replace("post_tag", "wp_theme");
    let project = diverged("", &browse, &browse);
    std::fs::create_dir_all(project.path("work/wp-content/uploads/2026/01")).unwrap();
    assert!(project.text("branch diff work").stdout.contains("no changes"));
    assert_eq!(project.merge()["status"], "up_to_date");

    project.sql(
        "work",
        "UPDATE wp_posts SET post_content = 'Links' WHERE post_type = 'wp_navigation'",
    );
    project.merge();
    let made = "SELECT post_content FROM wp_posts WHERE post_type LIKE 'wp%'";
    assert_eq!(project.select("main", made), ["Links", r#"{"version": 3}"#]);
}

#[test]
fn generated_files_get_mains_address_merge_after_merge() {
    const PREVIEW: &str = "http://work.wp.localhost:18080";
    let style = |url: &str, picture: &str| format!("a{{background:url({url}/{picture}.png)}}");
    for file in ["wp-content/uploads/builder/page.css", "wp-content/et-cache/page.css"] {
        let project = diverged("", "", "");
        let [theirs, ours] = ["work", "main"].map(|side| format!("{side}/{file}"));
        project.write("work/wp-content/plugins/own/hosts.js", PREVIEW);
        for picture in ["a", "b"] {
            project.write(&theirs, style(PREVIEW, picture));
            project.merge();
            assert_eq!(project.read(&ours), style("https://site.example", picture));
            assert_eq!(project.merge()["status"], "up_to_date");
        }
        assert_eq!(project.read("main/wp-content/plugins/own/hosts.js"), PREVIEW);
        project.ok("branch undo");
        assert_eq!(project.read(&ours), style("https://site.example", "a"));
        project.merge();

        project.write(&theirs, style(PREVIEW, "c"));
        project.ok("merge main --into work");
        assert_eq!(project.read(&theirs), style(PREVIEW, "c"));
        project.kill_at("merge work --into main", "before-file-op");
        project.ok("recover-crash --finish");
        assert_eq!(project.read(&ours), style("https://site.example", "c"));

        project.write(&theirs, style(PREVIEW, "d"));
        project.write(&ours, style("https://site.example", "e"));
        assert_eq!(project.conflicts(), ["file-conflict"]);
        project.ok("branch reset main --from work --force");
        assert_eq!(project.read(&ours), style("https://site.example", "d"));
        project.ok("gc");
        assert_eq!(project.ok("integrity check --full")["findings"], json!([]));
    }
}

#[test]
fn a_choice_settles_only_the_disputed_parts_of_a_cell_and_a_file() {
    let text = |first: &str, last: &str| format!("{first}\n\nsame\n\n{last}\n\nend\n");
    let write = |text| format!("UPDATE wp_posts SET post_content = '{text}' WHERE ID = 1;");
    for (choice, first) in [("source", "ten"), ("target", "eight")] {
        let project = Project::site(WORDPRESS);
        let save = |branch: &str, text: String| {
            project.write(&format!("{branch}/notes.txt"), &text);
            project.sql(branch, &write(text));
        };
        save("main", text("nine", "free"));
        project.ok("init");
        project.ok("branch create work");
        save("work", text("ten", "free") + "\nsame too\n");
        save("main", text("eight", "paid"));
        project.ok(&format!("merge work --into main --on-conflict {choice}"));
        let content = project.select("main", "SELECT post_content FROM wp_posts WHERE ID = 1");
        let expected = text(first, "paid") + "\nsame too\n";
        assert_eq!(content, [expected.replace("\n", r"\n")]);
        assert_eq!(project.read("main/notes.txt"), expected);
    }
}

#[test]
fn to_keep_a_deleted_thing_keeps_both_sides_edits_of_what_uses_it() {
    let mods = |value| set("theme_mods_t", &php(&value));
    let project = diverged(
        &mods(json!({"a": 1})),
        &mods(json!({"a": 1, "header_image_data": {"attachment_id": 2}})),
        &(mods(json!({"a": 2})) + "DELETE FROM wp_posts WHERE ID = 2;"),
    );
    project.settle("deleted-reference", "source");
    let both = json!({"a": 2, "header_image_data": {"attachment_id": 2}});
    assert_eq!(project.option("main", "theme_mods_t"), php(&both));
}

#[test]
fn a_blocks_note_and_a_default_term_are_references() {
    let note = r#"UPDATE wp_posts SET post_content = '<!-- wp:a {"metadata":{"noteId":1}} /-->';"#;
    let term =
        "DELETE FROM wp_terms; DELETE FROM wp_term_taxonomy; DELETE FROM wp_term_relationships";
    for (work, main) in [(note, "DELETE FROM wp_comments"), (&set("default_term_genre", "1"), term)]
    {
        let project = diverged("INSERT INTO wp_comments (comment_post_ID) VALUES (1);", work, main);
        assert_eq!(project.conflicts(), ["deleted-reference"]);
    }
}

#[test]
fn both_sides_add_lines_to_a_list_of_words() {
    for (base, merged) in [("", r"pills\nspam\ncasino"), ("old\n", r"old\npills\nspam\ncasino")] {
        let [base, work, main] = ["", "casino\nspam", "pills\nspam"]
            .map(|new| set("disallowed_keys", format!("{base}{new}").trim()));
        let project = diverged(&base, &work, &main);
        project.merge();
        assert_eq!(project.option("main", "disallowed_keys"), merged);
    }
}

#[test]
fn a_string_that_was_moved_and_edited_conflicts_with_its_deletion() {
    let list = |items: &[&str]| set("notices", &php(&json!(items)));
    let project = diverged(
        &list(&["item 1", "item 2", "item 3"]),
        &list(&["item 2", "item 3", "item 1 edited"]),
        &list(&["item 2", "item 3"]),
    );
    project.settle("cell-conflict", "target");
    assert_eq!(project.option("main", "notices"), php(&json!(["item 2", "item 3"])));
}

#[test]
fn a_choice_settles_one_key_of_a_file_that_both_sides_created() {
    for (choice, size) in [("source", 1), ("target", 2)] {
        let project = diverged("", "", "");
        project.write("work/new.json", r#"{"size":1,"theirs":true}"#);
        project.write("main/new.json", r#"{"size":2,"ours":true}"#);
        project.settle("file-add-collision", choice);
        assert_eq!(
            project.read("main/new.json"),
            format!(r#"{{"size":{size},"ours":true,"theirs":true}}"#)
        );
    }
}
