//! Symlinks that lead out of a branch.

use std::os::unix::fs::symlink;

use super::files::with_files;
use crate::support::{Project, files};

#[test]
fn a_link_that_leads_out_or_to_a_secret_is_never_published() {
    for target in [
        "/etc/passwd",
        "../main",
        "../../..",
        "wp-config.php",
        "wp-content/database",
        "wp-content/database/.ht.sqlite",
        ".",
    ] {
        let project = with_files(&["wp-config.php"]);
        let before = project.state("main");
        symlink(target, project.path("work/link")).unwrap();
        project.write("work/harmless", "");
        for flags in ["--dry-run", "", "--force --on-conflict source"] {
            project.run(&format!("merge work --into main {flags}")).error(1, "UNSAFE_SYMLINK");
        }
        assert_eq!(project.state("main"), before);
    }
}

#[test]
fn a_link_planted_in_the_target_is_not_written_through() {
    let project = with_files(&["plugin/a"]);
    project.write("outside/a", project.read("main/plugin/a"));
    project.remove("main/plugin");
    symlink("../outside", project.path("main/plugin")).unwrap();
    project.write("work/plugin/new", "");
    let outside = files(&project.path("outside"));
    assert_eq!(project.conflicts().len(), 1);
    project.ok("merge work --into main --on-conflict source");
    assert!(!project.path("main/plugin").is_symlink() && project.has("main/plugin/new"));
    assert_eq!(files(&project.path("outside")), outside);
}

#[test]
fn a_branch_gets_copies_of_what_main_links_to() {
    let site = Project::site("CREATE TABLE t (a)");
    site.write("shared/uploads/a.jpg", "a");
    std::fs::rename(site.path("main/wp-content/database"), site.path("shared/database")).unwrap();
    symlink("../../shared/database", site.path("main/wp-content/database")).unwrap();
    symlink(site.path("shared/uploads"), site.path("main/wp-content/uploads")).unwrap();
    let project = site.init_and_branch();
    project.sql("work", "INSERT INTO t VALUES (1)");
    assert_eq!(project.select("main", "SELECT count(*) FROM t"), ["0"]);
    project.merge();
    assert_eq!(project.select("main", "SELECT count(*) FROM t"), ["1"]);

    project.write("work/wp-content/uploads/b.jpg", "b");
    assert!(!project.has("shared/uploads/b.jpg"));
    project.run("merge work --into main").error(1, "UNSAFE_SYMLINK");
    project.configure("files.linked = ['wp-content/uploads']");
    project.merge();
    assert!(project.path("main/wp-content/uploads").is_symlink());
    assert_eq!(project.read("shared/uploads/b.jpg"), "b");

    // A volume that is not mounted must not read as "everything was deleted".
    std::fs::rename(project.path("shared/uploads"), project.path("shared/away")).unwrap();
    project.run("merge main --into work").error(1, "BROKEN_SYMLINK");
}

#[test]
fn a_branch_whose_database_is_mains_is_refused() {
    let project = with_files(&[]);
    project.remove("work/wp-content/database");
    symlink("../../main/wp-content/database", project.path("work/wp-content/database")).unwrap();
    project.run("merge work --into main").error(1, "UNSAFE_SYMLINK");
    project.run("branch diff work").error(1, "UNSAFE_SYMLINK");
}

#[test]
fn a_link_to_an_enclosing_folder_is_refused_and_leaves_nothing() {
    let site = Project::site("CREATE TABLE t (a)");
    symlink("..", site.path("main/up")).unwrap();
    site.run("init").error(1, "UNSAFE_SYMLINK");
    assert!(!site.has(".forkpress"));
}

#[test]
fn main_may_be_a_link_to_a_site_on_another_filesystem() {
    let (site, elsewhere) =
        (Project::site("CREATE TABLE t (a)"), tempfile::tempdir_in("/dev/shm").unwrap());
    let docroot = elsewhere.path().join("docroot");
    assert!(
        std::process::Command::new("mv")
            .arg(site.path("main"))
            .arg(&docroot)
            .status()
            .unwrap()
            .success()
    );
    symlink(&docroot, site.path("main")).unwrap();
    let project = site.init_and_branch();
    let before = project.state("main");
    project.write("work/index.php", "new");
    project.write("work/plugin/a.php", "a");
    project.kill_at("merge work --into main", "before-file-op");
    assert_eq!(project.state("main").files, before.files);
    project.ok("recover-crash --finish");
    assert_eq!(project.state("main"), project.state("work"));
    assert_eq!(elsewhere.path().read_dir().unwrap().count(), 1);
}
