//! `config.toml`: every key, its default, and its checks.

use std::path::{Component, Path, PathBuf};
use std::time::Duration;

use serde::{Deserialize, Serialize};

pub use super::rules::{Hooks, Patterns, Rules};
pub use super::serve::{PREVIEW_HOST, Serve};
use crate::error::{IoContext, unless_missing};
use crate::site::{self, Finder, Php, Site, caches, sandbox};
use crate::tree::Scope;
use crate::tree::path::from_path;
use crate::{Code, Error, Result, durable};

const FORMAT: u64 = 1;
const DAY: Duration = Duration::from_secs(24 * 60 * 60);
/// Bands must fit far below 2^53, above which the block editor rounds IDs.
const BAND_SIZES: std::ops::RangeInclusive<i64> = 10..=1_000_000_000;
const CORRECT: &str = "correct it, then run `forkpress config check`";
const SLASHES: &str = "write a path with `/` in place of each backslash";

#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(default, deny_unknown_fields)]
pub struct Config {
    pub format: u64,
    /// Relative to a branch's folder. It counts where the site's own config does not say.
    pub database: PathBuf,
    pub band_size: i64,
    pub min_band_size: i64,
    #[serde(with = "humantime_serde")]
    pub retention: Duration,
    #[serde(with = "humantime_serde")]
    pub lock_timeout: Duration,
    /// How long to wait for other forkpress commands.
    #[serde(with = "humantime_serde")]
    pub queue_timeout: Duration,
    pub site: site::Settings,
    pub sandbox: sandbox::Policy,
    pub caches: caches::Settings,
    pub files: Files,
    pub environment: Environment,
    pub rules: Rules,
    pub hooks: Hooks,
    pub ledger: Ledger,
    pub serve: Serve,
}

#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(default, deny_unknown_fields)]
pub struct Files {
    /// Folders whose files are tracked by hash, without a stored copy.
    pub hash_only: Vec<PathBuf>,
    /// Larger files are tracked by hash wherever they are.
    pub large_bytes: u64,
    /// Symlinks out of a branch that merges may write through.
    pub linked: Vec<PathBuf>,
}

/// What belongs to one copy of the site, and so is never merged.
#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(default, deny_unknown_fields)]
pub struct Environment {
    pub options: Patterns,
    pub meta: Patterns,
    pub tables: Patterns,
    pub files: Vec<PathBuf>,
    /// Addresses at which branches are served, to be replaced by main's in what is merged.
    pub preview_urls: Vec<String>,
}

#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(default, deny_unknown_fields)]
pub struct Ledger {
    /// An agent that is silent for longer than this counts as gone.
    #[serde(with = "humantime_serde")]
    pub stale_after: Duration,
}

impl Default for Config {
    fn default() -> Self {
        Self {
            format: FORMAT,
            database: site::USUAL_DATABASE.into(),
            band_size: 100_000,
            min_band_size: 750,
            retention: 30 * DAY,
            lock_timeout: Duration::from_secs(10),
            queue_timeout: Duration::from_secs(60),
            site: Default::default(),
            sandbox: Default::default(),
            caches: Default::default(),
            files: Files::default(),
            environment: Environment::default(),
            rules: Rules::default(),
            hooks: Hooks::default(),
            ledger: Ledger::default(),
            serve: Serve::default(),
        }
    }
}

impl Default for Files {
    fn default() -> Self {
        Self {
            hash_only: vec![site::USUAL_UPLOADS.into()],
            large_bytes: 16 << 20,
            linked: Vec::new(),
        }
    }
}

impl Default for Environment {
    fn default() -> Self {
        Self {
            options: Patterns(
                ["siteurl", "home", "blog_public", "upload_path", "upload_url_path"]
                    .map(String::from)
                    .into(),
            ),
            meta: Patterns(vec!["session_tokens".into(), "_application_passwords".into()]),
            tables: Patterns::default(),
            preview_urls: Vec::new(),
            files: site::USUAL_ENVIRONMENT.map(PathBuf::from).into(),
        }
    }
}

impl Default for Ledger {
    fn default() -> Self {
        Self { stale_after: Duration::from_secs(7200) }
    }
}

impl Config {
    /// Reads `path`. A missing file means all defaults.
    pub fn load(path: &Path) -> Result<Self> {
        let exists = unless_missing(path.metadata()).at("read", path)?.is_some();
        let bytes = if exists { Self::read(path)? } else { Vec::new() };
        Self::parse(&bytes).map_err(|error| error.about(path.display()))
    }

    pub fn read(path: &Path) -> Result<Vec<u8>> {
        const MAX_BYTES: u64 = 16 << 20;
        durable::read_at_most(path, MAX_BYTES)
    }

    pub fn parse(bytes: &[u8]) -> Result<Self> {
        #[derive(Deserialize)]
        struct Versioned {
            format: Option<u64>,
            band_size: Option<serde::de::IgnoredAny>,
            min_band_size: Option<serde::de::IgnoredAny>,
        }
        let text = str::from_utf8(bytes).ok().filter(|text| !text.contains('\0'));
        let text =
            text.ok_or_else(|| invalid("the file is not UTF-8").hint("save it again as UTF-8"))?;
        let syntax = |error| syntax_error(text, &error);
        // The version comes first: a later format's new keys are not typos.
        let Versioned { format, band_size, min_band_size } =
            toml::from_str(text).map_err(syntax)?;
        if let Some(found) = format.filter(|found| *found > FORMAT) {
            return Err(Error::newer_format("the config", found, FORMAT));
        }
        let mut config: Self = toml::from_str(text).map_err(syntax)?;
        if band_size.is_some() && min_band_size.is_none() {
            config.min_band_size = config.band_size;
        }
        config.checked()
    }

