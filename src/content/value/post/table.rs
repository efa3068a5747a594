//! Merging an HTML table as a grid.

use std::collections::HashMap;

use super::tree::{self, Form, Markup, Tables};
use super::{Descent, as_three, merge_tree};
use crate::content::dispute::{BASE, OnDispute, SOURCE, TARGET};
use crate::content::entries::{Document, Mark, ROOT, mark};
use crate::content::grid::{self, Cell, MergedRow, Row};
use crate::content::order::merge_order;
use crate::content::splice::range_of;

/// The text before and after something.
type Frame<'a> = [&'a [u8]; 2];

/// What a table has around its cells. White space belongs to what follows it.
#[derive(Default)]
struct Layout<'a> {
    frame: Frame<'a>,
    sections: Vec<(Mark, Frame<'a>)>,
    /// Each row's frame, and the space before each of its cells.
    rows: Vec<(Frame<'a>, Vec<&'a [u8]>)>,
}

/// Each text is one `<table>` element. `None` for a conflict, or if only the whole can be settled.
pub fn merge(texts: [&[u8]; 3], descent: Descent) -> Option<Vec<u8>> {
    let descent = descent.into_layer()?;
    let [Some(base), Some(source), Some(target)] = texts.map(read) else {
        return merge_tree(texts, Tables::Open, descent);
    };
    let (layouts, rows) = ([base.0, source.0, target.0], [base.1, source.1, target.1]);
    if !grid::is_regular(&rows) {
        // Joined cells hide which column a cell is in.
        let is_safe = rows[SOURCE..].iter().all(|it| !grid::reorders_columns(&rows[BASE], it));
        return merge_tree(texts, Tables::Open, descent).filter(|_| is_safe);
    }
    let on_dispute = descent.on_dispute;
    let mut bodies = HashMap::<_, Vec<u8>>::new();
    for row in grid::merge(&rows, on_dispute)? {
        bodies.entry(row.section).or_default().extend(write_row(&row, &layouts, &rows, descent)?);
    }
    let [base, source, target] =
        layouts.each_ref().map(|it| it.sections.iter().map(|it| it.0).collect::<Vec<_>>());
    let mut inner = Vec::new();
    for section in merge_order(&base, &source, &target, on_dispute)? {
        let Some(body) = bodies.get(&section) else { continue };
        let frames =
            layouts.each_ref().map(|it| Some(it.sections.iter().find(|it| it.0 == section)?.1));
        inner.extend(framed(frames, body, on_dispute)?);
    }
    framed(layouts.map(|it| Some(it.frame)), &inner, on_dispute)
}

fn framed(frames: [Option<Frame>; 3], inner: &[u8], on_dispute: OnDispute) -> Option<Vec<u8>> {
    let (base, source, target) = as_three(frames)?;
    let [before, after] = [0, 1].map(|at| {
        let (base, source, target) = (base.map(|it| it[at]), Some(source[at]), Some(target[at]));
        let is_alike = source.map(<[u8]>::trim_ascii) == target.map(<[u8]>::trim_ascii);
        if is_alike { OnDispute::Target } else { on_dispute }.pick(base, source, target)?
    });
    Some([before?, inner, after?].concat())
}

fn write_row(
    row: &MergedRow,
    layouts: &[Layout; 3],
    rows: &[Vec<Row>; 3],
    descent: Descent,
) -> Option<Vec<u8>> {
    let own = if row.rows[TARGET].is_some() { TARGET } else { SOURCE };
    let gaps = &layouts[own].rows[row.rows[own]?].1;
    let is_head = rows[own][row.rows[own]?].cells.last()?.text.starts_with(b"<th");
    let mut inner = Vec::new();
    for (position, columns) in row.cells.iter().enumerate() {
        inner.extend_from_slice(gaps.get(position).or(gaps.last())?);
        let texts =
            [BASE, SOURCE, TARGET].map(|at| Some(rows[at][row.rows[at]?].cells[columns[at]?].text));
        let Some((base, source, target)) = as_three(texts) else {
            inner.extend_from_slice(if is_head { b"<th></th>" } else { b"<td></td>" });
            continue;
        };
        let in_parts = || merge_tree([base?, source, target], Tables::Closed, descent);
        inner.extend(descent.on_dispute.merge(base, source, target, in_parts)?);
    }
    let frames = [BASE, SOURCE, TARGET].map(|at| Some(layouts[at].rows[row.rows[at]?].0));
    framed(frames, &inner, descent.on_dispute)
}

