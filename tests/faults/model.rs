//! Seeded random histories, against a model in which a branch is the set of edits that it has.
//!
//! Only a branch that has a key's latest edit edits it again. So no merge may conflict, and each
//! must give the union of the two sets, whatever way the edits came.

use std::collections::{BTreeMap, BTreeSet};

use fastrand::Rng;

use crate::campaign::{Tally, setting, share};
use crate::fault::Fault;
use crate::operations::{AUTO, BACK, FINISH};
use crate::oracle::{Verdict, ensure, is_sound};
use crate::support::{Project, files};

const STEPS: usize = 40;
const CRASHES: [&str; 8] = [
    "before-journal-write",
    "before-target-db-commit",
    "after-target-db-commit",
    "after-file-op",
    "before-metadata-commit",
    "after-metadata-commit",
    "before-git-ref-update",
    "before-cleanup",
];

/// An even key is a row, and an odd one a file. An edit's number is the value that it writes.
struct Edit {
    key: usize,
    deletes: bool,
}

type Edits = BTreeSet<usize>;

struct History {
    project: Project,
    random: Rng,
    edits: Vec<Edit>,
    branches: BTreeMap<String, Edits>,
    log: Vec<String>,
}

impl History {
    fn values(&self, edits: &Edits) -> BTreeMap<usize, usize> {
        let mut values: BTreeMap<_, _> =
            edits.iter().map(|at| (self.edits[*at].key, *at)).collect();
        values.retain(|_, at| !self.edits[*at].deletes);
        values
    }

    fn found(&self, branch: &str) -> BTreeMap<usize, usize> {
        let mut pairs = self.project.select(branch, "SELECT key, value FROM facts");
        let files = files(&self.project.path(branch).join("facts")).into_iter();
        let files = files.filter(|(name, _)| name.extension().is_none());
        pairs.extend(files.map(|(name, text)| format!("{}|{}", name.display(), &text[4..])));
        let parse = |(key, value): (&str, &str)| (key.parse().unwrap(), value.parse().unwrap());
        pairs.iter().map(|pair| parse(pair.split_once('|').unwrap())).collect()
    }

    fn any_branch(&mut self, except: &[&str]) -> Option<String> {
        let names = self.branches.keys().filter(|name| !except.contains(&name.as_str()));
        self.random.choice(names.cloned().collect::<Vec<_>>())
    }

    fn edit(&mut self, branch: &str, may_overlap: bool) -> usize {
        let mut keys = self.values(&self.branches[branch]);
        keys.retain(|key, at| self.edits[*at + 1..].iter().all(|later| later.key != *key));
        let old =
            self.random.choice(keys.into_keys()).filter(|_| may_overlap && self.random.bool());
        let at = self.edits.len();
        let (key, deletes) = (old.unwrap_or(at), old.is_some() && self.random.u8(..3) == 0);
        let path = format!("{branch}/facts/{key}");
        match (key % 2, deletes) {
            (0, true) => self.project.sql(branch, &format!("DELETE FROM facts WHERE key = {key}")),
            (0, false) => self.project.sql(
                branch,
                &format!("INSERT INTO facts (key, value) VALUES ({key}, {at}) ON CONFLICT DO UPDATE SET value = {at}"),
            ),
            (_, true) => std::fs::remove_file(self.project.path(&path)).unwrap(),
            (_, false) => self.project.write(&path, at.to_string()),
        }
        self.log.push(format!("{branch}[{key}] = {:?}", (!deletes).then_some(at)));
        self.edits.push(Edit { key, deletes });
        self.branches.get_mut(branch).unwrap().insert(at);
        at
    }

    fn run(&mut self, command: &str, fault: &Fault) -> Verdict<Option<serde_json::Value>> {
        self.log.push(command.into());
        let answer = fault.run(&self.project, command);
        ensure!(matches!(answer.code, 0 | 137), "exit {}: {}", answer.code, answer.stdout);
        Ok((answer.code == 0).then(|| answer.data(0)))
    }

