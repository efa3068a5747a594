//! What is left of a row without people's details and keys, and how a state gets them back.

use std::collections::{BTreeMap, HashSet};

use bstr::ByteSlice;

use super::site::Kind;
use super::{TableRules, WordPress};
use crate::Result;
use crate::content::{
    PLACEHOLDER_HOST, REDACTED, SecretColumns, Signs, is_credential_name, is_labelled,
    is_one_address, is_trivial, put_back,
};
use crate::merge::rules::{Role, Treatment};
use crate::plan::{RowChange, Step, TableChange};
use crate::rules::Kind::{LiveOnly, Personal, Secret};
use crate::rules::Sort;
use crate::sqlite::diff::{Differ, Reader};
use crate::sqlite::sql::{placeholders, quote, quote_all};
use crate::sqlite::{Database, Row, Scratch, Table, Value, query_rows};

/// Every placeholder has one of these in it.
const MARKS: [&str; 2] = ["[redacted", PLACEHOLDER_HOST];

/// What is taken out.
#[derive(Clone, Copy)]
pub struct Hidden {
    /// Live-only data, and what rules call personal.
    pub people: bool,
    pub keys: bool,
}

impl Hidden {
    pub const ALL: Self = Self { people: true, keys: true };

    fn covers(self, kind: crate::rules::Kind) -> bool {
        self.people && matches!(kind, LiveOnly | Personal) || self.keys && kind == Secret
    }
}

pub struct Sieve<'a> {
    rules: TableRules<'a>,
    hidden: Hidden,
    /// The columns that may hold a credential, each with whether its own name says that it does.
    searched: Vec<(usize, bool)>,
    /// The columns that name the value beside them.
    labels: Vec<usize>,
}

pub fn is_transient(name: &[u8]) -> bool {
    name.starts_with(b"_transient_") || name.starts_with(b"_site_transient_")
}

