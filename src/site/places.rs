//! Gives each folder and file that a config names its place in the floor plan.

use std::os::unix::fs::MetadataExt;
use std::path::{Component, Path, PathBuf};

use bstr::BString;

use super::facts::Facts;
use super::{
    FloorPlan, Owner, SANDBOX_FOLDER, USUAL_DATABASE, USUAL_UPLOADS, config_text, database, join,
    parent, real_path,
};
use crate::tree::{Root, path};
use crate::{Code, Error, Result};

/// The outermost folder on the way to `folder` that has an `index.php`, or else `folder`.
pub fn front<'a>(root: &Path, folder: &'a str) -> &'a str {
    let ends = std::iter::once(0).chain(folder.match_indices('/').map(|(at, _)| at));
    let mut outer = ends.map(|end| &folder[..end]);
    outer.find(|outer| root.join(outer).join("index.php").is_file()).unwrap_or(folder)
}

/// Without `.`, `..` and doubled slashes.
fn tidied(path: &Path) -> PathBuf {
    let mut tidy = PathBuf::new();
    for part in path.components() {
        if part != Component::ParentDir || !tidy.pop() {
            tidy.push(part);
        }
    }
    tidy
}

/// The place of an absolute path in the site whose real folder is `root`, however it is spelled.
pub fn inside(root: &Path, mounts: &[(BString, PathBuf)], path: &Path) -> Option<String> {
    let within = |path: &Path| {
        let mounted = mounts.iter().map(|(place, real)| (place.to_string(), real.as_path()));
        let (place, rest) = (mounted.rev().chain([(String::new(), root)]))
            .find_map(|(place, real)| Some((place, path.strip_prefix(real).ok()?.to_str()?)))?;
        Some(join(&place, rest).trim_end_matches('/').to_owned())
    };
    let path = tidied(path);
    within(&path).or_else(|| within(&real_path(&path)))
}

/// Whether the site, which runs as the owner of `database`, could write to the file or folder `path`.
fn is_writable_data(path: &Path, database: &Path) -> bool {
    const SYSTEM: [&str; 10] =
        ["/bin", "/dev", "/etc", "/lib", "/nix", "/proc", "/run", "/sbin", "/sys", "/usr"];
    const STICKY: u32 = 0o1000;
    let nearest = match path.metadata() {
        // Everyone shares a folder such as /tmp.
        Ok(own) => (own.is_file() || own.is_dir() && own.mode() & STICKY == 0).then_some(own),
        Err(_) => {
            path.parent().filter(|it| it.parent().is_some()).and_then(|it| it.metadata().ok())
        }
    };
    nearest.zip(database.metadata().ok()).is_some_and(|(it, site)| {
        let is_systems = it.uid() == 0 && SYSTEM.iter().any(|folder| path.starts_with(folder));
        !is_systems
            && (it.uid() == site.uid()
                || it.gid() == site.gid() && it.mode() & 0o020 != 0
                || it.mode() & 0o002 != 0)
    })
}

/// Of a site's uploads and content folders, the one that shows who its PHP runs as.
pub fn written_folder([uploads, content]: [PathBuf; 2]) -> PathBuf {
    let owners = [&uploads, &content].map(|it| it.metadata().ok().map(|it| it.uid()));
    if matches!(owners, [None, _] | [Some(0), Some(1..)]) { content } else { uploads }
}

pub struct Survey {
    /// The site's folder, without links.
    pub real: PathBuf,
    pub facts: Facts,
    /// Who can say where the folder that is being placed is.
    pub owner: Option<Owner>,
    pub mounts: Vec<(BString, PathBuf)>,
}

impl Survey {
    fn inside(&self, path: &Path) -> Option<String> {
        inside(&self.real, &self.mounts, path)
    }

    pub fn path_of(&self, place: &str) -> PathBuf {
        let (folder, mounts) = (self.real.clone(), self.mounts.clone());
        Root { folder, database: PathBuf::new(), mounts }.path_of(place.as_bytes())
    }

    /// The place of the folder that `what` names. One that is outside the site is mounted at `usual`.
    fn place(&mut self, what: &str, folder: &Path, usual: &str) -> Result<String> {
        if let Some(place) = self.inside(folder) {
            return Ok(place);
        }
        self.mount(what, folder, usual).map(|()| usual.into())
    }

    fn mount(&mut self, what: &str, folder: &Path, place: &str) -> Result<()> {
        let refusal = |why: &str| {
            let message = format!("{what} is {}, which {why}", folder.display());
            Error::failed(Code::SiteConfig, message)
        };
        let Some(real) = folder.canonicalize().ok().filter(|real| real.is_dir()) else {
            return Err(refusal("is not there").hint(format!("mount it, or correct {what}")));
        };
        if self.real.starts_with(&real) {
            return Err(refusal("has the site inside it").hint("take that folder as the site"));
        }
        // A site's owner must not be able to point root at a folder of someone else's.
        if self.owner.is_some_and(|owner| !owner.may_write(&real)) {
            return Err(refusal("does not belong to the site's owner")
                .hint("give it to that user, or run forkpress as a user who may write to both"));
        }
        self.mounts.push((place.into(), real));
        Ok(())
    }

