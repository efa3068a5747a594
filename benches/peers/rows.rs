//! Merging, comparing and taking back rows.

use std::path::Path;
use std::process::Command;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use crate::data::{Content, run_sql};
use crate::measure::{DATABASE, FORKPRESS, ROUNDS, Samples, folder, forkpress, output, shell};

const MERGE: &str = "branch merge work --into main";

/// Runs `peer.py` with `$PYTHON`, and returns what it prints.
fn python(folder: &Path, arguments: &str) -> String {
    let mut command = Command::new(std::env::var("PYTHON").unwrap_or("python3".into()));
    command
        .arg(concat!(env!("CARGO_MANIFEST_DIR"), "/benches/peers/peer.py"))
        .args(arguments.split(' '));
    output(command.current_dir(folder)).trim().into()
}

/// These peers time themselves, so that Python's start is not held against them.
fn time_python(samples: &mut Samples, folder: &Path, arguments: &str) {
    rustix::fs::sync();
    samples.times.push(Duration::from_secs_f64(python(folder, arguments).parse().unwrap()));
}

fn project(root: &Path, rows: usize) -> Content {
    let content = Content::site(root, rows);
    forkpress(root, "init --from site");
    forkpress(root, "branch create work");
    content
}

pub fn merge(rows: usize, edits: usize) {
    let folder = folder();
    let root = folder.path();
    let mut content = project(root, rows);
    shell(
        root,
        &format!(
            "for copy in base source oracle session sqldiff; do cp site/{DATABASE} $copy.db; done"
        ),
    );
    python(root, "dolt-import base.db");
    let [mut ours, mut dolt, mut session, mut sqldiff, mut our_diff, mut their_diff]: [Samples; 6] =
        Default::default();
    for _ in 0..ROUNDS {
        let (target, source) = (content.edits(edits, 0), content.edits(edits, 1));
        let copies = [
            ("main", &target, &["oracle", "session", "sqldiff"][..]),
            ("work", &source, &["oracle", "source"]),
        ];
        for (branch, script, copies) in copies {
            run_sql(&root.join(branch).join(DATABASE), script);
            copies.iter().for_each(|copy| run_sql(&root.join(format!("{copy}.db")), script));
            std::fs::write(root.join(format!("{branch}.sql")), script).unwrap();
        }
        python(root, "dolt-edit");

        let found = our_diff.forkpress(root, "branch diff work")["rows"].as_array().unwrap().len();
        let statements = their_diff.shell(root, "sqldiff --primarykey base.db source.db | grep -c '^[A-Z]* .*\\bwp_[a-z]* \\|^INSERT INTO wp_'");
        assert!(found > edits * 9 / 10 && statements.trim().parse::<usize>().unwrap() >= found);
        assert_eq!(ours.forkpress(root, MERGE)["status"], "completed");
        time_python(&mut dolt, root, "dolt-merge");
        time_python(&mut session, root, "session-merge");
        sqldiff.shell(
            root,
            "sqldiff --primarykey --transaction base.db source.db | sqlite3 -bail sqldiff.db",
        );
        run_sql(&root.join("base.db"), &source);
    }
    let expected = python(root, "digest oracle.db");
    for result in [
        &format!("digest main/{DATABASE}"),
        "digest session.db",
        "digest sqldiff.db",
        "dolt-digest",
    ] {
        assert_eq!(python(root, result), expected, "{result}");
    }
    let size = format!("{rows} rows, {edits} edits");
    ours.report(
        &format!("merge, {size} a side"),
        &[("doltlite", &dolt), ("session", &session), ("sqldiff", &sqldiff)],
    );
    our_diff.report(&format!("`branch diff`, {size}"), &[("sqldiff", &their_diff)]);
    if edits <= 100 {
        beside_a_writer(root, &mut content, edits, &size);
    }
}

/// A site that writes every 5 ms makes the merge plan again under its lock.
fn beside_a_writer(root: &Path, content: &mut Content, edits: usize, size: &str) {
    let (mut merges, mut waits) = (Samples::default(), Samples::default());
    for _ in 0..ROUNDS {
        run_sql(&root.join("work").join(DATABASE), &content.edits(edits, 1));
        run_sql(&root.join("main").join(DATABASE), &content.edits(edits, 0));
        rustix::fs::sync();
        let done = AtomicBool::new(false);
        let write = || {
            let mut connection =
                rusqlite::Connection::open(root.join("main").join(DATABASE)).unwrap();
            // SQLite's own handler sleeps for up to 100 ms at a time, which would hide the real wait.
            connection
                .busy_handler(Some(|_| (std::thread::sleep(Duration::from_millis(1)), true).1))
                .unwrap();
            let mut longest = Duration::ZERO;
            while !done.load(Ordering::Relaxed) {
                let start = Instant::now();
                connection.execute_batch("BEGIN IMMEDIATE").unwrap();
                longest = longest.max(start.elapsed());
                connection
                    .execute_batch("UPDATE wp_users SET user_status = user_status + 1; COMMIT")
                    .unwrap();
                std::thread::sleep(Duration::from_millis(5));
            }
            longest
        };
        std::thread::scope(|scope| {
            let writer = scope.spawn(write);
            let merged = scope.spawn(|| merges.forkpress(root, MERGE)).join();
            done.store(true, Ordering::Relaxed);
            assert_eq!(merged.unwrap()["status"], "completed");
            waits.times.push(writer.join().unwrap());
        });
    }
    merges.report(&format!("merge into a busy site, {size}"), &[]);
    waits.report("its writer's longest wait", &[]);
}

pub fn recover(rows: usize, edits: usize) {
    let folder = folder();
    let root = folder.path();
    let mut content = project(root, rows);
    let (main, expected) =
        (format!("digest main/{DATABASE}"), python(root, &format!("digest site/{DATABASE}")));
    run_sql(&root.join("work").join(DATABASE), &content.edits(edits, 1));
    let [mut back, mut undo, mut restore]: [Samples; 3] = Default::default();
    for _ in 0..ROUNDS {
        let failpoint =
            "FORKPRESS_TEST_FAILPOINT=before-metadata-commit FORKPRESS_TEST_FAILPOINT_ACTION=exit";
        shell(root, &format!("{failpoint} '{FORKPRESS}' {MERGE} || [[ $? == 86 ]]"));
        let settled = back.forkpress(root, "recover-crash --restore-target-db --restore-files");
        assert_eq!(settled["settled"][0]["status"], "rolled_back");
        assert_eq!(forkpress(root, MERGE)["status"], "completed");
        assert_eq!(undo.forkpress(root, "branch undo")["status"], "completed");
        restore.shell(root, &format!("cp site/{DATABASE} restored.db && sync restored.db"));
    }
    assert_eq!(python(root, &main), expected);
    back.report(
        &format!("`recover-crash`, {rows} rows, {edits} edits"),
        &[("cp and sync", &restore)],
    );
    undo.report("`branch undo`, the same", &[("cp and sync", &restore)]);
}
