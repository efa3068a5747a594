//! A site's share of a server: its database, and the tables in it that are the site's.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::own_database::BranchServer;
use super::session::Session;
use super::{Credentials, OwnDatabase};
use crate::Result;

/// The `[mysql]` section of the config.
#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(default, deny_unknown_fields)]
pub struct Settings {
    /// Tables that are the site's, although they lack its prefix.
    pub tables: Vec<String>,
    /// Tables that are left alone as another application's, although they have the site's prefix.
    pub skip_tables: Vec<String>,
    /// Tables that a merge may write, although their triggers will then run.
    pub allow_triggers: Vec<String>,
    /// The zip of the SQLite plugin, for a site that has no copy of it.
    pub driver_url: String,
    pub driver_sha256: String,
    /// Where `branch create --engine mysql` makes databases.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub branches: Option<BranchServer>,
}

impl Default for Settings {
    fn default() -> Self {
        let (plugin, release) = (crate::tree::SQLITE_PLUGIN, super::driver::RELEASE);
        Self {
            tables: Vec::new(),
            skip_tables: Vec::new(),
            allow_triggers: Vec::new(),
            driver_url: format!("https://downloads.wordpress.org/plugin/{plugin}.{release}.zip"),
            driver_sha256: super::driver::RELEASE_SHA256.into(),
            branches: None,
        }
    }
}

#[derive(Clone, Debug)]
pub struct Server {
    /// An error if the site's config cannot be evaluated today.
    pub credentials: Result<Credentials>,
    pub prefix: String,
    pub settings: Settings,
    /// Where the project keeps what it needs for this site.
    pub folder: PathBuf,
    /// If forkpress made the database, for a branch. Then all its tables are the site's.
    pub own: Option<OwnDatabase>,
}

impl Server {
    /// `None` for a branch on SQLite.
    pub fn of_branch(folder: &Path, branch: &str, settings: &Settings) -> Option<Self> {
        Some(Self::of_own(OwnDatabase::find(folder, branch).transpose()?, folder, settings))
    }

    pub fn of_own(own: Result<OwnDatabase>, folder: &Path, settings: &Settings) -> Self {
        Self {
            credentials: own.clone().and_then(|own| Credentials::new(&own.login)),
            prefix: String::new(),
            settings: settings.clone(),
            folder: folder.into(),
            own: own.ok(),
        }
    }

    pub(super) fn connect(&self, patience: Duration) -> Result<Session> {
        Session::open(self.credentials.as_ref().map_err(Clone::clone)?, patience)
    }

    /// For definitions, whose names and comments may be in any script.
    pub(super) fn connect_in_utf8(&self, patience: Duration) -> Result<Session> {
        let mut credentials = self.credentials.clone()?;
        credentials.charset = Some("utf8mb4".into());
        Session::open(&credentials, patience)
    }

    /// The character set of the site's connections.
    pub fn charset(&self, patience: Duration) -> Result<String> {
        Ok(self.connect(patience)?.charset)
    }

    /// Of `all` the database's tables, those that are the site's by their names.
    pub(super) fn own_tables<'n>(&self, all: &BTreeSet<&'n str>) -> BTreeSet<&'n str> {
        if self.own.is_some() {
            return all.clone();
        }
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
