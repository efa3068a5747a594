//! The little that is asked of a server outside a snapshot or a plan.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use super::Server;
use super::session::{Session, quote};
use crate::sqlite::Value;
use crate::{Code, Error, Result};

impl Server {
    /// The collation of the site's options, as that of all its tables.
    pub(super) fn collation(&self, session: &Session) -> Result<String> {
        if let Some(own) = &self.own {
            return Ok(own.collation.clone());
        }
        let select = "SELECT TABLE_COLLATION FROM information_schema.tables WHERE TABLE_SCHEMA = DATABASE() AND TABLE_NAME = ?";
        let table = format!("{}options", self.prefix);
        session.query(select, &[&table])?.concat().pop().map(|it| it.to_string()).ok_or_else(|| {
            Error::failed(Code::SiteConfig, format!("{self} has no table {table}")).hint(
                "check DB_NAME and $table_prefix in the site's config, or install WordPress first",
            )
        })
    }

    /// The values of these options of the first site, and the collation of its tables.
    pub fn options<const N: usize>(
        &self,
        names: [&str; N],
        patience: Duration,
    ) -> Result<([Option<Vec<u8>>; N], String)> {
        let session = self.connect(patience)?;
        let (collation, table) =
            (self.collation(&session)?, quote(&format!("{}options", self.prefix)));
        let select = format!("SELECT option_value FROM {table} WHERE option_name = ?");
        let mut values = [const { None }; N];
        for (value, name) in values.iter_mut().zip(names) {
            *value = session.query(&select, &[name])?.concat().pop().map(|it| it.bytes().into());
        }
        Ok((values, collation))
    }

    /// Deletes the site transients whose names start so, in every site of a network.
    pub fn forget_transients(&self, start: &str, patience: Duration) -> Result<()> {
        let session = self.connect(patience)?;
        let select = "SELECT TABLE_NAME, COLUMN_NAME FROM information_schema.columns WHERE TABLE_SCHEMA = DATABASE()";
        let columns = Vec::from_iter(
            session.query(select, &[])?.into_iter().map(|it| [0, 1].map(|at| it[at].to_string())),
        );
        let own = self.own_tables(&columns.iter().map(|it| it[0].as_str()).collect());
        for [table, column] in columns.iter().filter(|it| own.contains(it[0].as_str())) {
            if table.ends_with("options") && column == "option_name"
                || table.ends_with("sitemeta") && column == "meta_key"
            {
                let (table, column) = (quote(table), quote(column));
                // Found first, since a `DELETE` with a pattern would lock every row.
                let stale = format!("SELECT {column} FROM {table} WHERE {column} LIKE ?");
                for name in
                    session.rows(&stale, vec![format!("%\\_transient\\_%{start}%").into()])?
                {
                    session.execute(&format!("DELETE FROM {table} WHERE {column} = ?"), name)?;
                }
            }
        }
        Ok(())
    }

    /// The latest time up to `limit` at which a post that meets `condition` was saved, in Unix seconds.
    pub fn last_post_edit(
        &self,
        condition: &str,
        limit: i64,
        patience: Duration,
    ) -> Result<Option<i64>> {
        let (session, mut newest) = (self.connect(patience)?, None);
        let tables = "SELECT TABLE_NAME FROM information_schema.columns WHERE TABLE_SCHEMA = DATABASE() \
            AND TABLE_NAME LIKE '%posts' AND COLUMN_NAME IN ('post_modified_gmt', 'post_status', 'post_type') \
            GROUP BY TABLE_NAME HAVING count(*) = 3";
        for table in session.query(tables, &[])?.concat() {
            let select = format!(
                "SELECT UNIX_TIMESTAMP(max(post_modified_gmt)) FROM {} WHERE {condition} AND post_modified_gmt <= FROM_UNIXTIME({limit})",
                quote(&table.to_string())
            );
            newest = newest.max(session.number(&select, &[])?);
        }
        Ok(newest)
    }

