//! Gives changes their [marks](super::marks), and finds them by those again.

use std::collections::BTreeSet;

use super::application::{Installation, Setting};
use super::marks::{Mark, Meaning, Relation};
use super::rules::Columns;
use super::state::{Mode, State};
use crate::Result;
use crate::plan::Lookups;
use crate::sqlite::diff::{Differ, Pair, Spot};
use crate::sqlite::{Database, Row, Schema, Table, Value};

/// Gives the changes to one table their marks.
pub struct Marker<'a> {
    pub meaning: Box<dyn Meaning + 'a>,
    /// Its ends of foreign keys.
    links: Vec<Link>,
    /// The virtual table whose data it holds.
    shadow_of: Option<String>,
}

/// One end of a foreign key.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
struct Link {
    /// The table that it leads to, and the columns there.
    target: (String, Vec<String>),
    table: String,
    columns: Vec<String>,
    is_parent: bool,
}

fn links(database: &Database) -> Result<Vec<Link>> {
    let mut links = Vec::new();
    for (name, table) in &database.schema.tables {
        for key in Schema::foreign_keys(&database.connection, table)? {
            let Some(parent) = database.schema.table(&key.parent) else { continue };
            let own =
                if key.parent_columns.is_empty() { parent.key.clone() } else { key.parent_columns };
            let target = (
                key.parent.clone(),
                own.iter().map(|it| it.to_ascii_lowercase()).collect::<Vec<_>>(),
            );
            links.push(Link {
                target: target.clone(),
                table: name.clone(),
                columns: key.columns,
                is_parent: false,
            });
            links.push(Link { target, table: key.parent, columns: own, is_parent: true });
        }
    }
    Ok(links)
}

/// The tables at either end of a foreign key that only one of the databases has.
pub fn relinked(old: &Database, new: &Database) -> Result<Vec<String>> {
    let [old, new] = [links(old)?, links(new)?].map(BTreeSet::from_iter);
    let changed = old.symmetric_difference(&new);
    Ok(changed.flat_map(|link| [link.table.clone(), link.target.0.clone()]).collect())
}

/// What the way from `target` to `result` depends on, besides the rows that it changes.
pub fn lookups(setting: Setting<'_>, target: &State, result: &State) -> Result<Lookups> {
    let (old, new, mut lookups) = (&target.database, &result.database, Lookups::default());
    let (app, links) = (setting.installation(Mode::Merge, [target, result, target]), links(new)?);
    let differ = Differ::new(old, new);
    for (name, table) in &new.schema.tables {
        let (mut meaning, layout) = (None, table.layout());
        differ.each(name, &layout, &mut |change| {
            meaning.get_or_insert_with(|| app.meaning(table, new)).look_up(&change, &mut lookups);
            // A child needs its parent, and a parent that goes needs to have no other children.
            for link in links.iter().filter(|it| it.table == *name) {
                let [was, is] =
                    change.each_ref().map(|row| layout.cell(row.as_ref()?, &link.columns[0]));
                let value = if link.is_parent { was } else { is }.filter(|_| was != is);
                let ends = links
                    .iter()
                    .filter(|it| it.target == link.target && it.is_parent != link.is_parent);
                ends.for_each(|end| {
                    value
                        .iter()
                        .for_each(|it| lookups.add(&end.table, &end.columns[0], (*it).clone()))
                });
            }
            Ok(())
        })?;
    }
    Ok(lookups)
}

impl<'a> Marker<'a> {
    /// For all tables of a database, since that takes one look at its foreign keys.
    pub fn maker(
        app: &'a dyn Installation,
        database: &'a Database,
    ) -> Result<impl Fn(&Table) -> Self> {
        let links = links(database)?;
        Ok(move |table: &Table| {
            let own = links.iter().filter(|link| link.table.eq_ignore_ascii_case(&table.name));
            Self {
                meaning: app.meaning(table, database),
                links: own.cloned().collect(),
                shadow_of: table.shadow_of.clone(),
            }
        })
    }

