//! Finding each column of the base in one side.
//!
//! No single row shows where a column went, as its cells may be alike. So the rows vote.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::ptr;

use super::Row;
use crate::content::entries::{mark, sole_holders, unique_pairs};
use crate::content::likeness::{is_wordy, share_words};

pub struct Columns {
    pub to_new: Vec<Option<usize>>,
    /// Columns of the base whose match may be another column.
    pub doubtful: HashSet<usize>,
}

/// Two versions of one row.
type Anchor<'r, 'a> = (&'r Row<'a>, &'r Row<'a>);

impl Columns {
    /// Each version has at least one row, and rows of one width.
    pub fn find(old: &[&Row], new: &[&Row]) -> Self {
        let widths = [old, new].map(|rows| rows[0].cells.len());
        let mut anchors = anchors(old, new);
        let mut to_new = vec![None; widths[0]];
        let column = |at: usize, is_new: bool| {
            let cells = anchors.iter().map(|it| if is_new { it.1 } else { it.0 }.says(at));
            (at, mark(cells.collect::<Vec<_>>()))
        };
        let [before, after] = [false, true].map(|is_new| {
            (0..widths[usize::from(is_new)]).map(|at| column(at, is_new)).collect::<Vec<_>>()
        });
        // Of several columns that are alike, those that are still in their place have not moved.
        let has_left = |it: &&(usize, _)| widths[0] != widths[1] || before[it.0] != after[it.0];
        let copies = unique_pairs(
            before.iter().filter(has_left).copied(),
            after.iter().filter(has_left).copied(),
        );
        let copies = unique_pairs(before.clone(), after.clone()).into_iter().chain(copies);
        let mut votes = BTreeMap::<_, usize>::new();
        for (old, new) in &anchors {
            for pair in unique_pairs(old.filled(), new.filled()) {
                *votes.entry(pair).or_default() += 1;
            }
        }
        let mut taken = HashSet::new();
        for (old, new) in copies.chain(elected(&votes, widths[0] == widths[1])) {
            if to_new[old].is_none() && taken.insert(new) {
                to_new[old] = Some(new);
            }
        }
        let mut doubtful = HashSet::new();
        if widths[0] == widths[1] {
            // In one row alone, a cell that seems to have shifted may just have its neighbour's value.
            let is_lone_shift = anchors.len() < 2 && to_new.contains(&None);
            let headings = headings(old);
            let is_unproven = |from: usize, to: usize| {
                let shows = |(old, new): &&Anchor| {
                    old.says(from) == new.says(to) && old.says(from) != old.says(to)
                };
                let mut witnesses = anchors.iter().filter(shows);
                let is_heading =
                    witnesses.next().is_some_and(|it| headings.contains(it.0.says(from)));
                is_lone_shift || !is_heading && witnesses.next().is_none()
            };
            doubtful.extend(
                (0..widths[0])
                    .filter(|&at| to_new[at].is_some_and(|to| to != at && is_unproven(at, to))),
            );
        }

        let mut to_old = vec![None; widths[1]];
        for (old, new) in to_new.iter().enumerate() {
            new.iter().for_each(|&new| to_old[new] = Some(old));
        }
        let in_base: Vec<_> = (0..widths[0]).map(|at| to_new[at].map(|_| at)).collect();
        let voted: HashSet<_> = votes.keys().map(|(old, _)| *old).collect();
        let shuffled = shuffled([old, new]);
        // A first row that cannot be recognised any more may have named the columns.
        if !anchors.iter().any(|it| ptr::eq(it.0, old[0]) || ptr::eq(it.1, new[0])) {
            anchors.push((old[0], new[0]));
        }
        let telling: Vec<_> = anchors.iter().map(|(old, _)| Telling::of(old)).collect();
        for (from, to) in unique_pairs(places_left(&in_base), places_left(&to_old)) {
            to_new[from] = Some(to);
            if voted.contains(&from)
                || shuffled.contains(&to)
                || may_be_replaced(&anchors, &telling, from, to)
            {
                doubtful.insert(from);
            }
        }
        Self { to_new, doubtful }
    }

    pub fn are_in_place(&self) -> bool {
        self.to_new.iter().enumerate().all(|(old, new)| *new == Some(old))
    }

    pub fn are_reordered(&self) -> bool {
        !self.to_new.iter().flatten().is_sorted()
    }
}

