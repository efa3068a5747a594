//! Reads a pack, and finds the rules that could not mean what their author meant.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde::de::IgnoredAny;
use toml::Spanned;

use super::pack::{Fault, Pack};
use super::pattern::Patterns;
use super::rule::{Kind, Rule};
use super::selector::{Selector, Sort};

/// Folders with files that nothing makes again. Uploads are filed by site, year and month.
const SHARED: [&str; 10] = [
    "wp-admin",
    "wp-includes",
    "wp-content/database",
    "wp-content/languages",
    "wp-content/mu-plugins",
    "wp-content/plugins",
    "wp-content/themes",
    "wp-content/uploads/#/#",
    "wp-content/uploads/sites/#/#/#",
    "wp-content/uploads/woocommerce_uploads/#/#",
];

/// Where in a file its parts are.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Spans {
    name: Option<Spanned<IgnoredAny>>,
    when: Vec<Spanned<Selector>>,
    rule: Vec<Spanned<BTreeMap<String, Spanned<IgnoredAny>>>>,
}

/// A key of a rule, and what is wrong with it.
type Objection = (&'static str, String);

impl Pack {
    pub fn parse(text: &str) -> Result<Self, Fault> {
        let pack = Self::read(text)?;
        let spans: Spans = toml::from_str(text).map_err(|error| Fault::of_syntax(text, &error))?;
        if let Some(name) = spans.name.filter(|_| !is_word(&pack.name)) {
            return Err(Fault::at(
                text,
                name.span(),
                "a name has only letters, digits, `-` and `_`",
            ));
        }
        for sign in spans.when {
            let Selector { sort, name } = sign.get_ref();
            if *sort != Sort::Table && (*sort != Sort::Option || name.contains('*')) {
                let message = "`when` takes tables, and options without a `*`";
                return Err(Fault::at(text, sign.span(), message));
            }
        }
        check_rules(text, &pack.rules, &[]).map(|()| pack)
    }

    /// Without the checks, for a pack that is known to pass them.
    pub(super) fn read(text: &str) -> Result<Self, Fault> {
        toml::from_str(text).map_err(|error| Fault::of_syntax(text, &error))
    }
}

/// Checks the `rules` that were read from `text`, also against `others` of the same file.
pub fn check_rules(text: &str, rules: &[Rule], others: &[Rule]) -> Result<(), Fault> {
    let spans: Spans = toml::from_str(text).map_err(|error| Fault::of_syntax(text, &error))?;
    for (at, (rule, written)) in rules.iter().zip(&spans.rule).enumerate() {
        let keys = written.get_ref();
        if let Some((key, value)) = keys.iter().find(|(key, _)| !takes(rule.kind, key)) {
            let message = format!("a rule of the kind `{}` has no `{key}`", rule.kind);
            return Err(Fault::at(text, value.span(), message));
        }
        let mut earlier = others.iter().chain(&rules[..at]);
        let found = objection(rule).or_else(|| earlier.find_map(|it| contradiction(it, rule)));
        if let Some((key, message)) = found {
            let span = keys.get(key).map_or(written.span(), Spanned::span);
            // A list may span lines, and the message quotes the entry that is meant.
            let entry = message.split('`').nth(1).and_then(|it| text[span.clone()].find(it));
            return Err(Fault::at(text, span.start + entry.unwrap_or(0)..span.end, message));
        }
    }
    Ok(())
}

fn is_word(name: &str) -> bool {
    !name.is_empty() && name.chars().all(|it| it.is_ascii_alphanumeric() || "-_".contains(it))
}

fn takes(kind: Kind, key: &str) -> bool {
    let own: &[&str] = match kind {
        Kind::Environment => &["keys", "noun", "plural"],
        Kind::LiveOnly => &["keys", "noun", "plural", "first"],
        Kind::Derived => &["from", "per", "compute", "rebuild"],
        Kind::Volatile | Kind::Secret => &["keys"],
        Kind::Personal => &["keys", "addresses"],
        Kind::Bookkeeping | Kind::Stamp | Kind::Counter | Kind::Set => &[],
        Kind::NaturalKey => &["by", "unite"],
        Kind::Reference => &["keys", "to", "weak", "in_name"],
        Kind::Ownership => &["to", "in_name"],
        Kind::Migration => &["keys", "governs", "upgrade", "release"],
        Kind::Encoding => return ["kind", "name", "opens", "closes"].contains(&key),
        Kind::Warning => &["keys", "message"],
        Kind::Label => &["noun", "title"],
    };
    ["kind", "name", "data", "where"].contains(&key) || own.contains(&key)
}

/// Whether the rule can be about data of this sort.
fn suits(rule: &Rule, sort: Sort) -> bool {
    match (rule.kind, sort) {
        _ if !rule.keys.is_empty() || rule.addresses => sort.is_cell(),
        _ if rule.in_name => sort.is_named_value(),
        (kind, Sort::Event) => kind == Kind::Bookkeeping,
        (kind, Sort::File) => {
            use Kind::{Derived, Environment, Personal, Secret, Volatile};
            matches!(kind, Environment | Volatile | Derived | Personal | Secret)
        }
        (Kind::Stamp | Kind::Counter | Kind::Set | Kind::Reference | Kind::Ownership, _) => {
            sort.is_cell()
        }
        (Kind::Derived, _) if !rule.from.is_empty() && rule.rebuild.is_none() => {
            sort.is_named_value() || sort == Sort::Table
        }
        (Kind::Derived, _) if rule.from.is_empty() && rule.compute.is_none() => {
            matches!(sort, Sort::Option | Sort::Column)
        }
        (Kind::Warning, _) => sort.is_cell(),
        (Kind::Migration, _) => matches!(sort, Sort::Option | Sort::Table),
        (Kind::Label, _) => matches!(sort, Sort::Table | Sort::PostType | Sort::Taxonomy),
        (Kind::NaturalKey, _) if rule.by.is_empty() => sort.is_cell(),
        _ => true,
    }
}

fn malformed(selector: &Selector) -> Option<String> {
    let (name, (first, second)) = (&selector.name, selector.halves());
    let leaves = |part| matches!(part, "" | "." | "..");
    let fault = match selector.sort {
        _ if name.is_empty() => "names nothing",
        Sort::Column if first.is_empty() || second.is_empty() => "must be `column:TABLE.COLUMN`",
        Sort::Assignment if second.is_empty() => "must be `assignment:TAXONOMY.SLUG`",
        Sort::File if name.split('/').any(leaves) || name.contains(['\\', '\0']) => {
            "is not a path inside a branch's folder"
        }
        _ => return None,
    };
    Some(format!("`{selector}` {fault}"))
}

/// Whether the path is one of [`SHARED`], or has one in it. There, `#` is any number.
fn is_shared(path: &str) -> bool {
    let is_number = |name: &str| name.bytes().all(|it| it.is_ascii_digit() || it == b'*');
    let fits = |(own, shared): (&str, &str)| match shared {
        "#" => is_number(own),
        _ => Patterns::matches(own, shared.as_bytes()),
    };
    SHARED.iter().any(|shared| {
        let (own, shared) = (path.split('/'), shared.split('/'));
        own.clone().count() <= shared.clone().count() && own.zip(shared).all(fits)
    })
}

fn objection(rule: &Rule) -> Option<Objection> {
    for (key, list) in [("data", &rule.data), ("from", &rule.from), ("governs", &rule.governs)] {
        if let Some(message) = list.iter().find_map(malformed) {
            return Some((key, message));
        }
    }
    if let Some(selector) = rule.data.iter().find(|it| !suits(rule, it.sort)) {
        return Some((
            "data",
            format!("`{selector}` cannot be the data of this {} rule", rule.kind),
        ));
    }
    if let Some(path) =
        rule.named(Sort::File).find(|it| rule.kind == Kind::Derived && is_shared(it))
    {
        let message = format!(
            "`file:{path}` has files that nothing makes again, and a derived folder is emptied; \
             name the plugin's own folder, such as wp-content/uploads/PLUGIN/cache"
        );
        return Some(("data", message));
    }
    if let Some(selector) = rule.from.iter().find(|it| matches!(it.sort, Sort::File | Sort::Event))
    {
        return Some(("from", format!("`{selector}` is no data that `from` can watch")));
    }
    let is_function = |name: &str| name.split([':', '\\']).all(|it| it.is_empty() || is_word(it));
    let (key, message) = match rule.kind {
        _ if !rule.name.is_empty() && !is_word(&rule.name) => {
            ("name", "a name has only letters, digits, `-` and `_`")
        }
        Kind::Encoding if rule.opens.iter().chain(&rule.closes).any(String::is_empty) => {
            ("kind", "`opens` and `closes` take no empty text")
        }
        Kind::Encoding if rule.opens.len() + rule.closes.len() > 0 => return None,
        Kind::Encoding => ("kind", "this rule needs `opens` or `closes`"),
        _ if rule.data.is_empty() => ("kind", "this rule needs `data`"),
        Kind::Reference | Kind::Ownership if rule.to.is_empty() => ("kind", "this rule needs `to`"),
        Kind::Warning if rule.message.is_empty() => ("kind", "this rule needs `message`"),
        _ if rule.addresses && !rule.keys.is_empty() => ("keys", "`addresses` takes no `keys`"),
        Kind::Label if rule.noun.is_none() => ("kind", "this rule needs `noun`"),
        Kind::Derived if rule.from.is_empty() && (rule.per.is_some() || rule.rebuild.is_some()) => {
            ("kind", "this rule needs `from`")
        }
        _ if !rule.rebuild.as_deref().is_none_or(is_function) => {
            ("rebuild", "`rebuild` is the name of a PHP function, or `Class::method`")
        }
        kind if (kind.decides() || kind == Kind::Warning)
            && rule.keys.iter().any(|path| path.has_any_depth()) =>
        {
            ("keys", "a rule of this kind takes no `**`")
        }
        _ => return None,
    };
    Some((key, message.into()))
}

fn contradiction(earlier: &Rule, rule: &Rule) -> Option<Objection> {
    let is_same = |a: &Selector, b: &Selector| {
        let is_meta = |it: &Selector| it.sort.is_named_value() && it.sort != Sort::Option;
        let overlap = is_meta(a) && b.sort == Sort::Meta || is_meta(b) && a.sort == Sort::Meta;
        (a.sort == b.sort || overlap) && a.name.eq_ignore_ascii_case(&b.name)
    };
    let shared = rule.data.iter().find(|own| earlier.data.iter().any(|it| is_same(own, it)))?;
    let shares_keys =
        rule.keys == earlier.keys || rule.keys.iter().any(|it| earlier.keys.contains(it));
    let other = match () {
        () if !shares_keys || rule.conditions != earlier.conditions => return None,
        () if rule.kind.decides() && earlier.kind.decides() && rule.kind != earlier.kind => {
            format!("cannot be {} here and {} in another rule", rule.kind, earlier.kind)
        }
        () if [&rule.to, &earlier.to].iter().all(|to| !to.is_empty())
            && rule.in_name == earlier.in_name
            && !rule.to.eq_ignore_ascii_case(&earlier.to) =>
        {
            format!("cannot refer to {} here and to {} in another rule", rule.to, earlier.to)
        }
        () => return None,
    };
    Some(("data", format!("`{shared}` {other}")))
}
