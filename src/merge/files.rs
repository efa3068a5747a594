//! Merges files path by path: content and mode apart, text by line.

use bstr::{BStr, BString, ByteSlice};

use super::application::Addresses;
use super::attempt::{Attempt, Findings};
use super::paths::{PathVersions, Paths, ruling};
use super::rulings::Likeness;
use super::{database_files, renames};
use crate::content::OnDispute;
use crate::plan::{Choice, Conflict, ConflictKind, Decision, Place, Side};
use crate::tree::{Content, Entry, FileChange, TreeId, Trees, path};
use crate::{Result, content};

/// Hosts set the modes of all uploads from time to time, as NixOS does at each boot. That is no edit
/// to set against a deletion, so `base` gets the new mode of each upload that the other side deleted.
pub fn overlook_new_modes(trees: &Trees, base: TreeId, sides: [TreeId; 2]) -> Result<TreeId> {
    let mut changes = Vec::new();
    for [deleter, other] in [sides, [sides[1], sides[0]]].into_iter().filter(|it| it[1] != base) {
        for FileChange { path, before, after } in trees.diff(Some(base), Some(deleter))? {
            if after.is_some() || !trees.scope.is_hash_only(&path) {
                continue;
            }
            let change = FileChange { after: trees.entry(other, &path)?, path, before };
            changes.extend(Some(change).filter(FileChange::is_of_mode_alone));
        }
    }
    if changes.is_empty() { Ok(base) } else { trees.edit(base, &changes) }
}

pub fn merge(
    attempt: &Attempt<'_>,
    urls: &dyn Addresses,
    findings: &mut Findings,
) -> Result<Paths> {
    let mut paths = Paths::changed(attempt)?;
    for side in Side::BOTH {
        for file in findings.renewed_files[side].clone() {
            if let Some(own) = paths.0.get_mut(&file).filter(|it| it.side(side.other()).is_none()) {
                own.base = None;
                if side == Side::Source {
                    findings.waive("freed-name", Place::Path(file));
                }
            }
        }
    }
    renames::follow(attempt, &mut paths, findings)?;

    let mut troubled = Vec::new();
    for (path, versions) in &mut paths.0 {
        let base = versions.base.clone();
        urls.replace_in_file(attempt, path, versions, findings)?;
        if versions.base != base && versions.base == versions.target {
            findings.waive("preview-address", Place::Path(path.clone()));
        }
        let merged = merge_path(attempt, path.as_bstr(), versions, findings)?;
        troubled.extend(merged.is_none().then(|| path.clone()));
        versions.result = merged.unwrap_or_else(|| versions.target.clone());
        findings.conflicts.extend(database_files::conflict(attempt, path.as_bstr(), versions));
    }
    troubled.extend(shelter_orphans(attempt, &mut paths));
    for path in troubled {
        findings.conflicts.push(conflict(attempt, &paths, path.as_bstr())?);
    }
    Ok(paths)
}

/// `None` for a conflict.
fn merge_path(
    attempt: &Attempt<'_>,
    path: &BStr,
    versions: &PathVersions,
    findings: &mut Findings,
) -> Result<Option<Option<Entry>>> {
    let (place, mut on_dispute) = (Place::Path(path.into()), OnDispute::Conflict);
    let are_files = versions.all()[1..].iter().all(|it| matches!(it, Some(Entry::File { .. })));
    match (ruling(attempt, path), &versions.target) {
        (Some(choice), _)
            if are_files
                && attempt.rulings.settles_parts(&place)
                && attempt.rulings.choice(&place) == Some(choice) =>
        {
            on_dispute = attempt.rulings.on_dispute(&place);
        }
        (Some(Choice::Side(side)), _) => return Ok(Some(versions.side(*side).clone())),
        (Some(Choice::Value(bytes)), Some(Entry::File { mode, .. })) => {
            return Ok(Some(Some(Entry::file(*mode, attempt.trees.put_content(bytes)?))));
        }
        _ => {}
    }
    let is_disputed =
        path::prefixes(path).any(|prefix| attempt.rulings.is_disputed(&Place::Path(prefix.into())));
    let likeness = Likeness::of(versions.all());
    if is_disputed && !likeness.sides {
        return Ok(on_dispute.settle(&versions.source, &versions.target).cloned());
    }
    if let Some(side) = likeness.winner() {
        return Ok(Some(versions.side(side).clone()));
    }
    let file = |entry: Option<&Entry>| match entry? {
        Entry::File { mode, content } => Some((*mode, *content)),
        _ => None,
    };
    Ok(match (versions.all(), versions.all().map(file)) {
        ([base, Some(Entry::Folder { .. }), Some(Entry::Folder { .. })], _)
            if base.is_none() || attempt.trees.scope.is_hash_only(path) =>
        {
            Some(versions.target.clone())
        }
        (_, [base, Some(source), Some(target)]) => {
            let modes = [base.map(|file| file.0), Some(source.0), Some(target.0)];
            let mode = Likeness::of(modes).winner().map(|side| side.pick(source.0, target.0));
            let of_host = attempt.trees.scope.is_hash_only(path).then_some(target.0);
            let mode = mode.or(on_dispute.settle(source.0, target.0)).or(of_host);
            let content =
                match Likeness::of([base.map(|file| file.1), Some(source.1), Some(target.1)])
                    .winner()
                {
                    Some(side) => Some(side.pick(source.1, target.1)),
                    None => merge_text(
                        attempt,
                        path,
                        [base.map(|file| file.1), Some(source.1), Some(target.1)],
                        on_dispute,
                        findings,
                    )?
                    .or(on_dispute.settle(source.1, target.1)),
                };
            mode.zip(content).map(|(mode, content)| Some(Entry::file(mode, content)))
        }
        _ => None,
    })
}

