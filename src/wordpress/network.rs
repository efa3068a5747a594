//! A site of a network is a row of `blogs`, a dozen tables, its members' roles and a folder of
//! uploads. A conflict about its existence is one conflict.

use std::collections::BTreeSet;

use super::WordPress;
use super::site::{Kind, Known};
use crate::Result;
use crate::merge::attempt::{Attempt, Findings};
use crate::plan::{ConflictKind, Place, Side};
use crate::sqlite::Value;
use crate::sqlite::sql::quote;

impl WordPress<'_> {
    pub(super) fn gather_sites(
        &self,
        attempt: &Attempt<'_>,
        findings: &mut Findings,
    ) -> Result<()> {
        for (posts, site) in self
            .tables_of(Kind::Posts)
            .filter(|_| !findings.conflicts.is_empty())
            .collect::<Vec<_>>()
        {
            let Some(id) = site.blog.as_ref().and_then(|blog| blog.parse().ok()) else { continue };
            let row = Place::Row(site.table(Kind::Blogs).into(), vec![Value::Integer(id)]);
            let present = attempt.definitions(posts).map(|table| table.is_some());
            let is_made_twice =
                findings.conflicts.iter().any(|c| c.about == row) && present == [false, true, true];
            if present[1] == present[2] && !is_made_twice {
                continue;
            }
            let places = self.parts_of_site(site, &row)?;
            let is_part = |place: &Place| match place {
                Place::Row(table, _) if table.starts_with(&site.prefix) => true,
                place => places.contains(place),
            };
            for conflict in
                findings.conflicts.iter_mut().filter(|conflict| is_part(&conflict.about))
            {
                conflict.places.extend(places.iter().cloned());
                // Two different sites with one address are about both.
                if conflict.kind == ConflictKind::DuplicateSite {
                    continue;
                }
                let deleter = if present[1] { Side::Target } else { Side::Source };
                conflict.kind = if is_made_twice {
                    ConflictKind::RowInsertCollision
                } else {
                    deleter.pick(ConflictKind::RowSourceDeleted, ConflictKind::RowTargetDeleted)
                };
                conflict.subject = self.describe(site.table(Kind::Blogs), id);
                conflict.reason = attempt.disagreement(present);
                (conflict.about, conflict.allows_value) = (row.clone(), false);
                conflict.both.clear();
            }
        }
        // Whichever site loses an address takes its tables along.
        for conflict in
            findings.conflicts.iter_mut().filter(|c| c.kind == ConflictKind::DuplicateSite)
        {
            for (_, site) in self.tables_of(Kind::Posts) {
                let id = site
                    .blog
                    .as_ref()
                    .and_then(|blog| blog.parse().ok())
                    .map_or(Value::Null, Value::Integer);
                let row = Place::Row(site.table(Kind::Blogs).into(), vec![id]);
                if conflict.places.contains(&row) {
                    conflict.places.extend(self.parts_of_site(site, &row)?);
                }
            }
        }
        Ok(())
    }

    fn parts_of_site(&self, site: &Known, row: &Place) -> Result<BTreeSet<Place>> {
        let mut places =
            BTreeSet::from([row.clone(), Place::Path(super::uploads::folder(self, site))]);
        let members = site.table(Kind::UserMeta);
        for database in self.databases() {
            let tables =
                database.schema.tables.keys().filter(|name| name.starts_with(&site.prefix));
            places.extend(tables.cloned().map(Place::Table));
            if database.schema.table(members).is_some() {
                let select = format!(
                    "SELECT user_id, meta_key FROM {} WHERE instr(lower(meta_key), ?) = 1",
                    quote(members)
                );
                let roles = database.query(&select, &[Value::text(&site.prefix)])?;
                places
                    .extend(roles.into_iter().map(|identity| Place::Row(members.into(), identity)));
            }
        }
        Ok(places)
    }
}
