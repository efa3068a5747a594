//! One connection, set up so that the server stores a value as it is given, or refuses it.

use std::cell::RefCell;
use std::time::Duration;

use mysql::prelude::Queryable;
use mysql::{Conn, DriverError, MySqlError, Value as Sent};

use super::Credentials;
use crate::sqlite::Value;
use crate::{Code, Error, ErrorKind, Result};

pub const STRICT: &str =
    "STRICT_ALL_TABLES,NO_AUTO_VALUE_ON_ZERO,ALLOW_INVALID_DATES,NO_ENGINE_SUBSTITUTION";
/// In seconds: how long the server lets a connection be idle outside a transaction.
pub const IDLE: u32 = 8 * 3600;

pub const DUPLICATE: u16 = 1062;
pub const NO_SUCH_TABLE: u16 = 1146;
pub const DENIED: [u16; 4] = [1044, 1142, 1143, 1227];

pub struct Session {
    connection: RefCell<Conn>,
    pub is_mariadb: bool,
    pub charset: String,
    pub max_packet: usize,
    /// The database and its address, for messages.
    name: String,
}

pub fn quote(name: &str) -> String {
    format!("`{}`", name.replace('`', "``"))
}

pub fn quote_all(names: impl IntoIterator<Item = impl AsRef<str>>) -> String {
    Vec::from_iter(names.into_iter().map(|it| quote(it.as_ref()))).join(", ")
}

impl Session {
    pub fn open(credentials: &Credentials, patience: Duration) -> Result<Self> {
        let name = credentials.to_string();
        let connection = Conn::new(credentials.options(patience.max(Duration::from_secs(1))))
            .map_err(|error| explain(&name, error))?;
        let connection = RefCell::new(connection);
        let mut session =
            Self { connection, is_mariadb: false, charset: String::new(), max_packet: 0, name };
        let facts = "SELECT @@version, @@character_set_server, @@max_allowed_packet";
        let facts = session.query(facts, &[])?.concat();
        session.is_mariadb = facts[0].to_string().contains("MariaDB");
        let version: Vec<u32> =
            facts[0].to_string().split('.').map_while(|it| it.parse().ok()).collect();
        if version < if session.is_mariadb { vec![10, 3] } else { vec![8, 0] } {
            let message = format!("{} runs on version {}", session.name, facts[0]);
            return Err(Error::failed(Code::UnsupportedDatabase, message)
                .hint("upgrade the server to MySQL 8.0 or MariaDB 10.3, or later"));
        }
        session.charset = credentials.charset.clone().unwrap_or_else(|| facts[1].to_string());
        session.max_packet = facts[2].as_integer().unwrap_or_default() as usize;
        let own = match session.is_mariadb {
            true => "tx_isolation = 'REPEATABLE-READ', max_statement_time = 0",
            false => {
                "transaction_isolation = 'REPEATABLE-READ', max_execution_time = 0, information_schema_stats_expiry = 0"
            }
        };
        // Cascades ran where a change was first made, and their effects are part of the plan.
        session.run(&format!(
            "SET NAMES {}, {own}, sql_mode = '{STRICT}', time_zone = '+00:00', autocommit = 1, foreign_key_checks = 0, \
             innodb_lock_wait_timeout = 1, lock_wait_timeout = 1, wait_timeout = {IDLE}, net_write_timeout = 600, \
             sql_select_limit = 18446744073709551615, sql_safe_updates = 0, sql_big_selects = 1, explicit_defaults_for_timestamp = 1",
            session.charset
        ))?;
        // Where MariaDB has this, and it is on, a locking read of a row that is newer than the view fails.
        let isolation = || session.attempt("SET innodb_snapshot_isolation = 0", Vec::new());
        session.is_mariadb.then(isolation).transpose()?;
        Ok(session)
    }

    pub fn id(&self) -> u32 {
        self.connection.borrow().connection_id()
    }

    pub fn explain(&self, error: mysql::Error) -> Error {
        explain(&self.name, error)
    }

    /// For statements that have nobody's text in them but names.
    pub fn run(&self, sql: &str) -> Result<()> {
        self.connection.borrow_mut().query_drop(sql).map_err(|error| self.explain(error))
    }

    /// The number of rows that it changed, or the server's objection.
    pub fn attempt(&self, sql: &str, values: Vec<Sent>) -> Result<Result<u64, MySqlError>> {
        let mut connection = self.connection.borrow_mut();
        match connection.exec_drop(sql, values) {
            Ok(()) => Ok(Ok(connection.affected_rows())),
            Err(mysql::Error::MySqlError(error)) if is_objection(&error) => Ok(Err(error)),
            Err(error) => Err(self.explain(error)),
        }
    }

    pub fn execute(&self, sql: &str, values: Vec<Sent>) -> Result<u64> {
        self.attempt(sql, values)?.map_err(|error| self.explain(error.into()))
    }

    pub fn rows(&self, sql: &str, values: Vec<Sent>) -> Result<Vec<Vec<Sent>>> {
        let rows = self.connection.borrow_mut().exec_map(sql, values, mysql::Row::unwrap);
        rows.map_err(|error| self.explain(error))
    }

