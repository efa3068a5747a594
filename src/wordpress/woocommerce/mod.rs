//! What WooCommerce works out when a product is saved: the price that it charges, whether it is
//! in stock, its rating, and the tables by which the shop sorts and filters.
//!
//! Where a merged product is just as the source has it, that has been done. The others are redone.

mod attributes;
mod firsts;
mod lookups;
mod orders;
mod product;
mod shop;
mod visibility;

use std::collections::{BTreeMap, BTreeSet};

pub use attributes::terms_named;
use firsts::First;
use orders::ITEMS;
use product::Product;
use shop::Shop;

use super::edits::Edits;
use super::site::{Kind, Known};
use super::{Tables, WordPress};
use crate::Result;
use crate::merge::attempt::Attempt;
use crate::merge::live::Flow;
use crate::merge::{FreshId, Mode};
use crate::plan::{Decision, Side};
use crate::sqlite::Database;

const PRICES: [&str; 5] =
    ["_price", "_regular_price", "_sale_price", "_sale_price_dates_from", "_sale_price_dates_to"];
const REVIEWS: [&str; 3] = ["_wc_review_count", "_wc_rating_count", "_wc_average_rating"];
const STOCK: [&str; 4] = ["_stock", "_stock_status", "_manage_stock", "_backorders"];

/// What a merge did to one post and its parts.
#[derive(Default)]
struct Touch {
    /// The source changed it, or the merge changes the target's.
    is_brought: bool,
    /// The result is not just the source's.
    is_blended: bool,
    /// The meta keys that it brought.
    keys: BTreeSet<&'static str>,
    /// It brought something that the table of attributes may follow from.
    moves_attributes: bool,
    /// The meta keys for which main has no value, so that the one from before the tests counts.
    firsts: BTreeSet<&'static str>,
    /// It begins to count its stock, and what main has there is left from an earlier time.
    counts_again: bool,
    /// Meta keys with their new values, where those named a term by a slug that it has lost.
    renamed: Vec<(String, Vec<u8>)>,
}

