//! What the server knows of a branch's site: its folders, and the addresses that it has for them.

use super::super::Server;
use super::addresses::{Addresses, Hosts};
use crate::Result;
use crate::error::IoContext;
use crate::project::{MAIN, Sites};
use crate::site::{Owner, Site};
use crate::tree::Scope;

pub struct View {
    pub branch: String,
    /// Its folder is without links.
    pub site: Site,
    pub scope: Scope,
    pub owner: Option<Owner>,
    /// The live site's front page, as far as that is known without asking PHP.
    pub live_home: Option<String>,
    pub addresses: Addresses,
    pub hosts: Hosts,
}

impl View {
    /// Without the addresses, which only PHP knows.
    pub fn find(server: &Server, branch: String) -> Result<Self> {
        let Server { layout, config, .. } = server;
        let sites = Sites::find(layout, config);
        let mut site = sites.of(layout, config, &branch);
        site.root.folder = site.root.folder.canonicalize().at("resolve", &site.root.folder)?;
        Ok(Self {
            scope: config.scope(&site),
            // Even a branch whose files are root's must not run its PHP as root.
            owner: site.owner().or_else(|| sites.main.owner()),
            live_home: sites.main.runtime().and_then(|runtime| runtime.home.clone()),
            addresses: Addresses::default(),
            hosts: Hosts::default(),
            site,
            branch,
        })
    }

    pub fn is_live(&self) -> bool {
        self.branch == MAIN && !self.site.is_sandbox()
    }

    pub fn has_wordpress(&self) -> bool {
        crate::site::is_wordpress(&self.site.path_of(&self.site.plan.folders.wordpress))
    }
}
