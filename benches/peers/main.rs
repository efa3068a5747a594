//! forkpress beside its peers, in one run: `cargo bench --bench peers [-- CASE...]`.
//! `docs/performance.md` says what it needs. Every result is checked.
#![allow(clippy::disallowed_methods)]

mod commands;
mod copies;
mod data;
mod files;
mod growth;
mod large;
#[path = "../support/mcp.rs"]
mod mcp;
mod measure;
mod mysql;
mod rows;
mod server;
mod visitors;

use data::Shape::{self, Meta, Mixed, Posts};
use rows::Twist;

/// These take long, or much disk, and so run only by name.
const BY_NAME: [&str; 5] = ["mysql", "year", "rows-10m", "large-10m", "files-500k"];

const SHAPES: [(Shape, Twist); 3] =
    [(Meta, Twist::None), (Mixed, Twist::None), (Posts, Twist::None)];

fn main() {
    let cases: &[(&str, fn())] = &[
        ("merge-1m", || rows::merge(1_000_000, 100, &SHAPES)),
        ("merge-1m-twisted", || {
            rows::merge(1_000_000, 100, &[(Mixed, Twist::Cold), (Mixed, Twist::Vacuumed)])
        }),
        ("merge-1m-heavy", || rows::merge(1_000_000, 10_000, &SHAPES[..2])),
        ("merge-100k", || rows::merge(100_000, 100, &SHAPES)),
        ("large", || large::merge(1_000_000, 3)),
        ("large-10m", || large::merge(10_000_000, 1)),
        ("busy", || rows::beside_a_writer(1_000_000, 100)),
        ("rules", || rows::without_rules(1_000_000, 100)),
        ("recover", || rows::recover(1_000_000, 100)),
        ("files-5k", || files::merge(5_000)),
        ("files-50k", || files::merge(50_000)),
        ("copies", copies::run),
        ("commands", commands::run),
        ("space", growth::space),
        ("history", growth::history),
        ("mysql", mysql::run),
        ("year", growth::year),
        ("rows-10m", growth::rows),
        ("files-500k", || files::merge(500_000)),
    ];
    let chosen: Vec<_> = std::env::args().skip(1).filter(|word| !word.starts_with('-')).collect();
    let names = Vec::from_iter(cases.iter().map(|(name, _)| *name));
    assert!(chosen.iter().all(|word| names.contains(&word.as_str())), "the cases are {names:?}");
    println!(
        "Seed {}\n\n| Work | forkpress | Memory | Peers | Ratio |\n|---|--:|--:|---|--:|",
        data::seed()
    );
    for (name, run) in cases {
        if chosen.is_empty() && !BY_NAME.contains(name) || chosen.iter().any(|word| word == name) {
            run();
        }
    }
}
