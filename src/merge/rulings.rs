//! What has been decided about each conflict, and so about each place.

use std::collections::{BTreeMap, HashMap, HashSet};

use crate::content::OnDispute;
use crate::plan::{Alias, Choice, Conflict, ConflictKind, Place, Settlement, Side};

struct Case {
    conflict: Conflict,
    /// `None` while it is open.
    choice: Option<Choice>,
    /// The choice was tried, and the conflict came back.
    stuck: bool,
}

impl Case {
    /// Whether `conflict` is this question again, and not one that arose from its answer.
    fn covers(&self, conflict: &Conflict) -> bool {
        let own = &self.conflict;
        let side = match self.choice {
            // Nobody has to answer twice about one thing at once.
            None => return true,
            Some(Choice::Both) => return own.kind == conflict.kind && !conflict.both.is_empty(),
            Some(Choice::Side(side)) => side,
            Some(Choice::Value(_)) => Side::Source,
        };
        let settled: HashSet<_> = own.places_of(side).collect();
        conflict.places_of(side).all(|place| settled.contains(place))
    }
}

pub struct Rulings<'a> {
    choose: &'a dyn Fn(&Conflict) -> Option<Choice>,
    /// By the thing that they are about, in the order in which they arose.
    cases: BTreeMap<Place, Vec<Case>>,
    /// With the number of the try after which each was ruled on.
    forced: HashMap<Place, (Choice, usize)>,
    /// The forced cells and files in which the side wins only the disputed parts.
    in_parts: HashSet<Place>,
    tries: usize,
    /// The places that a rule settled, and no person.
    by_rule: Vec<Place>,
    disputed: HashSet<Place>,
    /// Rows with a cell that is forced or disputed, which cannot be taken whole.
    split_rows: HashSet<Place>,
}

/// Which of three versions are alike.
#[derive(Clone, Copy)]
pub struct Likeness {
    pub sides: bool,
    pub source_is_base: bool,
    pub target_is_base: bool,
}

impl Likeness {
    pub fn of<T: PartialEq>([base, source, target]: [T; 3]) -> Self {
        Self {
            sides: source == target,
            source_is_base: source == base,
            target_is_base: target == base,
        }
    }

    /// The side to take, unless both changed it differently.
    pub fn winner(self) -> Option<Side> {
        if self.sides || self.source_is_base {
            Some(Side::Target)
        } else {
            self.target_is_base.then_some(Side::Source)
        }
    }
}

impl<'a> Rulings<'a> {
    pub fn new(disputed: &[Place], choose: &'a dyn Fn(&Conflict) -> Option<Choice>) -> Self {
        Self {
            choose,
            cases: BTreeMap::new(),
            forced: HashMap::new(),
            in_parts: HashSet::new(),
            tries: 0,
            by_rule: Vec::new(),
            disputed: disputed.iter().cloned().collect(),
            split_rows: disputed.iter().filter_map(row_of_cell).collect(),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.forced.is_empty() && self.disputed.is_empty()
    }

    pub fn has_cases(&self) -> bool {
        !self.cases.is_empty()
    }

    pub fn choice(&self, place: &Place) -> Option<&Choice> {
        self.forced.get(place).map(|(choice, _)| choice)
    }

    pub fn side(&self, place: &Place) -> Option<Side> {
        if let Choice::Side(side) = self.choice(place)? { Some(*side) } else { None }
    }

    /// What becomes of the parts of a cell or a file that the sides changed differently.
    pub fn on_dispute(&self, place: &Place) -> OnDispute {
        self.side(place)
            .map_or(OnDispute::Conflict, |it| it.pick(OnDispute::Source, OnDispute::Target))
    }

    /// Whether a side was chosen here, and yet both sides' other changes are to merge.
    pub fn settles_parts(&self, place: &Place) -> bool {
        self.in_parts.contains(place) && self.side(place).is_some() && !self.is_disputed(place)
    }

    pub fn is_disputed(&self, place: &Place) -> bool {
        self.disputed.contains(place)
    }

    pub fn splits(&self, row: &Place) -> bool {
        self.split_rows.contains(row)
    }

    /// The side to take at `place`, or `None` if that is a conflict.
    pub fn pick(&self, place: &Place, likeness: Likeness) -> Option<Side> {
        self.side(place)
            .or_else(|| likeness.winner().filter(|_| likeness.sides || !self.is_disputed(place)))
    }

    /// True if that changes any ruling. One from this try stands, and one from an earlier try too,
    /// unless `overrules`.
    fn force<'p>(
        &mut self,
        places: impl IntoIterator<Item = &'p Place>,
        choice: &Choice,
        overrules: bool,
    ) -> bool {
        let mut is_changed = false;
        for place in places {
            let gives_way =
                |(old, at): &(Choice, usize)| overrules && *at < self.tries && old != choice;
            if self.forced.get(place).is_none_or(gives_way) {
                self.forced.insert(place.clone(), (choice.clone(), self.tries));
                self.split_rows.extend(row_of_cell(place));
                is_changed = true;
            }
        }
        is_changed
    }

