//! Three states in; a plan, or conflicts, out. Nothing here writes to a site.
//!
//! A merge is tried, and tried again with whatever was learned: a choice for a conflict, or an
//! alias for something that both sides made. A try without conflicts is rehearsed on a scratch
//! copy, where SQLite itself judges the constraints. That copy, verified, is the result.
//!
//! [`draft`] lists the stages of one try. All that is known about the program that owns the data
//! comes in through [`Application`].

mod aliases;
mod amend;
mod application;
pub mod attempt;
mod catch_up;
mod changes;
mod counters;
mod database_files;
mod definitions;
mod draft;
mod earlier;
mod files;
mod footprint;
mod foreign_keys;
mod keyless;
mod linking_files;
pub mod live;
pub mod marks;
mod objects;
pub mod paths;
pub mod places;
mod questions;
mod rehearsal;
mod renames;
mod replaced;
mod reuse;
mod rows;
pub mod rules;
pub mod rulings;
mod schema_renames;
mod scratch;
mod slugs;
mod state;
mod streaming;
mod sums;
pub mod table;
mod tables;
pub mod versions;
mod virtual_tables;

pub use aliases::apply as rename;
pub use amend::amend;
pub use application::{Addresses, Application, Destination, FreshId, Installation, Setting};
pub use catch_up::Guards;
pub use changes::{Changes, changes, changes_along};
pub use counters::{follow_rows, fresh_bands};
pub use earlier::has_thing;
pub use footprint::lookups;
pub use scratch::rehearse_exactly;
pub use state::{Mode, State};
pub use streaming::stream_above;

use std::collections::{BTreeSet, HashSet};
use std::time::Duration;

use crate::history::{Base, Renamed, Slugs};
use crate::plan::{
    Alias, Choice, Conflict, Decision, Judge, Place, Plan, Rebuild, Side, Sides, Step, Verdict,
};
use crate::project::{Bands, MAIN};
use crate::{Error, Result};
use aliases::Origin;
use attempt::Attempt;
use counters::Ids;
use draft::Draft;
use live::LeftBehind;
use reuse::Reuse;
use rulings::Rulings;

/// Rounds of new aliases; real merges need a few. Any other try settles a place for good, and so
/// needs no limit.
const MAX_RENAMINGS: usize = 200;

pub struct Request<'a> {
    pub setting: Setting<'a>,
    pub mode: Mode,
    pub base: &'a State,
    pub source: &'a State,
    pub target: &'a State,
    /// What to call the source and the target.
    pub names: Sides<&'a str>,
    /// Whose thing gets another ID or name when both sides' cannot keep theirs.
    pub yielder: Side,
    /// Where the base is not known, because its own ancestors disagree.
    pub disputed: &'a [Place],
    /// Where the base never reached a side, by the names of the side that keeps its own.
    pub skipped: &'a [Place],
    /// The things of the base that earlier merges have renamed on a side.
    pub earlier: &'a [Renamed],
    pub slugs: Vec<Slugs>,
    /// The target is known not to have the source's changes, so equal new rows are two rows.
    pub independent: bool,
    /// The source is a part of a branch, so its counts may include rows that it lacks.
    pub is_partial: bool,
    /// The source counts as having work, even if it is as the base is.
    pub has_work: bool,
    /// The tables in which the target keeps taking the next ID.
    pub racing: BTreeSet<String>,
    pub bands: Bands,
    pub choose: &'a dyn Fn(&Conflict) -> Option<Choice>,
    /// The target's own engine, which has the last word on a result.
    pub engine: Judge<'a>,
}

