//! The stock, the sales and the coupon use with which something starts on main: without the
//! branch's test orders, and with the real ones that main took before an undo.

use std::collections::BTreeMap;

use super::super::Tables;
use super::super::edits::Edits;
use super::super::site::{Kind, Known};
use super::Touch;
use super::orders::{Item, Orders};
use super::product::number;
use super::shop::Shop;
use crate::Result;
use crate::merge::FreshId;
use crate::merge::attempt::Attempt;
use crate::merge::live::Flow;
use crate::sqlite::{Database, Value};

pub struct First {
    pub stock: Option<f64>,
    pub sales: Option<f64>,
    /// The merged rows do not say so yet.
    pub is_correction: bool,
}

/// Files each line under its product and under its variation.
fn by_post(items: &[Item]) -> BTreeMap<i64, Vec<&Item>> {
    let mut all = BTreeMap::<_, Vec<_>>::new();
    for item in items {
        [item.product, item.variation].iter().for_each(|id| all.entry(*id).or_default().push(item));
    }
    all
}

fn sum<'i>(items: impl Iterator<Item = &'i &'i Item>, figure: impl Fn(&Item) -> f64) -> f64 {
    items.fold(0.0, |sum, item| sum + figure(item))
}

pub fn of_products(
    shop: &Shop<'_>,
    attempt: &Attempt<'_>,
    merged: &Database,
    touches: &BTreeMap<i64, Touch>,
) -> Result<BTreeMap<i64, First>> {
    let touches = Vec::from_iter(touches.iter().filter(|(_, touch)| !touch.firsts.is_empty()));
    if touches.is_empty() {
        return Ok(BTreeMap::new());
    }
    let (is_to_live, [base, source, target]) = (attempt.flow == Flow::ToLive, attempt.databases());
    let branch = if is_to_live { source } else { target };
    let [in_base, in_branch, in_target, in_result] =
        [base, branch, target, merged].map(|it| Orders::new(shop, it));
    // A variation's sales are counted on its product.
    let ids = touches.iter().flat_map(|(id, _)| [Some(**id), shop.head_of(**id)]).flatten();
    let ids = Vec::from_iter(ids);
    let mut tests = in_branch.items(&ids)?;
    tests.retain(|item| !in_result.has(item));
    let real = if is_to_live { in_result.items(&ids)? } else { Vec::new() };
    let (tests, real) = (by_post(&tests), by_post(&real));
    let figure = |database, id, key| number(&Value::Text(shop.value_in(database, id, key)?));

    let mut firsts = BTreeMap::new();
    for (&id, touch) in touches {
        let head = shop.head_of(id).unwrap_or(id);
        let [own_tests, own_real, all_tests, all_real] =
            [tests.get(&id), real.get(&id), tests.get(&head), real.get(&head)]
                .map(|items| items.map_or(&[][..], Vec::as_slice));
        let is_new = shop.value_in(base, id, "_stock_status").is_none();
        // A refresh brings main's orders, but no stock or sales of a product that main lacks.
        let counted = figure(branch, head, "total_sales").unwrap_or_default()
            - sum(all_tests.iter(), |it| it.sold);
        let lags =
            is_new && counted < sum(all_real.iter().filter(|it| in_branch.has(it)), |it| it.sold);
        let is_unseen = |item: &&&Item| {
            in_target.has(item) && (lags || !in_branch.has(item) && !in_base.has(item))
        };
        // A variation has a stock of its own, or else draws on its product's.
        let taken = |item: &Item| {
            let has_own = shop.manages_stock(branch, item.variation);
            let holder = if has_own { item.variation } else { item.product };
            if holder == id { item.taken } else { 0.0 }
        };
        // Older tests drew on the stock that was counted before.
        let recent = own_tests.iter().filter(|it| !(touch.counts_again && in_base.has(it)));
        let change = sum(recent, taken) - sum(own_real.iter().filter(is_unseen), taken);
        let first = |key| figure(branch, id, key).filter(|_| touch.firsts.contains(key));
        let stock = first("_stock").map(|stock| stock + change);
        let sales =
            first("total_sales").filter(|_| id == head).map(|_| match is_new || !is_to_live {
                true => sum(own_real.iter(), |it| it.sold),
                false => counted.max(0.0) + sum(own_real.iter().filter(is_unseen), |it| it.sold),
            });
        let differs = |new: Option<f64>, key| new.is_some() && new != figure(merged, id, key);
        let is_correction =
            !own_tests.is_empty() || differs(stock, "_stock") || differs(sales, "total_sales");
        firsts.insert(id, First { stock, sales, is_correction });
    }
    Ok(firsts)
}

/// WooCommerce erases a stock that it does not count. If an undo has it counted again, it is the
/// one from before, less what has been sold since.
pub fn after_undo(
    shop: &Shop<'_>,
    attempt: &Attempt<'_>,
    merged: &Database,
    touches: &BTreeMap<i64, Touch>,
) -> Result<BTreeMap<i64, First>> {
    let ([before, now], mut firsts) = (attempt.sides(), BTreeMap::new());
    let has_switch = touches.iter().filter(|(_, touch)| touch.keys.contains("_manage_stock"));
    let resumes = |id: &i64| {
        shop.manages_stock(merged, *id)
            && shop.value_in(now, *id, "_manage_stock").is_some_and(|it| it != "yes")
    };
    let ids = Vec::from_iter(has_switch.map(|(id, _)| *id).filter(resumes));
    if ids.is_empty() {
        return Ok(firsts);
    }
    let (mut since, earlier) = (Orders::new(shop, now).items(&ids)?, Orders::new(shop, before));
    since.retain(|item| !earlier.has(item));
    let since = by_post(&since);
    for id in ids {
        let sold = sum(since.get(&id).into_iter().flatten(), |item| {
            let has_own = item.variation != id && shop.manages_stock(now, item.variation);
            if has_own { 0.0 } else { item.sold }
        });
        let old = shop.value_in(before, id, "_stock").and_then(|it| number(&Value::Text(it)));
        let stock = old.map(|old| old - sold);
        firsts.insert(id, First { stock, sales: None, is_correction: true });
    }
    Ok(firsts)
}

/// Gives each coupon that comes to main the uses that main's orders have made of it.
pub fn count_coupons(
    shop: &Shop<'_>,
    site: &Known,
    tables: &Tables<'_>,
    fresh_id: &mut FreshId<'_>,
    edits: &mut Edits<'_>,
) -> Result<()> {
    let Some(posts) = tables.get(site.table(Kind::Posts)) else { return Ok(()) };
    let layout = &posts.rules.layout;
    let new = posts.rows.values().filter(|own| own.target.is_empty()).flat_map(|own| &own.result);
    let coupons = new.filter(|row| layout.text(row, "post_type") == b"shop_coupon");
    for id in coupons.filter_map(|row| layout.integer(row, "ID")) {
        let users = Orders::new(shop, edits.merged).users_of(id)?;
        if !users.is_empty()
            && let Some(coupon) = shop.family(id)?.first_mut()
        {
            coupon.set("usage_count", [users.len().to_string()]);
            coupon.set("_used_by", users);
            shop.save(coupon, fresh_id, edits)?;
        }
    }
    Ok(())
}
