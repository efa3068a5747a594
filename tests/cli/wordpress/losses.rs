//! For random sites and random choices, the target loses only what the conflicts showed.
//!
//! Everything that `main` writes carries a mark. `PROPTEST_CASES` and `PROPTEST_RNG_SEED` make a
//! longer run, or another one.

use std::collections::BTreeSet;

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use serde_json::Value;

use super::{NEWEST_POST, meta, set};
use crate::support::{Project, WORDPRESS};

const MERGE: &str = "merge work --into main";
const MARK: &str = "MAIN";
const BASE: &str = "
    INSERT INTO wp_users (user_login) VALUES ('name0');
    INSERT INTO wp_posts (post_title, post_name, post_type) VALUES ('A', 'name0', 'page'), ('B', 'name1', 'page');
    INSERT INTO wp_terms (name, slug) VALUES ('Old', 'name0');
    INSERT INTO wp_term_taxonomy (term_id, taxonomy) VALUES (2, 'category');";

/// Each number picks one of few things or names, so that the sides often meet.
#[derive(Clone, Debug)]
enum Act {
    AddPage { slug: u8, parent: Option<u8>, by_newest_user: bool },
    EditPage(u8),
    DeletePage(u8),
    Comment(Option<u8>),
    Meta(u8),
    Feature(u8),
    Option,
    AddUser(u8),
    EditUser,
    DeleteUser,
    AddTerm,
    EditTerm,
    DeleteTerm,
    Write { folder: u8, file: u8 },
    DeleteFolder(u8),
}

fn act() -> impl Strategy<Value = Act> {
    let few = || 0..2u8;
    let page = (few(), prop::option::of(few()), any::<bool>());
    prop_oneof![
        3 => page.prop_map(|(slug, parent, by_newest_user)| Act::AddPage { slug, parent, by_newest_user }),
        3 => few().prop_map(Act::EditPage),
        3 => few().prop_map(Act::DeletePage),
        2 => prop::option::of(few()).prop_map(Act::Comment),
        1 => few().prop_map(Act::Meta),
        1 => few().prop_map(Act::Feature),
        1 => Just(Act::Option),
        2 => few().prop_map(Act::AddUser),
        1 => Just(Act::EditUser),
        1 => Just(Act::DeleteUser),
        1 => Just(Act::AddTerm),
        1 => Just(Act::EditTerm),
        1 => Just(Act::DeleteTerm),
        2 => (few(), few()).prop_map(|(folder, file)| Act::Write { folder, file }),
        1 => few().prop_map(Act::DeleteFolder),
    ]
}