impl Sieve<'_> {
    /// `None` if nothing is left. Sifting a row again changes nothing.
    pub fn sift(&self, row: &Row) -> Option<Row> {
        let (rules, mut left) = (&self.rules, row.clone());
        if self.hidden.people && is_transient(rules.value_name(row)) {
            return None;
        }
        let wanted = |kind| self.hidden.covers(kind);
        let (mut parts, mut with_addresses) = (BTreeMap::new(), Vec::new());
        for hit in rules.hits(row, wanted) {
            let at = hit.position?;
            let (text, is_live) = (row.cells[at].bytes(), hit.rule.kind == LiveOnly);
            // A shop needs its stock and its switches, and those are about nobody.
            let is_figure = hit.rule.first
                || is_trivial(&text)
                || hit.sort == Sort::Column && !text.iter().any(u8::is_ascii_alphabetic);
            match () {
                () if hit.rule.addresses && !text.contains(&b'@') => {}
                () if hit.rule.addresses && !is_one_address(&text) => {
                    with_addresses.push(at);
                    parts.insert(at, false);
                }
                () if !hit.rule.keys.is_empty() => _ = parts.insert(at, false),
                () if is_live && is_figure && hit.sort != Sort::UserMeta => {}
                () if text.is_empty() && !is_live => {}
                () if self.identifies(at) => return None,
                () if hit.is_whole() && (is_live || !is_address(&text)) => return None,
                () => left.cells[at] = self.placeholder(row, at),
            }
        }
        let has_secret_label = || {
            self.labels.iter().any(|at| row.cells[*at].as_text().is_some_and(is_credential_name))
        };
        for &(at, is_named) in &self.searched {
            let is_value = is_labelled(rules.layout.columns[at].name.as_bytes());
            parts.insert(at, is_named || is_value && has_secret_label());
        }
        for (at, is_credential) in parts {
            let (Value::Text(text) | Value::Blob(text)) = &row.cells[at] else { continue };
            if left.cells[at] != row.cells[at] {
                continue;
            }
            let named = rules.parts_named(row, at, wanted);
            let signs =
                Signs::new(is_credential, &named).with_addresses(with_addresses.contains(&at));
            match if self.hidden.keys { signs } else { signs.only_named() }.hide(text) {
                Some(new) if new == REDACTED.as_bytes() => {
                    left.cells[at] = self.placeholder(row, at)
                }
                Some(new) => left.cells[at] = like(&row.cells[at], new),
                None => {}
            }
        }
        Some(left)
    }

    fn identifies(&self, position: usize) -> bool {
        self.rules.layout.key.contains(&position) || self.rules.naming.contains(&position)
    }

    /// It differs from row to row, since the column may be unique.
    fn placeholder(&self, row: &Row, position: usize) -> Value {
        let cell = &row.cells[position];
        let (Value::Text(text) | Value::Blob(text)) = cell else { return cell.clone() };
        let id = match self.rules.key(row).as_deref() {
            Some([Value::Integer(id)]) => id.to_string(),
            key => blake3::hash(format!("{key:?}").as_bytes()).to_hex()[..8].into(),
        };
        match () {
            () if text.is_empty() => cell.clone(),
            () if is_address(text) => like(cell, format!("{id}{}", MARKS[1]).into()),
            () => like(cell, format!("{} {id}]", MARKS[0]).into()),
        }
    }

    /// `own`, with what sifting takes from `whole`.
    fn fill(&self, own: &Row, whole: &Row, left: &Row) -> Row {
        let cell = |((own, whole), left): ((&Value, &Value), &Value)| match whole == left {
            true => own.clone(),
            false => like(whole, put_back(&whole.bytes(), &left.bytes(), &own.bytes())),
        };
        let cells = own.cells.iter().zip(&*whole.cells).zip(&*left.cells).map(cell).collect();
        Row { rowid: own.rowid, cells }
    }

    /// Puts `rows`, which have one name, in the place of all that have it or collide with them.
    fn replace(&self, scratch: &Scratch, rows: &[Row]) -> Result<()> {
        let (rules, connection) = (&self.rules, &scratch.connection);
        let (table, (condition, values)) = (quote(&rules.name), rules.condition(&rows[0]));
        query_rows(connection, &format!("DELETE FROM {table} WHERE {condition}"), &values)?;
        let (names, marks) = (quote_all(rules.layout.names()), placeholders(rules.roles.len()));
        let insert = format!("INSERT OR REPLACE INTO {table} ({names}) VALUES ({marks})");
        for row in rows {
            let mut cells = row.cells.clone();
            // Another row may have taken its number, and must not make way for it.
            if let Some(at) = rules.roles.iter().position(|role| *role == Role::Surrogate) {
                let select = format!("SELECT 1 FROM {table} WHERE rowid = ?");
                if !query_rows(connection, &select, &cells[at..=at])?.is_empty() {
                    cells[at] = Value::Null;
                }
            }
            let written = query_rows(connection, &insert, &cells);
            // A changed table may refuse the row. No merge carries the absence of such a one.
            if rules.treatment(row) == Treatment::Merge {
                written?;
            }
        }
        Ok(())
    }
}

fn is_address(text: &[u8]) -> bool {
    text.contains(&b'@') && text.find_byteset(" :{$").is_none()
}

fn like(old: &Value, bytes: Vec<u8>) -> Value {
    if matches!(old, Value::Blob(_)) {
        Value::Blob(bytes.into())
    } else {
        Value::Text(bytes.into())
    }
}

