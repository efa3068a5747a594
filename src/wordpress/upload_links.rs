//! Finds the addresses of uploads in every spelling, and makes them follow a renamed file.

use std::borrow::Cow;
use std::collections::BTreeSet;

use bstr::{BString, ByteSlice};

use super::site::{self, Kind};
use super::{TableRules, WordPress, spellings, uploads};
use crate::plan::Alias;
use crate::sqlite::diff::Reader;
use crate::sqlite::{Database, Row, Value};
use crate::tree::path;
use crate::{Result, content};

const TEXT_FILES: [&str; 7] = [".css", ".js", ".json", ".html", ".xml", ".php", ".svg"];

/// What ends an address in markup, a style sheet or a list.
const DELIMITERS: &[u8] = b"\"'<>()?#&,;=|\\ \t\r\n";
/// How far before the uploads folder an address may begin.
const LONGEST_PREFIX: usize = 500;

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

/// A site answers with and without `www.`.
fn plain_host(url: &[u8]) -> BString {
    let host = spellings::host(url).to_ascii_lowercase();
    host.strip_prefix(b"www.").unwrap_or(&host).into()
}

impl WordPress<'_> {
    /// The hosts at which some copy of the site serves its uploads.
    fn own_hosts(&self) -> &BTreeSet<BString> {
        self.own_hosts.get_or_init(|| {
            let (config, destination) = (self.setting.config, self.setting.destination);
            let mut urls = destination.live_homes.clone();
            urls.extend(destination.home.clone());
            urls.extend(config.environment.preview_urls.iter().map(|url| url.as_str().into()));
            for (table, _) in self.tables_of(Kind::Options) {
                for name in ["home", "siteurl", "upload_url_path"] {
                    // A state may well lack the table.
                    let read = |it| site::option(it, table, name.as_bytes()).ok().flatten();
                    urls.extend(self.databases().filter_map(read));
                }
            }
            urls.iter().map(|url| plain_host(url)).filter(|host| !host.is_empty()).collect()
        })
    }

    /// Whether a path that follows `before` is on this site. An image proxy has the site's host in
    /// its own path.
    fn leads_here(&self, before: &[u8]) -> bool {
        let before = spellings::decoded(&before[before.len().saturating_sub(LONGEST_PREFIX)..]);
        let url = &before[before.rfind_byteset(DELIMITERS).map_or(0, |at| at + 1)..];
        let first = url.split_str("/").next().unwrap_or_default();
        let has_host = url.contains_str("//") || first.trim_with(|it| it == '.').contains(&b'.');
        let previews = self.setting.config.serve.preview_host.as_deref();
        let is_own = |host: BString| {
            spellings::is_loopback(&host)
                || self.own_hosts().contains(&host)
                || previews.is_some_and(|it| host.ends_with_str(format!(".{it}")))
        };
        !has_host || url.split_str("/").map(plain_host).any(is_own)
    }

    /// The uploads of this site whose addresses are in a value.
    pub(super) fn uploads_in(&self, value: &[u8]) -> Vec<BString> {
        let folder = self.setting.trees.scope.folders.uploads.as_bytes();
        // Most cells fail this at once, before a search has to be set up.
        if folder.last().is_some_and(|last| value.find_byte(*last).is_none()) {
            return Vec::new();
        }
        let (name, mut files) = (path::split(folder).1, Vec::new());
        if !value.contains_str(name) {
            return files;
        }
        let start = [b"/", name, b"/"].concat();
        content::rewrite_strings(value, |text| {
            let text = spellings::with_plain_slashes(text);
            for at in text.find_iter(&start).filter(|at| self.leads_here(&text[..*at])) {
                let rest = &text[at + start.len()..];
                let file = &rest[..rest.find_byteset(DELIMITERS).unwrap_or(rest.len())];
                // A full stop may end the sentence, and a bracket the shortcode.
                let file = spellings::decoded(file.trim_end_with(|it| ".]".contains(it)));
                files.push(path::join(folder, &file));
            }
            None
        });
        files
    }

    fn replace_path(&self, text: &mut BString, from: &[u8], to: &[u8]) {
        let pairs = spellings::with_encodings([[from, to].map(BString::from)]);
        if let Cow::Owned(new) = spellings::replace_where(text, &pairs, &|it| self.leads_here(it)) {
            *text = new.into();
        }
    }

    /// From the uploads folder's own name on, an address is as the path is.
    fn replace_address(&self, text: &mut BString, from: &[u8], to: &[u8]) {
        let above = path::split(self.setting.trees.scope.folders.uploads.as_bytes()).0;
        let [from, to] = [from, to].map(|file| {
            [b"/", file.get(above.len()..).unwrap_or(file).trim_start_with(|it| it == '/')].concat()
        });
        self.replace_path(text, &from, &to);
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
                self.replace_path(text, &from, &to);
            }
        }
    }
}

impl TableRules<'_> {
    /// The uploads that a row shows or links to, each with its column. Nobody sees a GUID or a revision.
    pub(super) fn addresses(&self, row: &Row) -> Vec<(usize, BString)> {
        let is_post = self.kind() == Some(Kind::Posts);
        if is_post && self.layout.text(row, "post_type") == b"revision" {
            return Vec::new();
        }
        let guid = self.layout.position("guid").filter(|_| is_post);
        let mut found = Vec::new();
        for (at, cell) in row.cells.iter().enumerate().filter(|(at, _)| Some(*at) != guid) {
            let files = self.wordpress.uploads_in(cell.as_text().unwrap_or_default());
            found.extend(files.into_iter().map(|file| (at, file)));
        }
        found
    }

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
        self.rows_naming(database, &renamed.collect())
    }

    /// The meta rows by which an attachment has one of `files`.
    pub(super) fn rows_naming(
        &self,
        database: &Database,
        files: &BTreeSet<&BString>,
    ) -> Result<Vec<Row>> {
        if files.is_empty() {
            return Ok(Vec::new());
        }
        let keys = "meta_key IN ('_wp_attached_file', '_wp_attachment_metadata', '_wp_attachment_backup_sizes')";
        let mut rows = Reader::new(database, &self.name, &self.layout)?.matching(keys, &[])?;
        rows.retain(|row| uploads::files(self, row).iter().any(|file| files.contains(file)));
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
