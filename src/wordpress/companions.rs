//! Rows that WordPress writes together, and that make sense only together. A choice takes them all
//! from one side.

use bstr::ByteSlice;

use super::Tables;
use super::site::Kind;
use crate::content::php;
use crate::merge::attempt::{Attempt, Findings};
use crate::plan::{ConflictKind, Place};
use crate::sqlite::Value;

/// The theme, its parent, its name, and the mark of a switch to it.
pub(super) const THEME_OPTIONS: [&str; 4] = ["stylesheet", "template", "current_theme", SWITCHED];
/// Names the earlier theme until the next request has finished the switch, and is then emptied.
pub(super) const SWITCHED: &str = "theme_switched";
/// The ends of the meta keys, after a site's prefix, that hold a user's roles and their rank.
pub(super) const ROLES: &[u8] = b"capabilities";
pub(super) const LEVEL: &[u8] = b"user_level";

pub(super) fn theme_places(options: &str) -> [Place; 4] {
    THEME_OPTIONS.map(|name| Place::Row(options.into(), vec![Value::text(name)]))
}

pub fn join(attempt: &Attempt<'_>, tables: &Tables<'_>, findings: &mut Findings) {
    for conflict in
        findings.conflicts.iter_mut().filter(|it| it.kind != ConflictKind::AmbiguousBase)
    {
        let Place::Row(table, identity) = conflict.about.clone() else { continue };
        match (tables.get(&table).and_then(|merge| merge.rules.kind()), &identity[..]) {
            (Some(Kind::Options), [name]) if theme_places(&table).contains(&conflict.about) => {
                let name = name.bytes().to_string();
                conflict.details.iter_mut().for_each(|detail| detail.what.clone_from(&name));
                conflict.places = theme_places(&table).into();
                conflict.about = conflict.places[0].clone();
                (conflict.kind, conflict.subject) =
                    (ConflictKind::CellConflict, "the active theme".into());
                (conflict.reason, conflict.allows_value) = (attempt.disagreement([true; 3]), false);
            }
            (Some(Kind::UserMeta), [user, Value::Text(key)]) if key.ends_with(ROLES) => {
                let level = Value::text(key.replace(ROLES, LEVEL));
                conflict.places.push(Place::Row(table, vec![user.clone(), level]));
            }
            _ => {}
        }
    }
}

/// Whether both sides took a role from a user, and gave different ones in its place. Merged by key,
/// someone who was demoted on one side would keep what the other gave.
pub(super) fn replace_one_role([base, source, target]: [&[u8]; 3]) -> bool {
    let [Some(base), Some(source), Some(target)] = [base, source, target].map(php::parse) else {
        return false;
    };
    let is_taken = base
        .entries()
        .any(|(role, _)| source.get(role.clone()).is_none() && target.get(role.clone()).is_none());
    let [theirs, ours] = [&source, &target].map(|side| {
        let roles = side.entries().map(|(role, _)| role);
        roles.filter(|role| base.get((*role).clone()).is_none()).collect::<Vec<_>>()
    });
    is_taken && theirs != ours && !theirs.iter().any(|role| ours.contains(role))
}
