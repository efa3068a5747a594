//! Lists that span several rows: repeaters, classic menus and footnotes.

use serde_json::json;

use super::{NEWEST_POST, diverged, meta, php, set};
use crate::support::Project;

/// Saves a repeater as ACF does. Each row is `NAME:PHONE`.
fn team(rows: &str) -> String {
    let mut sql = "DELETE FROM wp_postmeta;".to_owned();
    for (at, row) in rows.split(' ').enumerate() {
        let (name, phone) = row.split_once(':').unwrap();
        sql += &meta(2, &format!("team_{at}_name"), name);
        sql += &meta(2, &format!("_team_{at}_name"), "field_1");
        sql += &meta(2, &format!("team_{at}_phone"), phone);
    }
    sql + &meta(2, "team", &rows.split(' ').count().to_string())
}

#[track_caller]
fn assert_team(project: &Project, rows: &str) {
    let select = "SELECT meta_key, meta_value FROM wp_postmeta ORDER BY 1";
    let merged = project.select("main", select);
    project.converges();
    project.sql("work", &team(rows));
    assert_eq!(merged, project.select("work", select));
}

#[test]
fn an_edit_follows_its_row_of_a_repeater() {
    for [work, main, merged] in [
        ["Cy: Bob: Ann:", "Ann:5 Bob: Cy:", "Cy: Bob: Ann:5"],
        ["Ann: Bob: Cy:5", "Bob: Cy:", "Bob: Cy:5"],
        ["Ann: Bob: Cy: Di:1", "Ann: Bob: Cy: Ed:2", "Ann: Bob: Cy: Ed:2 Di:1"],
    ] {
        let project = diverged(&team("Ann: Bob: Cy:"), &team(work), &team(main));
        project.merge();
        assert_team(&project, merged);
    }
}

#[test]
fn a_choice_settles_one_field_of_a_repeater() {
    let project = diverged(&team("Ann: Bob:"), &team("Bob: Ann:1"), &team("Ann:2 Bob:3"));
    project.settle("cell-conflict", "source");
    assert_team(&project, "Bob:3 Ann:1");
}

/// Saves the menu as the menu screen does, at a time of the day `day`. `X<B` is below B.
fn save_menu(titles: &str, day: u32) -> String {
    let is_item = "post_type = 'nav_menu_item'";
    let mut sql = format!("UPDATE wp_posts SET menu_order = 0 WHERE {is_item};");
    for (item, position) in titles.split(' ').zip(1..) {
        let (title, parent) = item.split_once('<').unwrap_or((item, ""));
        let name = &title[..1];
        sql += &format!(
            "INSERT INTO wp_posts (post_type, post_name) SELECT 'nav_menu_item', '{name}'
                 WHERE '{name}' NOT IN (SELECT post_name FROM wp_posts);
             INSERT INTO wp_term_relationships (object_id, term_taxonomy_id)
                 SELECT {NEWEST_POST}, 2 WHERE changes();
             UPDATE wp_posts SET post_title = '{title}', menu_order = {position},
                 post_date = '2026-02-0{day}', post_date_gmt = '2026-02-0{day}' WHERE post_name = '{name}';
             INSERT INTO wp_postmeta (post_id, meta_key, meta_value)
                 SELECT item.ID, '_menu_item_menu_item_parent', parent.ID FROM wp_posts item, wp_posts parent
                 WHERE item.post_name = '{name}' AND parent.post_name = '{parent}'
                     AND item.ID NOT IN (SELECT post_id FROM wp_postmeta);"
        );
    }
    sql + &format!(
        "DELETE FROM wp_posts WHERE {is_item} AND menu_order = 0;
         DELETE FROM wp_term_relationships WHERE object_id NOT IN (SELECT ID FROM wp_posts);"
    )
}

fn with_menus(work: &str, main: &str) -> Project {
    let menu = "ALTER TABLE wp_posts ADD COLUMN menu_order INTEGER NOT NULL DEFAULT 0;
        INSERT INTO wp_terms VALUES (2, 'Top', 'top');
        INSERT INTO wp_term_taxonomy (term_id, taxonomy) VALUES (2, 'nav_menu');";
    diverged(
        &(menu.to_owned() + &save_menu("A B C D", 1)),
        &save_menu(work, 2),
        &save_menu(main, 3),
    )
}

