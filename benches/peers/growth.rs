//! How time, memory and space grow with the site, its branches and its history.

use std::path::Path;

use crate::data::{Content, branch_again, run_sql};
use crate::measure::{DATABASE, MERGE, ROUNDS, Samples, binary, folder, forkpress, shell};

pub fn rows() {
    for rows in [1_000_000, 10_000_000] {
        let folder = folder();
        let root = folder.path();
        let mut content = Content::project(root, rows);
        let [mut merge, mut diff, mut create]: [Samples; 3] = Default::default();
        for _ in 0..ROUNDS {
            run_sql(&root.join("site").join(DATABASE), &content.edit_both(root, 100).concat());
            assert!(
                diff.forkpress(root, "branch diff work")["rows"].as_array().unwrap().len() > 90
            );
            assert_eq!(merge.forkpress(root, MERGE)["status"], "completed");
            forkpress(root, "branch delete work --force");
            create.forkpress(root, "branch create work");
        }
        let differences = shell(root, &format!("sqldiff --primarykey {{site,main}}/{DATABASE}"));
        let is_of_site = |line: &&str| line.split(' ').take(3).any(|word| word.starts_with("wp_"));
        assert_eq!(differences.lines().find(is_of_site), None);
        merge.report(&format!("merge, {rows} rows, 100 edits a side"), &[]);
        diff.report("`branch diff`, the same", &[]);
        create.report("`branch create`, the same", &[]);
    }
}

/// One branch is merged again and again, and takes main's edits in between.
pub fn history() {
    const MERGES: usize = 1000;
    const SAMPLED: usize = 20;
    let folder = folder();
    let root = folder.path();
    let mut content = Content::project(root, 20_000);
    let mut merges = 0;
    for until in [MERGES / 10, MERGES] {
        let [mut merge, mut history]: [Samples; 2] = Default::default();
        while merges < until {
            content.edit_both(root, 5);
            for arguments in [MERGE, "branch merge main --into work"] {
                merges += 1;
                let is_sampled = merges + SAMPLED > until;
                let samples = if is_sampled { &mut merge } else { &mut Samples::default() };
                assert_eq!(samples.forkpress(root, arguments)["status"], "completed");
            }
        }
        for _ in 0..ROUNDS {
            assert!(history.forkpress(root, "branch history")["runs"][0]["id"].is_u64());
        }
        merge.report(&format!("merge after {until} merges, 20000 rows, 5 edits a side"), &[]);
        history.report("`branch history`, the same", &[]);
    }
}

/// A year of a busy main: 1,000 merges with 1,000 rows rewritten before each, and every 50 merges an
/// undo and a `gc`.
pub fn year() {
    const MERGES: usize = 1000;
    const SAMPLED: usize = 20;
    let folder = folder();
    let root = folder.path();
    let rows = "CREATE TABLE orders (id INTEGER PRIMARY KEY AUTOINCREMENT, total); CREATE TABLE pages (id TEXT PRIMARY KEY);
        INSERT INTO orders WITH RECURSIVE n (i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 20000) SELECT i, 0 FROM n";
    shell(root, &format!("mkdir -p main/wp-content/database; sqlite3 main/{DATABASE} '{rows}'"));
    forkpress(root, "init");
    forkpress(root, "branch create work");
    shell(root, "echo \"retention = '0s'\" > .forkpress/config.toml");
    let [mut first, mut last, mut others]: [Samples; 3] = Default::default();
    for merge in 0..MERGES {
        let sales =
            format!("UPDATE orders SET total = total + 1 WHERE (id - 1) / 1000 = {}", merge % 20);
        run_sql(&root.join("main").join(DATABASE), &sales);
        run_sql(
            &root.join("work").join(DATABASE),
            &format!("INSERT INTO pages VALUES ('{merge}')"),
        );
        let samples = match merge {
            ..SAMPLED => &mut first,
            _ if merge + SAMPLED >= MERGES => &mut last,
            _ => &mut others,
        };
        assert_eq!(samples.forkpress(root, MERGE)["changes"]["rows"], 1);
        if merge % 50 == 25 {
            for arguments in ["branch undo", MERGE, "gc"] {
                forkpress(root, arguments);
            }
        }
        if merge % 10 == 9 {
            forkpress(root, "branch merge main --into work");
        }
    }
    first.report("merge into a busy main, the first 20", &[]);
    last.report("the last 20 of 1,000", &[]);
}

/// What `.forkpress` holds, and how often a merge syncs.
pub fn space() {
    const BRANCHES: usize = 10;
    let folder = folder();
    let root = folder.path();
    let mut content = Content::site(root, 200_000);
    shell(
        root,
        "cd site/wp-content; mkdir -p uploads; head -c 200M /dev/urandom > uploads/film.mp4",
    );
    forkpress(root, "init --from site");
    let row = |what: &str, figure: String| println!("| {what} | {figure} | | | |");
    let megabytes = |path: &str| shell(root, &format!("du -sm --apparent-size {path} | cut -f1"));
    let size = |what: &str, path: &str| row(what, format!("{} MiB", megabytes(path).trim()));
    size("a site's database, beside 200 MiB of uploads", &format!("site/{DATABASE}"));
    size("`.forkpress/git` after `init`", ".forkpress/git");
    size("`.forkpress` after `init`", ".forkpress");
    for branch in (0..BRANCHES).map(|number| format!("b{number}")) {
        forkpress(root, &format!("branch create {branch}"));
        run_sql(&root.join(&branch).join(DATABASE), &content.edits(100, 1));
        forkpress(root, &format!("branch merge {branch} --into main"));
    }
    size(&format!("`.forkpress` with {BRANCHES} branches, each merged"), ".forkpress");

    forkpress(root, "branch create work");
    for files in [0, 100] {
        content.edit_both(root, 100);
        shell(
            root,
            &format!("for n in $(seq {files}); do echo $n > work/wp-includes/$n.txt; done"),
        );
        row(&format!("syncs in a merge of 100 rows and {files} files"), syncs(root));
        branch_again(root);
    }
}

fn syncs(root: &Path) -> String {
    let trace =
        format!("strace -fo trace -e fsync,fdatasync,syncfs,sync '{}' -q {MERGE}", binary());
    shell(root, &format!("{trace}; grep -c 'sync[a-z]*(' trace")).trim().into()
}
