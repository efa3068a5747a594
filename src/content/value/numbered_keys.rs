//! Keys with a number anywhere in them: `slide1_name`, `name_1`, `team[1][name]`, `row_one`, or `7`.
//!
//! They merge key by key for as long as each number stands for the same entry. Where one side has
//! moved, replaced or deleted an entry, whatever the other side wrote under its number is disputed.

use std::collections::{BTreeMap, BTreeSet};

use super::slots::{Fate, Slot, shows_move, trace};
use crate::content::dispute::{BASE, SOURCE, TARGET, other_side};
use crate::content::splice::{number, range_of};
use crate::content::tree::{Collection, Entry, Key, Node};

/// A key with more numbers than this is a hash.
const MAX_NUMBERS: usize = 4;
const NUMERALS: [&str; 10] =
    ["one", "two", "three", "four", "five", "six", "seven", "eight", "nine", "ten"];
/// Most groups that a series is compared with.
const MAX_GROUPS: usize = 64;

/// Keys that one side has to win together.
pub type Dispute<'n, 'a> = BTreeSet<&'n Key<'a>>;

pub fn has_number(key: &Key) -> bool {
    key.as_int().is_some() || !cuts(key).is_empty()
}

/// Each way to read a key as a prefix, a number and a suffix.
fn cuts<'k>(key: &'k Key) -> Vec<(&'k [u8], u64, &'k [u8])> {
    let name: &[u8] = match key {
        Key::Int(int) => return u64::try_from(*int).map_or(Vec::new(), |it| vec![(b"", it, b"")]),
        Key::Name(name) => name,
    };
    let digits =
        name.split(|byte| !byte.is_ascii_digit()).filter_map(|run| Some((run, number(run)?)));
    let numeral = |word: &'k [u8]| {
        (1..).zip(NUMERALS).find(|it| it.1.as_bytes() == word).map(|it| (word, it.0))
    };
    let words = name.split(|byte| !byte.is_ascii_alphabetic()).filter_map(numeral);
    let cut = |(text, number)| {
        let range = range_of(name, text);
        (&name[..range.start], number, &name[range.end..])
    };
    let cuts: Vec<_> = digits.chain(words).take(MAX_NUMBERS + 1).map(cut).collect();
    if cuts.len() > MAX_NUMBERS { Vec::new() } else { cuts }
}

/// The keys that have the same text before their number, each with the text after it.
#[derive(Default)]
struct Series<'n, 'a> {
    prefix: &'n [u8],
    members: [BTreeMap<u64, BTreeMap<&'n [u8], &'n Entry<'a>>>; 3],
    numbers: BTreeSet<u64>,
}

impl<'n> Series<'n, '_> {
    /// Whether it has one field of each entry, as `name_1` does, so that others may have the rest.
    fn is_one_field(&self) -> bool {
        let mut suffixes = self.members.iter().flat_map(|it| it.values()).flat_map(|it| it.keys());
        !self.prefix.is_empty() && suffixes.all(|it| !it.iter().any(u8::is_ascii_alphanumeric))
    }

    fn is_alike(&self, versions: [usize; 2], number: u64) -> bool {
        let [one, other] = versions.map(|at| {
            self.members[at]
                .get(&number)
                .into_iter()
                .flatten()
                .map(|(suffix, it)| (suffix, &it.value))
        });
        one.eq(other)
    }

    fn is_changed_by(&self, side: usize) -> bool {
        self.numbers.iter().any(|&number| !self.is_alike([BASE, side], number))
    }

    fn slots(&self, version: usize) -> Slots<'n> {
        let slot = |fields: &BTreeMap<&'n [u8], &'n Entry>| {
            let mut slot = Slot::default();
            for (suffix, entry) in fields {
                slot.add(&[self.prefix, b"#", suffix].concat(), &entry.value);
            }
            slot
        };
        self.members[version].iter().map(|(number, fields)| (*number, slot(fields))).collect()
    }
}

type Slots<'n> = BTreeMap<u64, Slot<'n>>;

fn fates(old: &Slots, new: &Slots) -> BTreeMap<u64, Fate> {
    let [a, b] = [old, new].map(|it| it.iter().map(|(at, slot)| (*at, slot)).collect::<Vec<_>>());
    new.keys().copied().zip(trace(&a, &b)).collect()
}

/// Numbers in the series of one group.
type Cells = BTreeSet<(usize, u64)>;

