//! What each step must do, exactly. The model knows each thing by what it is, and carries every
//! write along with every site. So it needs no IDs, no names, no window and no `gc`.
//!
//! Apart from that, it holds its own results against rule 2 of `docs/history.md`, by who
//! wrote what and what they had seen.

use std::collections::{BTreeMap, BTreeSet};

use super::steps::{Branch, Step, Thing, Winner};

pub type Values = BTreeMap<Thing, u32>;
pub const MAIN: Branch = 0;

/// Snapshots, or the writes that they first had.
type Ids = BTreeSet<usize>;

/// Stands for the write by which ancestors that disagree are merged.
const GUESS: usize = usize::MAX;

#[derive(Clone, Debug, Default, PartialEq)]
struct Cell {
    value: Option<u32>,
    /// Each write that has reached it: how often it was undone or came back, and to whom it is owed.
    writes: BTreeMap<usize, (u32, Ids)>,
}

impl Cell {
    fn standing(&self) -> Ids {
        self.writes.iter().filter(|(_, it)| it.0 % 2 == 0).map(|(write, _)| *write).collect()
    }

    fn put_back(&mut self, side: &Self) {
        for write in &side.standing() & &self.undone() {
            self.writes.insert(write, (self.writes[&write].0 + 1, Ids::new()));
        }
    }

    /// Settles a conflict for one of its sides.
    fn choose(&mut self, side: &Self) {
        self.value = side.value;
        self.put_back(side);
    }

    fn undone(&self) -> Ids {
        &self.writes.keys().copied().collect() - &self.standing()
    }
}

#[derive(Clone, Default)]
struct Site(BTreeMap<Thing, Cell>);

impl Site {
    fn get(&self, thing: Thing) -> Cell {
        self.0.get(&thing).cloned().unwrap_or_default()
    }

    fn values(&self) -> Values {
        self.0.iter().filter_map(|(thing, cell)| Some((*thing, cell.value?))).collect()
    }

    fn things(sites: [&Self; 2]) -> BTreeSet<Thing> {
        sites.iter().flat_map(|site| site.0.keys().copied()).collect()
    }
}

#[derive(Clone)]
struct Snapshot {
    site: Site,
    parents: Vec<usize>,
    past: Ids,
    /// The first snapshot of its branch.
    line: usize,
    /// Also the past of each branch that it has a part of.
    seen: Ids,
    /// What a person wrote here, or decided in a conflict.
    written: BTreeSet<Thing>,
    is_choice: bool,
}

#[derive(Clone)]
struct Line {
    head: usize,
    values: Values,
    /// For each thing that holds the branch's own latest write, the snapshot that first had it.
    last_words: BTreeMap<Thing, usize>,
}

#[derive(Clone)]
struct Run {
    target: Branch,
    after: usize,
    /// The source's snapshot, if it is a merge.
    merged: Option<usize>,
}

/// What a step comes to, besides the values that it leaves.
#[derive(Debug, Default, PartialEq)]
pub struct Outcome {
    pub has_conflicts: bool,
    pub is_recorded: bool,
}

#[derive(Clone)]
pub struct Model {
    snapshots: Vec<Snapshot>,
    lines: BTreeMap<Branch, Line>,
    runs: BTreeMap<u32, Run>,
}

/// The value that a three-way merge gives, or `None` for a conflict.
fn three_way([base, source, target]: [Option<u32>; 3]) -> Option<Option<u32>> {
    if source == target || source == base {
        Some(target)
    } else {
        (target == base).then_some(source)
    }
}

impl Model {
    pub fn new() -> Self {
        let mut model = Self { snapshots: vec![], lines: BTreeMap::new(), runs: BTreeMap::new() };
        model.add(Site::default(), vec![]);
        model
            .lines
            .insert(MAIN, Line { head: 0, values: Values::new(), last_words: BTreeMap::new() });
        model
    }

    pub fn branches(&self) -> BTreeMap<Branch, Values> {
        self.lines.iter().map(|(branch, line)| (*branch, line.values.clone())).collect()
    }

    fn has(&self, branch: Branch) -> bool {
        self.lines.contains_key(&branch)
    }

