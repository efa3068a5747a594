//! Ten branches edit one site and sync with main, in a random order, for five rounds.

use serde_json::json;

use super::{NEWEST_POST, meta, php, publish, set, tag};
use crate::support::{Project, WORDPRESS};

const BRANCHES: usize = 10;
const ROUNDS: usize = 5;

fn paragraph(branch: usize, rounds: usize) -> String {
    format!("<!-- wp:paragraph --><p>{branch} had {rounds} turns</p><!-- /wp:paragraph -->")
}

/// Everyone edits the same page, option and post, and makes the same tag and the same file name.
fn edit(project: &Project, name: &str, branch: usize, round: usize) {
    let slug = format!("{name}-{round}");
    let [old, new] = [round, round + 1]
        .map(|count| (paragraph(branch, count), php(&json!(name)) + &php(&json!(count))));
    let sql = publish(&slug)
        + &tag(&format!("round-{round}"))
        + &format!(
            "UPDATE wp_posts SET post_content = replace(post_content, '{}', '{}'), post_modified = '{round}{branch}' WHERE ID = 2;
             UPDATE wp_options SET option_value = replace(option_value, '{}', '{}') WHERE option_name = 'turns';
             UPDATE wp_options SET option_value = option_value + 1 WHERE option_name = 'edits';
             INSERT INTO wp_comments (comment_post_ID, comment_content) VALUES (1, '{slug}');
             UPDATE wp_posts SET comment_count = comment_count + 1 WHERE ID = 1;
             INSERT INTO wp_posts (post_type, post_status, post_title, post_name) VALUES ('attachment', 'inherit', '{slug}', 'photo{round}');",
            old.0, new.0, old.1, new.1
        )
        + &meta(NEWEST_POST, "_wp_attached_file", &format!("photo{round}{slug}.jpg"));
    let taken = project.has(&format!("{name}/wp-content/uploads/photo{round}.jpg"));
    let file = if taken { format!("photo{round}{slug}.jpg") } else { format!("photo{round}.jpg") };
    project.sql(name, &sql.replace(&format!("photo{round}{slug}.jpg"), &file));
    project.write(&format!("{name}/wp-content/uploads/{file}"), slug);
}

#[test]
fn ten_branches_end_identical_and_nothing_is_lost() {
    let names: Vec<_> = (0..BRANCHES).map(|branch| format!("b{branch}")).collect();
    let page = |rounds| (0..BRANCHES).map(|branch| paragraph(branch, rounds)).collect::<String>();
    let turns = |rounds: usize| php(&names.iter().map(|name| (name.clone(), rounds)).collect());
    let options = set("turns", &turns(0)) + &set("edits", "0");
    let project = Project::site(&format!(
        "{WORDPRESS}{options} UPDATE wp_posts SET post_content = '{}' WHERE ID = 2",
        page(0)
    ));
    project.ok("init");
    project.configure("[rules]\ncounter_options = ['edits']");
    for name in &names {
        project.ok(&format!("branch create {name}"));
    }

    let mut random = fastrand::Rng::with_seed(6);
    for round in 0..ROUNDS {
        let mut merges = Vec::new();
        for (branch, name) in names.iter().enumerate() {
            edit(&project, name, branch, round);
            merges
                .extend([format!("merge {name} --into main"), format!("merge main --into {name}")]);
        }
        let peers = random.choose_multiple(&names, 2);
        merges.push(format!("merge {} --into {}", peers[0], peers[1]));
        random.shuffle(&mut merges);
        merges.iter().for_each(|merge| drop(project.ok(merge)));
    }
    for name in &names {
        project.ok(&format!("merge {name} --into main"));
    }
    for name in &names {
        project.ok(&format!("merge main --into {name}"));
        assert_eq!(project.state(name), project.state("main"), "{name}");
    }

    let (total, main) = (BRANCHES * ROUNDS, |sql| project.select("main", sql));
    assert_eq!(main("SELECT post_content FROM wp_posts WHERE ID = 2"), [page(ROUNDS)]);
    assert_eq!(
        ["turns", "edits"].map(|name| project.option("main", name)),
        [turns(ROUNDS), total.to_string()]
    );
    assert_eq!(
        main("SELECT count(*), comment_count FROM wp_comments, wp_posts WHERE ID = 1"),
        [format!("{total}|{total}")]
    );
    let tags = "SELECT count(*), count FROM wp_term_taxonomy JOIN wp_term_relationships USING (term_taxonomy_id)
        JOIN wp_posts ON ID = object_id WHERE taxonomy = 'post_tag' GROUP BY term_id";
    assert_eq!(main(tags), vec![format!("{BRANCHES}|{BRANCHES}"); ROUNDS]);
    let uploads =
        main("SELECT post_title, meta_value FROM wp_posts JOIN wp_postmeta ON post_id = ID");
    assert_eq!(uploads.len(), total);
    for (slug, file) in uploads.iter().filter_map(|upload| upload.split_once('|')) {
        assert_eq!(project.read(&format!("main/wp-content/uploads/{file}")), slug);
    }
}
