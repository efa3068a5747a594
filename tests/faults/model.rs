//! Seeded random histories, against a model in which a branch is the set of edits that it has.
//!
//! Only a branch that has a key's latest edit edits it again. So nothing may conflict but IDs, and
//! each merge must give the union of the two sets, whatever way the edits came.
//!
//! Commands are killed and recovered, and run side by side. Late undos are in `tests/history`.

use std::collections::{BTreeMap, BTreeSet};

use fastrand::Rng;
use serde_json::Value;

use crate::campaign::{Tally, histories};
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
type Values = BTreeMap<usize, usize>;

struct History {
    project: Project,
    random: Rng,
    has_bands: bool,
    edits: Vec<Edit>,
    branches: BTreeMap<String, Edits>,
    log: Vec<String>,
}

impl History {
    fn values(&self, edits: &Edits) -> Values {
        let mut values: Values = edits.iter().map(|at| (self.edits[*at].key, *at)).collect();
        values.retain(|_, at| !self.edits[*at].deletes);
        values
    }

    fn found(&self, branch: &str) -> Verdict<Values> {
        let mut pairs = self.project.select(branch, "SELECT key, value FROM facts");
        let files = files(&self.project.path(branch).join("facts")).into_iter();
        let files = files.filter(|(name, _)| name.extension().is_none());
        pairs.extend(files.map(|(name, text)| format!("{}|{}", name.display(), &text[4..])));
        let parse = |(key, value): (&str, &str)| (key.parse().unwrap(), value.parse().unwrap());
        let found: Values = pairs.iter().map(|pair| parse(pair.split_once('|').unwrap())).collect();
        ensure!(found.len() == pairs.len(), "{branch} has a key twice: {pairs:?}");
        Ok(found)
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
        let key = old.unwrap_or(at);
        let deletes = old.is_some() && self.random.u8(..3) == 0;
        let path = format!("{branch}/facts/{key}");
        let sql = |sql: String| self.project.sql(branch, &sql);
        match (key % 2, old, deletes) {
            (0, None, _) => sql(format!("INSERT INTO facts VALUES (NULL, {key}, {at})")),
            (0, _, true) => sql(format!("DELETE FROM facts WHERE key = {key}")),
            (0, _, false) => sql(format!("UPDATE facts SET value = {at} WHERE key = {key}")),
            (.., true) => std::fs::remove_file(self.project.path(&path)).unwrap(),
            (.., false) => self.project.write(&path, at.to_string()),
        }
        self.log.push(format!("{branch}[{key}] = {:?}", (!deletes).then_some(at)));
        self.edits.push(Edit { key, deletes });
        self.branches.get_mut(branch).unwrap().insert(at);
        at
    }

    fn run(&mut self, command: &str, fault: &Fault) -> Verdict<Option<Value>> {
        self.log.push(command.into());
        let answer = fault.run(&self.project, command);
        ensure!(matches!(answer.code, 0 | 137), "exit {}: {}", answer.code, answer.stdout);
        Ok((answer.code == 0).then(|| answer.data(0)))
    }

