//! Negative controls: damage injected into a running merge, which it must reject.
//!
//! The damage goes through the merge's own connection, as a fault in the engine's writes would.
//! The hook exists only in test builds.

#![allow(clippy::disallowed_methods)]

use std::cell::{Cell, RefCell};
use std::fs;
use std::path::PathBuf;

use rusqlite::Connection;

use crate::audit::{self, Depth};
use crate::operation::{self, Recovery};
use crate::project::{Access, Layout, Project};
use crate::site::LiveDatabase;
use crate::sqlite::{Value, query_rows};
use crate::workflow::{self, InitOptions, MergeOptions};
use crate::{Code, ErrorKind, Result};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Moment {
    /// The plan's rows are written, and not committed.
    AfterWrite,
    /// They are committed, and the files are published.
    AfterFiles,
}

type Damage = Box<dyn FnOnce(&Connection)>;

thread_local! {
    static ARMED: RefCell<Option<(Moment, Damage)>> = RefCell::default();
    /// Makes the planner's rules take the target's work without saying so.
    pub static FORGETS_WAIVERS: Cell<bool> = const { Cell::new(false) };
}

pub fn inject(moment: Moment, live: &dyn LiveDatabase) {
    if let Some((_, damage)) = ARMED.with_borrow_mut(|armed| armed.take_if(|it| it.0 == moment)) {
        damage(live.own_connection().unwrap());
    }
}

/// The merge edits row 7. Row 400 is on another page.
const ROWS: [i64; 2] = [7, 400];

const CONTROLS: [(&str, &str); 10] = [
    ("a missing row", "DELETE FROM items WHERE id = #"),
    ("an extra row", "INSERT INTO items VALUES (-#, 'extra', 'x', 1, 2)"),
    ("a blanked id", "UPDATE items SET code = '' WHERE id = #"),
    ("a changed key", "UPDATE items SET id = 0 WHERE id = #"),
    ("swapped fields", "UPDATE items SET first = last, last = first WHERE id = #"),
    ("a change of case", "UPDATE items SET name = upper(name) WHERE id = #"),
    ("a dropped index", "DROP INDEX by_name"),
    ("a dropped table", "DROP TABLE notes"),
    (
        // The table ends up as planned, and only the index is wrong.
        "an index that disagrees",
        "UPDATE items SET name = '!' || name WHERE id = #;
         PRAGMA writable_schema = ON;
         UPDATE sqlite_schema SET sql = sql || ' WHERE 0' WHERE name = 'by_name';
         PRAGMA writable_schema = RESET;
         UPDATE items SET name = substr(name, 2) WHERE id = #;
         PRAGMA writable_schema = ON;
         UPDATE sqlite_schema SET sql = replace(sql, ' WHERE 0', '') WHERE name = 'by_name';
         PRAGMA writable_schema = RESET;",
    ),
    ("a changed user_version", "PRAGMA user_version = 9"),
];

struct Fixture {
    layout: Layout,
    _folder: tempfile::TempDir,
}

