//! The `history` module over sites that are maps from things to values.

use std::collections::{BTreeMap, BTreeSet};

use forkpress::history::{
    Ancestor, Ancestry, Base, Claimant, Claims, Digest, History, Id, Joined, Line, Renamings,
    Reversal, Sites, Spot, Tip, Undo, Vacated,
};
use forkpress::plan::{Name, Place, Side, Sides};
use forkpress::sqlite::Value;
use forkpress::{Error, Result};

use super::model::{MAIN, Outcome, Values};
use super::play::Player;
use super::steps::{BRANCHES, Branch, Step, Thing, Winner};

#[derive(Default)]
struct Store {
    states: BTreeMap<Id, Values>,
    claims: BTreeMap<Id, Claims>,
    undos: BTreeMap<Id, Undo>,
}

fn place(thing: Thing) -> Place {
    Place::Row(String::new(), vec![Value::Integer(thing.into())])
}

fn thing(place: &Place) -> Thing {
    let Some(Name::Id(_, id)) = place.thing() else { panic!("{place:?}") };
    id as Thing
}

fn put(values: &mut Values, thing: Thing, value: Option<&u32>) {
    values.remove(&thing);
    values.extend(value.map(|value| (thing, *value)));
}

/// The merged values, and the things that conflict.
fn merge(
    base: &Values,
    disputed: &[Place],
    sides: Sides<&Values>,
    winner: Winner,
) -> (Values, BTreeSet<Thing>) {
    let (mut result, mut conflicts) = (sides.target.clone(), BTreeSet::new());
    for &thing in sides.source.keys().chain(sides.target.keys()) {
        let [old, theirs, ours] = [base, sides.source, sides.target].map(|it| it.get(&thing));
        let conflict =
            theirs != ours && (disputed.contains(&place(thing)) || theirs != old && ours != old);
        conflicts.extend(conflict.then_some(thing));
        if if conflict { winner == Winner::Source } else { ours == old } {
            put(&mut result, thing, theirs);
        }
    }
    (result, conflicts)
}

impl Sites for Store {
    type State = Values;

    fn stored(&self, id: Id) -> Result<Ancestor<Values>> {
        let state =
            self.states.get(&id).ok_or_else(|| Error::internal(format!("gc dropped {id}")))?;
        Ok(Ancestor { state: state.clone(), skipped: Vec::new() })
    }

    fn claims(&self, id: Id) -> Result<Claims> {
        Ok(self.claims[&id].clone())
    }

    fn undo(&self, id: Id) -> Result<Option<Undo>> {
        Ok(self.undos.get(&id).cloned())
    }

    fn has(&self, _: &Values, name: &Name) -> Result<bool> {
        unreachable!("nothing is renamed here, but {name:?} was")
    }

    fn holders(&self, _: &Values, _: &Vacated) -> Result<Vec<Name>> {
        unreachable!("no ID is reused here")
    }

    fn join(&self, base: &Base<Values>, sides: Sides<&Values>) -> Result<Joined<Values>> {
        let (state, conflicts) = merge(&base.state, &base.disputed, sides, Winner::Target);
        let disputed = conflicts.into_iter().map(place).collect();
        Ok(Joined { state, disputed, names: BTreeMap::new(), vacated: Sides::default() })
    }

    fn rekey(&self, _: &Values, _: &mut [Place], _: &BTreeMap<Name, Name>) -> Result<()> {
        unreachable!("nothing is renamed here")
    }

    fn changes(&self, old: &Values, new: &Values) -> Result<Vec<Place>> {
        let things = old.keys().chain(new.keys()).filter(|it| old.get(it) != new.get(it));
        Ok(things.copied().map(place).collect())
    }

    fn digests(&self, state: &Values, places: &[&Place]) -> Result<Vec<Option<Digest>>> {
        Ok(places
            .iter()
            .map(|it| state.get(&thing(it)).map(|value| u128::from(*value).to_le_bytes()))
            .collect())
    }

