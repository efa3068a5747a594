//! When the sides updated WordPress, a plugin or a theme to different releases, no mix of their
//! files is a release. It is one conflict, and a choice takes one side's files whole.

use bstr::{BString, ByteSlice};

use super::Tables;
use super::site::Kind;
use crate::Result;
use crate::merge::attempt::{Attempt, Findings};
use crate::merge::paths::{Paths, ruling};
use crate::plan::{Conflict, ConflictKind, Place, Side};
use crate::sqlite::Value;
use crate::tree::{Entry, Folders, path};

const CORE_VERSION: &str = "wp-includes/version.php";

pub fn find(
    attempt: &Attempt<'_>,
    tables: &Tables<'_>,
    paths: &Paths,
    findings: &mut Findings,
) -> Result<()> {
    let folders = &attempt.trees.scope.folders;
    let core_version = folders.in_wordpress(CORE_VERSION);
    for (file, own) in paths.0.iter().filter(|(_, own)| own.source != own.target) {
        let (folder, name) = path::split(file);
        // What a site's own developers write has a version too, but no `Stable tag`.
        let label = match name {
            _ if *file == core_version => "$wp_version =",
            b"readme.txt" if folders.extension(file).is_some_and(|(_, whole)| whole == folder) => {
                "stable tag:"
            }
            _ => continue,
        };
        if own.source == own.base || own.target == own.base || ruling(attempt, file).is_some() {
            continue;
        }
        let read = |entry: &Option<Entry>| -> Result<_> {
            Ok(attempt.trees.read_file(entry.as_ref())?.and_then(|text| release(&text, label)))
        };
        let releases = [read(&own.base)?, read(&own.source)?, read(&own.target)?];
        let [base, Some(source), Some(target)] = &releases else { continue };
        if source == target || [source, target].iter().any(|side| Some(*side) == base.as_ref()) {
            continue;
        }
        let (subject, places) = match path::split(folder) {
            _ if *file == core_version => ("WordPress".into(), core(folders, tables, paths)),
            (home, name) => {
                let noun = if home.ends_with(b"themes") { "theme" } else { "plugin" };
                (format!("{noun} {}", name.as_bstr()), vec![Place::Path(folder.into())])
            }
        };
        findings.conflicts.retain(|conflict| !places.iter().any(|it| covers(it, &conflict.about)));
        let reason =
            attempt.contrast(Side::Source, &format!("release {source}"), &target.to_string());
        let effect = |release| format!("take all files of {release}");
        let conflict =
            Conflict::new(ConflictKind::ReleaseConflict, places[0].clone(), subject, reason)
                .with_effects(Side::Source, effect(source), effect(target));
        findings.conflicts.push(Conflict { places, ..conflict }.showing("release", releases));
    }
    Ok(())
}

/// What follows `label` at the start of a line.
fn release(text: &[u8], label: &str) -> Option<BString> {
    let rest = text.lines().find_map(|line| {
        let (start, rest) = line.split_at_checked(label.len())?;
        start.eq_ignore_ascii_case(label.as_bytes()).then_some(rest)
    })?;
    Some(rest.trim_with(|c| c.is_whitespace() || "';".contains(c)).into())
}

/// WordPress's own files, and the options that say which release's tables a site has.
fn core(site: &Folders, tables: &Tables<'_>, paths: &Paths) -> Vec<Place> {
    let is_core = |file: &&BString| {
        let (folder, name) = path::split(file);
        let is_script = name.starts_with(b"wp-") && name.ends_with(b".php");
        let others = ["index.php", "xmlrpc.php", "license.txt", "readme.html"];
        folder == site.wordpress.as_bytes()
            && (is_script || others.iter().any(|it| name == it.as_bytes()))
    };
    let folders = ["wp-includes", "wp-admin"].map(|name| site.in_wordpress(name));
    let files = folders.iter().chain(paths.0.keys().filter(is_core)).cloned().map(Place::Path);
    let options = tables.values().filter(|merge| merge.rules.kind() == Some(Kind::Options));
    files.chain(options.map(|merge| merge.place(&[Value::text("db_version")]))).collect()
}

fn covers(place: &Place, other: &Place) -> bool {
    match (place, other) {
        (Place::Path(folder), Place::Path(file)) => path::is_within(file, folder),
        _ => place == other,
    }
}
