//! Negative controls: results that a faulty planner might make, which the check must refuse.

use std::collections::BTreeMap;

use rusqlite::Connection;

use super::{Losses, Naming, words};
use crate::plan::{Action, Place, Step, TableChange};
use crate::project::{Access, Layout, Project};
use crate::sqlite::diff::Differ;
use crate::sqlite::{ObjectKind, Table, Value};
use crate::tree::{Entry, FileChange};
use crate::verify::fixture::Site;
use crate::{Code, Result, workflow};

const BASE: &str = "
    CREATE TABLE t (id INTEGER PRIMARY KEY AUTOINCREMENT, body TEXT, n INTEGER);
    INSERT INTO t VALUES (1, 'one two three', 1), (2, 'other', 2);
    CREATE TABLE meta (id INTEGER PRIMARY KEY, name TEXT, value TEXT);
    INSERT INTO meta VALUES (1, 'colour', 'red');
    CREATE TABLE log (line TEXT);";

/// The source did `source`, the target did `target`, and the plan does `plan` to the target.
fn check(source: &str, target: &str, plan: &str, allowed: &[Place]) -> Result<()> {
    let sites = ["", source, target, &format!("{target}; {plan}")]
        .map(|sql| Site::new(&format!("{BASE}{sql}")));
    let [base, source, target, result] = sites.each_ref().map(|site| site.snapshot().unwrap());
    let naming = |table: &Table| Naming {
        columns: Vec::from_iter((table.name == "meta").then_some(1)),
        ignores_case: true,
    };
    let losses = Losses { allowed: allowed.iter().collect(), naming: &naming };
    let mut steps = [Step::default()];
    for (name, table) in
        BTreeMap::from_iter(target.schema.tables.iter().chain(&result.schema.tables))
    {
        let rows = Differ::new(&target, &result).rows(name, &table.layout())?.into();
        let change = TableChange::edit(result.schema.table(name).unwrap_or(table), rows);
        let is_edit = target.schema.table(name) == result.schema.table(name);
        steps[0].tables.push(if is_edit {
            change
        } else {
            TableChange { action: Action::Replace, ..change }
        });
    }
    losses.check_database(&Differ::new(&base, &target), &source, &result, &steps)
}

fn row(table: &str, key: Value) -> Place {
    Place::Row(table.into(), vec![key])
}

#[test]
fn each_loss_is_refused_unless_its_own_place_is_allowed() {
    let id = |id| row("t", Value::Integer(id));
    let cell = |column: &str| Place::Cell("t".into(), vec![Value::Integer(1)], column.into());
    let column = |name: &str| Place::Column("t".into(), name.into());
    let body = |text: &str| format!("UPDATE t SET body = '{text}' WHERE id = 1");
    let controls = [
        ("INSERT INTO t VALUES (3, 'new', 3)", "DELETE FROM t WHERE id = 3", id(3)),
        ("INSERT INTO t VALUES (3, 'new', 3)", "REPLACE INTO t VALUES (3, 'theirs', 3)", id(3)),
        ("UPDATE t SET n = 5 WHERE id = 1", "DELETE FROM t WHERE id = 1", id(1)),
        ("UPDATE t SET n = 5 WHERE id = 1", "UPDATE t SET n = 6 WHERE id = 1", cell("n")),
        ("UPDATE t SET n = NULL WHERE id = 1", "UPDATE t SET n = 6 WHERE id = 1", cell("n")),
        (&body("one two three four"), &body("zero one two three"), cell("body")),
        (&body("one three"), &body("zero one two three"), cell("body")),
        (&body(""), &body("zero one two three"), cell("body")),
        ("DELETE FROM t WHERE id = 2", "REPLACE INTO t VALUES (2, 'back', 2)", id(2)),
        (
            "DELETE FROM meta",
            "REPLACE INTO meta VALUES (1, 'colour', 'red')",
            row("meta", Value::text("colour")),
        ),
        (
            "UPDATE meta SET value = 'blue'",
            "DELETE FROM meta; INSERT INTO meta VALUES (9, 'Colour', 'green')",
            row("meta", Value::text("colour")),
        ),
        (
            "INSERT INTO log VALUES ('x'), ('x')",
            "DELETE FROM log WHERE rowid = 1",
            row("log", Value::text("x")),
        ),
        ("INSERT INTO log VALUES ('x')", "DROP TABLE log", Place::Table("log".into())),
        ("CREATE TABLE own (a)", "DROP TABLE IF EXISTS own", Place::Table("own".into())),
        (
            "DROP TABLE log",
            "CREATE TABLE IF NOT EXISTS log (line TEXT)",
            Place::Table("log".into()),
        ),
        ("UPDATE t SET n = 5 WHERE id = 1", "ALTER TABLE t DROP n", column("n")),
        (
            "ALTER TABLE t ADD extra",
            "DROP TABLE t; CREATE TABLE t (id INTEGER PRIMARY KEY AUTOINCREMENT, body TEXT, n INTEGER)",
            column("extra"),
        ),
        (
            "DROP TABLE log; CREATE TABLE log (line TEXT, CHECK (line > ''))",
            "DROP TABLE log; CREATE TABLE log (line TEXT)",
            Place::Definition("log".into()),
        ),
        (
            "CREATE INDEX own ON t (n)",
            "DROP INDEX IF EXISTS own",
            Place::Object(ObjectKind::Index, "own".into()),
        ),
        ("PRAGMA user_version = 1", "PRAGMA user_version = 2", Place::UserVersion),
    ];
    for (target, plan, place) in &controls {
        let others: Vec<_> = [id(7), Place::Table("else".into()), column("id"), cell("id")].into();
        let refusal = check(plan, target, plan, &others).err().map(|error| error.code);
        assert_eq!(refusal, Some(Code::UnaskedLoss), "{target}, then {plan}");
        check(plan, target, plan, std::slice::from_ref(place)).unwrap();
    }
}

