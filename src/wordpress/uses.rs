//! A row uses a thing by its ID, or an attachment by the address of one of its files. If the thing
//! goes, a use that is only a part of a text or a list is taken out, and the rest of the value stays.

use std::collections::HashMap;

use bstr::{BString, ByteSlice};

use super::references::Bond;
use super::site::thing;
use super::upload_names::Uploads;
use super::{TableMerge, TableRules, Tables};
use crate::content::{self, Remainder, json, php};
use crate::merge::attempt::Findings;
use crate::merge::versions::Versions;
use crate::plan::{Effect, Listed, Place, Side, Sides, Verb, Work};
use crate::sqlite::{Row, Value};

/// Stands in for the ID while it is taken out, so that no equal number is mistaken for it.
const MARK: i64 = 8_310_472_956_118_463;
/// A conflict quotes this many characters of the text that would go.
const QUOTED: usize = 200;

#[derive(Clone)]
pub struct Use {
    pub table: String,
    pub identity: Vec<Value>,
    /// The column that holds it.
    pub position: usize,
    pub used: Place,
    pub bond: Bond,
    /// What a choice must settle to take it back: the row, the cell, or this use alone.
    pub place: Place,
    /// `place` is this use alone.
    pub is_inside: bool,
}

impl Use {
    pub fn row(&self) -> Place {
        Place::Row(self.table.clone(), self.identity.clone())
    }

    fn cell(&self, rules: &TableRules<'_>) -> Place {
        let column = rules.layout.columns[self.position].name.to_ascii_lowercase();
        Place::Cell(self.table.clone(), self.identity.clone(), column)
    }
}

pub struct Usage {
    /// For each side, the files of the attachments that only the other side deleted.
    endangered: Sides<HashMap<BString, Place>>,
}

impl Usage {
    pub fn new(tables: &Tables<'_>) -> Self {
        Self { endangered: Uploads::kept_by_one_side(tables) }
    }

    pub fn endangered(&self, keeper: Side) -> &HashMap<BString, Place> {
        &self.endangered[keeper]
    }

    /// The uses in `row`, which is a version of `own`. An address counts only where a side has newly
    /// written it: on the side that deleted the attachment, it means whatever has the name now.
    pub fn in_row(
        &self,
        merge: &TableMerge<'_>,
        (identity, own): (&[Value], &Versions),
        row: &Row,
    ) -> Vec<Use> {
        let rules = &merge.rules;
        let by_id = rules.references(row).into_iter();
        let mut found: Vec<_> =
            by_id.map(|(table, id, bond, at)| (thing(&table, id), bond, at)).collect();
        for side in Side::BOTH.into_iter().filter(|side| !self.endangered[*side].is_empty()) {
            let named =
                |rows: &[Row]| Vec::from_iter(rows.iter().flat_map(|it| rules.addresses(it)));
            for address in rules.addresses(row) {
                if let Some(attachment) = self.endangered[side].get(&address.1)
                    && named(own.side(side)).contains(&address)
                    && !named(&own.base).contains(&address)
                {
                    found.push((attachment.clone(), Bond::Needs, address.0));
                }
            }
        }
        let is_shared = [&own.base, &own.source, &own.target].iter().all(|rows| rows.len() == 1);
        let to_use = |(used, bond, position): (Place, Bond, usize)| {
            let is_inside = row.cells[position].as_integer().is_none();
            let column = rules.layout.columns[position].name.to_ascii_lowercase();
            let (table, identity) = (rules.name.clone(), identity.to_vec());
            let cell = |column| Place::Cell(table.clone(), identity.clone(), column);
            let place = match used.thing() {
                Some(name) if is_inside => cell(format!("{column} uses {name:?}")),
                _ if is_shared => cell(column),
                _ => merge.place(&identity),
            };
            Use { table, identity, position, used, bond, place, is_inside }
        };
        found.into_iter().map(to_use).collect()
    }

    fn remainder(&self, rules: &TableRules<'_>, row: &Row, inside: &Use) -> Option<Remainder> {
        let marked = rules.rewritten(row, &mut |it| {
            (it.position == inside.position && thing(it.table, it.id) == inside.used)
                .then_some(MARK)
        });
        let marked = marked.iter().rfind(|(at, _)| *at == inside.position);
        let remainder = match marked {
            Some((_, value)) => content::without_id(value.as_text()?, MARK)?,
            None => Remainder {
                value: row.cells[inside.position].as_text()?.into(),
                lost_words: BString::default(),
            },
        };
        let is_its_file =
            |file: &BString| self.endangered.iter().any(|it| it.get(file) == Some(&inside.used));
        let is_gone = |url: &[u8]| rules.wordpress.uploads_in(url).iter().any(is_its_file);
        Some(Remainder { value: content::without_address(&remainder.value, &is_gone), ..remainder })
    }

    /// What it comes to if `deleter` is chosen, and the thing, called `name`, goes.
    pub fn listed(
        &self,
        tables: &Tables<'_>,
        inside: &Use,
        name: &str,
        deleter: Side,
    ) -> Option<Listed> {
        let merge = tables.get(&inside.table)?;
        let (rules, rows) = (&merge.rules, merge.rows.get(&inside.identity)?.side(deleter.other()));
        let (row, Remainder { lost_words, .. }) = rows.iter().find_map(|row| {
            let remainder = self.remainder(rules, row, inside)?;
            (row.cells[inside.position].as_text()? != remainder.value).then_some((row, remainder))
        })?;
        let mut subject = format!("the use of {name} in ");
        if rules.value_position() != Some(inside.position) {
            subject += &format!("{} of ", rules.layout.columns[inside.position].name);
        }
        subject += &rules.describe(row);
        if !lost_words.is_empty() {
            subject += &format!(", with its text \"{:.QUOTED$}\"", lost_words.to_str_lossy());
        }
        let effect = Effect {
            loses: (deleter == Side::Source).then_some(Work::Made),
            ..Effect::new(deleter.pick(Verb::Remove, Verb::LeaveOut), subject)
        };
        Some(Listed { place: inside.cell(rules), effect, is_part: lost_words.is_empty() })
    }

    /// Takes the use out of the result. A new option or meta that held nothing else goes too.
    pub fn take_back(&self, tables: &mut Tables<'_>, inside: &Use, findings: &mut Findings) {
        let Some(TableMerge { rules, rows, .. }) = tables.get_mut(&inside.table) else { return };
        let Some(own) = rows.get_mut(&inside.identity) else { return };
        let may_go = own.base.is_empty() && rules.value_position() == Some(inside.position);
        own.result.retain_mut(|row| {
            let Some(Remainder { value, .. }) = self.remainder(rules, row, inside) else {
                return true;
            };
            let node = php::parse(&value).or_else(|| json::parse(&value));
            let is_empty =
                node.is_some_and(|it| it.as_collection().is_some_and(|it| it.is_empty()));
            let new = Value::text(value);
            let goes = may_go && is_empty && new != row.cells[inside.position];
            if goes {
                findings.waive("held-only-the-use", inside.row());
            }
            row.cells[inside.position] = new;
            !goes
        });
    }
}
