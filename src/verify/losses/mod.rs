//! The last check: a plan takes nothing from the target unasked.
//!
//! Whatever the target wrote since the base, and the result lacks, must have been merged into the
//! new value or be at an allowed place. The check works from the states alone, and cannot import
//! the planner. Only rows that the target wrote, in tables that the plan writes, are read.

#[cfg(test)]
mod controls;
mod rows;
mod words;

use std::collections::{BTreeMap, HashMap, HashSet};
use std::fmt::Display;

use crate::plan::{Place, Step, TableChange};
use crate::sqlite::diff::Differ;
use crate::sqlite::{Database, Table};
use crate::tree::{Entry, FileChange, TreeId, Trees};
use crate::{Code, Error, Result};

/// The columns by which a table's rows are known, if not by its primary key.
#[derive(Default)]
pub struct Naming {
    pub columns: Vec<usize>,
    pub ignores_case: bool,
}

pub struct Losses<'a> {
    /// What settled conflicts listed, and what named rules gave up.
    pub allowed: HashSet<&'a Place>,
    pub naming: &'a dyn Fn(&Table) -> Naming,
}

fn unasked(what: impl Display) -> Error {
    let message = format!(
        "the merge would take the target's work on {what} without asking; nothing was written"
    );
    Error::failed(Code::UnaskedLoss, message)
        .hint("this is a fault in forkpress: please report it. Meanwhile, make both sides agree there by hand")
}

/// Whether the target changed something, and the result has it otherwise.
fn is_overwritten<T: PartialEq>(base: T, target: T, result: T) -> bool {
    target != base && result != target
}

impl Losses<'_> {
    fn require(&self, place: &Place, what: impl Display) -> Result<()> {
        if self.allowed.contains(place) { Ok(()) } else { Err(unasked(what)) }
    }

    fn allows_table(&self, name: &str) -> bool {
        self.allowed.contains(&Place::Table(name.into()))
    }

    /// `written` compares the base with the target, and `steps` lead from there to `result`.
    #[tracing::instrument(level = "debug", name = "losses", skip_all)]
    pub fn check_database(
        &self,
        written: &Differ<'_>,
        source: &Database,
        result: &Database,
        steps: &[Step],
    ) -> Result<()> {
        let (base, target) = (written.old, written.new);
        if is_overwritten(base.user_version()?, target.user_version()?, result.user_version()?) {
            self.require(&Place::UserVersion, "PRAGMA user_version")?;
        }
        for (key, object) in base.schema.objects.iter().chain(&target.schema.objects) {
            let [old, ours, new] = [base, target, result].map(|it| it.schema.objects.get(key));
            if is_overwritten(old, ours, new) && !self.allows_table(&object.table) {
                let what = format!("{} {}", key.0.keyword(), object.name);
                self.require(&Place::Object(key.0, key.1.clone()), what)?;
            }
        }
        let mut planned = BTreeMap::<_, Vec<&TableChange>>::new();
        for change in steps.iter().flat_map(|step| &step.tables) {
            planned.entry(change.table.name.to_ascii_lowercase()).or_default().push(change);
        }
        for (name, changes) in planned {
            let owner = changes[0].table.shadow_of.as_deref();
            if !self.allows_table(&name) && !owner.is_some_and(|owner| self.allows_table(owner)) {
                self.check_definition(
                    &name,
                    [base, target, result].map(|it| it.schema.table(&name)),
                )?;
                rows::check(self, &name, written, source, result, &changes)?;
            }
        }
        Ok(())
    }

    fn check_definition(
        &self,
        name: &str,
        versions @ [base, target, result]: [Option<&Table>; 3],
    ) -> Result<()> {
        if !is_overwritten(base, target, result) {
            return Ok(());
        }
        let (Some(ours), Some(new)) = (target, result) else {
            return Err(unasked(format_args!("table {name}")));
        };
        for column in base.into_iter().chain(target).flat_map(|table| table.columns.iter()) {
            let [old, ours, new] =
                versions.map(|table| Some(&table?.column(&column.name)?.definition));
            if is_overwritten(old, ours, new) {
                let place = Place::Column(name.into(), column.name.to_ascii_lowercase());
                self.require(&place, format_args!("column {} of {name}", column.name))?;
            }
        }
        let mut constraints = base.into_iter().chain(target).flat_map(|table| &table.constraints);
        let loses_constraint = constraints.any(|clause| {
            let [old, ours, new] =
                versions.map(|table| table.is_some_and(|it| it.constraints.contains(clause)));
            is_overwritten(old, ours, new)
        });
        if loses_constraint
            || is_overwritten(base.map(|it| &it.options), Some(&ours.options), Some(&new.options))
        {
            self.require(
                &Place::Definition(name.into()),
                format_args!("the definition of {name}"),
            )?;
        }
        Ok(())
    }

    pub fn check_files(
        &self,
        trees: &Trees,
        [base, source, target, result]: [TreeId; 4],
    ) -> Result<()> {
        let planned = trees.diff(Some(target), Some(result))?;
        if planned.is_empty() {
            return Ok(());
        }
        let written = trees.diff(Some(base), Some(target))?;
        let old: HashMap<_, _> =
            written.iter().map(|change| (&change.path, &change.before)).collect();
        for FileChange { path, before: ours, after: new } in &planned {
            let Some(&old) = old.get(path) else { continue };
            let is_kept = match (ours, new) {
                _ if self.allowed.contains(&Place::Path(path.clone())) => true,
                // A folder only holds files, and each of those is checked.
                (None, Some(Entry::Folder { .. })) | (Some(Entry::Folder { .. }), None) => true,
                (
                    Some(Entry::File { mode, content }),
                    Some(Entry::File { mode: new_mode, content: new_content }),
                ) => {
                    let old_mode = match old {
                        Some(Entry::File { mode, .. }) => Some(mode),
                        _ => None,
                    };
                    let old_content = old.as_ref().and_then(Entry::content);
                    let is_merged = || -> Result<bool> {
                        let read = |entry: &Option<Entry>| trees.read_file(entry.as_ref());
                        let (Some(ours), Some(merged)) = (read(ours)?, read(new)?) else {
                            return Ok(false);
                        };
                        let is_sources = || {
                            Ok(trees.entry(source, path)?.as_ref().and_then(Entry::content)
                                == Some(new_content))
                        };
                        words::has_edit(&read(old)?.unwrap_or_default(), &ours, &merged, is_sources)
                    };
                    !is_overwritten(old_mode, Some(mode), Some(new_mode))
                        && (!is_overwritten(old_content, Some(content), Some(new_content))
                            || is_merged()?)
                }
                _ => false,
            };
            if !is_kept {
                return Err(unasked(format_args!("file {path}")));
            }
        }
        Ok(())
    }
}
