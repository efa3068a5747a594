CREATE TABLE wp_options (
    option_id INTEGER PRIMARY KEY AUTOINCREMENT, option_name TEXT COLLATE NOCASE NOT NULL,
    option_value TEXT COLLATE NOCASE NOT NULL, autoload TEXT NOT NULL DEFAULT 'yes') STRICT;
CREATE UNIQUE INDEX wp_options__option_name ON wp_options (option_name);
CREATE TABLE wp_posts (
    ID INTEGER PRIMARY KEY AUTOINCREMENT, post_author INTEGER NOT NULL DEFAULT 1,
    post_date TEXT NOT NULL DEFAULT '2026-01-01 00:00:00', post_date_gmt TEXT NOT NULL DEFAULT '2026-01-01 00:00:00',
    post_content TEXT COLLATE NOCASE NOT NULL DEFAULT '', post_title TEXT COLLATE NOCASE NOT NULL DEFAULT '',
    post_excerpt TEXT NOT NULL DEFAULT '', post_status TEXT NOT NULL DEFAULT 'publish',
    post_name TEXT COLLATE NOCASE NOT NULL DEFAULT '', post_modified TEXT NOT NULL DEFAULT '2026-01-01 00:00:00',
    post_modified_gmt TEXT NOT NULL DEFAULT '2026-01-01 00:00:00', post_parent INTEGER NOT NULL DEFAULT 0,
    guid TEXT NOT NULL DEFAULT '', post_type TEXT NOT NULL DEFAULT 'post',
    comment_count INTEGER NOT NULL DEFAULT 0) STRICT;
CREATE INDEX wp_posts__post_name ON wp_posts (post_name);
CREATE TABLE wp_postmeta (
    meta_id INTEGER PRIMARY KEY AUTOINCREMENT, post_id INTEGER NOT NULL, meta_key TEXT COLLATE NOCASE,
    meta_value TEXT COLLATE NOCASE) STRICT;
CREATE INDEX wp_postmeta__post_id ON wp_postmeta (post_id);
CREATE TABLE wp_comments (
    comment_ID INTEGER PRIMARY KEY AUTOINCREMENT, comment_post_ID INTEGER NOT NULL,
    comment_author TEXT NOT NULL DEFAULT '', comment_content TEXT NOT NULL DEFAULT '',
    comment_approved TEXT NOT NULL DEFAULT '1', comment_type TEXT NOT NULL DEFAULT 'comment',
    comment_parent INTEGER NOT NULL DEFAULT 0) STRICT;
CREATE INDEX wp_comments__comment_post_ID ON wp_comments (comment_post_ID);
CREATE TABLE wp_terms (
    term_id INTEGER PRIMARY KEY AUTOINCREMENT, name TEXT NOT NULL, slug TEXT COLLATE NOCASE NOT NULL) STRICT;
CREATE TABLE wp_term_taxonomy (
    term_taxonomy_id INTEGER PRIMARY KEY AUTOINCREMENT, term_id INTEGER NOT NULL, taxonomy TEXT NOT NULL,
    description TEXT NOT NULL DEFAULT '', parent INTEGER NOT NULL DEFAULT 0, count INTEGER NOT NULL DEFAULT 0) STRICT;
CREATE UNIQUE INDEX wp_term_taxonomy__term_id_taxonomy ON wp_term_taxonomy (term_id, taxonomy);
CREATE TABLE wp_term_relationships (
    object_id INTEGER NOT NULL, term_taxonomy_id INTEGER NOT NULL, term_order INTEGER NOT NULL DEFAULT 0,
    PRIMARY KEY (object_id, term_taxonomy_id)) STRICT;
CREATE TABLE wp_users (
    ID INTEGER PRIMARY KEY AUTOINCREMENT, user_login TEXT COLLATE NOCASE NOT NULL,
    user_pass TEXT NOT NULL DEFAULT '', user_email TEXT COLLATE NOCASE NOT NULL DEFAULT '') STRICT;
CREATE TABLE wp_usermeta (
    umeta_id INTEGER PRIMARY KEY AUTOINCREMENT, user_id INTEGER NOT NULL, meta_key TEXT, meta_value TEXT) STRICT;

INSERT INTO wp_options (option_name, option_value) VALUES
    ('siteurl', 'https://site.example'), ('home', 'https://site.example'), ('blog_public', '1'),
    ('blogname', 'Site'), ('active_plugins', 'a:0:{}');
INSERT INTO wp_users (user_login, user_email) VALUES ('admin', 'admin@site.example');
INSERT INTO wp_posts (post_title, post_name, post_type, guid) VALUES
    ('Hello', 'hello', 'post', 'https://site.example/?p=1'), ('About', 'about', 'page', 'https://site.example/?p=2');
INSERT INTO wp_terms (name, slug) VALUES ('News', 'news');
INSERT INTO wp_term_taxonomy (term_id, taxonomy, count) VALUES (1, 'category', 1);
INSERT INTO wp_term_relationships (object_id, term_taxonomy_id) VALUES (1, 1);