impl Fixture {
    /// `work` has a row and a file to merge into `main`.
    fn new() -> Self {
        let folder = tempfile::tempdir().unwrap();
        let fixture = Self { layout: Layout::new(folder.path()), _folder: folder };
        fs::create_dir_all(fixture.path("main/wp-content/database")).unwrap();
        fs::write(fixture.path("main/index.php"), "old").unwrap();
        fs::write(fixture.path("main/other.php"), "other").unwrap();
        let schema = "PRAGMA journal_mode = WAL;
            CREATE TABLE items (id INTEGER PRIMARY KEY AUTOINCREMENT, code TEXT UNIQUE,
                name TEXT COLLATE NOCASE, first INTEGER, last INTEGER);
            CREATE INDEX by_name ON items (name);
            CREATE TABLE notes (text); INSERT INTO notes VALUES ('a'), ('a');
            INSERT INTO items WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 500)
            SELECT i, 'item:' || i, 'name ' || i, i, i + 9 FROM n;";
        fixture.connect("main").execute_batch(schema).unwrap();
        workflow::init(fixture.layout.root(), &InitOptions::default()).unwrap();
        workflow::create(&fixture.open(), "work", "main", Default::default()).unwrap();
        fixture
            .connect("work")
            .execute_batch("UPDATE items SET name = 'edited' WHERE id = 7")
            .unwrap();
        fs::write(fixture.path("work/index.php"), "new").unwrap();
        fixture
    }

    fn path(&self, path: &str) -> PathBuf {
        self.layout.root().join(path)
    }

    fn connect(&self, branch: &str) -> Connection {
        Connection::open(self.path(branch).join("wp-content/database/.ht.sqlite")).unwrap()
    }

    fn open(&self) -> Project {
        Project::open(self.layout.clone(), Access::Write).unwrap()
    }

    fn merge(&self) -> Result<()> {
        workflow::merge(&self.open(), "work", "main", MergeOptions::default()).map(drop)
    }

    fn merge_with(&self, moment: Moment, damage: impl FnOnce(&Connection) + 'static) -> Result<()> {
        ARMED.set(Some((moment, Box::new(damage))));
        let merged = self.merge();
        assert!(ARMED.take().is_none(), "the merge did not reach {moment:?}: {merged:?}");
        merged
    }

    /// The metadata, the refs and the list.
    fn published(&self) -> impl PartialEq + std::fmt::Debug + use<> {
        let files = ["git/refs/heads/main", "git/refs/heads/work", "branches.txt"];
        let files = files.map(|name| fs::read(self.layout.state().join(name)).unwrap());
        (self.open().metadata().unwrap().facts().unwrap(), files)
    }

    /// Main's schema, rows and published file, after a checkpoint and through a new connection.
    fn site(&self) -> (Vec<Vec<Value>>, String) {
        self.connect("main").execute_batch("PRAGMA wal_checkpoint(TRUNCATE)").unwrap();
        let queries = [
            "PRAGMA integrity_check",
            "PRAGMA user_version",
            "SELECT sql FROM sqlite_schema WHERE name NOT LIKE '_forkpress%' ORDER BY name",
            "SELECT * FROM items",
            "SELECT * FROM notes",
        ];
        let connection = self.connect("main");
        let rows = queries.map(|query| query_rows(&connection, query, &[]).unwrap_or_default());
        (rows.concat(), fs::read_to_string(self.path("main/index.php")).unwrap())
    }

    fn errors(&self, only: Option<&str>, depth: Depth) -> Vec<&'static str> {
        let report = audit::check_project(self.layout.clone(), only, depth).unwrap();
        report.findings.iter().filter(|it| it.is_error()).map(|it| it.kind).collect()
    }

    /// The mark outlasts every check, and only a repair brings `main` back to `sound`.
    fn expect_dirty_until_repaired(&self, what: &str, sound: &(Vec<Vec<Value>>, String)) {
        assert_ne!(&self.site(), sound, "{what}");
        let elsewhere = self.errors(Some("work"), Depth::Full);
        assert!(elsewhere.iter().all(|kind| *kind == "operation_pending"), "{what}");
        for depth in [Depth::Quick, Depth::Full] {
            assert!(!self.errors(None, depth).is_empty(), "{what}");
        }
        let refusal = self.merge().unwrap_err().code;
        assert!(matches!(refusal, Code::BranchDirty | Code::RecoveryPending), "{what}: {refusal}");
        workflow::gc(&self.open(), false).unwrap();

        let report = workflow::repair(&self.layout, false).unwrap();
        assert_eq!(report.check.as_ref().unwrap().cleared, ["main"], "{what}: {report:#?}");
        assert_eq!(&self.site(), sound, "{what}");
        assert!(workflow::repair(&self.layout, false).unwrap().repairs.is_empty(), "{what}");
        self.merge().unwrap();
        assert_eq!(self.errors(None, Depth::Full), [""; 0], "{what}");
    }
}

