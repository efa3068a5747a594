use forkpress::content::{MAX_DEPTH, blocks, json, php};

use crate::support::text;

#[test]
fn an_edit_keeps_the_bytes_of_every_other_serialized_value() {
    let siblings: &[u8] = b"i:7;d:0.10000000000000001;i:2;d:-0;i:3;d:1.0E+25;i:4;d:NAN;\
        s:1:\"\xff\";O:1:\"A\":1:{s:4:\"\0*\0p\";s:2:\"\";\";}i:9;E:3:\"S:H\";i:8;C:1:\"B\":2:{}}}";
    let value = [b"a:8:{", siblings, b"s:1:\"n\";a:1:{i:0;i:1;}}"].concat();
    let mut node = php::parse(&value).unwrap();
    assert_eq!(node.to_bytes(), value);
    assert_eq!(
        &*node.get(&b"\xff"[..]).unwrap().get("\0*\0p").unwrap().as_bytes().unwrap(),
        b"\";"
    );

    node.get_mut("n").unwrap().as_collection_mut().unwrap().push(php::string("é".as_bytes()));
    let edited = "s:1:\"n\";a:2:{i:0;i:1;i:1;s:2:\"é\";}}";
    assert_eq!(node.to_bytes(), [b"a:8:{", siblings, edited.as_bytes()].concat());
}

#[test]
fn a_serialized_list_is_edited_and_reindexed() {
    let mut node = php::parse(b"a:3:{i:0;i:5;i:1;s:1:\"6\";i:2;i:7;}").unwrap();
    assert_eq!(node.get("1").unwrap().as_int(), Some(6));
    let list = node.as_collection_mut().unwrap();
    assert_eq!(list.remove(1).unwrap().as_int(), Some(6));
    assert!(!list.is_list());
    list.insert(0, 9, php::int(4));
    list.set(2, php::int(8));
    list.reindex();
    assert_eq!(text(node.to_bytes()), "a:3:{i:0;i:4;i:1;i:5;i:2;i:8;}");
}

#[test]
fn json_keeps_its_layout_through_edits() {
    let value = " {\n  \"a\\/\" : 1E5,\n  \"l\": [ 1, 2, 3 ],\n  \"z\": \"\\u00e9\"\n}\n";
    let mut node = json::parse(value.as_bytes()).unwrap();
    assert_eq!(&*node.get("z").unwrap().as_bytes().unwrap(), "é".as_bytes());
    let list = node.get_mut("l").unwrap().as_collection_mut().unwrap();
    list.remove(0);
    list.push(json::int(4));
    node.as_collection_mut().unwrap().set("new", json::string("\"\n"));
    assert_eq!(
        text(node.to_bytes()),
        " {\n  \"a\\/\" : 1E5,\n  \"l\": [ 2, 3, 4 ],\n  \"z\": \"\\u00e9\",\n  \"new\":\"\\\"\\n\"\n}\n"
    );
}

#[test]
fn references_bad_syntax_and_repeated_keys_are_opaque() {
    for value in [
        "a:2:{i:0;a:0:{}i:1;R:2;}",
        "a:2:{i:0;O:1:\"A\":0:{}i:1;r:2;}",
        "a:1:{i:0;C:1:\"A\":4:{r:1;}}",
        "a:2:{i:1;N;s:1:\"1\";N;}",
        "a:1:{i:0;s:9:\"short\";}",
        "a:1:{N;N;}",
        "a:1:{i:0;N;i:1;N;}",
        "a:18446744073709551615:{}",
        "s:18446744073709551615:\"\";",
        "i:1;i:2;",
        "d:inf;",
    ] {
        assert!(php::parse(value.as_bytes()).is_none(), "{value}");
    }
    for value in [&b"{\"a\":1,\"\\u0061\":2}"[..], b"[1,]", b"[\"\xff\"]", b"{} {}"] {
        assert!(json::parse(value).is_none(), "{value:?}");
    }
}

#[test]
fn nesting_is_limited() {
    for (depth, is_readable) in [(MAX_DEPTH, true), (MAX_DEPTH + 1, false), (100_000, false)] {
        let nest = |open: &str, core: &str, close: &str| {
            [open.repeat(depth), core.into(), close.repeat(depth)].concat().into_bytes()
        };
        assert_eq!(php::parse(&nest("a:1:{i:0;", "N;", "}")).is_some(), is_readable);
        assert_eq!(json::parse(&nest("[", "0", "]")).is_some(), is_readable);
        assert_eq!(
            blocks::parse(&nest("<!-- wp:a -->", "", "<!-- /wp:a -->")).is_some(),
            is_readable
        );
    }
}

#[test]
fn blocks_have_names_attributes_and_ranges() {
    let content = "x<!-- wp:core/group {\"a\":{\"b\":\"}\"}} --><div><!-- note -->\
                   <!-- wp:acme/chart /--></div><!-- /wp:group -->y";
    let [group] = &blocks::parse(content.as_bytes()).unwrap()[..] else { panic!("not one block") };
    assert_eq!((group.name, group.attributes), ("group", Some(&br#"{"a":{"b":"}"}}"#[..])));
    assert_eq!(group.range, 1..content.len() - 1);
    assert_eq!(&content[group.inner.clone()], "<div><!-- note --><!-- wp:acme/chart /--></div>");
    assert_eq!(&content[group.children[0].range.clone()], "<!-- wp:acme/chart /-->");

    for unbalanced in ["<!-- wp:a -->", "<!-- /wp:a -->", "<!-- wp:a --><!-- /wp:b -->"] {
        assert_eq!(blocks::parse(unbalanced.as_bytes()), None);
    }
    // Searching afresh for the end of each would take minutes.
    assert_eq!(blocks::parse("<!-- wp:a { -->".repeat(100_000).as_bytes()), Some(vec![]));
}
