//! Whether a number still stands for the entry that it stood for.
//!
//! A *slot* is what is stored under one number. The number may be a name, as in `h2`, or a mere
//! position, as in `slide2`. Only the values can tell: those that no other slot of the base had.

use std::borrow::Cow;
use std::collections::{BTreeMap, HashMap, HashSet};

use super::holds_nothing;
use crate::content::entries::{Mark, NAMING_KEYS, mark, sole_holders};
use crate::content::likeness::{is_wordy, share_words};
use crate::content::tree::{Key, Node};

/// The weight of a name. To lose this much, and keep nothing, is to be another entry.
const NAME: usize = 2;

#[derive(Clone)]
struct Field<'n> {
    path: Mark,
    value: Cow<'n, [u8]>,
    /// How much it says about which entry this is: most for a name, and nothing for a number.
    weight: usize,
}

impl Field<'_> {
    fn mark(&self) -> Mark {
        mark((self.path, &self.value))
    }
}

#[derive(Clone, Default)]
pub struct Slot<'n>(Vec<Field<'n>>);

impl<'n> Slot<'n> {
    /// Takes in a value that is stored under `label`.
    pub fn add(&mut self, label: &[u8], value: &'n Node) {
        self.read(mark(label), is_name(label), value);
    }

    fn read(&mut self, path: Mark, is_named: bool, node: &'n Node) {
        if node.as_collection().is_none() && !holds_nothing(node) {
            let text = node.as_bytes();
            let weight =
                text.as_ref().map_or(0, |it| if is_named { NAME } else { is_wordy(it).into() });
            self.0.push(Field { path, value: text.unwrap_or_else(|| node.encoded()), weight });
        }
        for (key, value) in node.entries() {
            match key {
                Key::Int(_) => self.read(path, false, value),
                Key::Name(name) => self.read(mark((path, name)), is_name(name), value),
            }
        }
    }

    pub fn join(&mut self, other: &Self) {
        self.0.extend_from_slice(&other.0);
    }

    /// Each field, and all of them together, with the votes that it has.
    fn signs(&self) -> HashMap<Mark, usize> {
        let mut signs: HashMap<_, _> = self.0.iter().map(|it| (it.mark(), 1 + it.weight)).collect();
        if signs.len() > 1 {
            signs.insert(signs.keys().fold(0, |all, field| all ^ field), 1);
        }
        signs
    }

    /// The weight of those fields that pass `counts` and that `other` has in no form.
    fn loss(&self, other: &Self, counts: impl Fn(&Field, bool) -> bool) -> usize {
        let by_path: HashMap<_, _> = other.0.iter().map(|it| (it.path, &it.value)).collect();
        let is_lost = |field: &&Field| {
            let new = by_path.get(&field.path);
            counts(field, new.is_some()) && new.is_none_or(|new| !share_words(&field.value, new))
        };
        self.0.iter().filter(is_lost).map(|field| field.weight).sum()
    }

    /// Whether two slots that the sides filled under one number hold different entries.
    pub fn is_rival_of(&self, other: &Self) -> bool {
        self.loss(other, |_, is_in_both| is_in_both) >= NAME
    }
}

fn is_name(label: &[u8]) -> bool {
    let is_naming =
        |word: &[u8]| NAMING_KEYS.iter().any(|it| word.eq_ignore_ascii_case(it.as_bytes()));
    label.split(|byte| !byte.is_ascii_alphabetic()).any(is_naming)
}

/// What a slot of a side holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fate {
    Stayed,
    CameFrom(u64),
    /// It may be another entry than before.
    Replaced,
    Unknown,
}

/// The fate of each slot of `new`. Slots of several lists may have the same number.
pub fn trace(old: &[(u64, &Slot)], new: &[(u64, &Slot)]) -> Vec<Fate> {
    let signs =
        |(at, (_, slot)): (usize, &(u64, &Slot))| slot.signs().into_keys().map(move |it| (at, it));
    let homes = sole_holders(old.iter().enumerate().flat_map(signs));
    let home = |sign: &Mark| Some(old[(*homes.get(sign)?)?].0);
    let present: HashSet<_> =
        new.iter().enumerate().flat_map(signs).map(|(at, it)| (new[at].0, it)).collect();
    let mut by_number = HashMap::<_, Vec<_>>::new();
    old.iter().for_each(|(number, slot)| by_number.entry(*number).or_default().push(*slot));
    let fate = |&(number, slot): &(u64, &Slot)| {
        let mut votes = BTreeMap::<_, usize>::new();
        for (sign, count) in slot.signs() {
            // A copy is no move.
            if let Some(from) =
                home(&sign).filter(|&it| it == number || !present.contains(&(it, sign)))
            {
                *votes.entry(from).or_default() += count;
            }
        }
        let is_replaced = |old: &&Slot| old.loss(slot, |it, _| home(&it.mark()).is_some()) >= NAME;
        match votes.into_iter().max_by_key(|&(from, count)| (count, from != number)) {
            Some((from, _)) if from == number => Fate::Stayed,
            Some((from, _)) => Fate::CameFrom(from),
            None if by_number.get(&number).is_some_and(|it| it.iter().any(is_replaced)) => {
                Fate::Replaced
            }
            None => Fate::Unknown,
        }
    };
    new.iter().map(fate).collect()
}

pub fn shows_move(fates: &[Fate]) -> bool {
    fates.iter().any(|fate| matches!(fate, Fate::CameFrom(_)))
}
