//! WordPress refuses to put a page or a term below itself, but two sides' moves can add up to that.
//! All that is in such a loop drops out of every list.

use std::collections::{HashMap, HashSet};

use super::site::Kind;
use super::{TableMerge, Tables};
use crate::Result;
use crate::merge::attempt::{Attempt, Findings};
use crate::merge::versions::Versions;
use crate::plan::{Conflict, ConflictKind, Place, Side};
use crate::sqlite::sql::quote;
use crate::sqlite::{Row, Value};

pub fn find(attempt: &Attempt<'_>, tables: &Tables<'_>, findings: &mut Findings) -> Result<()> {
    for merge in tables.values() {
        let (id, parent) = match merge.rules.kind() {
            Some(Kind::Posts) => ("ID", "post_parent"),
            Some(Kind::TermTaxonomy) => ("term_id", "parent"),
            _ => continue,
        };
        if let Some(position) = merge.rules.layout.position(parent) {
            findings.conflicts.extend(Family { attempt, merge, id, parent, position }.loops()?);
        }
    }
    Ok(())
}

struct Family<'f> {
    attempt: &'f Attempt<'f>,
    merge: &'f TableMerge<'f>,
    id: &'static str,
    parent: &'static str,
    /// Of `parent`.
    position: usize,
}

type Member<'f> = (&'f Vec<Value>, &'f Versions);

impl Family<'_> {
    fn parent_in(&self, rows: &[Row]) -> Option<i64> {
        rows.first()?.cells[self.position].as_integer()
    }

    /// Whether the result has a parent that only `side` has, for a row that both have.
    fn is_moved_by(&self, side: Side, versions: &Versions) -> bool {
        let parents = [&versions.result, versions.side(side), versions.side(side.other())];
        matches!(parents.map(|rows| self.parent_in(rows)), [Some(a), Some(b), Some(c)] if a == b && a != c)
    }

    fn loops(&self) -> Result<Vec<Conflict>> {
        let (rules, rows) = (&self.merge.rules, &self.merge.rows);
        let moved_by = |side| rows.values().filter(move |row| self.is_moved_by(side, row));
        if Side::BOTH.into_iter().any(|side| moved_by(side).next().is_none()) {
            return Ok(Vec::new());
        }
        let id_of = |versions: &Versions| rules.layout.integer(versions.rows().next()?, self.id);
        let changed: HashMap<_, Member<'_>> =
            rows.iter().filter_map(|member| Some((id_of(member.1)?, member))).collect();
        let select =
            format!("SELECT {} FROM {} WHERE {} = ?", self.parent, quote(&rules.name), self.id);
        let (mut seen, mut conflicts) = (HashSet::new(), Vec::new());
        for start in moved_by(Side::Source) {
            let (mut line, mut next) = (Vec::new(), id_of(start));
            while let Some(id) = next.filter(|id| seen.insert(*id)) {
                line.push(id);
                next = match changed.get(&id) {
                    Some((_, versions)) => self.parent_in(&versions.result),
                    None => (self.attempt.target.database.value(&select, &[Value::Integer(id)])?)
                        .and_then(|parent| parent.as_integer()),
                };
            }
            let ring = line.iter().skip_while(|id| Some(**id) != next);
            let ring: Vec<_> = ring.filter_map(|id| changed.get(id).copied()).collect();
            conflicts.extend(self.conflict(&ring));
        }
        Ok(conflicts)
    }

    /// `None` unless each side has a part in the loop.
    fn conflict(&self, ring: &[Member<'_>]) -> Option<Conflict> {
        let rules = &self.merge.rules;
        let moved_by = |side| ring.iter().filter(move |(_, row)| self.is_moved_by(side, row));
        let (theirs, ours) = (moved_by(Side::Source).next()?, moved_by(Side::Target).next()?);
        let describe = |(_, versions): &Member<'_>| rules.describe(&versions.result[0]);
        let reason = format!(
            "moved below {} in {}, which is moved below it in {}",
            describe(ours),
            self.attempt.name(Side::Source),
            self.attempt.name(Side::Target)
        );
        let about = self.merge.place(theirs.0);
        let mut conflict = Conflict::new(ConflictKind::ParentLoop, about, describe(theirs), reason);
        conflict.places.clear();
        for member @ (identity, versions) in moved_by(Side::Source).chain(moved_by(Side::Target)) {
            let parents = [&versions.base, &versions.source, &versions.target]
                .map(|rows| Some(self.parent_in(rows)?.to_string().into()));
            conflict = conflict.showing(format!("parent of {}", describe(member)), parents);
            let cell = Place::Cell(rules.name.clone(), (*identity).clone(), self.parent.into());
            conflict.places.push(cell);
        }
        Some(conflict)
    }
}
