//! The credentials in a setting, and its switches to a test mode.
//!
//! Redacting hides whatever may be a secret. What is found here stops a merge or is taken out of a
//! working site, so the signs are narrower: `api_key` is a credential, `api_version` is not.

use std::borrow::Cow;
use std::collections::BTreeMap;

use bstr::ByteSlice;

use super::accounts::is_identifier_name;
use super::redact::{REDACTED, is_secret_name, redact, words_of};
use super::words::{backwards, is_among, telling_words};
use super::{Key, MAX_LAYERS, Node, addresses, json, php};

/// Worth hiding from a reader, but they open nothing.
const HARMLESS: &str = "hash nonce session sessions api signature bypass compass monkey hotkey";
/// Kinds of key that only name something. WordPress calls its lists of banned words keys.
const NAMING: &str = "meta sort order cache field query array primary foreign shortcut unique \
                      disallowed moderation blacklist";
/// Before `password`, they make it the name of a link or a button.
const PROMPTS: &str = "forgot forgotten lost reset change show hide";
/// Tokens of these kinds are a design's values, or a count of words.
const PLAIN_TOKENS: &str = "design color colour style css max";
/// Two words that name a credential, whatever follows them. `*` is any word.
const PHRASES: [(&str, &str); 6] = [
    ("*", "secret apikey passphrase passcode"),
    ("secret", "key word phrase"),
    ("pass", "phrase code"),
    ("api private license licence merchant", "key"),
    ("api access refresh auth", "token"),
    ("api smtp", "password"),
];
/// After such a phrase, they make it the name of something about the credential.
const ABOUT: &str = "id label title text description placeholder message notice error help field name \
    type status state valid enabled set length version time date created updated expires expiry \
    expiration checked hash page link";
const NAMES_REACH: usize = 2;
const ENABLED: &str = "enabled";
const ON: &str = "1 yes on true enabled";
const OFF: &str = "0 no off false disabled none";
const LIVE_MODES: &str = "live prod production";
const TEST_MODES: &str = "test testing testmode sandbox staging dev development";

/// As in `shared_secret_at` or `api_key_eur`, but not in `api_key_label`.
fn has_phrase(words: &[u8]) -> bool {
    let words = Vec::from_iter(backwards(words));
    let mut pairs = words.windows(2).take_while(|pair| !is_among(ABOUT, pair[0]));
    pairs.any(|pair| {
        PHRASES.iter().any(|(first, second)| {
            is_among(second, pair[0]) && (*first == "*" || is_among(first, pair[1]))
        })
    })
}

pub fn is_credential_name(name: &[u8]) -> bool {
    let all = words_of(name);
    let mut words = telling_words(&all);
    let (last, before) = (words.next().unwrap_or_default(), words.next());
    let only_names = is_among("key keys", last) && before.is_none_or(|it| is_among(NAMING, it));
    let follows = |list| before.is_some_and(|it| is_among(list, it));
    let is_plain = is_among("password", last) && follows(PROMPTS)
        || is_among("token tokens", last) && follows(PLAIN_TOKENS);
    // A route such as `^wc-auth/(.*)` is a key in an array, and no name.
    let is_name = name.find_byteset("^$/?(").is_none();
    let ends_so = is_secret_name(last) && !is_among(HARMLESS, last) && !only_names && !is_plain;
    is_name && (ends_so || has_phrase(&all))
}

/// Whether it is too little to be anybody's: nothing, a switch or a small number.
pub fn is_trivial(text: &[u8]) -> bool {
    text.len() < 4 && text.iter().all(u8::is_ascii_digit)
        || is_among(ON, text)
        || is_among(OFF, text)
}

fn collection(value: &[u8]) -> Option<Node<'_>> {
    let root = if json::looks_like_json(value) { json::parse(value) } else { php::parse(value) };
    root.filter(|root| root.as_collection().is_some())
}

/// A value without keys is a tree of one string.
fn tree(value: &[u8]) -> Node<'_> {
    collection(value).unwrap_or_else(|| php::string(value))
}

fn written(tree: &Node<'_>) -> Vec<u8> {
    tree.as_bytes().map_or_else(|| tree.to_bytes(), Cow::into_owned)
}

fn string_like(node: &Node<'_>, text: &[u8]) -> Node<'static> {
    match node.format() {
        super::tree::Format::Php => php::string(text),
        super::tree::Format::Json => json::string(&text.to_str_lossy()),
    }
}

fn is_map(node: &Node<'_>) -> bool {
    node.as_collection().is_some_and(|it| it.is_empty() || !it.is_list())
}

fn spelled<'k>(key: &'k Key<'_>) -> Cow<'k, [u8]> {
    match key {
        Key::Name(name) => Cow::Borrowed(name),
        Key::Int(number) => number.to_string().into_bytes().into(),
    }
}

/// What says that a part of a value is a credential, besides its shape.
#[derive(Clone, Copy)]
pub struct Signs<'a> {
    /// The parts that a rule names, as they are encoded.
    named: &'a [Vec<u8>],
    /// How many levels, from this one down, are credentials. A name speaks only for what is right
    /// below it: the event `clean_expired_keys` has a schedule, and that is no key.
    reach: usize,
    /// Names and shapes count too.
    guesses: bool,
    /// Email addresses are taken out too.
    addresses: bool,
    depth: usize,
    layers: usize,
}