    fn replay(
        &self,
        base: &mut Values,
        [from, to]: [&Values; 2],
        spots: &[Spot],
    ) -> Result<Vec<Place>> {
        let mut misfits = Vec::new();
        for thing in spots.iter().map(|spot| thing(&spot.base)) {
            let (own, old, new) = (base.get(&thing), from.get(&thing), to.get(&thing));
            match own == old || own == new || new.is_none() {
                true => put(base, thing, new),
                false => misfits.push(place(thing)),
            }
        }
        Ok(misfits)
    }
}

struct Run {
    target: Branch,
    ids: [Id; 2],
    source: Option<(Claimant, Id)>,
    settled: Vec<Place>,
}

pub struct Memory {
    history: History<Store>,
    edges: Vec<(Id, Id)>,
    /// Whether each snapshot is one of `main`.
    is_mains: Vec<bool>,
    /// With its head and its site.
    branches: BTreeMap<Branch, (Line, Id, Values)>,
    runs: BTreeMap<u32, Run>,
    /// The first snapshot that `gc` must keep for undos.
    recent: Id,
}

impl Default for Memory {
    fn default() -> Self {
        let sites = Store { states: [(0, Values::new())].into(), ..Store::default() };
        let (ancestry, renamings) = (Ancestry::new([]), Renamings::default());
        Self {
            history: History { sites, ancestry, renamings, claiming: BTreeSet::new() },
            edges: Vec::new(),
            is_mains: vec![true],
            branches: [(MAIN, (Line { name: "main".into(), born: 0 }, 0, Values::new()))].into(),
            runs: BTreeMap::new(),
            recent: 0,
        }
    }
}

impl Memory {
    fn add(&mut self, branch: Branch, state: Values, parents: &[Id]) -> Id {
        let id = self.is_mains.len() as Id;
        self.is_mains.push(branch == MAIN);
        self.edges.extend(parents.iter().map(|parent| (id, *parent)));
        self.history.ancestry = Ancestry::new(self.edges.iter().copied());
        self.history.sites.states.insert(id, state);
        id
    }

    /// Gives the branch a new head, with its site as it is.
    fn advance(&mut self, branch: Branch, more: Option<Id>) -> Id {
        let (_, head, state) = self.branches[&branch].clone();
        let id = self.add(branch, state, &Vec::from_iter([head].into_iter().chain(more)));
        self.branches.get_mut(&branch).unwrap().1 = id;
        id
    }

    fn tip(&self, branch: Branch) -> Result<Tip<Values>> {
        let (line, head, state) = self.branches[&branch].clone();
        self.history.tip(Some(line), head, state)
    }

    fn site(&mut self, branch: Branch) -> &mut Values {
        &mut self.branches.get_mut(&branch).unwrap().2
    }

    fn finish(
        &mut self,
        label: u32,
        target: Branch,
        source: Option<(Claimant, Id)>,
        (result, conflicts): (Values, BTreeSet<Thing>),
        claims: Claims,
    ) -> Outcome {
        let before = self.advance(target, None);
        *self.site(target) = result;
        let after = self.advance(target, source.as_ref().map(|it| it.1));
        self.history.claiming.insert(after);
        self.history.sites.claims.insert(after, claims);
        let settled = conflicts.iter().copied().map(place).collect();
        self.runs.insert(label, Run { target, ids: [before, after], source, settled });
        Outcome { has_conflicts: !conflicts.is_empty(), is_recorded: true }
    }

