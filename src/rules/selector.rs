//! How a rule names data: `option:blogname`, `column:posts.post_parent`.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::pattern::Patterns;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Sort {
    Table,
    /// `TABLE.COLUMN`
    Column,
    Option,
    /// Of any object.
    Meta,
    PostMeta,
    UserMeta,
    TermMeta,
    CommentMeta,
    PostType,
    CommentType,
    /// The users who have it, unless another role makes them staff.
    Role,
    Taxonomy,
    /// `TAXONOMY.SLUG`: the rows that file something under that term.
    Assignment,
    /// The values of the custom fields of a type.
    Field,
    /// A hook in WordPress's schedule.
    Event,
    File,
}

const SORTS: [(Sort, &str); 16] = [
    (Sort::Table, "table"),
    (Sort::Column, "column"),
    (Sort::Option, "option"),
    (Sort::Meta, "meta"),
    (Sort::PostMeta, "postmeta"),
    (Sort::UserMeta, "usermeta"),
    (Sort::TermMeta, "termmeta"),
    (Sort::CommentMeta, "commentmeta"),
    (Sort::PostType, "post-type"),
    (Sort::CommentType, "comment-type"),
    (Sort::Role, "role"),
    (Sort::Taxonomy, "taxonomy"),
    (Sort::Assignment, "assignment"),
    (Sort::Field, "field"),
    (Sort::Event, "event"),
    (Sort::File, "file"),
];

impl Sort {
    /// Whether it names an option or a meta row by that one's own name.
    pub fn is_named_value(self) -> bool {
        use Sort::{CommentMeta, Meta, PostMeta, TermMeta, UserMeta};
        matches!(self, Self::Option | Meta | PostMeta | UserMeta | TermMeta | CommentMeta)
    }

    /// Whether it names one cell of each row.
    pub fn is_cell(self) -> bool {
        self.is_named_value() || matches!(self, Self::Column | Self::Field)
    }
}

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
#[serde(try_from = "String", into = "String")]
pub struct Selector {
    pub sort: Sort,
    pub name: String,
}

impl Selector {
    pub fn matches(&self, name: &[u8]) -> bool {
        Patterns::matches(&self.name, name)
    }

    /// A column's table, and its own name.
    pub fn halves(&self) -> (&str, &str) {
        self.name.rsplit_once('.').unwrap_or((&self.name, ""))
    }
}

impl fmt::Display for Selector {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let word = SORTS.iter().find(|(sort, _)| *sort == self.sort).map_or("", |it| it.1);
        write!(f, "{word}:{}", self.name)
    }
}

impl From<Selector> for String {
    fn from(selector: Selector) -> Self {
        selector.to_string()
    }
}

impl TryFrom<String> for Selector {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let (word, name) = text.split_once(':').unwrap_or_default();
        let Some(&(sort, _)) = SORTS.iter().find(|(_, known)| *known == word) else {
            let words = SORTS.map(|(_, word)| format!("`{word}:`")).join(", ");
            return Err(format!("`{text}` must start with one of {words}"));
        };
        Ok(Self { sort, name: name.into() })
    }
}
