//! What a change to one of WordPress's rows has to do with other changes. See [`crate::merge::marks`].
//!
//! Each stage that looks at two changes together needs a mark here by which they meet. Each stage
//! that acts on one change alone needs it to be no plain one.

use bstr::ByteSlice;

use super::companions::THEME_OPTIONS;
use super::identity::ONE_PER_THEME;
use super::references::Bond;
use super::site::Kind;
use super::treatment::{CACHE, DERIVED};
use super::{Matcher, TableRules, Treatment, WordPress, uploads};
use crate::merge::marks::{Mark, Meaning, Relation};
use crate::merge::rules::Columns;
use crate::plan::Lookups;
use crate::rules::{self, Computation};
use crate::sqlite::diff::Pair;
use crate::sqlite::{Database, Row, Table, Value};

/// A plan reads these, whichever rows it changes.
const SETTINGS: [&[u8]; 7] = [
    b"home",
    b"siteurl",
    b"upload_path",
    b"upload_url_path",
    b"permalink_structure",
    b"active_plugins",
    b"active_sitewide_plugins",
];

pub struct TableMeaning<'a> {
    rules: TableRules<'a>,
    /// The rules of which some rows are a source.
    sources: Matcher,
    /// Finds the product that a post is, or is a variation of, if the site is a shop.
    product: Option<String>,
}

impl<'a> WordPress<'a> {
    pub(super) fn meaning(&'a self, table: &Table, database: &Database) -> TableMeaning<'a> {
        let rules = self.rules(table, database);
        let is_shop =
            self.active_rules().any(|it| it.compute == Some(Computation::WoocommerceProducts));
        let is_part = |kind| matches!(kind, Kind::PostMeta | Kind::Relationships);
        let product = rules.known.filter(|site| is_shop && is_part(site.kind)).map(|site| {
            format!(
                "SELECT iif(post_type = 'product', ID, post_parent) FROM {} \
                 WHERE ID = ? AND post_type IN ('product', 'product_variation')",
                site.quoted(Kind::Posts)
            )
        });
        let sources = self.matcher(&rules.name, &rules.layout, |rule| &rule.from);
        TableMeaning { rules, sources, product }
    }
}

impl TableMeaning<'_> {
    fn product_of(&self, row: &Row) -> Option<Mark> {
        let (rules, select) = (&self.rules, self.product.as_ref()?);
        let site = rules.known?;
        let post = rules.layout.integer(row, site.kind.id_column())?;
        let product = rules.wordpress.look_up(select, post)?;
        Some(Mark::row(Relation::Touches, site.table(Kind::Posts), &[product]))
    }

    fn changes(&self, [before, after]: &Pair, column: &str) -> bool {
        let cells = [before, after].map(|row| self.rules.layout.cell(row.as_ref()?, column));
        matches!(cells, [Some(old), Some(new)] if old != new)
    }

    /// Whether it is a post that is found by its name or by its place in a menu.
    fn is_structure(&self, row: &Row) -> bool {
        let post_type = self.rules.layout.text(row, "post_type");
        self.rules.kind() == Some(Kind::Posts)
            && (ONE_PER_THEME.contains(&post_type)
                || matches!(post_type, b"nav_menu_item" | b"wp_navigation"))
    }

    /// How a change to the row bears on all other rows, if it does.
    fn reach(&self, row: &Row, change: &Pair) -> Option<Relation> {
        let (rules, name) = (&self.rules, self.rules.value_name(row));
        match rules.kind() {
            Some(kind) if kind.holds_options() => {
                let is_setting = SETTINGS.contains(&name)
                    || THEME_OPTIONS.iter().any(|it| name == it.as_bytes());
                let is_marker = || rules.wordpress.is_version_marker(rules, row);
                is_setting
                    .then_some(Relation::Governs)
                    .or(is_marker().then_some(Relation::Migrates))
            }
            Some(Kind::Blogs) => {
                (!self.changes(change, "last_updated")).then_some(Relation::Governs)
            }
            Some(_) => None,
            None => (rules.possible_hits().any(|hit| hit.rule.kind == rules::Kind::Migration))
                .then_some(Relation::Migrates),
        }
    }

    fn mark_references(&self, row: &Row, is_new: bool, marks: &mut Vec<Mark>) {
        let rules = &self.rules;
        let terms = rules.known.filter(|site| site.kind == Kind::Relationships);
        let terms = terms.map(|site| site.table(Kind::TermTaxonomy));
        rules.rewritten(row, &mut |to| {
            let mut mark = |it| marks.push(Mark::row(it, to.table, &[Value::Integer(to.id)]));
            match to.bond {
                // A term may have any number of posts, which have nothing to do with each other.
                Bond::Owner if Some(to.table) == terms => {
                    mark(Relation::Counts);
                    mark(Relation::Uses);
                }
                Bond::Owner => mark(Relation::Touches),
                Bond::Needs if is_new => mark(Relation::Uses),
                _ => {}
            }
            None
        });
        let files = if is_new { rules.addresses(row) } else { Vec::new() };
        marks.extend(files.into_iter().map(|(_, file)| Mark::new(Relation::Uses, file)));
    }

