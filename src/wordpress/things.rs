//! A post is a row, its meta, comments, revisions and files. A conflict is about that whole thing,
//! and a choice settles all of it, so that no orphan is left.

use std::collections::{BTreeSet, HashMap, HashSet};

use bstr::BString;

use super::references::Bond;
use super::site::{Kind, thing};
use super::uses::{Usage, Use};
use super::{TableMerge, Tables, Treatment, WordPress, uploads};
use crate::Result;
use crate::merge::Mode;
use crate::merge::attempt::{Attempt, Findings};
use crate::merge::paths::Paths;
use crate::merge::versions::Versions;
use crate::plan::{Conflict, ConflictKind, Decision, Place, Side, Sides};
use crate::sqlite::{Row, Value};

/// Who owns what, among the rows that either side changed.
struct Things<'t, 'a> {
    wordpress: &'t WordPress<'t>,
    attempt: &'t Attempt<'t>,
    tables: &'t Tables<'a>,
    owners: HashMap<Place, Vec<Place>>,
    parts: HashMap<Place, Vec<Place>>,
    usage: &'t Usage,
    /// For each thing, the uses that a side has begun to make of it.
    uses: Sides<HashMap<Place, Vec<Use>>>,
}

pub fn review(
    wordpress: &WordPress<'_>,
    attempt: &Attempt<'_>,
    tables: &mut Tables<'_>,
    paths: &Paths,
    findings: &mut Findings,
) -> Result<()> {
    let usage = Usage::new(tables);
    let (broken, litter) = broken_references(&usage, tables);
    let (taken_back, broken): (Vec<_>, Vec<_>) = broken
        .into_iter()
        .partition(|it| it.is_inside && attempt.rulings.side(&it.place).is_some());
    taken_back.iter().for_each(|inside| usage.take_back(tables, inside, findings));
    let linking_files = linking_files(wordpress, attempt, &usage, tables, paths)?;
    for (table, identity) in litter {
        if let Some(versions) =
            tables.get_mut(&table).and_then(|table| table.rows.get_mut(&identity))
        {
            versions.result.clear();
            findings.waive("went-with-owner", Place::Row(table, identity));
        }
    }
    if broken.is_empty() && linking_files.is_empty() && findings.conflicts.is_empty() {
        return Ok(());
    }
    let (things, mut explained) =
        (Things::new(wordpress, attempt, &usage, tables, findings), BTreeSet::new());
    let found =
        std::mem::take(&mut findings.conflicts).into_iter().map(|conflict| things.widen(conflict));
    let dangling = broken.iter().map(|broken| (things.dangling(broken), true));
    let linked = linking_files.into_iter().map(|(file, it)| (things.linked_from(&file, it), true));
    let (mut wholes, no_parts) = (HashMap::new(), Whole::default());
    // Conflicts about one thing become one, so of those with one fate only the first lists its parts.
    let mut listed = HashSet::new();
    let is_open = |place: &Place| attempt.rulings.choice(place).is_none();
    for (mut conflict, is_about_existence) in found.chain(dangling).chain(linked) {
        let whole = match is_about_existence {
            true => wholes.entry(conflict.about.clone()).or_insert_with(|| things.whole(&conflict)),
            false => &no_parts,
        };
        if !is_about_existence || conflict.kind != ConflictKind::DeletedReference {
            things.take_along(&mut conflict);
        }
        let side = things.obvious_side(&conflict, whole);
        let side = side.filter(|side| whole.is_open || conflict.places_of(*side).any(is_open));
        if is_about_existence && listed.insert((conflict.about.clone(), side.map(Side::index))) {
            conflict.places.extend(Things::reach(&things.parts, &conflict.about));
            things.take_along(&mut conflict);
        }
        let Some(side) = side else {
            findings.conflicts.push(conflict);
            continue;
        };
        findings.rulings.extend(conflict.places_of(side).map(|place| (place.clone(), side)));
        if explained.insert(conflict.about) {
            let why = format!("{}; it is as in {}", conflict.reason, attempt.name(side));
            findings.lasting_decisions.push(Decision::new("whole-thing", conflict.subject, why));
        }
    }
    Ok(())
}

/// A thing whose existence is in dispute.
#[derive(Default)]
struct Whole {
    /// It and all that belongs to it.
    places: HashSet<Place>,
    /// One of those has no ruling yet.
    is_open: bool,
    /// What else each side's choice would take away.
    uses: Sides<Vec<Place>>,
}

