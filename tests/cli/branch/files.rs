//! Files, folders and their modes.

use std::ffi::OsStr;
use std::fs::{self, Permissions};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{PermissionsExt, symlink};

use crate::support::Project;

pub const LINES: &str = "one\ntwo\nthree\nfour\nfive\nsix\nseven\n";

pub fn with_files(paths: &[&str]) -> Project {
    let site = Project::site("CREATE TABLE t (a)");
    paths.iter().for_each(|path| site.write(&format!("main/{path}"), format!("{LINES}{path}\n")));
    site.init_and_branch()
}

impl Project {
    pub fn edit(&self, path: &str, from: &str, to: &str) {
        self.write(path, self.read(path).replacen(from, to, 1));
    }

    pub fn remove(&self, path: &str) {
        fs::remove_file(self.path(path)).or_else(|_| fs::remove_dir_all(self.path(path))).unwrap();
    }

    fn rename(&self, from: &str, to: &str) {
        fs::rename(self.path(from), self.path(to)).unwrap();
    }

    fn chmod(&self, path: &str, mode: u32) {
        fs::set_permissions(self.path(path), Permissions::from_mode(mode)).unwrap();
    }
}

#[test]
fn every_kind_of_change_arrives_byte_for_byte_and_can_be_undone() {
    let project = with_files(&[
        "edit",
        "delete",
        "mode",
        "to-folder",
        "to-file/x/y",
        "to-link",
        "emptied/x",
        "shut/x",
        "wp-content/uploads/a.jpg",
        "wp-content/uploads/b.jpg",
    ]);
    let before = project.state("main");
    project.write("work/.gitignore", "*\n");
    project.write("work/.gitattributes", "* text eol=lf\n");
    project.write("work/edit", b"crlf\r\n\0\xff");
    fs::write(project.path("work").join(OsStr::from_bytes(b"not utf-8 \xff\n")), "x").unwrap();
    ["delete", "to-folder", "to-file", "to-link", "emptied/x", "wp-content/uploads/a.jpg"]
        .iter()
        .for_each(|path| project.remove(&format!("work/{path}")));
    ["to-folder/x", "to-file", "wp-content/uploads/b.jpg", ".forkpress-listing"]
        .iter()
        .for_each(|path| project.write(&format!("work/{path}"), path));
    project.chmod("work/mode", 0o750);
    project.chmod("work/shut", 0o750);
    symlink("to-folder/x", project.path("work/to-link")).unwrap();
    symlink("../nowhere", project.path("work/emptied/dangling")).unwrap();
    fs::create_dir_all(project.path("work/empty/inner")).unwrap();
    project.merge();
    assert_eq!(project.state("main"), project.state("work"));
    project.ok("branch undo");
    assert_eq!(project.state("main"), before);
}

#[test]
fn different_lines_and_the_mode_merge() {
    let project = with_files(&["a.php"]);
    project.edit("work/a.php", "one", "ONE");
    project.chmod("work/a.php", 0o755);
    project.edit("main/a.php", "seven", "SEVEN");
    assert_eq!(project.ok("merge work --into main --dry-run")["status"], "dry_run");
    project.merge();
    assert_eq!(
        project.state("main").files[&std::path::PathBuf::from("a.php")],
        r"755 ONE\ntwo\nthree\nfour\nfive\nsix\nSEVEN\na.php\n"
    );
}

#[test]
fn each_conflict_is_settled_as_on_the_chosen_side() {
    type Edit = fn(&Project);
    let cases: [(&str, Edit); 7] = [
        ("file-conflict", |p| {
            ["work", "main"].iter().for_each(|side| p.edit(&format!("{side}/a"), "two", side))
        }),
        ("file-conflict", |p| {
            [("work", "one"), ("main", "seven")]
                .iter()
                .for_each(|(side, line)| p.edit(&format!("{side}/a"), line, "\0"))
        }),
        ("file-add-collision", |p| {
            ["work", "main"].iter().for_each(|side| p.write(&format!("{side}/new"), side))
        }),
        ("file-source-deleted", |p| (p.remove("work/a"), p.edit("main/a", "one", "1")).0),
        ("file-type-conflict", |p| (p.write("work/new/x", ""), p.write("main/new", "")).0),
        ("file-directory-delete-conflict", |p| {
            (
                p.remove("work/plugin"),
                p.write("main/plugin/lib/new", ""),
                p.edit("main/plugin/b", "one", "1"),
            )
                .0
        }),
        ("file-rename-conflict", |p| {
            (p.rename("work/a", "work/w"), p.rename("main/a", "main/m")).0
        }),
    ];
    for (kind, edit) in cases {
        for (side, winner) in [("source", "work"), ("target", "main")] {
            let project = with_files(&["a", "plugin/b", "plugin/lib/c"]);
            edit(&project);
            assert_eq!(project.conflicts(), [kind]);
            let expected = project.state(winner);
            project.merge_choosing(side);
            assert_eq!(project.state("main"), expected, "{kind}");
        }
    }
}

