//! The `[serve]` section of the config.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

/// `forkpress serve` previews each branch on a subdomain of this.
pub const PREVIEW_HOST: &str = "wp.localhost";

#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(default, deny_unknown_fields)]
pub struct Serve {
    pub push_to_main: bool,
    /// Leaves live-only data and contact details in `database.sql` and on the review page.
    pub show_personal_data: bool,
    /// By default, `php-cgi` on the `PATH`.
    pub php_cgi: Option<PathBuf>,
    /// The Unix socket of a php-fpm pool, to be used in place of `php-cgi`.
    pub php_fpm: Option<PathBuf>,
    /// The name under which a TLS proxy offers Git and the review page.
    pub public_host: Option<String>,
    /// The name under which a TLS proxy offers main's preview. Branches are its subdomains.
    pub preview_host: Option<String>,
}

impl Serve {
    pub(super) fn check(&mut self) -> Result<(), String> {
        let hosts =
            [("public_host", &mut self.public_host), ("preview_host", &mut self.preview_host)];
        for (key, host) in hosts {
            let Some(host) = host else { continue };
            host.make_ascii_lowercase();
            let is_allowed = |byte: u8| byte.is_ascii_alphanumeric() || byte == b'-';
            if !host.split('.').all(|label| !label.is_empty() && label.bytes().all(is_allowed)) {
                return Err(format!(
                    "`serve.{key}`: write a host name alone, as in `a.example.com`"
                ));
            }
        }
        if let (Some(public), Some(previews)) = (&self.public_host, &self.preview_host)
            && format!(".{public}").ends_with(&format!(".{previews}"))
        {
            return Err("`serve.public_host` must not be within `serve.preview_host`".into());
        }
        if self.php_cgi.is_some() && self.php_fpm.is_some() {
            return Err("set `serve.php_cgi` or `serve.php_fpm`, not both".into());
        }
        Ok(())
    }
}
