//! What belongs to a post, a plugin or a theme, and what it needs, for shipping it by itself.

use std::collections::BTreeSet;

use bstr::{BString, ByteSlice};

use super::references::Bond;
use super::site::{Kind, thing};
use super::{TableRules, WordPress, activation, companions, uploads};
use crate::Result;
use crate::content::php;
use crate::plan::Place;
use crate::sqlite::diff::RowDiff;
use crate::sqlite::sql::quote;
use crate::sqlite::{Database, Row, Value};
use crate::tree::path;

/// What a row is to another row, or to a file.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Link {
    /// As meta, a revision or a post's category is.
    PartOf,
    CommentOn,
    /// An attachment does without the post that it was uploaded to.
    UploadedTo,
    Uses,
    /// It names a file of the attachment that it is a part of.
    File,
    /// The other holds the event that is to publish it.
    Schedule,
}

/// `shop/shop.php` and `shop.php` are both of the plugin `shop`.
fn slug_of(file: &[u8]) -> String {
    let name =
        file.split_once_str("/").map_or(file.strip_suffix(b".php").unwrap_or(file), |it| it.0);
    name.to_str_lossy().into()
}

impl WordPress<'_> {
    fn finds(&self, select: &str, key: Value) -> Vec<Vec<Value>> {
        let key = [key];
        // A state may well lack the table.
        self.databases().flat_map(|it| it.query(select, &key).unwrap_or_default()).collect()
    }

    /// In a network, the first site's.
    pub fn find_post(&self, id: i64) -> Option<Place> {
        let (table, _) = self.tables_of(Kind::Posts).find(|(_, site)| site.blog.is_none())?;
        self.look_up(&format!("SELECT 1 FROM {} WHERE ID = ?", quote(table)), id)?;
        Some(thing(table, id))
    }

    /// In a network, the first site's.
    pub fn find_option(&self, name: &str) -> Vec<Place> {
        let name = Value::text(name);
        let tables = self.tables_of(Kind::Options).filter(|(table, site)| {
            let select =
                format!("SELECT 1 FROM {} WHERE option_name = ? COLLATE NOCASE", quote(table));
            site.blog.is_none() && !self.finds(&select, name.clone()).is_empty()
        });
        tables.map(|(table, _)| Place::Row(table.into(), vec![name.folded()])).collect()
    }

    /// A plugin is a folder, or one file.
    pub fn plugin_paths(&self, slug: &str) -> [BString; 2] {
        [slug.into(), format!("{slug}.php")].map(|name| self.plugin_path(name.as_bytes()))
    }

    /// The slug of the plugin that a path is in.
    pub fn plugin_of(&self, path: &[u8]) -> Option<String> {
        let inside = path.strip_prefix(self.setting.trees.scope.folders.plugins.as_bytes())?;
        inside.strip_prefix(b"/").map(slug_of)
    }

    /// Each of `files` that an attachment in `database` has, with that attachment.
    pub fn attachments_of(
        &self,
        database: &Database,
        files: &BTreeSet<&BString>,
    ) -> Result<Vec<(BString, Place)>> {
        let mut found = Vec::new();
        for (name, site) in self.tables_of(Kind::PostMeta) {
            let Some(table) = database.schema.table(name) else { continue };
            let rules = self.rules(table, database);
            for row in rules.rows_naming(database, files)? {
                let Some(id) = rules.layout.integer(&row, "post_id") else { continue };
                let own = uploads::files(&rules, &row).into_iter().filter(|it| files.contains(it));
                found.extend(own.map(|file| (file, thing(site.table(Kind::Posts), id))));
            }
        }
        Ok(found)
    }

    fn plugin_path(&self, name: &[u8]) -> BString {
        path::join(self.setting.trees.scope.folders.plugins.as_bytes(), name)
    }

    pub fn theme_path(&self, slug: impl AsRef<[u8]>) -> BString {
        path::join(&self.setting.trees.scope.folders.themes(), slug.as_ref())
    }

    /// Its templates and styles from the site editor, and its additional CSS.
    pub fn posts_of_theme(&self, slug: &str) -> Vec<Place> {
        let mut posts = Vec::new();
        for (table, site) in self.tables_of(Kind::Posts) {
            let [links, taxonomy, terms] = [Kind::Relationships, Kind::TermTaxonomy, Kind::Terms]
                .map(|kind| site.quoted(kind));
            let selects = [
                format!(
                    "SELECT object_id FROM {links} JOIN {taxonomy} USING (term_taxonomy_id) \
                     JOIN {terms} USING (term_id) WHERE taxonomy = 'wp_theme' AND name = ?"
                ),
                format!(
                    "SELECT ID FROM {} WHERE post_type = 'custom_css' AND post_name = ?",
                    quote(table)
                ),
            ];
            let ids = selects.iter().flat_map(|select| self.finds(select, Value::text(slug)));
            posts.extend(ids.map(|id| Place::Row(table.into(), id)));
        }
        posts
    }
}