fn each_control(mut test: impl FnMut(&str, String)) {
    for (name, sql) in CONTROLS {
        for row in ROWS.iter().take(if sql.contains('#') { 2 } else { 1 }) {
            test(&format!("{name} at row {row}"), sql.replace('#', &row.to_string()));
        }
    }
}

#[test]
fn damage_after_the_write_is_never_committed() {
    let fixture = Fixture::new();
    let (published, site) = (fixture.published(), fixture.site());
    let test = |what: &str, sql: String| {
        let merged =
            fixture.merge_with(Moment::AfterWrite, move |db| db.execute_batch(&sql).unwrap());
        let error = merged.expect_err(what);
        assert_eq!(
            (error.kind, error.code),
            (ErrorKind::Damaged, Code::VerificationFailed),
            "{what}"
        );
        assert_eq!(fixture.published(), published, "{what}");
        assert_eq!(fixture.site(), site, "{what}");
    };
    each_control(test);
    test("a wrong counter", "UPDATE sqlite_sequence SET seq = seq + 1".into());
    assert_eq!(fixture.errors(None, Depth::Full), [""; 0]);
    fixture.merge().unwrap();
}

#[test]
fn damage_after_the_file_phase_is_never_published() {
    each_control(|what, sql| {
        let fixture = Fixture::new();
        let (published, site) = (fixture.published(), fixture.site());
        let merged =
            fixture.merge_with(Moment::AfterFiles, move |db| db.execute_batch(&sql).unwrap());
        let error = merged.expect_err(what);
        assert!(error.message.contains("verification failed"), "{what}: {error}");
        assert_eq!(fixture.published(), published, "{what}");
        if error.kind == ErrorKind::Pending {
            // The damage is in the way of going back. Recovery must not go forward instead.
            let finish = Recovery { finish: true, ..Recovery::default() };
            assert_eq!(
                operation::recover(&fixture.open(), &finish).unwrap_err().code,
                Code::BranchDirty
            );
        }
        fixture.expect_dirty_until_repaired(what, &site);
    });
}

/// Only pages that the log names are read again, and a log that has started over names none.
#[test]
fn damage_that_has_left_the_log_is_never_published() {
    let fixture = Fixture::new();
    let site = fixture.site();
    let damage = |db: &Connection| {
        db.execute_batch("UPDATE items SET first = 0 WHERE id = 400").unwrap();
        let frames = query_rows(db, "PRAGMA wal_checkpoint(TRUNCATE)", &[]).unwrap();
        assert_eq!(frames.concat(), [0, 0, 0].map(Value::Integer));
        db.execute_batch("DELETE FROM notes; INSERT INTO notes VALUES ('a'), ('a')").unwrap();
    };
    let error = fixture.merge_with(Moment::AfterFiles, damage).unwrap_err();
    assert!(error.message.contains("items lacks 1 rows"), "{error}");
    fixture.expect_dirty_until_repaired("a restarted log", &site);
}

/// Such a write is in the log before anyone asks for it, and not in SQLite's cache.
#[test]
fn damage_that_was_spilled_to_the_log_is_never_committed() {
    let fixture = Fixture::new();
    let site = fixture.site();
    let damage = |db: &Connection| {
        db.execute_batch("UPDATE items SET first = 0 WHERE id = 400").unwrap();
        db.cache_flush().unwrap();
    };
    let error = fixture.merge_with(Moment::AfterWrite, damage).unwrap_err();
    assert!(error.message.contains("items lacks 1 rows"), "{error}");
    assert_eq!(fixture.site(), site);
}