#[track_caller]
fn assert_menu(project: &Project, titles: &str) {
    let select = "SELECT menu_order, post_title FROM wp_posts WHERE menu_order ORDER BY 1";
    let expected: Vec<_> =
        (1..).zip(titles.split(' ')).map(|(n, it)| format!("{n}|{it}")).collect();
    assert_eq!(project.select("main", select), expected);
    project.converges();
}

#[test]
fn a_menu_that_both_sides_saved_has_the_order_of_both() {
    for [work, main, merged] in [
        ["About B C D", "A B C Deals", "About B C Deals"],
        ["R S A B C D", "A B C D T", "R S A B C D T"],
        ["D A B C", "A C Deals", "Deals A C"],
        ["B C D", "A B D C", "B D C"],
        ["A C D B", "A B X<B C D", "A C D B X"],
        ["A B X<B Y<X Z<B C D", "B A C D", "B X Y Z A C D"],
        ["A B X<B C D", "C D A B Y<B", "C D A B Y X"],
        ["A B C<B D", "B A C D", "B C A D"],
    ] {
        let project = with_menus(work, main);
        project.merge();
        assert_menu(&project, merged);
    }
}

#[test]
fn two_orders_of_a_menu_are_one_conflict() {
    let project = with_menus("B A C D", "A C B Deals T");
    project.settle("cell-conflict", "source");
    assert_menu(&project, "B A C Deals T");
}

/// Six paragraphs, of which those named in `notes` have a footnote.
fn with_footnotes(notes: &str) -> (String, String) {
    let paragraph = |id: char| {
        let marker = notes.find(id).map_or(String::new(), |at| {
            format!(r##"<sup data-fn="{id}"><a href="#{id}">{}</a></sup>"##, at + 1)
        });
        format!("<!-- wp:paragraph --><p>On {id}.{marker}</p><!-- /wp:paragraph -->")
    };
    let list: Vec<_> = notes.chars().map(|id| json!({"content": "Note", "id": id})).collect();
    (('a'..='f').map(paragraph).collect::<Vec<_>>().join("\n\n"), json!(list).to_string())
}

#[test]
fn footnotes_are_numbered_and_listed_in_the_order_of_the_text() {
    let save = |notes: &str| {
        let (content, list) = with_footnotes(notes);
        let list = if notes.is_empty() { String::new() } else { meta(1, "footnotes", &list) };
        format!(
            "DELETE FROM wp_postmeta; UPDATE wp_posts SET post_content = '{content}' WHERE ID = 1; {list}"
        )
    };
    for [base, work, main, merged] in [["bd", "abd", "bdf", "abdf"], ["", "b", "e", "be"]] {
        let project = diverged(&save(base), &save(work), &save(main));
        project.merge();
        let select =
            "SELECT post_content, meta_value FROM wp_posts JOIN wp_postmeta ON post_id = ID";
        let (content, list) = with_footnotes(merged);
        assert_eq!(
            project.select("main", select),
            [format!("{content}|{list}").replace("\n", r"\n")]
        );
    }
}

#[test]
fn both_sides_add_to_an_empty_page_and_a_new_setting() {
    let add = |word: &str| {
        format!("UPDATE wp_posts SET post_content = '<!-- wp:{word} /-->' WHERE ID = 2;")
            + &set("fonts", &php(&json!({"custom": [{"slug": word}]})))
    };
    let project = diverged("", &add("inter"), &add("lato"));
    project.merge();
    assert_eq!(
        project.select("main", "SELECT post_content FROM wp_posts WHERE ID = 2"),
        [r"<!-- wp:lato /-->\n\n<!-- wp:inter /-->"]
    );
    let fonts = json!({"custom": [{"slug": "lato"}, {"slug": "inter"}]});
    assert_eq!(project.option("main", "fonts"), php(&fonts));
}

#[test]
fn two_first_versions_of_a_template_are_not_added_up() {
    let write = |name: &str| {
        format!("UPDATE wp_posts SET post_content = '<!-- wp:{name} /-->' WHERE ID = 2")
    };
    let base = "UPDATE wp_posts SET post_type = 'wp_template_part' WHERE ID = 2;";
    assert_eq!(diverged(base, &write("a"), &write("b")).conflicts(), ["cell-conflict"]);
}
