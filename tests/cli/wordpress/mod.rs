//! The WordPress rules, on a site of that shape. `tests/wordpress` has WordPress itself judge them.

mod hooks;

use crate::support::{Project, WORDPRESS};

/// A project whose base has `base`, and whose `work` and `main` went on from there.
fn diverged(base: &str, work: &str, main: &str) -> Project {
    let project = Project::branched(&format!("{WORDPRESS}{base}"));
    project.sql("work", work);
    project.sql("main", main);
    project
}
