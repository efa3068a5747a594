//! Applies a [`Translation`] to the bodies and headers that pass through a preview.

use std::borrow::Cow;
use std::io;

use bstr::ByteSlice;
use bytes::Bytes;
use futures_util::{StreamExt, stream};
use http_body_util::{BodyExt, BodyStream, Full, StreamBody};
use hyper::body::Frame;
use hyper::header::{self, HeaderValue};

use super::super::http::Reply;
use super::addresses::Translation;
use super::mark::Mark;

/// A longer body is a file on its way, and passes as it is.
pub const LARGEST_TEXT: usize = 32 << 20;

fn is_text(content_type: &str) -> bool {
    let kind = content_type.split(';').next().unwrap_or_default().trim().to_ascii_lowercase();
    kind.starts_with("text/") && kind != "text/event-stream"
        || ["json", "xml", "javascript", "urlencoded"].iter().any(|end| kind.ends_with(end))
}

/// The files in a form stay as they are.
pub fn request_body<'b>(
    translation: &Translation<'_>,
    content_type: &str,
    body: &'b [u8],
) -> Cow<'b, [u8]> {
    let Some((_, boundary)) = content_type.split_once("boundary=") else {
        return if is_text(content_type) { translation.inward(body) } else { body.into() };
    };
    let boundary =
        format!("--{}", boundary.split(';').next().unwrap_or_default().trim_matches('"'));
    let parts = body.split_str(&boundary).map(|part| match part.split_once_str("\r\n\r\n") {
        Some((head, _)) if !head.contains_str("filename=") => translation.inward(part),
        _ => part.into(),
    });
    bstr::join(&boundary, parts).into()
}

pub async fn reply(translation: &Translation<'_>, mark: &Mark, reply: Reply) -> io::Result<Reply> {
    let (mut head, mut body) = reply.into_parts();
    for (name, value) in &mut head.headers {
        let new = match *name {
            header::SET_COOKIE => cookie(value.as_bytes(), translation.host.is_https).into(),
            _ => translation.outward(value.as_bytes()),
        };
        *value = HeaderValue::from_bytes(&new).map_err(io::Error::other)?;
    }
    let text_of = |name| head.headers.get(name).and_then(|it| it.to_str().ok()).unwrap_or_default();
    let is_page = text_of(header::CONTENT_TYPE).starts_with("text/html");
    if !is_text(text_of(header::CONTENT_TYPE))
        || text_of(header::CONTENT_DISPOSITION).starts_with("attachment")
        || head.headers.contains_key(header::CONTENT_ENCODING)
        || head.headers.contains_key(header::CONTENT_RANGE)
    {
        return Ok(Reply::from_parts(head, body));
    }
    let mut text = Vec::new();
    while let Some(frame) = body.frame().await {
        text.extend(frame?.into_data().unwrap_or_default());
        if text.len() > LARGEST_TEXT {
            let start = stream::iter([Ok(Frame::data(Bytes::from(text)))]);
            let body = StreamBody::new(start.chain(BodyStream::new(body)));
            return Ok(Reply::from_parts(head, body.boxed_unsync()));
        }
    }
    let new = translation.outward(&text);
    let new = if is_page { mark.put_on(&new) } else { new.into_owned() };
    if new != text {
        for name in [header::CONTENT_LENGTH, header::ACCEPT_RANGES, header::ETAG] {
            head.headers.remove(name);
        }
    }
    Ok(Reply::from_parts(head, Full::new(new.into()).map_err(io::Error::other).boxed_unsync()))
}

/// Binds a cookie to the one host that set it, so that a branch never gets a login of `main`.
fn cookie(line: &[u8], is_https: bool) -> Vec<u8> {
    // A browser takes `__Host-` and `__Secure-` cookies only as they are.
    let stays_secure = is_https || line.starts_with(b"__");
    let is_kept = |(at, part): &(usize, &[u8])| {
        let part = part.trim_ascii().to_ascii_lowercase();
        let needs_tls = matches!(&part[..], b"secure" | b"samesite=none" | b"partitioned");
        *at == 0 || !part.starts_with(b"domain=") && (stays_secure || !needs_tls)
    };
    bstr::join(";", line.split_str(";").enumerate().filter(is_kept).map(|(_, part)| part))
}
