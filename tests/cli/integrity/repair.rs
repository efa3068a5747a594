use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::time::Duration;

use serde_json::json;

use super::{ITEMS, PAGE, kinds, overwrite};
use crate::support::{Project, select};

#[test]
fn an_index_is_rebuilt_under_a_running_site_and_no_row_is_lost() {
    for mode in ["wal", "delete"] {
        let project = Project::branched(&format!(
            "PRAGMA journal_mode = {mode}; PRAGMA user_version = 7; {ITEMS}
             CREATE TABLE plain (a, b AS (a + 1)); INSERT INTO plain (rowid, a) VALUES (5, 1), (9, 1);
             CREATE TABLE pairs (a, b, PRIMARY KEY (a, b)) WITHOUT ROWID; INSERT INTO pairs VALUES (1, 2);
             CREATE VIRTUAL TABLE search USING fts5 (text); INSERT INTO search VALUES ('find me');
             CREATE VIEW few AS SELECT * FROM items LIMIT 3;
             CREATE TRIGGER copy AFTER INSERT ON items BEGIN INSERT INTO plain (a) VALUES (new.id); END;"
        ));
        project.sql(
            "main",
            "UPDATE items SET name = 'later' WHERE id = 300; DELETE FROM items WHERE id = 600",
        );
        let state = project.state("main");
        project.sql("main", "UPDATE items SET name = 'earlier' WHERE id = 300");
        project.bypass_index("main", "UPDATE items SET name = 'later' WHERE id = 300");
        let inode = project.database_file("main").metadata().unwrap().ino();
        let site = project.connect("main");
        let by_index = "SELECT id FROM items WHERE name = 'later'";
        assert_eq!(select(&site, by_index), [""; 0]);

        let mut done = project.ok("integrity repair");
        assert!(done["warnings"][0].as_str().unwrap().contains("disagreed with rowid 300;"));
        let repair = done["repairs"][0].take();
        assert_eq!((&repair["kind"], &repair["lost"]), (&json!("database_rebuilt"), &json!([])));
        assert_eq!(select(&site, by_index), ["300"]);
        assert_eq!(project.state("main"), state);
        assert_eq!(project.database_file("main").metadata().unwrap().ino(), inode);
        let facts = "SELECT journal_mode, user_version, seq, (SELECT group_concat(rowid) FROM plain), \
            (SELECT text FROM search('find')) FROM pragma_journal_mode, pragma_user_version, sqlite_sequence";
        assert_eq!(select(&site, facts), [format!("{mode}|7|600|5,9|find me")]);

        let original = Path::new(repair["original"].as_str().unwrap()).join("database.sqlite");
        assert_ne!(
            select(&rusqlite::Connection::open(original).unwrap(), "PRAGMA integrity_check"),
            ["ok"]
        );
        assert_eq!(project.ok("branch history")["runs"][0]["operation"], "repair");
    }
}

#[test]
fn a_lost_page_comes_from_the_snapshot_and_the_loss_is_named() {
    let project = Project::branched(ITEMS);
    project.sql(
        "main",
        "UPDATE items SET body = 'kept' WHERE id = 2; DELETE FROM items WHERE id = 598",
    );
    let state = project.state("main");
    project.sql("main", "UPDATE items SET body = 'lost edit' WHERE id = 599; INSERT INTO items VALUES (601, 'a', 'lost row')");
    project.wipe_page_with("main", "lost row");
    assert_eq!(project.finds(""), ["database_damaged"]);

    let lost = project.repair()["repairs"][0]["lost"].take();
    assert!(
        lost[0].as_str().unwrap().starts_with("items: edits since the snapshot, in rowids from 5"),
        "{lost}"
    );
    assert_eq!(lost[1], "items: the rows with rowid 601");
    assert_eq!(project.state("main"), state);
    assert_eq!(project.select("main", "SELECT seq FROM sqlite_sequence"), ["601"]);
    project.sql("work", "UPDATE items SET body = 'merged' WHERE id = 3");
    assert_eq!(project.merge()["changes"]["rows"], 1);
}

#[test]
fn no_write_that_the_site_makes_during_a_repair_is_lost() {
    for mode in ["wal", "delete"] {
        let project = Project::branched(&format!(
            "PRAGMA journal_mode = {mode}; {ITEMS} CREATE TABLE orders (n)"
        ));
        project.bypass_index("main", "UPDATE items SET name = 'x' WHERE id = 300");
        let (site, mut orders) = (project.connect("main"), 0);
        site.busy_timeout(Duration::from_secs(60)).unwrap();
        std::thread::scope(|scope| {
            let repair = scope.spawn(|| project.ok("integrity repair"));
            while !repair.is_finished() {
                orders += site.execute("INSERT INTO orders VALUES (1)", []).unwrap();
                std::thread::sleep(Duration::from_millis(5));
            }
            assert_eq!(kinds(&repair.join().unwrap()["repairs"]), ["database_rebuilt"]);
        });
        assert_eq!(project.state("main").rows["orders"].len(), orders);
    }
}

