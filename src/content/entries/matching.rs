//! Finding each entry of the base in one side.
//!
//! Evidence is used from the strongest down: an ID, the same text, words that no other entry has,
//! the same children, and last the same neighbours. Each match has a grade, since a weak one is
//! good enough for as long as the other side has left the entry alone.

use std::collections::{BTreeMap, HashMap, HashSet};

use super::{Document, Mark, ROOT, Role, pairs_in_turn, sole_holders, unique_pairs};
use crate::content::order::{equal_items, longest_ascent};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Grade {
    /// One of several that it could be.
    Guess,
    /// The only candidate, but it may be a replacement. It can follow a move, but takes no edit.
    Likely,
    Certain,
}

pub struct Matching<'d> {
    pub old: &'d Document<'d>,
    pub new: &'d Document<'d>,
    pub to_new: Vec<Option<usize>>,
    pub to_old: Vec<Option<usize>>,
    /// By entry of the base. For one without a match, how sure its deletion is.
    pub grades: Vec<Grade>,
}

/// The entries of two versions of a list that lie between the same two unmoved ones.
struct Gap<'l> {
    old: &'l [usize],
    new: &'l [usize],
}

/// What two entries share that no other entry has.
#[derive(Clone, Copy, Default)]
struct Overlap {
    words: usize,
    has_name: bool,
}

/// All that an entry says, each word with whether it is a name.
fn vocabulary(document: &Document, index: usize) -> HashMap<Mark, bool> {
    let body = || document.body(index).map(|at| document.entry(at));
    let words = body().flat_map(|entry| &entry.words).map(|word| (*word, false));
    let names = body().flat_map(|entry| entry.names.iter().chain(&entry.label));
    words.chain(names.map(|name| (*name, true))).collect()
}

impl<'d> Matching<'d> {
    pub fn find(old: &'d Document<'d>, new: &'d Document<'d>) -> Self {
        let (to_new, to_old) = (vec![None; old.entries.len()], vec![None; new.entries.len()]);
        let grades = vec![Grade::Certain; old.entries.len()];
        let mut matching = Self { old, new, to_new, to_old, grades };
        matching.pair(ROOT, ROOT, Grade::Certain);
        let [olds, news] = [old, new]
            .map(|it| it.subtree(ROOT).skip(1).filter(|&at| it.is_free(at)).collect::<Vec<_>>());
        matching.by_content(&olds, &news, Grade::Certain);
        matching.by_words(&olds, &news, Grade::Certain);
        matching.by_children(&olds, &news);
        matching.in_each_list(Self::by_neighbours);
        matching.leftover_copies(&olds, &news);
        matching.in_each_list(|matching, olds, news, ceiling| {
            matching.by_neighbours(olds, news, ceiling);
            matching.replacements(olds, news, ceiling);
        });
        olds.into_iter().for_each(|old| matching.doubt_if_contradicted(old));
        matching
    }

    pub fn unpair(&mut self, old: usize) {
        self.grades[old] = Grade::Certain;
        if let Some(new) = self.to_new[old].take() {
            self.to_old[new] = None;
        }
    }

    pub fn pair(&mut self, old: usize, new: usize, grade: Grade) {
        let ids = self.old.entry(old).id.zip(self.new.entry(new).id);
        if self.to_new[old].is_some()
            || self.to_old[new].is_some()
            || ids.is_some_and(|(old, new)| old != new)
        {
            return;
        }
        let is_copy = self.old.entry(old).text == self.new.entry(new).text
            && self.old.subtree(old).len() == self.new.subtree(new).len();
        let count = if is_copy { usize::MAX } else { 1 };
        for (old, new) in self.old.subtree(old).zip(self.new.subtree(new)).take(count) {
            if self.to_new[old].is_none() && self.to_old[new].is_none() {
                (self.to_new[old], self.to_old[new]) = (Some(new), Some(old));
                self.grades[old] = grade;
            }
        }
    }

    fn unmatched(&self, olds: &[usize], news: &[usize]) -> Option<[Vec<usize>; 2]> {
        let left = [(olds, &self.to_new), (news, &self.to_old)].map(|(entries, matches)| {
            entries.iter().copied().filter(|&at| matches[at].is_none()).collect::<Vec<_>>()
        });
        left.iter().all(|entries| !entries.is_empty()).then_some(left)
    }

