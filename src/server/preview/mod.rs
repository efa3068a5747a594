//! Serves a branch as a web server would: its files, and WordPress for everything else.

mod addresses;
mod htaccess;
mod mark;
mod messages;
mod origins;
mod php;
mod request;
mod resolve;
mod view;
mod views;

use std::collections::BTreeSet;
use std::net::SocketAddr;
use std::sync::Arc;

use http_body_util::BodyExt;
use hyper::{Method, StatusCode, header};
use tower_http::services::ServeFile;

pub use php::Php;
pub use views::Views;

use super::Server;
use super::access::{Host, Preview};
use super::http::{self, Reply, Request};
use crate::error::IoContext;
use crate::project::{Access, MAIN, Project};
use crate::{Result, operation};
use addresses::Translation;
use mark::Mark;
use resolve::{Docroot, Target};

pub async fn answer(
    server: Arc<Server>,
    request: Request,
    host: &Host,
    preview: &Preview,
    peer: SocketAddr,
) -> Result<Reply> {
    let view = views::view_of(&server, &preview.branch).await?;
    let (seen, label, path) = (view.clone(), preview.site.clone(), request.uri().path().to_owned());
    let target = server
        .blocking(move |server| Docroot { server, view: &seen }.resolve(&label, &path))
        .await?;
    let translation = Translation { hosts: &view.hosts, host, preview };
    let mark = Mark { branch: view.branch.clone(), is_live: view.is_live() };
    let mut reply = match target {
        Target::Refused => http::plain(StatusCode::FORBIDDEN, "Previews do not serve this."),
        Target::Missing => http::plain(StatusCode::NOT_FOUND, "There is no such file."),
        Target::Folder(path) => {
            let query = request.uri().query().map(|query| format!("?{query}")).unwrap_or_default();
            http::redirect(&format!("{}{path}/{query}", host.origin))
        }
        Target::File { .. } if !matches!(*request.method(), Method::GET | Method::HEAD) => {
            http::plain(StatusCode::METHOD_NOT_ALLOWED, "This is a file.")
        }
        Target::File { file, has_links } => {
            let reply = ServeFile::new(&file).try_call(request).await.at("read", &file)?;
            let mut reply = reply.map(BodyExt::boxed_unsync);
            if has_links {
                reply = messages::reply(&translation, &mark, reply).await.at("read", &file)?;
            }
            // A push must show at the next reload.
            http::set(&mut reply, header::CACHE_CONTROL, "no-cache");
            reply
        }
        Target::Script(script) => {
            let (reply, changes) =
                request::run(&server, &view, &translation, &script, request, peer).await?;
            let reply = messages::reply(&translation, &mark, reply).await.map_err(php::failed)?;
            if let Some(scripts) = changes.take().filter(|_| view.is_live()) {
                server.blocking(move |server| flush_main(server, scripts)).await?;
            }
            reply
        }
    };
    http::set(&mut reply, "x-forkpress-branch", &view.branch);
    http::set(&mut reply, "x-robots-tag", "noindex");
    Ok(reply)
}

/// The page has done its work by now, so a failure here is only logged.
fn flush_main(server: &Server, scripts: BTreeSet<String>) -> Result<()> {
    let flush = || {
        let project = Project::open(server.layout.clone(), Access::Read)?;
        operation::flush(&project, MAIN, scripts)
    };
    match server.config.caches.flush.then(flush).transpose() {
        Ok(due) => due.iter().flatten().for_each(|due| http::warn(&due.warning())),
        Err(error) => http::warn(&format!("cannot flush the caches of {MAIN}: {error}")),
    }
    Ok(())
}
