//! Merges beside other processes that read and write the same site.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use crate::support::Project;

/// Each transaction moves an amount between rows on different pages, so the sum shows a torn read.
const ACCOUNTS: &str = "
    CREATE TABLE account (id INTEGER PRIMARY KEY, balance INT, padding);
    CREATE TABLE log (id INTEGER PRIMARY KEY AUTOINCREMENT, who);
    WITH RECURSIVE n (i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 600)
    INSERT INTO account SELECT i, 0, zeroblob(3000) FROM n;";

/// Writes until told to stop, and returns how many transactions it committed.
fn keep_writing(project: &Project, branch: &str, transfers: bool, stop: &AtomicBool) -> usize {
    let (connection, mut random, mut written) =
        (project.connect(branch), fastrand::Rng::with_seed(7), 0);
    connection.busy_timeout(Duration::from_secs(60)).unwrap();
    connection.execute_batch("PRAGMA synchronous = OFF; PRAGMA wal_autocheckpoint = 20").unwrap();
    while !stop.load(Ordering::Relaxed) {
        let (from, to) =
            if transfers { (random.u32(1..=600), random.u32(1..=600)) } else { (0, 0) };
        let end = if random.u8(..8) == 0 { "ROLLBACK" } else { "COMMIT" };
        let transfer = format!(
            "BEGIN IMMEDIATE; UPDATE account SET balance = balance - 1 WHERE id = {from};
             UPDATE account SET balance = balance + 1 WHERE id = {to}; INSERT INTO log (who) VALUES ('{branch}'); {end}"
        );
        connection.execute_batch(&transfer).unwrap();
        written += usize::from(end == "COMMIT");
        if random.u8(..20) == 0 {
            connection.execute_batch("PRAGMA wal_checkpoint(PASSIVE)").unwrap();
        }
        std::thread::sleep(Duration::from_micros(random.u64(..3000)));
    }
    written
}

fn merges_lose_nothing(journal_mode: &str) {
    let project = Project::site(&format!("PRAGMA journal_mode = {journal_mode}; {ACCOUNTS}"));
    // The slower the machine, the more rows the writers add.
    project.configure("band_size = 1000000");
    let project = project.init_and_branch();
    let stop = AtomicBool::new(false);
    let written = std::thread::scope(|scope| {
        let writers = [("work", true), ("main", false)].map(|(branch, transfers)| {
            let (project, stop) = (&project, &stop);
            scope.spawn(move || keep_writing(project, branch, transfers, stop))
        });
        let merge_often = || {
            for _ in 0..10 {
                project.merge();
                assert_eq!(project.select("main", "SELECT sum(balance) FROM account"), ["0"]);
            }
        };
        let merged = scope.spawn(merge_often).join();
        stop.store(true, Ordering::Relaxed);
        merged.unwrap();
        writers.map(|writer| writer.join().unwrap())
    });
    project.merge();
    let counts = project.select("main", "SELECT count(*) FROM log GROUP BY who ORDER BY who DESC");
    assert_eq!(counts, written.map(|count| count.to_string()));
    assert_eq!(project.state("main").rows["account"], project.state("work").rows["account"]);
    assert_eq!(project.select("main", "PRAGMA journal_mode"), [journal_mode]);
}

#[test]
fn nothing_is_lost_or_torn_in_wal_mode() {
    merges_lose_nothing("wal");
}

#[test]
fn nothing_is_lost_or_torn_with_a_rollback_journal() {
    merges_lose_nothing("delete");
}

#[test]
fn commits_that_are_only_in_the_log_are_merged_and_open_connections_see_the_result() {
    let project = Project::branched(ACCOUNTS);
    let (work, main) = (project.connect("work"), project.connect("main"));
    work.execute_batch(
        "PRAGMA wal_autocheckpoint = 0; INSERT INTO log (who) VALUES ('committed');
        PRAGMA cache_size = 1; BEGIN; UPDATE account SET balance = 1",
    )
    .unwrap();
    main.execute_batch("PRAGMA cache_size = 1; BEGIN; UPDATE account SET balance = 2; ROLLBACK")
        .unwrap();
    project.merge();
    assert_eq!(
        crate::support::select(&main, "SELECT who, (SELECT sum(balance) FROM account) FROM log"),
        ["committed|0"]
    );
}

#[test]
fn a_change_larger_than_the_page_cache_is_verified() {
    for pragmas in [
        "",
        "PRAGMA journal_mode = delete; PRAGMA page_size = 512; PRAGMA auto_vacuum = FULL; VACUUM; PRAGMA journal_mode = wal;",
    ] {
        let project = Project::branched(&format!(
            "{pragmas} {ACCOUNTS} CREATE INDEX by_padding ON account (padding)"
        ));
        project.sql(
            "work",
            "UPDATE account SET padding = randomblob(16000); DELETE FROM account WHERE id % 7 = 0",
        );
        project.merge();
        assert!(project.state("main") == project.state("work"));
    }
}

#[test]
fn several_merges_at_once_take_turns() {
    let project = Project::branched(ACCOUNTS);
    std::thread::scope(|scope| {
        for name in ["a", "b", "c", "d"] {
            let project = &project;
            scope.spawn(move || {
                project.ok(&format!("branch create {name}"));
                project.sql(name, &format!("INSERT INTO log (who) VALUES ('{name}')"));
                project.ok(&format!("merge {name} --into main"));
                project.ok("status");
            });
        }
    });
    assert_eq!(project.select("main", "SELECT who FROM log ORDER BY who"), ["a", "b", "c", "d"]);
}
