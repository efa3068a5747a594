//! Classic menus. Each item is a post whose `menu_order` is its position, and saving a menu dates
//! all its items anew. Neither is an edit of one item: where both sides changed a menu, its order is
//! merged as a whole, and the items are numbered again.

use std::collections::BTreeSet;

use bstr::BString;

use super::site::{Kind, Known};
use super::things::thing;
use super::{TableMerge, Tables, WordPress};
use crate::Result;
use crate::content::{self, OnDispute};
use crate::merge::attempt::{Attempt, Findings};
use crate::plan::{Conflict, ConflictKind, Decision, Place, RowChange, Side};
use crate::sqlite::diff::Reader;
use crate::sqlite::{Database, Row, Value};

const ORDER: &str = "menu_order";

/// A menu, by its `term_taxonomy_id`, with the IDs of its items in the base, source and target.
struct Menu {
    id: i64,
    items: [Vec<i64>; 3],
}

impl Menu {
    fn place(&self, site: &Known) -> Place {
        let table = site.table(Kind::TermTaxonomy).into();
        Place::Cell(table, vec![Value::Integer(self.id)], ORDER.into())
    }

    fn order(&self, on_dispute: OnDispute) -> Option<Vec<i64>> {
        let [base, source, target] = &self.items;
        content::merge_order(base, source, target, on_dispute)
    }
}

fn integers(database: &Database, site: &Known, select: &str, id: i64) -> Result<Vec<i64>> {
    let has = |kind, column| {
        database.schema.table(site.table(kind)).is_some_and(|it| it.column(column).is_some())
    };
    if !has(Kind::Posts, ORDER) || !has(Kind::Relationships, "object_id") {
        return Ok(Vec::new());
    }
    let rows = database.query(select, &[Value::Integer(id)])?;
    Ok(rows.iter().flatten().filter_map(Value::as_integer).collect())
}

/// In the order in which WordPress shows them.
fn items(database: &Database, site: &Known, menu: i64) -> Result<Vec<i64>> {
    let select = format!(
        "SELECT ID FROM {} JOIN {} ON ID = object_id \
         WHERE term_taxonomy_id = ? AND post_type = 'nav_menu_item' ORDER BY {ORDER}, ID",
        site.quoted(Kind::Relationships),
        site.quoted(Kind::Posts)
    );
    integers(database, site, &select, menu)
}

fn changed_by_both(
    attempt: &Attempt<'_>,
    site: &Known,
    posts: &TableMerge<'_>,
) -> Result<Vec<Menu>> {
    let layout = &posts.rules.layout;
    let is_item = |row: &&Row| layout.text(row, "post_type") == b"nav_menu_item";
    let select = format!(
        "SELECT term_taxonomy_id FROM {} WHERE object_id = ?",
        site.quoted(Kind::Relationships)
    );
    let mut menus = BTreeSet::new();
    for row in posts.rows.values().filter_map(|versions| versions.rows().next()).filter(is_item) {
        for database in attempt.databases() {
            menus.extend(integers(
                database,
                site,
                &select,
                layout.integer(row, "ID").unwrap_or(0),
            )?);
        }
    }
    let mut shared = Vec::new();
    for id in menus {
        let [base, source, target] = attempt.databases().map(|database| items(database, site, id));
        let menu = Menu { id, items: [base?, source?, target?] };
        let [base, source, target] = &menu.items;
        let is_changed_by = |side: Side| {
            let is_changed = |id: &i64| {
                posts.rows.get(&[Value::Integer(*id)][..]).is_some_and(|it| it.is_changed_by(side))
            };
            side.pick(source, target) != base || base.iter().any(is_changed)
        };
        shared.extend(Side::BOTH.into_iter().all(is_changed_by).then_some(menu));
    }
    Ok(shared)
}

impl WordPress<'_> {
    /// Before rows are merged: hides the positions and dates of items from that merge.
    pub(super) fn set_menus_aside(
        &self,
        attempt: &Attempt<'_>,
        site: &Known,
        tables: &mut Tables<'_>,
        findings: &mut Findings,
    ) -> Result<()> {
        let Some(posts) = tables.get_mut(site.table(Kind::Posts)) else { return Ok(()) };
        let columns =
            [ORDER, "post_date", "post_date_gmt"].map(|it| posts.rules.layout.position(it));
        for menu in changed_by_both(attempt, site, posts)? {
            posts.has_work |= menu.items[0] != menu.items[1];
            for id in &menu.items[0] {
                let Some(versions) = posts.rows.get_mut(&[Value::Integer(*id)][..]) else {
                    continue;
                };
                let Some(model) = versions.rows().next().cloned() else { continue };
                for row in versions.base.iter_mut().chain(&mut versions.source) {
                    columns
                        .iter()
                        .flatten()
                        .for_each(|&at| row.cells[at] = model.cells[at].clone());
                }
                if versions.source.is_empty() && versions.base == versions.target {
                    findings.waive("deleted", thing(site.table(Kind::Posts), *id));
                }
            }
            if menu.order(attempt.rulings.on_dispute(&menu.place(site))).is_none() {
                findings.conflicts.push(self.order_conflict(attempt, site, &menu));
            }
        }
        Ok(())
    }

    fn order_conflict(&self, attempt: &Attempt<'_>, site: &Known, menu: &Menu) -> Conflict {
        let shown = menu.items.each_ref().map(|items| {
            let names = items.iter().map(|id| self.describe(site.table(Kind::Posts), *id) + "\n");
            Some(BString::from(names.collect::<String>()))
        });
        let subject = self.describe(site.table(Kind::TermTaxonomy), menu.id);
        let reason = format!("the order of its items {}", attempt.disagreement([true; 3]));
        Conflict::new(ConflictKind::CellConflict, menu.place(site), subject, reason)
            .showing("order", shown)
    }

    /// The changes to `merged` that number those menus' items in their merged order.
    pub(super) fn number_menus(
        &self,
        attempt: &Attempt<'_>,
        site: &Known,
        posts: &TableMerge<'_>,
        merged: &Database,
        findings: &mut Findings,
    ) -> Result<Vec<RowChange>> {
        let (layout, mut changes) = (&posts.rules.layout, Vec::new());
        let Some(position) = layout.position(ORDER) else { return Ok(changes) };
        let reader = Reader::new(merged, site.table(Kind::Posts), layout)?;
        for menu in changed_by_both(attempt, site, posts)? {
            let order =
                menu.order(attempt.rulings.on_dispute(&menu.place(site))).unwrap_or_default();
            let (present, known) =
                (BTreeSet::from_iter(items(merged, site, menu.id)?), changes.len());
            for (id, number) in order.into_iter().filter(|id| present.contains(id)).zip(1..) {
                for before in reader.matching("ID = ?", &[Value::Integer(id)])? {
                    let cell = Place::Cell(
                        posts.rules.name.clone(),
                        vec![Value::Integer(id)],
                        ORDER.into(),
                    );
                    findings.waive("reordered", cell);
                    let mut after = before.clone();
                    after.cells[position] = before.cells[position].with_integer(number);
                    changes.extend(
                        (after != before)
                            .then_some(RowChange { before: Some(before), after: Some(after) }),
                    );
                }
            }
            if changes.len() > known {
                let subject = self.describe(site.table(Kind::TermTaxonomy), menu.id);
                findings.decisions.push(Decision::new(
                    "reordered",
                    subject,
                    "its items were numbered again",
                ));
            }
        }
        Ok(changes)
    }
}
