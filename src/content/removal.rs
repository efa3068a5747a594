//! Taking one reference out of a value, and leaving the rest as it is.

use bstr::{BString, ByteSlice};

use super::blocks::{self, Block};
use super::html::{self, Kind, Token};
use super::splice::{Splice, range_of};
use super::{Key, MAX_LAYERS, Node, json, php, rewrite_strings};

/// Blocks that show nothing but the thing that their `id` or `ref` names.
const STAND_INS: [&str; 9] = [
    "audio",
    "block",
    "file",
    "image",
    "navigation",
    "navigation-link",
    "page-list-item",
    "playlist-track",
    "video",
];

pub struct Remainder {
    pub value: Vec<u8>,
    /// The text that went with a block, such as a picture's caption.
    pub lost_words: BString,
}

/// `value` without each key, list entry, tag and block that holds `id`, which must be a number that
/// means nothing else there. `None` if some of it cannot be taken out.
pub fn without_id(value: &[u8], id: i64) -> Option<Remainder> {
    let mut remover = Remover { id, digits: id.to_string(), lost_words: Vec::new() };
    let value = remover.value(value, 0);
    let lost_words = bstr::join(" ", remover.lost_words).into();
    (!value.contains_str(remover.digits)).then_some(Remainder { value, lost_words })
}

/// `value` without the pictures and links whose address `is_gone`. A link's text stays. A string
/// that is only such an address becomes empty.
pub fn without_address(value: &[u8], is_gone: &dyn Fn(&[u8]) -> bool) -> Vec<u8> {
    let is_use = |tag: Token| {
        tag.attributes().any(|(name, url)| matches!(name, b"src" | b"href") && is_gone(url))
    };
    let replace = |text: &[u8]| match text.find_byteset(b" \t\r\n<(\"'") {
        None => is_gone(text).then(Vec::new),
        Some(_) => Some(without_tags(text, is_use)),
    };
    rewrite_strings(value, replace).into_owned()
}

/// Drops the pictures that pass `is_use`, and the tags around the text of such links.
fn without_tags(text: &[u8], is_use: impl Fn(Token) -> bool) -> Vec<u8> {
    let (mut splice, mut in_link) = (Splice::new(text), false);
    for token in html::tokens(text) {
        let is_link = html::is_one_of(token.name(), &["a"]);
        let goes = match token.kind {
            Kind::OpeningTag if is_link => {
                in_link = is_use(token);
                in_link
            }
            Kind::OpeningTag => html::is_one_of(token.name(), &["img"]) && is_use(token),
            Kind::ClosingTag => is_link && std::mem::take(&mut in_link),
            _ => false,
        };
        if goes {
            splice.replace(range_of(text, token.text), b"");
        }
    }
    splice.finish().into_owned()
}

struct Remover {
    id: i64,
    digits: String,
    lost_words: Vec<BString>,
}

impl Remover {
    fn is_in(&self, text: &[u8]) -> bool {
        text.contains_str(&self.digits)
    }

    fn value(&mut self, value: &[u8], layers: usize) -> Vec<u8> {
        let is_serialized = php::looks_serialized(value);
        match if is_serialized { php::parse(value) } else { json::parse(value) } {
            _ if layers > MAX_LAYERS => value.into(),
            Some(mut node) => {
                self.node(&mut node, is_serialized, layers);
                node.to_bytes()
            }
            None if is_serialized => value.into(),
            None => self.markup(value, layers),
        }
    }

    fn node(&mut self, node: &mut Node<'_>, is_serialized: bool, layers: usize) {
        if let Some(text) = node.as_bytes().filter(|text| self.is_in(text)) {
            let text = self.value(&text, layers + 1);
            *node = match is_serialized {
                true => php::string(&text),
                false => json::string(&text.to_str_lossy()),
            };
        }
        let holders =
            node.entries().filter(|(key, it)| [key.as_int(), it.as_int()].contains(&Some(self.id)));
        let holders: Vec<Key<'_>> = holders.map(|(key, _)| key.clone().into_owned()).collect();
        let Some(collection) = node.as_collection_mut() else { return };
        let is_list = collection.is_list();
        for key in holders.into_iter().rev() {
            collection.remove(key);
        }
        if is_list {
            collection.reindex();
        }
        for child in collection.values_mut() {
            if self.is_in(&child.encoded()) {
                self.node(child, is_serialized, layers);
            }
        }
    }

    fn markup(&mut self, text: &[u8], layers: usize) -> Vec<u8> {
        let mut splice = Splice::new(text);
        self.drop_stand_ins(text, &blocks::parse(text).unwrap_or_default(), &mut splice);
        let text = without_tags(&splice.finish(), |tag| self.is_in(tag.text));
        let (mut splice, mut end) = (Splice::new(&text), 0);
        for delimiter in blocks::delimiters(&text) {
            self.drop_from_html(&text, &text[end..delimiter.range.start], &mut splice);
            if let Some(attributes) = delimiter.attributes.filter(|it| self.is_in(it)) {
                splice.replace(range_of(&text, attributes), &self.value(attributes, layers + 1));
            }
            end = delimiter.range.end;
        }
        self.drop_from_html(&text, &text[end..], &mut splice);
        splice.finish().into_owned()
    }

    fn drop_stand_ins(&mut self, text: &[u8], siblings: &[Block<'_>], splice: &mut Splice<'_>) {
        let mut has_kept_one = false;
        for block in siblings {
            let names_it = |attributes: Node<'_>| {
                ["id", "ref"]
                    .iter()
                    .any(|key| attributes.get(*key).and_then(Node::as_int) == Some(self.id))
            };
            if !STAND_INS.contains(&block.name)
                || !block.children.is_empty()
                || !block.attributes.and_then(json::parse).is_some_and(names_it)
            {
                has_kept_one = true;
                self.drop_stand_ins(text, &block.children, splice);
                continue;
            }
            let words = html::tokens(&text[block.inner.clone()]).filter(|it| it.kind == Kind::Word);
            self.lost_words.extend(words.map(|word| word.text.into()));
            // The gap to one neighbour goes too.
            let mut range = block.range.clone();
            if has_kept_one {
                range.start = text[..range.start].trim_ascii_end().len();
            } else {
                range.end = text.len() - text[range.end..].trim_ascii_start().len();
            }
            splice.replace(range, b"");
        }
    }

    /// `part` lies inside `text`.
    fn drop_from_html(&self, text: &[u8], part: &[u8], splice: &mut Splice<'_>) {
        for token in html::tokens(part).filter(|token| self.is_in(token.text)) {
            let rest = self.erase(token.text);
            // A gallery without IDs would show all pictures of its post.
            let is_emptied = token.kind == Kind::Shortcode
                && Token { text: &rest, ..token }
                    .attributes()
                    .any(|(name, ids)| matches!(name, b"ids" | b"include") && ids.is_empty());
            splice.replace(range_of(text, token.text), if is_emptied { b"" } else { &rest });
        }
    }

    /// Takes out each word that ends with the ID, and one comma beside it.
    fn erase(&self, text: &[u8]) -> Vec<u8> {
        let mut text = text.to_vec();
        while let Some((before, after)) = text.split_once_str(&self.digits) {
            let before = before.trim_end_with(|it| it.is_ascii_alphabetic() || "-_".contains(it));
            text = match after.strip_prefix(b",") {
                Some(after) => [before, after].concat(),
                None => [before.strip_suffix(b",").unwrap_or(before), after].concat(),
            };
        }
        text
    }
}
