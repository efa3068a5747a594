//! The commands' own behaviour: their output, their guards, and bad input.

use crate::support::{Project, WORDPRESS};

#[test]
fn conflicts_are_shown_with_their_values_and_commands() {
    let project = Project::branched(WORDPRESS);
    project.configure("band_size = 50");
    project
        .sql("work", "UPDATE wp_posts SET post_title = 'Theirs' || char(27) || '[2J' WHERE ID = 2");
    project.sql("main", "UPDATE wp_posts SET post_title = 'Ours' WHERE ID = 2");
    assert_eq!(project.conflicts(), ["cell-conflict"]);
    let shown = project.text("branch conflicts").stdout;
    for part in [
        "page \"Ours\" (2)",
        "- About",
        "+ Theirs\\u{1b}[2J",
        "+ Ours",
        "merge-resolve conflict 1 --choice source",
    ] {
        assert!(shown.contains(part), "{shown}");
    }
    assert!(!shown.contains('\x1b'));
}
