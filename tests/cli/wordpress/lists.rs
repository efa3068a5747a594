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

/// Saves `NAME:PRICE` entries as options or as meta, in whose key `#` is the number and `@` the field.
fn numbered(key: &str, entries: &str, is_meta: bool) -> String {
    let mut sql =
        "DELETE FROM wp_postmeta; DELETE FROM wp_options WHERE option_name GLOB '*[0-9]*';"
            .to_owned();
    for (entry, number) in entries.split(' ').zip(1..) {
        for (field, value) in ["name", "price"].into_iter().zip(entry.split(':')) {
            let key = key.replace('#', &number.to_string()).replace('@', field);
            sql += &if is_meta { meta(2, &key, value) } else { set(&key, value) };
        }
    }
    sql
}

#[test]
fn an_edit_under_a_number_whose_entry_moved_is_one_conflict() {
    let select = "SELECT meta_key, meta_value FROM wp_postmeta UNION ALL
        SELECT option_name, option_value FROM wp_options WHERE option_name GLOB '*[0-9]*' ORDER BY 1";
    for (key, is_meta, choice, merged) in [
        ("slide#_@", false, "source", "Bo:5 Al:5 Cy:7"),
        ("@_#", true, "source", "Bo:5 Al:5 Cy:7"),
        ("@_#", false, "target", "Al:6 Bo:5 Cy:7"),
        ("team[#][@]", true, "target", "Al:6 Bo:5 Cy:7"),
    ] {
        let save = |entries| numbered(key, entries, is_meta);
        let project =
            diverged(&save("Al:5 Bo:5 Cy:5"), &save("Bo:5 Al:5 Cy:5"), &save("Al:6 Bo:5 Cy:7"));
        project.settle("cell-conflict", choice);
        project.sql("work", &save(merged));
        assert_eq!(project.select("main", select), project.select("work", select), "{key}");
    }
}

#[test]
fn parallel_lists_in_two_rows_stay_in_step() {
    let save = |names, prices| {
        "DELETE FROM wp_postmeta;".to_owned()
            + &meta(2, "names", &php(&names))
            + &meta(2, "prices", &php(&prices))
    };
    let project = diverged(
        &save(json!(["Al", "Bo", "Cy"]), json!([5, 5, 7])),
        &save(json!(["Cy", "Bo"]), json!([7, 5])),
        &save(json!(["Al", "Bo", "Cy"]), json!([5, 6, 7])),
    );
    project.merge();
    assert_eq!(
        project.select("main", "SELECT meta_value FROM wp_postmeta ORDER BY meta_key"),
        [php(&json!(["Cy", "Bo"])), php(&json!([7, 6]))]
    );
    project.converges();
}

#[test]
fn an_id_that_is_worked_out_again_is_no_loss() {
    let save = |names: &[&str]| {
        let row = |(name, at)| json!({"id": format!("row{at}"), "name": name});
        json!(names.iter().zip(1..).map(row).collect::<Vec<_>>()).to_string()
    };
    let [base, work, main] =
        [&["Al", "Bo"][..], &["Bo"], &["Al", "Bo", "Cy"]].map(|it| set("team", &save(it)));
    let project = diverged(&base, &work, &main);
    project.merge();
    assert_eq!(project.option("main", "team"), save(&["Bo", "Cy"]));
}

/// Saves a post with one paragraph for each `TEXT:NOTE`. A note's ID is its first word.
fn noted(paragraphs: &[&str]) -> String {
    let (mut content, mut notes) = (String::new(), Vec::new());
    for (text, note) in paragraphs.iter().map(|it| it.split_once(':').unwrap()) {
        let marker = note.split_whitespace().next().map_or(String::new(), |id| {
            notes.push(json!({"content": note, "id": id}));
            format!(r##"<sup data-fn="{id}"><a href="#{id}">{}</a></sup>"##, notes.len())
        });
        content += &format!("<!-- wp:paragraph --><p>{text}{marker}</p><!-- /wp:paragraph --> ");
    }
    let notes = if notes.is_empty() {
        String::new()
    } else {
        meta(1, "footnotes", &json!(notes).to_string())
    };
    format!(
        "DELETE FROM wp_postmeta; UPDATE wp_posts SET post_content = '{content}' WHERE ID = 1; {notes}"
    )
}

#[test]
fn a_choice_keeps_markers_and_notes_together() {
    let select = "SELECT post_content, meta_value FROM wp_posts JOIN wp_postmeta ON post_id = ID";
    let cases: [[&[&str]; 4]; 4] = [
        [
            &["One:a at nine on all days", "Two:b old"],
            &["One:a at ten on all days", "Two:b old"],
            &["One:a at eight on all weekdays", "Two:b new"],
            &["One:a at ten on all weekdays", "Two:b new"],
        ],
        [
            &["We open at nine:"],
            &["We open at ten:"],
            &["We open at eight:a new"],
            &["We open at ten:a new"],
        ],
        [
            &["One:a x", "Two:b y"],
            &["One more:a x", "Two:b y"],
            &["Two:b y"],
            &["One more:a x", "Two:b y"],
        ],
        [&["One:", "Two:b y"], &["Two:b y"], &["One:a new", "Two:b y"], &["Two:b y"]],
    ];
    for [base, work, main, merged] in cases {
        let project = diverged(&noted(base), &noted(work), &noted(main));
        project.settle("cell-conflict", "source");
        project.sql("work", &noted(merged));
        assert_eq!(project.select("main", select), project.select("work", select));
    }
}
