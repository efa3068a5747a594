//! Finds `https://host:port` in a text, however it is escaped, and replaces it in the same spelling.

use std::borrow::Cow;

use bstr::ByteSlice;

/// JSON in JSON doubles its backslashes, and a URL in a URL escapes its percent signs again.
const MOST_ESCAPES: usize = 16;
const LONGEST_SCHEME: usize = "https%25252525253A".len();

#[derive(Clone, Copy)]
pub struct Url<'a> {
    pub is_https: bool,
    /// With the port, unless that is the usual one.
    pub authority: &'a str,
    /// Without a final slash.
    pub path: &'a str,
}

impl<'a> Url<'a> {
    pub fn parse(url: &'a str) -> Option<Self> {
        let (scheme, rest) = url.split_once("://")?;
        let (authority, path) = rest.split_at(rest.find('/').unwrap_or(rest.len()));
        let is_https = scheme.eq_ignore_ascii_case("https");
        Some(Self { is_https, authority: usual(authority), path: path.trim_end_matches('/') })
    }

    pub fn scheme(self) -> &'static str {
        if self.is_https { "https" } else { "http" }
    }

    pub fn origin(self) -> String {
        format!("{}://{}", self.scheme(), self.authority)
    }

    pub fn host_and_port(self) -> (&'a str, u16) {
        let split = self.authority.rsplit_once(':');
        let split = split.and_then(|(host, port)| Some((host, port.parse().ok()?)));
        split.unwrap_or((self.authority, if self.is_https { 443 } else { 80 }))
    }
}

pub fn usual(authority: &str) -> &str {
    authority.strip_suffix(":80").or_else(|| authority.strip_suffix(":443")).unwrap_or(authority)
}

fn after<'t>(text: &'t [u8], start: &str) -> Option<&'t [u8]> {
    let (head, rest) = text.split_at_checked(start.len())?;
    head.eq_ignore_ascii_case(start.as_bytes()).then_some(rest)
}

/// What follows a character that is plain, percent-encoded as `code`, or one of `entities`.
fn after_spelled<'t>(text: &'t [u8], plain: u8, code: &str, entities: &[&str]) -> Option<&'t [u8]> {
    match text.split_first()? {
        (first, rest) if *first == plain => Some(rest),
        (b'%', rest) => {
            let layers = std::iter::successors(Some(rest), |rest| rest.strip_prefix(b"25"));
            layers.take(MOST_ESCAPES).find_map(|rest| after(rest, code))
        }
        _ => entities.iter().find_map(|entity| after(text, entity)),
    }
}

fn after_colon(text: &[u8]) -> Option<&[u8]> {
    after_spelled(text, b':', "3A", &["&#x3A;", "&#58;", "&#058;"])
}

fn after_slash(text: &[u8]) -> Option<&[u8]> {
    let escapes = std::iter::successors(Some(text), |rest| after_spelled(rest, b'\\', "5C", &[]));
    let (count, rest) = escapes.take(MOST_ESCAPES).enumerate().last()?;
    after_spelled(rest, b'/', "2F", &["&#x2F;", "&#47;", "&#047;"])
        .or_else(|| after(rest, "u002F").filter(|_| count > 0))
}

/// Whether `rest`, which follows an origin in some spelling, begins with the folder `path`.
pub fn is_below(rest: &[u8], path: &str) -> bool {
    let mut names = path.split('/').skip(1);
    let rest = names.try_fold(rest, |rest, name| after(after_slash(rest)?, name));
    rest.is_some_and(|rest| path.is_empty() || !rest.first().is_some_and(is_in_name))
}

fn is_in_name(byte: &u8) -> bool {
    byte.is_ascii_alphanumeric() || b"_-.".contains(byte)
}

/// The part of `text` before `rest`, which is its end.
fn before<'t>(text: &'t [u8], rest: &[u8]) -> &'t [u8] {
    &text[..text.len() - rest.len()]
}

/// An origin from its two slashes on.
pub struct Found<'t> {
    slashes: &'t [u8],
    /// In lower case.
    pub host: String,
    /// Its colon as it is spelled, and its digits.
    port: Option<(&'t [u8], &'t [u8])>,
    pub rest: &'t [u8],
}

impl<'t> Found<'t> {
    fn at(text: &'t [u8]) -> Option<Self> {
        let name = after_slash(after_slash(text)?)?;
        let host = &name[..name.iter().take_while(|byte| is_in_name(byte)).count()];
        let host = host.trim_end_with(|last| last == '.');
        let mut rest = &name[host.len()..];
        let port = after_colon(rest).and_then(|digits| {
            let count = digits.iter().take_while(|byte| byte.is_ascii_digit()).count();
            (count > 0).then(|| (before(rest, digits), &digits[..count]))
        });
        rest = &rest[port.map_or(0, |(colon, digits)| colon.len() + digits.len())..];
        let host = host.to_str().ok()?.to_ascii_lowercase();
        Some(Self { slashes: before(text, name), host, port, rest })
    }

    pub fn authority(&self) -> String {
        let port = self.port.map(|(_, digits)| format!(":{}", digits.as_bstr()));
        usual(&format!("{}{}", self.host, port.unwrap_or_default())).into()
    }

    /// Adds `url` in place of this to `done`, which has the text up to the slashes.
    fn write(&self, url: Url<'_>, done: &mut Vec<u8>) {
        let scheme = (done.len().saturating_sub(LONGEST_SCHEME)..done.len()).find_map(|start| {
            let colon = after(&done[start..], "https").or_else(|| after(&done[start..], "http"))?;
            after_colon(colon)?.is_empty().then(|| (start, colon.to_vec()))
        });
        if let Some((start, colon)) = &scheme {
            done.splice(start.., url.scheme().bytes().chain(colon.iter().copied()));
        }
        let like_slashes = self.slashes.rfind_byte(b'%').map_or(b":".into(), |start| {
            [&self.slashes[start..self.slashes.len() - 2], b"3A"].concat()
        });
        let colon = self.port.map(|(colon, _)| colon.into()).or(scheme.map(|(_, colon)| colon));
        done.extend(self.slashes);
        done.extend(url.authority.as_bytes().replace(":", colon.unwrap_or(like_slashes)));
    }
}

/// `new` gives the origin to put in the place of one, if any.
pub fn replace<'t>(text: &'t [u8], new: impl Fn(&Found<'_>) -> Option<String>) -> Cow<'t, [u8]> {
    let (mut done, mut copied, mut at) = (Vec::new(), 0, 0);
    while let Some(skipped) = text[at..].find_byteset(b"/\\%&") {
        at += skipped;
        let found = Found::at(&text[at..]);
        let origin = found.as_ref().and_then(&new);
        let Some((found, url)) = found.zip(origin.as_deref().and_then(Url::parse)) else {
            at += 1;
            continue;
        };
        done.extend(&text[copied..at]);
        found.write(url, &mut done);
        at = text.len() - found.rest.len();
        copied = at;
    }
    if copied == 0 { text.into() } else { [&done, &text[copied..]].concat().into() }
}
