//! What to do when both sides changed one cell.

use super::references::rewrite_serialized;
use super::site::Kind;
use super::treatment::first_value;
use super::{Mode, Role, TableRules, companions, footnotes, widgets};
use crate::content::{self, OnDispute, SetOrder, php};
use crate::merge::rulings::Likeness;
use crate::plan::{Side, Sides};
use crate::sqlite::{Row, Value};

pub(super) const DATES: [&str; 2] = ["post_date", "post_date_gmt"];
pub(super) const NO_DATE: &[u8] = b"0000-00-00 00:00:00";
/// Options with one item on each line.
const LINE_LISTS: [&[u8]; 4] =
    [b"disallowed_keys", b"blacklist_keys", b"moderation_keys", b"ping_sites"];

impl TableRules<'_> {
    /// Whether both sides' increases to this cell add up.
    pub fn is_counter(&self, row: &Row, position: usize) -> bool {
        let rules = &self.wordpress.setting.config.rules;
        let names = if self.kind().is_some_and(Kind::holds_options) {
            &rules.counter_options
        } else {
            &rules.counter_meta
        };
        self.counters.contains(&position)
            || names.contains(self.value_name(row)) && self.value_position() == Some(position)
    }

    pub(super) fn is_user_meta(&self, row: &Row, key_without_prefix: &[u8]) -> bool {
        let (key, users) =
            (self.value_name(row), self.known.filter(|it| it.kind == Kind::UserMeta));
        users.zip(key.strip_suffix(key_without_prefix)).is_some_and(|(users, prefix)| {
            let site = prefix.to_ascii_lowercase();
            site.strip_prefix(users.prefix.as_bytes())
                .is_some_and(|blog| blog.iter().all(|byte| byte.is_ascii_digit() || *byte == b'_'))
        })
    }

    /// Whether a post or a comment is on its way to being deleted.
    pub(super) fn is_binned(&self, row: &Row) -> bool {
        self.is_trashed(row)
            || self.kind() == Some(Kind::Comments)
                && matches!(self.layout.text(row, "comment_approved"), b"trash" | b"spam")
    }

    pub fn is_trashed(&self, row: &Row) -> bool {
        self.kind() == Some(Kind::Posts) && self.layout.text(row, "post_status") == b"trash"
    }

    /// For one thing that both sides made: the yielder's version gives way, except in what was written.
    pub fn base_of_twins(&self, yielding: &Row) -> Row {
        let mut base = yielding.clone();
        for position in
            ["post_content", "description"].iter().filter_map(|name| self.layout.position(name))
        {
            base.cells[position] = Value::text(self.first_content(yielding).unwrap_or_default());
        }
        base
    }

    /// Whether publishing is what dated it. A date before the draft's last save was chosen.
    fn is_published_draft(&self, draft: &Row, post: &Row) -> bool {
        self.layout.text(draft, "post_date_gmt") == NO_DATE
            && self.layout.text(post, "post_status") == b"publish"
            && self.layout.text(post, "post_date") >= self.layout.text(draft, "post_date")
    }

    /// The side whose value stands without a question, and why.
    pub fn prefer(
        &self,
        position: usize,
        base: Option<&Row>,
        Sides { source, target }: Sides<&Row>,
        keeper: Side,
    ) -> Option<(Side, &'static str)> {
        let later = |position: usize| {
            if source.cells[position] > target.cells[position] {
                Side::Source
            } else {
                Side::Target
            }
        };
        let is_post = self.kind() == Some(Kind::Posts);
        match self.roles[position] {
            // The two columns come from one side, whatever happened to the time zone.
            Role::Modified => {
                let universal = self
                    .layout
                    .position("post_modified_gmt")
                    .filter(|&at| is_post && source.cells[at] != target.cells[at]);
                Some((later(universal.unwrap_or(position)), "the later time stands"))
            }
            // In the driver's `COLUMN_KEY`, UNI outranks MUL.
            Role::Derived
                if self.kind() == Some(Kind::Driver)
                    && self.layout.position("column_key") == Some(position) =>
            {
                Some((later(position), "the stronger key stands"))
            }
            _ if self.kind() == Some(Kind::Options)
                && self.layout.position("option_name") == Some(position) =>
            {
                Some((Side::Target, "WordPress ignores its case"))
            }
            // Both add an option, or save it, with whatever WordPress then thinks best.
            _ if self.kind() == Some(Kind::Options)
                && self.layout.position("autoload") == Some(position) =>
            {
                Some((Side::Target, "it only affects speed"))
            }
            _ if is_post
                && self.layout.position("post_name") == Some(position)
                && self.layout.text(target, "post_type") == b"attachment" =>
            {
                Some((keeper, "nobody chooses an attachment's slug"))
            }
            _ if self.kind() == Some(Kind::Options)
                && self.value_position() == Some(position)
                && self.value_name(target) == companions::SWITCHED.as_bytes() =>
            {
                let side = if self.value(target).is_empty() { Side::Source } else { Side::Target };
                Some((side, "a switch of theme is still to be finished"))
            }
            _ if self.is_user_meta(target, companions::LEVEL) => {
                let level = |row: &Row| row.cells[position].as_integer();
                let higher =
                    if level(source) > level(target) { Side::Source } else { Side::Target };
                Some((higher, "it follows from the user's roles"))
            }
            Role::Derived => Some((Side::Target, "it follows from other data")),
            _ if is_post
                && DATES.iter().any(|name| self.layout.position(name) == Some(position))
                && let Some(base) = base
                && [source, target].iter().all(|side| self.is_published_draft(base, side)) =>
            {
                // Both columns come from one side. The keeper's date may be in a live address.
                let dates = [base, source, target].map(|row| self.layout.text(row, "post_date"));
                Some((Likeness::of(dates).winner().unwrap_or(keeper), "both published the draft"))
            }
            // Until a draft has a date of its own, every save moves `post_date`.
            _ if is_post && self.layout.position("post_date") == Some(position) => {
                match [source, target].map(|row| self.layout.text(row, "post_date_gmt") == NO_DATE)
                {
                    [true, true] => Some((later(position), "the draft's later date stands")),
                    [false, false] => None,
                    [undated, _] => Some((
                        if undated { Side::Target } else { Side::Source },
                        "the date that was set stands",
                    )),
                }
            }
            _ => None,
        }
    }

    /// `None` unless the option is a set.
    pub(super) fn set_order(&self, option: &[u8]) -> Option<SetOrder> {
        match option {
            b"active_plugins" => Some(SetOrder::Sorted),
            b"sticky_posts" | b"auto_update_plugins" | b"auto_update_themes" | b"site_admins" => {
                Some(SetOrder::Kept)
            }
            _ => self
                .wordpress
                .setting
                .config
                .rules
                .set_options
                .contains(option)
                .then_some(SetOrder::Kept),
        }
    }

    /// Merges two different changes to one text.
    pub fn merge_inside(
        &self,
        position: usize,
        base: Option<&Value>,
        source: &Row,
        target: &Row,
        on_dispute: OnDispute,
    ) -> Option<Value> {
        let (theirs, ours) = (source.cells[position].as_text()?, target.cells[position].as_text()?);
        let is_option =
            self.kind().is_some_and(Kind::holds_options) && self.value_position() == Some(position);
        let option = if is_option { self.value_name(target) } else { b"" };
        let base = base
            .and_then(Value::as_text)
            .filter(|base| !base.is_empty())
            .or_else(|| first_value(option));
        let merged = match (option, base) {
            (b"cron", _) => content::merge_cron(base, theirs, ours, on_dispute),
            _ if self.wordpress.mode == Mode::Restore => None,
            _ if is_option && let Some(order) = self.set_order(option) => {
                content::merge_set(base, theirs, ours, order)
            }
            _ if LINE_LISTS.contains(&option) => {
                content::merge_line_list(base, theirs, ours, on_dispute)
            }
            _ if self.kind() == Some(Kind::PostMeta)
                && self.value_name(target) == footnotes::KEY.as_bytes() =>
            {
                content::merge_footnotes(base, theirs, ours, on_dispute)
            }
            (b"sidebars_widgets", _) => widgets::merge_sidebars(base, theirs, ours, on_dispute),
            _ if option.starts_with(b"theme_mods_") => {
                let theirs = with_switch_time_of(ours, theirs).unwrap_or_else(|| theirs.into());
                content::merge(base, &theirs, ours, on_dispute)
            }
            (_, Some(base))
                if self.is_user_meta(target, companions::ROLES)
                    && companions::replace_one_role([base, theirs, ours]) =>
            {
                None
            }
            // Each side began from the theme's file, so these are two versions and not two additions.
            (_, None) if self.layout.text(target, "post_type").starts_with(b"wp_template") => None,
            _ if self.kind() == Some(Kind::Posts)
                && self.layout.position("post_content") == Some(position) =>
            {
                content::merge_post_content(base.unwrap_or_default(), theirs, ours, on_dispute)
            }
            _ => content::merge(base, theirs, ours, on_dispute),
        };
        merged.map(Value::text)
    }
}

/// A theme's mods note when it was switched off, which two sides never do in the same second.
fn with_switch_time_of(model: &[u8], mods: &[u8]) -> Option<Vec<u8>> {
    let time = php::parse(model)?.get("sidebars_widgets")?.get("time")?.as_int()?;
    rewrite_serialized(mods, "sidebars_widgets.time", &mut |_| Some(php::int(time)))
}
