//! A table as MySQL defines it, whether the server says so or the SQLite driver.
//!
//! The two spell one definition differently. `is_like` sees through that, so that a table which came
//! from a branch does not look altered once the server has it.

use std::collections::BTreeMap;

pub const NOW: &str = "CURRENT_TIMESTAMP";
pub const PRIMARY: &str = "PRIMARY";
const INTEGERS: [&str; 5] = ["tinyint", "smallint", "mediumint", "int", "bigint"];
const TEXTS: [&str; 4] = ["tinytext", "text", "mediumtext", "longtext"];
const BLOBS: [&str; 4] = ["tinyblob", "blob", "mediumblob", "longblob"];

/// By name in lower case.
pub type Definitions = BTreeMap<String, Definition>;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Definition {
    pub name: String,
    pub engine: String,
    pub collation: String,
    pub comment: String,
    pub columns: Vec<Column>,
    pub indexes: Vec<Index>,
    pub foreign_keys: Vec<ForeignKey>,
    /// The names of its `CHECK` constraints.
    pub checks: Vec<String>,
    /// Only the server knows these two.
    pub is_partitioned: bool,
    pub has_triggers: bool,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Column {
    pub name: String,
    /// As in `varchar`, and as in `varchar(20)`.
    pub kind: String,
    pub full_type: String,
    pub is_nullable: bool,
    pub default: Option<String>,
    /// It is generated, or an expression gives its default.
    pub has_expression: bool,
    pub is_generated: bool,
    pub is_counter: bool,
    /// `ON UPDATE CURRENT_TIMESTAMP`.
    pub follows_updates: bool,
    pub charset: Option<String>,
    pub collation: Option<String>,
    pub comment: String,
    /// `COLUMN_KEY`.
    pub key: String,
    /// Its length in characters and in bytes, and its precision, scale and digits of a second.
    pub sizes: [Option<i64>; 5],
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Index {
    pub name: String,
    pub is_unique: bool,
    /// `BTREE`, `FULLTEXT` and the like.
    pub method: String,
    pub parts: Vec<Part>,
    pub comment: String,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Part {
    pub column: String,
    pub prefix: Option<i64>,
    pub descends: bool,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct ForeignKey {
    pub name: String,
    pub parent: String,
    /// Each of its own, with the parent's.
    pub columns: Vec<[String; 2]>,
    pub on_delete: String,
    pub on_update: String,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Storage {
    Integer,
    Real,
    Text,
    Blob,
}

impl Definition {
    pub fn column(&self, name: &str) -> Option<&Column> {
        self.columns.iter().find(|it| it.name.eq_ignore_ascii_case(name))
    }

    pub fn index(&self, name: &str) -> Option<&Index> {
        self.indexes.iter().find(|it| it.name.eq_ignore_ascii_case(name))
    }

    pub fn has_counter(&self) -> bool {
        self.columns.iter().any(|it| it.is_counter)
    }

    /// One that finds rows by these columns.
    pub fn index_on(&self, columns: &[&str]) -> Option<&Index> {
        self.indexes.iter().filter(|it| it.method == "BTREE").find(|index| {
            let mut pairs = columns.iter().zip(&index.parts);
            columns.len() <= index.parts.len()
                && pairs.all(|(name, part)| name.eq_ignore_ascii_case(&part.column))
        })
    }

    /// Without those that the server makes by itself for a foreign key.
    fn own_indexes(&self) -> impl Iterator<Item = &Index> {
        self.indexes.iter().filter(|index| {
            let columns = || index.parts.iter().map(|part| &part.column);
            let serves = |key: &ForeignKey| key.columns.iter().map(|it| &it[0]).eq(columns());
            index.is_unique || !self.foreign_keys.iter().any(serves)
        })
    }

    pub fn has_foreign_keys_like(&self, other: &Self) -> bool {
        let forms = |it: &Self| {
            let mut forms = Vec::from_iter(it.foreign_keys.iter().map(ForeignKey::form));
            forms.sort();
            forms
        };
        forms(self) == forms(other)
    }

    pub fn is_like(&self, other: &Self) -> bool {
        self.name == other.name
            && self.columns.len() == other.columns.len()
            && self.columns.iter().all(|it| other.column(&it.name).is_some_and(|o| it.is_like(o)))
            && self.own_indexes().count() == other.own_indexes().count()
            && self.own_indexes().all(|it| other.index(&it.name).is_some_and(|o| it.is_like(o)))
            && self.has_foreign_keys_like(other)
    }
}

impl Column {
    pub fn storage(&self) -> Storage {
        match self.kind.as_str() {
            kind if kind == "bit" || INTEGERS.contains(&kind) => Storage::Integer,
            "float" | "double" | "decimal" => Storage::Real,
            kind if kind.ends_with("binary") || BLOBS.contains(&kind) => Storage::Blob,
            _ => Storage::Text,
        }
    }

    pub fn is_unsigned(&self) -> bool {
        self.full_type.ends_with(" unsigned") || self.full_type.ends_with(" zerofill")
    }

    pub fn is_moment(&self) -> bool {
        matches!(self.kind.as_str(), "timestamp" | "datetime")
    }

    pub fn defaults_to_now(&self) -> bool {
        self.is_moment() && self.default.as_deref() == Some(NOW)
    }

    /// The highest number that it holds, as far as SQLite does.
    pub fn ceiling(&self) -> i64 {
        let bits = INTEGERS.iter().zip([8, 16, 24, 32]).find(|(kind, _)| **kind == self.kind);
        bits.map_or(i64::MAX, |(_, bits)| (1 << (bits - u32::from(!self.is_unsigned()))) - 1)
    }

    /// The numbers in the type's brackets.
    fn arguments(&self) -> Vec<i64> {
        let inside = self.full_type.split(['(', ')']).nth(1).unwrap_or_default();
        inside.split(',').filter_map(|it| it.trim().parse().ok()).collect()
    }

    fn type_form(&self) -> (&str, Vec<i64>, bool) {
        let (kind, mut numbers) = match (self.kind.as_str(), self.arguments()) {
            ("enum" | "set", _) => (self.full_type.as_str(), Vec::new()),
            // That is all that JSON is to MariaDB.
            ("json", _) => ("longtext", Vec::new()),
            (kind, _) if kind == "year" || INTEGERS.contains(&kind) => (kind, Vec::new()),
            ("decimal", none) if none.is_empty() => ("decimal", vec![10]),
            (kind @ ("char" | "binary" | "bit"), none) if none.is_empty() => (kind, vec![1]),
            own => own,
        };
        numbers.pop_if(|last| *last == 0);
        (kind, numbers, self.is_unsigned())
    }

    fn default_form(&self) -> Option<String> {
        let text = self.default.as_deref().filter(|_| !self.has_expression)?;
        Some(match self.storage() {
            Storage::Integer | Storage::Real => {
                text.parse::<f64>().map_or_else(|_| text.into(), |it| it.to_string())
            }
            Storage::Blob => text.trim_end_matches('\0').into(),
            Storage::Text if self.is_moment() => {
                text.trim_end_matches(['0', ':', '.', ' ', '-']).into()
            }
            Storage::Text => text.into(),
        })
    }

    pub fn has_type_like(&self, other: &Self) -> bool {
        let charsets =
            [self, other].map(|it| it.charset.as_deref().map(|it| it.trim_end_matches("mb3")));
        self.type_form() == other.type_form()
            && (charsets.contains(&None) || charsets[0] == charsets[1])
    }

    pub fn is_like(&self, other: &Self) -> bool {
        let flags =
            |it: &Self| [it.is_nullable, it.is_counter, it.follows_updates, it.is_generated];
        self.name == other.name
            && self.has_type_like(other)
            && self.default_form() == other.default_form()
            && flags(self) == flags(other)
    }

    /// Whether it holds all that `old` could, just as that did.
    pub fn holds_all_of(&self, old: &Self) -> bool {
        let rank = |kinds: &[&str], it: &Self| kinds.iter().position(|kind| *kind == it.kind);
        let is_above =
            |kinds: &[&str]| rank(kinds, old).is_some() && rank(kinds, self) > rank(kinds, old);
        let (own, earlier) = (self.arguments(), old.arguments());
        let is_wider = match (old.kind.as_str(), self.kind.as_str()) {
            ("varchar", "varchar") | ("varbinary", "varbinary") => own >= earlier,
            ("varchar", "text") => earlier < vec![16_384],
            ("varchar", "mediumtext" | "longtext") => true,
            ("decimal", "decimal") => own.get(1) == earlier.get(1) && own >= earlier,
            ("enum", "enum") | ("set", "set") => {
                self.full_type.starts_with(&format!("{},", old.full_type.trim_end_matches(')')))
            }
            _ => {
                is_above(&INTEGERS) && (old.is_unsigned() || !self.is_unsigned())
                    || is_above(&TEXTS)
                    || is_above(&BLOBS)
            }
        };
        (self.type_form() == old.type_form() || is_wider && self.is_unsigned() <= old.is_unsigned())
            && self.is_nullable >= old.is_nullable
            && self.is_counter == old.is_counter
    }
}

impl Index {
    pub fn is_primary(&self) -> bool {
        self.name == PRIMARY
    }

    /// A server forgets a prefix that is as long as its column, and an old one the direction.
    pub fn is_like(&self, other: &Self) -> bool {
        let columns =
            |it: &Self| Vec::from_iter(it.parts.iter().map(|it| it.column.to_lowercase()));
        let form = |it: &Self| (it.is_unique, it.method == "FULLTEXT", columns(it));
        form(self) == form(other)
    }
}

impl ForeignKey {
    /// `ON DELETE` and `ON UPDATE`. To InnoDB, `NO ACTION` is `RESTRICT`.
    pub fn rules(&self) -> [&str; 2] {
        [&self.on_delete, &self.on_update].map(|rule| match rule.as_str() {
            rule @ ("CASCADE" | "SET NULL" | "SET DEFAULT") => rule,
            _ => "RESTRICT",
        })
    }

    fn form(&self) -> String {
        format!("{:?}", (&self.parent, &self.columns, self.rules())).to_lowercase()
    }
}
