//! A real WordPress site, filled with generated rows, and edits to it.

use std::collections::HashSet;
use std::path::Path;
use std::sync::LazyLock;

use fastrand::Rng;
use rusqlite::Connection;

use crate::measure::{DATABASE, forkpress, shell};

pub const MAKE_SITE: &str = r#"bash "$REPOSITORY/tests/wordpress/make-site.sh" site"#;

/// `$BENCH_SEED`, or a fresh one.
pub fn seed() -> u64 {
    static SEED: LazyLock<u64> = LazyLock::new(|| {
        std::env::var("BENCH_SEED")
            .map_or_else(|_| fastrand::u32(..).into(), |seed| seed.parse().unwrap())
    });
    *SEED
}

pub fn words(random: &mut Rng, bytes: usize) -> String {
    let letter = |_| if random.u8(..6) == 0 { ' ' } else { random.lowercase() };
    (0..bytes).map(letter).collect()
}

/// Each post brings 8 meta rows, a comment with one meta row and a term; every other post has a
/// second comment.
const ROWS_PER_POST: f64 = 12.5;
const FIRST_POST: usize = 100;

/// Where edits fall.
#[derive(Clone, Copy, PartialEq)]
pub enum Shape {
    /// Half updates, 35% inserts and 15% deletes, in posts, comments and meta.
    Mixed,
    /// The same in meta alone.
    Meta,
    /// Updates and inserts of posts, which are the longest rows.
    Posts,
}

impl Shape {
    pub fn name(self) -> &'static str {
        match self {
            Self::Mixed => "",
            Self::Meta => " of meta",
            Self::Posts => " of posts",
        }
    }
}

pub struct Content {
    pub shape: Shape,
    visits: usize,
    random: Rng,
    posts: usize,
    edited: HashSet<usize>,
    next_id: usize,
}

impl Content {
    /// Makes `folder` a project of such a site, with a branch called `work`.
    pub fn project(folder: &Path, rows: usize) -> Self {
        let content = Self::site(folder, rows);
        forkpress(folder, "init --from site");
        forkpress(folder, "branch create work");
        content
    }

    /// Edits `main` and `work`, and returns their scripts.
    pub fn edit_both(&mut self, folder: &Path, count: usize) -> [String; 2] {
        [(0, "main"), (1, "work")].map(|(side, branch)| {
            let script = self.edits(count, side);
            run_sql(&folder.join(branch).join(DATABASE), &script);
            script
        })
    }

    /// Makes `folder/site`, with about `rows` rows of 500 bytes.
    pub fn site(folder: &Path, rows: usize) -> Self {
        shell(folder, MAKE_SITE);
        let connection = Connection::open(folder.join("site").join(DATABASE)).unwrap();
        connection.execute_batch("PRAGMA cache_size = -200000; BEGIN").unwrap();
        let content = Self::generate(rows, |insert| connection.execute_batch(&insert).unwrap());
        connection.execute_batch("COMMIT").unwrap();
        content
    }

    /// Hands over an `INSERT` for each row. Here and below, SQLite and MySQL take the same SQL.
    pub fn generate(rows: usize, mut insert: impl FnMut(String)) -> Self {
        let posts = (rows as f64 / ROWS_PER_POST) as usize;
        let mut content = Self {
            shape: Shape::Mixed,
            visits: 0,
            random: Rng::with_seed(seed()),
            posts,
            edited: HashSet::new(),
            next_id: posts * 8,
        };
        for post in FIRST_POST..FIRST_POST + posts {
            insert(content.post(post));
            for key in 0..8 {
                insert(content.meta(post * 8 + key, post, key));
            }
            for id in post * 2..=post * 2 + post % 2 {
                insert(content.comment(id, post));
            }
            insert(format!(
                "INSERT INTO wp_commentmeta VALUES ({post}, {post} * 2, 'rating', '5');"
            ));
            insert(format!("INSERT INTO wp_term_relationships VALUES ({post}, 1, 0);"));
        }
        content
    }

    fn text(&mut self, sizes: std::ops::Range<usize>) -> String {
        let size = self.random.usize(sizes);
        words(&mut self.random, size)
    }

