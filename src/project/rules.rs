//! The `[packs]` and `[hooks]` sections of the config: whose rules count, and who checks a merge.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(default, deny_unknown_fields)]
pub struct Packs {
    /// Files, from the config's own folder. One with the name of a built-in pack replaces that.
    pub add: Vec<PathBuf>,
    /// Each is `PACK` or `PACK.RULE`.
    pub off: Vec<String>,
}

/// Programs that a merge runs. Relative paths start from the project's folder.
#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(default, deny_unknown_fields)]
pub struct Hooks {
    pub validators: Vec<PathBuf>,
    /// A command and its arguments.
    pub after_merge: Vec<String>,
    /// Start WordPress in a copy of the result, before a merge changes the code that main runs.
    pub boot_check: bool,
    /// What runs a `.php` file, and the site's own code.
    pub php: String,
    /// Their `PATH`.
    pub path: String,
    /// For each run of one program.
    #[serde(with = "humantime_serde")]
    pub timeout: Duration,
    /// By the `plugin` of the findings that each mends.
    pub drivers: BTreeMap<String, PathBuf>,
}

impl Default for Hooks {
    fn default() -> Self {
        Self {
            validators: Vec::new(),
            after_merge: Vec::new(),
            boot_check: true,
            php: "php".into(),
            path: "/usr/local/bin:/usr/bin:/bin:/run/current-system/sw/bin".into(),
            timeout: Duration::from_secs(60),
            drivers: BTreeMap::new(),
        }
    }
}
