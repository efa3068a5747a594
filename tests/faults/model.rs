//! Seeded random histories, against a model in which a branch is the set of edits that it has.
//!
//! Only a branch that has a key's latest edit edits it again. So nothing may conflict but IDs, and
//! each merge must give the union of the two sets, whatever way the edits came.
//!
//! An undo that others have built on *shakes* the keys that it takes back. Their authors must keep
//! what they wrote, and hand it on. Anyone else may end up with either side's value, or a conflict.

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
    /// `None` once that branch has been reset or deleted.
    author: Option<String>,
}

type Edits = BTreeSet<usize>;
type Values = BTreeMap<usize, usize>;

/// A merge that can still be undone.
struct Merge {
    run: i64,
    target: String,
    /// The target around it.
    values: [Values; 2],
    brought: Edits,
}

struct History {
    project: Project,
    random: Rng,
    has_bands: bool,
    undoes_late: bool,
    edits: Vec<Edit>,
    branches: BTreeMap<String, Edits>,
    merges: Vec<Merge>,
    shaken: BTreeSet<usize>,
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

    /// The value of a key's latest edit, if `branch` made it.
    fn authored(&self, branch: &str, key: usize) -> Option<Option<usize>> {
        let (at, edit) = self.edits.iter().enumerate().rfind(|(_, edit)| edit.key == key)?;
        (edit.author.as_deref() == Some(branch)).then_some((!edit.deletes).then_some(at))
    }

    fn any_branch(&mut self, except: &[&str]) -> Option<String> {
        let names = self.branches.keys().filter(|name| !except.contains(&name.as_str()));
        self.random.choice(names.cloned().collect::<Vec<_>>())
    }

