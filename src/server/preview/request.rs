//! Puts a request to a site's PHP as its own web server would: under the live site's name.

use std::net::SocketAddr;

use bstr::ByteSlice;
use fastcgi_client::Params;
use http_body_util::{BodyExt, Limited};
use hyper::body::Body as _;
use hyper::header;
use serde::Serialize;
use serde_json::json;
use tokio::io::{AsyncRead, AsyncReadExt};

use super::super::Server;
use super::super::http::{self, Reply, Request};
use super::addresses::{Addresses, Translation};
use super::messages::{self, LARGEST_TEXT};
use super::origins::Url;
use super::php::{Changes, text};
use super::resolve::Script;
use super::view::View;
use crate::error::IoContext;
use crate::site::sandbox;
use crate::{Error, Result};

const MAX_BODY_BYTES: u64 = 512 << 20;
/// `router.php` knows that this is not the site's name.
const UNKNOWN_HOME: &str = "http://unknown.invalid";

/// What every request has. Without `origins`, the router answers with the site's addresses.
fn parameters(
    server: &Server,
    view: &View,
    live: Url<'_>,
    script: &Script,
    origins: Option<impl Serialize>,
) -> Result<Params<'static>> {
    let (site, (host, port)) = (&view.site, live.host_and_port());
    let is_sandbox = site.is_sandbox() || !view.is_live() && view.has_wordpress();
    let for_router = json!({
        "script": text(&site.path_of(&script.path))?,
        "path_info": script.path_info,
        "sandbox": is_sandbox.then(|| text(&site.path_of(sandbox::FOLDER))).transpose()?,
        "must_use": text(&site.path_of(&site.plan.folders.must_use))?,
        "has_owner": view.owner.is_some(),
        "has_private_cache": site.drop_in("object-cache.php").is_some_and(|it| it.contains_str("apcu_")),
        "origins": origins,
    });
    let variables = server.config.site.variables.clone().into_iter();
    let params =
        variables.fold(Params::default(), |params, (name, value)| params.custom(name, value));
    let params = params
        .gateway_interface("CGI/1.1")
        .server_software("forkpress")
        .document_root(text(&site.path_of(&site.plan.folders.docroot))?)
        .script_name(script.url.clone())
        .server_name(host.to_owned())
        .server_port(port)
        .custom("HTTP_HOST", live.authority.to_owned())
        .custom("HTTP_X_FORWARDED_PROTO", live.scheme())
        .custom("REQUEST_SCHEME", live.scheme())
        .custom("REDIRECT_STATUS", "200")
        .custom("FORKPRESS_BRANCH", view.branch.clone())
        .custom("FORKPRESS_PREVIEW", for_router.to_string());
    Ok(if live.is_https { params.custom("HTTPS", "on") } else { params })
}

/// `None` if the site cannot say, as when its config fails.
pub async fn ask_addresses(server: &Server, view: &View) -> Option<Addresses> {
    if !view.has_wordpress() {
        return None;
    }
    let path = view.site.plan.folders.in_wordpress("wp-load.php").to_string();
    let script = Script { path, url: "/wp-load.php".into(), path_info: String::new() };
    let live = view.live_home.as_deref().and_then(Url::parse).or(Url::parse(UNKNOWN_HOME))?;
    let params = parameters(server, view, live, &script, None::<()>).ok()?;
    let params = params.request_method("GET").request_uri(format!("{}/", live.path));
    let params = params.remote_addr("127.0.0.1");
    let (reply, _) = server.php.run(view.owner, params, tokio::io::empty()).await.ok()?;
    let body = Limited::new(reply.into_body(), LARGEST_TEXT).collect().await.ok()?.to_bytes();
    body.lines().rev().find_map(|line| serde_json::from_slice(line).ok())
}

pub async fn run(
    server: &Server,
    view: &View,
    translation: &Translation<'_>,
    script: &Script,
    request: Request,
    peer: SocketAddr,
) -> Result<(Reply, Changes)> {
    let own = Url::parse(&translation.host.origin).ok_or_else(|| Error::internal("no origin"))?;
    let live = view.hosts.live(&translation.preview.site).unwrap_or(own);
    let inward = |text: &[u8]| translation.inward(text).to_str_lossy().into_owned();
    let (path, query) = (request.uri().path(), request.uri().query().map(|it| inward(it.as_ref())));
    let content_type =
        http::header_of(&request, header::CONTENT_TYPE).unwrap_or_default().to_owned();
    let mut params = parameters(server, view, live, script, Some(translation.origins()))?
        .request_method(request.method().to_string())
        .request_uri(query.as_ref().map_or_else(|| path.into(), |query| format!("{path}?{query}")))
        .query_string(query.unwrap_or_default())
        .remote_addr(peer.ip().to_string())
        .content_type(content_type.clone());
    for name in request.headers().keys().filter(|name| is_passed_on(name.as_str())) {
        let values = request.headers().get_all(name).iter();
        let values: Vec<_> = values.map(|value| inward(value.as_bytes())).collect();
        let variable = format!("HTTP_{}", name.as_str().to_ascii_uppercase().replace('-', "_"));
        params =
            params.custom(variable, values.join(if name == header::COOKIE { "; " } else { ", " }));
    }
    if request.body().is_end_stream() {
        return server.php.run(view.owner, params, tokio::io::empty()).await;
    }
    let folder = server.layout.serve();
    let (mut file, length) = http::spool(request.into_body(), MAX_BODY_BYTES, &folder).await?;
    let (length, body): (_, Box<dyn AsyncRead + Send + Unpin>) = if length > LARGEST_TEXT as u64 {
        (length, Box::new(file))
    } else {
        let mut body = Vec::new();
        file.read_to_end(&mut body).await.at("read in", &folder)?;
        let body = messages::request_body(translation, &content_type, &body).into_owned();
        (body.len() as u64, Box::new(std::io::Cursor::new(body)))
    };
    server.php.run(view.owner, params.custom("CONTENT_LENGTH", length.to_string()), body).await
}

fn is_passed_on(header: &str) -> bool {
    // As a variable, `Proxy` would steer the site's own requests, and `a_b` would pass for `a-b`.
    let is_unsafe = header == "proxy" || header.contains('_');
    let names_preview = matches!(header, "host" | "forwarded")
        || header.starts_with("x-forwarded-") && header != "x-forwarded-for";
    // A compressed answer could not be translated, and a translated body has another length.
    !(is_unsafe || names_preview || matches!(header, "accept-encoding" | "content-length"))
}
