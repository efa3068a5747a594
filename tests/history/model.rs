//! What each step must do, exactly. The model knows each thing by what it is, and never forgets
//! a snapshot, so it needs no IDs, no names and no `gc`.
//!
//! It also holds its own results against the rules of `docs/history.md`, by who wrote what.

use std::collections::{BTreeMap, BTreeSet};

use super::steps::{Branch, Step, Thing, Winner};

pub type Values = BTreeMap<Thing, u32>;
pub const MAIN: Branch = 0;

/// A set of snapshots.
type Past = BTreeSet<usize>;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
struct Claimant {
    /// The first snapshot of its branch.
    born: usize,
    /// A branch that forks after this snapshot keeps the work too.
    snapshot: Option<usize>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
struct Claim {
    undo: usize,
    claimant: Claimant,
    /// The value before the undo, and after it.
    work: Option<u32>,
    undone: Option<u32>,
    /// The value in the undone merge's source, and in its base.
    met: Option<[Option<u32>; 2]>,
    was_conflict: bool,
}

#[derive(Clone, Debug, Default, PartialEq)]
struct Cell {
    value: Option<u32>,
    is_disputed: bool,
    claims: BTreeSet<Claim>,
    /// The undos that removed the thing, if another version of it has been here since.
    doubts: BTreeSet<usize>,
    /// During a merge, the undos about whose claims its three states disagree.
    disagreed: BTreeSet<usize>,
}

#[derive(Clone, Default)]
struct Site(BTreeMap<Thing, Cell>);

impl Site {
    fn value(&self, thing: Thing) -> Option<u32> {
        self.0.get(&thing)?.value
    }

    fn get(&self, thing: Thing) -> Cell {
        self.0.get(&thing).cloned().unwrap_or_default()
    }

    fn cell(&mut self, thing: Thing) -> &mut Cell {
        self.0.entry(thing).or_default()
    }

    fn values(&self) -> Values {
        self.0.iter().filter_map(|(thing, cell)| Some((*thing, cell.value?))).collect()
    }

