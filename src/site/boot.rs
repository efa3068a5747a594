//! Starts WordPress in a scratch copy, to find the fatal errors that visitors and editors would meet.

use serde::Deserialize;
use serde_json::json;

use super::{Owner, Php, Site};
use crate::Result;
use crate::error::IoContext;

const SCRIPT: &str = include_str!("boot.php");
const MAX_REDIRECTS: usize = 3;
/// Maintenance and "coming soon" pages answer with this on purpose.
const UNAVAILABLE: u16 = 503;

#[derive(Deserialize)]
struct Ending {
    /// Zero unless the site set one.
    status: u16,
    has_loaded: bool,
    location: Option<String>,
}

/// The script that answers an address.
fn script_for(url: &str) -> String {
    let path = url.split(['?', '#']).next().unwrap_or_default();
    match path.split_once("/wp-admin/") {
        Some((_, page)) if page.ends_with(".php") && !page.contains("..") => {
            format!("wp-admin/{page}")
        }
        Some(_) => "wp-admin/index.php".into(),
        None => "index.php".into(),
    }
}

/// Where a redirect from `url` leads, unless that is another host.
fn next_url(url: &str, location: String) -> Option<String> {
    let origin = url.splitn(4, '/').take(3).collect::<Vec<_>>().join("/");
    let next = if location.starts_with('/') { origin + &location } else { location };
    (next.split('/').nth(2) == url.split('/').nth(2)).then_some(next)
}

/// What stopped WordPress on the front page and the dashboard of each of the addresses `homes`,
/// with paths from the site's folder.
#[tracing::instrument(level = "debug", name = "boot", skip_all)]
pub fn fatal_errors(
    php: &Php<'_>,
    owner: Option<Owner>,
    site: &Site,
    homes: &[String],
) -> Result<Vec<String>> {
    let real = site.root.folder.canonicalize().at("resolve", &site.root.folder)?;
    let folders = &site.plan.folders;
    let [wordpress, docroot] = [&folders.wordpress, &folders.docroot]
        .map(|place| real.join(place).components().as_path().display().to_string());
    let visit = |mut url: String| -> Result<Option<String>> {
        for _ in 0..=MAX_REDIRECTS {
            let input = json!({"url": url, "script": script_for(&url), "wordpress": wordpress, "docroot": docroot});
            let reply = php.ask::<Ending>(owner, SCRIPT, &input)?;
            let location = match reply.answer {
                Err(why) => return Ok(Some(why)),
                Ok(Ending { status: status @ 500.., .. }) if status != UNAVAILABLE => {
                    return Ok(Some(format!("status {status}, saying: {}", reply.printed)));
                }
                Ok(Ending { status: 0 | 200, has_loaded: false, location: None }) => {
                    return Ok(Some(format!(
                        "an exit while it is loading, saying: {}",
                        reply.printed
                    )));
                }
                Ok(ending) => ending.location,
            };
            let Some(next) = location.and_then(|location| next_url(&url, location)) else { break };
            url = next;
        }
        Ok(None)
    };
    let mut errors = Vec::new();
    for home in homes {
        let (front, admin) =
            rayon::join(|| visit(format!("{home}/")), || visit(format!("{home}/wp-admin/")));
        errors.extend([front?, admin?].into_iter().flatten());
    }
    let own_folder = format!("{}/", real.display());
    errors.iter_mut().for_each(|error| *error = error.replace(&own_folder, ""));
    errors.sort();
    errors.dedup();
    Ok(errors)
}
