use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};

use super::client::{Checkout, Server};
use crate::support::{Project, WORDPRESS};

fn serving() -> (Project, Server, Checkout) {
    let project = Project::branched(WORDPRESS);
    let server = Server::start(&project);
    let clone = server.checkout();
    (project, server, clone)
}

fn new_post_id(project: &Project, branch: &str) -> String {
    project
        .select(branch, "INSERT INTO wp_posts (post_title) VALUES ('New') RETURNING ID")
        .remove(0)
}

#[test]
fn a_branch_is_created_updated_merged_and_deleted() {
    let (project, _server, clone) = serving();
    let first = clone.write("wordpress/p/a.php", "a").write("wordpress/p/b/c.php", "c").commit();
    let answer = clone.attempt("push origin HEAD:Feature");
    assert!(
        answer.stderr.contains("Preview of Feature: http://feature.wp.localhost:"),
        "{answer:#?}"
    );
    assert_eq!(clone.remote("Feature"), first);
    assert_eq!(project.read("Feature/p/b/c.php"), "c");
    assert_eq!(project.ok("branch show Feature")["parent"], "main");

    // A file becomes a folder, a folder a file, and there are modes and links.
    clone.git("rm -qr wordpress/p");
    clone.write("wordpress/p/a.php/d", "d").write("wordpress/p/b", "b");
    fs::set_permissions(clone.path("wordpress/p/b"), PermissionsExt::from_mode(0o755)).unwrap();
    symlink("p/b", clone.path("wordpress/link")).unwrap();
    let second = clone.commit();
    clone.git("push -q origin HEAD:Feature");
    assert_eq!(clone.remote("Feature"), second);
    assert_eq!([project.read("Feature/p/a.php/d"), project.read("Feature/link")], ["d", "b"]);
    assert_ne!(project.path("Feature/p/b").metadata().unwrap().permissions().mode() & 0o100, 0);

    assert_ne!(new_post_id(&project, "Feature"), new_post_id(&project, "main"));
    project.ok("merge Feature --into main");
    assert_eq!(project.state("main").files, project.state("Feature").files);
    clone.git("push -q origin :Feature");
    assert!(!project.has("Feature") && clone.remote("Feature").is_empty());
    assert_eq!(project.read(".forkpress/branches.txt"), "main\nwork\n");
}

#[test]
fn a_new_branch_starts_from_the_one_that_it_was_based_on() {
    let (project, _server, clone) = serving();
    project.sql("work", "UPDATE wp_posts SET post_title = 'Draft' WHERE ID = 1");
    clone.git("fetch -q");
    clone.git("checkout -q work");
    clone.write("wordpress/a", "a").commit();
    clone.git("push -q origin HEAD:child");
    assert_eq!(project.ok("branch show child")["parent"], "work");
    assert_eq!(project.select("child", "SELECT post_title FROM wp_posts WHERE ID = 1"), ["Draft"]);
}

#[test]
fn rows_written_meanwhile_do_not_make_a_push_stale() {
    let (project, server, clone) = serving();
    new_post_id(&project, "work");
    let commit = clone.write("wordpress/a", "a").commit();
    clone.git("push -q origin HEAD:work");
    new_post_id(&project, "main");
    let other = server.checkout();
    clone.git("push -q origin HEAD~:refs/heads/late");
    assert_eq!(other.git("rev-parse origin/work~"), commit);
    for branch in ["work", "late"] {
        assert_eq!(project.select(branch, "SELECT count(*) FROM wp_posts"), ["3"]);
    }
}

#[test]
fn a_stale_push_is_refused_even_when_forced_and_its_remedy_works() {
    let (project, _server, clone) = serving();
    clone.write("wordpress/mine", "mine").commit();
    for (branch, refspec) in [("work", "+HEAD:work"), ("main", "HEAD:new")] {
        project.write(&format!("{branch}/index.php"), "edited");
        clone.refused(&format!("push origin {refspec}"), "STALE_PUSH");
        assert!(!project.has("new") && !project.has("work/mine"));
    }
    clone.git("pull -q --rebase origin main");
    clone.git("push -q origin HEAD:new");
    assert_eq!([project.read("new/index.php"), project.read("new/mine")], ["edited", "mine"]);
}

#[test]
fn an_edit_that_no_watch_reports_is_still_safe_and_can_be_pulled() {
    let (project, _server, clone) = serving();
    fs::hard_link(project.path("work/index.php"), project.path("outside")).unwrap();
    project.write("outside", "edited");
    clone.write("wordpress/mine", "mine").commit();
    clone.refused("push origin HEAD:work", "STALE_PUSH");
    clone.git("pull -q --rebase origin work");
    clone.git("push -q origin HEAD:work");
    assert_eq!([project.read("work/index.php"), project.read("work/mine")], ["edited", "mine"]);
}

#[test]
fn what_is_not_in_git_survives_the_removal_of_its_folder() {
    let (project, _server, clone) = serving();
    project.write("work/wp-content/index.php", "");
    project.write("work/wp-content/uploads/a.jpg", "photo");
    clone.git("pull -q origin work");
    clone.git("rm -qr wordpress/wp-content");
    clone.commit();
    clone.git("push -q origin HEAD:work");
    assert!(!project.has("work/wp-content/index.php"));
    clone.write("wordpress/wp-content", "a file").commit();
    clone.refused("push origin HEAD:work", "PRIVATE_PATH");
    assert_eq!(project.read("work/wp-content/uploads/a.jpg"), "photo");
    assert_eq!(project.select("work", "SELECT count(*) FROM wp_posts"), ["2"]);
}