    fn claims(&self) -> impl Iterator<Item = (Thing, &BTreeSet<Claim>, &BTreeSet<usize>)> {
        let all = self.0.iter().map(|(thing, cell)| (*thing, &cell.claims, &cell.doubts));
        all.filter(|(_, claims, doubts)| claims.len() + doubts.len() > 0)
    }
}

struct Snapshot {
    site: Site,
    parents: Vec<usize>,
    past: Past,
    /// Also the past of each branch that it has a part of.
    seen: Past,
    is_mains: bool,
    is_choice: bool,
    /// What a person wrote here, or decided in a conflict.
    written: BTreeSet<Thing>,
}

#[derive(Clone)]
struct Line {
    born: usize,
    head: usize,
    site: Site,
    /// For each thing that holds the branch's own latest write, the snapshot that first had it.
    last_words: BTreeMap<Thing, usize>,
}

#[derive(Clone)]
struct Run {
    target: Branch,
    before: usize,
    after: usize,
    /// The source, if it is a merge.
    source: Option<(Claimant, usize)>,
    settled: BTreeSet<Thing>,
}

/// What a step comes to, besides the values that it leaves.
#[derive(Debug, Default, PartialEq)]
pub struct Outcome {
    pub has_conflicts: bool,
    pub is_recorded: bool,
}

pub struct Model {
    snapshots: Vec<Snapshot>,
    lines: BTreeMap<Branch, Line>,
    runs: BTreeMap<u32, Run>,
    /// Each part that was shipped, and the snapshot that it was taken from.
    parts: Vec<(usize, usize)>,
}

/// The value that a three-way merge gives, or `None` for a conflict.
fn three_way(base: &Cell, source: Option<u32>, target: Option<u32>) -> Option<Option<u32>> {
    match () {
        () if source == target => Some(target),
        () if base.is_disputed => None,
        () if source == base.value => Some(target),
        () => (target == base.value).then_some(source),
    }
}

/// Makes a change in a base, and says whether it fits.
fn replay(base: &mut Cell, [from, to]: [Option<u32>; 2]) -> bool {
    let fits = base.value == from || base.value == to || to.is_none();
    base.value = if fits { to } else { base.value };
    fits
}

/// Corrects the base of one thing, and gives it the claims that the merge leaves open.
fn weigh(base: &mut Cell, sides: [&Cell; 2], keeps: [&dyn Fn(Claimant) -> bool; 2]) {
    let has = |cell: &Cell, undo| cell.claims.iter().any(|claim| claim.undo == undo);
    for claim in base.claims.iter().rev() {
        let is_answered = !sides.iter().any(|side| has(side, claim.undo));
        if is_answered && !claim.was_conflict && claim.work.is_some() && base.value == claim.undone
        {
            base.value = claim.work;
        }
    }
    let (plain, is_equal) = (base.clone(), sides[0].value == sides[1].value);
    base.join_claims(sides);
    let mut corrections = BTreeMap::new();
    for (own, other, keeps) in [(sides[0], sides[1], keeps[1]), (sides[1], sides[0], keeps[0])] {
        let is_undone_too = other.claims.difference(&own.claims).any(|it| it.undone == other.value);
        let has_acted = other.value != plain.value || !plain.claims.is_subset(&other.claims);
        let is_rewritten = is_equal && has_acted && !is_undone_too;
        let new = &(&own.claims - &other.claims) - &plain.claims;
        for claim in own.claims.difference(&other.claims) {
            let is_kept = new.iter().any(|it| it.undo == claim.undo && keeps(it.claimant));
            let had_work = plain.value == claim.work;
            let is_closed = match () {
                () if !new.contains(claim) => !is_undone_too,
                () if is_equal => is_rewritten && had_work,
                () => keeps(claim.claimant) || is_kept && had_work,
            };
            base.claims.retain(|it| it != claim || !is_closed);
            base.doubts.extend((is_rewritten && new.contains(claim)).then_some(claim.undo));
            if is_kept && own.value != plain.value {
                corrections
                    .insert(claim.undo, (claim, is_undone_too || own.doubts.contains(&claim.undo)));
            }
        }
        base.is_disputed |=
            own.value.or(plain.value).is_none() && !own.doubts.is_subset(&other.doubts);
    }
    for (claim, is_in_doubt) in corrections.into_values() {
        base.is_disputed |= match claim.met {
            _ if is_in_doubt => true,
            Some([_, old]) if claim.was_conflict => !replay(base, [base.value, old]),
            met => {
                !replay(base, [claim.work, claim.undone]) && !met.is_some_and(|it| replay(base, it))
            }
        };
    }
}

impl Cell {
    /// Makes a base's claims those of both sides.
    fn join_claims(&mut self, [a, b]: [&Self; 2]) {
        let disagreed = &(&a.claims ^ &b.claims) | &(&a.claims ^ &self.claims);
        self.disagreed =
            &disagreed.iter().map(|claim| claim.undo).collect() | &(&a.doubts ^ &b.doubts);
        (self.claims, self.doubts) = (&a.claims | &b.claims, &a.doubts | &b.doubts);
    }

    /// Closes the claims whose work is back.
    fn review(&mut self) {
        let undos = std::mem::take(&mut self.disagreed);
        self.claims.retain(|it| {
            !undos.contains(&it.undo) || it.work != self.value || it.work == it.undone
        });
        let is_back =
            |it: &&Claim| undos.contains(&it.undo) && it.undone.is_none() && self.value.is_some();
        self.doubts.extend(self.claims.iter().filter(is_back).map(|claim| claim.undo));
    }
}

impl Model {
    pub fn new() -> Self {
        let mut model = Self {
            snapshots: vec![],
            lines: BTreeMap::new(),
            runs: BTreeMap::new(),
            parts: vec![],
        };
        model.add(MAIN, Site::default(), vec![]);
        let line = Line { born: 0, head: 0, site: Site::default(), last_words: BTreeMap::new() };
        model.lines.insert(MAIN, line);
        model
    }

    pub fn branches(&self) -> BTreeMap<Branch, Values> {
        self.lines.iter().map(|(branch, line)| (*branch, line.site.values())).collect()
    }

    pub fn has(&self, branch: Branch) -> bool {
        self.lines.contains_key(&branch)
    }

    fn add(&mut self, branch: Branch, site: Site, parents: Vec<usize>) -> usize {
        let id = self.snapshots.len();
        let past = &self.past(&parents) | &Past::from([id]);
        let is_mains = branch == MAIN;
        let seen =
            parents.iter().flat_map(|it| &self.snapshots[*it].seen).copied().chain([id]).collect();
        self.snapshots.push(Snapshot {
            site,
            parents,
            past,
            seen,
            is_mains,
            is_choice: false,
            written: BTreeSet::new(),
        });
        id
    }

