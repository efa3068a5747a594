//! Lists that are spelled as keys with an index in them, as ACF stores a repeater:
//!
//! ```text
//! team = 2    team_0_name = Ann    _team_0_name = field_1    team_1_name = Bob    …
//! ```
//!
//! Such a *family* of keys is folded into a list of records, merged as that, and spelled out again.

use std::borrow::Cow;
use std::collections::{BTreeMap, HashMap, HashSet};

use super::slots::{Slot, shows_move, trace};
use super::{Descent, holds_nothing, merge_value, parse, string};
use crate::content::dispute::{BASE, SOURCE, TARGET, pick};
use crate::content::splice::{number, split_while};
use crate::content::tree::{Collection, Entry, Format, Key, Node};
use crate::content::{json, php};

/// The field of a folded record that holds its layout, in ACF's flexible content.
const LAYOUT: &str = "=layout";

/// A key, cut at its first index.
struct Cut<'k> {
    /// ACF has a second key, with `_` in front, that names the field's definition.
    is_hidden: bool,
    /// With its separator.
    prefix: &'k [u8],
    index: usize,
    suffix: &'k [u8],
}

fn cut(key: &[u8]) -> Option<Cut<'_>> {
    let is_separator = |byte: &u8| b"_-".contains(byte);
    let name = key.strip_prefix(b"_").unwrap_or(key);
    (1..name.len()).filter(|&at| is_separator(&name[at - 1])).find_map(|at| {
        let (digits, suffix) = split_while(&name[at..], |byte| byte.is_ascii_digit());
        let index = number::<usize>(digits).filter(|it| it.to_string().as_bytes() == digits)?;
        let is_hidden = name.len() < key.len();
        suffix.first().is_none_or(is_separator).then(|| Cut {
            is_hidden,
            prefix: &name[..at],
            index,
            suffix,
        })
    })
}

fn cut_key<'k>(key: &'k Key) -> Option<Cut<'k>> {
    match key {
        Key::Name(name) => cut(name),
        Key::Int(index) => Some(Cut {
            is_hidden: false,
            prefix: b"",
            index: (*index).try_into().ok()?,
            suffix: b"",
        }),
    }
}

/// The fields of each row of a family, by index.
type Rows<'n, 'a> = BTreeMap<usize, Vec<(Cut<'n>, &'n Node<'a>)>>;

/// A family whose indexes follow from position, in three versions.
pub struct Family<'n, 'a> {
    prefix: &'n [u8],
    rows: [Rows<'n, 'a>; 3],
    /// The value under the family's own name, if it counts the rows or lists their layouts.
    summaries: Option<[Option<&'n Node<'a>>; 3]>,
}

/// The families that both sides changed, and that cannot be merged key by key.
pub fn families<'n, 'a>(versions: [&'n Collection<'a>; 3]) -> Vec<Family<'n, 'a>> {
    let mut found = BTreeMap::<_, [Rows; 3]>::new();
    for (version, map) in versions.into_iter().enumerate() {
        for Entry { key, value, .. } in &map.entries {
            if let Some(cut) = cut_key(key) {
                let rows = &mut found.entry(cut.prefix).or_default()[version];
                rows.entry(cut.index).or_default().push((cut, value));
            }
        }
    }
    if found.is_empty() {
        return Vec::new();
    }
    let values = versions
        .map(|map| map.entries.iter().map(|e| (&e.key, &e.value)).collect::<HashMap<_, _>>());
    let family = |(prefix, rows): (&'n [u8], [Rows<'n, 'a>; 3])| {
        let name = Key::from(&prefix[..prefix.len().saturating_sub(1)]);
        let summaries = values.each_ref().map(|values| values.get(&name).copied());
        let sums_up = |at: usize| summaries[at].map_or(Some(0), size) == Some(rows[at].len());
        let summaries = [BASE, SOURCE, TARGET].into_iter().all(sums_up).then_some(summaries);
        Family { prefix, rows, summaries }
    };
    found.into_iter().map(family).filter(Family::is_positional).collect()
}

/// Which of some families a key belongs to.
pub struct Membership<'n> {
    by_prefix: HashMap<&'n [u8], usize>,
    by_summary: HashMap<Key<'n>, usize>,
}

