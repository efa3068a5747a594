//! Merging text by line, as Git does.

use bstr::ByteSlice;
use git2::{FileFavor, MergeFileInput, MergeFileOptions};

use super::dispute::OnDispute;
use super::{MAX_ITEMS, blocks, revivals};

pub(super) fn merge_in_parts(texts: [&[u8]; 3], on_dispute: OnDispute) -> Option<Vec<u8>> {
    let is_text = |bytes: &[u8]| !bytes.contains(&0) && bytes.lines().nth(MAX_ITEMS).is_none();
    if !texts.into_iter().all(is_text) {
        return None;
    }
    let [base, source, target] = texts.map(|bytes| {
        let mut input = MergeFileInput::new();
        input.content(bytes);
        input
    });
    let mut options = MergeFileOptions::new();
    options
        .favor(on_dispute.settle(FileFavor::Theirs, FileFavor::Ours).unwrap_or(FileFavor::Normal));
    // Git's default joins disputes that are a few lines apart, with the changes between them.
    options.style_diff3(on_dispute != OnDispute::Conflict);
    let merged = git2::merge_file(&base, &target, &source, Some(&mut options)).ok()?;
    let merged = merged.is_automergeable().then(|| merged.content())?;
    let merged = without_revivals(texts, merged, on_dispute)?;
    let is_balanced = |text: &[u8]| blocks::parse(text).is_some();
    let keeps_blocks = is_balanced(&merged) || !texts[1..].iter().copied().all(is_balanced);
    keeps_blocks.then_some(merged)
}

/// Git sees a move as a deletion and an insertion, so it misses a dispute with a real deletion.
fn without_revivals(texts: [&[u8]; 3], merged: &[u8], on_dispute: OnDispute) -> Option<Vec<u8>> {
    let [base, source, target, result] = [texts[0], texts[1], texts[2], merged]
        .map(|text| text.lines().map(<[u8]>::trim_ascii).collect::<Vec<_>>());
    let revived =
        revivals::find([&base, &source, &target], &result, |old, new| new.contains_str(old));
    let losers = revivals::settle(&revived, on_dispute)?;
    Some(bstr::concat(
        merged.lines_with_terminator().filter(|line| !losers.contains(line.trim_ascii())),
    ))
}
