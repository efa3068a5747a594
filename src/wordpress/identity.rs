//! Things that WordPress finds by name, and so allows only one of. If both sides made one, the
//! yielding side's takes the ID of the other's, and the two are merged as one row.

use std::collections::{BTreeMap, BTreeSet};

use bstr::ByteSlice;

use super::site::{Kind, Known};
use super::{TableMerge, Tables};
use crate::Result;
use crate::merge::attempt::{Attempt, Findings};
use crate::plan::{Alias, Decision, Side, Sides};
use crate::sqlite::{Row, Value};

pub(super) const ONE_PER_THEME: [&[u8]; 4] =
    [b"wp_global_styles", b"wp_template", b"wp_template_part", b"custom_css"];

type NaturalKey = Vec<Value>;

/// The source's and the target's new rows that have the same name.
fn namesakes<'t>(
    merge: &'t TableMerge<'_>,
    mut name: impl FnMut(Side, &Row) -> Result<Option<NaturalKey>>,
) -> Result<Vec<Sides<&'t Row>>> {
    let is_new = |side| merge.rows.values().any(|versions| versions.added_by(side).is_some());
    let mut named = BTreeMap::<NaturalKey, Sides<Vec<&Row>>>::new();
    for side in Side::BOTH.into_iter().filter(|side| is_new(side.other())) {
        for row in merge.rows.values().filter_map(|versions| versions.added_by(side)) {
            if let Some(name) = name(side, row)? {
                named.entry(name).or_default()[side].push(row);
            }
        }
    }
    // Where a side has several already, there is no telling which is meant.
    Ok(named
        .into_values()
        .filter_map(|Sides { source, target }| {
            (source.len() == 1 && target.len() == 1)
                .then(|| Sides { source: source[0], target: target[0] })
        })
        .collect())
}

/// Makes each pair of rows one, or none of them. Returns those that already share their ID.
fn unify(
    yielder: Side,
    tables: &Tables<'_>,
    pairs: &[(&str, i64, i64)],
    subject: String,
    findings: &mut Findings,
) -> Vec<(String, i64)> {
    let oriented =
        |&(table, source, target)| yielder.pick((table, source, target), (table, target, source));
    let pairs: Vec<_> = pairs.iter().map(oriented).collect();
    // If the yielder uses that ID for something else, the collision is settled first.
    let is_taken = |&(table, from, to): &(&str, i64, i64)| {
        from != to
            && tables[table]
                .rows
                .get(&vec![Value::Integer(to)])
                .is_some_and(|versions| !versions.side(yielder).is_empty())
    };
    if pairs.iter().any(is_taken) {
        return Vec::new();
    }
    let moves = pairs.iter().filter(|(_, from, to)| from != to);
    if moves.clone().next().is_some() {
        findings.aliases.extend(moves.map(|&(table, from, to)| Alias::Id {
            table: table.into(),
            from,
            to,
        }));
        return Vec::new();
    }
    findings.decisions.push(Decision::new(
        "unified",
        subject,
        "both sides made it, and it is one thing",
    ));
    pairs.iter().map(|&(table, id, _)| (table.to_owned(), id)).collect()
}

fn mark_twins(tables: &mut Tables<'_>, twins: Vec<(String, i64)>) {
    for (table, id) in twins {
        if let Some(versions) =
            tables.get_mut(&table).and_then(|merge| merge.rows.get_mut(&vec![Value::Integer(id)]))
        {
            versions.twins = true;
        }
    }
}

/// By the natural keys that unite. Two assignments with one key unite their terms.
pub fn unify_by_keys(
    yielder: Side,
    tables: &mut Tables<'_>,
    findings: &mut Findings,
) -> Result<()> {
    let (mut twins, mut taken) = (Vec::new(), BTreeSet::new());
    for merge in tables.values().filter(|it| it.rules.possible_hits().any(|hit| hit.rule.unite)) {
        let rules = &merge.rules;
        let key = |_, row: &Row| Ok(rules.natural_keys(row).find(|it| it.0.unite).map(|it| it.2));
        for rows in namesakes(merge, key)? {
            let pairs = match rules.known.filter(|site| site.kind == Kind::Relationships) {
                Some(site) => new_terms(
                    site,
                    tables,
                    rows.map(|it| rules.layout.integer(it, "term_taxonomy_id")),
                ),
                None => {
                    let ids = rows.map(|row| rules.identity(row)[0].as_integer());
                    let ids = ids.source.zip(ids.target).filter(|_| merge.table.keyed_by_rowid);
                    ids.map(|(source, target)| vec![(rules.name.as_str(), source, target)])
                }
            };
            // A thing that would be one with two others is left to a person.
            if let Some(pairs @ [(table, source, target), ..]) = pairs.as_deref()
                && taken.insert((table.to_string(), Some(*source), None))
                && taken.insert((table.to_string(), None, Some(*target)))
            {
                let subject = rules.wordpress.describe(table, *target);
                twins.extend(unify(yielder, tables, pairs, subject, findings));
            }
        }
    }
    mark_twins(tables, twins);
    Ok(())
}

