//! Seeded random histories in which branches edit, refer to and delete the same few rows, whose
//! IDs SQLite hands out again. Every state and every note spells out the order that it is for.

use std::collections::BTreeSet;

use fastrand::Rng;

use crate::campaign::{Tally, histories};
use crate::oracle::{Verdict, ensure};
use crate::support::Project;

const STEPS: usize = 60;
const BRANCHES: [&str; 3] = ["main", "work", "third"];
const TABLES: &str = "CREATE TABLE orders (id INTEGER PRIMARY KEY, name, state DEFAULT 'new');
    CREATE TABLE notes (k TEXT PRIMARY KEY, about REFERENCES orders);
    INSERT INTO orders (name) VALUES ('a'), ('b')";
const MIXED_UP: &str = "SELECT name FROM orders WHERE state NOT IN ('new', name)
    UNION ALL SELECT k FROM notes LEFT JOIN orders ON id = about WHERE k IS NOT name";
const DOUBLED: &str = "SELECT name FROM orders GROUP BY name HAVING count(*) > 1";

fn play(seed: u64, log: &mut Vec<String>) -> Verdict {
    let (project, mut random) = (Project::branched(TABLES), Rng::with_seed(seed));
    project.ok("branch create third");
    let orders = |branch| project.select(branch, "SELECT name FROM orders ORDER BY id DESC");
    let mut deleted = BTreeSet::new();
    for step in 0..STEPS {
        let at = random.usize(..3);
        let (branch, other) = (BRANCHES[at], BRANCHES[(at + random.usize(1..3)) % 3]);
        let name = orders(branch).into_iter().nth(random.usize(..3) / 2).unwrap_or_default();
        let mut sql = |sql: String| {
            project.sql(branch, &sql);
            log.push(format!("{branch}: {sql}"));
        };
        let order = format!("orders WHERE name = '{name}'");
        match random.u8(..12) {
            0..3 => sql(format!("INSERT INTO orders (name) VALUES ('o{step}')")),
            3..6 => {
                sql(format!("DELETE FROM notes WHERE k = '{name}'; DELETE FROM {order}"));
                deleted.insert(name);
                // A deletion that no snapshot sees is, with the next insert, an edit.
                project.ok(&format!("branch create passing --from {branch}"));
                project.ok("branch delete passing --force");
            }
            6 | 7 => sql(format!("UPDATE orders SET state = name WHERE name = '{name}'")),
            8 => sql(format!("REPLACE INTO notes SELECT name, id FROM {order}")),
            _ => {
                let side = ["source", "target"][random.usize(..2)];
                let command = format!("merge {other} --into {branch}");
                let mut lost = [orders(branch), orders(other)].concat();
                let answer = project.run_choosing(&command, side);
                log.push(format!("{command}, choosing {side}"));
                ensure!(answer.code == 0, "{}", answer.stdout);
                let now = orders(branch);
                lost.retain(|name| !deleted.contains(name) && !now.contains(name));
                ensure!(lost.is_empty(), "{branch} lacks {lost:?}");
            }
        }
        log.push(format!("{:?}", project.select(branch, "SELECT * FROM orders")));
        let mut mixed_up = project.select(branch, DOUBLED);
        // Two merges that each keep a deleted row give it an ID each.
        mixed_up.retain(|name| !deleted.contains(name));
        mixed_up.extend(project.select(branch, MIXED_UP));
        ensure!(mixed_up.is_empty(), "{branch} has mixed up {mixed_up:?}");
    }
    Ok(())
}

#[test]
fn a_row_that_a_choice_keeps_is_not_the_one_that_took_its_id_meanwhile() {
    assert_eq!(play(1227, &mut Vec::new()), Ok(()));
}

#[test]
fn no_row_is_taken_for_the_one_that_had_its_id() {
    let mut tally = Tally::of("histories with reused IDs");
    for seed in histories() {
        tally.add(&format!("FAULTS_HISTORY={seed}"), || {
            let mut log = Vec::new();
            let verdict = play(seed, &mut log);
            verdict.map(|()| true).map_err(|it| format!("{it}, after:\n{}", log.join("\n")))
        });
    }
    tally.conclude();
}
