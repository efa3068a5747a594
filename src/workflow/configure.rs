//! Replaces a project's config in one step, for hosts whose config is generated.

use std::path::{Path, PathBuf};

use crate::project::{Config, Layout, MAIN};
use crate::{Code, Error, Result, durable};

/// A config file that has been read. Its packs are looked for where it is installed.
pub struct NewConfig {
    file: PathBuf,
    bytes: Vec<u8>,
}

impl NewConfig {
    pub fn read(file: &Path) -> Result<Self> {
        Ok(Self { file: file.into(), bytes: Config::read(file)? })
    }

    /// Returns whether `path` held anything else.
    pub fn install(&self, path: &Path, site: Option<&Layout>) -> Result<bool> {
        let config = Config::parse_in(&self.bytes, path.parent().unwrap_or(path));
        let config = config.map_err(|error| error.about(self.file.display()))?;
        let old = durable::read(path)?;
        if old.as_ref() == Some(&self.bytes) {
            return Ok(false);
        }
        // Generated settings easily leave out a `database` that `init` was given.
        let main = |layout: &Layout| config.finder(None).find_or_recall(&layout.branch(MAIN)).0;
        if let Some(database) =
            site.filter(|it| !it.mysql().exists()).map(|layout| main(layout).root.database)
            && !database.exists()
        {
            let message = format!(
                "with this config the database is {}, which is missing",
                database.display()
            );
            return Err(Error::failed(Code::InvalidConfig, message).hint("set `database` in it"));
        }
        path.parent().into_iter().try_for_each(durable::create_private_dir)?;
        if let Some(old) = old {
            durable::write(&path.with_added_extension("previous"), &old, durable::PRIVATE)?;
        }
        durable::write(path, &self.bytes, durable::PRIVATE).map(|()| true)
    }
}
