//! Where a value is in serialized data or JSON, and which keys tell an item from the others.

use std::borrow::Cow;

use crate::content::entries::{Mark, mark};
use crate::content::tree::{Key, Node};

/// Keys whose value an item keeps for life.
pub const ID_KEYS: [&str; 7] = ["id", "_id", "ID", "uid", "uuid", "clientId", "slug"];

/// Where a value is.
#[derive(Clone, Copy, Default)]
pub struct Path {
    /// The keys that lead to it from the nearest item of a list, or from the top.
    pub in_item: Mark,
    /// The same from the top, with all the items of a list alike.
    pub shape: Mark,
}

impl Path {
    pub fn key(self, key: &Key) -> Self {
        Self { in_item: mark((self.in_item, key)), shape: mark((self.shape, key)) }
    }

    pub fn item(self) -> Self {
        Self { in_item: 0, shape: mark(self.shape) }
    }

    pub fn step(self, is_list: bool, key: &Key) -> Self {
        if is_list { self.item() } else { self.key(key) }
    }
}

/// The bytes that a node was read from.
pub fn text<'n>(node: &'n Node) -> &'n [u8] {
    match node.encoded() {
        Cow::Borrowed(text) => text,
        Cow::Owned(_) => unreachable!("only parsed values are merged"),
    }
}
