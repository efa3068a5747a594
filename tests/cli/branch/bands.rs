//! How far IDs climb, and how much room each branch has.

use serde_json::json;

use crate::support::{Answer, Project, WORDPRESS};

fn add_posts(project: &Project, branch: &str, count: usize) {
    project.sql(
        branch,
        &format!(
            "WITH RECURSIVE n (i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < {count})
             INSERT INTO wp_posts (post_title) SELECT '{branch}' FROM n"
        ),
    );
}

fn counter(project: &Project, branch: &str, table: &str) -> i64 {
    let select = format!("SELECT seq FROM sqlite_sequence WHERE name = '{table}'");
    project.select(branch, &select)[0].parse().unwrap()
}

fn band(project: &Project, branch: &str, table: &str) -> [i64; 2] {
    let band = project.ok(&format!("branch show {branch}"))["bands"][table].take();
    ["start", "end"].map(|edge| band[edge].as_i64().unwrap())
}

/// A project whose IDs are past those that young tables spend freely.
fn grown() -> Project {
    let project = Project::site(&format!("{WORDPRESS} UPDATE sqlite_sequence SET seq = 30000"));
    project.ok("init");
    project
}

#[test]
fn fifty_merged_branches_stay_under_100_000() {
    let project = Project::site(WORDPRESS);
    project.ok("init");
    for round in 0..50 {
        let name = format!("page{round}");
        project.ok(&format!("branch create {name}"));
        add_posts(&project, &name, 1);
        add_posts(&project, "main", 1);
        project.ok(&format!("merge {name} --into main"));
        if round % 2 > 0 {
            project.ok(&format!("branch delete {name}"));
        }
    }
    assert_eq!(project.select("main", "SELECT count(*) FROM wp_posts"), ["102"]);
    assert!(counter(&project, "main", "wp_posts") < 100_000);
    assert_eq!(counter(&project, "main", "wp_users"), 1);
    assert_eq!(project.ok("integrity check")["findings"], json!([]));
}

#[test]
fn bands_stay_apart_when_a_committed_merge_is_taken_back() {
    let project = grown();
    project.ok("branch create work");
    add_posts(&project, "work", 3);
    project.kill_at("merge work", "after-target-db-commit");
    project.ok("recover-crash --restore-target-db --restore-files");
    assert_eq!(project.ok("integrity check")["findings"], json!([]));
    for branch in ["main", "work"] {
        assert_eq!(band(&project, branch, "wp_posts")[0], counter(&project, branch, "wp_posts"));
        add_posts(&project, branch, 2);
    }
    assert_eq!(project.merge()["changes"]["rows"], 5);
}

#[test]
fn a_deleted_branchs_band_is_used_again_but_not_the_ids_that_it_handed_on() {
    let project = grown();
    project.ok("branch create first");
    project.ok("branch create staging");
    let first = band(&project, "first", "wp_posts");
    project.ok("branch delete first");
    project.ok("branch create second");
    assert_eq!(band(&project, "second", "wp_posts"), first);

    add_posts(&project, "second", 3);
    project.ok("merge second --into staging");
    project.ok("branch delete second");
    project.ok("branch create third");
    add_posts(&project, "third", 3);
    assert_eq!(project.ok("merge third --into staging")["changes"]["rows"], 3);
}

#[test]
fn mains_room_follows_its_growth_up_and_down() {
    let project = grown();
    add_posts(&project, "main", 5000);
    project.ok("branch create work");
    add_posts(&project, "work", 1);
    add_posts(&project, "main", 19_000);
    assert_eq!(project.merge()["changes"]["rows"], 1);
    let [start, end] = band(&project, "main", "wp_posts");
    // Of the rows that the first look found, one in eight counts again.
    assert_eq!(end - start, 4 * (24_000 + 5000 / 8));

    project.ok("branch delete work");
    let mut in_a_year = project.command("branch create later");
    let year = jiff::Timestamp::now() + jiff::SignedDuration::from_hours(365 * 24);
    Answer::of(in_a_year.env("FORKPRESS_TEST_NOW", year.to_string())).data(0);
    assert_eq!(band(&project, "later", "wp_posts"), [end, end + 12_500]);
}

