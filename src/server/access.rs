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
    pub origin: String,
    pub is_https: bool,
    port: Option<u16>,
    pub preview: Option<Preview>,
}

/// The parts of `SITE.BRANCH.DOMAIN`, in lower case.
pub struct Preview {
    /// Empty but for the further hosts of a site, such as a network's.
    pub site: String,
    pub branch: String,
    pub domain: String,
}

impl Preview {
    /// `proxied` is the domain of previews behind a proxy.
    pub fn named(name: &str, proxied: Option<&str>) -> Option<Self> {
        [PREVIEW_HOST].into_iter().chain(proxied).find_map(|domain| {
            let labels = match name.strip_suffix(domain)? {
                "" => MAIN,
                labels => labels.strip_suffix('.')?,
            };
            let (site, branch) = labels.rsplit_once('.').unwrap_or(("", labels));
            let is_valid = labels.split('.').all(|label| check_branch_name(label).is_ok());
            is_valid.then(|| Self {
                site: site.into(),
                branch: branch.into(),
                domain: domain.into(),
            })
        })
    }
}

impl Host {
    pub fn of(request: &Request, config: &Serve, address: SocketAddr) -> Option<Self> {
        Self::named(header_of(request, header::HOST)?, config, address)
    }

    pub fn named(authority: &str, config: &Serve, address: SocketAddr) -> Option<Self> {
        let authority = authority.to_ascii_lowercase();
        let parsed: Authority = authority.parse().ok()?;
        let (name, port) = (parsed.host(), parsed.port_u16());
        if authority != port.map_or_else(|| name.into(), |port| format!("{name}:{port}")) {
            return None;
        }
        let is_own =
            |ip: IpAddr| ip.is_loopback() || ip == address.ip() || address.ip().is_unspecified();
        let (is_https, preview) = if config.public_host.as_deref() == Some(name) {
            (true, None)
        } else if name == "localhost" || name.trim_matches(['[', ']']).parse().is_ok_and(is_own) {
            (false, None)
        } else {
            let preview = Preview::named(name, config.preview_host.as_deref())?;
            (preview.domain != PREVIEW_HOST, Some(preview))
        };
        let scheme = if is_https { "https" } else { "http" };
        Some(Self { origin: format!("{scheme}://{authority}"), is_https, port, preview })
    }

    /// The origin at which the same branch has the host with the label `site`.
    pub fn sibling(&self, own: &Preview, site: &str) -> String {
        let Preview { branch, domain, .. } = own;
        let name = match site {
            _ if site == own.site => return self.origin.clone(),
            "" if branch == MAIN => domain.clone(),
            "" => format!("{branch}.{domain}"),
            _ => format!("{site}.{branch}.{domain}"),
        };
        let port = self.port.map(|port| format!(":{port}")).unwrap_or_default();
        format!("{}://{name}{port}", if self.is_https { "https" } else { "http" })
    }
}
