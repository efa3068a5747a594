//! Diffs and conflicts without their secrets, for whoever may review a site but not hold its keys.

use std::borrow::Cow;

use bstr::ByteSlice;

use super::diff::{CellDiff, Diff};
use crate::content::{
    REDACTED, SecretColumns, is_labelled, is_secret_name, redact, redact_message,
};
use crate::project::{Settled, StoredConflict};

/// Files whose names say what they do, as `post-password.php` does.
const CODE: [&str; 4] = [".php", ".js", ".css", ".html"];

pub fn take_from_diff(diff: &mut Diff) {
    for changed in diff.rows.iter_mut().flat_map(|row| &mut row.cells) {
        [changed.before, changed.after] = cell(changed);
    }
}

pub fn take_from_conflict(conflict: &mut StoredConflict) {
    for shown in &mut conflict.details {
        for value in [&mut shown.base, &mut shown.source, &mut shown.target].into_iter().flatten() {
            *value = detail(&conflict.subject, &shown.what, value);
        }
    }
    let changes = conflict.changes.values_mut().flatten().map(|effect| &mut effect.subject);
    for text in conflict.effects.values_mut().chain(changes).chain([&mut conflict.reason]) {
        *text = redact_message(text);
    }
}

pub fn take_from_settled(settled: &mut Settled) {
    for result in &mut settled.results {
        result.value =
            result.value.as_ref().map(|value| detail(&result.subject, &result.what, value));
    }
    settled.changes.iter_mut().for_each(|effect| effect.subject = redact_message(&effect.subject));
}

/// Before and after.
pub fn cell(cell: &CellDiff) -> [Option<String>; 2] {
    [&cell.before, &cell.after].map(|value| Some(shown(value.as_ref()?, cell.is_secret)))
}

/// One value of a conflict. A stored conflict has only words for where its values are from: `what`
/// is a column, a file, a whole row, or another row that `subject` is tied to.
pub fn detail(subject: &str, what: &str, value: &str) -> String {
    let is_row = |words: &str| words == "row" || words.starts_with("row ");
    if is_row(what) || what == "fields" {
        let table = [what, subject].into_iter().filter(|it| is_row(it)).find_map(table_of);
        return fields(table.unwrap_or_default(), value);
    }
    if let Some(name) = value_name(what) {
        return shown(value, may_be_secret(name));
    }
    if what.ends_with(')') || what.contains(" by ") {
        return fields("", value);
    }
    let is_secret = if is_labelled(what.as_bytes()) {
        has_secret_label(subject, what)
    } else {
        let name = what.rsplit('/').next().unwrap_or(what);
        !CODE.iter().any(|ending| name.ends_with(ending)) && is_secret_name(name.as_bytes())
    };
    shown(value, is_secret)
}

/// The name in `option NAME` or `meta NAME of page "Title" (2)`.
fn value_name(words: &str) -> Option<&str> {
    let option = words.strip_prefix("network ").unwrap_or(words).strip_prefix("option ");
    option.or_else(|| {
        // A title is in quotes, and a key may have ` of ` in it.
        let untitled = words.strip_prefix("meta ")?.split('"').next()?;
        Some(untitled.rsplit_once(" of ").map_or(untitled, |(key, _)| key))
    })
}

fn table_of(row: &str) -> Option<&str> {
    row.rsplit_once(" of ").map(|(_, table)| table)
}

/// A long name is cut short.
fn may_be_secret(name: &str) -> bool {
    name.contains('…') || is_secret_name(name.as_bytes())
}

fn has_secret_label(subject: &str, column: &str) -> bool {
    match value_name(subject) {
        Some(name) => may_be_secret(name),
        // A key that is text is the label. Of a row with a number, the label is not known.
        None if subject.starts_with("row ") => !subject.contains('\'') || may_be_secret(subject),
        None => column != "value" || may_be_secret(subject),
    }
}

/// Rows as lines of `column: value`, where a value may go on in further lines.
fn fields(table: &str, text: &str) -> String {
    let (mut names, mut values) = (vec![""], vec![String::new()]);
    let is_column = |name: &str| name.bytes().all(|it| it.is_ascii_alphanumeric() || it == b'_');
    for line in text.split_inclusive('\n') {
        match line.split_once(": ").filter(|(name, _)| !name.is_empty() && is_column(name)) {
            Some((name, value)) => {
                names.push(name);
                values.push(value.into());
            }
            None => values.last_mut().into_iter().for_each(|value| value.push_str(line)),
        }
    }
    let secrets = SecretColumns::new(table, &names);
    let labels = || secrets.labels.iter().map(|at| values[*at].as_bytes());
    let field = |(at, (name, line)): (usize, (&&str, &String))| {
        let value = line.trim_end_matches('\n');
        let joint = if at == 0 { "" } else { ": " };
        [name, joint, &shown(value, secrets.is_secret(at, labels())), &line[value.len()..]].concat()
    };
    names.iter().zip(&values).enumerate().map(field).collect()
}

fn shown(value: &str, is_secret: bool) -> String {
    if is_secret && !value.is_empty() {
        return REDACTED.into();
    }
    let blob = value.strip_prefix("x'").and_then(|rest| hex::decode(rest.strip_suffix('\'')?).ok());
    match blob.as_deref().map(redact) {
        Some(Cow::Owned(bytes)) => format!("x'{}'", hex::encode(bytes)),
        _ => redact(value.as_bytes()).to_str_lossy().into(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_value_is_secret_by_its_own_name() {
        for (subject, what, is_hidden) in [
            ("option stripe_secret_key", "option_value", true),
            ("option blogname on site 2", "value", false),
            ("meta api_key of page \"About\" (2)", "meta_value", true),
            ("meta color of page \"Book of secrets\" (2)", "meta_value", false),
            ("page \"Secret garden\" (2)", "post_content", false),
            ("page \"About\" (2)", "post_password", true),
            ("page \"About\" (2)", "meta token of page \"About\" (2)", true),
            ("page \"Secret\" (2)", "parent of page \"Secret\" (2)", false),
            ("row 'color' of settings", "value", false),
            ("row 'smtp_pass' of settings", "value", true),
            ("row 7 of settings", "value", true),
            ("file a/password.php", "a/password.php", false),
            ("file a/.htpasswd", "a/.htpasswd", true),
        ] {
            let expected = if is_hidden { REDACTED } else { "x" };
            assert_eq!(detail(subject, what, "x"), expected, "{subject}, {what}");
        }
    }

    #[test]
    fn a_whole_row_loses_only_its_secrets() {
        assert_eq!(
            detail("row 7 of settings", "row", "id: 7\nname: smtp_pass\nvalue: a\nb\n"),
            "id: 7\nname: smtp_pass\nvalue: [redacted]\n"
        );
        assert_eq!(
            detail("user ann (2)", "fields", "user_login: ann\nuser_pass: x"),
            "user_login: ann\nuser_pass: [redacted]"
        );
    }
}
