//! A question that only a person can answer, and what each answer changes.

use std::collections::BTreeMap;

use bstr::BString;
use serde::{Deserialize, Serialize};

use super::effect::{Effect, Verb, Work};
use super::{ConflictKind, Side, Sides, ValueKind};
use crate::sqlite::{ObjectKind, Value};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Choice {
    Side(Side),
    /// Keep both, giving one of them another ID or name.
    Both,
    /// Put these bytes in the disputed cell or file.
    Value(BString),
}

impl Choice {
    pub fn name(&self) -> &'static str {
        match self {
            Self::Side(side) => side.pick("source", "target"),
            Self::Both => "both",
            Self::Value(_) => "value",
        }
    }
}

/// A part of a site that a choice can make as it is on one side. Names are in lower case.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Place {
    /// A table's definition, rows, indexes and triggers.
    Table(String),
    Definition(String),
    Column(String, String),
    Object(ObjectKind, String),
    /// A table and a row's identity. It covers the rows that belong to that row, such as its meta.
    Row(String, Vec<Value>),
    Cell(String, Vec<Value>, String),
    /// A path and all below it.
    Path(BString),
    /// What a validator objects to: a type, a plugin and an object. It can only be accepted.
    Finding(String, String, String),
    /// The number by which an application knows its schema.
    UserVersion,
}

impl Place {
    /// The thing that it is, or is in, if that could be renamed.
    pub fn thing(&self) -> Option<Name> {
        match self {
            Self::Row(table, key) | Self::Cell(table, key, _) => match key[..] {
                [Value::Integer(id)] => Some(Name::Id(table.clone(), id)),
                _ => None,
            },
            Self::Path(path) => Some(Name::Upload(path.clone())),
            _ => None,
        }
    }

    /// The row of a cell, or the table of a column or a definition.
    #[must_use]
    pub fn whole(&self) -> Self {
        match self {
            Self::Cell(table, key, _) => Self::Row(table.clone(), key.clone()),
            Self::Column(table, _) | Self::Definition(table) => Self::Table(table.clone()),
            _ => self.clone(),
        }
    }

    /// The same place, where things have these new names.
    #[must_use]
    pub fn under(&self, names: &BTreeMap<Name, Name>) -> Self {
        let mut place = self.clone();
        match (self.thing().and_then(|thing| names.get(&thing)), &mut place) {
            (Some(Name::Id(_, id)), Self::Row(_, key) | Self::Cell(_, key, _)) => {
                *key = vec![Value::Integer(*id)];
            }
            (Some(Name::Upload(new)), Self::Path(path)) => path.clone_from(new),
            _ => {}
        }
        place
    }

    /// Makes `places` follow their things through `aliases`.
    pub fn follow(places: &mut [Self], aliases: &[Alias]) {
        let names = Alias::by_name(aliases);
        places.iter_mut().for_each(|place| *place = place.under(&names));
    }
}

/// Something that a merge gave another ID or name. The aliases of one list take effect together, so
/// two things may swap names.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Alias {
    Id {
        table: String,
        from: i64,
        to: i64,
    },
    Slug {
        table: String,
        id: i64,
        from: BString,
        to: BString,
    },
    /// `option` is the row of `table` that holds the widgets of one type.
    Widget {
        table: String,
        option: BString,
        from: i64,
        to: i64,
    },
    /// One file of an attachment.
    Upload {
        from: BString,
        to: BString,
    },
}

/// What others refer to a thing by.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Name {
    Id(String, i64),
    Widget(String, BString, i64),
    Upload(BString),
}

impl Alias {
    /// The old name and the new. Nothing refers to a row by its slug, so that has none.
    pub fn names(&self) -> Option<(Name, Name)> {
        let [from, to] = match self {
            Self::Id { table, from, to } => [from, to].map(|id| Name::Id(table.clone(), *id)),
            Self::Widget { table, option, from, to } => {
                [from, to].map(|number| Name::Widget(table.clone(), option.clone(), *number))
            }
            Self::Upload { from, to } => [from, to].map(|path| Name::Upload(path.clone())),
            Self::Slug { .. } => return None,
        };
        Some((from, to))
    }

    /// From each old name to the new.
    pub fn by_name(aliases: &[Self]) -> BTreeMap<Name, Name> {
        aliases.iter().filter_map(Self::names).collect()
    }

    /// One for each name that changes.
    pub fn all(names: impl IntoIterator<Item = (Name, Name)>) -> Vec<Self> {
        let alias = |names| match names {
            (from, to) if from == to => None,
            (Name::Id(table, from), Name::Id(_, to)) => Some(Self::Id { table, from, to }),
            (Name::Widget(table, option, from), Name::Widget(.., to)) => {
                Some(Self::Widget { table, option, from, to })
            }
            (Name::Upload(from), Name::Upload(to)) => Some(Self::Upload { from, to }),
            _ => None,
        };
        names.into_iter().filter_map(alias).collect()
    }
}