    fn by_unique<K: Eq + std::hash::Hash>(
        &mut self,
        [olds, news]: [&[usize]; 2],
        grade: Grade,
        key: impl Fn(&'d Document<'d>, usize) -> Option<K>,
    ) {
        let [old, new] = [(self.old, olds), (self.new, news)].map(|(document, entries)| {
            entries.iter().filter_map(|&at| Some((at, key(document, at)?))).collect::<Vec<_>>()
        });
        unique_pairs(old, new).into_iter().for_each(|(old, new)| self.pair(old, new, grade));
    }

    /// `olds` and `news` include entries that have their match, so that what those have too is
    /// not taken for a distinction.
    fn by_content(&mut self, olds: &[usize], news: &[usize], ceiling: Grade) {
        self.by_unique([olds, news], ceiling, |it, at| Some((it.entry(at).kind, it.entry(at).id?)));
        self.by_unique([olds, news], ceiling, |it, at| Some(it.entry(at).likeness()));
        self.by_unique([olds, news], ceiling, |it, at| it.entry(at).gist);
        self.by_unique([olds, news], ceiling, |it, at| {
            (it.entry(at).role == Role::Part).then_some(it.entry(at).kind)
        });
    }

    fn by_words(&mut self, olds: &[usize], news: &[usize], ceiling: Grade) {
        if self.unmatched(olds, news).is_none() {
            return;
        }
        let mut names = HashSet::new();
        let holders = [(self.old, olds), (self.new, news)].map(|(document, entries)| {
            let mut words = Vec::new();
            for &at in entries {
                for (word, is_name) in vocabulary(document, at) {
                    words.push((at, (document.entry(at).kind, word)));
                    names.extend(is_name.then_some(word));
                }
            }
            sole_holders(words)
        });
        let sizes = holders.each_ref().map(|holders| {
            let mut sizes = HashMap::<_, usize>::new();
            holders.values().flatten().for_each(|&at| *sizes.entry(at).or_default() += 1);
            sizes
        });
        let mut overlaps = BTreeMap::<_, Overlap>::new();
        for (word, old) in &holders[0] {
            if let Some((old, new)) = old.zip(holders[1].get(word).copied().flatten())
                && self.to_new[old].is_none()
                && self.to_old[new].is_none()
            {
                let overlap = overlaps.entry((old, new)).or_default();
                overlap.words += 1;
                overlap.has_name |= names.contains(&word.1);
            }
        }
        let sizes = |old, new| (sizes[0][&old], sizes[1][&new]);
        overlaps.retain(|&(old, new), overlap| {
            let (old, new) = sizes(old, new);
            overlap.has_name || 2 * overlap.words >= old.min(new)
        });
        let mut claims = [HashMap::<_, usize>::new(), HashMap::new()];
        for (&(old, new), overlap) in &overlaps {
            *claims[0].entry(old).or_default() += overlap.words;
            *claims[1].entry(new).or_default() += overlap.words;
        }
        for ((old, new), Overlap { words, has_name }) in overlaps {
            let rivals = claims[0][&old].max(claims[1][&new]) - words;
            let (before, after) = sizes(old, new);
            let is_most = 2 * words > before.min(after) && 3 * words >= before.max(after);
            let is_sure =
                (has_name || is_most) && 2 * rivals < words && self.keeps_a_name(old, new);
            if rivals < words {
                self.pair(old, new, if is_sure { ceiling } else { ceiling.min(Grade::Likely) });
            }
        }
    }

    fn keeps_a_name(&self, old: usize, new: usize) -> bool {
        let (old, new) = (&self.old.entry(old).names, &self.new.entry(new).names);
        old.is_empty() || new.is_empty() || old.iter().any(|name| new.contains(name))
    }

