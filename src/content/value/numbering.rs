//! Fields that only count the records of a list: an `order`, or an `id` that a side gave out anew
//! after a move. They are left out of the merge, and worked out again afterwards.

use std::collections::{HashMap, HashSet};

use super::places::{ID_KEYS, Path, text};
use super::slots::{Fate, Slot, shows_move, trace};
use crate::content::dispute::{BASE, SOURCE, TARGET};
use crate::content::entries::Mark;
use crate::content::splice::{number, range_of};
use crate::content::tree::{Collection, Format, Key, Node};
use crate::content::{json, php};

const ORDER_KEYS: [&str; 5] = ["order", "sort_order", "menu_order", "position", "index"];

/// How a position is written.
struct Counter {
    key: &'static str,
    first: usize,
    /// The text around the number. `None` if it is no string.
    frame: Option<[Vec<u8>; 2]>,
}

impl Counter {
    fn of(key: &'static str, first_record: &Node) -> Option<Self> {
        let value = first_record.get(key)?;
        let Some(text) = value.as_bytes() else {
            let first = value.as_int()?.try_into().ok().filter(|it| *it < 2)?;
            return Some(Self { key, first, frame: None });
        };
        let digits = text.rsplit(|byte| !byte.is_ascii_digit()).find(|run| !run.is_empty())?;
        let range = range_of(&text, digits);
        let frame = Some([text[..range.start].into(), text[range.end..].into()]);
        Some(Self { key, first: number(digits).filter(|it| *it < 2)?, frame })
    }

    fn spell(&self, position: usize) -> Vec<u8> {
        let [before, after] = self.frame.clone().unwrap_or_default();
        [before, (self.first + position).to_string().into(), after].concat()
    }

    fn value(&self, position: usize, format: Format) -> Node<'static> {
        match (&self.frame, format) {
            (Some(_), _) => super::string(format, &self.spell(position)),
            (None, Format::Php) => php::int((self.first + position) as i64),
            (None, Format::Json) => json::int((self.first + position) as i64),
        }
    }

    fn counts(&self, lists: &[&Collection]) -> bool {
        records(lists).all(|(position, record)| {
            record.get(self.key).is_some_and(|value| match self.frame {
                Some(_) => value.as_bytes().as_deref() == Some(&self.spell(position)),
                None => *value == self.value(position, value.format()),
            })
        })
    }
}

fn records<'n, 'a>(lists: &[&'n Collection<'a>]) -> impl Iterator<Item = (usize, &'n Node<'a>)> {
    lists.iter().flat_map(|list| list.entries.iter().map(|it| &it.value).enumerate())
}

#[derive(Default)]
pub struct Numbering {
    /// By the place of their lists.
    counters: HashMap<Mark, Vec<Counter>>,
    /// The addresses of records that have an ID which another record may have had.
    heirs: HashSet<usize>,
}

impl Numbering {
    pub fn find(roots: [Option<&Node>; 3]) -> Self {
        let mut places = HashMap::<_, [Vec<_>; 3]>::new();
        for (version, root) in roots.into_iter().enumerate() {
            let mut waiting = Vec::from_iter(root.map(|it| (it, Path::default())));
            while let Some((node, path)) = waiting.pop() {
                let list = node.as_collection().filter(|it| it.is_list());
                places.entry(path.shape).or_default()[version].extend(list);
                let inside = node.entries().filter(|(_, it)| it.as_collection().is_some());
                waiting.extend(inside.map(|(key, it)| (it, path.step(list.is_some(), key))));
            }
        }
        let mut this = Self::default();
        for (place, lists) in places {
            let Some(model) = lists.iter().flatten().find(|list| list.len() > 1) else { continue };
            for key in ID_KEYS.into_iter().chain(ORDER_KEYS) {
                let counter = Counter::of(key, &model.entries[0].value);
                let Some(counter) = counter.filter(|it| it.counts(&lists[BASE])) else { continue };
                let is_position = if ORDER_KEYS.contains(&key) {
                    lists.iter().all(|it| counter.counts(it))
                } else {
                    this.trace_ids(&counter, &lists)
                };
                if is_position {
                    this.counters.entry(place).or_default().push(counter);
                }
            }
        }
        this
    }

    /// Whether a side has moved a record and changed its ID to match.
    fn trace_ids(&mut self, counter: &Counter, lists: &[Vec<&Collection>; 3]) -> bool {
        let slots = lists.each_ref().map(|lists| {
            let slot = |(position, record)| {
                let mut slot = Slot::default();
                for (key, value) in Node::entries(record).filter(|it| *it.0 != counter.key.into()) {
                    match key {
                        Key::Name(name) => slot.add(name, value),
                        Key::Int(_) => slot.add(b"", value),
                    }
                }
                (position as u64, slot)
            };
            records(lists).map(slot).collect::<Vec<_>>()
        });
        let slots =
            slots.each_ref().map(|it| it.iter().map(|it| (it.0, &it.1)).collect::<Vec<_>>());
        let mut is_renumbered = false;
        for side in [SOURCE, TARGET].into_iter().filter(|&side| counter.counts(&lists[side])) {
            let fates = trace(&slots[BASE], &slots[side]);
            is_renumbered |= shows_move(&fates);
            let heirs = records(&lists[side]).zip(fates).filter(|it| it.1 == Fate::Replaced);
            self.heirs.extend(heirs.map(|((_, record), _)| text(record).as_ptr().addr()));
        }
        is_renumbered
    }

    pub fn is_heir(&self, record: &Node) -> bool {
        self.heirs.contains(&text(record).as_ptr().addr())
    }

    pub fn has_counters(&self) -> bool {
        !self.counters.is_empty()
    }

    pub fn unnumbered(&self, root: &Node) -> Vec<u8> {
        self.rewritten(root, |_, _, format| {
            Node::leaf(format, if format == Format::Php { &b"N;"[..] } else { b"null" })
        })
    }

    pub fn numbered(&self, root: &Node) -> Vec<u8> {
        self.rewritten(root, Counter::value)
    }

    fn rewritten(
        &self,
        root: &Node,
        value: impl Fn(&Counter, usize, Format) -> Node<'static>,
    ) -> Vec<u8> {
        // A part that was merged by itself may be a leaf that holds a collection.
        let text = root.encoded();
        let mut root = super::parse(&text).unwrap_or_else(|| root.clone());
        self.rewrite(&mut root, Path::default(), &value);
        root.to_bytes()
    }

    fn rewrite(
        &self,
        node: &mut Node,
        path: Path,
        value: &impl Fn(&Counter, usize, Format) -> Node<'static>,
    ) {
        let Some(collection) = node.as_collection_mut() else { return };
        let (is_list, format) = (collection.is_list(), collection.format());
        for (position, entry) in collection.entries.iter_mut().enumerate() {
            for counter in self.counters.get(&path.shape).filter(|_| is_list).into_iter().flatten()
            {
                if let Some(field) = entry.value.get_mut(counter.key) {
                    *field = value(counter, position, format);
                }
            }
            self.rewrite(&mut entry.value, path.step(is_list, &entry.key), value);
        }
    }
}
