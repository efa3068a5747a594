//! Plugs WordPress into the merge. Each method here only leads to the file that has the logic.

use std::collections::BTreeMap;

use bstr::BString;

use super::{TableRules, Tables, WordPress, driver, site, uploads, widgets};
use crate::Result;
use crate::content::OnDispute;
use crate::merge::attempt::{Attempt, Findings};
use crate::merge::marks::Meaning;
use crate::merge::paths::Paths;
use crate::merge::rules::{Rules, Treatment};
use crate::merge::{Addresses, Application, FreshId, Installation, Mode, Setting, State, table};
use crate::plan::{Alias, Conflict, Place, Side, Sides, Step};
use crate::sqlite::{Database, Row, Schema, Table, Value};

/// WordPress itself, as an [`Application`].
pub struct Core;

impl Application for Core {
    fn find<'a>(
        &self,
        setting: Setting<'a>,
        mode: Mode,
        states: [&State; 3],
    ) -> Box<dyn Installation + 'a> {
        Box::new(WordPress::detect(setting, mode, states))
    }

    fn band_twin(&self, table: &str) -> Option<String> {
        site::band_twin(table)
    }

    fn plugin_tables(&self, schema: &Schema) -> Box<dyn Fn(&str) -> bool> {
        Box::new(site::plugin_tables(schema))
    }

    fn has_widget(
        &self,
        database: &Database,
        table: &str,
        option: &[u8],
        number: i64,
    ) -> Result<bool> {
        widgets::exists(database, table, option, number)
    }

    fn numbered_upload(&self, file: &BString, number: i64) -> BString {
        uploads::numbered(file, number)
    }
}

impl WordPress<'_> {
    /// Lends the merge's tables to `work`, with WordPress's own rules in place of the general ones.
    fn borrow<T>(
        &self,
        tables: &mut table::Tables<'_>,
        work: impl FnOnce(&mut Tables<'_>) -> T,
    ) -> T {
        let (mut own, mut general) = (Tables::new(), BTreeMap::new());
        for (name, merge) in std::mem::take(tables) {
            let columns = (**merge.rules).clone();
            let rules = self.rules(&merge.table, &self.sides.target).with(columns);
            let (merge, rules) = merge.swap_rules(rules);
            general.insert(name.clone(), rules);
            own.insert(name, merge);
        }
        let result = work(&mut own);
        tables.extend(own.into_iter().filter_map(|(name, merge)| {
            let rules = general.remove(&name)?;
            Some((name, merge.swap_rules(rules).0))
        }));
        result
    }
}

impl Installation for WordPress<'_> {
    fn rules(&self, table: &Table, target: &Database) -> Box<dyn Rules + '_> {
        Box::new(self.rules(table, target))
    }

    fn meaning(&self, table: &Table, database: &Database) -> Box<dyn Meaning + '_> {
        Box::new(self.meaning(table, database))
    }

    fn is_volatile_table(&self, table: &str) -> bool {
        self.is_volatile_table(table)
    }

    fn is_live_table(&self, table: &str) -> bool {
        self.is_live_table(table)
    }

    fn same_column(&self, attempt: &Attempt<'_>, table: &str, column: &str) -> Option<Side> {
        driver::legacy_twin(attempt, table, column)
            .or_else(|| self.respelled(attempt, table, column))
    }

    fn may_name_uploads(&self, file: &[u8]) -> bool {
        Self::may_name_uploads(file)
    }

    fn rename_in_file(&self, file: &[u8], text: &mut BString, alias: &Alias) {
        self.rename_in_file(file, text, alias)
    }

    fn addresses(
        &self,
        attempt: &Attempt<'_>,
        tables: &mut table::Tables<'_>,
    ) -> Result<Box<dyn Addresses>> {
        Ok(Box::new(self.borrow(tables, |tables| self.preview_urls(attempt, tables))?))
    }

    fn identify(
        &self,
        attempt: &Attempt<'_>,
        tables: &mut table::Tables<'_>,
        findings: &mut Findings,
    ) -> Result<()> {
        self.borrow(tables, |tables| self.identify(attempt, tables, findings))
    }

    fn review(
        &self,
        attempt: &Attempt<'_>,
        tables: &mut table::Tables<'_>,
        paths: Option<&Paths>,
        findings: &mut Findings,
    ) -> Result<()> {
        if let Some(paths) = paths {
            self.borrow(tables, |tables| self.review(attempt, tables, paths, findings))?;
        }
        self.gather_sites(attempt, findings)
    }

    fn derive(
        &self,
        attempt: &Attempt<'_>,
        tables: &mut table::Tables<'_>,
        merged: &Database,
        findings: &mut Findings,
    ) -> Result<Step> {
        self.borrow(tables, |tables| self.derive(attempt, tables, merged, findings))
    }

    fn recompute(
        &self,
        attempt: &Attempt<'_>,
        tables: &mut table::Tables<'_>,
        merged: &Database,
        fresh_id: &mut FreshId<'_>,
        findings: &mut Findings,
    ) -> Result<Step> {
        self.borrow(tables, |tables| self.recompute(attempt, tables, merged, fresh_id, findings))
    }

    fn redescribe(
        &self,
        attempt: &Attempt<'_>,
        merged: &Database,
        findings: &mut Findings,
    ) -> Result<Step> {
        driver::redescribe(self, attempt, merged, findings)
    }
}

