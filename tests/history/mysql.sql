-- WordPress's own types and keys, for the columns that the rules read.
CREATE TABLE wp_options (
    option_id bigint unsigned AUTO_INCREMENT PRIMARY KEY, option_name varchar(191) NOT NULL DEFAULT '' UNIQUE,
    option_value longtext NOT NULL, autoload varchar(20) NOT NULL DEFAULT 'yes');
CREATE TABLE wp_posts (
    ID bigint unsigned AUTO_INCREMENT PRIMARY KEY, post_author bigint unsigned NOT NULL DEFAULT 1,
    post_date datetime NOT NULL DEFAULT '2026-01-01 00:00:00', post_date_gmt datetime NOT NULL DEFAULT '2026-01-01 00:00:00',
    post_content longtext NOT NULL, post_title text NOT NULL, post_excerpt text NOT NULL,
    post_status varchar(20) NOT NULL DEFAULT 'publish', post_name varchar(200) NOT NULL DEFAULT '',
    post_modified datetime NOT NULL DEFAULT '0000-00-00 00:00:00', post_modified_gmt datetime NOT NULL DEFAULT '0000-00-00 00:00:00',
    post_parent bigint unsigned NOT NULL DEFAULT 0, guid varchar(255) NOT NULL DEFAULT '',
    post_type varchar(20) NOT NULL DEFAULT 'post', comment_count bigint NOT NULL DEFAULT 0,
    KEY (post_name(191)), KEY (post_parent), KEY (post_author));
CREATE TABLE wp_postmeta (
    meta_id bigint unsigned AUTO_INCREMENT PRIMARY KEY, post_id bigint unsigned NOT NULL DEFAULT 0,
    meta_key varchar(255), meta_value longtext, KEY (post_id), KEY (meta_key(191)));
CREATE TABLE wp_comments (
    comment_ID bigint unsigned AUTO_INCREMENT PRIMARY KEY, comment_post_ID bigint unsigned NOT NULL DEFAULT 0,
    comment_author tinytext NOT NULL, comment_content text NOT NULL, comment_approved varchar(20) NOT NULL DEFAULT '1',
    comment_type varchar(20) NOT NULL DEFAULT 'comment', comment_parent bigint unsigned NOT NULL DEFAULT 0,
    KEY (comment_post_ID), KEY (comment_parent));
CREATE TABLE wp_terms (
    term_id bigint unsigned AUTO_INCREMENT PRIMARY KEY, name varchar(200) NOT NULL DEFAULT '',
    slug varchar(200) NOT NULL DEFAULT '', KEY (slug(191)));
CREATE TABLE wp_term_taxonomy (
    term_taxonomy_id bigint unsigned AUTO_INCREMENT PRIMARY KEY, term_id bigint unsigned NOT NULL DEFAULT 0,
    taxonomy varchar(32) NOT NULL DEFAULT '', description longtext NOT NULL, parent bigint unsigned NOT NULL DEFAULT 0,
    count bigint NOT NULL DEFAULT 0, UNIQUE (term_id, taxonomy));
CREATE TABLE wp_term_relationships (
    object_id bigint unsigned NOT NULL DEFAULT 0, term_taxonomy_id bigint unsigned NOT NULL DEFAULT 0,
    term_order int NOT NULL DEFAULT 0, PRIMARY KEY (object_id, term_taxonomy_id), KEY (term_taxonomy_id));
CREATE TABLE wp_users (
    ID bigint unsigned AUTO_INCREMENT PRIMARY KEY, user_login varchar(60) NOT NULL DEFAULT '',
    user_pass varchar(255) NOT NULL DEFAULT '', user_email varchar(100) NOT NULL DEFAULT '', KEY (user_login));
CREATE TABLE wp_usermeta (
    umeta_id bigint unsigned AUTO_INCREMENT PRIMARY KEY, user_id bigint unsigned NOT NULL DEFAULT 0,
    meta_key varchar(255), meta_value longtext, KEY (user_id));

-- On MySQL, only such a key is a mere number that a merge may change. Orders name theirs, and so collide.
CREATE TABLE orders (id bigint AUTO_INCREMENT PRIMARY KEY, thing int, value int);
CREATE TABLE notes (
    thing varchar(20) PRIMARY KEY, about bigint, value int, FOREIGN KEY (about) REFERENCES orders (id));

INSERT INTO wp_options (option_name, option_value) VALUES
    ('siteurl', 'https://site.example'), ('home', 'https://site.example'), ('blog_public', '1'),
    ('blogname', 'Site'), ('active_plugins', 'a:0:{}');
INSERT INTO wp_users (user_login, user_email) VALUES ('admin', 'admin@site.example');
