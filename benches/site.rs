//! `cargo bench --bench site`: what finding the site and the boot check add to whole commands.
//! It needs `php` and what `tests/wordpress/make-site.sh` needs.
#![allow(clippy::disallowed_methods)]

#[path = "support/turns.rs"]
mod turns;

use std::path::{Path, PathBuf};

use turns::{FORKPRESS, medians, run, timed};

const PLUGIN: &str = "wp-content/plugins/hello.php";

/// A project with a live copy of `site` and a branch. `prepare` edits that copy first.
fn project(scratch: &Path, name: &str, config: &str, prepare: impl Fn(&Path)) -> PathBuf {
    let project = scratch.join(name);
    std::fs::create_dir_all(project.join(".forkpress")).unwrap();
    run(scratch, "cp", &format!("-a site {name}/main"));
    prepare(&project.join("main"));
    // No web server runs these sites.
    let config = format!("[caches]\nopcache = false\n{config}");
    std::fs::write(project.join(".forkpress/config.toml"), config).unwrap();
    run(&project, FORKPRESS, "init");
    run(&project, FORKPRESS, "branch create work");
    project
}

fn row(label: &str, [without, with]: [f64; 2]) {
    println!("| {label} | {without:.1} ms | {with:.1} ms | {:.1} ms |", with - without);
}

fn main() {
    let scratch = tempfile::tempdir().unwrap();
    let scratch = scratch.path();
    turns::make_site(&scratch.join("site"));
    println!("| Command | Without | With | Added |\n|---|---|---|---|");

    // Without its loader a folder is no WordPress, and nothing has to be found.
    let unload = |site: &Path| std::fs::remove_file(site.join("wp-load.php")).unwrap();
    let sites = [project(scratch, "plain", "", unload), project(scratch, "found", "", |_| {})];
    let list = |side: usize| timed(|| run(&sites[side], FORKPRESS, "branch list"));
    row("`branch list`: finding a known site", medians(101, |side, _| list(side)));
    let after_edit = |side: usize, _| {
        run(&sites[side], "touch", "main/wp-config.php");
        list(side)
    };
    row("`branch list`: finding it after its config changed", medians(21, after_edit));

    let sites = [("unchecked", false), ("checked", true)].map(|(name, is_on)| {
        project(scratch, name, &format!("[hooks]\nboot_check = {is_on}"), |_| {})
    });
    let merge = |side: usize, round: usize| {
        let code = format!("<?php /* Plugin Name: Round {round} */");
        std::fs::write(sites[side].join("work").join(PLUGIN), &code).unwrap();
        let time = timed(|| run(&sites[side], FORKPRESS, "merge work --into main"));
        assert_eq!(std::fs::read_to_string(sites[side].join("main").join(PLUGIN)).unwrap(), code);
        time
    };
    row("`merge` of one PHP file: the boot check", medians(11, merge));
}
