//! Decides what a preview's URL names, and whether it may be served.

use std::cmp::Reverse;
use std::io::Read;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use bstr::{BString, ByteSlice};
use percent_encoding::percent_decode_str;

use super::super::Server;
use super::htaccess::{self, Level};
use super::origins::Url;
use super::view::View;
use crate::Result;
use crate::mirror::is_confidential;
use crate::project::{Access, Project};
use crate::tree::{Folders, path};

/// A browser follows the addresses in these. Any other file is served byte for byte.
const WITH_LINKS: [&str; 6] = [".css", ".js", ".json", ".html", ".htm", ".svg"];
const LARGEST_HTACCESS: u64 = 4 << 20;

pub enum Target {
    File {
        file: PathBuf,
        has_links: bool,
    },
    Script(Script),
    /// The URL of a folder, which needs a final slash.
    Folder(String),
    Missing,
    Refused,
}

pub struct Script {
    /// In the site.
    pub path: String,
    pub url: String,
    pub path_info: String,
}

/// A folder of the site, and the path at which it is served. Neither has a slash at an end.
struct Mount<'a> {
    url: BString,
    folder: &'a [u8],
}

pub struct Docroot<'a> {
    pub server: &'a Server,
    pub view: &'a View,
}

fn below<'p>(path: &'p [u8], folder: &[u8]) -> Option<&'p [u8]> {
    let rest = path.strip_prefix(folder)?;
    if folder.is_empty() || rest.is_empty() { Some(rest) } else { rest.strip_prefix(b"/") }
}

fn join(folder: &[u8], rest: &[u8]) -> BString {
    if rest.is_empty() { folder.into() } else { path::join(folder, rest) }
}

fn decoded(url_path: &str) -> BString {
    let bytes: Vec<u8> = percent_decode_str(url_path).collect();
    bstr::join("/", bytes.split_str("/").filter(|part| !part.is_empty())).into()
}

