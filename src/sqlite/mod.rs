//! SQLite, byte for byte: values, the schema, page snapshots and the row diff.

mod database;
pub mod diff;
mod ffi;
mod functions;
mod implicit;
mod live;
pub mod pages;
mod schema;
pub mod sql;
mod stamps;
mod table;
mod value;
mod wal;
pub mod witness;

pub use database::{Database, Scratch, use_wal};
pub use ffi::kept_log;
pub use functions::add_driver_functions;
pub use implicit::{DESCRIBED_COLUMNS, implicit_default};
pub use live::Live;
pub use schema::{ForeignKey, Index, Object, ObjectKind, Schema, counter};
pub use table::{Clause, Column, Layout, Table};
pub use value::{Cells, Row, Value, query_rows};