/// One value on which the sides disagree. `None` means that it is absent.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Detail<V = BString> {
    pub what: String,
    pub base: Option<V>,
    pub source: Option<V>,
    pub target: Option<V>,
}

/// A disputed value as a choice leaves it. `None` means that it is absent.
#[derive(Clone, Debug, Serialize)]
pub struct Settlement<V = BString> {
    pub subject: String,
    pub what: String,
    pub value: Option<V>,
}

/// An effect of choosing a side, and where it falls.
#[derive(Clone, Debug)]
pub struct Listed {
    pub place: Place,
    pub effect: Effect,
    /// It is only a part of a thing, as a meta row or a revision is of a post.
    pub is_part: bool,
}

/// One side took away what the other began to use.
#[derive(Clone, Debug)]
pub struct Uses {
    /// "deleted in promo"
    pub fate: String,
    pub users: Vec<String>,
    /// Where they are.
    pub branch: String,
}

impl Uses {
    fn reason(&self) -> String {
        let first = &self.users[..self.users.len().min(MAX_REASONS)];
        let users = crate::wording::some_of(first, " and ", self.users.len());
        format!("{}, used by {users} in {}", self.fate, self.branch)
    }
}

/// A reason names at most this many. The details have the rest.
const MAX_REASONS: usize = 4;

#[derive(Clone, Debug)]
pub struct Conflict {
    /// The thing that it is about. Conflicts about one thing are one conflict.
    pub about: Place,
    pub kind: ConflictKind,
    pub subject: String,
    pub reason: String,
    pub details: Vec<Detail>,
    /// Disputed values that are secret. A choice holds only while they stay the same.
    pub unshown: Vec<Option<Vec<u8>>>,
    /// What choosing a side settles.
    pub places: Vec<Place>,
    /// What else one side's choice settles: the uses of things that it takes away.
    pub along: Sides<Vec<Place>>,
    /// What else choosing the target holds back, if `places` is not enough.
    pub last_resort: Vec<Place>,
    /// What keeping both does to the side that yields. Empty if both cannot be kept.
    pub both: Vec<Alias>,
    pub allows_value: bool,
    /// What choosing each side does in a few words, where that is not plain.
    pub effects: Option<Sides<String>>,
    /// All that choosing each side does.
    pub changes: Sides<Vec<Listed>>,
    /// What the reason is made from, if it is about uses.
    pub uses: Option<Uses>,
    /// Once it is settled: each disputed value as the merge leaves it.
    pub results: Vec<Settlement>,
    /// A choice that was tried, and cannot be carried out.
    pub blocked: Option<&'static str>,
}

impl Conflict {
    /// A conflict that is settled by making `about` as it is on one side.
    pub fn new(
        kind: ConflictKind,
        about: Place,
        subject: String,
        reason: impl Into<String>,
    ) -> Self {
        Self {
            places: vec![about.clone()],
            about,
            kind,
            subject,
            reason: reason.into(),
            details: Vec::new(),
            unshown: Vec::new(),
            last_resort: Vec::new(),
            both: Vec::new(),
            allows_value: false,
            effects: None,
            along: Sides::default(),
            changes: Sides::default(),
            uses: None,
            results: Vec::new(),
            blocked: None,
        }
    }

    /// Says what choosing `side` does, and what choosing the other does.
    #[must_use]
    pub fn with_effects(
        self,
        side: Side,
        own: impl Into<String>,
        other: impl Into<String>,
    ) -> Self {
        Self { effects: Some(Sides::seen_from(side, own.into(), other.into())), ..self }
    }

    #[must_use]
    pub fn because_of(self, uses: Uses) -> Self {
        Self { reason: uses.reason(), uses: Some(uses), ..self }
    }

    /// All that choosing `side` settles.
    pub fn places_of(&self, side: Side) -> impl Iterator<Item = &Place> {
        self.places.iter().chain(&self.along[side])
    }

    /// Every place that either choice settles or changes.
    pub fn all_places(&self) -> impl Iterator<Item = &Place> {
        let listed = self.changes.iter().flatten().map(|listed| &listed.place);
        self.places.iter().chain(self.along.iter().flatten()).chain(listed)
    }

    /// Whether choosing `side` removes a thing that only the target made.
    pub fn removes_new_thing(&self, side: Side) -> bool {
        self.changes[side].iter().any(|Listed { effect, is_part, .. }| {
            effect.action == Verb::Remove && effect.loses == Some(Work::Made) && !is_part
        })
    }

