//! The database of a branch that runs on MySQL, with a user who has rights on nothing else.
//!
//! Its record is written before it is made, and removed after it is dropped, so a kill never
//! leaves a database that the project does not know of.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::Credentials;
use super::session::{Session, quote};
use crate::{Code, Error, Result, durable, random_id};

/// Rights are granted by patterns, in which `_` is a wildcard, so the names have none.
const NAME_START: &str = "forkpress";
const IN_USE: &str = "json";
const RETIRED: &str = "retired";
const MAX_PASSWORD_BYTES: u64 = 4096;

/// The `[mysql.branches]` section of the config.
#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub struct BranchServer {
    /// As `DB_HOST` would give it.
    pub host: String,
    pub user: String,
    /// Relative to the config's folder.
    pub password_file: Option<PathBuf>,
    #[serde(default)]
    pub tls: bool,
}

/// The constants with which a branch's PHP connects.
pub type Login = BTreeMap<String, String>;

#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct OwnDatabase {
    pub login: Login,
    /// The host part of its user's account.
    client: String,
    pub(super) collation: String,
    /// What it had from the start that a mirror cannot carry.
    pub(super) inherited: BTreeSet<String>,
    /// Where this record was written. A copy of the project has it elsewhere.
    file: PathBuf,
}

impl BranchServer {
    fn login(&self, [user, password, database, charset]: [&str; 4]) -> Login {
        let flags = if self.tls { super::credentials::WITH_TLS } else { 0 }.to_string();
        let names =
            ["DB_HOST", "DB_USER", "DB_PASSWORD", "DB_NAME", "DB_CHARSET", "MYSQL_CLIENT_FLAGS"];
        let values = [&self.host, user, password, database, charset, &flags];
        names.map(String::from).into_iter().zip(values.map(String::from)).collect()
    }

    fn connect(&self, folder: &Path, patience: Duration) -> Result<Session> {
        let read = |file: &PathBuf| {
            let file = folder.parent().unwrap_or(folder).join(file);
            durable::read_at_most(&file, MAX_PASSWORD_BYTES)
        };
        let password = self.password_file.as_ref().map(read).transpose()?.unwrap_or_default();
        let password = String::from_utf8_lossy(&password);
        let password = password.trim_end_matches(['\r', '\n']);
        let login = self.login([&self.user, password, "information_schema", "utf8mb4"]);
        let credentials = Credentials::new(&login).map_err(|_| {
            Error::failed(Code::InvalidConfig, "`mysql.branches` names no user, or no usable host")
                .hint("write `host` as \"HOST\", \"HOST:PORT\" or \"localhost:/SOCKET\"")
        })?;
        Session::open(&credentials, patience)
            .map_err(|error| error.hint("check `[mysql.branches]` in the config, and that server"))
    }
}

fn records(folder: &Path) -> PathBuf {
    folder.join("databases")
}

fn record(folder: &Path, branch: &str) -> PathBuf {
    records(folder).join(branch.to_ascii_lowercase()).with_extension(IN_USE)
}

impl OwnDatabase {
    fn load(file: &Path) -> Result<Option<Self>> {
        let damaged = |error| {
            Error::failed(Code::SiteConfig, format!("{} is damaged: {error}", file.display()))
                .hint("restore it from a backup, or delete its branch with `--force`")
        };
        durable::read(file)?.map(|it| serde_json::from_slice(&it).map_err(damaged)).transpose()
    }

    pub(super) fn save(&self) -> Result<()> {
        let text = serde_json::to_vec_pretty(self).map_err(Error::internal)?;
        durable::write(&self.file, &text, durable::PRIVATE)
    }

    fn name(&self) -> &str {
        self.login.get("DB_NAME").map_or("", String::as_str)
    }

    fn account(&self) -> String {
        format!("{}@{}", quote(self.name()), quote(&self.client))
    }

    /// Whether the project that this one was copied from still uses the database.
    fn is_anothers(&self, own_record: &Path) -> bool {
        let real = |file: &Path| file.canonicalize().ok();
        real(&self.file) != real(own_record)
            && matches!(Self::load(&self.file), Ok(Some(other)) if other.name() == self.name())
    }

