//! One table's values on their way between the server and the mirror.

use mysql::Value as Sent;

use super::definition::{Column, Definition, Storage};
use super::session::{Session, quote, quote_all};
use crate::sqlite::{Layout, Table, Value, implicit_default};
use crate::{Code, Error, Result};

/// A table that both have. Rows are in the mirror's layout, whatever the server's order of columns.
pub struct Twin<'a> {
    pub definition: &'a Definition,
    pub table: &'a Table,
    pub layout: Layout,
    pub columns: Vec<&'a Column>,
    /// Quoted.
    pub name: String,
}

pub fn altered_meanwhile(table: &str) -> Error {
    Error::failed(Code::StateRace, format!("the table {table} was altered meanwhile"))
        .hint("try again")
}

impl<'a> Twin<'a> {
    pub fn new(definition: &'a Definition, table: &'a Table) -> Result<Self> {
        let layout = table.layout();
        let columns = layout.names().map(|name| definition.column(name)).collect::<Option<_>>();
        let columns = columns.ok_or_else(|| altered_meanwhile(&table.name))?;
        Ok(Self { definition, table, layout, columns, name: quote(&definition.name) })
    }

    pub fn all(&self) -> Vec<usize> {
        (0..self.columns.len()).collect()
    }

    /// The columns that the server lets anyone write.
    pub fn writable(&self) -> Vec<usize> {
        (0..self.columns.len()).filter(|at| !self.columns[*at].is_generated).collect()
    }

    pub fn names(&self, places: &[usize]) -> String {
        quote_all(places.iter().map(|at| &self.columns[*at].name))
    }

    /// What to select for these columns. `alias` is empty, or ends with a dot.
    pub fn selection(&self, alias: &str, places: &[usize]) -> String {
        let select = |at: &usize| {
            let column = self.columns[*at];
            let name = format!("{alias}{}", quote(&column.name));
            match column.kind.as_str() {
                "bit" => format!("{name} + 0"),
                "date" | "time" | "datetime" | "timestamp" | "year" => {
                    format!("CAST({name} AS CHAR)")
                }
                _ => name,
            }
        };
        Vec::from_iter(places.iter().map(select)).join(", ")
    }

    /// It can be sent to another thread.
    pub fn decoder(
        &self,
        places: &[usize],
    ) -> impl Fn(Vec<Sent>) -> Result<Vec<Value>> + Send + use<'a> {
        let columns = Vec::from_iter(
            places.iter().map(|at| (self.columns[*at], self.layout.key.contains(at))),
        );
        let table = &self.definition.name;
        move |row| {
            let mut cells = Vec::with_capacity(columns.len());
            for (sent, (column, is_key)) in row.into_iter().zip(&columns) {
                if *is_key && matches!(sent, Sent::UInt(id) if id > i64::MAX as u64) {
                    let message = format!(
                        "{table}.{} has an ID above {}, which a branch cannot hold",
                        column.name,
                        i64::MAX
                    );
                    return Err(Error::failed(Code::UnsupportedSchema, message)
                        .hint("leave that table out of all branches, with `mysql.skip_tables` in .forkpress/config.toml"));
                }
                cells.push(decode(column, sent));
            }
            Ok(cells)
        }
    }

    pub fn encode<'v>(&self, places: &[usize], cells: impl Fn(usize) -> &'v Value) -> Vec<Sent> {
        places.iter().map(|at| encode(self.columns[*at], cells(*at))).collect()
    }

    /// The server's columns that the plan drops, and that an insert must fill until they are gone.
    pub fn doomed(&self) -> Vec<(&'a str, Sent)> {
        let needs_value = |it: &&Column| {
            !(it.is_nullable || it.default.is_some() || it.has_expression || it.is_counter)
                && self.layout.position(&it.name).is_none()
        };
        let blank = |it: &'a Column| {
            Some((it.name.as_str(), encode(it, &implicit_default(&it.kind, &it.full_type)?)))
        };
        self.definition.columns.iter().filter(needs_value).filter_map(blank).collect()
    }

    /// What follows `FROM` to find rows by their values in `places`. A scan would lock all rows, so
    /// the index is forced.
    pub fn finding(&self, places: &[usize], count: usize) -> String {
        let columns = Vec::from_iter(places.iter().map(|at| self.columns[*at].name.as_str()));
        let index = self
            .definition
            .index_on(&columns)
            .map(|it| format!(" FORCE INDEX ({})", quote(&it.name)));
        let one = format!("({})", vec!["?"; places.len()].join(", "));
        let (names, values) = (self.names(places), vec![one; count].join(", "));
        format!("{}{} WHERE ({names}) IN ({values})", self.name, index.unwrap_or_default())
    }

    /// The cells in `wanted` of the rows that have any of `values` in `places`.
    pub fn find(
        &self,
        session: &Session,
        wanted: &[usize],
        (places, values): (&[usize], &[Vec<Value>]),
        locking: &str,
    ) -> Result<Vec<Vec<Value>>> {
        if values.is_empty() {
            return Ok(Vec::new());
        }
        let (columns, finding) = (self.selection("", wanted), self.finding(places, values.len()));
        let rows = session.rows(
            &format!("SELECT {columns} FROM {finding} {locking}"),
            self.encode_all(places, values),
        )?;
        rows.into_iter().map(self.decoder(wanted)).collect()
    }

    /// Each of `values` has one cell for each of `places`.
    pub fn encode_all(&self, places: &[usize], values: &[Vec<Value>]) -> Vec<Sent> {
        let cells = values.iter().flat_map(|cells| places.iter().zip(cells));
        cells.map(|(at, cell)| encode(self.columns[*at], cell)).collect()
    }

    /// The condition that finds a row without a key, by the bytes of all that it holds.
    pub fn matching(&self, places: &[usize]) -> String {
        let term = |at: &usize| match self.columns[*at] {
            column @ Column { charset: Some(charset), .. } => {
                format!(
                    "CAST({} AS BINARY) <=> CAST(CONVERT(? USING {charset}) AS BINARY)",
                    quote(&column.name)
                )
            }
            column if column.kind == "json" => {
                format!("CAST({} AS CHAR) <=> ?", quote(&column.name))
            }
            column => format!("{} <=> ?", quote(&column.name)),
        };
        Vec::from_iter(places.iter().map(term)).join(" AND ")
    }
}

