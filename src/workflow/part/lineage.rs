//! Fits a part into history, between the base and the source.

use super::super::base::Base;
use crate::Result;
use crate::merge::{self, Setting, State, places};
use crate::plan::{Alias, Name, Place};
use crate::sqlite::Value;

/// The base under the source's names, so that what forkpress renamed there does not look like work.
pub fn as_the_source_calls_it(setting: Setting<'_>, base: &Base, source: &State) -> Result<State> {
    let names =
        base.earlier.iter().filter_map(|it| Some((it.base.clone(), it.sides.source.clone()?)));
    Ok(merge::rename(setting, &base.state, &[source], &Alias::all(names))?.0)
}

/// Makes `base` the base for merging `part`, which differs from it only where it ships.
pub fn narrow(
    setting: Setting<'_>,
    base: &mut Base,
    part: &State,
    is_shipped: &dyn Fn(&Place) -> bool,
) -> Result<()> {
    for thing in base.earlier.iter_mut().filter(|thing| thing.sides.source.is_none()) {
        let is_gone = match &thing.base {
            Name::Id(table, id) => {
                is_shipped(&Place::Row(table.clone(), vec![Value::Integer(*id)]))
            }
            Name::Upload(path) => is_shipped(&Place::Path(path.clone())),
            Name::Widget(..) => false,
        };
        if !is_gone && merge::has_thing(setting, part, &thing.base)? {
            thing.sides.source = Some(thing.base.clone());
        }
    }
    for places in [&mut base.disputed, &mut base.skipped] {
        places.retain(|place| is_shipped(&place.whole()));
    }
    Ok(())
}

/// The places that the part changes, unless it has only some of the source's change there.
pub fn shipped(setting: Setting<'_>, [base, part, source]: [&State; 3]) -> Result<Vec<Place>> {
    let changed = places::compare(setting, base, part)?.written;
    let [own, whole] = [part, source].map(|state| places::digests(setting, state, &changed));
    let are_whole = own?.into_iter().zip(whole?).map(|(own, whole)| own == whole);
    Ok(changed.into_iter().zip(are_whole).filter(|it| it.1).map(|it| it.0).collect())
}
