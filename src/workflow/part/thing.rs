//! What `--only` and `--except` can name.

use std::fmt;
use std::str::FromStr;

use crate::ledger::{Scope, ScopeKind};
use crate::{Error, Result};

#[derive(Clone, Debug)]
pub enum Thing {
    Post(i64),
    Option(String),
    /// In lower case.
    Table(String),
    File(Scope),
    Plugin(String),
    Theme(String),
}

impl FromStr for Thing {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let invalid = |why: &str| {
            Error::usage(format!("`{text}` {why}")).hint(
                "write post:ID, option:NAME, table:NAME, file:GLOB, plugin:SLUG or theme:SLUG",
            )
        };
        let parts = text.split_once(':').filter(|(_, key)| !key.is_empty());
        Ok(match parts.ok_or_else(|| invalid("names no thing"))? {
            ("post", id) => Self::Post(
                id.parse().ok().filter(|id| *id > 0).ok_or_else(|| invalid("has no post's ID"))?,
            ),
            ("option", name) => Self::Option(name.into()),
            ("table", name) => Self::Table(name.to_ascii_lowercase()),
            ("file", glob) => {
                let names: Vec<_> = glob.split('/').filter(|it| !matches!(*it, "" | ".")).collect();
                if glob.starts_with('/') || names.contains(&"..") {
                    return Err(invalid("is no path from the top of the branch"));
                }
                let path = if names.is_empty() { ".".into() } else { names.join("/") };
                Self::File(Scope {
                    folder: glob.ends_with('/'),
                    ..Scope::new(ScopeKind::File, path)
                })
            }
            ("plugin" | "theme", slug) if slug.contains('/') => {
                return Err(invalid("has a path, where the name of a folder is wanted"));
            }
            ("plugin", slug) => Self::Plugin(slug.into()),
            ("theme", slug) => Self::Theme(slug.into()),
            _ => return Err(invalid("is of no known kind")),
        })
    }
}

impl fmt::Display for Thing {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Post(id) => write!(f, "post:{id}"),
            Self::Option(name) => write!(f, "option:{name}"),
            Self::Table(name) => write!(f, "table:{name}"),
            Self::File(scope) => scope.fmt(f),
            Self::Plugin(slug) => write!(f, "plugin:{slug}"),
            Self::Theme(slug) => write!(f, "theme:{slug}"),
        }
    }
}
