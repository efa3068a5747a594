//! The folders of a site that rules speak of, as paths from a branch's folder.

use bstr::BString;
use serde::{Deserialize, Serialize};

use super::path;

/// The name of that plugin's folder.
pub const SQLITE_PLUGIN: &str = "sqlite-database-integration";

/// The `site` module finds them. The empty path is the branch's folder itself.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Folders {
    /// The one that has `wp-load.php`.
    pub wordpress: String,
    /// The one that a web server serves.
    pub docroot: String,
    pub content: String,
    pub plugins: String,
    pub must_use: String,
    pub uploads: String,
}

impl Folders {
    pub fn themes(&self) -> BString {
        self.in_content("themes")
    }

    pub fn in_content(&self, name: &str) -> BString {
        path::join(self.content.as_bytes(), name.as_bytes())
    }

    pub fn in_wordpress(&self, name: &str) -> BString {
        path::join(self.wordpress.as_bytes(), name.as_bytes())
    }

    /// The plugin or theme that `path` is or is in: the noun for it, and its folder or its one file.
    pub fn extension<'p>(&self, path: &'p [u8]) -> Option<(&'static str, &'p [u8])> {
        let homes = [("plugin", self.plugins.as_str().into()), ("theme", self.themes())];
        homes.into_iter().find_map(|(noun, home)| {
            let mut prefixes = path::prefixes(path);
            prefixes.find(|prefix| path::split(prefix).0 == home).map(|whole| (noun, whole))
        })
    }

    /// Whether `folder` has more in it than one program's own data: it is one of these folders, or
    /// has one of them inside it.
    pub fn is_shared(&self, folder: &[u8]) -> bool {
        let all = [&self.wordpress, &self.content, &self.plugins, &self.must_use, &self.uploads];
        folder.is_empty() || all.iter().any(|own| path::is_within(own.as_bytes(), folder))
    }
}
