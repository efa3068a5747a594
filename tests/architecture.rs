//! Holds the order of modules that `docs/architecture.md` gives, and forbids circles of imports.
//!
//! A file and its own parts may use each other. Two parts of one module may not, even by way of
//! a name that their parent passes on.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;

type ModulePath = Vec<String>;

/// Any module may use these, and they use no other.
const BASICS: [&str; 5] = ["clock", "error", "git_program", "progress", "wording"];

/// The modules that still have circles among their parts. Take one off when it has none, and add none.
const TANGLED: [&str; 3] = ["ledger/", "operation/", "sqlite/"];

/// The modules in the first column of the table, from the top.
fn documented_order() -> Vec<String> {
    let page = include_str!("../docs/architecture.md");
    let section = page.split("\n## ").find(|section| section.starts_with("Modules")).unwrap();
    let cells = section.lines().filter_map(|line| line.strip_prefix("| `")?.split('|').next());
    let names = cells.flat_map(|cell| cell.split(['`', ',', ' '])).filter(|name| !name.is_empty());
    BASICS.into_iter().chain(names).map(String::from).collect()
}

/// The code of each module below `folder`, without comments and without what only tests compile.
fn read(folder: &Path, parent: &[String], modules: &mut BTreeMap<ModulePath, String>) {
    for entry in fs::read_dir(folder).unwrap() {
        let path = entry.unwrap().path();
        let name = path.file_stem().unwrap().to_str().unwrap();
        let module = if matches!(name, "mod" | "lib") {
            parent.into()
        } else {
            [parent, &[name.into()]].concat()
        };
        if path.is_dir() {
            read(&path, &module, modules);
        } else if path.extension().is_some_and(|it| it == "rs") && name != "main" {
            let text = fs::read_to_string(&path).unwrap();
            let lines = text.lines().filter(|line| !line.trim_start().starts_with("//"));
            let code = lines.collect::<Vec<_>>().join("\n");
            modules.insert(module, code.split("#[cfg(test)]\nmod tests {").next().unwrap().into());
        }
    }
}

/// Each path that `a::{b, c::d}` at the start of `text` stands for, and the text after it.
fn expand(text: &str) -> (Vec<ModulePath>, &str) {
    let text = text.trim_start();
    if let Some(mut rest) = text.strip_prefix('{') {
        let mut paths = Vec::new();
        loop {
            let (found, after) = expand(rest);
            paths.extend(found.into_iter().filter(|path| !path.is_empty()));
            let end = after.find([',', '}']).unwrap();
            rest = &after[end + 1..];
            if after[end..].starts_with('}') {
                return (paths, rest);
            }
        }
    }
    let end = text.find(|c: char| !c.is_alphanumeric() && c != '_').unwrap_or(text.len());
    let (word, rest) = text.split_at(end);
    let (tails, rest) = rest.strip_prefix("::").map_or((vec![Vec::new()], rest), expand);
    let head = Vec::from_iter((!word.is_empty()).then(|| word.to_owned()));
    (tails.into_iter().map(|tail| [head.clone(), tail].concat()).collect(), rest)
}

struct Crate(BTreeMap<ModulePath, String>);

impl Crate {
    fn new(mut modules: BTreeMap<ModulePath, String>) -> Self {
        let is_for_tests = |module: &ModulePath| {
            (0..module.len()).any(|at| {
                let declared = |how| format!("#[cfg(test)]\n{how}mod {};", module[at]);
                let parent = modules.get(&module[..at]);
                parent.is_some_and(|code| {
                    ["", "pub(crate) "].iter().any(|how| code.contains(&declared(how)))
                })
            })
        };
        let tests: Vec<_> = modules.keys().filter(|it| is_for_tests(it)).cloned().collect();
        modules.retain(|module, _| !tests.contains(module));
        Self(modules)
    }

