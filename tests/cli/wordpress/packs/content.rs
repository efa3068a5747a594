//! The packs for page builders, SEO, fields, languages, forms and redirects.

use serde_json::json;

use super::{NEWEST_POST, diverged, id, meta, php, post, put, set};

#[test]
fn elementor_renders_again_what_only_the_target_had_cached() {
    let layout = |first: &str, second: &str| {
        put(
            "about",
            "_elementor_data",
            &json!([{"id": "a", "title": first}, {"id": "b", "title": second}]).to_string(),
        ) + &format!("UPDATE wp_posts SET post_content = '{first}{second}' WHERE ID = 2;")
    };
    let visit = |side| meta(1, "_elementor_css", side) + &meta(2, "_elementor_element_cache", side);
    let base = set("elementor_version", "4")
        + &meta(2, "_elementor_edit_mode", "builder")
        + &layout("a", "b");
    let project = diverged(&base, &visit("work"), &(visit("main") + &layout("a", "B")));
    project.write("work/wp-content/uploads/elementor/css/post-2.css", "work");
    assert_eq!(project.merge()["status"], "up_to_date");

    project.sql("work", &layout("A", "b"));
    project.merge();
    assert_eq!(
        project.meta_of("main", "about", "_elementor_data"),
        [r#"[{"id":"a","title":"A"},{"id":"b","title":"B"}]"#]
    );
    let cached = "SELECT count(*) FROM wp_postmeta WHERE meta_value IN ('work', 'main')";
    assert_eq!(project.select("main", cached), ["0"]);
    assert!(!project.has("main/wp-content/uploads/elementor/css"));
    project.sql("main", &visit("main"));
    project.ok("branch reset work --from main");
    assert_eq!(project.select("work", cached), ["0"]);
    project.ok("undo");
    assert_eq!(project.select("main", cached), ["0"]);
}

#[test]
fn an_image_deep_in_a_layout_is_a_reference() {
    let layout = json!([{"elements": [{"settings": {"background_image": {"id": 3}}}]}]).to_string();
    let base = set("elementor_version", "4") + &post("attachment", "picture", &[]);
    let project =
        diverged(&base, &meta(2, "_elementor_data", &layout), "DELETE FROM wp_posts WHERE ID = 3");
    assert_eq!(project.conflicts(), ["deleted-reference"]);
}

#[test]
fn yoast_loses_the_rows_of_the_posts_that_change_and_keeps_the_others() {
    let base = "CREATE TABLE wp_yoast_indexable (id INTEGER PRIMARY KEY AUTOINCREMENT, object_type TEXT, object_id INTEGER, title TEXT);";
    let visit = |side| {
        format!(
            "INSERT INTO wp_yoast_indexable (object_type, object_id, title) VALUES ('post', 1, '{side}'), ('post', 2, '{side}'), ('term', 2, '{side}');"
        )
    };
    let project =
        diverged(base, &(visit("work") + &meta(2, "_yoast_wpseo_title", "New")), &visit("main"));
    project.merge();
    let rows = "SELECT object_type, object_id, title FROM wp_yoast_indexable";
    assert_eq!(project.select("main", rows), ["post|1|main", "term|2|main"]);
    project.sql("work", &set("permalink_structure", "/%postname%/"));
    project.merge();
    assert_eq!(project.select("main", rows), [""; 0]);
}

fn acf_field(slug: &str, name: &str, kind: &str) -> String {
    format!(
        "INSERT INTO wp_posts (post_type, post_name, post_excerpt, post_content, post_parent) VALUES ('acf-field', '{slug}', '{name}', '{}', 1);",
        php(&json!({"type": kind}))
    )
}

#[test]
fn an_acf_field_s_type_says_what_its_value_is() {
    let related = |ids: &[&str]| put("about", "related", &php(&json!(ids)));
    let base = set("acf_version", "6")
        + &acf_field("field_1", "related", "relationship")
        + &meta(2, "_related", "field_1");
    let base = base + &post("page", "a", &[]) + &post("page", "b", &[]) + &related(&["1"]);
    let project = diverged(&base, &related(&["1", "4"]), &related(&["1", "5"]));
    project.merge();
    assert_eq!(project.meta_of("main", "about", "related"), [php(&json!(["1", "5", "4"]))]);
    let project = diverged(&base, &related(&["4"]), "DELETE FROM wp_posts WHERE ID = 4");
    assert_eq!(project.conflicts(), ["deleted-reference"]);
    let project = diverged(
        &base,
        &acf_field("field_2", "phone", "text"),
        &acf_field("field_3", "phone", "text"),
    );
    assert_eq!(project.conflicts(), ["duplicate-key"]);
}

#[test]
fn translation_groups_that_share_a_post_are_one() {
    let translate = |slug: &str, language: &str| {
        post("page", slug, &[])
            + &format!(
                "INSERT INTO wp_terms (name, slug) VALUES ('pll_{slug}', 'pll_{slug}');
                 INSERT INTO wp_term_taxonomy (term_id, taxonomy, count, description) SELECT max(term_id), 'post_translations', 2,
                     'a:2:{{s:2:\"en\";i:2;s:2:\"{language}\";i:' || {NEWEST_POST} || ';}}' FROM wp_terms;
                 INSERT INTO wp_term_relationships SELECT ID, (SELECT max(term_taxonomy_id) FROM wp_term_taxonomy), 0
                     FROM wp_posts WHERE ID IN (2, {NEWEST_POST});"
            )
    };
    let base = set("polylang", "a:0:{}");
    let project = diverged(&base, &translate("propos", "fr"), &translate("ueber", "de"));
    project.merge();
    let [de, fr] = ["ueber", "propos"]
        .map(|slug| project.select("main", &format!("SELECT {}", id(slug))).concat());
    assert_eq!(
        project.select("main", "SELECT count, description FROM wp_term_taxonomy WHERE term_id > 1"),
        [format!("3|a:3:{{s:2:\"en\";i:2;s:2:\"de\";i:{de};s:2:\"fr\";i:{fr};}}")]
    );
    let project = diverged(&base, &translate("propos", "fr"), &translate("sur", "fr"));
    assert_eq!(project.conflicts(), ["cell-conflict"]);
}

#[test]
fn forms_merge_and_their_entries_stay() {
    let base = set("wpcf7", "a:0:{}")
        + "CREATE TABLE wp_fluentform_forms (id INTEGER PRIMARY KEY AUTOINCREMENT, title TEXT, status TEXT, updated_at TEXT);
           CREATE TABLE wp_fluentform_submissions (id INTEGER PRIMARY KEY AUTOINCREMENT, form_id INTEGER, response TEXT);
           INSERT INTO wp_fluentform_forms VALUES (1, 'Contact', 'draft', '2026-01-01');";
    let send = |text: &str| {
        post("flamingo_inbound", "hello", &[("_message", text)])
            + &format!(
                "INSERT INTO wp_term_relationships VALUES ({NEWEST_POST}, 1, 0); UPDATE wp_term_taxonomy SET count = count + 1;
                 INSERT INTO wp_fluentform_submissions (form_id, response) SELECT max(id), '{text}' FROM wp_fluentform_forms;"
            )
    };
    let work = "UPDATE wp_fluentform_forms SET title = 'Write', updated_at = '2026-03-01';
        INSERT INTO wp_fluentform_forms (title) VALUES ('Quote');";
    let main = "UPDATE wp_fluentform_forms SET status = 'published', updated_at = '2026-02-01';";
    let project = diverged(&base, &(send("test") + work), main);
    let diff = project.text("diff work").stdout;
    assert!(
        diff.contains("changed form \"Write\" (1): title")
            && diff.ends_with("2 form entries stay in work.\n"),
        "{diff}"
    );
    project.merge();
    assert_eq!(
        project.select("main", "SELECT * FROM wp_fluentform_forms WHERE id = 1"),
        ["1|Write|published|2026-03-01"]
    );
    assert_eq!(project.select("main", "SELECT count FROM wp_term_taxonomy"), ["1"]);

    project.sql("main", &send("real"));
    project.ok("undo");
    let entries = "SELECT response FROM wp_fluentform_submissions UNION ALL SELECT meta_value FROM wp_postmeta";
    assert_eq!(project.select("main", entries), ["real", "real"]);
}

#[test]
fn a_redirect_s_hits_are_main_s() {
    let base = "CREATE TABLE wp_redirection_items (id INTEGER PRIMARY KEY AUTOINCREMENT, url TEXT, action_data TEXT DEFAULT '/',
            last_count INTEGER DEFAULT 0, match_type TEXT DEFAULT 'url', regex INTEGER DEFAULT 0, status TEXT DEFAULT 'enabled');
        INSERT INTO wp_redirection_items (url) VALUES ('/a'), ('/b');";
    let follow =
        |times| format!("UPDATE wp_redirection_items SET last_count = last_count + {times};");
    let add = |url| format!("INSERT INTO wp_redirection_items (url) VALUES ('{url}');");
    let work = add("/c")
        + &follow(9)
        + "UPDATE wp_redirection_items SET action_data = '/new' WHERE id = 1; DELETE FROM wp_redirection_items WHERE id = 2;";
    let project = diverged(base, &work, &follow(2));
    let rows = "SELECT url, action_data, last_count FROM wp_redirection_items";
    project.merge();
    assert_eq!(project.select("main", rows), ["/a|/new|2", "/c|/|0"]);
    project.sql("main", &follow(1));
    project.sql("work", &follow(5));
    project.ok("merge main --into work");
    assert_eq!(project.select("work", rows), ["/a|/new|3", "/c|/|1"]);
    project.ok("undo");
    assert_eq!(project.select("main", rows), ["/a|/|3", "/b|/|2"]);
    assert_eq!(diverged(base, &add("/c"), &add("/c")).conflicts(), ["duplicate-key"]);
}