    /// Forces the places of `choice`. It settles a disputed cell or file in parts, but takes whole
    /// any cell in which it has to take back a use.
    fn carry_out(&mut self, conflict: &Conflict, choice: &Choice, overrules: bool) -> bool {
        let side = if let Choice::Side(side) = choice { *side } else { Side::Source };
        let has_parts = |place: &&Place| {
            matches!(conflict.kind, ConflictKind::FileConflict | ConflictKind::FileAddCollision)
                || matches!(place, Place::Cell(..))
        };
        let new = conflict.places.iter().filter(|place| !self.forced.contains_key(place));
        self.in_parts.extend(new.filter(has_parts).cloned());
        let mut is_changed = self.force(conflict.places_of(side), choice, overrules);
        for place in &conflict.along[side] {
            is_changed |= self.choice(place) == Some(choice) && self.in_parts.remove(place);
        }
        is_changed
    }

    /// Rules on what one try found. False if another try would find just the same.
    ///
    /// An open conflict is settled for the time being, so that those behind it come to light too.
    pub fn rule_on(
        &mut self,
        found: Vec<Conflict>,
        automatic: Vec<(Place, Side)>,
        aliases: &mut Vec<Alias>,
    ) -> bool {
        self.tries += 1;
        let mut progressed = false;
        for (place, side) in automatic {
            if self.force([&place], &Choice::Side(side), false) {
                self.by_rule.push(place);
                progressed = true;
            }
        }
        if progressed {
            return true;
        }
        for conflict in found {
            progressed |= self.hear(conflict, aliases);
        }
        if progressed {
            self.cases.values_mut().flatten().for_each(|case| case.stuck = false);
        }
        progressed
    }

    fn hear(&mut self, conflict: Conflict, aliases: &mut Vec<Alias>) -> bool {
        let mut cases = self.cases.remove(&conflict.about).unwrap_or_default();
        let known = cases.iter().rposition(|case| case.covers(&conflict));
        if known.is_none() {
            let choice = (self.choose)(&conflict).filter(|choice| match choice {
                Choice::Side(_) => true,
                Choice::Both => !conflict.both.is_empty(),
                Choice::Value(_) => conflict.allows_value,
            });
            cases.push(Case { conflict: conflict.clone(), choice, stuck: false });
        }
        let at = known.unwrap_or(cases.len() - 1);
        let case = &mut cases[at];
        // The answer to a new question counts for more than the choice that raised it.
        let overrules = known.is_none() && case.choice.is_some();
        let progressed = match case.choice.clone() {
            None | Some(Choice::Both) if !conflict.both.is_empty() => {
                aliases.extend(conflict.both);
                true
            }
            None | Some(Choice::Side(Side::Target)) => {
                let choice = Choice::Side(Side::Target);
                self.carry_out(&conflict, &choice, overrules)
                    || self.force(&conflict.last_resort, &choice, false)
            }
            Some(choice) => self.carry_out(&conflict, &choice, overrules),
        };
        case.stuck = !progressed;
        self.cases.insert(conflict.about, cases);
        progressed
    }

    /// Where a rule or a person has let the target lose work: for a person, only what the conflict
    /// listed. `None` while a conflict is open, as there will be no plan.
    pub fn allowed_losses(&self) -> Option<Vec<&Place>> {
        let mut allowed = Vec::from_iter(&self.by_rule);
        for Case { conflict, choice, .. } in self.cases.values().flatten() {
            if matches!(choice.as_ref()?, Choice::Side(Side::Source) | Choice::Value(_)) {
                allowed.extend(conflict.changes.source.iter().map(|listed| &listed.place));
            }
        }
        Some(allowed)
    }

    /// The conflicts that have a choice, in a fixed order.
    pub fn answered(&self) -> impl Iterator<Item = &Conflict> {
        let cases = self.cases.values().flatten();
        cases.filter(|case| case.choice.is_some()).map(|case| &case.conflict)
    }

    /// Takes the results of each of [`Self::answered`].
    pub fn note_results(&mut self, results: Vec<Vec<Settlement>>) {
        let answered = self.cases.values_mut().flatten().filter(|case| case.choice.is_some());
        answered.zip(results).for_each(|(case, results)| case.conflict.results = results);
    }

    /// The conflicts that remain, and those that were settled.
    pub fn finish(self) -> (Vec<Conflict>, Vec<(Conflict, Choice)>) {
        let (mut open, mut settled) = (Vec::new(), Vec::new());
        for Case { mut conflict, choice, stuck } in self.cases.into_values().flatten() {
            match choice {
                Some(choice) if !stuck => settled.push((conflict, choice)),
                Some(choice) => {
                    conflict.reason +=
                        &format!("; choosing {} would not make that valid", choice.name());
                    open.push(Conflict { blocked: Some(choice.name()), ..conflict });
                }
                None => open.push(conflict),
            }
        }
        (open, settled)
    }
}

fn row_of_cell(place: &Place) -> Option<Place> {
    let Place::Cell(table, key, _) = place else { return None };
    Some(Place::Row(table.clone(), key.clone()))
}
