//! A project whose `main` has had 64 rows deleted and written back, edited, since its snapshot.

use std::path::Path;
use std::sync::Arc;

use forkpress::plan::{RowChange, Step, TableChange};
use forkpress::project::{Access, Config, Layout, MAIN, Project};
use forkpress::sqlite::{Database, Row, Scratch, Value};
use forkpress::workflow::{self, InitOptions};
use rusqlite::{Connection, params_from_iter};
use sha2::{Digest, Sha256};

const SCHEMA: &str = "
    PRAGMA journal_mode = WAL; PRAGMA cache_size = -200000;
    CREATE TABLE posts (id INTEGER PRIMARY KEY, author INTEGER NOT NULL, date TEXT NOT NULL,
        slug TEXT COLLATE NOCASE NOT NULL, status TEXT COLLATE NOCASE NOT NULL, content TEXT NOT NULL) STRICT;
    CREATE INDEX by_slug ON posts (slug);
    CREATE INDEX by_author ON posts (author);
    CREATE INDEX by_status ON posts (status, date, id);";

fn cells(id: i64, is_edited: bool) -> Vec<Value> {
    let scattered = id.wrapping_mul(2_654_435_761) % (1 << 32);
    let date = format!("20{:02}-{:02}-{:02} 12:00:00", scattered % 27, 1 + id % 12, 1 + id % 28);
    let status = if is_edited || id % 10 == 0 { "draft" } else { "publish" };
    let content = format!("<p>Paragraph of post {id:07}.</p>").repeat(5 + id as usize % 10);
    let texts = [date, format!("post-{scattered:08x}"), status.into(), content].map(Value::text);
    [Value::Integer(id), Value::Integer(scattered % 500)].into_iter().chain(texts).collect()
}

/// The first and the last 32 rows.
fn rewritten(rows: i64) -> impl Iterator<Item = i64> {
    (1..=32).chain(rows - 31..=rows)
}

pub fn create(root: &Path, rows: i64) {
    let path = root.join(MAIN).join(Config::default().database);
    forkpress::durable::create_dirs(path.parent().unwrap()).unwrap();
    let connection = Connection::open(path).unwrap();
    connection.execute_batch(SCHEMA).unwrap();
    let load = |ids: &mut dyn Iterator<Item = i64>, is_edited| {
        connection.execute_batch("BEGIN").unwrap();
        let mut insert = connection.prepare("INSERT INTO posts VALUES (?, ?, ?, ?, ?, ?)").unwrap();
        ids.for_each(|id| {
            assert_eq!(insert.execute(params_from_iter(cells(id, is_edited))), Ok(1))
        });
        connection.execute_batch("COMMIT; PRAGMA wal_checkpoint(TRUNCATE)").unwrap();
    };
    load(&mut (1..=rows), false);
    workflow::init(root, &InitOptions::default()).unwrap();
    assert_eq!(
        connection.execute("DELETE FROM posts WHERE id <= 32 OR id > ? - 32", [rows]),
        Ok(64)
    );
    load(&mut rewritten(rows), true);
}

pub struct Fixture {
    pub before: Database,
    /// Made from the generator, not from the database.
    pub plan: Step,
    pub project: Project,
}

impl Fixture {
    pub fn open(root: &Path, rows: i64) -> Self {
        let project = Project::open(Layout::new(root), Access::Read).unwrap();
        let head =
            project.metadata().unwrap().snapshot(project.branch(MAIN).unwrap().head).unwrap();
        let before = project.stored_database(&head).unwrap();
        let row = |id, is_edited| Some(Row { rowid: Some(id), cells: cells(id, is_edited).into() });
        let changes =
            rewritten(rows).map(|id| RowChange { before: row(id, false), after: row(id, true) });
        let tables = vec![TableChange::edit(&before.schema.tables["posts"], changes.collect())];
        Self { before, plan: Step { tables, ..Step::default() }, project }
    }

    pub fn now(&self) -> Database {
        let live = self.project.live_database(MAIN).unwrap();
        live.snapshot(&self.project.pages, Some(&self.before.image)).unwrap()
    }

    /// The snapshot through a new connection, so that no sample finds its pages cached.
    pub fn reopened(&self) -> Database {
        Database::open(Arc::clone(&self.before.image)).unwrap()
    }

    /// States with a row in the middle, which the plan does not touch, missing or wrong.
    pub fn damaged(&self, rows: i64) -> [Database; 2] {
        ["DELETE FROM posts", "UPDATE posts SET slug = date, date = slug"].map(|damage| {
            let scratch = Scratch::of(&self.now()).unwrap();
            assert_eq!(
                scratch.connection.execute(&format!("{damage} WHERE id = ?"), [rows / 2]),
                Ok(1)
            );
            scratch.finish().unwrap()
        })
    }

    /// The number of rows, and their SHA-256.
    pub fn fingerprint(&self) -> (i64, String) {
        let (now, mut hasher, mut count) = (self.now(), Sha256::new(), 0);
        let select =
            "SELECT json_array(id, author, date, slug, status, content) FROM posts ORDER BY id";
        let mut statement = now.connection.prepare(select).unwrap();
        for line in statement.query_map([], |row| row.get::<_, String>(0)).unwrap() {
            hasher.update(line.unwrap() + "\n");
            count += 1;
        }
        (count, hex::encode(hasher.finalize()))
    }
}