fn versions<'t, 'a>(
    tables: &'t Tables<'a>,
    place: &Place,
) -> Option<(&'t TableMerge<'a>, &'t Versions)> {
    let Place::Row(table, identity) = place else { return None };
    let merge = tables.get(table)?;
    Some((merge, merge.rows.get(identity)?))
}

/// The side that has the row, if only one has.
fn keeper(versions: &Versions) -> Option<Side> {
    match (versions.source.is_empty(), versions.target.is_empty()) {
        (false, true) => Some(Side::Source),
        (true, false) => Some(Side::Target),
        _ => None,
    }
}

/// The uses in the result of something that the result lacks. Also returns the rows, such as locks,
/// that just go with what they belonged to.
fn broken_references(usage: &Usage, tables: &Tables<'_>) -> (Vec<Use>, Vec<(String, Vec<Value>)>) {
    let (mut broken, mut litter) = (Vec::new(), Vec::new());
    let is_gone = |versions: &Versions| versions.result.is_empty() && keeper(versions).is_some();
    if !tables.values().any(|merge| {
        merge.table.keyed_by_rowid
            && merge.rules.is_identified_by_key()
            && merge.rows.values().any(is_gone)
    }) {
        return (broken, litter);
    }
    for (name, merge) in tables {
        let rules = &merge.rules;
        for (identity, own, row) in
            merge.rows.iter().flat_map(|(id, own)| own.result.iter().map(move |row| (id, own, row)))
        {
            for found in usage.in_row(merge, (identity, own), row) {
                let gone = versions(tables, &found.used).filter(|(_, versions)| is_gone(versions));
                let Some(deleter) =
                    gone.and_then(|(_, versions)| keeper(versions)).map(Side::other)
                else {
                    continue;
                };
                let refers = |row: &Row| {
                    rules.references(row).iter().any(|it| thing(&it.0, it.1) == found.used)
                };
                if found.bond == Bond::Weak || own.side(deleter).iter().any(refers) {
                    continue;
                }
                let says_nothing = own.base.is_empty()
                    && own.result.iter().all(|row| rules.is_empty_reference(row));
                if rules.treatment(row) == Treatment::Merge && !says_nothing {
                    broken.push(found);
                } else if found.bond == Bond::Owner {
                    litter.push((name.clone(), identity.clone()));
                }
            }
        }
    }
    (broken, litter)
}

/// The style sheets and other texts in which one side began to name a file of an attachment that
/// the other side deleted, each with that attachment.
fn linking_files(
    wordpress: &WordPress<'_>,
    attempt: &Attempt<'_>,
    usage: &Usage,
    tables: &Tables<'_>,
    paths: &Paths,
) -> Result<Vec<(BString, Place)>> {
    let mut found = Vec::new();
    let is_going = |post: &&Place| {
        attempt.rulings.choice(post).is_none()
            && versions(tables, post).is_some_and(|(_, own)| keeper(own).is_some())
    };
    for side in Side::BOTH.into_iter().filter(|side| !usage.endangered(*side).is_empty()) {
        for (file, own) in paths.0.iter().filter(|(file, _)| WordPress::may_name_uploads(file)) {
            if *own.side(side) == own.base || own.result.is_none() {
                continue;
            }
            let named = |entry: &Option<_>| {
                let text = attempt.trees.read_file(entry.as_ref())?;
                Ok::<_, crate::Error>(wordpress.uploads_in(&text.unwrap_or_default()))
            };
            let (old, mut new) = (named(&own.base)?, named(own.side(side))?);
            new.retain(|upload| !old.contains(upload));
            let used = new.iter().filter_map(|upload| usage.endangered(side).get(upload));
            found.extend(used.filter(is_going).map(|post| (file.clone(), post.clone())));
        }
    }
    Ok(found)
}

