//! Email addresses in a text, and the numbered placeholders that stand for them.

use bstr::ByteSlice;

use super::splice::{Splice, number, range_of};
use super::words::is_among;

pub const PLACEHOLDER_HOST: &str = "@redacted.invalid";
/// As in `logo@retina.png`.
const FILE_TYPES: &str = "png jpg jpeg gif webp avif svg css js";

/// Placeholders too.
fn addresses(text: &[u8]) -> impl Iterator<Item = &[u8]> {
    let words = text.split(|it| !it.is_ascii_alphanumeric() && !b"@._+-".contains(it));
    words.map(|word| word.trim_end_with(|it| it == '.')).filter(|word| {
        let Some((name, host)) = word.split_once_str("@") else { return false };
        let ending = host.rsplit_once_str(".").map_or(&[][..], |it| it.1);
        !name.is_empty()
            && ending.len() > 1
            && ending.iter().all(u8::is_ascii_alphabetic)
            && !is_among(FILE_TYPES, ending)
    })
}

fn real(text: &[u8]) -> impl Iterator<Item = &[u8]> {
    addresses(text).filter(|it| !it.ends_with_str(PLACEHOLDER_HOST))
}

/// Whether the text is one real address, and nothing else.
pub fn is_one_address(text: &[u8]) -> bool {
    real(text).next() == Some(text)
}

/// `None` if it has no address.
pub(super) fn hide(text: &[u8]) -> Option<Vec<u8>> {
    let mut splice = Splice::new(text);
    for (at, address) in real(text).enumerate() {
        splice.replace(range_of(text, address), format!("{}{PLACEHOLDER_HOST}", at + 1).as_bytes());
    }
    splice.changed()
}

/// `edited`, with the addresses of `whole` in place of their placeholders.
pub(super) fn fill(whole: &[u8], edited: &[u8]) -> Vec<u8> {
    let mut splice = Splice::new(edited);
    for placeholder in addresses(edited) {
        let at = placeholder.strip_suffix(PLACEHOLDER_HOST.as_bytes()).and_then(number::<usize>);
        if let Some(address) = at.and_then(|at| real(whole).nth(at.checked_sub(1)?)) {
            splice.replace(range_of(edited, placeholder), address);
        }
    }
    splice.finish().into_owned()
}
