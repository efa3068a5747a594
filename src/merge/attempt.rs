//! One try at a merge, under the rulings made so far.

use std::collections::BTreeMap;

use super::counters::Ids;
use super::objects::Objects;
use super::rulings::Rulings;
use super::tables::{self, TableMerge};
use super::wordpress::WordPress;
use super::{Mode, Request, State, files, keyless, virtual_tables};
use crate::Result;
use crate::plan::{Alias, Conflict, Decision, Place, Side, Step};
use crate::sqlite::diff::Differ;
use crate::sqlite::{Database, Table};
use crate::tree::{FileChange, Trees};

pub struct Attempt<'a> {
    pub mode: Mode,
    pub independent: bool,
    pub yielder: Side,
    pub base: &'a State,
    pub source: &'a State,
    pub target: &'a State,
    pub trees: &'a Trees,
    pub wordpress: &'a WordPress<'a>,
    pub rulings: &'a Rulings<'a>,
    names: [&'a str; 2],
    differs: [Differ<'a>; 2],
}

#[derive(Default)]
pub struct Findings {
    pub conflicts: Vec<Conflict>,
    /// What needs no person, but does need another try.
    pub aliases: Vec<Alias>,
    pub rulings: Vec<(Place, Side)>,
    /// The reasons for those rulings, which later tries will not find again.
    pub lasting_decisions: Vec<Decision>,
    pub decisions: Vec<Decision>,
}

pub struct Draft<'a> {
    /// By name in lower case: the tables that either side changed.
    pub tables: BTreeMap<String, TableMerge<'a>>,
    pub objects: Objects,
    /// Full-text indexes whose content both sides changed.
    pub stale_search: Vec<String>,
    pub files: Vec<FileChange>,
    pub findings: Findings,
    pub has_work: bool,
}

impl<'a> Attempt<'a> {
    pub fn new(
        request: &'a Request<'a>,
        wordpress: &'a WordPress<'a>,
        rulings: &'a Rulings<'a>,
        [base, source, target]: [&'a State; 3],
    ) -> Self {
        Self {
            mode: request.mode,
            independent: request.independent,
            yielder: request.yielder,
            base,
            source,
            target,
            trees: request.setting.trees,
            wordpress,
            rulings,
            names: request.names,
            differs: [source, target].map(|side| Differ::new(&base.database, &side.database)),
        }
    }

    pub fn name(&self, side: Side) -> &str {
        side.pick(self.names[0], self.names[1])
    }

    pub fn state(&self, side: Side) -> &'a State {
        side.pick(self.source, self.target)
    }

    /// The base, the source and the target.
    pub fn databases(&self) -> [&'a Database; 3] {
        [self.base, self.source, self.target].map(|state| &state.database)
    }

    pub fn sides(&self) -> [&'a Database; 2] {
        [&self.source.database, &self.target.database]
    }

    pub fn definitions(&self, table: &str) -> [Option<&'a Table>; 3] {
        self.databases().map(|database| database.schema.table(table))
    }

    /// Compares the base with one side.
    pub fn differ(&self, side: Side) -> &Differ<'a> {
        side.pick(&self.differs[0], &self.differs[1])
    }

    /// "deleted in promo, edited in main"
    pub fn contrast(&self, side: Side, what: &str, other: &str) -> String {
        format!("{what} in {}, {other} in {}", self.name(side), self.name(side.other()))
    }

    /// How the sides came to differ, given which of the three versions exist.
    pub fn disagreement(&self, present: [bool; 3]) -> String {
        match present {
            [_, false, _] => self.contrast(Side::Source, "deleted", "edited"),
            [_, _, false] => self.contrast(Side::Target, "deleted", "edited"),
            [false, ..] => format!("added differently in {} and {}", self.names[0], self.names[1]),
            _ => format!("changed differently in {} and {}", self.names[0], self.names[1]),
        }
    }

    pub fn draft(&'a self, ids: &mut Ids) -> Result<Draft<'a>> {
        let mut findings = Findings::default();
        let shadows = virtual_tables::merge(self, &mut findings)?;
        let mut tables = tables::shape(self, &shadows, &mut findings)?;
        let objects = Objects::merge(self, &tables, &mut findings)?;
        let mut has_work = objects.has_work || tables.values().any(|table| table.has_work);
        let mut files = Vec::new();
        // Rows mean little while it is not known what their tables look like.
        if findings.conflicts.is_empty() {
            let urls = self.wordpress.preview_urls(self, &tables)?;
            for table in tables.values_mut() {
                if !self.independent {
                    keyless::fold_edits(&table.rules, &mut table.diffs, &mut findings);
                }
                table.group(&urls);
            }
            self.wordpress.identify(self, &mut tables, &mut findings)?;
            for table in tables.values_mut() {
                table.merge(self, &urls, ids, &mut findings)?;
                has_work |= table.has_work;
            }
            let paths = files::merge(self, &urls, &mut findings)?;
            has_work |= paths.has_work(&self.trees.scope);
            self.wordpress.review(self, &mut tables, &paths, &mut findings)?;
            files = paths.changes();
        }
        self.wordpress.gather_sites(self, &mut findings)?;
        Ok(Draft { tables, objects, stale_search: shadows.stale, files, findings, has_work })
    }
}

impl Draft<'_> {
    /// Nothing calls for another try.
    pub fn is_final(&self) -> bool {
        let Findings { conflicts, aliases, rulings, .. } = &self.findings;
        conflicts.is_empty() && aliases.is_empty() && rulings.is_empty()
    }

    /// The step that takes the target to the merged state, with only the rows that change.
    pub fn differences(&self, attempt: &Attempt<'_>, ids: &mut Ids) -> Result<Step> {
        let mut step = Step {
            dropped_objects: self.objects.dropped.clone(),
            created_objects: self.objects.created.clone(),
            user_version: self.objects.user_version,
            ..Step::default()
        };
        for table in self.tables.values() {
            step.tables.extend(table.change(attempt, ids)?);
        }
        Ok(step)
    }
}
