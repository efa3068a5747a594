//! Replacing text inside a value without breaking its encoding.

use std::borrow::Cow;

use bstr::ByteSlice;

use super::php::scan::{self, Token};
use super::splice::{Splice, range_of};
use super::{MAX_LAYERS, blocks, json, php};

/// Applies `replace`, which returns `None` to keep a string, to every string in `value`.
///
/// It is given decoded text: the strings and keys of serialized data, of JSON and of block
/// attributes, however these nest, and any other text as it stands. Lengths and escapes are put
/// right afterwards. No value changes position, so PHP references stay valid. Broken serialized
/// data, and a `C:` payload in a format of its own, are left as they are. The result is borrowed
/// exactly when nothing changed.
pub fn rewrite_strings(
    value: &[u8],
    mut replace: impl FnMut(&[u8]) -> Option<Vec<u8>>,
) -> Cow<'_, [u8]> {
    Rewriter(&mut replace).value(value, 0).map_or(Cow::Borrowed(value), Cow::Owned)
}

/// Replaces the URL `from` with `to` in every string of `value`, also where its slashes are
/// written `\/`. A longer port, host name or path segment that starts alike is another URL.
pub fn replace_url<'a>(value: &'a [u8], from: &[u8], to: &[u8]) -> Cow<'a, [u8]> {
    replace_url_where(value, from, to, &|_| true)
}

/// As [`replace_url`], only where the text before the URL passes `is_meant`.
pub fn replace_url_where<'a>(
    value: &'a [u8],
    from: &[u8],
    to: &[u8],
    is_meant: &dyn Fn(&[u8]) -> bool,
) -> Cow<'a, [u8]> {
    // No encoder escapes these, so most values are passed over without being parsed.
    let longest_plain_run = from.split(|b| !b.is_ascii_alphanumeric()).max_by_key(|run| run.len());
    if from.is_empty() || longest_plain_run.is_some_and(|run| !value.contains_str(run)) {
        return Cow::Borrowed(value);
    }
    let url = Url::new(from, is_meant);
    let escape = |url: &[u8]| url.replace("/", r"\/");
    let (escaped_from, escaped_to) = (escape(from), escape(to));
    rewrite_strings(value, |text| {
        let plain = url.replace(text, from, to);
        if escaped_from == from {
            return plain;
        }
        url.replace(plain.as_deref().unwrap_or(text), &escaped_from, &escaped_to).or(plain)
    })
}

/// What decides where a URL can begin and end.
struct Url<'a> {
    is_meant: &'a dyn Fn(&[u8]) -> bool,
    starts_with_host: bool,
    ends_with_port: bool,
    ends_with_slash: bool,
}

impl<'a> Url<'a> {
    fn new(url: &[u8], is_meant: &'a dyn Fn(&[u8]) -> bool) -> Self {
        let port = url.rsplit_once_str(":").map_or(&[][..], |(_, port)| port);
        Self {
            is_meant,
            // Each of these begins some spelling of a slash.
            starts_with_host: !matches!(url, [b'/' | b'%' | b'\\' | b'&', ..])
                && !url.contains_str("://"),
            ends_with_port: !port.is_empty() && port.iter().all(u8::is_ascii_digit),
            ends_with_slash: url.ends_with(b"/"),
        }
    }

    fn replace(&self, text: &[u8], from: &[u8], to: &[u8]) -> Option<Vec<u8>> {
        let mut splice = Splice::new(text);
        for start in text.find_iter(from) {
            let end = start + from.len();
            let before = &text[..start];
            if self.can_follow(before) && self.can_precede(&text[end..]) && (self.is_meant)(before)
            {
                splice.replace(start..end, to);
            }
        }
        splice.changed()
    }

    fn can_follow(&self, before: &[u8]) -> bool {
        // In an address's parameter, an encoded `/` or `=` comes before.
        let is_encoded = matches!(before, [.., b'%', _, _] | [.., b'%', b'2', b'5', _, _]);
        !self.starts_with_host
            || is_encoded
            || !before.chars().next_back().is_some_and(|last| last == '.' || continues_name(last))
    }

    fn can_precede(&self, after: &[u8]) -> bool {
        let continues = |rest: &[u8]| rest.chars().next().is_some_and(continues_name);
        match after {
            _ if self.ends_with_slash => true,
            _ if self.ends_with_port => !after.first().is_some_and(u8::is_ascii_digit),
            [b':', port, ..] => !port.is_ascii_digit(),
            // A full stop may just end the sentence.
            [b'.' | b'@', rest @ ..] => !continues(rest),
            _ => !continues(after),
        }
    }
}

fn continues_name(character: char) -> bool {
    character.is_alphanumeric() || matches!(character, '-' | '_')
}

/// Each method returns the new bytes, or `None` if there is nothing to change.
struct Rewriter<'f, F>(&'f mut F);

impl<F: FnMut(&[u8]) -> Option<Vec<u8>>> Rewriter<'_, F> {
    fn value(&mut self, value: &[u8], layers: usize) -> Option<Vec<u8>> {
        if layers > MAX_LAYERS {
            None
        } else if php::looks_serialized(value) {
            self.serialized(value, layers)
        } else if matches!(value.trim_ascii_start(), [b'{' | b'[' | b'"', ..])
            && json::is_valid(value)
        {
            self.json(value, layers)
        } else {
            self.text(value, layers)
        }
    }

    fn serialized(&mut self, value: &[u8], layers: usize) -> Option<Vec<u8>> {
        // WordPress trims a value before it unserializes it.
        let data = value.trim_ascii();
        let mut splice = Splice::new(value);
        scan::walk(data, |token, range| {
            let rewritten = match token {
                Token::String(text) => self.value(text, layers + 1).map(|t| php::encode_string(&t)),
                Token::Custom { class, payload } if php::looks_serialized(payload) => {
                    self.value(payload, layers + 1).map(|new| php::encode_custom(class, &new))
                }
                _ => None,
            };
            if let Some(rewritten) = rewritten {
                splice.replace(range_of(value, &data[range]), &rewritten);
            }
            Some(())
        })?;
        splice.changed()
    }

    fn json(&mut self, value: &[u8], layers: usize) -> Option<Vec<u8>> {
        let mut splice = Splice::new(value);
        for range in json::string_ranges(value) {
            let raw = &value[range.clone()];
            let rewritten = json::decode_string(raw).and_then(|text| self.value(&text, layers + 1));
            // JSON cannot hold a replacement that is not UTF-8.
            if let Some(text) = rewritten.and_then(|text| String::from_utf8(text).ok()) {
                splice.replace(range, &json::encode_string(&text, &[raw]));
            }
        }
        splice.changed()
    }

    fn text(&mut self, value: &[u8], layers: usize) -> Option<Vec<u8>> {
        let mut splice = Splice::new(value);
        let mut apply = |part: &[u8], rewritten: Option<Vec<u8>>| {
            if let Some(rewritten) = rewritten {
                splice.replace(range_of(value, part), &rewritten);
            }
        };
        let mut end = 0;
        for delimiter in blocks::delimiters(value) {
            let before = &value[end..delimiter.range.start];
            apply(before, (self.0)(before));
            if let Some(attributes) = delimiter.attributes {
                apply(attributes, self.value(attributes, layers + 1));
            }
            end = delimiter.range.end;
        }
        apply(&value[end..], (self.0)(&value[end..]));
        splice.changed()
    }
}
