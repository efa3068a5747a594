//! An attachment is a post, two meta rows and several files. When both sides upload a file of one
//! name, the yielding side's gets another, as WordPress would have given it.

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};

use bstr::{BString, ByteSlice};

use super::site::{Kind, Known};
use super::{TableRules, Tables, WordPress};
use crate::Result;
use crate::content::{self, Node, php};
use crate::merge::attempt::{Attempt, Findings};
use crate::merge::paths::Paths;
use crate::plan::{Alias, Side};
use crate::sqlite::{Row, Value};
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

pub fn rename_namesakes(
    attempt: &Attempt<'_>,
    tables: &Tables<'_>,
    paths: &Paths,
    findings: &mut Findings,
) -> Result<()> {
    let is_contested = |file: &BString| {
        paths
            .0
            .get(file)
            .is_some_and(|v| v.base.is_none() && v.source.is_some() && v.target.is_some())
    };
    let mut chosen = BTreeSet::new();
    for meta in tables.values().filter(|merge| merge.rules.kind() == Some(Kind::PostMeta)) {
        let mut attachments = BTreeMap::<i64, BTreeSet<BString>>::new();
        for versions in
            meta.rows.values().filter(|versions| versions.side(attempt.yielder.other()).is_empty())
        {
            if let Some((row, post)) = versions
                .added_by(attempt.yielder)
                .and_then(|row| Some((row, meta.rules.layout.integer(row, "post_id")?)))
            {
                attachments.entry(post).or_default().extend(files(&meta.rules, row));
            }
        }
        for files in attachments.into_values().filter(|files| files.iter().any(is_contested)) {
            'numbers: for number in 1.. {
                for new in files.iter().map(|file| numbered(file, number)) {
                    let exists = |side| attempt.trees.entry(attempt.state(side).tree, &new);
                    if chosen.contains(&new)
                        || exists(Side::Source)?.is_some()
                        || exists(Side::Target)?.is_some()
                    {
                        continue 'numbers;
                    }
                }
                for from in
                    files.iter().filter(|file| paths.0.get(*file).is_some_and(|v| v.base.is_none()))
                {
                    chosen.insert(numbered(from, number));
                    findings
                        .aliases
                        .push(Alias::Upload { from: from.clone(), to: numbered(from, number) });
                }
                break;
            }
        }
    }
    Ok(())
}

/// Rewrites the file's URL anywhere, and its bare name in the attachment's own meta.
pub fn rename(rules: &TableRules<'_>, row: &mut Row, from: &[u8], to: &[u8]) {
    // Encoders may escape any other character, and two hyphens.
    let name = path::split(from).1;
    let is_plain = name.iter().all(|byte| byte.is_ascii_alphanumeric() || b"._-".contains(byte))
        && !name.contains_str("--");
    if is_plain && !row.cells.iter().filter_map(Value::as_text).any(|text| text.contains_str(name))
    {
        return;
    }
    let own = rules.known.filter(|_| files(rules, row).iter().any(|file| file == from));
    let own = own.map(|known| folder(rules.wordpress, known).len() + 1);
    // From the uploads folder's own name on, an address is as the path is.
    let above = path::split(rules.wordpress.setting.trees.scope.folders.uploads.as_bytes()).0;
    let url = |file: &[u8]| {
        [b"/", file.get(above.len()..).unwrap_or(file).trim_start_with(|it| it == '/')].concat()
    };
    for cell in row.cells.iter_mut() {
        let Value::Text(text) = cell else { continue };
        if let Cow::Owned(new) = content::replace_url(text, &url(from), &url(to)) {
            *text = new.into();
        }
        let Some(skip) = own else { continue };
        let names = [
            (from.get(skip..), to.get(skip..)),
            (Some(path::split(from).1), Some(path::split(to).1)),
        ];
        let replace = |string: &[u8]| {
            names
                .iter()
                .find(|(old, _)| *old == Some(string))
                .and_then(|(_, new)| new.map(<[u8]>::to_vec))
        };
        if let Cow::Owned(new) = content::rewrite_strings(text, replace) {
            *text = new.into();
        }
    }
}