    fn add(&mut self, site: Site, parents: Vec<usize>) -> &mut Snapshot {
        let id = self.snapshots.len();
        let all = |of: fn(&Snapshot) -> &Ids| {
            parents.iter().flat_map(|it| of(&self.snapshots[*it])).copied().chain([id]).collect()
        };
        let (past, seen) = (all(|it| &it.past), all(|it| &it.seen));
        let line = parents.first().map_or(0, |it| self.snapshots[*it].line);
        let (written, is_choice) = Default::default();
        self.snapshots.push_mut(Snapshot { site, parents, past, line, seen, written, is_choice })
    }

    fn capture(&mut self, branch: Branch) -> usize {
        let (id, line) = (self.snapshots.len(), self.lines.get_mut(&branch).unwrap());
        let (head, mut written) = (std::mem::replace(&mut line.head, id), BTreeSet::new());
        let mut site = self.snapshots[head].site.clone();
        line.values.keys().for_each(|thing| _ = site.0.entry(*thing).or_default());
        for (thing, cell) in &mut site.0 {
            let value = line.values.get(thing).copied();
            if std::mem::replace(&mut cell.value, value) != value {
                cell.writes.insert(id, Default::default());
                line.last_words.insert(*thing, id);
                written.insert(*thing);
            }
        }
        self.add(site, vec![head]).written = written;
        id
    }

    /// Whether the branch at `head` made this snapshot, or was forked from a branch but main that did.
    fn made(&self, head: usize, id: usize) -> bool {
        let mut own =
            std::iter::successors(Some(head), |it| self.snapshots[*it].parents.first().copied());
        own.any(|it| it == id) && (self.snapshots[id].line != 0 || self.snapshots[head].line == 0)
    }

    /// The writes of both cells. `heads` is `None` where the sides are no branches.
    fn united(&self, cells: [&Cell; 2], heads: Option<[usize; 2]>) -> Cell {
        let mut united = cells[0].clone();
        for (&write, ours) in &cells[1].writes {
            let theirs = cells[0].writes.get(&write).unwrap_or(ours);
            let (turns, mut owed) = (theirs.0.max(ours.0), Ids::new());
            [theirs, ours].iter().filter(|it| it.0 == turns).for_each(|it| owed.extend(&it.1));
            if turns % 2 == 0 && [theirs, ours].iter().any(|it| it.0 == turns && it.1.is_empty()) {
                owed.clear();
            }
            let mut standing = (turns, owed.clone());
            if let Some(heads) = heads.filter(|_| theirs.0 != ours.0) {
                let (behind, differ) =
                    (heads[usize::from(ours.0 < turns)], theirs.0 % 2 != ours.0 % 2);
                let is_owed = owed.iter().any(|source| {
                    self.made(behind, *source)
                        || self.snapshots[behind].line == self.snapshots[*source].line
                });
                let is_authors = [theirs, ours]
                    .iter()
                    .zip(heads)
                    .any(|(it, head)| it.0 % 2 == 0 && self.made(head, write));
                if is_authors && (turns % 2 == 1 || !owed.is_empty()) {
                    standing = ((turns + 1).next_multiple_of(2), Ids::new());
                } else if !is_authors && differ && is_owed {
                    standing = (turns + 1, Ids::new());
                }
            }
            united.writes.insert(write, standing);
        }
        united
    }

    /// The nearest common ancestors, merged.
    fn common(&self, heads: [&[usize]; 2]) -> Site {
        let past = |ids: &[usize]| {
            Ids::from_iter(ids.iter().flat_map(|id| &self.snapshots[*id].past).copied())
        };
        let all = &past(heads[0]) & &past(heads[1]);
        let older = Ids::from_iter(all.iter().flat_map(|id| &self.snapshots[*id].parents).copied());
        let nearest = Vec::from_iter(all.difference(&older).copied());
        let mut base = self.snapshots[nearest[0]].site.clone();
        for count in 1..nearest.len() {
            let (older, other) = (
                self.common([&nearest[count..=count], &nearest[..count]]),
                &self.snapshots[nearest[count]].site,
            );
            for thing in Site::things([other, &base]) {
                let cells = [&older, other, &base].map(|site| site.get(thing));
                let (mut cell, value, _) = self.merged(cells.each_ref(), None);
                match value {
                    Some(value) => cell.value = value,
                    None => cell.choose(&cells[2]),
                }
                cell.writes.extend(value.is_none().then(|| (GUESS, Default::default())));
                base.0.insert(thing, cell);
            }
        }
        base
    }

