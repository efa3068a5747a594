//! Takes keys and visitors' traces out of the files that belong to one copy.

use std::path::Path;

use bstr::{BString, ByteSlice};

use super::Copy;
use crate::content::is_credential_name;
use crate::site::{config_text, own_files};
use crate::tree::path;
use crate::{Result, durable};

const SALTS: [&str; 8] = [
    "AUTH_KEY",
    "AUTH_SALT",
    "SECURE_AUTH_KEY",
    "SECURE_AUTH_SALT",
    "LOGGED_IN_KEY",
    "LOGGED_IN_SALT",
    "NONCE_KEY",
    "NONCE_SALT",
];

/// The paths that `pattern` stands for, if one folder in it is a `*`, as for each site of a network.
fn expand(root: &Path, pattern: BString) -> Vec<BString> {
    let Some((above, below)) = pattern.split_once_str("/*/") else { return vec![pattern] };
    let entries = path::below(root, above).read_dir().into_iter().flatten().flatten();
    let folders = entries.map(|it| path::join(above, it.file_name().as_encoded_bytes()));
    folders.filter(|it| path::below(root, it).is_dir()).map(|it| path::join(&it, below)).collect()
}

impl Copy<'_> {
    /// Removes `paths`, and gives each credential in the config a random value, so that the copy's
    /// salts still work and open nothing on the live site. Only what `is_private` is touched.
    pub fn take_out<'p>(
        &self,
        paths: impl Iterator<Item = &'p str>,
        is_private: &dyn Fn(&[u8]) -> bool,
    ) -> Result<()> {
        let (plan, root) = (&self.site.plan, &self.site.root.folder);
        let paths = paths.flat_map(|it| plan.spellings(&it.into())).chain(plan.cache_folders());
        let paths = paths.flat_map(|it| expand(root, it));
        for file in paths.filter(|it| is_private(it)).map(|it| path::below(root, &it)) {
            // A link on the way could lead to the live site.
            let real = |it: &Path| it.canonicalize().ok();
            let folder = file.parent().and_then(real).zip(real(root));
            if folder.is_some_and(|(folder, root)| folder.starts_with(root)) {
                durable::remove(&file)?;
            }
        }
        let tools = own_files::settings_of_tools(&plan.folders);
        let files = [&plan.config].into_iter().chain(&plan.config_parts).chain(&tools);
        for file in files.filter(|it| is_private(it.as_bytes())) {
            let Ok(source) = std::fs::read(self.site.path_of(file)) else { continue };
            let seed = [crate::random_id()?, crate::random_id()?];
            let random = |name: &[u8]| {
                blake3::hash(format!("{seed:?}{name:?}").as_bytes()).to_hex().to_string()
            };
            let line = |line: &[u8]| match line.split_once_str("=") {
                Some((name, _)) if is_credential_name(name) => {
                    [name, b"=", random(name).as_bytes(), b"\n"].concat()
                }
                _ => line.into(),
            };
            let mut new = match file.ends_with(".php") {
                true => config_text::with_values(&source, |name| {
                    is_credential_name(name).then(|| random(name))
                }),
                false => source.lines_with_terminator().flat_map(line).collect(),
            };
            // The salts may be in a file outside the site, which the copy still reads.
            let reads_outside = self.original.runtime().is_some_and(|it| it.reaches_outside);
            if let Some(start) =
                config_text::start_of_code(&new).filter(|_| reads_outside && *file == plan.config)
            {
                let salts = SALTS.map(|name| format!("'{name}' => '{}'", random(name.as_bytes())));
                let pin = format!(
                    "\nfunction_exists('Forkpress\\pin') && \\Forkpress\\pin([{}]);",
                    salts.join(", ")
                );
                new.splice(start..start, pin.bytes());
                new = super::with_prelude(&new, file).unwrap_or(new);
            }
            if new != source {
                self.replace(file, &new, &self.site.path_of(file))?;
            }
        }
        Ok(())
    }
}