    fn past(&self, ids: &[usize]) -> Past {
        ids.iter().flat_map(|id| &self.snapshots[*id].past).copied().collect()
    }

    fn own_line(&self, id: usize) -> impl Iterator<Item = usize> {
        std::iter::successors(Some(id), |id| self.snapshots[*id].parents.first().copied())
    }

    fn nearest(&self, a: &[usize], b: &[usize]) -> Vec<usize> {
        let common = &self.past(a) & &self.past(b);
        let older: Past =
            common.iter().flat_map(|id| &self.snapshots[*id].parents).copied().collect();
        common.difference(&older).copied().collect()
    }

    fn changed(old: &Site, new: &Site) -> BTreeSet<Thing> {
        let things = old.0.keys().chain(new.0.keys()).copied();
        things.filter(|thing| old.value(*thing) != new.value(*thing)).collect()
    }

    fn capture(&mut self, branch: Branch) -> usize {
        let Line { head, site, .. } = self.lines[&branch].clone();
        let written = Self::changed(&self.snapshots[head].site, &site);
        let id = self.add(branch, site, vec![head]);
        let line = self.lines.get_mut(&branch).unwrap();
        line.last_words.extend(written.iter().map(|thing| (*thing, id)));
        (line.head, self.snapshots[id].written) = (id, written);
        id
    }

    fn keeps(&self, line: Option<&Line>, claimant: Claimant) -> bool {
        let is_fork =
            |line: &Line| self.own_line(line.head).any(|id| Some(id) == claimant.snapshot);
        line.is_some_and(|line| line.born == claimant.born || is_fork(line))
    }

    /// The nearest common ancestors, merged.
    fn common(&self, heads: [&[usize]; 2]) -> Site {
        let nearest = self.nearest(heads[0], heads[1]);
        let mut base = self.snapshots[nearest[0]].site.clone();
        for count in 1..nearest.len() {
            let other = &self.snapshots[nearest[count]].site;
            let heads = [&nearest[count..=count], &nearest[..count]];
            for (thing, common) in self.base(heads, [other, &base], [None; 2]).0 {
                let cell = base.cell(thing);
                let merged = three_way(&common, other.value(thing), cell.value);
                cell.is_disputed |= merged.is_none();
                cell.value = merged.unwrap_or(cell.value);
                (cell.claims, cell.doubts, cell.disagreed) =
                    (common.claims, common.doubts, common.disagreed);
                cell.review();
            }
        }
        base
    }

    /// The base of two sites, whose cells hold the claims that stay open in their merge.
    fn base(&self, heads: [&[usize]; 2], sites: [&Site; 2], lines: [Option<&Line>; 2]) -> Site {
        let (mut base, pasts) = (self.common(heads), heads.map(|ids| self.past(ids)));
        // What one side got in a part is common, if the other got it from the same origin.
        for &(part, whole) in &self.parts {
            let has =
                |side: &usize| pasts[*side].contains(&part) && !pasts[1 - side].contains(&part);
            let Some(side) = (0..2).find(has) else { continue };
            let wider = self.common([&[heads[side], &[whole]].concat(), heads[1 - side]]);
            for thing in self.snapshots[part].site.values().into_keys() {
                base.cell(thing).value = base.value(thing).or(wider.value(thing));
            }
        }
        let things = sites.into_iter().chain([&base]).flat_map(|site| site.0.keys().copied());
        for thing in things.collect::<BTreeSet<_>>() {
            let [source, target] = sites.map(|site| site.get(thing));
            let keeps = lines.map(|line| move |claimant| self.keeps(line, claimant));
            let cell = base.cell(thing);
            weigh(cell, [&source, &target], [&keeps[0], &keeps[1]]);
        }
        base
    }

    fn stored_base(&self, source: usize, target: usize) -> Site {
        let sites = [source, target].map(|id| &self.snapshots[id].site);
        self.base([&[source], &[target]], sites, [None; 2])
    }