impl TableRules<'_> {
    pub fn links(&self, row: &Row) -> Vec<(Place, Link)> {
        let mut links = Vec::new();
        let is_attachment = self.layout.text(row, "post_type") == b"attachment";
        for (table, id, bond, position) in self.references(row) {
            let link = match (self.kind(), self.layout.columns[position].name.as_str(), bond) {
                (.., Bond::Weak) => continue,
                (Some(Kind::Posts), "post_parent", _) if is_attachment => Link::UploadedTo,
                // A category does not take its posts along.
                (Some(Kind::Relationships), "term_taxonomy_id", _) | (.., Bond::Needs) => {
                    Link::Uses
                }
                (Some(Kind::Comments), ..) => Link::CommentOn,
                _ => Link::PartOf,
            };
            links.push((thing(&table, id), link));
        }
        links.extend(uploads::files(self, row).into_iter().map(|it| (Place::Path(it), Link::File)));
        links.extend(self.addresses(row).into_iter().map(|(_, it)| (Place::Path(it), Link::Uses)));
        let is_scheduled = self.layout.text(row, "post_status") == b"future";
        links.extend(self.schedule().filter(|_| is_scheduled).map(|it| (it, Link::Schedule)));
        links
    }

    /// The option that holds the events of the table's site.
    pub fn schedule(&self) -> Option<Place> {
        Some(Place::Row(self.known?.table(Kind::Options).into(), vec![Value::text("cron")]))
    }

    /// What no two posts may share.
    pub fn slug(&self, row: &Row) -> Option<[Value; 3]> {
        let cell = |column| self.layout.cell(row, column).map(Value::folded);
        let is_named =
            self.kind() == Some(Kind::Posts) && !self.layout.text(row, "post_name").is_empty();
        is_named.then(|| Some([cell("post_type")?, cell("post_parent")?, cell("post_name")?]))?
    }

    /// The paths below the plugins' or the themes' folder that the rows switch on.
    fn switched_on(&self, rows: &[Row], noun: &str) -> Vec<BString> {
        let options = rows.iter().filter(|_| self.kind().is_some_and(Kind::holds_options));
        let switched = options.map(|row| activation::switched_on(self, row));
        switched.filter(|(own, _)| *own == noun).flat_map(|(_, paths)| paths).collect()
    }

    /// The plugins that a change switches on or off.
    pub fn switched_plugins(&self, diff: &RowDiff) -> BTreeSet<String> {
        let [old, new] = [&diff.removed, &diff.added]
            .map(|rows| BTreeSet::from_iter(self.switched_on(rows, "plugin")));
        old.symmetric_difference(&new).map(|file| slug_of(file)).collect()
    }

    /// The main files of the plugin that the rows switch on.
    pub fn plugin_files(&self, rows: &[Row], slug: &str) -> Vec<BString> {
        let files = self.switched_on(rows, "plugin").into_iter().filter(|it| slug_of(it) == slug);
        files.map(|file| self.wordpress.plugin_path(&file)).collect()
    }

    /// The new list of active plugins, with those of `slugs` as in the old one.
    pub fn without_switches(&self, diff: &RowDiff, slugs: &[String]) -> Option<Row> {
        let mut row = diff.added.first().or(diff.removed.first())?.clone();
        let lists = [&diff.added, &diff.removed].map(|rows| php::parse(self.value(rows.first()?)));
        let mut entries = Vec::new();
        for (list, is_old) in lists.iter().zip([false, true]) {
            let Some(list) = list else { continue };
            for (key, file) in activation::plugins(list) {
                if slugs.contains(&slug_of(&file)) == is_old {
                    entries.push((file, key.clone(), list.get(key.clone())?.clone()));
                }
            }
        }
        // WordPress keeps the list sorted.
        entries.sort_by(|a, b| a.0.cmp(&b.0));
        let mut list = php::array();
        for (position, (_, key, value)) in (0i64..).zip(entries) {
            list.set(if key.as_int().is_some() { position.into() } else { key }, value);
        }
        row.cells[self.value_position()?] =
            Value::text(crate::content::Node::from(list).to_bytes());
        Some(row)
    }

    pub fn theme_folders(&self, rows: &[Row]) -> Vec<BString> {
        let names = self.switched_on(rows, "theme");
        names.iter().map(|name| self.wordpress.theme_path(name)).collect()
    }

    /// The options that name the active theme, if `place` is one of them.
    pub fn theme_companions(&self, place: &Place) -> Vec<Place> {
        let is_options = self.kind() == Some(Kind::Options);
        let places = is_options.then(|| companions::theme_places(&self.name));
        places.into_iter().filter(|places| places.contains(place)).flatten().collect()
    }

    /// Whether a change is to the theme's settings, or switches to it.
    pub fn is_of_theme(&self, diff: &RowDiff, slug: &str) -> bool {
        let is_mods =
            |row| self.value_name(row).strip_prefix(b"theme_mods_") == Some(slug.as_bytes());
        let is_switch =
            |row| self.value_name(row) == b"stylesheet" && self.value(row) == slug.as_bytes();
        self.kind() == Some(Kind::Options)
            && (diff.added.iter().any(is_switch)
                || diff.added.iter().chain(&diff.removed).any(is_mods))
    }
}
