//! A MySQL or MariaDB database behind a SQLite mirror. `docs/mysql.md` gives the order of the writes.
//!
//! The mirror is no file of its own. Each reading brings the last snapshot up to date, so it is
//! stored like any other, and the planner never learns where it came from.

mod catalog;
mod cells;
mod changes;
mod chores;
mod counters;
mod credentials;
mod ddl;
mod definition;
mod driver;
mod fill;
mod guards;
mod live;
mod locks;
mod mirror;
mod own_database;
mod rehearsal;
mod schema;
mod server;
mod session;
mod spelling;
mod uncarried;
mod witness;
mod writer;

pub use credentials::{CONSTANTS, Credentials, PHP_SETTINGS};
pub use fill::fill;
pub use live::Live;
pub use own_database::{Login, OwnDatabase};
pub use server::{Server, Settings};
pub use spelling::Spellings;
pub use uncarried::NOTES as FAILED_DDL;
pub use witness::outlived_its_tables;
