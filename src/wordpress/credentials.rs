//! The credentials that a merge would take from a site, and the test modes that it would switch on.

use bstr::{BString, ByteSlice};

use super::{TableRules, WordPress};
use crate::Result;
use crate::content::{Harm, Risk, Signs, is_credential_name, kinship, share_prefix};
use crate::merge::rules::Treatment;
use crate::plan::{Place, Step};
use crate::rules::Kind::Secret;
use crate::sqlite::diff::{Differ, RowDiff};
use crate::sqlite::sql::quote;
use crate::sqlite::{Database, Row, Table, Value};

#[derive(Clone)]
pub struct Endangered {
    table: Table,
    /// As the site has it, unless it lacks the option.
    own: Option<Row>,
    sample: Row,
    pub place: Place,
    pub subject: String,
    pub risk: Risk,
    /// The option's name.
    name: BString,
    /// The other changes to the same account, which are made or left out with this one.
    pub companions: Vec<Endangered>,
}

impl Endangered {
    /// What to call it in a conflict about `other`.
    pub fn name_beside(&self, other: &Self) -> String {
        match self.risk.keys() {
            keys if self.place == other.place => keys,
            keys if keys.is_empty() => self.name.to_string(),
            keys => format!("{}.{keys}", self.name),
        }
    }

    /// `None` unless they are in one array, or in options of one plugin. The nearest is greatest.
    fn nearness(&self, other: &Self) -> Option<(bool, bool, usize)> {
        let paths = [self, other].map(|it| it.risk.path.split_last().map(|(_, above)| above));
        let is_same = self.place == other.place;
        let is_beside = match paths {
            [Some(a), Some(b)] => is_same && (a.starts_with(b) || b.starts_with(a)),
            _ => self.table.name == other.table.name && share_prefix([&self.name, &other.name]),
        };
        let [a, b] = [self, other].map(|it| format!("{} {}", it.name, it.risk.keys()));
        let is_credential = self.risk.harm != Harm::SwitchesToTests;
        is_beside.then(|| (is_credential, is_same, kinship([a.as_bytes(), b.as_bytes()])))
    }
}

/// Gives each change that is no question by itself to the nearest ones that are.
fn gather(all: Vec<Endangered>) -> Vec<Endangered> {
    let (companions, mut asked): (Vec<_>, Vec<_>) =
        all.into_iter().partition(|it| it.risk.harm == Harm::Accompanies);
    for companion in companions {
        let best = asked.iter().filter_map(|it| it.nearness(&companion)).max();
        let nearest =
            asked.iter_mut().filter(|it| best.is_some() && it.nearness(&companion) == best);
        nearest.for_each(|it| it.companions.push(companion.clone()));
    }
    asked
}

impl TableRules<'_> {
    /// The parts of a cell that a rule's `keys` name, as they are encoded.
    pub(super) fn parts_named(
        &self,
        row: &Row,
        position: usize,
        wanted: impl Fn(crate::rules::Kind) -> bool,
    ) -> Vec<Vec<u8>> {
        let (mut parts, value) = (Vec::new(), row.cells[position].as_text().unwrap_or_default());
        let hits = self.hits(row, wanted).filter(|hit| hit.position == Some(position));
        for path in hits.flat_map(|hit| &hit.rule.keys) {
            path.rewrite(value, &mut |node| {
                parts.push(node.to_bytes());
                false
            });
        }
        parts
    }

    fn risks(&self, sample: &Row, [old, new]: [Option<&Row>; 2]) -> Vec<Risk> {
        let (name, Some(position)) = (self.value_name(sample), self.value_position()) else {
            return Vec::new();
        };
        let is_secret = |kind| kind == Secret;
        let rows = old.into_iter().chain(new);
        let named = Vec::from_iter(rows.flat_map(|row| self.parts_named(row, position, is_secret)));
        let is_whole =
            is_credential_name(name) || self.hits(sample, is_secret).any(|hit| hit.is_whole());
        let [old, new] = [old, new].map(|row| row.map(|row| self.value(row)));
        Signs::new(is_whole, &named).risks(name, old, new)
    }

    /// Whether the site has other options of the plugin that this one is named after.
    fn has_relatives(&self, database: &Database, row: &Row) -> Result<bool> {
        let Some(&position) = self.naming.last() else { return Ok(false) };
        let name = self.value_name(row);
        let start = &name[..name.find_byteset("_-").map_or(name.len(), |at| at + 1)];
        let (table, column) = (quote(&self.name), quote(&self.layout.columns[position].name));
        let select = format!("SELECT 1 FROM {table} WHERE instr({column}, ?) = 1 LIMIT 1");
        Ok(database.value(&select, &[Value::text(start)])?.is_some())
    }
}

impl WordPress<'_> {
    /// What the target would lose by becoming `result`.
    pub fn endangered(&self, result: &Database) -> Result<Vec<Endangered>> {
        let (target, mut found) = (&self.sides.target, Vec::new());
        let differ = Differ::new(target, result);
        for (name, _) in self.known.iter().filter(|(_, known)| known.kind.holds_options()) {
            let Some(table) = target.schema.table(name).and(result.schema.table(name)) else {
                continue;
            };
            let rules = self.rules(table, target);
            let RowDiff { removed, added } = differ.rows(name, &rules.layout)?;
            let mut options = std::collections::BTreeMap::<_, [Option<&Row>; 2]>::new();
            for (at, rows) in [&removed, &added].into_iter().enumerate() {
                for row in rows.iter().filter(|row| rules.treatment(row) == Treatment::Merge) {
                    options.entry(rules.identity(row)).or_default()[at] = Some(row);
                }
            }
            for (identity, [old, new]) in options {
                let Some(sample) = old.or(new) else { continue };
                for risk in rules.risks(sample, [old, new]) {
                    // A plugin that is new to the site has no live mode to be switched from.
                    let is_switch = risk.harm == Harm::SwitchesToTests;
                    if is_switch && old.is_none() && !rules.has_relatives(target, sample)? {
                        continue;
                    }
                    found.push(Endangered {
                        table: table.clone(),
                        own: old.cloned(),
                        sample: sample.clone(),
                        place: Place::Row(name.clone(), identity.clone()),
                        subject: rules.describe(sample),
                        risk,
                        name: rules.value_name(sample).into(),
                        companions: Vec::new(),
                    });
                }
            }
        }
        Ok(gather(found))
    }

    /// The step after which `result` has the target's value there, and the rest as before.
    pub fn spare(&self, endangered: &Endangered, result: &Database) -> Result<Step> {
        let Endangered { table, own, sample, risk, .. } = endangered;
        let rules = self.rules(table, &self.sides.target);
        rules.restore_option(result, sample, own.as_ref(), |now| {
            risk.avert(rules.value(own.as_ref()?), now).map(BString::from)
        })
    }
}
