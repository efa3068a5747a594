//! Seeded random edits: the page diff against the SQL scan, and the laws that any merge obeys.

use std::time::Duration;

use fastrand::Rng;
use forkpress::sqlite::Live;
use forkpress::sqlite::diff::Differ;
use forkpress::sqlite::pages::Store;

use crate::support::{DATABASE, Project};

const SCHEMA: &str = "
    CREATE TABLE plain (id INTEGER PRIMARY KEY AUTOINCREMENT, owner, a COLLATE NOCASE, b); CREATE INDEX plain_a ON plain (a);
    CREATE TABLE twin (id INTEGER PRIMARY KEY AUTOINCREMENT, owner, a, b REAL); CREATE INDEX twin_b ON twin (b, length(a)) WHERE a NOT NULL;
    CREATE TABLE pair (id, owner, a, b, PRIMARY KEY (id, owner));
    CREATE TABLE clustered (id, owner, a, b, PRIMARY KEY (owner, id)) WITHOUT ROWID; CREATE INDEX clustered_b ON clustered (b);
    CREATE TABLE heap (id, owner, a, b);";
const TABLES: [&str; 5] = ["plain", "twin", "pair", "clustered", "heap"];

/// Tables whose stored records differ from what SQL shows. Their keys do not tell owners apart.
const ODD_SCHEMA: &str = "
    CREATE TABLE derived (id INTEGER PRIMARY KEY, size AS (length(a)), owner, a, kind AS (typeof(b)) STORED, b); CREATE INDEX derived_size ON derived (size, kind);
    CREATE TABLE typed (id INT PRIMARY KEY, owner TEXT, a ANY, b ANY) STRICT; CREATE INDEX typed_b ON typed (b DESC);
    CREATE TABLE falling (id INTEGER PRIMARY KEY DESC, owner, a NUMERIC, b DOUBLE); CREATE INDEX falling_both ON falling (b, a);
    CREATE TABLE cased (owner, a TEXT COLLATE RTRIM, b FLOATING POINT, Id integer, PRIMARY KEY (ID DESC)); CREATE INDEX cased_id ON cased (a, iD DESC, b);
    CREATE VIRTUAL TABLE words USING fts5 (id, owner, a, b);";
const ODD_TABLES: [&str; 5] = ["derived", "typed", "falling", "cased", "words"];

fn value(random: &mut Rng) -> String {
    match random.u8(..8) {
        0 => "NULL".into(),
        1 => random.i8(..).to_string(),
        2 => format!("{}.0", random.u8(..3)),
        3 => format!("x'{:04x}'", random.u16(..)),
        4 => format!("printf('%.*c', {}, 'x') || 'a'", random.usize(400..6000)),
        _ => format!("'{}'", random.alphabetic()),
    }
}

/// A statement that touches only `owner`'s rows.
fn statement(random: &mut Rng, tables: &[&str], owner: &str) -> String {
    let table = tables[random.usize(..tables.len())];
    let rows = format!("owner = '{owner}' AND id % {} = 0", random.u8(1..20));
    match random.u8(..12) {
        0 => format!("DELETE FROM {table} WHERE {rows};"),
        1 | 2 => format!("UPDATE {table} SET b = {} WHERE {rows};", value(random)),
        // In place: only the last overflow page of a long value changes.
        3 | 4 => format!(
            "UPDATE {table} SET a = substr(a, 1, length(a) - 1) || '{}' WHERE {rows} AND typeof(a) = 'text';",
            random.alphabetic()
        ),
        5 => format!("UPDATE {table} SET a = upper(a) WHERE {rows} AND typeof(a) = 'text';"),
        _ => {
            let row = |_| {
                let id = if matches!(table, "plain" | "twin") {
                    "NULL".into()
                } else {
                    random.u8(..).to_string()
                };
                format!("({id}, '{owner}', {}, {})", value(random), value(random))
            };
            let rows: Vec<_> = (0..12).map(row).collect();
            format!("REPLACE INTO {table} (id, owner, a, b) VALUES {};", rows.join(", "))
        }
    }
}

fn statements(random: &mut Rng, owner: &str, most: usize) -> String {
    (0..random.usize(1..=most)).map(|_| statement(random, &TABLES, owner)).collect()
}

