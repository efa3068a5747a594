//! A live site on MariaDB or MySQL, beside `mysqldump | mysql` and `pt-table-sync` on the same server.

use std::path::Path;
use std::time::Instant;

use mysql::prelude::Queryable;

use crate::data::{Content, branch_again, run_sql};
use crate::measure::{DATABASE, MERGE, Samples, folder, forkpress};
use crate::server::{self, LIVE, Server};
use crate::visitors;

const EDITS: usize = 100;
/// Each round of the first copy makes one of these. The first replays every edit, and the others
/// are the two sides of `pt-table-sync`.
const COPIES: [&str; 3] = ["oracle", "source", "target"];
/// `pt-table-sync` takes one table at a time within a server, so it is spared the small ones.
const FILLED: &str = "wp_posts wp_postmeta wp_comments wp_commentmeta wp_term_relationships";
const INIT: &str = "init --live ../server/site --sqlite-plugin ../site/wp-content/plugins/sqlite-database-integration";

pub fn run() {
    let rows = std::env::var("BENCH_ROWS").map_or(1_000_000, |it| it.parse().expect("BENCH_ROWS"));
    let folder = folder();
    // Up to a million rows, the site and its copies all fit in the server's cache.
    let server = Server::start(folder.path(), (rows / 250).clamp(128, 4096));
    let mut content = server.fill(rows);
    let version: Vec<String> = server.connect(LIVE).query("SELECT VERSION()").unwrap();
    let (project, size) = (folder.path().join("project"), format!("{rows} rows on {}", version[0]));
    copy(&server, &project, &size);
    merge(&server, &project, &mut content);
    merge_beside_a_writer(&server, &project, &mut content);
}

/// Leaves a project with a branch called `work`.
fn copy(server: &Server, project: &Path, size: &str) {
    let [mut first, mut further, mut dump]: [Samples; 3] = Default::default();
    let expected = server.digest(LIVE);
    for name in COPIES {
        if project.exists() {
            std::fs::remove_dir_all(project).unwrap();
        }
        std::fs::create_dir(project).unwrap();
        first.forkpress(project, INIT);
        first.forkpress(project, "branch create work");
        first.join_last_two();
        further.forkpress(project, "branch create further");
        for branch in ["work", "further"] {
            assert_eq!(server.digest_of_branch(&project.join(branch)), expected, "{branch}");
        }
        forkpress(project, "branch delete further");

        server.run(LIVE, &format!("CREATE DATABASE {name}"));
        let [read, write] = ["mysqldump", "mysql"].map(|program| server.client(program));
        dump.shell(project, &format!("{read} --single-transaction {LIVE} | {write} {name}"));
        assert_eq!(server.digest(name), expected, "{name}");
    }
    let peers = [("mysqldump into mysql", &dump)];
    first.report(&format!("`init --live` and the first `branch create`, {size}"), &peers);
    further.report("each further `branch create`", &peers);
}

/// Returns the scripts of `main` and `work`.
fn edit_both(server: &Server, project: &Path, content: &mut Content) -> [String; 2] {
    let scripts = [0, 1].map(|side| content.edits(EDITS, side));
    server.run(LIVE, &scripts[0]);
    run_sql(&project.join("work").join(DATABASE), &scripts[1]);
    server.run("oracle", &scripts.concat());
    scripts
}

fn merge(server: &Server, project: &Path, content: &mut Content) {
    let [mut ours, mut theirs]: [Samples; 2] = Default::default();
    let sync = format!(
        "for t in {FILLED}; do
           pt-table-sync --execute --no-version-check \"h=localhost,S={},u=root,A=utf8mb4,D=source,t=$t\" D=target || [[ $? == 2 ]]
         done",
        server.socket()
    );
    for _ in COPIES {
        let [target, source] = edit_both(server, project, content);
        server.run("target", &target);
        server.run("source", &source);
        // It makes the target equal to the source, and so loses the target's own edits.
        let overwritten = server.digest("source");

        assert_eq!(ours.forkpress(project, MERGE)["status"], "completed");
        assert_eq!(server.digest(LIVE), server.digest("oracle"));
        theirs.shell(project, &sync);
        assert_eq!(server.digest("target"), overwritten);
        branch_again(project);
    }
    ours.report(&format!("merge, {EDITS} edits a side"), &[("pt-table-sync", &theirs)]);
}

/// A wait is a whole transaction with its commit, so the same is also measured with no merge.
fn merge_beside_a_writer(server: &Server, project: &Path, content: &mut Content) {
    let [mut merges, mut waits, mut alone]: [Samples; 3] = Default::default();
    let mut connection = server.connect(LIVE);
    for round in 0..COPIES.len() {
        edit_both(server, project, content);
        let mut write = || {
            // On a small site, the visitors come round to the same comment again.
            let (visit, start) = (content.visit().replacen("INSERT", "REPLACE", 1), Instant::now());
            server::run(&mut connection, &format!("BEGIN; {visit} COMMIT"));
            (start.elapsed(), visit)
        };
        let mut visits = visitors::repeat(&mut write, &mut waits, || {
            assert_eq!(merges.forkpress(project, MERGE)["status"], "completed");
        });
        let as_long = || std::thread::sleep(merges.times[round]);
        visits += &visitors::repeat(&mut write, &mut alone, as_long);
        server.run("oracle", &visits);
        assert_eq!(server.digest(LIVE), server.digest("oracle"));
        branch_again(project);
    }
    merges.report("the same into a busy site", &[]);
    let [waits, alone] = [waits, alone].map(Samples::worst);
    waits.report("its writer's longest wait in any round", &[("with no merge", &alone)]);
}
