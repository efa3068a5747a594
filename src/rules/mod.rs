//! The language in which a pack, or a project's config, says what a program's data is.
//!
//! This module reads and checks rules. `wordpress` finds the rows that they name, and `merge`
//! acts on what it is told of them. `docs/packs.md` is the manual.

mod check;
mod keys;
mod pack;
mod pattern;
mod rule;
mod selector;
mod shorthand;

use std::borrow::Cow;
use std::sync::LazyLock;

pub use check::check_rules;
pub use keys::KeyPath;
pub use pack::{Fault, Origin, Pack};
pub use pattern::Patterns;
pub use rule::{Computation, Kind, Rule};
pub use selector::{Selector, Sort};
use serde::{Deserialize, Serialize};
pub use shorthand::{Environment, Shorthand};

/// The pack that is WordPress itself.
const CORE: &str = "wordpress";

macro_rules! packs {
    ($($name:literal)*) => { &[$(include_str!(concat!("packs/", $name, ".toml"))),*] };
}

/// The core comes last, since the first of two references to one cell counts.
const BUILT_IN: &[&str] = packs!(
    "acf" "action-scheduler" "caches" "contact-form-7" "elementor" "flamingo" "fluent-forms" "jetpack"
    "paypal" "polylang" "rank-math" "redirection" "stripe" "woocommerce" "wordfence" "wpbakery"
    "wpforms" "yoast" "wordpress"
);

fn built_in() -> &'static [Pack] {
    static PACKS: LazyLock<Vec<Pack>> = LazyLock::new(|| {
        let read = |text: &&str| {
            let pack = Pack::read(text).expect("a test checks each pack that is built in");
            let origin = if pack.name == CORE { Origin::Core } else { Origin::Plugin };
            Pack { origin, ..pack }
        };
        BUILT_IN.iter().map(read).collect()
    });
    &PACKS
}

/// What a project has chosen. The packs that are built in are part of the program.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
pub struct Choices {
    /// Its config's rules, and the packs that it adds. Each replaces a built-in one of its name.
    pub own: Vec<Pack>,
    /// Each is `PACK` or `PACK.RULE`.
    pub off: Vec<String>,
}

impl Choices {
    fn packs(&self) -> impl Iterator<Item = Cow<'static, Pack>> {
        let others = built_in().iter().filter(|it| self.own.iter().all(|own| own.name != it.name));
        self.own.iter().cloned().map(Cow::Owned).chain(others.map(Cow::Borrowed))
    }

    /// An entry of `off` that names no rule.
    pub fn unknown(&self) -> Option<&String> {
        let is_in = |entry, pack: &Pack| pack.rules.iter().any(|rule| names(entry, pack, rule));
        self.off.iter().find(|entry| !self.packs().any(|pack| is_in(entry, &pack)))
    }
}

fn names(entry: &str, pack: &Pack, rule: &Rule) -> bool {
    match entry.split_once('.') {
        Some((first, second)) => first == pack.name && second == rule.name,
        None => entry == pack.name,
    }
}

/// All the rules that a project's choices come to.
#[derive(Clone, Debug)]
pub struct Rulebook {
    packs: Vec<Cow<'static, Pack>>,
}

impl Rulebook {
    pub fn new(choices: &Choices) -> Self {
        let mut packs =
            Vec::from_iter(choices.packs().filter(|it| !choices.off.contains(&it.name)));
        for pack in &mut packs {
            let is_on = |rule: &&Rule| !choices.off.iter().any(|entry| names(entry, pack, rule));
            if !pack.rules.iter().all(|rule| is_on(&rule)) {
                pack.to_mut().rules = pack.rules.iter().filter(is_on).cloned().collect();
            }
        }
        Self { packs }
    }

    /// Whether or not a site has their data.
    pub fn packs(&self) -> impl Iterator<Item = &Pack> {
        self.packs.iter().map(|pack| &**pack)
    }

    /// The one at this position among [`Self::packs`].
    pub fn pack(&self, at: usize) -> &Pack {
        &self.packs[at]
    }

    /// The paths that no merge carries. They do not depend on the database, since a snapshot's
    /// files are read without it.
    pub fn untracked_files(&self) -> impl Iterator<Item = &str> {
        let rules = self.packs().flat_map(|pack| &pack.rules);
        let untracked = |rule: &&Rule| !matches!(rule.kind, Kind::Personal | Kind::Secret);
        rules.filter(untracked).flat_map(|rule| rule.named(Sort::File))
    }
}

#[cfg(test)]
mod tests {
    use super::{BUILT_IN, Pack};

    #[test]
    fn the_built_in_packs_are_valid_and_survive_a_journal() {
        for text in BUILT_IN {
            let pack = Pack::parse(text).unwrap_or_else(|fault| panic!("{text:.30}: {fault}"));
            let read: Pack = serde_json::from_slice(&serde_json::to_vec(&pack).unwrap()).unwrap();
            assert_eq!(format!("{read:?}"), format!("{pack:?}"));
        }
    }
}
