//! A site with the shape of WordPress, and the edits that the demo makes to it.

use std::path::{Path, PathBuf};

use forkpress::project::Config;
use forkpress::{Result, durable};
use rusqlite::Connection;

const STYLESHEET: &str = "wp-content/themes/plain/style.css";
const STYLES: &str = "body {\n  color: black;\n}\n\nh1 {\n  font-size: 2em;\n}\n";

const CONTENT: &str = "
    PRAGMA journal_mode = WAL;
    CREATE TABLE wp_options (
        option_id INTEGER PRIMARY KEY AUTOINCREMENT, option_name TEXT COLLATE NOCASE NOT NULL UNIQUE,
        option_value TEXT NOT NULL, autoload TEXT NOT NULL DEFAULT 'yes');
    CREATE TABLE wp_posts (
        ID INTEGER PRIMARY KEY AUTOINCREMENT, post_title TEXT NOT NULL, post_name TEXT NOT NULL,
        post_content TEXT NOT NULL DEFAULT '', post_type TEXT NOT NULL DEFAULT 'post',
        post_status TEXT NOT NULL DEFAULT 'publish', comment_count INTEGER NOT NULL DEFAULT 0);
    CREATE TABLE wp_comments (
        comment_ID INTEGER PRIMARY KEY AUTOINCREMENT, comment_post_ID INTEGER NOT NULL,
        comment_content TEXT NOT NULL, comment_approved TEXT NOT NULL DEFAULT '1');
    INSERT INTO wp_options (option_name, option_value) VALUES
        ('home', 'https://bakery.example'), ('blogname', 'The Bakery'), ('active_plugins', 'a:0:{}');
    INSERT INTO wp_posts (post_title, post_name) VALUES ('Hello', 'hello');
    INSERT INTO wp_posts (post_title, post_name, post_type, post_content) VALUES ('About', 'about', 'page',
        '<!-- wp:paragraph --><p>We open at 8.</p><!-- /wp:paragraph -->' || char(10) ||
        '<!-- wp:paragraph --><p>We bake bread.</p><!-- /wp:paragraph -->');
";

pub struct Site(PathBuf);

impl Site {
    pub fn at(folder: &Path) -> Self {
        Self(folder.into())
    }

    pub fn create(folder: &Path) -> Result<()> {
        let site = Self::at(folder);
        site.write("index.php", "<?php // The front door.\n")?;
        site.write("wp-content/database/.htaccess", "Require all denied\n")?;
        site.write(STYLESHEET, STYLES)?;
        site.sql(CONTENT)
    }

    fn write(&self, path: &str, text: &str) -> Result<()> {
        let path = self.0.join(path);
        durable::create_dirs(path.parent().unwrap_or(&self.0))?;
        durable::write(&path, text.as_bytes(), 0o644)
    }

    fn connect(&self) -> Result<Connection> {
        Ok(Connection::open(self.0.join(Config::default().database))?)
    }

    fn sql(&self, script: &str) -> Result<()> {
        Ok(self.connect()?.execute_batch(script)?)
    }

    pub fn work_on_main(&self) -> Result<()> {
        self.write(STYLESHEET, &STYLES.replace("black", "brown"))?;
        self.sql(
            "INSERT INTO wp_posts (post_title, post_name) VALUES ('New hours', 'new-hours');
             UPDATE wp_posts SET post_content = replace(post_content, 'at 8', 'at 7') WHERE ID = 2;",
        )
    }

    pub fn work_on_promo(&self) -> Result<()> {
        self.write(STYLESHEET, &STYLES.replace("2em", "3em"))?;
        self.write("wp-content/plugins/coupons/coupons.php", "<?php /* Plugin Name: Coupons */\n")?;
        self.sql(
            r#"INSERT INTO wp_posts (post_title, post_name) VALUES ('Spring sale', 'spring-sale');
               UPDATE wp_posts SET post_content = replace(post_content, 'bread', 'bread and cakes') WHERE ID = 2;
               UPDATE wp_options SET option_value = 'a:1:{i:0;s:19:"coupons/coupons.php";}' WHERE option_name = 'active_plugins';"#,
        )
    }

    pub fn receive_comment(&self) -> Result<()> {
        self.sql(
            "INSERT INTO wp_comments (comment_post_ID, comment_content) VALUES (1, 'Lovely bread!');
             UPDATE wp_posts SET comment_count = comment_count + 1 WHERE ID = 1;",
        )
    }

    /// What a failing disk might do to the posts. Nobody has the database open.
    pub fn lose_a_page(&self) -> Result<()> {
        let select = "SELECT rootpage, page_size FROM sqlite_schema, pragma_page_size WHERE name = 'wp_posts'";
        let place = |row: &rusqlite::Row<'_>| Ok((row.get::<_, u32>(0)?, row.get::<_, u32>(1)?));
        let (page, size) = self.connect()?.query_row(select, [], place)?;
        let zeros = (u64::from((page - 1) * size), vec![0; size as usize]);
        durable::patch(&self.0.join(Config::default().database), [Ok(zeros)].into_iter())
    }

    /// What is in the site now, read without forkpress.
    pub fn facts(&self) -> Result<Vec<String>> {
        let connection = self.connect()?;
        let queries = [
            "SELECT 'posts:    ' || group_concat(post_title, ', ') FROM wp_posts WHERE post_type = 'post'",
            "SELECT 'About:    ' || replace(replace(replace(post_content, '<!-- wp:paragraph --><p>', ''), \
             '</p><!-- /wp:paragraph -->', ''), char(10), ' ') FROM wp_posts WHERE ID = 2",
            "SELECT 'comments: ' || group_concat(comment_content, ', ') FROM wp_comments",
        ];
        let facts = queries.iter().map(|query| connection.query_row(query, [], |row| row.get(0)));
        let mut facts = facts.collect::<Result<Vec<String>, _>>()?;
        let plugins = durable::list(&self.0.join("wp-content/plugins"))?;
        let names: Vec<_> = plugins.iter().filter_map(|path| path.file_name()?.to_str()).collect();
        facts.push(format!(
            "plugins:  {}",
            if names.is_empty() { "none".into() } else { names.join(", ") }
        ));
        Ok(facts)
    }
}