pub fn recompute(
    wordpress: &WordPress<'_>,
    site: &Known,
    attempt: &Attempt<'_>,
    tables: &Tables<'_>,
    fresh_id: &mut FreshId<'_>,
    edits: &mut Edits<'_>,
) -> Result<()> {
    let Some(shop) = Shop::open(wordpress, site, edits.merged) else { return Ok(()) };
    let mut touches = touches(site, attempt, tables);
    attributes::follow_slugs(site, attempt, tables, edits.merged, &mut touches);
    if attempt.flow == Flow::FromLive {
        for id in in_removed_orders(&shop, tables) {
            if shop.value_in(&attempt.source.database, id, "_stock_status").is_none() {
                let touch = touches.entry(id).or_default();
                (touch.is_brought, touch.firsts) = (true, ["_stock", "total_sales"].into());
                touch.keys.insert("_stock");
            }
        }
    }
    if attempt.flow == Flow::ToLive {
        firsts::count_coupons(&shop, site, tables, fresh_id, edits)?;
        find_restarts(&shop, attempt, edits.merged, &mut touches);
    }
    let is_undo = attempt.mode == Mode::Undo;
    let find = if is_undo { firsts::after_undo } else { firsts::of_products };
    let firsts = find(&shop, attempt, edits.merged, &touches)?;
    for (id, first) in firsts.iter().filter(|_| is_undo || attempt.flow == Flow::ToLive) {
        if let Some(stock) = first.stock.filter(|_| shop.manages_stock(edits.merged, *id)) {
            let why = format!("it starts with a stock of {stock}");
            let subject = wordpress.describe(site.table(Kind::Posts), *id);
            edits.findings.decisions.push(Decision::new("first-stock", subject, why));
        }
    }
    let mut families = BTreeMap::<i64, Vec<(i64, &Touch)>>::new();
    // The target's own changes to a variation count only if the merge brings some to the product.
    for is_brought in [true, false] {
        for (id, touch) in touches.iter().filter(|(_, it)| it.is_brought == is_brought) {
            match shop.head_of(*id) {
                Some(head) if is_brought || families.contains_key(&head) => {
                    families.entry(head).or_default().push((*id, touch));
                }
                _ => {}
            }
        }
        if families.is_empty() {
            return Ok(());
        }
    }
    let mut gains = visibility::Gains::default();
    for (head, touches) in families {
        let is_corrected = |id| firsts.get(id).is_some_and(|it| it.is_correction);
        let is_in_doubt = touches.iter().any(|(id, touch)| touch.is_blended || is_corrected(id));
        if !is_in_doubt && !touches.iter().any(|(_, touch)| touch.moves_attributes) {
            continue;
        }
        let mut family = shop.family(head)?;
        if is_in_doubt {
            let touches = BTreeMap::from_iter(touches);
            for product in family.iter_mut() {
                if let Some(touch) = touches.get(&product.id) {
                    redo(&shop, attempt, product, touch, firsts.get(&product.id));
                    if REVIEWS.iter().any(|key| touch.keys.contains(key)) {
                        shop.count_reviews(product)?;
                    }
                }
            }
            shop.sync(&mut family)?;
            let mut is_changed = false;
            for product in &family {
                is_changed |= shop.save(product, fresh_id, edits)?;
                is_changed |= gains.file(&shop, product, edits)?;
                is_changed |= lookups::of_meta(&shop, product, edits)?;
            }
            let why =
                "its price, stock status, rating and the shop's tables follow the merged values";
            let decision = || {
                Decision::new("recomputed", wordpress.describe(site.table(Kind::Posts), head), why)
            };
            edits.findings.decisions.extend(is_changed.then(decision));
        }
        lookups::of_attributes(&shop, head, &family, edits)?;
    }
    gains.recount(&shop, edits)
}

/// A stock that main does not count is no stock, so it gives way to a first one.
fn find_restarts(
    shop: &Shop<'_>,
    attempt: &Attempt<'_>,
    merged: &Database,
    touches: &mut BTreeMap<i64, Touch>,
) {
    let [source, target] = attempt.sides();
    for (&id, touch) in touches.iter_mut().filter(|(_, it)| it.keys.contains("_manage_stock")) {
        let stock = |database| shop.value_in(database, id, "_stock");
        if shop.manages_stock(merged, id)
            && !shop.manages_stock(target, id)
            && stock(source) != stock(merged)
        {
            touch.counts_again = true;
            touch.firsts.insert("_stock");
        }
    }
}

fn redo(
    shop: &Shop<'_>,
    attempt: &Attempt<'_>,
    product: &mut Product,
    touch: &Touch,
    first: Option<&First>,
) {
    touch.renamed.iter().for_each(|(key, value)| product.set(key, [value]));
    if let Some(First { stock, sales, is_correction: true }) = first {
        stock.iter().for_each(|stock| product.set("_stock", [stock.to_string()]));
        sales.iter().for_each(|sales| product.set("total_sales", [sales.to_string()]));
    }
    if PRICES.iter().any(|key| touch.keys.contains(key)) {
        product.work_out_price(crate::clock::now().as_second());
    }
    if product.manages_stock() && STOCK.iter().any(|key| touch.keys.contains(key)) {
        product.work_out_stock_status(shop.sold_out_at);
    } else if touch.keys.contains("_manage_stock") {
        // Nothing is counted any more, so the status is the one that whoever decided so chose.
        let chosen = shop.value_in(&attempt.source.database, product.id, "_stock_status");
        chosen.into_iter().for_each(|status| product.set("_stock_status", [status]));
    }
}

