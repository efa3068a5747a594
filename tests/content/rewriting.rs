use std::borrow::Cow;

use bstr::ByteSlice;
use forkpress::content::ReferenceKind::{Post, Term, User};
use forkpress::content::{references, replace_url, rewrite_references, rewrite_strings};

use crate::support::{serialized, text};

fn replace(value: &str, from: &str) -> String {
    text(replace_url(value.as_bytes(), from.as_bytes(), b"https://example.org"))
}

#[test]
fn a_url_is_replaced_in_every_encoding() {
    let forms = |url: &str| {
        let escaped = url.replace('/', r"\/");
        let json = format!(r#"{{ "u" : "{escaped}\/caf\u00e9", "n":1E5 }}"#);
        let inner = serialized(&format!(r#"{{"{url}":"{url}/a"}}"#));
        [
            format!("See {url}. <script>f(\"{escaped}\")</script>"),
            format!(r#"<!-- wp:a {{"u":"\u003ca href=\u0022{url}/a-b\u002d\u002d"}} /-->"#),
            format!("a:2:{{i:0;s:{}:\"{json}\";i:1;R:2;}}\n", json.len()),
            format!("s:{}:\"{inner}\";", inner.len()),
            format!("C:1:\"A\":{}:{{{inner}}}", inner.len()),
            serde_json::to_string(&[&inner, &json]).unwrap(),
            json,
        ]
    };
    for (old, new) in forms("http://127.0.0.1:8081").iter().zip(forms("https://example.org")) {
        assert_eq!(replace(old, "http://127.0.0.1:8081"), new);
    }
}

#[test]
fn a_longer_url_is_another_url() {
    for (from, other) in [
        ("http://a.test:8081", "http://a.test:80810/"),
        ("http://a.test", "http://a.test:8081/ http://a.tester http://a.test.org http://a.test-2"),
        ("http://a.test/blog", "http://a.test/blogs http://a.test/blog-2"),
        ("a.test", "data.test www.a.test"),
    ] {
        assert_eq!(
            replace(&format!("{other} “{from}”"), from),
            format!("{other} “https://example.org”")
        );
    }
}

#[test]
fn what_cannot_be_rewritten_safely_is_left_alone() {
    for value in ["a:1:{i:0;s:3:\"old\";", "C:1:\"A\":5:{3|old}", "<!-- wp:old /-->", "other"] {
        let result = rewrite_strings(value.as_bytes(), |text| Some(text.replace("old", "newer")));
        assert!(matches!(result, Cow::Borrowed(_)), "{value}");
    }
}

/// Each `#` stands before an ID; the other numbers are not references.
const CONTENT: &str = r##"<!-- wp:image {"id":#1,"width":90} --><img data-id="#1" class="x wp-image-#1"/><!-- /wp:image -->
<!-- wp:block {"ref":#2} /--><!-- wp:acme/image {"id":90} /--><!-- wp:media-text {"mediaId":#3} /-->
<!-- wp:navigation-link {"id":#4,"kind":"taxonomy"} /--><!-- wp:navigation-link {"id":#5,"type":"page"} /-->
<!-- wp:navigation-link {"id":90,"kind":"custom"} /--><!-- wp:page-list {"parentPageID":0} /-->
<!-- wp:query {"queryId":90,"query":{"author":"#6,#7","taxQuery":{"include":{"category":[#8]}}}} /-->
<!-- wp:latest-posts {"categories":[{"id":#9,"count":90}]} /--><!-- wp:gallery {"ids":[#10]} /-->
[gallery columns="90" ids="#11, #12"] [playlist ids=#13] [[gallery ids="90"]] [gallery-pro ids="90"]
[caption id="attachment_#14"]<a rel='attachment wp-att-#14' data-id="90">wp-image-90</a>[/caption]"##;

#[test]
fn references_are_listed_with_their_kinds() {
    let found = references(CONTENT.replace('#', "").as_bytes());
    let ids = |kind| found.iter().filter(|r| r.kind == kind).map(|r| r.id).collect::<Vec<_>>();
    assert_eq!(ids(Post), [1, 1, 1, 2, 3, 5, 10, 11, 12, 13, 14, 14]);
    assert_eq!(ids(Term), [4, 8, 9]);
    assert_eq!(ids(User), [6, 7]);
}

#[test]
fn rewriting_references_changes_only_their_digits() {
    let content = CONTENT.replace('#', "");
    let rewritten = rewrite_references(content.as_bytes(), |_, id| format!("77{id}").parse().ok());
    assert_eq!(text(rewritten), CONTENT.replace('#', "77"));
    let terms_only =
        rewrite_references(content.as_bytes(), |kind, id| (kind == Term && id < 5).then_some(44));
    assert_eq!(text(terms_only), content.replace(r#""id":4,"#, r#""id":44,"#));
}
