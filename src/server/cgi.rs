//! Turns what a CGI program prints into a reply. Both PHP and `git http-backend` speak this way.

use std::io;
use std::time::Duration;

use bstr::ByteSlice;
use bytes::Bytes;
use futures_util::{Stream, StreamExt, stream};
use http_body_util::{BodyExt, StreamBody};
use hyper::StatusCode;
use hyper::body::Frame;
use hyper::header::{self, HeaderName, HeaderValue};

use super::http::Reply;

const MAX_HEAD_BYTES: usize = 1 << 20;
/// The longest that the program may be silent.
pub const SILENCE: Duration = Duration::from_secs(300);

/// The body is passed on as it comes.
pub async fn reply(
    output: impl Stream<Item = io::Result<Bytes>> + Send + 'static,
) -> io::Result<Reply> {
    let timed = stream::unfold(output.boxed(), |mut output| async {
        let next = tokio::time::timeout(SILENCE, output.next()).await;
        Some((next.unwrap_or_else(|late| Some(Err(late.into())))?, output))
    });
    let (mut output, mut head) = (timed.boxed(), Vec::new());
    let end = loop {
        if let Some(end) = head.find("\r\n\r\n") {
            break end;
        }
        match output.next().await.filter(|_| head.len() < MAX_HEAD_BYTES) {
            Some(bytes) => head.extend(bytes?),
            None => return Err(io::Error::other("it ended without an answer")),
        }
    };
    let first = stream::iter([Ok(Bytes::from(head.split_off(end + 4)))]);
    let frames = first.chain(output).map(|bytes| bytes.map(Frame::data));
    let mut reply = Reply::new(StreamBody::new(frames).boxed_unsync());
    for (name, value) in head.lines().filter_map(|line| line.split_once_str(":")) {
        let value = value.trim_ascii();
        if name.eq_ignore_ascii_case(b"status") {
            let status = StatusCode::from_bytes(value.get(..3).unwrap_or_default());
            *reply.status_mut() = status.map_err(io::Error::other)?;
        } else if let (Ok(name), Ok(value)) =
            (HeaderName::from_bytes(name), HeaderValue::from_bytes(value))
            && name != header::TRANSFER_ENCODING
        {
            reply.headers_mut().append(name, value);
        }
    }
    Ok(reply)
}
