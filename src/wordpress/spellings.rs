//! The ways in which a site's address and its folder get written into rows and files.

use std::borrow::Cow;
use std::collections::BTreeSet;

use bstr::{BString, ByteSlice, Finder};

use crate::content;
use crate::tree::path;

/// What to replace, and with what.
pub type Pair = [BString; 2];

/// From an address's host on.
fn without_scheme(url: &[u8]) -> &[u8] {
    url.split_once_str("//").map_or(url, |(_, rest)| rest)
}

/// Without the path.
pub fn origin(url: &[u8]) -> &[u8] {
    let rest = without_scheme(url);
    &url[..url.len() - rest.len() + rest.find_byteset("/?#").unwrap_or(rest.len())]
}

fn host(url: &[u8]) -> &[u8] {
    let authority = without_scheme(origin(url));
    let split =
        authority.rsplit_once_str(":").filter(|(_, port)| port.iter().all(u8::is_ascii_digit));
    split.map_or(authority, |(host, _)| host)
}

/// The names that every machine has for itself.
fn is_common(host: &[u8]) -> bool {
    matches!(host, b"localhost" | b"127.0.0.1" | b"[::1]")
}

pub fn loopback_origin(url: &[u8]) -> Option<&[u8]> {
    let is_loopback = is_common(host(url)) || host(url).ends_with(b".localhost");
    (is_loopback && ["http://", "https://"].iter().any(|it| url.starts_with_str(it)))
        .then(|| origin(url))
}

/// An address under either scheme, without one, and as a bare host.
pub fn of_address(from: &[u8], to: &[u8]) -> Vec<Pair> {
    let bare = [from, to].map(without_scheme);
    if path::is_within(bare[1], bare[0]) {
        return Vec::from_iter((!path::is_within(to, from)).then(|| [from, to].map(BString::from)));
    }
    let mut pairs: Vec<Pair> = ["http://", "https://"]
        .map(|it| [[it.as_bytes(), bare[0]].concat().into(), to.into()])
        .into();
    pairs.push(bare.map(|url| [b"//", url].concat().into()));
    if !is_common(bare[0]) {
        pairs.push(bare.map(BString::from));
    }
    if origin(from) == from && !is_common(host(from)) && host(from) != host(to) {
        pairs.push([from, to].map(|url| host(url).into()));
    }
    pairs
}

/// As PHP's `urlencode` has it.
fn encoded(text: &BString) -> BString {
    form_urlencoded::byte_serialize(text).collect::<String>().into()
}

/// `pairs`, and the same as a parameter of an address and of one inside that. Longest first.
pub fn with_encodings(pairs: impl IntoIterator<Item = Pair>) -> Vec<Pair> {
    let mut all = Vec::new();
    for plain in pairs {
        let once = plain.each_ref().map(encoded);
        let twice = once.each_ref().map(encoded);
        let small = [once[0].replace("%2F", "%2f").replace("%3A", "%3a").into(), once[1].clone()];
        all.extend([plain, once, small, twice]);
    }
    all.sort_by(|[a, _], [b, _]| (b.len(), b).cmp(&(a.len(), a)));
    all.dedup_by(|[a, _], [b, _]| a == b);
    all
}

pub fn replace_all<'t>(text: &'t [u8], pairs: &[Pair]) -> Cow<'t, [u8]> {
    let mut text = Cow::Borrowed(text);
    for [from, to] in pairs {
        if let Cow::Owned(new) = content::replace_url(&text, from, to) {
            text = Cow::Owned(new);
        }
    }
    text
}

/// Every `NAME.HOST:PORT` in a value, in any spelling. The name and the port may be missing.
pub fn served_at(value: &[u8], host: &Finder<'_>) -> BTreeSet<BString> {
    let mut found = BTreeSet::new();
    let mut search = |text: &[u8]| {
        let once: Vec<u8> = percent_encoding::percent_decode(text).collect();
        let text: Vec<u8> = percent_encoding::percent_decode(&once).collect();
        for at in text.find_iter(host.needle()) {
            let is_name = |byte: &&u8| byte.is_ascii_alphanumeric() || b"._-".contains(byte);
            let name = text[..at].iter().rev().take_while(is_name).count();
            let end = at + host.needle().len();
            let digits = (text[end..].strip_prefix(b":"))
                .map_or(0, |rest| rest.iter().take_while(|byte| byte.is_ascii_digit()).count());
            if name == 0 || text[at - 1] == b'.' {
                found.insert(text[at - name..end + digits + usize::from(digits > 0)].into());
            }
        }
        None
    };
    if host.find(value).is_some() {
        content::rewrite_strings(value, &mut search);
    }
    found
}