impl Act {
    /// As WordPress would: a name that is taken is not given twice, and a deletion leaves no orphan.
    fn apply(&self, project: &Project, branch: &str, mark: &str) {
        let page = |at: u8| format!("(SELECT ID FROM wp_posts WHERE ID = {})", at + 3);
        let sql = match *self {
            Self::AddPage { slug, parent, by_newest_user } => format!(
                "INSERT INTO wp_posts (post_title, post_name, post_type, post_parent, post_author)
                 SELECT '{mark}', 'name{slug}', 'page', coalesce({}, 0), (SELECT {}(ID) FROM wp_users)
                 WHERE 'name{slug}' NOT IN (SELECT post_name FROM wp_posts) OR {}",
                parent.map_or("0".into(), page),
                if by_newest_user { "max" } else { "min" },
                parent.map_or("0".into(), |at| format!("{} NOT IN (SELECT post_parent FROM wp_posts)", at + 3) + &format!(" AND {} NOTNULL", page(at))),
            ),
            Self::EditPage(at) => format!("UPDATE wp_posts SET post_content = '{mark}' WHERE ID = {}", page(at)),
            Self::DeletePage(at) => format!(
                "DELETE FROM wp_comments WHERE comment_post_ID = {0};
                 DELETE FROM wp_postmeta WHERE post_id = {0} OR meta_key = '_thumbnail_id' AND meta_value = {0};
                 UPDATE wp_posts SET post_parent = 0, post_name = post_name || ID WHERE post_parent = {0};
                 DELETE FROM wp_posts WHERE ID = {0}",
                at + 3
            ),
            Self::Comment(at) => format!(
                "INSERT INTO wp_comments (comment_post_ID, comment_author) SELECT ID, '{mark}' FROM wp_posts WHERE ID = {}",
                at.map_or(NEWEST_POST.into(), page)
            ),
            Self::Meta(at) => format!(
                "DELETE FROM wp_postmeta WHERE post_id = {0} AND meta_key = 'note';
                 INSERT INTO wp_postmeta (post_id, meta_key, meta_value) SELECT ID, 'note', '{mark}' FROM wp_posts WHERE ID = {0}",
                page(at)
            ),
            Self::Feature(at) => format!(
                "DELETE FROM wp_postmeta WHERE meta_key = '_thumbnail_id'; {} DELETE FROM wp_postmeta
                 WHERE meta_key = '_thumbnail_id' AND meta_value NOT IN (SELECT CAST(ID AS TEXT) FROM wp_posts)",
                meta(1, "_thumbnail_id", &(at + 3).to_string())
            ),
            Self::Option => set("blogname", mark),
            Self::AddUser(name) => format!(
                "INSERT INTO wp_users (user_login, user_pass) SELECT 'name{name}', '{mark}'
                 WHERE 'name{name}' NOT IN (SELECT user_login FROM wp_users)"
            ),
            Self::EditUser => format!("UPDATE wp_users SET user_pass = '{mark}' WHERE ID = 2"),
            Self::DeleteUser => "DELETE FROM wp_users WHERE ID = 2; UPDATE wp_posts SET post_author = 1 WHERE post_author = 2".into(),
            // Two new terms with one slug are one term, so only `main` takes the old slug.
            Self::AddTerm => format!(
                "INSERT INTO wp_terms (name, slug) SELECT '{mark}', iif('{branch}' = 'main' AND 'name0' NOT IN (SELECT slug FROM wp_terms), 'name0', '{mark}');
                 INSERT INTO wp_term_taxonomy (term_id, taxonomy, parent)
                 SELECT max(term_id), 'category', (SELECT count(*) * 2 FROM wp_terms WHERE term_id = 2) FROM wp_terms"
            ),
            Self::EditTerm => format!("UPDATE wp_terms SET name = '{mark}' WHERE term_id = 2"),
            Self::DeleteTerm => "DELETE FROM wp_terms WHERE term_id = 2; DELETE FROM wp_term_taxonomy WHERE term_id = 2;
                 UPDATE wp_term_taxonomy SET parent = 0".into(),
            Self::Write { folder, file } => return project.write(&format!("{branch}/lib{folder}/{file}.php"), mark),
            Self::DeleteFolder(at) => {
                let folder = format!("{branch}/lib{at}");
                return if project.has(&folder) { std::fs::remove_dir_all(project.path(&folder)).unwrap() };
            }
        };
        project.sql(branch, &sql);
    }
}

/// Something that `main` wrote. A conflict that lists it has a subject with this start and end.
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
struct Work {
    start: String,
    end: String,
    value: String,
    is_new_thing: bool,
}

