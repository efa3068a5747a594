//! The `history` module over sites that are maps from things to values.

use std::collections::{BTreeMap, BTreeSet};

use forkpress::history::{
    Amendment, Ancestry, Base, Digest, Event, History, Id, Joined, Log, MAIN_LINE, Sites, Stored,
};
use forkpress::plan::{Alias, Name, Place, Sides};
use forkpress::sqlite::Value;
use forkpress::{Error, Result};

use super::model::{MAIN, Outcome, Values};
use super::play::Player;
use super::steps::{Branch, Step, Thing, Winner};

/// `gc` removes from the first two what [`History::needed`] lets it.
#[derive(Default)]
struct Store {
    states: BTreeMap<Id, Values>,
    logs: BTreeMap<Id, Log>,
    lines: BTreeMap<Id, i64>,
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

fn compare(old: &Values, new: &Values) -> Log {
    let things = old.keys().chain(new.keys()).filter(|it| old.get(it) != new.get(it));
    Log { written: things.copied().map(place).collect(), has_work: old != new, ..Log::default() }
}

/// The merged values, and the places that conflict.
fn merge(base: &Base<Values>, sides: Sides<&Values>, winner: Winner) -> (Values, Vec<Place>) {
    let (mut result, mut conflicts) = (sides.target.clone(), Vec::new());
    for &thing in BTreeSet::from_iter(sides.source.keys().chain(sides.target.keys())) {
        let [old, theirs, ours] =
            [&base.state, sides.source, sides.target].map(|it| it.get(&thing));
        let conflict = theirs != ours
            && (base.disputed.contains(&place(thing)) || theirs != old && ours != old);
        conflicts.extend(conflict.then(|| place(thing)));
        if if conflict { winner == Winner::Source } else { ours == old } {
            put(&mut result, thing, theirs);
        }
    }
    (result, conflicts)
}

impl Sites for &Store {
    type State = Values;

    fn stored(&self, id: Id) -> Result<Option<Stored<Values>>> {
        Ok(self.states.get(&id).map(|state| Stored { state: state.clone(), skipped: Vec::new() }))
    }

    fn log(&self, id: Id) -> Result<Log> {
        self.logs.get(&id).cloned().ok_or_else(|| Error::internal(format!("gc dropped log {id}")))
    }

    fn compare(&self, old: &Values, new: &Values) -> Result<Log> {
        Ok(compare(old, new))
    }

    fn lines(&self) -> Result<BTreeMap<Id, i64>> {
        Ok(self.lines.clone())
    }

    fn reuses_ids(&self, _: &Values) -> bool {
        false
    }

    fn has(&self, _: &Values, name: &Name) -> Result<bool> {
        unreachable!("nothing is renamed here, but {name:?} was")
    }

    fn digests(&self, state: &Values, places: &[Place]) -> Result<Vec<Option<Digest>>> {
        let digest = |place| state.get(&thing(place)).map(|value| u128::from(*value).to_le_bytes());
        Ok(places.iter().map(digest).collect())
    }

    fn join(&self, base: &Base<Values>, sides: Sides<&Values>) -> Result<Joined<Values>> {
        let (state, disputed) = merge(base, sides, Winner::Target);
        Ok(Joined { state, disputed, aliases: Vec::new() })
    }

    fn rename(&self, _: &Values, _: &Values, _: &[Alias]) -> Result<Values> {
        unreachable!("nothing is renamed here")
    }

    fn rename_places(&self, _: &Values, _: &mut [Place], _: &BTreeMap<Name, Name>) -> Result<()> {
        unreachable!("nothing is renamed here")
    }

    fn amend(&self, base: &mut Values, amendments: Vec<Amendment<Values>>) -> Result<Vec<Place>> {
        let mut misfits = Vec::new();
        for Amendment { from, to, places } in amendments {
            for thing in places.iter().map(thing) {
                match from.as_ref().is_none_or(|from| from.get(&thing) == base.get(&thing)) {
                    true => put(base, thing, to.get(&thing)),
                    false => misfits.push(place(thing)),
                }
            }
        }
        Ok(misfits)
    }
}

pub struct Memory {
    store: Store,
    edges: Vec<(Id, Id)>,
    /// For each undo and partial merge, its source and the result that it takes back.
    events: BTreeMap<Id, (Id, Option<Id>)>,
    /// With its head and its site.
    branches: BTreeMap<Branch, (Id, Values)>,
    /// With its target, and the snapshots before and after it.
    runs: BTreeMap<u32, (Branch, [Id; 2])>,
    /// The first snapshot that `gc` must keep for undos.
    recent: Id,
}

impl Default for Memory {
    fn default() -> Self {
        let (states, lines) = ([(0, Values::new())].into(), [(0, MAIN_LINE)].into());
        let (store, branches) =
            (Store { states, lines, ..Store::default() }, [(MAIN, (0, Values::new()))].into());
        let (edges, events, runs, recent) = Default::default();
        Self { store, edges, events, branches, runs, recent }
    }
}

impl Memory {
    fn history(&self) -> History<&Store> {
        let mut ancestry = Ancestry::default();
        self.edges.iter().for_each(|(child, parent)| ancestry.add(*child, *parent));
        let event = |&(source, undoes)| Event { source: Some(source), undoes, renaming: None };
        History::new(
            &self.store,
            ancestry,
            self.events.iter().map(|(id, it)| (*id, event(it))).collect(),
        )
    }

