//! `merge --only`, `--except` and `--expect`.

use serde_json::{Value, json};

use super::{NEWEST_POST, diverged, meta, php, publish, set, tag};
use crate::support::{Project, WORDPRESS};

const SLUGS: &str = "SELECT post_name FROM wp_posts WHERE ID > 2 ORDER BY 1";
const UPLOADS: &str = "wp-content/uploads";

impl Project {
    /// `post:ID`, for a post of `work`.
    fn post(&self, slug: &str) -> String {
        let select = format!("SELECT 'post:' || ID FROM wp_posts WHERE post_name = '{slug}'");
        self.select("work", &select).concat()
    }

    #[track_caller]
    fn ship(&self, selection: &str) -> Value {
        self.ok(&format!("merge work {selection}"))
    }

    fn attach(&self, name: &str, parent: &str) {
        self.write(&format!("work/{UPLOADS}/2027/{name}.png"), name);
        let insert = format!(
            "INSERT INTO wp_posts (post_title, post_name, post_type, post_parent) VALUES ('{name}', '{name}', 'attachment', {parent});"
        );
        self.sql(
            "work",
            &(insert + &meta(NEWEST_POST, "_wp_attached_file", &format!("2027/{name}.png"))),
        );
    }

    /// A refresh must take nothing from `work`, and then the rest must ship.
    #[track_caller]
    fn ships_the_rest(&self) {
        let work = self.state("work");
        self.ok("merge main --into work");
        assert_eq!(self.state("work"), work);
        self.merge();
        assert_eq!(self.state("main"), work);
        assert_eq!(self.run("integrity check --full").data(0)["dirty"], json!([]));
    }
}

fn id_of(slug: &str) -> String {
    format!("(SELECT ID FROM wp_posts WHERE post_name = '{slug}')")
}

fn said(list: &Value) -> Vec<String> {
    let line = |it: &Value| {
        format!("{} {}", it["subject"].as_str().unwrap(), it["reason"].as_str().unwrap())
    };
    list.as_array().unwrap().iter().map(line).collect()
}

fn two_pages() -> Project {
    let page = |slug| publish(slug) + &meta(NEWEST_POST, "subtitle", slug) + &tag("shared");
    diverged("", &(page("ready") + &page("draft") + &set("blogname", "Shop")), "")
}

#[test]
fn a_page_ships_with_what_it_owns_and_needs_and_the_rest_stays_the_branchs() {
    let project = two_pages();
    let only = format!("--only {}", project.post("ready"));
    let merged = project.ship(&only);
    assert_eq!(
        said(&merged["added"]),
        [
            r#"meta subtitle of post "ready" (10101) belongs to post "ready" (10101)"#,
            r#"tag "shared" (10001) is needed by post "ready" (10101)"#,
            r#"tag "shared" (10001) on post "ready" (10101) belongs to post "ready" (10101)"#,
        ]
    );
    assert_eq!(project.select("main", SLUGS), ["ready"]);
    assert_eq!(project.select("main", "SELECT meta_value FROM wp_postmeta"), ["ready"]);
    assert_eq!(
        project.select("main", "SELECT count FROM wp_term_taxonomy WHERE term_id > 1"),
        ["1"]
    );
    assert_eq!(project.option("main", "blogname"), "Site");
    assert_eq!(project.ship(&only)["status"], "up_to_date");
    assert!(project.text("log").stdout.contains("merge part of work into main"));
    project.run("branch delete work").error(1, "UNMERGED_WORK");
    project.configure("retention = '0s'");
    project.ok("gc");
    project.ships_the_rest();
}

#[test]
fn what_has_shipped_can_be_edited_on_either_side_without_a_conflict() {
    let project = two_pages();
    project.ship(&format!("--except {}", project.post("draft")));
    assert_eq!(project.select("main", SLUGS), ["ready"]);
    assert_eq!(project.option("main", "blogname"), "Shop");
    project.sql("main", "UPDATE wp_posts SET post_title = 'Live' WHERE post_name = 'ready'");
    project.sql("work", "UPDATE wp_posts SET post_content = 'More' WHERE post_name = 'ready'");
    project.merge();
    let ready = "SELECT post_title, post_content FROM wp_posts WHERE post_name = 'ready'";
    assert_eq!(project.select("main", ready), ["Live|More"]);
    project.converges();
}

