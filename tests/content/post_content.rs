use forkpress::content::{MAX_DEPTH, notes_for};

use crate::support::{group, merge_post, paragraph, paragraphs, table};

#[track_caller]
fn check(base: &str, one: &str, other: &str, expected: Option<&str>) {
    assert_eq!(merge_post(base, one, other).as_deref(), expected);
    assert_eq!(merge_post(base, other, one).as_deref(), expected);
}

#[track_caller]
fn check_blocks(base: &[&str], one: &[&str], other: &[&str], expected: Option<&[&str]>) {
    let expected = expected.map(paragraphs);
    check(&paragraphs(base), &paragraphs(one), &paragraphs(other), expected.as_deref());
}

#[track_caller]
fn check_words(base: &str, one: &str, other: &str, expected: Option<&str>) {
    check(base, one, other, expected);
    check(&paragraph(base), &paragraph(one), &paragraph(other), expected.map(paragraph).as_deref());
}

#[test]
fn neighbouring_blocks_are_independent() {
    check_blocks(&["a", "b"], &["A", "b"], &["a", "B"], Some(&["A", "B"]));
    check_blocks(&["a", "b"], &["b"], &["a", "B"], Some(&["B"]));
    check_blocks(&["a", "b"], &["a", "b", "c"], &["a"], Some(&["a", "c"]));
    check_blocks(&["a", "b"], &["b"], &["a"], Some(&[]));
    check_blocks(&["a", "b"], &["a"], &["a", "B"], None);
}

#[test]
fn blocks_added_at_one_place_are_all_kept_with_the_targets_first() {
    for wrap in [str::to_owned, group] {
        let [base, source, target, both] =
            [&["a"][..], &["a", "s"], &["a", "t"], &["a", "t", "s"]].map(|p| wrap(&paragraphs(p)));
        assert_eq!(merge_post(&base, &source, &target), Some(both));
    }
    assert_eq!(merge_post("", &paragraph("s"), &paragraph("t")), Some(paragraphs(&["t", "s"])));
    check_blocks(&["a"], &["a", "x", "s"], &["a", "x"], Some(&["a", "x", "s"]));
    check("", "one text", "another", None);
}

#[test]
fn an_edited_block_is_recognised_among_new_ones() {
    check_blocks(
        &["one two three four five"],
        &["intro", "ONE two three four five", "outro"],
        &["one two three four FIVE"],
        Some(&["intro", "ONE two three four FIVE", "outro"]),
    );
}

#[test]
fn a_moved_block_is_neither_revived_nor_doubled() {
    check_blocks(&["a", "b", "c"], &["b", "c", "a"], &["b", "c"], None);
    check_blocks(&["a", "b", "c", "d"], &["b", "c", "a", "d"], &["b", "c", "d", "a"], None);
    check_blocks(&["x y z", "b", "c"], &["b", "c", "x y Z"], &["b", "c"], None);
    let rest = group(&paragraph("b"));
    check(&format!("{}\n\n{rest}", paragraph("a")), &group(&paragraphs(&["b", "a"])), &rest, None);
}

#[test]
fn an_edit_does_not_slide_to_an_identical_block() {
    check_blocks(&["a", "a", "a", "a"], &["x", "a", "y", "a"], &["z", "a", "a", "a"], None);
}