    /// A container is where most of its children went. Inner ones go first, as they count too.
    fn by_children(&mut self, olds: &[usize], news: &[usize]) {
        let Some([olds, news]) = self.unmatched(olds, news) else { return };
        let (base, side) = (self.old, self.new);
        let old_texts: HashSet<_> = olds.iter().map(|&at| base.own_text[at]).collect();
        let new_texts: HashSet<_> = news.iter().map(|&at| side.own_text[at]).collect();
        for &old in olds.iter().rev() {
            let is_alike = |new: &usize| side.own_text[*new] == base.own_text[old];
            let children: Vec<_> = base.belongings(old).filter_map(|at| self.to_new[at]).collect();
            let mut votes = BTreeMap::<_, usize>::new();
            for &child in &children {
                let around = side.ancestors(child).take_while(|&at| self.to_old[at].is_none());
                let around: Vec<_> =
                    around.filter(|&at| side.entry(at).kind == base.entry(old).kind).collect();
                if let Some(new) = around.iter().copied().find(is_alike).or(around.first().copied())
                {
                    *votes.entry(new).or_default() += 1;
                }
            }
            let Some((new, count)) = votes.into_iter().find(|it| 2 * it.1 > children.len()) else {
                continue;
            };
            let taken_in = side.belongings(new).filter(|&at| self.to_old[at].is_some()).count();
            let is_its_heir = |outer: usize| {
                self.to_new[outer].is_none() && base.own_text[outer] == side.own_text[new]
            };
            if 2 * count < taken_in || !is_alike(&new) && base.ancestors(old).any(is_its_heir) {
                continue;
            }
            let may_be_another = new_texts.contains(&base.own_text[old])
                || old_texts.contains(&side.own_text[new])
                || !self.keeps_a_name(old, new);
            let is_sure = is_alike(&new) || !may_be_another;
            self.pair(old, new, if is_sure { Grade::Certain } else { Grade::Likely });
        }
    }

    /// Outer lists go first, and no match inside an entry is surer than that of the entry.
    fn in_each_list(&mut self, step: impl Fn(&mut Self, &[usize], &[usize], Grade)) {
        let (base, side) = (self.old, self.new);
        for old in base.subtree(ROOT) {
            let Some(new) = self.to_new[old] else { continue };
            for list in base.lists_of(old) {
                let (olds, news) = (base.list(old, list), side.list(new, list));
                if self.unmatched(olds, news).is_some() {
                    self.by_content(olds, news, self.grades[old]);
                    // Words that other lists have too may be those of a template.
                    let has_free = olds.iter().any(|&at| base.is_free(at));
                    let limit = if has_free { Grade::Likely } else { Grade::Certain };
                    self.by_words(olds, news, self.grades[old].min(limit));
                    step(self, olds, news, self.grades[old]);
                }
            }
        }
    }

    fn gaps<'l>(&self, olds: &'l [usize], news: &'l [usize]) -> Vec<Gap<'l>> {
        let place =
            |(at, &old): (usize, &usize)| Some((at, news.binary_search(&self.to_new[old]?).ok()?));
        let (in_old, in_new): (Vec<_>, Vec<_>) = olds.iter().enumerate().filter_map(place).unzip();
        let unmoved = longest_ascent(&in_new).into_iter().map(|at| (in_old[at], in_new[at]));
        let mut start = (0, 0);
        let gap = |(old, new): (usize, usize)| {
            let gap = Gap { old: &olds[start.0..old], new: &news[start.1..new] };
            start = (old + 1, new + 1);
            gap
        };
        unmoved.chain([(olds.len(), news.len())]).map(gap).collect()
    }

    /// Entries that are repeated, such as spacers, can be told apart only by what is around them.
    fn by_neighbours(&mut self, olds: &[usize], news: &[usize], ceiling: Grade) {
        let (base, side) = (self.old, self.new);
        for gap in self.gaps(olds, news) {
            let Some([olds, news]) = self.unmatched(gap.old, gap.new) else { continue };
            let doubtful = ceiling.min(Grade::Likely);
            let is_calm = olds.len() == gap.old.len() && news.len() == gap.new.len();
            let grade = if is_calm { ceiling } else { doubtful };
            let [before, after] = [(base, &olds), (side, &news)].map(|(document, entries)| {
                entries.iter().map(|&at| document.entry(at).text).collect::<Vec<_>>()
            });
            let are_parts = olds.iter().all(|&at| base.entry(at).role == Role::Part);
            let in_place: Vec<_> =
                (0..olds.len()).filter(|&at| after.get(at) == Some(&before[at])).collect();
            let diff = equal_items(&before, &after);
            // A diff may shift copies that never moved.
            if olds.len() == news.len() && (are_parts || in_place.len() >= diff.len()) {
                in_place.into_iter().for_each(|at| self.pair(olds[at], news[at], grade));
                continue;
            }
            self.by_unique([&olds, &news], grade, |it, at| Some(it.entry(at).text));
            for (old, new) in diff {
                self.pair(olds[old], news[new], doubtful);
            }
        }
    }

