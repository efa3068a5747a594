//! WordPress and its plugins write the site's address and its folder into what they store. Rows and
//! files are compared, and carried over, with those of other branches replaced by the target's.

use std::borrow::Cow;
use std::cell::LazyCell;
use std::collections::BTreeSet;

use bstr::{BString, ByteSlice, Finder};

use super::encoded::Encodings;
use super::site::{self, Kind};
use super::spellings::{self, Pair, loopback_origin, replace_all};
use super::{Mode, Tables, WordPress};
use crate::Result;
use crate::merge::attempt::{Attempt, Findings};
use crate::merge::paths::PathVersions;
use crate::merge::{Addresses, Destination};
use crate::plan::Decision;
use crate::project::config::PREVIEW_HOST;
use crate::sqlite::{Row, Value};
use crate::tree::{Entry, Scope, path};

const TEXT_ENDINGS: [&str; 11] =
    [".css", ".js", ".json", ".html", ".xml", ".svg", ".txt", ".csv", ".php", ".ini", ".htaccess"];

/// Whether an upload is of a kind that plugins generate, as opposed to media.
pub fn is_text_upload(file: &[u8]) -> bool {
    TEXT_ENDINGS.iter().any(|ending| file.ends_with_str(ending))
}

/// The addresses and folders of other branches that occur in some texts.
#[derive(Clone, Default)]
struct Traces {
    /// Whole addresses of a site.
    homes: BTreeSet<BString>,
    /// The hosts of previews, with their ports.
    served: BTreeSet<BString>,
    has_folders: bool,
}

#[derive(Default)]
pub struct PreviewUrls {
    /// The default replaces nothing.
    destination: Destination,
    /// The hosts below which `serve` has a preview of each branch.
    hosts: Vec<Finder<'static>>,
    /// The words of the project's path, which every spelling of a branch's folder has in it.
    folder_words: Vec<Finder<'static>>,
    traces: Traces,
    replacements: Vec<Pair>,
    encodings: Encodings,
}

impl WordPress<'_> {
    pub(super) fn preview_urls(
        &self,
        attempt: &Attempt<'_>,
        tables: &Tables<'_>,
    ) -> Result<PreviewUrls> {
        if self.mode == Mode::Restore {
            return Ok(PreviewUrls::default());
        }
        let (config, destination) = (self.setting.config, self.setting.destination);
        let hosts = config.serve.preview_host.as_deref().into_iter().chain([PREVIEW_HOST]);
        let words = destination.project.split(|byte| !byte.is_ascii_alphanumeric());
        let mut urls = PreviewUrls {
            destination: destination.clone(),
            hosts: hosts.map(|host| Finder::new(host).into_owned()).collect(),
            folder_words: words.map(|word| Finder::new(word).into_owned()).collect(),
            encodings: Encodings::of(self.active_rules()),
            ..PreviewUrls::default()
        };
        let mut traces = Traces::default();
        for url in &config.environment.preview_urls {
            traces.homes.extend([url.as_str().into(), url.to_ascii_lowercase().into()]);
        }
        for state in [attempt.source, attempt.target] {
            traces.homes.extend(site::home_url(&state.database)?);
        }
        for merge in tables.values() {
            let posts = merge.rules.known.filter(|known| known.kind == Kind::Posts);
            let oldest = LazyCell::new(|| {
                let posts = posts?.quoted(Kind::Posts);
                self.look_up(
                    &format!("SELECT guid FROM {posts} WHERE ID > ? ORDER BY ID LIMIT 1"),
                    0,
                )
            });
            let mut search = |row: &Row| {
                row.cells
                    .iter()
                    .filter_map(Value::as_text)
                    .for_each(|it| urls.search(it, &mut traces));
                if posts.is_none() {
                    return;
                }
                urls.encodings.rewrite(merge.rules.layout.text(row, "post_content"), |text| {
                    urls.search(text, &mut traces);
                    None
                });
                // A new post's GUID tells where the site was served when it was written.
                let is_new = |origin: &&[u8]| {
                    let birthplace =
                        oldest.as_ref().and_then(Value::as_text).and_then(loopback_origin);
                    Some(*origin) != birthplace
                        && urls.hosts.iter().all(|it| it.find(origin).is_none())
                };
                let origin = loopback_origin(merge.rules.layout.text(row, "guid"));
                traces.homes.extend(origin.filter(is_new).map(BString::from));
            };
            let held = merge.diffs.iter().flat_map(|diff| diff.removed.iter().chain(&diff.added));
            held.for_each(&mut search);
            for streamed in merge.streamed.iter().flatten() {
                streamed.each(|change| {
                    change.rows().for_each(&mut search);
                    Ok(())
                })?;
            }
        }
        (urls.replacements, urls.traces) = (urls.pairs(&traces), traces);
        Ok(urls)
    }
}

impl PreviewUrls {
    fn replace(&self, text: &[u8]) -> Option<Vec<u8>> {
        if let Cow::Owned(new) = replace_all(text, &self.replacements) { Some(new) } else { None }
    }

