//! WordPress writes the address at which it is served into what it stores. Rows are compared, and
//! carried over, with previews' addresses replaced by main's.

use std::borrow::Cow;
use std::collections::BTreeSet;

use bstr::{BString, ByteSlice, Finder};

use super::site::{self, Kind};
use super::{Mode, Tables, WordPress};
use crate::merge::attempt::{Attempt, Findings};
use crate::merge::files::Paths;
use crate::plan::Decision;
use crate::project::config::PREVIEW_HOST;
use crate::sqlite::{Row, Value};
use crate::tree::{Entry, path};
use crate::{Result, content};

const GENERATED_IN: [&str; 2] = ["wp-content/uploads/", "wp-content/cache/"];
const GENERATED_AS: [&str; 4] = [".css", ".js", ".html", ".xml"];
const MAX_GENERATED_BYTES: u64 = 4 << 20;

#[derive(Default)]
pub struct PreviewUrls {
    /// Each spelling of each preview's address, and the same of main's. Longest first.
    replacements: Vec<[BString; 2]>,
}

impl WordPress<'_> {
    pub(in crate::merge) fn preview_urls(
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
            .map(|url| url.as_str().into())
            .collect();
        for state in [attempt.source, attempt.target] {
            previews.extend(site::home_url(&state.database)?);
        }
        let proxied = self.setting.config.serve.preview_host.as_deref();
        let hosts: Vec<_> = proxied.into_iter().chain([PREVIEW_HOST]).map(Finder::new).collect();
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
        let mut replacements = Vec::new();
        for preview in previews.iter().filter(|url| !path::is_within(home, url)) {
            let whole = [preview.as_slice(), home];
            replacements.extend([whole.map(BString::from), whole.map(as_parameter)]);
            let bare = whole.map(|url| &url[url.find("//").unwrap_or_default()..]);
            if !path::is_within(bare[1], bare[0]) {
                replacements.push(bare.map(BString::from));
            }
        }
        replacements.sort_by_key(|[from, _]| std::cmp::Reverse(from.len()));
        Ok(PreviewUrls { replacements })
    }
}

/// As PHP's `urlencode` has it.
fn as_parameter(url: &[u8]) -> BString {
    form_urlencoded::byte_serialize(url).collect::<String>().into()
}

impl PreviewUrls {
    pub fn replace_in<'r>(&self, rows: &'r [Row]) -> Cow<'r, [Row]> {
        let mut replaced = Cow::Borrowed(rows);
        for [preview, home] in &self.replacements {
            for (at, position) in (0..rows.len())
                .flat_map(|at| (0..rows[at].cells.len()).map(move |position| (at, position)))
            {
                let text = replaced[at].cells[position].as_text();
                if let Some(Cow::Owned(new)) =
                    text.map(|text| content::replace_url(text, preview, home))
                {
                    replaced.to_mut()[at].cells[position] = Value::Text(new.into());
                }
            }
        }
        replaced
    }

    /// Files merge byte for byte, but page builders write addresses into the styles that they generate.
    pub(super) fn point_out_files(
        &self,
        attempt: &Attempt<'_>,
        paths: &Paths,
        findings: &mut Findings,
    ) {
        let Some(root) = &attempt.source.folder else { return };
        for (file, versions) in paths.0.iter().filter(|_| !self.replacements.is_empty()) {
            let is_generated = GENERATED_IN.iter().any(|folder| file.starts_with_str(folder))
                && GENERATED_AS.iter().any(|ending| file.ends_with_str(ending));
            let content = versions.result.as_ref().and_then(Entry::content);
            if !is_generated
                || versions.result == versions.target
                || content.is_none_or(|content| content.size > MAX_GENERATED_BYTES)
            {
                continue;
            }
            let text = std::fs::read(path::below(root, file)).unwrap_or_default();
            if let Some([preview, _]) =
                self.replacements.iter().find(|it| text.contains_str(&it[0]))
            {
                let advice =
                    format!("it has the address {preview} in it; have its plugin make it again");
                let decision = Decision::new("preview-address", format!("file {file}"), advice);
                findings.decisions.push(Decision { needs_attention: true, ..decision });
            }
        }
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
