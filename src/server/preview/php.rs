//! Runs a request in PHP, through FastCGI: in a php-fpm pool, or in a `php-cgi` started here.

use std::collections::{BTreeSet, HashMap};
use std::ffi::OsString;
use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::UnixListener;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::sync::Arc;

use bstr::ByteSlice;
use fastcgi_client::response::Content;
use fastcgi_client::{Client, Params, Request};
use futures_util::{TryStreamExt, future};
use tempfile::TempDir;
use tokio::io::AsyncRead;
use tokio::net::UnixStream;
use tokio::process::{Child, Command};
use tokio::sync::Mutex;

use super::super::cgi;
use super::super::http::{self, Reply};
use crate::error::IoContext;
use crate::project::Layout;
use crate::project::config::Serve;
use crate::site::{Owner, sandbox};
use crate::{Code, Error, Result, durable};

/// Every request runs this, and it runs the site's script. A setting such as `auto_prepend_file`
/// would stay with a php-fpm worker, and reach the other sites of its pool.
const ROUTER: &str = include_str!("router.php");

/// In the project's folder, since a site's user can enter neither `.forkpress` nor a service's `/tmp`.
const SHARED: &str = ".forkpress-php";

const WORKERS: &str = "6";
const SETTINGS: [&str; 3] =
    ["upload_max_filesize=500M", "post_max_size=512M", "sendmail_path=true"];

/// Hands PHP the listening socket, and ends it when the pipe from the server closes. So PHP never
/// outlives the server, even one that is killed.
const KEEPER: &str = r#""$@" <&1 >&2 & exec >&-; read -r _; kill $!"#;
/// Removes the socket's folder likewise. PHP's user must not own that, or it could swap the socket.
const SWEEPER: &str = r#"read -r _; rm -rf "$1""#;

/// A `php-cgi` that runs for as long as this is kept.
struct Started {
    folder: TempDir,
    _sweeper: Child,
    _keeper: Child,
}

pub struct Php {
    layout: Layout,
    /// By the user that runs them. `None` is the server's own.
    routers: std::sync::Mutex<HashMap<Option<u32>, PathBuf>>,
    fpm: Option<PathBuf>,
    program: PathBuf,
    environment: Vec<(OsString, OsString)>,
    started: Mutex<HashMap<Option<u32>, Started>>,
}

/// What `router.php` reports that a request has changed, as far as its answer has been read.
#[derive(Clone, Default)]
pub struct Changes(Arc<std::sync::Mutex<Option<BTreeSet<String>>>>);

impl Changes {
    /// Returns the rest of what PHP wrote to its log.
    fn note(&self, log: &[u8]) -> Vec<u8> {
        let mut parts = log.split_str("forkpress-changed:");
        let mut others = parts.next().unwrap_or_default().to_vec();
        for (script, rest) in parts.filter_map(|part| part.split_once_str(";")) {
            let script = hex::decode(script).ok().and_then(|it| String::from_utf8(it).ok());
            crate::lock(&self.0).get_or_insert_default().extend(script.filter(|it| !it.is_empty()));
            others.extend(rest);
        }
        others.replace("PHP message: ", "")
    }

    /// `None` if nothing has. Otherwise the PHP files among it.
    pub fn take(&self) -> Option<BTreeSet<String>> {
        crate::lock(&self.0).take()
    }
}

pub fn text(path: &Path) -> Result<String> {
    path.to_str().map(String::from).ok_or_else(|| {
        Error::failed(Code::UnsupportedFile, format!("{} is not in UTF-8", path.display()))
            .hint("rename it")
    })
}

pub fn failed(error: impl std::fmt::Display) -> Error {
    Error::failed(Code::PhpFailed, format!("PHP did not answer: {error}"))
        .hint("see the server's log")
}

impl Php {
    pub fn new(layout: &Layout, config: &Serve, environment: Vec<(OsString, OsString)>) -> Self {
        let program = config.php_cgi.clone().unwrap_or_else(|| "php-cgi".into());
        let fpm = config.php_fpm.as_ref().map(|socket| layout.root().join(socket));
        let (routers, started) = Default::default();
        Self { layout: layout.clone(), routers, fpm, program, environment, started }
    }

