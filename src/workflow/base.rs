//! Connects [`crate::history`] to a project's snapshots and to the merge.

use std::collections::BTreeMap;

use super::capture::{Capture, stored_state};
use crate::history::{
    self, Ancestor, Claims, Digest, Id, Joined, Meeting, Sites, Spot, Tip, Undo, Vacated,
};
use crate::merge::{self, Mode, Outcome, Request, Setting, State, places};
use crate::plan::{Alias, Choice, Conflict, Name, Place, Side, Sides};
use crate::project::{Branch, Project};
use crate::{Code, Error, Result};

pub type Base = history::Base<State>;
pub type History<'a> = history::History<Stored<'a>>;

#[derive(Clone, Copy)]
pub struct Stored<'a> {
    pub project: &'a Project,
    pub setting: Setting<'a>,
}

impl Sites for Stored<'_> {
    type State = State;

    fn stored(&self, id: Id) -> Result<Ancestor<State>> {
        let skipped = self.project.metadata()?.snapshot(id)?.skipped;
        Ok(Ancestor { state: stored_state(self.project, id)?, skipped })
    }

    fn claims(&self, id: Id) -> Result<Claims> {
        self.project.metadata()?.claims(id)
    }

    fn undo(&self, id: Id) -> Result<Option<Undo>> {
        self.project.metadata()?.undo(id)
    }

    fn has(&self, state: &State, name: &Name) -> Result<bool> {
        merge::has_thing(self.setting, state, name)
    }

    fn holders(&self, State { database, .. }: &State, vacated: &Vacated) -> Result<Vec<Name>> {
        let mut found = Vec::new();
        for (name, (first, last)) in vacated.ranges() {
            if let Some(table) = database.schema.table(name).filter(|table| table.keyed_by_rowid) {
                let ids = database.ids(table, first..=last)?;
                found.extend(ids.into_iter().map(|id| Name::Id(name.into(), id)));
            }
        }
        Ok(found)
    }

    fn join(&self, base: &Base, sides: Sides<&State>) -> Result<Joined<State>> {
        // Two things that only share a name are both ancestors of what the sides have.
        let choose = &|conflict: &Conflict| {
            Some(if conflict.both.is_empty() { Choice::Side(Side::Target) } else { Choice::Both })
        };
        let outcome =
            Request { choose, ..Request::on(self.setting, Mode::Ancestors, base, sides) }.run()?;
        if let Some(Conflict { subject, reason, .. }) = outcome.conflicts.first() {
            let message = format!("the branches' ancestors cannot be merged: {subject}: {reason}");
            return Err(Error::failed(Code::NoBase, message)
                .hint("reset one branch from the other, with `forkpress branch reset`"));
        }
        let guessed = outcome.settled.into_iter().filter(|(_, choice)| *choice != Choice::Both);
        let [source, target] = outcome.vacated;
        Ok(Joined {
            state: outcome.result,
            disputed: guessed.flat_map(|(conflict, _)| conflict.places).collect(),
            names: Alias::by_name(&outcome.aliases),
            vacated: Sides { source, target },
        })
    }

    fn rekey(&self, state: &State, rows: &mut [Place], names: &BTreeMap<Name, Name>) -> Result<()> {
        places::rekey(self.setting, state, rows, names)
    }

    fn changes(&self, old: &State, new: &State) -> Result<Vec<Place>> {
        places::differences(self.setting, old, new)
    }

    fn digests(&self, state: &State, places: &[&Place]) -> Result<Vec<Option<Digest>>> {
        if places.is_empty() {
            Ok(Vec::new())
        } else {
            places::digests(self.setting, state, places)
        }
    }

    fn replay(&self, base: &mut State, change: [&State; 2], spots: &[Spot]) -> Result<Vec<Place>> {
        places::replay(self.setting, base, change, spots)
    }
}

impl<'a> History<'a> {
    pub fn load(project: &'a Project, setting: Setting<'a>) -> Result<Self> {
        let metadata = project.metadata()?;
        let mut history = Self {
            sites: Stored { project, setting },
            ancestry: metadata.ancestry()?,
            renamings: metadata.renamings()?,
            claiming: metadata.claiming()?,
        };
        super::adopt::old_undos(&mut history, metadata)?;
        Ok(history)
    }

    pub fn tip_of(&self, branch: &Branch, state: &State) -> Result<Tip<State>> {
        self.tip(Some(branch.line()), branch.head, state.clone())
    }

    /// The meeting of two branches whose sites are in these states.
    pub fn between(
        &self,
        source: (&Branch, &State),
        target: (&Branch, &State),
    ) -> Result<Meeting<State>> {
        let (source, target) = (self.tip_of(source.0, source.1)?, self.tip_of(target.0, target.1)?);
        self.meet(Sides { source: &source, target: &target })
    }

    /// The claims of a merge's result, unless they are those that the target has.
    pub fn new_claims(
        &self,
        meeting: &Meeting<State>,
        outcome: &Outcome,
        target: Id,
    ) -> Result<Option<Claims>> {
        let names = (outcome.yielder, &Alias::by_name(&outcome.aliases));
        let claims = self.review(meeting, &outcome.result, names)?;
        Ok((claims != self.claims(target)?).then_some(claims))
    }

    fn has_work(&self, old: &State, new: &State) -> Result<bool> {
        Ok(merge::changes(self.sites.setting, old, new)?.has_work)
    }

    fn others(&self, name: &str) -> Result<Vec<Branch>> {
        let mut branches = self.sites.project.metadata()?.branches()?;
        branches.retain(|other| other.name != name);
        Ok(branches)
    }

    /// Whether a merge that changes nothing must be recorded all the same.
    pub fn must_record(&self, base: &Base, source: &Branch, target: &Branch) -> Result<bool> {
        let others = Vec::from_iter(self.others(&source.name)?.iter().map(|other| other.head));
        let heads = Sides { source: source.head, target: target.head };
        Ok(!base.skipped.is_empty()
            || self.has_retracted(heads, &others, |old, new| self.has_work(old, new))?)
    }

    /// Fails if the branch has work that no other branch has, or that an undo took from them.
    pub fn refuse_unmerged(
        &self,
        Capture { branch, state, .. }: &Capture,
        verb: &str,
    ) -> Result<()> {
        let (name, others) = (&branch.name, self.others(&branch.name)?);
        let heads = Vec::from_iter(others.iter().map(|other| other.head));
        let (base, _) = self.common(Sides { source: &[branch.head], target: &heads })?;
        let mut is_unmerged = !base.skipped.is_empty() || self.has_work(&base.state, state)?;
        for other in &others {
            if !is_unmerged && self.is_owed(&branch.line(), branch.head, other.head, &heads)? {
                let theirs = self.sites.stored(other.head)?.state;
                let base = self.between((branch, state), (other, &theirs))?.base;
                is_unmerged = self.has_work(&base.state, state)?;
            }
        }
        if !is_unmerged {
            return Ok(());
        }
        Err(Error::failed(Code::UnmergedWork, format!("{name} has work that is in no other branch"))
            .hint(format!("see it with `forkpress branch diff {name}` and merge it, or {verb} it anyway with `--force`")))
    }
}
