//! The SQLite driver on which the copies of a MySQL site run. The project keeps one copy of it.

use std::ffi::OsStr;
use std::io::{Read, Write};
use std::path::{Path, PathBuf};

use crate::durable::Folder;
use crate::error::IoContext;
use crate::tree::SQLITE_PLUGIN as SLUG;
use crate::{Code, Error, Result, durable};

/// Its name in the project, and in a sandbox's folder.
const FOLDER: &str = "driver";
/// Only release 3.0 and later have the second.
const LANDMARKS: [&str; 2] = ["wp-includes/sqlite/db.php", "wp-includes/database/version.php"];
/// Release 3.0.2 has 1 MB.
const MAX_BYTES: u64 = 64 << 20;

type Files = Vec<(PathBuf, Vec<u8>)>;

fn unusable(source: &Path, why: impl std::fmt::Display) -> Error {
    Error::failed(Code::DriverMissing, format!("{} {why}", source.display())).hint(format!(
        "get the plugin from https://wordpress.org/plugins/{SLUG}/, and name its zip or its folder with `--sqlite-plugin`"
    ))
}

pub struct Driver(Files);

impl Driver {
    /// The site's own copy, which need not be active.
    pub fn of_site(site: &super::Site) -> Result<Self> {
        let folders = &site.plan.folders;
        let places = [&folders.plugins, &folders.must_use].map(|it| site.path_of(it).join(SLUG));
        match places.iter().find(|place| place.is_dir()) {
            Some(place) => Self::read(place),
            None => Err(unusable(
                &site.root.folder,
                "runs on MySQL, and its branches need the SQLite Database Integration plugin",
            )),
        }
    }

    /// `source` is the plugin's folder, or a zip of that.
    pub fn read(source: &Path) -> Result<Self> {
        let (mut files, mut left) = (Files::new(), MAX_BYTES);
        let mut add = |name: PathBuf, file: &mut dyn Read| {
            let mut bytes = Vec::new();
            file.take(left + 1).read_to_end(&mut bytes).at("read", source)?;
            left = (left.checked_sub(bytes.len() as u64 + 4096))
                .ok_or_else(|| unusable(source, "has more than 64 MB"))?;
            files.push((name, bytes));
            Ok::<_, Error>(())
        };
        if source.is_dir() {
            let mut waiting = durable::list(source)?;
            while let Some(path) = waiting.pop() {
                let name = path.strip_prefix(source).unwrap_or(&path).to_owned();
                // A link in a site could lead to any file that this user may read.
                let kind = path.symlink_metadata().at("inspect", &path)?.file_type();
                if kind.is_dir() && !path.ends_with(".git") {
                    waiting.extend(durable::list(&path)?);
                } else if kind.is_file() {
                    add(name, &mut std::fs::File::open(&path).at("open", &path)?)?;
                }
            }
        } else {
            let no_zip = |error| unusable(source, format_args!("is no zip file: {error}"));
            let file = std::fs::File::open(source).at("open", source)?;
            let mut zip = zip::ZipArchive::new(file).map_err(no_zip)?;
            for number in 0..zip.len() {
                let mut file = zip.by_index(number).map_err(no_zip)?;
                let name = file.enclosed_name().filter(|_| file.is_file());
                name.map(|name| add(name, &mut file)).transpose()?;
            }
        }
        Self::within(files).ok_or_else(|| {
            unusable(
                source,
                "is not release 3.0 or later of the SQLite Database Integration plugin",
            )
        })
    }

    /// A zip has the plugin in a folder.
    fn within(files: Files) -> Option<Self> {
        let [first, second] = LANDMARKS;
        let top =
            files.iter().find(|(name, _)| name.ends_with(first))?.0.ancestors().nth(3)?.to_owned();
        let inside =
            |(name, bytes): (PathBuf, _)| Some((name.strip_prefix(&top).ok()?.into(), bytes));
        let files: Files = files.into_iter().filter_map(inside).collect();
        files.iter().any(|(name, _)| name == second).then_some(Self(files))
    }

    /// Whether [`Self::put_in`] has come to its end in `folder`.
    pub fn is_in(folder: &Path) -> bool {
        folder.join(FOLDER).join(LANDMARKS[0]).exists()
    }

    pub fn kept_in(folder: &Path) -> Result<Self> {
        Self::read(&folder.join(FOLDER))
    }

    /// Its files get the owner of `home`. They are not synced.
    pub fn put_in(mut self, home: &Folder) -> Result<()> {
        durable::remove(&home.path().join(FOLDER))?;
        let (ownership, mode) = (home.ownership()?, home.own_stat()?.st_mode & 0o644);
        self.0.sort_by_key(|(name, _)| name == LANDMARKS[0]);
        for (name, bytes) in &self.0 {
            let place = Path::new(FOLDER).join(name);
            let mut names = Vec::from_iter(place.iter().map(OsStr::as_encoded_bytes));
            let name = names.pop().unwrap_or_default();
            let folder = home.make_way(names, &ownership)?;
            let (mut file, path) = (folder.create_file(name)?, folder.path_of(name));
            file.write_all(bytes).at("write", &path)?;
            ownership.inherited().with_mode(mode).apply(&file, &path)?;
        }
        Ok(())
    }
}