/// Both IDs of the terms that the sides made, given the one that assignments have.
fn new_terms<'s>(
    site: &'s Known,
    tables: &Tables<'_>,
    ids: Sides<Option<i64>>,
) -> Option<Vec<(&'s str, i64, i64)>> {
    let [terms, taxonomy] = [Kind::Terms, Kind::TermTaxonomy].map(|kind| site.table(kind));
    let merge = tables.get(taxonomy).filter(|_| tables.contains_key(terms))?;
    let term = |side| {
        let row = merge.rows.get(&vec![Value::Integer(ids[side]?)])?.added_by(side)?;
        merge.rules.layout.integer(row, "term_id")
    };
    Some(vec![
        (terms, term(Side::Source)?, term(Side::Target)?),
        (taxonomy, ids.source?, ids.target?),
    ])
}

/// By taxonomy, slug and parent. Children follow on the next try, once their parents are one.
pub fn unify_terms(
    yielder: Side,
    site: &Known,
    tables: &mut Tables<'_>,
    findings: &mut Findings,
) -> Result<()> {
    let names = [Kind::Terms, Kind::TermTaxonomy].map(|kind| site.table(kind));
    let [Some(terms), Some(taxonomy)] = names.map(|name| tables.get(name)) else { return Ok(()) };
    let layout = &taxonomy.rules.layout;
    let term = |side, row: &Row| {
        terms.rows.get(&vec![layout.cell(row, "term_id")?.clone()])?.added_by(side)
    };
    let name = |side, row: &Row| {
        let slug = term(side, row).and_then(|term| terms.rules.layout.cell(term, "slug"));
        let places =
            ["taxonomy", "parent"].into_iter().filter_map(|column| layout.cell(row, column));
        Ok(slug.map(|slug| places.chain([slug]).map(Value::folded).collect()))
    };
    let mut twins = Vec::new();
    for Sides { source, target } in namesakes(taxonomy, name)? {
        let ids = |table, column| {
            Some((table, layout.integer(source, column)?, layout.integer(target, column)?))
        };
        if let (Some(a), Some(b), Some(term)) = (
            ids(names[0], "term_id"),
            ids(names[1], "term_taxonomy_id"),
            term(Side::Target, target),
        ) {
            twins.extend(unify(yielder, tables, &[a, b], terms.rules.describe(term), findings));
        }
    }
    mark_twins(tables, twins);
    Ok(())
}

/// Templates, template parts, styles and custom CSS by theme and slug; autosaves by post and author.
pub fn unify_posts(
    attempt: &Attempt<'_>,
    site: &Known,
    tables: &mut Tables<'_>,
    findings: &mut Findings,
) -> Result<()> {
    let table = site.table(Kind::Posts);
    let Some(posts) = tables.get(table) else { return Ok(()) };
    let (rules, layout) = (&posts.rules, &posts.rules.layout);
    let cells = |row: &Row, columns: &[&str]| -> NaturalKey {
        columns.iter().filter_map(|name| layout.cell(row, name)).cloned().collect()
    };
    let id = |row: &Row| layout.integer(row, "ID").unwrap_or_default();

    let themes = format!(
        "SELECT slug FROM {} JOIN {} USING (term_taxonomy_id) JOIN {} USING (term_id) \
         WHERE object_id = ? AND taxonomy = 'wp_theme' ORDER BY slug",
        site.quoted(Kind::Relationships),
        site.quoted(Kind::TermTaxonomy),
        site.quoted(Kind::Terms),
    );
    let singleton = |side, row: &Row| {
        let is_live = !matches!(layout.text(row, "post_status"), b"trash" | b"auto-draft");
        if !is_live
            || !ONE_PER_THEME.contains(&layout.text(row, "post_type"))
                && rules.first_content(row).is_none()
        {
            return Ok(None);
        }
        let database = &attempt.state(side).database;
        let has_terms = [Kind::Relationships, Kind::TermTaxonomy, Kind::Terms]
            .iter()
            .all(|kind| database.schema.table(site.table(*kind)).is_some());
        let themes = if has_terms {
            database.query(&themes, &[Value::Integer(id(row))])?.concat()
        } else {
            Vec::new()
        };
        Ok(Some([cells(row, &["post_type", "post_name"]), themes].concat()))
    };
    let mut twins = Vec::new();
    for Sides { source, target } in namesakes(posts, singleton)? {
        twins.extend(unify(
            attempt.yielder,
            tables,
            &[(table, id(source), id(target))],
            rules.describe(target),
            findings,
        ));
    }

    let autosave = |_, row: &Row| {
        Ok(layout
            .text(row, "post_name")
            .ends_with_str("-autosave-v1")
            .then(|| cells(row, &["post_parent", "post_author"])))
    };
    for Sides { source, target } in namesakes(posts, autosave)? {
        let is_later =
            layout.text(source, "post_modified_gmt") > layout.text(target, "post_modified_gmt");
        let (winner, older) =
            if is_later { (Side::Source, target) } else { (Side::Target, source) };
        let place = posts.place(&[Value::Integer(id(older))]);
        if id(source) != id(target) && attempt.rulings.choice(&place).is_none() {
            findings.rulings.push((place, winner));
            findings.lasting_decisions.push(Decision::new(
                "autosave",
                rules.describe(older),
                "its author has a later autosave",
            ));
        }
    }
    mark_twins(tables, twins);
    Ok(())
}