    /// Gives the branch a new head, with its site as it is.
    fn advance(&mut self, branch: Branch, more: Option<Id>) -> Id {
        let (store, (head, state)) = (&mut self.store, self.branches.get_mut(&branch).unwrap());
        let id = store.lines.len() as Id;
        self.edges.extend([*head].into_iter().chain(more).map(|parent| (id, parent)));
        store.logs.insert(id, compare(&store.states[head], state));
        store.lines.insert(id, store.lines[head]);
        store.states.insert(id, state.clone());
        *head = id;
        id
    }

    fn site(&mut self, branch: Branch) -> &mut Values {
        &mut self.branches.get_mut(&branch).unwrap().1
    }

    /// Returns the outcome, and the result's snapshot.
    fn finish(
        &mut self,
        label: u32,
        target: Branch,
        parent: Option<Id>,
        (result, conflicts): (Values, Vec<Place>),
    ) -> (Outcome, Id) {
        let (before, has_conflicts) = (self.advance(target, None), !conflicts.is_empty());
        *self.site(target) = result;
        let after = self.advance(target, parent);
        self.store.logs.get_mut(&after).unwrap().settled = conflicts;
        self.runs.insert(label, (target, [before, after]));
        (Outcome { has_conflicts, is_recorded: true }, after)
    }

    fn merge(
        &mut self,
        label: u32,
        branches: Sides<Branch>,
        only: Option<Thing>,
        winner: Winner,
    ) -> Result<Outcome> {
        let (mut history, sides) = (self.history(), branches.map(|it| &self.branches[&it]));
        let tips = sides.map(|(head, state)| history.tip(*head, state.clone()));
        let (mut base, mut offered) = (history.base(tips)?, sides.source.1.clone());
        if let Some(thing) = only {
            offered = base.state.clone();
            put(&mut offered, thing, sides.source.1.get(&thing));
            base.disputed.retain(|it| *it == place(thing));
        }
        let merged = merge(&base, Sides { source: &offered, target: &sides.target.1 }, winner);
        if offered == base.state && merged.1.is_empty() && !history.brings_news(tips)? {
            return Ok(Outcome::default());
        }
        let whole = self.advance(branches.source, None);
        let (outcome, id) =
            self.finish(label, branches.target, only.is_none().then_some(whole), merged);
        self.events.extend(only.map(|_| (id, (whole, None))));
        self.store.logs.get_mut(&id).unwrap().shipped.extend(only.map(place));
        Ok(outcome)
    }

    fn undo(&mut self, label: u32, run: u32, winner: Winner) -> Result<Outcome> {
        let (target, [before, after]) = self.runs[&run];
        let (mut history, (head, state)) = (self.history(), &self.branches[&target]);
        let now = history.tip(*head, state.clone());
        let sides = Sides { source: &self.store.states[&before], target: state };
        let merged = merge(&history.base_of_undo(after, now)?, sides, winner);
        let (outcome, id) = self.finish(label, target, None, merged);
        self.events.insert(id, (before, Some(after)));
        Ok(outcome)
    }

    fn fork(&mut self, branch: Branch, from: Branch) {
        let old = self.branches.contains_key(&branch).then(|| self.advance(branch, None));
        self.advance(from, None);
        self.branches.insert(branch, self.branches[&from].clone());
        let head = self.advance(branch, None);
        self.store.lines.insert(head, old.map_or(head, |id| self.store.lines[&id]));
    }

    fn gc(&mut self, is_total: bool) {
        let next = self.store.lines.len() as Id;
        self.recent = if is_total { next } else { self.recent };
        let heads = Vec::from_iter(self.branches.values().map(|it| it.0));
        let [states, logs] = self.history().needed(&heads, &Vec::from_iter(self.recent..next));
        self.store.states.retain(|id, _| states.contains(id));
        self.store.logs.retain(|id, _| logs.contains(id));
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
                return self.merge(label, Sides { source, target }, only, winner).map_err(text);
            }
            Step::Undo { label, run, winner } => {
                return self.undo(label, run, winner).map_err(text);
            }
            Step::Fork(branch, from) => self.fork(branch, from),
            Step::Drop(branch) => drop(self.branches.remove(&branch)),
            Step::Gc(is_total) => self.gc(is_total),
        }
        Ok(Outcome::default())
    }

    fn values(&mut self, branch: Branch) -> Result<Values, String> {
        Ok(self.site(branch).clone())
    }
}
