//! Reads scopes as callers write them, and gives each thing one spelling.

use std::path::Path;

use schemars::JsonSchema;
use serde::Deserialize;

use super::{DeclaredScope, Operation, Scope, ScopeKind};
use crate::Result;
use crate::ledger::Home;
use crate::ledger::input::{self, invalid};

/// `KIND:KEY[=OPERATION]`, or the same in fields.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(untagged)]
#[schemars(inline)]
pub enum ScopeSpec {
    Text(String),
    Fields { kind: String, key: String, operation: Option<String> },
}

impl From<&str> for ScopeSpec {
    fn from(text: &str) -> Self {
        Self::Text(text.into())
    }
}

impl ScopeSpec {
    pub(in crate::ledger) fn declared(&self, home: &Home) -> Result<DeclaredScope> {
        let (kind, key, operation) = self.parts()?;
        let operation: Option<Operation> = operation.map(str::parse).transpose()?;
        Ok(DeclaredScope {
            scope: Scope::checked(kind.trim().parse()?, key, home)?,
            operation: operation.unwrap_or(Operation::Modify),
            inferred: operation.is_none(),
        })
    }

    /// For claims and queries, where an operation means nothing.
    pub(in crate::ledger) fn scope(&self, home: &Home) -> Result<Scope> {
        Ok(self.declared(home)?.scope)
    }

    fn parts(&self) -> Result<(&str, &str, Option<&str>)> {
        let text = match self {
            Self::Fields { kind, key, operation } => return Ok((kind, key, operation.as_deref())),
            Self::Text(text) => text.trim(),
        };
        let (kind, rest) = text.split_once(':').ok_or_else(|| {
            invalid(format!("`{text}` is not a scope"), "write KIND:KEY, as in file:src/lib.rs")
        })?;
        // A word after `=` is an operation, so a misspelt one is an error; `k=v.txt` is a name.
        Ok(match rest.rsplit_once('=') {
            Some((key, word)) if word.trim().chars().all(|c| c.is_ascii_alphabetic()) => {
                (kind, key, Some(word.trim()))
            }
            _ => (kind, rest, None),
        })
    }
}

impl Scope {
    pub(in crate::ledger) fn checked(kind: ScopeKind, key: &str, home: &Home) -> Result<Self> {
        let key = input::name("scope key", key)?;
        if key.contains('\0') {
            return Err(invalid("a scope key holds a NUL character", "remove it"));
        }
        match kind {
            ScopeKind::File => file(&key, home),
            ScopeKind::Post | ScopeKind::Option | ScopeKind::Table if home.layout().is_none() => {
                let message = format!("`{kind}:` scopes exist only in a site project");
                Err(invalid(message, "use a kind such as file, symbol or schema"))
            }
            ScopeKind::Post => match key.parse::<u64>() {
                Ok(id) if id > 0 => Ok(Self::new(kind, id)),
                _ => Err(invalid(format!("`{key}` is not a post ID"), "write it as in post:42")),
            },
            _ => Ok(Self::new(kind, key)),
        }
    }
}

fn file(written: &str, home: &Home) -> Result<Scope> {
    let outside = || {
        let message = format!("`{written}` is outside the repository or site");
        invalid(message, "give a path from the top of the worktree or branch")
    };
    let mut names = Vec::new();
    for name in written.split('/') {
        match name {
            "" | "." => {}
            ".." => drop(names.pop().ok_or_else(outside)?),
            _ => names.push(name),
        }
    }
    let mut key = names.join("/");
    if written.starts_with('/') {
        let relative = home.relative_path(&Path::new("/").join(key)).ok_or_else(outside)?;
        key = relative.to_string_lossy().trim_end_matches('/').into();
    }
    if key.is_empty() {
        key.push('.');
    }
    let folder =
        written.ends_with('/') || home.file_root().is_some_and(|root| root.join(&key).is_dir());
    Ok(Scope { kind: ScopeKind::File, key, folder })
}
