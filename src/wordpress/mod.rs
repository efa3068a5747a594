//! All that a merge knows about WordPress. The rules switch on where its tables are found,
//! under any prefix and for each site of a network; other tables get only the config's rules.

mod activation;
mod belongings;
mod cells;
mod companions;
mod derived;
mod describe;
mod driver;
mod duplicates;
mod footnotes;
mod id_types;
mod identity;
mod loops;
mod menus;
mod network;
mod plug;
mod references;
mod releases;
mod repeaters;
mod rules;
mod site;
mod spellings;
mod things;
mod trash;
mod treatment;
mod upload_links;
mod upload_names;
mod uploads;
mod urls;
mod uses;
mod widgets;

use std::cell::OnceCell;
use std::collections::{BTreeMap, BTreeSet};

use bstr::BString;

pub use activation::{Active, active_by_site, active_plugins, newly_active};
pub use belongings::Link;
pub use describe::{Part, Topic};
pub use id_types::id_ceilings;
pub use plug::Core;
pub use rules::TableRules;
pub use site::{Kind, Known, first_option, home_url, recognize};
pub use urls::is_text_upload;

use crate::Result;
use crate::merge::attempt::{Attempt, Findings};
use crate::merge::paths::Paths;
use crate::merge::rules::{Role, Treatment};
use crate::merge::table::Merging;
use crate::merge::{Mode, Setting, State};
use crate::plan::Sides;
use crate::project::config::Patterns;
use crate::sqlite::{Database, Value};
use upload_names::Uploads;

type TableMerge<'a> = Merging<TableRules<'a>>;
type Tables<'a> = BTreeMap<String, TableMerge<'a>>;

pub struct WordPress<'a> {
    pub setting: Setting<'a>,
    mode: Mode,
    /// By name in lower case.
    known: BTreeMap<String, Known>,
    base: Database,
    sides: Sides<Database>,
    own_hosts: OnceCell<BTreeSet<BString>>,
}

impl<'a> WordPress<'a> {
    pub fn detect(setting: Setting<'a>, mode: Mode, [base, source, target]: [&State; 3]) -> Self {
        let sides = Sides { source, target }.map(|state| state.database.clone());
        let base = base.database.clone();
        let mut found =
            Self { setting, mode, known: BTreeMap::new(), base, sides, own_hosts: OnceCell::new() };
        found.known = found.databases().flat_map(|it| site::recognize(&it.schema)).collect();
        found
    }

    /// Where to look up what a row belongs to. The base comes last, as it is the oldest.
    fn databases(&self) -> impl Iterator<Item = &Database> {
        self.sides.iter().chain([&self.base])
    }

    /// The tables of one kind, with their prefixes.
    fn tables_of(&self, kind: Kind) -> impl Iterator<Item = (&str, &Known)> {
        self.known
            .iter()
            .filter(move |(_, known)| known.kind == kind)
            .map(|(name, known)| (name.as_str(), known))
    }

    /// A table's name, and that name without each site prefix that it has.
    pub fn spellings<'n>(&self, table: &'n str) -> impl Iterator<Item = &'n str> {
        let bare = self
            .tables_of(Kind::Options)
            .filter_map(|(_, known)| table.strip_prefix(&known.prefix));
        std::iter::once(table).chain(bare)
    }

    fn is_core_table(&self, table: &str) -> bool {
        let is_plain = |name| matches!(name, "links" | "site" | "signups" | "registration_log");
        self.known.contains_key(table) || self.spellings(table).any(is_plain)
    }

    fn lists_table(&self, names: &Patterns, table: &str) -> bool {
        !names.0.is_empty() && self.spellings(table).any(|name| names.contains(name.as_bytes()))
    }

    pub fn is_volatile_table(&self, table: &str) -> bool {
        let config = self.setting.config;
        self.lists_table(&config.rules.volatile_tables, table)
            || self.lists_table(&config.environment.tables, table)
    }

    /// One value from the first state that has it. A state may well lack the table or the column.
    fn look_up(&self, sql: &str, id: i64) -> Option<Value> {
        self.databases().find_map(|database| database.value(sql, &[Value::Integer(id)]).ok()?)
    }

    fn taxonomy(&self, site: &Known, term: i64) -> Option<Value> {
        let select =
            format!("SELECT taxonomy FROM {} WHERE term_id = ?", site.quoted(Kind::TermTaxonomy));
        self.look_up(&select, term)
    }

    /// Before rows are merged: finds what both sides made that is one thing.
    fn identify(
        &self,
        attempt: &Attempt<'_>,
        tables: &mut Tables<'_>,
        findings: &mut Findings,
    ) -> Result<()> {
        if matches!(self.mode, Mode::Merge | Mode::Ancestors) {
            for (_, site) in self.tables_of(Kind::TermTaxonomy) {
                identity::unify_terms(attempt.yielder, site, tables, findings)?;
            }
            for (_, site) in self.tables_of(Kind::Posts) {
                identity::unify_posts(attempt, site, tables, findings)?;
            }
            for table in self.tables_of(Kind::Options).filter_map(|(name, _)| tables.get(name)) {
                widgets::renumber(attempt.yielder, table, findings);
            }
        }
        if self.mode == Mode::Merge {
            findings.renewed_files = Uploads::find(tables).reused();
        }
        if self.mode.merges_lists() {
            for (_, site) in self.tables_of(Kind::Posts) {
                self.set_menus_aside(attempt, site, tables, findings)?;
            }
            tables.values_mut().try_for_each(|table| repeaters::merge(attempt, table, findings))?;
        }
        Ok(())
    }

    /// After rows and files are merged: finds what the result would break, and words each
    /// conflict in terms of the thing that it is about.
    fn review(
        &self,
        attempt: &Attempt<'_>,
        tables: &mut Tables<'_>,
        paths: &Paths,
        findings: &mut Findings,
    ) -> Result<()> {
        if self.mode != Mode::Reset {
            duplicates::find(attempt, tables, findings)?;
            releases::find(attempt, tables, paths, findings)?;
            loops::find(attempt, tables, findings)?;
            activation::review(attempt, tables, paths, findings);
            companions::join(attempt, tables, findings);
            trash::review(attempt, tables, findings);
            things::review(self, attempt, tables, paths, findings)?;
        }
        if self.mode == Mode::Merge {
            Uploads::find(tables).rename_namesakes(attempt, paths, findings)?;
        }
        Ok(())
    }
}
