//! All that a merge knows about WordPress. The rules switch on where its tables are found,
//! under any prefix and for each site of a network; what plugins store is said by packs.

mod activation;
mod apart;
mod belongings;
mod cells;
mod companions;
mod credentials;
mod derived;
mod describe;
mod driver;
mod duplicates;
mod edits;
mod encoded;
mod footnotes;
mod id_types;
mod identity;
mod lookups;
mod loops;
mod marks;
mod menus;
mod migrations;
mod network;
mod options;
mod packs;
mod plug;
mod references;
mod releases;
mod repeaters;
mod rules;
mod sieve;
mod site;
mod spellings;
mod stale;
mod things;
mod trash;
mod treatment;
mod upload_links;
mod upload_names;
mod uploads;
mod urls;
mod uses;
mod widgets;
mod woocommerce;

use std::cell::{OnceCell, RefCell};
use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::rc::Rc;

use bstr::BString;

pub use activation::{Active, active_by_site, active_plugins, newly_active};
pub use belongings::Link;
pub use credentials::Endangered;
pub use describe::{Part, Topic};
pub use id_types::id_ceilings;
pub use migrations::Stranding;
pub use plug::Core;
pub use rules::{Hit, Matcher, TableRules};
pub use sieve::{Hidden, Sieve, is_transient};
pub use site::{Kind, Known, first_option, home_url, recognize};
pub use urls::is_text_upload;

use crate::Result;
use crate::merge::attempt::{Attempt, Findings};
use crate::merge::paths::Paths;
use crate::merge::rules::{Role, Treatment};
use crate::merge::table::Merging;
use crate::merge::{FreshId, Mode, Setting, State};
use crate::plan::{Sides, Step};
use crate::rules::{Computation, Rule, Sort};
use crate::sqlite::{Database, Value};
use upload_names::Uploads;

type TableMerge<'a> = Merging<TableRules<'a>>;
type Tables<'a> = BTreeMap<String, TableMerge<'a>>;

pub struct WordPress<'a> {
    pub setting: Setting<'a>,
    mode: Mode,
    /// By name in lower case.
    known: BTreeMap<String, Known>,
    /// Those of its sites.
    prefixes: HashSet<String>,
    base: Database,
    sides: Sides<Database>,
    own_hosts: OnceCell<BTreeSet<BString>>,
    described: OnceCell<crate::mysql::Spellings>,
    /// For each pack of the rulebook, whether it is on.
    switches: OnceCell<Vec<bool>>,
    /// By table.
    matchers: RefCell<HashMap<String, Rc<Matcher>>>,
}

impl<'a> WordPress<'a> {
    pub fn detect(setting: Setting<'a>, mode: Mode, [base, source, target]: [&State; 3]) -> Self {
        let sides = Sides { source, target }.map(|state| state.database.clone());
        Self::over(setting, mode, base.database.clone(), sides)
    }

    /// For reading one state.
    pub fn of(setting: Setting<'a>, database: &Database) -> Self {
        Self::over(setting, Mode::Merge, database.clone(), Sides::from_fn(|_| database.clone()))
    }

    fn over(setting: Setting<'a>, mode: Mode, base: Database, sides: Sides<Database>) -> Self {
        let databases = sides.iter().chain([&base]);
        let known: BTreeMap<_, _> = databases.flat_map(|it| site::recognize(&it.schema)).collect();
        let sites = known.values().filter(|it| it.kind != Kind::Driver);
        let prefixes = sites.map(|it| it.prefix.clone()).collect();
        let (own_hosts, described, switches, matchers) = Default::default();
        Self {
            setting,
            mode,
            known,
            prefixes,
            base,
            sides,
            own_hosts,
            described,
            switches,
            matchers,
        }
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

    fn is_core_table(&self, table: &str) -> bool {
        let is_plain = |name| matches!(name, "links" | "site" | "signups" | "registration_log");
        self.known.contains_key(table) || self.spellings(table).any(is_plain)
    }

    /// Whether a rule of a `wanted` kind names every row of the table.
    fn is_all(&self, name: &str, wanted: impl Fn(&Rule) -> bool) -> bool {
        self.packs().any(|pack| {
            let rules = pack.rules.iter().filter(|rule| wanted(rule) && rule.conditions.is_empty());
            rules
                .flat_map(|it| it.named(Sort::Table))
                .any(|it| self.is_called(name, it, pack.origin))
        })
    }

    pub fn is_volatile_table(&self, table: &str) -> bool {
        use crate::rules::Kind::{Derived, Environment, Volatile};
        self.is_all(table, |rule| matches!(rule.kind, Environment | Volatile | Derived))
    }

    pub fn is_live_table(&self, table: &str) -> bool {
        self.is_all(table, |rule| rule.kind == crate::rules::Kind::LiveOnly)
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
        tables.values_mut().try_for_each(|table| apart::mask(attempt, table, findings))?;
        if matches!(self.mode, Mode::Merge | Mode::Ancestors) {
            identity::unify_by_keys(attempt.yielder, tables, findings)?;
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
            apart::count_left(attempt, tables, findings);
            apart::warn(attempt, tables, findings);
        }
        if matches!(self.mode, Mode::Merge | Mode::Ancestors | Mode::Undo) {
            Uploads::find(tables).rename_namesakes(attempt, paths, findings)?;
        }
        Ok(())
    }

    /// After the merge: brings up to date what rules call derived.
    fn recompute(
        &self,
        attempt: &Attempt<'_>,
        tables: &Tables<'_>,
        merged: &Database,
        fresh_id: &mut FreshId<'_>,
        findings: &mut Findings,
    ) -> Result<Step> {
        let mut edits = edits::Edits::new(merged, findings);
        if matches!(self.mode, Mode::Merge | Mode::Undo | Mode::Reset) {
            self.drop_stale(tables, &mut edits)?;
        }
        let computes = |it| self.active_rules().any(|rule| rule.compute == Some(it));
        if matches!(self.mode, Mode::Merge | Mode::Undo)
            && computes(Computation::WoocommerceProducts)
        {
            for (_, site) in self.tables_of(Kind::PostMeta) {
                woocommerce::recompute(self, site, attempt, tables, fresh_id, &mut edits)?;
            }
        }
        Ok(edits.into_step())
    }
}