    /// A repeated entry that left one place and came to another has probably moved.
    fn leftover_copies(&mut self, olds: &[usize], news: &[usize]) {
        let Some([olds, news]) = self.unmatched(olds, news) else { return };
        let (base, side) = (self.old, self.new);
        let is_stranded = |document: &Document, matches: &[Option<usize>], at: usize| {
            matches[document.entry(at).parent].is_some()
        };
        let olds = olds.iter().map(|&at| (at, base.entry(at).likeness()));
        for (old, new) in
            pairs_in_turn(olds, news.iter().map(|&at| (at, side.entry(at).likeness())))
        {
            // Two parents without a match may yet turn out to be one.
            if is_stranded(base, &self.to_new, old) || is_stranded(side, &self.to_old, new) {
                self.pair(old, new, Grade::Likely);
            }
        }
    }

    /// What stands where an entry stood may be that entry, rewritten.
    fn replacements(&mut self, olds: &[usize], news: &[usize], ceiling: Grade) {
        let (base, side) = (self.old, self.new);
        let kinds = |document: &Document, entries: &[usize]| {
            let kind = |&at: &usize| (at, (document.entry(at).kind, document.entry(at).id));
            entries.iter().map(kind).collect::<Vec<_>>()
        };
        for gap in self.gaps(olds, news) {
            let Some([olds, news]) = self.unmatched(gap.old, gap.new) else { continue };
            let (olds, news) = (kinds(base, &olds), kinds(side, &news));
            for (old, new) in unique_pairs(olds.clone(), news.clone()) {
                let grade =
                    if self.only_grew_or_shrank(old, new) { ceiling } else { Grade::Likely };
                self.pair(old, new, grade.min(ceiling));
            }
            let replaced: HashSet<_> = news.iter().map(|(_, kind)| *kind).collect();
            for &(old, kind) in &olds {
                if self.to_new[old].is_none() && replaced.contains(&kind) {
                    self.grades[old] = Grade::Guess;
                }
            }
            for (old, new) in pairs_in_turn(olds, news.into_iter()) {
                self.pair(old, new, Grade::Guess);
            }
        }
    }

    fn only_grew_or_shrank(&self, old: usize, new: usize) -> bool {
        let (before, after) = (vocabulary(self.old, old), vocabulary(self.new, new));
        let is_within = |a: &HashMap<_, _>, b: &HashMap<_, _>| a.keys().all(|w| b.contains_key(w));
        let has_children = |it: &Document, at| it.belongings(at).any(|child| it.is_free(child));
        let is_refilled = has_children(self.old, old) && has_children(self.new, new);
        (is_within(&before, &after) || is_within(&after, &before))
            && (!is_refilled || self.keeps_a_child(old, new))
    }

    fn keeps_a_child(&self, old: usize, new: usize) -> bool {
        let children = self.old.belongings(old).filter(|&at| self.old.is_free(at));
        children.filter_map(|at| self.to_new[at]).any(|at| self.new.subtree(new).contains(&at))
    }

    /// An ID may count within its list only, and two containers may have traded their looks.
    fn doubt_if_contradicted(&mut self, old: usize) {
        let Some(new) = self.to_new[old] else { return };
        let (before, after) = (self.old.entry(old), self.new.entry(new));
        let is_contradicted = if before.text == after.text {
            false
        } else if after.is_heir {
            true
        } else if before.id.is_some() {
            let stayed = self.to_new[before.parent] == Some(after.parent);
            !(stayed && before.list == after.list) && {
                let (before, after) = (vocabulary(self.old, old), vocabulary(self.new, new));
                2 * before.keys().filter(|word| after.contains_key(word)).count() <= before.len()
            }
        } else {
            let has_matched_child = |it: &Document, at, matches: &[Option<usize>]| {
                it.belongings(at).any(|child| it.is_free(child) && matches[child].is_some())
            };
            let has_text =
                self.old.body(old).skip(1).any(|at| !self.old.entry(at).words.is_empty());
            !has_text
                && !before.names.iter().any(|name| after.names.contains(name))
                && has_matched_child(self.old, old, &self.to_new)
                && has_matched_child(self.new, new, &self.to_old)
                && !self.keeps_a_child(old, new)
        };
        if is_contradicted {
            self.grades[old] = self.grades[old].min(Grade::Likely);
        }
    }
}
