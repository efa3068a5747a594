//! Merging rows of cells, where a cell belongs to its column as much as to its row.
//!
//! Columns are matched first. Rows are then entries, compared by the columns that all versions have.
//!
//! ```text
//! base        source      target      result
//! .  P  Q     .  Q  P     .  P  Q     .  Q  P
//! a  y  y     a  y  y     a  n  y     a  y  n
//! ```

mod columns;

use std::borrow::Cow;
use std::collections::{HashMap, HashSet};

use bstr::ByteSlice;

use super::dispute::{BASE, OnDispute, SOURCE, TARGET, other_side};
use super::entries::{Arrangement, Document, Entry, Mark, ROOT, Versions, mark, unique_pairs};
use super::likeness::{is_wordy, stems};
use super::order::merge_order_of;
use super::splice::number;
use super::{MAX_ITEMS, MAX_SEQUENCE};
use columns::Columns;

pub struct Cell<'a> {
    pub text: &'a [u8],
    /// Without its markup or encoding. Empty for a blank cell.
    pub says: Cow<'a, [u8]>,
}

#[derive(Default)]
pub struct Row<'a> {
    /// The list that it is in, such as a table's head.
    pub section: Mark,
    pub id: Option<Mark>,
    /// What it has apart from its cells.
    pub frame: &'a [u8],
    pub cells: Vec<Cell<'a>>,
}

impl Row<'_> {
    fn says(&self, column: usize) -> &[u8] {
        &self.cells[column].says
    }

    fn filled(&self) -> impl Iterator<Item = (usize, &[u8])> {
        self.cells.iter().map(|cell| &*cell.says).enumerate().filter(|it| !it.1.is_empty())
    }
}

pub struct MergedRow {
    pub section: Mark,
    pub rows: Versions,
    /// The column of each cell in the versions that count for it. Where one side's row meets the
    /// other's column, there is none.
    pub cells: Vec<Versions>,
}

/// Whether each version has rows, and all of one width.
pub fn is_regular(versions: &[Vec<Row>; 3]) -> bool {
    versions.iter().all(|rows| {
        let width = rows.first().map(|row| row.cells.len()).filter(|it| *it <= MAX_SEQUENCE);
        width.is_some_and(|width| rows.iter().all(|row| row.cells.len() == width))
    })
}

/// Whether `side` has its columns in another order than `base`. Rows may differ in width: the
/// widest are judged.
pub fn reorders_columns(base: &[Row], side: &[Row]) -> bool {
    let [old, new] = [base, side].map(|rows| {
        let width = rows.iter().map(|row| row.cells.len()).max();
        rows.iter().filter(|row| Some(row.cells.len()) == width).collect::<Vec<_>>()
    });
    old.len() > 1 && new.len() > 1 && Columns::find(&old, &new).are_reordered()
}

/// Whether each column of a regular `base` is still in its place in `side`.
pub fn keeps_columns(base: &[Row], side: &[Row]) -> bool {
    Columns::find(&Vec::from_iter(base), &Vec::from_iter(side)).are_in_place()
}

/// The rows of the result, in order within each section. `None` for a conflict, or if only the
/// whole can be settled. The versions must be [regular](is_regular).
pub fn merge(versions: &[Vec<Row>; 3], on_dispute: OnDispute) -> Option<Vec<MergedRow>> {
    let mut grid = Grid::new(versions, on_dispute);
    let rows = grid.merge_rows()?;
    grid.join_twins(&rows);
    let columns = grid.merge_columns(&rows)?;
    if rows.len() * columns.len() > MAX_ITEMS {
        return None;
    }
    let merged_row = |(section, rows): (Mark, Versions)| {
        let cell = |column: &Column| {
            let mut cell = [BASE, SOURCE, TARGET].map(|at| rows[at].and(column.places[at]));
            if let Some(winner) = column.winner.filter(|&it| cell[it].is_some()) {
                cell[other_side(winner)] = None;
            }
            cell
        };
        MergedRow { section, rows, cells: columns.iter().map(cell).collect() }
    };
    Some(rows.into_iter().map(merged_row).collect())
}

#[derive(Clone, Copy, Default)]
struct Column {
    places: Versions,
    /// For each side, whether it may have put another column in this one's place.
    is_doubtful: [bool; 3],
    /// The side whose cells stand, whatever the other did to them.
    winner: Option<usize>,
}

impl Column {
    fn is_common(&self) -> bool {
        self.places.iter().all(Option::is_some)
    }

    fn is_only_in(&self, version: usize) -> bool {
        (0..3).all(|at| self.places[at].is_some() == (at == version))
    }
}

struct Grid<'g, 'a> {
    versions: &'g [Vec<Row<'a>>; 3],
    on_dispute: OnDispute,
    columns: Vec<Column>,
}

