//! What WordPress works out from other rows: counts, and caches that it rebuilds when they are gone.
//!
//! A count that only one side touched is right as that side has it, so only the others are redone.

use std::collections::{BTreeMap, BTreeSet};

use bstr::ByteSlice;

use super::site::{Kind, Known};
use super::treatment::CACHE;
use super::{Mode, TableMerge, Tables, WordPress, driver};
use crate::Result;
use crate::merge::attempt::{Attempt, Findings};
use crate::merge::versions::Versions;
use crate::plan::{Decision, Place, RowChange, Side, Step, TableChange};
use crate::sqlite::diff::Reader;
use crate::sqlite::sql::{match_all, quote};
use crate::sqlite::{Database, Row, Value};

struct Deriver<'d> {
    wordpress: &'d WordPress<'d>,
    attempt: &'d Attempt<'d>,
    tables: &'d Tables<'d>,
    merged: &'d Database,
    changes: BTreeMap<String, Vec<RowChange>>,
    findings: &'d mut Findings,
}

impl WordPress<'_> {
    pub(super) fn derive<'d>(
        &'d self,
        attempt: &'d Attempt<'d>,
        tables: &'d Tables<'d>,
        merged: &'d Database,
        findings: &'d mut Findings,
    ) -> Result<Step> {
        let mut deriver = Deriver {
            wordpress: self,
            attempt,
            tables,
            merged,
            changes: BTreeMap::new(),
            findings,
        };
        for (name, site) in
            self.known.iter().filter(|(name, _)| merged.schema.tables.contains_key(*name))
        {
            match site.kind {
                Kind::Posts => {
                    deriver.count_comments(site)?;
                    deriver.follow_positions(site)?;
                }
                Kind::TermTaxonomy => deriver.count_terms(site)?,
                Kind::Options | Kind::SiteMeta => {
                    deriver.count_users(name, site)?;
                    if matches!(self.mode, Mode::Merge | Mode::Undo) {
                        deriver.drop_caches(name, site)?;
                    }
                }
                Kind::Driver if name == driver::COLUMNS => deriver.number_columns()?,
                _ => {}
            }
        }
        let edit =
            |(name, rows): (String, _)| TableChange::edit(&merged.schema.tables[&name], rows);
        Ok(Step { tables: deriver.changes.into_iter().map(edit).collect(), ..Step::default() })
    }
}

/// The values of `column` in the rows that `side` changed, as they were and as they are.
fn touched(
    merge: Option<&TableMerge<'_>>,
    side: Side,
    column: &str,
    matters: impl Fn(&Versions) -> bool,
) -> BTreeSet<Value> {
    let Some(merge) = merge else { return BTreeSet::new() };
    let changed =
        merge.rows.values().filter(|versions| versions.is_changed_by(side) && matters(versions));
    let rows = changed.flat_map(|versions| versions.base.iter().chain(versions.side(side)));
    rows.filter_map(|row| merge.rules.layout.cell(row, column)).cloned().collect()
}

/// Whether `side` changed this column, in a row that it has or had.
fn changes<'m>(
    merge: Option<&'m TableMerge<'_>>,
    side: Side,
    column: &'m str,
) -> impl Fn(&Versions) -> bool {
    move |versions| {
        let cell = |rows: &[Row]| merge?.rules.layout.cell(rows.first()?, column).cloned();
        cell(&versions.base) != cell(versions.side(side))
    }
}