#[test]
fn no_page_is_beyond_repair() {
    let project = Project::branched(&format!(
        "{ITEMS} DELETE FROM items WHERE id > 60; UPDATE items SET body = printf('%.9000c', 'x') WHERE id = 9;
         CREATE TABLE pairs (a PRIMARY KEY, b) WITHOUT ROWID; INSERT INTO pairs VALUES (1, 2); VACUUM;"
    ));
    let (state, path) = (project.state("main"), project.database_file("main"));
    let (sound, mut random, mut repaired) =
        (fs::read(&path).unwrap(), fastrand::Rng::with_seed(2), 0);
    for page in 0..sound.len() / PAGE {
        fs::write(&path, &sound).unwrap();
        let garbage: Vec<_> = std::iter::repeat_with(|| random.u8(..)).take(PAGE).collect();
        overwrite(&path, page * PAGE, &garbage);
        // The last page of a long value has no structure, so garbage there reads as an edit.
        if project.run("integrity check").code == 5 {
            project.ok("integrity repair");
            assert_eq!(project.state("main"), state, "page {page}");
            repaired += 1;
        }
    }
    assert!(repaired + 1 >= sound.len() / PAGE, "{repaired}");
}

#[test]
fn a_database_that_does_not_open_is_restored_whole() {
    let damages: [fn(&Path); 4] = [
        |path| overwrite(path, 0, &[0xff; 100]),
        |path| fs::write(path, &fs::read(path).unwrap()[..3 * PAGE]).unwrap(),
        |path| fs::write(path, "").unwrap(),
        |path| fs::remove_file(path).unwrap(),
    ];
    for damage in damages {
        let project = Project::branched(ITEMS);
        let (state, path) = (project.state("work"), project.database_file("work"));
        damage(&path);
        let bytes = fs::read(&path).ok();
        assert_eq!(project.finds(""), ["database_damaged"]);
        let repair = project.repair()["repairs"][0].take();
        assert!(repair["lost"][0].as_str().unwrap().starts_with("every write since"));
        assert!(
            fs::read(Path::new(repair["original"].as_str().unwrap()).join("database.sqlite")).ok()
                == bytes
        );
        assert_eq!(project.state("work"), state);
        assert_eq!(project.select("work", "PRAGMA journal_mode"), ["wal"]);
    }
}

#[test]
fn a_repair_that_is_killed_anywhere_can_be_run_again() {
    let steps = ["journal-write", "target-db-commit", "metadata-commit", "cleanup"];
    for point in steps.iter().flat_map(|step| [format!("before-{step}"), format!("after-{step}")]) {
        let project = Project::branched(ITEMS);
        let state = project.state("main");
        project.wipe_page_with("main", "body of 300 ");
        project.kill_at("integrity repair", &point);
        assert_ne!(project.run("merge work --into main").code, 0, "{point}");
        project.ok("integrity repair");
        assert_eq!(project.state("main"), state, "{point}");
        project.expect_clean();
    }
}

#[test]
fn refs_the_list_and_bands_are_rebuilt() {
    let project = Project::branched(ITEMS);
    let before = ["branches.txt", "git/refs/heads/work"]
        .map(|name| project.read(&format!(".forkpress/{name}")));
    project.write(".forkpress/branches.txt", "ghost\n");
    project.write(".forkpress/git/refs/heads/work", "garbage");
    project.write(".forkpress/git/refs/heads/ghost", &before[1]);
    project.sql("work", "UPDATE sqlite_sequence SET seq = 600");
    assert_eq!(project.finds(""), ["band_lost", "branch_list_stale", "ref_stale"]);

    assert_eq!(kinds(&project.repair()["repairs"]), ["band_renewed", "derived_rewritten"]);
    assert_eq!(
        ["branches.txt", "git/refs/heads/work"]
            .map(|name| project.read(&format!(".forkpress/{name}"))),
        before
    );
    for branch in ["main", "work"] {
        project.sql(branch, "INSERT INTO items (body) VALUES ('new')");
    }
    project.merge();
    assert_eq!(project.select("main", "SELECT count(*) FROM items"), ["602"]);
}

