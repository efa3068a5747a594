//! What `main` runs on. The other branches are always on SQLite.

use std::cell::RefCell;
use std::path::PathBuf;
use std::sync::{Mutex, MutexGuard, PoisonError};

use mysql::prelude::Queryable;
use mysql::{Conn, OptsBuilder, Row};

use super::support::{Project, WORDPRESS};

/// Its SQL must suit both engines.
pub trait Engine: Sized {
    fn init() -> (Self, Project);

    fn sql(&self, project: &Project, sql: &str);

    /// Each row, with `|` between its cells.
    fn select(&self, project: &Project, sql: &str) -> Vec<String>;
}

const UPLOADS: &str = "wp-content/uploads/index.php";

pub struct Sqlite;

impl Engine for Sqlite {
    fn init() -> (Self, Project) {
        let project = Project::site(&format!(
            "PRAGMA synchronous = OFF; BEGIN; {WORDPRESS};
             CREATE TABLE orders (id INTEGER PRIMARY KEY, thing, value);
             CREATE TABLE notes (thing TEXT PRIMARY KEY, about REFERENCES orders, value);
             DELETE FROM wp_posts; DELETE FROM wp_term_relationships; UPDATE wp_term_taxonomy SET count = 0; COMMIT"
        ));
        project.write(&format!("main/{UPLOADS}"), "");
        project.ok("init");
        (Self, project)
    }

    fn sql(&self, project: &Project, sql: &str) {
        project.sql("main", sql);
    }

    fn select(&self, project: &Project, sql: &str) -> Vec<String> {
        project.select("main", sql)
    }
}

/// A live site on the server that `tests/wordpress/mysql-server.sh` made in `$HISTORY_SERVER`.
pub struct Mysql {
    connection: RefCell<Conn>,
    _site: Project,
    _turn: MutexGuard<'static, ()>,
}

/// The site's user has only one database, so histories take turns.
static DATABASE: Mutex<()> = Mutex::new(());

impl Engine for Mysql {
    fn init() -> (Self, Project) {
        let turn = DATABASE.lock().unwrap_or_else(PoisonError::into_inner);
        let server = std::env::var_os("HISTORY_SERVER").map(PathBuf::from);
        let server = server.expect("run .forgejo/tests/test-mysql-history.sh");
        let settings = std::fs::read_to_string(server.join("server.env")).unwrap();
        let password = settings.lines().find_map(|it| it.strip_prefix("password=")).unwrap();
        let socket = server.join("run/s").display().to_string();
        let options = OptsBuilder::new().socket(Some(&socket)).user(Some("wp"));
        let mut connection = Conn::new(options.pass(Some(password))).unwrap();
        let fresh =
            "SET sql_mode = 'STRICT_ALL_TABLES,PIPES_AS_CONCAT'; DROP DATABASE IF EXISTS wordpress;
            CREATE DATABASE wordpress COLLATE utf8mb4_unicode_520_ci; USE wordpress";
        run(&mut connection, &format!("{fresh}; {}", include_str!("mysql.sql")));

        // No step starts WordPress, so it and the SQLite plugin are only their landmarks.
        let [site, project] = [(); 2].map(|()| Project::empty_in(&std::env::temp_dir()));
        for file in ["index.php", "wp-load.php", UPLOADS] {
            site.write(&format!("site/{file}"), "<?php\n");
        }
        site.write("site/wp-settings.php", "<?php require ABSPATH . WPINC . '/version.php';");
        for file in ["sqlite/db.php", "database/version.php"] {
            site.write(&format!("plugin/wp-includes/{file}"), "<?php\n");
        }
        let config = format!(
            "<?php
             define('DB_NAME', 'wordpress');
             define('DB_USER', 'wp');
             define('DB_PASSWORD', '{password}');
             define('DB_HOST', 'localhost:{socket}');
             define('DB_CHARSET', 'utf8mb4');
             $table_prefix = 'wp_';
             require_once ABSPATH . 'wp-settings.php';"
        );
        site.write("site/wp-config.php", config);
        project.write(".forkpress/config.toml", "format = 1\nmysql.tables = ['orders', 'notes']");
        project
            .ok(&format!("init --live {0}/site --sqlite-plugin {0}/plugin", site.root.display()));
        (Self { connection: connection.into(), _site: site, _turn: turn }, project)
    }

    fn sql(&self, _: &Project, sql: &str) {
        run(&mut self.connection.borrow_mut(), sql);
    }

    fn select(&self, _: &Project, sql: &str) -> Vec<String> {
        let text =
            |row: Row| Vec::from_iter(row.unwrap().into_iter().map(mysql::from_value::<String>));
        self.connection.borrow_mut().query_map(sql, |row| text(row).join("|")).unwrap()
    }
}

/// One statement at a time, so that none fails unseen.
fn run(connection: &mut Conn, script: &str) {
    for statement in script.split(';').filter(|it| !it.trim().is_empty()) {
        connection.query_drop(statement).expect(statement);
    }
}
