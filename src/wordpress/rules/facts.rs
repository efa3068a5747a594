//! What a rule may ask about a row, and the row itself does not say: its post's type, its user's roles.

use std::cell::{OnceCell, RefCell};
use std::collections::BTreeMap;
use std::rc::Rc;

use bstr::BString;

use super::TableRules;
use crate::content::{Key, php};
use crate::merge::Mode;
use crate::rules::Sort;
use crate::sqlite::sql::quote;
use crate::sqlite::{Database, Row, Value};
use crate::wordpress::site::{Kind, Known};

/// Whoever has one of these works on the site, whatever other role they have.
const STAFF: [&str; 5] = ["administrator", "editor", "author", "contributor", "shop_manager"];

/// The answer to one question in each state, as far as it was needed.
type Answers = [OnceCell<Vec<BString>>; 3];
/// The target's place among them.
const TARGET: usize = 1;

/// What has been found out about one table's things, since each stage of a merge asks again.
#[derive(Default)]
pub(super) struct Facts(RefCell<Vec<(Sort, Question)>>);

struct Question {
    select: Rc<str>,
    by_id: BTreeMap<i64, Rc<Answers>>,
}

/// The query for the names that a thing has, given its ID.
fn question(sort: Sort, site: &Known) -> String {
    let [posts, comments, taxonomy, terms, user_meta] =
        [Kind::Posts, Kind::Comments, Kind::TermTaxonomy, Kind::Terms, Kind::UserMeta]
            .map(|kind| site.quoted(kind));
    match (sort, site.kind) {
        (Sort::PostType, Kind::CommentMeta) => format!(
            "SELECT post_type FROM {comments} JOIN {posts} ON ID = comment_post_ID WHERE comment_ID = ?"
        ),
        (Sort::PostType, _) => format!("SELECT post_type FROM {posts} WHERE ID = ?"),
        (Sort::CommentType, _) => {
            format!("SELECT comment_type FROM {comments} WHERE comment_ID = ?")
        }
        (Sort::Role, Kind::Comments | Kind::CommentMeta) => format!(
            "SELECT meta_value FROM {comments} JOIN {user_meta} USING (user_id) \
             WHERE comment_ID = ? AND meta_key LIKE '%capabilities'"
        ),
        (Sort::Role, _) => format!(
            "SELECT meta_value FROM {user_meta} WHERE user_id = ? AND meta_key LIKE '%capabilities'"
        ),
        (Sort::Taxonomy, Kind::Relationships) => {
            format!("SELECT taxonomy FROM {taxonomy} WHERE term_taxonomy_id = ?")
        }
        (Sort::Taxonomy, _) => format!("SELECT taxonomy FROM {taxonomy} WHERE term_id = ?"),
        _ => format!(
            "SELECT taxonomy || '.' || slug FROM {taxonomy} JOIN {terms} USING (term_id) \
             WHERE term_taxonomy_id = ?"
        ),
    }
}

fn ask(database: &Database, sort: Sort, select: &str, id: i64) -> Vec<BString> {
    // A state may well lack the table or the column.
    let values = database.query(select, &[Value::Integer(id)]).unwrap_or_default();
    let texts = values.iter().flatten().map(Value::bytes);
    let roles = |text: BString| {
        let name = |key: &Key<'_>| match key {
            Key::Name(name) => Some(BString::from(&**name)),
            Key::Int(_) => None,
        };
        php::parse(&text)
            .map_or(Vec::new(), |all| all.entries().filter_map(|(key, _)| name(key)).collect())
    };
    if sort == Sort::Role { texts.flat_map(roles).collect() } else { texts.collect() }
}