    fn edit(&mut self, branch: &str, may_overlap: bool) -> usize {
        let mut keys = self.values(&self.branches[branch]);
        keys.retain(|key, at| self.edits[*at + 1..].iter().all(|later| later.key != *key));
        keys.retain(|key, _| !self.shaken.contains(key) || self.authored(branch, *key).is_some());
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
        self.edits.push(Edit { key, deletes, author: Some(branch.into()) });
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

    /// The command, unless the merge has conflicts that the model allows.
    fn merge_command(&mut self, source: &str, target: &str) -> Verdict<Option<String>> {
        let command = format!("merge {source} --into {target}");
        if self.has_bands && self.shaken.is_empty() {
            return Ok(Some(command));
        }
        let answer = self.project.run(&format!("{command} --dry-run"));
        ensure!(matches!(answer.code, 0 | 3), "{command}: {}", answer.stdout);
        let conflicts = answer.data(answer.code)["conflicts"].take();
        let is_collision = |it: &Value| !self.has_bands && it["type"] == "id-collision";
        if conflicts.as_array().unwrap().iter().all(is_collision) {
            return Ok(Some(format!("{command} --on-conflict target")));
        }
        let (theirs, ours) = (self.found(source)?, self.found(target)?);
        let may_conflict = self.shaken.iter().any(|key| theirs.get(key) != ours.get(key));
        ensure!(may_conflict, "{command}: {conflicts}");
        Ok(None)
    }

    fn merge(&mut self, source: &str, target: &str) -> Verdict {
        let Some(command) = self.merge_command(source, target)? else { return Ok(()) };
        let (own, theirs) = (self.branches[target].clone(), self.branches[source].clone());
        let (before, offered) = (self.found(target)?, self.found(source)?);
        let (has_completed, run) = self.change(&command, target, &own | &theirs)?;
        let after = self.found(target)?;
        for &key in &self.shaken {
            let [before, offered, after] = [&before, &offered, &after].map(|it| it.get(&key));
            let is_right = match self.authored(source, key) {
                _ if !has_completed => after == before,
                Some(_) => after == offered,
                None => after == offered || after == before,
            };
            ensure!(is_right, "{target}[{key}] went from {before:?} to {after:?}, not {offered:?}");
        }
        let Some(run) = run else { return Ok(()) };
        if self.random.u8(..4) == 0
            && self.change(&format!("branch undo --run {run}"), target, own.clone())?.0
        {
            return Ok(());
        }
        let brought = &theirs - &own;
        self.merges.push(Merge { run, target: target.into(), values: [before, after], brought });
        Ok(())
    }

    fn undo_late(&mut self) -> Verdict {
        let at = self.random.usize(..self.merges.len());
        let Merge { run, target, values: [before, after], brought } = self.merges.remove(at);
        let keys: BTreeSet<_> = brought.iter().map(|at| self.edits[*at].key).collect();
        let (mut expected, mut overlaps) = (self.found(&target)?, false);
        let changed: BTreeSet<_> = before.keys().chain(after.keys()).collect();
        for key in changed.into_iter().filter(|key| before.get(key) != after.get(key)) {
            overlaps |= ![&before, &after].iter().any(|it| it.get(key) == expected.get(key));
            expected.remove(key);
            expected.extend(before.get(key).map(|value| (*key, *value)));
        }
        let command = format!("branch undo --run {run}");
        self.log.push(command.clone());
        let answer = self.project.run(&command);
        // To give a row its old ID back is to delete the new one, which may have been edited.
        if answer.code == 3 && (overlaps || !self.has_bands) {
            return Ok(());
        }
        ensure!(answer.code == 0 && !overlaps, "overlaps: {overlaps}; {}", answer.stdout);
        // To take back a merge is also to take back the deletion of what it brought.
        for &at in &self.branches[&target] {
            let edit = &mut self.edits[at];
            if edit.deletes && keys.contains(&edit.key) && !brought.contains(&at) {
                edit.author = None;
            }
        }
        self.shaken.extend(keys);
        let found = self.found(&target)?;
        ensure!(found == expected, "{target} has {found:?}, and not {expected:?}");
        Ok(())
    }

    fn forget(&mut self, branch: &str) {
        self.merges.retain(|merge| merge.target != branch);
        for edit in &mut self.edits {
            edit.author.take_if(|author| author == branch);
        }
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
                if self.change(&reset, &target, theirs)?.0 {
                    self.forget(&target);
                }
            }
            15 | 16 if self.branches.len() < 4 => {
                let name = format!("b{}", self.log.len());
                self.run(&format!("branch create {name} --from {source}"), &Fault::None)?;
                self.branches.insert(name, theirs);
            }
            15 if target != "main" => {
                self.run(&format!("branch delete {target} --force"), &Fault::None)?;
                self.branches.remove(&target);
                self.forget(&target);
            }
            17 => {
                let pass = format!("after-prune@{}", self.random.u8(1..20));
                self.run("gc", &Fault::Failpoint(pass, "kill"))?;
                self.merges.clear();
            }
            18.. if self.undoes_late && !self.merges.is_empty() => self.undo_late()?,
            18 | 19 if !self.undoes_late => self.merge_at_once(&source, &target)?,
            _ => self.merge(&source, &target)?,
        }
        self.branches.keys().try_for_each(|branch| self.check(branch))
    }

    fn check(&self, branch: &str) -> Verdict {
        let (found, mut expected) = (self.found(branch)?, self.values(&self.branches[branch]));
        for &key in &self.shaken {
            expected.remove(&key);
            let value = self.authored(branch, key).unwrap_or(found.get(&key).copied());
            expected.extend(value.map(|value| (key, value)));
        }
        ensure!(found == expected, "{branch} has {found:?}, and not {expected:?}");
        Ok(())
    }
}

/// The seed's three lowest bits choose the journal mode, the kind of table, and late undos.
fn play(seed: u64) -> Verdict {
    let [is_wal, has_bands, undoes_late] = [seed & 1 == 0, seed & 2 == 0, seed & 4 != 0];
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
        undoes_late,
        edits: Vec::new(),
        branches: ["main", "work", "third"].map(|name| (name.into(), Edits::new())).into(),
        merges: Vec::new(),
        shaken: BTreeSet::new(),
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