fn touches(site: &Known, attempt: &Attempt<'_>, tables: &Tables<'_>) -> BTreeMap<i64, Touch> {
    let mut touches = BTreeMap::<i64, Touch>::new();
    let own = [Kind::Posts, Kind::PostMeta, Kind::Relationships]
        .map(|it| (site.table(it).into(), it.id_column()));
    let lookups =
        [lookups::META, lookups::ATTRIBUTES].map(|it| (site.prefix.clone() + it, "product_id"));
    let taxonomy = site.quoted(Kind::TermTaxonomy);
    let select = format!(
        "SELECT 1 FROM {taxonomy} WHERE term_taxonomy_id = ? AND taxonomy = 'product_type'"
    );
    let is_type = |wordpress: &WordPress<'_>, term| wordpress.look_up(&select, term).is_some();
    for (name, column) in own.into_iter().chain(lookups) {
        let Some(merge) = tables.get(&name) else { continue };
        let rules = &merge.rules;
        for own in merge.rows.values() {
            let Some(row) = own.rows().next() else { continue };
            let name = rules.value_name(row);
            let mut keys = PRICES.iter().chain(&STOCK).chain(&REVIEWS).chain(&lookups::SOURCES);
            let key = keys.find(|key| key.as_bytes() == name).copied();
            let is_attribute = name == b"_product_attributes" || name.starts_with(b"attribute_");
            let matters = match rules.kind() {
                Some(Kind::Posts) => rules.layout.text(row, "post_type").starts_with(b"product"),
                Some(Kind::PostMeta) => key.is_some() || is_attribute,
                _ => true,
            };
            let Some(id) = rules.layout.integer(row, column).filter(|_| matters) else { continue };
            let (touch, is_taken) = (touches.entry(id).or_default(), own.result != own.target);
            // Two sides that each got one review have the same count.
            let is_counted_twice =
                key.is_some_and(|key| REVIEWS.contains(&key)) && own.is_changed_by(Side::Target);
            // A sale may have begun or ended since the source worked out its price.
            let is_dated = is_taken
                && name.starts_with(b"_sale_price_dates_")
                && own.result.iter().any(|it| !rules.value(it).is_empty());
            touch.is_blended |= own.result != own.source || is_counted_twice || is_dated;
            if is_taken || own.is_changed_by(Side::Source) {
                touch.is_brought = true;
                touch.keys.extend(key);
                touch.moves_attributes |= key.is_none_or(|key| key == "_stock_status");
            }
            // A variable product's status came from its variations, and says nothing without them.
            let term = rules.layout.integer(row, "term_taxonomy_id").filter(|_| is_taken);
            if attempt.mode == Mode::Undo && term.is_some_and(|it| is_type(rules.wordpress, it)) {
                touch.keys.insert("_manage_stock");
            }
            if is_taken && attempt.flow == Flow::ToLive && rules.is_live_only(row) {
                touch.firsts.extend(key);
            }
        }
    }
    // A review that stays behind is still in the source's rating.
    if let Some(comments) = tables.get(site.table(Kind::Comments)) {
        let held = comments.rows.values().filter(|own| own.result != own.source);
        for row in held.flat_map(|own| &own.source) {
            let post = comments.rules.layout.integer(row, "comment_post_ID");
            let touch = post.and_then(|id| touches.get_mut(&id));
            touch.into_iter().for_each(|it| it.is_blended = true);
        }
    }
    touches
}

/// The products in the test orders that a refresh removes, since a merge has left them behind.
fn in_removed_orders(shop: &Shop<'_>, tables: &Tables<'_>) -> Vec<i64> {
    let Some(merge) = shop.table(ITEMS).and_then(|it| tables.get(&it.name)) else {
        return Vec::new();
    };
    let removed =
        merge.rows.values().filter(|own| own.result.is_empty()).flat_map(|own| &own.target);
    let layout = &merge.rules.layout;
    let named = removed
        .filter(|it| matches!(layout.text(it, "meta_key"), b"_product_id" | b"_variation_id"));
    named.filter_map(|row| layout.integer(row, "meta_value").filter(|id| *id > 0)).collect()
}
