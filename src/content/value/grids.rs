//! Grids in serialized data and JSON: a list of lists, and parallel lists under the keys of a map.
//!
//! In `{"names": ["Al", "Bo"], "prices": [5, 7]}` each list is a row, and each column an entry.

use std::borrow::Cow;
use std::collections::{BTreeMap, HashMap, HashSet};

use super::leaves::merge_leaves;
use super::places::text;
use super::{Descent, holds_nothing};
use crate::content::dispute::{BASE, SOURCE, TARGET, other_side};
use crate::content::entries::mark;
use crate::content::grid::{self, Cell, MergedRow, Row};
use crate::content::tree::{Collection, Entry, Key, Node};

/// A list that holds no collections.
pub fn flat_list<'n, 'a>(node: &'n Node<'a>) -> Option<&'n Collection<'a>> {
    let is_flat =
        |list: &&Collection| list.entries.iter().all(|it| it.value.as_collection().is_none());
    node.as_collection().filter(|it| it.is_list()).filter(is_flat)
}

/// The items of a list that holds nothing but flat lists.
pub fn rows_of<'n, 'a>(node: &'n Node<'a>) -> Option<Vec<&'n Collection<'a>>> {
    let list = node.as_collection().filter(|it| it.is_list() && !it.is_empty())?;
    list.entries.iter().map(|row| flat_list(&row.value)).collect()
}

fn row<'n>(list: &'n Collection) -> Row<'n> {
    let cell = |Entry { value, .. }: &'n Entry| {
        let says = value.as_bytes().unwrap_or_else(|| value.encoded());
        Cell { text: text(value), says: if holds_nothing(value) { Cow::default() } else { says } }
    };
    Row { cells: list.entries.iter().map(cell).collect(), ..Row::default() }
}

/// Three versions of a list of lists.
pub struct Matrix<'n, 'a> {
    lists: [Vec<&'n Collection<'a>>; 3],
    rows: [Vec<Row<'n>>; 3],
}

impl<'n, 'a> Matrix<'n, 'a> {
    pub fn read(versions: [&'n Node<'a>; 3]) -> Option<Self> {
        let [base, source, target] = versions.map(rows_of);
        let is_one_format = versions.iter().all(|it| it.format() == versions[BASE].format());
        is_one_format.then_some(Self::new([base?, source?, target?]))
    }

    fn new(lists: [Vec<&'n Collection<'a>>; 3]) -> Self {
        Self { rows: lists.each_ref().map(|it| it.iter().map(|it| row(it)).collect()), lists }
    }

    pub fn is_regular(&self) -> bool {
        grid::is_regular(&self.rows)
    }

    pub fn has_reordered_columns(&self) -> bool {
        self.rows[SOURCE..].iter().any(|side| grid::reorders_columns(&self.rows[BASE], side))
    }

    /// The rows of the result. It must be regular.
    pub(super) fn merge(&self, descent: Descent) -> Option<Vec<Node<'a>>> {
        let rows = grid::merge(&self.rows, descent.on_dispute)?;
        rows.iter().map(|row| self.write(row, descent)).collect()
    }

    fn write(&self, row: &MergedRow, descent: Descent) -> Option<Node<'a>> {
        let lists = [BASE, SOURCE, TARGET].map(|at| Some(self.lists[at][row.rows[at]?]));
        let model = lists[TARGET].or(lists[SOURCE])?;
        let mut values = Vec::new();
        for columns in &row.cells {
            let [base, source, target] =
                [BASE, SOURCE, TARGET].map(|at| Some(&lists[at]?.entries[columns[at]?].value));
            let value = match source.or(target).zip(target.or(source)) {
                Some((source, target)) => merge_leaves(base, source, target, descent)?,
                // Only a person knows whether the program accepts a blank there.
                None => descent.on_dispute.winner().map(|_| super::string(model.format(), b""))?,
            };
            values.push(value);
        }
        Some(model.with_values(values).into())
    }
}

/// Flat lists in one map that have the same length as each other, in every version.
pub struct Parallel<'n, 'a> {
    keys: Vec<&'n Key<'a>>,
    lists: [Vec<&'n Collection<'a>>; 3],
    /// The lists of that length which just one side has, with that side.
    newcomers: Vec<(usize, &'n Key<'a>)>,
}