fn decode(column: &Column, sent: Sent) -> Value {
    let real = |text: &[u8]| {
        let number = str::from_utf8(text).ok().and_then(|it| it.parse::<f64>().ok());
        // SQLite stores no negative zero.
        number.map_or(Value::Null, |it| Value::Real((it + 0.0).to_bits()))
    };
    match sent {
        Sent::Int(number) => Value::Integer(number),
        Sent::UInt(number) => Value::Integer(number.cast_signed()),
        Sent::Double(number) => Value::Real((number + 0.0).to_bits()),
        // The shortest digits that stand for it, so that 0.1 stays 0.1.
        Sent::Float(number) => real(number.to_string().as_bytes()),
        Sent::Bytes(bytes) => match column.storage() {
            Storage::Real => real(&bytes),
            Storage::Blob => Value::Blob(bytes.into()),
            _ => Value::Text(bytes.into()),
        },
        // Dates and times are selected as text.
        Sent::NULL | Sent::Date(..) | Sent::Time(..) => Value::Null,
    }
}

fn encode(column: &Column, value: &Value) -> Sent {
    match value {
        Value::Null => Sent::NULL,
        Value::Integer(number) => Sent::Int(*number),
        Value::Real(bits) => match (column.kind.as_str(), f64::from_bits(*bits)) {
            ("decimal", number) => Sent::from(number.to_string()),
            ("float", number) if (number as f32).is_finite() => {
                Sent::Double((number as f32).into())
            }
            (_, number) => Sent::Double(number),
        },
        Value::Text(bytes) | Value::Blob(bytes) => Sent::Bytes(bytes.to_vec()),
    }
}

/// A condition that holds where the mirror cannot hold a column's value exactly, if that can happen.
pub fn inexact(column: &Column, session: &Session) -> Option<String> {
    const EXACT_DIGITS: i64 = 15;
    let (name, own) = (quote(&column.name), &session.charset);
    match (column.kind.as_str(), &column.charset) {
        _ if column.is_generated => None,
        ("decimal", _) if column.sizes[2] > Some(EXACT_DIGITS) => {
            Some(format!("CAST({name} + 0e0 AS DECIMAL(65, 30)) <> {name}"))
        }
        ("bit", _) => Some(format!("{name} + 0 > {}", i64::MAX)),
        ("bigint", _) if column.is_unsigned() && column.key.is_empty() => {
            Some(format!("{name} > {}", i64::MAX))
        }
        ("enum", _) => Some(format!("{name} + 0 = 0")),
        (_, Some(charset))
            if charset != own && !(own == "utf8mb4" && charset.starts_with("utf8")) =>
        {
            Some(format!(
                "CAST(CONVERT(CONVERT({name} USING {own}) USING {charset}) AS BINARY) <> CAST({name} AS BINARY)"
            ))
        }
        _ => None,
    }
}
