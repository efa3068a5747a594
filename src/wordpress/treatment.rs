//! Which rows are people's work, and which a site writes by itself.

use std::collections::BTreeSet;

use bstr::ByteSlice;

use super::site::Kind;
use super::{Mode, TableRules};
use crate::content::{Key, json, php};
use crate::merge::rules::Treatment;
use crate::project::config::Patterns;
use crate::sqlite::{Row, Value};

pub(super) const CACHE: Treatment = Treatment::Keep("cache");
const ENVIRONMENT: Treatment = Treatment::Keep("environment");
const VOLATILE: Treatment = Treatment::Keep("volatile");

const THEME: &str = "wp_theme";

const CACHE_OPTIONS: &[&str] = &["_transient_*", "_site_transient_*", "rewrite_rules"];
/// WordPress keeps these here when `wp-config.php` lacks them. Replacing one ends every login.
const SECRET_OPTIONS: &[&str] = &[
    "auth_key",
    "auth_salt",
    "secure_auth_key",
    "secure_auth_salt",
    "logged_in_key",
    "logged_in_salt",
    "nonce_key",
    "nonce_salt",
    "secret_key",
    "recovery_mode_auth_key",
    "recovery_mode_auth_salt",
];
const VOLATILE_OPTIONS: &[&str] = &[
    "auto_updater.lock",
    "core_updater.lock",
    "recovery_keys",
    "recovery_mode_email_last_sent",
    "https_detection_errors",
    "can_compress_scripts",
];
const SOFT_OPTIONS: &[&str] = &[
    "user_count",
    "post_count",
    "blog_count",
    "recently_edited",
    "recently_activated",
    "fresh_site",
    "theme_switched",
    "db_upgraded",
    "using_application_passwords",
    "finished_updating_comment_type",
    "admin_email_lifespan",
    "auto_core_update_notified",
    "dashboard_widget_options",
    "wp_calendar_block_has_published_posts",
];
/// Locks, and how someone's screens are arranged.
const VOLATILE_META: &[&str] = &[
    "_edit_lock",
    "*dashboard_quick_press_last_post_id",
    "community-events-location",
    "*user-settings",
    "*user-settings-time",
    "*persisted_preferences",
    "closedpostboxes_*",
    "metaboxhidden_*",
    "meta-box-order_*",
    "screen_layout_*",
    "*columnshidden",
    "nav_menu_recently_edited",
];
const SOFT_META: &[&str] = &[
    "_edit_last",
    "_pingme",
    "_encloseme",
    "_wp_old_date",
    "_wp_trash_meta_time",
    "_oembed_*",
    "dismissed_wp_pointers",
    "show_welcome_panel",
];
/// Events that WordPress schedules for itself.
const CORE_EVENTS: &[&str] = &[
    "wp_version_check",
    "wp_update_*",
    "wp_scheduled_*",
    "wp_privacy_*",
    "wp_site_health_scheduled_check",
    "wp_delete_temp_updater_backups",
    "wp_https_detection",
    "wp_maybe_auto_update",
    "recovery_mode_clean_expired_keys",
    "delete_expired_transients",
    "update_network_counts",
];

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

fn is_in(patterns: &[&str], name: &[u8]) -> bool {
    patterns.iter().any(|pattern| Patterns::matches(pattern, name))
}

impl TableRules<'_> {
    pub fn treatment(&self, row: &Row) -> Treatment {
        match (self.usual_treatment(row), self.wordpress.mode) {
            (Treatment::Merge, _) => Treatment::Merge,
            (_, Mode::Restore) => Treatment::Soft,
            // A new site of a network has no address but the one that it brings.
            (ENVIRONMENT, _) if !self.in_target && self.known.is_some() => Treatment::Merge,
            (ENVIRONMENT, _) => ENVIRONMENT,
            (_, Mode::Reset) => Treatment::Merge,
            (treatment, _) => treatment,
        }
    }

    fn usual_treatment(&self, row: &Row) -> Treatment {
        let (wordpress, name) = (self.wordpress, self.value_name(row));
        let (environment, rules) =
            (&wordpress.setting.config.environment, &wordpress.setting.config.rules);
        match self.kind() {
            _ if wordpress.lists_table(&environment.tables, &self.name) => ENVIRONMENT,
            _ if wordpress.lists_table(&rules.volatile_tables, &self.name) => VOLATILE,
            Some(kind) if kind.holds_options() => match () {
                () if environment.options.contains(name) || is_in(SECRET_OPTIONS, name) => {
                    ENVIRONMENT
                }
                () if is_in(CACHE_OPTIONS, name) || self.is_term_cache(name) => CACHE,
                () if is_in(VOLATILE_OPTIONS, name) || rules.volatile_options.contains(name) => {
                    VOLATILE
                }
                () if is_in(SOFT_OPTIONS, name)
                    || name == b"cron" && events(self.value(row)).is_none() =>
                {
                    Treatment::Soft
                }
                () => Treatment::Merge,
            },
            Some(kind) if kind.object().is_some() => match () {
                () if environment.meta.contains(name) => ENVIRONMENT,
                () if is_in(VOLATILE_META, name) || rules.volatile_meta.contains(name) => VOLATILE,
                () if is_in(SOFT_META, name) => Treatment::Soft,
                () => Treatment::Merge,
            },
            Some(Kind::Driver) if self.name == super::driver::VARIABLES => Treatment::Soft,
            _ => Treatment::Merge,
        }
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
        match (self.kind(), self.known) {
            (Some(Kind::Options), _) if self.value_name(row) == b"cron" => {
                let [old, new] = [base, source].map(|rows| {
                    rows.first().map_or(Some(BTreeSet::new()), |row| events(self.value(row)))
                });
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

/// The events in `cron` that are not WordPress's own: hook, arguments, and the time of one that
/// does not recur.
fn events(cron: &[u8]) -> Option<BTreeSet<Vec<u8>>> {
    let (schedule, mut events) =
        (php::parse(cron).filter(|node| node.as_collection().is_some())?, BTreeSet::new());
    for (time, hooks) in schedule.entries() {
        for (hook, instances) in hooks.entries() {
            if matches!(hook, Key::Name(name) if is_in(CORE_EVENTS, name)) {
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
