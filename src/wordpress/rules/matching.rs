//! Finds the rules that name a row.
//!
//! All that depends only on the table, or on a value's name, is worked out once. What is left for
//! each row is to look at what it belongs to, and only where a rule asks for that.

use std::cell::RefCell;
use std::collections::HashMap;
use std::rc::Rc;
use std::sync::Arc;

use bstr::BString;

use super::TableRules;
use super::facts::Facts;
use crate::rules::{self, Origin, Pack, Patterns, Rule, Selector, Sort};
use crate::sqlite::{Column, Layout, Row};
use crate::wordpress::WordPress;
use crate::wordpress::packs::RuleId;
use crate::wordpress::site::{Kind, Known};

/// Meta keys repeat, but options do not.
const REMEMBERED_NAMES: usize = 4096;

/// Picks one of a rule's lists: its `data`, or what that comes `from`.
pub type List = fn(&Rule) -> &[Selector];

/// A rule that may name rows of a table, by its selectors of one sort.
#[derive(Clone, Copy)]
struct Candidate {
    id: RuleId,
    kind: rules::Kind,
    sort: Sort,
    position: Option<usize>,
}

/// A rule that names a row.
#[derive(Clone, Copy)]
pub struct Hit<'a> {
    pub pack: &'a Pack,
    pub rule: &'a Rule,
    pub sort: Sort,
    /// The column that it names, or that holds the option's or the meta's value.
    pub position: Option<usize>,
    pub id: RuleId,
}

impl Hit<'_> {
    /// Whether it names all of the row, and not one column or some keys.
    pub fn is_whole(&self) -> bool {
        self.sort != Sort::Column && self.rule.keys.is_empty()
    }

    /// Whether a merge may leave what it names as the target has it.
    pub fn is_kept_apart(&self) -> bool {
        use rules::Kind::{Environment, LiveOnly, Volatile};
        matches!(self.rule.kind, Environment | LiveOnly | Volatile)
    }
}

/// The candidates for one table.
pub struct Matcher {
    list: List,
    /// Those that it was made for. A table may have others in another state.
    columns: Arc<[Column]>,
    /// Conditions narrow a rule's data, and not what that comes from.
    has_conditions: bool,
    all: Rc<[Candidate]>,
    /// Those left for each name, if any depends on the name.
    by_name: Option<RefCell<HashMap<BString, Rc<[Candidate]>>>>,
    /// The table that each reference leads to.
    targets: HashMap<RuleId, String>,
    pub(super) facts: Facts,
}

/// Whether a selector of this sort can name a row of such a table. What is said of a thing holds
/// for its parts too, unless the rule is about its own columns.
fn reaches(sort: Sort, rule: rules::Kind, table: Kind) -> bool {
    let has_parts = !matches!(rule, rules::Kind::Label | rules::Kind::NaturalKey);
    let of = |thing, parts: &[Kind]| table == thing || has_parts && parts.contains(&table);
    match sort {
        Sort::Option => table.holds_options(),
        Sort::Meta | Sort::Field => table.object().is_some(),
        Sort::PostMeta => table == Kind::PostMeta,
        Sort::UserMeta => table == Kind::UserMeta,
        Sort::TermMeta => table == Kind::TermMeta,
        Sort::CommentMeta => table == Kind::CommentMeta,
        Sort::PostType => of(
            Kind::Posts,
            &[Kind::PostMeta, Kind::Relationships, Kind::Comments, Kind::CommentMeta],
        ),
        Sort::CommentType => of(Kind::Comments, &[Kind::CommentMeta]),
        Sort::Role => of(Kind::Users, &[Kind::UserMeta, Kind::Comments, Kind::CommentMeta]),
        Sort::Taxonomy => {
            of(Kind::Terms, &[Kind::TermTaxonomy, Kind::TermMeta, Kind::Relationships])
        }
        Sort::Assignment => table == Kind::Relationships,
        Sort::Table | Sort::Column | Sort::Event | Sort::File => false,
    }
}

impl WordPress<'_> {
    /// For `list` of each active rule. `table` is in lower case.
    pub fn matcher(&self, table: &str, layout: &Layout, list: List) -> Matcher {
        let kind = self.known.get(table).map(|known: &Known| known.kind);
        let value = kind.and_then(Kind::named_values).and_then(|(_, it)| layout.position(it));
        let (mut all, mut targets) = (Vec::<Candidate>::new(), HashMap::new());
        for (id, rule) in self.numbered_rules() {
            let is_table = |it| self.is_called(table, it, self.setting.rules.pack(id.0).origin);
            let start = all.len();
            for selector @ &Selector { sort, ref name } in list(rule) {
                let positions = match sort {
                    Sort::Table if is_table(name) => vec![None],
                    Sort::Column if is_table(selector.halves().0) => {
                        let is_meant =
                            |it: &str| Patterns::matches(selector.halves().1, it.as_bytes());
                        let names = layout.names().enumerate();
                        names.filter(|(_, it)| is_meant(it)).map(|(at, _)| Some(at)).collect()
                    }
                    _ if kind.is_some_and(|kind| reaches(sort, rule.kind, kind)) => {
                        vec![value.filter(|_| sort.is_cell())]
                    }
                    _ => continue,
                };
                for position in positions {
                    if !all[start..].iter().any(|it| (it.sort, it.position) == (sort, position)) {
                        all.push(Candidate { id, kind: rule.kind, sort, position });
                    }
                }
            }
            if all.len() > start && !rule.to.is_empty() {
                targets.insert(id, self.resolve(table, &rule.to));
            }
        }
        let by_name = all.iter().any(|it| it.sort.is_named_value()).then(RefCell::default);
        Matcher {
            list,
            columns: Arc::clone(&layout.columns),
            has_conditions: false,
            all: all.into(),
            by_name,
            targets,
            facts: Facts::default(),
        }
    }

    /// The matcher of the rules' own data, which is kept, since it is asked for again and again.
    pub(super) fn data_matcher(&self, table: &str, layout: &Layout) -> Rc<Matcher> {
        let mut matchers = self.matchers.borrow_mut();
        if let Some(known) = matchers.get(table).filter(|it| it.columns == layout.columns) {
            return Rc::clone(known);
        }
        let matcher = self.matcher(table, layout, |rule| &rule.data);
        let matcher = Rc::new(Matcher { has_conditions: true, ..matcher });
        matchers.insert(table.into(), Rc::clone(&matcher));
        matcher
    }
}

