//! What a state's orders took from products, and which of them used a coupon.

use bstr::BString;

use super::product::number;
use super::shop::Shop;
use crate::Result;
use crate::sqlite::{Database, Value};

pub const ITEMS: &str = "woocommerce_order_itemmeta";
/// WooCommerce counts neither a sale nor a coupon's use for these.
const VOID: [&str; 4] = ["wc-cancelled", "wc-failed", "wc-checkout-draft", "trash"];

/// One line of an order.
pub struct Item {
    pub id: Value,
    pub product: i64,
    pub variation: i64,
    /// What it took from the stock.
    pub taken: f64,
    /// What it added to the product's sales.
    pub sold: f64,
}

pub struct Orders<'o> {
    shop: &'o Shop<'o>,
    database: &'o Database,
}

impl<'o> Orders<'o> {
    pub fn new(shop: &'o Shop<'o>, database: &'o Database) -> Self {
        Self { shop, database }
    }

    /// A state may well lack the table or the column.
    fn cell(&self, table: &str, column: &str, key: &str, id: &Value) -> Option<Value> {
        let select = format!("SELECT {column} FROM {} WHERE {key} = ?", self.shop.quoted(table));
        self.database.value(&select, std::slice::from_ref(id)).ok()?
    }

    fn order_of(&self, item: &Value) -> Option<Value> {
        self.cell("woocommerce_order_items", "order_id", "order_item_id", item)
    }

    fn status(&self, order: &Value) -> BString {
        let own = self.cell("wc_orders", "status", "id", order);
        let status = own.or_else(|| self.cell("posts", "post_status", "ID", order));
        status.map(|it| it.bytes()).unwrap_or_default()
    }

    fn items_where(&self, condition: &str) -> Result<Vec<Value>> {
        if !self.shop.is_in(self.database, ITEMS) {
            return Ok(Vec::new());
        }
        let table = self.shop.quoted(ITEMS);
        let select = format!("SELECT DISTINCT order_item_id FROM {table} WHERE {condition}");
        Ok(self.database.query(&select, &[])?.concat())
    }

    pub fn has(&self, item: &Item) -> bool {
        self.cell(ITEMS, "1", "order_item_id", &item.id).is_some()
    }

    /// The lines that name one of these products or variations.
    pub fn items(&self, products: &[i64]) -> Result<Vec<Item>> {
        let ids = Vec::from_iter(products.iter().map(|id| format!("'{id}'"))).join(",");
        let named =
            format!("meta_key IN ('_product_id', '_variation_id') AND meta_value IN ({ids})");
        let table = self.shop.quoted(ITEMS);
        let value =
            format!("SELECT meta_value FROM {table} WHERE order_item_id = ? AND +meta_key = ?");
        let item = |id: Value| {
            let read = |key: &str| -> Result<f64> {
                let found = self.database.value(&value, &[id.clone(), Value::text(key)])?;
                Ok(found.as_ref().and_then(number).unwrap_or_default())
            };
            let status = self.order_of(&id).map(|it| self.status(&it)).unwrap_or_default();
            let is_unsold = status == "wc-pending" || VOID.iter().any(|it| status == *it);
            // A refund has lines too, with what came back.
            let sold = if is_unsold { 0.0 } else { read("_qty")?.max(0.0) };
            let (product, variation) = (read("_product_id")? as i64, read("_variation_id")? as i64);
            let taken = read("_reduced_stock")?;
            Ok(Item { id, product, variation, taken, sold })
        };
        self.items_where(&named)?.into_iter().map(item).collect()
    }

    /// For each order that used the coupon, its customer's ID or else its guest's address.
    pub fn users_of(&self, coupon: i64) -> Result<Vec<BString>> {
        let named = format!("meta_key = 'coupon_info' AND meta_value LIKE '[{coupon},%'");
        let items = self.items_where(&named)?;
        let orders = items.iter().filter_map(|item| self.order_of(item));
        let user = |order: Value| {
            let detail = |column, key| {
                let own = self.cell("wc_orders", column, "id", &order).map(|it| it.bytes());
                own.or_else(|| self.shop.value_in(self.database, order.as_integer()?, key))
            };
            let customer =
                detail("customer_id", "_customer_user").filter(|it| !it.is_empty() && *it != "0");
            customer.or_else(|| detail("billing_email", "_billing_email")).unwrap_or_default()
        };
        Ok(orders
            .filter(|order| !VOID.iter().any(|it| self.status(order) == *it))
            .map(user)
            .collect())
    }
}