fn merge_text(
    attempt: &Attempt<'_>,
    path: &BStr,
    versions: [Option<Content>; 3],
    on_dispute: OnDispute,
    findings: &mut Findings,
) -> Result<Option<Content>> {
    let [base, source, target] =
        versions.map(|content| content.map_or(Ok(None), |content| attempt.trees.read(&content)));
    let merged = match (base?, source?, target?) {
        (Some(base), Some(source), Some(target)) => {
            content::merge_file(&base, &source, &target, on_dispute)
        }
        (None, Some(source), Some(target)) if versions[0].is_none() => {
            content::merge_new_file(&source, &target, on_dispute)
        }
        _ => None,
    };
    let Some(merged) = merged else { return Ok(None) };
    if on_dispute == OnDispute::Conflict {
        let why = "the sides changed different lines";
        findings.decisions.push(Decision::new("merged-lines", format!("file {path}"), why));
    }
    attempt.trees.put_content(&merged).map(Some)
}

/// Returns the paths that survive in a folder that does not. Among uploads a folder is only a
/// container, so there it is kept for what is new in it.
fn shelter_orphans(attempt: &Attempt<'_>, paths: &mut Paths) -> Vec<BString> {
    let mut orphans = Vec::new();
    let survivors: Vec<_> =
        paths.0.iter().filter(|(_, v)| v.result.is_some()).map(|(path, _)| path.clone()).collect();
    for survivor in survivors {
        for folder in path::prefixes(path::split(&survivor).0).rev() {
            let Some(versions) = paths.0.get_mut(folder.as_bstr()) else { break };
            match &versions.result {
                Some(Entry::Folder { .. }) => break,
                None if attempt.trees.scope.is_hash_only(folder)
                    || ruling(attempt, &survivor).is_some() =>
                {
                    let folder = versions
                        .all()
                        .into_iter()
                        .flatten()
                        .rfind(|entry| entry.is_folder())
                        .cloned();
                    versions.result = folder;
                }
                _ => {
                    orphans.push(survivor.clone());
                    break;
                }
            }
        }
    }
    orphans
}

/// A text as it is, and anything else in a few words.
pub fn show(attempt: &Attempt<'_>, path: &BStr, entry: &Entry) -> Result<BString> {
    let is_upload = attempt.trees.scope.is_hash_only(path);
    let text = attempt.trees.read_file(Some(entry).filter(|_| !is_upload))?;
    Ok(text
        .filter(|text| !text.contains(&0))
        .map_or_else(|| entry.to_string().into(), BString::from))
}

fn conflict(attempt: &Attempt<'_>, paths: &Paths, path: &BStr) -> Result<Conflict> {
    let versions = paths.0[path].all();
    let mut reason = attempt.disagreement(versions.map(|entry| entry.is_some()));
    let is_upload = attempt.trees.scope.is_hash_only(path);
    let uprooted = paths.uprooted(path).filter(|folder| {
        !is_upload || paths.0[folder.as_bstr()].all()[1..].iter().all(Option::is_some)
    });
    let about = uprooted.unwrap_or(path).as_bstr();
    let kind = match paths.0[about].all() {
        [_, source @ None, _] | [_, source, None] if about != path => {
            let side = if source.is_none() { Side::Source } else { Side::Target };
            reason = attempt.contrast(side, "deleted", "its files were changed");
            ConflictKind::FileDirectoryDeleteConflict
        }
        [_, None, _] => ConflictKind::FileSourceDeleted,
        [_, _, None] => ConflictKind::FileTargetDeleted,
        [_, Some(source), Some(target)]
            if std::mem::discriminant(source) != std::mem::discriminant(target) =>
        {
            reason = attempt.contrast(Side::Source, "of one type", "of another");
            ConflictKind::FileTypeConflict
        }
        [None, ..] => ConflictKind::FileAddCollision,
        _ => ConflictKind::FileConflict,
    };
    let show = |entry: Option<&Entry>| entry.map(|entry| show(attempt, path, entry)).transpose();
    let noun = if uprooted.is_some() { "folder" } else { "file" };
    let conflict =
        Conflict::new(kind, Place::Path(about.into()), format!("{noun} {about}"), reason);
    let allows_value = about == path
        && versions[1..].iter().all(|entry| entry.is_some_and(|entry| entry.content().is_some()));
    Ok(Conflict { allows_value, ..conflict }
        .showing(path.to_string(), [show(versions[0])?, show(versions[1])?, show(versions[2])?]))
}
