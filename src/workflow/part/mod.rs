//! The part of a branch's work that `--only` and `--except` select, as a state of its own.
//!
//! That state is the base plus the selection, and is merged in place of the source. The source does
//! not become a parent of the result, so the rest is still its work in every later merge.

mod lineage;
mod select;
mod survey;
mod thing;
mod ties;
mod work;

use std::collections::BTreeSet;

use serde::Serialize;

use super::base::Base;
use crate::merge::{Mode, Setting, State};
use crate::mysql::FAILED_DDL;
use crate::plan::Place;
use crate::project::Selection;
use crate::tree::Entry;
use crate::wordpress::WordPress;
use crate::{Code, Error, Result};
use thing::Thing;
use ties::{Reached, Tie};
use work::Work;

/// Something that was not named, and is shipped or left out along with something that was.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Addition {
    pub subject: String,
    pub reason: String,
}

/// What a selection came to, beyond what it names.
#[derive(Clone, Debug, Serialize)]
pub struct Additions {
    pub added: Vec<Addition>,
    pub left_out: Vec<Addition>,
}

pub struct Part {
    pub state: State,
    /// Where it has all of the source's work.
    pub shipped: Vec<Place>,
    pub additions: Additions,
}

/// The things of a selection, each in its one spelling.
pub struct Things {
    only: Vec<Thing>,
    except: Vec<Thing>,
}

impl Things {
    /// `None` if the whole branch is meant.
    pub fn of(selection: &Selection) -> Result<Option<Self>> {
        let parse =
            |texts: &[String]| texts.iter().map(|it| it.parse()).collect::<Result<Vec<_>>>();
        let (only, except) = (parse(&selection.only)?, parse(&selection.except)?);
        Ok(selection.is_partial().then_some(Self { only, except }))
    }

    /// Equal for two selections of the same things.
    pub fn digest(&self) -> String {
        let sorted = |things: &[Thing]| BTreeSet::from_iter(things.iter().map(Thing::to_string));
        let text = serde_json::json!([sorted(&self.only), sorted(&self.except)]).to_string();
        blake3::hash(text.as_bytes()).to_hex()[..16].into()
    }

    /// Also makes `common` the base of the part and the target.
    pub fn part(
        &self,
        setting: Setting<'_>,
        name: &str,
        common: &mut Base,
        source: &State,
    ) -> Result<Part> {
        let base = &lineage::as_the_source_calls_it(setting, common, source)?;
        let wordpress = WordPress::detect(setting, Mode::Merge, [base, source, base]);
        let work = Work::between(&wordpress, base, source)?;
        let ties = survey::ties(&work)?;
        let named = |things: &[Thing]| {
            let mut all = BTreeSet::new();
            for thing in things {
                all.extend(select::places(&work, thing)?.ok_or_else(|| {
                    Error::failed(Code::NotFound, format!("{name} has no {thing}"))
                        .hint(format!("see what it has changed with `forkpress diff {name}`"))
                })?);
            }
            Ok::<_, Error>(all)
        };
        let (mut wanted, left_out) =
            (named(&self.only)?, ties.left_out_with(&named(&self.except)?));
        // Nothing says which part a failed change of schema belongs to, so its note goes with any.
        let notes = select::places(&work, &format!("table:{FAILED_DDL}").parse()?)?;
        let notes = notes.into_iter().flatten().filter(|it| !left_out.contains_key(it));
        wanted.extend(notes.filter(|_| !self.only.is_empty()));
        for (place, cause) in wanted.iter().filter_map(|it| left_out.get_key_value(it)) {
            if let (Some((needed, Tie::Needs)), true) = (cause, is_worth_naming(&work, place)) {
                let [place, needed] = [place, needed].map(|place| describe(&work, place));
                return Err(Error::failed(
                    Code::InvalidPart,
                    format!("{place} needs {needed}, which is left out"),
                )
                .hint("ship both, or leave both out"));
            }
        }
        let shipped = ties.shipped_with(&wanted, &left_out);
        let is_shipped = |place: &Place| {
            if self.only.is_empty() {
                !left_out.contains_key(place)
            } else {
                shipped.contains_key(place)
            }
        };
        let state =
            work.state_with(setting.trees, &is_shipped).map_err(|error| match error.code {
                Code::Constraint => {
                    let why =
                        error.message.split_once(": ").map_or(&*error.message, |(_, why)| why);
                    Error::failed(
                        Code::InvalidPart,
                        format!("that part of {name} is not valid without the rest: {why}"),
                    )
                    .hint("select the whole table, as in `--only table:NAME`")
                }
                _ => error,
            })?;
        let added = additions(&work, &shipped, ["belongs to", "is needed by"]);
        let left_out = additions(&work, &left_out, ["belongs to", "needs"]);
        lineage::narrow(setting, common, &state, &is_shipped)?;
        let shipped = lineage::shipped(setting, [base, &state, source])?;
        Ok(Part { state, shipped, additions: Additions { added, left_out } })
    }
}

/// Folders, and rows that only follow from others, go without saying.
fn is_worth_naming(work: &Work<'_>, place: &Place) -> bool {
    match place {
        Place::Path(path) => work
            .files
            .get(path)
            .is_some_and(|file| !file.before.iter().chain(&file.after).all(Entry::is_folder)),
        Place::Table(name) => work.redefined.contains(name),
        Place::Row(..) => work.row(place).is_some_and(|(rules, diff)| {
            rules.is_work(&diff.removed, &diff.added)
                && diff
                    .added
                    .iter()
                    .chain(&diff.removed)
                    .all(|row| rules.schema_places(row).is_empty())
        }),
        _ => true,
    }
}

fn additions(work: &Work<'_>, reached: &Reached, [owned, needed]: [&str; 2]) -> Vec<Addition> {
    let mut additions = BTreeSet::new();
    for (place, cause) in reached.iter().filter(|(place, _)| is_worth_naming(work, place)) {
        let Some((cause, tie)) = cause else { continue };
        let (subject, cause) = (describe(work, place), describe(work, cause));
        let verb = if matches!(tie, Tie::Owns | Tie::Holds) { owned } else { needed };
        if subject != cause {
            additions.insert(Addition { subject, reason: format!("{verb} {cause}") });
        }
    }
    additions.into_iter().collect()
}

fn describe(work: &Work<'_>, place: &Place) -> String {
    let changed = work.row(place).and_then(|(rules, diff)| {
        diff.added.iter().chain(&diff.removed).next().map(|row| rules.describe(row))
    });
    changed.unwrap_or_else(|| match place {
        Place::Row(table, key) => match key.first().and_then(|id| id.as_integer()) {
            Some(id) => work.wordpress.describe(table, id),
            None => format!("option {}", key.first().map(ToString::to_string).unwrap_or_default()),
        },
        Place::Cell(.., slug) => format!("whether plugin {slug} is active"),
        Place::Path(path) => format!("file {path}"),
        Place::Table(name) => format!("the definition of {name}"),
        _ => String::new(),
    })
}
