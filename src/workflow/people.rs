//! Diffs and conflicts without orders, form entries and contact details, for a reviewer or an agent.

use super::diff::Diff;
use crate::content::REDACTED;
use crate::project::{Settled, StoredConflict};
use crate::rules::{Kind, Patterns, Rulebook, Selector, Sort};

/// Returns how many rows were left out.
pub fn take_from_diff(diff: &mut Diff) -> usize {
    let before = diff.rows.len();
    diff.rows.retain_mut(|row| row.impersonal.take().map(|cells| row.cells = cells).is_some());
    for row in &mut diff.rows {
        let whole = row.part.as_mut().map(|part| &mut part.whole);
        whole.into_iter().chain([&mut row.subject]).for_each(|text| *text = message(text));
    }
    before - diff.rows.len()
}

pub fn take_from_conflict(rules: &Rulebook, conflict: &mut StoredConflict) {
    for shown in &mut conflict.details {
        for value in [&mut shown.base, &mut shown.source, &mut shown.target].into_iter().flatten() {
            *value = detail(rules, [&conflict.key, &conflict.subject, &shown.what], value);
        }
        shown.what = message(&shown.what);
    }
    let changes = conflict.changes.values_mut().flatten().map(|effect| &mut effect.subject);
    let own = [&mut conflict.key, &mut conflict.subject, &mut conflict.reason];
    conflict.effects.values_mut().chain(changes).chain(own).for_each(|it| *it = message(it));
}

pub fn take_from_settled(rules: &Rulebook, settled: &mut Settled) {
    for result in &mut settled.results {
        let about = [&*settled.key, &result.subject, &result.what];
        result.value = result.value.as_ref().map(|value| detail(rules, about, value));
        result.subject = message(&result.subject);
    }
    let changes = settled.changes.iter_mut().map(|effect| &mut effect.subject);
    changes.chain([&mut settled.key, &mut settled.subject]).for_each(|it| *it = message(it));
}

/// A stored conflict has only words for where its values are from, so rules are matched with those.
fn detail(rules: &Rulebook, about: [&str; 3], value: &str) -> String {
    let rules = rules.packs().flat_map(|pack| &pack.rules);
    let rules = rules.filter(|rule| matches!(rule.kind, Kind::Personal | Kind::LiveOnly));
    let rules = rules.filter(|rule| !rule.addresses);
    let selectors: Vec<_> = rules.flat_map(|rule| &rule.data).collect();
    let table = about[0].split(':').nth(1).unwrap_or_default().as_bytes();
    // A title is in quotes, and says nothing about what the row is.
    let words =
        || about[1..].iter().flat_map(|it| it.split('"').step_by(2)).flat_map(|it| it.split(' '));
    let names_all = |it: &&Selector| match it.sort {
        Sort::Table => Patterns::matches(&format!("*{}", it.name), table),
        Sort::Column => Patterns::matches(it.halves().1, about[2].as_bytes()),
        sort => {
            (sort.is_named_value() || sort == Sort::PostType)
                && words().any(|word| it.matches(word.as_bytes()))
        }
    };
    if selectors.iter().any(names_all) {
        return REDACTED.into();
    }
    let is_personal = |column: &str| {
        let mut columns = selectors.iter().filter(|it| it.sort == Sort::Column);
        columns.any(|it| Patterns::matches(it.halves().1, column.as_bytes()))
    };
    let line = |line: &str| match line.split_once(": ").filter(|it| is_personal(it.0)) {
        Some((column, _)) => format!("{column}: {REDACTED}{}", &line[line.trim_end().len()..]),
        None => message(line),
    };
    value.split_inclusive('\n').map(line).collect()
}

/// Without email addresses.
pub fn message(text: &str) -> String {
    let ends_word = |it: char| !it.is_alphanumeric() && !"@._+-".contains(it);
    let word = |piece: &str| {
        let word = piece.trim_end_matches(ends_word);
        let is_address = word.split_once('@').is_some_and(|(name, host)| {
            !name.is_empty() && host.starts_with(char::is_alphabetic) && host.contains('.')
        });
        [if is_address { REDACTED } else { word }, &piece[word.len()..]].concat()
    };
    text.split_inclusive(ends_word).map(word).collect()
}
