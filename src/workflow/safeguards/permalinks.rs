//! Apache serves pretty permalinks only through rules in `.htaccess`. WordPress writes them when the
//! setting is saved under Apache, which a branch is not, so the merge brings them.

use bstr::{BString, ByteSlice};

use crate::merge::{Outcome, State};
use crate::plan::Decision;
use crate::project::Project;
use crate::site::Site;
use crate::sqlite::Database;
use crate::tree::{Entry, FileChange, path};
use crate::{Result, wordpress};

const BEGIN: &str = "# BEGIN WordPress";
const END: &str = "# END WordPress";

fn needs_rules(database: &Database) -> Result<bool> {
    let structure = wordpress::first_option(database, b"permalink_structure")?;
    Ok(structure.is_some_and(|it| {
        !it.is_empty() && !it.trim_start_with(|it| it == '/').starts_with(b"index.php")
    }))
}

/// `text` with rules that send every address below `base` to WordPress, unless it has such rules.
fn with_rules(text: &[u8], base: &str) -> Option<BString> {
    let routes = |line: &[u8]| match line.fields().collect::<Vec<_>>()[..] {
        [b"FallbackResource", to] => to.ends_with(b"index.php"),
        // The pattern has no letter or digit, so it is not about particular addresses.
        [b"RewriteRule", pattern, to, ..] => {
            to.contains_str("index.php")
                && !pattern.iter().any(u8::is_ascii_alphanumeric)
                && pattern != b"^$"
        }
        _ => false,
    };
    if text.lines().any(routes) {
        return None;
    }
    let rules = [
        BEGIN,
        "<IfModule mod_rewrite.c>",
        "RewriteEngine On",
        "RewriteRule .* - [E=HTTP_AUTHORIZATION:%{HTTP:Authorization}]",
        &format!("RewriteBase {base}/"),
        r"RewriteRule ^index\.php$ - [L]",
        "RewriteCond %{REQUEST_FILENAME} !-f",
        "RewriteCond %{REQUEST_FILENAME} !-d",
        &format!("RewriteRule . {base}/index.php [L]"),
        "</IfModule>",
        END,
    ]
    .join("\n");
    let marked = text
        .split_once_str(BEGIN)
        .and_then(|(head, rest)| Some((head, rest.split_once_str(END)?.1)));
    let (head, tail) = marked.unwrap_or((text, b"\n"));
    let gap = if head.is_empty() || head.ends_with(b"\n") { "" } else { "\n" };
    Some([head, gap.as_bytes(), rules.as_bytes(), tail].concat().into())
}

pub fn add_rules(
    project: &Project,
    site: &Site,
    target: &State,
    outcome: &mut Outcome,
) -> Result<()> {
    let structure = |database| wordpress::first_option(database, b"permalink_structure");
    // A network's rules are written by hand, once.
    if site.runtime().is_some_and(|runtime| runtime.is_network)
        || structure(&target.database)? == structure(&outcome.result.database)?
        || !needs_rules(&outcome.result.database)?
    {
        return Ok(());
    }
    let (trees, file) =
        (&project.trees, path::join(site.plan.folders.docroot.as_bytes(), b".htaccess"));
    let before = trees.entry(outcome.result.tree, &file)?;
    let stored = wordpress::home_url(&target.database)?.map(|home| home.to_string());
    let home =
        site.runtime().and_then(|runtime| runtime.home.clone()).or(stored).unwrap_or_default();
    let base = home.splitn(4, '/').nth(3).map(|rest| format!("/{rest}")).unwrap_or_default();
    let (mode, text) = match &before {
        Some(Entry::File { mode, .. }) => (*mode, trees.read_file(before.as_ref())?),
        Some(_) => (0, None),
        None => (0o644, Some(Vec::new())),
    };
    let Some(text) = text.and_then(|text| with_rules(&text, &base)) else { return Ok(()) };
    let is_writable =
        crate::durable::Folder::open(&site.path_of(&site.plan.folders.docroot))?.is_writable();
    let can_write =
        is_writable && !trees.scope.is_private(&file) && !base.contains(char::is_whitespace);
    let why = match can_write {
        true => "it now has the rules that Apache needs for the new permalinks",
        false => "on Apache, the new permalinks need WordPress's rewrite rules in it",
    };
    let decision = Decision::new("permalinks", format!("file {file}"), why);
    outcome.decisions.push(Decision { needs_attention: !can_write, ..decision });
    if can_write {
        let after = Some(Entry::file(mode, trees.put_content(&text)?));
        outcome.result.tree =
            trees.edit(outcome.result.tree, &[FileChange { path: file, before, after }])?;
        outcome.plan.files = trees.diff(Some(target.tree), Some(outcome.result.tree))?;
    }
    Ok(())
}
