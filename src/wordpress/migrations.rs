//! A migration is code that ran on one side. Rows that it never saw would keep their old shape
//! under a version marker that says otherwise, and no upgrade would ever visit them again.

use std::collections::HashSet;

use bstr::{BString, ByteSlice};

use super::site::{self, Kind};
use super::{Mode, TableRules, WordPress};
use crate::Result;
use crate::merge::rules::Treatment;
use crate::plan::{Place, Side, Sides, Step, TableChange};
use crate::rules::{self, Origin, Rule};
use crate::sqlite::diff::{Differ, RowDiff};
use crate::sqlite::{Database, Row, Table};

/// How the marker of a plugin without a pack ends, with `_` for `-`. The longest come first.
const ENDINGS: [&str; 5] =
    ["_database_version", "_schema_version", "_db_version", "_dbversion", OF_RELEASE];
/// Most plugins raise this one with each release, whether or not they migrate.
const OF_RELEASE: &str = "_version";

/// A migration, and the rows that it missed.
pub struct Stranding<'a> {
    /// Where it ran.
    pub side: Side,
    pub place: Place,
    pub subject: String,
    /// Before and after.
    pub versions: [Option<BString>; 2],
    /// How many, by table.
    pub rows: Vec<(String, usize)>,
    /// They are live-only, so the migrated ones stay in the source.
    pub are_live_only: bool,
    /// An undo takes the migration back, so it is the rows that have the new shape.
    pub is_undone: bool,
    pub upgrade: Option<&'a str>,
    table: Table,
    sign: Sign<'a>,
}

enum Sign<'a> {
    /// With the row as the migration left it.
    Option(Row, Governed<'a>),
    /// A list of the migrations that have run.
    Table(&'a Rule),
    /// New columns that were filled in.
    Backfill,
}

#[derive(Clone)]
enum Governed<'a> {
    ByRule(&'a Rule),
    /// The tables and options whose names start with this.
    ByName(String),
}

impl Stranding<'_> {
    pub fn has_marker(&self) -> bool {
        !matches!(self.sign, Sign::Backfill)
    }
}

fn plain(name: &[u8]) -> String {
    name.to_str_lossy().to_ascii_lowercase().replace('-', "_").trim_start_matches('_').into()
}

fn is_named_after(name: &str, start: &str) -> bool {
    name.strip_prefix(start).is_some_and(|rest| rest.is_empty() || rest.starts_with('_'))
}

fn numbers(version: &[u8]) -> Vec<u64> {
    let parts = version.split(|byte| !byte.is_ascii_digit());
    parts.filter_map(|it| it.to_str().ok()?.parse().ok()).collect()
}

/// Under a lower version the upgrade runs again, so that strands nothing.
fn is_downgrade(old: &[u8], new: &[u8]) -> bool {
    !numbers(new).is_empty() && numbers(new) < numbers(old)
}

/// As from 2.4 or 2.4.1 to 2.4.3. A date, such as 2027.01.04, is no such version.
fn is_patch(old: &[u8], new: &[u8]) -> bool {
    let [old, new] = [old, new].map(numbers);
    matches!((&old[..], &new[..]), ([a, b, ..], [c, d, ..]) if (a, b) == (c, d) && *a < 1000)
}

impl<'a> Governed<'a> {
    fn rule(&self) -> Option<&'a Rule> {
        if let Self::ByRule(rule) = self { Some(rule) } else { None }
    }

    fn version(&self, rules: &TableRules<'_>, row: Option<&Row>) -> Option<BString> {
        let (value, mut found) = (rules.value(row?), None);
        let Some(path) = self.rule().and_then(|it| it.keys.first()) else {
            return Some(value.into());
        };
        path.rewrite(value, &mut |node| {
            found = Some(node.as_bytes().unwrap_or(node.encoded()).to_vec().into());
            false
        });
        found
    }
}

