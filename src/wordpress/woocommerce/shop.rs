//! Reads products from the merged state, makes a product agree with its variations, and writes them.

use std::cell::Cell;
use std::collections::BTreeMap;

use bstr::BString;

use super::super::edits::Edits;
use super::super::site::{self, Kind, Known};
use super::super::{TableRules, WordPress};
use super::product::{IN_STOCK, ON_BACKORDER, Product, SOLD_OUT, Term, number};
use crate::content::php;
use crate::merge::FreshId;
use crate::sqlite::diff::Reader;
use crate::sqlite::sql::match_all;
use crate::sqlite::{Database, Row, Value};
use crate::{Code, Error, Result};

pub struct Shop<'s> {
    site: &'s Known,
    merged: &'s Database,
    wordpress: &'s WordPress<'s>,
    meta: TableRules<'s>,
    links: TableRules<'s>,
    /// The stock at which a product counts as sold out.
    pub sold_out_at: f64,
    hides_sold_out: bool,
    /// The term by which the shop hides them.
    sold_out_term: Option<Value>,
    /// The published products that were filed under it, less those that were taken out.
    newly_sold_out: Cell<i64>,
}

impl<'s> Shop<'s> {
    /// `None` if the site lacks a table that products are kept in.
    pub fn open(
        wordpress: &'s WordPress<'s>,
        site: &'s Known,
        merged: &'s Database,
    ) -> Option<Self> {
        let table = |kind| merged.schema.table(site.table(kind));
        [Kind::Terms, Kind::TermTaxonomy].map(table).into_iter().collect::<Option<Vec<_>>>()?;
        let columns = ["post_type", "post_parent", "post_status"];
        columns.map(|it| table(Kind::Posts)?.column(it)).into_iter().collect::<Option<Vec<_>>>()?;
        let option =
            |name: &str| site::option(merged, site.table(Kind::Options), name.as_bytes()).ok()?;
        let select = format!(
            "SELECT term_taxonomy_id FROM {} JOIN {} USING (term_id) \
             WHERE taxonomy = 'product_visibility' AND slug = '{SOLD_OUT}'",
            site.quoted(Kind::TermTaxonomy),
            site.quoted(Kind::Terms),
        );
        let threshold = option("woocommerce_notify_no_stock_amount").map(Value::Text);
        Some(Self {
            site,
            merged,
            wordpress,
            meta: wordpress.rules(table(Kind::PostMeta)?, merged),
            links: wordpress.rules(table(Kind::Relationships)?, merged),
            sold_out_at: threshold.as_ref().and_then(number).unwrap_or_default().abs(),
            hides_sold_out: option("woocommerce_hide_out_of_stock_items")
                .is_some_and(|it| it == "yes"),
            sold_out_term: merged.value(&select, &[]).ok()?,
            newly_sold_out: Cell::new(0),
        })
    }

