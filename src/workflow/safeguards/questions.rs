//! What a merge without conflicts may still do harm by: a migration that missed rows, and the loss
//! of one of main's credentials.

use super::super::planning::Planning;
use crate::Result;
use crate::content::{Harm, REDACTED, redact_message};
use crate::merge::{self, Mode, Outcome, Setting, State};
use crate::plan::{Choice, Conflict, ConflictKind, Decision, Place, Side, Sides, Step};
use crate::project::MAIN;
use crate::sqlite::Database;
use crate::wording::{count, some_of};
use crate::wordpress::{Endangered, Stranding, WordPress};

const NAMED_TABLES: usize = 3;

pub struct Questions<'a> {
    pub setting: Setting<'a>,
    /// A merge or an undo.
    pub mode: Mode,
    pub names: Sides<&'a str>,
    pub source_lacks_live_data: bool,
}

impl Questions<'_> {
    /// `states` are the base, the source and the target that `outcome` was made from.
    pub fn ask(
        &self,
        mut outcome: Outcome,
        states: [&State; 3],
        planning: &Planning<'_>,
    ) -> Result<Outcome> {
        if !outcome.conflicts.is_empty() || !outcome.has_work {
            return Ok(outcome);
        }
        let wordpress = WordPress::detect(self.setting, self.mode, states);
        let (merged, upstream) = (outcome.result.database.clone(), outcome.yielder.other());
        for stranding in wordpress.strandings(&merged, upstream, self.source_lacks_live_data)? {
            if stranding.is_undone {
                let conflict = self.about_undone(&stranding);
                match (planning.choose)(&conflict) {
                    Some(choice) => outcome.settled.push((conflict, choice)),
                    None => outcome.conflicts.push(conflict),
                }
                continue;
            }
            let (conflict, old) = (self.about_migration(&stranding), stranding.side.other());
            let step = |result: &Database| wordpress.keep_old_marker(&stranding, result);
            if put(conflict, &mut outcome, planning, (old, &[step]))? && stranding.has_marker() {
                let why = format!("it has the old version; {}", self.next_step(&stranding));
                let decision = Decision::new("migration", &stranding.subject, why);
                outcome.decisions.push(Decision { needs_attention: true, ..decision });
            }
        }
        // An undo brings back only what main itself had.
        if self.names.target == MAIN && self.mode != Mode::Undo {
            for endangered in wordpress.endangered(&merged)? {
                let (wordpress, all) = (&wordpress, [&endangered].into_iter());
                let steps = (all.chain(&endangered.companions))
                    .map(|it| move |result: &Database| wordpress.spare(it, result));
                let conflict = self.about_credential(&endangered);
                put(conflict, &mut outcome, planning, (Side::Target, &Vec::from_iter(steps)))?;
            }
        }
        Ok(outcome)
    }

    fn next_step(&self, stranding: &Stranding<'_>) -> String {
        let target = self.names.target;
        match stranding.upgrade {
            Some(command) => format!("run `{command}` in {target}"),
            None => format!("let the plugin upgrade {target}, as by opening its dashboard"),
        }
    }

    /// It can only be accepted: no plugin converts rows back, and under the new version those that
    /// the undo restores would be the misfits.
    fn about_undone(&self, stranding: &Stranding<'_>) -> Conflict {
        let Stranding { subject, versions: [now, restored], .. } = stranding;
        let kind = ConflictKind::Migration;
        let about = Place::Finding(kind.to_string(), "undone".into(), subject.clone());
        let reason = format!(
            "the undo takes a migration back, and {} has since written {} in the new shape; \
             leave the merge in place, or accept this and convert them back yourself",
            self.names.target,
            missed_rows(stranding)
        );
        Conflict::new(kind, about, subject.clone(), reason)
            .showing("version", [now.clone(), restored.clone(), now.clone()])
    }

    fn about_migration(&self, stranding: &Stranding<'_>) -> Conflict {
        let Stranding { side, place, subject, versions: [old, new], .. } = stranding;
        let own = match (self.mode, side) {
            (Mode::Undo, Side::Source) => "what the undo brings back",
            _ => self.names[*side],
        };
        let (other, missed) = (self.names[side.other()], missed_rows(stranding));
        let kind = ConflictKind::Migration;
        let versions = Sides::seen_from(*side, new.clone(), old.clone());
        let versions = [old.clone(), versions.source, versions.target];
        if !stranding.has_marker() {
            let about = Place::Finding(kind.to_string(), "backfill".into(), subject.clone());
            let way_on = match self.names {
                Sides { source, target: MAIN } if self.mode != Mode::Undo => format!(
                    "merge {MAIN} into {source}, accept this there, fill them in, and merge again"
                ),
                Sides { target, .. } => format!("accept this, then fill them in for {target}"),
            };
            let reason = format!(
                "{own} filled in new columns, and {other} wrote {missed} without them; {way_on}"
            );
            return Conflict::new(kind, about, subject.clone(), reason)
                .showing("new columns", versions);
        }
        let reason = match stranding.are_live_only {
            true => format!(
                "{own} was migrated, but {missed} are live-only, and keep their old shape in {other}"
            ),
            false => format!("{own} was migrated, and {other} wrote {missed} in the old shape"),
        };
        let again = format!(
            "merge, but keep the old version so that the upgrade runs again; then {}",
            self.next_step(stranding)
        );
        Conflict::new(kind, place.clone(), subject.clone(), reason)
            .with_effects(*side, "merge with the new version; those rows stay as they are", again)
            .showing("version", versions)
    }

    fn about_credential(&self, endangered: &Endangered) -> Conflict {
        let Endangered { place, subject, risk, companions, .. } = endangered;
        let (source, keys) = (self.names.source, redact_message(&risk.keys()));
        let (reason, effect) = match risk.harm {
            Harm::Replaces | Harm::Accompanies => {
                ("replace one of main's credentials", "the live site uses the new one")
            }
            Harm::Removes => ("remove one of main's credentials", "the live site loses it"),
            Harm::SwitchesToTests | Harm::TakesTestForm => {
                ("switch main to a test mode", "the live site is in test mode")
            }
            Harm::StartsInTests => {
                ("put a test mode or a test key to use on main", "the live site is in test mode")
            }
        };
        let names = Vec::from_iter(companions.iter().map(|it| it.name_beside(endangered)));
        let (along, own) = match redact_message(&names.join(", ")) {
            names if names.is_empty() => Default::default(),
            names => (format!(", and change {names} with it"), format!(", and its {names}")),
        };
        let shown = |value: &Option<Vec<u8>>| match risk.harm {
            Harm::SwitchesToTests => value.clone().map(Into::into),
            _ => value.as_ref().map(|it| if it.is_empty() { "" } else { REDACTED }.into()),
        };
        let (about, subject) = match place {
            Place::Row(table, name) if !keys.is_empty() => (
                Place::Cell(table.clone(), name.clone(), keys.clone()),
                format!("{subject}, key {keys}"),
            ),
            _ => (place.clone(), subject.clone()),
        };
        let [old, new] = &risk.values;
        let conflict = Conflict::new(
            ConflictKind::Credential,
            about,
            subject,
            format!("{source} would {reason}{along}"),
        )
        .with_effects(
            Side::Source,
            effect,
            format!("main keeps its own{own}; the other settings merge"),
        )
        .showing("value", [shown(old), shown(new), shown(old)]);
        let all = || [endangered].into_iter().chain(companions);
        let places = std::collections::BTreeSet::from_iter(all().map(|it| it.place.clone()));
        let unshown = all().flat_map(|it| it.risk.values.clone()).collect();
        Conflict { places: Vec::from_iter(places), unshown, ..conflict }
    }
}

fn missed_rows(Stranding { rows, .. }: &Stranding<'_>) -> String {
    let tables: Vec<_> = rows.iter().take(NAMED_TABLES).map(|it| it.0.clone()).collect();
    let total = count(rows.iter().map(|it| it.1).sum(), "row");
    format!("{total} of {}", some_of(&tables, ", ", rows.len()))
}

/// Asks one question. True if the answer is the side for which steps are added to the plan.
fn put(
    conflict: Conflict,
    outcome: &mut Outcome,
    planning: &Planning<'_>,
    (side, steps): (Side, &[impl Fn(&Database) -> Result<Step>]),
) -> Result<bool> {
    let Some(choice) = (planning.choose)(&conflict) else {
        outcome.conflicts.push(conflict);
        return Ok(false);
    };
    let takes_back = choice == Choice::Side(side);
    outcome.settled.push((conflict, choice));
    for step in steps.iter().filter(|_| takes_back) {
        let step = step(&outcome.result.database)?;
        outcome.result.database = merge::rehearse_exactly(&outcome.result.database, &step)?;
        outcome.plan.steps.extend((!step.is_empty()).then_some(step));
    }
    Ok(takes_back)
}
