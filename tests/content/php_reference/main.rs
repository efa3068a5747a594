//! Holds the codecs against real PHP, using the cases that `cases.php` prints.

use std::process::{Command, Stdio};

use bstr::{BStr, ByteSlice};
use forkpress::content::{Node, OnDispute, SetOrder, json, merge, merge_set, php, replace_url};

/// Writes a tree from its parts instead of copying the bytes it was read from.
fn rebuild(mut node: Node) -> Vec<u8> {
    fn touch(node: &mut Node) {
        node.as_collection_mut().into_iter().flat_map(|c| c.values_mut()).for_each(touch);
    }
    touch(&mut node);
    node.to_bytes()
}

fn main() {
    let script = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/content/php_reference/cases.php");
    let output =
        Command::new("php").arg(script).stderr(Stdio::inherit()).output().expect("run php");
    assert!(output.status.success(), "php failed: {}", output.stdout.as_bstr());
    let cases = str::from_utf8(&output.stdout).unwrap().strip_suffix("\nend\n").expect("all cases");

    for line in cases.lines() {
        let (kind, fields) = line.split_once(' ').unwrap();
        let values: Vec<Vec<u8>> =
            fields.split(' ').map(|field| hex::decode(field).unwrap()).collect();
        let values: Vec<&BStr> = values.iter().map(|value| value.as_bstr()).collect();
        let (result, expected) = match (kind, &values[..]) {
            ("php", &[value]) => (php::parse(value).map(rebuild), Some(value)),
            ("json", &[value]) => (json::parse(value).map(rebuild), Some(value)),
            ("url", &[old, new]) => {
                let live =
                    replace_url(old, b"http://127.0.0.1:8081", b"https://www.example.org/site");
                (Some(live.into_owned()), Some(new))
            }
            ("merge", &[base, source, target, both]) => {
                (merge(Some(base), source, target, OnDispute::Conflict), Some(both))
            }
            ("conflict", &[base, source, target]) => {
                (merge(Some(base), source, target, OnDispute::Conflict), None)
            }
            ("plugins", &[base, source, target, both]) => {
                (merge_set(Some(base), source, target, SetOrder::Sorted), Some(both))
            }
            _ => panic!("unknown case: {line}"),
        };
        assert_eq!(result.as_deref().map(BStr::new), expected, "{kind}: {values:#?}");
    }
    println!("{} cases agree with PHP", cases.lines().count());
}