fn new_uses(usage: &Usage, tables: &Tables<'_>, side: Side) -> HashMap<Place, Vec<Use>> {
    let mut uses = HashMap::<_, Vec<_>>::new();
    for merge in tables.values() {
        let rules = &merge.rules;
        for (identity, own) in merge.rows.iter().filter(|(_, own)| own.is_changed_by(side)) {
            let others = own.side(side.other());
            // A row that the other side deleted is a question of its own.
            if others.is_empty() && !own.base.is_empty() {
                continue;
            }
            let old = own.base.iter().chain(others).flat_map(|row| rules.references(row));
            let old: HashSet<_> = old.map(|(table, id, ..)| thing(&table, id)).collect();
            let rows = own.side(side).iter().filter(|row| rules.treatment(row) == Treatment::Merge);
            for found in rows.flat_map(|row| usage.in_row(merge, (identity, own), row)) {
                if found.bond != Bond::Weak && !old.contains(&found.used) {
                    uses.entry(found.used.clone()).or_default().push(found);
                }
            }
        }
    }
    uses
}

impl<'t, 'a> Things<'t, 'a> {
    fn new(
        wordpress: &'t WordPress<'t>,
        attempt: &'t Attempt<'t>,
        usage: &'t Usage,
        tables: &'t Tables<'a>,
        findings: &Findings,
    ) -> Self {
        // Such a file is the new attachment's alone.
        let is_renewed = |file: &_| findings.renewed_files.iter().any(|files| files.contains(file));
        let mut edges = BTreeSet::new();
        for merge in tables.values() {
            for (identity, row) in merge
                .rows
                .iter()
                .flat_map(|(id, versions)| versions.rows().map(move |row| (id, row)))
            {
                let references = merge.rules.references(row).into_iter();
                let owners: Vec<_> =
                    references.filter(|r| r.2 == Bond::Owner).map(|r| thing(&r.0, r.1)).collect();
                edges.extend(owners.iter().map(|owner| (merge.place(identity), owner.clone())));
                match owners.as_slice() {
                    [post] => edges.extend(
                        uploads::files(&merge.rules, row)
                            .into_iter()
                            .filter(|file| {
                                !is_renewed(file) || merge.rows[identity].base.is_empty()
                            })
                            .map(|file| (Place::Path(file), post.clone())),
                    ),
                    [menu, item] if is_menu_item(tables, item) => {
                        edges.insert((item.clone(), menu.clone()));
                    }
                    _ => {}
                }
            }
        }
        let (mut owners, mut parts) = (HashMap::<_, Vec<_>>::new(), HashMap::<_, Vec<_>>::new());
        for (part, owner) in edges {
            owners.entry(part.clone()).or_default().push(owner.clone());
            parts.entry(owner).or_default().push(part);
        }
        let uses = Sides::from_fn(|side| new_uses(usage, tables, side));
        Self { wordpress, attempt, tables, owners, parts, usage, uses }
    }

    /// Lists what choosing `deleter` does to a use inside a value. Other uses list themselves.
    fn list(&self, conflict: &mut Conflict, found: &Use, deleter: Side) {
        if found.is_inside {
            let name = self.describe(&found.used).unwrap_or_default();
            conflict.changes[deleter].extend(self.usage.listed(self.tables, found, &name, deleter));
        }
    }

    /// Adds to each side's choice the other side's new uses of the things that it takes away.
    fn take_along(&self, conflict: &mut Conflict) {
        for side in Side::BOTH {
            let mut waiting: Vec<_> = conflict.places_of(side).cloned().collect();
            let mut seen: HashSet<_> = waiting.iter().cloned().collect();
            while let Some(place) = waiting.pop() {
                if versions(self.tables, &place).and_then(|(_, own)| keeper(own))
                    != Some(side.other())
                {
                    continue;
                }
                for found in self.uses[side.other()].get(&place).into_iter().flatten() {
                    for place in Self::reach(&self.parts, &found.place) {
                        if seen.insert(place.clone()) {
                            self.list(conflict, found, side);
                            conflict.along[side].push(place.clone());
                            waiting.push(place);
                        }
                    }
                }
            }
        }
    }

    fn whole(&self, Conflict { kind, about, .. }: &Conflict) -> Whole {
        let mut all = Conflict::new(*kind, about.clone(), String::new(), "");
        all.places = Self::reach(&self.parts, about);
        self.take_along(&mut all);
        let is_open = all.places.iter().any(|place| self.attempt.rulings.choice(place).is_none());
        Whole { places: all.places.into_iter().collect(), is_open, uses: all.along }
    }

