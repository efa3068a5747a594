//! forkpress beside its peers, in one run: `cargo bench --bench peers [-- CASE...]`.
//! `docs/performance.md` says what it needs. Every result is checked.
#![allow(clippy::disallowed_methods)]

mod commands;
mod copies;
mod data;
mod files;
mod growth;
#[path = "../support/mcp.rs"]
mod mcp;
mod measure;
mod rows;

use rows::Twist;

/// These take long, or much disk, and so run only by name.
const BY_NAME: [&str; 3] = ["year", "rows-10m", "files-500k"];

fn main() {
    let cases: &[(&str, fn())] = &[
        ("merge-1m", || rows::merge(1_000_000, 100, &[Twist::None, Twist::Cold, Twist::Vacuumed])),
        ("merge-1m-heavy", || rows::merge(1_000_000, 10_000, &[Twist::None])),
        ("merge-100k", || rows::merge(100_000, 100, &[Twist::None])),
        ("busy", || rows::beside_a_writer(1_000_000, 100)),
        ("rules", || rows::without_rules(1_000_000, 100)),
        ("recover", || rows::recover(1_000_000, 100)),
        ("files-5k", || files::merge(5_000)),
        ("files-50k", || files::merge(50_000)),
        ("copies", copies::run),
        ("commands", commands::run),
        ("space", growth::space),
        ("history", growth::history),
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
