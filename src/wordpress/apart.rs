//! What rules keep apart: the columns and keys that a merge leaves alone, and what it says of
//! those that stay behind or go live.

use super::companions::ROLES;
use super::rules::Hit;
use super::site::Kind;
use super::{Mode, TableMerge, TableRules, Tables};
use crate::Result;
use crate::merge::attempt::{Attempt, Findings};
use crate::merge::live::Flow;
use crate::merge::versions::Versions;
use crate::plan::{Decision, Place};
use crate::rules::Kind::{Environment, LiveOnly, Volatile, Warning};
use crate::rules::Sort;
use crate::sqlite::{Row, Value};

/// The column, or the keys in one, that a rule names.
struct Part<'p> {
    hit: Hit<'p>,
    position: usize,
    default: &'p Value,
}

impl Part<'_> {
    /// Makes this part of `row` as it is in `donor`, or as in a new row. True if it was otherwise.
    fn copy(&self, donor: Option<&Row>, row: &mut Row) -> bool {
        let (old, given) = (&row.cells[self.position], donor.map(|it| &it.cells[self.position]));
        let new = match (&self.hit.rule.keys[..], old.as_text()) {
            ([], _) => Some(given.unwrap_or(self.default).clone()),
            (paths, text) => text.map(|text| {
                let graft = |text: Vec<u8>, path: &crate::rules::KeyPath| {
                    path.graft(given.and_then(Value::as_text), &text).unwrap_or(text)
                };
                Value::text(paths.iter().fold(text.into(), graft))
            }),
        };
        new.filter(|new| new != old).map(|new| row.cells[self.position] = new).is_some()
    }

    /// Those that are not empty.
    fn values(&self, row: Option<&Row>) -> Vec<Vec<u8>> {
        let cell = row.map(|it| it.cells[self.position].bytes()).unwrap_or_default();
        let mut found = Vec::from_iter(self.hit.rule.keys.is_empty().then(|| cell.to_vec()));
        for path in &self.hit.rule.keys {
            path.rewrite(&cell, &mut |node| {
                found.push(node.as_bytes().unwrap_or(node.encoded()).to_vec());
                false
            });
        }
        found.retain(|it| !it.is_empty());
        found
    }

    fn differs(&self, a: Option<&Row>, b: &Row) -> bool {
        self.copy(a, &mut b.clone())
    }
}

/// Makes the base and the source agree with the target in the parts that it keeps, so that the
/// merge sees no change there.
pub fn mask(
    attempt: &Attempt<'_>,
    table: &mut TableMerge<'_>,
    findings: &mut Findings,
) -> Result<()> {
    let is_kept = |hit: &Hit<'_>| match hit.rule.kind {
        _ if hit.is_whole() || attempt.mode == Mode::Restore => false,
        Environment => true,
        LiveOnly | Volatile => attempt.mode != Mode::Reset,
        _ => false,
    };
    let rules = &table.rules;
    if !rules.possible_hits().any(|hit| is_kept(&hit)) {
        return Ok(());
    }
    let defaults = rules.layout.defaults()?;
    for (identity, versions) in &mut table.rows {
        let are_single =
            [&versions.base, &versions.source, &versions.target].map(|it| it.len() < 2);
        let sample = versions.rows().next().filter(|_| versions.source != versions.base);
        let Some(sample) = sample.filter(|_| are_single == [true; 3]) else { continue };
        for hit in rules.deciding(sample, false).into_iter().filter(is_kept) {
            let Some(position) = hit.position else { continue };
            let part = Part { hit, position, default: &defaults[position] };
            let base = versions.base.clone();
            if mask_part(attempt, &part, versions) && attempt.flow != Flow::FromLive {
                note(rules, &hit, &identity[0], false, findings);
            }
            // Only a deletion, or main's own newer value, can take what the target wrote there.
            let (name, identity) = (rules.name.clone(), identity.clone());
            match &versions.source[..] {
                _ if versions.base == base => {}
                [] => findings.waive("kept-apart", Place::Row(name, identity)),
                _ if hit.rule.kind == LiveOnly && attempt.flow == Flow::FromLive => {
                    let column = rules.layout.columns[position].name.to_ascii_lowercase();
                    findings.waive("live-only", Place::Cell(name, identity, column));
                }
                _ => {}
            }
        }
    }
    Ok(())
}