#[test]
fn an_address_in_base64_is_replaced() {
    // `<a href="https://HOST.example/x">`, URL-encoded and then in Base64.
    let [stage, site] = [
        "JTNDYSUyMGhyZWYlM0QlMjJodHRwcyUzQSUyRiUyRnN0YWdlLmV4YW1wbGUlMkZ4JTIyJTNF",
        "JTNDYSUyMGhyZWYlM0QlMjJodHRwcyUzQSUyRiUyRnNpdGUuZXhhbXBsZSUyRnglMjIlM0U=",
    ]
    .map(|code| format!("[vc_raw_html]{code}[/vc_raw_html][vc_gmaps link=\"#E-8_{code}\"]"));
    let work = set("home", "https://stage.example")
        + &format!("UPDATE wp_posts SET post_content = '{stage}' WHERE ID = 2");
    let project = diverged("", &work, "");
    project.merge();
    assert_eq!(project.select("main", "SELECT post_content FROM wp_posts WHERE ID = 2"), [site]);
}

#[test]
fn a_merge_warns_of_a_form_s_new_recipient() {
    let mail =
        |to, subject| put("contact", "_mail", &php(&json!({"recipient": to, "subject": subject})));
    let base =
        set("wpcf7", "a:0:{}") + &post("wpcf7_contact_form", "contact", &[]) + &mail("shop", "Hi");
    let project = diverged(&base, &mail("shop", "Hello"), "");
    assert_eq!(project.merge()["warnings"], json!([]));
    project.sql("work", &mail("tester", "Hello"));
    let warning = "meta _mail of form \"contact\" (3): its messages go to another recipient now; check that this is no test address";
    assert_eq!(project.merge()["warnings"], json!([warning]));
}
