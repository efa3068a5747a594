//! Serves a branch as a web server would: its files, and WordPress for everything else.

mod php;
mod resolve;

use std::net::SocketAddr;
use std::path::Path;
use std::sync::Arc;

use fastcgi_client::Params;
use http_body_util::BodyExt;
use hyper::body::Body as _;
use hyper::{Method, StatusCode, header};
use tokio::io::AsyncRead;
use tower_http::services::ServeFile;

pub use php::Php;

use super::Server;
use super::access::Host;
use super::http::{self, Reply, Request};
use crate::error::IoContext;
use crate::{Code, Error, Result};
use resolve::{Docroot, Target};

const MAX_BODY_BYTES: u64 = 512 << 20;

/// `label` is the branch's name in lower case.
pub async fn answer(
    server: Arc<Server>,
    request: Request,
    host: &Host,
    label: &str,
    peer: SocketAddr,
) -> Result<Reply> {
    let (label, path) = (label.to_owned(), request.uri().path().to_owned());
    let (branch, root, target) = server
        .blocking(move |server| {
            let docroot = Docroot::of(server, &label)?;
            let target = docroot.resolve(&path)?;
            Ok((docroot.branch, docroot.root, target))
        })
        .await?;
    let mut reply = match target {
        Target::Refused => http::plain(StatusCode::FORBIDDEN, "Previews do not serve this."),
        Target::Missing => http::plain(StatusCode::NOT_FOUND, "There is no such file."),
        Target::Folder => {
            let query = request.uri().query().map(|query| format!("?{query}")).unwrap_or_default();
            http::redirect(&format!("{}{}/{query}", host.origin, request.uri().path()))
        }
        Target::File(_) if !matches!(*request.method(), Method::GET | Method::HEAD) => {
            http::plain(StatusCode::METHOD_NOT_ALLOWED, "This is a file.")
        }
        Target::File(file) => {
            let mut reply = ServeFile::new(&file)
                .try_call(request)
                .await
                .at("read", &file)?
                .map(BodyExt::boxed_unsync);
            // A push must show at the next reload.
            http::set(&mut reply, header::CACHE_CONTROL, "no-cache");
            reply
        }
        Target::Script { name, path_info } => {
            let mut params = parameters(&request, host, peer)
                .document_root(text(&root)?)
                .custom("FORKPRESS_SCRIPT", text(&root.join(&name))?)
                .custom("FORKPRESS_DATABASE", text(&root.join(&server.config.database))?)
                .custom("FORKPRESS_PATH_INFO", path_info)
                .custom("FORKPRESS_BRANCH", branch.clone())
                .script_name(format!("/{name}"));
            let body: Box<dyn AsyncRead + Send + Unpin> = if request.body().is_end_stream() {
                Box::new(tokio::io::empty())
            } else {
                let (file, length) =
                    http::spool(request.into_body(), MAX_BODY_BYTES, &server.layout.serve())
                        .await?;
                params = params.custom("CONTENT_LENGTH", length.to_string());
                Box::new(file)
            };
            server.php.run(params, body).await?
        }
    };
    http::set(&mut reply, "x-forkpress-branch", &branch);
    http::set(&mut reply, "x-robots-tag", "noindex");
    Ok(reply)
}

fn text(path: &Path) -> Result<String> {
    path.to_str().map(String::from).ok_or_else(|| {
        Error::failed(Code::UnsupportedFile, format!("{} is not in UTF-8", path.display()))
            .hint("rename it")
    })
}

fn parameters(request: &Request, host: &Host, peer: SocketAddr) -> Params<'static> {
    let uri = request.uri();
    let mut params = Params::default()
        .gateway_interface("CGI/1.1")
        .server_software("forkpress")
        .request_method(request.method().to_string())
        .request_uri(uri.path_and_query().map(ToString::to_string).unwrap_or_default())
        .query_string(uri.query().unwrap_or_default().to_owned())
        .server_name(host.name.clone())
        .server_port(host.port)
        .remote_addr(peer.ip().to_string())
        .content_type(http::header_of(request, header::CONTENT_TYPE).unwrap_or_default().to_owned())
        .custom("REDIRECT_STATUS", "200")
        .custom("FORKPRESS_ORIGIN", host.origin.clone());
    if host.is_https {
        params = params.custom("HTTPS", "on");
    }
    // As a variable, `Proxy` would steer the site's own requests, and `a_b` would pass for `a-b`.
    for name in
        request.headers().keys().filter(|name| *name != "proxy" && !name.as_str().contains('_'))
    {
        let values = request.headers().get_all(name).iter();
        let values: Vec<_> =
            values.map(|value| String::from_utf8_lossy(value.as_bytes())).collect();
        let variable = format!("HTTP_{}", name.as_str().to_ascii_uppercase().replace('-', "_"));
        params =
            params.custom(variable, values.join(if name == header::COOKIE { "; " } else { ", " }));
    }
    params
}
