//! What is inside a cell. An input is a base, a source and a target.

use forkpress::content::{self, Node, OnDispute::Conflict, SetOrder};

use super::{joined, parts};

type Merge = fn(&[u8], &[u8], &[u8]) -> Option<Vec<u8>>;

const STRUCTURED: [Merge; 3] = [
    |base, source, target| content::merge(Some(base), source, target, Conflict),
    |base, source, target| content::merge_set(Some(base), source, target, SetOrder::Kept),
    |base, source, target| content::merge_cron(Some(base), source, target, Conflict),
];

/// Makes the writer rebuild every collection instead of copying it.
fn touch(node: &mut Node) {
    node.as_collection_mut().into_iter().flat_map(|it| it.values_mut()).for_each(touch);
}

/// Whether `value` parses. If so, it is written back as it was, and so that it parses again.
fn writes_back(value: &[u8], parse: fn(&[u8]) -> Option<Node<'_>>) -> bool {
    let Some(mut node) = parse(value) else { return false };
    assert_eq!(node.to_bytes(), value);
    touch(&mut node);
    assert!(parse(&node.to_bytes()).is_some(), "it cannot read what it wrote");
    true
}

/// No merge or rewrite makes a malformed value out of well-formed ones.
fn obeys_the_laws(input: &[u8], merges: &[Merge], is_valid: fn(&[u8]) -> bool) -> bool {
    let [base, source, target] = parts(input);
    let are_valid = [base, source, target].into_iter().all(is_valid);
    for merge in merges {
        assert_eq!(merge(base, source, base).as_deref(), Some(source));
        assert_eq!(merge(base, base, target).as_deref(), Some(target));
        if let Some(merged) = merge(base, source, target) {
            assert!(!are_valid || is_valid(&merged), "merged: {}", merged.escape_ascii());
        }
    }
    assert_eq!(content::rewrite_strings(base, |text| Some(text.to_vec())), base);
    assert_eq!(content::rewrite_references(source, |_, id| Some(id)), source);
    let moved = content::replace_url(base, b"http://a.test", b"https://other.test");
    assert!(!are_valid || is_valid(&moved), "moved: {}", moved.escape_ascii());
    content::redact(base);
    content::outline(base);
    are_valid
}

pub fn php(input: &[u8]) -> bool {
    obeys_the_laws(input, &STRUCTURED, |value| writes_back(value, content::php::parse))
}

pub fn json(input: &[u8]) -> bool {
    obeys_the_laws(input, &STRUCTURED, |value| writes_back(value, content::json::parse))
}

pub fn blocks(input: &[u8]) -> bool {
    let [base, source, target] = parts(input);
    content::merge_file(base, source, target, Conflict);
    content::rewrite_references(base, |_, id| id.checked_add(1000));
    let is_valid = |value: &[u8]| content::blocks::parse(value).is_some();
    obeys_the_laws(
        input,
        &[|base, source, target| content::merge_post_content(base, source, target, Conflict)],
        is_valid,
    )
}

pub fn php_samples() -> Vec<Vec<u8>> {
    joined(&[
        [
            r#"a:2:{s:1:"a";s:13:"http://a.test";s:8:"password";a:2:{i:0;b:1;i:1;d:0.5;}}"#,
            r#"a:2:{s:1:"a";N;s:8:"password";a:2:{i:0;b:1;i:1;d:0.5;}}"#,
            r#"a:2:{s:1:"a";s:13:"http://a.test";s:8:"password";a:3:{i:0;b:1;i:1;d:0.5;i:2;i:7;}}"#,
        ],
        [
            r#"O:1:"A":2:{s:1:"j";s:13:"{"a":1,"b":2}";s:1:"c";C:1:"B":21:{s:13:"http://a.test";}}"#,
            r#"O:1:"A":2:{s:1:"j";s:13:"{"a":3,"b":2}";s:1:"c";E:3:"A:B";}"#,
            r#"O:1:"A":1:{s:1:"j";s:13:"{"a":1,"b":4}";}"#,
        ],
        [
            r#"a:1:{i:5;a:1:{s:1:"h";a:1:{s:1:"k";a:1:{s:8:"schedule";s:1:"d";}}}}"#,
            r#"a:1:{i:6;a:1:{s:1:"h";a:1:{s:1:"k";a:1:{s:8:"schedule";s:1:"d";}}}}"#,
            r#"a:2:{i:7;a:1:{s:1:"g";a:1:{s:1:"k";a:1:{s:8:"schedule";b:0;}}}s:7:"version";i:2;}"#,
        ],
    ])
}

pub fn json_samples() -> Vec<Vec<u8>> {
    joined(&[
        [
            r#"{"a": "http:\/\/a.test", "b": [1, 2.5e3, null], "token": "\u00e9\ud83d\ude00"}"#,
            r#"{"a": "x", "b": [1, 2.5e3, null], "token": "\u00e9\ud83d\ude00"}"#,
            r#"{"a": "http:\/\/a.test", "b": [0, 1, 2.5e3], "c": {}}"#,
        ],
        [
            r#"[{"id":1,"v":"a\nb\nc"},{"id":2,"v":"a:1:{i:0;i:1;}"}]"#,
            r#"[{"id":2,"v":"a:1:{i:0;i:1;}"},{"id":1,"v":"A\nb\nc"}]"#,
            r#"[{"id":1,"v":"a\nb\nC"},{"id":2,"v":"a:1:{i:0;i:2;}"},true]"#,
        ],
    ])
}

pub fn block_samples() -> Vec<Vec<u8>> {
    joined(&[
        [
            "<!-- wp:group {\"a\":1} --><div><!-- wp:p --><p>a b c</p><!-- /wp:p --></div><!-- /wp:group -->",
            "<!-- wp:group {\"a\":2} --><div><!-- wp:p --><p>A b c</p><!-- /wp:p --></div><!-- /wp:group -->",
            "<!-- wp:group {\"a\":1,\"b\":3} --><div><!-- wp:p --><p>a b C</p><!-- /wp:p -->\n<!-- wp:x/y /--></div><!-- /wp:group -->",
        ],
        [
            "<!-- wp:image {\"id\":3,\"url\":\"http://a.test\"} --><img class='wp-image-3'><!-- /wp:image -->\n\n[gallery ids=\"1,2\"]",
            "<!-- wp:block {\"ref\":4} /-->\n\n[gallery ids=\"1,02\"]",
            "<!-- wp:image {\"id\":3,\"url\":\"http://a.test\"} --><img class='wp-image-3'><!-- /wp:image -->\n\n<a href=\"/?p=5\">a</a>",
        ],
    ])
}