/// The disputes among the keys that pass `is_free`. No two have a key in common.
pub fn disputes<'n, 'a>(
    versions: [&'n Collection<'a>; 3],
    is_free: impl Fn(&Key) -> bool,
) -> Vec<Dispute<'n, 'a>> {
    // WordPress gives each widget a number for life.
    if versions[BASE].position("_multiwidget").is_some() {
        return Vec::new();
    }
    let mut found = BTreeMap::<_, Series>::new();
    for (version, map) in versions.into_iter().enumerate() {
        for entry in map.entries.iter().filter(|it| is_free(&it.key)) {
            for (prefix, number, suffix) in cuts(&entry.key) {
                let series =
                    found.entry(prefix).or_insert_with(|| Series { prefix, ..Series::default() });
                series.members[version].entry(number).or_default().insert(suffix, entry);
                series.numbers.insert(number);
            }
        }
    }
    let mut disputes = Vec::<Dispute>::new();
    for group in groups(found.into_values().collect()) {
        let mut keys = BTreeSet::new();
        for (series, number) in disputed_cells(&group) {
            let fields = group[series].members.iter().filter_map(|it| it.get(&number));
            keys.extend(fields.flat_map(|it| it.values()).map(|entry| &entry.key));
        }
        if keys.is_empty() {
            continue;
        }
        keys.extend(
            counts(versions, group[0].members.each_ref().map(BTreeMap::len))
                .filter(|it| is_free(it)),
        );
        disputes.retain_mut(|other| {
            let is_apart = other.is_disjoint(&keys);
            keys.extend(other.iter().filter(|_| !is_apart));
            is_apart
        });
        disputes.push(keys);
    }
    disputes
}

/// The keys that hold the number of entries, if that changed.
fn counts<'n, 'a>(
    versions: [&'n Collection<'a>; 3],
    sizes: [usize; 3],
) -> impl Iterator<Item = &'n Key<'a>> {
    let [base, source, target] = [BASE, SOURCE, TARGET].map(|at| {
        let entries = versions[at].entries.iter().filter(|it| !has_number(&it.key));
        let counts = entries.filter(|it| it.value.as_int() == sizes[at].try_into().ok());
        counts.map(|it| &it.key).collect::<BTreeSet<_>>()
    });
    let has_changed = sizes != [sizes[BASE]; 3];
    base.into_iter().filter(move |key| has_changed && source.contains(key) && target.contains(key))
}

/// Series that may be fields of the same entries. The first of a group has all its numbers.
fn groups<'n, 'a>(mut all: Vec<Series<'n, 'a>>) -> Vec<Vec<Series<'n, 'a>>> {
    all.sort_by_key(|series| std::cmp::Reverse(series.numbers.len()));
    let (mut open, mut closed) = (Vec::<Vec<Series>>::new(), Vec::new());
    for series in all {
        let fits = |group: &&mut Vec<Series>| series.numbers.is_subset(&group[0].numbers);
        match (series.is_one_field(), open.iter_mut().take(MAX_GROUPS).find(fits)) {
            (true, Some(group)) => group.push(series),
            _ if series.numbers.len() < 2 => {}
            (true, None) => open.push(vec![series]),
            (false, _) => closed.push(vec![series]),
        }
    }
    open.extend(closed);
    open
}

fn disputed_cells(group: &[Series]) -> Cells {
    if ![SOURCE, TARGET].into_iter().all(|side| group.iter().any(|it| it.is_changed_by(side))) {
        return Cells::new();
    }
    let slots: Vec<_> =
        group.iter().map(|it| [BASE, SOURCE, TARGET].map(|at| it.slots(at))).collect();
    let entries = [BASE, SOURCE, TARGET].map(|at| {
        let mut entries = Slots::new();
        for (number, slot) in slots.iter().flat_map(|it| &it[at]) {
            entries.entry(*number).or_default().join(slot);
        }
        entries
    });
    let differ = |versions, cells: &Cells| {
        cells.iter().any(|&(series, number)| !group[series].is_alike(versions, number))
    };
    let is_disputed = |side, cells: &Cells| {
        differ([BASE, other_side(side)], cells) && differ([SOURCE, TARGET], cells)
    };
    let whole = [BASE, SOURCE, TARGET].map(|at| fates(&entries[BASE], &entries[at]));
    let mut disputed = Cells::new();
    for &number in &group[0].numbers {
        let cells = (0..group.len()).map(|series| (series, number)).collect();
        let [old, theirs, ours] = entries.each_ref().map(|it| it.get(&number));
        let is_another = |side: usize| {
            old.is_none() || whole[side].get(&number).is_none_or(|it| *it == Fate::Replaced)
        };
        let is_at_stake = match [SOURCE, TARGET].map(is_another) {
            [true, true] => theirs.zip(ours).is_some_and(|(theirs, ours)| theirs.is_rival_of(ours)),
            [true, false] => is_disputed(SOURCE, &cells),
            [false, true] => is_disputed(TARGET, &cells),
            [false, false] => false,
        };
        disputed.extend(cells.into_iter().filter(|_| is_at_stake));
    }
    // A rearrangement stands or falls as a whole, and one may bring down the other.
    let moves = [SOURCE, TARGET].map(|side| (side, rearranged(group, &slots, &whole[side], side)));
    for (side, cells) in moves.iter().chain(&moves) {
        if is_disputed(*side, cells) || !cells.is_disjoint(&disputed) {
            disputed.extend(cells);
        }
    }
    disputed
}