    /// What a value of a person's own must be.
    pub fn value_kind(&self) -> Option<ValueKind> {
        let Detail { base, source, target, .. } =
            self.details.first().filter(|_| self.allows_value)?;
        ValueKind::of([base, source, target].into_iter().flatten().map(|bytes| bytes.as_slice()))
    }

    /// Adds the values in the base, the source and the target.
    #[must_use]
    pub fn showing(
        mut self,
        what: impl Into<String>,
        [base, source, target]: [Option<BString>; 3],
    ) -> Self {
        self.details.push(Detail { what: what.into(), base, source, target });
        self
    }

    /// Takes in another conflict about the same thing. The one that settles more leads.
    pub fn absorb(&mut self, mut other: Self) {
        if other.places.contains(&other.about) && !self.places.contains(&self.about) {
            std::mem::swap(self, &mut other);
        } else if let (Some(uses), Some(more)) = (&mut self.uses, &mut other.uses) {
            more.users.retain(|user| !uses.users.contains(user));
            uses.users.append(&mut more.users);
            self.reason = uses.reason();
        } else if other.kind == self.kind
            && other.reason != self.reason
            && self.details.len() < MAX_REASONS
        {
            self.reason = format!("{}; {}", self.reason, other.reason);
        }
        self.allows_value = false;
        self.both.append(&mut other.both);
        self.details.append(&mut other.details);
        self.places.append(&mut other.places);
        self.last_resort.append(&mut other.last_resort);
        self.effects = self.effects.take().or(other.effects);
        for side in Side::BOTH {
            self.along[side].append(&mut other.along[side]);
            self.changes[side].append(&mut other.changes[side]);
        }
    }

    /// The same in every merge that has a conflict about this thing.
    pub fn key(&self) -> String {
        let values =
            |values: &[Value]| values.iter().map(Value::literal).collect::<Vec<_>>().join(",");
        match &self.about {
            Place::Table(table) => format!("table:{table}"),
            Place::Definition(table) => format!("definition:{table}"),
            Place::Column(table, column) => format!("column:{table}:{column}"),
            Place::Object(kind, name) => format!("{}:{name}", kind.keyword()),
            Place::Row(table, key) => format!("row:{table}:{}", shortened(values(key))),
            Place::Cell(table, key, column) => {
                format!("cell:{table}:{}:{column}", shortened(values(key)))
            }
            Place::UserVersion => "pragma:user_version".into(),
            Place::Path(path) => format!("file:{}", path.escape_ascii()),
            Place::Finding(kind, plugin, object) => {
                shortened(format!("{kind}:{plugin:?}:{object:?}"))
            }
        }
    }

    /// `VALUES:LOSSES`. The first part changes when any of the disputed values does, and the second
    /// when choosing the source would take other work from the target.
    pub fn fingerprint(&self) -> String {
        let losses = self.changes.source.iter().filter(|listed| listed.effect.loses.is_some());
        let losses: Vec<_> = losses.map(|listed| (&listed.place, &listed.effect)).collect();
        let shown = digest(&(self.kind.to_string(), &self.details));
        let values = if self.unshown.is_empty() { shown } else { digest(&(shown, &self.unshown)) };
        format!("{values}:{}", digest(&losses))
    }

    /// The type that a validator gave it, if it is a validator's.
    pub fn finding_type(&self) -> Option<&str> {
        if let Place::Finding(kind, ..) = &self.about { Some(kind) } else { None }
    }

    pub fn choices(&self) -> Vec<&'static str> {
        if self.finding_type().is_some() {
            return vec!["source"];
        }
        let optional = [("both", !self.both.is_empty()), ("value", self.allows_value)];
        let allowed = optional.into_iter().filter(|(_, allowed)| *allowed).map(|(name, _)| name);
        let all = ["source", "target"].into_iter().chain(allowed);
        all.filter(|name| self.blocked != Some(name) || *name == "value").collect()
    }
}

fn digest(facts: &impl Serialize) -> String {
    blake3::hash(&postcard::to_stdvec(facts).unwrap_or_default()).to_hex()[..32].into()
}

/// A row without a key is identified by all its values, which may be long.
fn shortened(key: String) -> String {
    if key.len() <= 200 { key } else { blake3::hash(key.as_bytes()).to_hex()[..32].into() }
}

/// Something that a merge settled by itself, and why.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Decision {
    pub subject: String,
    pub rule: String,
    pub explanation: String,
    /// Something that forkpress cannot see may have to follow.
    pub needs_attention: bool,
}

impl Decision {
    pub fn new(rule: &str, subject: impl Into<String>, explanation: impl Into<String>) -> Self {
        Self {
            subject: subject.into(),
            rule: rule.into(),
            explanation: explanation.into(),
            needs_attention: false,
        }
    }
}
