//! Which rule packs a site uses, and which of its plugins have none.

use std::collections::BTreeSet;

use bstr::ByteSlice;
use serde::Serialize;

use super::capture::setting;
use crate::Result;
use crate::merge::Destination;
use crate::project::{MAIN, OWN_PACK, Project};
use crate::rules::Origin;
use crate::wordpress::{WordPress, active_plugins};

/// They store nothing that a merge could get wrong.
const WITHOUT_DATA: [&str; 2] = [crate::tree::SQLITE_PLUGIN, "hello"];

#[derive(Debug, Default, Serialize)]
pub struct Coverage {
    pub packs: Vec<String>,
    /// The slugs of the active ones.
    pub plugins_without_pack: BTreeSet<String>,
}

impl Coverage {
    pub fn of_main(project: &Project) -> Result<Self> {
        let head = project.metadata()?.snapshot(project.branch(MAIN)?.head)?;
        let recorded = project.stored_database(&head)?;
        let database =
            project.live_database(MAIN)?.snapshot(&project.pages, Some(&recorded.image))?;
        let setting = setting(project, Destination::none());
        let wordpress = WordPress::of(setting, &database);
        let slug = |file: &bstr::BString| {
            let file = file.to_str_lossy();
            file.split('/').next().unwrap_or_default().trim_end_matches(".php").to_owned()
        };
        let has_rules = |slug: &String| {
            WITHOUT_DATA.contains(&slug.as_str())
                || setting.rules.packs().any(|pack| pack.plugins.contains(slug))
        };
        let slugs: BTreeSet<_> = active_plugins(&database)?.iter().map(slug).collect();
        // Some plugins leave no sign in the database, so their packs are always on.
        let in_use = wordpress.packs().filter(|pack| match pack.origin {
            Origin::Plugin if pack.when.is_empty() => {
                pack.plugins.iter().any(|it| slugs.contains(it))
            }
            _ => pack.name != OWN_PACK,
        });
        Ok(Self {
            packs: in_use.map(|pack| pack.name.clone()).collect(),
            plugins_without_pack: slugs.iter().filter(|it| !has_rules(it)).cloned().collect(),
        })
    }
}