    /// Runs a command that should give `target` these edits, and kills it one time in three.
    /// Says whether it completed, and its run if it was undisturbed.
    fn change(
        &mut self,
        command: &str,
        target: &str,
        mut edits: Edits,
    ) -> Verdict<(bool, Option<i64>)> {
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
            // Without bands, a new row could be in the way of the run's.
            if self.has_bands || self.edits.len() % 2 == 1 {
                edits.insert(self.edit(target, false));
            }
            let recovery = [AUTO, BACK, FINISH][self.random.usize(..3)];
            let settled = self.run(recovery, &Fault::None)?.unwrap()["settled"].take();
            has_completed &= settled[0]["status"] != "rolled_back";
        }
        if has_completed {
            self.branches.insert(target.into(), edits);
        }
        Ok((has_completed, data.and_then(|data| data["run"].as_i64())))
    }

    fn merge(&mut self, source: &str, target: &str) -> Verdict {
        let mut command = format!("merge {source} --into {target}");
        if !self.has_bands {
            let answer = self.project.run(&format!("{command} --dry-run"));
            ensure!(matches!(answer.code, 0 | 3), "{command}: {}", answer.stdout);
            let conflicts = answer.data(answer.code)["conflicts"].take();
            let is_collision = |it: &Value| it["type"] == "id-collision";
            ensure!(
                conflicts.as_array().unwrap().iter().all(is_collision),
                "{command}: {conflicts}"
            );
            command += " --on-conflict target";
        }
        let own = self.branches[target].clone();
        let (_, run) = self.change(&command, target, &own | &self.branches[source])?;
        if let Some(run) = run.filter(|_| self.random.u8(..4) == 0) {
            self.change(&format!("branch undo --run {run}"), target, own)?;
            self.check(target)?;
            // Left undone, the work would go from other branches too, which this model cannot say.
            self.run(&command, &Fault::None)?;
            self.branches.insert(target.into(), &self.branches[target] | &self.branches[source]);
        }
        Ok(())
    }

    fn merge_at_once(&mut self, source: &str, target: &str) -> Verdict {
        let other = self.any_branch(&[target, source]).unwrap_or(source.into());
        let flags = if self.has_bands { "" } else { "--on-conflict target" };
        let merge = |source: &str| format!("merge {source} --into {target} {flags}");
        let commands = [merge(source), merge(&other), "gc".into()];
        self.log.push(format!("at once: {commands:?}"));
        let answers = std::thread::scope(|scope| {
            let threads =
                commands.each_ref().map(|command| scope.spawn(|| self.project.run(command)));
            threads.map(|thread| thread.join().unwrap())
        });
        ensure!(answers.iter().all(|answer| answer.code == 0), "{answers:?}");
        let all = [source, &other, target].into_iter().flat_map(|name| self.branches[name].clone());
        self.branches.insert(target.into(), all.collect());
        Ok(())
    }

    fn step(&mut self) -> Verdict {
        let target = self.any_branch(&[]).unwrap();
        let source = self.any_branch(&[&target]).unwrap();
        let theirs = self.branches[&source].clone();
        match self.random.u8(..22) {
            0..7 => (0..2).for_each(|_| _ = self.edit(&target, true)),
            14 => {
                let reset = format!("branch reset {target} --from {source} --force");
                self.change(&reset, &target, theirs)?;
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
            18 | 19 => self.merge_at_once(&source, &target)?,
            _ => self.merge(&source, &target)?,
        }
        self.branches.keys().try_for_each(|branch| self.check(branch))
    }

    fn check(&self, branch: &str) -> Verdict {
        let (found, expected) = (self.found(branch)?, self.values(&self.branches[branch]));
        ensure!(found == expected, "{branch} has {found:?}, and not {expected:?}");
        Ok(())
    }
}

/// The seed's two lowest bits choose the journal mode and the kind of table.
fn play(seed: u64) -> Verdict {
    let [is_wal, has_bands] = [seed & 1 == 0, seed & 2 == 0];
    let site = Project::site(&format!(
        "PRAGMA journal_mode = {}; CREATE TABLE facts (id INTEGER PRIMARY KEY {}, key, value)",
        if is_wal { "wal" } else { "delete" },
        if has_bands { "AUTOINCREMENT" } else { "" },
    ));
    site.write("main/facts/index.php", "");
    let project = site.init_and_branch();
    project.ok("branch create third");
    project.configure("retention = '0s'");
    let mut history = History {
        project,
        random: Rng::with_seed(seed),
        has_bands,
        edits: Vec::new(),
        branches: ["main", "work", "third"].map(|name| (name.into(), Edits::new())).into(),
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
    for seed in histories() {
        tally.add(&format!("FAULTS_HISTORY={seed}"), || play(seed).map(|()| true));
    }
    tally.conclude();
}
