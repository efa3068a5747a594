//! A slug that a merge gave a row is nobody's edit. The base takes it, so that it hides no
//! deletion and conflicts with no other slug.

use bstr::BString;

use super::application::Setting;
use super::scratch::rehearse_exactly;
use super::state::{Mode, State};
use crate::Result;
use crate::history::Slugs;
use crate::plan::{Alias, Name, RowChange, Side, Sides, Step, TableChange};
use crate::sqlite::Value;
use crate::sqlite::diff::Reader;
use crate::sqlite::sql::match_all;

/// With `is_final`, the side that does not yield keeps its slugs even if it was never given the
/// new ones. Returns the changes that either side's rows are to undergo.
pub fn catch_up(
    setting: Setting<'_>,
    rows: &[Slugs],
    (yielder, is_final): (Side, bool),
    base: &mut State,
    sides: Sides<&State>,
) -> Result<Vec<Alias>> {
    let (mut made, old_base) = (Vec::new(), base.clone());
    for Slugs { row, all, given } in rows {
        let Name::Id(name, id) = row else { continue };
        let Some(table) = old_base.database.schema.table(name) else { continue };
        let app = setting.installation(Mode::Merge, [&old_base, sides.source, sides.target]);
        let rules = app.rules(table, &old_base.database);
        let alias = |from: &BString, to: &BString| Alias::Slug {
            table: name.clone(),
            id: *id,
            from: from.clone(),
            to: to.clone(),
        };
        // The row, if it has one of the slugs concerned.
        let read = |state: &State| -> Result<_> {
            let reader = Reader::new(&state.database, name, &rules.layout)?;
            let row = reader.matching(&match_all(&table.key), &[Value::Integer(*id)])?.pop();
            Ok(row.and_then(|row| {
                let slug = all.iter().find(|slug| {
                    let mut renamed = row.clone();
                    rules.rename(&mut renamed, &alias(slug, &BString::default()));
                    renamed != row
                });
                slug.map(|slug| (slug, row))
            }))
        };
        let Some((old, row)) = read(&old_base)? else { continue };
        let unedited = |side: Side| -> Result<_> {
            let slug = read(sides[side])?.map(|(slug, _)| slug);
            Ok(slug.filter(|slug| given[side].as_ref().is_none_or(|given| given == *slug)))
        };
        // Whichever side the base agrees with gives way.
        let slug = match (unedited(yielder)?, unedited(yielder.other())?) {
            (Some(yielding), Some(kept)) => {
                let keeps = is_final || given[yielder.other()].is_some();
                let (loser, winner) = if keeps { (yielding, kept) } else { (kept, yielding) };
                made.extend((loser != winner).then(|| alias(loser, winner)));
                loser
            }
            (Some(slug), None) | (None, Some(slug)) => slug,
            (None, None) => old,
        };
        if slug != old {
            let mut renamed = row.clone();
            rules.rename(&mut renamed, &alias(old, slug));
            let change = RowChange { before: Some(row), after: Some(renamed) };
            let step =
                Step { tables: vec![TableChange::edit(table, vec![change])], ..Step::default() };
            base.database = rehearse_exactly(&base.database, &step)?;
        }
    }
    Ok(made)
}
