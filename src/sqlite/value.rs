//! Values that are equal only when type and bytes are. SQL's `=` would hide an edit of case.

use std::fmt;
use std::ops::{Deref, DerefMut};
use std::sync::Arc;

use bstr::{BString, ByteSlice};
use rusqlite::types::{Assign, ValueRef};
use rusqlite::{Connection, ToSql};
use serde::{Deserialize, Serialize};

use crate::Result;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum Value {
    Null,
    Integer(i64),
    /// The bits of an `f64`.
    Real(u64),
    /// Not always UTF-8.
    Text(BString),
    Blob(BString),
}

impl Value {
    pub fn text(bytes: impl AsRef<[u8]>) -> Self {
        Self::Text(bytes.as_ref().into())
    }

    /// An integer, or text that spells one, as WordPress stores IDs in text columns.
    pub fn as_integer(&self) -> Option<i64> {
        match self {
            Self::Integer(number) => Some(*number),
            Self::Text(text) => text.to_str().ok()?.parse().ok(),
            _ => None,
        }
    }

    /// `number`, as text if this is text.
    #[must_use]
    pub fn with_integer(&self, number: i64) -> Self {
        self.as_text().map_or(Self::Integer(number), |_| Self::text(number.to_string()))
    }

    pub fn as_text(&self) -> Option<&[u8]> {
        if let Self::Text(text) = self { Some(text) } else { None }
    }

    /// A spelling that no other value has.
    pub fn literal(&self) -> String {
        self.as_text().map_or_else(|| self.to_string(), |text| format!("'{}'", text.escape_ascii()))
    }

    /// Text and blobs as they are; anything else spelled out.
    pub fn bytes(&self) -> BString {
        match self {
            Self::Text(bytes) | Self::Blob(bytes) => bytes.clone(),
            _ => self.to_string().into(),
        }
    }

    /// The text with ASCII in lower case, which is how `NOCASE` sees it.
    #[must_use]
    pub fn folded(&self) -> Self {
        self.as_text().map_or_else(|| self.clone(), |text| Self::text(text.to_ascii_lowercase()))
    }
}

impl From<ValueRef<'_>> for Value {
    fn from(value: ValueRef<'_>) -> Self {
        match value {
            ValueRef::Null => Self::Null,
            ValueRef::Integer(number) => Self::Integer(number),
            ValueRef::Real(number) => Self::Real(number.to_bits()),
            ValueRef::Text(bytes) => Self::Text(bytes.into()),
            ValueRef::Blob(bytes) => Self::Blob(bytes.into()),
        }
    }
}

impl<'a> From<&'a Value> for ValueRef<'a> {
    fn from(value: &'a Value) -> Self {
        match value {
            Value::Null => Self::Null,
            Value::Integer(number) => Self::Integer(*number),
            Value::Real(bits) => Self::Real(f64::from_bits(*bits)),
            Value::Text(bytes) => Self::Text(bytes),
            Value::Blob(bytes) => Self::Blob(bytes),
        }
    }
}

impl ToSql for Value {
    fn to_sql(&self, assign: Assign<'_>) -> rusqlite::Result<()> {
        ValueRef::from(self).to_sql(assign)
    }
}

/// For people. It is not unique: text that is not UTF-8 is shown approximately.
impl fmt::Display for Value {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Null => f.write_str("NULL"),
            Self::Integer(number) => write!(f, "{number}"),
            Self::Real(bits) => write!(f, "{:?}", f64::from_bits(*bits)),
            Self::Text(text) => write!(f, "{text}"),
            Self::Blob(bytes) => write!(f, "x'{}'", hex::encode(bytes)),
        }
    }
}

#[derive(Clone, Debug)]
pub struct Row {
    /// Where the row was found. Only a hint: VACUUM may renumber rows.
    pub rowid: Option<i64>,
    pub cells: Cells,
}

/// A row's values. Copies share them until one is changed, since a merge has most rows several times.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Cells(Arc<[Value]>);

impl Deref for Cells {
    type Target = [Value];

    fn deref(&self) -> &[Value] {
        &self.0
    }
}

impl DerefMut for Cells {
    fn deref_mut(&mut self) -> &mut [Value] {
        Arc::make_mut(&mut self.0)
    }
}

impl From<Vec<Value>> for Cells {
    fn from(values: Vec<Value>) -> Self {
        Self(values.into())
    }
}

impl FromIterator<Value> for Cells {
    fn from_iter<I: IntoIterator<Item = Value>>(values: I) -> Self {
        Self(values.into_iter().collect())
    }
}

impl<'a> IntoIterator for &'a Cells {
    type Item = &'a Value;
    type IntoIter = std::slice::Iter<'a, Value>;

    fn into_iter(self) -> Self::IntoIter {
        self.iter()
    }
}

/// Rows are their cells.
impl PartialEq for Row {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.cells.0, &other.cells.0) || self.cells == other.cells
    }
}

impl Eq for Row {}

/// All rows of a query.
pub fn query_rows(
    connection: &Connection,
    sql: &str,
    parameters: &[Value],
) -> Result<Vec<Vec<Value>>> {
    let mut statement = connection.prepare_cached(sql)?;
    let rows = statement.query_map(rusqlite::params_from_iter(parameters), |row| {
        (0..row.as_ref().column_count())
            .map(|column| row.get_ref(column).map(Value::from))
            .collect()
    })?;
    Ok(rows.collect::<Result<_, _>>()?)
}
