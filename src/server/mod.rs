//! `forkpress serve`: Git, previews and the review page, on one port.
//!
//! A preview runs a site's code in a visitor's browser, so previews never share an origin with the
//! pages that change things. The `Host` header decides which of the two a request is for.

mod access;
mod cgi;
mod git;
mod http;
mod preview;
mod review;
mod urls;

use std::convert::Infallible;
use std::ffi::OsString;
use std::io::{Read, Write};
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use hyper::StatusCode;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
use serde::Serialize;
use tokio::net::{TcpListener, TcpStream};
use tokio::runtime::Runtime;
use tokio::signal::unix::{Signal, SignalKind, signal};
use tokio::sync::Semaphore;

pub use urls::Urls;

use crate::durable::Lock;
use crate::project::{Access, Config, Layout, MAIN, Project};
use crate::{Code, Error, Result, workflow};
use access::{Host, Token};
use http::{Reply, Request};

const HEADER_TIME: Duration = Duration::from_secs(30);
const MAX_HEADER_BYTES: usize = 60 << 10;
const MAX_CONNECTIONS: usize = 512;
/// How long work that is under way may take once the server is told to stop.
const GRACE: Duration = Duration::from_secs(60);

pub struct Options {
    pub layout: Layout,
    pub address: SocketAddr,
    /// All the environment that PHP gets.
    pub php_environment: Vec<(OsString, OsString)>,
}

struct Server {
    layout: Layout,
    /// As it was at the start. Operations read it anew.
    config: Config,
    address: SocketAddr,
    token: Token,
    git: git::Service,
    php: preview::Php,
    views: preview::Views,
    notices: review::Notices,
}

/// A server that has its port, and answers once it runs.
pub struct Listening {
    server: Arc<Server>,
    listener: TcpListener,
    stops: [Signal; 2],
    runtime: Runtime,
    _presence: Lock,
}

#[derive(Serialize)]
pub struct Ready {
    pub port: u16,
    #[serde(flatten)]
    pub urls: Urls,
    pub warnings: Vec<String>,
}

impl Listening {
    pub fn start(Options { layout, address, php_environment }: Options) -> Result<Self> {
        let config = Config::load(&layout.config())?;
        let presence = urls::claim(&layout)?;
        let runtime = tokio::runtime::Builder::new_multi_thread().enable_all().build();
        let runtime = runtime.map_err(Error::internal)?;
        let listener = runtime.block_on(TcpListener::bind(address)).map_err(|error| {
            Error::failed(Code::CannotListen, format!("cannot listen on {address}: {error}"))
                .hint("pick another with `--port` or `--host`")
        })?;
        let stop = |kind| runtime.block_on(async { signal(kind).map_err(Error::internal) });
        let stops = [stop(SignalKind::interrupt())?, stop(SignalKind::terminate())?];
        let address = listener.local_addr().map_err(Error::internal)?;
        let token = Token::load_or_create(&layout)?;
        urls::announce(&layout, address)?;
        // Whatever keeps this from working is shown on the review page, which must still start.
        if !crate::durable::list(&layout.operations())?.is_empty()
            && let Err(error) = Project::open(layout.clone(), Access::Write)
                .and_then(|project| workflow::push::settle_pushes(&project))
        {
            tracing::warn!("cannot settle an interrupted push: {error}");
        }
        let php = preview::Php::new(&layout, &config.serve, php_environment);
        let (git, views, notices) = Default::default();
        let server = Arc::new(Server { layout, config, address, token, git, php, views, notices });
        Ok(Self { server, listener, stops, runtime, _presence: presence })
    }

    pub fn describe(&self) -> Ready {
        let Server { address, php, .. } = &*self.server;
        let exposed = (!address.ip().is_loopback()).then(|| {
            format!("whoever reaches {address} sees the previews, and the token travels unencrypted; put a TLS proxy in front")
        });
        let no_php = php
            .check()
            .err()
            .map(|error| format!("{error}; {}", error.hint.as_deref().unwrap_or_default()));
        let warnings = exposed.into_iter().chain(no_php).collect();
        Ready { port: address.port(), urls: self.server.urls(MAIN), warnings }
    }

