//! A file of rules about one program.

use std::fmt;
use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::rule::Rule;
use super::selector::Selector;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Origin {
    /// Its config, or a pack that it adds. Where such a rule names a row, plugins' packs give way.
    #[default]
    Project,
    Plugin,
    Core,
}

#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub struct Pack {
    pub name: String,
    /// The slugs of the plugins that it is for.
    #[serde(default)]
    pub plugins: Vec<String>,
    /// It is on where a site has one of these tables or options. With none, it always is.
    #[serde(default)]
    pub when: Vec<Selector>,
    #[serde(default, rename = "rule")]
    pub rules: Vec<Rule>,
    #[serde(skip)]
    pub origin: Origin,
}

/// What is wrong with a file of rules.
#[derive(Debug, PartialEq)]
pub struct Fault {
    pub line: usize,
    pub message: String,
}

impl Fault {
    pub fn at(text: &str, span: Range<usize>, message: impl Into<String>) -> Self {
        let before = text.get(..span.start).unwrap_or_default();
        Self { line: before.matches('\n').count() + 1, message: message.into() }
    }

    pub(super) fn of_syntax(text: &str, error: &toml::de::Error) -> Self {
        Self::at(text, error.span().unwrap_or_default(), error.message())
    }
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "line {}: {}", self.line, self.message)
    }
}