impl Deriver<'_> {
    fn has(&self, site: &Known, kind: Kind, column: &str) -> bool {
        self.merged
            .schema
            .table(site.table(kind))
            .is_some_and(|table| table.column(column).is_some())
    }

    /// What both sides touched. Once a conflict, a selection or a rule has held something back, what either touched.
    fn in_doubt(
        &self,
        mut touched_by: impl FnMut(Side) -> Result<BTreeSet<Value>>,
    ) -> Result<BTreeSet<Value>> {
        let (source, target) = (touched_by(Side::Source)?, touched_by(Side::Target)?);
        let is_whole = self.attempt.rulings.is_empty()
            && !self.attempt.is_partial
            && self.findings.left.is_empty();
        Ok(if is_whole { &source & &target } else { &source | &target })
    }

    /// Sets a column in the rows with these values, or with `None` deletes them.
    fn edit(
        &mut self,
        name: &str,
        (columns, values): (&[&str], &[Value]),
        set: Option<(&str, i64)>,
    ) -> Result<()> {
        let rules = self.wordpress.rules(&self.merged.schema.tables[name], self.merged);
        for before in
            Reader::new(self.merged, name, &rules.layout)?.matching(&match_all(columns), values)?
        {
            let after = set.and_then(|(column, number)| {
                let (mut after, position) = (before.clone(), rules.layout.position(column)?);
                after.cells[position] = before.cells[position].with_integer(number);
                Some(after)
            });
            if after.as_ref() != Some(&before) {
                let (table, identity) = (rules.name.clone(), rules.identity(&before));
                self.findings.waive(
                    "derived",
                    match set {
                        Some((column, _)) => {
                            Place::Cell(table, identity, column.to_ascii_lowercase())
                        }
                        None => Place::Row(table, identity),
                    },
                );
                self.findings.decisions.push(match set {
                    Some((column, number)) => Decision::new(
                        "recounted",
                        rules.describe(&before),
                        format!("{column} is {number}"),
                    ),
                    None => Decision::new(
                        "cache-dropped",
                        rules.describe(&before),
                        "WordPress will rebuild it",
                    ),
                });
                self.changes
                    .entry(name.into())
                    .or_default()
                    .push(RowChange { before: Some(before), after });
            }
        }
        Ok(())
    }

    fn follow_positions(&mut self, site: &Known) -> Result<()> {
        let posts = self.tables.get(site.table(Kind::Posts));
        let Some(posts) = posts.filter(|_| self.attempt.mode.merges_lists()) else { return Ok(()) };
        let items =
            self.wordpress.number_menus(self.attempt, site, posts, self.merged, self.findings)?;
        let notes = super::footnotes::sort(site, self.tables, self.merged, self.findings)?;
        for (kind, rows) in [(Kind::Posts, items), (Kind::PostMeta, notes)] {
            if !rows.is_empty() {
                self.changes.entry(site.table(kind).into()).or_default().extend(rows);
            }
        }
        Ok(())
    }

    fn count_comments(&mut self, site: &Known) -> Result<()> {
        if !self.has(site, Kind::Posts, "comment_count")
            || !self.has(site, Kind::Comments, "comment_post_ID")
        {
            return Ok(());
        }
        let [posts, comments] =
            [Kind::Posts, Kind::Comments].map(|kind| self.tables.get(site.table(kind)));
        let doubtful = self.in_doubt(|side| {
            Ok(&touched(comments, side, "comment_post_ID", |_| true)
                | &touched(posts, side, "ID", changes(posts, side, "comment_count")))
        })?;
        let mut select = format!(
            "SELECT count(*) FROM {} WHERE comment_post_ID = ?",
            site.quoted(Kind::Comments)
        );
        let tests = [
            ("comment_approved", "CAST(comment_approved AS TEXT) = '1'"),
            ("comment_type", "+comment_type IS NOT 'note'"),
        ];
        for (_, test) in tests.iter().filter(|(column, _)| self.has(site, Kind::Comments, column)) {
            select += &format!(" AND {test}");
        }
        for post in doubtful.into_iter().map(|id| [id]) {
            let count = count(self.merged, &select, &post)?;
            self.edit(site.table(Kind::Posts), (&["ID"], &post), Some(("comment_count", count)))?;
        }
        Ok(())
    }

    fn count_terms(&mut self, site: &Known) -> Result<()> {
        if !self.has(site, Kind::TermTaxonomy, "count")
            || !self.has(site, Kind::Relationships, "object_id")
        {
            return Ok(());
        }
        let [posts, terms, links] = [Kind::Posts, Kind::TermTaxonomy, Kind::Relationships]
            .map(|kind| self.tables.get(site.table(kind)));
        let relationships = site.quoted(Kind::Relationships);
        let doubtful = self.in_doubt(|side| {
            let mut ids = &touched(links, side, "term_taxonomy_id", |_| true)
                | &touched(terms, side, "term_taxonomy_id", changes(terms, side, "count"));
            // The target's own assignment may have gone with a post that the source deleted.
            let is_dropped = |own: &Versions| side == Side::Source && own.result != own.target;
            ids.extend(touched(links, Side::Target, "term_taxonomy_id", is_dropped));
            for post in touched(posts, side, "ID", changes(posts, side, "post_status")) {
                ids.extend(
                    self.merged
                        .query(
                            &format!(
                                "SELECT term_taxonomy_id FROM {relationships} WHERE object_id = ?"
                            ),
                            &[post],
                        )?
                        .concat(),
                );
            }
            Ok(ids)
        })?;

        let all = format!("SELECT count(*) FROM {relationships} WHERE term_taxonomy_id = ?");
        let published = format!(
            "{all} AND (SELECT post_status FROM {} WHERE ID = object_id) = 'publish'",
            site.quoted(Kind::Posts)
        );
        let ways = if self.has(site, Kind::Posts, "post_status") {
            vec![&published, &all]
        } else {
            vec![&all]
        };
        let stored = format!(
            "SELECT count, taxonomy FROM {} WHERE term_taxonomy_id = ?",
            site.quoted(Kind::TermTaxonomy)
        );
        for id in doubtful.into_iter().map(|id| [id]) {
            let row = |database: &Database| -> Result<_> {
                let has_tables = [Kind::TermTaxonomy, Kind::Relationships]
                    .iter()
                    .all(|kind| database.schema.table(site.table(*kind)).is_some());
                Ok(if has_tables { database.query(&stored, &id)?.pop() } else { None })
            };
            let Some(current) = row(self.merged)? else { continue };
            let is_core =
                matches!(current[1].as_text(), Some(b"category" | b"post_tag" | b"nav_menu"));
            // A plugin may count its terms in any way. One that explains both sides is taken as its.
            let mut counts = [0; 3];
            let mut ways = ways.clone();
            for (at, database) in
                self.attempt.databases().into_iter().enumerate().filter(|_| !is_core)
            {
                let Some(number) = row(database)?.and_then(|row| row[0].as_integer()) else {
                    continue;
                };
                counts[at] = number;
                ways.retain(|way| {
                    at == 0
                        || at == 1 && self.attempt.is_partial
                        || count(database, way, &id).is_ok_and(|count| count == number)
                });
            }
            let summed = counts[1].saturating_add(counts[2]).saturating_sub(counts[0]).max(0);
            let count = ways.first().map_or(Ok(summed), |way| count(self.merged, way, &id))?;
            self.edit(
                site.table(Kind::TermTaxonomy),
                (&["term_taxonomy_id"], &id),
                Some(("count", count)),
            )?;
        }
        Ok(())
    }

    fn count_users(&mut self, name: &str, site: &Known) -> Result<()> {
        let (users, any) = (self.tables.get(site.table(Kind::Users)), || Value::Null);
        let doubtful = self.in_doubt(|side| {
            Ok(touched(users, side, "ID", changes(users, side, "ID"))
                .iter()
                .map(|_| any())
                .collect())
        })?;
        if let Some(([.., key], value)) = site
            .kind
            .named_values()
            .filter(|_| !doubtful.is_empty() && self.has(site, Kind::Users, "ID"))
        {
            let count = count(
                self.merged,
                &format!("SELECT count(*) FROM {}", site.quoted(Kind::Users)),
                &[],
            )?;
            self.edit(name, (&[key], &[Value::text("user_count")]), Some((value, count)))?;
        }
        Ok(())
    }

    /// A cache that the source changed or cleared may be stale for the data that comes with it.
    fn drop_caches(&mut self, name: &str, site: &Known) -> Result<()> {
        let mut stale = BTreeSet::<Vec<u8>>::new();
        for (merge, versions) in self
            .tables
            .get(name)
            .iter()
            .flat_map(|merge| merge.rows.values().map(move |versions| (merge, versions)))
        {
            let Some(row) = versions.rows().next() else { continue };
            let (rules, option) = (&merge.rules, merge.rules.value_name(row));
            let differs = |rows: &[Row]| rules.meaning(rows) != rules.meaning(&versions.source);
            if rules.treatment(row) == CACHE
                && differs(&versions.base)
                && differs(&versions.target)
                && !option.contains_str("_transient_timeout_")
            {
                stale.extend([
                    option.into(),
                    option.replacen("_transient_", "_transient_timeout_", 1),
                ]);
            }
        }
        if let Some(terms) =
            self.tables.get(site.table(Kind::TermTaxonomy)).filter(|_| site.kind == Kind::Options)
        {
            let parent = |rows: &[Row]| {
                rows.first().and_then(|row| terms.rules.layout.integer(row, "parent")).unwrap_or(0)
            };
            for versions in terms
                .rows
                .values()
                .filter(|versions| parent(&versions.result) != parent(&versions.target))
            {
                stale.extend(
                    versions.rows().map(|row| {
                        [terms.rules.layout.text(row, "taxonomy"), b"_children"].concat()
                    }),
                );
            }
        }
        let Some(([.., key], _)) = site.kind.named_values() else { return Ok(()) };
        let place = |option| Place::Row(name.into(), vec![Value::text(option)]);
        self.findings.outdated.extend(stale.iter().map(place));
        stale
            .into_iter()
            .try_for_each(|option| self.edit(name, (&[key], &[Value::text(option)]), None))
    }

    /// Columns that both sides added to one table have the same position.
    fn number_columns(&mut self) -> Result<()> {
        let columns = self.tables.get(driver::COLUMNS);
        let select = format!(
            "SELECT COLUMN_NAME FROM {} WHERE TABLE_NAME = ?1 \
             ORDER BY ORDINAL_POSITION, (SELECT cid FROM pragma_table_info(?1) WHERE name = COLUMN_NAME)",
            quote(driver::COLUMNS),
        );
        for table in self.in_doubt(|side| Ok(touched(columns, side, "TABLE_NAME", |_| true)))? {
            for (position, column) in
                (1..).zip(self.merged.query(&select, std::slice::from_ref(&table))?.concat())
            {
                let row = (&["TABLE_NAME", "COLUMN_NAME"][..], &[table.clone(), column][..]);
                self.edit(driver::COLUMNS, row, Some(("ORDINAL_POSITION", position)))?;
            }
        }
        Ok(())
    }
}

fn count(database: &Database, select: &str, parameters: &[Value]) -> Result<i64> {
    Ok(database.value(select, parameters)?.as_ref().and_then(Value::as_integer).unwrap_or(0))
}
