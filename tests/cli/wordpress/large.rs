//! Large changes, under a limit on memory that their rows would not fit in.

use std::process::Command;

use serde_json::Value;

use super::{diverged, publish};
use crate::support::{Answer, Project};

fn series(count: u32) -> String {
    format!("WITH RECURSIVE n (i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < {count})")
}

impl Project {
    /// Runs it with 200 MB for all its data, stacks included.
    #[track_caller]
    fn in_little_memory(&self, arguments: &str, code: i32) -> Value {
        let limited = self.command(arguments);
        let mut command = Command::new("sh");
        command.args(["-c", r#"ulimit -d 200000; exec "$0" "$@""#]).arg(limited.get_program());
        command.args(limited.get_args()).current_dir(&self.root).env("RAYON_NUM_THREADS", "2");
        Answer::of(&mut command).data(code)
    }
}

#[test]
fn a_search_and_replace_is_never_held_whole() {
    let posts = format!(
        "{} INSERT INTO wp_posts (post_name, post_content) SELECT 'p' || i, printf('old %.20000c', 'x') FROM n",
        series(5000)
    );
    let replace = "UPDATE wp_posts SET post_content = replace(post_content, 'old', 'newer');";
    let project = diverged(&posts, &(replace.to_owned() + &publish("sale")), &publish("sale"));
    project.ok("branch create other");
    project.sql("other", &publish("news"));
    let replaced = || {
        project.select("main", "SELECT count(*) FROM wp_posts WHERE post_content LIKE 'newer %'")
    };

    assert_eq!(project.in_little_memory("diff work", 0)["rows"].as_array().unwrap().len(), 5001);
    project.in_little_memory("merge work --on-conflict target --force", 0);
    assert_eq!(replaced(), ["5000"]);
    assert_eq!(project.in_little_memory("merge other", 0)["changes"]["rows"], 1);
    let run = project.ok("log")["runs"][1]["id"].take();
    project.in_little_memory(&format!("undo --run {run} --force"), 0);
    assert_eq!(replaced(), ["0"]);
}

#[test]
fn a_conflict_about_a_thing_with_many_parts_lists_them_once() {
    let spam =
        format!("{} INSERT INTO wp_comments (comment_post_ID) SELECT 2 FROM n", series(3000));
    let project = diverged("", "DELETE FROM wp_posts WHERE ID = 2", &spam);
    let conflicts = project.in_little_memory("merge work", 3)["conflicts"].take();
    let [conflict] = &conflicts.as_array().unwrap()[..] else { panic!("{conflicts}") };
    assert_eq!(conflict["changes"]["source"].as_array().unwrap().len(), 3001);
}