    fn search(&self, text: &[u8], traces: &mut Traces) {
        for host in &self.hosts {
            traces.served.append(&mut spellings::served_at(text, host));
        }
        traces.has_folders = traces.has_folders
            || self.folder_words.iter().rev().all(|word| word.find(text).is_some());
    }

    fn pairs(&self, traces: &Traces) -> Vec<Pair> {
        let Destination { home, live_homes, folders, .. } = &self.destination;
        let mut pairs = if traces.has_folders { folders.clone() } else { Vec::new() };
        if let Some(home) = home {
            // A link to the live site is right in every copy.
            for other in traces.homes.iter().filter(|other| !live_homes.contains(other)) {
                pairs.extend(spellings::of_address(other, home));
            }
            // A preview has the site's own paths, under another host.
            for served in &traces.served {
                let served = [b"http://", served.as_slice()].concat();
                pairs.extend(spellings::of_address(&served, spellings::origin(home)));
            }
        }
        spellings::with_encodings(pairs)
    }

    /// What to replace in a file. People write plugins and themes, and may name a preview there
    /// on purpose, but a branch's folder is never right.
    fn pairs_in_file(&self, scope: &Scope, file: &[u8], texts: &[&[u8]]) -> Vec<Pair> {
        let mut traces = Traces { has_folders: false, ..self.traces.clone() };
        texts.iter().for_each(|text| self.search(text, &mut traces));
        let folders = &scope.folders;
        if folders.extension(file).is_some() || path::is_within(file, folders.must_use.as_bytes()) {
            traces = Traces { has_folders: traces.has_folders, ..Traces::default() };
        }
        self.pairs(&traces)
    }
}

impl Addresses for PreviewUrls {
    fn replace_in<'r>(&self, rows: &'r [Row]) -> Cow<'r, [Row]> {
        let mut replaced = Cow::Borrowed(rows);
        for (at, row) in rows.iter().enumerate().filter(|_| !self.replacements.is_empty()) {
            for (position, text) in row.cells.iter().map(Value::as_text).enumerate() {
                let Some(text) = text else { continue };
                let plain = self.replace(text);
                let decoded =
                    self.encodings.rewrite(plain.as_deref().unwrap_or(text), |it| self.replace(it));
                if let Some(new) = decoded.or(plain) {
                    replaced.to_mut()[at].cells[position] = Value::Text(new.into());
                }
            }
        }
        replaced
    }

    fn is_empty(&self) -> bool {
        self.replacements.is_empty()
    }

    /// Puts the target's address and folder in the source's version of a file. Two versions that
    /// differ only in those then count as one, where that spares a conflict.
    fn replace_in_file(
        &self,
        attempt: &Attempt<'_>,
        file: &BString,
        versions: &mut PathVersions,
        findings: &mut Findings,
    ) -> Result<()> {
        let (PathVersions { base, source, target, .. }, scope) = (versions, &attempt.trees.scope);
        let is_media = scope.is_hash_only(file) && !is_text_upload(file);
        let is_off = self.destination.project.is_empty() || attempt.mode == Mode::Undo;
        if is_off || source == base || source == target || is_media {
            return Ok(());
        }
        let read = |entry: &Option<Entry>| {
            attempt.trees.read_file(entry.as_ref()).map(|text| text.filter(|it| !it.contains(&0)))
        };
        let is_disputed = target != base;
        let other = |entry| if is_disputed { read(entry) } else { Ok(None) };
        let texts = [other(base)?, read(source)?, other(target)?];
        let all: Vec<_> = texts.iter().flatten().map(Vec::as_slice).collect();
        let forth = self.pairs_in_file(scope, file, &all);
        if forth.is_empty() {
            return Ok(());
        }
        let [old, theirs, ours] =
            texts.each_ref().map(|text| Some(replace_all(text.as_ref()?, &forth).into_owned()));
        if let (Some(Entry::File { content, .. }), Some(text)) = (&mut *source, &theirs)
            && theirs != texts[1]
        {
            *content = attempt.trees.put_content(text)?;
            let why = "another branch's address or folder in it is now the target's";
            let decision = Decision::new("preview-address", format!("file {file}"), why);
            findings.decisions.extend((source != target).then_some(decision));
        }
        if source == base || !is_disputed {
            return Ok(());
        }
        // An upload's earlier bytes are not stored, but putting a preview's address back gives them.
        let is_base = |text: &Vec<u8>| {
            let was_for = |preview: BString| {
                let Some(home) = &self.destination.home else { return false };
                let back = spellings::with_encodings(spellings::of_address(home, &preview));
                let hash = blake3::hash(&replace_all(text, &back));
                base.as_ref().and_then(Entry::content).is_some_and(|content| hash == content.hash)
            };
            let mut previews =
                forth.iter().map(|[from, _]| from.clone()).filter(|it| it.contains_str("://"));
            old.as_ref().map_or_else(|| previews.any(was_for), |old| old == text)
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
