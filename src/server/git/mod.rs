//! Git's smart HTTP protocol. `git http-backend` advertises refs and answers fetches.

mod freshness;
mod receive;
mod watch;

use std::process::Stdio;
use std::sync::{Arc, Mutex};

use futures_util::StreamExt;
use hyper::{Method, StatusCode, header};
use tokio_util::io::ReaderStream;

use super::http::{self, Reply, Request, header_of};
use super::{Server, cgi};
use crate::{Code, Error, Result, lock, mirror};
use freshness::Freshness;

pub const ROOT: &str = "/site.git/";

const MAX_FETCH_BYTES: u64 = 16 << 20;
const MAX_PUSH_BYTES: u64 = 2 << 30;

/// Pushes queue here and not at the project lock, where they could time out behind each other.
#[derive(Default)]
pub struct Service(Mutex<Freshness>);

pub async fn answer(server: Arc<Server>, request: Request) -> Result<Reply> {
    // Only browsers send these. Were one asked for the token, it would offer it again by itself.
    if ["origin", "sec-fetch-site"].iter().any(|name| request.headers().contains_key(*name)) {
        return Ok(http::plain(
            StatusCode::FORBIDDEN,
            "This address is for Git, not for browsers.",
        ));
    }
    if !server.token.authorizes(&request) {
        let advice = "Use the Git address that `forkpress branch show` prints; it holds the token.";
        let mut reply = http::plain(StatusCode::UNAUTHORIZED, advice);
        http::set(&mut reply, header::WWW_AUTHENTICATE, "Basic realm=\"forkpress\"");
        return Ok(reply);
    }
    let service = http::query_field(&request, "service").unwrap_or_default();
    match (request.method(), &request.uri().path()[ROOT.len()..], service.as_str()) {
        (&Method::GET, "info/refs", "git-upload-pack" | "git-receive-pack") => {
            let is_push = service == "git-receive-pack";
            server
                .blocking(move |server| lock(&server.git.0).refresh(&server.layout, is_push))
                .await?;
            backend(&server, request, &format!("service={service}")).await
        }
        (&Method::POST, "git-upload-pack", _) => backend(&server, request, "").await,
        (&Method::POST, "git-receive-pack", _) => {
            let (file, _) =
                http::spool(request.into_body(), MAX_PUSH_BYTES, &server.layout.serve()).await?;
            let file = file.into_std().await;
            let report = server.blocking(|server| receive::carry_out(server, file)).await?;
            Ok(http::reply(StatusCode::OK, "application/x-git-receive-pack-result", report))
        }
        _ => Ok(http::plain(StatusCode::NOT_FOUND, "Only Git's smart protocol is served here.")),
    }
}

async fn backend(server: &Server, request: Request, query: &str) -> Result<Reply> {
    let mirror = server.layout.mirror();
    let mut command = tokio::process::Command::from(mirror::git(&mirror));
    command
        .args(["-c", "http.receivepack=true", "-c", "http.getanyfile=false", "http-backend"])
        .env("GIT_PROJECT_ROOT", &mirror)
        .env("GIT_HTTP_EXPORT_ALL", "1")
        .env("PATH_INFO", &request.uri().path()[ROOT.len() - 1..])
        .env("REQUEST_METHOD", request.method().as_str())
        .env("QUERY_STRING", query);
    let passed = [
        ("CONTENT_TYPE", "content-type"),
        ("HTTP_CONTENT_ENCODING", "content-encoding"),
        ("GIT_PROTOCOL", "git-protocol"),
    ];
    for (variable, name) in passed {
        command.env(variable, header_of(&request, name).unwrap_or_default());
    }
    let (input, length) =
        http::spool(request.into_body(), MAX_FETCH_BYTES, &server.layout.serve()).await?;
    command.env("CONTENT_LENGTH", length.to_string()).stdin(input.into_std().await);
    let spawned = command.stdout(Stdio::piped()).kill_on_drop(true).spawn();
    let mut child = spawned.map_err(|error| mirror::cannot_run_git(&error))?;
    let output = child.stdout.take().ok_or_else(|| Error::internal("Git has no output"))?;
    // The stream owns the child, so that a client that leaves ends it.
    let output = ReaderStream::with_capacity(output, 64 << 10).inspect(move |_| {
        let _owned = &child;
    });
    cgi::reply(output).await.map_err(|error| {
        Error::failed(Code::GitError, format!("git http-backend: {error}"))
            .hint("see the server's log")
    })
}