#[test]
fn a_large_table_counts_as_busy_before_its_growth_is_known() {
    let project = Project::site(WORDPRESS);
    add_posts(&project, "main", 39_998);
    assert_eq!(band(&project.init_and_branch(), "work", "wp_posts"), [60_000, 72_500]);
}

#[test]
fn a_merge_takes_a_busy_main_past_a_band_that_it_is_about_to_reach() {
    let project = grown();
    project.ok("branch create slow");
    project.ok("branch create work");
    add_posts(&project, "slow", 1);
    add_posts(&project, "main", 1600);
    project.write("work/new", "");
    project.merge();
    add_posts(&project, "main", 700);
    assert_eq!(project.ok("merge slow --into main")["changes"]["rows"], 1);
}

#[test]
fn a_new_band_keeps_clear_of_a_branch_that_outgrew_its_own() {
    let project = grown();
    project.ok("branch create import");
    add_posts(&project, "import", 13_000);
    project.ok("branch create work");
    add_posts(&project, "work", 1);
    project.merge();
    add_posts(&project, "main", 1);
    assert_eq!(project.ok("merge import --into main")["changes"]["rows"], 13_000);
}

#[test]
fn a_narrow_column_gets_narrow_bands() {
    let project = Project::branched(
        "CREATE TABLE wp_slides (id INTEGER PRIMARY KEY AUTOINCREMENT, name);
         CREATE TABLE _mysql_data_types_cache (`table`, column_or_index, mysql_type);
         INSERT INTO _mysql_data_types_cache VALUES ('wp_slides', 'id', 'smallint(5)')",
    );
    assert_eq!(band(&project, "work", "wp_slides"), [520, 1023]);
}

#[test]
fn a_band_size_in_the_config_is_the_size_of_every_band() {
    let project = grown();
    for (name, config, size) in [
        ("small", "band_size = 50", 50),
        ("large", "band_size = 100000", 100_000),
        ("least", "min_band_size = 20000", 20_000),
    ] {
        project.configure(config);
        project.ok(&format!("branch create {name}"));
        let [start, end] = band(&project, name, "wp_posts");
        assert_eq!(end - start, size);
    }
    project.configure("band_size = 50\nmin_band_size = 60");
    project.run("config check").error(1, "INVALID_CONFIG");
}

#[test]
fn a_burst_of_1600_posts_on_a_quiet_main_meets_no_branch() {
    let project = grown();
    project.ok("branch create work");
    add_posts(&project, "work", 1);
    add_posts(&project, "main", 1600);
    assert_eq!(project.merge()["changes"]["rows"], 1);
}

#[test]
fn an_import_of_12_000_rows_by_sql_meets_neither_main_nor_a_sibling() {
    for (importer, sibling) in [("first", "second"), ("second", "first")] {
        let project = grown();
        project.ok("branch create first");
        project.ok("branch create second");
        add_posts(&project, sibling, 1);
        project.ok(&format!("merge {sibling}"));
        add_posts(&project, "main", 1);
        add_posts(&project, importer, 12_000);
        assert_eq!(project.ok(&format!("merge {importer}"))["changes"]["rows"], 12_000);
    }
}

#[test]
fn main_goes_on_right_after_a_merged_branchs_rows_and_that_branch_moves_aside() {
    let project = grown();
    project.ok("branch create work");
    add_posts(&project, "work", 3);
    project.merge();
    assert_eq!(band(&project, "main", "wp_posts"), [31_703, 33_353]);
    assert_eq!(band(&project, "work", "wp_posts"), [33_400, 33_493]);
    add_posts(&project, "main", 1600);
    add_posts(&project, "work", 12_000);
    assert_eq!(project.merge()["changes"]["rows"], 12_000);
    assert_eq!(project.ok("integrity check")["findings"], json!([]));
}
