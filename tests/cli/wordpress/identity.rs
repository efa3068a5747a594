//! Things that both sides made: one thing, or two that need telling apart.

use serde_json::json;

use super::{NEWEST_POST, diverged, meta, php, publish, set, tag};

const TAGGED: &str = "SELECT post_name, slug, count FROM wp_posts JOIN wp_term_relationships ON object_id = ID
    JOIN wp_term_taxonomy USING (term_taxonomy_id) JOIN wp_terms USING (term_id) WHERE ID > 1 ORDER BY 1";

#[test]
fn meta_is_known_by_its_object_and_key() {
    let readd = format!("DELETE FROM wp_postmeta WHERE meta_key = 'a'; {}", meta(1, "a", "old"));
    let project = diverged(
        &(meta(1, "a", "old") + &meta(1, "list", "flour")),
        &(readd + &meta(1, "list", "salt") + &meta(1, "same", "yes")),
        &(meta(1, "list", "yeast")
            + &meta(1, "same", "yes")
            + "UPDATE wp_postmeta SET meta_value = 'new' WHERE meta_key = 'a'"),
    );
    project.merge();
    let all = project.select("main", "SELECT meta_key, meta_value FROM wp_postmeta ORDER BY 1, 2");
    assert_eq!(all, ["a|new", "list|flour", "list|salt", "list|yeast", "same|yes"]);
    diverged("", &meta(1, "sub", "a"), &meta(1, "sub", "b"))
        .settle("row-insert-collision", "source");
}

#[test]
fn a_unified_tag_stays_one_in_later_merges_both_ways() {
    let project = diverged("", &(publish("a") + &tag("rust")), &(publish("b") + &tag("rust")));
    assert_eq!(project.merge()["warnings"], json!([]));
    project.sql("work", &(publish("c") + &tag("rust")));
    project.merge();
    project.sql("work", &(publish("d") + &tag("rust")));
    project.ok("merge main --into work");
    project.merge();
    assert_eq!(project.select("main", TAGGED), ["a|rust|4", "b|rust|4", "c|rust|4", "d|rust|4"]);
    project.converges();
}

#[test]
fn new_widgets_with_one_number_are_both_kept() {
    let widgets = |texts: &[&str]| {
        let numbered =
            (2..).zip(texts).map(|(number, text)| (number.to_string(), json!({"content": text})));
        let ids: Vec<_> = (2..texts.len() + 2).map(|number| format!("block-{number}")).collect();
        [php(&numbered.collect()), php(&json!({"side": ids}))]
    };
    let save = |texts| {
        let [blocks, sidebars] = widgets(texts);
        set("widget_block", &blocks) + &set("sidebars_widgets", &sidebars)
    };
    let project = diverged(&save(&["old"]), &save(&["old", "ours"]), &save(&["old", "theirs"]));
    project.merge();
    project.sql("work", &save(&["old", "edited", "another"]));
    project.merge();
    let stored = ["widget_block", "sidebars_widgets"].map(|name| project.option("main", name));
    assert_eq!(stored, widgets(&["old", "theirs", "edited", "another"]));
    project.converges();
}

#[test]
fn two_uploads_with_one_name_both_survive() {
    let described = |stem: &str| {
        php(
            &json!({"file": format!("26/{stem}.jpg"), "sizes": {"s": {"file": format!("{stem}-9x9.jpg")}}}),
        )
    };
    let show = |slug: &str| {
        format!(
            "INSERT INTO wp_posts (post_name, post_content) VALUES ('{slug}', 'https://site.example/wp-content/uploads/26/photo-9x9.jpg');"
        )
    };
    let upload = "INSERT INTO wp_posts (post_type, post_status, post_name) VALUES ('attachment', 'inherit', 'photo');".to_owned()
        + &meta(NEWEST_POST, "_wp_attached_file", "26/photo.jpg")
        + &meta(NEWEST_POST, "_wp_attachment_metadata", &described("photo"));
    let project = diverged("", &(upload.clone() + &show("work")), &(upload + &show("main")));
    for (branch, file) in ["work", "main"]
        .into_iter()
        .flat_map(|branch| ["photo", "photo-9x9"].map(|file| (branch, file)))
    {
        project.write(&format!("{branch}/wp-content/uploads/26/{file}.jpg"), branch);
    }
    assert_eq!(project.merge()["warnings"], json!([]));
    project.sql("work", &show("work-later"));
    project.merge();
    for post in project
        .select("main", "SELECT post_name, post_content FROM wp_posts WHERE post_content != ''")
    {
        let (slug, path) = post.split_once("|https://site.example").unwrap();
        assert!(slug.starts_with(&project.read(&format!("main{path}"))), "{post}");
    }
    let values = project.select("main", "SELECT meta_value FROM wp_postmeta WHERE post_id > 99");
    assert_eq!(values, ["26/photo-1.jpg".into(), described("photo-1")]);
    project.converges();
}

