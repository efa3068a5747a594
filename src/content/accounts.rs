//! The settings that say whose account a credential opens. One account's name with another's
//! password opens nothing, so they are kept or replaced together.

use bstr::ByteSlice;

use super::redact::words_of;
use super::words::{backwards, is_among, telling_words};

const IDENTIFIERS: &str = "id sid uid guid user username userid login account merchant merchantid \
    client clientid appid vendor partner tenant terminal email host hostname server port encryption \
    domain subdomain region endpoint bucket";
/// Before `url`, `code` and the like, they make it an account's.
const HOLDERS: &str = "account merchant client vendor partner terminal user login api server";
/// These have IDs in the site itself.
const OWN_THINGS: &str = "page post form image logo template product category term attachment menu";
/// Many plugins' options start with one of these.
const PLATFORMS: &str = "wp wc woo woocommerce edd";

pub(super) fn is_identifier_name(name: &[u8]) -> bool {
    let words = words_of(name);
    let mut words = telling_words(&words);
    let (last, before) = (words.next().unwrap_or_default(), words.next().unwrap_or_default());
    is_among(IDENTIFIERS, last) && !is_among(OWN_THINGS, before)
        || is_among("url code name number", last) && is_among(HOLDERS, before)
}

/// Whether two options are named after one plugin.
pub fn share_prefix(names: [&[u8]; 2]) -> bool {
    let words = names.map(words_of);
    let [a, b] = words.each_ref().map(|it| it.fields().find(|word| !is_among(PLATFORMS, word)));
    a.is_some() && a == b
}

/// How many words two names share. `live_merchant_id` goes with `live_key`, not with `test_key`.
pub fn kinship(names: [&[u8]; 2]) -> usize {
    let [a, b] = names.map(words_of);
    let shared = backwards(&a).filter(|word| backwards(&b).any(|it| it == *word));
    shared.filter(|word| !is_among(HOLDERS, word)).count()
}