fn work(project: &Project) -> BTreeSet<Work> {
    let select = format!(
        "SELECT * FROM (
            SELECT 'page ', '(' || ID || ')', post_title AS value, 1 FROM wp_posts
            UNION SELECT 'page ', '(' || ID || ')', post_content, 0 FROM wp_posts
            UNION SELECT 'comment ' || comment_ID || ' ', '', comment_author, 1 FROM wp_comments
            UNION SELECT 'meta note of page ', '(' || post_id || ')', meta_value, 0 FROM wp_postmeta
            UNION SELECT 'option ', option_name, option_value, 0 FROM wp_options
            UNION SELECT 'user ', '(' || ID || ')', user_pass, ID > 2 FROM wp_users
            UNION SELECT 'category ', '(' || term_id || ')', name, term_id > 2 FROM wp_terms
        ) WHERE value GLOB '{MARK}*'"
    );
    let mut lines = project.select("main", &select);
    for path in ["lib0/0.php", "lib0/1.php", "lib1/0.php", "lib1/1.php"] {
        let text = std::fs::read_to_string(project.path("main").join(path)).unwrap_or_default();
        let is_new = path.ends_with("1.php") && !project.has(&format!("work/{path}"));
        lines.extend(
            text.starts_with(MARK).then(|| format!("file |{path}|{text}|{}", u8::from(is_new))),
        );
    }
    let parse = |line: &String| {
        let [start, end, value, is_new] = line.split('|').collect::<Vec<_>>()[..] else {
            panic!("{line}")
        };
        Work {
            start: start.into(),
            end: end.into(),
            value: value.into(),
            is_new_thing: is_new == "1",
        }
    };
    lines.iter().map(parse).collect()
}

fn site(source: &[Act], target: &[Act]) -> Project {
    let project = Project::site(&format!("{WORDPRESS}{BASE}"));
    (0..2).for_each(|folder| {
        project.write(&format!("main/lib{folder}/0.php"), format!("old {folder}"))
    });
    let project = project.init_and_branch();
    for (branch, mark, edits) in [("work", "work", source), ("main", MARK, target)] {
        (0..)
            .zip(edits)
            .for_each(|(at, edit)| edit.apply(&project, branch, &format!("{mark}{at}")));
    }
    project
}

/// Answers conflicts until the merge is done, and returns the changes that the answers listed.
fn settle(project: &Project, flags: &str, picks: &[usize]) -> Vec<Value> {
    let (mut picks, mut listed) = (picks.iter(), Vec::new());
    for _ in 0..20 {
        let answer = project.run(&format!("{MERGE} {flags}"));
        if answer.code == 0 {
            return listed;
        }
        for conflict in answer.data(3)["conflicts"].as_array().unwrap() {
            let choices = conflict["choices"].as_array().unwrap().iter();
            let choices: Vec<_> =
                choices.filter_map(Value::as_str).filter(|it| *it != "value").collect();
            let choice = match picks.next() {
                Some(pick) => choices[pick % choices.len()],
                None => choices.iter().find(|it| **it == "target").unwrap_or(&choices[0]),
            };
            project
                .ok(&format!("branch merge-resolve conflict {} --choice {choice}", conflict["id"]));
            listed.extend(conflict["changes"][choice].as_array().unwrap().iter().cloned());
        }
    }
    panic!("the questions do not end");
}

fn config() -> Config {
    let mut config = Config { failure_persistence: None, ..Config::default() };
    if std::env::var_os("PROPTEST_CASES").is_none() {
        (config.cases, config.rng_seed) = (40, RngSeed::Fixed(1));
    }
    config
}

proptest! {
    #![proptest_config(config())]

    #[test]
    fn the_target_loses_only_what_the_conflicts_showed(
        source in prop::collection::vec(act(), 1..9),
        target in prop::collection::vec(act(), 1..9),
        picks in prop::collection::vec(prop_oneof![Just(0), 0..3usize], 0..12),
        is_blanket: bool,
    ) {
        let project = site(&source, &target);
        let before = work(&project);
        // What a blanket choice leaves open is answered with `target`.
        let listed = match is_blanket {
            true => settle(&project, "--on-conflict source", &[]),
            false => settle(&project, "", &picks),
        };
        for lost in before.difference(&work(&project)) {
            let names_it = |change: &Value| {
                let subject = change["subject"].as_str().unwrap();
                let thing = subject.split_once(" of ").filter(|it| !it.0.contains(' ')).map_or(subject, |it| it.1);
                !change["loses"].is_null() && thing.starts_with(&lost.start) && thing.ends_with(&lost.end)
            };
            let may_go = listed.iter().any(names_it) || is_blanket && !lost.is_new_thing;
            prop_assert!(may_go, "{lost:?} is gone, and these were listed: {listed:#?}");
        }
    }
}
