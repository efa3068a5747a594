//! Places inside a serialized or JSON value.

use std::borrow::Cow;

use serde::{Deserialize, Serialize};

use super::pattern::Patterns;
use crate::content::{Key, Node, json, php};

/// Keys joined by dots. A key may have `*` in it, and `**` is any number of keys.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
#[serde(try_from = "String", into = "String")]
pub struct KeyPath(Vec<String>);

const ANY_DEPTH: &str = "**";

impl From<KeyPath> for String {
    fn from(path: KeyPath) -> Self {
        path.0.join(".")
    }
}

impl TryFrom<String> for KeyPath {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let keys: Vec<_> = text.split('.').map(String::from).collect();
        if keys.iter().any(String::is_empty) || keys.last().is_some_and(|it| it == ANY_DEPTH) {
            return Err(format!("`{text}` is not a path of keys, such as `slides.*.image`"));
        }
        Ok(Self(keys))
    }
}

fn parse(value: &[u8]) -> Option<Node<'_>> {
    let root = if json::looks_like_json(value) { json::parse(value) } else { php::parse(value) };
    root.filter(|root| root.as_collection().is_some())
}

fn fits(pattern: &str, key: &Key<'_>) -> bool {
    let name = match key {
        Key::Name(name) => Cow::Borrowed(&**name),
        Key::Int(number) => number.to_string().into_bytes().into(),
    };
    Patterns::matches(pattern, &name)
}

impl KeyPath {
    pub fn has_any_depth(&self) -> bool {
        self.0.iter().any(|key| key == ANY_DEPTH)
    }

    /// The value after `edit` has been at each node of the path, if it says that it changed any.
    pub fn rewrite(
        &self,
        value: &[u8],
        edit: &mut dyn FnMut(&mut Node<'_>) -> bool,
    ) -> Option<Vec<u8>> {
        let mut root = parse(value)?;
        descend(&mut root, &self.0, edit).then(|| root.to_bytes())
    }

    /// `value` with `donor`'s entries at this path in place of its own; with no donor, without
    /// them. `None` if that is `value` itself, or it has no keys.
    pub fn graft(&self, donor: Option<&[u8]>, value: &[u8]) -> Option<Vec<u8>> {
        let mut root = parse(value)?;
        let donor = donor.filter(|it| json::looks_like_json(it) == json::looks_like_json(value));
        graft(donor.and_then(parse).as_ref(), &mut root, &self.0).then(|| root.to_bytes())
    }
}

fn descend(
    node: &mut Node<'_>,
    path: &[String],
    edit: &mut dyn FnMut(&mut Node<'_>) -> bool,
) -> bool {
    let [first, rest @ ..] = path else { return edit(node) };
    let is_deep = first == ANY_DEPTH;
    let mut is_changed = is_deep && descend(node, rest, edit);
    let taken: Vec<_> = node.entries().map(|(key, _)| is_deep || fits(first, key)).collect();
    let children = node.as_collection_mut().into_iter().flat_map(|it| it.values_mut());
    for (child, _) in children.zip(taken).filter(|(_, is_taken)| *is_taken) {
        is_changed |= descend(child, if is_deep { path } else { rest }, edit);
    }
    is_changed
}

fn graft<'a>(donor: Option<&Node<'a>>, node: &mut Node<'a>, path: &[String]) -> bool {
    let [first, rest @ ..] = path else { return false };
    let own: Vec<_> = node.entries().map(|it| it.0).filter(|it| fits(first, it)).cloned().collect();
    let mut is_changed = false;
    for key in own {
        let given = donor.and_then(|donor| donor.get(key.clone()));
        is_changed |= match rest {
            [] if given.is_some() => false,
            [] => node.as_collection_mut().and_then(|it| it.remove(key)).is_some(),
            _ => node.get_mut(key).is_some_and(|child| graft(given, child, rest)),
        };
    }
    let given = donor.filter(|_| rest.is_empty()).into_iter().flat_map(Node::entries).enumerate();
    for (position, (key, value)) in given.filter(|(_, (key, _))| fits(first, key)) {
        let old = node.get(key.clone()).map(|old| old == value);
        match (old, node.as_collection_mut()) {
            (Some(true), _) | (_, None) => continue,
            (Some(false), Some(entries)) => entries.set(key.clone(), value.clone()),
            (None, Some(entries)) => entries.insert(position, key.clone(), value.clone()),
        }
        is_changed = true;
    }
    is_changed
}

#[cfg(test)]
mod tests {
    use super::KeyPath;

    fn graft(path: &str, donor: Option<&str>, value: &str) -> Option<String> {
        let path = KeyPath::try_from(path.to_owned()).unwrap();
        let grafted = path.graft(donor.map(str::as_bytes), value.as_bytes());
        grafted.map(|bytes| String::from_utf8(bytes).unwrap())
    }

    #[test]
    fn a_graft_replaces_adds_and_removes_only_the_named_keys() {
        let (donor, value) = (r#"{"k_a":1,"k_b":2,"x":1}"#, r#"{"k_b":9,"x":2,"k_c":3}"#);
        assert_eq!(graft("k_*", Some(donor), value).unwrap(), r#"{"k_a":1,"k_b":2,"x":2}"#);
        assert_eq!(graft("k_*", None, value).unwrap(), r#"{"x":2}"#);
        assert_eq!(graft("k_*", Some(value), value), None);
        let nested = graft("*.k", Some(r#"{"a":{"k":1}}"#), r#"{"a":{"k":2},"b":{"k":3,"x":4}}"#);
        assert_eq!(nested.unwrap(), r#"{"a":{"k":1},"b":{"x":4}}"#);
    }
}
