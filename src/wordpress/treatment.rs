//! Which rows are people's work, and which a site writes by itself.

use std::collections::BTreeSet;

use bstr::ByteSlice;

use super::site::Kind;
use super::{Mode, Role, TableRules};
use crate::content::{Key, json, php};
use crate::merge::rules::Treatment;
use crate::rules::{self, Patterns, Sort};
use crate::sqlite::{Row, Value};

pub(super) const CACHE: Treatment = Treatment::Keep("cache");
pub(super) const DERIVED: Treatment = Treatment::Keep("derived");
const ENVIRONMENT: Treatment = Treatment::Keep("environment");
const VOLATILE: Treatment = Treatment::Keep("volatile");

const THEME: &str = "wp_theme";

/// What WordPress writes into these options the first time that it reads them.
pub(super) fn first_value(option: &[u8]) -> Option<&'static [u8]> {
    match () {
        () if option.starts_with(b"widget_") => Some(br#"a:1:{s:12:"_multiwidget";i:1;}"#),
        () if option.starts_with(b"theme_mods_") => {
            Some(br#"a:1:{s:18:"custom_css_post_id";i:-1;}"#)
        }
        () => None,
    }
}

impl TableRules<'_> {
    pub fn treatment(&self, row: &Row) -> Treatment {
        match (self.usual_treatment(row), self.wordpress.mode) {
            (Treatment::Merge, _) => Treatment::Merge,
            (_, Mode::Restore) => Treatment::Soft,
            // A new site of a network has no address but the one that it brings.
            (ENVIRONMENT, _) if !self.in_target && self.known.is_some() => Treatment::Merge,
            (kept @ (ENVIRONMENT | DERIVED), _) => kept,
            (_, Mode::Reset) => Treatment::Merge,
            (treatment, _) => treatment,
        }
    }

    fn usual_treatment(&self, row: &Row) -> Treatment {
        // What is a cache whatever changes is that first of all.
        let hits = self.deciding(row, true);
        let strongest =
            hits.iter().map(|hit| hit.rule).min_by_key(|it| (it.kind, !it.from.is_empty()));
        let (kind, name) = (self.kind(), self.value_name(row));
        let holds_options = kind.is_some_and(Kind::holds_options);
        match strongest.map(|rule| (rule.kind, rule)) {
            Some((rules::Kind::Environment, _)) => ENVIRONMENT,
            Some((rules::Kind::LiveOnly, rule)) => Treatment::Live { takes_first: rule.first },
            // It comes along, and is then put right.
            Some((rules::Kind::Derived, rule))
                if rule.compute.is_some() || rule.rebuild.is_some() =>
            {
                Treatment::Soft
            }
            Some((rules::Kind::Derived, rule)) if rule.from.is_empty() => CACHE,
            Some((rules::Kind::Derived, _)) => DERIVED,
            _ if holds_options && self.is_term_cache(name) => CACHE,
            Some((rules::Kind::Volatile, _)) => VOLATILE,
            Some((rules::Kind::Bookkeeping | rules::Kind::Stamp, _)) => Treatment::Soft,
            _ if holds_options && name == b"cron" && self.events(row).is_none() => Treatment::Soft,
            _ if kind == Some(Kind::Driver) && self.name == super::driver::VARIABLES => {
                Treatment::Soft
            }
            _ => Treatment::Merge,
        }
    }

    /// Whether the row is an order, a form's entry or the like, or a part of one.
    pub fn is_live_only(&self, row: &Row) -> bool {
        self.deciding(row, true).iter().any(|hit| hit.rule.kind == rules::Kind::LiveOnly)
    }

    /// The events in `cron` that someone scheduled, as opposed to WordPress or a plugin by itself.
    fn events(&self, row: &Row) -> Option<BTreeSet<Vec<u8>>> {
        let own: Vec<_> =
            self.wordpress.active_rules().flat_map(|it| it.named(Sort::Event)).collect();
        events(self.value(row), &own)
    }

    /// `category_children` is a cache; `plugin_children` is only if `plugin` is a taxonomy.
    fn is_term_cache(&self, option: &[u8]) -> bool {
        let Some((taxonomy, known)) = option.strip_suffix(b"_children").zip(self.known) else {
            return false;
        };
        let select = format!(
            "SELECT 1 FROM {} WHERE taxonomy = ? LIMIT 1",
            known.quoted(Kind::TermTaxonomy)
        );
        let is_used = |database: &crate::sqlite::Database| {
            matches!(database.value(&select, &[Value::text(taxonomy)]), Ok(Some(_)))
        };
        taxonomy == b"category" || self.wordpress.databases().any(is_used)
    }

    /// Whether a change is more than what visiting the site and its dashboard leaves behind.
    pub fn is_work(&self, base: &[Row], source: &[Row]) -> bool {
        let Some(row) = source.first().or(base.first()) else { return false };
        if self.treatment(row) != Treatment::Merge || self.meaning(base) == self.meaning(source) {
            return false;
        }
        let text = |row, column| self.layout.text(row, column);
        let has_live_data =
            || self.wordpress.active_rules().any(|it| it.kind == rules::Kind::LiveOnly);
        match (self.kind(), self.known) {
            // A test order stamps its products, and a test entry is counted.
            _ if matches!((base, source), ([old], [new]) if !self.differs_in(old, new, &[Role::Data]))
                && has_live_data() =>
            {
                false
            }
            (Some(Kind::Options), _) if self.value_name(row) == b"cron" => {
                let [old, new] = [base, source]
                    .map(|rows| rows.first().map_or(Some(BTreeSet::new()), |row| self.events(row)));
                old.is_none() || old != new
            }
            (Some(Kind::Options), _) => {
                !base.is_empty() || first_value(self.value_name(row)) != Some(self.value(row))
            }
            (Some(Kind::Posts), _) => {
                let is_unwritten = |row| text(row, "post_status") == b"auto-draft";
                let is_fallback = base.is_empty() && self.is_as_made(row);
                !is_fallback && !base.iter().chain(source).all(is_unwritten)
            }
            (Some(kind @ (Kind::PostMeta | Kind::Relationships)), Some(known)) => {
                let select =
                    format!("SELECT post_status FROM {} WHERE ID = ?", known.quoted(Kind::Posts));
                let post = self.layout.integer(row, kind.id_column());
                let term = self.layout.integer(row, "term_taxonomy_id").filter(|_| base.is_empty());
                let taxonomy = format!(
                    "SELECT taxonomy FROM {} WHERE term_taxonomy_id = ?",
                    known.quoted(Kind::TermTaxonomy)
                );
                post.and_then(|id| self.wordpress.look_up(&select, id))
                    != Some(Value::text("auto-draft"))
                    && term.and_then(|id| self.wordpress.look_up(&taxonomy, id))
                        != Some(Value::text(THEME))
            }
            // Whatever is filed under a theme is a post, and counts as that.
            (Some(Kind::Terms | Kind::TermTaxonomy), Some(known)) => {
                let is_recount =
                    matches!((base, source), ([old], [new]) if !self.is_edit(old, new));
                let taxonomy =
                    || self.wordpress.taxonomy(known, self.layout.integer(row, "term_id")?);
                !(is_recount || base.is_empty()) || taxonomy() != Some(Value::text(THEME))
            }
            _ => true,
        }
    }

    /// What the menu that a block theme makes on the first visit holds at first, if `row` is that.
    pub(super) fn first_content(&self, row: &Row) -> Option<&'static [u8]> {
        let text = |column| self.layout.text(row, column);
        (text("post_type") == b"wp_navigation" && text("post_name") == b"navigation")
            .then_some(b"<!-- wp:page-list /-->")
    }

    /// Whether nobody has yet written anything in a post that WordPress made for itself.
    fn is_as_made(&self, row: &Row) -> bool {
        let content = self.layout.text(row, "post_content");
        let is_marker =
            |key: &Key<'_>| ["version", "isGlobalStylesUserThemeJSON"].map(Key::from).contains(key);
        self.first_content(row) == Some(content.trim())
            || self.layout.text(row, "post_type") == b"wp_global_styles"
                && json::parse(content)
                    .is_some_and(|styles| styles.entries().all(|(key, _)| is_marker(key)))
    }
}

/// Each event whose hook is not `ignored`: hook, arguments, and the time of one that does not recur.
fn events(cron: &[u8], ignored: &[&str]) -> Option<BTreeSet<Vec<u8>>> {
    let (schedule, mut events) =
        (php::parse(cron).filter(|node| node.as_collection().is_some())?, BTreeSet::new());
    for (time, hooks) in schedule.entries() {
        for (hook, instances) in hooks.entries() {
            if matches!(hook, Key::Name(name) if ignored.iter().any(|it| Patterns::matches(it, name)))
            {
                continue;
            }
            for (arguments, event) in instances.entries() {
                let recurrence = event.get("schedule").and_then(|node| node.as_bytes());
                let once = recurrence.is_none().then_some(time);
                events
                    .insert(format!("{hook:?} {arguments:?} {recurrence:?} {once:?}").into_bytes());
            }
        }
    }
    Some(events)
}
