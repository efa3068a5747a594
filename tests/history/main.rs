//! Plays random histories against a model that has one exact result for each step: many on the
//! `history` module in memory, and fewer through the binary. See `docs/history.md`.
#![allow(clippy::disallowed_methods)]

mod binary;
mod engine;
mod memory;
mod model;
mod play;
mod steps;
#[allow(dead_code)]
#[path = "../cli/support/mod.rs"]
mod support;

use binary::Binary;
use engine::{Mysql, Sqlite};

#[test]
fn histories_in_memory_agree_with_the_model() {
    play::campaign::<memory::Memory>(200, 40);
}

#[test]
fn histories_through_the_binary_agree_with_the_model() {
    play::campaign::<Binary<Sqlite>>(12, 24);
}

#[test]
#[ignore = "needs a server: .forgejo/tests/test-mysql-history.sh runs it"]
fn histories_of_a_mysql_site_agree_with_the_model() {
    play::campaign::<Binary<Mysql>>(4, 24);
}

/// Seed 1340 of an earlier generator: the row that main deleted came back.
#[test]
fn late_undos_in_both_directions_leave_a_deleted_row_deleted() {
    use steps::Step::{Add, Delete, Edit, Fork, Merge, Undo};
    let winner = steps::Winner::Target;
    let merge = |label, source, target| Merge { label, source, target, only: None, winner };
    let undo = |run| Undo { label: 100 + run, run, winner };
    let steps = [
        vec![Fork(1, 0), Fork(2, 0), Add(1, 8), merge(4, 1, 0), Add(0, 4), Edit(0, 4, 5)],
        vec![merge(5, 0, 1), undo(4), Edit(1, 8, 9), merge(7, 1, 2), merge(0, 0, 1), Add(0, 12)],
        vec![merge(8, 1, 0), undo(8), merge(12, 0, 1), Edit(0, 12, 20), undo(12), undo(5)],
        vec![Edit(0, 4, 24), Delete(0, 4), merge(0, 2, 1), merge(0, 1, 0)],
    ];
    assert_eq!(play::play::<Binary<Sqlite>>(&steps.concat()), Ok(()));
}

#[test]
fn an_undone_deletion_does_not_double_a_post_that_has_come_back_since() {
    use steps::Step::{Add, Edit, Fork, Merge, Undo};
    let winner = steps::Winner::Source;
    let merge = |label, source, target| Merge { label, source, target, only: None, winner };
    let undo = |run| Undo { label: 100 + run, run, winner };
    let steps = [
        vec![Fork(1, 0), Fork(2, 0), Add(2, 1), merge(5, 2, 1), merge(9, 2, 0), Edit(0, 1, 10)],
        vec![Edit(1, 1, 15), undo(9), merge(17, 0, 2), merge(18, 1, 2), undo(17)],
    ];
    assert_eq!(play::play::<Binary<Sqlite>>(&steps.concat()), Ok(()));
}
