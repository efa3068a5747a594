//! The `[environment]` and `[rules]` sections of a config, which are short forms of `[[rule]]`.

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::pattern::Patterns;
use super::rule::{Kind, Rule};
use super::selector::{Selector, Sort};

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

impl Default for Environment {
    fn default() -> Self {
        let names = |names: &[&str]| Patterns(names.iter().map(ToString::to_string).collect());
        Self {
            options: names(&["siteurl", "home", "blog_public", "upload_path", "upload_url_path"]),
            meta: names(&["session_tokens", "_application_passwords"]),
            tables: Patterns::default(),
            preview_urls: Vec::new(),
            files: crate::site::USUAL_ENVIRONMENT.map(PathBuf::from).into(),
        }
    }
}

#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(default, deny_unknown_fields)]
pub struct Shorthand {
    pub volatile_options: Patterns,
    pub volatile_meta: Patterns,
    pub volatile_tables: Patterns,
    pub set_options: Patterns,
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

impl Shorthand {
    /// The rules that it and `environment` stand for, but for files.
    pub fn expand(&self, environment: &Environment) -> Vec<Rule> {
        let lists = [
            (Kind::Environment, Sort::Option, &environment.options),
            (Kind::Environment, Sort::Meta, &environment.meta),
            (Kind::Environment, Sort::Table, &environment.tables),
            (Kind::Volatile, Sort::Option, &self.volatile_options),
            (Kind::Volatile, Sort::Meta, &self.volatile_meta),
            (Kind::Volatile, Sort::Table, &self.volatile_tables),
            (Kind::Set, Sort::Option, &self.set_options),
            (Kind::Counter, Sort::Option, &self.counter_options),
            (Kind::Counter, Sort::Meta, &self.counter_meta),
            (Kind::Counter, Sort::Column, &self.counter_columns),
        ];
        let mut rules = Vec::new();
        for (kind, sort, names) in lists.into_iter().filter(|(.., names)| !names.0.is_empty()) {
            let data = names.0.iter().map(|name| Selector { sort, name: name.clone() });
            rules.push(Rule::new(kind, data.collect()));
        }
        let References { columns, meta, options } = &self.references;
        for (sort, targets) in
            [(Sort::Column, columns), (Sort::Meta, meta), (Sort::Option, options)]
        {
            rules.extend(targets.iter().map(|(name, to)| Rule {
                to: to.clone(),
                ..Rule::new(Kind::Reference, vec![Selector { sort, name: name.clone() }])
            }));
        }
        rules
    }
}