    /// The merged site, with the claims of `base`, and the things that conflict.
    fn merged(
        base: &Site,
        source: &Site,
        target: &Site,
        winner: Winner,
    ) -> (Site, BTreeSet<Thing>) {
        let (mut result, mut conflicts) = (base.clone(), BTreeSet::new());
        for &thing in source.0.keys().chain(target.0.keys()) {
            result.cell(thing);
        }
        for (&thing, cell) in &mut result.0 {
            let (theirs, ours) = (source.value(thing), target.value(thing));
            cell.value = three_way(cell, theirs, ours).unwrap_or_else(|| {
                conflicts.insert(thing);
                if winner == Winner::Source { theirs } else { ours }
            });
            cell.is_disputed = false;
        }
        (result, conflicts)
    }

    /// Whether the source has taken back work that a third branch could still bring to the target.
    fn has_retracted(&self, source: Branch, target: usize) -> bool {
        let others = self.lines.iter().filter(|(branch, _)| **branch != source);
        let shared =
            others.flat_map(|(_, it)| self.nearest(&[self.lines[&source].head], &[it.head]));
        shared
            .filter(|id| !self.snapshots[target].past.contains(id))
            .any(|id| self.stored_base(id, target).values() != self.snapshots[id].site.values())
    }

    fn finish(&mut self, label: u32, mut run: Run, site: Site, parents: Vec<usize>) {
        run.after = self.add(run.target, site.clone(), parents);
        self.snapshots[run.after].is_choice = true;
        self.snapshots[run.after].written.clone_from(&run.settled);
        let line = self.lines.get_mut(&run.target).unwrap();
        line.last_words.retain(|thing, _| line.site.value(*thing) == site.value(*thing));
        (line.head, line.site) = (run.after, site);
        self.runs.insert(label, run);
    }

    fn merge(
        &mut self,
        label: u32,
        [source, target]: [Branch; 2],
        only: Option<Thing>,
        winner: Winner,
        renames: bool,
    ) -> Result<Option<Outcome>, String> {
        let (theirs, ours) = (self.lines[&source].clone(), self.lines[&target].clone());
        let (heads, lines) = ([&[theirs.head][..], &[ours.head]], [Some(&theirs), Some(&ours)]);
        let nearest = self.nearest(heads[0], heads[1]);
        let (mut base, mut offered) =
            (self.base(heads, [&theirs.site, &ours.site], lines), theirs.site.clone());
        if let Some(only) = only {
            if theirs.site.value(only) == base.value(only)
                || base.0.values().any(|it| it.is_disputed)
            {
                return Ok(None);
            }
            offered = self.snapshots[nearest[0]].site.clone();
            for (&thing, cell) in &mut base.0 {
                offered.cell(thing).value =
                    if thing == only { theirs.site.value(only) } else { cell.value };
                cell.claims = &theirs.site.get(thing).claims | &ours.site.get(thing).claims;
            }
        }
        let (mut site, conflicts) = Self::merged(&base, &offered, &ours.site, winner);
        site.0.values_mut().for_each(Cell::review);
        if offered.values() == base.values()
            && conflicts.is_empty()
            && !renames
            && site.claims().eq(ours.site.claims())
            && !self.has_retracted(source, ours.head)
        {
            return Ok(Some(Outcome::default()));
        }
        let whole = self.capture(source);
        let mut merged = whole;
        if only.is_some() {
            merged = self.add(source, offered, nearest);
            self.parts.push((merged, whole));
            let seen = self.snapshots[whole].seen.clone();
            self.snapshots[merged].seen.extend(seen);
            let head = self.add(source, theirs.site.clone(), vec![whole, merged]);
            self.lines.get_mut(&source).unwrap().head = head;
        }
        let before = self.capture(target);
        for thing in Self::changed(&ours.site, &site).difference(&conflicts) {
            let Some(own) = self.lines[&target].last_words.get(thing) else { continue };
            let writes_over = |id: &usize| {
                let later = &self.snapshots[*id];
                // One deletion is like another, so what was done knowing any was done knowing this one.
                let is_alike = ours.site.value(*thing).is_none()
                    && (later.is_choice || later.site.value(*thing).is_none());
                id != own && later.written.contains(thing) && (later.seen.contains(own) || is_alike)
            };
            if !self.snapshots[whole].seen.iter().any(writes_over) {
                return Err(format!("rule 2: the target loses its last word on {thing}"));
            }
        }
        let snapshot = Some(merged).filter(|_| source != MAIN);
        let source = Some((Claimant { born: theirs.born, snapshot }, merged));
        let run = Run { target, before, after: 0, source, settled: conflicts.clone() };
        self.finish(label, run, site, vec![before, merged]);
        Ok(Some(Outcome { has_conflicts: !conflicts.is_empty(), is_recorded: true }))
    }

