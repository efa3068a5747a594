//! forkpress beside its peers, in one run: `cargo bench --bench peers [-- CASE...]`.
//! `docs/performance.md` says what it needs. Every result is checked.
#![allow(clippy::disallowed_methods)]

mod copies;
mod data;
mod files;
mod measure;
mod rows;

fn main() {
    let cases: [(&str, fn()); 8] = [
        ("merge-1m", || rows::merge(1_000_000, 100)),
        ("merge-1m-heavy", || rows::merge(1_000_000, 10_000)),
        ("merge-100k", || rows::merge(100_000, 100)),
        ("recover", || rows::recover(1_000_000, 100)),
        ("files-5k", || files::merge(5_000)),
        ("files-50k", || files::merge(50_000)),
        ("copies", copies::run),
        ("small", copies::small_commands),
    ];
    let chosen: Vec<_> = std::env::args().skip(1).filter(|word| !word.starts_with('-')).collect();
    let names = cases.map(|(name, _)| name);
    assert!(chosen.iter().all(|word| names.contains(&word.as_str())), "the cases are {names:?}");
    println!(
        "Seed {}\n\n| Work | forkpress | Memory | Peers | Ratio |\n|---|--:|--:|---|--:|",
        data::seed()
    );
    for (name, run) in cases {
        if chosen.is_empty() || chosen.iter().any(|word| word == name) {
            run();
        }
    }
}