    pub fn place_code(&mut self, plan: &mut FloorPlan) -> Result<()> {
        let mut placed = |name: &str, usual: String| match self.facts.constants.get(name).cloned() {
            Some(folder) => self.place(name, folder.as_ref(), &usual),
            None => Ok(usual),
        };
        let folders = &mut plan.folders;
        folders.content = placed("WP_CONTENT_DIR", folders.content.clone())?;
        folders.plugins = placed("WP_PLUGIN_DIR", join(&folders.content, "plugins"))?;
        folders.must_use = placed("WPMU_PLUGIN_DIR", join(&folders.content, "mu-plugins"))?;
        let mut common = folders.wordpress.as_str();
        while !common.is_empty() && !path::is_within(folders.content.as_bytes(), common.as_bytes())
        {
            common = parent(common);
        }
        folders.docroot = front(&self.real, common).into();
        Ok(())
    }

    /// Returns the file that the site opens. A copy has it in the same place, if that is inside.
    pub fn place_database(&self, plan: &mut FloorPlan, configured: &str) -> Result<PathBuf> {
        let folders = &plan.folders;
        let fallback = (configured != USUAL_DATABASE)
            .then(|| self.real.join(database::after_move(&self.real, configured)));
        let [content, plugins] = [&folders.content, &folders.plugins].map(|it| self.path_of(it));
        let file = database::declared(&self.facts.constants, &content, &plugins, fallback)?;
        let file = tidied(&self.real.join(&folders.wordpress).join(file));
        plan.database = self.inside(&file).unwrap_or_else(|| database::usual_in(&folders.content));
        Ok(file)
    }

    pub fn place_uploads(&mut self, plan: &mut FloorPlan, option: Option<String>) -> Result<()> {
        let folders = &mut plan.folders;
        let usual = join(&folders.content, "uploads");
        let option = option.filter(|option| option != USUAL_UPLOADS);
        let constant =
            self.facts.constants.get("UPLOADS").map(|it| it.trim_start_matches('/').into());
        let named = constant.map(|it| ("UPLOADS", it)).or(option.map(|it| ("`upload_path`", it)));
        folders.uploads = match named {
            Some((what, folder)) => self.place(
                what,
                &self.real.join(&folders.wordpress).join::<String>(folder),
                &usual,
            )?,
            None => usual,
        };
        // Deployments share the uploads between releases through a link.
        let link = self.path_of(&folders.uploads);
        let behind = link.is_symlink().then(|| link.canonicalize().ok()).flatten();
        match behind.filter(|real| self.inside(real).is_none()) {
            Some(real) => self.mount("the uploads folder", &real, &folders.uploads),
            None => Ok(()),
        }
    }

    /// Returns whether any of the config is outside the site.
    pub fn place_config(&self, plan: &mut FloorPlan, config: &Path, real_config: &Path) -> bool {
        plan.config = self.inside(config).unwrap_or_else(|| plan.config.clone());
        let parts = self.facts.files.iter().chain(&self.facts.data).map(PathBuf::as_path);
        let places: Vec<_> = parts.chain([real_config]).map(|part| self.inside(part)).collect();
        let folders = &plan.folders;
        // Libraries and plugins that the config loads are code, and merge like any other.
        let is_code = |place: &String| {
            let place = place.as_bytes();
            path::prefixes(place).any(|prefix| path::split(prefix).1 == b"vendor")
                || folders.extension(place).is_some()
                || path::is_within(place, folders.must_use.as_bytes())
                || path::is_within(place, &folders.in_wordpress("wp-includes"))
        };
        let own = places.iter().flatten().filter(|it| !is_code(it) && **it != plan.config);
        plan.config_parts = own.cloned().collect();
        places.contains(&None) || places.last() != Some(&Some(plan.config.clone()))
    }

    pub fn note_paths(&self, plan: &mut FloorPlan, given: &Path, database: &Path) {
        let is_placed = |name: &str| {
            name == "ABSPATH"
                || config_text::FOLDERS.contains(&name)
                || config_text::DATABASE.contains(&name)
        };
        let paths = self
            .facts
            .constants
            .iter()
            .filter(|(name, it)| !is_placed(name) && it.starts_with('/'));
        for (name, value) in paths {
            let path = tidied(value.as_ref());
            let own = || {
                let place = format!("{SANDBOX_FOLDER}/outside{}", path.to_str()?);
                plan.originals.insert(path.to_str()?.into(), place.clone());
                Some(place)
            };
            let is_address = name.contains("COOKIE") || name.contains("URL");
            let is_shared =
                !is_address && !self.real.starts_with(&path) && is_writable_data(&path, database);
            if let Some(place) = self.inside(&path).or_else(|| is_shared.then(own)?) {
                let slash = if value.ends_with('/') && !place.is_empty() { "/" } else { "" };
                plan.constants.insert(name.clone(), place + slash);
            }
        }
        let mounts = self.mounts.iter().map(|(place, real)| (real.as_path(), place.to_string()));
        let roots = [given, &self.real].map(|root| (root, String::new()));
        let all = roots.into_iter().chain(mounts);
        plan.originals.extend(all.filter_map(|(real, place)| Some((real.to_str()?.into(), place))));
    }
}
