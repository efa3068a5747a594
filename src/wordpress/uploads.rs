//! An attachment is a post, two meta rows and several files.

use bstr::{BString, ByteSlice};

use super::site::{Kind, Known};
use super::{TableRules, WordPress};
use crate::content::{Node, php};
use crate::sqlite::Row;
use crate::tree::path;

pub(super) fn folder(wordpress: &WordPress<'_>, known: &Known) -> BString {
    let uploads = &wordpress.setting.trees.scope.folders.uploads;
    known.blog.as_ref().map_or_else(|| uploads.clone(), |it| format!("{uploads}/sites/{it}")).into()
}

/// The files that a meta row of an attachment names.
pub fn files(rules: &TableRules<'_>, row: &Row) -> Vec<BString> {
    let Some(uploads) = rules
        .known
        .filter(|known| known.kind == Kind::PostMeta)
        .map(|it| folder(rules.wordpress, it))
    else {
        return Vec::new();
    };
    let text = |node: Option<&Node<'_>>| {
        Some(node?.as_bytes()?.into_owned()).filter(|text| !text.is_empty())
    };
    let listed = || {
        let metadata = php::parse(rules.value(row))?;
        let file = path::join(&uploads, &text(metadata.get("file"))?);
        let sizes = metadata
            .get("sizes")
            .into_iter()
            .flat_map(Node::entries)
            .map(|(_, size)| size.get("file"));
        let others = sizes.chain([metadata.get("original_image")]).filter_map(text);
        Some(
            others
                .map(|name| path::join(path::split(&file).0, &name))
                .chain([file.clone()])
                .collect(),
        )
    };
    // What the image editor kept of the picture before it was changed.
    let originals = || {
        let select = format!(
            "SELECT meta_value FROM {} WHERE post_id = ? AND meta_key = '_wp_attached_file'",
            rules.known?.quoted(Kind::PostMeta)
        );
        let file = rules.wordpress.look_up(&select, rules.layout.integer(row, "post_id")?)?;
        let (file, sizes) = (path::join(&uploads, &file.bytes()), php::parse(rules.value(row))?);
        let names = sizes.entries().filter_map(|(_, size)| text(size.get("file")));
        Some(names.map(|name| path::join(path::split(&file).0, &name)).collect())
    };
    match rules.value_name(row) {
        b"_wp_attachment_backup_sizes" => originals().unwrap_or_default(),
        b"_wp_attached_file" if !rules.value(row).is_empty() => {
            vec![path::join(&uploads, rules.value(row))]
        }
        b"_wp_attachment_metadata" => listed().unwrap_or_default(),
        _ => Vec::new(),
    }
}

/// `photo-2-150x150.jpg` for `photo-150x150.jpg`, so that an image's sizes keep one stem.
pub fn numbered(file: &BString, number: i64) -> BString {
    let (folder, name) = path::split(file);
    let mut stem = name.rsplit_once_str(".").map_or(name, |(stem, _)| stem);
    let is_size = |tail: &[u8]| {
        let is_number = |digits: &[u8]| !digits.is_empty() && digits.iter().all(u8::is_ascii_digit);
        matches!(tail, b"scaled" | b"rotated")
            || tail.split_once_str("x").is_some_and(|(w, h)| is_number(w) && is_number(h))
    };
    while let Some((head, _)) = stem.rsplit_once_str("-").filter(|(_, tail)| is_size(tail)) {
        stem = head;
    }
    path::join(folder, &[stem, format!("-{number}").as_bytes(), &name[stem.len()..]].concat())
}