/// What a new value does to an old one, at a path of keys.
#[derive(Clone, Debug)]
pub struct Risk {
    pub path: Vec<Key<'static>>,
    pub harm: Harm,
    /// Before and after.
    pub values: [Option<Vec<u8>>; 2],
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Harm {
    Replaces,
    Removes,
    SwitchesToTests,
    /// A key or an address goes from its live form to its test form.
    TakesTestForm,
    /// Something comes into use that is in a test mode, or has a test key.
    StartsInTests,
    /// An account's name, or a first credential. That harms only beside another account's.
    Accompanies,
}

impl<'a> Signs<'a> {
    pub fn new(is_credential: bool, named: &'a [Vec<u8>]) -> Self {
        Self {
            named,
            reach: if is_credential { NAMES_REACH } else { 0 },
            guesses: true,
            addresses: false,
            depth: 0,
            layers: 0,
        }
    }

    #[must_use]
    pub fn only_named(self) -> Self {
        Self { guesses: false, ..self }
    }

    #[must_use]
    pub fn with_addresses(self, addresses: bool) -> Self {
        Self { addresses, ..self }
    }

    fn below(self, key: &Key<'_>, node: &Node<'_>) -> Self {
        let name = spelled(key);
        // Further down, a bare `key` is what a field or an element is called.
        let is_named = is_credential_name(&name) || self.depth == 0 && *name == *b"key";
        let reach = match self.reach.saturating_sub(1) {
            _ if self.named.iter().any(|it| *it == *node.encoded()) => usize::MAX,
            above if self.guesses && is_named => above.max(NAMES_REACH),
            above => above,
        };
        Self { reach, depth: self.depth + 1, ..self }
    }

    /// Replaces each credential in `node`, and adds it to `found`.
    fn take(self, node: &mut Node<'_>, found: &mut Vec<Vec<u8>>) {
        let Some(text) = node.as_bytes() else {
            let all: Vec<_> = node.entries().map(|(key, it)| self.below(key, it)).collect();
            let children = node.as_collection_mut().into_iter().flat_map(|it| it.values_mut());
            return children.zip(all).for_each(|(child, signs)| signs.take(child, found));
        };
        let has_shape = || {
            let is_route = text.contains(&b'?') && !text.contains_str("://");
            text.contains_str("PRIVATE KEY-----")
                || !is_route
                    && text.find_byteset(" \n<").is_none()
                    && matches!(redact(&text), Cow::Owned(_))
        };
        let new = match collection(&text).filter(|_| self.layers < MAX_LAYERS) {
            Some(mut inner) => {
                let before = found.len();
                Self { layers: self.layers + 1, ..self }.take(&mut inner, found);
                (found.len() > before).then(|| inner.to_bytes())
            }
            None if !is_trivial(&text) && (self.reach > 0 || self.guesses && has_shape()) => {
                found.push(text.to_vec());
                Some(REDACTED.into())
            }
            None if self.addresses => addresses::hide(&text).inspect(|_| found.push(text.to_vec())),
            None => None,
        };
        if let Some(new) = new {
            *node = string_like(node, &new);
        }
    }

    fn credentials(self, node: Option<&Node<'_>>) -> Vec<Vec<u8>> {
        let mut found = Vec::new();
        node.into_iter().for_each(|node| self.take(&mut node.clone(), &mut found));
        found
    }

    /// `None` if it has no credential.
    pub fn hide(self, value: &[u8]) -> Option<Vec<u8>> {
        let (mut root, mut found) = (tree(value), Vec::new());
        self.take(&mut root, &mut found);
        (!found.is_empty()).then(|| written(&root))
    }

    /// What changing the setting `name` from `old` to `new` puts at risk.
    pub fn risks(self, name: &[u8], old: Option<&[u8]>, new: Option<&[u8]>) -> Vec<Risk> {
        let (mut found, [old, new]) = (Vec::new(), [old, new].map(|it| it.map(tree)));
        self.compare(name, &[], [old.as_ref(), new.as_ref()], &mut found);
        found
    }

