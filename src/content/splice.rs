//! Replacing parts of a value while copying the rest.

use std::borrow::Cow;
use std::ops::Range;

/// A value being rewritten from left to right. Nothing is allocated until something changes.
pub struct Splice<'a> {
    original: &'a [u8],
    output: Option<Vec<u8>>,
    copied: usize,
}

impl<'a> Splice<'a> {
    pub fn new(original: &'a [u8]) -> Self {
        Self { original, output: None, copied: 0 }
    }

    /// Ranges must come in order and must not overlap.
    pub fn replace(&mut self, range: Range<usize>, replacement: &[u8]) {
        if self.original[range.clone()] == *replacement {
            return;
        }
        let output = self.output.get_or_insert_default();
        output.extend_from_slice(&self.original[self.copied..range.start]);
        output.extend_from_slice(replacement);
        self.copied = range.end;
    }

    /// The new value, or `None` if nothing changed.
    pub fn changed(self) -> Option<Vec<u8>> {
        let mut output = self.output?;
        output.extend_from_slice(&self.original[self.copied..]);
        Some(output)
    }

    pub fn finish(self) -> Cow<'a, [u8]> {
        let original = self.original;
        self.changed().map_or(Cow::Borrowed(original), Cow::Owned)
    }
}

/// Where `part`, which must be a subslice of `whole`, lies in it.
pub fn range_of(whole: &[u8], part: &[u8]) -> Range<usize> {
    let start = part.as_ptr().addr() - whole.as_ptr().addr();
    start..start + part.len()
}

/// Splits `bytes` after the longest prefix whose bytes all pass `test`.
pub fn split_while(bytes: &[u8], test: impl Fn(u8) -> bool) -> (&[u8], &[u8]) {
    bytes.split_at(bytes.iter().position(|&byte| !test(byte)).unwrap_or(bytes.len()))
}

/// Reads a number that fills `bytes`.
pub fn number<T: std::str::FromStr>(bytes: &[u8]) -> Option<T> {
    str::from_utf8(bytes).ok()?.parse().ok()
}