impl Rules for TableRules<'_> {
    fn treatment(&self, row: &Row) -> Treatment {
        self.treatment(row)
    }

    fn is_work(&self, base: &[Row], changed: &[Row]) -> bool {
        self.is_work(base, changed)
    }

    fn widgets(&self, rows: &[Row]) -> std::collections::BTreeSet<crate::plan::Name> {
        self.widgets(rows)
    }

    fn is_identified_by_key(&self) -> bool {
        self.is_identified_by_key()
    }

    fn is_from_mysql(&self) -> bool {
        self.is_from_mysql()
    }

    fn merges_without_base(&self, source: &Row, target: &Row) -> bool {
        self.merges_without_base(source, target)
    }

    fn has_several_values(&self, base: &Database, identity: &[Value]) -> Result<bool> {
        self.has_several_values(base, identity)
    }

    fn base_of_twins(&self, yielding: &Row) -> Row {
        self.base_of_twins(yielding)
    }

    fn is_counter(&self, row: &Row, position: usize) -> bool {
        self.is_counter(row, position)
    }

    fn prefer(
        &self,
        position: usize,
        base: Option<&Row>,
        sides: Sides<&Row>,
        keeper: Side,
    ) -> Option<(Side, &'static str)> {
        self.prefer(position, base, sides, keeper)
    }

    fn merge_inside(
        &self,
        position: usize,
        base: Option<&Value>,
        source: &Row,
        target: &Row,
        on_dispute: OnDispute,
    ) -> Option<Value> {
        self.merge_inside(position, base, source, target, on_dispute)
    }

    fn schema_places(&self, row: &Row) -> Vec<Place> {
        self.schema_places(row)
    }

    fn tie_to_schema(&self, conflict: &mut Conflict, row: &Row) {
        self.tie_to_schema(conflict, row)
    }

    fn value_position(&self) -> Option<usize> {
        self.value_position()
    }

    fn is_minor(&self, row: &Row) -> bool {
        self.is_minor(row)
    }

    fn describe(&self, row: &Row) -> String {
        self.describe(row)
    }

    fn shown(&self, versions: [&[Row]; 3]) -> (String, [Option<BString>; 3]) {
        self.shown(versions)
    }

    fn with_ids(
        &self,
        row: &Row,
        replace: &mut dyn FnMut(&str, i64) -> Option<i64>,
    ) -> Vec<(usize, Value)> {
        self.rewritten(row, &mut |to| replace(to.table, to.id))
    }

    fn rows_to_rename(&self, database: &Database, aliases: &[Alias]) -> Result<Vec<Row>> {
        let rows = [Self::widget_rows, Self::slug_rows, Self::attachment_rows];
        let rows = rows.into_iter().map(|find| find(self, database, aliases));
        Ok(rows.collect::<Result<Vec<_>>>()?.concat())
    }

    fn rename(&self, row: &mut Row, alias: &Alias) {
        self.rename(row, alias)
    }
}