/// The groups of parallel lists that both sides changed, among the keys that pass `is_free`.
pub fn parallel_lists<'n, 'a>(
    versions: [&'n Collection<'a>; 3],
    is_free: impl Fn(&Key) -> bool,
) -> Vec<Parallel<'n, 'a>> {
    let lists = versions.map(|map| {
        let list = |it: &'n Entry<'a>| Some((&it.key, flat_list(&it.value)?));
        map.entries
            .iter()
            .filter(|it| is_free(&it.key))
            .filter_map(list)
            .collect::<BTreeMap<_, _>>()
    });
    let (mut groups, mut added) = (BTreeMap::<_, Vec<_>>::new(), HashMap::<_, Vec<_>>::new());
    for side in [SOURCE, TARGET] {
        for &key in lists[side].keys() {
            let is_one_format = lists
                .iter()
                .filter_map(|it| it.get(key))
                .all(|it| it.shape == lists[side][key].shape);
            match lists.each_ref().map(|it| it.get(key).map(|list| list.len())) {
                [Some(base), Some(source), Some(target)] if side == TARGET && is_one_format => {
                    groups.entry([base, source, target]).or_default().push(key);
                }
                [None, Some(length), None] | [None, None, Some(length)] => {
                    added.entry((side, length)).or_default().push((side, key));
                }
                _ => {}
            }
        }
    }
    let group = |(lengths, keys): ([usize; 3], Vec<&'n Key<'a>>)| {
        let newcomers = [SOURCE, TARGET].into_iter().filter_map(|at| added.get(&(at, lengths[at])));
        let newcomers = newcomers.flatten().copied().collect();
        let lists: [Vec<_>; 3] =
            lists.each_ref().map(|it| keys.iter().map(|key| it[key]).collect());
        let are_tuples =
            (0..keys.len()).all(|at| are_rival_tuples(lists.each_ref().map(|it| it[at])));
        (keys.len() > 1 && !are_tuples).then_some(Parallel { keys, lists, newcomers })
    };
    let is_changed_by_both = |it: &Parallel| {
        [SOURCE, TARGET].into_iter().all(|side| {
            (0..it.keys.len()).any(|row| it.changes(side, row)) || it.has_newcomer(side)
        })
    };
    groups.into_iter().filter_map(group).filter(is_changed_by_both).collect()
}

impl<'n, 'a> Parallel<'n, 'a> {
    pub fn keys(&self) -> impl Iterator<Item = &'n Key<'a>> {
        self.keys.iter().copied().chain(self.newcomers.iter().map(|it| it.1))
    }

    fn changes(&self, side: usize, row: usize) -> bool {
        let [old, new] =
            [BASE, side].map(|at| self.lists[at][row].entries.iter().map(|it| &it.value));
        !old.eq(new)
    }

    fn has_newcomer(&self, side: usize) -> bool {
        self.newcomers.iter().any(|it| it.0 == side)
    }

    fn matrix(&self) -> Matrix<'n, 'a> {
        let mut matrix = Matrix::new(self.lists.clone());
        for rows in &mut matrix.rows {
            rows.iter_mut().enumerate().for_each(|(at, row)| row.id = Some(mark(at)));
        }
        matrix
    }

    pub fn is_rearranged_by(&self, side: usize) -> bool {
        let rows = self.matrix().rows;
        self.lists[side][0].len() != self.lists[BASE][0].len()
            || !grid::keeps_columns(&rows[BASE], &rows[side])
    }

    pub fn has_list_that_both_changed(&self) -> bool {
        (0..self.keys.len()).any(|row| self.changes(SOURCE, row) && self.changes(TARGET, row))
    }

    /// The merged lists, without the newcomers. `None` if all of the group is disputed.
    pub(super) fn merge(&self, descent: Descent) -> Option<Vec<(&'n Key<'a>, Node<'a>)>> {
        // A list that shows no trace of a rearrangement may or may not have been part of it.
        let is_in_doubt = [SOURCE, TARGET].into_iter().any(|side| {
            let other = other_side(side);
            let is_untraced = |row: usize| {
                let values = self.lists[BASE][row].entries.iter().map(|it| it.value.encoded());
                let has_repeats =
                    values.collect::<HashSet<_>>().len() < self.lists[BASE][row].len();
                has_repeats && !self.changes(side, row) && self.changes(other, row)
            };
            (self.has_newcomer(other) || (0..self.keys.len()).any(is_untraced))
                && self.is_rearranged_by(side)
        });
        let matrix = Some(self.matrix()).filter(|it| it.is_regular() && !is_in_doubt)?;
        let rows = grid::merge(&matrix.rows, descent.on_dispute)?;
        let list =
            |row: &MergedRow| Some((self.keys[row.rows[TARGET]?], matrix.write(row, descent)?));
        rows.iter().map(list).collect()
    }
}

/// Two new lists of equally many numbers may be two sizes or two colours, which do not add up.
pub(super) fn are_rival_tuples([base, source, target]: [&Collection; 3]) -> bool {
    let is_number = |entry: &Entry| {
        matches!(*entry.value.encoded(), [b'-' | b'0'..=b'9', ..] | [b'i' | b'd', b':', ..])
    };
    base.is_empty()
        && source.len() == target.len()
        && source.len() > 1
        && source.entries.iter().chain(&target.entries).all(is_number)
}
