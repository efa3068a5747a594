//! A throwaway MariaDB or MySQL server, with a WordPress site in its database `wordpress`.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::Command;

use mysql::prelude::Queryable;
use mysql::{Conn, OptsBuilder};

use crate::data::{Content, MAKE_SITE};
use crate::measure::{DATABASE, shell};

const SCRIPT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/wordpress/mysql-server.sh");
pub const LIVE: &str = "wordpress";

pub struct Server {
    pub folder: PathBuf,
}

impl Server {
    /// Makes `root/server`, and `root/site` for its files and its SQLite plugin.
    pub fn start(root: &Path, cache_megabytes: usize) -> Self {
        let server = Self { folder: root.join("server") };
        let options = format!("--innodb-buffer-pool-size={cache_megabytes}M ${{SERVER_ARGS:-}}");
        shell(root, MAKE_SITE);
        shell(root, &format!("SERVER_ARGS=\"{options}\" bash '{SCRIPT}' create server site"));
        server
    }

    pub fn socket(&self) -> String {
        self.folder.join("run/s").display().to_string()
    }

    /// The start of a command line for `mysql` or `mysqldump`.
    pub fn client(&self, program: &str) -> String {
        format!(
            "\"${{MYSQL_PREFIX:+$MYSQL_PREFIX/bin/}}{program}\" --no-defaults --protocol=socket -S '{}' -uroot",
            self.socket()
        )
    }

    pub fn connect(&self, database: &str) -> Conn {
        let options = OptsBuilder::new().socket(Some(self.socket())).user(Some("root"));
        // As WordPress does, which has dates of zero.
        Conn::new(options.db_name(Some(database)).init(vec!["SET sql_mode = ''"])).unwrap()
    }

    pub fn run(&self, database: &str, script: &str) {
        run(&mut self.connect(database), script);
    }

    pub fn fill(&self, rows: usize) -> Content {
        let (mut connection, mut batches) = (self.connect(LIVE), BTreeMap::<_, String>::new());
        let mut send = |head: &str, batch: &str| {
            run(&mut connection, &format!("{head} VALUES {}", &batch[1..]));
        };
        let content = Content::generate(rows, |insert| {
            let (head, row) = insert.trim_end_matches(';').split_once(" VALUES ").unwrap();
            let batch = batches.entry(head.to_owned()).or_default();
            if batch.len() > 1 << 20 {
                send(head, &std::mem::take(batch));
            }
            batch.extend([",", row]);
        });
        batches.iter().for_each(|(head, batch)| send(head, batch));
        content
    }

    /// A hash of every value in WordPress's tables.
    pub fn digest(&self, database: &str) -> String {
        let client = self.client("mysql");
        self.hash(&format!("{client} --default-character-set=utf8mb4 -NB --raw --quick {database}"))
    }

    /// The same of a branch.
    pub fn digest_of_branch(&self, branch: &Path) -> String {
        let file = branch.join(DATABASE);
        self.hash(&format!("sqlite3 -bail -tabs -nullvalue NULL '{}'", file.display()))
    }

    fn hash(&self, client: &str) -> String {
        let tables: Vec<String> = self.connect(LIVE).query("SHOW TABLES LIKE 'wp%'").unwrap();
        let select = |table: &String| {
            let key = if table == "wp_term_relationships" { "1, 2" } else { "1" };
            format!("SELECT * FROM {table} ORDER BY {key};")
        };
        let script = String::from_iter(tables.iter().map(select));
        shell(&self.folder, &format!("{client} <<<'{script}' | b2sum"))
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        let _ = Command::new("bash").args([SCRIPT, "kill"]).arg(&self.folder).status();
    }
}

/// `query_drop` would report only the first statement's error.
pub fn run(connection: &mut Conn, script: &str) {
    let mut results = connection.query_iter(script).unwrap();
    while let Some(rows) = results.iter() {
        rows.for_each(|row| drop(row.unwrap()));
    }
}