    /// The writes of a merge, its value unless that is a conflict, and whether the source has work.
    fn merged(
        &self,
        [base, source, target]: [&Cell; 3],
        heads: Option<[usize; 2]>,
    ) -> (Cell, Option<Option<u32>>, bool) {
        let mut cell = self.united([source, target], heads);
        let (theirs, ours, united) = (source.standing(), target.standing(), cell.standing());
        let is_base_right = base.standing() == &(&theirs & &ours) | &(&(&theirs | &ours) - &united);
        let is_contested =
            !theirs.is_disjoint(&target.undone()) || !ours.is_disjoint(&source.undone());
        let is_mixed = united != theirs && united != ours;
        if is_mixed && source.value == target.value {
            [source, target].iter().for_each(|side| cell.put_back(side));
        }
        let value = match () {
            () if source.value == target.value => Some(target.value),
            () if is_mixed && (is_contested || !is_base_right) => None,
            () if is_base_right => three_way([base, source, target].map(|it| it.value)),
            () => Some(if united == ours { target.value } else { source.value }),
        };
        (cell, value, is_base_right && source.value != base.value)
    }

    /// Gives `target` this site. The things in `conflicts` count as written.
    fn finish(
        &mut self,
        label: u32,
        run: Run,
        mut site: Site,
        more: Option<usize>,
        conflicts: BTreeSet<Thing>,
    ) -> Outcome {
        let line = self.lines.get_mut(&run.target).unwrap();
        let (before, values) = (std::mem::replace(&mut line.head, run.after), site.values());
        line.last_words.retain(|thing, _| line.values.get(thing) == values.get(thing));
        line.values = values;
        for thing in &conflicts {
            site.0.get_mut(thing).unwrap().writes.insert(run.after, Default::default());
        }
        let seen = run.merged.map(|id| self.snapshots[id].seen.clone());
        let snapshot = self.add(site, [before].into_iter().chain(more).collect());
        snapshot.seen.extend(seen.into_iter().flatten());
        (snapshot.is_choice, snapshot.written) = (true, conflicts.clone());
        self.runs.insert(label, run);
        Outcome { has_conflicts: !conflicts.is_empty(), is_recorded: true }
    }

    /// Holds a change that a merge makes unasked against rule 2.
    fn check(
        &self,
        thing: Thing,
        target: Branch,
        [whole, before]: [usize; 2],
    ) -> Result<(), String> {
        let Some(own) = self.lines[&target].last_words.get(&thing) else { return Ok(()) };
        let is_deletion = self.snapshots[before].site.get(thing).value.is_none();
        let writes_over = |id: &usize| {
            let later = &self.snapshots[*id];
            // Who chose against one deletion of a thing has chosen against any other.
            id != own
                && later.written.contains(&thing)
                && (later.seen.contains(own) || is_deletion && later.is_choice)
        };
        match self.snapshots[whole].seen.iter().any(writes_over) {
            true => Ok(()),
            false => Err(format!("rule 2: the target loses its last word on {thing}")),
        }
    }

    fn merge(
        &mut self,
        label: u32,
        [source, target]: [Branch; 2],
        (only, winner): (Option<Thing>, Winner),
        renames: bool,
    ) -> Result<Option<Outcome>, String> {
        let unchanged = self.clone();
        let heads = [source, target].map(|branch| self.capture(branch));
        let [theirs, ours] = heads.map(|id| self.snapshots[id].site.clone());
        let (base, mut site) = (self.common([&heads[..1], &heads[1..]]), ours.clone());
        let (mut conflicts, mut is_news) = (BTreeSet::new(), renames);
        for thing in only.map_or(Site::things([&theirs, &ours]), |thing| [thing].into()) {
            let cells = [&base, &theirs, &ours].map(|site| site.get(thing));
            let (mut cell, value, has_work) = self.merged(cells.each_ref(), Some(heads));
            // A part is taken only where the source's value simply follows the target's.
            if only.is_some()
                && (cell.standing() != cells[1].standing() || value == Some(cells[2].value))
            {
                *self = unchanged;
                return Ok(None);
            }
            if value.is_some_and(|value| value != cells[2].value) {
                self.check(thing, target, heads)?;
            }
            conflicts.extend(value.is_none().then_some(thing));
            match value {
                Some(value) => cell.value = value,
                None => cell.choose(&cells[if winner == Winner::Source { 1 } else { 2 }]),
            }
            is_news |= has_work || cell != cells[2] || value.is_none();
            site.0.insert(thing, cell);
        }
        if !is_news {
            *self = unchanged;
            return Ok(Some(Outcome::default()));
        }
        let run = Run { target, after: self.snapshots.len(), merged: Some(heads[0]) };
        Ok(Some(self.finish(label, run, site, only.is_none().then_some(heads[0]), conflicts)))
    }