impl<'n> Membership<'n> {
    pub fn new(families: &[Family<'n, '_>]) -> Self {
        Self {
            by_prefix: families.iter().map(|it| it.prefix).zip(0..).collect(),
            by_summary: families
                .iter()
                .zip(0..)
                .filter_map(|(it, at)| Some((it.summary_key()?, at)))
                .collect(),
        }
    }

    pub fn of(&self, key: &Key) -> Option<usize> {
        let by_prefix = cut_key(key).and_then(|cut| self.by_prefix.get(cut.prefix));
        let by_summary: &HashMap<Key, usize> = &self.by_summary;
        by_prefix.or(by_summary.get(key)).copied()
    }
}

/// The layouts that a summary lists, in itself or serialized in a string.
fn layouts(summary: &Node) -> Option<Vec<Vec<u8>>> {
    let text = summary.as_bytes().unwrap_or_else(|| summary.encoded());
    let list = parse(&text).filter(|it| it.as_collection().is_some_and(Collection::is_list))?;
    list.entries().map(|(_, layout)| layout.as_bytes().map(Cow::into_owned)).collect()
}

fn size(summary: &Node) -> Option<usize> {
    match summary.as_int() {
        Some(count) => count.try_into().ok(),
        None if holds_nothing(summary) => Some(0),
        None => layouts(summary).map(|layouts| layouts.len()),
    }
}

impl<'n, 'a> Family<'n, 'a> {
    pub fn name(&self) -> Key<'n> {
        self.prefix[..self.prefix.len().saturating_sub(1)].into()
    }

    /// Without a count, `address_0` and `address_1` look like a list too. They are taken for one
    /// only if a row with fields went from one index to another.
    fn is_positional(&self) -> bool {
        let [base, source, target] = self.rows.each_ref().map(|rows| {
            let field = |(cut, value): &(Cut<'n>, &'n Node)| {
                (cut.is_hidden, cut.index, cut.suffix, value.encoded())
            };
            rows.values().flatten().map(field).collect::<HashSet<_>>()
        });
        self.rows.iter().all(|rows| rows.keys().copied().eq(0..rows.len()))
            && pick(&base, &source, &target).is_none()
            && (self.summaries.is_some()
                || base.iter().any(|it| !it.2.is_empty()) && self.has_moved_row())
    }

    fn has_moved_row(&self) -> bool {
        let slots = self.rows.each_ref().map(|rows| {
            let slot = |fields: &Vec<(Cut, &'n Node)>| {
                let mut slot = Slot::default();
                fields.iter().for_each(|(cut, value)| slot.add(cut.suffix, value));
                slot
            };
            rows.values().map(slot).collect::<Vec<_>>()
        });
        let [base, source, target] = slots.each_ref().map(|it| (0..).zip(it).collect::<Vec<_>>());
        shows_move(&trace(&base, &source)) || shows_move(&trace(&base, &target))
    }

    /// The key under which the family sums itself up.
    fn summary_key(&self) -> Option<Key<'n>> {
        self.summaries.map(|_| self.name())
    }

    fn fold(&self, version: usize, format: Format) -> Vec<u8> {
        let layouts = self.summaries.and_then(|all| layouts(all[version]?)).unwrap_or_default();
        let mut list = Collection::empty(format, true);
        for (position, fields) in self.rows[version].values().enumerate() {
            let mut entries: Vec<_> = fields
                .iter()
                .map(|(cut, value)| Entry::new(field_key(cut), Node::clone(value)))
                .chain(
                    layouts.get(position).map(|it| Entry::new(LAYOUT.into(), string(format, it))),
                )
                .collect();
            entries.sort_by(|a, b| a.key.cmp(&b.key));
            let record = Collection::empty(format, false).with_entries(entries);
            list.entries.push(Entry::new(Key::Int(position as i64), record.into()));
        }
        Node::from(list).to_bytes()
    }

    /// The family's entries after the merge. `None` for a conflict.
    pub(super) fn merge(&self, format: Format, descent: Descent) -> Option<Vec<Entry<'a>>> {
        self.merge_rows(format, descent).or_else(|| {
            let winner = descent.on_dispute.winner()?;
            let fields = self.rows[winner].values().flatten();
            let fields = fields.map(|(cut, value)| {
                Entry::new(self.key(cut.is_hidden, cut.index, cut.suffix), Node::clone(value))
            });
            let summary = self.summaries.and_then(|all| all[winner]);
            Some(summary.map(|it| self.summary(it.clone())).into_iter().chain(fields).collect())
        })
    }

    fn key(&self, is_hidden: bool, index: usize, suffix: &[u8]) -> Key<'a> {
        let hidden: &[u8] = if is_hidden { b"_" } else { b"" };
        Cow::<[u8]>::Owned([hidden, self.prefix, index.to_string().as_bytes(), suffix].concat())
            .into()
    }

    fn summary(&self, value: Node<'a>) -> Entry<'a> {
        Entry::new(self.name().into_owned(), value)
    }

    fn merge_rows(&self, format: Format, descent: Descent) -> Option<Vec<Entry<'a>>> {
        let [base, source, target] = [BASE, SOURCE, TARGET].map(|at| self.fold(at, format));
        let merged = merge_value(Some(&base), &source, &target, descent)?;
        let (list, mut entries, mut layouts) = (parse(&merged)?, Vec::new(), Vec::new());
        for (index, (_, record)) in list.entries().enumerate() {
            for (field, value) in record.entries() {
                if *field == LAYOUT.into() {
                    layouts.push(value.as_bytes()?.into_owned());
                } else {
                    let (is_hidden, suffix) = field_parts(field)?;
                    let value = Node::leaf(format, value.to_bytes());
                    entries.push(Entry::new(self.key(is_hidden, index, &suffix), value));
                }
            }
        }
        let models = self.summaries.into_iter().flatten().flatten();
        if let Some(model) = models.max_by_key(|model| !holds_nothing(model)) {
            entries.insert(0, self.summary(sum_up(model, list.entries().count(), &layouts)));
        }
        Some(entries)
    }
}

