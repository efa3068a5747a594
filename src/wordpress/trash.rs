//! To a visitor, a post in the trash is gone. So one side must not trash what the other began to use.

use std::collections::{BTreeSet, HashMap};

use super::Tables;
use super::references::Bond;
use super::site::Kind;
use super::things::thing;
use crate::merge::attempt::Attempt;
use crate::plan::{Conflict, ConflictKind, Side};
use crate::sqlite::Row;

pub fn new_uses(attempt: &Attempt<'_>, tables: &Tables<'_>) -> Vec<Conflict> {
    let mut trashed = HashMap::new();
    for merge in tables.values().filter(|merge| merge.rules.kind() == Some(Kind::Posts)) {
        for (identity, own) in &merge.rows {
            let rows = [&own.base, &own.source, &own.target, &own.result];
            if let [Some(false), Some(by_source), Some(by_target), Some(true)] =
                rows.map(|rows| rows.first().map(|row| merge.rules.is_trashed(row)))
                && by_source != by_target
                && attempt.rulings.choice(&merge.place(identity)).is_none()
            {
                let trasher = if by_source { Side::Source } else { Side::Target };
                trashed
                    .insert(merge.place(identity), (trasher, merge.rules.describe(&own.base[0])));
            }
        }
    }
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
                let Some((trasher, subject)) = trashed.get(&post) else { continue };
                if needs(own.side(*trasher)).contains(&post) || needs(&own.base).contains(&post) {
                    continue;
                }
                let row = &own.result[0];
                let user = rules.part(row).map_or_else(|| rules.describe(row), |part| part.whole);
                let uses = attempt.uses(*trasher, "trashed", user.clone());
                let mut conflict =
                    Conflict::new(ConflictKind::TrashConflict, post, subject.clone(), "")
                        .because_of(uses)
                        .showing(user, rules.shown([&own.base, &own.source, &own.target]).1)
                        .with_effects(
                            *trasher,
                            "leave it in the trash",
                            "take it out of the trash",
                        );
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