    /// A test of whether the server still answers a request.
    pub fn probe(&self) -> impl Fn() -> bool + Send + 'static {
        let address = self.server.address;
        let ask = move || {
            let mut stream = std::net::TcpStream::connect_timeout(&address, HEADER_TIME)?;
            stream.set_read_timeout(Some(HEADER_TIME))?;
            stream.write_all(b"GET / HTTP/1.0\r\nHost: localhost\r\n\r\n")?;
            stream.read_to_end(&mut Vec::new())
        };
        move || ask().is_ok_and(|length| length > 0)
    }

    /// Answers until SIGINT or SIGTERM.
    pub fn run(self) {
        let Self { server, listener, stops: [mut interrupt, mut terminate], runtime, _presence } =
            self;
        runtime.block_on(async {
            tokio::select! {
                _ = interrupt.recv() => {}
                _ = terminate.recv() => {}
                () = accept(&server, listener) => {}
            }
        });
        runtime.shutdown_timeout(GRACE);
    }
}

async fn accept(server: &Arc<Server>, listener: TcpListener) {
    let places = Arc::new(Semaphore::new(MAX_CONNECTIONS));
    while let Ok(place) = Arc::clone(&places).acquire_owned().await {
        match listener.accept().await {
            Ok((stream, peer)) => {
                let connection = converse(Arc::clone(server), stream, peer);
                tokio::spawn(async move { (connection.await, drop(place)) });
            }
            Err(error) => {
                tracing::warn!("cannot accept a connection: {error}");
                tokio::time::sleep(Duration::from_millis(100)).await;
            }
        }
    }
}

async fn converse(server: Arc<Server>, stream: TcpStream, peer: SocketAddr) {
    let _ = stream.set_nodelay(true);
    let service = service_fn(|request: Request| {
        let server = Arc::clone(&server);
        async move {
            // The query is left out, since it may hold the token.
            let line = format!("{} {:?}", request.method(), request.uri().path());
            let reply = server.route(request, peer).await;
            tracing::info!("{line} {}", reply.status().as_u16());
            Ok::<_, Infallible>(reply)
        }
    });
    let mut builder = http1::Builder::new();
    builder
        .timer(TokioTimer::new())
        .header_read_timeout(HEADER_TIME)
        .max_buf_size(MAX_HEADER_BYTES);
    if let Err(error) = builder.serve_connection(TokioIo::new(stream), service).await {
        tracing::debug!("{peer}: {error}");
    }
}

impl Server {
    async fn route(self: Arc<Self>, request: Request, peer: SocketAddr) -> Reply {
        let Some(host) = Host::of(&request, &self.config.serve, self.address) else {
            let advice = "This server does not answer to that host name. Use the address that `forkpress serve` printed, or set `serve.public_host`.";
            return http::plain(StatusCode::FORBIDDEN, advice);
        };
        let path = request.uri().path();
        let is_git = path.starts_with(git::ROOT);
        let is_review =
            path.starts_with(review::ROOT) || path == review::ROOT.trim_end_matches('/');
        let outcome = match &host.preview {
            None if is_git => git::answer(self, request).await,
            Some(preview) if is_git && preview.branch == MAIN && preview.site.is_empty() => {
                git::answer(self, request).await
            }
            None if is_review => review::answer(self, request, &host).await,
            None => Ok(http::redirect(review::ROOT)),
            Some(_) if is_review => {
                let rest = request.uri().path_and_query().map_or(path, |rest| rest.as_str());
                Ok(http::redirect(&(urls::control_origin(&self.config.serve, self.address) + rest)))
            }
            Some(preview) => preview::answer(self, request, &host, preview, peer).await,
        };
        outcome.unwrap_or_else(|error| http::failure(&error))
    }

    fn urls(&self, branch: &str) -> Urls {
        Urls::new(&self.config.serve, self.address, &self.token, branch)
    }

    /// Runs work that blocks. It goes on to its end even if the client leaves.
    async fn blocking<T: Send + 'static>(
        self: &Arc<Self>,
        work: impl FnOnce(&Self) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let server = Arc::clone(self);
        tokio::task::spawn_blocking(move || work(&server)).await.map_err(Error::internal)?
    }
}
