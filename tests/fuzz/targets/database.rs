//! Pages and the write-ahead log. Wherever SQLite finds a database sound, forkpress must read from
//! it what SQL does.

use std::os::unix::fs::FileExt;
use std::path::Path;
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use forkpress::sqlite::diff::Differ;
use forkpress::sqlite::pages::Store;
use forkpress::sqlite::witness::{self, Witness};
use forkpress::sqlite::{Database, Live, Value, query_rows};
use forkpress::{Result, verify};
use rusqlite::Connection;

const PAGE_BYTES: usize = 512;
const TABLES: &str = "
    PRAGMA page_size = 512; PRAGMA synchronous = OFF;
    CREATE TABLE t(id INTEGER PRIMARY KEY, v); CREATE INDEX i ON t(v);
    CREATE TABLE w(k PRIMARY KEY, v) WITHOUT ROWID;";
/// Enough for interior pages and overflow chains.
const ROWS: &str = "
    INSERT INTO t WITH n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 14)
        SELECT i * 9, printf('%.*c', 40 + i, 'a') FROM n;
    INSERT INTO t VALUES (-1, 0.5), (200, NULL), (201, zeroblob(1100)), (1 << 40, 70000);
    INSERT INTO w VALUES ('a', 1), (2, zeroblob(200));";

fn file_after(sql: &str) -> Vec<u8> {
    let file = tempfile::NamedTempFile::new().unwrap();
    Connection::open(file.path()).unwrap().execute_batch(&[TABLES, ROWS, sql].concat()).unwrap();
    std::fs::read(file.path()).unwrap()
}

static ORIGINAL: LazyLock<Vec<u8>> = LazyLock::new(|| file_after(""));

fn is_sound(connection: &Connection) -> bool {
    query_rows(connection, "PRAGMA integrity_check", &[])
        .is_ok_and(|it| it == [[Value::text("ok")]])
}

fn open(path: &Path) -> Result<Live> {
    Live::open(path, Duration::ZERO)
}

/// Holds the diff by pages against the diff by SQL, if `is_sound`.
fn compare(old: &Database, new: &Database, is_sound: bool) {
    for (name, table) in &old.schema.tables {
        let found = Differ::new(old, new).rows(name, &table.layout());
        if is_sound {
            assert_eq!(
                found.unwrap(),
                Differ::scanning(old, new).rows(name, &table.layout()).unwrap()
            );
        }
    }
}

/// The input lies over a small database, from its second page on.
pub fn pages(input: &[u8]) -> bool {
    let folder = tempfile::tempdir().unwrap();
    let (path, store) = (folder.path().join("db"), Store::keyless(folder.path()).unwrap());
    std::fs::write(&path, &*ORIGINAL).unwrap();
    let old = open(&path).unwrap().snapshot(&store, None).unwrap();
    let input = &input[..input.len().min(ORIGINAL.len() - PAGE_BYTES)];
    let file = std::fs::File::options().write(true).open(&path).unwrap();
    file.write_all_at(input, PAGE_BYTES as u64).unwrap();

    let live = open(&path).unwrap();
    let is_sound = is_sound(live.connection());
    let checked = live.snapshot(&store, Some(&old.image));
    assert!(checked.is_ok() || !is_sound, "a sound database is refused");
    // An audit and a repair read on where that stops.
    let Ok(new) = checked.or_else(|_| live.snapshot(&store, None)) else { return false };
    compare(&old, &new, is_sound);
    compare(&new, &old, is_sound);
    let verdict = verify::still_sound(&old, &new);
    let problems = verify::examine(&new.image, verify::Depth::Full);
    let stretches = new.image.stretches(new.schema.tables["t"].root);
    if is_sound {
        assert!(stretches.iter().all(|stretch| stretch.rowids.is_some()));
    }
    is_sound && verdict.is_ok() && problems.is_ok_and(|problems| problems.is_empty())
}

pub fn page_samples() -> Vec<Vec<u8>> {
    let edit = "UPDATE t SET v = 'b' WHERE id = 18; DELETE FROM w WHERE k = 'a'";
    ["", edit].map(|sql| file_after(sql)[PAGE_BYTES..].into()).into()
}

/// A site's writer and a slow reader of it, and forkpress beside them.
struct Site {
    writer: Connection,
    reader: Connection,
    live: Live,
    store: Arc<Store>,
    last: Database,
}

fn rows(connection: &Connection) -> Vec<Vec<Value>> {
    query_rows(connection, "SELECT * FROM t UNION ALL SELECT * FROM w", &[]).unwrap()
}