impl<'a> WordPress<'a> {
    pub fn sieve(&'a self, table: &Table, hidden: Hidden) -> Sieve<'a> {
        let rules = self.rules(table, &self.sides.target);
        let names: Vec<_> = rules.layout.names().collect();
        let labels = SecretColumns::new("", &names).labels;
        let searched = names.iter().enumerate().filter_map(|(at, name)| {
            let is_named = is_credential_name(name.as_bytes());
            let is_searched = match rules.kind() {
                _ if labels.contains(&at) || rules.layout.key.contains(&at) => false,
                Some(Kind::Driver) => false,
                Some(_) => is_named || rules.value_position() == Some(at),
                None => table.shadow_of.is_none(),
            };
            (hidden.keys && is_searched).then_some((at, is_named))
        });
        let searched = searched.collect();
        Sieve { rules, hidden, searched, labels }
    }

    /// The step that takes people's details and keys out of the target.
    pub fn sift_all(&'a self) -> Result<Step> {
        let (database, mut step) = (&self.sides.target, Step::default());
        for (name, table) in &database.schema.tables {
            let sieve = self.sieve(table, Hidden::ALL);
            let rows = Reader::new(database, name, &sieve.rules.layout)?.all()?.into_iter();
            let changes = rows.map(|row| RowChange { after: sieve.sift(&row), before: Some(row) });
            let changes: Vec<_> = changes.filter(|it| it.before != it.after).collect();
            step.tables.extend((!changes.is_empty()).then(|| TableChange::edit(table, changes)));
        }
        Ok(step)
    }

    /// `other`, with the target's details and keys in place of whatever it has there. Also returns
    /// in how many rows that overrules a value of its own.
    pub fn lend_to(&'a self, other: &Database) -> Result<(Database, usize)> {
        let (donor, scratch, mut overruled) = (&self.sides.target, Scratch::of(other)?, 0);
        let mut step = Step { counters: other.counters()?, ..Step::default() };
        for (name, table) in &other.schema.tables {
            let sieve = self.sieve(table, Hidden::ALL);
            let (rules, mut edits, mut taken) = (&sieve.rules, Vec::new(), HashSet::new());
            let mut missing = BTreeMap::<_, Vec<Row>>::new();
            for row in Reader::new(donor, name, &rules.layout)?.all()? {
                match sieve.sift(&row) {
                    None => missing.entry(rules.identity(&row)).or_default().push(row),
                    Some(left) if left == row => {}
                    Some(left) => {
                        let like = if rules.key(&row).is_some() { &row } else { &left };
                        let mut own = rules.namesakes(other, like)?;
                        // Of several values under one name, each is filled once.
                        own.sort_by_key(|it| it.rowid != row.rowid);
                        let is_free = |it: &Row| taken.insert((it.rowid, rules.identity(it)));
                        let Some(own) = own.into_iter().find(is_free) else { continue };
                        let filled = sieve.fill(&own, &row, &left);
                        overruled +=
                            usize::from(filled != own && sieve.sift(&own).as_ref() != Some(&own));
                        edits.push(RowChange { before: Some(own), after: Some(filled) });
                    }
                }
            }
            for rows in missing.values() {
                let own = rules.namesakes(other, &rows[0])?;
                if rules.meaning(&own) != rules.meaning(rows) {
                    overruled +=
                        own.iter().filter(|it| rules.treatment(it) == Treatment::Merge).count();
                    sieve.replace(&scratch, rows)?;
                }
            }
            edits.retain(|it| it.before != it.after);
            step.tables.extend((!edits.is_empty()).then(|| TableChange::edit(table, edits)));
        }
        Ok((crate::merge::rehearse_exactly(&scratch.finish()?, &step)?, overruled))
    }

    /// A row in which the source has a placeholder, and the base has none.
    pub fn new_placeholder(&'a self) -> Result<Option<String>> {
        let (source, differ) = (&self.sides.source, Differ::new(&self.base, &self.sides.source));
        let has_mark = |row: &Row| {
            let mut texts = row.cells.iter().filter_map(Value::as_text);
            texts.any(|text| MARKS.iter().any(|mark| text.contains_str(mark)))
        };
        for (name, table) in &source.schema.tables {
            let rules = self.rules(table, source);
            for row in differ.rows(name, &rules.layout)?.added.iter().filter(|it| has_mark(it)) {
                let is_new = || {
                    Ok::<_, crate::Error>(!rules.namesakes(&self.base, row)?.iter().any(has_mark))
                };
                if rules.treatment(row) == Treatment::Merge && is_new()? {
                    return Ok(Some(rules.describe(row)));
                }
            }
        }
        Ok(None)
    }
}