impl<'a> WordPress<'a> {
    /// The migrations that `result` has, and that missed some of its rows. `upstream` is the side
    /// whose live-only rows count. A source that `lacks_live_data` has migrated none of them.
    pub fn strandings(
        &'a self,
        result: &Database,
        upstream: Side,
        lacks_live_data: bool,
    ) -> Result<Vec<Stranding<'a>>> {
        let differs = Sides::from_fn(|side| Differ::new(&self.base, &self.sides[side]));
        let search = Search { wordpress: self, differs, result, upstream, lacks_live_data };
        let mut found: Vec<Stranding<'a>> = Vec::new();
        for side in Side::BOTH {
            for mut stranding in
                [search.by_markers(side)?, search.by_backfills(side)?].into_iter().flatten()
            {
                search.count(&mut stranding)?;
                let is_told = |table: &String| {
                    found
                        .iter()
                        .any(|it| it.side == side && it.rows.iter().any(|it| it.0 == *table))
                };
                let is_new =
                    stranding.has_marker() || !stranding.rows.iter().any(|it| is_told(&it.0));
                if is_new && !stranding.rows.is_empty() {
                    found.push(stranding);
                }
            }
        }
        Ok(found)
    }

    /// The step after which `result` has the marker from before the migration.
    pub fn keep_old_marker(&self, stranding: &Stranding<'_>, result: &Database) -> Result<Step> {
        let (table, old) = (&stranding.table, &self.sides[stranding.side.other()]);
        let rules = self.rules(table, &self.sides.target);
        match &stranding.sign {
            Sign::Option(row, governed) => {
                let old = rules.namesakes(old, row)?.pop();
                rules.restore_option(result, row, old.as_ref(), |now| {
                    let path = governed.rule()?.keys.first()?;
                    let donor = old.as_ref().map(|it| rules.value(it));
                    Some(path.graft(donor, now).unwrap_or(now.into()).into())
                })
            }
            Sign::Table(_) => {
                let rows = Differ::new(result, old).rows(&table.name, &rules.layout)?;
                Ok(Step { tables: vec![TableChange::edit(table, rows.into())], ..Step::default() })
            }
            Sign::Backfill => Ok(Step::default()),
        }
    }

    pub(super) fn is_version_marker(&self, rules: &TableRules<'a>, row: &Row) -> bool {
        self.governed(rules, row).is_some()
    }

    /// What an option governs, if it is a version marker.
    fn governed(&self, rules: &TableRules<'a>, row: &Row) -> Option<Governed<'a>> {
        if let Some(hit) = rules.hits(row, |kind| kind == rules::Kind::Migration).next() {
            return Some(Governed::ByRule(hit.rule));
        }
        let name = plain(rules.value_name(row));
        let start = ENDINGS.iter().find_map(|ending| name.strip_suffix(ending))?;
        let is_its_pack = |pack: &rules::Pack| {
            let mut names = pack.plugins.iter().chain([&pack.name]);
            pack.origin == Origin::Plugin && names.any(|it| plain(it.as_bytes()) == start)
                || pack.when.iter().any(|it| it.matches(name.as_bytes()))
        };
        let is_version = rules.value(row).first().is_some_and(u8::is_ascii_digit);
        // A pack's author has said which of its options is the marker, and may have switched it off.
        (is_version && !start.is_empty() && !self.packs().any(is_its_pack))
            .then(|| Governed::ByName(start.into()))
    }
}

struct Search<'a, 's> {
    wordpress: &'a WordPress<'a>,
    differs: Sides<Differ<'s>>,
    result: &'s Database,
    upstream: Side,
    lacks_live_data: bool,
}

