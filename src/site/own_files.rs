//! The files that belong to one copy of a site, whatever the config says.

use bstr::BString;

use super::{FloorPlan, join, parent};
use crate::tree::{Folders, SQLITE_PLUGIN, Scope, path};

pub const USUAL_UPLOADS: &str = "wp-content/uploads";
pub const USUAL_ENVIRONMENT: [&str; 3] = ["wp-config.php", ".maintenance", "wp-content/debug.log"];

/// In the content folder: WordPress's drop-ins, then the settings that page caches write for theirs.
const OF_THIS_COPY: [&str; 16] = [
    "advanced-cache.php",
    "blog-deleted.php",
    "blog-inactive.php",
    "blog-suspended.php",
    "db.php",
    "db-error.php",
    "fatal-error-handler.php",
    "install.php",
    "maintenance.php",
    "object-cache.php",
    "php-error.php",
    "settings/cache-enabler",
    "sunrise.php",
    "w3tc-config",
    "wp-cache-config.php",
    "wp-rocket-config",
];

/// In the content folder. All that is in them is made again on demand.
const CACHES: [&str; 3] = ["cache", "litespeed", "wphb-cache"];

/// Whether a file of the content folder is a drop-in, or the settings of one.
pub(super) fn is_of_one_copy(file: &str) -> bool {
    file.rsplit('/').next().is_some_and(|name| OF_THIS_COPY.contains(&name))
}

/// The files in which WP-CLI and loaders of variables look for settings, which may name the site's folder.
pub(super) fn settings_of_tools(folders: &Folders) -> Vec<String> {
    let names = ["wp-cli.yml", "wp-cli.local.yml", ".env", ".env.local"];
    ["", &folders.docroot, &folders.wordpress]
        .iter()
        .flat_map(|it| names.map(|name| join(it, name)))
        .collect()
}

impl FloorPlan {
    pub fn cache_folders(&self) -> Vec<BString> {
        CACHES.iter().map(|name| self.folders.in_content(name)).collect()
    }

    /// A path from forkpress's config, and the same path where this site has that folder. For
    /// example, `wp-content/debug.log` also means `web/app/debug.log` on Bedrock.
    pub(super) fn spellings(&self, configured: &BString) -> Vec<BString> {
        let folders = &self.folders;
        let moves = [(USUAL_UPLOADS, &folders.uploads), ("wp-content", &folders.content)];
        let moved = moves.iter().find(|(usual, _)| path::is_within(configured, usual.as_bytes()));
        let local = match moved {
            Some((usual, own)) => [own.as_bytes(), &configured[usual.len()..]].concat().into(),
            None => path::join(folders.wordpress.as_bytes(), configured),
        };
        let mut spellings = vec![configured.clone(), local];
        spellings.dedup();
        spellings
    }

    /// The lists are the config's `environment.files`, `files.hash_only` and `files.linked`.
    pub fn scope(&self, [environment, hash_only, linked]: [Vec<BString>; 3], large: u64) -> Scope {
        let local = |paths: &[BString]| paths.iter().flat_map(|it| self.spellings(it)).collect();
        let configured: Vec<_> = local(&environment);
        let (environment_patterns, mut environment): (_, Vec<_>) =
            configured.into_iter().partition(|it| it.contains(&b'*'));
        environment.extend(OF_THIS_COPY.iter().map(|name| self.folders.in_content(name)));
        environment.extend(self.config_parts.iter().map(|part| part.as_str().into()));
        environment.extend(self.cache_folders());
        environment.extend(settings_of_tools(&self.folders).into_iter().map(BString::from));
        let driver = path::join(self.folders.plugins.as_bytes(), SQLITE_PLUGIN.as_bytes());
        environment.extend(self.collation.as_ref().map(|_| driver));
        environment.sort();
        environment.dedup();
        let database_folder = super::database::own_folder(&self.database);
        let own = [database_folder, parent(&self.database)].into_iter();
        let own = own.filter(|folder| !self.folders.is_shared(folder.as_bytes()));
        environment.extend(own.take(1).map(BString::from));
        Scope {
            folders: self.folders.clone(),
            database: self.database.as_str().into(),
            environment,
            environment_patterns,
            hash_only: local(&hash_only),
            large_bytes: large,
            linked,
        }
    }
}
