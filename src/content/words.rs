//! The words in a setting's name.

use bstr::ByteSlice;

/// They may follow the word that says what a value is.
const QUALIFIERS: &str = "live prod production test sandbox url value v encrypted";
/// Words of two letters that are no code of a country or a language.
const SHORT_WORDS: &str = "id ip js ui pw sk on at to by in is";

pub(super) fn is_among(list: &str, word: &[u8]) -> bool {
    list.split(' ').any(|it| word.eq_ignore_ascii_case(it.as_bytes()))
}

pub(super) fn backwards(words: &[u8]) -> impl Iterator<Item = &[u8]> {
    words.rsplit_str(" ").filter(|word| !word.is_empty())
}

/// Backwards, from the word that says what a value is.
pub(super) fn telling_words(words: &[u8]) -> impl Iterator<Item = &[u8]> {
    let is_code = |word: &[u8]| word.len() == 2 && !is_among(SHORT_WORDS, word);
    backwards(words).skip_while(move |word| is_among(QUALIFIERS, word) || is_code(word))
}