    /// The terms whose counts change with a post's status, or in their own rows.
    fn mark_counts(&self, row: &Row, change: &Pair, marks: &mut Vec<Mark>) {
        let (rules, Some(site)) = (&self.rules, self.rules.known) else { return };
        let terms = match site.kind {
            Kind::TermTaxonomy => vec![rules.identity(row)],
            Kind::Posts if self.changes(change, "post_status") => {
                let links = site.quoted(Kind::Relationships);
                let select = format!("SELECT term_taxonomy_id FROM {links} WHERE object_id = ?");
                let ask = |it: &Database| it.query(&select, &rules.identity(row)).ok();
                rules.wordpress.databases().filter_map(ask).flatten().collect()
            }
            _ => return,
        };
        let table = site.table(Kind::TermTaxonomy);
        marks.extend(terms.iter().map(|term| Mark::row(Relation::Counts, table, term)));
    }

    /// A variation names its attribute's term by the slug.
    fn mark_slugs(&self, [before, after]: &Pair, marks: &mut Vec<Mark>) {
        let (rules, slug) = (&self.rules, |it: &[u8]| ("slug", it.to_vec()));
        match (rules.kind(), before, after) {
            (Some(Kind::Terms), Some(old), _) => {
                marks.push(Mark::new(Relation::Ends, slug(rules.layout.text(old, "slug"))));
            }
            (Some(Kind::PostMeta), _, Some(new)) => {
                let terms = super::woocommerce::terms_named(rules, new);
                marks.extend(terms.iter().map(|it| Mark::new(Relation::Uses, slug(&it.1))));
            }
            _ => {}
        }
    }

    fn mark_derived(&self, [before, after]: &Pair, marks: &mut Vec<Mark>) {
        let (rules, site) = (&self.rules, self.rules.wordpress.prefix_of(&self.rules.name));
        let versions = [before.as_slice(), after.as_slice()];
        for (rule, id) in rules.outdated_by(&self.sources, versions, |_| true) {
            marks.extend([None, id].map(|id| Mark::new(Relation::Outdates, (site, rule, id))));
        }
        for row in after.iter().filter(|row| self.is_cache(row)) {
            let name = [Value::text(rules.value_name(row))];
            marks.push(Mark::row(Relation::Derives, &rules.name, &name));
            for hit in rules.hits(row, |kind| kind == rules::Kind::Derived) {
                let id = hit.rule.per.as_ref().and_then(|it| rules.layout.integer(row, it));
                marks.push(Mark::new(Relation::Derives, (site, hit.id, id)));
            }
        }
    }
}

impl Meaning for TableMeaning<'_> {
    fn columns(&self) -> &Columns {
        &self.rules
    }

    fn mark(&self, change @ [before, after]: &Pair, marks: &mut Vec<Mark>) {
        let rules = &self.rules;
        for (row, is_new) in [(before, false), (after, true)] {
            let Some(row) = row else { continue };
            self.mark_references(row, is_new, marks);
            self.mark_counts(row, change, marks);
            marks.extend(self.product_of(row));
            let claims = rules.claims(row).into_iter();
            marks
                .extend(claims.map(|(_, column, key)| Mark::new(Relation::Touches, (column, key))));
            for file in uploads::files(rules, row) {
                marks.extend([Relation::Touches, Relation::Ends].map(|it| Mark::new(it, &file)));
            }
            marks.extend(self.reach(row, change).map(|it| Mark::new(it, ())));
            if self.is_structure(row) {
                marks.push(Mark::new(Relation::Reshapes, &rules.name));
            }
            // A row that a rule holds back is missing from the result, too.
            let may_end = after.is_none()
                || self.changes(change, "post_status")
                    && rules.layout.text(row, "post_status") == b"trash"
                || rules.treatment(row) != Treatment::Merge;
            if may_end && rules.naming.is_empty() {
                marks.push(Mark::row(Relation::Ends, &rules.name, &rules.identity(row)));
            }
        }
        // Moves that have nothing else in common can add up to a loop.
        if self.changes(change, "post_parent") || self.changes(change, "parent") {
            marks.push(Mark::new(Relation::Touches, (&rules.name, "moves")));
        }
        self.mark_slugs(change, marks);
        self.mark_derived(change, marks);
    }

    fn look_up(&self, change: &Pair, lookups: &mut Lookups) {
        super::lookups::add(&self.rules, change, lookups);
    }

    fn is_plain(&self, change @ [before, after]: &Pair) -> bool {
        use Kind::{CommentMeta, Comments, PostMeta, Posts, Relationships, UserMeta, Users};
        let rules = &self.rules;
        let is_ordinary = |row: &Row| {
            rules.treatment(row) == Treatment::Merge
                && rules.deciding(row, false).iter().all(|hit| !hit.is_kept_apart())
                && rules.hits(row, |kind| kind == rules::Kind::Warning).next().is_none()
                && !self.is_structure(row)
                && !rules.layout.text(row, "post_name").ends_with_str("-autosave-v1")
                && uploads::files(rules, row).is_empty()
                && self.product_of(row).is_none()
        };
        let is_content = |kind| {
            matches!(
                kind,
                Posts | PostMeta | Comments | CommentMeta | Relationships | Users | UserMeta
            )
        };
        rules.kind().is_none_or(is_content)
            && change.iter().flatten().all(is_ordinary)
            && !self.changes(change, "post_parent")
            && rules.is_work(before.as_slice(), after.as_slice())
    }

    fn is_own(&self, change: &Pair) -> bool {
        change.iter().flatten().all(|row| {
            matches!(self.rules.treatment(row), Treatment::Live { .. } | Treatment::Keep(_))
                && self.product_of(row).is_none()
        })
    }

    fn is_cache(&self, row: &Row) -> bool {
        matches!(self.rules.treatment(row), CACHE | DERIVED)
    }

    fn is_data(&self, row: &Row) -> bool {
        matches!(self.rules.treatment(row), Treatment::Merge | Treatment::Live { .. })
    }
}