impl Site {
    fn statement(choice: u8, n: u8) -> String {
        match choice % 8 {
            0 | 1 => format!("REPLACE INTO t VALUES ({n}, zeroblob({n} * {n}) || '{choice}')"),
            2 => format!("REPLACE INTO w VALUES ({n}, {choice})"),
            3 => format!("DELETE FROM t WHERE id >= {n}"),
            4 => ["BEGIN", "COMMIT", "ROLLBACK", "VACUUM"][usize::from(n % 4)].into(),
            5 => ["SAVEPOINT s", "ROLLBACK TO s", "RELEASE s"][usize::from(n % 3)].into(),
            // Enough frames for another region of the wal-index.
            6 if n == 255 => "REPLACE INTO w VALUES ('big', zeroblob(2200000))".into(),
            _ => format!(
                "PRAGMA wal_checkpoint({})",
                ["PASSIVE", "RESTART", "TRUNCATE"][usize::from(n % 3)]
            ),
        }
    }

    fn check(&mut self) {
        let now = self.live.snapshot(&self.store, Some(&self.last.image)).unwrap();
        assert!(rows(&now.connection) == rows(self.live.connection()), "the snapshot differs");
        compare(&self.last, &now, true);
        self.last = now;
    }

    /// What forkpress sees of its own write, before it commits or rolls back.
    fn check_own_write(&mut self, n: u8) {
        if self.live.lock().is_err() {
            return;
        }
        self.check();
        self.live.connection().execute_batch(&Self::statement(n % 4, n)).unwrap();
        let witness = (n & 8 != 0).then_some(Witness { run: 1, token: 1, ..Witness::default() });
        witness::write(self.live.connection(), witness.as_ref()).unwrap();
        compare(&self.last, &self.live.uncommitted(&self.last.image).unwrap(), true);
        if n & 4 == 0 { self.live.commit() } else { self.live.unlock() }.unwrap();
    }
}

/// The input is a script, two bytes a step, that shapes the log. At 0xff, the rest is damage to
/// the log and its index: a file, an offset and a byte each.
pub fn wal(input: &[u8]) -> bool {
    let folder = tempfile::tempdir().unwrap();
    let (path, store) = (folder.path().join("db"), Store::keyless(folder.path()).unwrap());
    std::fs::write(&path, &*ORIGINAL).unwrap();
    let [writer, reader] = [(); 2].map(|()| Connection::open(&path).unwrap());
    // A small cache spills into the log before the commit.
    let setup = "PRAGMA synchronous = OFF; PRAGMA journal_mode = WAL; PRAGMA cache_size = 2";
    writer.execute_batch(setup).and_then(|()| writer.busy_timeout(Duration::ZERO)).unwrap();
    let live = open(&path).unwrap();
    let last = live.snapshot(&store, None).unwrap();
    let mut site = Site { writer, reader, live, store, last };

    let (steps, _) = input.as_chunks();
    let count = steps.iter().take(24).take_while(|[step, _]| *step != 0xff).count();
    for &[step, n] in &steps[..count] {
        // SQLite refuses what is out of turn.
        match step % 12 {
            8 => site.check(),
            9 => site.check_own_write(n),
            10 => drop(site.reader.execute_batch("BEGIN; SELECT count(*) FROM w")),
            11 => drop(site.reader.execute_batch("COMMIT")),
            choice => drop(site.writer.execute_batch(&Site::statement(choice, n))),
        }
    }
    site.check();

    let (damage, _) = input.get(2 * count + 1..).unwrap_or_default().as_chunks();
    for &[file, high, low, byte] in damage {
        let path = folder.path().join(["db-wal", "db-shm"][usize::from(file % 2)]);
        let file = std::fs::File::options().write(true).open(path).unwrap();
        file.write_all_at(&[byte], u16::from_be_bytes([high, low]).into()).unwrap();
    }
    // SQLite would wait for a writer that damage makes it believe in.
    let _ = site.writer.execute_batch("ROLLBACK");
    site.live.snapshot(&site.store, Some(&site.last.image)).is_ok()
}

pub fn wal_samples() -> Vec<Vec<u8>> {
    vec![
        // A rollback leaves frames behind an empty log. Then forkpress writes what is there already.
        vec![9, 2, 7, 2, 4, 0, 0, 128, 3, 20, 4, 2, 9, 2],
        vec![0, 40, 8, 0, 10, 0, 3, 20, 7, 0, 11, 0, 7, 1, 9, 33, 2, 1],
        vec![4, 0, 0, 90, 8, 0, 5, 0, 1, 70, 5, 1, 4, 2, 9, 60, 4, 3, 0xff, 0, 0, 40, 1],
    ]
}