#[test]
fn a_partial_merge_can_be_undone_and_undone_work_can_ship_in_parts() {
    let project = two_pages();
    let before = project.state("main");
    project.ship(&format!("--only {}", project.post("ready")));
    project.ok("undo");
    assert_eq!(project.state("main"), before);
    project.merge();
    project.ok("undo");
    project.ship(&format!("--only {}", project.post("draft")));
    assert_eq!(project.select("main", SLUGS), ["draft"]);
    project.ships_the_rest();
}

#[test]
fn counts_are_of_what_was_shipped() {
    let work = publish("new")
        + &format!(
            "INSERT INTO wp_term_relationships (object_id, term_taxonomy_id) VALUES ({NEWEST_POST}, 1);"
        )
        + &format!("INSERT INTO wp_comments (comment_post_ID) VALUES ({NEWEST_POST});")
        + "UPDATE wp_term_taxonomy SET count = 2; UPDATE wp_posts SET comment_count = 1 WHERE ID > 2";
    let project = diverged("", &work, "");
    project.ship(&format!("--only {} --except table:wp_comments", project.post("new")));
    let counts = "SELECT comment_count, count FROM wp_posts, wp_term_taxonomy WHERE ID > 2";
    assert_eq!(project.select("main", counts), ["0|2"]);
    project.ships_the_rest();
}

#[test]
fn a_scheduled_post_takes_along_the_event_that_publishes_it() {
    let event =
        json!({"1900000000": {"publish_future_post": {"key": {"args": [10101]}}}, "version": 2});
    let schedule = "UPDATE wp_posts SET post_status = 'future' WHERE post_name = 'later';";
    let work = publish("later") + &publish("now") + schedule + &set("cron", &php(&event));
    let project = diverged("", &work, "");
    project.ship(&format!("--only {}", project.post("now")));
    assert_eq!(project.option("main", "cron"), "");
    project.ship(&format!("--only {}", project.post("later")));
    assert_eq!(project.option("main", "cron"), php(&event));
}

