//! How a site reaches its server, read from its constants as WordPress and `mysqli` read them.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use mysql::{ClientIdentity, OptsBuilder, SslOpts};

use crate::{Code, Error, Result};

pub const CONSTANTS: [&str; 11] = [
    "DB_HOST",
    "DB_USER",
    "DB_PASSWORD",
    "DB_NAME",
    "DB_CHARSET",
    "MYSQL_CLIENT_FLAGS",
    "MYSQL_SSL_CA",
    "MYSQL_SSL_CERT",
    "MYSQL_SSL_KEY",
    "CUSTOM_USER_TABLE",
    "CUSTOM_USER_META_TABLE",
];
pub const PHP_SETTINGS: [&str; 2] = ["mysqli.default_socket", "mysqli.default_port"];

/// `MYSQLI_CLIENT_SSL` and `MYSQLI_CLIENT_SSL_DONT_VERIFY_SERVER_CERT`.
pub(super) const WITH_TLS: u32 = 2048;
const UNVERIFIED: u32 = 64;
const USUAL_PORT: u16 = 3306;
/// A server that says nothing for this long counts as gone.
const SILENCE: Duration = Duration::from_secs(300);

#[derive(Clone, Debug, PartialEq)]
enum Address {
    Socket(String),
    Tcp(String, u16),
}

/// It is only ever in memory, and neither `Debug` nor `Display` shows the password.
#[derive(Clone)]
pub struct Credentials {
    address: Address,
    user: String,
    password: String,
    pub database: String,
    /// `None` for the server's own.
    pub(super) charset: Option<String>,
    tls: Option<SslOpts>,
    /// The tables of users, if the config puts them outside the site's prefix.
    pub(super) shared_tables: Vec<String>,
}

impl Credentials {
    /// `values` has those of [`CONSTANTS`] and [`PHP_SETTINGS`] that are set.
    pub fn new(values: &BTreeMap<String, String>) -> Result<Self> {
        let value = |name: &str| values.get(name).filter(|it| !it.is_empty()).cloned();
        let unusable = |why: &str| {
            Error::failed(Code::SiteConfig, format!("the site runs on MySQL, but {why}")).hint(
                "correct wp-config.php; if it needs an environment variable, give that under `[site.variables]` in .forkpress/config.toml",
            )
        };
        let [database, user] = ["DB_NAME", "DB_USER"]
            .map(|name| value(name).ok_or_else(|| unusable(&format!("{name} is not set"))));
        let host = value("DB_HOST").unwrap_or_default();
        let [socket, port] = PHP_SETTINGS.map(value);
        let port = port.and_then(|it| it.parse().ok()).unwrap_or(USUAL_PORT);
        let flags: u32 = value("MYSQL_CLIENT_FLAGS").and_then(|it| it.parse().ok()).unwrap_or(0);
        let [authority, certificate, key] = ["MYSQL_SSL_CA", "MYSQL_SSL_CERT", "MYSQL_SSL_KEY"]
            .map(|name| value(name).map(PathBuf::from));
        // Without an authority to ask, `mysqli` encrypts and checks no certificate.
        let tls = (flags & WITH_TLS != 0 || authority.is_some()).then(|| {
            let identity = certificate.zip(key).map(|(it, key)| ClientIdentity::new(it, key));
            SslOpts::default()
                .with_danger_accept_invalid_certs(authority.is_none() || flags & UNVERIFIED != 0)
                .with_root_cert_path(authority)
                .with_client_identity(identity)
        });
        let charset = value("DB_CHARSET").map(|it| it.to_ascii_lowercase());
        if charset.as_ref().is_some_and(|it| !it.bytes().all(|byte| byte.is_ascii_alphanumeric())) {
            return Err(unusable("DB_CHARSET names no character set"));
        }
        Ok(Self {
            database: database?,
            user: user?,
            address: address(&host, socket, port).map_err(unusable)?,
            password: value("DB_PASSWORD").unwrap_or_default(),
            charset: charset.map(|it| if it == "utf8" { "utf8mb4".into() } else { it }),
            tls,
            shared_tables: ["CUSTOM_USER_TABLE", "CUSTOM_USER_META_TABLE"]
                .into_iter()
                .filter_map(value)
                .collect(),
        })
    }

    /// For taking it out of a copy's config.
    pub fn password(&self) -> &str {
        &self.password
    }

    pub(super) fn options(&self, patience: Duration) -> OptsBuilder {
        let options = OptsBuilder::new()
            .user(Some(&self.user))
            .pass(Some(&self.password))
            .db_name(Some(&self.database))
            // Behind a tunnel, the socket that the server names could be another server's.
            .prefer_socket(false)
            .tcp_connect_timeout(Some(patience))
            .read_timeout(Some(SILENCE))
            .write_timeout(Some(SILENCE));
        match &self.address {
            Address::Socket(path) => options.socket(Some(path)),
            Address::Tcp(host, port) => {
                options.ip_or_hostname(Some(host)).tcp_port(*port).ssl_opts(self.tls.clone())
            }
        }
    }
}

/// `DB_HOST` is `HOST`, `HOST:PORT`, `[IPV6]:PORT`, or any of those followed by `:/SOCKET`.
fn address(text: &str, socket: Option<String>, port: u16) -> Result<Address, &'static str> {
    let text = text.strip_prefix("p:").unwrap_or(text);
    let (text, socket) = match text.find(":/") {
        Some(at) => (&text[..at], Some(text[at + 1..].to_owned())),
        None => (text, socket),
    };
    let (host, own_port) = match text.strip_prefix('[').and_then(|it| it.split_once(']')) {
        Some((host, rest)) => (host, rest.strip_prefix(':')),
        None if text.matches(':').count() > 1 => (text, None),
        None => text.split_once(':').map_or((text, None), |(host, port)| (host, Some(port))),
    };
    // For `localhost`, PHP takes the socket even if a port is given.
    if host.is_empty() || host.eq_ignore_ascii_case("localhost") {
        return socket
            .map(Address::Socket)
            .ok_or("PHP knows no socket for `localhost`, as if it lacked mysqli");
    }
    let port = own_port.map_or(Ok(port), str::parse).map_err(|_| "DB_HOST has no valid port")?;
    Ok(Address::Tcp(host.into(), port))
}

impl std::fmt::Display for Credentials {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match &self.address {
            Address::Socket(path) => write!(f, "MySQL database {} at {path}", self.database),
            Address::Tcp(host, port) => {
                write!(f, "MySQL database {} at {host}:{port}", self.database)
            }
        }
    }
}

impl std::fmt::Debug for Credentials {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{self}")
    }
}

#[cfg(test)]
mod tests {
    use super::Address::{Socket, Tcp};

    #[test]
    fn a_host_is_read_as_php_reads_it() {
        let read = |text| super::address(text, Some("/usual".into()), 3306);
        for (text, expected) in [
            ("", Socket("/usual".into())),
            ("localhost:3307", Socket("/usual".into())),
            ("localhost:/own", Socket("/own".into())),
            (":/own", Socket("/own".into())),
            ("db.example:/own", Tcp("db.example".into(), 3306)),
            ("p:127.0.0.1:3307", Tcp("127.0.0.1".into(), 3307)),
            ("[::1]:3307", Tcp("::1".into(), 3307)),
            ("::1", Tcp("::1".into(), 3306)),
        ] {
            assert_eq!(read(text), Ok(expected), "{text}");
        }
        assert_eq!(read("db.example:many"), Err("DB_HOST has no valid port"));
    }
}
