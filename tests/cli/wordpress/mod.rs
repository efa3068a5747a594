//! The WordPress rules, on a site of that shape. `tests/wordpress` has WordPress itself judge them.

mod activation;
mod busy;
mod choices;
mod convergence;
mod copies;
mod hooks;
mod identity;
mod large;
mod lists;
mod losses;
mod meaning;
mod packs;
mod parts;
mod review;
mod slugs;
mod undo;
mod uploads;
mod uses;
mod values;

use serde_json::Value;

use crate::support::{Project, WORDPRESS};

/// A project whose base has `base`, and whose `work` and `main` went on from there.
fn diverged(base: &str, work: &str, main: &str) -> Project {
    let project = Project::branched(&format!("{WORDPRESS}{base}"));
    project.sql("work", work);
    project.sql("main", main);
    project
}

fn set(option: &str, value: &str) -> String {
    format!(
        "INSERT INTO wp_options (option_name, option_value) VALUES ('{option}', '{value}')
         ON CONFLICT DO UPDATE SET option_value = excluded.option_value;"
    )
}

fn meta(post: impl std::fmt::Display, key: &str, value: &str) -> String {
    format!(
        "INSERT INTO wp_postmeta (post_id, meta_key, meta_value) VALUES ({post}, '{key}', '{value}');"
    )
}

fn publish(slug: &str) -> String {
    format!("INSERT INTO wp_posts (post_title, post_name) VALUES ('{slug}', '{slug}');")
}

const NEWEST_POST: &str = "(SELECT max(ID) FROM wp_posts)";

/// Makes the tag unless it is there, and puts it on the newest post.
fn tag(slug: &str) -> String {
    format!(
        "INSERT INTO wp_terms (name, slug) SELECT '{slug}', '{slug}' WHERE '{slug}' NOT IN (SELECT slug FROM wp_terms);
         INSERT INTO wp_term_taxonomy (term_id, taxonomy) SELECT term_id, 'post_tag' FROM wp_terms
             WHERE term_id NOT IN (SELECT term_id FROM wp_term_taxonomy);
         INSERT INTO wp_term_relationships (object_id, term_taxonomy_id)
             SELECT {NEWEST_POST}, term_taxonomy_id FROM wp_term_taxonomy JOIN wp_terms USING (term_id) WHERE slug = '{slug}';
         UPDATE wp_term_taxonomy SET count = count + 1 WHERE term_id = (SELECT term_id FROM wp_terms WHERE slug = '{slug}');"
    )
}

/// PHP's `serialize`, for strings, integers, lists, and objects as arrays.
fn php(value: &Value) -> String {
    let entries: Vec<(Value, &Value)> = match value {
        Value::String(text) => return format!("s:{}:\"{text}\";", text.len()),
        Value::Bool(truth) => return format!("b:{};", u8::from(*truth)),
        Value::Array(list) => list.iter().enumerate().map(|(at, item)| (at.into(), item)).collect(),
        Value::Object(map) => {
            let key =
                |key: &String| key.parse::<i64>().map_or_else(|_| key.as_str().into(), Value::from);
            map.iter().map(|(name, item)| (key(name), item)).collect()
        }
        number => return format!("i:{number};"),
    };
    let body: String = entries.iter().map(|(key, item)| php(key) + &php(item)).collect();
    format!("a:{}:{{{body}}}", entries.len())
}

impl Project {
    #[track_caller]
    fn option(&self, branch: &str, name: &str) -> String {
        self.select(
            branch,
            &format!("SELECT option_value FROM wp_options WHERE option_name = '{name}'"),
        )
        .concat()
    }

    /// Meets exactly one conflict, of this type, and merges with `choice` for it.
    #[track_caller]
    fn settle(&self, kind: &str, choice: &str) -> Value {
        assert_eq!(self.conflicts(), [kind]);
        let id = &self.ok("branch conflicts")["conflicts"][0]["id"];
        self.ok(&format!("branch merge-resolve conflict {id} --choice {choice} --apply"))
    }

    /// Merges `main` back, after which nothing may differ.
    #[track_caller]
    fn converges(&self) {
        self.ok("merge main --into work");
        assert_eq!(self.state("work"), self.state("main"));
    }
}
