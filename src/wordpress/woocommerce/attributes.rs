//! Variations, and a product's defaults, name an attribute's term by its slug. WooCommerce rewrites
//! them when the slug changes, but only those that it can see.

use std::collections::BTreeMap;

use bstr::{BString, ByteSlice};

use super::super::site::{Kind, Known};
use super::super::{TableRules, Tables};
use super::Touch;
use crate::content::{Key, php};
use crate::merge::attempt::Attempt;
use crate::plan::Side;
use crate::sqlite::{Database, Row, Value};

const DEFAULTS: &[u8] = b"_default_attributes";

/// The terms that a meta row names: each one's taxonomy, encoded as in an address, and its slug.
pub fn terms_named(rules: &TableRules<'_>, row: &Row) -> Vec<(BString, BString)> {
    let (name, value) = (rules.value_name(row), rules.value(row));
    if let Some(taxonomy) = name.strip_prefix(b"attribute_") {
        return vec![(taxonomy.into(), value.into())];
    }
    let defaults = (name == DEFAULTS).then(|| php::parse(value)).flatten();
    let entries = defaults.iter().flat_map(|it| it.entries());
    Vec::from_iter(entries.filter_map(|(key, slug)| match key {
        Key::Name(taxonomy) => Some(((&**taxonomy).into(), (&*slug.as_bytes()?).into())),
        Key::Int(_) => None,
    }))
}

/// Finds the slugs that one side wrote, and whose terms have another one in the result.
pub fn follow_slugs(
    site: &Known,
    attempt: &Attempt<'_>,
    tables: &Tables<'_>,
    merged: &Database,
    touches: &mut BTreeMap<i64, Touch>,
) {
    let has_terms = tables.get(site.table(Kind::Terms)).is_some_and(|it| !it.rows.is_empty());
    let Some(meta) = tables.get(site.table(Kind::PostMeta)).filter(|_| has_terms) else { return };
    let terms = [Kind::Terms, Kind::TermTaxonomy].map(|it| site.quoted(it)).join(" JOIN ");
    let select = |column, key| {
        format!("SELECT {column} FROM {terms} USING (term_id) WHERE {key} = ? AND taxonomy = ?")
    };
    let (by_slug, by_id) = (select("term_id", "slug"), select("slug", "term_id"));
    let slug_now = |side, (taxonomy, slug): &(BString, BString)| {
        let taxonomy = Value::text(&*form_urlencoded::parse(taxonomy).next()?.0);
        let own = &attempt.state(side).database;
        let id = own.value(&by_slug, &[Value::text(slug), taxonomy.clone()]).ok()??;
        Some(merged.value(&by_id, &[id, taxonomy]).ok()??.bytes()).filter(|now| now != slug)
    };
    let rules = &meta.rules;
    for own in meta.rows.values() {
        let [row] = &own.result[..] else { continue };
        let Some(post) = rules.layout.integer(row, "post_id") else { continue };
        let (name, mut value) = (rules.value_name(row), rules.value(row).to_vec());
        for term in terms_named(rules, row) {
            let has = |side| own.side(side).iter().any(|it| terms_named(rules, it).contains(&term));
            let writer = Side::BOTH.into_iter().find(|side| has(*side) && !has(side.other()));
            let Some(now) = writer.and_then(|side| slug_now(side, &term)) else { continue };
            let entry = |slug: &[u8]| [&term.0[..], slug].map(|it| php::string(it).to_bytes());
            value = match name {
                DEFAULTS => value.replace(entry(&term.1).concat(), entry(&now).concat()),
                _ => now.into(),
            };
        }
        if value != rules.value(row) {
            let touch = touches.entry(post).or_default();
            (touch.is_brought, touch.is_blended) = (true, true);
            touch.renamed.push((name.to_str_lossy().into(), value));
        }
    }
}
