//! What is amiss by WordPress's own rules. The database is sound all the same, so these are warnings.

use std::path::Path;

use super::Finding;
use crate::Result;
use crate::sqlite::sql::quote;
use crate::sqlite::{Database, Value};
use crate::tree::path;
use crate::wording::some_of;
use crate::wordpress::{Kind, Known, recognize};

/// Nine tenths of 2^31, where a plugin's `int` column or a 32-bit PHP overflows.
const NEAR_LIMIT: i64 = (1 << 31) / 10 * 9;
const EXAMPLES: usize = 5;

struct Checker<'a> {
    database: &'a Database,
    branch: &'a str,
    findings: Vec<Finding>,
}

#[tracing::instrument(level = "debug", name = "check_wordpress", skip_all)]
pub(super) fn check(database: &Database, branch: &str, uploads: &Path) -> Result<Vec<Finding>> {
    let mut checker = Checker { database, branch, findings: Vec::new() };
    let known = recognize(&database.schema);
    for site in known.values() {
        checker.orphans(site)?;
        match site.kind {
            Kind::Posts => checker.comment_counts(site)?,
            Kind::TermTaxonomy => checker.term_counts(site)?,
            Kind::PostMeta => checker.attachments(site, uploads)?,
            _ => {}
        }
    }
    checker.driver()?;
    for (table, counter) in database.counters()?.iter().filter(|_| !known.is_empty()) {
        if *counter >= NEAR_LIMIT {
            let message =
                format!("its IDs have reached {counter}; 32-bit code fails above 2147483647");
            let remedy =
                "lower `band_size` in the config, and check that plugins keep IDs in 64 bits";
            checker.warn("ids_near_limit", table, &message, remedy);
        }
    }
    Ok(checker.findings)
}