#[test]
fn attributes_merge_by_key() {
    let block = |attributes: &str| format!("<!-- wp:search {attributes}/-->");
    assert_eq!(
        merge_post(&block(""), &block(r#"{"label":"\u003cb"} "#), &block(r#"{"width":50} "#)),
        Some(block(r#"{"width":50,"label":"\u003cb"} "#))
    );
    check(
        &block(r#"{"a":1,"b":1} "#),
        &block(r#"{"a":1} "#),
        &block(r#"{"b":1} "#),
        Some(&block("")),
    );
    check(&block(""), &block(r#"{"a":1} "#), &block(r#"{"a":2} "#), None);

    let centred = |words: &str| {
        paragraph(words).replacen("-->\n<p>", "{\"align\":\"center\"} -->\n<p class=\"c\">", 1)
    };
    check(&paragraph("Hi"), &centred("Hi"), &paragraph("Hi you"), Some(&centred("Hi you")));
    // This may be another paragraph in the old one's place.
    check(&paragraph("Hello"), &centred("Hello"), &paragraph("Bye"), None);
}

#[test]
fn words_merge_only_at_a_distance() {
    check_words(
        "the quick brown fox",
        "a quick brown fox",
        "the quick brown dog",
        Some("a quick brown dog"),
    );
    check_words("the quick brown fox", "the slow brown fox", "the quick red fox", None);
    check_words("it is good", "it is very good", "it is not good", None);
    check_words("it is good", "it is very good", "it is bad", None);
    check_words(
        "one two\nthree four",
        "one 2\nthree four",
        "one two\nthree 4",
        Some("one 2\nthree 4"),
    );
}

#[test]
fn a_new_line_break_is_kept_or_conflicts() {
    check_words("a b c d e f", "a b c d e\nf", "A b c d e f", Some("A b c d e\nf"));
    check_words("a b c d", "a b  c d", "a b x c d", None);
}

#[test]
fn markup_is_never_blended() {
    check_words(
        "<a href=\"1\"\nx=\">\"\nrel=\"1\">x</a>",
        "<a href=\"2\"\nx=\">\"\nrel=\"1\">x</a>",
        "<a href=\"1\"\nx=\">\"\nrel=\"2\">x</a>",
        None,
    );
    check_words("[s a=1 b=1 c=1]", "[s a=2 b=1 c=1]", "[s a=1 b=1 c=2]", None);
    check_words("a b c d e f g", "<b>a b c d</b> e f g", "a b <i>c d e f</i> g", None);
    check_words("a b c d e", "<a id=1>a b c d e</a>", "a b <a id=2>c</a> d e", None);
    check_words(
        "a b c d e",
        "<b>a</b> b c d e",
        "a b c <i>d</i> e",
        Some("<b>a</b> b c <i>d</i> e"),
    );
}

#[test]
fn unbalanced_content_conflicts() {
    let broken = |a: &str, b: &str| format!("<!-- wp:group -->{}", paragraphs(&[a, b]));
    check(&broken("a", "b"), &broken("A", "b"), &broken("a", "B"), None);
}

#[test]
fn a_block_that_one_side_empties_takes_the_others_new_child() {
    let menu = |inner: &str| format!("<!-- wp:navigation -->{inner}<!-- /wp:navigation -->");
    check(
        &menu("<!-- wp:a /-->"),
        "<!-- wp:navigation /-->",
        &menu("<!-- wp:a /--><!-- wp:b /-->"),
        Some(&menu("<!-- wp:b /-->")),
    );
}

#[test]
fn global_styles_merge_as_json() {
    check(r#"{"a":1,"b":1}"#, r#"{"a":2,"b":1}"#, r#"{"a":1,"b":2}"#, Some(r#"{"a":2,"b":2}"#));
}

#[test]
fn the_deepest_readable_blocks_merge() {
    let nest = |texts: [&str; 2]| (1..MAX_DEPTH).fold(paragraphs(&texts), |inner, _| group(&inner));
    let merged = merge_post(&nest(["a", "b"]), &nest(["A", "b"]), &nest(["a", "B"]));
    assert_eq!(merged, Some(nest(["A", "B"])));
}

#[test]
fn both_sides_fill_an_empty_group() {
    let [source, target, both] = [&["s"][..], &["t"], &["t", "s"]].map(|it| group(&paragraphs(it)));
    assert_eq!(merge_post(&group(""), &source, &target), Some(both));
}

#[test]
fn an_edit_does_not_land_on_a_replacement() {
    let image = |id: u32, class: &str| {
        format!(
            r#"<!-- wp:image {{"id":{id}}} --><figure{class}><img src="{id}"></figure><!-- /wp:image -->"#
        )
    };
    check(&image(1, ""), &image(2, ""), &image(1, " class=round"), None);
}

#[track_caller]
fn check_table(versions: [&str; 3], expected: Option<&str>) {
    let [base, one, other] = versions.map(table);
    check(&base, &one, &other, expected.map(table).as_deref());
}

#[test]
fn a_cell_stays_in_its_row_and_column() {
    check_table(["a|1 / b|1", "b|1 / a|1", "a|2 / b|1"], Some("b|1 / a|2"));
    check_table(["a|1 / b|2", "1|a / 2|b", "a|1 x / b|2"], Some("1 x|a / 2|b"));
    check_table(["a|y|y|y", "a|n|y|y", "a|y|y|n"], Some("a|n|y|n"));
    check_table(["a|1 / b|2", "a|1|x / b|2|y", "a|1 / b|2 / c|3"], Some("a|1|x / b|2|y / c|3|"));
    check_table(["n|p / | / |", "n|p / a|1 / |", "n|p / | / b|2"], Some("n|p / a|1 / b|2"));
    check_table(
        [
            "n|S|M|L / a|2|3|4 / b|3|4|5",
            "n|S|M|L / a|3|4|5 / b|3|6|7",
            "n|S|M|L / a|2|3|4 / b|9|4|5",
        ],
        Some("n|S|M|L / a|3|4|5 / b|9|6|7"),
    );
    check_table(["1|Al|0 / 2|Bo|0", "1|Bo|0 / 2|Al|0", "1|Al|5 / 2|Bo|0"], Some("1|Bo|0 / 2|Al|5"));
    check_table(["a|5|7", "a|7|9", "a|5|8"], None);
}

#[test]
fn a_new_line_needs_its_neighbours() {
    check("a {\nx\n}\nb", "b", "a {\nx\ny\n}\nb", None);
    check("one\ntwo\nthree", "two\nthree\none", "one 1\ntwo\nthree", Some("two\nthree\none 1"));
}

#[test]
fn notes_are_sorted_by_their_markers() {
    let content = br#"<sup data-fn="b"><a>1</a></sup> <sup data-fn="a"><a>2</a></sup>"#;
    let sorted = br#"[{"id":"b"},{"id":"a"},{"id":"c"}]"#;
    let unsorted = br#"[{"id":"c"},{"id":"a"},{"id":"b"}]"#;
    assert_eq!(notes_for(content, unsorted, [content; 3], [unsorted; 3]).unwrap(), sorted);
    assert_eq!(notes_for(content, sorted, [content; 3], [sorted; 3]), None);
}

#[test]
fn an_edit_follows_its_column_though_the_cells_are_alike() {
    check_table(["n|P|Q / a|y|y", "n|Q|P / a|y|y", "n|P|Q / a|no|y"], Some("n|Q|P / a|y|no"));
    check_table(["n|P|Q / a||", "n|Q / a|", "n|P|Q / a||x"], Some("n|Q / a|x"));
    check_table(["n|P|Q / a||", "n|Q / a|", "n|P|Q / a|x|"], None);
    check_table(["P|Q / y|y", "R|S / y|y", "P|Q / n|y"], None);
    check_table(["n|P|Q / a||", "n|R|Q / a||", "n|P|Q / a|x|"], None);
    check_table(["n|P|Q / a|1|2", "n|R|Q / a|1|2", "n|P|Q / a|3|2"], Some("n|R|Q / a|3|2"));
    check_table(
        ["P|Q / 1|2 / 2|1", "Q|P / 2|1 / 1|2", "P|Q / 1|2 / 2|1 / 3|4"],
        Some("Q|P / 2|1 / 1|2 / 4|3"),
    );
    check_table(["all / P|Q / a|b / y|y", "all / Q|P / b|a / y|y", "all / P|Q / a|b / n|y"], None);
}

#[test]
fn a_table_keeps_its_sections_and_layout() {
    let table = |head: &str, rows: &[&[&str]]| {
        let cells =
            |row: &[&str]| row.iter().map(|it| format!("\n  <td>{it}</td>")).collect::<String>();
        let rows: String = rows.iter().map(|row| format!("\n<tr>{}\n</tr>", cells(row))).collect();
        format!("<table class=t><caption>Prices</caption>{head}\n<tbody>{rows}\n</tbody>\n</table>")
    };
    check(
        &table("", &[&["a", "1"], &["b", "2"]]),
        &table(
            "\n<thead><tr><th>Name</th><th>Price</th></tr></thead>",
            &[&["a", "1"], &["b", "2"], &["c", "3"]],
        ),
        &table("", &[&["x", "a", "1"], &["y", "b", "2"]]),
        Some(&table(
            "\n<thead><tr><th></th><th>Name</th><th>Price</th></tr></thead>",
            &[&["x", "a", "1"], &["y", "b", "2"], &["", "c", "3"]],
        )),
    );
}

#[test]
fn both_sides_write_in_an_empty_paragraph() {
    for (base, source, target, both) in [
        (&[""][..], &["s"][..], &["t"][..], &["t", "s"][..]),
        (&[""], &["s", "s 2"], &["t", "t 2"], &["t", "t 2", "s", "s 2"]),
        (&["a", ""], &["a", "s"], &["a"], &["a", "s"]),
        (&[""], &["", "s"], &["t"], &["t", "s"]),
    ] {
        let [base, source, target, both] = [base, source, target, both].map(paragraphs);
        assert_eq!(merge_post(&base, &source, &target), Some(both));
    }
}

#[test]
fn a_footnote_is_not_part_of_an_edit_next_to_it() {
    let note = |id, number| format!(r##"<sup data-fn="{id}"><a href="#{id}">{number}</a></sup>"##);
    let (base, noted) =
        ("We open at nine on all days", format!("We open at nine{} on all days", note("a", 1)));
    check_words(base, &noted, &base.replace("nine", "ten"), Some(&noted.replace("nine", "ten")));
    assert_eq!(
        merge_post(base, &noted, &base.replace("nine", &format!("nine{}", note("b", 1)))),
        Some(format!("We open at nine{}{} on all days", note("b", 1), note("a", 2)))
    );
}