    /// Runs a command that should give `target` these edits, and kills it one time in three.
    /// Says whether it was undisturbed, and made a run.
    fn change(&mut self, command: &str, target: &str, mut edits: Edits) -> Verdict<bool> {
        let at = CRASHES[self.random.usize(..CRASHES.len())];
        let fault = if self.random.u8(..3) == 0 {
            Fault::Failpoint(at.into(), "kill")
        } else {
            Fault::None
        };
        let data = self.run(command, &fault)?;
        let mut has_completed = data.is_some() || at != CRASHES[0];
        if data.is_none() {
            self.log.push(format!("killed {at}"));
            edits.insert(self.edit(target, false));
            let recovery = [AUTO, BACK, FINISH][self.random.usize(..3)];
            let settled = self.run(recovery, &Fault::None)?.unwrap()["settled"].take();
            has_completed &= settled[0]["status"] != "rolled_back";
        }
        if has_completed {
            self.branches.insert(target.into(), edits);
        }
        Ok(data.is_some_and(|data| !data["run"].is_null()))
    }

    fn step(&mut self) -> Verdict {
        let target = self.any_branch(&[]).unwrap();
        let source = self.any_branch(&[&target]).unwrap();
        let (own, theirs) = (self.branches[&target].clone(), self.branches[&source].clone());
        let merge = |source: &str| format!("merge {source} --into {target}");
        match self.random.u8(..20) {
            0..7 => (0..2).for_each(|_| _ = self.edit(&target, true)),
            7..14 => {
                if self.change(&merge(&source), &target, &own | &theirs)?
                    && self.random.u8(..4) == 0
                {
                    self.change("branch undo", &target, own)?;
                }
            }
            14 => {
                _ = self.change(
                    &format!("branch reset {target} --from {source} --force"),
                    &target,
                    theirs,
                )?
            }
            15 | 16 if self.branches.len() < 4 => {
                let name = format!("b{}", self.log.len());
                self.run(&format!("branch create {name} --from {source}"), &Fault::None)?;
                self.branches.insert(name, theirs);
            }
            15 if target != "main" => {
                self.run(&format!("branch delete {target} --force"), &Fault::None)?;
                self.branches.remove(&target);
            }
            17 => {
                let pass = format!("after-prune@{}", self.random.u8(1..20));
                self.run("gc", &Fault::Failpoint(pass, "kill"))?;
            }
            _ => {
                let other = self.any_branch(&[&target, &source]).unwrap_or(source.clone());
                let commands = [merge(&source), merge(&other), "gc".into()];
                self.log.push(format!("at once: {commands:?}"));
                let answers = std::thread::scope(|scope| {
                    let threads = commands
                        .each_ref()
                        .map(|command| scope.spawn(|| self.project.run(command)));
                    threads.map(|thread| thread.join().unwrap())
                });
                ensure!(answers.iter().all(|answer| answer.code == 0), "{answers:?}");
                self.branches.insert(target, &(&own | &theirs) | &self.branches[&other]);
            }
        }
        for (branch, edits) in &self.branches {
            let (found, expected) = (self.found(branch), self.values(edits));
            ensure!(found == expected, "{branch} has {found:?}, and not {expected:?}");
        }
        Ok(())
    }
}

fn play(seed: u64) -> Verdict {
    let site = Project::site(&format!(
        "PRAGMA journal_mode = {}; CREATE TABLE facts (id INTEGER PRIMARY KEY AUTOINCREMENT, key UNIQUE, value)",
        ["wal", "delete"][usize::from(seed % 2 == 1)]
    ));
    site.write("main/facts/index.php", "");
    let project = site.init_and_branch();
    project.configure("retention = '0s'");
    let branches = ["main", "work"].map(|name| (name.into(), Edits::new())).into();
    let mut history = History {
        project,
        random: Rng::with_seed(seed),
        edits: Vec::new(),
        branches,
        log: Vec::new(),
    };
    (0..STEPS)
        .try_for_each(|_| history.step())
        .and_then(|()| is_sound(&history.project, false))
        .map_err(|violation| format!("{violation}, after: {}", history.log.join("; ")))
}

#[test]
fn random_histories_agree_with_the_model() {
    let mut tally = Tally::of("histories");
    let seeds = setting("FAULTS_HISTORY").map_or((0..300).collect(), |seed| vec![seed]);
    for seed in share(seeds, 3) {
        tally.add(&format!("FAULTS_HISTORY={seed}"), || play(seed).map(|()| true));
    }
    tally.conclude();
}
