//! The SQLite driver describes the schema in tables of its own, and trusts them over the real one:
//! it drops a column that they lack. So their rows go wherever the DDL that they describe goes.

use bstr::ByteSlice;

use super::TableRules;
use super::site::Kind;
use crate::plan::{Conflict, Place};
use crate::sqlite::{ObjectKind, Row};

pub(super) const COLUMNS: &str = "_wp_sqlite_mysql_information_schema_columns";

impl TableRules<'_> {
    /// The parts of the schema that a bookkeeping row describes, from the widest to the narrowest.
    pub fn schema_places(&self, row: &Row) -> Vec<Place> {
        if self.kind() != Some(Kind::Driver) {
            return Vec::new();
        }
        let name = |column| {
            self.layout
                .cell(row, column)?
                .as_text()
                .map(|name| name.to_str_lossy().to_ascii_lowercase())
        };
        let Some(table) = name("table_name").or_else(|| name("table")) else { return Vec::new() };
        let mut places = vec![Place::Table(table.clone())];
        let index = name("index_name")
            .filter(|index| index != "primary")
            .map(|index| format!("{table}__{index}"));
        let column = name("column_name")
            .filter(|_| self.name == COLUMNS)
            .or_else(|| name("column_or_index"));
        match (index, column) {
            (Some(index), _) => places.push(Place::Object(ObjectKind::Index, index)),
            (_, Some(index)) if index.starts_with(&format!("{table}__")) => {
                places.push(Place::Object(ObjectKind::Index, index))
            }
            (_, column) => {
                places.push(Place::Definition(table.clone()));
                places.extend(column.map(|column| Place::Column(table, column)));
            }
        }
        places
    }

    /// Makes a conflict in a bookkeeping row one about what the row describes.
    pub fn tie_to_schema(&self, conflict: &mut Conflict, row: &Row) {
        let Some(place) = self.schema_places(row).pop() else { return };
        conflict.subject = match &place {
            Place::Column(table, column) => format!("column {column} of {table}"),
            Place::Object(_, index) => format!("index {index}"),
            Place::Definition(table) => format!("table {table}"),
            _ => return,
        };
        (conflict.kind, conflict.allows_value) = ("schema-conflict", false);
        (conflict.places, conflict.about) = (vec![place.clone()], place);
    }
}
