//! Deleting a thing that the other side began to use takes back that use, and nothing around it.

use serde_json::json;

use super::{diverged, meta, php, set};
use crate::support::Project;

const DELETE: &str = "DELETE FROM wp_posts WHERE ID = 2;";

fn write(content: &str) -> String {
    format!(
        "UPDATE wp_posts SET post_content = '{content}' WHERE ID = 1;
         INSERT INTO wp_posts (post_content) VALUES ('{content}');"
    )
}

fn contents(project: &Project) -> Vec<String> {
    project.select("main", "SELECT post_content FROM wp_posts ORDER BY ID")
}

#[test]
fn only_the_reference_leaves_a_text() {
    let around = |middle: &str| format!("<!-- wp:a -->Room 2<!-- /wp:a -->{middle}<!-- wp:b /-->");
    for (used, left) in [
        (r#" <!-- wp:block {"ref":2} /-->"#, ""),
        (
            r#"<!-- wp:image {"id":2} --><figure><img class="wp-image-2"/></figure><!-- /wp:image -->"#,
            "",
        ),
        (
            r#"<!-- wp:cover {"id":2,"dim":2} --><img class="wp-image-2">Sale<!-- /wp:cover -->"#,
            r#"<!-- wp:cover {"dim":2} -->Sale<!-- /wp:cover -->"#,
        ),
        (
            r#"<!-- wp:query {"query":{"exclude":[2,1]}} /-->"#,
            r#"<!-- wp:query {"query":{"exclude":[1]}} /-->"#,
        ),
        (r#"[gallery ids="1,2" columns="2"][gallery ids="2"]"#, r#"[gallery ids="1" columns="2"]"#),
        (r#"See <a rel="attachment wp-att-2">this</a>."#, "See this."),
    ] {
        let writes = write(&around(used));
        for (work, main, deleter) in [(DELETE, &*writes, "source"), (&writes, DELETE, "target")] {
            let project = diverged("", work, main);
            assert_eq!(project.conflicts(), ["deleted-reference"]);
            project.ok(&format!("merge work --on-conflict {deleter}"));
            assert_eq!(contents(&project), [around(left), around(left)]);
        }
    }
}

#[test]
fn only_the_reference_leaves_a_setting() {
    let settings =
        |mods, sticky| set("theme_mods_t", &php(&mods)) + &set("sticky_posts", &php(&sticky));
    let project = diverged(
        &settings(json!({"a": 1}), json!([])),
        &(settings(json!({"a": 1, "b": 1}), json!([])) + DELETE),
        &settings(json!({"a": 2, "custom_logo": 2}), json!([2, 1])),
    );
    project.settle("deleted-reference", "source");
    assert_eq!(project.option("main", "theme_mods_t"), php(&json!({"a": 2, "b": 1})));
    assert_eq!(project.option("main", "sticky_posts"), php(&json!([1])));
    project.converges();
}

#[test]
fn a_use_goes_as_narrowly_with_a_thing_that_was_also_edited() {
    let main = write(r#"New<!-- wp:block {"ref":2} /-->"#) + &meta(2, "subtitle", "Us");
    let project = diverged("", DELETE, &(main + "UPDATE wp_posts SET post_title = 'Edited'"));
    project.settle("row-source-deleted", "source");
    assert_eq!(contents(&project), ["New", "New"]);
}

#[test]
fn a_caption_is_listed_and_no_blanket_choice_removes_it() {
    let image = r#"<!-- wp:image {"id":2} --><figcaption>Our shop</figcaption><!-- /wp:image -->"#;
    let main = format!("UPDATE wp_posts SET post_content = '<!-- wp:a /-->{image}' WHERE ID = 1");
    let project = diverged("", DELETE, &main);
    let conflicts = project.run("merge work --on-conflict source").data(3)["conflicts"].take();
    let subject = r#"the use of page "About" (2) in post_content of post "Hello" (1), with its text "Our shop""#;
    assert_eq!(
        conflicts[0]["changes"]["source"][1],
        json!({"action": "remove", "subject": subject, "loses": "made"})
    );
    project.merge_choosing("source");
    assert_eq!(contents(&project), ["<!-- wp:a /-->"]);
}
