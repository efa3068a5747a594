//! Runs a request in PHP, through FastCGI: in a php-fpm pool, or in a `php-cgi` started here.

use std::ffi::OsString;
use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixListener;
use std::path::PathBuf;
use std::process::Stdio;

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
use crate::{Code, Error, Result, durable};

/// Every request runs this, and it runs the site's script. A setting such as `auto_prepend_file`
/// would stay with a php-fpm worker, and reach the other sites of its pool.
const ROUTER: &str = include_str!("router.php");

const WORKERS: &str = "6";
const SETTINGS: [&str; 4] = [
    "opcache.revalidate_freq=0",
    "upload_max_filesize=500M",
    "post_max_size=512M",
    "sendmail_path=true",
];

/// Hands PHP the listening socket, and ends it when the pipe from the server closes. So PHP never
/// outlives the server, even one that is killed.
const KEEPER: &str =
    r#"folder=$1; shift; "$@" <&1 >&2 & exec >&-; read -r _; kill $!; rm -rf "$folder""#;

pub struct Php {
    router: PathBuf,
    fpm: Option<PathBuf>,
    program: PathBuf,
    environment: Vec<(OsString, OsString)>,
    started: Mutex<Option<(Child, TempDir)>>,
}

fn failed(error: impl std::fmt::Display) -> Error {
    Error::failed(Code::PhpFailed, format!("PHP did not answer: {error}"))
        .hint("see the server's log")
}

impl Php {
    pub fn new(
        layout: &Layout,
        config: &Serve,
        environment: Vec<(OsString, OsString)>,
    ) -> Result<Self> {
        let router = layout.serve().join("router.php");
        durable::write(&router, ROUTER.as_bytes(), durable::PRIVATE)?;
        let program = config.php_cgi.clone().unwrap_or_else(|| "php-cgi".into());
        let fpm = config.php_fpm.as_ref().map(|socket| layout.root().join(socket));
        Ok(Self { router, fpm, program, environment, started: Mutex::default() })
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

    async fn connect(&self) -> Result<UnixStream> {
        if let Some(socket) = &self.fpm {
            return UnixStream::connect(socket).await.map_err(|error| {
                failed(format_args!("{}: {error}", socket.display()))
                    .hint("start php-fpm, or correct `serve.php_fpm`")
            });
        }
        let mut started = self.started.lock().await;
        if let Some((_, folder)) = &*started
            && let Ok(stream) = UnixStream::connect(folder.path().join("php")).await
        {
            return Ok(stream);
        }
        // Not in the project, whose path may be too long for a socket.
        let folder = tempfile::Builder::new().prefix("forkpress-").tempdir().map_err(failed)?;
        durable::make_private(folder.path())?;
        let socket = folder.path().join("php");
        let keeper = Command::new("/bin/sh")
            .args(["-c", KEEPER, "forkpress-php"])
            .args([folder.path(), &self.find_program()?])
            .args(SETTINGS.iter().flat_map(|setting| ["-d", setting]))
            .env_clear()
            .envs(self.environment.iter().cloned())
            .env("PHP_FCGI_CHILDREN", WORKERS)
            .process_group(0)
            .stdin(Stdio::piped())
            .stdout(OwnedFd::from(UnixListener::bind(&socket).at("listen at", &socket)?))
            .spawn();
        *started = Some((keeper.map_err(failed)?, folder));
        UnixStream::connect(socket).await.map_err(failed)
    }

    pub async fn run(&self, params: Params<'_>, body: impl AsyncRead + Unpin) -> Result<Reply> {
        let request = Request::new_tokio(params.script_filename(super::text(&self.router)?), body);
        let sent = Client::new_tokio(self.connect().await?).execute_once_stream(request);
        let output =
            tokio::time::timeout(cgi::SILENCE, sent).await.map_err(failed)?.map_err(failed)?;
        let output = output.map_err(io::Error::other).try_filter_map(|content| {
            future::ok(match content {
                Content::Stdout(bytes) => Some(bytes),
                Content::Stderr(bytes) => {
                    http::warn(&String::from_utf8_lossy(&bytes));
                    None
                }
            })
        });
        cgi::reply(output).await.map_err(failed)
    }
}