    /// The module that defines what `from` calls `path`.
    fn resolve(&self, from: &[String], path: &[String]) -> ModulePath {
        let Some((word, rest)) = path.split_first() else { return from.into() };
        let child = [from, std::slice::from_ref(word)].concat();
        match word.as_str() {
            "crate" | "forkpress" => self.resolve(&[], rest),
            "super" => self.resolve(&from[..from.len().saturating_sub(1)], rest),
            _ if self.0.contains_key(&child) => self.resolve(&child, rest),
            _ => {
                let statements = self.0[from].lines().filter(|line| {
                    line.starts_with("use ") || line.starts_with("pub") && line.contains(" use ")
                });
                let starts = statements.map(|line| {
                    line.as_ptr() as usize - self.0[from].as_ptr() as usize
                        + line.find("use ").unwrap()
                        + 4
                });
                let mut imports = starts.flat_map(|at| expand(&self.0[from][at..]).0);
                let import =
                    imports.find(|it| it.len() > 1 && it.last() == Some(word) && it[0] != *word);
                import.map_or(from.into(), |import| self.resolve(from, &import))
            }
        }
    }

    /// For each pair of siblings of which the first uses the second, one file that does it.
    fn uses(&self) -> BTreeMap<(ModulePath, ModulePath), String> {
        let mut uses = BTreeMap::new();
        for (module, code) in &self.0 {
            let starts = ["crate::", "super::", "forkpress::"]
                .into_iter()
                .flat_map(|it| code.match_indices(it));
            let starts = starts.filter(|(at, _)| !code[..*at].ends_with("::"));
            for path in starts.flat_map(|(at, _)| expand(&code[at..]).0) {
                let used = self.resolve(module, &path);
                if let Some(at) = module.iter().zip(&used).position(|(a, b)| a != b) {
                    let how = format!("{} uses {}", module.join("/"), path.join("::"));
                    uses.insert((module[..=at].into(), used[..=at].into()), how);
                }
            }
        }
        uses
    }

    /// The uses that are part of a circle.
    fn circles(&self) -> Vec<String> {
        let uses = self.uses();
        let leads_back = |(from, to): &(ModulePath, ModulePath)| {
            let (mut seen, mut waiting) = (BTreeSet::new(), vec![to]);
            while let Some(module) = waiting.pop() {
                let next = uses.keys().filter(|it| it.0 == *module).map(|it| &it.1);
                waiting.extend(next.filter(|it| seen.insert(*it)));
            }
            seen.contains(from)
        };
        uses.iter().filter(|(pair, _)| leads_back(pair)).map(|(_, how)| how.clone()).collect()
    }
}

fn forkpress() -> Crate {
    let mut modules = BTreeMap::new();
    read(&Path::new(env!("CARGO_MANIFEST_DIR")).join("src"), &[], &mut modules);
    Crate::new(modules)
}

#[test]
fn each_module_uses_only_those_above_it() {
    let (code, order) = (forkpress(), documented_order());
    let rank = |module: &ModulePath| {
        let rank = order.iter().position(|name| *name == module[0]);
        rank.unwrap_or_else(|| panic!("docs/architecture.md lacks the module {}", module[0]))
    };
    code.0.keys().filter(|module| !module.is_empty()).for_each(|module| _ = rank(module));
    let upward = code.uses().into_iter().filter(|((from, to), _)| rank(from) < rank(to));
    assert_eq!(upward.map(|(_, how)| how).collect::<Vec<_>>(), [""; 0]);
}

#[test]
fn no_imports_go_in_a_circle() {
    let mut circles = forkpress().circles();
    for module in TANGLED {
        let before = circles.len();
        circles.retain(|circle| !circle.starts_with(module));
        assert!(circles.len() < before, "{module} has no circle left; take it off the list");
    }
    assert!(circles.is_empty(), "{circles:#?}");
}

#[test]
fn a_circle_is_found_through_a_name_that_the_parent_passes_on() {
    let code = |b: &str| {
        let files = [
            ("", "mod m;"),
            ("m", "pub use a::A;\nstruct M;"),
            ("m a", "use super::{b::B, M};"),
            ("m b", b),
        ];
        let module = |(path, code): (&str, &str)| {
            (path.split_whitespace().map(String::from).collect(), code.into())
        };
        Crate::new(files.map(module).into())
    };
    assert_eq!(
        code("use crate::m::{M, A};").circles(),
        ["m/a uses super::b::B", "m/b uses crate::m::A"]
    );
    assert_eq!(code("use crate::m::M;").circles(), [""; 0]);
}
