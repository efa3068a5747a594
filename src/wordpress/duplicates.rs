//! Slugs, logins and e-mail addresses are unique only because PHP checks before it writes. Each
//! side's check could not see the other side.

use std::collections::{BTreeMap, BTreeSet};

use bstr::BString;

use super::site::Kind;
use super::{TableMerge, TableRules, Tables};
use crate::Result;
use crate::history::Slugs;
use crate::merge::Mode;
use crate::merge::attempt::{Attempt, Findings};
use crate::merge::versions::Versions;
use crate::plan::{Alias, Conflict, ConflictKind, Name, Place, Side, Sides};
use crate::rules::{self, Rule};
use crate::sqlite::diff::Reader;
use crate::sqlite::sql::{match_all, quote};
use crate::sqlite::{Database, Row, Value};

/// These have no address, or are found by theme as well.
const WITHOUT_ROUTE: [&[u8]; 7] = [
    b"revision",
    b"nav_menu_item",
    b"wp_template",
    b"wp_template_part",
    b"wp_navigation",
    b"oembed_cache",
    b"user_request",
];

/// A conflict's type, the column, and the values that must be unique together, that column's first.
type Claim<'r> = (ConflictKind, &'r str, Vec<Value>);

impl TableRules<'_> {
    pub(super) fn claims(&self, row: &Row) -> Vec<Claim<'_>> {
        let text = |column| self.layout.text(row, column);
        let claim = |kind, column, scope: Vec<Value>| {
            (!text(column).is_empty())
                .then(|| (kind, column, [vec![Value::text(text(column)).folded()], scope].concat()))
        };
        let claims = match self.known.map(|known| (known.kind, known)) {
            Some((Kind::Posts, _))
                if matches!(
                    text("post_status"),
                    b"publish" | b"future" | b"private" | b"inherit"
                ) && !WITHOUT_ROUTE.contains(&text("post_type"))
                    && !self.is_live_only(row) =>
            {
                let parent = self
                    .layout
                    .cell(row, "post_parent")
                    .filter(|_| !matches!(text("post_type"), b"post" | b"attachment"));
                let scope =
                    self.layout.cell(row, "post_type").into_iter().chain(parent).cloned().collect();
                vec![claim(ConflictKind::DuplicateSlug, "post_name", scope)]
            }
            Some((Kind::Terms, known)) => {
                let taxonomy = self
                    .layout
                    .integer(row, "term_id")
                    .and_then(|id| self.wordpress.taxonomy(known, id));
                vec![taxonomy.and_then(|taxonomy| {
                    claim(ConflictKind::DuplicateSlug, "slug", vec![taxonomy])
                })]
            }
            Some((Kind::Users, _)) => vec![
                claim(ConflictKind::DuplicateLogin, "user_login", vec![]),
                claim(ConflictKind::DuplicateEmail, "user_email", vec![]),
                claim(ConflictKind::DuplicateSlug, "user_nicename", vec![]),
            ],
            Some((Kind::Blogs, _)) => {
                vec![claim(
                    ConflictKind::DuplicateSite,
                    "path",
                    vec![Value::text(text("domain")).folded()],
                )]
            }
            _ => Vec::new(),
        };
        let by_rules = self
            .natural_keys(row)
            .map(|(_, column, key)| (ConflictKind::DuplicateKey, column, key));
        claims.into_iter().flatten().chain(by_rules).collect()
    }

    /// For each natural key that the row has a value for: the rule, the first column, and the
    /// values, followed by what tells that rule's from another's.
    pub(super) fn natural_keys(
        &self,
        row: &Row,
    ) -> impl Iterator<Item = (&Rule, &str, Vec<Value>)> {
        self.hits(row, |kind| kind == rules::Kind::NaturalKey).filter_map(|hit| {
            let columns = hit.rule.by.iter().map(|name| self.layout.position(name));
            let own = hit.rule.by.is_empty().then_some(hit.position);
            let positions: Vec<_> = columns.chain(own).collect::<Option<_>>()?;
            let mut key: Vec<_> = positions.iter().map(|at| row.cells[*at].folded()).collect();
            if key[0] == Value::Null || key[0].as_text() == Some(b"") {
                return None;
            }
            key.extend([hit.id.0, hit.id.1].map(|it| Value::Integer(it as i64)));
            key.push(Value::text(self.value_name(row)));
            Some((hit.rule, self.layout.columns[positions[0]].name.as_str(), key))
        })
    }

    /// The rows to which `aliases` give another slug. One that a choice brings back may be unchanged.
    pub fn slug_rows(&self, database: &Database, aliases: &[Alias]) -> Result<Vec<Row>> {
        let mut rows = BTreeMap::new();
        for alias in aliases {
            if let (Alias::Slug { table, id, .. }, [key]) = (alias, &self.layout.key[..])
                && *table == self.name
            {
                let by_key = match_all([&self.layout.columns[*key].name]);
                let reader = Reader::new(database, table, &self.layout)?;
                rows.insert(id, reader.matching(&by_key, &[Value::Integer(*id)])?);
            }
        }
        Ok(rows.into_values().flatten().collect())
    }

    /// Gives a row the name that an alias has for it.
    pub fn rename(&self, row: &mut Row, alias: &Alias) {
        match alias {
            Alias::Slug { table, id, from, to }
                if *table == self.name
                    && self.layout.key_of(&row.cells) == Some(vec![Value::Integer(*id)]) =>
            {
                if let Some(position) = ["post_name", "slug", "user_nicename"]
                    .iter()
                    .find_map(|it| self.layout.position(it))
                    && row.cells[position].folded() == Value::text(from).folded()
                {
                    row.cells[position] = Value::text(to);
                }
            }
            Alias::Widget { table, option, from, to } if *table == self.name => {
                super::widgets::rename(self, row, option, *from, *to)
            }
            Alias::Upload { from, to } => super::upload_links::rename(self, row, from, to),
            _ => {}
        }
    }
}

