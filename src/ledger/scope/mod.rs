//! Scopes: what a piece of work touches, and when two of them are the same ground.

mod glob;
mod parse;

use std::fmt;

use serde::{Deserialize, Serialize};

use glob::{Pattern, is_glob};
pub use parse::ScopeSpec;

words!(ScopeKind, "scope kind" {
    File = "file",
    Symbol = "symbol",
    Api = "api",
    Schema = "schema",
    Config = "config",
    Infra = "infra",
    Test = "test",
    Migration = "migration",
    Env = "env",
    Component = "component",
    Contract = "contract",
    Domain = "domain",
    Post = "post",
    Option = "option",
    Table = "table",
});

words!(Operation, "operation" {
    Add = "add",
    Extend = "extend",
    Modify = "modify",
    Replace = "replace",
    Remove = "remove",
    Rename = "rename",
    Migrate = "migrate",
});

impl Operation {
    pub fn is_destructive(self) -> bool {
        !matches!(self, Self::Add | Self::Extend | Self::Modify)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Scope {
    pub kind: ScopeKind,
    /// For a file, a normalised path or glob from the top of the worktree or branch.
    pub key: String,
    /// The path is known to be a folder, so a glob can match something inside it.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub folder: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct DeclaredScope {
    #[serde(flatten)]
    pub scope: Scope,
    pub operation: Operation,
    /// No operation was given, so `modify` stands in.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub inferred: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Overlap {
    Certain,
    /// A short symbol name may or may not be the longer one.
    Possible,
}

impl fmt::Display for Scope {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.kind, self.key)
    }
}

impl fmt::Display for DeclaredScope {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}={}", self.scope, self.operation)
    }
}

impl Scope {
    pub fn new(kind: ScopeKind, key: impl ToString) -> Self {
        Self { kind, key: key.to_string(), folder: false }
    }

    /// Its place in the index, ending in `/`. Two scopes can overlap only if one's anchor starts
    /// with the other's.
    pub(super) fn anchor(&self) -> String {
        let (kind, key) = (self.kind, &self.key);
        let path = |names: &mut dyn Iterator<Item = &str>| {
            names.fold(format!("{kind}/"), |anchor, name| anchor + name + "/")
        };
        match kind {
            ScopeKind::File => path(&mut key.split('/').take_while(|n| !is_glob(n) && *n != ".")),
            // Last name first, so that `Report::render` leads to `App::Report::render`.
            ScopeKind::Symbol => path(
                &mut key.to_lowercase().rsplit([':', '\\', '/', '.']).filter(|n| !n.is_empty()),
            ),
            _ => match self.rows_held() {
                Some(rows) => format!("{rows}/"),
                None => format!("{kind}/{}/", key.to_lowercase()),
            },
        }
    }

    /// For a WordPress table under any prefix, the kind of scope that its rows are.
    fn rows_held(&self) -> Option<ScopeKind> {
        let name = (self.kind == ScopeKind::Table).then(|| self.key.to_lowercase())?;
        match name.rsplit('_').next()? {
            "posts" | "postmeta" => Some(ScopeKind::Post),
            "options" => Some(ScopeKind::Option),
            _ => None,
        }
    }

    pub(super) fn overlap(&self, other: &Self) -> Option<Overlap> {
        let certain = match (self.kind, other.kind) {
            (ScopeKind::File, ScopeKind::File) => {
                self.is_above(other) || other.is_above(self) || self.glob_meets(other)
            }
            (ScopeKind::Symbol, ScopeKind::Symbol) => {
                let (a, b) = (self.anchor(), other.anchor());
                if a != b && (a.starts_with(&b) || b.starts_with(&a)) {
                    return Some(Overlap::Possible);
                }
                a == b
            }
            _ => self.covers(other) || other.covers(self),
        };
        certain.then_some(Overlap::Certain)
    }

    /// Whether a change to `touched`, which is no pattern, lies inside this scope.
    pub fn covers(&self, touched: &Self) -> bool {
        match (self.kind, touched.kind) {
            (ScopeKind::File, ScopeKind::File) => {
                self.is_above(touched) || self.pattern().meets(&Pattern::literal(&touched.key))
            }
            (a, b) if a == b => self.key.to_lowercase() == touched.key.to_lowercase(),
            (_, kind) => self.rows_held() == Some(kind),
        }
    }

    /// Whether this path is `other`, or a folder that leads to it.
    fn is_above(&self, other: &Self) -> bool {
        let rest = other.key.strip_prefix(&self.key);
        self.key == "." || rest.is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
    }

    fn glob_meets(&self, other: &Self) -> bool {
        (is_glob(&self.key) || is_glob(&other.key)) && self.pattern().meets(&other.pattern())
    }

    /// `src/*` takes in the folders that it matches; `src/*.rs` is taken to mean files.
    fn pattern(&self) -> Pattern {
        let name = self.key.rsplit('/').next().unwrap_or_default();
        let pattern = Pattern::glob(&self.key);
        if self.folder || (is_glob(&self.key) && !name.contains('.')) {
            pattern.and_below()
        } else {
            pattern
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn scope(text: &str) -> Scope {
        let (kind, key) = text.split_once(':').unwrap();
        let scope = Scope::new(kind.parse().unwrap(), key.trim_end_matches('/'));
        Scope { folder: key.ends_with('/'), ..scope }
    }

    #[test]
    fn overlap_is_symmetric_and_found_by_the_anchors() {
        for (a, b, expected) in [
            ("file:src", "file:src/lib.rs", true),
            ("file:.", "file:README", true),
            ("file:src/**", "file:src/a/b.rs", true),
            ("file:src/*", "file:src/net/*.rs", true),
            ("file:**/*.css", "file:theme/", true),
            ("file:src/**/*.css", "file:src/admin/*", true),
            ("file:app/[id]/page.tsx", "file:app/[id]", true),
            ("file:**/*.css", "file:src/lib.rs", false),
            ("file:src/*.rs", "file:src/**/*.css", false),
            ("file:src/*.rs", "file:src/net/mod.rs", false),
            ("file:src", "file:src2/a", false),
            ("file:src/db/mod.rs", "file:src/net/mod.rs", false),
            ("file:Makefile", "file:makefile", false),
            ("file:文/甲.txt", "file:文/乙.txt", false),
            ("symbol:App\\Report::render", "symbol:report.render", true),
            ("symbol:A::Report::render", "symbol:B::Report::render", false),
            ("api:GET /users", "api:get /users", true),
            ("api:/users", "api:/users/1", false),
            ("post:12", "table:wp_posts", true),
            ("option:blogname", "table:site_options", true),
            ("table:wp_posts", "table:wp_postmeta", false),
            ("post:1", "post:12", false),
        ] {
            let (a, b) = (scope(a), scope(b));
            assert_eq!(a.overlap(&b).is_some(), expected, "{a} {b}");
            assert_eq!(a.overlap(&b), b.overlap(&a), "{a} {b}");
            let (x, y) = (a.anchor(), b.anchor());
            assert!(!expected || x.starts_with(&y) || y.starts_with(&x), "{x} {y}");
        }
    }

    #[test]
    fn covering_goes_one_way() {
        assert!(scope("table:wp_posts").covers(&scope("post:3")));
        assert!(!scope("post:3").covers(&scope("table:wp_posts")));
        assert!(scope("file:src/*.rs").covers(&scope("file:src/a.rs")));
        assert!(!scope("file:src/a.rs").covers(&scope("file:src/*")));
    }
}