#[test]
fn the_page_diff_equals_the_sql_scan() {
    let mut differences = 0;
    for seed in 0..12 {
        let mut random = Rng::with_seed(seed);
        let (size, vacuum) = ([512, 1024, 4096][random.usize(..3)], random.u8(..3));
        let journal = ["wal", "delete"][random.usize(..2)];
        let site = Project::site(&format!(
            "PRAGMA journal_mode = delete; PRAGMA page_size = {size}; PRAGMA auto_vacuum = {vacuum}; VACUUM; PRAGMA journal_mode = {journal}; {SCHEMA}"
        ));
        let writer = site.connect("main");
        writer.execute_batch("PRAGMA secure_delete = OFF; PRAGMA synchronous = OFF").unwrap();
        Store::create(&site.path("store")).unwrap();
        let store = Store::open(&site.path("store")).unwrap();
        let live = Live::open(&site.path("main").join(DATABASE), Duration::from_secs(5)).unwrap();
        let mut states = vec![live.snapshot(&store, None).unwrap()];
        for round in 0..25 {
            let upheaval = match random.u8(..16) {
                0 => "VACUUM".into(),
                1 => format!("DELETE FROM {}", TABLES[random.usize(..5)]),
                2 => "ALTER TABLE plain RENAME TO x; ALTER TABLE twin RENAME TO plain; ALTER TABLE x RENAME TO twin".into(),
                3 => format!("ALTER TABLE {} ADD COLUMN c{round} DEFAULT {round}", TABLES[random.usize(..5)]),
                4 => "PRAGMA wal_checkpoint(TRUNCATE)".into(),
                _ => String::new(),
            };
            writer.execute_batch(&(statements(&mut random, "o", 4) + &upheaval)).unwrap();
            let new = live.snapshot(&store, states.last().map(|state| &state.image)).unwrap();
            for table in TABLES {
                let all = format!("SELECT * FROM {table}");
                assert_eq!(
                    new.query(&all, &[]).unwrap(),
                    forkpress::sqlite::query_rows(&writer, &all, &[]).unwrap()
                );
                for old in [&states[states.len() - 1], &states[random.usize(..states.len())]] {
                    let layout = new.schema.table(table).unwrap().layout();
                    let cells = |differ: Differ<'_>| {
                        let diff = differ.rows(table, &layout).unwrap();
                        [diff.removed, diff.added].map(|rows| {
                            let mut cells: Vec<_> = rows.into_iter().map(|row| row.cells).collect();
                            cells.sort();
                            cells
                        })
                    };
                    // What one comparison found is offered to the next.
                    Differ::new(&states[random.usize(..states.len())], &new).read_ahead();
                    let scanned = cells(Differ::scanning(old, &new));
                    assert!(
                        cells(Differ::new(old, &new)) == scanned,
                        "seed {seed}, round {round}, {table}"
                    );
                    differences += scanned[0].len() + scanned[1].len();
                }
            }
            states.push(new);
        }
    }
    assert!(differences > 10_000);
}

fn edit(project: &Project, random: &mut Rng, branch: &str) {
    project.sql(
        branch,
        &(statements(random, branch, 6) + if random.u8(..5) == 0 { "VACUUM" } else { "" }),
    );
    for _ in 0..random.u8(..4) {
        let path = format!("{branch}/by-{branch}/{}/{}", random.u8(..2), random.u8(..3));
        if random.bool() && project.has(&path) {
            project.remove(&path)
        } else {
            project.write(&path, random.u8(..).to_string())
        }
    }
}

fn populated(random: &mut Rng) -> Project {
    let rows: String = ["work", "main"].map(|owner| statements(random, owner, 15)).concat();
    Project::branched(&format!("{SCHEMA} {rows}"))
}

#[test]
fn no_change_changes_nothing_and_one_sides_change_is_the_result() {
    for seed in 0..8 {
        let mut random = Rng::with_seed(seed);
        let project = populated(&mut random);
        assert_eq!(project.merge()["status"], "up_to_date");
        edit(&project, &mut random, "main");
        let main = project.state("main");
        assert_eq!(project.merge()["status"], "up_to_date");
        project.ok("merge main --into work");
        assert!(project.state("main") == main && project.state("work") == main, "seed {seed}");
    }
}

