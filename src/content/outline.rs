//! Serialized data and JSON, as people can read and compare them.

use std::fmt::Write;

use bstr::ByteSlice;

use super::{Key, Node, value};

/// One line for each value, after the keys that lead to it. `None` for anything but a collection.
pub fn outline(value: &[u8]) -> Option<String> {
    let (root, mut text) = (value::parse(value)?, String::new());
    root.as_collection().filter(|collection| !collection.is_empty())?;
    write(&root, "", &mut text);
    Some(text)
}

fn write(node: &Node<'_>, path: &str, text: &mut String) {
    let Some(collection) = node.as_collection().filter(|collection| !collection.is_empty()) else {
        let encoded = node.encoded();
        let value = node.as_bytes().unwrap_or_else(|| match &*encoded {
            b"N;" => b"null".into(),
            b"b:0;" => b"false".into(),
            b"b:1;" => b"true".into(),
            b"a:0:{}" => b"[]".into(),
            [b'i' | b'd', b':', number @ .., b';'] => number.into(),
            other => other.into(),
        });
        let _ = writeln!(text, "{path}: {}", value.as_bstr());
        return;
    };
    let (joint, is_list) = (if path.is_empty() { "" } else { "." }, collection.is_list());
    for (key, child) in node.entries() {
        let path = match key {
            // With numbers, one insertion would seem to change all that follows it.
            Key::Int(_) if is_list => format!("{path}[]"),
            Key::Int(number) => format!("{path}{joint}{number}"),
            Key::Name(name) => format!("{path}{joint}{}", name.as_bstr()),
        };
        write(child, &path, text);
    }
}
