//! Recognises WordPress's tables by the ends of their names and by their columns.

use std::collections::{BTreeMap, HashSet};

use bstr::BString;

use crate::Result;
use crate::plan::Place;
use crate::sqlite::sql::quote;
use crate::sqlite::{Database, Schema, Value};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Kind {
    Options,
    /// A network's options.
    SiteMeta,
    Posts,
    PostMeta,
    Comments,
    CommentMeta,
    Terms,
    TermMeta,
    TermTaxonomy,
    Relationships,
    Users,
    UserMeta,
    Blogs,
    BlogMeta,
    /// The SQLite driver's description of the schema.
    Driver,
}

/// Each kind's name after the prefix, and the columns that the rules rely on. The first is the
/// table's own ID, or for meta that of the object.
const CORE: [(Kind, &str, &[&str]); 14] = [
    (Kind::Options, "options", &["option_name", "option_value"]),
    (Kind::SiteMeta, "sitemeta", &["site_id", "meta_key", "meta_value"]),
    (Kind::Posts, "posts", &["ID"]),
    (Kind::PostMeta, "postmeta", &["post_id", "meta_key", "meta_value"]),
    (Kind::Comments, "comments", &["comment_ID", "comment_post_ID"]),
    (Kind::CommentMeta, "commentmeta", &["comment_id", "meta_key", "meta_value"]),
    (Kind::Terms, "terms", &["term_id", "slug"]),
    (Kind::TermMeta, "termmeta", &["term_id", "meta_key", "meta_value"]),
    (Kind::TermTaxonomy, "term_taxonomy", &["term_taxonomy_id", "term_id", "taxonomy"]),
    (Kind::Relationships, "term_relationships", &["object_id", "term_taxonomy_id"]),
    (Kind::Users, "users", &["ID", "user_login"]),
    (Kind::UserMeta, "usermeta", &["user_id", "meta_key", "meta_value"]),
    (Kind::Blogs, "blogs", &["blog_id", "domain", "path"]),
    (Kind::BlogMeta, "blogmeta", &["blog_id", "meta_key", "meta_value"]),
];

impl Kind {
    fn facts(self) -> (&'static str, &'static [&'static str]) {
        CORE.iter()
            .find(|(kind, ..)| *kind == self)
            .map_or(("", &[""]), |(_, name, columns)| (name, columns))
    }

    pub fn id_column(self) -> &'static str {
        self.facts().1[0]
    }

    /// The columns that name a value, and the one that holds it.
    pub fn named_values(self) -> Option<(&'static [&'static str], &'static str)> {
        let (value, names) = self.facts().1.split_last()?;
        value.ends_with("_value").then_some((names, value))
    }

    pub fn holds_options(self) -> bool {
        matches!(self, Self::Options | Self::SiteMeta)
    }

    /// What a meta row is about.
    pub fn object(self) -> Option<Self> {
        match self {
            Self::PostMeta => Some(Self::Posts),
            Self::CommentMeta => Some(Self::Comments),
            Self::TermMeta => Some(Self::Terms),
            Self::UserMeta => Some(Self::Users),
            Self::BlogMeta => Some(Self::Blogs),
            _ => None,
        }
    }
}

#[derive(Clone, Debug)]
pub struct Known {
    pub kind: Kind,
    pub prefix: String,
    /// The tables of the same site, in the order of `CORE`.
    tables: Vec<String>,
    /// The site's number, for any site of a network but the first.
    pub blog: Option<String>,
}

impl Known {
    /// The name of this site's table of another kind. It need not exist.
    pub fn table(&self, kind: Kind) -> &str {
        CORE.iter()
            .position(|(own, ..)| *own == kind)
            .and_then(|at| self.tables.get(at))
            .map_or("", String::as_str)
    }

    pub fn quoted(&self, kind: Kind) -> String {
        quote(self.table(kind))
    }
}

