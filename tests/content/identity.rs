//! Each side moves, wraps, inserts, deletes and edits entries that carry a number of their own.
//! An edit repeats that number, so one that lands on another entry shows.
//!
//! The seed is fixed. Set `PROPTEST_RNG_SEED` and `PROPTEST_CASES` to search further.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use forkpress::content::{self, OnDispute};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use crate::support::{paragraph, serialized, table, text};

const SIDES: [&str; 2] = ["source", "target"];

#[derive(Clone, Default)]
struct Entry {
    number: usize,
    is_edited_by: [bool; 2],
    is_wrapper: bool,
    children: Vec<Entry>,
}

impl fmt::Debug for Entry {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.list_items())
    }
}

/// Entries and places are counted in the order of the text, and wrap around.
#[derive(Clone, Copy, Debug)]
enum Change {
    Move { entry: usize, to: usize },
    Wrap(usize),
    Insert { at: usize },
    Delete(usize),
    Edit(usize),
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Shape {
    Blocks,
    Footnotes,
    ListItems,
    TableRows,
    JsonWithIds,
    Json,
    Php,
    IndexedKeys,
    IndexedAttributes,
    TableColumns,
    GridRows,
    GridColumns,
    ParallelLists,
    IdsThatCount,
    /// In the key, `#` stands for the position from 1, and `@` for the field if each has a key.
    NumberedKeys(&'static str),
    KeysWithGaps,
}

impl Shape {
    fn can_nest(self) -> bool {
        use Shape::*;
        matches!(self, Blocks | Footnotes | ListItems | JsonWithIds | Json | Php)
    }

    /// Whether nothing shows that a number is a position, so that a move may be a conflict.
    fn may_ask(self) -> bool {
        matches!(self, Self::ParallelLists | Self::NumberedKeys(_) | Self::KeysWithGaps)
    }

    /// The words of a value, with each entry's together.
    fn words(self, value: &str) -> Vec<String> {
        let words = |text: &str| {
            let is_field = |it: &&str| {
                ["entry", "plain", "source", "target"].iter().any(|field| it.starts_with(field))
            };
            text.split(|c: char| !c.is_alphanumeric())
                .filter(is_field)
                .map(String::from)
                .collect::<Vec<_>>()
        };
        match self {
            Self::TableColumns | Self::GridColumns | Self::ParallelLists => {
                // A choice may leave a cell blank, where a new column meets a rewritten row.
                let cells =
                    words(&value.replace("<td></td>", " plain ").replace(r#""""#, " plain "));
                assert_eq!(cells.len() % 3, 0, "{value}");
                (0..cells.len())
                    .map(|at| cells[at % 3 * (cells.len() / 3) + at / 3].clone())
                    .collect()
            }
            Self::NumberedKeys(_) => {
                let map: BTreeMap<String, serde_json::Value> = serde_json::from_str(value).unwrap();
                let mut fields = Vec::from_iter(map);
                fields.sort_by_key(|(key, _)| {
                    key.matches(char::is_numeric).collect::<String>().parse::<u32>().unwrap()
                });
                fields.iter().flat_map(|(_, value)| words(&value.to_string())).collect()
            }
            _ => words(value),
        }
    }
}

impl Entry {
    fn all(&self) -> Vec<&Self> {
        self.children.iter().flat_map(|child| [vec![child], child.all()].concat()).collect()
    }

    /// The path to each entry, or to each place where one can be put.
    fn paths(&self, to_gaps: bool) -> Vec<Vec<usize>> {
        let mut paths = Vec::new();
        for (at, child) in self.children.iter().enumerate() {
            paths.push(vec![at]);
            if child.is_wrapper {
                paths
                    .extend(child.paths(to_gaps).into_iter().map(|rest| [vec![at], rest].concat()));
            }
        }
        paths.extend(to_gaps.then(|| vec![self.children.len()]));
        paths
    }

    fn locate(&mut self, nth: usize, to_gaps: bool) -> Option<(&mut Vec<Self>, usize)> {
        let paths = self.paths(to_gaps);
        let (last, parents) = paths.get(nth.checked_rem(paths.len())?)?.split_last()?;
        Some((&mut parents.iter().fold(self, |it, &at| &mut it.children[at]).children, *last))
    }

    fn apply(&mut self, change: Change, side: usize, number: usize, can_nest: bool) -> Option<()> {
        let new = Self { number, ..Self::default() };
        match change {
            Change::Move { entry, to } => {
                let entry = self.locate(entry, false).map(|(list, at)| list.remove(at))?;
                self.locate(to, true).map(|(list, at)| list.insert(at, entry))
            }
            Change::Wrap(entry) => {
                self.locate(entry, false).filter(|_| can_nest).map(|(list, at)| {
                    list[at] = Self { is_wrapper: true, children: vec![list[at].clone()], ..new };
                })
            }
            Change::Insert { at } => self.locate(at, true).map(|(list, at)| list.insert(at, new)),
            Change::Delete(entry) => {
                self.locate(entry, false).map(|(list, at)| drop(list.remove(at)))
            }
            Change::Edit(entry) => {
                self.locate(entry, false).map(|(list, at)| list[at].is_edited_by[side] = true)
            }
        }
    }

    fn after(&self, changes: &[Change], side: usize, first_number: usize, shape: Shape) -> Self {
        let mut changed = self.clone();
        for (&change, number) in changes.iter().zip(first_number..) {
            changed.apply(change, side, number, shape.can_nest());
        }
        changed
    }

    fn take_edits(&mut self, from: &[&Self], side: usize) {
        for child in &mut self.children {
            let is_edited = |it: &&Self| it.number == child.number && it.is_edited_by[side];
            child.is_edited_by[side] |= from.iter().any(is_edited);
            child.take_edits(from, side);
        }
    }

    fn fields(&self) -> [String; 3] {
        let edit = |side: usize| match self.is_edited_by[side] {
            true => format!("{}{}", SIDES[side], self.number),
            false => "plain".into(),
        };
        [format!("entry{}", self.number), edit(0), edit(1)]
    }

    fn join(&self, separator: &str, write: impl Fn(usize, &Self) -> String) -> String {
        let texts = self.children.iter().enumerate().map(|(at, child)| write(at, child));
        texts.collect::<Vec<_>>().join(separator)
    }

    fn blocks(&self, marker: &str) -> String {
        self.join("\n\n", |_, entry| {
            let ([name, one, two], number) = (entry.fields(), entry.number);
            if !entry.is_wrapper {
                let marker = marker.replace("ID", &format!("note-{number}"));
                return paragraph(&format!("{name} of{number} is {one} and {two} {marker}"));
            }
            format!(
                "<!-- wp:group {{\"anchor\":\"{name}\",\"x\":\"{one}\",\"y\":\"{two}\"}} -->\n\
                 <div>{}</div>\n<!-- /wp:group -->",
                entry.blocks(marker)
            )
        })
    }

    fn list_items(&self) -> String {
        let items = self.join("", |_, entry| {
            let [name, one, two] = entry.fields();
            let inner = if entry.is_wrapper { entry.list_items() } else { String::new() };
            format!("<li>{name} of{} is {one} and {two}{inner}</li>", entry.number)
        });
        format!("<ul>{items}</ul>")
    }

    fn json(&self, key: &str) -> String {
        let items = self.join(",", |_, entry| {
            let [name, one, two] = entry.fields();
            format!(r#"{{"{key}":"{name}","x":"{one}","y":"{two}","inner":{}}}"#, entry.json(key))
        });
        format!("[{items}]")
    }

    fn indexed_keys(&self) -> String {
        let row = |at, entry: &Self| {
            let [name, one, two] = entry.fields();
            format!(
                r#","_team_{at}_name":"field","team_{at}_name":"{name}","team_{at}_x":"{one}","team_{at}_y":"{two}""#
            )
        };
        format!(r#"{{"team":{}{}}}"#, self.children.len(), self.join("", row))
    }

    /// One field of every entry.
    fn across(&self, field: usize, separator: &str, quote: &str) -> String {
        self.join(separator, |_, entry| format!("{quote}{}{quote}", entry.fields()[field]))
    }

    fn record(&self) -> String {
        let [name, one, two] = self.fields();
        format!(r#""name":"{name}","x":"{one}","y":"{two}""#)
    }

    fn numbered_keys(&self, key: &str, number: impl Fn(usize) -> usize) -> String {
        let entries = self.join(",", |at, entry| {
            let key = key.replace('#', &number(at).to_string());
            if !key.contains('@') {
                return format!(r#""{key}":{{{}}}"#, entry.record());
            }
            let field = |(name, value)| format!(r#""{}":"{value}""#, key.replace('@', name));
            ["name", "x", "y"]
                .into_iter()
                .zip(entry.fields())
                .map(field)
                .collect::<Vec<_>>()
                .join(",")
        });
        format!("{{{entries}}}")
    }

    fn write(&self, shape: Shape) -> String {
        match shape {
            Shape::Blocks => self.blocks(""),
            Shape::Footnotes => {
                let content = self.blocks(r##"<sup data-fn="ID"><a href="#ID">NUMBER</a></sup>"##);
                (1..=self.all().len())
                    .fold(content, |it, n| it.replacen("NUMBER", &n.to_string(), 1))
            }
            Shape::ListItems => {
                format!("<!-- wp:list -->\n{}\n<!-- /wp:list -->", self.list_items())
            }
            Shape::TableRows => {
                let rows = self.join("", |_, entry| {
                    let [name, one, two] = entry.fields();
                    let number = entry.number;
                    format!(
                        "<tr><td>{name}</td><td>of{number}</td><td>{one}</td><td>{two}</td></tr>"
                    )
                });
                format!(
                    "<!-- wp:table -->\n<table><tbody>{rows}</tbody></table>\n<!-- /wp:table -->"
                )
            }
            Shape::JsonWithIds => self.json("id"),
            Shape::Json => self.json("name"),
            Shape::Php => serialized(&self.json("name")),
            Shape::IndexedKeys => serialized(&self.indexed_keys()),
            Shape::IndexedAttributes => {
                format!(r#"<!-- wp:acf/team {{"data":{}}} /-->"#, self.indexed_keys())
            }
            Shape::TableColumns => {
                let rows = [0, 1, 2].map(|field| self.across(field, "|", "")).join(" / ");
                format!("<!-- wp:table -->\n{}\n<!-- /wp:table -->", table(&rows))
            }
            Shape::GridRows => {
                format!("[{}]", self.join(",", |_, it| format!("{:?}", it.fields())))
            }
            Shape::GridColumns => serialized(&format!(
                "[[{}]]",
                [0, 1, 2].map(|it| self.across(it, ",", "\"")).join("],[")
            )),
            Shape::ParallelLists => {
                let [names, x, y] = [0, 1, 2].map(|field| self.across(field, ",", "\""));
                format!(r#"{{"names":[{names}],"x":[{x}],"y":[{y}]}}"#)
            }
            Shape::IdsThatCount => {
                format!(
                    "[{}]",
                    self.join(",", |at, it| format!(r#"{{"id":{at},{}}}"#, it.record()))
                )
            }
            Shape::NumberedKeys(key) => self.numbered_keys(key, |at| at + 1),
            Shape::KeysWithGaps => serialized(&self.numbered_keys("#", |at| 2 * at + 3)),
        }
    }
}

/// The entries of a text in order, and its edits. Fails if an edit is on another entry.
fn read(shape: Shape, value: &str) -> (Vec<usize>, BTreeSet<(usize, usize)>) {
    let (mut entries, mut edits) = (Vec::new(), BTreeSet::new());
    for word in shape.words(value) {
        let number =
            |prefix| word.strip_prefix(prefix).map(|it: &str| it.parse::<usize>().unwrap());
        entries.extend(number("entry"));
        for (side, number) in [0, 1].into_iter().filter_map(|at| Some((at, number(SIDES[at])?))) {
            assert_eq!(entries.last(), Some(&number), "{word} is on another entry in {value}");
            edits.insert((side, number));
        }
    }
    (entries, edits)
}

fn merge(shape: Shape, versions: [&Entry; 3], on_dispute: OnDispute) -> Option<String> {
    let [base, source, target] = versions.map(|version| version.write(shape).into_bytes());
    content::merge_post_content(&base, &source, &target, on_dispute).map(text)
}

fn rearrangement() -> impl Strategy<Value = Change> {
    prop_oneof![
        (0..12usize, 0..12usize).prop_map(|(entry, to)| Change::Move { entry, to }),
        (0..12usize).prop_map(Change::Wrap),
    ]
}

fn edit() -> impl Strategy<Value = Change> {
    (0..12usize).prop_map(Change::Edit)
}

fn changes() -> impl Strategy<Value = Vec<Change>> {
    let insertion = (0..12usize).prop_map(|at| Change::Insert { at });
    let deletion = (0..12usize).prop_map(Change::Delete);
    let change = prop_oneof![2 => rearrangement(), 2 => edit(), 1 => insertion, 1 => deletion];
    prop::collection::vec(change, 0..5)
}

fn base() -> impl Strategy<Value = (Shape, Entry)> {
    use Shape::*;
    let shapes = [
        Blocks,
        Footnotes,
        ListItems,
        TableRows,
        JsonWithIds,
        Json,
        Php,
        IndexedKeys,
        IndexedAttributes,
        TableColumns,
        GridRows,
        GridColumns,
        ParallelLists,
        IdsThatCount,
        NumberedKeys("slide#_@"),
        NumberedKeys("@_#"),
        NumberedKeys("team[#][@]"),
        NumberedKeys("row#"),
        KeysWithGaps,
    ];
    let nesting = prop::collection::vec(rearrangement(), 0..4);
    (prop::sample::select(shapes.to_vec()), 2..7usize, nesting).prop_map(
        |(shape, count, nesting)| {
            let children = (0..count).map(|number| Entry { number, ..Entry::default() }).collect();
            (shape, Entry { children, ..Entry::default() }.after(&nesting, 0, 10, shape))
        },
    )
}

fn config() -> ProptestConfig {
    let config = ProptestConfig { failure_persistence: None, ..ProptestConfig::default() };
    match config.rng_seed {
        RngSeed::Random => ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 2000, ..config },
        RngSeed::Fixed(_) => config,
    }
}

proptest! {
    #![proptest_config(config())]

    #[test]
    fn edits_follow_moves_and_wraps(
        (shape, base) in base(),
        moves in prop::collection::vec(rearrangement(), 1..4),
        edits in prop::collection::vec(edit(), 1..4),
        mover in 0..2usize,
    ) {
        let moved = base.after(&moves, mover, 100, shape);
        let edited = base.after(&edits, 1 - mover, 200, shape);
        let mut both = moved.clone();
        both.take_edits(&edited.all(), 1 - mover);
        let versions = [[&base, &moved, &edited], [&base, &edited, &moved]][mover];
        let merged = merge(shape, versions, OnDispute::Conflict);
        if merged.is_some() || !shape.may_ask() {
            prop_assert_eq!(merged, Some(both.write(shape)));
        }
    }

    #[test]
    fn every_edit_ends_on_its_own_entry_or_there_is_a_conflict(
        (shape, base) in base(), source in changes(), target in changes(),
    ) {
        let versions = [&base, &base.after(&source, 0, 100, shape), &base.after(&target, 1, 200, shape)];
        if let Some(merged) = merge(shape, versions, OnDispute::Conflict) {
            let [(old, _), (theirs, source_edits), (ours, target_edits)] =
                versions.map(|version| read(shape, &version.write(shape)));
            let is_kept = |it: &usize| !old.contains(it) || theirs.contains(it) && ours.contains(it);
            let expected: BTreeSet<_> = theirs.iter().chain(&ours).copied().filter(is_kept).collect();
            let (mut entries, edits) = read(shape, &merged);
            entries.sort_unstable();
            prop_assert_eq!(entries, Vec::from_iter(expected));
            prop_assert_eq!(edits, &source_edits | &target_edits);
            for side in [OnDispute::Source, OnDispute::Target] {
                prop_assert_eq!(merge(shape, versions, side), Some(merged.clone()));
            }
        }
    }

    #[test]
    fn a_choice_keeps_the_winners_work_and_doubles_nothing(
        (shape, base) in base(), source in changes(), target in changes(), winner in 0..2usize,
    ) {
        let versions = [&base, &base.after(&source, 0, 100, shape), &base.after(&target, 1, 200, shape)];
        let merged = merge(shape, versions, [OnDispute::Source, OnDispute::Target][winner]).unwrap();
        let [(old, _), (won, won_edits), (lost, _)] =
            [0, 1 + winner, 2 - winner].map(|at| read(shape, &versions[at].write(shape)));
        let (entries, edits) = read(shape, &merged);
        let distinct: BTreeSet<_> = entries.iter().copied().collect();
        prop_assert_eq!(distinct.len(), entries.len(), "{}", merged);
        prop_assert_eq!(&won_edits - &edits, BTreeSet::new(), "{}", merged);
        let wanted = won.into_iter().filter(|it| lost.contains(it) || !old.contains(it));
        prop_assert_eq!(&wanted.collect() - &distinct, BTreeSet::new(), "{}", merged);
    }

    /// A menu's items are rows, so only their order is merged here.
    #[test]
    fn a_menu_keeps_each_sides_order(count in 2..8usize, source in changes(), target in changes()) {
        let children = (0..count).map(|number| Entry { number, ..Entry::default() }).collect();
        let base = Entry { children, ..Entry::default() };
        let flat = Shape::TableRows;
        let versions = [&base, &base.after(&source, 0, 100, flat), &base.after(&target, 1, 200, flat)];
        let [old, theirs, ours] = versions.map(|menu| read(flat, &menu.write(flat)).0);
        if let Some(merged) = content::merge_order(&old, &theirs, &ours, OnDispute::Conflict) {
            let all: BTreeSet<_> = theirs.iter().chain(&ours).collect();
            prop_assert_eq!((merged.len(), merged.iter().collect()), (all.len(), all));
            let shared = |menu: &[usize]| -> Vec<_> {
                menu.iter().copied().filter(|it| theirs.contains(it) && ours.contains(it)).collect()
            };
            for (side, other) in [(&theirs, &ours), (&ours, &theirs)] {
                if shared(other) == shared(&old) {
                    let own: Vec<_> = merged.iter().copied().filter(|it| side.contains(it)).collect();
                    prop_assert_eq!(&own, side);
                }
            }
        }
    }
}