    fn post(&mut self, id: usize) -> String {
        let (content, title, day) =
            (self.text(300..5500), self.text(10..60), self.random.u32(..3000));
        let day = jiff::civil::date(2018, 1, 1) + jiff::Span::new().days(day);
        format!(
            "INSERT INTO wp_posts (ID, post_author, post_date, post_content, post_title, post_excerpt, post_name, to_ping, pinged, post_content_filtered)
             VALUES ({id}, 1, '{day} 00:00:00', '{content}', '{title}', '', 'post-{id}', '', '', '');"
        )
    }

    fn meta(&mut self, id: usize, post: usize, key: usize) -> String {
        format!(
            "INSERT INTO wp_postmeta VALUES ({id}, {post}, 'field_{key}', '{}');",
            self.text(1..220)
        )
    }

    fn comment(&mut self, id: usize, post: usize) -> String {
        format!(
            "INSERT INTO wp_comments (comment_ID, comment_post_ID, comment_author, comment_author_email, comment_content)
             VALUES ({id}, {post}, 'visitor', 'v{id}@example.invalid', '{}');",
            self.text(50..600)
        )
    }

    /// What one request writes: a comment with its count, a comment's rating, or an option.
    pub fn visit(&mut self) -> String {
        self.visits += 1;
        // Of an even post's two comment IDs, the second is free.
        let post = FIRST_POST + self.visits / 3 * 7919 % (self.posts / 2) * 2;
        match self.visits % 3 {
            0 => {
                self.comment(post * 2 + 1, post)
                    + &format!(
                        "UPDATE wp_posts SET comment_count = (SELECT count(*) FROM wp_comments WHERE comment_post_ID = ID) WHERE ID = {post};"
                    )
            }
            1 => format!(
                "UPDATE wp_commentmeta SET meta_value = '{}' WHERE meta_id = {post};",
                self.visits
            ),
            _ => format!(
                "UPDATE wp_options SET option_value = '{}' WHERE option_name = 'recently_edited';",
                self.visits
            ),
        }
    }

    /// Edits that are scattered evenly, as one transaction. Each is to a post of the side's own, so
    /// that replaying both sides' edits is the right merge.
    pub fn edits(&mut self, count: usize, side: usize) -> String {
        // As from a new band, so that the target has to move to another after each merge.
        self.next_id = (self.next_id / 1_000_000 + 3) * 1_000_000;
        let mut script = String::from("BEGIN;");
        for _ in 0..count {
            let (post, meta) = loop {
                let post = FIRST_POST + self.random.usize(..self.posts / 2) * 2 + side;
                let meta = post * 8 + self.random.usize(..8);
                if self.edited.insert(meta) {
                    break (post, meta);
                }
            };
            self.next_id += 1;
            let kind = match (self.shape, self.random.u8(..100)) {
                (Shape::Meta, kind @ (0..15 | 50..60)) => kind + 15,
                (Shape::Posts, kind) => [0, 50][usize::from(kind >= 60)],
                (_, kind) => kind,
            };
            script += &match kind {
                0..5 => format!(
                    "UPDATE wp_posts SET post_content = '{}' WHERE ID = {post};",
                    self.text(300..5500)
                ),
                5..15 => format!(
                    "UPDATE wp_comments SET comment_content = '{}' WHERE comment_ID = {post} * 2;",
                    self.text(50..600)
                ),
                15..50 => format!(
                    "UPDATE wp_postmeta SET meta_value = '{}' WHERE meta_id = {meta};",
                    self.text(1..220)
                ),
                50..54 => self.post(self.next_id),
                54..60 => self.comment(self.next_id, post),
                60..85 => self.meta(self.next_id, post, self.next_id),
                _ => format!("DELETE FROM wp_postmeta WHERE meta_id = {meta};"),
            };
        }
        script + "COMMIT;"
    }
}

pub fn run_sql(database: &Path, script: &str) {
    Connection::open(database).unwrap().execute_batch(script).unwrap();
}

/// So that the next merge has only the next edits on either side.
pub fn branch_again(folder: &Path) {
    forkpress(folder, "branch delete work --force");
    forkpress(folder, "branch create work");
}