#[test]
fn forbidden_paths_and_links_are_refused_in_any_commit() {
    let (project, _server, clone) = serving();
    let before = project.state("work");
    let refused = |code| {
        clone.commit();
        clone.refused("push origin HEAD:work", code);
        clone.git("revert --no-edit HEAD");
        clone.refused("push origin HEAD:new", code);
        clone.git("reset -q --hard origin/main");
    };
    for (path, code) in [
        ("wordpress/wp-config.php", "PRIVATE_PATH"),
        ("wordpress/wp-content/database/.ht.sqlite", "PRIVATE_PATH"),
        ("wordpress/wp-content/uploads/a.php", "PRIVATE_PATH"),
        ("main/index.php", "UNSAFE_PATH"),
        ("database.sql", "READ_ONLY_PATH"),
    ] {
        clone.write(path, "x");
        refused(code);
    }
    for target in ["/", "../main", "wp-config.php", "wp-content/database", ".env"] {
        symlink(target, clone.path("wordpress/link")).unwrap();
        refused("UNSAFE_SYMLINK");
    }

    // No stock command makes a tree with `..` in it.
    let tree = |name: &str, inner: &str| {
        clone.write(
            ".git/tree",
            [format!("40000 {name}\0").into_bytes(), hex::decode(inner).unwrap()].concat(),
        );
        clone.git("hash-object -w -t tree --literally .git/tree")
    };
    let root = tree("wordpress", &tree("..", &clone.git("rev-parse HEAD:wordpress")));
    let commit = clone.git(&format!("commit-tree {root} -p HEAD -m out"));
    clone.refused(&format!("push origin {commit}:work"), "hasDotdot");
    assert_eq!(project.state("work"), before);
    assert!(!project.has("new") && !project.has("index.php"));
}

#[test]
fn main_and_odd_refs_are_guarded() {
    let (project, _server, clone) = serving();
    clone.write("wordpress/a", "a").commit();
    clone.git("tag v1");
    fs::create_dir(project.path("taken")).unwrap();
    for (refspec, code) in [
        ("main", "PROTECTED_BRANCH"),
        ("v1", "UNSUPPORTED_REF"),
        ("HEAD:refs/heads/a/b", "INVALID_BRANCH_NAME"),
        ("HEAD:refs/heads/MAIN", "ALREADY_EXISTS"),
        ("HEAD:refs/heads/taken", "ALREADY_EXISTS"),
        ("HEAD:refs/heads/x HEAD:refs/heads/X", "USAGE"),
    ] {
        clone.refused(&format!("push origin {refspec}"), code);
    }
    project.configure("[serve]\npush_to_main = true");
    clone.git("push -q origin main");
    assert_eq!(project.read("main/a"), "a");
    clone.refused("push origin :main", "PROTECTED_BRANCH");
    clone.git("checkout -q --orphan alone");
    clone.commit();
    clone.refused("push origin alone", "UNRELATED_HISTORY");
}

#[test]
fn one_refused_ref_refuses_all() {
    let (project, _server, clone) = serving();
    clone.write("wordpress/a", "a").commit();
    clone.refused("push origin HEAD:refs/heads/one HEAD:work HEAD:main", "PROTECTED_BRANCH");
    assert!(!project.has("one") && !project.has("work/a"));
}

#[test]
fn a_large_push_from_a_shallow_clone_arrives() {
    let (project, server, clone) = serving();
    project.write("main/second", "");
    clone.git(&format!("clone -q --depth 1 {} shallow", server.git_url));
    let mut random = fastrand::Rng::with_seed(1);
    for number in 0..150 {
        let bytes: Vec<_> = (0..10_000).map(|_| random.u8(..)).collect();
        clone.write(&format!("shallow/wordpress/many/{number}"), bytes);
    }
    for command in ["add -A", "commit -qm many", "push -q origin HEAD:large"] {
        clone.git(&format!("-C shallow {command}"));
    }
    assert_eq!(project.path("large/many").read_dir().unwrap().count(), 150);
}

#[test]
fn ten_clients_push_at_once() {
    let (project, server, _) = serving();
    let start = std::sync::Barrier::new(10);
    let clones: Vec<_> = (0..10).map(|_| server.checkout()).collect();
    std::thread::scope(|scope| {
        for (number, clone) in clones.iter().enumerate() {
            let start = &start;
            scope.spawn(move || {
                start.wait();
                for text in ["first", "second"] {
                    let commit = clone.write(&format!("wordpress/{number}"), text).commit();
                    clone.git(&format!("push -q origin HEAD:b{number}"));
                    assert_eq!(clone.remote(&format!("b{number}")), commit);
                }
            });
        }
    });
    for number in 0..10 {
        new_post_id(&project, &format!("b{number}"));
        project.ok(&format!("merge b{number} --into main"));
        assert_eq!(project.read(&format!("main/{number}")), "second");
    }
    assert_eq!(project.select("main", "SELECT count(*) FROM wp_posts"), ["12"]);
}
