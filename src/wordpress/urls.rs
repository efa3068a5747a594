//! WordPress writes the address at which it is served into what it stores. Rows and generated
//! files are compared, and carried over, with previews' addresses replaced by main's.

use std::borrow::Cow;
use std::collections::BTreeSet;

use bstr::{BString, ByteSlice, Finder};

use super::site::{self, Kind};
use super::{Mode, Tables, WordPress, is_extension};
use crate::merge::Addresses;
use crate::merge::attempt::{Attempt, Findings};
use crate::merge::paths::PathVersions;
use crate::plan::Decision;
use crate::project::config::PREVIEW_HOST;
use crate::sqlite::{Row, Value};
use crate::tree::{Entry, path};
use crate::{Result, content};

const GENERATED_AS: [&str; 5] = [".css", ".js", ".json", ".html", ".xml"];

#[derive(Default)]
pub struct PreviewUrls {
    /// Main's address, unless nothing is to be replaced.
    home: Option<BString>,
    /// The hosts below which `serve` has a preview of each branch.
    hosts: Vec<Finder<'static>>,
    previews: BTreeSet<BString>,
    /// Each spelling of each preview's address, and the same of main's. Longest first.
    replacements: Vec<[BString; 2]>,
}

impl WordPress<'_> {
    pub(super) fn preview_urls(
        &self,
        attempt: &Attempt<'_>,
        tables: &Tables<'_>,
    ) -> Result<PreviewUrls> {
        let Some(home) = self.setting.home.filter(|_| self.mode != Mode::Restore) else {
            return Ok(PreviewUrls::default());
        };
        let mut previews: BTreeSet<BString> = self
            .setting
            .config
            .environment
            .preview_urls
            .iter()
            .flat_map(|url| [url.as_str().into(), url.to_ascii_lowercase().into()])
            .collect();
        for state in [attempt.source, attempt.target] {
            previews.extend(site::home_url(&state.database)?);
        }
        let proxied = self.setting.config.serve.preview_host.as_deref();
        let hosts: Vec<_> = proxied
            .into_iter()
            .chain([PREVIEW_HOST])
            .map(|host| Finder::new(host).into_owned())
            .collect();
        for merge in tables.values() {
            let rows =
                || merge.diffs.iter().flat_map(|diff| diff.removed.iter().chain(&diff.added));
            let texts = rows().flat_map(|row| &row.cells).filter_map(Value::as_text);
            previews.extend(
                texts.flat_map(|text| hosts.iter().flat_map(|host| served_origins(text, host))),
            );
            // A new post's GUID tells where the site was served when it was written.
            if let Some(known) = merge.rules.known.filter(|known| known.kind == Kind::Posts) {
                let oldest = self.look_up(
                    &format!(
                        "SELECT guid FROM {} WHERE ID > ? ORDER BY ID LIMIT 1",
                        known.quoted(Kind::Posts)
                    ),
                    0,
                );
                let birthplace = oldest.as_ref().and_then(Value::as_text).and_then(loopback_origin);
                let origins =
                    rows().filter_map(|row| loopback_origin(merge.rules.layout.text(row, "guid")));
                previews.extend(
                    origins.filter(|origin| Some(*origin) != birthplace).map(BString::from),
                );
            }
        }
        let replacements = replacements(&previews, home);
        Ok(PreviewUrls { home: Some(home.into()), hosts, previews, replacements })
    }
}

fn replacements<'p>(
    previews: impl IntoIterator<Item = &'p BString>,
    home: &[u8],
) -> Vec<[BString; 2]> {
    let mut replacements = Vec::new();
    for preview in previews.into_iter().filter(|url| !path::is_within(home, url)) {
        let whole = [preview.as_slice(), home];
        replacements.extend([whole.map(BString::from), whole.map(as_parameter)]);
        let bare = whole.map(|url| &url[url.find("//").unwrap_or_default()..]);
        if !path::is_within(bare[1], bare[0]) {
            replacements.push(bare.map(BString::from));
        }
    }
    replacements.sort_by_key(|[from, _]| std::cmp::Reverse(from.len()));
    replacements
}

fn replace_all<'t>(text: &'t [u8], replacements: &[[BString; 2]]) -> Cow<'t, [u8]> {
    let mut text = Cow::Borrowed(text);
    for [from, to] in replacements {
        if let Cow::Owned(new) = content::replace_url(&text, from, to) {
            text = Cow::Owned(new);
        }
    }
    text
}

/// Page builders and caches write styles and scripts anywhere in `wp-content`. What people write
/// is in plugins and themes, and may name a preview on purpose.
fn is_generated(file: &[u8]) -> bool {
    path::is_within(file, b"wp-content")
        && GENERATED_AS.iter().any(|ending| file.ends_with_str(ending))
        && !is_extension(file)
        && !path::is_within(file, b"wp-content/mu-plugins")
}

/// As PHP's `urlencode` has it.
fn as_parameter(url: &[u8]) -> BString {
    form_urlencoded::byte_serialize(url).collect::<String>().into()
}