    pub fn scope(&self, site: &Site) -> Scope {
        let lists = [&self.environment.files, &self.files.hash_only, &self.files.linked];
        let lists = lists.map(|paths| paths.iter().map(|path| from_path(path)).collect());
        site.plan.scope(lists, self.files.large_bytes)
    }

    pub fn php(&self) -> Php<'_> {
        let Hooks { php, path, timeout, .. } = &self.hooks;
        Php { program: php, path, timeout: *timeout, variables: &self.site.variables }
    }

    /// `cache` is where PHP's answer is kept.
    pub fn finder<'a>(&'a self, cache: Option<&'a Path>) -> Finder<'a> {
        let (php, lock_timeout) = (self.php(), self.lock_timeout);
        Finder { php, database: self.database_place(), lock_timeout, cache }
    }

    pub fn database_place(&self) -> &str {
        // It was read from TOML, which is UTF-8.
        self.database.to_str().unwrap_or_default()
    }

    fn checked(mut self) -> Result<Self> {
        if !BAND_SIZES.contains(&self.band_size) {
            let (low, high) = BAND_SIZES.into_inner();
            return Err(invalid(format!("`band_size` must be from {low} to {high}")));
        }
        if !(*BAND_SIZES.start()..=self.band_size).contains(&self.min_band_size) {
            let low = BAND_SIZES.start();
            return Err(invalid(format!("`min_band_size` must be from {low} to `band_size`")));
        }
        if self.lock_timeout.max(self.queue_timeout) > DAY {
            return Err(invalid("`lock_timeout` and `queue_timeout` must be a day or less"));
        }
        self.serve.check().map_err(invalid)?;
        if self.hooks.timeout.is_zero() || self.hooks.timeout > DAY {
            return Err(invalid("`hooks.timeout` must be over zero, and a day or less"));
        }
        if self.caches.url.as_ref().is_some_and(|url| !url.starts_with("http")) {
            return Err(invalid("`caches.url` must start with `http://` or `https://`"));
        }
        let is_variable = |name: &&String| !name.is_empty() && !name.contains(['=', '\0']);
        if let Some(name) = self.site.variables.keys().find(|name| !is_variable(name)) {
            return Err(invalid(format!("`site.variables`: {name:?} is not a variable's name")));
        }
        normalize("database", &mut self.database)?;
        let lists = [
            ("files.hash_only", &mut self.files.hash_only),
            ("files.linked", &mut self.files.linked),
            ("environment.files", &mut self.environment.files),
        ];
        for (key, paths) in lists {
            paths.iter_mut().try_for_each(|path| normalize(key, path))?;
        }
        for url in &mut self.environment.preview_urls {
            if !url.contains("://") {
                return Err(invalid(format!("`environment.preview_urls`: `{url}` is not a URL")));
            }
            url.truncate(url.trim_end_matches('/').len());
        }
        let columns =
            self.rules.counter_columns.0.iter().chain(self.rules.references.columns.keys());
        if let Some(column) = columns.into_iter().find(|column| !column.contains('.')) {
            return Err(invalid(format!("`rules`: write the column `{column}` as `table.column`")));
        }
        Ok(self)
    }
}

fn invalid(message: impl Into<String>) -> Error {
    Error::failed(Code::InvalidConfig, message).hint(CORRECT)
}

/// Names the line, and the cause where the parser's words would not lead to it.
fn syntax_error(text: &str, error: &toml::de::Error) -> Error {
    let before = error.span().and_then(|span| text.get(..span.start)).unwrap_or_default();
    let number = before.matches('\n').count();
    let (line, message) = (text.lines().nth(number).unwrap_or_default(), error.message());
    let error = invalid(format!("line {}: {message}", number + 1));
    let code = line.split('#').next().unwrap_or_default();
    error.hint(match () {
        () if code.contains(['“', '”', '„', '‘', '’']) => {
            "replace its curly quotes with straight ones"
        }
        () if code.contains('\u{a0}') => "replace its no-break space with a plain one",
        () if message.contains("escape") => SLASHES,
        () if message.contains("duration") => "write it in quotes, as \"10s\", \"2h\" or \"30d\"",
        () => CORRECT,
    })
}

/// Makes `\` a slash, drops `.` parts and doubled slashes, and refuses a path that could leave a branch.
fn normalize(key: &str, path: &mut PathBuf) -> Result<()> {
    let written = path.to_string_lossy().into_owned();
    if written.contains(char::is_control) {
        let message = format!("`{key}`: a backslash in {written:?} was read as an escape");
        return Err(invalid(message).hint(SLASHES));
    }
    *path = written.replace('\\', "/").into();
    let has_drive = matches!(written.as_bytes(), [_, b':', b'/' | b'\\', ..]);
    let parts: Vec<_> = path.components().filter(|part| *part != Component::CurDir).collect();
    if has_drive
        || parts.is_empty()
        || !parts.iter().all(|part| matches!(part, Component::Normal(_)))
    {
        return Err(invalid(format!(
            "`{key}`: `{written}` is not a path inside a branch's folder"
        )));
    }
    *path = parts.iter().collect();
    Ok(())
}