    fn merge(
        &mut self,
        label: u32,
        [source, target]: [Branch; 2],
        only: Option<Thing>,
        winner: Winner,
    ) -> Result<Outcome> {
        let (theirs, ours, history) = (self.tip(source)?, self.tip(target)?, &self.history);
        let mut meeting = history.meet(Sides { source: &theirs, target: &ours })?;
        let mut offered = theirs.state.clone();
        if let Some(thing) = only {
            offered = meeting.base.state.clone();
            put(&mut offered, thing, theirs.state.get(&thing));
            meeting.keep_claims_open();
        }
        let (base, sides) = (&meeting.base, Sides { source: &offered, target: &ours.state });
        let merged = merge(&base.state, &base.disputed, sides, winner);
        let claims = history.review(&meeting, &merged.0, (Side::Source, &BTreeMap::new()))?;
        let others = self.branches.iter().filter(|(branch, _)| **branch != source);
        let others = Vec::from_iter(others.map(|(_, other)| other.1));
        let heads = Sides { source: theirs.heads[0], target: ours.heads[0] };
        if offered == base.state
            && merged.1.is_empty()
            && claims == ours.claims
            && !history.has_retracted(heads, &others, |old, new| Ok(old != new))?
        {
            return Ok(Outcome::default());
        }
        let mut id = self.advance(source, None);
        if only.is_some() {
            id = self.add(source, offered, &meeting.base.ancestors);
            self.advance(source, Some(id));
        }
        let claimant =
            Claimant { line: theirs.line, snapshot: Some(id).filter(|_| source != MAIN) };
        Ok(self.finish(label, target, Some((claimant, id)), merged, claims))
    }

    fn undo(&mut self, label: u32, run: Run, winner: Winner) -> Result<Outcome> {
        let (now, [before, after]) = (self.tip(run.target)?, run.ids);
        let [old, new] = run.ids.map(|id| self.history.sites.stored(id));
        let merged =
            merge(&new?.state, &[], Sides { source: &old?.state, target: &now.state }, winner);
        let others = self.branches.iter().filter(|(branch, _)| **branch != run.target);
        let reversal = Reversal {
            before,
            after,
            source: run.source,
            settled: &run.settled,
            others: &Vec::from_iter(others.map(|(_, other)| (other.0.clone(), other.1))),
            is_mains: &|id| self.is_mains[id as usize],
            main: &self.branches[&MAIN].0,
        };
        let next = self.is_mains.len() as Id;
        let (undo, claims) =
            self.history.record_undo(&reversal, &now, &merged.0, [next, next + 1])?;
        self.history.sites.undos.insert(next + 1, undo);
        Ok(self.finish(label, run.target, None, merged, claims))
    }

    fn fork(&mut self, branch: Branch, from: Branch) {
        let old = self.branches.get(&branch).map(|it| it.0.clone());
        old.iter().for_each(|_| _ = self.advance(branch, None));
        let (parent, state) = (self.advance(from, None), self.site(from).clone());
        let head = self.add(branch, state.clone(), &[parent]);
        let line = old.unwrap_or(Line { name: BRANCHES[branch].into(), born: head });
        self.branches.insert(branch, (line, head, state));
    }

    fn gc(&mut self, is_total: bool) -> Result<()> {
        let next = self.is_mains.len() as Id;
        self.recent = if is_total { next } else { self.recent };
        let heads = Vec::from_iter(self.branches.values().map(|it| it.1));
        let needed = self.history.needed(&heads, &Vec::from_iter(self.recent..next))?;
        self.history.sites.states.retain(|id, _| needed.contains(id));
        self.history.sites.undos.retain(|_, undo| undo.snapshots().all(|id| needed.contains(&id)));
        Ok(())
    }
}

impl Player for Memory {
    const IS_BINARY: bool = false;

    fn take(&mut self, step: Step, _: &dyn Fn(Branch) -> bool) -> Result<Outcome, String> {
        let text = |error: Error| error.message;
        match step {
            Step::Add(branch, thing) => put(self.site(branch), thing, Some(&thing)),
            Step::Edit(branch, thing, value) => put(self.site(branch), thing, Some(&value)),
            Step::Delete(branch, thing) => put(self.site(branch), thing, None),
            Step::Merge { label, source, target, only, winner } => {
                return self.merge(label, [source, target], only, winner).map_err(text);
            }
            Step::Undo { label, run, winner } => {
                let run = self.runs.remove(&run).unwrap();
                return self.undo(label, run, winner).map_err(text);
            }
            Step::Fork(branch, from) => self.fork(branch, from),
            Step::Drop(branch) => drop(self.branches.remove(&branch)),
            Step::Gc(is_total) => self.gc(is_total).map_err(text)?,
        }
        Ok(Outcome::default())
    }

    fn values(&mut self, branch: Branch) -> Result<Values, String> {
        Ok(self.site(branch).clone())
    }
}
