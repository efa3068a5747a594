//! A product or a variation in memory, and WooCommerce's formulas for one by itself.

use std::collections::BTreeMap;

use bstr::{BString, ByteSlice};

use crate::sqlite::{Row, Value};

pub const IN_STOCK: &str = "instock";
pub const ON_BACKORDER: &str = "onbackorder";
pub const SOLD_OUT: &str = "outofstock";

pub struct Term {
    pub taxonomy: BString,
    pub slug: BString,
    pub id: Value,
}

pub struct Product {
    pub id: i64,
    pub status: BString,
    pub is_variation: bool,
    pub terms: Vec<Term>,
    /// By meta key, in the order in which WordPress reads them.
    pub values: BTreeMap<BString, Vec<Value>>,
    /// The rows that those were read from.
    pub stored: BTreeMap<BString, Vec<Row>>,
}

pub fn number(value: &Value) -> Option<f64> {
    value.bytes().to_str().ok()?.trim().parse().ok().filter(|number: &f64| number.is_finite())
}

impl Product {
    pub fn all(&self, key: &str) -> &[Value] {
        self.values.get(key.as_bytes().as_bstr()).map_or(&[], Vec::as_slice)
    }

    pub fn text(&self, key: &str) -> &[u8] {
        self.all(key).first().and_then(Value::as_text).unwrap_or_default()
    }

    pub fn number(&self, key: &str) -> Option<f64> {
        self.all(key).first().and_then(number)
    }

    pub fn set(&mut self, key: &str, values: impl IntoIterator<Item = impl AsRef<[u8]>>) {
        self.values.insert(key.into(), values.into_iter().map(Value::text).collect());
    }

    /// `simple`, `variable`, or one that another plugin has added.
    pub fn kind(&self) -> &[u8] {
        let term = self.terms.iter().find(|term| term.taxonomy == "product_type");
        term.map_or(b"simple", |term| &term.slug)
    }

    pub fn manages_stock(&self) -> bool {
        self.text("_manage_stock") == b"yes"
    }

    pub fn has_stock_status(&self, status: &str) -> bool {
        self.text("_stock_status") == status.as_bytes()
    }

    /// The price of another plugin's type of product is that plugin's to know.
    pub fn work_out_price(&mut self, now: i64) {
        if !matches!(self.kind(), b"simple" | b"external") {
            return;
        }
        let [regular, sale, from, to] =
            ["_regular_price", "_sale_price", "_sale_price_dates_from", "_sale_price_dates_to"]
                .map(|key| self.number(key));
        let is_on_sale = sale.zip(regular).is_some_and(|(sale, regular)| sale < regular)
            && from.is_none_or(|from| from <= now as f64)
            && to.is_none_or(|to| to >= now as f64);
        let price = self.text(if is_on_sale { "_sale_price" } else { "_regular_price" }).to_vec();
        if !price.is_empty() || !self.all("_price").is_empty() {
            self.set("_price", [price]);
        }
    }

    pub fn work_out_stock_status(&mut self, sold_out_at: f64) {
        let status = match self.text("_backorders") {
            _ if self.number("_stock").unwrap_or_default().trunc() > sold_out_at => IN_STOCK,
            b"" | b"no" => SOLD_OUT,
            _ => ON_BACKORDER,
        };
        self.set("_stock_status", [status]);
    }
}