#[test]
fn a_changed_file_is_never_published() {
    for moment in [Moment::AfterWrite, Moment::AfterFiles] {
        let fixture = Fixture::new();
        let (published, site, root) = (fixture.published(), fixture.site(), fixture.path(""));
        let damage = move |_: &Connection| {
            let staged = || root.join(".forkpress/operations/3/stage").read_dir().unwrap().next();
            let file = match moment {
                Moment::AfterWrite => staged().unwrap().unwrap().path(),
                Moment::AfterFiles => root.join("main/index.php"),
            };
            // As a fault would: no program has written it.
            let modified = file.metadata().unwrap().modified().unwrap();
            fs::write(&file, "NEW").unwrap();
            fs::File::open(&file).unwrap().set_modified(modified).unwrap();
        };
        assert_eq!(fixture.merge_with(moment, damage).unwrap_err().code, Code::VerificationFailed);
        assert_eq!(fixture.published(), published);
        fixture.expect_dirty_until_repaired(&format!("{moment:?}"), &site);
    }
}

#[test]
fn what_the_site_writes_meanwhile_is_kept_and_not_certified() {
    let fixture = Fixture::new();
    let (visitor, other) = (fixture.connect("main"), fixture.path("main/other.php"));
    let edit = move |_: &Connection| {
        visitor.execute_batch("DELETE FROM items WHERE id = 400").unwrap();
        fs::write(other, "edited").unwrap();
    };
    fixture.merge_with(Moment::AfterFiles, edit).unwrap();
    assert_eq!(fixture.errors(None, Depth::Full), [""; 0]);
    // Both edits are news to the merge's snapshot, so they travel on as main's own.
    let back = workflow::merge(&fixture.open(), "main", "work", MergeOptions::default()).unwrap();
    assert_eq!((back.changes.rows, back.changes.files), (1, 1));
}

#[test]
fn another_writer_does_not_hide_a_broken_index() {
    let fixture = Fixture::new();
    let (visitor, sql) = (fixture.connect("main"), CONTROLS[8].1.replace('#', "400"));
    let site = fixture.site();
    let merged =
        fixture.merge_with(Moment::AfterFiles, move |_| visitor.execute_batch(&sql).unwrap());
    assert_eq!(merged.unwrap_err().kind, ErrorKind::Damaged);
    fixture.expect_dirty_until_repaired("another writer", &site);
}

#[test]
fn repair_keeps_what_the_site_wrote_over_the_damage() {
    let fixture = Fixture::new();
    let damage = |db: &Connection| {
        db.execute_batch("UPDATE items SET first = 0 WHERE id IN (400, 401)").unwrap()
    };
    fixture.merge_with(Moment::AfterFiles, damage).unwrap_err();
    fixture.connect("main").execute_batch("UPDATE items SET first = 5 WHERE id = 401").unwrap();
    workflow::repair(&fixture.layout, false).unwrap();
    let firsts =
        query_rows(&fixture.connect("main"), "SELECT first FROM items WHERE id IN (400, 401)", &[]);
    assert_eq!(firsts.unwrap().concat(), [400, 5].map(Value::Integer));
}

#[test]
fn a_published_file_that_the_site_rewrites_at_once_is_no_damage() {
    let fixture = Fixture::new();
    let file = fixture.path("main/index.php");
    let rewrite = move |_: &Connection| crate::durable::write(&file, b"rewritten", 0o644).unwrap();
    fixture.merge_with(Moment::AfterFiles, rewrite).unwrap();
    assert_eq!(fs::read(fixture.path("main/index.php")).unwrap(), b"rewritten");
}

#[test]
fn a_plan_that_takes_work_unasked_is_not_written() {
    let fixture = Fixture::new();
    fs::rename(fixture.path("work/other.php"), fixture.path("work/moved.php")).unwrap();
    fs::write(fixture.path("main/other.php"), "edited").unwrap();
    let before = (fixture.site(), fixture.published());
    FORGETS_WAIVERS.set(true);
    assert_eq!(fixture.merge().unwrap_err().code, Code::UnaskedLoss);
    assert_eq!((fixture.site(), fixture.published()), before);
    FORGETS_WAIVERS.set(false);
    fixture.merge().unwrap();
    assert_eq!(fs::read(fixture.path("main/moved.php")).unwrap(), b"edited");
}