/// `name` for `team_0_name` and `_name` for `_team_0_name`, so that a record has the usual keys
/// and a repeater inside it is a family again. Any other spelling is kept behind a `=`.
fn field_key(cut: &Cut) -> Key<'static> {
    let hidden: &[u8] = if cut.is_hidden { b"_" } else { b"" };
    let key = match cut.suffix {
        [b'_', name @ ..] if name.first().is_some_and(u8::is_ascii_alphabetic) => {
            [hidden, name].concat()
        }
        suffix => [hidden, b"=", suffix].concat(),
    };
    Key::Name(key.into())
}

fn field_parts(key: &Key) -> Option<(bool, Vec<u8>)> {
    let Key::Name(key) = key else { return None };
    let name = key.strip_prefix(b"_").unwrap_or(key);
    let suffix = name.strip_prefix(b"=").map_or_else(|| [b"_", name].concat(), <[u8]>::to_vec);
    Some((name.len() < key.len(), suffix))
}

/// A summary in the form that `model` has.
fn sum_up(model: &Node, count: usize, layouts: &[Vec<u8>]) -> Node<'static> {
    let (format, is_string) = (model.format(), model.as_bytes().is_some());
    let list = |format| {
        let items =
            layouts.iter().zip(0..).map(|(it, at)| Entry::new(Key::Int(at), string(format, it)));
        Node::from(Collection::empty(format, true).with_entries(items.collect()))
    };
    match (model.as_int().is_some() || layouts.len() < count, is_string, format) {
        (true, true, _) => string(format, count.to_string().as_bytes()),
        (true, false, Format::Php) => php::int(count as i64),
        (true, false, Format::Json) => json::int(count as i64),
        (false, true, _) => string(format, &list(Format::Php).to_bytes()),
        (false, false, _) => list(format),
    }
}