    /// Writes the router, and the sandbox's files beside it, where `owner` can read them.
    fn router(&self, owner: Option<Owner>) -> Result<PathBuf> {
        let (mut routers, user) = (crate::lock(&self.routers), owner.map(|owner| owner.user));
        if let Some(router) = routers.get(&user).filter(|router| router.exists()) {
            return Ok(router.clone());
        }
        let home =
            owner.map_or(self.layout.serve().join("php"), |_| self.layout.root().join(SHARED));
        // A pool's OPcache may never look at a file again, so each version has its own path.
        let version = blake3::hash(format!("{ROUTER}{:?}", sandbox::FILES).as_bytes()).to_hex();
        let folder = home.join(&version[..16]);
        for folder in [&home, &folder] {
            durable::create_private_dir(folder)?;
            std::fs::set_permissions(folder, PermissionsExt::from_mode(0o755))
                .at("open", folder)?;
        }
        for (name, text) in sandbox::FILES.iter().chain(&[("router.php", ROUTER)]) {
            let file: &Path = &folder.join(name);
            durable::write(file, text.as_bytes(), 0o644)?;
            std::fs::set_permissions(file, PermissionsExt::from_mode(0o644)).at("open", file)?;
        }
        Ok(routers.entry(user).insert_entry(folder.join("router.php")).get().clone())
    }

    /// Fails if there is nothing that could run PHP.
    pub fn check(&self) -> Result<()> {
        if self.fpm.is_some() { Ok(()) } else { self.find_program().map(drop) }
    }

    fn find_program(&self) -> Result<PathBuf> {
        let search = self.environment.iter().filter(|(name, _)| name == "PATH");
        let folders =
            search.flat_map(|(_, folders)| std::env::split_paths(folders)).chain(["/".into()]);
        let mut places =
            folders.filter(|folder| folder.is_absolute()).map(|folder| folder.join(&self.program));
        places.find(|place| place.is_file()).ok_or_else(|| {
            Error::failed(Code::PhpMissing, format!("previews need PHP, and {} was not found", self.program.display()))
                .hint("install it with its SQLite extension (Debian: `apt install php-cgi php-sqlite3`), or set `serve.php_fpm` in the config")
        })
    }

    async fn connect(&self, owner: Option<Owner>) -> Result<UnixStream> {
        if let Some(socket) = &self.fpm {
            return UnixStream::connect(socket).await.map_err(|error| {
                failed(format_args!("{}: {error}", socket.display()))
                    .hint("start php-fpm, or correct `serve.php_fpm`")
            });
        }
        let mut started = self.started.lock().await;
        let user = owner.map(|owner| owner.user);
        if let Some(Started { folder, .. }) = started.get(&user)
            && let Ok(stream) = UnixStream::connect(folder.path().join("php")).await
        {
            return Ok(stream);
        }
        // Not in the project, whose path may be too long for a socket.
        let folder = tempfile::Builder::new().prefix("forkpress-").tempdir().map_err(failed)?;
        durable::make_private(folder.path())?;
        let socket = folder.path().join("php");
        let mut keeper = Command::new("/bin/sh");
        if let Some(Owner { user, group }) = owner {
            keeper.uid(user).gid(group).current_dir("/");
        }
        keeper
            .args(["-c", KEEPER, "forkpress-php"])
            .arg(self.find_program()?)
            .args(SETTINGS.iter().flat_map(|setting| ["-d", setting]))
            .env_clear()
            .envs(self.environment.iter().cloned())
            .env("PHP_FCGI_CHILDREN", WORKERS)
            .process_group(0)
            .stdin(Stdio::piped())
            .stdout(OwnedFd::from(UnixListener::bind(&socket).at("listen at", &socket)?));
        let mut sweeper = Command::new("/bin/sh");
        sweeper.args(["-c", SWEEPER, "forkpress-sweeper"]).arg(folder.path());
        sweeper.process_group(0).stdin(Stdio::piped()).stdout(Stdio::null());
        let (_sweeper, _keeper) =
            (sweeper.spawn().map_err(failed)?, keeper.spawn().map_err(failed)?);
        // With it goes this process's copy of the listener, so a PHP that has ended refuses callers.
        drop(keeper);
        started.insert(user, Started { folder, _sweeper, _keeper });
        UnixStream::connect(socket).await.map_err(failed)
    }

    pub async fn run(
        &self,
        owner: Option<Owner>,
        params: Params<'_>,
        body: impl AsyncRead + Unpin,
    ) -> Result<(Reply, Changes)> {
        let router = text(&self.router(owner)?)?;
        let request = Request::new_tokio(params.script_filename(router), body);
        let sent = Client::new_tokio(self.connect(owner).await?).execute_once_stream(request);
        let output =
            tokio::time::timeout(cgi::SILENCE, sent).await.map_err(failed)?.map_err(failed)?;
        let changes = Changes::default();
        let noted = changes.clone();
        let output = output.map_err(io::Error::other).try_filter_map(move |content| {
            future::ok(match content {
                Content::Stdout(bytes) => Some(bytes),
                Content::Stderr(bytes) => {
                    let log = noted.note(&bytes);
                    if !log.trim_ascii().is_empty() {
                        http::warn(&log.to_str_lossy());
                    }
                    None
                }
            })
        });
        Ok((cgi::reply(output).await.map_err(failed)?, changes))
    }
}
