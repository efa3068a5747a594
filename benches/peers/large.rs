//! Large merges into a site that keeps writing, beside the plain SQL that made the change.

use std::path::Path;

use crate::data::{Content, branch_again, run_sql};
use crate::measure::{DATABASE, MERGE, Samples, folder, python, shell};
use crate::visitors;

/// What each side does. The result must be as if only the source had done its part.
struct Work {
    name: String,
    source: String,
    target: String,
}

fn series(count: usize) -> String {
    format!("WITH RECURSIVE n (i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < {count})")
}

/// As the SQLite driver carries out `ALTER TABLE`.
fn new_default(root: &Path, round: usize) -> String {
    let schema = |kind: &str| {
        let select = format!(
            "SELECT sql || ';' FROM sqlite_schema WHERE tbl_name = 'wp_postmeta' AND type = '{kind}'"
        );
        shell(root, &format!("sqlite3 plain.db \"{select}\""))
    };
    let (table, indexes) = (schema("table"), schema("index"));
    let (_, columns) = table.split_once('(').unwrap();
    let columns =
        columns.replacen(&format!("DEFAULT '{round}'"), &format!("DEFAULT '{}'", round + 1), 1);
    assert!(!table.ends_with(&columns), "{table}");
    format!(
        "CREATE TABLE t ({columns} INSERT INTO t SELECT * FROM wp_postmeta; DROP TABLE wp_postmeta;
         ALTER TABLE t RENAME TO wp_postmeta; {indexes}"
    )
}

fn work(root: &Path, rows: usize, kind: usize, round: usize) -> Work {
    let only = |name: &str, source| Work { name: name.into(), source, target: String::new() };
    match kind {
        0 => only("a new default in the table of meta", new_default(root, round)),
        1 => only(
            "search and replace in every post",
            format!(
                "UPDATE wp_posts SET post_content = replace(post_content, ' {}', ' new')",
                ["a", "b", "c"][round]
            ),
        ),
        2 => {
            let (count, first) = (rows / 5, 100 * rows * (round + 1));
            let insert = format!(
                "{} INSERT INTO wp_posts (ID, post_author, post_content, post_title, post_excerpt, post_name, to_ping, pinged, post_content_filtered)
                 SELECT {first} + i, 1, printf('<p>%.200c</p>', char(97 + i % 26)), 'Import ' || i, '', 'import-{round}-' || i, '', '', '' FROM n",
                series(count)
            );
            only(&format!("an import of {count} posts"), insert)
        }
        _ => {
            let edit = |side| {
                format!(
                    "UPDATE wp_posts SET post_title = '{side}{round}-' || ID WHERE ID % 8 = 0 AND ID < {}",
                    rows * 8 / 100
                )
            };
            let name = format!("{} conflicts with `--on-conflict`", rows / 100);
            Work { name, source: edit("work"), target: edit("main") }
        }
    }
}

pub fn merge(rows: usize, rounds: usize) {
    let folder = folder();
    let root = folder.path();
    let mut content = Content::project(root, rows);
    shell(root, &format!("mv site/{DATABASE} plain.db"));
    for kind in 0..4 {
        let ([mut merges, mut waits, mut plain], mut name) =
            (<[Samples; 3]>::default(), String::new());
        for round in 0..rounds {
            let Work { name: own, source, target } = work(root, rows, kind, round);
            name = own;
            let script = format!("BEGIN; {source}; COMMIT");
            run_sql(&root.join("work").join(DATABASE), &script);
            run_sql(&root.join("main").join(DATABASE), &target);
            plain.time(|| run_sql(&root.join("plain.db"), &script));
            let visits = visitors::beside(root, &mut content, &mut waits, || {
                let merged =
                    merges.forkpress(root, &format!("{MERGE} --on-conflict source --force"));
                assert_eq!(merged["status"], "completed");
            });
            run_sql(&root.join("plain.db"), &visits);
            branch_again(root);
        }
        merges.report(&format!("{name}, among {rows} rows"), &[("plain SQL", &plain)]);
        waits.report("its writer's longest wait", &[("plain SQL", &plain)]);
    }
    assert_eq!(python(root, &format!("digest main/{DATABASE}")), python(root, "digest plain.db"));
}