impl Docroot<'_> {
    /// `label` says which of the site's hosts is asked.
    pub fn resolve(&self, label: &str, url_path: &str) -> Result<Target> {
        let wanted = decoded(url_path);
        if wanted.contains(&0) || wanted.split_str("/").any(|name| matches!(name, b"." | b"..")) {
            return Ok(Target::Refused);
        }
        if !label.is_empty() && self.view.hosts.live(label).is_none() {
            return Ok(Target::Missing);
        }
        let home = Url::parse(&self.view.addresses.home).map_or("", |home| home.path);
        let front = Mount { url: decoded(home), folder: self.folders().docroot.as_bytes() };
        let mounts = self.mounts(label);
        let mut mounts: Vec<_> = mounts.iter().chain([&front]).collect();
        mounts.sort_by_key(|mount| Reverse(mount.url.len()));
        for url in [wanted.clone()].into_iter().chain(self.in_network(&front, &wanted)) {
            for mount in &mounts {
                let Some(rest) = below(&url, &mount.url) else { continue };
                if let Some(target) = self.existing(mount, rest, url_path)? {
                    return Ok(target);
                }
            }
        }
        match below(&wanted, &front.url) {
            Some(_) if self.is_file(&path::join(front.folder, b"index.php")) => {
                self.script(&front, b"index.php", String::new())
            }
            None if wanted.is_empty() => Ok(Target::Folder(home.into())),
            _ => Ok(Target::Missing),
        }
    }

    fn folders(&self) -> &Folders {
        &self.view.site.plan.folders
    }

    fn real(&self, path: &[u8]) -> PathBuf {
        self.view.site.path_of(path)
    }

    fn is_file(&self, path: &[u8]) -> bool {
        self.real(path).is_file()
    }

    fn mounts(&self, label: &str) -> Vec<Mount<'_>> {
        let View { addresses, hosts, .. } = self.view;
        let Folders { wordpress, content, plugins, must_use, uploads, .. } = self.folders();
        let named = [
            ("uploads", uploads),
            ("plugins", plugins),
            ("must_use", must_use),
            ("content", content),
            ("wordpress", wordpress),
        ];
        let is_served = |url: &Url<'_>| {
            let mut here = [label, ""].into_iter().filter_map(|label| hosts.live(label));
            here.any(|live| live.authority.eq_ignore_ascii_case(url.authority))
        };
        let mounts = named.into_iter().filter_map(|(name, folder)| {
            let url = Url::parse(addresses.folders.get(name)?).filter(is_served)?;
            Some(Mount { url: decoded(url.path), folder: folder.as_bytes() })
        });
        mounts.collect()
    }

    /// The sites of a network share WordPress's files: `shop/wp-admin` is `wp-admin`.
    fn in_network(&self, front: &Mount<'_>, wanted: &[u8]) -> Vec<BString> {
        let is_network = !self.view.addresses.domains.is_empty();
        let Some(rest) = below(wanted, &front.url).filter(|_| is_network) else {
            return Vec::new();
        };
        let Folders { wordpress, docroot, .. } = self.folders();
        let core = below(wordpress.as_bytes(), docroot.as_bytes()).unwrap_or_default();
        let tails = [rest].into_iter().chain(rest.split_once_str("/").map(|(_, tail)| tail));
        let tails = tails.filter(|tail| tail.starts_with(b"wp-") || tail.ends_with(b".php"));
        let places = |tail| [join(&front.url, tail), join(&join(&front.url, core), tail)];
        tails.flat_map(places).collect()
    }

    /// `None` if there is nothing by that name. It may then be a page's, however it is spelled.
    fn existing(&self, mount: &Mount<'_>, rest: &[u8], url_path: &str) -> Result<Option<Target>> {
        let is_file = |rest: &[u8]| self.is_file(&join(mount.folder, rest));
        let has_slash = url_path.ends_with('/');
        if let Some(script) = path::prefixes(rest).find(|it| it.ends_with(b".php") && is_file(it)) {
            let slash = if has_slash { "/" } else { "" };
            let path_info = format!("{}{slash}", rest[script.len()..].as_bstr());
            return self.script(mount, script, path_info).map(Some);
        }
        if is_file(rest) {
            return self.file(mount, rest).map(Some);
        }
        let indexes = ["index.php", "index.html"].map(|name| path::join(rest, name.as_bytes()));
        let index = indexes.into_iter().find(|index| is_file(index));
        let target = index.map(|index| match index.ends_with(b".php") {
            _ if !has_slash => Ok(Target::Folder(url_path.into())),
            true => self.script(mount, &index, String::new()),
            false => self.file(mount, &index),
        });
        target.transpose()
    }

    fn is_forbidden(&self, path: &[u8]) -> bool {
        let lower = path.to_ascii_lowercase();
        is_confidential(&self.view.scope, path)
            || path.split_str("/").any(|name| name.starts_with(b"."))
            || [".sql", ".sql.gz", ".log"].iter().any(|end| lower.ends_with_str(end))
    }

    fn is_denied(&self, mount: &Mount<'_>, rest: &[u8]) -> bool {
        let (folders, file) = (self.folders(), join(mount.folder, rest));
        // Apache reads none above the docroot, but a folder that is served from there counts.
        let docroot = folders.docroot.as_bytes();
        let top = if below(&file, docroot).is_some() { docroot } else { mount.folder };
        let level = |folder: &[u8]| {
            let rest = below(&file, folder).filter(|_| below(folder, top).is_some())?;
            let name =
                Some(self.real(&path::join(folder, b".htaccess"))).filter(|it| it.is_file())?;
            let mut text = Vec::new();
            let read = std::fs::File::open(name)
                .and_then(|it| it.take(LARGEST_HTACCESS).read_to_end(&mut text));
            Some(Level {
                // Apache too refuses everything if it cannot read the file.
                text: read.map_or("Deny from all".into(), |_| text.to_str_lossy().into()),
                rest: rest.to_str_lossy().into(),
                is_entrance: [
                    docroot,
                    folders.wordpress.as_bytes(),
                    &folders.in_wordpress("wp-admin"),
                ]
                .contains(&folder),
            })
        };
        let levels: Vec<_> =
            [&b""[..]].into_iter().chain(path::prefixes(&file)).filter_map(level).collect();
        htaccess::refuses(&levels, &format!("/{}", join(&mount.url, rest)))
    }

    /// The path within the site that this really is, unless it may not be served.
    fn behind_links(&self, mount: &Mount<'_>, rest: &[u8]) -> Result<Option<BString>> {
        let path = join(mount.folder, rest);
        if self.is_forbidden(&path) || self.is_denied(mount, rest) {
            return Ok(None);
        }
        let real_path = |path: &[u8]| self.real(path).canonicalize().ok();
        let Some(real) = real_path(&path) else { return Ok(None) };
        let within = |link: &[u8]| {
            Some(join(link, &path::from_path(real.strip_prefix(real_path(link)?).ok()?)))
        };
        let mut mounts = self.view.site.root.mounts.iter();
        let mut inside = within(b"").or_else(|| mounts.find_map(|(mount, _)| within(mount)));
        if inside.is_none() {
            let project = Project::open(self.server.layout.clone(), Access::Read)?;
            let followed =
                project.metadata()?.snapshot(project.branch(&self.view.branch)?.head)?.followed;
            inside = followed.iter().chain(&self.view.scope.linked).find_map(|link| within(link));
        }
        Ok(inside.filter(|inside| !self.is_forbidden(inside)))
    }

    fn script(&self, mount: &Mount<'_>, rest: &[u8], path_info: String) -> Result<Target> {
        // What visitors upload is never code.
        let may_run = |path: &[u8]| {
            !self.view.scope.is_hash_only(path)
                && !path::is_within(path, self.folders().uploads.as_bytes())
                && path != self.folders().in_wordpress("wp-cron.php")
        };
        let path = join(mount.folder, rest);
        Ok(match (self.behind_links(mount, rest)?, path.to_str()) {
            (Some(real), Ok(name)) if may_run(&path) && may_run(&real) => {
                let url = format!("/{}", join(&mount.url, rest));
                Target::Script(Script { path: name.into(), url, path_info })
            }
            _ => Target::Refused,
        })
    }

    fn file(&self, mount: &Mount<'_>, rest: &[u8]) -> Result<Target> {
        let is_code = |path: &[u8]| {
            let name = path::split(path).1.to_ascii_lowercase();
            name.split_str(".")
                .skip(1)
                .any(|end| end.starts_with(b"php") || matches!(end, b"phtml" | b"phar" | b"inc"))
        };
        let path = join(mount.folder, rest);
        let file = self.real(&path);
        let is_allowed = self.behind_links(mount, rest)?.is_some_and(|real| !is_code(&real))
            && !self.is_database(&file);
        let is_core = |name| path::is_within(&path, &self.folders().in_wordpress(name));
        let has_links = WITH_LINKS.iter().any(|ending| rest.ends_with_str(ending))
            && !["wp-admin", "wp-includes"].into_iter().any(is_core);
        Ok(if is_allowed { Target::File { file, has_links } } else { Target::Refused })
    }

    /// The site's own is known without opening it, which would drop this process's locks on it.
    fn is_database(&self, file: &Path) -> bool {
        let inode = |path: &Path| path.metadata().ok().map(|found| (found.dev(), found.ino()));
        let mut start = [0; 16];
        inode(file) == inode(&self.view.site.root.database)
            || std::fs::File::open(file).and_then(|mut file| file.read_exact(&mut start)).is_ok()
                && &start == b"SQLite format 3\0"
    }
}