#[test]
fn a_renumbered_post_takes_its_references_along() {
    let cron = |id: i64, hash: &str| {
        php(&json!({"9": {"publish_future_post": {hash: {"args": [id], "schedule": false}}}}))
    };
    let work = set("cron", &cron(3, "old"))
        + &set("page_on_front", "3")
        + &set("featured", "3")
        + &meta(1, "related", "3")
        + r#"INSERT INTO wp_posts (ID, post_title, guid) VALUES (3, 'Ours', 'https://site.example/?p=3');
             INSERT INTO wp_posts (post_type, post_parent, post_name) VALUES ('revision', 3, '3-revision-v1');
             UPDATE wp_posts SET post_content = '[gallery ids="2,3"]' WHERE ID = 1;
             INSERT INTO wp_orders VALUES (1, 3);"#;
    let project = diverged(
        "CREATE TABLE wp_orders (id INTEGER PRIMARY KEY, product);",
        &work,
        &publish("theirs"),
    );
    project.configure(
        "[rules.references]\ncolumns = { 'orders.product' = 'posts' }\nmeta = { related = 'posts' }\noptions = { featured = 'posts' }",
    );
    assert_eq!(project.settle("id-collision", "both")["warnings"].as_array().unwrap().len(), 1);
    let held = "SELECT ID, guid FROM wp_posts WHERE post_title = 'Ours'
        UNION ALL SELECT post_parent, post_name FROM wp_posts WHERE post_type = 'revision'
        UNION ALL SELECT product, meta_value FROM wp_orders, wp_postmeta
        UNION ALL SELECT ID, post_content FROM wp_posts WHERE ID = 1";
    let expected = [
        "11894|https://site.example/?p=11894",
        "11894|11894-revision-v1",
        "11894|11894",
        r#"1|[gallery ids="2,11894"]"#,
    ];
    assert_eq!(project.select("main", held), expected);
    // What PHP gives for md5(serialize([11894])).
    let options =
        [cron(11_894, "fa9b36bc0c56a3e80ffe7432e1eb4145"), "11894".into(), "11894".into()];
    assert_eq!(
        ["cron", "page_on_front", "featured"].map(|name| project.option("main", name)),
        options
    );
    project.converges();
}

#[test]
fn one_autosave_stays_for_each_post_and_author() {
    let autosave = |day| {
        format!(
            "INSERT INTO wp_posts (post_type, post_parent, post_name, post_modified_gmt) VALUES ('revision', 1, '1-autosave-v1', '{day}'), ('revision', 1, '1-revision-v1', '{day}')"
        )
    };
    let project = diverged("", &autosave(2), &autosave(1));
    project.merge();
    let kept = project.select(
        "main",
        "SELECT post_name, post_modified_gmt FROM wp_posts WHERE post_parent ORDER BY 1, 2",
    );
    assert_eq!(kept, ["1-autosave-v1|2", "1-revision-v1|1", "1-revision-v1|2"]);
}

#[test]
fn main_keeps_its_ids_and_names_when_it_is_the_source() {
    let side =
        publish("launch") + &tag("rust") + &meta(NEWEST_POST, "_wp_attached_file", "photo.jpg");
    let project = diverged("", &side, &side);
    for branch in ["work", "main"] {
        project.write(&format!("{branch}/wp-content/uploads/photo.jpg"), branch);
    }
    project.ok("branch create later --from work");
    project.sql("later", &(publish("z") + &tag("rust")));
    project.ok("merge main --into work --on-conflict source");
    project.merge();
    project.ok("merge later --into main");
    assert_eq!(project.select("main", TAGGED), ["launch|rust|3", "launch-2|rust|3", "z|rust|3"]);
    let own =
        "SELECT ID, term_id FROM wp_posts, wp_terms WHERE post_name = 'launch' AND slug = 'rust'";
    assert_eq!(project.select("main", own), ["3|2"]);
    let photos = ["photo", "photo-1"]
        .map(|name| project.read(&format!("main/wp-content/uploads/{name}.jpg")));
    assert_eq!(photos, ["main", "work"]);
    project.converges();
}

#[test]
fn a_later_upload_may_take_the_name_that_an_earlier_one_was_given() {
    let project = diverged("", "", "");
    let upload = |branch: &str, slug: &str, file: &str| {
        project.sql(branch, &(publish(slug) + &meta(NEWEST_POST, "_wp_attached_file", file)));
        project.write(&format!("{branch}/wp-content/uploads/{file}"), slug);
    };
    upload("main", "live", "photo.jpg");
    for (slug, file) in
        [("first", "photo.jpg"), ("second", "photo-1.jpg"), ("third", "photo-1-1.jpg")]
    {
        upload("work", slug, file);
        project.merge();
    }
    let uploads = project.select(
        "main",
        "SELECT post_name, meta_value FROM wp_posts JOIN wp_postmeta ON post_id = ID",
    );
    assert_eq!(
        uploads,
        ["live|photo.jpg", "first|photo-1.jpg", "second|photo-1-1.jpg", "third|photo-1-1-1.jpg"]
    );
    for (slug, file) in uploads.iter().filter_map(|upload| upload.split_once('|')) {
        assert_eq!(project.read(&format!("main/wp-content/uploads/{file}")), slug);
    }
    project.converges();
}