    fn undo(&mut self, label: u32, run: &Run, winner: Winner) -> Outcome {
        let ids = [run.after, self.snapshots[run.after].parents[0], self.capture(run.target)];
        let [after, before, mut site] = ids.map(|id| self.snapshots[id].site.clone());
        let mut conflicts = BTreeSet::new();
        for (&thing, cell) in &mut site.0 {
            let (after, before, now) = (after.get(thing), before.get(thing), cell.value);
            let is_untouched = cell.standing() == after.standing();
            let turned = &before.standing() ^ &after.standing();
            let is_done = &cell.standing() & &turned == &before.standing() & &turned;
            let is_partly_back = !(&before.standing() & &turned).is_disjoint(&cell.standing());
            let value = match () {
                () if is_untouched || turned.is_empty() => {
                    three_way([after.value, before.value, now])
                }
                () if is_done || before.value == now => Some(now),
                () => (before.value == after.value && !is_partly_back).then_some(now),
            };
            conflicts.extend(value.is_none().then_some(thing));
            cell.value = value.unwrap_or(if winner == Winner::Source { before.value } else { now });
            for write in turned.iter().filter(|_| is_untouched || cell.value != now) {
                let (turns, owed) = cell.writes.get_mut(write).unwrap();
                if (*turns % 2 == 0) == after.standing().contains(write) {
                    (*turns, *owed) = (*turns + 1, run.merged.into_iter().collect());
                }
            }
        }
        let run = Run { target: run.target, after: self.snapshots.len(), merged: None };
        self.finish(label, run, site, None, conflicts)
    }

    fn fork(&mut self, branch: Branch, from: Branch) {
        let old = self.has(branch).then(|| self.capture(branch)).map(|id| self.snapshots[id].line);
        let (parent, head) = (self.capture(from), self.snapshots.len());
        let site = self.snapshots[parent].site.clone();
        self.lines
            .insert(branch, Line { head, values: site.values(), last_words: BTreeMap::new() });
        self.add(site, vec![parent]).line = old.unwrap_or(head);
        self.runs.retain(|_, run| run.target != branch);
    }

    /// `None` if the step does not apply, and an error if its result breaks a rule.
    pub fn take(&mut self, step: Step, renames: bool) -> Result<Option<Outcome>, String> {
        let has_thing = |branch, thing| {
            self.lines.get(&branch).is_some_and(|it| it.values.contains_key(&thing))
        };
        match step {
            Step::Add(branch, thing) if self.has(branch) => {
                self.lines.get_mut(&branch).unwrap().values.insert(thing, thing);
            }
            Step::Edit(branch, thing, value) if has_thing(branch, thing) => {
                self.lines.get_mut(&branch).unwrap().values.insert(thing, value);
            }
            Step::Delete(branch, thing) if has_thing(branch, thing) => {
                self.lines.get_mut(&branch).unwrap().values.remove(&thing);
            }
            Step::Merge { label, source, target, only, winner }
                if self.has(source) && self.has(target) =>
            {
                return self.merge(label, [source, target], (only, winner), renames);
            }
            Step::Undo { label, run, winner } if self.runs.contains_key(&run) => {
                let run = self.runs.remove(&run).unwrap();
                return Ok(Some(self.undo(label, &run, winner)));
            }
            Step::Fork(branch, from) if self.has(from) => self.fork(branch, from),
            Step::Drop(branch) if branch != MAIN && self.has(branch) => {
                self.lines.remove(&branch);
                self.runs.retain(|_, run| run.target != branch);
            }
            Step::Gc(is_total) => self.runs.retain(|_, _| !is_total),
            _ => return Ok(None),
        }
        Ok(Some(Outcome::default()))
    }
}