    fn undo(&mut self, label: u32, run: &Run, winner: Winner) -> Outcome {
        let now = self.capture(run.target);
        let [before, after, current] =
            [run.before, run.after, now].map(|id| self.snapshots[id].site.clone());
        let (mut site, conflicts) = Self::merged(&after, &before, &current, winner);
        let mut contributors = Vec::new();
        for line in self.lines.values().filter(|line| line.born != self.lines[&run.target].born) {
            let is_handed_on = |id: &usize| {
                self.snapshots[now].seen.contains(id)
                    && !self.snapshots[*id].past.contains(&run.after)
            };
            let last = self.own_line(line.head).find(is_handed_on).unwrap();
            let is_mains = self.snapshots[last].is_mains;
            if !is_mains || line.born == 0 {
                let things =
                    Self::changed(&self.stored_base(last, run.before), &self.snapshots[last].site);
                contributors.push((
                    Claimant { born: line.born, snapshot: Some(last).filter(|_| !is_mains) },
                    things,
                ));
            }
        }
        let asked = run
            .source
            .map(|(_, id)| [self.snapshots[id].site.clone(), self.stored_base(id, run.before)]);
        for (&thing, cell) in &mut site.0 {
            let (work, undone) = (current.value(thing), cell.value);
            let was_conflict =
                asked.is_some() && run.settled.contains(&thing) && work == after.value(thing);
            let met = asked.as_ref().map(|sites| sites.each_ref().map(|site| site.value(thing)));
            let own = current.get(thing);
            cell.join_claims([&before.get(thing), &own]);
            (cell.claims, cell.doubts) = (own.claims, own.doubts);
            cell.review();
            if work == undone && !was_conflict {
                continue;
            }
            let moved = &before.get(thing).claims - &after.get(thing).claims;
            let claimants = contributors.iter().filter(|(_, things)| things.contains(&thing));
            let claimants = (claimants.map(|(claimant, _)| *claimant))
                .chain(moved.iter().map(|claim| claim.claimant))
                .chain(run.source.map(|(claimant, _)| claimant));
            let claim =
                |claimant| Claim { undo: now + 1, claimant, work, undone, met, was_conflict };
            cell.claims.extend(claimants.map(claim));
        }
        let run = Run { before: now, source: None, settled: conflicts.clone(), ..run.clone() };
        self.finish(label, run, site, vec![now]);
        Outcome { has_conflicts: !conflicts.is_empty(), is_recorded: true }
    }

    fn fork(&mut self, branch: Branch, from: Branch) {
        if self.has(branch) {
            self.capture(branch);
        }
        let (parent, site) = (self.capture(from), self.lines[&from].site.clone());
        let head = self.add(branch, site.clone(), vec![parent]);
        let born = self.lines.get(&branch).map_or(head, |line| line.born);
        self.lines.insert(branch, Line { born, head, site, last_words: BTreeMap::new() });
        self.runs.retain(|_, run| run.target != branch);
    }

    /// `None` if the step does not apply, and an error if its result breaks a rule.
    pub fn take(&mut self, step: Step, renames: bool) -> Result<Option<Outcome>, String> {
        let has_thing =
            |branch, thing| self.lines.get(&branch).and_then(|it| it.site.value(thing)).is_some();
        let write = |lines: &mut BTreeMap<Branch, Line>, branch, thing, value| {
            lines.get_mut(&branch).unwrap().site.cell(thing).value = value;
        };
        match step {
            Step::Add(branch, thing) if self.has(branch) => {
                write(&mut self.lines, branch, thing, Some(thing))
            }
            Step::Edit(branch, thing, value) if has_thing(branch, thing) => {
                write(&mut self.lines, branch, thing, Some(value))
            }
            Step::Delete(branch, thing) if has_thing(branch, thing) => {
                write(&mut self.lines, branch, thing, None)
            }
            Step::Merge { label, source, target, only, winner }
                if self.has(source) && self.has(target) =>
            {
                return self.merge(label, [source, target], only, winner, renames);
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
