use forkpress::content::{self, MAX_DEPTH, OnDispute::Conflict, php};

use crate::support::{merge, serialized, text};

/// Checks a merge as JSON and as serialized data, in both directions.
#[track_caller]
pub fn check(base: &str, one: &str, other: &str, expected: Option<&str>) {
    for encode in [str::to_owned, serialized] {
        let [base, one, other] = [base, one, other].map(encode);
        assert_eq!(merge(&base, &one, &other), expected.map(encode));
        assert_eq!(merge(&base, &other, &one), expected.map(encode));
    }
}

fn merge_lines(base: &[u8], source: &[u8], target: &[u8]) -> Option<Vec<u8>> {
    content::merge_file(base, source, target, Conflict)
}

#[test]
fn maps_merge_by_key() {
    let base = r#"{"a":{"x":1,"y":1},"b":1}"#;
    check(
        base,
        r#"{"a":{"x":2,"y":1}}"#,
        r#"{"n":1,"a":{"x":1,"y":3},"b":1}"#,
        Some(r#"{"n":1,"a":{"x":2,"y":3}}"#),
    );
    check(r#"{"a":1}"#, r#"{"a":2}"#, r#"{"a":3}"#, None);
    check(r#"{"a":1,"b":1}"#, r#"{"b":1}"#, r#"{"a":3,"b":1}"#, None);
}

#[test]
fn the_order_of_keys_is_merged_too() {
    let base = r#"{"a":1,"b":1,"c":1}"#;
    check(base, r#"{"b":1,"a":1,"c":1}"#, r#"{"a":2,"b":1,"c":1}"#, Some(r#"{"b":1,"a":2,"c":1}"#));
    check(base, r#"{"b":1,"a":1,"c":1}"#, r#"{"a":1,"c":1,"b":1}"#, None);
}

#[test]
fn a_value_that_both_sides_created_is_the_union_of_its_keys() {
    for base in [None, Some(&b""[..]), Some(b"[]")] {
        assert_eq!(
            text(content::merge(base, br#"{"s":1}"#, br#"{"t":1}"#, Conflict).unwrap()),
            r#"{"t":1,"s":1}"#
        );
        assert_eq!(content::merge(base, b"[1]", b"[2]", Conflict).unwrap(), b"[2,1]");
        assert_eq!(content::merge(base, b"[1,2]", b"[3,4]", Conflict), None);
    }
    assert_eq!(content::merge(None, b"a\nb\n", b"a\nc\n", Conflict), None);
}

#[test]
fn two_new_things_with_one_number_are_not_blended() {
    check(r#"{"2":{"a":1}}"#, r#"{"2":{"a":1},"3":{"x":1}}"#, r#"{"2":{"a":1},"3":{"y":1}}"#, None);
}

#[test]
fn lists_merge_as_sequences() {
    check("[1,2,3]", "[0,1,2,3]", "[1,2,9]", Some("[0,1,2,9]"));
    check("[1,2,3]", "[2,3]", "[1,2]", Some("[2]"));
    check("[1,2,3]", "[1]", "[1,2]", Some("[1]"));
    assert_eq!(merge("[1,2]", "[1,2,3]", "[1,2,4]").unwrap(), "[1,2,4,3]");
    check("[1,2,3]", "[1,3]", "[1,9,3]", None);
    check("[1,2,3]", "[9,1,2,3]", "[1,2,3,9]", None);
    check("[0,0,0]", "[1,0,0]", "[0,0]", None);
    // A move against a deletion, and against another move.
    check("[1,2,3,4]", "[2,3,4,1]", "[2,3,4]", None);
    check("[1,2,3]", "[2,1,3]", "[1,3,2]", None);
}

#[test]
fn items_of_a_list_are_merged_only_under_an_identity() {
    check(r#"[{"a":1,"b":1}]"#, r#"[{"a":2,"b":1}]"#, r#"[{"a":1,"b":2}]"#, None);
    check(
        r#"[{"id":"x","a":1,"b":1}]"#,
        r#"[{"id":"w"},{"id":"x","a":2,"b":1}]"#,
        r#"[{"id":"x","a":1,"b":2}]"#,
        Some(r#"[{"id":"w"},{"id":"x","a":2,"b":2}]"#),
    );
    check(r#"[{"id":1,"a":1},7,8]"#, r#"[7,8,{"id":1,"a":2}]"#, "[7,8]", None);
    check("[7,8]", r#"[{"id":1,"a":1},7,8]"#, r#"[7,8,{"id":1,"a":2}]"#, None);
}

#[test]
fn a_renumbered_list_is_not_merged_by_index_with_one_that_has_holes() {
    let merged = |versions: [&str; 3]| {
        let [base, source, target] = versions.map(serialized);
        merge(&base, &source, &target)
    };
    assert_eq!(merged([r#"{"0":5,"2":7}"#, "[5,7]", "[5]"]), None);
    assert_eq!(
        merged(["[5,6,7]", r#"{"0":5,"2":7}"#, "[5,6,7,8]"]),
        Some(serialized(r#"{"0":5,"2":7,"3":8}"#))
    );
}

#[test]
fn strings_merge_by_what_they_hold() {
    let wrap = |inner: &str| text(php::string(serialized(inner).as_bytes()).to_bytes());
    assert_eq!(
        merge(&wrap(r#"{"a":1,"b":1}"#), &wrap(r#"{"a":22,"b":1}"#), &wrap(r#"{"a":1,"b":33}"#)),
        Some(wrap(r#"{"a":22,"b":33}"#))
    );
    check(
        r#"{"k":"a\nb\nhttp:\/\/\u00e9\n"}"#,
        r#"{"k":"A\nb\nhttp:\/\/\u00e9\n"}"#,
        r#"{"k":"a\nb\nhttp:\/\/\u00e9\nd"}"#,
        Some(r#"{"k":"A\nb\nhttp:\/\/\u00e9\nd"}"#),
    );
    check(r#"{"k":"a b c d"}"#, r#"{"k":"A b c d"}"#, r#"{"k":"a b c D"}"#, None);
}

#[test]
fn opaque_values_are_never_merged_as_text() {
    for template in
        ["a:2:{i:0;s:5:\"1\n-\n2\";i:1;R:2;}", "a:1:{i:0;s:9:\"1\n-\n2\";}", "{\"a\":\n1\n-\n2\n"]
    {
        let source = template.replace("1\n", "8\n");
        let target = template.replace("\n2", "\n9");
        assert!(merge_lines(template.as_bytes(), source.as_bytes(), target.as_bytes()).is_some());
        assert_eq!(merge(template, &source, &target), None);
        assert_eq!(merge(template, &source, template), Some(source));
    }
}

#[test]
fn the_deepest_readable_value_merges() {
    let nest = |core: &str| {
        ["{\"k\":".repeat(MAX_DEPTH - 1), core.into(), "}".repeat(MAX_DEPTH - 1)].concat()
    };
    let [base, one, other, both] =
        [r#"{"a":1,"b":1}"#, r#"{"a":2,"b":1}"#, r#"{"a":1,"b":2}"#, r#"{"a":2,"b":2}"#].map(nest);
    check(&base, &one, &other, Some(&both));
}

#[test]
fn lines_merge_unless_they_clash_or_are_binary() {
    assert_eq!(
        merge_lines(b"a\r\n\xff\nc", b"A\r\n\xff\nc", b"a\r\n\xff\nC").unwrap(),
        b"A\r\n\xff\nC"
    );
    assert_eq!(merge_lines(b"a\n", b"b\n", b"c\n"), None);
    assert_eq!(merge_lines(b"a\n\0\nc\n", b"A\n\0\nc\n", b"a\n\0\nC\n"), None);
    assert_eq!(merge("[tag]\nb\nc", "[tag x]\nb\nc", "[tag]\nb\nC").unwrap(), "[tag x]\nb\nC");
}

#[test]
fn an_edit_does_not_land_on_a_record_in_anothers_place() {
    let row = |name: &str, phone: &str| {
        format!(r#"[{{"name":"{name}","job":"cook","city":"Rome","phone":"{phone}"}}]"#)
    };
    check(&row("Ann", ""), &row("Dan", ""), &row("Ann", "555"), None);
}

#[test]
fn numbered_keys_are_a_list_only_if_they_count_or_shift() {
    check(
        r#"{"h_1":"a","h_2":"b"}"#,
        r#"{"h_1":"x","h_2":"b"}"#,
        r#"{"h_1":"a","h_2":"y"}"#,
        Some(r#"{"h_1":"x","h_2":"y"}"#),
    );
    let rows = |[a, b, c, d]: [&str; 4], first: u32| {
        let second = first + 1;
        format!(
            r#"{{"r_{first}_a":"{a}","r_{first}_b":"{b}","r_{second}_a":"{c}","r_{second}_b":"{d}"}}"#
        )
    };
    for (first, expected) in [(0, Some(["y", "", "x", "1"])), (1, None)] {
        let [base, one, other] =
            [["x", "", "y", ""], ["y", "", "x", ""], ["x", "1", "y", ""]].map(|it| rows(it, first));
        check(&base, &one, &other, expected.map(|it| rows(it, first)).as_deref());
    }
}

#[test]
fn layouts_and_inner_repeaters_follow_their_rows() {
    check(
        r#"{"p_0_name":"a","p_1_name":"b","p_1_q_0_t":"x","p_1_q":1,"p":["hero","faq"]}"#,
        r#"{"p_0_name":"b","p_0_q_0_t":"x","p_0_q":1,"p_1_name":"a","p":["faq","hero"]}"#,
        r#"{"p_0_name":"a","p_1_name":"b","p_1_q_0_t":"x","p_1_q_1_t":"y","p_1_q":2,"p":["hero","faq"]}"#,
        Some(
            r#"{"p":["faq","hero"],"p_0_name":"b","p_0_q":2,"p_0_q_0_t":"x","p_0_q_1_t":"y","p_1_name":"a"}"#,
        ),
    );
}

#[test]
fn a_json_file_is_not_merged_by_line() {
    let file = |rows: [(&str, u32); 2]| {
        let rows = rows.map(|(slug, size)| {
            format!("{{\n\"slug\": \"{slug}\",\n\"x\": 0,\n\"size\": {size}\n}}")
        });
        format!("[{}]\n", rows.join(", ")).into_bytes()
    };
    let [base, sorted, edited, both] =
        [[("b", 1), ("a", 1)], [("a", 1), ("b", 1)], [("b", 2), ("a", 1)], [("a", 1), ("b", 2)]]
            .map(file);
    assert_eq!(merge_lines(&base, &sorted, &edited), Some(both));
}

#[test]
fn both_sides_delete_an_item_and_one_adds_another() {
    check(r#"["red","b","c"]"#, r#"["b","c","blue"]"#, r#"["b","c"]"#, Some(r#"["b","c","blue"]"#));
}

#[test]
fn both_sides_append_to_one_container_of_a_page_builder() {
    let page = |ids: &[&str]| {
        let widget = |id| {
            format!(
                r#"{{"id":"{id}","elType":"widget","settings":{{"title":"Hi"}},"elements":[]}}"#
            )
        };
        let widgets = ids.iter().map(widget).collect::<Vec<_>>().join(",");
        format!(r#"[{{"id":"7c1f","elType":"container","settings":[],"elements":[{widgets}]}}]"#)
    };
    for old in [&[][..], &["a1"], &["1", "2"]] {
        let [base, source, target, both] =
            [&[][..], &["5e"], &["9d"], &["9d", "5e"]].map(|new| page(&[old, new].concat()));
        assert_eq!(merge(&base, &source, &target), Some(both));
    }
}
