//! Follows a thing through the merges that gave it another ID or name.

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};

use crate::Result;
use crate::merge::Renamed;
use crate::plan::{Alias, Name, Place, Side};
use crate::project::{Ancestry, Metadata, Snapshot};
use crate::sqlite::Value;

/// A merge that renamed things of one of its parents.
#[derive(Clone)]
struct Renaming {
    merge: i64,
    yielder: i64,
    /// From what that parent calls a thing to what the merge does.
    names: BTreeMap<Name, Name>,
}

/// Oldest first.
#[derive(Clone)]
pub struct Renamings(Vec<Renaming>);

fn names(aliases: &[Alias]) -> BTreeMap<Name, Name> {
    aliases.iter().filter_map(Alias::names).collect()
}

impl Renaming {
    /// `parents` are the keeper and the yielder.
    fn new(merge: i64, parents: &[i64], aliases: &[Alias]) -> Option<Self> {
        Some(Self { merge, yielder: *parents.get(1)?, names: names(aliases) })
    }
}

impl Renamings {
    /// Leaves out those of merges that were undone.
    pub fn load(metadata: &Metadata) -> Result<Self> {
        let all = metadata.aliases()?;
        let all =
            all.iter().filter_map(|(id, parents, aliases)| Renaming::new(*id, parents, aliases));
        Ok(Self(all.collect()))
    }

    pub fn with(&self, merges: &[&Snapshot]) -> Cow<'_, Self> {
        let mut all = Cow::Borrowed(self);
        for merge in merges.iter().filter(|merge| !merge.aliases.is_empty()) {
            let Self(list) = all.to_mut();
            list.extend(Renaming::new(merge.id, &merge.keeper_first(), &merge.aliases));
            list.sort_by_key(|renaming| renaming.merge);
        }
        all
    }

    /// Each name that a thing of `ancestor` may have lost, with what it is called in the base, the
    /// source and the target. `folded` is how making the base renamed that ancestor's things.
    pub fn trace(
        &self,
        ancestry: &Ancestry,
        (ancestor, folded): (i64, &[Alias]),
        heads: [&[i64]; 3],
    ) -> Vec<(Name, Renamed)> {
        if self.0.is_empty() && folded.is_empty() {
            return Vec::new();
        }
        let [in_base, in_source, in_target] = heads.map(|ids| ancestry.ancestors(ids));
        let later: Vec<_> = (self.0.iter())
            .filter(|it| !in_base.contains(&it.merge))
            .filter(|it| in_source.contains(&it.merge) || in_target.contains(&it.merge))
            .map(|it| (it, ancestry.ancestors(&[it.yielder])))
            .filter(|(_, yielder)| yielder.contains(&ancestor))
            .collect();
        let folded = names(folded);
        let lost: BTreeSet<_> =
            later.iter().flat_map(|(it, _)| it.names.keys()).chain(folded.keys()).collect();
        let trace = |name: &Name| {
            // The last merge in a line that renamed the thing decides what it is called there.
            let mut given = Vec::<(i64, &Name)>::new();
            let latest = |given: &[(i64, &Name)], line: &BTreeSet<i64>| {
                given
                    .iter()
                    .rfind(|(merge, _)| line.contains(merge))
                    .map_or(name, |it| it.1)
                    .clone()
            };
            for (renaming, yielder) in &later {
                let new = renaming.names.get(&latest(&given, yielder));
                given.extend(new.map(|new| (renaming.merge, new)));
            }
            let old = folded.get(name).unwrap_or(name).clone();
            (name.clone(), [old, latest(&given, &in_source), latest(&given, &in_target)])
        };
        lost.into_iter().map(trace).collect()
    }
}

/// A place of the base, as `side` calls it.
pub fn follow(place: &Place, earlier: &[Renamed], side: Side) -> Place {
    let renamed = |name: Name| {
        let [_, source, target] = earlier.iter().find(|[old, ..]| *old == name)?;
        Some(side.pick(source, target))
    };
    let mut place = place.clone();
    match &mut place {
        Place::Row(table, key) | Place::Cell(table, key, _) => {
            if let [Value::Integer(id)] = &mut key[..]
                && let Some(Name::Id(_, new)) = renamed(Name::Id(table.clone(), *id))
            {
                *id = *new;
            }
        }
        Place::Path(path) => {
            if let Some(Name::Upload(new)) = renamed(Name::Upload(path.clone())) {
                path.clone_from(new);
            }
        }
        _ => {}
    }
    place
}