impl<'g, 'a> Grid<'g, 'a> {
    fn new(versions: &'g [Vec<Row<'a>>; 3], on_dispute: OnDispute) -> Self {
        let rows = versions.each_ref().map(Vec::from_iter);
        let only_in = |version: usize, at: usize| {
            let mut column = Column::default();
            column.places[version] = Some(at);
            column
        };
        let width = |version: usize| versions[version][0].cells.len();
        let mut columns: Vec<_> = (0..width(BASE)).map(|at| only_in(BASE, at)).collect();
        for side in [SOURCE, TARGET] {
            let Columns { to_new, doubtful } = Columns::find(&rows[BASE], &rows[side]);
            for (old, new) in to_new.iter().enumerate() {
                columns[old].places[side] = *new;
                columns[old].is_doubtful[side] = doubtful.contains(&old);
            }
            let old: HashSet<_> = to_new.into_iter().flatten().collect();
            columns.extend(
                (0..width(side)).filter(|at| !old.contains(at)).map(|at| only_in(side, at)),
            );
        }
        Self { versions, on_dispute, columns }
    }

    /// The section and the versions of each row of the result.
    fn merge_rows(&self) -> Option<Vec<(Mark, Versions)>> {
        let common: Vec<_> = self.columns.iter().filter(|it| it.is_common()).collect();
        if common.is_empty() && self.versions[BASE][0].id.is_none() {
            return None;
        }
        let places = [BASE, SOURCE, TARGET]
            .map(|at| common.iter().filter_map(|it| it.places[at]).collect::<Vec<_>>());
        // A row's text is a hash of its common cells, which is all that matching needs.
        let texts = [BASE, SOURCE, TARGET].map(|at| {
            let text = |row: &Row| {
                let cells: Vec<_> = places[at].iter().map(|&it| row.cells[it].text).collect();
                format!("{:016x}", mark((row.id, row.frame, cells)))
            };
            self.versions[at].iter().map(text).collect::<String>()
        });
        let ranks = usize::from(common.first().is_some_and(|it| self.counts_rows(it)));
        let documents = [BASE, SOURCE, TARGET]
            .map(|at| self.document(at, texts[at].as_bytes(), &places[at][ranks..]));
        let arrangement = Arrangement::new(&documents, self.on_dispute)?;
        let (mut rows, mut seen) = (Vec::new(), HashSet::new());
        let sections = self.versions.iter().flatten().map(|row| row.section);
        for section in sections.filter(|it| seen.insert(*it)) {
            for identity in arrangement.list(ROOT, section)? {
                rows.push((section, arrangement.versions(identity).map(|it| Some(it? - 1))));
            }
        }
        Some(rows)
    }

    /// Whether a column only numbers the rows, and so says nothing about which is which.
    fn counts_rows(&self, column: &Column) -> bool {
        self.versions.iter().zip(column.places).all(|(rows, place)| {
            let numbers = rows.iter().filter_map(|row| number::<usize>(row.says(place?)));
            let count = numbers.clone().count();
            count > 0 && count + 1 >= rows.len() && numbers.eq(1..=count)
        })
    }

    fn document<'t>(&self, version: usize, text: &'t [u8], common: &[usize]) -> Document<'t> {
        let rows = &self.versions[version];
        let own_columns = self.columns.iter().filter(|it| !it.is_common()).filter_map(|column| {
            let old = column.places[BASE].into_iter();
            let old = old.flat_map(|at| self.versions[BASE].iter().map(move |row| row.says(at)));
            Some((column.places[version]?, old.chain([&b""[..]]).collect::<HashSet<_>>()))
        });
        let own_columns: Vec<_> = own_columns.collect();
        let entry = |(row, text): (&Row, &'t [u8])| {
            let words = |(column, &at): (usize, &usize)| {
                row.says(at).fields().map(move |word| mark((column, word)))
            };
            let cells = || common.iter().map(|&at| row.says(at));
            let label = cells().next().filter(|it| is_wordy(it));
            Entry {
                text,
                list: row.section,
                id: row.id,
                words: common.iter().enumerate().flat_map(words).collect(),
                label: label.map(mark),
                gist: label.map(|_| mark(cells().filter(|it| is_wordy(it)).collect::<Vec<_>>())),
                stems: common.iter().flat_map(|&at| stems(row.says(at))).collect(),
                is_edited_elsewhere: own_columns
                    .iter()
                    .any(|(at, old)| !old.contains(row.says(*at))),
                ..Entry::default()
            }
        };
        let entries = rows.iter().zip(text.chunks(text.len() / rows.len())).map(entry);
        Document::new([Entry { text, ..Entry::default() }].into_iter().chain(entries).collect())
    }

    /// Two new columns are one if they are alike, or agree in a row that has no value twice.
    fn join_twins(&mut self, rows: &[(Mark, Versions)]) {
        let added = [SOURCE, TARGET].map(|side| {
            let place =
                |(at, it): (usize, &Column)| it.is_only_in(side).then_some(at).zip(it.places[side]);
            (side, self.columns.iter().enumerate().filter_map(place).collect::<Vec<_>>())
        });
        if added.iter().any(|(_, columns)| columns.is_empty()) {
            return;
        }
        let shared: Vec<_> =
            rows.iter().map(|it| it.1).filter(|it| it[SOURCE].and(it[TARGET]).is_some()).collect();
        let row = |side: usize, rows: &Versions| rows[side].map(|at| &self.versions[side][at]);
        let [a, b] = added.each_ref().map(|(side, columns)| {
            let cells = |place| {
                shared.iter().map(|it| Some(row(*side, it)?.says(place))).collect::<Vec<_>>()
            };
            columns.iter().map(|&(at, place)| (at, cells(place))).collect::<Vec<_>>()
        });
        let mut twins = unique_pairs(a, b);
        for rows in &shared {
            let [a, b] = added.each_ref().map(|(side, columns)| {
                let row = row(*side, rows).filter(|row| {
                    row.filled().map(|it| it.1).collect::<HashSet<_>>().len()
                        == row.filled().count()
                });
                let cell = |&(at, place): &(usize, usize)| Some((at, row?.says(place)));
                columns.iter().filter_map(cell).filter(|it| !it.1.is_empty()).collect::<Vec<_>>()
            });
            twins.extend(unique_pairs(a, b));
        }
        for (theirs, ours) in twins {
            if self.columns[theirs].is_only_in(SOURCE) && self.columns[ours].is_only_in(TARGET) {
                self.columns[theirs].places[TARGET] = self.columns[ours].places[TARGET].take();
            }
        }
    }

    /// Whether `side` wrote something in a column that the other side does not have there.
    fn writes_in(&self, side: usize, column: &Column, rows: &[(Mark, Versions)]) -> bool {
        rows.iter().any(|(_, rows)| {
            let cell = |at: usize| Some(&self.versions[at][rows[at]?].cells[column.places[at]?]);
            let is_as_in = |at| cell(at).map(|it| it.text) == cell(side).map(|it| it.text);
            let is_work = cell(side).is_some_and(|it| cell(BASE).is_some() || !it.says.is_empty());
            is_work && !is_as_in(BASE) && !is_as_in(other_side(side))
        })
    }

    fn merge_columns(&self, rows: &[(Mark, Versions)]) -> Option<Vec<Column>> {
        let mut kept = HashMap::new();
        let is_one_gone = self.columns.iter().any(|it| it.is_only_in(BASE));
        // What a side did to the columns in doubt stands or falls as a whole.
        let is_doubted = [BASE, SOURCE, TARGET].map(|side| {
            self.columns
                .iter()
                .any(|it| it.is_doubtful[side] && self.writes_in(other_side(side), it, rows))
        });
        for (identity, mut column) in self.columns.iter().copied().enumerate() {
            let is_in = column.places.map(|it| it.is_some());
            let is_disputed = [SOURCE, TARGET].into_iter().any(|side| {
                let other = other_side(side);
                let is_gone = is_in[BASE] && !is_in[other];
                // A new column may be one that the other side deleted, rewritten.
                is_one_gone && column.is_only_in(side)
                    || is_gone && self.writes_in(side, &column, rows)
                    || is_doubted[other] && column.is_doubtful[other]
            });
            let is_kept = if is_disputed {
                column.winner = self.on_dispute.winner();
                is_in[column.winner?]
            } else {
                OnDispute::Conflict.pick(is_in[BASE], is_in[SOURCE], is_in[TARGET])?
            };
            kept.extend(is_kept.then_some((identity, column)));
        }
        let orders = [BASE, SOURCE, TARGET].map(|at| {
            let mut order: Vec<_> = (0..self.columns.len())
                .filter(|&it| self.columns[it].places[at].is_some())
                .collect();
            let has_lost = is_doubted[at] && self.on_dispute.winner() != Some(at);
            order.sort_by_key(|&it| {
                let column = self.columns[it];
                column.places[if has_lost && column.is_doubtful[at] { BASE } else { at }]
            });
            order
        });
        let orders = orders.each_ref().map(Vec::as_slice);
        let order =
            merge_order_of(orders, |it| kept.contains_key(it), self.on_dispute, self.on_dispute)?;
        Some(order.iter().map(|it| kept[it]).collect())
    }
}
