//! Connects [`crate::history`] to a project's snapshots and to the merge.

use std::collections::BTreeMap;

use super::capture::{Capture, state_of};
use crate::history::{self, Amendment, Digest, Id, Joined, Log, Sites, Stored};
use crate::merge::{self, Mode, Request, Setting, State, places};
use crate::plan::{Alias, Choice, Conflict, Name, Place, Side, Sides};
use crate::project::Project;
use crate::{Code, Error, Result};

pub type Base = history::Base<State>;
pub type History<'a> = history::History<Snapshots<'a>>;

pub struct Snapshots<'a> {
    project: &'a Project,
    setting: Setting<'a>,
}

impl Sites for Snapshots<'_> {
    type State = State;

    fn stored(&self, id: Id) -> Result<Option<Stored<State>>> {
        let Some(snapshot) = self.project.metadata()?.find_snapshot(id)? else { return Ok(None) };
        Ok(Some(Stored { state: state_of(self.project, &snapshot)?, skipped: snapshot.skipped }))
    }

    /// Without a stored log or the data for one, the next snapshot that is kept gets all the changes.
    fn log(&self, id: Id) -> Result<Log> {
        let metadata = self.project.metadata()?;
        if let Some(log) = metadata.log(id)? {
            return Ok(log);
        }
        let mut log = Log { is_lost: true, ..Log::default() };
        let Some((before, is_parent)) = metadata.kept_before(id)? else { return Ok(log) };
        let (old, mut new) = (state_of(self.project, &before)?, None);
        if let Some(own) = metadata.find_snapshot(id)? {
            let found = self.compare(&old, new.insert(state_of(self.project, &own)?))?;
            log = Log { settled: own.settled, shipped: own.shipped, is_lost: !is_parent, ..found };
        }
        for (name, ranges) in metadata.vacated(id)? {
            for (state, list) in [(Some(&old), &mut log.removed), (new.as_ref(), &mut log.born)] {
                let Some(State { database, .. }) = state else { continue };
                let Some(table) = database.schema.table(&name).filter(|it| it.keyed_by_rowid)
                else {
                    continue;
                };
                for (first, last) in &ranges.vacated {
                    let ids = database.ids(table, *first..=*last)?;
                    list.extend(ids.into_iter().map(|id| Name::Id(name.clone(), id)));
                }
            }
        }
        Ok(log)
    }

    fn compare(&self, old: &State, new: &State) -> Result<Log> {
        places::compare(self.setting, old, new)
    }

    fn lines(&self) -> Result<BTreeMap<Id, i64>> {
        self.project.metadata()?.lines()
    }

    fn reuses_ids(&self, state: &State) -> bool {
        !places::reusing_ids(self.setting, &state.database).is_empty()
    }

    fn has(&self, state: &State, name: &Name) -> Result<bool> {
        merge::has_thing(self.setting, state, name)
    }

    fn digests(&self, state: &State, places: &[Place]) -> Result<Vec<Option<Digest>>> {
        places::digests(self.setting, state, places)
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
        let disputed = guessed.flat_map(|(conflict, _)| conflict.places).collect();
        Ok(Joined { state: outcome.result, disputed, aliases: outcome.aliases })
    }

    fn rename(&self, state: &State, other: &State, aliases: &[Alias]) -> Result<State> {
        Ok(merge::rename(self.setting, state, &[other], aliases)?.0)
    }

    fn rename_places(
        &self,
        state: &State,
        all: &mut [Place],
        names: &BTreeMap<Name, Name>,
    ) -> Result<()> {
        places::rename(self.setting, state, all, names)
    }

    fn amend(&self, base: &mut State, amendments: Vec<Amendment<State>>) -> Result<Vec<Place>> {
        merge::amend(self.setting, base, amendments)
    }
}

impl<'a> History<'a> {
    pub fn load(project: &'a Project, setting: Setting<'a>) -> Result<Self> {
        let metadata = project.metadata()?;
        Ok(Self::new(Snapshots { project, setting }, metadata.ancestry()?, metadata.events()?))
    }

    pub fn tip_of(&mut self, capture: &Capture) -> Id {
        self.tip(capture.branch.head, capture.state.clone())
    }

    /// Fails if the branch has work that no other branch has, or that an undo took from them.
    pub fn refuse_unmerged(mut self, capture: &Capture, verb: &str) -> Result<()> {
        let (name, setting, tip) = (&capture.branch.name, self.sites.setting, self.tip_of(capture));
        let project = self.sites.project;
        let others = project.metadata()?.branches()?.into_iter();
        let heads = Vec::from_iter(others.filter(|it| it.name != *name).map(|it| it.head));
        let has_work = |base: Base| -> Result<bool> {
            let state = super::sifted::beside(project, capture, &base.state)?;
            Ok(!base.skipped.is_empty() || merge::changes(setting, &base.state, &state)?.has_work)
        };
        let mut is_unmerged = has_work(self.common(&[tip], &heads)?.1)?;
        // The graph does not show what partial merges have shipped.
        for &target in &heads {
            is_unmerged = is_unmerged && has_work(self.base(Sides { source: tip, target })?)?;
        }
        if !is_unmerged && !self.is_owed(tip, &heads)? {
            return Ok(());
        }
        Err(Error::failed(Code::UnmergedWork, format!("{name} has work that is in no other branch"))
            .hint(format!("see it with `forkpress branch diff {name}` and merge it, or {verb} it anyway with `--force`")))
    }
}
