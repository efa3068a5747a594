//! The ways in which an address or a folder gets written into rows and files.

use std::borrow::Cow;
use std::collections::BTreeSet;

use bstr::{BString, ByteSlice, Finder};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode, percent_encode};

use crate::content;
use crate::tree::path;

/// What to replace, and with what.
pub type Pair = [BString; 2];

/// What PHP's `rawurlencode` escapes.
const IN_PARAMETER: &AsciiSet =
    &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.').remove(b'~');
const IN_LINK: &AsciiSet = &IN_PARAMETER.remove(b'/').remove(b':');

/// A slash in a script, in JSON that was escaped again, and in HTML. Of two that end alike, the
/// longer comes first.
const SLASHES: [&str; 10] =
    [r"\\\/", r"\\/", r"\/", r"\u002F", r"\u002f", "&#x2F;", "&#x2f;", "&#47;", "&#047;", "&sol;"];

/// From an address's host on.
fn without_scheme(url: &[u8]) -> &[u8] {
    url.split_once_str("//").map_or(url, |(_, rest)| rest)
}

/// Without the path.
pub fn origin(url: &[u8]) -> &[u8] {
    let rest = without_scheme(url);
    &url[..url.len() - rest.len() + rest.find_byteset("/?#").unwrap_or(rest.len())]
}

pub fn host(url: &[u8]) -> &[u8] {
    let authority = without_scheme(origin(url));
    let split =
        authority.rsplit_once_str(":").filter(|(_, port)| port.iter().all(u8::is_ascii_digit));
    split.map_or(authority, |(host, _)| host)
}

/// The names that every machine has for itself.
fn is_common(host: &[u8]) -> bool {
    matches!(host, b"localhost" | b"127.0.0.1" | b"[::1]")
}

pub fn is_loopback(host: &[u8]) -> bool {
    is_common(host) || host.ends_with(b".localhost")
}

pub fn loopback_origin(url: &[u8]) -> Option<&[u8]> {
    (is_loopback(host(url)) && ["http://", "https://"].iter().any(|it| url.starts_with_str(it)))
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

/// As it stands and in a link, each with any spelling of a slash, and as a parameter of an address
/// and of one inside that.
fn spellings(plain: &BString) -> Vec<BString> {
    let encode = |text: &[u8], set| BString::from(percent_encode(text, set).to_string());
    // PHP's `urlencode`.
    let as_form = |text: &[u8]| form_urlencoded::byte_serialize(text).collect::<String>().into();
    let link = encode(plain, IN_LINK);
    let mut encoded = vec![link.clone()];
    for once in [plain, &link].map(|it| [as_form(it), encode(it, IN_PARAMETER)]).concat() {
        let twice = encode(&once, IN_PARAMETER);
        encoded.extend([once, twice]);
    }
    let in_lower_case = |text: &BString| {
        let mut text = text.clone();
        for at in text.find_iter("%").collect::<Vec<_>>() {
            text.iter_mut().skip(at + 1).take(2).for_each(u8::make_ascii_lowercase);
        }
        text
    };
    let mut all = vec![plain.clone()];
    all.extend(encoded.iter().cloned().chain(encoded.iter().map(in_lower_case)));
    all.extend(
        SLASHES.iter().flat_map(|slash| [plain, &link].map(|it| it.replace("/", slash).into())),
    );
    all
}

/// With each slash as a slash. Other characters stay encoded.
pub fn with_plain_slashes(text: &[u8]) -> Vec<u8> {
    let slashes = SLASHES.into_iter().chain(["%252F", "%252f", "%2F", "%2f"]);
    slashes.fold(text.to_vec(), |text, slash| text.replace(slash, "/"))
}

/// As it was before it was spelled in any of those ways.
pub fn decoded(text: &[u8]) -> Vec<u8> {
    let once: Vec<u8> = percent_decode(&with_plain_slashes(text)).collect();
    percent_decode(&once).collect()
}

/// `pairs` in every spelling. Longest first.
pub fn with_encodings(pairs: impl IntoIterator<Item = Pair>) -> Vec<Pair> {
    let spell = |[from, to]: Pair| spellings(&from).into_iter().zip(spellings(&to));
    let mut all: Vec<Pair> = pairs.into_iter().flat_map(spell).map(Pair::from).collect();
    all.sort_by(|[a, _], [b, _]| (b.len(), b).cmp(&(a.len(), a)));
    all.dedup_by(|[a, _], [b, _]| a == b);
    all
}

pub fn replace_all<'t>(text: &'t [u8], pairs: &[Pair]) -> Cow<'t, [u8]> {
    replace_where(text, pairs, &|_| true)
}

/// Only where the text before an address passes `is_meant`.
pub fn replace_where<'t>(
    text: &'t [u8],
    pairs: &[Pair],
    is_meant: &dyn Fn(&[u8]) -> bool,
) -> Cow<'t, [u8]> {
    // Most texts have no escapes, and need not be searched for the spellings that do.
    let absent = b"%#\\".map(|mark| (!text.contains(&mark)).then_some(mark));
    let is_possible = |[from, _]: &&Pair| !absent.iter().flatten().any(|it| from.contains(it));
    let mut text = Cow::Borrowed(text);
    for [from, to] in pairs.iter().filter(is_possible) {
        if let Cow::Owned(new) = content::replace_url_where(&text, from, to, is_meant) {
            text = Cow::Owned(new);
        }
    }
    text
}

/// Every `NAME.HOST:PORT` in a value, in any spelling. The name and the port may be missing.
pub fn served_at(value: &[u8], host: &Finder<'_>) -> BTreeSet<BString> {
    let mut found = BTreeSet::new();
    let mut search = |text: &[u8]| {
        let text = decoded(text);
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
