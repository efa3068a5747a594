//! To a visitor, a post in the trash is gone. So one side must not trash what the other edited or
//! began to use. A choice settles only whether it is in the trash, and the rest of it still merges.

use std::cell::LazyCell;
use std::collections::{BTreeMap, BTreeSet};

use bstr::ByteSlice;

use super::cells::{DATES, NO_DATE};
use super::references::Bond;
use super::site::{Kind, Known, thing};
use super::{Role, TableMerge, TableRules, Tables, Treatment};
use crate::merge::attempt::{Attempt, Findings};
use crate::merge::versions::Versions;
use crate::plan::{Conflict, ConflictKind, Place, Side, Sides};
use crate::sqlite::{Row, Value};

/// A post that one side put in the trash, and the other still has out of it.
struct Trashed {
    trasher: Side,
    subject: String,
    /// The cells that trashing it wrote, with its status first.
    cells: Vec<Place>,
}

impl Trashed {
    fn of(rules: &TableRules<'_>, identity: &[Value], own: &Versions) -> Option<Self> {
        let ([base], [source], [target]) = (&own.base[..], &own.source[..], &own.target[..]) else {
            return None;
        };
        let trasher = match [base, source, target].map(|row| rules.is_trashed(row)) {
            [false, true, false] => Side::Source,
            [false, false, true] => Side::Target,
            _ => return None,
        };
        let (trashed, text) = (trasher.pick(source, target), |row, it| rules.layout.text(row, it));
        let mut columns = vec!["post_status"];
        // WordPress frees its slug, and dates a draft.
        let slug = text(trashed, "post_name");
        columns.extend(slug.contains_str("__trashed").then_some("post_name"));
        columns.extend(DATES.iter().filter(|_| text(base, "post_date_gmt") == NO_DATE));
        columns.retain(|column| text(base, column) != text(trashed, column));
        let cell = |column: &str| Place::Cell(rules.name.clone(), identity.into(), column.into());
        let cells = columns.into_iter().map(cell).collect();
        Some(Self { trasher, subject: rules.describe(base), cells })
    }

    fn conflict(&self, post: &Place, reason: String) -> Conflict {
        let mut conflict =
            Conflict::new(ConflictKind::TrashConflict, post.clone(), self.subject.clone(), reason);
        conflict.places.clone_from(&self.cells);
        // Each is taken whole.
        Side::BOTH.into_iter().for_each(|side| conflict.along[side].clone_from(&self.cells));
        conflict.with_effects(self.trasher, "leave it in the trash", "take it out of the trash")
    }
}

/// The posts of whose meta and terms `side` changed live-only ones, and none that is work. A sale
/// stamps its product, but is no edit.
fn merely_sold(tables: &Tables<'_>, side: Side) -> BTreeSet<Place> {
    let (mut sold, mut edited) = (BTreeSet::new(), BTreeSet::new());
    for TableMerge { rules, rows, .. } in tables.values() {
        let is_part = |site: &&Known| matches!(site.kind, Kind::PostMeta | Kind::Relationships);
        let Some(site) = rules.known.filter(is_part) else { continue };
        for own in rows.values().filter(|own| own.is_changed_by(side)) {
            let Some(row) = own.side(side).first().or(own.base.first()) else { continue };
            let Some(id) = rules.layout.integer(row, site.kind.id_column()) else { continue };
            let post = thing(site.table(Kind::Posts), id);
            let says_nothing = own.base.is_empty() && rules.is_empty_reference(row);
            if matches!(rules.treatment(row), Treatment::Live { .. }) {
                sold.insert(post);
            } else if !says_nothing && rules.is_work(&own.base, own.side(side)) {
                edited.insert(post);
            }
        }
    }
    &sold - &edited
}

pub fn review(attempt: &Attempt<'_>, tables: &Tables<'_>, findings: &mut Findings) {
    let (rulings, mut trashed, mut conflicts) = (attempt.rulings, BTreeMap::new(), Vec::new());
    let sold = LazyCell::new(|| Sides::from_fn(|side| merely_sold(tables, side)));
    for merge in tables.values().filter(|merge| merge.rules.kind() == Some(Kind::Posts)) {
        for (identity, own) in &merge.rows {
            let Some(found) = Trashed::of(&merge.rules, identity, own) else { continue };
            let (rules, post) = (&merge.rules, merge.place(identity));
            let is_settled = [&post, &found.cells[0]].iter().any(|it| rulings.choice(it).is_some());
            if is_settled || rulings.is_disputed(&post) {
                continue;
            }
            let edited = &own.side(found.trasher.other())[0];
            let differs = |role| rules.differs_in(&own.base[0], edited, &[role]);
            if differs(Role::Data)
                || differs(Role::Modified) && !sold[found.trasher.other()].contains(&post)
            {
                let (what, shown) = rules.shown([&own.base, &own.source, &own.target]);
                let reason = attempt.contrast(found.trasher, "trashed", "edited");
                conflicts.push(found.conflict(&post, reason).showing(what, shown));
            }
            trashed.insert(post, found);
        }
    }
    conflicts.extend(new_uses(attempt, tables, &trashed));
    // These lead the other conflicts about their posts, and stand in for those in the same cells.
    let cells: BTreeSet<_> = conflicts.iter().flat_map(|it| it.places.clone()).collect();
    let is_covered = |it: &Conflict| matches!(&it.places[..], [cell] if cells.contains(cell));
    conflicts.extend(findings.conflicts.drain(..).filter(|it| !is_covered(it)));
    findings.conflicts = conflicts;
}

fn new_uses(
    attempt: &Attempt<'_>,
    tables: &Tables<'_>,
    trashed: &BTreeMap<Place, Trashed>,
) -> Vec<Conflict> {
    let mut conflicts = Vec::new();
    for merge in tables.values().filter(|_| !trashed.is_empty()) {
        let rules = &merge.rules;
        // Children and attachments outlive their parent's trashing.
        let needs = |rows: &[Row]| -> BTreeSet<_> {
            let in_use = rows.iter().filter(|row| !rules.is_trashed(row));
            let references = in_use.flat_map(|row| rules.references(row));
            let parent = rules.layout.position("post_parent");
            let needed = references.filter(|it| it.2 == Bond::Needs && Some(it.3) != parent);
            needed.map(|(table, id, ..)| thing(&table, id)).collect()
        };
        for (identity, own) in &merge.rows {
            for post in needs(&own.result) {
                let Some(found @ Trashed { trasher, .. }) = trashed.get(&post) else { continue };
                if needs(own.side(*trasher)).contains(&post) || needs(&own.base).contains(&post) {
                    continue;
                }
                let row = &own.result[0];
                let user = rules.part(row).map_or_else(|| rules.describe(row), |part| part.whole);
                let uses = attempt.uses(*trasher, "trashed", user.clone());
                let mut conflict = (found.conflict(&post, String::new()).because_of(uses))
                    .showing(user, rules.shown([&own.base, &own.source, &own.target]).1);
                // As WordPress does when it trashes the front page.
                if rules.value_name(row).starts_with(b"page_")
                    && rules.kind() == Some(Kind::Options)
                {
                    conflict.places.push(merge.place(identity));
                }
                conflicts.push(conflict);
            }
        }
    }
    conflicts
}
