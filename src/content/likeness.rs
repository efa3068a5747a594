//! Whether one short text may be an edit of another.

use bstr::ByteSlice;

/// The first letters of a word, which survive most edits of it.
pub type Stem = u32;

pub fn stems(text: &[u8]) -> impl Iterator<Item = Stem> {
    let words = text.split(|byte| byte.is_ascii() && !byte.is_ascii_alphanumeric());
    words.filter(|word| !word.is_empty()).map(|word| {
        word.iter().take(4).fold(0, |stem, byte| stem << 8 | Stem::from(byte.to_ascii_lowercase()))
    })
}

/// Whether at least half of the shorter one is in the other.
pub fn overlap<T: Ord>(mut one: Vec<T>, mut other: Vec<T>) -> bool {
    for items in [&mut one, &mut other] {
        items.sort_unstable();
        items.dedup();
    }
    let shared = one.iter().filter(|item| other.binary_search(item).is_ok()).count();
    shared > 0 && 2 * shared >= one.len().min(other.len())
}

pub fn share_words(one: &[u8], other: &[u8]) -> bool {
    overlap(one.fields().collect(), other.fields().collect())
}

/// Whether it is words, and not a number, a size or a colour.
pub fn is_wordy(text: &[u8]) -> bool {
    text.chars().next().is_some_and(char::is_alphabetic)
}
