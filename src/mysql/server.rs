//! A site's share of a server: its database, and the tables in it that are the site's.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::Credentials;
use super::session::Session;
use crate::Result;

/// The `[mysql]` section of the config.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(default, deny_unknown_fields)]
pub struct Settings {
    /// Tables that are the site's, although they lack its prefix.
    pub tables: Vec<String>,
    /// Tables that a merge may write, although their triggers will then run.
    pub allow_triggers: Vec<String>,
}

#[derive(Clone, Debug)]
pub struct Server {
    /// An error if the site's config cannot be evaluated today.
    pub credentials: Result<Credentials>,
    pub prefix: String,
    pub settings: Settings,
    /// Where the project keeps what it needs for this site.
    pub folder: PathBuf,
}

impl Server {
    pub(super) fn connect(&self, patience: Duration) -> Result<Session> {
        Session::open(self.credentials.as_ref().map_err(Clone::clone)?, patience)
    }

    /// Of `all` the database's tables, those that are the site's by their names.
    pub(super) fn own_tables<'n>(&self, all: &BTreeSet<&'n str>) -> BTreeSet<&'n str> {
        // The sites of a network share their users, and so are no other installations.
        let installations = all.iter().filter_map(|name| name.strip_suffix("usermeta"));
        let others: Vec<_> = installations
            .filter(|it| it.len() > self.prefix.len() && all.contains(&*format!("{it}options")))
            .collect();
        let shared = self.credentials.iter().flat_map(|it| &it.shared_tables);
        let named: Vec<_> = shared.chain(&self.settings.tables).collect();
        let is_own = |name: &&str| {
            named.iter().any(|it| it == name)
                || name.starts_with(&self.prefix) && !others.iter().any(|it| name.starts_with(it))
        };
        all.iter().copied().filter(is_own).collect()
    }
}

impl std::fmt::Display for Server {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match &self.credentials {
            Ok(credentials) => write!(f, "{credentials}"),
            Err(_) => f.write_str("a MySQL database"),
        }
    }
}
