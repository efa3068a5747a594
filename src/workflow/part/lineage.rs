//! Fits a part into history, between the base and the source.

use std::collections::BTreeMap;

use super::super::base::Base;
use super::super::capture::{Capture, Recorder, stored_state};
use crate::Result;
use crate::history::{Fate, Gains, Vacated};
use crate::merge::{self, Setting, State};
use crate::plan::{Alias, Name, Place, Side};
use crate::project::{Branch, Project};
use crate::sqlite::Value;
use crate::wordpress::Core;

/// By table: the rows that have the ID of another row, which the source deleted.
type Newcomers = BTreeMap<String, Gains>;

pub struct Lineage {
    ancestors: Vec<i64>,
    /// Where the base was in doubt, and the part only repeats it.
    in_doubt: Vec<Place>,
    shipped: Newcomers,
    left_out: Newcomers,
}

/// The base under the source's names, so that what forkpress renamed there does not look like work.
pub fn as_the_source_calls_it(setting: Setting<'_>, base: &Base, source: &State) -> Result<State> {
    let names =
        base.earlier.iter().filter_map(|it| Some((it.base.clone(), it.on(Side::Source)?.clone())));
    let aliases = Alias::all(BTreeMap::from_iter(names.filter(|(old, new)| old != new)));
    Ok(merge::rename(setting, &base.state, &[source], &aliases)?.0)
}

impl Lineage {
    /// Also makes `base` the base for merging `part`, which differs from it only where it ships.
    pub fn of(
        setting: Setting<'_>,
        base: &mut Base,
        part: &State,
        is_shipped: &dyn Fn(&Place) -> bool,
    ) -> Result<Self> {
        let (mut shipped, mut left_out) = (Newcomers::new(), Newcomers::new());
        for thing in &mut base.earlier {
            let Fate::Gone(_) = thing.fate(Side::Source) else { continue };
            let Name::Id(table, id) = &thing.base else { continue };
            if is_shipped(&Place::Row(table.clone(), vec![Value::Integer(*id)])) {
                shipped.entry(table.clone()).or_default().new.insert(*id);
            } else if merge::has_thing(setting, part, &thing.base)? {
                left_out.entry(table.clone()).or_default().new.insert(*id);
                thing.sides[Side::Source.index()] = Fate::Called(thing.base.clone());
            }
        }
        let mut in_doubt = Vec::new();
        for places in [&mut base.disputed, &mut base.skipped] {
            in_doubt.extend(places.extract_if(.., |place| !is_shipped(&place.whole())));
        }
        Ok(Self { ancestors: base.ancestors.clone(), in_doubt, shipped, left_out })
    }

    /// Stores the source, the part, and the source again with both as parents.
    /// Returns the part's id and the source.
    pub fn record(
        &self,
        project: &Project,
        recorder: &mut Recorder<'_>,
        part: &State,
        source: &Capture,
    ) -> Result<(i64, Branch)> {
        let since = |id: &i64| {
            merge::vacated_between(
                &Core,
                &stored_state(project, *id)?.database,
                &part.database,
                &self.shipped,
            )
        };
        let (name, followed) = (&source.branch.name, &source.scan.followed);
        let whole = recorder.advance(source, followed)?;
        let snapshot = recorder.add(name, part, self.ancestors.clone(), followed)?;
        snapshot.vacated = self.ancestors.iter().map(since).collect::<Result<_>>()?;
        snapshot.skipped.clone_from(&self.in_doubt);
        let id = snapshot.id;
        let rest =
            merge::vacated_between(&Core, &part.database, &source.state.database, &self.left_out)?;
        let head = recorder.add(name, &source.state, vec![whole.head, id], followed)?;
        head.vacated = vec![Vacated::default(), rest];
        Ok((id, Branch { head: head.id, ..whole }))
    }
}
