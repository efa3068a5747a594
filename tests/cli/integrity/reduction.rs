//! A storage engine once returned thousands of wrong rows, in the right number, after 64 of 8,192
//! were deleted and written back. The same steps must leave the bundled SQLite, and a merge, exact.

use std::collections::BTreeSet;

use rusqlite::Connection;

use crate::support::Project;

type Tuple = (String, String, String, i64, i64);

const SCHEMA: &str =
    "CREATE TABLE symbols (id TEXT PRIMARY KEY, name TEXT, path TEXT, first INTEGER, last INTEGER)";
const DELETE: &str = "DELETE FROM symbols WHERE path IN ('src/file0.ts', 'src/file255.ts')";

/// All 8,192 tuples, and the 64 of the first and the last file.
fn tuples() -> [BTreeSet<Tuple>; 2] {
    let tuple = |n: i64| {
        let path = format!("src/file{}.ts", n / 32);
        (format!("{path}:f{n}"), format!("f{n}"), path, n % 32 * 10, n % 32 * 10 + 7)
    };
    [(0..8192).map(tuple).collect(), (0..32).chain(8160..8192).map(tuple).collect()]
}

fn load(connection: &Connection, tuples: &BTreeSet<Tuple>) {
    let transaction = connection.unchecked_transaction().unwrap();
    let mut insert = connection.prepare("INSERT INTO symbols VALUES (?, ?, ?, ?, ?)").unwrap();
    for tuple in tuples {
        insert.execute(tuple.clone()).unwrap();
    }
    transaction.commit().unwrap();
}

fn checkpoint(connection: &Connection) {
    let busy = connection.query_row("PRAGMA wal_checkpoint(TRUNCATE)", [], |row| row.get(0));
    assert_eq!(busy, Ok(false));
}

/// A scan gives exactly `expected`, and a lookup of each key that ever existed agrees with it.
#[track_caller]
fn expect(connection: &Connection, expected: &BTreeSet<Tuple>) {
    let tuple = |row: &rusqlite::Row<'_>| Tuple::try_from(row);
    let mut scan = connection.prepare("SELECT * FROM symbols NOT INDEXED").unwrap();
    let mut scanned: Vec<_> = scan.query_map([], tuple).unwrap().map(Result::unwrap).collect();
    scanned.sort();
    assert!(scanned.iter().eq(expected), "the scan differs");
    let mut lookup = connection.prepare("SELECT * FROM symbols WHERE id = ?").unwrap();
    for known in &tuples()[0] {
        assert_eq!(lookup.query_row([&known.0], tuple).ok().as_ref(), expected.get(known));
    }
}

#[test]
fn sqlite_survives_the_incremental_write() {
    let (project, [all, rewritten]) = (Project::site(SCHEMA), tuples());
    let connection = project.connect("main");
    load(&connection, &all);
    checkpoint(&connection);
    expect(&connection, &all);
    connection.execute_batch(DELETE).unwrap();
    expect(&connection, &(&all - &rewritten));
    load(&connection, &rewritten);
    expect(&connection, &all);
    checkpoint(&connection);
    expect(&connection, &all);
    drop(connection);
    expect(&project.connect("main"), &all);
}

#[test]
fn so_does_a_merge() {
    let (project, [all, rewritten]) = (Project::site(SCHEMA), tuples());
    load(&project.connect("main"), &all);
    let project = project.init_and_branch();
    let connection = project.connect("main");
    checkpoint(&connection);
    expect(&connection, &all);
    project.sql("work", DELETE);
    assert_eq!(project.merge()["changes"]["rows"], 64);
    expect(&connection, &(&all - &rewritten));
    load(&project.connect("work"), &rewritten);
    assert_eq!(project.merge()["changes"]["rows"], 64);
    expect(&connection, &all);
    checkpoint(&connection);
    expect(&connection, &all);
    drop(connection);
    expect(&project.connect("main"), &all);
    assert_eq!(project.expect_clean()["checked"]["rows"], 2 * 8192);
}