    /// Waits until the site's present connections have ended, but no longer than `limit`. Returns
    /// whether there may have been any.
    pub fn outlast_requests(&self, limit: Duration) -> bool {
        let wait = || {
            let (session, start) = (self.connect(limit)?, Instant::now());
            let select = "SELECT ID FROM information_schema.processlist WHERE DB = DATABASE() AND ID <> CONNECTION_ID()";
            let open = || {
                session.query(select, &[]).map(|rows| BTreeSet::<Value>::from_iter(rows.concat()))
            };
            let first = open()?;
            while !first.is_disjoint(&open()?) && start.elapsed() < limit {
                std::thread::sleep(Duration::from_millis(5));
            }
            Ok::<_, Error>(!first.is_empty())
        };
        wait().unwrap_or(true)
    }

    /// What makes merges into it less safe than they should be, each with its remedy.
    pub fn weaknesses(&self, patience: Duration) -> Result<Vec<Error>> {
        let session = self.connect(patience)?;
        let mut found = Vec::from_iter(self.objection_to_writes(&session)?);
        found.extend(self.unsynced_commits(&session)?);
        let all = super::catalog::of_server(&session)?;
        let own = self.own_tables(&all.iter().map(|it| it.name.as_str()).collect());
        found.extend(
            all.iter().filter(|it| own.contains(&*it.name)).filter_map(|it| self.objection_to(it)),
        );
        Ok(found)
    }

    pub(super) fn unsynced_commits(&self, session: &Session) -> Result<Option<Error>> {
        let setting = session.number("SELECT @@innodb_flush_log_at_trx_commit", &[])?;
        Ok(matches!(setting, Some(0 | 2)).then(|| {
            let message = "the server does not sync each commit, so its crash could lose a merge's rows and keep its files";
            Error::failed(Code::ServerRefused, message).hint("set innodb_flush_log_at_trx_commit to 1")
        }))
    }

    pub(super) fn objection_to_writes(&self, session: &Session) -> Result<Option<Error>> {
        let is_on = |sql| {
            Ok::<_, Error>(
                session
                    .query(sql, &[])?
                    .concat()
                    .last()
                    .is_some_and(|it| !matches!(&it.bytes()[..], b"0" | b"OFF")),
            )
        };
        let status = if session.is_mariadb { "SHOW SLAVE STATUS" } else { "SHOW REPLICA STATUS" };
        // Few users may ask that. MariaDB also tells everyone whether it is replicating.
        let has_source =
            session.attempt(status, Vec::new())?.is_ok() && !session.query(status, &[])?.is_empty();
        let why = if has_source || is_on("SHOW GLOBAL STATUS LIKE 'Slave_running'")? {
            "a replica"
        } else if is_on("SELECT @@read_only")? || is_on("SELECT @@innodb_read_only")? {
            "read-only"
        } else {
            return Ok(None);
        };
        let error = Error::failed(Code::ServerRefused, format!("the server of {self} is {why}"));
        Ok(Some(error.hint("point DB_HOST at the primary server, and let that take writes")))
    }

    pub(super) fn objection_to(&self, table: &super::definition::Definition) -> Option<Error> {
        let (name, engine) = (&table.name, &table.engine);
        let (message, hint) = if !engine.eq_ignore_ascii_case("InnoDB") {
            (
                format!("{name} is a {engine} table, whose writes cannot be rolled back"),
                format!("run: ALTER TABLE {} ENGINE=InnoDB", quote(name)),
            )
        } else if table.has_triggers && !self.settings.allow_triggers.contains(name) {
            (
                format!("{name} has triggers, which a merge would set off"),
                format!(
                    "if they may run for merged rows, add \"{name}\" to `mysql.allow_triggers` in the config"
                ),
            )
        } else {
            return None;
        };
        Some(Error::failed(Code::UnsupportedSchema, message).hint(hint))
    }
}
