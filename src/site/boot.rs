//! Starts WordPress in a scratch copy, to find the fatal errors that visitors would meet.

use serde::de::IgnoredAny;
use serde_json::json;

use super::{Owner, Php, Site};
use crate::Result;
use crate::error::IoContext;

const SCRIPT: &str = include_str!("boot.php");
/// The front page, and the dashboard's side of every plugin, which needs no login there.
const ENTRIES: [&str; 2] = ["index.php", "wp-admin/admin-ajax.php"];

/// What stopped WordPress at each of the addresses `homes`, with paths from the site's folder.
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
    let play = |home: &String, script: &str| {
        let url = format!("{home}/{}", script.trim_end_matches("index.php"));
        let input =
            json!({"url": url, "script": script, "wordpress": wordpress, "docroot": docroot});
        let failure = php.ask::<IgnoredAny>(owner, SCRIPT, &input)?.answer.err();
        Ok(failure.map(|why| why.replace(&format!("{}/", real.display()), "")))
    };
    let mut errors = Vec::new();
    for home in homes {
        let (front, admin): (Result<_>, Result<_>) =
            rayon::join(|| play(home, ENTRIES[0]), || play(home, ENTRIES[1]));
        errors.extend([front?, admin?].into_iter().flatten());
    }
    errors.sort();
    errors.dedup();
    Ok(errors)
}
