//! Reads products from the merged state, makes a product agree with its variations, and writes them.

use std::collections::BTreeMap;

use bstr::BString;

use super::super::edits::Edits;
use super::super::site::{self, Kind, Known};
use super::super::{TableRules, WordPress};
use super::product::{IN_STOCK, ON_BACKORDER, Product, SOLD_OUT, Term, number};
use crate::content::{Node, php};
use crate::merge::FreshId;
use crate::sqlite::diff::Reader;
use crate::sqlite::sql::{match_all, quote};
use crate::sqlite::{Database, Row, Value};
use crate::{Code, Error, Result};

pub struct Shop<'s> {
    site: &'s Known,
    merged: &'s Database,
    wordpress: &'s WordPress<'s>,
    meta: TableRules<'s>,
    /// The stock at which a product counts as sold out.
    pub sold_out_at: f64,
    hides_sold_out: bool,
    /// The terms of the taxonomy `product_visibility`, by slug.
    pub visibility: Vec<(BString, Value)>,
}

impl<'s> Shop<'s> {
    /// `None` if the site lacks a table that products are kept in.
    pub fn open(
        wordpress: &'s WordPress<'s>,
        site: &'s Known,
        merged: &'s Database,
    ) -> Option<Self> {
        let table = |kind| merged.schema.table(site.table(kind));
        [Kind::Terms, Kind::TermTaxonomy, Kind::Relationships]
            .map(table)
            .into_iter()
            .collect::<Option<Vec<_>>>()?;
        let columns = ["post_type", "post_parent", "post_status"];
        columns.map(|it| table(Kind::Posts)?.column(it)).into_iter().collect::<Option<Vec<_>>>()?;
        let option =
            |name: &str| site::option(merged, site.table(Kind::Options), name.as_bytes()).ok()?;
        let select = format!(
            "SELECT slug, term_taxonomy_id FROM {} JOIN {} USING (term_id) \
             WHERE taxonomy = 'product_visibility'",
            site.quoted(Kind::TermTaxonomy),
            site.quoted(Kind::Terms),
        );
        let threshold = option("woocommerce_notify_no_stock_amount").map(Value::Text);
        Some(Self {
            site,
            merged,
            wordpress,
            meta: wordpress.rules(table(Kind::PostMeta)?, merged),
            sold_out_at: threshold.as_ref().and_then(number).unwrap_or_default().abs(),
            hides_sold_out: option("woocommerce_hide_out_of_stock_items")
                .is_some_and(|it| it == "yes"),
            visibility: merged
                .query(&select, &[])
                .ok()?
                .iter()
                .map(|it| (it[0].bytes(), it[1].clone()))
                .collect(),
        })
    }

    /// The site's table of this name, if it has it.
    pub fn table(&self, name: &str) -> Option<TableRules<'s>> {
        let table = self.merged.schema.table(&format!("{}{name}", self.site.prefix))?;
        Some(self.wordpress.rules(table, self.merged))
    }

    /// The name of one of the site's tables, for SQL.
    pub fn quoted(&self, name: &str) -> String {
        quote(&format!("{}{name}", self.site.prefix))
    }

    pub fn is_in(&self, database: &Database, table: &str) -> bool {
        database.schema.table(&format!("{}{table}", self.site.prefix)).is_some()
    }

    pub fn manages_stock(&self, database: &Database, post: i64) -> bool {
        self.value_in(database, post, "_manage_stock").is_some_and(|it| it == "yes")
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
        Ok(is_changed)
    }

    /// Counts a product's approved reviews and their stars.
    pub fn count_reviews(&self, product: &mut Product) -> Result<()> {
        if self.table("comments").and(self.table("commentmeta")).is_none() {
            return Ok(());
        }
        let [comments, meta] = [Kind::Comments, Kind::CommentMeta].map(|it| self.site.quoted(it));
        let (id, approved) =
            ([Value::Integer(product.id)], "comment_post_ID = ? AND +comment_approved = '1'");
        let reviews = format!(
            "SELECT count(*) FROM {comments} WHERE {approved} AND +comment_parent = 0 \
             AND +comment_type IN ('review', '', 'comment')"
        );
        product.set("_wc_review_count", self.merged.value(&reviews, &id)?.map(|it| it.bytes()));
        let ratings = format!(
            "SELECT CAST(meta_value AS INTEGER) AS stars, count(*) FROM {comments} JOIN {meta} USING (comment_id) \
             WHERE {approved} AND +meta_key = 'rating' AND stars > 0 GROUP BY stars ORDER BY stars"
        );
        let (mut counts, mut sum, mut total) = (php::array(), 0.0, 0.0);
        for row in self.merged.query(&ratings, &id)? {
            let [stars, count] = [0, 1].map(|at| row[at].as_integer().unwrap_or_default());
            counts.set(stars, php::int(count));
            (sum, total) = (sum + stars as f64 * count as f64, total + count as f64);
        }
        let average =
            (total > 0.0).then(|| format!("{:.2}", (100.0 * sum / total).round() / 100.0));
        product.set("_wc_rating_count", average.is_some().then(|| Node::from(counts).to_bytes()));
        product.set("_wc_average_rating", [average.as_deref().unwrap_or("0")]);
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
