//! How knowledge of the program that owns the data, such as WordPress, plugs into a merge.

use std::borrow::Cow;

use bstr::BString;

use super::attempt::{Attempt, Findings};
use super::marks::Meaning;
use super::paths::{PathVersions, Paths};
use super::rules::Rules;
use super::state::{Mode, State};
use super::table::Tables;
use crate::Result;
use crate::plan::{Alias, Side, Step};
use crate::project::Config;
use crate::rules::Rulebook;
use crate::sqlite::{Database, Row, Schema, Table};
use crate::tree::Trees;

/// What all merges of a project have in common.
#[derive(Clone, Copy)]
pub struct Setting<'a> {
    pub application: &'a dyn Application,
    pub config: &'a Config,
    pub rules: &'a Rulebook,
    pub trees: &'a Trees,
    pub destination: &'a Destination,
}

/// The branch that a merge is for. Its address and its folder replace those of other branches.
#[derive(Clone, Default)]
pub struct Destination {
    pub is_main: bool,
    pub home: Option<BString>,
    /// Main's addresses, which are never replaced.
    pub live_homes: Vec<BString>,
    /// The folder that has the branches in it.
    pub project: BString,
    /// Each folder of another branch, with the same folder of this one.
    pub folders: Vec<[BString; 2]>,
}

impl Destination {
    /// For merges that replace nothing.
    pub fn none() -> &'static Self {
        static NONE: std::sync::LazyLock<Destination> =
            std::sync::LazyLock::new(Destination::default);
        &NONE
    }
}

impl<'a> Setting<'a> {
    /// `states` are the base, the source and the target.
    pub fn installation(self, mode: Mode, states: [&State; 3]) -> Box<dyn Installation + 'a> {
        self.application.find(self, mode, states)
    }
}

pub type FreshId<'f> = dyn FnMut(&str) -> Result<Option<i64>> + 'f;

/// What holds for every installation of a program.
pub trait Application: Sync {
    fn find<'a>(
        &self,
        setting: Setting<'a>,
        mode: Mode,
        states: [&State; 3],
    ) -> Box<dyn Installation + 'a>;

    /// The table that must draw its IDs from the same band as `table`.
    fn band_twin(&self, table: &str) -> Option<String>;

    /// Tells the tables whose keys say what a row is about, because a plugin chose them.
    fn plugin_tables(&self, schema: &Schema) -> Box<dyn Fn(&str) -> bool>;

    fn has_widget(
        &self,
        database: &Database,
        table: &str,
        option: &[u8],
        number: i64,
    ) -> Result<bool>;

    /// Another name for an upload, as the program would give it.
    fn numbered_upload(&self, file: &BString, number: i64) -> BString;
}

/// The program as it is found in the three states of one merge. The stages of a try call these in
/// the order in which they are listed.
pub trait Installation {
    fn rules(&self, table: &Table, target: &Database) -> Box<dyn Rules + '_>;

    fn meaning(&self, table: &Table, database: &Database) -> Box<dyn Meaning + '_>;

    /// Whether changes to the table's rows are nobody's work.
    fn is_volatile_table(&self, table: &str) -> bool;

    /// Whether all its rows are live-only.
    fn is_live_table(&self, table: &str) -> bool;

    /// If the sides only spell a column differently, the side whose spelling to keep.
    fn same_column(&self, attempt: &Attempt<'_>, table: &str, column: &str) -> Option<Side>;

    /// Whether a file is of a type that can hold an upload's address.
    fn may_name_uploads(&self, file: &[u8]) -> bool;

    /// Carries out an alias in the text of such a file.
    fn rename_in_file(&self, file: &[u8], text: &mut BString, alias: &Alias);

    fn addresses(
        &self,
        attempt: &Attempt<'_>,
        tables: &mut Tables<'_>,
    ) -> Result<Box<dyn Addresses>>;

    /// Before rows are merged: finds what both sides made that is one thing.
    fn identify(
        &self,
        attempt: &Attempt<'_>,
        tables: &mut Tables<'_>,
        findings: &mut Findings,
    ) -> Result<()>;

    /// Finds what the result would break, and words each conflict in terms of the thing that it is
    /// about. Without `paths`, the schema is in dispute, and neither rows nor files were merged.
    fn review(
        &self,
        attempt: &Attempt<'_>,
        tables: &mut Tables<'_>,
        paths: Option<&Paths>,
        findings: &mut Findings,
    ) -> Result<()>;

    /// The step that brings up to date what follows from the `merged` rows.
    fn derive(
        &self,
        attempt: &Attempt<'_>,
        tables: &mut Tables<'_>,
        merged: &Database,
        findings: &mut Findings,
    ) -> Result<Step>;

    /// The same for what rules call derived. `fresh_id` gives an unused ID of a table.
    fn recompute(
        &self,
        attempt: &Attempt<'_>,
        tables: &mut Tables<'_>,
        merged: &Database,
        fresh_id: &mut FreshId<'_>,
        findings: &mut Findings,
    ) -> Result<Step>;

    /// The step that brings the program's own description of the schema up to date.
    fn redescribe(
        &self,
        attempt: &Attempt<'_>,
        merged: &Database,
        findings: &mut Findings,
    ) -> Result<Step>;
}

/// Replaces the addresses at which copies of a site were served, and their folders, with the target's.
pub trait Addresses {
    fn replace_in<'r>(&self, rows: &'r [Row]) -> Cow<'r, [Row]>;

    /// Whether it replaces nothing in any row.
    fn is_empty(&self) -> bool;

    fn replace_in_file(
        &self,
        attempt: &Attempt<'_>,
        file: &BString,
        versions: &mut PathVersions,
        findings: &mut Findings,
    ) -> Result<()>;
}
