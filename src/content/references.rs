//! The IDs of posts, terms, users and comments that post content refers to.

use std::borrow::Cow;
use std::ops::Range;

use bstr::ByteSlice;

use super::html::{self, Kind, Token};
use super::splice::{Splice, number, range_of};
use super::tree::Node;
use super::{blocks, json};
use ReferenceKind::{Comment, Post, Term, User};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum ReferenceKind {
    /// Any row of the posts table: attachments, patterns and navigation menus too.
    Post,
    /// A `term_id`.
    Term,
    User,
    /// A note on a block is a comment.
    Comment,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Reference {
    pub kind: ReferenceKind,
    pub id: i64,
    /// Where the digits are in the content.
    pub range: Range<usize>,
}

/// Core block attributes that hold IDs: block, path, kind. A `*` is any block or any key.
const ATTRIBUTES: &[(&str, &str, ReferenceKind)] = &[
    ("*", "metadata.noteId", Comment),
    ("*", "metadata.noteId.*", Comment),
    ("*", "style.background.backgroundImage.id", Post),
    ("audio", "id", Post),
    ("avatar", "userId", User),
    ("block", "ref", Post),
    // An image that overrides the one in a synced pattern.
    ("block", "content.*.id", Post),
    ("cover", "id", Post),
    ("file", "id", Post),
    ("gallery", "ids.*", Post),
    ("image", "id", Post),
    ("latest-posts", "categories", Term),
    ("latest-posts", "categories.*.id", Term),
    ("latest-posts", "selectedAuthor", User),
    ("media-text", "mediaId", Post),
    ("navigation", "navigationMenuId", Post),
    ("navigation", "ref", Post),
    ("page-list", "parentPageID", Post),
    ("page-list-item", "id", Post),
    ("playlist-track", "id", Post),
    ("query", "query.author", User),
    ("query", "query.author.*", User),
    ("query", "query.categoryIds.*", Term),
    ("query", "query.exclude.*", Post),
    ("query", "query.parents.*", Post),
    ("query", "query.tagIds.*", Term),
    // By taxonomy; since WordPress 7.0, under `include` and `exclude`.
    ("query", "query.taxQuery.*.*", Term),
    ("query", "query.taxQuery.*.*.*", Term),
    ("terms-query", "termQuery.include.*", Term),
    ("video", "id", Post),
    ("video", "tracks.*.id", Post),
];

/// Every reference in `content`, in order: in the attributes of core blocks, in the markup of
/// images, and in the gallery, playlist and caption shortcodes.
pub fn references(content: &[u8]) -> Vec<Reference> {
    let mut found = Found { content, references: Vec::new() };
    let mut end = 0;
    for delimiter in blocks::delimiters(content) {
        found.in_html(&content[end..delimiter.range.start]);
        if let Some(attributes) = delimiter.attributes.and_then(json::parse) {
            found.in_block(delimiter.name, &attributes);
        }
        end = delimiter.range.end;
    }
    found.in_html(&content[end..]);
    found.references.sort_by_key(|reference| reference.range.start);
    found.references.dedup_by_key(|reference| reference.range.start);
    found.references
}

/// Replaces each ID for which `map` has a new one. Nothing but those digits changes, and the
/// result is borrowed exactly when none did.
pub fn rewrite_references(
    content: &[u8],
    mut map: impl FnMut(ReferenceKind, i64) -> Option<i64>,
) -> Cow<'_, [u8]> {
    let mut splice = Splice::new(content);
    for Reference { kind, id, range } in references(content) {
        if let Some(new) = map(kind, id).filter(|new| *new != id) {
            splice.replace(range, new.to_string().as_bytes());
        }
    }
    splice.finish()
}

/// Every slice and node that its methods are given lies inside `content`.
struct Found<'a> {
    content: &'a [u8],
    references: Vec<Reference>,
}