    /// That of `branch`, if it has one. `folder` is where the project keeps MySQL's things.
    pub(super) fn find(folder: &Path, branch: &str) -> Result<Option<Self>> {
        let file = record(folder, branch);
        let own = Self::load(&file)?;
        if !own.as_ref().is_some_and(|own| own.is_anothers(&file)) {
            return Ok(own);
        }
        let message =
            format!("the database of {branch} belongs to the project that this is a copy of");
        Err(Error::failed(Code::ForeignDatabase, message)
            .hint(format!("work there, or run `forkpress branch delete {branch} --force` here")))
    }

    /// Makes an empty one for `branch`. Its PHP will use `charset`, as the live site's does.
    pub fn create(
        folder: &Path,
        branch: &str,
        server: Option<&BranchServer>,
        [charset, collation]: [&str; 2],
        patience: Duration,
    ) -> Result<Self> {
        let server = server.ok_or_else(|| {
            Error::failed(Code::InvalidConfig, "the config names no server for branches")
                .hint("give its `host`, `user` and `password_file` under `[mysql.branches]`")
        })?;
        let session = server.connect(folder, patience)?;
        let name = format!("{NAME_START}{:016x}", random_id()?);
        // A server may insist on every class of character.
        let password = format!("Fp-0{:016x}{:016x}", random_id()?, random_id()?);
        let client = session.query("SELECT SUBSTRING_INDEX(CURRENT_USER(), '@', -1)", &[])?;
        let own = Self {
            login: server.login([&name, &password, &name, charset]),
            client: client[0][0].to_string(),
            collation: collation.into(),
            inherited: BTreeSet::new(),
            file: record(folder, branch),
        };
        durable::create_private_dir(&records(folder))?;
        own.save()?;
        let (database, account) = (quote(&name), own.account());
        let statements = [
            format!("CREATE DATABASE {database} COLLATE {}", quote(collation)),
            format!("CREATE USER {account} IDENTIFIED BY '{password}'"),
            format!("GRANT ALL ON {database}.* TO {account}"),
        ];
        statements.iter().try_for_each(|sql| session.run(sql)).map_err(|error| {
            error.hint(format!(
                "`mysql.branches.user` needs CREATE USER, and ALL on `{NAME_START}%`.* WITH GRANT OPTION; the server must have the collation {collation}"
            ))
        })?;
        Ok(own)
    }

    /// Frees the names of the branches that `is_gone`, and returns whether there were any.
    pub fn retire(folder: &Path, is_gone: &dyn Fn(&str) -> Result<bool>) -> Result<bool> {
        let mut has_retired = false;
        for file in durable::list(&records(folder))? {
            let name = file.file_stem().unwrap_or_default().to_string_lossy();
            if file.extension().is_some_and(|it| it == IN_USE) && is_gone(&name)? {
                let retired = file.with_file_name(format!("{:016x}.{RETIRED}", random_id()?));
                durable::rename_new(&file, &retired)?;
                has_retired = true;
            }
        }
        Ok(has_retired)
    }

    /// Returns a warning for each one that stays.
    pub fn drop_retired(
        folder: &Path,
        server: Option<&BranchServer>,
        patience: Duration,
    ) -> Result<Vec<String>> {
        let mut warnings = Vec::new();
        let files = durable::list(&records(folder))?;
        for file in files.iter().filter(|it| it.extension().is_some_and(|it| it == RETIRED)) {
            let own = Self::load(file).ok().flatten().filter(|own| !own.is_anothers(file));
            match own.map_or(Ok(()), |own| own.drop_from(folder, server, patience)) {
                Ok(()) => durable::remove_synced(file)?,
                Err(error) => warnings.push(format!(
                    "a former branch's database stays until the next `forkpress gc`: {}",
                    error.message
                )),
            }
        }
        Ok(warnings)
    }

    fn drop_from(
        &self,
        folder: &Path,
        server: Option<&BranchServer>,
        patience: Duration,
    ) -> Result<()> {
        let host = self.login.get("DB_HOST").cloned().unwrap_or_default();
        let server = server.filter(|it| it.host == host).ok_or_else(|| {
            let message = format!("`mysql.branches.host` is no longer {host}");
            Error::failed(Code::InvalidConfig, message)
        });
        let drop = |session: Session| {
            // MySQL drops no user who has defined a view that is still there.
            session.run(&format!("DROP DATABASE IF EXISTS {}", quote(self.name())))?;
            session.run(&format!("DROP USER IF EXISTS {}", self.account()))
        };
        let dropped = server.and_then(|it| it.connect(folder, patience)).and_then(drop);
        dropped.map_err(|error| error.about(self.name()))
    }
}