    /// The site's table of this name, if it has it.
    pub fn table(&self, name: &str) -> Option<TableRules<'s>> {
        let table = self.merged.schema.table(&format!("{}{name}", self.site.prefix))?;
        Some(self.wordpress.rules(table, self.merged))
    }

    pub fn rows(&self, rules: &TableRules<'_>, column: &str, value: Value) -> Result<Vec<Row>> {
        let reader = Reader::new(self.merged, &rules.name, &rules.layout)?;
        let mut rows = reader.matching(&match_all([column]), &[value])?;
        rows.sort_by_key(|row| row.rowid);
        Ok(rows)
    }

    pub fn value_in(&self, database: &Database, post: i64, key: &str) -> Option<BString> {
        let meta = self.site.quoted(Kind::PostMeta);
        let select = format!("SELECT meta_value FROM {meta} WHERE post_id = ? AND +meta_key = ?");
        Some(database.value(&select, &[Value::Integer(post), Value::text(key)]).ok()??.bytes())
    }

    /// The product that a post is, or is or was a variation of.
    pub fn head_of(&self, post: i64) -> Option<i64> {
        let select = format!(
            "SELECT CASE post_type WHEN 'product' THEN ID WHEN 'product_variation' THEN post_parent END \
             FROM {} WHERE ID = ?",
            self.site.quoted(Kind::Posts)
        );
        self.wordpress.look_up(&select, post)?.as_integer()
    }

    /// A product and then its variations. Empty if it is gone.
    pub fn family(&self, head: i64) -> Result<Vec<Product>> {
        let posts = self.site.quoted(Kind::Posts);
        let select = format!(
            "SELECT ID, post_status, 0 FROM {posts} WHERE ID = ?1 UNION ALL \
             SELECT ID, post_status, 1 FROM {posts} WHERE post_parent = ?1 AND +post_type = 'product_variation'"
        );
        let posts = self.merged.query(&select, &[Value::Integer(head)])?;
        let family: Vec<_> = posts.iter().map(|post| self.product(post)).collect::<Result<_>>()?;
        Ok(if family.first().is_some_and(|it| it.is_variation) { Vec::new() } else { family })
    }

    fn product(&self, post: &[Value]) -> Result<Product> {
        let (layout, mut stored) = (&self.meta.layout, BTreeMap::<BString, Vec<Row>>::new());
        for row in self.rows(&self.meta, "post_id", post[0].clone())? {
            stored.entry(layout.text(&row, "meta_key").into()).or_default().push(row);
        }
        let values = |rows: &[Row]| {
            rows.iter().filter_map(|it| layout.cell(it, "meta_value")).cloned().collect()
        };
        let [links, taxonomy, terms] =
            [Kind::Relationships, Kind::TermTaxonomy, Kind::Terms].map(|it| self.site.quoted(it));
        let select = format!(
            "SELECT taxonomy, slug, term_id FROM {links} JOIN {taxonomy} USING (term_taxonomy_id) \
             JOIN {terms} USING (term_id) WHERE object_id = ?"
        );
        let term = |row: Vec<Value>| Term {
            taxonomy: row[0].bytes(),
            slug: row[1].bytes(),
            id: row[2].clone(),
        };
        Ok(Product {
            id: post[0].as_integer().unwrap_or_default(),
            status: post[1].bytes(),
            is_variation: post[2] == Value::Integer(1),
            terms: self.merged.query(&select, &post[..1])?.into_iter().map(term).collect(),
            values: stored.iter().map(|(key, rows)| (key.clone(), values(rows))).collect(),
            stored,
        })
    }

    /// Gives a variable or a grouped product the prices, and the stock status, of its members.
    pub fn sync(&self, family: &mut [Product]) -> Result<()> {
        let Some((head, variations)) = family.split_first_mut() else { return Ok(()) };
        let sorted = |prices: Vec<&[u8]>| {
            let priced =
                prices.into_iter().filter_map(|it| Some((number(&Value::text(it))?, it.to_vec())));
            let mut prices: Vec<_> = priced.collect();
            prices.sort_by(|a, b| a.0.total_cmp(&b.0).then(a.1.cmp(&b.1)));
            Vec::from_iter(prices.into_iter().map(|(_, price)| price))
        };
        if head.kind() == b"grouped" {
            let members = php::parse(head.text("_children"));
            let ids =
                members.iter().flat_map(|list| list.entries()).filter_map(|(_, it)| it.as_int());
            let prices: Vec<_> =
                ids.filter_map(|id| self.value_in(self.merged, id, "_price")).collect();
            let prices =
                sorted(prices.iter().map(|it| it.as_slice()).filter(|it| *it != b"0").collect());
            drop(members);
            head.set("_price", prices.first().into_iter().chain(prices.last()));
        }
        if head.kind() != b"variable" {
            return Ok(());
        }
        if head.manages_stock() {
            for variation in variations.iter_mut().filter(|it| !it.manages_stock()) {
                variation.set("_stock_status", [head.text("_stock_status")]);
            }
        } else {
            let counted =
                || variations.iter().filter(|it| it.status == "publish" || it.status == "private");
            let has = |status: &&str| counted().any(|it| it.has_stock_status(status));
            head.set(
                "_stock_status",
                [[IN_STOCK, ON_BACKORDER].into_iter().find(has).unwrap_or(SOLD_OUT)],
            );
        }
        let is_shown = |it: &&Product| {
            it.status == "publish" && !(self.hides_sold_out && it.has_stock_status(SOLD_OUT))
        };
        let mut prices =
            sorted(variations.iter().filter(is_shown).map(|it| it.text("_price")).collect());
        prices.dedup();
        head.set("_price", prices);
        Ok(())
    }

    /// True if anything changes.
    pub fn save(
        &self,
        product: &Product,
        fresh_id: &mut FreshId<'_>,
        edits: &mut Edits<'_>,
    ) -> Result<bool> {
        let (id, mut is_changed) = (Value::Integer(product.id), false);
        for (key, values) in &product.values {
            let stored = product.stored.get(key).map_or(&[][..], Vec::as_slice);
            for at in 0..values.len().max(stored.len()) {
                let mut cells = vec![("post_id", id.clone())];
                if stored.get(at).is_none() {
                    let fresh = fresh_id(&self.meta.name)?.ok_or_else(|| {
                        Error::failed(
                            Code::Constraint,
                            format!("{} has no ID left", self.meta.name),
                        )
                        .hint("see `forkpress doctor`")
                    })?;
                    cells.extend([
                        ("meta_id", Value::Integer(fresh)),
                        ("meta_key", Value::text(key)),
                    ]);
                }
                cells.extend(values.get(at).map(|value| ("meta_value", value.clone())));
                let after = values.get(at).map(|_| filled(&self.meta, stored.get(at), &cells));
                is_changed |= edits.change(&self.meta, stored.get(at).cloned(), after.transpose()?);
            }
        }
        Ok(self.file(product, edits)? | is_changed)
    }

    /// Files a product under the term for sold-out ones, or takes it out.
    fn file(&self, product: &Product, edits: &mut Edits<'_>) -> Result<bool> {
        let Some(term) = &self.sold_out_term else { return Ok(false) };
        let id = Value::Integer(product.id);
        let mut links = self.rows(&self.links, "object_id", id.clone())?.into_iter();
        let before =
            links.find(|row| self.links.layout.cell(row, "term_taxonomy_id") == Some(term));
        let cells = [("object_id", id), ("term_taxonomy_id", term.clone())];
        let after = product
            .has_stock_status(SOLD_OUT)
            .then(|| filled(&self.links, before.as_ref(), &cells));
        let gain = i64::from(after.is_some()) - i64::from(before.is_some());
        self.newly_sold_out
            .update(|count| count + if product.status == "publish" { gain } else { 0 });
        Ok(edits.change(&self.links, before, after.transpose()?))
    }

    pub fn recount_sold_out(&self, edits: &mut Edits<'_>) -> Result<()> {
        let (Some(term), Some(terms)) = (self.sold_out_term.clone(), self.table("term_taxonomy"))
        else {
            return Ok(());
        };
        for before in self.rows(&terms, "term_taxonomy_id", term)? {
            let count = terms.layout.integer(&before, "count").unwrap_or_default()
                + self.newly_sold_out.get();
            let after = filled(&terms, Some(&before), &[("count", Value::Integer(count.max(0)))])?;
            edits.change(&terms, Some(before), Some(after));
        }
        Ok(())
    }
}

/// `row`, or else a new one, with those of the `cells` that the table has columns for.
pub fn filled(rules: &TableRules<'_>, row: Option<&Row>, cells: &[(&str, Value)]) -> Result<Row> {
    let layout = &rules.layout;
    let mut row = match row {
        Some(row) => row.clone(),
        None => Row { rowid: None, cells: layout.defaults()?.to_vec().into() },
    };
    for (column, value) in cells {
        if let Some(at) = layout.position(column).filter(|at| row.cells[*at] != *value) {
            row.cells[at] = value.clone();
        }
    }
    Ok(row)
}
