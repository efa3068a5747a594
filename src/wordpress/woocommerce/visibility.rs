//! The terms by which a shop hides the products that are sold out, and filters them by stars.

use std::collections::BTreeMap;

use super::super::edits::Edits;
use super::product::{Product, SOLD_OUT};
use super::shop::{Shop, filled};
use crate::Result;
use crate::sqlite::Value;

/// For each term: the published products that were filed under it, less those that were taken out.
#[derive(Default)]
pub struct Gains(BTreeMap<Value, i64>);

impl Gains {
    /// Files a product under the terms that fit it, and no others. True if that changes any.
    pub fn file(
        &mut self,
        shop: &Shop<'_>,
        product: &Product,
        edits: &mut Edits<'_>,
    ) -> Result<bool> {
        let Some(rules) = shop.table("term_relationships") else { return Ok(false) };
        let (id, mut is_changed) = (Value::Integer(product.id), false);
        let links = shop.rows(&rules, "object_id", id.clone())?;
        let stars = product.number("_wc_average_rating").unwrap_or_default().round().min(5.0);
        for (slug, term) in &shop.visibility {
            let fits = match slug.strip_prefix(b"rated-") {
                Some(number) if !product.is_variation => number == stars.to_string().as_bytes(),
                None if slug == SOLD_OUT => product.has_stock_status(SOLD_OUT),
                _ => continue,
            };
            let before =
                links.iter().find(|it| rules.layout.cell(it, "term_taxonomy_id") == Some(term));
            let cells = [("object_id", id.clone()), ("term_taxonomy_id", term.clone())];
            let after = fits.then(|| filled(&rules, before, &cells)).transpose()?;
            if product.status == "publish" {
                *self.0.entry(term.clone()).or_default() +=
                    i64::from(fits) - i64::from(before.is_some());
            }
            is_changed |= edits.change(&rules, before.cloned(), after);
        }
        Ok(is_changed)
    }

    pub fn recount(self, shop: &Shop<'_>, edits: &mut Edits<'_>) -> Result<()> {
        let Some(rules) = shop.table("term_taxonomy") else { return Ok(()) };
        for (term, gain) in self.0 {
            for before in shop.rows(&rules, "term_taxonomy_id", term)? {
                let count = rules.layout.integer(&before, "count").unwrap_or_default() + gain;
                let after =
                    filled(&rules, Some(&before), &[("count", Value::Integer(count.max(0)))])?;
                edits.change(&rules, Some(before), Some(after));
            }
        }
        Ok(())
    }
}