impl TableRules<'_> {
    /// Whether the row is, or is a part of, a thing of a sort that `names` accepts. Every state
    /// that has the thing must agree, except about a user, where main's word counts.
    pub(super) fn belongs(&self, row: &Row, sort: Sort, names: &dyn Fn(&[u8]) -> bool) -> bool {
        let Some(site) = self.known else { return true };
        let is_comment = matches!(site.kind, Kind::Comments | Kind::CommentMeta);
        let is_for_main = self.wordpress.setting.destination.is_main;
        let column = match (sort, site.kind) {
            (Sort::Role, _)
                if is_comment && !(is_for_main && self.wordpress.mode == Mode::Merge) =>
            {
                return false;
            }
            (Sort::Field, _) => return self.field_type(site, row).is_some_and(|it| names(&it)),
            (Sort::PostType, Kind::Posts) if !names(self.layout.text(row, "post_type")) => {
                return false;
            }
            (Sort::PostType, Kind::Comments) => "comment_post_ID",
            (Sort::Taxonomy | Sort::Assignment, Kind::Relationships) => "term_taxonomy_id",
            (Sort::Taxonomy, _) => "term_id",
            (Sort::PostType | Sort::CommentType | Sort::Role, kind) => kind.id_column(),
            _ => return true,
        };
        let Some(id) = self.layout.integer(row, column) else { return false };
        let (select, answers) = self.matcher.facts.about(sort, site, id);
        let states = (self.wordpress.databases().zip(&*answers))
            .map(|(database, known)| known.get_or_init(|| ask(database, sort, &select, id)));
        if sort == Sort::Role {
            let fits = |roles: &Vec<BString>| {
                roles.iter().any(|role| names(role))
                    && roles.iter().all(|role| names(role) || !STAFF.iter().any(|it| role == it))
            };
            let states = Vec::from_iter(states);
            let on_main = is_for_main.then(|| states[TARGET]);
            return match on_main.filter(|roles| !roles.is_empty()) {
                // What a customer wrote on main is content, and a branch may moderate it.
                Some(roles) => !is_comment && fits(roles),
                None => states.into_iter().any(fits),
            };
        }
        let mut found = states.flatten();
        found.next().is_some_and(|first| names(first)) && found.all(|other| names(other))
    }

    /// A cell, or else the meta of that name on the post or other object that the row is about.
    /// An assignment has its term's `taxonomy`.
    pub(super) fn attribute(&self, row: &Row, name: &str) -> BString {
        let taxonomy = |site: &Known| {
            let id = self.layout.integer(row, "term_taxonomy_id")?;
            Some(self.wordpress.look_up(&question(Sort::Taxonomy, site), id)?.bytes())
        };
        match (self.layout.cell(row, name), self.known) {
            (Some(cell), _) => cell.bytes(),
            (_, Some(site)) if site.kind == Kind::Relationships && name == "taxonomy" => {
                taxonomy(site).unwrap_or_default()
            }
            _ => self.sibling(row, name.as_bytes()).unwrap_or_default(),
        }
    }

    fn sibling(&self, row: &Row, key: &[u8]) -> Option<BString> {
        let site = self.known?;
        let meta = if site.kind == Kind::Posts { Kind::PostMeta } else { site.kind };
        let (table, object) =
            (site.quoted(meta.object().and(Some(meta))?), quote(meta.id_column()));
        let select = format!("SELECT meta_value FROM {table} WHERE {object} = ? AND +meta_key = ?");
        let values = [self.layout.cell(row, site.kind.id_column())?.clone(), Value::text(key)];
        self.wordpress.databases().find_map(|it| Some(it.value(&select, &values).ok()??.bytes()))
    }

    /// Beside a value `NAME`, ACF keeps in `_NAME` the slug of the post that defines its field.
    fn field_type(&self, site: &Known, row: &Row) -> Option<BString> {
        let (name, value) = (self.value_name(row), self.value(row));
        let may_hold_ids = value.starts_with(b"a:") || value.first()?.is_ascii_digit();
        let name = Some(name).filter(|name| may_hold_ids && !name.starts_with(b"_"))?;
        let slug = [Value::text(self.sibling(row, &[b"_", name].concat())?)];
        let posts = site.quoted(Kind::Posts);
        let select = format!(
            "SELECT post_content FROM {posts} WHERE post_name = ? AND +post_type = 'acf-field'"
        );
        let settings =
            self.wordpress.databases().find_map(|it| it.value(&select, &slug).ok()?)?;
        Some(php::parse(settings.as_text()?)?.get("type")?.as_bytes()?.as_ref().into())
    }
}

impl Facts {
    fn about(&self, sort: Sort, site: &Known, id: i64) -> (Rc<str>, Rc<Answers>) {
        let mut all = self.0.borrow_mut();
        let at = all.iter().position(|(own, _)| *own == sort).unwrap_or_else(|| {
            all.push((
                sort,
                Question { select: question(sort, site).into(), by_id: BTreeMap::new() },
            ));
            all.len() - 1
        });
        let Question { select, by_id } = &mut all[at].1;
        (Rc::clone(select), Rc::clone(by_id.entry(id).or_default()))
    }
}
