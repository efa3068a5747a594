//! The SQLite driver on which the copies of a MySQL site run. The project keeps one copy of it.

use std::ffi::OsStr;
use std::fs::File;
use std::io::{Cursor, Read, Seek, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;

use sha2::{Digest, Sha256};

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
const DOWNLOAD_TIMEOUT: Duration = Duration::from_secs(120);

type Files = Vec<(PathBuf, Vec<u8>)>;

fn unusable(source: &Path, why: impl std::fmt::Display) -> Error {
    Error::failed(Code::DriverMissing, format!("{} {why}", source.display())).hint(format!(
        "get the plugin from https://wordpress.org/plugins/{SLUG}/, and name its zip or its folder with `--sqlite-plugin`"
    ))
}

/// The files read so far, within the limit of size.
struct Reading<'a> {
    source: &'a Path,
    files: Files,
    bytes_left: u64,
}

impl<'a> Reading<'a> {
    fn of(source: &'a Path) -> Self {
        Self { source, files: Files::new(), bytes_left: MAX_BYTES }
    }

    fn add(&mut self, name: PathBuf, file: impl Read) -> Result<()> {
        let mut bytes = Vec::new();
        file.take(self.bytes_left + 1).read_to_end(&mut bytes).at("read", self.source)?;
        self.bytes_left = (self.bytes_left.checked_sub(bytes.len() as u64 + 4096))
            .ok_or_else(|| unusable(self.source, "has more than 64 MB"))?;
        self.files.push((name, bytes));
        Ok(())
    }

    fn folder(mut self) -> Result<Driver> {
        let mut waiting = durable::list(self.source)?;
        while let Some(path) = waiting.pop() {
            let name = path.strip_prefix(self.source).unwrap_or(&path).to_owned();
            // A link in a site could lead to any file that this user may read.
            let kind = path.symlink_metadata().at("inspect", &path)?.file_type();
            if kind.is_dir() && !path.ends_with(".git") {
                waiting.extend(durable::list(&path)?);
            } else if kind.is_file() {
                self.add(name, File::open(&path).at("open", &path)?)?;
            }
        }
        self.finish()
    }

    fn zip(mut self, file: impl Read + Seek) -> Result<Driver> {
        let no_zip = |error| unusable(self.source, format_args!("is no zip file: {error}"));
        let mut zip = zip::ZipArchive::new(file).map_err(no_zip)?;
        for number in 0..zip.len() {
            let file = zip.by_index(number).map_err(no_zip)?;
            if let Some(name) = file.enclosed_name().filter(|_| file.is_file()) {
                self.add(name, file)?;
            }
        }
        self.finish()
    }

    fn finish(self) -> Result<Driver> {
        let why = "is not release 3.0 or later of the SQLite Database Integration plugin";
        Driver::within(self.files).ok_or_else(|| unusable(self.source, why))
    }
}

pub struct Driver(Files);

impl Driver {
    /// The site's own copy, which need not be active.
    pub fn of_site(site: &super::Site) -> Result<Option<Self>> {
        let folders = &site.plan.folders;
        let places = [&folders.plugins, &folders.must_use].map(|it| site.path_of(it).join(SLUG));
        places.iter().find(|place| place.is_dir()).map(|place| Self::read(place)).transpose()
    }

    /// `source` is the plugin's folder, or a zip of that.
    pub fn read(source: &Path) -> Result<Self> {
        if source.is_dir() {
            Reading::of(source).folder()
        } else {
            Reading::of(source).zip(File::open(source).at("open", source)?)
        }
    }

    /// Nothing of the zip is used, or even unpacked, unless it has that SHA-256.
    pub fn download(url: &str, sha256: &str) -> Result<Self> {
        let source = Path::new(url);
        tracing::info!("downloading {url}");
        let config = ureq::Agent::config_builder().timeout_global(Some(DOWNLOAD_TIMEOUT));
        let zip = (config.build().new_agent().get(url).call())
            .and_then(|answer| answer.into_body().into_with_config().limit(MAX_BYTES).read_to_vec())
            .map_err(|error| {
                let what = "which branches of a site on MySQL need, could not be downloaded";
                unusable(source, format_args!("(the SQLite driver), {what}: {error}"))
            })?;
        let found = hex::encode(Sha256::digest(&zip));
        if !found.eq_ignore_ascii_case(sha256) {
            return Err(unusable(source, format_args!("has the SHA-256 {found}, not {sha256}")));
        }
        Reading::of(source).zip(Cursor::new(zip))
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
