//! A kill, a full disk or an I/O error at each call that changes the disk, injected by strace.

use std::collections::BTreeMap;

use crate::campaign::{Tally, after, setting, share};
use crate::fault::{Fault, trace_path};
use crate::oracle::{ensure, judge};
use crate::scene::{Scene, scenes};
use crate::support::{Answer, Project};

pub const SYNCS: &str = "fsync,fdatasync,syncfs";
/// With `?`, strace lets an architecture lack the call.
const CHANGES: &str = "write,pwrite64,writev,copy_file_range,ftruncate,?rename,?renameat,renameat2,\
    ?link,linkat,?symlink,symlinkat,?unlink,unlinkat,?mkdir,mkdirat,?rmdir";

#[derive(Clone)]
pub struct Call {
    /// Whether a thread other than the first made it.
    in_worker: bool,
    pub name: String,
    /// The first path that it names.
    path: String,
    /// How many calls of each name its thread has made before.
    earlier: BTreeMap<String, usize>,
    was_injected: bool,
}

/// Runs under strace, which follows only the first thread unless `workers` is set.
pub fn trace(
    project: &Project,
    command: &str,
    workers: bool,
    injections: &[String],
) -> (Answer, Vec<Call>) {
    let mut options = vec![format!("--trace={CHANGES},{SYNCS},execve")];
    // Validators and drivers are not under test.
    options
        .extend(workers.then(|| ["-f".into(), "--detach-on=execve".into()]).into_iter().flatten());
    options.extend(injections.iter().map(|injection| format!("--inject={injection}")));
    let answer = Fault::Strace(options).run(project, command);
    let log = std::fs::read_to_string(trace_path(project)).expect(&answer.stderr);
    std::fs::remove_file(trace_path(project)).unwrap();

    let (mut calls, mut first) = (Vec::new(), None);
    let mut counts = BTreeMap::<&str, BTreeMap<String, usize>>::new();
    for line in log.lines() {
        let (thread, line) = if workers { line.split_once(' ').unwrap() } else { ("", line) };
        let in_worker = *first.get_or_insert(thread) != thread;
        let Some((name, rest)) = line.trim_start().split_once('(') else { continue };
        if name == "execve" || !name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_') {
            continue;
        }
        let path = rest.split(['<', '>', '"']).nth(1).unwrap_or_default().into();
        let earlier = counts.entry(thread).or_default();
        let was_injected = line.contains("(INJECTED)");
        calls.push(Call {
            in_worker,
            name: name.into(),
            path,
            earlier: earlier.clone(),
            was_injected,
        });
        *earlier.entry(name.into()).or_default() += 1;
    }
    (answer, calls)
}

/// The calls of an undisturbed run.
pub fn calls(scene: &Scene, project: &Project) -> Vec<Call> {
    let (answer, mut calls) = trace(project, scene.command, true, &[]);
    assert_eq!(answer.code, 0, "{}: {answer:#?}", scene.name);
    calls.retain(|call| !call.path.contains(":["));
    calls
}

impl Call {
    pub fn is_sync(&self) -> bool {
        SYNCS.split(',').any(|name| name == self.name)
    }

    fn next(&self, name: &str) -> usize {
        self.earlier.get(name.trim_start_matches('?')).unwrap_or(&0) + 1
    }

    pub fn label(&self) -> String {
        let name = self.path.rsplit('/').next().unwrap();
        format!("{} of {name}, number {}", self.name, self.next(&self.name))
    }

    /// Runs the scene with `effect` at this call, and if it `lasts`, at every later one.
    pub fn disturb(
        &self,
        scene: &Scene,
        project: &Project,
        effect: &str,
        lasts: bool,
    ) -> (Answer, Vec<Call>) {
        let from = |name: &str, more| format!("{name}:{effect}:when={}{more}", self.next(name));
        // Deleting works on a full disk.
        let frees = |name: &str| {
            effect.contains("ENOSPC") && (name.contains("unlink") || name.contains("rmdir"))
        };
        let injections: Vec<_> = if lasts {
            let names = CHANGES.split(',').chain(SYNCS.split(','));
            names.filter(|name| !frees(name)).map(|name| from(name, "+")).collect()
        } else {
            vec![from(&self.name, "")]
        };
        let (mut answer, calls) = trace(project, scene.command, self.in_worker, &injections);
        // strace counts in each thread, and so may also fail the write that wakes the server's event
        // loop. No disk can do that. The runtime panics, which is judged as a death like any other.
        let is_wake = |call: &Call| call.was_injected && call.path.ends_with("[eventfd]");
        if answer.code == 101 && calls.iter().any(is_wake) {
            answer.code = 137;
        }
        (answer, calls)
    }
}

/// SQLite goes on after a failed sync of a journal's folder, or in a checkpoint, which leaves the
/// synced log in place.
fn sqlite_may_ignore(calls: &[Call], at: usize) -> bool {
    let (path, previous) = (&calls[at].path, &calls[at.saturating_sub(1)]);
    if path.ends_with("-wal") {
        previous.path != *path || previous.is_sync()
    } else if path.ends_with(".sqlite") {
        calls[..at].iter().any(|call| call.path == format!("{path}-wal"))
    } else {
        previous.path.strip_prefix(path).is_some_and(|name| name.contains(".sqlite-"))
    }
}

#[test]
#[ignore = "needs strace"]
fn a_fault_at_any_call_is_survived() {
    let (scenes, mut runs) = (scenes(), Vec::new());
    let errors = ["error=ENOSPC", "error=EIO"].map(|effect| [(effect, false), (effect, true)]);
    let effects = [&[("signal=KILL", false)], errors.as_flattened()].concat();
    for scene in &scenes {
        let calls = calls(scene, &scene.copy());
        for (at, call) in calls.iter().enumerate() {
            // A share is better spent elsewhere than in the middle of many writes to one file.
            let is_alike = |other: &Call| (&other.name, &other.path) == (&call.name, &call.path);
            let is_inner =
                at > 0 && calls.get(at - 1..at + 2).is_some_and(|three| three.iter().all(is_alike));
            if is_inner && setting("FAULTS_RUNS") != Some(u64::MAX) {
                continue;
            }
            if std::env::var("FAULTS_CALL").is_ok_and(|only| !call.label().contains(&only)) {
                continue;
            }
            runs.extend(effects.iter().map(|effect| (scene, call.clone(), *effect)));
        }
    }
    let mut tally = Tally::of("system calls");
    for (choice, (scene, call, (effect, lasts))) in share(runs, 200).into_iter().enumerate() {
        let when = if lasts { "from" } else { "at" };
        tally.add(&format!("{} {effect} {when} {}", scene.name, call.label()), || {
            let project = scene.copy();
            let (answer, calls) = call.disturb(scene, &project, effect, lasts);
            let injected = calls.iter().position(|call| call.was_injected);
            if let Some(at) = injected.filter(|at| calls[*at].is_sync()) {
                ensure!(
                    answer.code != 0
                        // A lasting fault also keeps the warning from being printed.
                        || lasts
                        || answer.stdout.contains(r#""warnings":[""#)
                        || answer.stdout.contains("warning: ")
                        || answer.stderr.contains("WARN")
                        || sqlite_may_ignore(&calls, at),
                    "the failed sync of {} is reported as success",
                    calls[at].path
                );
            }
            judge(scene, &project, &answer, choice).map_err(after(&answer))?;
            Ok(injected.is_some() || answer.code == 137)
        });
    }
    tally.conclude();
}
