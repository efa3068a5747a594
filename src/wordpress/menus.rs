//! Classic menus. Each item is a post whose `menu_order` is its position, and saving a menu dates
//! all its items anew. Neither is an edit of one item: where both sides changed a menu, the order
//! of each submenu is merged as a whole, and the items are numbered again, each after its parent.

use std::collections::{BTreeMap, BTreeSet};

use bstr::BString;

use super::site::{Kind, Known, thing};
use super::{TableMerge, Tables, WordPress};
use crate::Result;
use crate::content::{self, OnDispute};
use crate::merge::attempt::{Attempt, Findings};
use crate::plan::{Conflict, ConflictKind, Decision, Place, RowChange, Side};
use crate::sqlite::diff::Reader;
use crate::sqlite::{Database, Row, Value};

const ORDER: &str = "menu_order";

/// Each item's parent, or 0 for one at the top.
type Parents = BTreeMap<i64, i64>;

/// A menu, by its `term_taxonomy_id`, with the IDs of its items in the base, source and target.
struct Menu {
    id: i64,
    items: [Vec<i64>; 3],
    parents: [Parents; 3],
}

impl Menu {
    fn place(&self, site: &Known) -> Place {
        let table = site.table(Kind::TermTaxonomy).into();
        Place::Cell(table, vec![Value::Integer(self.id)], ORDER.into())
    }

    /// As they will be, unless both sides gave an item another parent. That is a conflict of its own.
    fn merged_parents(&self) -> Parents {
        let [base, source, target] = &self.parents;
        let moved = source.iter().filter(|(id, parent)| base.get(id) != Some(parent));
        source.iter().chain(target).chain(moved).map(|(id, parent)| (*id, *parent)).collect()
    }

    /// The items of `parents`, each followed by its submenu.
    fn order(&self, parents: &Parents, on_dispute: OnDispute) -> Option<Vec<i64>> {
        let mut submenus = BTreeMap::new();
        for parent in BTreeSet::from_iter(parents.values()) {
            let [base, source, target] = [0, 1, 2].map(|at| {
                let is_child = |id: &&i64| {
                    [parents, &self.parents[at]].iter().all(|it| it.get(id) == Some(parent))
                };
                Vec::from_iter(self.items[at].iter().filter(is_child).copied())
            });
            let mut children = content::merge_order(&base, &source, &target, on_dispute)?;
            let others = parents.iter().filter(|it| it.1 == parent && !children.contains(it.0));
            children.extend(Vec::from_iter(others.map(|(id, _)| *id)));
            submenus.insert(*parent, children);
        }
        let (mut order, mut waiting) = (Vec::new(), Vec::new());
        // The top comes first. Whatever it does not lead to has lost its parent.
        while let Some((_, children)) = submenus.pop_first() {
            waiting.extend(children.into_iter().rev());
            while let Some(id) = waiting.pop() {
                order.push(id);
                waiting.extend(submenus.remove(&id).into_iter().flatten().rev());
            }
        }
        Some(order)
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

fn parents(database: &Database, site: &Known, items: &[i64]) -> Result<Parents> {
    let select = format!(
        "SELECT meta_value FROM {} WHERE post_id = ? AND meta_key = '_menu_item_menu_item_parent'",
        site.quoted(Kind::PostMeta)
    );
    let has_meta = database.schema.table(site.table(Kind::PostMeta)).is_some();
    let parent = |id: &i64| {
        let found = if has_meta { integers(database, site, &select, *id)?.pop() } else { None };
        Ok((*id, found.filter(|parent| items.contains(parent)).unwrap_or(0)))
    };
    items.iter().map(parent).collect()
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
        let (items, databases) = ([base?, source?, target?], attempt.databases());
        let [base, source, target] = [0, 1, 2].map(|at| parents(databases[at], site, &items[at]));
        let menu = Menu { id, items, parents: [base?, source?, target?] };
        let [base, source, target] = &menu.items;
        let is_changed_by = |side: Side| {
            let is_changed = |id: &i64| {
                posts.rows.get(&[Value::Integer(*id)][..]).is_some_and(|it| it.is_changed_by(side))
            };
            side.pick(source, target) != base
                || menu.parents[side.pick(1, 2)] != menu.parents[0]
                || base.iter().any(is_changed)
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
            let on_dispute = attempt.rulings.on_dispute(&menu.place(site));
            if menu.order(&menu.merged_parents(), on_dispute).is_none() {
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
            let parents = parents(merged, site, &items(merged, site, menu.id)?)?;
            let order = [attempt.rulings.on_dispute(&menu.place(site)), OnDispute::Target]
                .into_iter()
                .find_map(|on_dispute| menu.order(&parents, on_dispute));
            let known = changes.len();
            for (id, number) in order.into_iter().flatten().zip(1..) {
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