pub fn find(attempt: &Attempt<'_>, tables: &Tables<'_>, findings: &mut Findings) -> Result<()> {
    for merge in tables.values() {
        let mut holders = BTreeMap::<Claim<'_>, Vec<_>>::new();
        for (identity, versions) in &merge.rows {
            for claim in versions.result.iter().flat_map(|row| merge.rules.claims(row)) {
                holders.entry(claim).or_default().push((identity, versions));
            }
        }
        let mut reported = BTreeSet::new();
        for (claim, holders) in holders.iter().filter(|(_, holders)| holders.len() > 1) {
            // Rows that share it on one side were broken before the merge.
            let has = |versions: &Versions, side| {
                versions.side(side).iter().any(|row| merge.rules.claims(row).contains(claim))
            };
            let theirs = holders.iter().find(|(_, versions)| !has(versions, Side::Target));
            let ours = holders.iter().find(|holder| {
                !has(holder.1, Side::Source) && theirs.is_some_and(|theirs| theirs.0 != holder.0)
            });
            // Slugs sort last. Another slug would not tell apart two users with one login.
            if let Some((&theirs, &ours)) = theirs.zip(ours)
                && (reported.insert([theirs.0, ours.0]) || claim.0 != ConflictKind::DuplicateSlug)
            {
                report(attempt, merge, claim, Sides { source: theirs, target: ours }, findings)?;
            }
        }
    }
    Ok(())
}

fn report(
    attempt: &Attempt<'_>,
    merge: &TableMerge<'_>,
    (kind, column, _): &Claim<'_>,
    holders: Sides<(&Vec<Value>, &Versions)>,
    findings: &mut Findings,
) -> Result<()> {
    let rules = &merge.rules;
    let Sides { source: theirs, target: ours } = holders.map(|(_, versions)| &versions.result[0]);
    let value = rules.layout.cell(theirs, column).map(Value::bytes).unwrap_or_default();
    // A base is never shown, and may well hold two slugs that its descendants have told apart.
    if (*kind, attempt.mode) == (ConflictKind::DuplicateSlug, Mode::Ancestors) {
        return Ok(());
    }
    let (mut both, mut is_aftermath) = (Vec::new(), false);
    if let (ConflictKind::DuplicateSlug, Mode::Merge | Mode::Undo, Some(id)) =
        (kind, attempt.mode, holders[attempt.yielder].0[0].as_integer())
    {
        // The slug that someone had chosen, if an earlier renaming is what led to this.
        let chosen = attempt.slugs.iter().find_map(|Slugs { row, all, .. }| {
            let Name::Id(table, row) = row else { return None };
            let is_holder = holders.iter().any(|(key, _)| key[0].as_integer() == Some(*row));
            (*table == rules.name && is_holder && all.contains(&value))
                .then(|| if *row == id { &all[0] } else { &value })
        });
        is_aftermath = chosen.is_some();
        let to = free_slug(attempt, &rules.name, column, chosen.unwrap_or(&value))?;
        both.push(Alias::Slug { table: rules.name.clone(), id, from: value.clone(), to });
    }
    // Nobody chooses an attachment's slug, or links to it.
    if is_aftermath || rules.layout.text(theirs, "post_type") == b"attachment" {
        findings.aliases.extend(both);
        return Ok(());
    }
    let name =
        if rules.value_position() == rules.layout.position(column) { "value" } else { column };
    let reason = format!(
        "its {name} {value} in {} is that of {} in {}",
        attempt.name(Side::Source),
        rules.describe(ours),
        attempt.name(Side::Target)
    );
    let mut conflict =
        Conflict::new(*kind, merge.place(holders.source.0), rules.describe(theirs), reason);
    let narrow = |(identity, versions): (&Vec<Value>, &Versions)| {
        let is_renamed = matches!((&versions.source[..], &versions.target[..]), ([a], [b]) if rules.layout.cell(a, column) != rules.layout.cell(b, column));
        if is_renamed {
            Place::Cell(rules.name.clone(), identity.clone(), column.to_ascii_lowercase())
        } else {
            merge.place(identity)
        }
    };
    (conflict.places, conflict.both) = (holders.iter().copied().map(narrow).collect(), both);
    let [source, target] =
        [(holders.target, ours), (holders.source, theirs)].map(|((_, versions), row)| {
            let fate = if versions.base.is_empty() { "drop" } else { "take back the change to" };
            format!("{fate} {}", rules.describe(row))
        });
    let shown = |row| Some(format!("{value}, for {}", rules.describe(row)).into());
    let conflict = conflict.showing(*column, [None, shown(theirs), shown(ours)]);
    findings.conflicts.push(conflict.with_effects(Side::Source, source, target));
    Ok(())
}

fn free_slug(attempt: &Attempt<'_>, table: &str, column: &str, slug: &[u8]) -> Result<BString> {
    let select = format!("SELECT 1 FROM {} WHERE {} = ?", quote(table), quote(column));
    let mut number = 2;
    loop {
        let candidate = Value::text([slug, format!("-{number}").as_bytes()].concat());
        let uses =
            |side| attempt.state(side).database.value(&select, std::slice::from_ref(&candidate));
        if uses(Side::Source)?.is_none() && uses(Side::Target)?.is_none() {
            return Ok(candidate.bytes());
        }
        number += 1;
    }
}
