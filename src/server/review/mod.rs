//! The review page. It is HTML and one style sheet: no script, and nothing from elsewhere.

mod actions;
mod branch;
mod changes;
mod conflicts;
mod frame;
mod graph;
mod overview;

use std::collections::VecDeque;
use std::sync::{Arc, Mutex};

use hyper::{Method, StatusCode, header};
use maud::{Markup, html};

use super::Server;
use super::access::Host;
use super::http::{self, Reply, Request, header_of, query_field};
use crate::{Code, Error, Result, lock, workflow};
use frame::Notice;

pub const ROOT: &str = "/_forkpress/";

const MAX_FORM_BYTES: u64 = 4 << 20;
const KEPT_NOTICES: usize = 64;
const POLICY: &str = "default-src 'none'; style-src 'self'; img-src data:; form-action 'self'; \
                      base-uri 'none'; frame-ancestors 'none'";

/// What actions have to say, until the page after the redirect shows it. A link names one only by
/// a random id, so no link can put words on the page.
#[derive(Default)]
pub struct Notices(Mutex<VecDeque<(String, Notice)>>);

impl Notices {
    fn leave(&self, notice: Notice) -> Result<String> {
        let (id, mut notices) = (format!("{:x}", crate::random_id()?), lock(&self.0));
        notices.truncate(KEPT_NOTICES);
        notices.push_front((id.clone(), notice));
        Ok(id)
    }

    fn take(&self, id: &str) -> Option<Notice> {
        let mut notices = lock(&self.0);
        let position = notices.iter().position(|(known, _)| known == id)?;
        notices.remove(position).map(|(_, notice)| notice)
    }
}

pub async fn answer(server: Arc<Server>, request: Request, host: &Host) -> Result<Reply> {
    let mut reply = route(server, request, host).await.unwrap_or_else(|error| {
        page(http::status_of(&error), "Error", Some(Notice::of(&error)), &html! {})
    });
    http::set(&mut reply, header::CONTENT_SECURITY_POLICY, POLICY);
    http::set(&mut reply, header::REFERRER_POLICY, "same-origin");
    http::set(&mut reply, "cross-origin-opener-policy", "same-origin");
    http::set(&mut reply, "cross-origin-resource-policy", "same-origin");
    Ok(reply)
}

fn page(status: StatusCode, title: &str, notice: Option<Notice>, content: &Markup) -> Reply {
    http::reply(
        status,
        "text/html; charset=utf-8",
        frame::document(title, notice, content).into_string(),
    )
}

fn refusal(status: StatusCode, message: &str) -> Reply {
    let error =
        Error::usage(message).hint("open the review address that `forkpress branch show` prints");
    page(status, "No access", Some(Notice::of(&error)), &html! {})
}

async fn route(server: Arc<Server>, request: Request, host: &Host) -> Result<Reply> {
    let path = request.uri().path().get(ROOT.len()..).unwrap_or_default().to_owned();
    if path == "style.css" {
        return Ok(http::reply(StatusCode::OK, "text/css", include_str!("style.css")));
    }
    let is_reading = matches!(*request.method(), Method::GET | Method::HEAD);
    let is_navigation = header_of(&request, "sec-fetch-mode") == Some("navigate");
    let origin = request.headers().get(header::ORIGIN);
    let is_foreign = origin.is_some_and(|origin| *origin != host.origin)
        || matches!(header_of(&request, "sec-fetch-site"), Some("cross-site" | "same-site"))
            && !(is_reading && is_navigation);
    if is_foreign {
        return Ok(refusal(StatusCode::FORBIDDEN, "another site may not use this page"));
    }
    let in_link =
        query_field(&request, "token").is_some_and(|token| server.token.is(token.as_bytes()));
    // A browser adds the cookie by itself, so that counts for a change only beside our own origin.
    let in_cookie = server.token.has_cookie(&request) && (is_reading || origin.is_some());
    if !(in_link || in_cookie || server.token.authorizes(&request)) {
        return Ok(refusal(StatusCode::UNAUTHORIZED, "this page needs the project's token"));
    }

    let cookie = server.token.cookie();
    let mut reply = match *request.method() {
        // Takes the token out of the address bar.
        _ if is_reading && in_link && is_navigation => http::redirect(&format!("{ROOT}{path}")),
        _ if is_reading => {
            let notice = query_field(&request, "notice").and_then(|id| server.notices.take(&id));
            let (title, content) = server.blocking(move |server| show(server, &path)).await?;
            page(StatusCode::OK, &title, notice, &content)
        }
        Method::POST => {
            let mut form = Vec::new();
            http::receive(request.into_body(), MAX_FORM_BYTES, &mut form).await?;
            let (next, notice) =
                server.blocking(move |server| actions::run(server, &path, &form)).await?;
            http::redirect(&format!("{ROOT}{next}?notice={}", server.notices.leave(notice)?))
        }
        _ => http::plain(StatusCode::METHOD_NOT_ALLOWED, "Use GET or POST."),
    };
    if in_link {
        let secure = if host.is_https { "; Secure" } else { "" };
        http::set(
            &mut reply,
            header::SET_COOKIE,
            &format!("{cookie}; Path={ROOT}; HttpOnly; SameSite=Lax{secure}"),
        );
    }
    Ok(reply)
}

/// The title and the content.
fn show(server: &Server, path: &str) -> Result<(String, Markup)> {
    let project = workflow::open_for_reading(server.layout.clone())?;
    match path.strip_prefix("branch/") {
        Some(name) => Ok((name.into(), branch::page(server, &project, name)?)),
        None if path.is_empty() => Ok(("Overview".into(), overview::page(server, &project)?)),
        None => Err(no_such_page()),
    }
}

fn no_such_page() -> Error {
    Error::failed(Code::NotFound, "there is no such page").hint("go back to the overview")
}