#[test]
fn an_edit_follows_a_rename_on_either_side() {
    for (renamer, editor) in [("work", "main"), ("main", "work")] {
        let project = with_files(&["old/a.php", "old/b.php", "c.php"]);
        project.rename(&format!("{renamer}/old"), &format!("{renamer}/new"));
        project.rename(&format!("{renamer}/c.php"), &format!("{renamer}/d.php"));
        project.edit(&format!("{renamer}/d.php"), "c.php", "c.php\nmore");
        project.edit(&format!("{editor}/old/a.php"), "one", "1");
        project.edit(&format!("{editor}/c.php"), "one", "1");
        project.merge();
        assert!(project.read("main/new/a.php").starts_with("1\n") && project.has("main/new/b.php"));
        assert_eq!(
            project.read("main/d.php"),
            "1\ntwo\nthree\nfour\nfive\nsix\nseven\nc.php\nmore\n"
        );
        assert!(!project.has("main/old") && !project.has("main/c.php"));
    }
}

#[test]
fn a_new_upload_keeps_its_folder_when_the_other_side_empties_it() {
    let project = with_files(&["wp-content/uploads/2026/01/old.jpg"]);
    project.remove("work/wp-content/uploads/2026");
    project.write("main/wp-content/uploads/2026/01/new.jpg", "new");
    project.merge();
    assert!(
        project.has("main/wp-content/uploads/2026/01/new.jpg")
            && !project.has("main/wp-content/uploads/2026/01/old.jpg")
    );
}

#[test]
fn an_edit_that_keeps_the_size_and_the_time_is_seen() {
    let project = with_files(&["a"]);
    for (from, to) in [("one", "ONE"), ("ONE", "One"), ("One", "oNe")] {
        let modified = project.path("work/a").metadata().unwrap().modified().unwrap();
        project.edit("work/a", from, to);
        fs::File::open(project.path("work/a")).unwrap().set_modified(modified).unwrap();
        project.merge();
        assert!(project.read("main/a").starts_with(to));
    }
}

#[test]
fn the_environments_files_and_git_folders_are_copied_but_never_merged() {
    let project = with_files(&["wp-config.php", "theme/.git/HEAD"]);
    assert_eq!(project.state("work"), project.state("main"));
    project.write("work/wp-config.php", "staging");
    project.write("work/theme/.git/HEAD", "other");
    assert_eq!(project.merge()["status"], "up_to_date");
    project.remove("work/theme");
    let warnings = project.merge()["warnings"].to_string();
    assert!(project.has("main/theme/.git/HEAD") && warnings.contains("theme"), "{warnings}");
}

#[test]
fn uploads_are_not_stored_a_second_time() {
    let project = with_files(&[]);
    let mut random = fastrand::Rng::with_seed(1);
    project.write(
        "work/wp-content/uploads/video.mp4",
        (0..2_000_000).map(|_| random.u8(..)).collect::<Vec<_>>(),
    );
    project.merge();
    assert_eq!(project.state("main"), project.state("work"));
    assert!(project.stored_bytes() < 500_000);
}

#[test]
fn a_torn_git_object_that_nothing_refers_to_is_not_trusted() {
    let project = with_files(&[]);
    project.write("work/new", "bytes");
    let name = git2::Oid::hash_object(git2::ObjectType::Blob, b"bytes").unwrap().to_string();
    project.write(&format!(".forkpress/git/objects/{}/{}", &name[..2], &name[2..]), "");
    project.merge();
    assert_eq!(project.read("main/new"), "bytes");
}

#[test]
fn a_stub_that_every_plugin_has_is_not_taken_for_a_rename() {
    let project = with_files(&["old/index.php"]);
    project.write("work/new/index.php", project.read("work/old/index.php"));
    project.remove("work/old");
    project.edit("main/old/index.php", "one", "1");
    assert_eq!(project.conflicts(), ["file-directory-delete-conflict"]);
}

#[test]
fn a_repository_in_the_way_is_named() {
    let project = with_files(&["theme/lib/.git/HEAD"]);
    project.remove("work/theme");
    project.write("work/theme", "a file now");
    assert!(
        project
            .run("merge work --into main")
            .error(1, "UNSUPPORTED_FILE")
            .contains("theme/lib/.git")
    );
}