impl Matcher {
    pub fn is_empty(&self) -> bool {
        self.all.is_empty()
    }

    pub fn target(&self, hit: &Hit<'_>) -> &str {
        self.targets.get(&hit.id).map_or("", String::as_str)
    }
}

impl<'a> TableRules<'a> {
    fn hit(&self, Candidate { id, sort, position, .. }: Candidate) -> Hit<'a> {
        let pack = self.wordpress.setting.rules.pack(id.0);
        Hit { pack, rule: &pack.rules[id.1], sort, position, id }
    }

    /// The rules that may name some row of the table.
    pub fn possible_hits(&self) -> impl Iterator<Item = Hit<'a>> {
        self.matcher.all.iter().map(|candidate| self.hit(*candidate))
    }

    /// The rules of a `wanted` kind whose data the row is, or has in it.
    pub fn hits(
        &self,
        row: &Row,
        wanted: impl Fn(rules::Kind) -> bool,
    ) -> impl Iterator<Item = Hit<'a>> {
        self.hits_in(&self.matcher, row, move |hit| wanted(hit.rule.kind))
    }

    /// The same for any list. `wanted` is asked before anything is looked up.
    pub fn hits_in(
        &self,
        matcher: &Matcher,
        row: &Row,
        wanted: impl Fn(&Hit<'a>) -> bool,
    ) -> impl Iterator<Item = Hit<'a>> {
        let candidates = self.candidates(matcher, row);
        (0..candidates.len()).map(move |at| self.hit(candidates[at])).filter(move |hit| {
            let names = |name: &[u8]| is_named((matcher.list)(hit.rule), hit.sort, name);
            let mut conditions = hit.rule.conditions.iter().filter(|_| matcher.has_conditions);
            wanted(hit)
                && self.belongs(row, hit.sort, &names)
                && conditions.all(|(name, values)| values.contains(&self.attribute(row, name)))
        })
    }

    /// The rules that say what becomes of the `whole` row, or else of its parts. Where the project
    /// has one, those of plugins' packs do not count.
    pub fn deciding(&self, row: &Row, whole: bool) -> Vec<Hit<'a>> {
        let is_own = |hit: &Hit<'_>| hit.pack.origin == Origin::Project;
        let wanted =
            |hit: &Hit<'_>| hit.rule.kind.decides() && (hit.is_whole() == whole || is_own(hit));
        let mut hits: Vec<_> = self.hits_in(&self.matcher, row, wanted).collect();
        let own: Vec<_> = hits.iter().copied().filter(is_own).collect();
        let overrules = |own: &Hit<'_>, hit: &Hit<'_>| {
            own.is_whole() || (own.position, &own.rule.keys) == (hit.position, &hit.rule.keys)
        };
        hits.retain(|hit| {
            hit.is_whole() == whole
                && !(hit.pack.origin == Origin::Plugin && own.iter().any(|it| overrules(it, hit)))
        });
        hits
    }

    /// Whether a rule of this kind names the cell.
    pub fn is(&self, kind: rules::Kind, row: &Row, position: usize) -> bool {
        self.matcher.all.iter().any(|it| it.kind == kind && it.position == Some(position))
            && self.hits(row, |own| own == kind).any(|hit| hit.position == Some(position))
    }

    fn candidates(&self, matcher: &Matcher, row: &Row) -> Rc<[Candidate]> {
        let Some(by_name) = &matcher.by_name else { return Rc::clone(&matcher.all) };
        let name = self.value_name(row);
        if let Some(known) = by_name.borrow().get(bstr::BStr::new(name)) {
            return Rc::clone(known);
        }
        let fits = |it: &Candidate| {
            !it.sort.is_named_value() || is_named((matcher.list)(self.hit(*it).rule), it.sort, name)
        };
        let found: Rc<[_]> = matcher.all.iter().copied().filter(fits).collect();
        if by_name.borrow().len() < REMEMBERED_NAMES {
            by_name.borrow_mut().insert(name.into(), Rc::clone(&found));
        }
        found
    }
}

fn is_named(list: &[Selector], sort: Sort, name: &[u8]) -> bool {
    list.iter().any(|selector| selector.sort == sort && selector.matches(name))
}
