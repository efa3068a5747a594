//! Cutting content into blocks, lines or words, and recognising a piece after an edit.

use std::collections::HashSet;
use std::ops::Range;

use crate::content::blocks::Block;
use crate::content::html::{self, Kind};
use crate::content::sequence::{MAX_PAIRINGS, unique_pairs};
use crate::content::splice::range_of;

#[derive(Clone, Copy)]
pub enum Form<'a> {
    Block(&'a Block<'a>),
    /// The HTML between blocks.
    Html,
    Line,
    Token(Kind),
}

#[derive(Clone, Copy)]
pub struct Piece<'a> {
    pub form: Form<'a>,
    pub text: &'a [u8],
}

/// A stretch of content as pieces with nothing but white space around them. That space is kept
/// apart so that adding a piece does not count as a change to its neighbour.
pub struct Pieces<'a> {
    pub text: &'a [u8],
    pub pieces: Vec<Piece<'a>>,
}

impl<'a> Pieces<'a> {
    /// `text` lies at `offset` in the content that `blocks` were read from.
    pub fn blocks(text: &'a [u8], offset: usize, blocks: &'a [Block<'a>]) -> Self {
        let html = |range: Range<usize>| {
            let text = text[range].trim_ascii();
            (!text.is_empty()).then_some(Piece { form: Form::Html, text })
        };
        let mut pieces = Vec::new();
        let mut end = 0;
        for block in blocks {
            let start = block.range.start - offset;
            pieces.extend(html(end..start));
            end = block.range.end - offset;
            pieces.push(Piece { form: Form::Block(block), text: &text[start..end] });
        }
        pieces.extend(html(end..text.len()));
        Self { text, pieces }
    }

    /// A line break inside a tag does not end a line.
    pub fn lines(text: &'a [u8]) -> Self {
        let mut lines: Vec<Range<usize>> = Vec::new();
        for token in html::tokens(text).map(|token| range_of(text, token.text)) {
            match lines.last_mut() {
                Some(line) if !text[line.end..token.start].contains(&b'\n') => line.end = token.end,
                _ => lines.push(token),
            }
        }
        let pieces = lines.into_iter().map(|line| Piece { form: Form::Line, text: &text[line] });
        Self { text, pieces: pieces.collect() }
    }

    pub fn words(text: &'a [u8]) -> Self {
        let pieces = html::tokens(text).map(|t| Piece { form: Form::Token(t.kind), text: t.text });
        Self { text, pieces: pieces.collect() }
    }

    /// The white space before the piece at `index`; one past the last, that at the end.
    pub fn gap(&self, index: usize) -> &'a [u8] {
        let range = |piece: &Piece| range_of(self.text, piece.text);
        let start = index.checked_sub(1).map_or(0, |before| range(&self.pieces[before]).end);
        let end = self.pieces.get(index).map_or(self.text.len(), |piece| range(piece).start);
        &self.text[start..end]
    }
}

impl<'a> Piece<'a> {
    pub fn block(&self) -> Option<&'a Block<'a>> {
        match self.form {
            Form::Block(block) => Some(block),
            _ => None,
        }
    }

    /// Whether one could be a revision of the other. A changed word is another word.
    fn is_akin_to(&self, other: &Self) -> bool {
        match (self.form, other.form) {
            (Form::Block(a), Form::Block(b)) => a.name == b.name,
            (Form::Html, Form::Html) | (Form::Line, Form::Line) => true,
            (Form::Token(a), Form::Token(b)) => {
                a == b && matches!(a, Kind::OpeningTag | Kind::ClosingTag)
            }
            _ => false,
        }
    }

    /// Markup is left out: all paragraphs share it.
    fn vocabulary(&self) -> HashSet<&'a [u8]> {
        let words = html::tokens(self.text).filter(|token| token.kind == Kind::Word);
        words.map(|token| token.text).collect()
    }
}

/// Which pieces of `new` are revisions of pieces of `old`: those with only one candidate of their
/// kind, and those that share most of their words.
pub fn find_revisions(old: &[Piece], new: &[Piece]) -> Vec<(usize, usize)> {
    if old.len().saturating_mul(new.len()) > MAX_PAIRINGS {
        return Vec::new();
    }
    let only_candidates = unique_pairs(old.len(), new.len(), |i, j| old[i].is_akin_to(&new[j]));
    let resembles = resemblance(old, new);
    unique_pairs(old.len(), new.len(), |i, j| only_candidates.contains(&(i, j)) || resembles(i, j))
}

/// Whether some piece of `new` could be an edited copy of one of `old`.
pub fn may_have_copy(old: &[Piece], new: &[Piece]) -> bool {
    if old.is_empty() || new.is_empty() {
        return false;
    }
    old.len().saturating_mul(new.len()) > MAX_PAIRINGS || {
        let resembles = resemblance(old, new);
        (0..old.len()).any(|i| (0..new.len()).any(|j| resembles(i, j)))
    }
}

/// A test of whether `old[i]` and `new[j]` are of one kind and share most of their words.
fn resemblance(old: &[Piece], new: &[Piece]) -> impl Fn(usize, usize) -> bool {
    let old_words: Vec<_> = old.iter().map(Piece::vocabulary).collect();
    let new_words: Vec<_> = new.iter().map(Piece::vocabulary).collect();
    move |i, j| {
        let (a, b) = (&old_words[i], &new_words[j]);
        old[i].is_akin_to(&new[j]) && a.intersection(b).count() * 2 > a.len().max(b.len())
    }
}
