//! Strings that went to another list or key, while the other side deleted them.

use std::borrow::Cow;
use std::collections::{HashMap, HashSet};

use super::parse;
use super::places::Path;
use crate::content::dispute::OnDispute;
use crate::content::entries::Mark;
use crate::content::likeness::{overlap, stems};
use crate::content::revivals;
use crate::content::tree::{Collection, Node};

/// `merged` with those disputes settled. `None` for a conflict.
pub fn settle(versions: [&Node; 3], merged: &Node, on_dispute: OnDispute) -> Option<Vec<u8>> {
    let [base, source, target, result] =
        [versions[0], versions[1], versions[2], merged].map(|root| {
            let mut found = Vec::new();
            collect(root, Path::default(), false, &mut found);
            found
        });
    let texts = [&base, &source, &target, &result]
        .map(|all| all.iter().map(|it| &*it.0).collect::<Vec<_>>());
    let is_edit = |old: &[u8], new: &[u8]| overlap(stems(old).collect(), stems(new).collect());
    let mut revived = revivals::find([&texts[0], &texts[1], &texts[2]], &texts[3], is_edit);
    let [before, after] =
        [&base, &result].map(|all| all.iter().map(|it| (&*it.0, it.1)).collect::<HashMap<_, _>>());
    // Within one list, entries were matched.
    revived.retain(|it| before[it.old] != after[it.new]);
    let losers = revivals::settle(&revived, on_dispute)?;
    let text = merged.to_bytes();
    if losers.is_empty() {
        return Some(text);
    }
    let mut root = parse(&text)?;
    remove(root.as_collection_mut()?, false, &losers);
    Some(root.to_bytes())
}

/// The strings that stand by themselves, with their places. A record's fields go with the record.
fn collect<'n>(
    node: &'n Node,
    path: Path,
    is_in_list: bool,
    found: &mut Vec<(Cow<'n, [u8]>, Mark)>,
) {
    let is_list = node.as_collection().is_some_and(Collection::is_list);
    for (key, value) in node.entries() {
        let path = path.step(is_list, key);
        found
            .extend(value.as_bytes().filter(|_| is_list || !is_in_list).map(|it| (it, path.shape)));
        collect(value, path, is_in_list || is_list, found);
    }
}

fn remove(collection: &mut Collection, is_in_list: bool, losers: &HashSet<&[u8]>) {
    let is_list = collection.is_list();
    if is_list || !is_in_list {
        collection.entries.retain(|it| it.value.as_bytes().is_none_or(|it| !losers.contains(&*it)));
    }
    if is_list {
        collection.reindex();
    }
    for inner in collection.values_mut().filter_map(Node::as_collection_mut) {
        remove(inner, is_in_list || is_list, losers);
    }
}
