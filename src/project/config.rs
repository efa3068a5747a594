//! `config.toml`: every key, its default, and its checks.

use std::path::{Component, Path, PathBuf};
use std::sync::OnceLock;
use std::time::Duration;

use serde::{Deserialize, Serialize};

pub use super::rules::{Hooks, Packs};
pub use super::serve::{PREVIEW_HOST, Serve};
use crate::error::{IoContext, unless_missing};
use crate::rules::{self, Choices, Environment, Fault, Pack, Rule, Rulebook, Shorthand};
use crate::site::{self, Finder, Php, Site, caches, sandbox};
use crate::tree::Scope;
use crate::tree::path::from_path;
use crate::{Code, Error, Result, durable};

const FORMAT: u64 = 1;
/// What the config's own rules are called, as a pack.
pub const OWN_PACK: &str = "config";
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
    /// How long the live site's own writers wait for its database's lock.
    #[serde(with = "humantime_serde")]
    pub site_timeout: Duration,
    /// How long to wait for other forkpress commands.
    #[serde(with = "humantime_serde")]
    pub queue_timeout: Duration,
    pub site: site::Settings,
    pub mysql: crate::mysql::Settings,
    pub sandbox: sandbox::Policy,
    pub caches: caches::Settings,
    pub files: Files,
    pub environment: Environment,
    pub rules: Shorthand,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub rule: Vec<Rule>,
    pub packs: Packs,
    /// Those that `packs` names.
    #[serde(skip)]
    added: Vec<Pack>,
    /// Made when it is first needed, which most of the ledger's commands never do.
    #[serde(skip)]
    rulebook: OnceLock<Rulebook>,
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
            site_timeout: Duration::from_secs(10),
            queue_timeout: Duration::from_secs(60),
            site: Default::default(),
            mysql: Default::default(),
            sandbox: Default::default(),
            caches: Default::default(),
            files: Files::default(),
            environment: Environment::default(),
            rules: Shorthand::default(),
            rule: Vec::new(),
            packs: Packs::default(),
            added: Vec::new(),
            rulebook: OnceLock::new(),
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
        Self::parse_in(&bytes, path.parent().unwrap_or(path))
            .map_err(|error| error.about(path.display()))
    }

    pub fn read(path: &Path) -> Result<Vec<u8>> {
        const MAX_BYTES: u64 = 16 << 20;
        durable::read_at_most(path, MAX_BYTES)
    }

    pub fn parse(bytes: &[u8]) -> Result<Self> {
        Self::parse_in(bytes, Path::new(""))
    }

    /// `folder` is where the paths of packs start.
    pub fn parse_in(bytes: &[u8], folder: &Path) -> Result<Self> {
        #[derive(Deserialize)]
        struct Versioned {
            format: Option<u64>,
            band_size: Option<serde::de::IgnoredAny>,
            min_band_size: Option<serde::de::IgnoredAny>,
        }
        let text = utf8(bytes)?;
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
        let mut config = config.checked()?;
        let short = config.rules.expand(&config.environment);
        rules::check_rules(text, &config.rule, &short).map_err(|it| invalid(it.to_string()))?;
        config.read_packs(text, folder).map(|()| config)
    }

    /// What a journal records of the rules.
    pub fn choices(&self) -> Choices {
        let rules = [self.rule.clone(), self.rules.expand(&self.environment)].concat();
        let own = Pack { name: OWN_PACK.into(), rules, ..Pack::default() };
        Choices { own: [&[own], &self.added[..]].concat(), off: self.packs.off.clone() }
    }

    pub fn rulebook(&self) -> &Rulebook {
        self.rulebook.get_or_init(|| Rulebook::new(&self.choices()))
    }

    fn read_packs(&mut self, text: &str, folder: &Path) -> Result<()> {
        let at_entry = |entry: &str, message: String| {
            let quoted = |quote| text.find(&format!("{quote}{entry}{quote}"));
            let start = quoted('"').or(quoted('\'')).unwrap_or(0);
            invalid(Fault::at(text, start..start, message).to_string())
        };
        for file in &self.packs.add {
            let (path, entry) = (folder.join(file), file.to_string_lossy());
            let bytes = Self::read(&path).map_err(|error| at_entry(&entry, error.message))?;
            let parse = |text| Pack::parse(text).map_err(|fault| invalid(fault.to_string()));
            let pack = utf8(&bytes).and_then(parse).map_err(|error| error.about(path.display()))?;
            if pack.name == OWN_PACK || self.added.iter().any(|other| other.name == pack.name) {
                return Err(at_entry(&entry, format!("two packs are called `{}`", pack.name)));
            }
            self.added.push(pack);
        }
        self.choices().unknown().map_or(Ok(()), |entry| {
            Err(at_entry(entry, format!("`packs.off`: there is no pack or rule `{entry}`")))
        })
    }

    pub fn scope(&self, site: &Site) -> Scope {
        let lists = [&self.environment.files, &self.files.hash_only, &self.files.linked];
        let mut lists = lists.map(|paths| Vec::from_iter(paths.iter().map(|path| from_path(path))));
        lists[0].extend(self.rulebook().untracked_files().map(Into::into));
        site.plan.scope(lists, self.files.large_bytes)
    }

    pub fn php(&self) -> Php<'_> {
        let Hooks { php, path, timeout, .. } = &self.hooks;
        Php { program: php, path, timeout: *timeout, variables: &self.site.variables }
    }

    /// `cache` is where PHP's answer is kept.
    pub fn finder<'a>(&'a self, cache: Option<&'a Path>) -> Finder<'a> {
        let (php, lock_timeout) = (self.php(), self.lock_timeout);
        Finder {
            php,
            database: self.database_place(),
            lock_timeout,
            cache,
            mysql: &self.mysql,
            mysql_folder: None,
        }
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

fn utf8(bytes: &[u8]) -> Result<&str> {
    let text = str::from_utf8(bytes).ok().filter(|text| !text.contains('\0'));
    text.ok_or_else(|| invalid("the file is not UTF-8").hint("save it again as UTF-8"))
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
