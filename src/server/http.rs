//! Request bodies within limits, and the common kinds of reply.

use std::io::{self, SeekFrom};
use std::path::Path;
use std::time::Duration;

use bytes::Bytes;
use http_body_util::combinators::UnsyncBoxBody;
use http_body_util::{BodyExt, Full};
use hyper::StatusCode;
use hyper::body::{Body as _, Incoming};
use hyper::header::{self, AsHeaderName, HeaderValue, IntoHeaderName};
use tokio::io::{AsyncSeekExt, AsyncWrite, AsyncWriteExt};
use tokio::time::{Instant, timeout_at};

use crate::error::IoContext;
use crate::{Code, Error, ErrorKind, Result};

pub type Request = hyper::Request<Incoming>;
pub type Body = UnsyncBoxBody<Bytes, io::Error>;
pub type Reply = hyper::Response<Body>;

/// The longest that a body may pause, and take in all.
const PAUSE: Duration = Duration::from_secs(60);
const BODY_TIME: Duration = Duration::from_secs(30 * 60);

pub fn header_of<B>(request: &hyper::Request<B>, name: impl AsHeaderName) -> Option<&str> {
    request.headers().get(name)?.to_str().ok()
}

pub fn field(encoded: &[u8], name: &str) -> Option<String> {
    form_urlencoded::parse(encoded).find(|(key, _)| key == name).map(|(_, value)| value.into())
}

pub fn query_field(request: &Request, name: &str) -> Option<String> {
    field(request.uri().query()?.as_bytes(), name)
}

/// Copies a body to `sink`, and returns its length. One that is announced as too long is not read.
pub async fn receive(
    mut body: Incoming,
    limit: u64,
    sink: &mut (impl AsyncWrite + Unpin),
) -> Result<u64> {
    let too_large = || {
        Error::failed(Code::TooLarge, format!("the request is larger than {} MiB", limit >> 20))
            .hint("send it in parts")
    };
    let (deadline, mut length) = (Instant::now() + BODY_TIME, 0);
    loop {
        if body.size_hint().lower().saturating_add(length) > limit {
            return Err(too_large());
        }
        let frame = timeout_at(deadline.min(Instant::now() + PAUSE), body.frame()).await;
        let frame = frame.map_err(|_| {
            Error::failed(Code::TooSlow, "the request took too long").hint("try again")
        })?;
        let Some(frame) = frame else { break };
        let frame =
            frame.map_err(|error| Error::usage(format!("the request is broken: {error}")))?;
        let data = frame.into_data().unwrap_or_default();
        length += data.len() as u64;
        sink.write_all(&data).await.at("store", "the request".as_ref())?;
    }
    sink.flush().await.at("store", "the request".as_ref()).map(|()| length)
}

/// A body in a nameless file in `folder`, ready to be read, and its length.
pub async fn spool(body: Incoming, limit: u64, folder: &Path) -> Result<(tokio::fs::File, u64)> {
    let mut file = tokio::fs::File::from_std(tempfile::tempfile_in(folder).at("write to", folder)?);
    let length = receive(body, limit, &mut file).await?;
    file.seek(SeekFrom::Start(0)).await.at("read in", folder)?;
    Ok((file, length))
}

pub fn reply(status: StatusCode, kind: &str, bytes: impl Into<Bytes>) -> Reply {
    let mut reply = Reply::new(Full::new(bytes.into()).map_err(io::Error::other).boxed_unsync());
    *reply.status_mut() = status;
    set(&mut reply, header::CONTENT_TYPE, kind);
    set(&mut reply, header::CACHE_CONTROL, "no-store");
    set(&mut reply, header::X_CONTENT_TYPE_OPTIONS, "nosniff");
    reply
}

/// A value that a header cannot hold is left out.
pub fn set(reply: &mut Reply, name: impl IntoHeaderName, value: &str) {
    if let Ok(value) = HeaderValue::from_str(value) {
        reply.headers_mut().insert(name, value);
    }
}

pub fn plain(status: StatusCode, text: &str) -> Reply {
    reply(status, "text/plain; charset=utf-8", format!("{text}\n"))
}

pub fn redirect(location: &str) -> Reply {
    let mut reply = plain(StatusCode::SEE_OTHER, "See the Location header.");
    set(&mut reply, header::LOCATION, location);
    reply
}

pub fn status_of(error: &Error) -> StatusCode {
    match (error.code, error.kind) {
        (Code::NotFound, _) => StatusCode::NOT_FOUND,
        (Code::TooLarge, _) => StatusCode::PAYLOAD_TOO_LARGE,
        (Code::TooSlow, _) => StatusCode::REQUEST_TIMEOUT,
        (Code::PhpFailed, _) => StatusCode::BAD_GATEWAY,
        (Code::PhpMissing | Code::GitMissing, _) | (_, ErrorKind::Locked) => {
            StatusCode::SERVICE_UNAVAILABLE
        }
        (_, ErrorKind::Usage) => StatusCode::BAD_REQUEST,
        (_, ErrorKind::Pending | ErrorKind::Conflicts) => StatusCode::CONFLICT,
        _ => StatusCode::INTERNAL_SERVER_ERROR,
    }
}

/// An error as lines that are safe in a terminal.
pub fn explain(error: &Error) -> String {
    let hint = error.hint.as_ref().map(|hint| format!("\nhint: {}", one_line(hint)));
    format!("error: {} ({}){}", one_line(&error.message), error.code, hint.unwrap_or_default())
}

pub fn one_line(text: &str) -> String {
    text.replace(char::is_control, " ")
}

/// Others can read the log.
pub fn warn(text: &str) {
    tracing::warn!("{}", one_line(&crate::content::redact_message(text)));
}

pub fn failure(error: &Error) -> Reply {
    let status = status_of(error);
    if status.is_server_error() {
        warn(&error.message);
    }
    plain(status, &explain(error))
}