#[test]
fn disjoint_changes_all_land_a_repeat_adds_nothing_and_there_and_back_ends_equal() {
    for seed in 100..106 {
        let mut random = Rng::with_seed(seed);
        let project = populated(&mut random);
        for round in 0..3 {
            edit(&project, &mut random, "work");
            edit(&project, &mut random, "main");
            let own = |branch: &str, owner: &str| {
                let state = project.state(branch);
                let rows: Vec<_> = state
                    .rows
                    .into_values()
                    .flatten()
                    .filter(|row| row.contains(&format!("owner=Text:{owner}")))
                    .collect();
                (
                    rows,
                    state
                        .files
                        .into_iter()
                        .filter(|(path, _)| path.starts_with(format!("by-{owner}")))
                        .collect::<Vec<_>>(),
                )
            };
            let expected = [own("work", "work"), own("main", "main")];
            let [source, target] = if random.bool() { ["work", "main"] } else { ["main", "work"] };
            let there = format!("merge {source} --into {target}");
            project.ok(&there);
            assert!(
                [own(target, "work"), own(target, "main")] == expected,
                "seed {seed}, round {round}"
            );
            let merged = project.state(target);
            assert_eq!(project.ok(&there)["status"], "up_to_date");
            project.ok(&format!("merge {target} --into {source}"));
            assert_eq!(project.ok(&there)["status"], "up_to_date");
            assert!(
                project.state(source) == merged && project.state(target) == merged,
                "seed {seed}, round {round}"
            );
        }
    }
}

#[test]
fn odd_tables_arrive_as_they_are_at_any_page_size() {
    for (seed, size) in [512, 4096, 65536].into_iter().enumerate() {
        let mut random = Rng::with_seed(seed as u64);
        let project = Project::branched(&format!(
            "PRAGMA journal_mode = delete; PRAGMA page_size = {size}; PRAGMA auto_vacuum = {seed}; VACUUM; {ODD_SCHEMA}"
        ));
        for upheaval in [
            "ALTER TABLE cased ADD COLUMN late REAL DEFAULT 2; CREATE INDEX by_late ON cased (late)",
            "",
            "VACUUM",
            "DROP INDEX by_late; ALTER TABLE cased DROP COLUMN late",
        ] {
            let edits: String = (0..25).map(|_| statement(&mut random, &ODD_TABLES, "o")).collect();
            project.sql("work", &format!("BEGIN; {edits} COMMIT; {upheaval}"));
            project.ok("merge work --into main --force");
            assert!(project.state("main") == project.state("work"), "{size}: {upheaval}");
        }
    }
}

#[test]
fn folders_as_deep_as_allowed_are_merged_and_undone() {
    let project = Project::branched(SCHEMA);
    let deepest = format!("{}file", "d/".repeat(199));
    project.write(&format!("work/{deepest}"), "deep");
    // Only a level with several changes is shared out among threads.
    for depth in 0..199 {
        for name in ["a", "e", "f"] {
            project.write(&format!("work/{}{name}", "d/".repeat(depth)), "");
        }
    }
    project.merge();
    assert_eq!(project.read(&format!("main/{deepest}")), "deep");
    project.ok("branch undo");
    assert!(!project.has("main/d"));
}

#[test]
fn a_page_that_sqlite_refuses_is_never_read_as_rows() {
    const SIZE: usize = 512;
    let project = Project::branched(&format!(
        "PRAGMA journal_mode = delete; PRAGMA page_size = {SIZE}; VACUUM; CREATE TABLE heap (a);
         INSERT INTO heap WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 200)
         SELECT 'row ' || i FROM n"
    ));
    project.sql("work", "UPDATE heap SET a = upper(a)");
    let path = format!("work/{DATABASE}");
    let sound = std::fs::read(project.path(&path)).unwrap();
    let (root, leaf, cell_count) = (SIZE, 2 * SIZE, 3..5);
    assert_eq!([sound[root], sound[leaf]], [5, 13]);
    for (page, count) in [(root, 0), (leaf, 0), (root, 1), (leaf, sound[leaf + 4] - 1)] {
        let mut damaged = sound.clone();
        damaged[page..][cell_count.clone()].copy_from_slice(&[0, count]);
        project.write(&path, damaged);
        let refusal = project.run("merge work --into main --dry-run").error(1, "CORRUPT_DATABASE");
        assert!(refusal.contains("malformed"), "{refusal}");
    }
}
