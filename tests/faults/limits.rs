//! Sizes well above real use.

use std::os::unix::fs::FileExt;

use crate::oracle::is_sound;
use crate::support::Project;

const NOTES: &str = "CREATE TABLE notes (id INTEGER PRIMARY KEY AUTOINCREMENT, body);";

/// Once `work` is gone and nothing is retained, `gc` must leave at most this much.
fn assert_shrinks_to(project: &Project, bytes: u64) {
    project.ok("branch delete work --force");
    project.configure("retention = '0s'");
    let before = project.stored_bytes();
    project.ok("gc");
    let after = project.stored_bytes();
    println!("gc: from {before} to {after} bytes");
    assert!(after < before && after <= bytes);
    assert_eq!(is_sound(project, false), Ok(()));
}

#[test]
#[ignore = "slow"]
fn a_cell_of_200_megabytes() {
    let project = Project::branched(NOTES);
    project.sql("work", "INSERT INTO notes (body) VALUES (randomblob(200000000))");
    project.merge();
    let body = |branch| {
        project
            .connect(branch)
            .query_row("SELECT body FROM notes", [], |row| row.get::<_, Vec<u8>>(0))
    };
    assert!(body("main").unwrap() == body("work").unwrap());
    project.ok("branch undo");
    project.sql("main", "VACUUM");
    project.sql("work", "DELETE FROM notes; VACUUM; INSERT INTO notes (body) VALUES (1)");
    project.merge();
    assert_shrinks_to(&project, 1 << 20);
}

#[test]
#[ignore = "slow"]
fn an_upload_of_two_gigabytes() {
    let (project, upload) = (Project::branched(NOTES), "wp-content/uploads/film.mp4");
    let [source, target] = ["work", "main"].map(|branch| project.path(branch).join(upload));
    project.write(&format!("work/{upload}"), "start");
    std::fs::File::options()
        .write(true)
        .open(&source)
        .unwrap()
        .write_all_at(b"end", 1 << 31)
        .unwrap();
    project.merge();
    assert!(std::process::Command::new("cmp").args([&source, &target]).status().unwrap().success());
    std::fs::remove_file(source).unwrap();
    project.merge();
    assert!(!target.exists());
    assert_shrinks_to(&project, 1 << 20);
}

#[test]
#[ignore = "slow"]
fn five_hundred_tables() {
    let each = |sql: &str| -> String {
        (0..500).map(|n| sql.replace("notes", &format!("t{n}"))).collect()
    };
    let project = Project::branched(&each(NOTES));
    for branch in ["main", "work"] {
        project.sql(branch, &each(&format!("INSERT INTO notes (body) VALUES ('{branch}');")));
    }
    project.merge();
    let rows = project.state("main").rows;
    assert_eq!(rows.values().map(Vec::len).collect::<Vec<_>>(), [2; 500]);
    assert_eq!(is_sound(&project, false), Ok(()));
}

#[test]
#[ignore = "slow"]
fn two_hundred_branches() {
    let project = Project::branched(NOTES);
    for n in 0..200 {
        project.ok(&format!("branch create b{n}"));
        project.sql(&format!("b{n}"), "INSERT INTO notes (body) VALUES (1)");
    }
    (0..200).for_each(|n| _ = project.ok(&format!("merge b{n} --into main")));
    assert_eq!(project.select("main", "SELECT count(*) FROM notes"), ["200"]);
    project.configure("retention = '0s'");
    project.ok("gc");
    assert_eq!(is_sound(&project, false), Ok(()));
}

#[test]
#[ignore = "slow"]
fn a_thousand_merges_in_a_row() {
    let project = Project::branched(NOTES);
    for n in 0..1000 {
        project.sql("work", "INSERT INTO notes (body) VALUES (1)");
        project.sql("main", "INSERT INTO notes (body) VALUES (2)");
        project.write("work/index.php", n.to_string());
        assert_eq!(project.merge()["status"], "completed");
    }
    assert_eq!(project.select("main", "SELECT sum(body) FROM notes"), ["3000"]);
    assert_shrinks_to(&project, 8 << 20);
}