/// `None` if it has something else than cells in a row, or between two rows.
fn read(table: &[u8]) -> Option<(Layout<'_>, Vec<Row<'_>>)> {
    let (document, markup) = tree::read(table, Tables::Open)?;
    let mut reader = Reader {
        table,
        document: &document,
        markup: &markup,
        end: 0,
        layout: Layout::default(),
        rows: Vec::new(),
    };
    let element = *document.list(ROOT, 0).first()?;
    let children = document.list(element, 0);
    let is_row = |at: &usize| markup[*at].form == Form::Element("tr");
    for run in children.chunk_by(|a, b| is_row(a) && is_row(b)) {
        match markup[run[0]].form {
            Form::Element("tr") => reader.section("", run, run)?,
            Form::Element(name @ ("thead" | "tbody" | "tfoot")) => {
                reader.section(name, run, document.list(run[0], 0))?;
            }
            _ => {}
        }
    }
    reader.layout.frame[1] = &table[reader.end..];
    Some((reader.layout, reader.rows))
}

struct Reader<'r, 'a> {
    table: &'a [u8],
    document: &'r Document<'a>,
    markup: &'r [Markup<'a>],
    end: usize,
    layout: Layout<'a>,
    rows: Vec<Row<'a>>,
}

impl<'a> Reader<'_, 'a> {
    /// Where an entry starts, with the white space before it.
    fn start(&self, entry: usize) -> usize {
        let start = range_of(self.table, self.document.entry(entry).text).start;
        self.table[..start].trim_ascii_end().len()
    }

    fn take_until(&mut self, end: usize) -> &'a [u8] {
        &self.table[std::mem::replace(&mut self.end, end)..end]
    }

    fn take_through(&mut self, entry: usize) -> &'a [u8] {
        self.take_until(range_of(self.table, self.document.entry(entry).text).end)
    }

    /// `whole` is the section's element, or just its rows if it has none.
    fn section(&mut self, name: &str, whole: &[usize], rows: &[usize]) -> Option<()> {
        let Some(&first) = rows.first() else { return Some(()) };
        if self.layout.sections.is_empty() {
            self.layout.frame[0] = self.take_until(self.start(whole[0]));
        }
        let key = mark(name);
        if self.layout.sections.iter().any(|section| section.0 == key) {
            return None;
        }
        let opener = self.take_until(self.start(first));
        rows.iter().try_for_each(|&row| self.row(key, row))?;
        let closer = self.take_through(*whole.last()?);
        self.layout.sections.push((key, [opener, closer]));
        Some(())
    }

    fn row(&mut self, section: Mark, row: usize) -> Option<()> {
        let (document, markup) = (self.document, self.markup);
        let children = document.list(row, 0);
        if markup[row].form != Form::Element("tr")
            || children.iter().any(|&at| markup[at].form != Form::Element("td"))
        {
            return None;
        }
        let opener = self.take_until(self.start(*children.first()?));
        let (mut gaps, mut cells) = (Vec::new(), Vec::new());
        for &at in children {
            let (text, spaced) = (document.entry(at).text, self.take_through(at));
            gaps.push(&spaced[..spaced.len() - text.len()]);
            cells.push(Cell { text, says: markup[at].inner.trim_ascii().into() });
        }
        let closer = self.take_through(row);
        self.layout.rows.push(([opener, closer], gaps));
        self.rows.push(Row { section, id: None, frame: markup[row].opener, cells });
        Some(())
    }
}
