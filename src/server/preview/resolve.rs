//! Decides what a preview's URL names, and whether it may be served.

use std::io::Read;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use bstr::ByteSlice;
use percent_encoding::percent_decode_str;

use super::super::Server;
use crate::error::IoContext;
use crate::mirror::is_confidential;
use crate::project::{Access, Project};
use crate::tree::{Scope, path};
use crate::{Code, Error, Result};

pub enum Target {
    File(PathBuf),
    Script {
        name: String,
        path_info: String,
    },
    /// Named without its final slash.
    Folder,
    Missing,
    Refused,
}

pub struct Docroot<'a> {
    server: &'a Server,
    scope: Scope,
    pub branch: String,
    /// Without links.
    pub root: PathBuf,
}

impl<'a> Docroot<'a> {
    /// Reads the branch list and not the metadata, since this is done for every request.
    pub fn of(server: &'a Server, label: &str) -> Result<Self> {
        let list = server.layout.branch_list();
        let list = std::fs::read_to_string(&list).at("read", &list)?;
        let branch = list.lines().find(|name| name.eq_ignore_ascii_case(label));
        let root = branch.and_then(|branch| server.layout.branch(branch).canonicalize().ok());
        let (branch, root) = branch.zip(root).ok_or_else(|| {
            Error::failed(Code::NotFound, format!("there is no branch called {label}"))
                .hint("see `forkpress branch list`")
        })?;
        Ok(Self {
            server,
            scope: server
                .config
                .scope(&crate::project::Sites::find(&server.layout, &server.config).main),
            branch: branch.into(),
            root,
        })
    }

    pub fn resolve(&self, url_path: &str) -> Result<Target> {
        let decoded: Vec<u8> = percent_decode_str(url_path).collect();
        let parts: Vec<_> = decoded.split_str("/").filter(|part| !part.is_empty()).collect();
        let wanted = bstr::join("/", &parts);
        if wanted.contains(&0) || self.is_forbidden(&wanted) {
            return Ok(Target::Refused);
        }
        let is_file = |path: &[u8]| path::below(&self.root, path).is_file();
        if let Some(script) =
            path::prefixes(&wanted).find(|path| path.ends_with(b".php") && is_file(path))
        {
            let slash = if decoded.ends_with(b"/") { "/" } else { "" };
            return self.script(script, format!("{}{slash}", wanted[script.len()..].as_bstr()));
        }
        if is_file(&wanted) {
            return self.file(&wanted);
        }
        for index in ["index.php", "index.html"].map(|name| path::join(&wanted, name.as_bytes())) {
            match is_file(&index) {
                true if !decoded.ends_with(b"/") => return Ok(Target::Folder),
                true if index.ends_with(b".php") => return self.script(&index, String::new()),
                true => return self.file(&index),
                false => {}
            }
        }
        if is_file(b"index.php") {
            self.script(b"index.php", String::new())
        } else {
            Ok(Target::Missing)
        }
    }

    fn is_forbidden(&self, path: &[u8]) -> bool {
        let lower = path.to_ascii_lowercase();
        is_confidential(&self.scope, path)
            || path.split_str("/").any(|name| name.starts_with(b"."))
            || [".sql", ".sql.gz", ".log"].iter().any(|end| lower.ends_with_str(end))
    }

    /// The path within the site that `path` really is, unless it may not be served.
    fn behind_links(&self, path: &[u8]) -> Result<Option<Vec<u8>>> {
        let real_path = |path: &[u8]| path::below(&self.root, path).canonicalize().ok();
        let Some(real) = real_path(path) else { return Ok(None) };
        let within = |link: &[u8]| {
            let rest = path::from_path(real.strip_prefix(real_path(link)?).ok()?);
            Some(if rest.is_empty() { link.into() } else { path::join(link, &rest) })
        };
        let mut inside = within(b"");
        if inside.is_none() {
            let project = Project::open(self.server.layout.clone(), Access::Read)?;
            let followed =
                project.metadata()?.snapshot(project.branch(&self.branch)?.head)?.followed;
            inside = followed.iter().chain(&self.scope.linked).find_map(|link| within(link));
        }
        Ok(inside.map(Vec::from).filter(|inside| !self.is_forbidden(inside)))
    }

    fn script(&self, path: &[u8], path_info: String) -> Result<Target> {
        // What visitors upload is never code.
        let may_run = |path: &[u8]| !self.scope.is_hash_only(path) && path != b"wp-cron.php";
        Ok(match (self.behind_links(path)?, path.to_str()) {
            (Some(real), Ok(name)) if may_run(path) && may_run(&real) => {
                Target::Script { name: name.into(), path_info }
            }
            _ => Target::Refused,
        })
    }

    fn file(&self, path: &[u8]) -> Result<Target> {
        let is_code = |path: &[u8]| {
            let name = path::split(path).1.to_ascii_lowercase();
            name.split_str(".")
                .skip(1)
                .any(|end| end.starts_with(b"php") || matches!(end, b"phtml" | b"phar" | b"inc"))
        };
        let file = path::below(&self.root, path);
        let is_allowed = self.behind_links(path)?.is_some_and(|real| !is_code(&real))
            && !self.is_database(&file);
        Ok(if is_allowed { Target::File(file) } else { Target::Refused })
    }

    /// The site's own is known without opening it, which would drop this process's locks on it.
    fn is_database(&self, file: &Path) -> bool {
        let inode = |path: &Path| path.metadata().ok().map(|found| (found.dev(), found.ino()));
        let mut start = [0; 16];
        inode(file) == inode(&path::below(&self.root, &self.scope.database))
            || std::fs::File::open(file).and_then(|mut file| file.read_exact(&mut start)).is_ok()
                && &start == b"SQLite format 3\0"
    }
}
