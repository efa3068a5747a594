//! What has been decided about each conflict, and so about each place.

use std::collections::{BTreeMap, HashMap, HashSet};

use crate::plan::{Alias, Choice, Conflict, ConflictKind, Place, Side};

struct Case {
    conflict: Conflict,
    /// `None` while it is open.
    choice: Option<Choice>,
    /// The choice was tried, and the conflict came back.
    stuck: bool,
}

pub struct Rulings<'a> {
    choose: &'a dyn Fn(&Conflict) -> Option<Choice>,
    cases: BTreeMap<Place, Case>,
    forced: HashMap<Place, Choice>,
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
        self.forced.get(place)
    }

    pub fn side(&self, place: &Place) -> Option<Side> {
        if let Choice::Side(side) = self.choice(place)? { Some(*side) } else { None }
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

    /// An earlier ruling on a place stands. True if any place is newly forced.
    fn force(&mut self, places: &[Place], choice: &Choice) -> bool {
        let before = self.forced.len();
        for place in places {
            self.forced.entry(place.clone()).or_insert_with(|| choice.clone());
        }
        self.split_rows.extend(places.iter().filter_map(row_of_cell));
        self.forced.len() > before
    }

    /// Rules on what one try found. False if another try would find just the same.
    ///
    /// An open conflict is settled for the time being, so that those behind it come to light too.
    pub fn settle(
        &mut self,
        found: Vec<Conflict>,
        automatic: Vec<(Place, Side)>,
        aliases: &mut Vec<Alias>,
    ) -> bool {
        let mut progressed = false;
        for (place, side) in automatic {
            progressed |= self.force(&[place], &Choice::Side(side));
        }
        if progressed {
            return true;
        }
        // Until IDs are told apart, unrelated rows seem to be in conflict too.
        let (collisions, others): (Vec<_>, Vec<_>) =
            found.into_iter().partition(|c| c.kind == ConflictKind::IdCollision);
        for conflict in grouped(if collisions.is_empty() { others } else { collisions }) {
            let case = self.cases.entry(conflict.about.clone()).or_insert_with(|| Case {
                choice: (self.choose)(&conflict),
                conflict: conflict.clone(),
                stuck: false,
            });
            let keep_both = !conflict.both.is_empty();
            let choice = match case.choice.clone() {
                None | Some(Choice::Both) if keep_both => {
                    aliases.extend(conflict.both);
                    progressed = true;
                    continue;
                }
                Some(Choice::Value(value)) if conflict.allows_value => Choice::Value(value),
                Some(Choice::Side(side)) => Choice::Side(side),
                Some(_) => {
                    (case.conflict, case.choice) = (conflict.clone(), (self.choose)(&conflict));
                    case.choice
                        .clone()
                        .filter(|choice| matches!(choice, Choice::Side(_)))
                        .unwrap_or_else(|| {
                            case.choice = None;
                            Choice::Side(Side::Target)
                        })
                }
                None => Choice::Side(Side::Target),
            };
            let forced = self.force(&conflict.places, &choice)
                || choice == Choice::Side(Side::Target)
                    && self.force(&conflict.last_resort, &choice);
            progressed |= forced;
            if let Some(case) = self.cases.get_mut(&conflict.about) {
                case.stuck = !forced;
            }
        }
        if progressed {
            self.cases.values_mut().for_each(|case| case.stuck = false);
        }
        progressed
    }

    /// The conflicts that remain, and those that were settled.
    pub fn finish(self) -> (Vec<Conflict>, Vec<(Conflict, Choice)>) {
        let (mut open, mut settled) = (Vec::new(), Vec::new());
        for Case { mut conflict, choice, stuck } in self.cases.into_values() {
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

fn grouped(conflicts: Vec<Conflict>) -> Vec<Conflict> {
    let mut groups = BTreeMap::<Place, Conflict>::new();
    for conflict in conflicts {
        match groups.get_mut(&conflict.about) {
            Some(group) => group.absorb(conflict),
            None => drop(groups.insert(conflict.about.clone(), conflict)),
        }
    }
    groups.into_values().collect()
}