impl<'a> Search<'a, '_> {
    fn rules(&self, table: &Table) -> TableRules<'a> {
        self.wordpress.rules(table, &self.wordpress.sides.target)
    }

    fn stranding(side: Side, table: &Table, sign: Sign<'a>) -> Stranding<'a> {
        let rule = match &sign {
            Sign::Option(_, governed) => governed.rule(),
            Sign::Table(rule) => Some(*rule),
            Sign::Backfill => None,
        };
        Stranding {
            side,
            place: Place::Table(table.name.to_ascii_lowercase()),
            subject: format!("table {}", table.name),
            versions: [None, None],
            rows: Vec::new(),
            are_live_only: false,
            is_undone: false,
            upgrade: rule.and_then(|it| it.upgrade.as_deref()),
            table: table.clone(),
            sign,
        }
    }

    fn by_markers(&self, side: Side) -> Result<Vec<Stranding<'a>>> {
        let (wordpress, mut found) = (self.wordpress, Vec::new());
        let (own, other) = (&wordpress.sides[side], &wordpress.sides[side.other()]);
        let is_undo = wordpress.mode == Mode::Undo && side == Side::Source;
        let is_list = |rule: &&Rule| {
            rule.kind == rules::Kind::Migration && rule.named(rules::Sort::Table).next().is_some()
        };
        let lists: Vec<_> = wordpress.active_rules().filter(is_list).collect();
        for (name, table) in &self.result.schema.tables {
            let names_it = |rule: &&&Rule| {
                rule.named(rules::Sort::Table)
                    .any(|it| wordpress.is_called(name, it, Origin::Project))
            };
            if let Some(rule) = lists.iter().find(names_it) {
                let layout = table.layout();
                let RowDiff { added, removed } =
                    Differ::new(other, self.result).rows(name, &layout)?;
                let is_undone = is_undo && removed.len() > added.len();
                let (ran, noun) = if is_undone {
                    (removed.len(), "removed row")
                } else {
                    (added.len(), "more row")
                };
                if ran > 0 && self.differs[side.other()].rows(name, &layout)?.is_empty() {
                    let versions = [None, Some(crate::wording::count(ran, noun).into())];
                    found.push(Stranding {
                        versions,
                        is_undone,
                        ..Self::stranding(side, table, Sign::Table(rule))
                    });
                }
            }
            if !wordpress.known.get(name).is_some_and(|it| it.kind.holds_options()) {
                continue;
            }
            let rules = self.rules(table);
            for row in self.differs[side].rows(name, &rules.layout)?.added {
                let Some(governed) = wordpress.governed(&rules, &row) else { continue };
                let version = |database| -> Result<_> {
                    Ok(governed.version(&rules, rules.namesakes(database, &row)?.first()))
                };
                let (old, Some(new)) = (version(other)?, version(own)?) else { continue };
                // An undo raises a version only where it makes a merge again.
                let is_undone = is_undo && old.as_ref().is_some_and(|old| !is_downgrade(&new, old));
                let is_migration = match &old {
                    Some(old) => {
                        *old != new
                            && (is_undone || !is_downgrade(old, &new))
                            && !(is_patch(old, &new) && self.is_mere_release(side, &rules, &row)?)
                    }
                    None => governed.rule().is_some(),
                };
                let is_merged = version(self.result)?.as_ref() == Some(&new);
                if is_migration && is_merged && version(&wordpress.base)?.as_ref() != Some(&new) {
                    found.push(Stranding {
                        place: Place::Row(name.clone(), rules.identity(&row)),
                        subject: rules.describe(&row),
                        versions: [old, Some(new)],
                        is_undone,
                        ..Self::stranding(side, table, Sign::Option(row.clone(), governed))
                    });
                }
            }
        }
        Ok(found)
    }

    /// Whether `marker` only says which release is installed, and `side` neither changed that
    /// plugin's tables nor rewrote its rows or options.
    fn is_mere_release(&self, side: Side, options: &TableRules<'a>, marker: &Row) -> Result<bool> {
        let wordpress = self.wordpress;
        let start = match wordpress.governed(options, marker) {
            Some(Governed::ByName(start)) => start,
            Some(Governed::ByRule(rule)) if rule.release => {
                return Ok(!self.has_converted(side, rule)?);
            }
            _ => return Ok(false),
        };
        if plain(options.value_name(marker)) != format!("{start}{OF_RELEASE}") {
            return Ok(false);
        }
        let [old, new] = [&wordpress.base, &wordpress.sides[side]].map(|it| &it.schema.tables);
        let is_its = |name: &[u8]| is_named_after(&plain(name), &start);
        let names: HashSet<_> = old.keys().chain(new.keys()).collect();
        for name in names {
            let has_options = wordpress.known.get(name).is_some_and(|it| it.kind.holds_options());
            if !has_options && !wordpress.spellings(name).any(|it| is_its(it.as_bytes())) {
                continue;
            }
            let tables = old.get(name).zip(new.get(name));
            let Some((_, table)) = tables.filter(|(old, new)| old.sql == new.sql) else {
                return Ok(false);
            };
            let rules = self.rules(table);
            let RowDiff { removed, added } = self.differs[side].rows(name, &rules.layout)?;
            let is_setting = |row: &Row| {
                is_its(rules.value_name(row))
                    && wordpress.governed(&rules, row).is_none()
                    && rules.treatment(row) == Treatment::Merge
            };
            // New rows in a table are the plugin's daily work.
            let has_rewritten = match has_options {
                true => removed.iter().chain(&added).any(is_setting),
                false => !removed.is_empty(),
            };
            if has_rewritten {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// Whether `side` rewrote rows that `rule` governs, other than by editing their post.
    fn has_converted(&self, side: Side, rule: &Rule) -> Result<bool> {
        let wordpress = self.wordpress;
        for (name, table) in &wordpress.base.schema.tables {
            let rules = self.rules(table);
            let matcher = wordpress.matcher(name, &rules.layout, |rule| &rule.governs);
            if matcher.is_empty() {
                continue;
            }
            let is_edited = |row: &Row| {
                let site = rules.known.filter(|it| it.kind == Kind::PostMeta)?;
                let posts = site.quoted(Kind::Posts);
                let select = format!("SELECT post_modified_gmt FROM {posts} WHERE ID = ?");
                let post = [rules.layout.cell(row, "post_id")?.clone()];
                let states = [&wordpress.base, &wordpress.sides[side]];
                let [old, new] = states.map(|it| it.value(&select, &post).ok());
                Some(old? != new?)
            };
            let is_converted = |row: &Row| {
                rules.hits_in(&matcher, row, |hit| std::ptr::eq(hit.rule, rule)).next().is_some()
                    && is_edited(row) != Some(true)
            };
            if self.differs[side].rows(name, &rules.layout)?.removed.iter().any(is_converted) {
                return Ok(true);
            }
        }
        Ok(false)
    }

    fn by_backfills(&self, side: Side) -> Result<Vec<Stranding<'a>>> {
        let (wordpress, mut found) = (self.wordpress, Vec::new());
        let is_plugins = site::plugin_tables(&self.result.schema);
        for (name, table) in &self.result.schema.tables {
            let Some(old) = wordpress.sides[side.other()].schema.table(name) else { continue };
            let is_of_site = || {
                is_plugins(name)
                    || wordpress.known.get(name).is_some_and(|it| it.kind != Kind::Driver)
            };
            if table.columns.iter().all(|it| old.column(&it.name).is_some()) || !is_of_site() {
                continue;
            }
            let mut columns = self.rules(table).columns;
            let diff = self.differs[side].rows(name, &columns.layout)?;
            // A column that took another's place was renamed, and the merge has filled it.
            let has_lost = old.columns.iter().any(|it| table.column(&it.name).is_none());
            let default = columns.layout.defaults()?.to_vec();
            let diffs = Sides::seen_from(side, diff, RowDiff::default());
            columns.find_backfills(&wordpress.base, &diffs)?;
            let mut filled = Vec::new();
            for &at in &columns.backfilled {
                let column = &columns.layout.columns[at].name;
                let condition = format!("{} IS ? LIMIT 1", crate::sqlite::sql::quote(column));
                let reader = crate::sqlite::diff::Reader::new(self.result, name, &columns.layout)?;
                let has_gaps = || reader.matching(&condition, &default[at..=at]);
                if old.column(column).is_none() && !(has_lost && has_gaps()?.is_empty()) {
                    filled.push(column.as_str());
                }
            }
            if !filled.is_empty() {
                let versions = [None, Some(filled.join(", ").into())];
                found.push(Stranding { versions, ..Self::stranding(side, table, Sign::Backfill) });
            }
        }
        Ok(found)
    }

    fn count(&self, stranding: &mut Stranding<'a>) -> Result<()> {
        let (wordpress, side) = (self.wordpress, stranding.side);
        let own = stranding.table.name.to_ascii_lowercase();
        let is_network = wordpress.known.get(&own).is_some_and(|it| it.kind == Kind::SiteMeta);
        let governed = match &stranding.sign {
            Sign::Option(_, governed) => Some(governed.clone()),
            Sign::Table(rule) => Some(Governed::ByRule(rule)),
            Sign::Backfill => None,
        };
        let mut left_behind = Vec::new();
        for (name, table) in &wordpress.sides[side.other()].schema.tables {
            let prefix = wordpress.prefix_of(name);
            if !is_network && prefix != wordpress.prefix_of(&own) {
                continue;
            }
            let rules = self.rules(table);
            let matcher = wordpress.matcher(name, &rules.layout, |rule| &rule.governs);
            let has_options = rules.kind().is_some_and(Kind::holds_options);
            let is_its_table =
                |start| is_named_after(&plain(&name.as_bytes()[prefix.len()..]), start);
            let may_be_governed = match &governed {
                Some(Governed::ByRule(_)) => !matcher.is_empty(),
                Some(Governed::ByName(start)) => has_options || is_its_table(start),
                None => *name == own,
            };
            if !may_be_governed {
                continue;
            }
            let is_governed = |row: &&Row| match &governed {
                _ if has_options && wordpress.governed(&rules, row).is_some() => false,
                Some(Governed::ByRule(rule)) => rules
                    .hits_in(&matcher, row, |hit| std::ptr::eq(hit.rule, *rule))
                    .next()
                    .is_some(),
                Some(Governed::ByName(start)) if has_options => {
                    is_named_after(&plain(rules.value_name(row)), start)
                }
                _ => true,
            };
            let written = self.written(side.other(), &rules)?.iter().filter(is_governed).count();
            stranding.rows.extend((written > 0).then(|| (table.name.clone(), written)));
            if side != self.upstream && stranding.has_marker() {
                let missed = self.left_behind(side, &rules)?.iter().filter(is_governed).count();
                left_behind.extend((missed > 0).then(|| (table.name.clone(), missed)));
            }
        }
        if stranding.rows.is_empty() {
            (stranding.rows, stranding.are_live_only) = (left_behind, true);
        }
        Ok(())
    }

    /// The rows that `side` wrote, and that a merge brings together with the other side's.
    fn written(&self, side: Side, rules: &TableRules<'_>) -> Result<Vec<Row>> {
        let RowDiff { removed, mut added } = self.differs[side].rows(&rules.name, &rules.layout)?;
        let old: std::collections::HashMap<_, _> =
            removed.iter().map(|row| (rules.identity(row), row)).collect();
        added.retain(|row| match rules.treatment(row) {
            Treatment::Live { .. } => side == self.upstream,
            _ => {
                let old = old.get(&rules.identity(row)).map(|it| std::slice::from_ref(*it));
                let is_edit = old.is_none_or(|old| rules.is_edit(&old[0], row));
                is_edit && rules.is_work(old.unwrap_or_default(), std::slice::from_ref(row))
            }
        });
        Ok(added)
    }

    /// Main's live-only rows that the source converted in vain, or never had.
    fn left_behind(&self, side: Side, rules: &TableRules<'_>) -> Result<Vec<Row>> {
        let is_live = |hit: super::Hit<'_>| hit.rule.kind == rules::Kind::LiveOnly;
        let is_for_main = self.wordpress.setting.destination.is_main;
        if !is_for_main || !rules.possible_hits().any(is_live) {
            return Ok(Vec::new());
        }
        let mut rows = if self.lacks_live_data {
            crate::sqlite::diff::Reader::new(self.result, &rules.name, &rules.layout)?.all()?
        } else {
            let RowDiff { mut removed, added } =
                self.differs[side].rows(&rules.name, &rules.layout)?;
            let kept: HashSet<_> = added.iter().map(|row| rules.identity(row)).collect();
            removed.retain(|row| kept.contains(&rules.identity(row)));
            removed
        };
        // A test order changes stock, and that is no conversion.
        let is_thing = |hit: super::Hit<'_>| hit.is_whole() && !hit.sort.is_named_value();
        rows.retain(|row| rules.hits(row, |kind| kind == rules::Kind::LiveOnly).any(is_thing));
        Ok(rows)
    }
}
