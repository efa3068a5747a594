//! Uploads whose name is taken, or was freed.

use super::{NEWEST_POST, meta, set};
use crate::support::{Project, WORDPRESS};

impl Project {
    /// The file holds the attachment's slug.
    fn upload(&self, branch: &str, slug: &str, file: &str) {
        let post =
            format!("INSERT INTO wp_posts (post_type, post_name) VALUES ('attachment', '{slug}');");
        self.sql(branch, &(post + &meta(NEWEST_POST, "_wp_attached_file", file)));
        self.write(&format!("{branch}/wp-content/uploads/{file}"), slug);
    }

    fn delete_old_upload(&self, branch: &str) {
        self.sql(
            branch,
            "DELETE FROM wp_posts WHERE ID = 3; DELETE FROM wp_postmeta WHERE post_id = 3",
        );
        std::fs::remove_file(self.path(&format!("{branch}/wp-content/uploads/a.jpg"))).unwrap();
    }

    #[track_caller]
    fn has_uploads(&self, expected: &[&str]) {
        let select = "SELECT post_name, meta_value FROM wp_posts JOIN wp_postmeta ON post_id = ID ORDER BY 2";
        assert_eq!(self.select("main", select), expected);
        for (slug, file) in expected.iter().filter_map(|upload| upload.split_once('|')) {
            assert_eq!(self.read(&format!("main/wp-content/uploads/{file}")), slug);
        }
        self.converges();
    }
}

/// The base has `a.jpg`, and each of `replacers` has deleted it and uploaded its own.
fn replaced_by(replacers: &[&str]) -> Project {
    let project = Project::site(WORDPRESS);
    project.upload("main", "old", "a.jpg");
    project.ok("init");
    project.ok("branch create work");
    for branch in replacers {
        project.delete_old_upload(branch);
        project.upload(branch, branch, "a.jpg");
    }
    project
}

#[test]
fn an_upload_under_a_freed_name_is_a_new_file() {
    let project = replaced_by(&["work", "main"]);
    project.merge();
    project.has_uploads(&["work|a-1.jpg", "main|a.jpg"]);
    for (replacer, other) in [("work", "main"), ("main", "work")] {
        for deletes_too in [false, true] {
            let project = replaced_by(&[replacer]);
            if deletes_too {
                project.delete_old_upload(other);
            }
            project.merge();
            project.has_uploads(&[&format!("{replacer}|a.jpg")]);
        }
    }
}

#[test]
fn an_attachment_that_is_kept_does_not_share_its_file_with_the_next() {
    for (replacer, editor, choice, expected) in [
        ("work", "main", "target", &["work|a-1.jpg", "old|a.jpg"][..]),
        ("main", "work", "source", &["old|a-1.jpg", "main|a.jpg"]),
        ("main", "work", "target", &["main|a.jpg"]),
    ] {
        let project = replaced_by(&[replacer]);
        project.sql(editor, "UPDATE wp_posts SET post_title = 'Edited' WHERE ID = 3");
        project.settle(
            if replacer == "work" { "row-source-deleted" } else { "row-target-deleted" },
            choice,
        );
        project.has_uploads(expected);
    }
}

#[test]
fn every_spelling_of_a_renamed_uploads_address_follows_it() {
    let links = |n: &str| {
        format!(
            r#"/wp-content/uploads/26/é{n}.jpg /uploads/26/%C3%A9{n}.jpg /uploads/26/%c3%a9{n}.jpg
            ?u=wp-content%2Fuploads%2F26%2F%C3%A9{n}.jpg&v=%252Fuploads%252F26%252F%25C3%25A9{n}.jpg
            \\\/uploads\\\/26\\\/é{n}.jpg wp-content&#x2F;uploads&#x2F;26&#x2F;%C3%A9{n}.jpg
            https://www.site.example/wp-content/uploads/26/é{n}.jpg //i0.wp.com/site.example/uploads/26/é{n}.jpg
            https://other.example/wp-content/uploads/26/é.jpg other.example/uploads/26/é.jpg
            https:\/\/other.example\/uploads\/26\/é.jpg //site.example/?u=%2F%2Fother.example%2Fuploads%2F26%2F%C3%A9.jpg
            \/uploads\/26\/é{n}.jpg /uploads/26/é.jpg.webp /uploads/25/é.jpg"#
        )
    };
    let style = |n: &str| format!("{} url(../26/é{n}.jpg)", links(n));
    let project = Project::branched(WORDPRESS);
    for branch in ["work", "main"] {
        project.upload(branch, branch, "26/é.jpg");
        project
            .sql(branch, &(set(branch, &links("")) + &set(&format!("{branch}_path"), "26/é.jpg")));
        project.write(&format!("{branch}/wp-content/uploads/css/{branch}.css"), style(""));
    }
    project.merge();
    for (branch, number) in [("work", "-1"), ("main", "")] {
        let value = |name: &str| -> String {
            let select = "SELECT option_value FROM wp_options WHERE option_name = ?";
            project.connect("main").query_row(select, [name], |row| row.get(0)).unwrap()
        };
        assert_eq!(value(branch), links(number));
        assert_eq!(value(&format!("{branch}_path")), format!("26/é{number}.jpg"));
        assert_eq!(
            project.read(&format!("main/wp-content/uploads/css/{branch}.css")),
            style(number)
        );
    }
    project.converges();
}

fn picture(url: &str) -> String {
    format!(r#"<p>Our <img src="{url}/wp-content/uploads/a.jpg">shop</p>"#)
}

#[test]
fn a_page_that_has_only_the_address_never_shows_the_next_upload_of_that_name() {
    let page = picture("https://site.example");
    let moved = page.replace("a.jpg", "a-1.jpg");
    for (replacer, user, choice, content, uploads) in [
        ("work", "main", "target", &*page, &["work|a-1.jpg", "old|a.jpg"][..]),
        ("work", "main", "source", "<p>Our shop</p>", &["work|a-1.jpg"]),
        ("main", "work", "source", &moved, &["old|a-1.jpg", "main|a.jpg"]),
        ("main", "work", "target", "<p>Our shop</p>", &["main|a.jpg"]),
    ] {
        let project = replaced_by(&[replacer]);
        project.sql(user, &format!("UPDATE wp_posts SET post_content = '{page}' WHERE ID = 1"));
        assert_eq!(project.conflicts().len(), 1);
        project.merge_choosing(choice);
        assert_eq!(
            project.select("main", "SELECT post_content FROM wp_posts WHERE ID = 1"),
            [content]
        );
        project.has_uploads(uploads);
    }
}

#[test]
fn an_address_is_a_use_in_a_file_too_but_not_on_another_host() {
    let project = replaced_by(&["work"]);
    project.write("main/style.css", "url(/wp-content/uploads/a.jpg)");
    project.settle("deleted-reference", "target");
    project.has_uploads(&["work|a-1.jpg", "old|a.jpg"]);

    let project = replaced_by(&["work"]);
    project.sql("main", &set("banner", &picture("https://other.example")));
    project.merge();
    project.has_uploads(&["work|a.jpg"]);
}

#[test]
fn a_redo_leaves_main_the_upload_that_has_taken_the_name() {
    let project = Project::branched(WORDPRESS);
    project.upload("work", "work", "a.jpg");
    project.merge();
    let undo = project.ok("undo")["run"].take();
    project.upload("main", "main", "a.jpg");
    project.ok(&format!("undo --run {undo}"));
    project.has_uploads(&["work|a-1.jpg", "main|a.jpg"]);
}
