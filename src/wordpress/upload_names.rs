//! When two attachments need one file name, the yielding side's gets another, as WordPress would
//! have given it. Deleting an attachment frees its name, and the next upload under it is a new
//! file, not an edit of the old one.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use bstr::BString;

use super::Tables;
use super::site::{Kind, thing};
use super::uploads::{files, numbered};
use crate::Result;
use crate::merge::attempt::{Attempt, Findings};
use crate::merge::paths::Paths;
use crate::plan::{Alias, Place, Side, Sides};

/// The files of each attachment.
type Attachments = BTreeMap<Place, BTreeSet<BString>>;

/// The attachments that each side alone made, and those that it deleted.
pub struct Uploads {
    made: Sides<Attachments>,
    deleted: Sides<Attachments>,
}

fn all_files(attachments: &Attachments) -> BTreeSet<&BString> {
    attachments.values().flatten().collect()
}

impl Uploads {
    pub fn find(tables: &Tables<'_>) -> Self {
        let none = || Sides::from_fn(|_| Attachments::new());
        let mut uploads = Self { made: none(), deleted: none() };
        for meta in tables.values() {
            let rules = &meta.rules;
            let Some(site) = rules.known.filter(|it| it.kind == Kind::PostMeta) else { continue };
            for (versions, side) in
                meta.rows.values().flat_map(|it| Side::BOTH.map(|side| (it, side)))
            {
                let (attachments, row) =
                    match (&versions.base[..], versions.side(side), versions.side(side.other())) {
                        ([], [row, ..], []) => (&mut uploads.made[side], row),
                        ([row, ..], [], _) => (&mut uploads.deleted[side], row),
                        _ => continue,
                    };
                let files = files(rules, row);
                if let Some(id) = rules.layout.integer(row, "post_id").filter(|_| !files.is_empty())
                {
                    attachments
                        .entry(thing(site.table(Kind::Posts), id))
                        .or_default()
                        .extend(files);
                }
            }
        }
        uploads
    }

    /// For each side, the attachment of each file that it has and the other side deleted.
    pub fn kept_by_one_side(tables: &Tables<'_>) -> Sides<HashMap<BString, Place>> {
        let mut kept = Sides::from_fn(|_| HashMap::new());
        for meta in tables.values() {
            let rules = &meta.rules;
            let Some(site) = rules.known.filter(|it| it.kind == Kind::PostMeta) else { continue };
            for own in meta.rows.values().filter(|own| !own.base.is_empty()) {
                for side in Side::BOTH.into_iter().filter(|it| own.side(it.other()).is_empty()) {
                    for row in own.side(side) {
                        let Some(id) = rules.layout.integer(row, "post_id") else { continue };
                        let post = || thing(site.table(Kind::Posts), id);
                        kept[side].extend(files(rules, row).into_iter().map(|it| (it, post())));
                    }
                }
            }
        }
        kept
    }

    /// The names that a side freed and then gave to a new upload.
    pub fn reused(&self) -> Sides<BTreeSet<BString>> {
        Sides::from_fn(|side| {
            let both = &all_files(&self.made[side]) & &all_files(&self.deleted[side]);
            both.into_iter().cloned().collect()
        })
    }

    /// The yielder's attachments whose name the other side needs, each with the files to rename.
    fn contested(
        &self,
        attempt: &Attempt<'_>,
        paths: &Paths,
        findings: &Findings,
    ) -> Vec<Vec<&BString>> {
        let (yielder, keeper, reused) = (attempt.yielder, attempt.yielder.other(), self.reused());
        // Which side ends up with a deleted attachment is not known until someone has chosen.
        let disputed: BTreeSet<_> =
            findings.conflicts.iter().map(|conflict| &conflict.about).collect();
        let may_stay = |deleter: Side| {
            let is_edited = |file: &BString| {
                paths.0.get(file).is_some_and(|it| *it.side(deleter.other()) != it.base)
            };
            let attachments = self.deleted[deleter].iter();
            let kept =
                attachments.filter(|(post, _)| !self.deleted[deleter.other()].contains_key(post));
            let kept =
                kept.filter(|(post, files)| disputed.contains(post) || files.iter().any(is_edited));
            kept.map(|(_, files)| files).collect::<Vec<_>>()
        };
        let is_on_both = |file: &BString| {
            paths.0.get(file).is_none_or(|it| it.source.is_some() && it.target.is_some())
        };
        let is_new = |file: &BString| paths.0.get(file).is_some_and(|it| it.base.is_none());
        let needed: BTreeSet<_> =
            may_stay(yielder).into_iter().flatten().chain(&reused[keeper]).collect();
        let mut contested = Vec::new();
        for files in self.made[yielder].values() {
            let own = files.iter().filter(|file| is_new(file) || reused[yielder].contains(*file));
            if own.clone().any(|file| is_on_both(file) && (is_new(file) || needed.contains(file))) {
                contested.push(own.collect());
            }
        }
        for files in may_stay(keeper) {
            if files.iter().any(|file| is_on_both(file) && reused[keeper].contains(file)) {
                contested.push(files.iter().collect());
            }
        }
        contested
    }

    pub fn rename_namesakes(
        &self,
        attempt: &Attempt<'_>,
        paths: &Paths,
        findings: &mut Findings,
    ) -> Result<()> {
        let mut chosen = BTreeSet::new();
        let has = |side, file: &BString| {
            attempt.trees.entry(attempt.state(side).tree, file).map(|entry| entry.is_some())
        };
        for files in self.contested(attempt, paths, findings) {
            let mut present = Vec::new();
            for file in files {
                present.extend(has(attempt.yielder, file)?.then_some(file));
            }
            'numbers: for number in 1.. {
                for new in present.iter().map(|file| numbered(file, number)) {
                    if chosen.contains(&new) || has(Side::Source, &new)? || has(Side::Target, &new)?
                    {
                        continue 'numbers;
                    }
                }
                for from in present {
                    chosen.insert(numbered(from, number));
                    findings
                        .aliases
                        .push(Alias::Upload { from: from.clone(), to: numbered(from, number) });
                }
                break;
            }
        }
        Ok(())
    }
}
