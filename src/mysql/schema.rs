//! Changes to definitions. No transaction can hold them, so they go around the one that has the rows.
//!
//! What only adds comes before the commit, and what takes away comes after it. Both follow from a
//! run's two snapshots and from what the server has by now, so recovery can do either again.

use std::collections::HashSet;

use super::catalog;
use super::cells::{Twin, altered_meanwhile, inexact};
use super::ddl::{Ddl, unsafe_change};
use super::definition::{Column, Definition, Definitions, Index};
use super::driver::{self, is_mirrored};
use super::mirror::digest;
use super::session::{Session, quote};
use crate::sqlite::diff::Reader;
use crate::sqlite::{Database, Value};
use crate::{Code, Result};

/// The server cannot make the change beside the site's writes.
const NOT_IN_PLACE: [u16; 2] = [1845, 1846];
/// A table up to this size is copied so fast that its writers may wait for it.
const SMALL_TABLE: i64 = 5000;
/// Where a table waits between losing its name and being dropped.
const ASIDE: &str = "_forkpress_dropped_";

enum Change<'a> {
    Create,
    Drop,
    AddColumn(&'a Column),
    DropColumn(&'a Column),
    Modify([&'a Column; 2]),
    /// With the one of that name that it replaces.
    AddIndex(Option<&'a Index>, &'a Index),
    DropIndex(&'a Index),
}

/// The way from one state of the mirror to another.
pub struct Migration<'a> {
    states: [&'a Database; 2],
    pub described: [Definitions; 2],
}

impl<'a> Migration<'a> {
    pub fn new(states: [&'a Database; 2]) -> Result<Self> {
        let [old, new] = states.map(|state| {
            let mut described = catalog::of_mirror(&state.connection)?;
            described.retain(|name, _| state.schema.table(name).is_some());
            Ok::<_, crate::Error>(described)
        });
        Ok(Self { states, described: [old?, new?] })
    }

    /// Each with its table: as it will be, or as it was if it goes.
    fn changes(&self) -> Vec<(&Definition, Change<'_>)> {
        let ([from, to], mut changes) = (&self.described, Vec::new());
        for (name, new) in to {
            let Some(old) = from.get(name) else {
                changes.push((new, Change::Create));
                continue;
            };
            for column in &new.columns {
                changes.extend(match old.column(&column.name) {
                    None => Some((new, Change::AddColumn(column))),
                    Some(was) => {
                        (!was.is_like(column)).then_some((new, Change::Modify([was, column])))
                    }
                });
            }
            for (was, index) in new.indexes.iter().map(|it| (old.index(&it.name), it)) {
                changes.extend(
                    (!was.is_some_and(|it| it.is_like(index)))
                        .then_some((new, Change::AddIndex(was, index))),
                );
            }
            let indexes = old
                .indexes
                .iter()
                .filter(|it| new.index(&it.name).is_none())
                .map(Change::DropIndex);
            let columns = old
                .columns
                .iter()
                .filter(|it| new.column(&it.name).is_none())
                .map(Change::DropColumn);
            changes.extend(indexes.chain(columns).map(|change| (new, change)));
        }
        changes
            .extend(from.iter().filter(|it| !to.contains_key(it.0)).map(|it| (it.1, Change::Drop)));
        changes
    }

    pub fn is_empty(&self) -> bool {
        self.changes().is_empty()
    }

    /// The tables that it makes or alters, in lower case.
    pub fn tables(&self) -> HashSet<String> {
        self.changes().iter().map(|it| it.0.name.to_ascii_lowercase()).collect()
    }

    /// Whether any of it comes before the commit.
    pub fn adds(&self) -> bool {
        use Change::*;
        self.changes()
            .iter()
            .any(|it| matches!(it.1, Create | AddColumn(_) | Modify(_) | AddIndex(..)))
    }

    /// Fails unless all of it can be done, and undone. When `going_back`, a column may stay wider.
    pub fn check(
        &self,
        session: &Session,
        ddl: &Ddl<'_>,
        now: &Definitions,
        going_back: bool,
    ) -> Result<()> {
        self.check_described()?;
        let changes = self.changes();
        for (name, new) in &self.described[1] {
            let old = self.described[0].get(name).unwrap_or(new);
            if old.name != new.name || !old.has_foreign_keys_like(new) || old.checks != new.checks {
                return Err(unsafe_change(format_args!(
                    "the name, a foreign key or a CHECK of {name} changes"
                )));
            }
        }
        for (table, change) in &changes {
            let (name, own) = (&table.name, now.get(&table.name.to_ascii_lowercase()));
            let refuse = |what: String| Err(unsafe_change(what));
            let is_lossy = |column: &Column| {
                let Some(column) = own.and_then(|it| it.column(&column.name)) else {
                    return Ok(false);
                };
                let ask = |it| {
                    session
                        .number(&format!("SELECT 1 FROM {} WHERE {it} LIMIT 1", quote(name)), &[])
                };
                Ok::<_, crate::Error>(
                    column.has_expression
                        || inexact(column, session).map(ask).transpose()?.flatten().is_some(),
                )
            };
            match change {
                Change::Create => drop(ddl.table(table, 0)?),
                Change::AddColumn(column)
                    if changes
                        .iter()
                        .any(|it| it.0 == *table && matches!(it.1, Change::DropColumn(_))) =>
                {
                    refuse(format!(
                        "{name} loses a column and gains {}, as in a rename",
                        column.name
                    ))?
                }
                Change::AddColumn(column) | Change::DropColumn(column) if column.is_counter => {
                    refuse(format!("the key of {name} changes"))?
                }
                Change::AddColumn(column) => drop(ddl.column(column)?),
                Change::Modify([old, new])
                    if old.name != new.name || !going_back && !new.holds_all_of(old) =>
                {
                    refuse(format!(
                        "{name}.{} becomes narrower, or another kind of column",
                        old.name
                    ))?
                }
                Change::Modify([old, new]) => match own.and_then(|it| it.column(&old.name)) {
                    Some(own) if own.has_expression => drop(ddl.column(own)?),
                    _ => drop(ddl.column(new)?),
                },
                Change::AddIndex(Some(index), _)
                | Change::AddIndex(_, index)
                | Change::DropIndex(index)
                    if index.is_unique =>
                {
                    refuse(format!("the unique key {} of {name} changes", index.name))?
                }
                Change::DropColumn(column) if is_lossy(column)? => refuse(format!(
                    "{name}.{} is dropped, and an undo could not bring it back exactly",
                    column.name
                ))?,
                Change::Drop => {
                    let mut is_rich = own.is_some_and(|it| {
                        it.is_partitioned
                            || it.has_triggers
                            || it.checks.iter().any(|check| it.column(check).is_none())
                    });
                    for column in table.columns.iter().filter(|_| !going_back) {
                        is_rich |= is_lossy(column)?;
                    }
                    if is_rich {
                        refuse(format!(
                            "{name} is dropped, and an undo could not bring it back exactly"
                        ))?;
                    }
                }
                _ => {}
            }
        }
        Ok(())
    }

    /// Only what went through the driver has a definition for MySQL.
    fn check_described(&self) -> Result<()> {
        let ([before, after], described) = (self.states, &self.described);
        let refuse = |name: &str| {
            Err(unsafe_change(format_args!(
                "{name} was made or altered in SQLite itself, not through WordPress"
            )))
        };
        for (name, table) in after.schema.tables.iter().filter(|it| is_mirrored(it.0)) {
            let Some(definition) = described[1].get(name) else { return refuse(name) };
            let has = |column: &crate::sqlite::Column| definition.column(&column.name).is_some();
            if table.columns.len() != definition.columns.len() || !table.columns.iter().all(has) {
                return refuse(name);
            }
        }
        let objects = after.schema.objects.values().filter(|it| is_mirrored(&it.table));
        for object in objects.filter(|it| !before.schema.objects.contains_key(&it.key())) {
            let own = described[1].get(&object.table).map(driver::objects).unwrap_or_default();
            if !own.iter().any(|(name, _)| name.eq_ignore_ascii_case(&object.name)) {
                return refuse(&object.name);
            }
        }
        Ok(())
    }

    /// All that comes before the commit. `now` are the server's tables.
    pub fn add(&self, session: &Session, ddl: &Ddl<'_>, now: &Definitions) -> Result<()> {
        let counters = self.states[1].counters()?;
        for (table, change) in self.changes() {
            let name = table.name.to_ascii_lowercase();
            match (change, now.get(&name)) {
                (Change::Create, None) => {
                    session.execute(
                        &ddl.table(table, counters.get(&name).map_or(0, |it| *it))?,
                        Vec::new(),
                    )?;
                }
                // An earlier try got this far, and then met a lock.
                (Change::Create, Some(own)) if own.is_like(table) => {}
                (Change::AddColumn(column), Some(own))
                    if own.column(&column.name).is_some_and(|it| it.is_like(column)) => {}
                (Change::Create, _) | (_, None) => return Err(altered_meanwhile(&table.name)),
                (Change::AddColumn(column), _) => {
                    alter(session, table, &format!("ADD COLUMN {}", ddl.column(column)?))?
                }
                (change, Some(own)) => drop(replace(session, ddl, own, &change)?),
            }
        }
        Ok(())
    }

    /// All that comes after it. Nothing goes that holds a value which neither state has. Returns warnings.
    pub fn take_away(
        &self,
        session: &Session,
        ddl: &Ddl<'_>,
        now: &Definitions,
    ) -> Result<Vec<String>> {
        let mut warnings = Vec::new();
        for (table, change) in self.changes() {
            let (name, own) = (&table.name, now.get(&table.name.to_ascii_lowercase()));
            match (change, own) {
                (Change::Drop, _) => warnings.extend(self.drop_table(session, table, own)?),
                (Change::DropIndex(index), Some(own)) if own.index(&index.name).is_some() => {
                    alter(session, table, &format!("DROP INDEX {}", quote(&index.name)))?
                }
                (Change::DropColumn(column), Some(own)) if own.column(&column.name).is_some() => {
                    match self.has_unknown_values(session, own, &quote(name), Some(column))? {
                        true => warnings.push(format!(
                            "{name}.{} was not dropped, since the site has just written to it",
                            column.name
                        )),
                        false => {
                            alter(session, table, &format!("DROP COLUMN {}", quote(&column.name)))?
                        }
                    }
                }
                (change @ (Change::Modify(_) | Change::AddIndex(Some(_), _)), Some(own)) => {
                    warnings.extend(replace(session, ddl, own, &change)?)
                }
                _ => {}
            }
        }
        Ok(warnings)
    }

    /// It loses its name first, so that no write comes between the last look and the drop.
    fn drop_table(
        &self,
        session: &Session,
        table: &Definition,
        own: Option<&Definition>,
    ) -> Result<Option<String>> {
        let (name, aside) = (
            quote(&table.name),
            format!("{ASIDE}{:016x}", digest(&[Value::text(&table.name)]) as u64),
        );
        let warning =
            format!("{} was not dropped, since the site has just written to it", table.name);
        if let Some(own) = own {
            if self.has_unknown_values(session, own, &name, None)? {
                return Ok(Some(warning));
            }
            session.run(&format!("RENAME TABLE {name} TO {aside}"))?;
        } else if session.attempt(&format!("SELECT 1 FROM {aside} LIMIT 0"), Vec::new())?.is_err() {
            return Ok(None);
        }
        if self.has_unknown_values(session, own.unwrap_or(table), &aside, None)? {
            return session.run(&format!("RENAME TABLE {aside} TO {name}")).map(|()| Some(warning));
        }
        session.run(&format!("DROP TABLE {aside}")).map(|()| None)
    }

    /// Whether the table that is now called `name` has a row that the old state lacks, or a value in `column`.
    fn has_unknown_values(
        &self,
        session: &Session,
        own: &Definition,
        name: &str,
        column: Option<&Column>,
    ) -> Result<bool> {
        let Some(table) = self.states[0].schema.table(&own.name) else { return Ok(true) };
        let twin = match Twin::new(own, table) {
            Err(error) if error.code == Code::StateRace => return Ok(true),
            twin => twin?,
        };
        let place = column.and_then(|it| twin.layout.position(&it.name));
        let places =
            place.map_or_else(|| twin.writable(), |it| [&twin.layout.key[..], &[it]].concat());
        let mut known = HashSet::new();
        Reader::new(self.states[0], &table.name, &twin.layout)?.each(|row| {
            known.insert(digest(&Vec::from_iter(places.iter().map(|at| row.cells[*at].clone()))));
            Ok(())
        })?;
        let default =
            place.map(|at| twin.layout.defaults().map(|it| it[at].bytes())).transpose()?;
        // These are what the server fills in when nobody names the column.
        let is_blank = |cell: &Value| {
            let text = cell.bytes();
            column.is_some_and(|it| {
                it.defaults_to_now()
                    || it.default.is_none() && text.iter().all(|it| b"0-:. ".contains(it))
            }) || default.as_ref() == Some(&text)
        };
        let select = format!("SELECT {} FROM {name}", twin.selection("", &places));
        session.stream(&select, twin.decoder(&places), |rows| {
            Ok(rows
                .filter(|row| !row.last().is_some_and(is_blank))
                .any(|row| !known.contains(&digest(&row))))
        })
    }
}

/// Redefines a column or an index that the server has as `own`, unless that is done. Returns a warning.
fn replace(
    session: &Session,
    ddl: &Ddl<'_>,
    own: &Definition,
    change: &Change<'_>,
) -> Result<Option<String>> {
    let clause = match *change {
        Change::Modify([old, new]) => match own.column(&old.name).filter(|it| it.is_like(old)) {
            Some(now) if new.holds_all_of(now) => {
                let collation = now.collation.clone().filter(|_| new.collation.is_some());
                format!("MODIFY {}", ddl.column(&Column { collation, ..new.clone() })?)
            }
            Some(now) => {
                return Ok(Some(format!(
                    "{}.{} stays {}, since a narrower column could cut values",
                    own.name, now.name, now.full_type
                )));
            }
            None => return Ok(None),
        },
        Change::AddIndex(_, new) => match own.index(&new.name) {
            Some(now) if now.is_like(new) => return Ok(None),
            Some(now) => format!("DROP INDEX {}, ADD {}", quote(&now.name), Ddl::index(new)),
            None => format!("ADD {}", Ddl::index(new)),
        },
        _ => return Ok(None),
    };
    alter(session, own, &clause).map(|()| None)
}

fn alter(session: &Session, table: &Definition, clause: &str) -> Result<()> {
    let (name, none) = (quote(&table.name), Vec::new);
    let statement = format!("ALTER TABLE {name} {clause}");
    match session.attempt(&format!("{statement}, LOCK = NONE"), none())? {
        Err(error) if NOT_IN_PLACE.contains(&error.code) => {
            let beyond = format!("SELECT 1 FROM {name} LIMIT {SMALL_TABLE}, 1");
            match session.number(&beyond, &[])? {
                Some(_) => Err(unsafe_change(format_args!(
                    "`{statement}` would stop the site's writes to a large table"
                ))),
                None => session.execute(&statement, none()).map(drop),
            }
        }
        done => done
            .map(drop)
            .map_err(|error| session.explain(error.into()).about(format_args!("`{statement}`"))),
    }
}
