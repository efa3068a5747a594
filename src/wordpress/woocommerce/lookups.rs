//! The tables by which a shop sorts and filters its products.

use std::collections::BTreeMap;

use bstr::ByteSlice;

use super::super::edits::Edits;
use super::product::{IN_STOCK, Product, number};
use super::shop::{Shop, filled};
use crate::Result;
use crate::content::php;
use crate::sqlite::Value;

pub const META: &str = "wc_product_meta_lookup";
pub const ATTRIBUTES: &str = "wc_product_attributes_lookup";

/// The meta that [`META`] copies, besides prices, stock and ratings.
pub const SOURCES: [&str; 7] = [
    "_sku",
    "_global_unique_id",
    "_virtual",
    "_downloadable",
    "total_sales",
    "_tax_status",
    "_tax_class",
];

/// True if the product's row changes.
pub fn of_meta(shop: &Shop<'_>, product: &Product, edits: &mut Edits<'_>) -> Result<bool> {
    let Some(rules) = shop.table(META) else { return Ok(false) };
    let id = Value::Integer(product.id);
    let before = shop.rows(&rules, "product_id", id.clone())?.pop();
    let real = |number: Option<f64>| Value::Real(number.unwrap_or_default().to_bits());
    let (text, flag) =
        (|key| Value::text(product.text(key)), |holds: bool| Value::Integer(holds.into()));
    let (prices, sale) = (product.all("_price"), product.number("_sale_price"));
    let ratings = php::parse(product.text("_wc_rating_count"));
    let ratings =
        ratings.iter().flat_map(|it| it.entries()).filter_map(|(_, count)| count.as_int());
    let stock = product.manages_stock().then(|| real(product.number("_stock")));
    let cells = [
        ("product_id", id),
        ("sku", text("_sku")),
        ("global_unique_id", text("_global_unique_id")),
        ("virtual", flag(product.text("_virtual") == b"yes")),
        ("downloadable", flag(product.text("_downloadable") == b"yes")),
        ("min_price", real(prices.first().and_then(number))),
        ("max_price", real(prices.last().and_then(number))),
        ("onsale", flag(sale.is_some_and(|it| it != 0.0) && sale == product.number("_price"))),
        ("stock_quantity", stock.unwrap_or(Value::Null)),
        ("stock_status", text("_stock_status")),
        ("rating_count", Value::Integer(ratings.fold(0, i64::saturating_add))),
        ("average_rating", real(product.number("_wc_average_rating"))),
        ("total_sales", Value::Integer(product.number("total_sales").unwrap_or_default() as i64)),
        ("tax_status", text("_tax_status")),
        ("tax_class", text("_tax_class")),
    ];
    let mut after = [filled(&rules, before.as_ref(), &cells)?];
    if before.as_slice() != after {
        rules.layout.store(&mut after)?;
    }
    Ok(edits.change(&rules, before, after.into_iter().next()))
}

/// WooCommerce leaves this table to a queued job, and a branch's queue never reaches main.
pub fn of_attributes(
    shop: &Shop<'_>,
    head: i64,
    family: &[Product],
    edits: &mut Edits<'_>,
) -> Result<()> {
    let Some(rules) = shop.table(ATTRIBUTES) else { return Ok(()) };
    let stored = shop.rows(&rules, "product_or_parent_id", Value::Integer(head))?;
    let mut stored: BTreeMap<_, _> =
        stored.into_iter().map(|it| (rules.identity(&it), it)).collect();
    for cells in attribute_rows(family) {
        let before = stored.remove(&rules.identity(&filled(&rules, None, &cells)?));
        let after = filled(&rules, before.as_ref(), &cells)?;
        edits.change(&rules, before, Some(after));
    }
    stored.into_values().for_each(|row| _ = edits.change(&rules, Some(row), None));
    Ok(())
}

/// One for each value of an attribute, and for each variation that is to be had with it.
fn attribute_rows(family: &[Product]) -> Vec<[(&'static str, Value); 6]> {
    let is_listed =
        |it: &&Product| matches!(&it.status[..], b"publish" | b"draft" | b"pending" | b"private");
    let Some((head, variations)) = family.split_first().filter(|(head, _)| is_listed(head)) else {
        return Vec::new();
    };
    let (attributes, mut rows) = (php::parse(head.text("_product_attributes")), Vec::new());
    for term in head.terms.iter().filter(|term| term.taxonomy.starts_with(b"pa_")) {
        let name =
            String::from_iter(form_urlencoded::byte_serialize(&term.taxonomy)).to_ascii_lowercase();
        let Some(attribute) = attributes.as_ref().and_then(|all| all.get(name.as_str())) else {
            continue;
        };
        let varies = head.kind() == b"variable"
            && attribute.get("is_variation").and_then(|it| it.as_int()) != Some(0);
        // A variation without a value for an attribute is for any.
        let key = format!("attribute_{name}");
        let offers =
            |it: &&Product| is_listed(it) && [b"", term.slug.as_bytes()].contains(&it.text(&key));
        let holders = if varies { variations.iter().filter(offers).collect() } else { vec![head] };
        rows.extend(holders.into_iter().map(|holder| {
            [
                ("product_id", Value::Integer(holder.id)),
                ("product_or_parent_id", Value::Integer(head.id)),
                ("taxonomy", Value::text(&name)),
                ("term_id", term.id.clone()),
                ("is_variation_attribute", Value::Integer(varies.into())),
                ("in_stock", Value::Integer(holder.has_stock_status(IN_STOCK).into())),
            ]
        }));
    }
    rows
}