impl Addresses for PreviewUrls {
    fn replace_in<'r>(&self, rows: &'r [Row]) -> Cow<'r, [Row]> {
        let mut replaced = Cow::Borrowed(rows);
        for (at, row) in rows.iter().enumerate() {
            for (position, text) in row.cells.iter().map(Value::as_text).enumerate() {
                if let Some(Cow::Owned(new)) = text.map(|it| replace_all(it, &self.replacements)) {
                    replaced.to_mut()[at].cells[position] = Value::Text(new.into());
                }
            }
        }
        replaced
    }

    /// Puts main's address in the source's version of a generated file. Two versions that differ
    /// only in their addresses then count as one, where that spares a conflict.
    fn replace_in_file(
        &self,
        attempt: &Attempt<'_>,
        file: &BString,
        versions: &mut PathVersions,
        findings: &mut Findings,
    ) -> Result<()> {
        let PathVersions { base, source, target, .. } = versions;
        let Some(home) = self.home.as_ref().filter(|_| attempt.mode != Mode::Undo) else {
            return Ok(());
        };
        if source == base || source == target || !is_generated(file) {
            return Ok(());
        }
        let read = |entry: &Option<Entry>| attempt.trees.read_file(entry.as_ref());
        let texts = [read(base)?, read(source)?, read(target)?];
        let mut previews = self.previews.clone();
        for text in texts.iter().flatten() {
            previews.extend(self.hosts.iter().flat_map(|host| served_origins(text, host)));
        }
        let forth = replacements(&previews, home);
        let [old, theirs, ours] =
            texts.each_ref().map(|text| Some(replace_all(text.as_ref()?, &forth).into_owned()));
        if let (Some(Entry::File { content, .. }), Some(text)) = (&mut *source, &theirs)
            && theirs != texts[1]
        {
            *content = attempt.trees.put_content(text)?;
            let why = format!("a preview's address in it is now {home}");
            let decision = Decision::new("preview-address", format!("file {file}"), why);
            findings.decisions.extend((theirs != texts[0]).then_some(decision));
        }
        if source == base || target == base {
            return Ok(());
        }
        // An upload's earlier bytes are not stored, but putting a preview's address back gives them.
        let is_base = |text: &Vec<u8>| {
            let was_for = |preview| {
                let mut back = replacements([preview], home);
                back.iter_mut().for_each(|pair| pair.reverse());
                let hash = blake3::hash(&replace_all(text, &back));
                base.as_ref().and_then(Entry::content).is_some_and(|content| hash == content.hash)
            };
            old.as_ref().map_or_else(|| previews.iter().any(was_for), |old| old == text)
        };
        let alike = match [&theirs, &ours].map(|text| text.as_ref().is_some_and(is_base)) {
            [true, _] => Some((base, &*source)),
            [_, true] => Some((base, &*target)),
            _ => (theirs.is_some() && theirs == ours).then_some((source, &*target)),
        };
        if let Some((Some(Entry::File { content, .. }), Some(Entry::File { content: other, .. }))) =
            alike
        {
            *content = *other;
        }
        Ok(())
    }
}

fn loopback_origin(url: &[u8]) -> Option<&[u8]> {
    let rest = url.strip_prefix(b"http://").or_else(|| url.strip_prefix(b"https://"))?;
    let authority = &rest[..rest.find_byteset("/?#").unwrap_or(rest.len())];
    let host = authority
        .rsplit_once_str(":")
        .filter(|(_, port)| port.iter().all(u8::is_ascii_digit))
        .map_or(authority, |(host, _)| host);
    let is_loopback =
        matches!(host, b"localhost" | b"127.0.0.1" | b"[::1]") || host.ends_with(b".localhost");
    is_loopback.then(|| &url[..url.len() - rest.len() + authority.len()])
}

/// Every `http://NAME.HOST:PORT` in a text, also with escaped slashes.
fn served_origins(text: &[u8], host: &Finder<'_>) -> impl Iterator<Item = BString> {
    let mut from = 0;
    let finds = std::iter::from_fn(move || {
        let at = from + host.find(&text[from..])?;
        from = at + host.needle().len();
        Some((at, from))
    });
    finds.filter_map(move |(at, end)| {
        let label = text[..at]
            .iter()
            .rev()
            .take_while(|byte| byte.is_ascii_alphanumeric() || b"._-".contains(byte))
            .count();
        let before =
            text[..at - label].strip_suffix(b"/")?.trim_end_with(|c| c == '/' || c == '\\');
        let scheme = ["http:", "https:"].into_iter().find(|scheme| before.ends_with_str(scheme))?;
        let digits = text[end..]
            .strip_prefix(b":")
            .map_or(0, |rest| rest.iter().take_while(|byte| byte.is_ascii_digit()).count());
        let authority = &text[at - label..end + digits + usize::from(digits > 0)];
        (label == 0 || text[at - 1] == b'.')
            .then(|| [scheme.as_bytes(), b"//", authority].concat().into())
    })
}
