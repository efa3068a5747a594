//! What a site's config says once PHP has evaluated it. The answer is kept until a file changes.

use std::collections::BTreeMap;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use serde::{Deserialize, Serialize};
use serde_json::json;

use super::config_text::{self, DATABASE, FOLDERS};
use super::php::{Owner, Php};
use crate::durable::{self, Format};
use crate::mysql::{self, Credentials};
use crate::{Code, Error, Result};

const SCRIPT: &str = include_str!("facts.php");
const FORMAT: Format = Format { magic: *b"fp-site", version: 1 };
const PATIENCE: Duration = Duration::from_secs(10);
/// Longer than a kernel tick, within which two edits get one change time.
const TICK: Duration = Duration::from_millis(11);
/// Stands for a value that only a web server would give. A path that has it depends on that value.
const UNKNOWN: &str = "forkpress-unknown";

const OTHERS: [&str; 7] = [
    "DB_ENGINE",
    "DATABASE_TYPE",
    "WP_HOME",
    "WP_SITEURL",
    "WP_CONTENT_URL",
    "MULTISITE",
    "WP_CACHE",
];

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct Facts {
    pub constants: BTreeMap<String, String>,
    pub prefix: String,
    /// The PHP files that ran, the config first.
    pub files: Vec<PathBuf>,
    /// Other files that they name, such as `.env`.
    pub data: Vec<PathBuf>,
    /// The environment variables that they name, and that had no value.
    unset: Vec<String>,
}

/// The real paths of a site's config, WordPress and docroot.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Question {
    pub config: PathBuf,
    pub wordpress: PathBuf,
    pub docroot: PathBuf,
}

/// An inode, a size, and the change time in seconds and nanoseconds.
type Stamp = Option<(u64, u64, i64, i64)>;

#[derive(Serialize, Deserialize)]
pub(super) struct Known {
    pub facts: Facts,
    question: Question,
    /// A hash of the script and of `site.variables`, which may hold secrets.
    setting: [u8; 32],
    stamps: Vec<(PathBuf, Stamp)>,
}

fn stamp(path: &Path) -> Stamp {
    path.metadata().ok().map(|file| (file.ino(), file.len(), file.ctime(), file.ctime_nsec()))
}

fn setting(php: &Php<'_>) -> [u8; 32] {
    blake3::hash(format!("{SCRIPT}{:?}", php.variables).as_bytes()).into()
}

impl Known {
    pub fn load(path: &Path, question: &Question) -> Option<Self> {
        let known: Self = FORMAT.decode(&std::fs::read(path).ok()?, path).ok()?;
        (known.question == *question).then_some(known)
    }

    pub fn is_current(&self, php: &Php<'_>) -> bool {
        self.setting == setting(php) && self.stamps.iter().all(|(path, then)| stamp(path) == *then)
    }

    /// Asks PHP, and keeps the answer in `cache` if that can be written.
    pub fn learn(php: &Php<'_>, question: &Question, cache: Option<&Path>) -> Result<Facts> {
        let started = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default();
        let facts = question.evaluate(php)?;
        let folders = question.config.ancestors().skip(1).take(2);
        // A config may load a file only if it is there, so one that appears beside it counts too.
        let beside = folders.flat_map(|it| [".env", ".env.local"].map(|name| it.join(name)));
        let optional = config_text::optional_parts(&question.config);
        let watched = facts.files.iter().chain(&facts.data).cloned().chain(beside).chain(optional);
        let settled = |stamp: Stamp| match stamp {
            Some((.., seconds, nanos))
                if Duration::new(seconds.max(0) as u64, nanos as u32) + TICK > started =>
            {
                Some(Default::default())
            }
            stamp => stamp,
        };
        let stamps = watched.map(|path| (path.clone(), settled(stamp(&path)))).collect();
        let known = Self { facts, question: question.clone(), setting: setting(php), stamps };
        if let Some(Err(error)) =
            cache.map(|it| durable::write_unsynced(it, &FORMAT.encode(&known)?))
        {
            tracing::info!("{error}");
        }
        Ok(known.facts)
    }
}

impl Question {
    fn not_understood(&self, why: impl std::fmt::Display) -> Error {
        let message = format!("{} cannot be evaluated: {why}", self.config.display());
        Error::failed(Code::SiteConfig, message).hint(
            "correct it; if it needs an environment variable, give that under `[site.variables]` in .forkpress/config.toml",
        )
    }

    /// `pretend` names the variables to fill with a value that can be recognised afterwards.
    fn ask(&self, php: &Php<'_>, owner: Option<Owner>, pretend: &[String]) -> Result<Facts> {
        self.ask_for(php, owner, pretend, &[&FOLDERS[..], &DATABASE, &OTHERS].concat())
    }

    /// They come from the config each time, and only through a pipe.
    pub fn credentials(&self, php: &Php<'_>) -> Result<Credentials> {
        let names = [&mysql::CONSTANTS[..], &mysql::PHP_SETTINGS].concat();
        Credentials::new(&self.ask_for(php, Owner::of(&self.config), &[], &names)?.constants)
    }

    fn ask_for(
        &self,
        php: &Php<'_>,
        owner: Option<Owner>,
        pretend: &[String],
        constants: &[&str],
    ) -> Result<Facts> {
        let pretend: BTreeMap<_, _> =
            pretend.iter().map(|name| (name, format!("/{UNKNOWN}/{name}/"))).collect();
        let mut input = serde_json::to_value(self).map_err(|error| self.not_understood(error))?;
        let host = php.variables.get("HTTP_HOST").map_or(UNKNOWN, String::as_str);
        (input["constants"], input["pretend"]) = (json!(constants), json!(pretend));
        input["host"] = json!(host);
        let php = Php { timeout: php.timeout.min(PATIENCE), ..*php };
        let reply = php.ask::<Facts>(owner, SCRIPT, &input)?;
        let facts = reply.answer.map_err(|why| self.not_understood(why))?;
        if reply.printed.is_empty() {
            return Ok(facts);
        }
        Err(self
            .not_understood(format_args!("it prints \"{}\"", reply.printed))
            .hint("remove what prints that; WordPress would send it before every page"))
    }

    pub fn evaluate(&self, php: &Php<'_>) -> Result<Facts> {
        self.evaluate_as(php, Owner::of(&self.config))
    }

    pub fn evaluate_as(&self, php: &Php<'_>, owner: Option<Owner>) -> Result<Facts> {
        let mut facts = self.ask(php, owner, &[])?;
        // A variable that the web server sets, and that is not set here, may be what places things.
        let pretended = (!facts.unset.is_empty()).then(|| self.ask(php, owner, &facts.unset).ok());
        for found in [Some(&facts), pretended.flatten().as_ref()].into_iter().flatten() {
            let places = FOLDERS.iter().chain(&DATABASE);
            for (name, value) in places.filter_map(|name| found.constants.get_key_value(*name)) {
                let Some((_, rest)) = value.split_once(UNKNOWN) else { continue };
                let variable = facts.unset.iter().find(|it| rest.starts_with(&format!("/{it}/")));
                let variable = variable.map_or("HTTP_HOST", String::as_str);
                let why = format!("{name} depends on the variable {variable}, which is not set");
                return Err(self.not_understood(why).hint(format!(
                    "add `{variable} = \"VALUE\"` under `[site.variables]` in .forkpress/config.toml, with the web server's value, or \"\" if it has none"
                )));
            }
        }
        facts.constants.retain(|_, value| !value.contains(UNKNOWN));
        Ok(facts)
    }
}
