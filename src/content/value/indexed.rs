//! Lists that are spelled as keys with an index in them, as ACF stores a repeater:
//!
//! ```text
//! team = 2    team_0_name = Ann    _team_0_name = field_1    team_1_name = Bob    …
//! ```
//!
//! Such a *family* of keys is folded into a list of records, merged as that, and spelled out again.

use std::borrow::Cow;
use std::collections::{BTreeMap, HashMap, HashSet};

use bstr::ByteSlice;

use super::{Descent, holds_nothing, merge_value, parse};
use crate::content::dispute::{BASE, OnDispute, SOURCE, TARGET, pick};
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

/// `team` for `team_0_name`, `_team_0_name` and `team-0`: the key that may hold the count.
pub fn indexed_family(key: &[u8]) -> Option<&[u8]> {
    cut(key).map(|Cut { prefix, .. }| &prefix[..prefix.len() - 1])
}

pub fn has_index(key: &Key) -> bool {
    key.as_int().is_some() || cut_key(key).is_some()
}

/// Whether its key is hidden, the key's suffix, and the value.
type Field<'n> = (bool, &'n [u8], Cow<'n, [u8]>);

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

fn string(format: Format, text: &[u8]) -> Node<'static> {
    match format {
        Format::Php => php::string(text),
        Format::Json => json::string(&text.to_str_lossy()),
    }
}

impl<'n, 'a> Family<'n, 'a> {
    fn name(&self) -> Key<'n> {
        self.prefix[..self.prefix.len().saturating_sub(1)].into()
    }

    fn counts_from(&self, first: usize, version: usize) -> bool {
        self.rows[version].keys().copied().eq(first..first + self.rows[version].len())
    }

    fn all_count_from(&self, first: usize) -> bool {
        [BASE, SOURCE, TARGET].into_iter().all(|version| self.counts_from(first, version))
    }

    fn fields(&self, version: usize) -> impl Iterator<Item = (usize, Field<'_>)> {
        let fields = self.rows[version].values().flatten();
        fields.map(|(cut, value)| (cut.index, (cut.is_hidden, cut.suffix, value.encoded())))
    }

    /// Without a count, `address_1` and `address_2` look like a list too. They are taken for one
    /// only if a value went from one index to another.
    fn is_positional(&self) -> bool {
        let [base, source, target] =
            [BASE, SOURCE, TARGET].map(|at| self.fields(at).collect::<HashSet<_>>());
        let mut homes = HashMap::new();
        for (index, field) in &base {
            homes.entry(field).and_modify(|home| *home = None).or_insert(Some(*index));
        }
        let is_shifted = |(version, side): (usize, &HashSet<_>)| {
            let has_left = |(_, field): &(usize, _)| {
                let home = homes.get(field).copied().flatten();
                home.is_some_and(|home| !side.contains(&(home, Clone::clone(field))))
            };
            (self.counts_from(0, version) || self.counts_from(1, version))
                && side.iter().any(has_left)
        };
        let is_counted = self.summaries.is_some() && self.all_count_from(0);
        pick(&base, &source, &target).is_none()
            && (is_counted || [(SOURCE, &source), (TARGET, &target)].into_iter().any(is_shifted))
    }

    pub fn prefix(&self) -> &'n [u8] {
        self.prefix
    }

    /// The key under which the family sums itself up.
    pub fn summary_key(&self) -> Option<Key<'n>> {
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
        // Keys that count from 1 may be names, such as the levels of headings.
        let in_parts = || self.merge_rows(format, descent).filter(|_| self.all_count_from(0));
        in_parts().or_else(|| {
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

/// The prefix of the family that a key is in.
pub fn prefix_of<'k>(key: &'k Key) -> Option<&'k [u8]> {
    cut_key(key).map(|cut| cut.prefix)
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

/// Named values that are stored apart, as rows of meta are.
pub type Fields = BTreeMap<Vec<u8>, Vec<u8>>;

fn as_map(fields: &Fields) -> Collection<'_> {
    let entry = |(key, value): (&Vec<u8>, &Vec<u8>)| {
        Entry::new(Key::from(&key[..]).into_owned(), php::string(value))
    };
    php::array().with_entries(fields.iter().map(entry).collect())
}

/// Whether the base, source and target of one family cannot be merged name by name.
pub fn is_indexed_list(versions: &[Fields; 3]) -> bool {
    !families(versions.each_ref().map(as_map).each_ref()).is_empty()
}

/// Merges the base, source and target of such a family.
pub fn merge_indexed_list(versions: &[Fields; 3], on_dispute: OnDispute) -> Option<Fields> {
    let [base, source, target] = versions.each_ref().map(|it| Node::from(as_map(it)).to_bytes());
    let merged = super::merge(Some(&base), &source, &target, on_dispute)?;
    let field = |(key, value): (&Key, &Node)| match key {
        Key::Name(name) => Some((name.to_vec(), value.as_bytes()?.into_owned())),
        Key::Int(_) => None,
    };
    php::parse(&merged)?.entries().map(field).collect()
}