/// The cells that name a column: those of the first row, or of a row with an ID, that no other repeats.
fn headings<'r>(rows: &[&'r Row]) -> HashSet<&'r [u8]> {
    let cells =
        rows.iter().enumerate().flat_map(|(at, row)| row.filled().map(move |it| (at, it.1)));
    let names = |(says, row): (_, Option<usize>)| {
        row.filter(|&at| at == 0 || rows[at].id.is_some()).map(|_| says)
    };
    sole_holders(cells).into_iter().filter_map(names).collect()
}

/// The rows that can be recognised whatever the order of their cells.
fn anchors<'r, 'a>(old: &[&'r Row<'a>], new: &[&'r Row<'a>]) -> Vec<Anchor<'r, 'a>> {
    let [a, b] = [old, new].map(|rows| {
        let contents = |row: &Row| {
            let mut cells: Vec<_> = row.filled().map(|(_, says)| says).collect();
            cells.sort_unstable();
            row.id.unwrap_or_else(|| mark(cells))
        };
        rows.iter().map(|row| contents(row)).enumerate().collect::<Vec<_>>()
    });
    let by_contents = unique_pairs(a, b);
    let [a, b] = [old, new].map(|rows| {
        let cells =
            |(at, row): (usize, &&'r Row<'a>)| row.filled().map(move |(_, says)| (at, says));
        rows.iter().enumerate().flat_map(cells).collect::<Vec<_>>()
    });
    let by_cell = unique_pairs(a, b);
    let mut by_cell: Vec<_> = by_cell.chunk_by(|a, b| a == b).collect();
    by_cell.sort_by_key(|votes| std::cmp::Reverse(votes.len()));
    let (mut olds, mut news) = (HashSet::new(), HashSet::new());
    let pairs = by_contents.into_iter().chain(by_cell.into_iter().map(|votes| votes[0]));
    let is_new = |&(a, b): &(usize, usize)| !news.contains(&b) && olds.insert(a) && news.insert(b);
    pairs.filter(is_new).map(|(a, b)| (old[a], new[b])).collect()
}

/// A move needs a clear majority. To stay, a tie will do: a real move takes all cells along.
fn elected(votes: &BTreeMap<(usize, usize), usize>, is_same_width: bool) -> Vec<(usize, usize)> {
    let mut totals = [HashMap::<_, usize>::new(), HashMap::new()];
    for (&(old, new), count) in votes {
        *totals[0].entry(old).or_default() += count;
        *totals[1].entry(new).or_default() += count;
    }
    let wins = |(&(old, new), &count): (&(usize, usize), &usize)| {
        let rivals = totals[0][&old].max(totals[1][&new]) - count;
        (count > 2 * rivals || is_same_width && old == new && count >= rivals).then_some((old, new))
    };
    votes.iter().filter_map(wins).collect()
}

/// Each column without a match, with its place: between which columns, and which of how many.
fn places_left(in_base: &[Option<usize>]) -> Vec<(usize, impl Eq + std::hash::Hash + use<>)> {
    let (mut places, mut start) = (Vec::new(), 0);
    for run in in_base.split(Option::is_some) {
        let around = (in_base[..start].last().copied(), in_base.get(start + run.len()).copied());
        places.extend((0..run.len()).map(|at| (start + at, (around, at, run.len()))));
        start += run.len() + 1;
    }
    places
}

/// The columns that, read from top to bottom, have become what another one was.
fn shuffled(versions: [&[&Row]; 2]) -> HashSet<usize> {
    let [old, new] = versions.map(|rows| {
        let column = |at| mark(rows.iter().map(|row| row.says(at)).collect::<Vec<_>>());
        (0..rows[0].cells.len()).map(column).collect::<Vec<_>>()
    });
    let known: HashSet<_> = old.iter().collect();
    (0..new.len()).filter(|&at| old.get(at) != Some(&new[at]) && known.contains(&new[at])).collect()
}

/// How well a row tells its columns apart.
#[derive(PartialEq)]
enum Telling {
    Not,
    Partly,
    Fully,
}

impl Telling {
    fn of(row: &Row) -> Self {
        match row.cells.iter().map(|cell| &cell.says).collect::<HashSet<_>>().len() {
            1 => Self::Not,
            count if count == row.cells.len() => Self::Fully,
            _ => Self::Partly,
        }
    }
}

/// Whether a column lost its name, and kept nothing else that sets it apart.
fn may_be_replaced(anchors: &[Anchor], telling: &[Telling], from: usize, to: usize) -> bool {
    let cells = || anchors.iter().map(|(old, new)| (old.says(from), new.says(to))).zip(telling);
    cells().any(|((old, _), telling)| *telling == Telling::Fully && is_wordy(old))
        && !cells().any(|((old, new), telling)| *telling != Telling::Not && share_words(old, new))
}
