//! A side that is chosen wins the disputed parts, and no more.

use forkpress::content::{self, OnDispute};

use crate::support::{group, paragraph, paragraphs, serialized, table, text};

type Merge = fn(&[u8], &[u8], &[u8], OnDispute) -> Option<Vec<u8>>;

/// Takes the base, the two sides, and the result of choosing each.
#[track_caller]
fn check(merge: Merge, versions: [impl AsRef<str>; 5]) {
    let [base, one, other, for_one, for_other] = versions.each_ref().map(|it| it.as_ref());
    let run = |source: &str, target: &str, on_dispute| {
        merge(base.as_bytes(), source.as_bytes(), target.as_bytes(), on_dispute).map(text)
    };
    assert_eq!(run(one, other, OnDispute::Conflict), None);
    assert_eq!(run(one, other, OnDispute::Source).as_deref(), Some(for_one));
    assert_eq!(run(one, other, OnDispute::Target).as_deref(), Some(for_other));
    assert_eq!(run(other, one, OnDispute::Target).as_deref(), Some(for_one));
    assert_eq!(run(other, one, OnDispute::Source).as_deref(), Some(for_other));
}

/// Paragraphs are written with `|` between them.
#[track_caller]
fn check_paragraphs(versions: [&str; 5]) {
    let blocks = |it: &str| paragraphs(&it.split('|').collect::<Vec<_>>());
    check(content::merge_post_content, versions.map(blocks));
}

#[track_caller]
pub fn check_data(versions: [&str; 5]) {
    let merge: Merge = |base, source, target, it| content::merge(Some(base), source, target, it);
    check(merge, versions);
    check(merge, versions.map(serialized));
}

#[test]
fn other_blocks_and_words_still_merge() {
    check_paragraphs(["a|b|c", "x|b 2|c", "y|b|c 2", "x|b 2|c 2", "y|b 2|c 2"]);
    check_paragraphs([
        "We open at nine on all days",
        "We open at ten on all days",
        "We open at eight on all weekdays",
        "We open at ten on all weekdays",
        "We open at eight on all weekdays",
    ]);
}

#[test]
fn a_deletion_or_an_order_is_settled_alone() {
    check_paragraphs(["a|b|c", "b|c|d", "a 2|b|c 2", "b|c 2|d", "a 2|b|c 2|d"]);
    check_paragraphs(["a|b|c", "b|a|c", "a|c 2|b", "b|a|c 2", "a|c 2|b"]);
}

#[test]
fn a_deleted_group_comes_back_whole() {
    let page =
        |inner: &[&str], last| format!("{}\n\n{}", group(&paragraphs(inner)), paragraph(last));
    check(
        content::merge_post_content,
        [
            page(&["a", "b"], "z"),
            paragraph("z 2"),
            page(&["a", "b 2"], "z"),
            paragraph("z 2"),
            page(&["a", "b 2"], "z 2"),
        ],
    );
}

#[test]
fn of_two_wrappers_one_stays() {
    let quote = |inner: &str| format!("<!-- wp:quote -->{inner}<!-- /wp:quote -->");
    let (old, new) = (paragraph("a b c"), paragraph("a b c d"));
    let versions = [old.clone(), group(&old), quote(&new), group(&new), quote(&new)];
    check(content::merge_post_content, versions);
}

#[test]
fn a_blocks_attributes_go_with_its_disputed_tag() {
    let block = |(key, words): (&str, &str)| {
        paragraph(words).replacen("-->\n<p>", &format!("{{\"{key}\":1}} -->\n<p class={key}>"), 1)
    };
    let versions = [("a", "x y z"), ("b", "x y z"), ("c", "x y Z"), ("b", "x y Z"), ("c", "x y Z")];
    check(content::merge_post_content, versions.map(block));
}

#[test]
fn other_keys_and_items_still_merge() {
    check_data([
        r#"{"a":1,"b":1,"c":1,"d":1}"#,
        r#"{"a":2,"b":2,"c":1}"#,
        r#"{"a":3,"b":1,"c":3,"d":3}"#,
        r#"{"a":2,"b":2,"c":3}"#,
        r#"{"a":3,"b":2,"c":3,"d":3}"#,
    ]);
    check_data(["[1,2,3]", "[7,2,3,4]", "[8,2]", "[7,2,4]", "[8,2,4]"]);
}

#[test]
fn other_lines_of_a_file_still_merge() {
    let versions = ["a-b-c-d", "1-B-c-1", "2-b-C-2", "1-B-C-1", "2-B-C-2"];
    check(content::merge_file, versions.map(|it| it.replace('-', "\n\n") + "\n"));
}

#[test]
fn what_has_no_parts_is_taken_whole() {
    check(content::merge_file, ["a\0\nb\nc", "A\0\nb\nc", "a\0\nb\nC", "A\0\nb\nc", "a\0\nb\nC"]);
}

#[test]
fn other_rows_and_columns_still_merge() {
    for versions in [
        [
            "a|1 / b|2",
            "a|5|x / b|2|y",
            "a|6 / b|2 / c|3",
            "a|5|x / b|2|y / c|3|",
            "a|6|x / b|2|y / c|3|",
        ],
        [
            "a|1|x / b|2|y",
            "a|x / b|y / c|z",
            "a|7|x / b|2|w",
            "a|x / b|w / c|z",
            "a|7|x / b|2|w / c||z",
        ],
    ] {
        check(content::merge_post_content, versions.map(table));
    }
}

#[test]
fn an_entry_that_was_moved_and_edited_does_not_undo_its_deletion() {
    for (old, new) in
        [("free parking", "free parking today"), ("apple", "apples"), ("b 1", "b 1 x")]
    {
        let versions = ["OLD|b 2|c", "b 2|c|NEW", "b 2|c", "b 2|c|NEW", "b 2|c"];
        let versions = versions.map(|it| it.replace("OLD", old).replace("NEW", new));
        check_paragraphs(versions.each_ref().map(String::as_str));
        let lists = versions.map(|it| format!(r#"["{}"]"#, it.replace('|', r#"",""#)));
        check_data(lists.each_ref().map(String::as_str));
    }
}

#[test]
fn a_move_to_another_list_key_or_line_does_not_undo_a_deletion() {
    for new in ["buy milk", "buy milk today"] {
        let settled = |base: &str, moved: &str, deleted: &str| {
            let moved = moved.replace("NEW", new);
            [base, &moved, deleted, &moved, deleted].map(String::from)
        };
        for versions in [
            settled(
                r#"{"a":["buy milk","x"],"b":["y"]}"#,
                r#"{"a":["x"],"b":["y","NEW"]}"#,
                r#"{"a":["x"],"b":["y"]}"#,
            ),
            settled(r#"{"a":"buy milk","c":"x"}"#, r#"{"c":"x","b":"NEW"}"#, r#"{"c":"x"}"#),
        ] {
            check_data(versions.each_ref().map(String::as_str));
        }
        check(content::merge_file, settled("buy milk\nb\nc\nd\n", "b\nc\nd\nNEW\n", "b\nc\nd\n"));
    }
}