#[test]
fn what_keeps_the_targets_work_passes() {
    let body = |text: &str| format!("UPDATE t SET body = '{text}' WHERE id = 1");
    for (target, plan) in [
        ("UPDATE t SET n = 5 WHERE id = 1", "DELETE FROM t WHERE id = 2"),
        ("UPDATE t SET n = 5 WHERE id = 1", &body("another")),
        (&body("one two three four"), &body("zero one two three four")),
        (&body("one three"), &body("zero one three")),
        ("UPDATE meta SET id = 5", "UPDATE meta SET id = 1, value = 'green'"),
        ("UPDATE meta SET value = 'blue'", "UPDATE meta SET id = 9"),
        (&body("another"), "ALTER TABLE t DROP n"),
        ("INSERT INTO t VALUES (3, 'new', 3)", "ALTER TABLE t ADD extra DEFAULT 4"),
    ] {
        assert_eq!(check(plan, target, plan, &[]).map_err(|error| error.message), Ok(()), "{plan}");
    }
}

#[test]
fn an_edit_is_found_by_its_words() {
    for (base, edited, merged, is_there) in [
        (
            r#"a:1:{i:0;s:3:"red";}"#,
            r#"a:2:{i:0;s:3:"red";i:1;s:4:"blue";}"#,
            r#"a:3:{i:0;s:4:"grey";i:1;s:3:"red";i:2;s:4:"blue";}"#,
            true,
        ),
        (
            r#"a:1:{i:0;s:3:"red";}"#,
            r#"a:2:{i:0;s:3:"red";i:1;s:4:"blue";}"#,
            r#"a:2:{i:0;s:4:"grey";i:1;s:3:"red";}"#,
            false,
        ),
        (r#"["café"]"#, r#"["caf\u00e9"]"#, r#"["tea"]"#, true),
        ("价格", "价格高", "新价格", false),
        ("10", "11", "12", false),
        ("1.5", "-1.5", "1.50", false),
        ("of the house", "of house", "of house and the garden", true),
        ("of the house", "of house", "of the house and garden", false),
    ] {
        let found =
            words::has_edit(base.as_bytes(), edited.as_bytes(), merged.as_bytes(), || Ok(true));
        assert_eq!(found.unwrap(), is_there, "{edited} in {merged}");
    }
}

#[test]
fn a_lost_file_or_a_lost_edit_of_one_is_refused() {
    let folder = tempfile::tempdir().unwrap();
    let database = folder.path().join("main/wp-content/database");
    crate::durable::create_dirs(&database).unwrap();
    Connection::open(database.join(".ht.sqlite")).unwrap().execute_batch(BASE).unwrap();
    workflow::init(folder.path(), &Default::default()).unwrap();
    let project = Project::open(Layout::new(folder.path()), Access::Write).unwrap();
    let head = project.metadata().unwrap().snapshot(project.branch("main").unwrap().head).unwrap();
    let (trees, empty) = (&project.trees, head.tree);
    let tree = |file: Option<(u32, &str)>| {
        let after =
            file.map(|(mode, text)| Entry::file(mode, trees.put_content(text.as_bytes()).unwrap()));
        trees.edit(empty, &[FileChange { path: "a".into(), before: None, after }]).unwrap()
    };
    let text = |text| Some((0o644, text));
    for (base, target, result, is_loss) in [
        (None, text("new"), None, true),
        (None, text("new"), text("theirs"), true),
        (text("one\n"), text("one\ntwo\n"), None, true),
        (text("one\n"), text("one\ntwo\n"), text("zero\none\n"), true),
        (text("one\n"), None, text("one\ntwo\n"), true),
        (text("one\n"), Some((0o755, "one\n")), text("two\n"), true),
        (text("one\n"), text("one\ntwo\n"), text("zero\none\ntwo\n"), false),
        (text("one\n"), Some((0o755, "one\n")), Some((0o755, "two\n")), false),
        (text("one\n"), text("one\n"), None, false),
    ] {
        let check = |allowed: &Place| {
            let losses = Losses { allowed: [allowed].into(), naming: &|_| Naming::default() };
            losses
                .check_files(trees, [base, result, target, result].map(tree))
                .err()
                .map(|it| it.code)
        };
        assert_eq!(
            check(&Place::Path("b".into())),
            is_loss.then_some(Code::UnaskedLoss),
            "{target:?} to {result:?}"
        );
        assert_eq!(check(&Place::Path("a".into())), None);
    }
}
