use forkpress::content::{self, Key, Node, OnDispute, json, php};

pub fn text(bytes: impl AsRef<[u8]>) -> String {
    String::from_utf8(bytes.as_ref().to_vec()).unwrap()
}

/// The serialized form of a JSON text, which is far easier to read in a test.
pub fn serialized(json: &str) -> String {
    fn convert<'a>(node: &Node<'a>) -> Node<'a> {
        if node.as_collection().is_some() {
            let mut array = php::array();
            node.entries().for_each(|(key, value)| array.set(Key::clone(key), convert(value)));
            return array.into();
        }
        match (node.as_bytes(), node.as_int()) {
            (Some(content), _) => php::string(&content),
            (_, Some(int)) => php::int(int),
            _ => php::parse(if *node.encoded() == *b"true" { b"b:1;" } else { b"b:0;" }).unwrap(),
        }
    }
    text(convert(&json::parse(json.as_bytes()).unwrap()).to_bytes())
}

pub fn merge(base: &str, source: &str, target: &str) -> Option<String> {
    content::merge(Some(base.as_bytes()), source.as_bytes(), target.as_bytes(), OnDispute::Conflict)
        .map(text)
}

pub fn merge_post(base: &str, source: &str, target: &str) -> Option<String> {
    content::merge_post_content(
        base.as_bytes(),
        source.as_bytes(),
        target.as_bytes(),
        OnDispute::Conflict,
    )
    .map(text)
}

pub fn paragraph(words: &str) -> String {
    format!("<!-- wp:paragraph -->\n<p>{words}</p>\n<!-- /wp:paragraph -->")
}

pub fn paragraphs<S: AsRef<str>>(texts: &[S]) -> String {
    texts.iter().map(|words| paragraph(words.as_ref())).collect::<Vec<_>>().join("\n\n")
}

/// Rows are written with `/` between them, and cells with `|`.
pub fn table(rows: &str) -> String {
    let rows = rows.replace('|', "</td><td>").replace(" / ", "</td></tr><tr><td>");
    format!("<table><tbody><tr><td>{rows}</td></tr></tbody></table>")
}

pub fn group(inner: &str) -> String {
    format!("<!-- wp:group -->\n<div class=\"wp-block-group\">{inner}</div>\n<!-- /wp:group -->")
}
