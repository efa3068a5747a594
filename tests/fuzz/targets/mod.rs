//! One target for each parser. It takes any bytes, and panics if the parser breaks a promise.

mod database;
mod records;
mod values;

pub struct Target {
    pub name: &'static str,
    /// Says whether the input was well formed.
    pub run: fn(&[u8]) -> bool,
    /// Well-formed inputs to start from.
    pub samples: fn() -> Vec<Vec<u8>>,
}

pub const ALL: [Target; 7] = [
    Target { name: "pages", run: database::pages, samples: database::page_samples },
    Target { name: "wal", run: database::wal, samples: database::wal_samples },
    Target { name: "php", run: values::php, samples: values::php_samples },
    Target { name: "json", run: values::json, samples: values::json_samples },
    Target { name: "blocks", run: values::blocks, samples: values::block_samples },
    Target { name: "journal", run: records::journal, samples: records::journal_samples },
    Target { name: "scopes", run: records::scopes, samples: records::scope_samples },
];

/// Divides an input that holds several values.
const SEPARATOR: u8 = 0x1e;

fn joined<const N: usize>(samples: &[[&str; N]]) -> Vec<Vec<u8>> {
    samples.iter().map(|parts| parts.map(str::as_bytes).join(&SEPARATOR)).collect()
}

/// A part that is missing is as the first.
fn parts<const N: usize>(input: &[u8]) -> [&[u8]; N] {
    let parts: Vec<_> = input.splitn(N, |byte| *byte == SEPARATOR).collect();
    std::array::from_fn(|at| *parts.get(at).unwrap_or(&parts[0]))
}
