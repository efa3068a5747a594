//! Takes passwords, tokens and keys out of a value, and leaves its encoding valid.
//!
//! A secret is known by its name or by its shape. What cannot be parsed goes whole if any word in
//! it is such a name.

use std::borrow::Cow;

use bstr::ByteSlice;

use super::splice::{Splice, range_of};
use super::{Key, MAX_LAYERS, Node, blocks, json, php};

pub const REDACTED: &str = "[redacted]";

/// Secret wherever they stand in a name.
const STEMS: &str = "password passwd passphrase secret token credential webhook authorization";
/// Secret at the end of a word of a name: `apikey` is, `keyword` is not.
const ENDINGS: &str = "key keys pass pwd salt nonce auth hash";
/// Secret as a whole word of a name.
const WORDS: &str = "pw sk api session sessions jwt bearer dsn license licence signature totp otp";
/// How password hashes, and the keys of well-known services, begin.
const PREFIXES: &[&str] = &[
    "$P$",
    "$H$",
    "$wp$",
    "$2a$",
    "$2b$",
    "$2y$",
    "$argon2",
    "$generic$",
    "sk_live_",
    "sk_test_",
    "rk_live_",
    "whsec_",
    "ghp_",
    "github_pat_",
    "xoxb-",
    "xoxp-",
    "AKIA",
    "AIza",
    "SG.",
    "sk-",
];
const SHORTEST_KEY: usize = 20;

/// `apiKey` and `API_KEY` are both `api key`.
pub(super) fn words_of(name: &[u8]) -> Vec<u8> {
    let mut spaced = Vec::with_capacity(name.len());
    for (at, byte) in name.iter().enumerate() {
        if at > 0 && byte.is_ascii_uppercase() && name[at - 1].is_ascii_lowercase() {
            spaced.push(b' ');
        }
        spaced.push(if byte.is_ascii_alphabetic() { byte.to_ascii_lowercase() } else { b' ' });
    }
    spaced
}

pub fn is_secret_name(name: &[u8]) -> bool {
    words_of(name).fields().any(|word| {
        STEMS.split(' ').any(|stem| word.contains_str(stem))
            || ENDINGS.split(' ').any(|ending| word.ends_with_str(ending))
            || WORDS.split(' ').any(|whole| word == whole.as_bytes())
    })
}

/// Whether a column or a field holds the name of the value beside it, as `meta_key` does.
fn is_label(name: &[u8]) -> bool {
    let name = name.to_ascii_lowercase();
    name.ends_with(b"name") || name.ends_with(b"meta_key") || name == b"key"
}

/// Whether a column or a field holds a value that a label names, as `meta_value` does.
pub fn is_labelled(name: &[u8]) -> bool {
    let name = name.to_ascii_lowercase();
    name.ends_with(b"value") || name == b"val"
}

/// Which cells of a table's rows are secret as a whole.
pub struct SecretColumns {
    /// The columns that name the value beside them.
    pub labels: Vec<usize>,
    always: Vec<bool>,
    labelled: Vec<bool>,
}

impl SecretColumns {
    pub fn new(table: &str, names: &[&str]) -> Self {
        let labelled: Vec<_> = names.iter().map(|name| is_labelled(name.as_bytes())).collect();
        let value = labelled.iter().position(|is| *is).map(|at| names[at]);
        // `setting_key` beside `setting_value` is a label; `session_key` is that and a secret too.
        let is_label_here = |name: &str| {
            let stem =
                |name: &str| name.rsplit_once('_').map(|(stem, _)| stem.to_ascii_lowercase());
            value.is_some_and(|value| {
                is_label(name.as_bytes())
                    || name.ends_with("_key")
                        && stem(name) == stem(value)
                        && !is_secret_name(value.as_bytes())
            })
        };
        let is_secret_table = is_secret_name(table.as_bytes());
        let always = names.iter().zip(&labelled).map(|(name, is_labelled)| {
            is_secret_name(name.as_bytes()) && !is_label_here(name)
                || is_secret_table && *is_labelled
        });
        let labels = (0..names.len()).filter(|at| is_label_here(names[*at])).collect();
        Self { labels, always: always.collect(), labelled }
    }

    /// `labels` are the row's values in the columns of that name.
    pub fn is_secret<'a>(&self, column: usize, mut labels: impl Iterator<Item = &'a [u8]>) -> bool {
        self.always[column] || self.labelled[column] && labels.any(is_secret_name)
    }
}

/// For a message or a line of a log, which must stay readable.
pub fn redact_message(message: &str) -> String {
    words(message.as_bytes()).map_or_else(|| message.into(), |new| new.to_str_lossy().into())
}

/// The result is borrowed exactly when `value` holds no secret.
pub fn redact(value: &[u8]) -> Cow<'_, [u8]> {
    any_value(value, 0).map_or(Cow::Borrowed(value), Cow::Owned)
}

/// These functions return `None` if there is nothing to take out.
fn any_value(value: &[u8], layers: usize) -> Option<Vec<u8>> {
    let is_php = php::looks_serialized(value);
    if !is_php && !json::looks_like_json(value) {
        return text(value, layers);
    }
    let parsed = if is_php { php::parse(value.trim_ascii()) } else { json::parse(value) };
    match parsed.filter(|_| layers < MAX_LAYERS) {
        Some(mut root) => node(&mut root, is_php, layers).then(|| root.to_bytes()),
        None => opaque(value),
    }
}

