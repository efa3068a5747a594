//! Who is asking, and under which name.

use std::net::{IpAddr, SocketAddr};

use base64::prelude::{BASE64_STANDARD, Engine};
use bstr::ByteSlice;
use hyper::header;
use hyper::http::uri::Authority;

use super::http::{Request, header_of};
use crate::project::config::{PREVIEW_HOST, Serve};
use crate::project::{Layout, MAIN, check_branch_name};
use crate::{Code, Error, Result, durable};

pub struct Token(String);

impl Token {
    pub fn load_or_create(layout: &Layout) -> Result<Self> {
        let path = layout.serve().join("token");
        let Some(bytes) = durable::read(&path)? else {
            let mut random = [0; 24];
            getrandom::fill(&mut random).map_err(Error::internal)?;
            let token = hex::encode(random);
            durable::write(&path, format!("{token}\n").as_bytes(), durable::PRIVATE)?;
            return Ok(Self(token));
        };
        let token = bytes.trim_ascii();
        if token.len() < 32 || !token.iter().all(u8::is_ascii_alphanumeric) {
            let message = format!("{} must hold at least 32 letters and digits", path.display());
            return Err(
                Error::failed(Code::InvalidToken, message).hint("remove it, and a new one is made")
            );
        }
        Ok(Self(token.to_str_lossy().into()))
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// Hashes are compared in constant time.
    pub fn is(&self, candidate: &[u8]) -> bool {
        blake3::hash(candidate) == blake3::hash(self.0.as_bytes())
    }

    /// Whether the request has it as a bearer token, or as the password of any user.
    pub fn authorizes(&self, request: &Request) -> bool {
        let credentials =
            header_of(request, header::AUTHORIZATION).and_then(|value| value.split_once(' '));
        match credentials {
            Some((scheme, token)) if scheme.eq_ignore_ascii_case("bearer") => {
                self.is(token.as_bytes())
            }
            Some((scheme, pair)) if scheme.eq_ignore_ascii_case("basic") => {
                BASE64_STANDARD.decode(pair).is_ok_and(|pair| {
                    pair.split_once_str(":").is_some_and(|(_, password)| self.is(password))
                })
            }
            _ => false,
        }
    }

    /// What a browser keeps. Browsers send a cookie to every port of a host, so this must not be
    /// the token itself, and the servers of two projects must not use one name.
    pub fn cookie(&self) -> String {
        let digest = hex::encode(blake3::derive_key("forkpress review cookie", self.0.as_bytes()));
        format!("forkpress_{}={}", &digest[..8], &digest[8..])
    }

    pub fn has_cookie(&self, request: &Request) -> bool {
        let wanted = blake3::hash(self.cookie().as_bytes());
        let lines = request.headers().get_all(header::COOKIE).iter();
        lines
            .flat_map(|line| line.as_bytes().split_str(";"))
            .any(|pair| blake3::hash(pair.trim_ascii()) == wanted)
    }
}

/// A name that this server answers to. Any other could be a stranger's, pointed at this address.
pub struct Host {
    /// Without the port.
    pub name: String,
    pub port: u16,
    pub origin: String,
    pub is_https: bool,
    /// The branch, in lower case, if it is a preview's name.
    pub preview: Option<String>,
}

impl Host {
    pub fn of(request: &Request, config: &Serve, address: SocketAddr) -> Option<Self> {
        let authority = header_of(request, header::HOST)?.to_ascii_lowercase();
        let parsed: Authority = authority.parse().ok()?;
        let (name, port) = (parsed.host(), parsed.port_u16());
        if authority != port.map_or_else(|| name.into(), |port| format!("{name}:{port}")) {
            return None;
        }
        let branch_under = |domain: &str| match name.strip_suffix(domain)? {
            "" => Some(MAIN),
            label => label.strip_suffix('.').filter(|label| check_branch_name(label).is_ok()),
        };
        let is_own =
            |ip: IpAddr| ip.is_loopback() || ip == address.ip() || address.ip().is_unspecified();
        let (is_https, preview) = if config.public_host.as_deref() == Some(name) {
            (true, None)
        } else if name == "localhost" || name.trim_matches(['[', ']']).parse().is_ok_and(is_own) {
            (false, None)
        } else if let Some(branch) = branch_under(PREVIEW_HOST) {
            (false, Some(branch))
        } else {
            (true, Some(branch_under(config.preview_host.as_deref()?)?))
        };
        let (scheme, usual_port) = if is_https { ("https", 443) } else { ("http", 80) };
        Some(Self {
            name: name.into(),
            port: port.unwrap_or(usual_port),
            origin: format!("{scheme}://{authority}"),
            is_https,
            preview: preview.map(String::from),
        })
    }
}
