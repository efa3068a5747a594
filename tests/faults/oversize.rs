//! Input far past the stated limits, under a cap on memory and on processor time.

use std::process::Command;

use forkpress::content::{MAX_ITEMS, MAX_LAYERS, MAX_POST_BYTES};

use crate::operations::MERGE;
use crate::support::{Answer, Project, WORDPRESS};

const DEEP: usize = 100_000;
const OPTION: &str = "REPLACE INTO wp_options (option_name, option_value) VALUES ('big', ?)";
const POST: &str = "UPDATE wp_posts SET post_content = ? WHERE ID = 1";

fn capped(project: &Project, arguments: &str) -> Answer {
    let inner = project.command(arguments);
    let mut shell = Command::new("sh");
    shell.args(["-c", r#"ulimit -d 524288 && ulimit -t 60 && exec "$@""#, "sh"]);
    shell.arg(inner.get_program()).args(inner.get_args());
    // Each thread's stack counts.
    Answer::of(shell.current_dir(&project.root).env("RAYON_NUM_THREADS", "2"))
}

/// `value` makes a value from two digits, which would merge if it were small.
/// A change on one side is taken whole, and changes on both sides conflict.
#[track_caller]
fn is_only_taken_whole(statement: &str, value: impl Fn(u8, u8) -> String) {
    let project = Project::branched(WORDPRESS);
    let set = |branch, a, b| project.connect(branch).execute(statement, [value(a, b)]).unwrap();
    set("work", 0, 0);
    assert_eq!(capped(&project, MERGE).data(0)["status"], "completed");
    set("work", 1, 0);
    set("main", 0, 1);
    let answer = capped(&project, MERGE);
    answer.error(3, "MERGE_CONFLICTS");
    assert_eq!(answer.data(3)["conflicts"][0]["type"], "cell-conflict");
    assert!(answer.stdout.len() < 2 << 20, "the report has {} bytes", answer.stdout.len());
    capped(&project, "branch diff work").data(0);
}

fn nested(open: &str, inside: String, close: &str) -> String {
    [open.repeat(DEEP), inside, close.repeat(DEEP)].concat()
}

fn php_pair(a: u8, b: u8) -> String {
    format!(r#"a:2:{{s:1:"a";i:{a};s:1:"b";i:{b};}}"#)
}

fn paragraphs(a: u8, between: &str, b: u8) -> String {
    [&a.to_string(), between, &b.to_string()]
        .map(|text| format!("<!-- wp:paragraph --><p>{text}</p><!-- /wp:paragraph -->\n"))
        .concat()
}

#[test]
fn values_that_nest_too_deep() {
    is_only_taken_whole(OPTION, |a, b| nested("a:1:{i:0;", php_pair(a, b), "}"));
    is_only_taken_whole(OPTION, |a, b| nested("[", format!(r#"{{"a":{a},"b":{b}}}"#), "]"));
    let (open, close) = ("<!-- wp:group -->", "<!-- /wp:group -->");
    is_only_taken_whole(POST, |a, b| nested(open, paragraphs(a, "", b), close));
    is_only_taken_whole(OPTION, |a, b| {
        let wrap = |inner: String, _| format!(r#"a:1:{{i:0;s:{}:"{inner}";}}"#, inner.len());
        (0..100 * MAX_LAYERS).fold(php_pair(a, b), wrap)
    });
}

#[test]
fn values_that_are_too_long() {
    let zeros = "0,".repeat(MAX_ITEMS);
    is_only_taken_whole(OPTION, |a, b| format!(r#"{{"a":{a},"list":[{zeros}0],"b":{b}}}"#));
    is_only_taken_whole(OPTION, |a, b| format!("{a}{}{b}", "\n".repeat(2 * MAX_ITEMS)));
    is_only_taken_whole(OPTION, |a, b| format!("a:{}:{{i:0;{}}}", 1u64 << 60, php_pair(a, b)));
    is_only_taken_whole(POST, |a, b| paragraphs(a, &"x".repeat(MAX_POST_BYTES), b));
}

#[test]
fn folders_that_nest_too_deep() {
    let project = Project::branched(WORDPRESS);
    project.write(&format!("work/{}file", "d/".repeat(200)), "");
    capped(&project, MERGE).data(0);
    project.write(&format!("work/{}file", "d/".repeat(400)), "");
    assert!(capped(&project, MERGE).error(1, "RESOURCE_LIMIT").contains("200 folders"));
}

#[test]
fn files_that_forkpress_is_given_to_read() {
    let project = Project::branched(WORDPRESS);
    let sparse =
        |path| std::fs::File::create(project.path(path)).unwrap().set_len(8 << 30).unwrap();
    sparse("huge");
    for file in ["huge", "/dev/zero"] {
        let resolve = format!("branch merge-resolve conflict 1 --value-file {file}");
        assert!(capped(&project, &resolve).error(1, "RESOURCE_LIMIT").contains(file));
    }

    project.write(".forkpress/operations/3/journal.json", nested("[", String::new(), "]"));
    let answer = capped(&project, MERGE);
    assert!(answer.error(answer.code, "CORRUPT_STORE").contains("journal.json"));

    project.configure(&format!("a = {}", nested("[", String::new(), "]")));
    capped(&project, "status").error(1, "INVALID_CONFIG");
    sparse(".forkpress/config.toml");
    capped(&project, "status").error(1, "RESOURCE_LIMIT");
}
