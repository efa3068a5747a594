//! Checks on what callers send. A value out of range is refused, never clamped.

use std::fmt::Display;
use std::ops::RangeInclusive;

use serde_json::Value;

use crate::{Code, Error, Result};

const MAX_NAME_BYTES: usize = 1024;
const MAX_TEXT_BYTES: usize = 64 << 10;
const MAX_JSON_BYTES: usize = 256 << 10;
/// Well below the depth at which a stored record could no longer be parsed.
const MAX_JSON_DEPTH: usize = 64;
const MAX_LIST: usize = 1000;
const MAX_PAGE: usize = 100_000;

/// The start of a list that may be longer.
#[derive(Debug)]
pub struct Page<T> {
    pub items: Vec<T>,
    pub truncated: bool,
}

impl<T> Page<T> {
    pub(super) fn first(limit: usize, mut items: Vec<T>) -> Self {
        let truncated = items.len() > limit;
        items.truncate(limit);
        Self { items, truncated }
    }
}

pub fn invalid(message: impl Into<String>, hint: impl Into<String>) -> Error {
    Error::failed(Code::InvalidInput, message).hint(hint)
}

pub fn name(field: &str, value: &str) -> Result<String> {
    bounded(field, value, MAX_NAME_BYTES)
}

pub fn text(field: &str, value: &str) -> Result<String> {
    bounded(field, value, MAX_TEXT_BYTES)
}

/// Blank text counts as none.
pub fn optional_text(field: &str, value: Option<&str>) -> Result<Option<String>> {
    value.filter(|value| !value.trim().is_empty()).map(|value| text(field, value)).transpose()
}

fn bounded(field: &str, value: &str, max_bytes: usize) -> Result<String> {
    match value.trim() {
        "" => Err(invalid(format!("the {field} is empty"), format!("give a {field}"))),
        value if value.len() > max_bytes => {
            Err(invalid(format!("the {field} is longer than {max_bytes} bytes"), "shorten it"))
        }
        value => Ok(value.into()),
    }
}

/// Checks each item, and drops repeats.
pub fn list<T, U: PartialEq>(
    field: &str,
    items: &[T],
    check: impl Fn(&T) -> Result<U>,
) -> Result<Vec<U>> {
    if items.len() > MAX_LIST {
        let message = format!("{field} is given more than {MAX_LIST} times");
        return Err(invalid(message, "give fewer; a folder or a glob stands for many files"));
    }
    let mut checked = Vec::new();
    for item in items {
        let item = check(item)?;
        if !checked.contains(&item) {
            checked.push(item);
        }
    }
    Ok(checked)
}

pub fn names(field: &str, items: &[String]) -> Result<Vec<String>> {
    list(field, items, |item| name(field, item))
}

pub fn object(field: &str, value: Option<&Value>) -> Result<Value> {
    let value = value.cloned().unwrap_or_else(|| Value::Object(Default::default()));
    if !value.is_object() {
        return Err(invalid(format!("the {field} is not a JSON object"), r#"write {"key": 1}"#));
    }
    if depth(&value) > MAX_JSON_DEPTH || value.to_string().len() > MAX_JSON_BYTES {
        let message =
            format!("the {field} exceeds {MAX_JSON_BYTES} bytes or {MAX_JSON_DEPTH} levels");
        return Err(invalid(message, "keep large data in a file, and name the file here"));
    }
    Ok(value)
}

fn depth(value: &Value) -> usize {
    match value {
        Value::Array(items) => 1 + items.iter().map(depth).max().unwrap_or(0),
        Value::Object(fields) => 1 + fields.values().map(depth).max().unwrap_or(0),
        _ => 0,
    }
}

pub fn within<T: PartialOrd + Display>(
    field: &str,
    value: T,
    range: RangeInclusive<T>,
) -> Result<T> {
    if range.contains(&value) {
        return Ok(value);
    }
    let hint = format!("give a value from {} to {}", range.start(), range.end());
    Err(invalid(format!("the {field} cannot be {value}"), hint))
}

/// Checks a list's limit. Returns how many rows to fetch: one more shows whether it is cut short.
pub fn rows_for(limit: usize) -> Result<i64> {
    Ok(within("limit", limit, 1..=MAX_PAGE)? as i64 + 1)
}