    /// For the catalog and the like, whose values are names and numbers.
    pub fn query(&self, sql: &str, texts: &[&str]) -> Result<Vec<Vec<Value>>> {
        let plain = |value| match value {
            Sent::Bytes(bytes) => Value::Text(bytes.into()),
            Sent::Int(number) => Value::Integer(number),
            Sent::UInt(number) => Value::Integer(number.try_into().unwrap_or(i64::MAX)),
            _ => Value::Null,
        };
        let rows = self.rows(sql, texts.iter().map(Sent::from).collect())?;
        Ok(rows.into_iter().map(|row| row.into_iter().map(plain).collect()).collect())
    }

    pub fn number(&self, sql: &str, texts: &[&str]) -> Result<Option<i64>> {
        Ok(self.query(sql, texts)?.concat().first().and_then(Value::as_integer))
    }

    /// Lets `consume` take a query's rows, while another thread receives and `convert`s them.
    pub fn stream<R: Send, T>(
        &self,
        sql: &str,
        convert: impl Fn(Vec<Sent>) -> Result<R> + Send,
        consume: impl FnOnce(&mut dyn Iterator<Item = R>) -> Result<T>,
    ) -> Result<T> {
        const BATCH_BYTES: usize = 128 << 10;
        const BATCHES_AHEAD: usize = 8;
        let (connection, name) = (&mut *self.connection.borrow_mut(), self.name.as_str());
        let (sender, batches) = std::sync::mpsc::sync_channel(BATCHES_AHEAD);
        let receive = move || {
            let (mut batch, mut bytes) = (Vec::new(), 0);
            for row in connection.exec_iter(sql, ()).map_err(|error| explain(name, error))? {
                let cells = row.map_err(|error| explain(name, error))?.unwrap();
                bytes += cells.iter().map(|it| it.bin_len() as usize + 32).sum::<usize>();
                batch.push(convert(cells)?);
                if bytes >= BATCH_BYTES {
                    bytes = 0;
                    if sender.send(std::mem::take(&mut batch)).is_err() {
                        break;
                    }
                }
            }
            // The consumer may have stopped listening.
            let _ = sender.send(batch);
            Ok::<_, Error>(())
        };
        std::thread::scope(|scope| {
            let receiver = std::thread::Builder::new().spawn_scoped(scope, receive);
            let receiver = receiver.map_err(Error::internal)?;
            let consumed = consume(&mut batches.into_iter().flatten());
            // Rows that end early must never pass for the whole table.
            receiver.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)).and(consumed)
        })
    }
}

/// Whether the server objects to the statement, as opposed to being busy or in trouble.
fn is_objection(error: &MySqlError) -> bool {
    matches!(class(error.code), Code::ServerRefused)
}

fn class(code: u16) -> Code {
    match code {
        1205 | 1213 | 3572 => Code::Locked,
        // A table was altered or dropped while it was read.
        1054 | 1412 | 1615 => Code::StateRace,
        1040 | 1053 | 1152..=1161 | 1203 | 1317 | 1927 | 4031 => Code::ServerUnreachable,
        1021 | 1114 => Code::DiskFull,
        _ => Code::ServerRefused,
    }
}

fn explain(name: &str, error: mysql::Error) -> Error {
    const TLS: &str = "check MYSQL_SSL_CA in the site's config";
    let (code, cause, hint) = match error {
        mysql::Error::MySqlError(MySqlError { code, message, .. }) => {
            let hint = match (class(code), code) {
                (_, 1045 | 1049 | 1130 | 1698) => {
                    "check DB_NAME, DB_USER and DB_PASSWORD in the site's config; a server may also want TLS, or let in only the site's own host"
                }
                (_, 1290 | 1792 | 1836) => {
                    "point DB_HOST at the primary server, and let that take writes"
                }
                _ if DENIED.contains(&code) => "grant that right on the site's database to DB_USER",
                (Code::Locked | Code::StateRace, _) => "try again",
                (Code::ServerUnreachable, _) => "try again once the server is back",
                _ => "see the server's manual and its error log",
            };
            (class(code), format!("{message} (error {code})"), hint)
        }
        mysql::Error::TlsError(error) => (Code::ServerRefused, format!("TLS failed: {error}"), TLS),
        // The handshake is made by the first read, so a bad certificate comes as bad data.
        mysql::Error::CodecError(error) if error.to_string().contains("certificate") => {
            (Code::ServerRefused, format!("TLS failed: {error}"), TLS)
        }
        mysql::Error::DriverError(DriverError::TlsNotSupported) => (
            Code::ServerRefused,
            "the site's config asks for TLS, which the server does not offer".into(),
            "correct MYSQL_CLIENT_FLAGS, or set the server up for TLS",
        ),
        error => {
            let cause = match error {
                mysql::Error::IoError(error) => error.to_string(),
                mysql::Error::CodecError(error) => error.to_string(),
                mysql::Error::DriverError(DriverError::CouldNotConnect(Some((.., kind)))) => {
                    kind.to_string()
                }
                mysql::Error::DriverError(error) => error.to_string(),
                error => error.to_string(),
            };
            let hint = "see that the server is running, and that DB_HOST leads to it from here";
            (Code::ServerUnreachable, format!("no connection: {cause}"), hint)
        }
    };
    let kind = if code == Code::Locked { ErrorKind::Locked } else { ErrorKind::Failed };
    Error::new(kind, code, format!("{name}: {cause}")).hint(hint)
}