/// If `side` has moved entries, all within their reach that cannot be shown to have stayed.
fn rearranged(
    group: &[Series],
    slots: &[[Slots; 3]],
    whole: &BTreeMap<u64, Fate>,
    side: usize,
) -> Cells {
    let fates: Vec<_> = slots.iter().map(|it| fates(&it[BASE], &it[side])).collect();
    let moves = |fates: &BTreeMap<u64, Fate>| {
        let ends = |(&to, fate): (&u64, &Fate)| match fate {
            Fate::CameFrom(from) => Some([*from, to]),
            _ => None,
        };
        fates.iter().filter_map(ends).flatten().collect::<BTreeSet<_>>()
    };
    let moved: BTreeSet<_> = fates.iter().chain([whole]).flat_map(moves).collect();
    if moved.is_empty() {
        return Cells::new();
    }
    let stayed = |series: usize, number: &u64| fates[series].get(number) == Some(&Fate::Stayed);
    // A series that kept its own values at those numbers is about something else.
    let is_involved = |&series: &usize| {
        !moves(&fates[series]).is_empty() || !moved.iter().any(|number| stayed(series, number))
    };
    let involved: Vec<_> = (0..group.len()).filter(is_involved).collect();
    let is_unsure = |number: &u64| {
        moved.contains(number) || !involved.iter().any(|&series| stayed(series, number))
    };
    let is_changed =
        |number: &u64| involved.iter().any(|&it| !group[it].is_alike([BASE, side], *number));
    let unsure: Vec<_> = group[0].numbers.iter().copied().filter(is_unsure).collect();
    let is_resized = involved.iter().any(|&it| !slots[it][BASE].keys().eq(slots[it][side].keys()));
    let start = unsure.iter().position(is_changed).unwrap_or_default();
    let end = unsure
        .iter()
        .rposition(is_changed)
        .filter(|_| !is_resized)
        .map_or(unsure.len(), |at| at + 1);
    let cells = |&series: &usize| unsure[start..end].iter().map(move |&number| (series, number));
    involved.iter().flat_map(cells).collect()
}

/// Keys whose values are numbered alike inside, as in `"names": {"1": …}, "prices": {"1": …}`.
/// If one side moved the entries of one, another with repeated values cannot show whether it
/// followed. So an edit there is disputed, together with the move.
pub fn disputed_siblings<'n, 'a>(
    versions: [&'n Collection<'a>; 3],
    is_free: impl Fn(&Key) -> bool,
) -> Dispute<'n, 'a> {
    let values = versions
        .map(|map| map.entries.iter().map(|it| (&it.key, &it.value)).collect::<BTreeMap<_, _>>());
    let numbered = |node: &'n Node<'a>| {
        let entry =
            |(key, value): (&Key, &'n Node<'a>)| Some((u64::try_from(key.as_int()?).ok()?, value));
        node.entries().map(entry).collect::<Option<BTreeMap<_, _>>>()
    };
    let mut siblings = BTreeMap::<Vec<_>, Vec<_>>::new();
    for (&key, &value) in values[BASE].iter().filter(|it| is_free(it.0)) {
        if let Some(entries) = numbered(value).filter(|it| it.len() > 1) {
            siblings.entry(entries.into_keys().collect()).or_default().push(key);
        }
    }
    let is_changed = |side: usize, key: &Key<'a>| values[side].get(key) != values[BASE].get(key);
    let has_repeats = |key: &Key<'a>| {
        let mut seen = BTreeSet::new();
        let mut entries = values[BASE][key].entries();
        entries.any(|(_, value)| value.as_collection().is_none() && !seen.insert(value.encoded()))
    };
    let is_moved = |side: usize, key: &Key<'a>| {
        let [old, new] = [BASE, side].map(|at| {
            let slot = |(number, value)| {
                let mut slot = Slot::default();
                slot.add(b"", value);
                (number, slot)
            };
            values[at]
                .get(key)
                .and_then(|it| numbered(it))
                .into_iter()
                .flatten()
                .map(slot)
                .collect()
        });
        shows_move(&Vec::from_iter(fates(&old, &new).into_values()))
    };
    let mut disputed = Dispute::new();
    for keys in siblings.values().filter(|keys| keys.len() > 1) {
        for side in [SOURCE, TARGET] {
            let other = other_side(side);
            let is_edit = |key: &&Key<'a>| {
                is_changed(other, key)
                    && values[side].get(key) != values[other].get(key)
                    && has_repeats(key)
            };
            let edited: Vec<_> = keys.iter().copied().filter(is_edit).collect();
            let is_at_odds = |key: &&Key<'a>| {
                edited.iter().any(|it| it != key) && is_changed(side, key) && is_moved(side, key)
            };
            let moved: Vec<_> = keys.iter().copied().filter(is_at_odds).collect();
            if !moved.is_empty() {
                disputed.extend(moved.into_iter().chain(edited));
            }
        }
    }
    disputed
}