    /// The mark of the rows that a merge would treat as one with this one.
    pub fn identity(&self, row: &Row) -> Mark {
        let columns = self.meaning.columns();
        Mark::row(Relation::Touches, &columns.name, &columns.identity(row))
    }

    /// Whether the table has a foreign key.
    pub fn is_child(&self) -> bool {
        self.links.iter().any(|link| !link.is_parent)
    }

    pub fn is_cache(&self, change: &Pair) -> bool {
        change.iter().flatten().all(|row| self.meaning.is_cache(row))
    }

    /// The marks of the row itself.
    pub fn keys(&self, change: &Pair) -> Vec<Mark> {
        let (Columns { name, layout, naming, .. }, mut marks) =
            (self.meaning.columns(), Vec::new());
        for row in change.iter().flatten() {
            marks.push(self.identity(row));
            let key = layout.key_of(&row.cells).filter(|_| !naming.is_empty());
            marks.extend(key.map(|key| Mark::row(Relation::Touches, name, &key)));
        }
        marks
    }

    pub fn marks(&self, change @ [before, after]: &Pair) -> Vec<Mark> {
        let (layout, mut marks) = (&self.meaning.columns().layout, self.keys(change));
        for Link { target, columns, is_parent, .. } in &self.links {
            // The two ends may store one value as different types.
            let spell = |value: &Value| value.bytes().to_ascii_lowercase();
            let [old, new] = [before, after].map(|row| {
                let row = row.as_ref()?;
                Some(Vec::from_iter(columns.iter().map(|it| layout.cell(row, it).map(spell))))
            });
            let (relation, values) = match is_parent {
                true => (Relation::Ends, old.filter(|old| Some(old) != new.as_ref())),
                false => (Relation::Uses, new),
            };
            marks.extend(values.map(|values| Mark::new(relation, (target, values))));
        }
        marks.extend(self.shadow_of.iter().map(|it| Mark::new(Relation::Reshapes, it)));
        self.meaning.mark(change, &mut marks);
        marks.sort_unstable();
        marks.dedup();
        marks
    }
}

/// Many changes, each found by its marks. It takes about 100 bytes for each.
#[derive(Default)]
pub struct Footprint {
    /// The number of each change's table, and where it is.
    pub changes: Vec<(u32, Spot)>,
    /// A mark, and the number of a change that has it.
    marks: Vec<(u64, Relation, u32)>,
}

impl Footprint {
    pub fn add(&mut self, table: u32, spot: Spot, marks: impl IntoIterator<Item = Mark>) {
        let number = self.changes.len() as u32;
        self.changes.push((table, spot));
        self.marks.extend(marks.into_iter().map(|mark| (mark.hash, mark.relation, number)));
    }

    /// Must follow the last [`Self::add`].
    pub fn sort(&mut self) {
        self.marks.sort_unstable();
    }

    /// Each of them once.
    pub fn marks(&self) -> impl Iterator<Item = Mark> {
        let alike = self.marks.chunk_by(|a, b| (a.0, a.1) == (b.0, b.1));
        alike.map(|it| Mark { hash: it[0].0, relation: it[0].1 })
    }

    pub fn meets(&self, mark: &Mark) -> bool {
        self.met_by(*mark).next().is_some()
    }

    /// The numbers of the changes that `mark` meets.
    pub fn met_by(&self, mark: Mark) -> impl Iterator<Item = usize> {
        let Mark { hash, relation } = mark.counterpart();
        let start = self.marks.partition_point(|it| (it.0, it.1) < (hash, relation));
        let found =
            self.marks[start..].iter().take_while(move |it| (it.0, it.1) == (hash, relation));
        let is_one_enough = matches!(relation, Relation::Counts | Relation::Outdates);
        found.take(if is_one_enough { 1 } else { usize::MAX }).map(|it| it.2 as usize)
    }
}