fn opaque(value: &[u8]) -> Option<Vec<u8>> {
    (is_secret_name(value) || words(value).is_some()).then(|| REDACTED.into())
}

fn string(content: &[u8], is_php: bool) -> Node<'static> {
    if is_php { php::string(content) } else { json::string(&content.to_str_lossy()) }
}

/// True if it changed.
fn node(value: &mut Node<'_>, is_php: bool, layers: usize) -> bool {
    if value.as_collection().is_none() {
        let new = match value.as_bytes() {
            Some(content) => any_value(&content, layers + 1),
            None if value.encoded().starts_with(b"C:") => opaque(&value.encoded()),
            None => None,
        };
        return new.map(|new| *value = string(&new, is_php)).is_some();
    }
    let is = |key: &Key<'_>, test: fn(&[u8]) -> bool| matches!(key, Key::Name(name) if test(name));
    let has_labelled = value.entries().any(|(key, _)| is(key, is_labelled));
    let has_secret_label = value.entries().any(|(key, label)| {
        is(key, is_label) && label.as_bytes().is_some_and(|label| is_secret_name(&label))
    });
    let is_secret = |(key, _): (&Key<'_>, _)| {
        is(key, is_secret_name) && !(has_labelled && is(key, is_label))
            || has_secret_label && is(key, is_labelled)
    };
    let secrets: Vec<_> = value.entries().map(is_secret).collect();
    let mut changed = false;
    let inner = value.as_collection_mut().into_iter().flat_map(|inner| inner.values_mut());
    for (inner, is_secret) in inner.zip(secrets) {
        if is_secret && !inner.as_bytes().is_some_and(|content| content.is_empty()) {
            *inner = string(REDACTED.as_bytes(), is_php);
            changed = true;
        } else {
            changed |= node(inner, is_php, layers);
        }
    }
    changed
}

fn text(value: &[u8], layers: usize) -> Option<Vec<u8>> {
    if value.contains_str("PRIVATE KEY-----") {
        return Some(REDACTED.into());
    }
    let mut splice = Splice::new(value);
    for attributes in blocks::delimiters(value).filter_map(|delimiter| delimiter.attributes) {
        if let Some(new) = any_value(attributes, layers + 1) {
            splice.replace(range_of(value, attributes), &new);
        }
    }
    let spliced = splice.changed();
    words(spliced.as_deref().unwrap_or(value)).or(spliced)
}

/// Hashes and keys by their shape, `NAME=secret` in a URL or a shortcode, and a URL's password.
fn words(value: &[u8]) -> Option<Vec<u8>> {
    let mut splice = Splice::new(value);
    let mut is_awaited = false;
    for word in value.split(|byte| byte.is_ascii_whitespace() || b"\"'<>?&;\\[]".contains(byte)) {
        let (name, assigned) = word.split_once_str("=").unwrap_or((b"", b""));
        let is_assignment = is_secret_name(name);
        let has_shape = |word: &&[u8]| {
            word.len() >= SHORTEST_KEY && PREFIXES.iter().any(|start| word.starts_with_str(start))
        };
        let password = || {
            let authority = word.split_once_str("://")?.1.split_str("/").next()?;
            Some(authority.rsplit_once_str("@")?.0.split_once_str(":")?.1)
        };
        let secret = match () {
            () if is_awaited => Some(word),
            () if is_assignment => Some(assigned),
            () => [word, assigned].into_iter().find(has_shape).or_else(password),
        };
        if let Some(secret) = secret.filter(|secret| !secret.is_empty()) {
            splice.replace(range_of(value, secret), REDACTED.as_bytes());
        }
        let is_quoted = matches!(value.get(range_of(value, word).end), Some(b'"' | b'\''));
        is_awaited = is_assignment && assigned.is_empty() && is_quoted;
    }
    splice.changed()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn secrets_go_and_the_encoding_stays_valid() {
        for (value, expected) in [
            (r#"a:1:{s:6:"apiKey";s:3:"abc";}"#, r#"a:1:{s:6:"apiKey";s:10:"[redacted]";}"#),
            (r#"a:1:{i:0;s:13:"{"token":"x"}";}"#, r#"a:1:{i:0;s:22:"{"token":"[redacted]"}";}"#),
            (r#"a:2:{s:4:"pass";s:1:"x";i:0;R:2;}"#, "[redacted]"),
            (r#"{"key":"smtp_pass","value":"x"}"#, r#"{"key":"smtp_pass","value":"[redacted]"}"#),
            (r#"<!-- wp:map {"apiKey":"x"} /-->"#, r#"<!-- wp:map {"apiKey":"[redacted]"} /-->"#),
            (r#"[map api_key="x" zoom="2"]"#, r#"[map api_key="[redacted]" zoom="2"]"#),
            ("smtp://me:x@h/?a=1&token=y", "smtp://me:[redacted]@h/?a=1&token=[redacted]"),
            ("was $P$Babcdefghijklmnopqrstuv once", "was [redacted] once"),
        ] {
            assert_eq!(redact(value.as_bytes()).as_bstr(), expected);
        }
    }

    #[test]
    fn ordinary_values_are_untouched() {
        for value in ["The key to a password", r#"{"author":"x", "keywords":[1], "token":""}"#] {
            assert!(matches!(redact(value.as_bytes()), Cow::Borrowed(_)), "{value}");
        }
    }
}
