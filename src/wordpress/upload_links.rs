//! Makes every spelling of a renamed upload's address follow it, in rows and in files.

use std::borrow::Cow;
use std::collections::BTreeSet;

use bstr::{BString, ByteSlice};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_encode};

use super::site::Kind;
use super::{TableRules, WordPress, uploads};
use crate::plan::Alias;
use crate::sqlite::diff::Reader;
use crate::sqlite::{Database, Row, Value};
use crate::tree::path;
use crate::{Result, content};

/// What PHP's `rawurlencode` escapes.
const IN_PARAMETER: &AsciiSet =
    &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.').remove(b'~');
const IN_PATH: &AsciiSet = &IN_PARAMETER.remove(b'/');

const TEXT_FILES: [&str; 7] = [".css", ".js", ".json", ".html", ".xml", ".php", ".svg"];

/// As it stands, in a link, in a parameter, and in a parameter of a parameter.
fn spellings(path: &[u8]) -> Vec<BString> {
    let encode = |text: &[u8], set| BString::from(percent_encode(text, set).to_string());
    let (link, parameter) = (encode(path, IN_PATH), encode(path, IN_PARAMETER));
    let encoded = [encode(&link, IN_PARAMETER), encode(&parameter, IN_PARAMETER), link, parameter];
    let in_lower_case = |text: &BString| {
        let mut text = text.clone();
        for at in text.find_iter("%").collect::<Vec<_>>() {
            text.iter_mut().skip(at + 1).take(2).for_each(u8::make_ascii_lowercase);
        }
        text
    };
    let lower = encoded.each_ref().map(in_lower_case);
    [path.into()].into_iter().chain(encoded).chain(lower).collect()
}

fn replace_path(text: &mut BString, from: &[u8], to: &[u8]) {
    let mut pairs: Vec<_> = spellings(from).into_iter().zip(spellings(to)).collect();
    pairs.sort();
    pairs.dedup();
    for (from, to) in pairs {
        if let Cow::Owned(new) = content::replace_url(text, &from, &to) {
            *text = new.into();
        }
    }
}

/// Encoders escape neither letters nor digits, so most texts are passed over without being parsed.
fn may_name(text: &[u8], file: &[u8]) -> bool {
    let mut runs = path::split(file).1.split(|byte| !byte.is_ascii_alphanumeric());
    runs.all(|run| text.contains_str(run))
}

/// The way from a folder to a file.
fn relative(folder: &[u8], file: &[u8]) -> Vec<u8> {
    let mut outwards = path::prefixes(folder).rev().enumerate();
    match outwards.find(|(_, shared)| path::is_within(file, shared)) {
        Some((steps, shared)) => [&b"../".repeat(steps), &file[shared.len() + 1..]].concat(),
        None => file.into(),
    }
}

impl WordPress<'_> {
    /// From the uploads folder's own name on, an address is as the path is.
    fn replace_address(&self, text: &mut BString, from: &[u8], to: &[u8]) {
        let above = path::split(self.setting.trees.scope.folders.uploads.as_bytes()).0;
        let [from, to] = [from, to].map(|file| {
            [b"/", file.get(above.len()..).unwrap_or(file).trim_start_with(|it| it == '/')].concat()
        });
        replace_path(text, &from, &to);
    }

    pub(super) fn may_name_uploads(file: &[u8]) -> bool {
        TEXT_FILES.iter().any(|ending| file.ends_with_str(ending))
    }

    /// A style sheet may also give the way from its own folder.
    pub(super) fn rename_in_file(&self, file: &[u8], text: &mut BString, alias: &Alias) {
        if let Alias::Upload { from, to } = alias
            && may_name(text, from)
        {
            self.replace_address(text, from, to);
            let [from, to] = [from, to].map(|upload| relative(path::split(file).0, upload));
            if from.starts_with(b"../") {
                replace_path(text, &from, &to);
            }
        }
    }
}

impl TableRules<'_> {
    /// An attachment from the base that has to make room has meta that no side changed.
    pub(super) fn attachment_rows(
        &self,
        database: &Database,
        aliases: &[Alias],
    ) -> Result<Vec<Row>> {
        let renamed = aliases.iter().filter_map(|alias| match alias {
            Alias::Upload { from, .. } if self.kind() == Some(Kind::PostMeta) => Some(from),
            _ => None,
        });
        let renamed: BTreeSet<_> = renamed.collect();
        if renamed.is_empty() {
            return Ok(Vec::new());
        }
        let keys = "meta_key IN ('_wp_attached_file', '_wp_attachment_metadata', '_wp_attachment_backup_sizes')";
        let mut rows = Reader::new(database, &self.name, &self.layout)?.matching(keys, &[])?;
        rows.retain(|row| uploads::files(self, row).iter().any(|file| renamed.contains(file)));
        Ok(rows)
    }
}

/// Besides its address, a value may be just the file's path in the uploads folder. In the
/// attachment's own meta, it may be just the name.
pub fn rename(rules: &TableRules<'_>, row: &mut Row, from: &[u8], to: &[u8]) {
    if !row.cells.iter().filter_map(Value::as_text).any(|text| may_name(text, from)) {
        return;
    }
    let mut names = Vec::new();
    if let Some(folder) = rules.known.map(|site| uploads::folder(rules.wordpress, site))
        && path::is_within(from, &folder)
    {
        let is_own = uploads::files(rules, row).iter().any(|file| file == from);
        let paths = [from, to].map(|file| file.get(folder.len() + 1..).unwrap_or_default());
        names.extend((is_own || paths[0].contains(&b'/')).then_some(paths));
        names.extend(is_own.then(|| [from, to].map(|file| path::split(file).1)));
    }
    for cell in row.cells.iter_mut() {
        let Value::Text(text) = cell else { continue };
        let mut new = BString::from(&text[..]);
        rules.wordpress.replace_address(&mut new, from, to);
        let replace =
            |string: &[u8]| names.iter().find(|[old, _]| *old == string).map(|it| it[1].to_vec());
        *cell = Value::text(content::rewrite_strings(&new, replace));
    }
}