#[test]
fn lost_metadata_is_rebuilt_and_the_branches_merge_again() {
    let damages: [fn(&Path, &[u8]); 5] = [
        |path, _| fs::remove_file(path).unwrap(),
        |path, _| fs::write(path, "garbage".repeat(999)).unwrap(),
        |path, _| overwrite(path, PAGE, &[0; 3 * PAGE]),
        |path, backup| fs::write(path, backup).unwrap(),
        |path, _| {
            rusqlite::Connection::open(path).unwrap().execute_batch("DELETE FROM edges").unwrap()
        },
    ];
    for (number, damage) in damages.into_iter().enumerate() {
        let project = Project::branched(ITEMS);
        let path = project.path(".forkpress/metadata.sqlite");
        let backup = fs::read(&path).unwrap();
        for body in ["first", "second"] {
            project.sql("work", &format!("UPDATE items SET body = '{body}' WHERE id = 1"));
            project.write("work/index.php", body);
            project.merge();
        }
        project.sql("main", "UPDATE items SET body = 'ours' WHERE id IN (1, 2)");
        project.sql("work", "UPDATE items SET body = 'theirs' WHERE id IN (2, 3)");
        let conflict = project.run("merge work --into main").data(3)["conflicts"][0]["id"].take();
        project.configure("retention = \"0s\"");
        assert!(project.ok("gc")["snapshots_dropped"].as_u64() > Some(0));
        let branches = project.ok("branch list");

        damage(&path, &backup);
        assert!(project.finds("").iter().any(|kind| kind.starts_with("metadata_")), "{number}");
        assert!(kinds(&project.repair()["repairs"]).contains(&"metadata_rebuilt"), "{number}");
        assert_eq!(project.ok("branch list"), branches);
        if number == 4 {
            project
                .ok(&format!("branch merge-resolve conflict {conflict} --choice source --apply"));
        } else {
            project.ok("merge work --into main --on-conflict source");
        }
        // With the wrong base, row 1 would have been a conflict too.
        assert_eq!(
            project.select("main", "SELECT body FROM items WHERE id < 4"),
            ["ours", "theirs", "theirs"]
        );
        project.ok("gc");
        project.expect_clean();
    }
}

#[test]
fn the_store_is_healed_from_the_live_sites() {
    let project = Project::branched(ITEMS);
    overwrite(&project.stored("snapshots")[0], 5 * PAGE + 2000, b"rot");
    let blob = git2::Oid::hash_object(git2::ObjectType::Blob, b"<?php\n").unwrap().to_string();
    overwrite(
        &project.path(&format!(".forkpress/git/objects/{}/{}", &blob[..2], &blob[2..])),
        4,
        b"rot",
    );
    assert_eq!(project.finds("--full"), ["snapshot_damaged"]);
    assert_eq!(kinds(&project.repair()["repairs"]), ["store_restored"]);

    fs::remove_dir_all(project.path(".forkpress/git")).unwrap();
    project.ok("integrity repair");
    project.expect_clean();
}

#[test]
fn a_file_that_changed_without_a_write_is_restored() {
    use forkpress::project::{Access, Layout};
    use forkpress::tree::{Entry, FileChange, StatCache};

    // No system call changes bytes and keeps the change time, so what was read is changed instead.
    let project = Project::branched(ITEMS);
    let inner =
        forkpress::project::Project::open(Layout::new(&project.root), Access::Write).unwrap();
    let mut cache = StatCache::load(&inner.cache_path("work")).unwrap();
    let after = Some(Entry::file(0o644, inner.trees.put_content(b"<?PHP\n").unwrap()));
    cache.tree = inner
        .trees
        .edit(cache.tree, &[FileChange { path: "index.php".into(), before: None, after }])
        .unwrap();
    cache.save(&inner.cache_path("work")).unwrap();
    drop(inner);

    project.ok("integrity check");
    assert_eq!(project.finds("--full"), ["file_damaged"]);
    let original = project.repair()["repairs"][0]["original"].take();
    assert_eq!(project.read("work/index.php"), "<?PHP\n");
    assert_eq!(project.read(&format!("{}/files/index.php", original.as_str().unwrap())), "<?php\n");
}

#[test]
fn a_partial_repair_leaves_the_mark() {
    let project = Project::branched(ITEMS);
    project.write(".forkpress/branches.txt", "");
    for branch in ["main", "work"] {
        project.wipe_page_with(branch, "body of 300 ");
        overwrite(&project.database_file(branch), 0, b"no header");
    }
    fs::write(&project.stored("snapshots")[0], "").unwrap();
    let data = project.run("integrity repair").data(5);
    assert_eq!(kinds(&data["repairs"]), ["derived_rewritten"]);
    assert_eq!(data["dirty"], json!(["main", "work"]));
    project.run("merge work --into main").error(5, "BRANCH_DIRTY");
}
