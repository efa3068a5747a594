//! Merging values of serialized data or JSON that are no collections.

use super::{Descent, merge_value};
use crate::content::dispute::pick;
use crate::content::tree::{Format, Node, json, php};

pub(super) fn merge_leaves<'a>(
    base: Option<&Node<'a>>,
    source: &Node<'a>,
    target: &Node<'a>,
    descent: Descent,
) -> Option<Node<'a>> {
    match pick(base, Some(source), Some(target)) {
        Some(whole) => whole.cloned(),
        None => merge_strings(base, source, target, descent)
            .or_else(|| descent.on_dispute.settle(source, target).cloned()),
    }
}

pub(super) fn merge_strings<'a>(
    base: Option<&Node<'a>>,
    source: &Node<'a>,
    target: &Node<'a>,
    descent: Descent,
) -> Option<Node<'a>> {
    let base = match base {
        Some(base) => Some(base.as_bytes()?),
        None => None,
    };
    let merged = merge_value(base.as_deref(), &source.as_bytes()?, &target.as_bytes()?, descent)?;
    if let Some(side) =
        [target, source].into_iter().find(|it| it.as_bytes().as_deref() == Some(&merged))
    {
        return Some(side.clone());
    }
    Some(match target.format() {
        Format::Php => php::string(&merged),
        Format::Json => {
            let models = [&*source.encoded(), &*target.encoded()];
            Node::leaf(Format::Json, json::encode_string(str::from_utf8(&merged).ok()?, &models))
        }
    })
}