pub struct Outcome {
    /// Those without a choice, or whose choice cannot be carried out. With any, the plan is void.
    pub conflicts: Vec<Conflict>,
    pub settled: Vec<(Conflict, Choice)>,
    pub plan: Plan,
    pub result: State,
    /// How long the plan took to write and verify on a scratch copy.
    pub write_time: Duration,
    /// How many times validators have judged this merge.
    pub validations: usize,
    /// The source has work that the base lacks. Merely browsing a site is not work.
    pub has_work: bool,
    pub decisions: Vec<Decision>,
    pub left_behind: LeftBehind,
    pub rebuilds: Vec<Rebuild>,
    /// See [`Findings::outdated`](attempt::Findings::outdated).
    pub outdated: Vec<Place>,
    pub mode: Mode,
    /// From what the yielder calls things to what the result does.
    pub aliases: Vec<Alias>,
    pub yielder: Side,
    pub bands: Bands,
}

impl<'a> Request<'a> {
    /// A request without history or choices.
    pub fn new(setting: Setting<'a>, mode: Mode, [base, source, target]: [&'a State; 3]) -> Self {
        Self {
            setting,
            mode,
            base,
            source,
            target,
            names: Sides { source: "the source", target: "the target" },
            yielder: Side::Source,
            disputed: &[],
            skipped: &[],
            earlier: &[],
            slugs: Vec::new(),
            independent: false,
            is_partial: false,
            has_work: false,
            racing: BTreeSet::new(),
            bands: Bands { size: setting.config.band_size, ..Bands::default() },
            choose: &|_| None,
            engine: &|_| Ok(Verdict::default()),
        }
    }

    /// A request with all that history knows about its base.
    pub fn on(
        setting: Setting<'a>,
        mode: Mode,
        base: &'a Base<State>,
        sides: Sides<&'a State>,
    ) -> Self {
        let Base { state, disputed, skipped, earlier, slugs } = base;
        Self {
            disputed,
            skipped,
            earlier,
            slugs: slugs.clone(),
            ..Self::new(setting, mode, [state, sides.source, sides.target])
        }
    }

    #[tracing::instrument(level = "debug", name = "plan", skip_all)]
    pub fn run(mut self) -> Result<Outcome> {
        let (mut base, mut source, mut target) =
            (self.base.clone(), self.source.clone(), self.target.clone());
        let sides = [source.tree, target.tree];
        base.tree = files::overlook_new_modes(self.setting.trees, base.tree, sides)?;
        let mut disputed = self.disputed.to_vec();
        let mut ids = Ids::new(self.bands.clone());
        let mut decisions = Vec::new();
        let mut steps = schema_renames::align(
            [&mut base, &mut source, &mut target],
            &mut disputed,
            &mut decisions,
        )?;
        let yielder = self.yielder.pick(&mut source, &mut target);
        let mut slugs = std::mem::take(&mut self.slugs);
        let (made, step, lost) =
            earlier::catch_up(&self, &mut ids, (&mut disputed, &mut slugs), [&mut base, yielder])?;
        self.slugs = slugs;
        steps.extend((self.yielder == Side::Target).then_some(step));
        decisions.extend(made.iter().map(aliases::recall));
        let (reuse, step) = Reuse::separate(
            &self,
            &mut ids,
            &lost,
            &mut disputed,
            [&mut base, &mut source, &mut target],
        )?;
        steps.extend((self.yielder == Side::Target).then_some(step));
        let mut made = aliases::compose(&made, &reuse.aliases());
        let authority =
            (self.yielder, self.mode == Mode::Undo || self.names[self.yielder.other()] == MAIN);
        let sides = Sides { source: &source, target: &target };
        made.extend(slugs::catch_up(self.setting, &self.slugs, authority, &mut base, sides)?);
        let replaced = match self.mode {
            Mode::Merge | Mode::Undo => {
                replaced::in_doubt(self.setting, [&base, &source, &target])?
            }
            _ => Vec::new(),
        };
        disputed.extend(replaced.iter().cloned());
        let mut rulings = Rulings::new(&[&disputed, self.skipped].concat(), self.choose);
        let (is_renamed, mut renamings) = (steps.iter().any(|step| !step.renames.is_empty()), 0);
        let mut racing = self.racing.clone();
        let mut held = (!self.is_partial && rulings.is_empty()).then(HashSet::new);
        while renamings < MAX_RENAMINGS {
            let app = self.setting.installation(self.mode, [&base, &source, &target]);
            let mut attempt = Attempt::new(&self, &rulings, [&base, &source, &target]);
            let marks = held.clone();
            attempt.held = marks.as_ref();
            let unused_ids = ids.clone();
            let mut draft = Draft::make(&attempt, &*app, &mut ids)?;
            let mut rehearsed = None;
            draft.has_work |= self.has_work || is_renamed || rulings.has_cases();
            if draft.is_final() && (draft.has_work || self.mode != Mode::Merge) {
                rehearsed = rehearsal::run(
                    &attempt,
                    self.setting.application,
                    &*app,
                    &mut draft,
                    &mut ids,
                )?;
            }
            if streaming::hold_more(&mut held, (&attempt, &*app), &draft.tables, &draft.findings)? {
                ids = unused_ids;
                continue;
            }
            let is_final = draft.is_final();
            foreign_keys::keep_children(&attempt, &mut draft)?;
            questions::prepare(&attempt, &mut draft)?;
            let Draft { findings, has_work, write_time, .. } = draft;
            let mut new_aliases = findings.aliases;
            let origin = if new_aliases.is_empty() { Origin::Chosen } else { Origin::Found };
            let progressed = if origin == Origin::Chosen {
                rulings.note_results(findings.results);
                rulings.rule_on(findings.conflicts, findings.rulings, &mut new_aliases)
            } else {
                true
            };
            // A try that found aliases made no rulings, and the next one finds them again.
            decisions.extend(
                findings.lasting_decisions.into_iter().filter(|_| origin == Origin::Chosen),
            );
            if !new_aliases.is_empty() {
                renamings += 1;
                if self.yielder == Side::Source {
                    let states = [&base, &source, &target].map(|state| &state.database);
                    ids.get_ahead(&mut racing, states, &mut new_aliases)?;
                }
                let yielder = self.yielder.pick(&mut source, &mut target);
                let (renamed, step) =
                    aliases::apply(self.setting, yielder, &[&base], &new_aliases)?;
                *yielder = renamed;
                steps.extend((self.yielder == Side::Target).then_some(step));
                decisions.extend(new_aliases.iter().map(|alias| aliases::explain(alias, origin)));
                made = aliases::compose(&made, &new_aliases);
            } else if is_final || !progressed {
                let mut result = self.target.clone();
                if let Some((merged, last_steps)) = rehearsed {
                    result = merged;
                    steps.extend(last_steps);
                    steps.push(reuse.give_back(&self, &mut result, &mut made, &mut decisions)?);
                }
                steps.retain(|step: &Step| {
                    !step.is_empty()
                        && !result.database.image.is_identical_to(&self.target.database.image)
                });
                let files = self.setting.trees.diff(Some(self.target.tree), Some(result.tree))?;
                let (mut conflicts, settled) = rulings.finish();
                if !is_final && conflicts.is_empty() {
                    break;
                }
                decisions.extend(findings.decisions);
                reuse.explain(&mut conflicts);
                for conflict in conflicts.iter_mut().filter(|it| replaced.contains(&it.about)) {
                    conflict.reason += "; one of them may be a new row that has taken its ID";
                }
                return Ok(Outcome {
                    conflicts,
                    settled,
                    plan: Plan::new(steps, files),
                    write_time,
                    validations: 0,
                    result,
                    has_work,
                    decisions,
                    left_behind: findings.left.sum_up(),
                    rebuilds: Vec::from_iter(findings.rebuilds),
                    outdated: findings.outdated,
                    mode: self.mode,
                    aliases: made,
                    yielder: self.yielder,
                    bands: ids.bands,
                });
            }
        }
        Err(Error::internal("the merge does not come to an end"))
    }
}
