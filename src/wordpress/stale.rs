//! Drops the derived data whose sources a merge changes, also where only the target has a copy.

use std::collections::{BTreeMap, BTreeSet};

use super::edits::Edits;
use super::packs::RuleId;
use super::rules::{Hit, Matcher};
use super::treatment::DERIVED;
use super::{Mode, TableRules, Tables, Treatment, WordPress, site};
use crate::Result;
use crate::plan::{Decision, Rebuild};
use crate::rules::{Rule, Sort};
use crate::sqlite::diff::Reader;
use crate::sqlite::sql::quote;
use crate::sqlite::{Row, Value};
use crate::wording::count;

/// By rule and site prefix: the IDs of the things that changed, for a rule that has `per`.
type Stale = BTreeMap<(RuleId, String), BTreeSet<i64>>;

impl WordPress<'_> {
    pub(super) fn drop_stale(&self, tables: &Tables<'_>, edits: &mut Edits<'_>) -> Result<()> {
        for (((pack, at), prefix), ids) in self.stale(tables)? {
            let rule = &self.setting.rules.pack(pack).rules[at];
            let home = site::option(edits.merged, &format!("{prefix}options"), b"home")?;
            let home = home.map(|it| it.to_string().trim_end_matches('/').to_owned());
            let functions =
                rule.rebuild.clone().map(|name| Rebuild::Function { name, home }).into_iter();
            let folders = rule.named(Sort::File).map(|path| Rebuild::Folder(path.into()));
            edits.findings.rebuilds.extend(functions.chain(folders));
            let merged = edits.merged;
            let own =
                merged.schema.tables.iter().filter(|(name, _)| self.prefix_of(name) == prefix);
            for (_, table) in own.filter(|_| rule.rebuild.is_none()) {
                let rules = self.rules(table, merged);
                let mut rows = rules.derived_rows(edits, (pack, at), rule, &ids)?;
                // A reset brings the source's caches along with its data.
                rows.retain(|row| self.mode != Mode::Reset || rules.treatment(row) == DERIVED);
                rows.retain(|row| edits.change(&rules, Some(row.clone()), None));
                let subject = match &rows[..] {
                    [] => continue,
                    [row] => rules.describe(row),
                    rows => format!("{} of {}", count(rows.len(), "row"), rules.name),
                };
                let why = "what it came from has changed, so the site will make it again";
                edits.findings.decisions.push(Decision::new("cache-dropped", subject, why));
            }
        }
        Ok(())
    }

    fn stale(&self, tables: &Tables<'_>) -> Result<Stale> {
        let mut stale = Stale::new();
        for (name, merge) in
            tables.iter().filter(|it| !it.1.rows.is_empty() || it.1.streamed.source.is_some())
        {
            let rules = &merge.rules;
            let sources = self.matcher(name, &rules.layout, |rule| &rule.from);
            if sources.is_empty() {
                continue;
            }
            let mut found = BTreeMap::<RuleId, BTreeSet<i64>>::new();
            let mut note = |versions: [&[Row]; 2]| {
                let is_news =
                    |hit: &Hit<'_>| hit.rule.per.is_some() || !found.contains_key(&hit.id);
                for (rule, id) in rules.outdated_by(&sources, versions, is_news) {
                    found.entry(rule).or_default().extend(id);
                }
            };
            merge.rows.values().for_each(|own| note([&own.target, &own.result]));
            if let Some(streamed) = &merge.streamed.source {
                streamed.each(|row| {
                    note([row.before.as_slice(), row.after.as_slice()]);
                    Ok(())
                })?;
            }
            for (rule, ids) in found {
                stale.entry((rule, self.prefix_of(name).into())).or_default().extend(ids);
            }
        }
        Ok(stale)
    }
}

impl TableRules<'_> {
    /// The `wanted` rules whose data a change puts out of date, each with the ID of the thing that
    /// changed if it has `per`. `sources` matches what those rules' data comes from.
    pub(super) fn outdated_by(
        &self,
        sources: &Matcher,
        [old, new]: [&[Row]; 2],
        wanted: impl Fn(&Hit<'_>) -> bool,
    ) -> Vec<(RuleId, Option<i64>)> {
        let Some(row) = new.first().or(old.first()).filter(|_| old != new) else {
            return Vec::new();
        };
        let is_changed = |hit: &Hit<'_>| match (new, old, hit.position) {
            ([new], [old], Some(at)) => new.cells[at] != old.cells[at],
            // A column is a source where it is edited, and not where its row comes or goes.
            _ => hit.sort != Sort::Column,
        };
        let hits = Vec::from_iter(self.hits_in(sources, row, |hit| wanted(hit) && is_changed(hit)));
        // Bookkeeping is the source of nothing.
        if hits.is_empty() || self.treatment(row) == Treatment::Soft {
            return Vec::new();
        }
        let id = match self.kind() {
            Some(kind) => self.layout.integer(row, kind.id_column()),
            None => self.identity(row)[0].as_integer(),
        };
        hits.iter().map(|hit| (hit.id, id.filter(|_| hit.rule.per.is_some()))).collect()
    }

    /// The rule's data in this table of the merged state.
    fn derived_rows(
        &self,
        edits: &Edits<'_>,
        id: RuleId,
        rule: &Rule,
        things: &BTreeSet<i64>,
    ) -> Result<Vec<Row>> {
        let (mut tests, mut names) = (Vec::new(), Vec::new());
        for hit in self.possible_hits().filter(|hit| hit.id == id) {
            let Some(&key) = self.naming.last().filter(|_| hit.sort != Sort::Table) else {
                tests.push("1".into());
                continue;
            };
            let key = quote(&self.layout.columns[key].name);
            for pattern in rule.named(hit.sort) {
                // `LIKE` finds too much, which is sorted out below.
                tests.push(format!("{key} {} ?", if pattern.contains('*') { "LIKE" } else { "=" }));
                names.push(Value::text(pattern.replace('*', "%")));
            }
        }
        let condition = match &rule.per {
            _ if tests.is_empty() => return Ok(Vec::new()),
            Some(column) if self.layout.position(column).is_some() => {
                let ids: Vec<_> = things.iter().map(i64::to_string).collect();
                format!("({}) AND {} IN ({})", tests.join(" OR "), quote(column), ids.join(","))
            }
            _ => tests.join(" OR "),
        };
        let reader = Reader::new(edits.merged, &self.name, &self.layout)?;
        let mut rows = reader.matching(&condition, &names)?;
        rows.retain(|row| self.hits_in(&self.matcher, row, |hit| hit.id == id).next().is_some());
        Ok(rows)
    }
}
