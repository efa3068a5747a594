//! A slug that a merge gave a row is nobody's edit. The base takes it, so that it hides no
//! deletion and conflicts with no other slug.

use std::collections::BTreeMap;

use bstr::BString;

use super::application::Setting;
use super::scratch::rehearse_exactly;
use super::state::{Mode, State};
use crate::Result;
use crate::plan::{Alias, RowChange, Side, Sides, Step, TableChange};
use crate::sqlite::Value;
use crate::sqlite::diff::Reader;
use crate::sqlite::sql::match_all;

/// `given` are the changes of slug on each side since the base. With `is_final`, the side that does
/// not yield keeps its slugs even if they are the older ones. Returns the changes that either
/// side's rows are to undergo.
pub fn catch_up(
    setting: Setting<'_>,
    given: Sides<&[Alias]>,
    (yielder, is_final): (Side, bool),
    base: &mut State,
    sides: Sides<&State>,
) -> Result<Vec<Alias>> {
    let mut tables = BTreeMap::<_, BTreeMap<_, Sides<Vec<[&BString; 2]>>>>::new();
    for side in Side::BOTH {
        for alias in given[side] {
            if let Alias::Slug { table, id, from, to } = alias {
                tables.entry(table).or_default().entry(*id).or_default()[side].push([from, to]);
            }
        }
    }
    let mut made = Vec::new();
    for (name, rows) in tables {
        let Some(table) = base.database.schema.table(name) else { continue };
        let app = setting.installation(Mode::Merge, [base, sides.source, sides.target]);
        let (rules, mut changes) = (app.rules(table, &base.database), Vec::new());
        for (id, given) in rows {
            let alias = |from: &BString, to: &BString| Alias::Slug {
                table: name.clone(),
                id,
                from: from.clone(),
                to: to.clone(),
            };
            // The row, if it has one of the slugs concerned.
            let read = |state: &State| -> Result<_> {
                let reader = Reader::new(&state.database, name, &rules.layout)?;
                let row = reader.matching(&match_all(&table.key), &[Value::Integer(id)])?.pop();
                Ok(row.and_then(|row| {
                    let slug = given.iter().flatten().flatten().find(|slug| {
                        let mut renamed = row.clone();
                        rules.rename(&mut renamed, &alias(slug, &BString::default()));
                        renamed != row
                    });
                    slug.map(|slug| (*slug, row))
                }))
            };
            let Some((old, row)) = read(base)? else { continue };
            let slugs = Sides { source: read(sides.source)?, target: read(sides.target)? };
            let slugs = slugs.map(|found| found.map(|(slug, _)| slug));
            let [yielding, keeping] = [yielder, yielder.other()].map(|side| {
                let is_given = |slug: &&BString| given[side].iter().any(|[_, to]| to == slug);
                let leads_on = given[side].iter().flatten().any(|slug| *slug == old);
                slugs[side].filter(|slug| *slug == old || leads_on && is_given(slug))
            });
            // Whichever side the base agrees with gives way.
            let slug = match (yielding, keeping) {
                (Some(slug), Some(kept)) if kept == old && !is_final => {
                    made.extend((slug != kept).then(|| alias(kept, slug)));
                    continue;
                }
                (Some(slug), Some(kept)) => {
                    made.extend((slug != kept).then(|| alias(slug, kept)));
                    slug
                }
                (Some(slug), None) | (None, Some(slug)) => slug,
                (None, None) => continue,
            };
            let mut renamed = row.clone();
            rules.rename(&mut renamed, &alias(old, slug));
            changes.extend(
                (slug != old).then_some(RowChange { before: Some(row), after: Some(renamed) }),
            );
        }
        let tables =
            Vec::from_iter((!changes.is_empty()).then(|| TableChange::edit(table, changes)));
        let database = rehearse_exactly(&base.database, &Step { tables, ..Step::default() })?;
        drop(rules);
        base.database = database;
    }
    Ok(made)
}
