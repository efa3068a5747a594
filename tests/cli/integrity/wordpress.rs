use crate::support::{Project, WORDPRESS};

#[test]
fn what_is_amiss_for_wordpress_is_a_warning() {
    let project = Project::site(WORDPRESS);
    project.write("main/wp-content/uploads/2026/there.png", "png");
    project.sql(
        "main",
        "INSERT INTO wp_postmeta VALUES (1, 1, '_wp_attached_file', '2026/there.png');
         INSERT INTO wp_comments (comment_post_ID, comment_approved) VALUES (1, '1'), (1, 'spam');
         UPDATE wp_posts SET comment_count = 1 WHERE ID = 1;
         CREATE TABLE _wp_sqlite_mysql_information_schema_columns (TABLE_NAME, COLUMN_NAME);
         INSERT INTO _wp_sqlite_mysql_information_schema_columns SELECT 'wp_terms', name FROM pragma_table_info('wp_terms');
         CREATE TABLE orders (post INTEGER REFERENCES wp_posts);",
    );
    project.ok("init");
    project.expect_clean();

    project.sql(
        "main",
        "PRAGMA foreign_keys = OFF;
         INSERT INTO wp_postmeta VALUES (2, 77, '_wp_attached_file', '2026/gone.png');
         INSERT INTO wp_comments (comment_post_ID) VALUES (78), (2);
         INSERT INTO wp_term_relationships (object_id, term_taxonomy_id) VALUES (79, 1), (2, 1), (1, 80);
         ALTER TABLE wp_terms ADD COLUMN unlisted TEXT;
         UPDATE sqlite_sequence SET seq = 2100000000 WHERE name = 'wp_users';
         INSERT INTO orders VALUES (81);",
    );
    let findings = project.ok("integrity check --full")["findings"].take();
    let line = |it: &serde_json::Value| {
        format!("{} {} {}", it["severity"], it["kind"], it["message"]).replace('"', "")
    };
    let mut lines: Vec<_> = findings.as_array().unwrap().iter().map(line).collect();
    lines.sort();
    assert_eq!(
        lines,
        [
            "warning attachment_missing attachments have no file: 2026/gone.png",
            "warning driver_schema_mismatch it disagrees with the schema about wp_terms.unlisted",
            "warning foreign_key_broken 1 of its rows refer to no row of wp_posts",
            "warning ids_near_limit its IDs have reached 2100000000; 32-bit code fails above 2147483647",
            "warning orphaned_comments it has rows for what wp_posts lacks: comment_post_ID 78",
            "warning orphaned_meta it has rows for what wp_posts lacks: post_id 77",
            "warning orphaned_relationships it has rows for what wp_posts lacks: object_id 79",
            "warning orphaned_relationships it has rows for what wp_term_taxonomy lacks: term_taxonomy_id 80",
            "warning wrong_count comment_count is wrong for ID 2",
            "warning wrong_count count is wrong for term_id 1",
        ]
    );
    project.ok("branch create work");
}
