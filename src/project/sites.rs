//! Where each of a project's branches has its things.

use std::path::PathBuf;

use super::{Config, Layout, MAIN, Project};
use crate::mysql::Server;
use crate::site::{Finder, Site, sandbox};
use crate::tree::Root;
use crate::{Error, Result};

/// Main's site, from which every branch has its floor plan.
#[derive(Clone)]
pub struct Sites {
    pub main: Site,
    /// Why `main` is only what was last known of it, if it is.
    pub doubt: Option<Error>,
}

impl Sites {
    pub fn find(layout: &Layout, config: &Config) -> Self {
        let (cache, mysql) = (layout.site_facts(), layout.mysql());
        let finder = Finder { mysql_folder: Some(&mysql), ..config.finder(Some(&cache)) };
        let (main, doubt) = finder.find_or_recall(&layout.branch(MAIN));
        Self { main, doubt }
    }

    pub fn of(&self, layout: &Layout, config: &Config, branch: &str) -> Site {
        if branch == MAIN {
            return self.main.clone();
        }
        let server = || Server::of_branch(&layout.mysql(), branch, &config.mysql);
        Site {
            server: self.main.plan.collation.as_ref().and_then(|_| server()),
            ..self.main.copy_in(layout.branch(branch), config.database_place())
        }
    }
}

impl Project {
    pub fn site(&self, branch: &str) -> Site {
        self.sites.of(&self.layout, &self.config, branch)
    }

    /// `None` for a branch on SQLite.
    pub fn server(&self, branch: &str) -> Option<Server> {
        self.sites.main.plan.collation.as_ref().and_then(|_| self.site(branch).server)
    }

    pub fn root(&self, branch: &str) -> Root {
        self.site(branch).root
    }

    pub fn database_path(&self, branch: &str) -> PathBuf {
        self.root(branch).database
    }

    /// Fails unless it is certain where main has its things today.
    pub fn refuse_doubt(&self) -> Result<()> {
        self.sites.doubt.clone().map_or(Ok(()), Err)
    }

    /// Fails if not even the last that was known of main can be had.
    pub fn refuse_lost(&self) -> Result<()> {
        if self.sites.main.runtime().is_some() { Ok(()) } else { self.refuse_doubt() }
    }

    /// The branches whose sandbox is missing, or is not what this release and the config would make.
    pub fn outdated_sandboxes<'a>(&'a self, names: &'a [String]) -> Vec<sandbox::Copy<'a>> {
        let (original, policy) = (&self.sites.main, &self.config.sandbox);
        let names = names.iter().filter(|name| *name != MAIN || original.is_sandbox());
        let copies = names.map(|name| sandbox::Copy {
            original,
            site: self.site(name),
            home: self.layout.branch(name),
            name,
            policy,
        });
        copies.filter(sandbox::Copy::is_outdated).collect()
    }
}