    /// `start` and all that the edges lead to, nearest first.
    fn reach(edges: &HashMap<Place, Vec<Place>>, start: &Place) -> Vec<Place> {
        let (mut found, mut seen) = (vec![start.clone()], BTreeSet::from([start]));
        let mut next = 0;
        while let Some(place) = found.get(next) {
            let new = edges.get(place).into_iter().flatten().filter(|place| seen.insert(place));
            found.extend(new.cloned().collect::<Vec<_>>());
            next += 1;
        }
        found
    }

    /// The largest thing that `place` is part of and that one side deleted.
    fn deleted_whole(&self, place: &Place) -> Option<Place> {
        Self::reach(&self.owners, place).into_iter().rfind(|place| {
            let is_thing = |merge: &TableMerge<'_>| {
                merge.rules.known.is_some()
                    && merge.table.keyed_by_rowid
                    && merge.rules.is_identified_by_key()
            };
            versions(self.tables, place).is_some_and(|(merge, v)| {
                is_thing(merge) && !v.base.is_empty() && keeper(v).is_some()
            })
        })
    }

    fn describe(&self, place: &Place) -> Option<String> {
        if let Some((merge, versions)) = versions(self.tables, place) {
            return versions.rows().next().map(|row| merge.rules.describe(row));
        }
        let Place::Row(table, key) = place else { return None };
        Some(self.wordpress.describe(table, key.first()?.as_integer()?))
    }

    /// Makes a conflict about the existence of `whole`.
    fn about_existence(&self, conflict: &mut Conflict, whole: Place, other_side: &str) {
        if let Some(keeper) =
            versions(self.tables, &whole).and_then(|(_, versions)| keeper(versions))
        {
            conflict.reason = self.attempt.contrast(keeper.other(), "deleted", other_side);
            let delete = "delete it, with what belongs to it or needs it";
            conflict.effects =
                Some(Sides::seen_from(keeper, "keep it, whole", delete).map(String::from));
        }
        conflict.subject = self.describe(&whole).unwrap_or_default();
        (conflict.about, conflict.allows_value) = (whole, false);
    }

    /// Also says whether it has become one about a thing's existence.
    fn widen(&self, mut conflict: Conflict) -> (Conflict, bool) {
        // What arises from keeping a thing is another question than whether to keep it.
        let is_undecided = |whole: &Place| {
            conflict.kind != ConflictKind::AmbiguousBase
                && self.attempt.rulings.choice(whole).is_none()
        };
        let rules = versions(self.tables, &conflict.about).map(|(merge, _)| &merge.rules);
        if let Some(whole) = self.deleted_whole(&conflict.about).filter(is_undecided) {
            let keeper = versions(self.tables, &whole).and_then(|(_, versions)| keeper(versions));
            conflict.kind = keeper.map_or(conflict.kind, |side| {
                side.pick(ConflictKind::RowTargetDeleted, ConflictKind::RowSourceDeleted)
            });
            if whole != conflict.about {
                conflict
                    .details
                    .iter_mut()
                    .for_each(|detail| detail.what.clone_from(&conflict.subject));
            }
            let is_binned = versions(self.tables, &whole)
                .zip(keeper)
                .is_some_and(|((merge, own), side)| merge.rules.is_binned(&own.side(side)[0]));
            self.about_existence(&mut conflict, whole, if is_binned { "binned" } else { "edited" });
            return (conflict, true);
        } else if rules.and_then(|rules| rules.kind()?.object()).is_some()
            && let Some(object) = self.owners.get(&conflict.about).and_then(|owners| owners.first())
            && let Some(subject) = self.describe(object)
        {
            let part = versions(self.tables, &conflict.about)
                .and_then(|(merge, own)| merge.rules.part(own.rows().next()?));
            let whole = std::mem::replace(&mut conflict.subject, subject);
            let meta = part.map_or(whole, |part| part.role);
            conflict.reason = format!("{meta} {}", conflict.reason);
            conflict.details.iter_mut().for_each(|detail| detail.what.clone_from(&meta));
            conflict.about = object.clone();
        } else if conflict.kind == ConflictKind::TrashConflict {
            // Comments, revisions and meta that came meanwhile are kept either way.
            let parts = self.parts.get(&conflict.about).into_iter().flatten();
            let is_mark = |merge: &TableMerge<'_>, row: &Row| {
                let name = merge.rules.value_name(row);
                name.starts_with(b"_wp_trash_meta_") || name == b"_wp_desired_post_slug"
            };
            for part in parts {
                let (Some((merge, own)), Place::Row(table, key)) =
                    (versions(self.tables, part), part)
                else {
                    continue;
                };
                if own.rows().any(|row| is_mark(merge, row)) {
                    conflict.places.push(part.clone());
                } else if own
                    .rows()
                    .any(|row| merge.rules.layout.text(row, "comment_approved") == b"post-trashed")
                {
                    conflict.places.push(Place::Cell(
                        table.clone(),
                        key.clone(),
                        "comment_approved".into(),
                    ));
                }
            }
        } else {
            let rows = conflict.places.iter().filter(|place| matches!(place, Place::Row(..)));
            let parts: Vec<_> = rows.flat_map(|row| Self::reach(&self.parts, row)).collect();
            conflict.places.extend(parts);
        }
        (conflict, false)
    }

    fn deleter(&self, used: &Place) -> Side {
        let keeper = versions(self.tables, used).and_then(|(_, own)| keeper(own));
        keeper.map_or(Side::Source, Side::other)
    }

    /// No choice edits the file.
    fn linked_from(&self, file: &BString, used: Place) -> Conflict {
        let mut conflict =
            Conflict::new(ConflictKind::DeletedReference, used.clone(), String::new(), "");
        let uses = self.attempt.uses(self.deleter(&used), "deleted", format!("file {file}"));
        self.about_existence(&mut conflict, used, "used");
        conflict.because_of(uses)
    }

    fn dangling(&self, broken: &Use) -> Conflict {
        let (referrer, referent) = (broken.row(), broken.used.clone());
        let mut conflict =
            Conflict::new(ConflictKind::DeletedReference, referrer.clone(), String::new(), "");
        let deleter = self.deleter(&referent);
        conflict.places.clear();
        conflict.along[deleter] = Self::reach(&self.parts, &broken.place);
        self.list(&mut conflict, broken, deleter);
        let mut user = self.describe(&referrer).unwrap_or_default();
        let whole = self.deleted_whole(&referent).unwrap_or(referent);
        if let Some((merge, own)) = versions(self.tables, &referrer) {
            let (_, shown) = merge.rules.shown([&own.base, &own.source, &own.target]);
            conflict = conflict.showing(&user, shown);
            if let Some(part) = own.rows().next().and_then(|row| merge.rules.part(row)) {
                let is_own = Some(&part.whole) == self.describe(&whole).as_ref();
                user = if is_own { part.role } else { part.whole };
            }
        }
        self.about_existence(&mut conflict, whole, "used");
        conflict.because_of(self.attempt.uses(deleter, "deleted", user))
    }

    /// A thing whose fate is settled takes along its minor parts, and nothing else. WordPress clears
    /// out auto-drafts by itself, which says nothing against the side that went on to write one.
    /// Whoever bins a thing, and does not use it, has no quarrel with whoever deleted it.
    fn obvious_side(&self, conflict: &Conflict, whole: &Whole) -> Option<Side> {
        let own: HashSet<_> = conflict.places.iter().collect();
        let is_part = |place: &Place| own.contains(place) || whole.places.contains(place);
        let uses = |side: Side| conflict.along[side].iter().chain(&whole.uses[side]);
        if conflict.kind == ConflictKind::DeletedReference
            && let Some(side) = self.attempt.rulings.side(&conflict.about)
        {
            let is_minor = |place: &Place| {
                versions(self.tables, place)
                    .is_some_and(|(merge, own)| own.rows().all(|row| merge.rules.is_minor(row)))
            };
            return uses(side).all(|it| is_part(it) && is_minor(it)).then_some(side);
        }
        let (merge, versions) = versions(self.tables, &conflict.about)?;
        let (rules, keeper) = (&merge.rules, keeper(versions)?);
        let status = rules.layout.text(versions.base.first()?, "post_status");
        if rules.kind() == Some(Kind::Posts) && status == b"auto-draft" {
            return Some(keeper);
        }
        let is_binned = rules.is_binned(&versions.side(keeper)[0]);
        let is_unused = uses(keeper.other()).all(is_part);
        (is_binned && is_unused && self.attempt.mode == Mode::Merge).then(|| keeper.other())
    }
}

fn is_menu_item(tables: &Tables<'_>, place: &Place) -> bool {
    versions(tables, place).is_some_and(|(merge, v)| {
        v.rows().any(|row| merge.rules.layout.text(row, "post_type") == b"nav_menu_item")
    })
}
