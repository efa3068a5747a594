//! What to do when both sides changed one cell.

use super::references::rewrite_serialized;
use super::site::Kind;
use super::treatment::first_value;
use super::{Mode, Role, TableRules, companions, footnotes, widgets};
use crate::content::{self, OnDispute, SetOrder, php};
use crate::merge::rulings::Likeness;
use crate::plan::{Side, Sides};
use crate::rules;
use crate::sqlite::{Row, Value};

pub(super) const DATES: [&str; 2] = ["post_date", "post_date_gmt"];
pub(super) const NO_DATE: &[u8] = b"0000-00-00 00:00:00";
/// Options with one item on each line.
const LINE_LISTS: [&[u8]; 4] =
    [b"disallowed_keys", b"blacklist_keys", b"moderation_keys", b"ping_sites"];

impl TableRules<'_> {
    /// Whether both sides' increases to this cell add up.
    pub fn is_counter(&self, row: &Row, position: usize) -> bool {
        self.is(rules::Kind::Counter, row, position)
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
            _ if self.is(rules::Kind::Stamp, target, position) => {
                let [theirs, ours] = [source, target].map(|row| row.cells[position].as_integer());
                let by_number =
                    theirs.zip(ours).map(|(a, b)| if a > b { Side::Source } else { Side::Target });
                Some((by_number.unwrap_or(later(position)), "the later time stands"))
            }
            // A plain copy of what a page builder keeps elsewhere.
            Role::Data
                if self.value_position() != Some(position)
                    && self.is(rules::Kind::Bookkeeping, target, position) =>
            {
                let old = base.map(|base| &base.cells[position]);
                let merged = self.merge_inside(position, old, source, target, OnDispute::Conflict);
                merged.is_none().then_some((Side::Target, "it is only a copy"))
            }
            // In the driver's `COLUMN_KEY`, UNI outranks MUL.
            Role::Derived
                if self.kind() == Some(Kind::Driver)
                    && self.layout.position("column_key") == Some(position) =>
            {
                Some((later(position), "the stronger key stands"))
            }
            _ if self.is_respelled(target, position) => Some((keeper, "both mean the same")),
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

    /// Whether the value of an option or a meta row is a list whose order does not matter.
    pub(super) fn is_set(&self, row: &Row) -> bool {
        self.value_position().is_some_and(|at| self.is(rules::Kind::Set, row, at))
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
            (b"active_plugins", _) => content::merge_set(base, theirs, ours, SetOrder::Sorted),
            _ if self.is(rules::Kind::Set, target, position) => merge_list(base, theirs, ours),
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

/// A set in serialized data, in JSON, or between commas.
fn merge_list(base: Option<&[u8]>, source: &[u8], target: &[u8]) -> Option<Vec<u8>> {
    let is_plain =
        |text: &[u8]| !php::looks_serialized(text) && !content::json::looks_like_json(text);
    if !base.into_iter().chain([source, target]).all(is_plain) {
        return content::merge_set(base, source, target, SetOrder::Kept);
    }
    let [base, source, target] = [base.unwrap_or_default(), source, target].map(|text| {
        let mut list = php::array();
        let members = text.split(|byte| *byte == b',').filter(|it| !it.is_empty());
        members.for_each(|member| list.push(php::string(member)));
        content::Node::from(list).to_bytes()
    });
    let merged = content::merge_set(Some(&base), &source, &target, SetOrder::Kept)?;
    let merged = php::parse(&merged)?;
    Some(bstr::join(",", merged.entries().filter_map(|(_, member)| member.as_bytes())))
}

/// A theme's mods note when it was switched off, which two sides never do in the same second.
fn with_switch_time_of(model: &[u8], mods: &[u8]) -> Option<Vec<u8>> {
    let time = php::parse(model)?.get("sidebars_widgets")?.get("time")?.as_int()?;
    rewrite_serialized(mods, "sidebars_widgets.time", &mut |_| Some(php::int(time)))
}
