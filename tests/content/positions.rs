//! Shapes in which a position stands for an entry: columns, numbered keys and parallel lists.

use crate::choices::check_data as check_choices;
use crate::structured::check;
use crate::support::merge;

#[test]
fn an_edit_follows_its_column_of_a_grid() {
    check(
        r#"[["Plan","Basic","Pro"],["Mail","yes","yes"]]"#,
        r#"[["Plan","Pro","Basic"],["Mail","yes","yes"]]"#,
        r#"[["Plan","Basic","Pro"],["Mail","no","yes"],["Chat","no","yes"]]"#,
        Some(r#"[["Plan","Pro","Basic"],["Mail","yes","no"],["Chat","yes","no"]]"#),
    );
    // Either the rows or the columns were swapped.
    check("[[1,2],[2,1]]", "[[2,1],[1,2]]", "[[9,2],[2,1]]", None);
    check(
        r#"[["a","b"],["c","d"],[0,0]]"#,
        r#"[["b","a"],["d","c"],[0,0]]"#,
        r#"[["a","b"],["c","d"],[1,0],["short"]]"#,
        None,
    );
}

#[test]
fn a_grid_keeps_a_new_row_and_a_new_column() {
    let both = r#"[["a","b","x"],["c","d","y"],["e","f",""]]"#;
    check_choices([
        r#"[["a","b"],["c","d"]]"#,
        r#"[["a","b","x"],["c","d","y"]]"#,
        r#"[["a","b"],["c","d"],["e","f"]]"#,
        both,
        both,
    ]);
}

/// Writes `NAME:PRICE` entries with keys in which `#` is the number and `@` the field.
fn keyed(key: &str, entries: &str) -> String {
    let entry = |(entry, number): (&str, u32)| {
        let (name, price) = entry.split_once(':').unwrap();
        let key = key.replace('#', &number.to_string());
        match key.contains('@') {
            true => format!(
                r#""{}":"{name}","{}":{price}"#,
                key.replace('@', "name"),
                key.replace('@', "price")
            ),
            false => format!(r#""{key}":{{"name":"{name}","price":{price}}}"#),
        }
    };
    format!("{{{}}}", entries.split(' ').zip(1..).map(entry).collect::<Vec<_>>().join(","))
}

const KEYS: [&str; 7] = ["slide#_@", "@_#", "team[#][@]", "row#", "#", "#0", "part2_item#_@"];

#[test]
fn an_edit_under_a_number_whose_entry_moved_is_a_dispute() {
    for key in KEYS {
        for moved in ["Bo:5 Al:5 Cy:5", "Bo:5 Cy:5", "Di:5 Al:5 Bo:5 Cy:5", "Di:5 Bo:5 Cy:5"] {
            let [base, moved, edited] =
                ["Al:5 Bo:5 Cy:5", moved, "Al:6 Bo:5 Cy:5"].map(|it| keyed(key, it));
            check(&base, &moved, &edited, None);
        }
    }
}

#[test]
fn entries_that_kept_their_number_still_merge() {
    for key in KEYS {
        for versions in [
            ["Al:5 Bo:5 Cy:5", "Bo:5 Al:5 Cy:5", "Al:5 Bo:5 Cy:7", "Bo:5 Al:5 Cy:7"],
            ["Al:5 Bo:6", "Di:5 Bo:6", "Al:7 Bo:6", "Di:7 Bo:6"],
            ["Al:5 Bo:6", "Al:6 Bo:5", "Al:5 Bo:6 Cy:7", "Al:6 Bo:5 Cy:7"],
        ] {
            let [base, one, other, both] = versions.map(|it| keyed(key, it));
            check(&base, &one, &other, Some(&both));
        }
        let versions = [
            "Al:5 Bo:5 Cy:5",
            "Bo:5 Al:5 Cy:5",
            "Al:6 Bo:5 Cy:7",
            "Bo:5 Al:5 Cy:7",
            "Al:6 Bo:5 Cy:7",
        ];
        check_choices(versions.map(|it| keyed(key, it)).each_ref().map(String::as_str));
    }
}

#[test]
fn a_count_goes_with_its_entries() {
    let (shorter, edited) =
        (r#"{"n":1,"a1":"y","b1":0}"#, r#"{"n":2,"a1":"x","b1":1,"a2":"y","b2":0}"#);
    check_choices([r#"{"n":2,"a1":"x","b1":0,"a2":"y","b2":0}"#, shorter, edited, shorter, edited]);
}

#[test]
fn an_id_that_is_only_a_position_is_worked_out_again() {
    for id in [r#""id":#"#, r#""id":"row-#""#, r#""order":#"#] {
        let list = |entries: &str| {
            let entry = |(entry, number): (&str, u32)| {
                let (name, price) = entry.split_once(':').unwrap();
                let id = id.replace('#', &number.to_string());
                format!(r#"{{{id},"name":"{name}","price":{price}}}"#)
            };
            format!("[{}]", entries.split(' ').zip(1..).map(entry).collect::<Vec<_>>().join(","))
        };
        let [base, edited] = ["Al:5 Bo:5 Cy:5", "Al:5 Bo:6 Cy:5 Di:5"].map(list);
        check(&base, &list("Bo:5 Cy:5"), &edited, Some(&list("Bo:6 Cy:5 Di:5")));
        check(&base, &list("Al:5 Ed:5 Cy:5"), &edited, None);
    }
}

#[test]
fn parallel_lists_stay_in_step() {
    let base = r#"{"names":["Al","Bo","Cy"],"prices":[5,5,7]}"#;
    let edited = r#"{"names":["Al","Bo","Cy"],"prices":[5,6,7]}"#;
    check(
        base,
        r#"{"names":["Cy","Bo"],"prices":[7,5]}"#,
        edited,
        Some(r#"{"names":["Cy","Bo"],"prices":[7,6]}"#),
    );
    // Nothing shows that the prices belong to the names.
    check(base, r#"{"names":["Bo","Al","Cy"],"prices":[5,5,7]}"#, edited, None);
    check(
        base,
        r#"{"names":["Cy","Al","Bo"],"prices":[7,5,5]}"#,
        r#"{"names":["Al","Bo","Cy"],"prices":[5,5,7],"ages":[1,2,3]}"#,
        None,
    );
    for [names, moved, prices, edited] in [
        [r#"[{"n":"Al"},{"n":"Bo"}]"#, r#"[{"n":"Bo"},{"n":"Al"}]"#, "[5,5]", "[6,5]"],
        [
            r#"{"1":"Al","2":"Bo"}"#,
            r#"{"1":"Bo","2":"Al"}"#,
            r#"{"1":5,"2":5}"#,
            r#"{"1":6,"2":5}"#,
        ],
    ] {
        let both = |names, prices| format!(r#"{{"names":{names},"prices":{prices}}}"#);
        check(&both(names, prices), &both(moved, prices), &both(names, edited), None);
    }
    assert_eq!(
        merge(
            base,
            r#"{"names":["Al","Bo","Cy","Di"],"prices":[5,5,7,9]}"#,
            r#"{"names":["Al","Bo","Cy","Ed"],"prices":[5,5,7,9]}"#
        )
        .unwrap(),
        r#"{"names":["Al","Bo","Cy","Ed","Di"],"prices":[5,5,7,9,9]}"#
    );
}

#[test]
fn lists_that_only_have_the_same_length_are_not_tied() {
    check(
        r#"{"tags":["a","b"],"sizes":["s","m"]}"#,
        r#"{"tags":["b","a"],"sizes":["s","m"]}"#,
        r#"{"tags":["a","b"],"sizes":["l","m"]}"#,
        Some(r#"{"tags":["b","a"],"sizes":["l","m"]}"#),
    );
}

#[test]
fn a_number_may_be_spelled_out_but_a_widgets_is_no_position() {
    let slides = |one, price, two| {
        format!(
            r#"{{"slide_one_name":"{one}","slide_one_price":{price},"slide_two_name":"{two}","slide_two_price":5}}"#
        )
    };
    check(&slides("Al", 5, "Bo"), &slides("Bo", 5, "Al"), &slides("Al", 6, "Bo"), None);
    let widgets = |title, count| {
        format!(
            r#"{{"2":{{"title":"{title}","count":{count}}},"3":{{"title":"More","count":0}},"_multiwidget":1}}"#
        )
    };
    check(&widgets("Old", 0), &widgets("New", 0), &widgets("Old", 1), Some(&widgets("New", 1)));
}

#[test]
fn one_row_of_values_does_not_prove_that_columns_moved() {
    let (swapped, edited) =
        (r#"[["a","y","y"],["b","n","y"]]"#, r#"[["a","x","y"],["b","y","n"]]"#);
    check_choices([r#"[["a","y","y"],["b","y","n"]]"#, swapped, edited, swapped, edited]);
    check(
        r#"{"fg":[255,0,0],"bg":[9,9,9]}"#,
        r#"{"fg":[0,255,0],"bg":[9,9,9]}"#,
        r#"{"fg":[255,0,0],"bg":[1,9,9]}"#,
        None,
    );
}