#[test]
fn pictures_go_with_the_pages_that_show_them_and_not_with_their_parents_neighbours() {
    let with_pictures = || {
        let project = two_pages();
        for name in ["featured", "inline", "private"] {
            project.attach(name, &id_of("draft"));
        }
        let featured = project.post("featured").replace("post:", "");
        project.sql("work", &meta(id_of("ready"), "_thumbnail_id", &featured));
        let image = format!(r#"<img src="https://site.example/{UPLOADS}/2027/inline.png">"#);
        project.sql(
            "work",
            &format!("UPDATE wp_posts SET post_content = '{image}' WHERE post_name = 'ready'"),
        );
        project
    };
    for (flag, slug) in [("--only", "ready"), ("--except", "draft")] {
        let project = with_pictures();
        project.ship(&format!("{flag} {}", project.post(slug)));
        assert_eq!(project.select("main", SLUGS), ["featured", "inline", "ready"], "{flag}");
        let has = |name| project.has(&format!("main/{UPLOADS}/2027/{name}.png"));
        assert_eq!(["featured", "inline", "private"].map(has), [true, true, false]);
        project.ships_the_rest();
    }

    let project = with_pictures();
    let except = format!("--except file:{UPLOADS}/**/featured.png");
    project
        .run(&format!("merge work --only {} {except}", project.post("ready")))
        .error(1, "INVALID_PART");
    let left_out = said(&project.ship(&except)["left_out"]);
    assert!(
        left_out
            .iter()
            .any(|it| it.starts_with(r#"post "ready" (10101) needs attachment "featured""#))
    );
    assert_eq!(project.select("main", SLUGS), ["draft", "inline", "private"]);
}

#[test]
fn a_deletion_takes_along_what_let_go_of_the_thing() {
    let project = diverged(
        &(set("page_on_front", "2") + &meta(2, "subtitle", "Us")),
        &("DELETE FROM wp_posts WHERE ID = 2; DELETE FROM wp_postmeta;".to_owned()
            + &set("page_on_front", "0")
            + &set("blogname", "Shop")),
        "",
    );
    project.ship("--only post:2");
    assert_eq!(
        project.select("main", "SELECT ID FROM wp_posts UNION SELECT post_id FROM wp_postmeta"),
        ["1"]
    );
    assert_eq!(["page_on_front", "blogname"].map(|it| project.option("main", it)), ["0", "Site"]);
    project.ships_the_rest();
}

#[test]
fn a_page_that_takes_a_slug_takes_along_the_page_that_gave_it_up() {
    let rename = "UPDATE wp_posts SET post_name = 'old' WHERE ID = 1;";
    let project = diverged("", &(rename.to_owned() + &publish("hello")), "");
    project.ship(&format!("--only {}", project.post("hello")));
    assert_eq!(project.state("main"), project.state("work"));
}

#[test]
fn a_plugin_ships_with_its_own_activation_tables_and_options() {
    let active = |files: Value| set("active_plugins", &php(&files));
    let project = diverged(
        &active(json!(["old.php", "zoo/zoo.php"])),
        &(active(json!(["big-cart/cart.php", "forms/forms.php", "zoo/zoo.php"]))
            + &set("big_cart_version", "1")
            + &set("forms_version", "1")
            + "CREATE TABLE wp_big_cart_items (name); INSERT INTO wp_big_cart_items VALUES ('hat');
               CREATE INDEX by_name ON wp_big_cart_items (name); CREATE TABLE wp_forms (name)"),
        "",
    );
    for file in ["big-cart/cart.php", "big-cart/debug.log", "forms/forms.php"] {
        project.write(&format!("work/wp-content/plugins/{file}"), "<?php");
    }
    project.ship("--only plugin:big-cart --except file:**/*.log");
    let expected = php(&json!(["big-cart/cart.php", "old.php", "zoo/zoo.php"]));
    assert_eq!(project.option("main", "active_plugins"), expected);
    assert_eq!(
        ["big_cart_version", "forms_version"].map(|it| project.option("main", it)),
        ["1", ""]
    );
    let state = project.state("main");
    assert_eq!(state.rows["wp_big_cart_items"], project.state("work").rows["wp_big_cart_items"]);
    assert!(
        state.objects.contains(&"index|by_name".into()) && !state.rows.contains_key("wp_forms")
    );
    let has = |file| project.has(&format!("main/wp-content/plugins/{file}"));
    assert_eq!(["big-cart/cart.php", "big-cart/debug.log", "forms"].map(has), [true, false, false]);

    project.ship("--except plugin:forms");
    assert_eq!(
        project.option("main", "active_plugins"),
        php(&json!(["big-cart/cart.php", "zoo/zoo.php"]))
    );
    assert!(!has("forms"));
    project.ships_the_rest();
}

#[test]
fn a_theme_ships_with_its_switch_its_settings_and_its_parent() {
    let theme = |own, parent| set("stylesheet", own) + &set("template", parent);
    let settings =
        set("theme_mods_child", &php(&json!({"color": "red"}))) + &set("blogname", "Shop");
    let project = diverged(&theme("old", "old"), &(theme("child", "parent") + &settings), "");
    for name in ["child", "parent", "other"] {
        project.write(&format!("work/wp-content/themes/{name}/style.css"), name);
    }
    project.ship("--only theme:child");
    let options = ["stylesheet", "template", "blogname"].map(|it| project.option("main", it));
    assert_eq!(options, ["child", "parent", "Site"]);
    assert!(project.option("main", "theme_mods_child").contains("red"));
    let has = |name| project.has(&format!("main/wp-content/themes/{name}/style.css"));
    assert_eq!(["child", "parent", "other"].map(has), [true, true, false]);
    project.ships_the_rest();
}

#[test]
fn a_plugin_that_stays_active_keeps_all_its_files() {
    let active = |files: Value| set("active_plugins", &php(&files));
    let project = Project::site(&(WORDPRESS.to_owned() + &active(json!(["cart/cart.php"]))));
    for file in ["cart.php", "lib/tax.php"] {
        project.write(&format!("main/wp-content/plugins/cart/{file}"), "<?php");
    }
    let project = project.init_and_branch();
    project.sql("work", &active(json!([])));
    project.remove("work/wp-content/plugins/cart");
    assert_eq!(project.ship("--except option:active_plugins")["status"], "up_to_date");
    project.ship("--only file:**/tax.php");
    assert_eq!(project.option("main", "active_plugins"), "a:0:{}");
    project.ships_the_rest();
}

#[test]
fn a_table_ships_with_its_definition_and_the_rows_that_it_refers_to() {
    let project = Project::branched(
        "CREATE TABLE customers (id INTEGER PRIMARY KEY AUTOINCREMENT, name);
         CREATE TABLE orders (id INTEGER PRIMARY KEY AUTOINCREMENT, customer REFERENCES customers);
         CREATE INDEX by_customer ON orders (customer); CREATE TABLE old (a);
         CREATE TABLE notes (id INTEGER PRIMARY KEY, text); CREATE VIRTUAL TABLE search USING fts5 (text);
         CREATE TRIGGER indexed AFTER INSERT ON notes BEGIN INSERT INTO search VALUES (new.text); END;
         INSERT INTO customers (name) VALUES ('first'); INSERT INTO orders (customer) VALUES (1)",
    );
    project.sql(
        "work",
        "ALTER TABLE orders ADD COLUMN note DEFAULT 'none'; DROP TABLE old; PRAGMA user_version = 2;
         INSERT INTO customers (name) VALUES ('idle'), ('buyer'); INSERT INTO notes (text) VALUES ('found');
         INSERT INTO orders (customer) VALUES ((SELECT max(id) FROM customers))",
    );
    project.ship("--only table:Orders");
    assert_eq!(project.select("main", "SELECT name FROM customers"), ["first", "buyer"]);
    assert_eq!(project.state("main").rows["orders"], project.state("work").rows["orders"]);
    assert_eq!(project.select("main", "SELECT count(*) FROM old"), ["0"]);
    project.ship("--only table:notes --only table:old");
    assert_eq!(project.select("main", "SELECT text FROM search('found')"), ["found"]);
    assert!(!project.state("main").rows.contains_key("old"));
    assert_eq!(project.select("main", "PRAGMA user_version"), ["0"]);
    project.ships_the_rest();
}

#[test]
fn a_row_that_replaced_another_is_still_another_when_it_ships_later() {
    let project = Project::branched(
        "CREATE TABLE sales (id INTEGER PRIMARY KEY, name, state); CREATE TABLE other (a);
         INSERT INTO sales (name) VALUES ('a'), ('b')",
    );
    project.sql("work", "DELETE FROM sales WHERE id = 2");
    project.ok("branch create witness --from work");
    project.sql("work", "INSERT INTO sales (name) VALUES ('c'); INSERT INTO other VALUES (1)");
    project.sql("main", "UPDATE sales SET state = 'paid' WHERE id = 2");
    project.ship("--only table:other");
    assert_eq!(project.select("main", "SELECT name, state FROM sales"), ["a|NULL", "b|paid"]);
    assert_eq!(project.conflicts(), ["row-source-deleted"]);
}

#[test]
fn a_row_that_was_renumbered_in_the_source_is_not_shipped_twice() {
    let project =
        Project::branched("CREATE TABLE t (id INTEGER PRIMARY KEY, v); CREATE TABLE u (a)");
    for branch in ["main", "work"] {
        project.sql(branch, &format!("INSERT INTO t (v) VALUES ('{branch}')"));
    }
    project.ship("--on-conflict target");
    project.sql("main", "INSERT INTO u VALUES (1)");
    project.ok("merge main --into work --only table:u");
    assert_eq!(project.select("work", "SELECT v, a FROM t, u"), ["work|1"]);
    project.converges();
    assert_eq!(project.select("work", "SELECT v FROM t"), ["main", "work"]);
}

#[test]
fn only_conflicts_in_the_part_count_and_applying_a_choice_ships_no_more() {
    let both = |value| set("blogname", value) + &set("tagline", value);
    let project = diverged(&both("base"), &(both("work") + &publish("draft")), &both("main"));
    let conflicts = project.run("merge work --only option:blogname").data(3)["conflicts"].take();
    assert_eq!(conflicts.as_array().unwrap().len(), 1);
    project.ok("branch merge-resolve conflict 1 --choice source --apply");
    assert_eq!(["blogname", "tagline"].map(|it| project.option("main", it)), ["work", "main"]);
    assert!(project.select("main", SLUGS).is_empty());
    assert_eq!(project.conflicts(), ["cell-conflict"]);
}

#[test]
fn a_killed_partial_merge_goes_either_way() {
    for (way, slugs) in [("--finish", &["ready"][..]), ("--restore-target-db --restore-files", &[])]
    {
        let project = two_pages();
        project.kill_at(
            &format!("merge work --only {}", project.post("ready")),
            "after-target-db-commit",
        );
        project.ok(&format!("recover-crash {way}"));
        assert_eq!(project.select("main", SLUGS), slugs);
        project.ships_the_rest();
    }
}

#[test]
fn a_thing_that_is_misspelt_or_missing_stops_the_merge() {
    let project = two_pages();
    let before = project.state("main");
    for thing in
        ["12", "post:", "post:x", "post:-1", "page:1", "file:../x", "file:/etc", "plugin:a/b"]
    {
        project.run(&format!("merge work --only {thing}")).error(2, "USAGE");
    }
    for thing in ["post:77", "option:nope", "table:nope", "file:*.txt", "plugin:nope", "theme:nope"]
    {
        project.run(&format!("merge work --except {thing}")).error(1, "NOT_FOUND");
    }
    for thing in ["post:1", "option:home", "table:wp_users", "file:index.php"] {
        assert_eq!(project.ship(&format!("--only {thing}"))["status"], "up_to_date");
    }
    assert_eq!(project.state("main"), before);
}

#[test]
fn expect_holds_a_merge_to_what_its_dry_run_showed() {
    let project = two_pages();
    let review = |selection: &str| {
        let fingerprint = project.ship(&format!("--dry-run {selection}"))["fingerprint"].take();
        format!("--expect {}", fingerprint.as_str().unwrap())
    };
    let (before, stale) = (project.state("main"), review(""));
    project.write("work/late.php", "<?php");
    assert!(
        project
            .run(&format!("merge work {stale}"))
            .error(1, "NOT_AS_EXPECTED")
            .contains("has changed")
    );
    let stale = review("");
    project.sql("work", &set("blogname", "Late"));
    project.run(&format!("merge work {stale}")).error(1, "NOT_AS_EXPECTED");
    let of_a_part = review("--only option:blogname");
    assert!(
        project
            .run(&format!("merge work {of_a_part}"))
            .error(1, "NOT_AS_EXPECTED")
            .contains("selection")
    );
    assert_eq!(project.state("main"), before);

    // Visitors of either site change nothing that was reviewed.
    project.sql("work", &set("_transient_feed", "cached"));
    project.sql("main", &publish("order"));
    project.ship(&format!("--only option:blogname {of_a_part}"));
    project.ship(&format!("--only file:late.php {}", review("")));
    project.ship(&review(""));
    assert_eq!(project.select("main", SLUGS), ["draft", "order", "ready"]);
}

#[test]
fn the_target_is_by_default_the_parent_and_never_a_guess() {
    let project = two_pages();
    project.ok("branch create fix --from work");
    project.write("fix/new", "");
    assert_eq!(project.ok("merge fix")["target"], "work");
    project.run("merge main").error(2, "USAGE");
    project.ok("branch delete work --force");
    assert!(project.run("merge fix").error(2, "USAGE").contains("deleted"));
}

/// However the work is cut, the parts add up to the whole, and no refresh between them takes any back.
#[test]
fn any_series_of_parts_adds_up_to_the_whole() {
    let first = std::env::var("FORKPRESS_TEST_SEED").map_or(0, |seed| seed.parse().unwrap());
    for seed in first..first + 6 {
        let mut random = fastrand::Rng::with_seed(seed);
        let project = two_pages();
        let mut things =
            vec![project.post("ready"), project.post("draft"), "option:blogname".into()];
        things
            .extend(["post:1", "table:wp_postmeta", "table:wp_terms", "file:**"].map(String::from));
        let undone = random.u8(..6);
        for step in 0..6 {
            let name = format!("n{step}");
            match random.u8(..4) {
                0 => project.attach(&name, &id_of("draft")),
                1 => project.sql("work", &(publish(&name) + &tag(&name))),
                2 => project.sql(
                    "work",
                    &meta(
                        1,
                        "_thumbnail_id",
                        &project.select("work", &format!("SELECT {NEWEST_POST}")).concat(),
                    ),
                ),
                _ => project.sql("work", &format!("UPDATE wp_posts SET post_title = '{name}'")),
            }
            things.extend(Some(project.post(&name)).filter(|post| !post.is_empty()));
            let (work, thing) = (project.state("work"), random.choice(&things).unwrap());
            let flag = if random.u8(..3) > 0 { "--only" } else { "--except" };
            if project.ship(&format!("{flag} {thing}"))["status"] == "completed" && step == undone {
                project.ok("undo");
            }
            if random.bool() {
                project.ok("merge main --into work");
                assert_eq!(project.state("work"), work, "seed {seed}, step {step}");
            }
        }
        project.ships_the_rest();
    }
}

#[test]
fn a_plugin_does_not_take_what_is_named_after_one_with_a_longer_slug() {
    for selection in [
        "--only plugin:shop",
        "--only plugin:shop --except plugin:shop-pro",
        "--except plugin:shop-pro",
    ] {
        let mut work = set("active_plugins", &php(&json!(["shop-pro/a.php", "shop/a.php"])));
        for name in ["shop_items", "shop_products", "shop_pro_keys"] {
            work += &format!("CREATE TABLE wp_{name} (a); {}", set(name, "1"));
        }
        let project = diverged("", &work, "");
        for slug in ["shop", "shop-pro"] {
            project.write(&format!("work/wp-content/plugins/{slug}/a.php"), "<?php");
        }
        project.ship(selection);
        let names = "SELECT name FROM (SELECT name FROM sqlite_schema UNION SELECT option_name FROM wp_options)
            WHERE name LIKE '%shop%' ORDER BY 1";
        assert_eq!(
            project.select("main", names),
            ["shop_items", "shop_products", "wp_shop_items", "wp_shop_products"],
            "{selection}"
        );
        project.ships_the_rest();
    }
}

#[test]
fn an_attachment_ships_whole_or_not_at_all() {
    let file = |name: &str| format!("{UPLOADS}/2027/{name}.png");
    let sizes = |size: &str| php(&json!({"file": "2027/a.png", "sizes": {"s": {"file": size}}}));
    let changes: [&dyn Fn(&Project); 4] = [
        &|project| project.attach("small", "0"),
        &|project| {
            project.sql("work", "DELETE FROM wp_posts WHERE ID > 2; DELETE FROM wp_postmeta");
            ["a", "old"].iter().for_each(|name| project.remove(&format!("work/{}", file(name))));
        },
        &|project| {
            let resize = format!("UPDATE wp_postmeta SET meta_value = '{}'", sizes("small.png"));
            project.sql("work", &(resize + " WHERE meta_key = '_wp_attachment_metadata'"));
            project.remove(&format!("work/{}", file("old")));
            project.write(&format!("work/{}", file("small")), "small");
        },
        &|project| {
            ["a", "old"].iter().for_each(|it| project.write(&format!("work/{}", file(it)), "new"))
        },
    ];
    for (change, (changed_file, changes_meta)) in
        changes.iter().zip([("small", true), ("old", true), ("small", true), ("old", false)])
    {
        let things = [format!("file:{}", file(changed_file)), "table:wp_postmeta".into()];
        for thing in &things[..1 + usize::from(changes_meta)] {
            let project = Project::site(&format!(
                "{WORDPRESS} INSERT INTO wp_posts (post_type) VALUES ('attachment'); {}{}",
                meta(3, "_wp_attached_file", "2027/a.png"),
                meta(3, "_wp_attachment_metadata", &sizes("old.png"))
            ));
            ["a", "old"]
                .iter()
                .for_each(|name| project.write(&format!("main/{}", file(name)), name));
            let project = project.init_and_branch();
            change(&project);
            assert_eq!(
                project.ship(&format!("--except {thing}"))["status"],
                "up_to_date",
                "{thing}"
            );
            project.ship(&format!("--only {thing}"));
            assert_eq!(project.state("main"), project.state("work"), "{thing}");
        }
    }
}

#[test]
fn expect_allows_less_than_was_reviewed_and_blames_the_target_for_more() {
    let review = |project: &Project| {
        format!("--expect {}", project.ship("--dry-run")["fingerprint"].as_str().unwrap())
    };
    let project = two_pages();
    let all = review(&project);
    project.ship(&format!("--only option:blogname {all}"));
    project.ship(&format!("--only {} {all}", project.post("ready")));
    let rest = review(&project);
    project.ok("undo");
    let message = project.run(&format!("merge work {rest}")).error(1, "NOT_AS_EXPECTED");
    assert!(message.starts_with("work is as it was reviewed, but main has"), "{message}");
    project.ship(&all);
    assert_eq!(project.state("main"), project.state("work"));
    assert_eq!(project.ship(&all)["status"], "up_to_date");
    project.sql("work", &publish("late"));
    let message = project.run(&format!("merge work {all}")).error(1, "NOT_AS_EXPECTED");
    assert!(message.starts_with("work has changed"), "{message}");
}
