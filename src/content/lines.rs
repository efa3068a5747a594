//! Merging text by line, as Git does.

use bstr::ByteSlice;
use git2::MergeFileInput;

use super::{MAX_ITEMS, pick_bytes};

/// Merges a file or plain text by line. The result never holds conflict markers of this merge.
/// Binary data, meaning any with a NUL, conflicts when both sides changed it.
pub fn merge_lines(base: &[u8], source: &[u8], target: &[u8]) -> Option<Vec<u8>> {
    if let Some(whole) = pick_bytes(Some(base), source, target) {
        return Some(whole);
    }
    let is_text = |bytes: &[u8]| !bytes.contains(&0) && bytes.lines().nth(MAX_ITEMS).is_none();
    if ![base, source, target].into_iter().all(is_text) {
        return None;
    }
    let [base, source, target] = [base, source, target].map(|bytes| {
        let mut input = MergeFileInput::new();
        input.content(bytes);
        input
    });
    let merged = git2::merge_file(&base, &target, &source, None).ok()?;
    merged.is_automergeable().then(|| merged.content().to_vec())
}