/// True if that holds back a change of the source's.
fn mask_part(attempt: &Attempt<'_>, part: &Part<'_>, versions: &mut Versions) -> bool {
    let (rule, Versions { base, source, target, .. }) = (part.hit.rule, versions);
    let is_changed = |rows: &[Row]| rows.first().is_some_and(|row| part.differs(base.first(), row));
    let (by_source, by_target) = (is_changed(source), is_changed(target));
    let donor = target.first().or(base.first()).cloned();
    match (rule.kind, attempt.flow, &donor) {
        // An undo brings back the target's own row.
        (.., None) if attempt.mode == Mode::Undo || rule.first => return false,
        (LiveOnly, Flow::FromLive, _) if !source.is_empty() => {
            base.iter_mut()
                .filter(|_| by_source)
                .for_each(|row| _ = part.copy(donor.as_ref(), row));
            return false;
        }
        (LiveOnly, Flow::Aside, _) if !by_target => return false,
        // Settings that hold the target's own keys outlast their deletion.
        (Environment, _, Some(own)) if source.is_empty() && !rule.keys.is_empty() => {
            let has_keys = part.differs(None, own);
            source.extend(base.iter().filter(|_| has_keys).cloned());
            return has_keys;
        }
        _ => {}
    }
    base.iter_mut().for_each(|row| _ = part.copy(donor.as_ref(), row));
    source.first_mut().is_some_and(|row| part.copy(donor.as_ref(), row)) && by_source
}

/// Warns of the changes to main that rules ask to have looked at.
pub fn warn(attempt: &Attempt<'_>, tables: &Tables<'_>, findings: &mut Findings) {
    let is_watched =
        |merge: &&TableMerge<'_>| merge.rules.possible_hits().any(|it| it.rule.kind == Warning);
    for merge in tables.values().filter(|_| attempt.flow == Flow::ToLive).filter(is_watched) {
        for own in merge.rows.values().filter(|own| own.result != own.target) {
            let ([new], old) = (&own.result[..], own.target.first()) else { continue };
            // An option that has no row yet has its default.
            if old.is_none() && !merge.rules.kind().is_some_and(Kind::holds_options) {
                continue;
            }
            for hit in merge.rules.hits(new, |kind| kind == Warning) {
                let part =
                    hit.position.map(|position| Part { hit, position, default: &Value::Null });
                if part.is_some_and(|part| part.values(old) != part.values(Some(new))) {
                    let decision =
                        Decision::new("warning", merge.rules.describe(new), &hit.rule.message);
                    findings.decisions.push(Decision { needs_attention: true, ..decision });
                }
            }
        }
    }
}

/// Counts the things in which the source's changes stay behind.
pub fn count_left(attempt: &Attempt<'_>, tables: &Tables<'_>, findings: &mut Findings) {
    if attempt.mode != Mode::Merge || attempt.flow == Flow::FromLive {
        return;
    }
    let is_told = |hit: &Hit<'_>| {
        hit.rule.kind == LiveOnly || hit.rule.kind == Environment && hit.rule.noun.is_some()
    };
    for merge in tables.values().filter(|it| it.rules.possible_hits().any(|hit| is_told(&hit))) {
        let rules = &merge.rules;
        for (identity, own) in &merge.rows {
            let is_left =
                own.source != own.base && own.result == own.target && own.result != own.source;
            let Some(row) = own.rows().next().filter(|_| is_left) else { continue };
            let hits = rules.deciding(row, true);
            let strongest = hits.iter().min_by_key(|hit| (hit.rule.kind, hit.rule.noun.is_none()));
            let Some(hit) = strongest.filter(|hit| is_told(hit)) else { continue };
            // A part counts as a change to its thing, if its key starts with that one's ID.
            let (is_part, is_deleted) = (rules.is_minor(row), own.source.is_empty());
            let is_keyed_by_thing = !matches!(
                (hit.sort, rules.kind()),
                (Sort::PostType | Sort::Role, Some(Kind::Comments | Kind::CommentMeta))
                    | (Sort::Taxonomy, Some(Kind::Relationships | Kind::TermTaxonomy))
            );
            // After a refresh, what only main's own copy has looks as if the branch had deleted it.
            let is_real = !is_deleted || hit.rule.kind == LiveOnly;
            if is_real
                && is_keyed_by_thing
                && !(is_part && is_deleted && !hit.sort.is_named_value())
            {
                note(rules, hit, &identity[0], is_deleted, findings);
            }
            let is_role = hit.sort == Sort::Role && rules.is_user_meta(row, ROLES);
            let nouns = match (hit.sort, rules.kind()) {
                _ if is_deleted => continue,
                (Sort::Role, Some(Kind::Comments)) => ["comment", "comments"],
                _ if is_role && !own.target.is_empty() => ["change of role", "changes of role"],
                _ => continue,
            };
            let site = rules.wordpress.prefix_of(&rules.name);
            findings.left.note(nouns.map(String::from), false, (site.into(), identity[0].clone()));
        }
    }
}

fn note(
    rules: &TableRules<'_>,
    hit: &Hit<'_>,
    id: &Value,
    is_deleted: bool,
    findings: &mut Findings,
) {
    let site = rules.wordpress.prefix_of(&rules.name);
    match hit.rule.nouns() {
        Some(nouns) => findings.left.note(nouns, is_deleted, (site.into(), id.clone())),
        None if hit.rule.kind == LiveOnly => findings.left.note_unnamed(),
        None => {}
    }
}