pub fn recognize(schema: &Schema) -> BTreeMap<String, Known> {
    let mut found = Vec::new();
    for (name, table) in &schema.tables {
        found.extend(CORE.iter().find_map(|(kind, suffix, columns)| {
            let prefix = name.strip_suffix(suffix)?;
            columns
                .iter()
                .all(|column| table.column(column).is_some())
                .then_some((name, *kind, prefix))
        }));
    }
    // A plugin's `wp_forms_options` has no sibling `wp_forms_posts`.
    let kinds: HashSet<_> = found.iter().map(|(_, kind, prefix)| (*prefix, *kind)).collect();
    let has = |prefix: &str, kind: Kind| kinds.contains(&(prefix, kind));
    let is_site = |prefix: &str| {
        prefix == "wp_"
            || has(prefix, Kind::Posts)
                && (has(prefix, Kind::Options) || has(prefix, Kind::PostMeta))
    };
    let mut known = BTreeMap::new();
    for &(name, kind, prefix) in found.iter().filter(|found| is_site(found.2)) {
        let network = prefix
            .strip_suffix('_')
            .map(|rest| rest.trim_end_matches(|c: char| c.is_ascii_digit()));
        let network = network.filter(|network| {
            network.len() + 1 < prefix.len() && !has(prefix, Kind::Users) && is_site(network)
        });
        let table = |(kind, suffix, _): &(Kind, &str, _)| {
            let is_shared = matches!(
                kind,
                Kind::Users | Kind::UserMeta | Kind::SiteMeta | Kind::Blogs | Kind::BlogMeta
            );
            format!("{}{suffix}", network.filter(|_| is_shared).unwrap_or(prefix))
        };
        let blog = network.map(|network| prefix[network.len()..prefix.len() - 1].into());
        known.insert(
            name.clone(),
            Known { kind, prefix: prefix.into(), tables: CORE.iter().map(table).collect(), blog },
        );
    }
    for name in schema
        .tables
        .keys()
        .filter(|name| name.starts_with("_wp_sqlite_") || *name == "_mysql_data_types_cache")
    {
        known.insert(
            name.clone(),
            Known { kind: Kind::Driver, prefix: String::new(), tables: Vec::new(), blog: None },
        );
    }
    known
}

/// Plugins assume that a term's two IDs are equal, which they stay only if they share a band.
pub fn band_twin(table: &str) -> Option<String> {
    let twin =
        |own: &str, other: &str| table.strip_suffix(own).map(|prefix| format!("{prefix}{other}"));
    twin("terms", "term_taxonomy").or_else(|| twin("term_taxonomy", "terms"))
}

pub(super) fn option(database: &Database, table: &str, name: &[u8]) -> Result<Option<BString>> {
    if database.schema.table(table).is_none() {
        return Ok(None);
    }
    let select = format!("SELECT option_value FROM {} WHERE option_name = ?", quote(table));
    Ok(database.value(&select, &[Value::text(name)])?.map(|value| value.bytes()))
}

/// An option of the site, or of a network's first site.
pub fn first_option(database: &Database, name: &[u8]) -> Result<Option<BString>> {
    let known = recognize(&database.schema);
    let first = known.iter().find(|(_, known)| known.kind == Kind::Options && known.blog.is_none());
    first.map_or(Ok(None), |(table, _)| option(database, table, name))
}

/// The site's address as its database has it, without a slash at the end.
pub fn home_url(database: &Database) -> Result<Option<BString>> {
    Ok(first_option(database, b"home")?
        .map(|url| url.strip_suffix(b"/").unwrap_or(&url).into())
        .filter(|url: &BString| url.starts_with(b"http")))
}

/// Tells the tables that were made through WordPress, and are not its own.
pub fn plugin_tables(schema: &Schema) -> impl Fn(&str) -> bool + use<> {
    let known = recognize(schema);
    move |table| {
        !known.contains_key(table)
            && known.values().any(|it| it.kind == Kind::Options && table.starts_with(&it.prefix))
    }
}

/// The row of a post, a term or a user.
pub(super) fn thing(table: &str, id: i64) -> Place {
    Place::Row(table.into(), vec![Value::Integer(id)])
}