    fn compare(
        self,
        name: &[u8],
        path: &[Key<'static>],
        versions: [Option<&Node<'_>>; 2],
        found: &mut Vec<Risk>,
    ) {
        let [old, new] = versions;
        let values = versions.map(|it| it.map(written));
        if values[0] == values[1] {
            return;
        }
        // A list's entries shift, so it is judged, and kept, as one.
        if let Some((old, new)) = old.zip(new).filter(|(old, new)| is_map(old) && is_map(new)) {
            let mut entries = BTreeMap::<_, [Option<&Node<'_>>; 2]>::new();
            for (at, map) in [old, new].into_iter().enumerate() {
                map.entries().for_each(|(key, it)| entries.entry(key).or_default()[at] = Some(it));
            }
            for (key, versions) in entries {
                let Some(node) = versions[0].or(versions[1]) else { continue };
                let path = [path, &[key.clone().into_owned()]].concat();
                let [was, is] = versions.map(|it| it.map(scalar).unwrap_or_default());
                let starts = *spelled(key) == *ENABLED.as_bytes() && !is_among(ON, &was);
                if starts && is_among(ON, &is) && is_for_tests(old) && is_for_tests(new) {
                    let values = versions.map(|it| it.map(written));
                    found.push(Risk { path, harm: Harm::StartsInTests, values });
                    continue;
                }
                self.below(key, node).compare(&spelled(key), &path, versions, found);
            }
            return;
        }
        let (had, has) = (self.credentials(old), self.credentials(new));
        let harm = match had.iter().any(|it| !has.contains(it)) {
            true if values[1].as_ref().is_none_or(Vec::is_empty) => Harm::Removes,
            true => Harm::Replaces,
            false if new.is_some() && is_testing(name, new) && !is_testing(name, old) => {
                Harm::SwitchesToTests
            }
            false if old.zip(new).is_some_and(takes_test_form) => Harm::TakesTestForm,
            false if new.is_some_and(|new| starts_in_tests(name, old, new)) => Harm::StartsInTests,
            false if had != has || is_identifier_name(name) => Harm::Accompanies,
            false => return,
        };
        found.push(Risk { path: path.into(), harm, values });
    }
}

/// A string's content, or a number or a truth value as it is spelled.
fn scalar(node: &Node<'_>) -> Vec<u8> {
    let raw = node.encoded();
    node.as_bytes().map(Cow::into_owned).unwrap_or_else(|| match raw.trim_ascii() {
        [b'b' | b'i', b':', number @ .., b';'] => number.into(),
        word => word.into(),
    })
}

/// As `sk_test_1` is. Under a name such as `test_key`, it only waits for a test mode.
fn is_test_key(name: &[u8], node: &Node<'_>) -> bool {
    let text = node.as_bytes().unwrap_or_default();
    let start = text.split_once_str("test_").map(|it| it.0);
    start.is_some_and(|it| it.is_empty() || it.len() <= 4 && it.ends_with(b"_"))
        && is_credential_name(name)
        && !backwards(&words_of(name)).any(|word| is_among(TEST_MODES, word))
}

/// Whether some settings have a test mode on, or a test key in use.
fn is_for_tests(settings: &Node<'_>) -> bool {
    settings.entries().any(|(key, it)| {
        let name = spelled(key);
        is_testing(&name, Some(it)) || is_test_key(&name, it) || is_map(it) && is_for_tests(it)
    })
}

/// New settings are judged as one: without its test mode, a gateway would be live with test keys.
fn starts_in_tests(name: &[u8], old: Option<&Node<'_>>, new: &Node<'_>) -> bool {
    let is_on = new.get(ENABLED).is_none_or(|it| is_among(ON, &scalar(it)));
    is_test_key(name, new) && !old.is_some_and(|old| is_test_key(name, old))
        || is_map(new) && is_on && is_for_tests(new)
}

/// Whether the setting `name` is a switch, and stands on its test mode.
fn is_testing(name: &[u8], node: Option<&Node<'_>>) -> bool {
    let Some(node) = node.filter(|it| it.as_collection().is_none()) else { return false };
    let text = &scalar(node)[..];
    let words = words_of(name);
    let is_filler = |word: &&[u8]| is_among("mode enable enabled active on", word);
    let subject = backwards(&words).find(|word| !is_filler(word)).unwrap_or_default();
    let is_mode = backwards(&words).next().is_some_and(|it| is_among("mode env environment", it));
    is_among(TEST_MODES, subject) && (is_among(ON, text) || is_among(TEST_MODES, text))
        || is_among("live livemode production", subject) && is_among(OFF, text)
        || is_mode && is_among(TEST_MODES, text)
}

/// How often one of `list` is a word in the keys and addresses in `node`. Prose does not count.
fn mentions(node: &Node<'_>, list: &str) -> usize {
    match node.as_bytes() {
        Some(text) if text.contains(&b' ') => 0,
        Some(text) => backwards(&words_of(&text)).filter(|word| is_among(list, word)).count(),
        None => node.entries().map(|(_, it)| mentions(it, list)).sum(),
    }
}

/// As from `rzp_live_1` to `rzp_test_1`, or from `api.pay.example` to `sandbox.pay.example`.
fn takes_test_form((old, new): (&Node<'_>, &Node<'_>)) -> bool {
    let gains = |list| mentions(new, list) > mentions(old, list);
    let is_address = old.as_bytes().is_some_and(|it| it.contains(&b'.'));
    gains(TEST_MODES) && mentions(new, LIVE_MODES) < mentions(old, LIVE_MODES)
        || is_address && gains("sandbox") && mentions(old, TEST_MODES) == 0
}

impl Risk {
    /// `stripe.live.secret_key`, or nothing if it is about the whole value.
    pub fn keys(&self) -> String {
        let keys: Vec<_> = self.path.iter().map(|key| spelled(key).into_owned()).collect();
        keys.join(&b'.').to_str_lossy().into()
    }

    /// `new`, with what `old` has at this path. `None` if the whole of `old` must stand.
    pub fn avert(&self, old: &[u8], new: &[u8]) -> Option<Vec<u8>> {
        let (last, parents) = self.path.split_last()?;
        let (old, mut root) = (collection(old)?, collection(new)?);
        let (mut from, mut to) = (&old, &mut root);
        for key in parents {
            (from, to) = (from.get(key.clone())?, to.get_mut(key.clone())?);
        }
        if from.format() != to.format() {
            return None;
        }
        match (from.get(last.clone()), to.as_collection_mut()?) {
            (Some(value), entries) => entries.set(last.clone(), value.clone()),
            (None, entries) => drop(entries.remove(last.clone())),
        }
        Some(root.to_bytes())
    }
}

/// `edited`, with each part of `whole` that was taken out to make `hidden`.
pub fn put_back(whole: &[u8], hidden: &[u8], edited: &[u8]) -> Vec<u8> {
    if hidden == edited {
        return whole.into();
    }
    match (collection(whole), collection(hidden), collection(edited)) {
        (Some(whole), Some(hidden), Some(mut edited)) => {
            put_back_inside(&whole, &hidden, &mut edited);
            edited.to_bytes()
        }
        // The setting was emptied, which is a change of its own.
        (Some(_), Some(_), None) => edited.into(),
        // The words around an address are work like any other.
        _ if !addresses::is_one_address(whole)
            && addresses::hide(whole).is_some_and(|it| it == hidden) =>
        {
            addresses::fill(whole, edited)
        }
        _ => whole.into(),
    }
}

fn put_back_inside<'a>(whole: &Node<'a>, hidden: &Node<'_>, edited: &mut Node<'a>) {
    if whole.format() != edited.format() {
        return;
    }
    let mut taken = Vec::new();
    for (key, real) in whole.entries() {
        let Some(masked) = hidden.get(key.clone()).filter(|it| it.encoded() != real.encoded())
        else {
            continue;
        };
        // In a list, an entry may have moved.
        let is_twin = |(key, it): &(&Key<'a>, &Node<'a>)| {
            it.encoded() == masked.encoded() && !taken.contains(*key)
        };
        let twin = edited.entries().filter(|_| !is_map(whole)).find(is_twin).map(|it| it.0.clone());
        let key = twin.unwrap_or(key.clone());
        taken.push(key.clone());
        let has_room = is_map(whole) && is_map(edited);
        match (edited.get_mut(key.clone()), real.as_bytes().zip(masked.as_bytes())) {
            (Some(own), Some((text, masked))) => {
                let new = put_back(&text, &masked, &own.as_bytes().unwrap_or_default());
                *own = if new == *text { real.clone() } else { string_like(real, &new) };
            }
            (Some(own), None) => put_back_inside(real, masked, own),
            (None, Some(_)) if has_room => {
                edited
                    .as_collection_mut()
                    .into_iter()
                    .for_each(|it| it.set(key.clone(), real.clone()));
            }
            (None, _) => {}
        }
    }
}

#[cfg(test)]
mod tests {
    use super::is_credential_name;

    #[test]
    fn a_credential_is_known_by_the_end_of_its_name() {
        for name in ["api_key", "smtpPass", "secret_key_live", "slack_webhook_url", "acme_apikey"] {
            assert!(is_credential_name(name.as_bytes()), "{name}");
        }
        for name in ["shared_secret_at", "pass_phrase", "password_de", "api_key_eur"] {
            assert!(is_credential_name(name.as_bytes()), "{name}");
        }
        for name in ["secret_santa", "api_key_created_at", "key_id", "client_secret_label"] {
            assert!(!is_credential_name(name.as_bytes()), "{name}");
        }
        for name in ["api_version", "api_url", "meta_key", "password_label", "css_hash", "key"] {
            assert!(!is_credential_name(name.as_bytes()), "{name}");
        }
    }
}