impl Checker<'_> {
    fn warn(&mut self, kind: &'static str, table: &str, message: &str, remedy: &str) {
        self.findings.push(Finding::warning(
            kind,
            format!("{table} of {}", self.branch),
            message,
            remedy,
        ));
    }

    fn has(&self, table: &str, columns: &[&str]) -> bool {
        let table = self.database.schema.table(table);
        table.is_some_and(|table| columns.iter().all(|column| table.column(column).is_some()))
    }

    /// How many values `select` gives that `counts` accepts, and the first few. `None` if none.
    fn sample(&self, select: &str, counts: impl Fn(&Value) -> bool) -> Result<Option<String>> {
        let mut statement = self.database.connection.prepare(select)?;
        let (mut rows, mut count, mut first) = (statement.raw_query(), 0, Vec::new());
        while let Some(row) = rows.next()? {
            let value = Value::from(row.get_ref(0)?);
            if counts(&value) {
                count += 1;
                first.extend((count <= EXAMPLES).then(|| format!("{:.200}", value.to_string())));
            }
        }
        Ok((count > 0).then(|| some_of(&first, ", ", count)))
    }

    fn orphans(&mut self, site: &Known) -> Result<()> {
        let links = match site.kind {
            Kind::Comments => vec![("orphaned_comments", "comment_post_ID", Kind::Posts)],
            Kind::Relationships => vec![
                ("orphaned_relationships", "term_taxonomy_id", Kind::TermTaxonomy),
                ("orphaned_relationships", "object_id", Kind::Posts),
            ],
            kind => Vec::from_iter(
                kind.object().map(|owner| ("orphaned_meta", kind.id_column(), owner)),
            ),
        };
        for (kind, column, owner) in links {
            let (id, taxonomies) = (owner.id_column(), site.table(Kind::TermTaxonomy));
            let mut rows = site.quoted(site.kind);
            if column == "object_id" {
                // Other taxonomies may be of links, of users, or of a plugin's own things.
                rows += &format!(
                    " JOIN {} USING (term_taxonomy_id) WHERE taxonomy IN ('category', 'post_tag', 'nav_menu')",
                    quote(taxonomies)
                );
            }
            if !self.has(site.table(owner), &[id])
                || column == "object_id" && !self.has(taxonomies, &["taxonomy"])
            {
                continue;
            }
            let select = format!(
                "SELECT wanted FROM (SELECT DISTINCT {column} AS wanted FROM {rows}) \
                 WHERE wanted != 0 AND wanted NOT IN (SELECT {id} FROM {})",
                site.quoted(owner)
            );
            if let Some(ids) = self.sample(&select, |_| true)? {
                let message =
                    format!("it has rows for what {} lacks: {column} {ids}", site.table(owner));
                self.warn(
                    kind,
                    site.table(site.kind),
                    &message,
                    "delete those rows, or restore what they belong to",
                );
            }
        }
        Ok(())
    }

    fn comment_counts(&mut self, site: &Known) -> Result<()> {
        let (posts, comments) = (site.table(Kind::Posts), site.table(Kind::Comments));
        if !self.has(posts, &["comment_count"])
            || !self.has(comments, &["comment_post_ID", "comment_approved"])
        {
            return Ok(());
        }
        let kinds =
            if self.has(comments, &["comment_type"]) { "+comment_type IS NOT 'note'" } else { "1" };
        let select = format!(
            "SELECT ID FROM {} LEFT JOIN (SELECT comment_post_ID AS post, count(*) AS approved FROM {} \
             WHERE CAST(comment_approved AS TEXT) = '1' AND {kinds} GROUP BY 1) ON post = ID \
             WHERE comment_count != coalesce(approved, 0)",
            quote(posts),
            quote(comments),
        );
        if let Some(ids) = self.sample(&select, |_| true)? {
            let message = format!("comment_count is wrong for ID {ids}");
            self.warn("wrong_count", posts, &message, "run `wp comment recount` with those IDs");
        }
        Ok(())
    }

    /// Only WordPress's own taxonomies: a plugin may count its terms in any way.
    fn term_counts(&mut self, site: &Known) -> Result<()> {
        let [terms, links, posts] =
            [Kind::TermTaxonomy, Kind::Relationships, Kind::Posts].map(|kind| site.table(kind));
        if !self.has(terms, &["count"])
            || !self.has(links, &["object_id"])
            || !self.has(posts, &["post_status"])
        {
            return Ok(());
        }
        let select = format!(
            "SELECT term_id FROM {} LEFT JOIN (SELECT term_taxonomy_id AS term, count(*) AS published \
             FROM {} JOIN {} ON ID = object_id WHERE post_status = 'publish' GROUP BY 1) \
             ON term = term_taxonomy_id \
             WHERE taxonomy IN ('category', 'post_tag') AND count != coalesce(published, 0)",
            quote(terms),
            quote(links),
            quote(posts),
        );
        if let Some(ids) = self.sample(&select, |_| true)? {
            let message = format!("count is wrong for term_id {ids}");
            self.warn("wrong_count", terms, &message, "run `wp term recount category post_tag`");
        }
        Ok(())
    }

    fn attachments(&mut self, site: &Known, uploads: &Path) -> Result<()> {
        let mut uploads = uploads.to_owned();
        uploads.extend(site.blog.iter().flat_map(|blog| ["sites", blog]));
        let is_missing = |name: &Value| {
            let is_local = |name: &&[u8]| !bstr::ByteSlice::contains_str(*name, "://");
            name.as_text()
                .filter(is_local)
                .is_some_and(|name| !path::below(&uploads, name).exists())
        };
        let table = site.table(Kind::PostMeta);
        let select =
            format!("SELECT meta_value FROM {} WHERE meta_key = '_wp_attached_file'", quote(table));
        if let Some(names) = self.sample(&select, is_missing)? {
            let remedy =
                "restore the files, or delete the attachments; offloaded media needs neither";
            self.warn(
                "attachment_missing",
                table,
                &format!("attachments have no file: {names}"),
                remedy,
            );
        }
        Ok(())
    }

    /// The SQLite driver trusts its own description of the schema, and drops a column that it lacks.
    fn driver(&mut self) -> Result<()> {
        let books = [
            ("_wp_sqlite_mysql_information_schema_columns", "TABLE_NAME", "COLUMN_NAME", "1"),
            // The older driver lists indexes here too, and keeps the rows of dropped tables.
            (
                "_mysql_data_types_cache",
                "table",
                "column_or_index",
                "upper(mysql_type) NOT IN ('KEY', 'UNIQUE', 'FULLTEXT', 'SPATIAL', 'INDEX') \
                 AND \"table\" IN (SELECT name FROM sqlite_schema)",
            ),
        ];
        let Some((book, table, column, filter)) =
            books.into_iter().find(|(book, table, column, _)| self.has(book, &[table, column]))
        else {
            return Ok(());
        };
        let select = format!(
            "WITH described(owner, field) AS (SELECT lower(\"{table}\"), lower({column}) FROM {book} WHERE {filter}), \
             actual AS (SELECT lower(own.name), lower(info.name) FROM sqlite_schema AS own, pragma_table_xinfo(own.name) AS info \
                 WHERE own.type = 'table' AND lower(own.name) IN (SELECT owner FROM described)) \
             SELECT owner || '.' || field FROM (SELECT * FROM described UNION ALL SELECT * FROM actual) \
             GROUP BY owner, field HAVING count(*) = 1"
        );
        if let Some(columns) = self.sample(&select, |_| true)? {
            let message = format!("it disagrees with the schema about {columns}");
            let remedy =
                "undo the change that bypassed WordPress, and make it again through `$wpdb`";
            self.warn("driver_schema_mismatch", book, &message, remedy);
        }
        Ok(())
    }
}
