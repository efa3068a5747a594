//! One `[[rule]]`.

use std::collections::BTreeMap;
use std::fmt;

use serde::{Deserialize, Serialize};

use super::keys::KeyPath;
use super::pattern::Patterns;
use super::selector::{Selector, Sort};

/// Of the first five, the one that is listed first counts where several name a row.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Kind {
    /// Each copy keeps its own.
    Environment,
    /// It flows from main to branches, and never back.
    LiveOnly,
    /// Dropped or worked out again when what it comes from changes.
    Derived,
    /// The target keeps its own.
    Volatile,
    /// It goes along with real work, but is no work and never a conflict.
    Bookkeeping,
    /// The later one stands.
    Stamp,
    /// Both sides' differences add up.
    Counter,
    Set,
    NaturalKey,
    Reference,
    /// A reference to what the row is a part of.
    Ownership,
    /// A version marker.
    Migration,
    /// Text in Base64, which may hold the site's address.
    Encoding,
    /// A change to it that reaches main is worth a second look.
    Warning,
    /// What people call it.
    Label,
    /// People's contact details, and what they wrote in private.
    Personal,
    Secret,
}

impl Kind {
    /// Whether it says what becomes of a value, so that no other such kind can hold for it too.
    pub fn decides(self) -> bool {
        self <= Self::Set
    }
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

/// The code that works out derived data, where dropping it would not do.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Computation {
    WoocommerceProducts,
}

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

/// Declares [`Rule`] with keys that may be left out, in a file and in a journal.
macro_rules! rule {
    ($($(#[$attribute:meta])* $key:ident: $type:ty,)*) => {
        #[derive(Clone, Debug, Deserialize, Serialize)]
        #[serde(deny_unknown_fields)]
        pub struct Rule {
            pub kind: Kind,
            $($(#[$attribute])* #[serde(default, skip_serializing_if = "is_default")] pub $key: $type,)*
        }

        impl Rule {
            pub fn new(kind: Kind, data: Vec<Selector>) -> Self {
                Self { data, ..Self { kind, $($key: Default::default(),)* } }
            }
        }
    };
}

rule! {
    /// By which a project can switch it off. Several rules may share one.
    name: String,
    data: Vec<Selector>,
    /// Narrows it to these places inside each value.
    keys: Vec<KeyPath>,
    /// Narrows it to the rows with these values, by column or by a meta key of the same object.
    #[serde(rename = "where")]
    conditions: BTreeMap<String, Patterns>,
    /// What one of these is called.
    noun: Option<String>,
    plural: Option<String>,
    /// Label: the column that names one.
    title: Option<String>,
    /// Live-only: main takes a branch's value as long as it has none.
    first: bool,
    /// Derived: what it comes from.
    from: Vec<Selector>,
    /// Derived: the column with the ID of the post, term or user that each row comes from.
    per: Option<String>,
    compute: Option<Computation>,
    /// Derived: the PHP function that rebuilds it.
    rebuild: Option<String>,
    /// Natural key: its columns, if it is not the value itself.
    by: Vec<String>,
    /// Natural key: two new rows with one key are one thing, and no conflict.
    unite: bool,
    /// Reference: the table whose IDs it holds.
    to: String,
    /// Reference: it may dangle.
    weak: bool,
    /// Reference: the ID is in the name of the option or meta row.
    in_name: bool,
    /// Migration: the data whose shape the marker stands for.
    governs: Vec<Selector>,
    /// Migration: the command that brings a site up to date.
    upgrade: Option<String>,
    /// Migration: the marker is the plugin's release, which rises whether or not it migrates.
    release: bool,
    /// Personal: only the email addresses in it are.
    addresses: bool,
    /// Warning: what to say.
    message: String,
    /// Encoding: the texts that come right before it, and right after it.
    opens: Vec<String>,
    closes: Vec<String>,
}

impl Rule {
    /// Its noun and that one's plural.
    pub fn nouns(&self) -> Option<[String; 2]> {
        let noun = self.noun.as_ref()?;
        Some([noun.clone(), self.plural.clone().unwrap_or(format!("{noun}s"))])
    }

    /// The patterns of one sort in its data.
    pub fn named(&self, sort: Sort) -> impl Iterator<Item = &str> {
        self.data.iter().filter(move |it| it.sort == sort).map(|it| it.name.as_str())
    }
}
