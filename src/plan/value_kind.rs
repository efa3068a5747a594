//! A person's own value must be of the kind that it replaces, or the site could not read it.

use serde::{Deserialize, Serialize};

use crate::content::{Node, blocks, json, php};

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ValueKind {
    SerializedArray,
    Serialized,
    Json,
    Number,
    Date,
    Blocks,
}

impl ValueKind {
    /// The narrowest kind of which all `versions` are. Empty ones say nothing.
    pub fn of<'v>(versions: impl Iterator<Item = &'v [u8]>) -> Option<Self> {
        let versions: Vec<_> = versions.filter(|bytes| !bytes.is_empty()).collect();
        let has_blocks = versions.iter().any(|text| blocks::delimiters(text).next().is_some());
        [Self::SerializedArray, Self::Serialized, Self::Json, Self::Number, Self::Date]
            .into_iter()
            .chain(has_blocks.then_some(Self::Blocks))
            .find(|kind| !versions.is_empty() && versions.iter().all(|bytes| kind.admits(bytes)))
    }

    pub fn admits(self, bytes: &[u8]) -> bool {
        let is_collection = |node: Node<'_>| node.as_collection().is_some();
        let trimmed = bytes.trim_ascii();
        match self {
            Self::SerializedArray => php::parse(trimmed).is_some_and(is_collection),
            Self::Serialized => php::parse(trimmed).is_some(),
            Self::Json => json::parse(bytes).is_some_and(is_collection),
            Self::Number => str::from_utf8(trimmed)
                .is_ok_and(|text| text.parse::<f64>().is_ok_and(f64::is_finite)),
            Self::Date => {
                bytes == b"0000-00-00 00:00:00"
                    || bytes.len() == 19
                        && jiff::civil::DateTime::strptime("%Y-%m-%d %H:%M:%S", bytes).is_ok()
            }
            Self::Blocks => {
                let mut attributes = blocks::delimiters(bytes).filter_map(|it| it.attributes);
                blocks::parse(bytes).is_some() && attributes.all(|it| json::parse(it).is_some())
            }
        }
    }

    /// Completes "the value must be".
    pub fn requirement(self) -> &'static str {
        match self {
            Self::SerializedArray => "a PHP-serialized array or object, with every length right",
            Self::Serialized => "PHP-serialized, with every length right",
            Self::Json => "a JSON object or array",
            Self::Number => "a number",
            Self::Date => "a date and a time, as in 2026-01-31 09:00:00",
            Self::Blocks => "block markup in which each block is closed, and has valid attributes",
        }
    }
}
