//! The `[rules]` and `[hooks]` sections of the config: what plugins' data means, and who checks it.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use serde::{Deserialize, Serialize};

/// Names that match in any case. A `*` at the start or the end stands for anything.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
pub struct Patterns(pub Vec<String>);

impl Patterns {
    pub fn contains(&self, name: &[u8]) -> bool {
        self.0.iter().any(|pattern| Self::matches(pattern, name))
    }

    pub fn matches(pattern: &str, name: &[u8]) -> bool {
        let (open_start, open_end) = (pattern.starts_with('*'), pattern.ends_with('*'));
        let fixed = pattern.trim_matches('*').as_bytes();
        let Some(slack) = name.len().checked_sub(fixed.len()) else { return false };
        let starts = if open_end { 0 } else { slack }..=if open_start { slack } else { 0 };
        starts.into_iter().any(|start| name[start..][..fixed.len()].eq_ignore_ascii_case(fixed))
    }
}

/// Tables may be named with or without the site's prefix.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(default, deny_unknown_fields)]
pub struct Rules {
    /// Caches and logs: a merge keeps the target's.
    pub volatile_options: Patterns,
    pub volatile_meta: Patterns,
    pub volatile_tables: Patterns,
    /// Lists whose order does not matter.
    pub set_options: Patterns,
    /// Numbers to which both sides' increases are added.
    pub counter_options: Patterns,
    pub counter_meta: Patterns,
    pub counter_columns: Patterns,
    pub references: References,
}

/// Each maps a name to the table whose IDs it holds.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(default, deny_unknown_fields)]
pub struct References {
    /// By `table.column`.
    pub columns: BTreeMap<String, String>,
    pub meta: BTreeMap<String, String>,
    pub options: BTreeMap<String, String>,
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

#[cfg(test)]
mod tests {
    use super::Patterns;

    #[test]
    fn stars_match_only_at_the_ends() {
        let matches = |pattern, name: &str| Patterns::matches(pattern, name.as_bytes());
        assert!(matches("home", "Home") && matches("_t_*", "_t_x") && matches("*_x", "wp_x"));
        assert!(matches("*b*", "abc") && matches("*", ""));
        assert!(!matches("home", "homes") && !matches("_t_*", "a_t_x") && !matches("*_x", "_xy"));
    }
}
