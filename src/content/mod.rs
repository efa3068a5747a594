//! Byte-exact codecs and three-way merges for what is inside one cell or one file.
//!
//! Values are bytes: they may hold NULs and invalid UTF-8, and whatever an edit or a merge does
//! not touch comes back unchanged. A part that the sides changed differently, or whose merge would
//! be a guess, is a *dispute*. [`OnDispute`] says whether a side then wins that part, or the merge
//! returns `None` for a conflict.
//!
//! A value is *opaque* when it has bad syntax, duplicate keys or PHP references, or is past a
//! limit below. It is never merged in part: a change on one side wins, changes on both are a dispute.

mod accounts;
mod addresses;
pub mod blocks;
mod credentials;
mod cron;
mod dispute;
mod entries;
mod grid;
mod html;
mod likeness;
mod lines;
mod order;
mod outline;
mod redact;
mod references;
mod removal;
mod revivals;
mod rewrite;
mod set;
mod splice;
mod tree;
mod value;
mod words;

pub use accounts::{kinship, share_prefix};
pub use addresses::{PLACEHOLDER_HOST, is_one_address};
pub use credentials::{Harm, Risk, Signs, is_credential_name, is_trivial, put_back};
pub use cron::merge_cron;
pub use dispute::OnDispute;
pub use order::merge_order;
pub use outline::outline;
pub use redact::{REDACTED, SecretColumns, is_labelled, is_secret_name, redact, redact_message};
pub use references::{Reference, ReferenceKind, references, rewrite_references};
pub use removal::{Remainder, without_address, without_id};
pub use rewrite::{replace_url, replace_url_where, rewrite_strings};
pub use set::{SetOrder, merge_set};
pub use tree::{Collection, Key, Node, json, php};
pub use value::{
    Fields, Tie, has_number, merge, merge_file, merge_footnotes, merge_line_list, merge_new_file,
    merge_post_content, notes_for, ties,
};

/// Deepest nesting of arrays, objects or blocks in a tree. Trees are walked by recursion.
pub const MAX_DEPTH: usize = 128;
/// Most values in a tree, and most lines in a text merge. Memory follows this, not the byte size.
pub const MAX_ITEMS: usize = 2_000_000;
/// Most items in a list, or blocks, lines or words in one parent, that are merged as a sequence.
pub const MAX_SEQUENCE: usize = 200_000;
/// Most times that data may be encoded inside a string of other data. Each layer is another pass.
pub const MAX_LAYERS: usize = 8;
/// Longest post content that is merged in parts.
pub const MAX_POST_BYTES: usize = 16 << 20;
