//! Whether a text still has an edit, judged by its words. No format is parsed, so that a fault in
//! a parser cannot hide here too.

use std::collections::HashMap;
use std::hash::Hash;

use bstr::{BString, ByteSlice};

use crate::Result;

/// Whether `merged` has the edit that made `edited` out of `base`. `is_sources` tells whether
/// `merged` is just the source's text.
///
/// Each word that the edit added must be there. An edit that took words away must have left some
/// trace, which is in doubt only if nothing was merged.
pub fn has_edit(
    base: &[u8],
    edited: &[u8],
    merged: &[u8],
    is_sources: impl FnOnce() -> Result<bool>,
) -> Result<bool> {
    let is_structured = edited.find_byteset("{[<").is_some();
    let [old, ours, new] = [base, edited, merged].map(|text| words(text, is_structured));
    let [had, has, keeps] = [&old, &ours, &new].map(|words| tally(words.iter()));
    if has.iter().any(|(word, count)| had.get(word) < Some(count) && !keeps.contains_key(word)) {
        return Ok(false);
    }
    if had == has {
        // The edit is only of order or punctuation, which words cannot judge. But a plain token
        // that is just the source's was not merged.
        let is_token = !is_structured && !edited.iter().any(u8::is_ascii_whitespace);
        return Ok(!(is_token && is_sources()?));
    }
    let [had, has, keeps] =
        [&old, &ours, &new].map(|words| tally(words.chunks(1).chain(words.windows(2))));
    let has_trace = had.keys().chain(has.keys()).any(|words| {
        let [before, edit, result] = [&had, &has, &keeps].map(|tally| tally.get(words));
        edit != before && edit.cmp(&before) == result.cmp(&before)
    });
    Ok(has_trace || !is_sources()?)
}

fn tally<T: Hash + Eq>(items: impl Iterator<Item = T>) -> HashMap<T, usize> {
    let mut tally = HashMap::new();
    items.for_each(|item| *tally.entry(item).or_default() += 1);
    tally
}

/// Runs of ASCII letters and digits, and each other letter alone, with JSON's escapes undone.
///
/// A structure has lengths, counts, positions and type marks that a merge works out again. So
/// there, numbers and single ASCII letters are no words, and `row3` is `row`.
fn words(text: &[u8], is_structured: bool) -> Vec<BString> {
    let (mut words, mut rest) = (Vec::new(), text);
    while !rest.is_empty() {
        let run = rest.iter().take_while(|byte| byte.is_ascii_alphanumeric()).count();
        let (letter, length) = match rest {
            _ if run > 0 => {
                let word = rest[..run].trim_end_with(|it| is_structured && it.is_ascii_digit());
                words.extend((!is_structured || word.len() > 1).then(|| word.into()));
                (None, run)
            }
            [b'\\', b'u', digits @ ..]
                if let Some(code) = digits.get(..4).and_then(hexadecimal) =>
            {
                (char::from_u32(code), 6)
            }
            [b'\\', b'n' | b'r' | b't', ..] => (None, 2),
            _ => bstr::decode_utf8(rest),
        };
        let is_letter = |letter: &char| {
            letter.is_alphanumeric() && !letter.is_ascii() && letter.len_utf16() == 1
        };
        words.extend(letter.filter(is_letter).map(|letter| letter.to_string().into()));
        rest = &rest[length..];
    }
    words
}

fn hexadecimal(digits: &[u8]) -> Option<u32> {
    u32::from_str_radix(str::from_utf8(digits).ok()?, 16).ok()
}