impl Found<'_> {
    fn in_block(&mut self, name: &str, attributes: &Node) {
        for &(block, path, kind) in ATTRIBUTES {
            if block == name || block == "*" {
                self.at_path(attributes, path, kind);
            }
        }
        if matches!(name, "navigation-link" | "navigation-submenu")
            && let Some(kind) = link_kind(attributes)
        {
            self.at_path(attributes, "id", kind);
        }
    }

    fn at_path(&mut self, node: &Node, path: &str, kind: ReferenceKind) {
        match path.split_once('.').unwrap_or((path, "")) {
            ("", _) if node.as_collection().is_none() => {
                self.in_list(node.encoded().trim_with(|character| character == '"'), kind);
            }
            ("", _) => {}
            ("*", rest) => node.entries().for_each(|(_, child)| self.at_path(child, rest, kind)),
            (key, rest) => node.get(key).into_iter().for_each(|c| self.at_path(c, rest, kind)),
        }
    }

    fn in_html(&mut self, text: &[u8]) {
        // Most text has neither, and looking is far quicker than reading its tags.
        if !text.contains_str("wp-") && text.find_byte(b'[').is_none() {
            return;
        }
        for token in html::tokens(text) {
            let range = range_of(text, token.text);
            // `[[gallery]]` shows the shortcode instead of running it.
            let is_escaped =
                text[..range.start].ends_with(b"[") && text[range.end..].starts_with(b"]");
            match token.kind {
                Kind::OpeningTag => self.in_tag(token),
                Kind::Shortcode if !is_escaped => self.in_shortcode(token),
                _ => {}
            }
        }
    }

    fn in_tag(&mut self, tag: Token) {
        let mut image = None;
        for (name, value) in tag.attributes() {
            let prefix: &[u8] = match name {
                b"class" => b"wp-image-",
                b"rel" => b"wp-att-",
                _ => continue,
            };
            for id in value.fields().filter_map(|word| word.strip_prefix(prefix)) {
                self.add(id, Post);
                image = Some(id);
            }
        }
        // Galleries repeat the ID here. On any other element the attribute could mean anything.
        for (_, id) in tag.attributes().filter(|&(n, id)| n == b"data-id" && Some(id) == image) {
            self.add(id, Post);
        }
    }

    fn in_shortcode(&mut self, shortcode: Token) {
        for (name, value) in shortcode.attributes() {
            match (shortcode.name(), &name.to_ascii_lowercase()[..]) {
                (b"gallery" | b"playlist", b"id" | b"ids" | b"include" | b"exclude") => {
                    self.in_list(value, Post);
                }
                (b"caption" | b"wp_caption", b"id") => {
                    value
                        .strip_prefix(b"attachment_")
                        .into_iter()
                        .for_each(|id| self.add(id, Post));
                }
                _ => {}
            }
        }
    }

    fn in_list(&mut self, list: &[u8], kind: ReferenceKind) {
        let ids = list.split(|&byte| byte == b',' || byte.is_ascii_whitespace());
        ids.for_each(|id| self.add(id, kind));
    }

    /// Zero stands for "none".
    fn add(&mut self, digits: &[u8], kind: ReferenceKind) {
        if digits.iter().all(u8::is_ascii_digit)
            && let Some(id @ 1..) = number(digits)
        {
            self.references.push(Reference { kind, id, range: range_of(self.content, digits) });
        }
    }
}

/// What a navigation link's `id` is. Links from before `kind` existed have only `type`.
fn link_kind(attributes: &Node) -> Option<ReferenceKind> {
    let text = |key: &str| attributes.get(key).and_then(Node::as_bytes).unwrap_or_default();
    match (&*text("kind"), &*text("type")) {
        (b"post-type", _) | (b"", b"" | b"post" | b"page") => Some(Post),
        (b"taxonomy", _) | (b"", b"category" | b"tag" | b"post_tag" | b"post_format") => Some(Term),
        _ => None,
    }
}
