//! Where a running server is, for itself and for other commands.

use std::net::{Ipv4Addr, SocketAddr};
use std::time::Duration;

use serde::Serialize;

use super::access::Token;
use super::{git, review};
use crate::durable::{self, Format, Lock};
use crate::project::config::{PREVIEW_HOST, Serve};
use crate::project::{Layout, MAIN, Project};
use crate::{Code, Error, ErrorKind, Result};

const FORMAT: Format = Format { magic: *b"fp-addr", version: 1 };

#[derive(Serialize)]
pub struct Urls {
    pub git_url: String,
    pub preview_url: String,
    pub review_url: String,
}

impl Urls {
    pub(super) fn new(config: &Serve, address: SocketAddr, token: &Token, branch: &str) -> Self {
        let (origin, token) = (control_origin(config, address), token.as_str());
        let (label, page) = match branch {
            MAIN => Default::default(),
            _ => (branch.to_ascii_lowercase() + ".", format!("branch/{branch}")),
        };
        let with_token = origin.replacen("://", &format!("://forkpress:{token}@"), 1);
        Self {
            git_url: with_token + git::ROOT.trim_end_matches('/'),
            preview_url: match &config.preview_host {
                Some(host) => format!("https://{label}{host}/"),
                None => format!("http://{label}{PREVIEW_HOST}:{}/", address.port()),
            },
            review_url: format!("{origin}{}{page}?token={token}", review::ROOT),
        }
    }

    /// `None` unless a server is running.
    pub fn while_serving(project: &Project, branch: &str) -> Result<Option<Self>> {
        let (folder, config) = (project.layout.serve(), &project.config.serve);
        let path = folder.join("address");
        let Some(bytes) = durable::read(&path)? else {
            return Ok(None);
        };
        if Lock::shared(&folder.join("lock"), Duration::ZERO).is_ok() {
            return Ok(None);
        }
        let token = Token::load_or_create(&project.layout)?;
        Ok(Some(Self::new(config, FORMAT.decode(&bytes, &path)?, &token, branch)))
    }
}

/// The origin of Git and the review page.
pub(super) fn control_origin(config: &Serve, mut address: SocketAddr) -> String {
    if address.ip().is_unspecified() {
        address.set_ip(Ipv4Addr::LOCALHOST.into());
    }
    config
        .public_host
        .as_ref()
        .map_or_else(|| format!("http://{address}"), |host| format!("https://{host}"))
}

/// The lock that says that a server is running.
pub(super) fn claim(layout: &Layout) -> Result<Lock> {
    durable::create_private_dir(&layout.serve())?;
    let lock = Lock::exclusive(&layout.serve().join("lock"), Duration::from_secs(1));
    let lock = lock.map_err(|error| match error.kind {
        ErrorKind::Locked => {
            Error::failed(Code::AlreadyServing, "this project is being served already")
                .hint("`forkpress branch show` says where")
        }
        _ => error,
    })?;
    durable::remove(&layout.serve().join("address")).map(|()| lock)
}

pub(super) fn announce(layout: &Layout, address: SocketAddr) -> Result<()> {
    durable::write(&layout.serve().join("address"), &FORMAT.encode(&address)?, durable::PRIVATE)
}
