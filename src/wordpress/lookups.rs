//! The searches on which a change to one of WordPress's rows depends. See [`Lookups`].

use super::TableRules;
use super::references::Bond;
use super::site::Kind::{self, *};
use crate::plan::{Lookups, Side};
use crate::sqlite::diff::Pair;
use crate::sqlite::{Row, Value};

/// Each kind of thing, with the indexed columns in which other rows name it.
const NAMED_IN: [(Kind, &[(Kind, &str)]); 5] = [
    (
        Posts,
        &[
            (PostMeta, "post_id"),
            (Comments, "comment_post_ID"),
            (Relationships, "object_id"),
            (Posts, "post_parent"),
        ],
    ),
    (Comments, &[(CommentMeta, "comment_id"), (Comments, "comment_parent")]),
    (Users, &[(UserMeta, "user_id"), (Posts, "post_author")]),
    (Terms, &[(TermMeta, "term_id"), (TermTaxonomy, "term_id")]),
    (TermTaxonomy, &[(Relationships, "term_taxonomy_id")]),
];

pub(super) fn add(rules: &TableRules<'_>, [before, after]: &Pair, lookups: &mut Lookups) {
    match (before, after) {
        (old, Some(new)) => add_needs(rules, old.as_ref(), new, lookups),
        (Some(old), None) => add_dependants(rules, old, lookups),
        (None, None) => {}
    }
}

fn add_dependants(rules: &TableRules<'_>, gone: &Row, lookups: &mut Lookups) {
    let Some(site) = rules.known else { return };
    let places = NAMED_IN.iter().filter(|it| it.0 == site.kind).flat_map(|it| it.1);
    for ((kind, column), id) in
        places.zip(rules.layout.cell(gone, site.kind.id_column()).into_iter().cycle())
    {
        lookups.add(site.table(*kind), column, id.clone());
    }
}

/// What it newly refers to must stay, and a name that it newly claims must stay free.
fn add_needs(rules: &TableRules<'_>, old: Option<&Row>, new: &Row, lookups: &mut Lookups) {
    let is_in_target = |table: &str, id| {
        let target = &rules.wordpress.sides[Side::Target];
        let own = target.schema.table(table).filter(|it| it.keyed_by_rowid)?;
        (!target.ids(own, id..=id).ok()?.is_empty()).then(|| own.key[0].clone())
    };
    let known = old.map(|it| rules.references(it)).unwrap_or_default();
    for (table, id, bond, place) in
        rules.references(new).into_iter().filter(|it| it.2 != Bond::Weak && !known.contains(it))
    {
        let Some(key) = is_in_target(&table, id) else { continue };
        lookups.add(&table, &key, Value::Integer(id));
        // The site may be giving the same owner meta of the same name.
        if bond == Bond::Owner && !rules.naming.is_empty() {
            lookups.add(&rules.name, &rules.layout.columns[place].name, new.cells[place].clone());
        }
    }
    let known = old.map(|it| rules.claims(it)).unwrap_or_default();
    for (_, column, _) in rules.claims(new).into_iter().filter(|it| !known.contains(it)) {
        rules
            .layout
            .cell(new, column)
            .into_iter()
            .for_each(|it| lookups.add(&rules.name, column, it.clone()));
    }
}
