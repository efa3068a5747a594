//! Every pass of every named failpoint, with every action.

use std::collections::BTreeSet;

use crate::campaign::{Tally, after, share};
use crate::fault::Fault;
use crate::oracle::{ensure, judge};
use crate::scene::{Scene, scenes};

/// Each pass that an undisturbed run makes, as `NAME@N`.
pub fn passes(scene: &Scene) -> Vec<String> {
    let log = Fault::Verbose.run(&scene.copy(), scene.command).stderr;
    let names: Vec<_> =
        log.lines().filter_map(|line| Some(line.split_once("passing the failpoint ")?.1)).collect();
    let nth = |at: usize| names[..=at].iter().filter(|name| **name == names[at]).count();
    (0..names.len()).map(|at| format!("{}@{}", names[at], nth(at))).collect()
}

#[test]
fn each_is_reached_and_survived() {
    let (scenes, mut runs) = (scenes(), Vec::new());
    let mut unreached: BTreeSet<_> = forkpress::durable::failpoint::names().collect();
    for scene in &scenes {
        for pass in passes(scene) {
            unreached.remove(pass.split_once('@').unwrap().0);
            runs.extend(
                ["error", "exit", "kill", "term"].map(|action| (scene, pass.clone(), action)),
            );
        }
    }
    let is_narrowed = std::env::var_os("FAULTS_ONLY").is_some();
    assert!(unreached.is_empty() || is_narrowed, "no operation reaches {unreached:?}");

    let mut tally = Tally::of("failpoints");
    for (choice, (scene, pass, action)) in share(runs, 30).into_iter().enumerate() {
        tally.add(&format!("{} {action} at {pass}", scene.name), || {
            let project = scene.copy();
            let answer = Fault::Failpoint(pass, action).run(&project, scene.command);
            let has_fired = match action {
                "error" => answer.code != 0 || answer.stdout.contains("failpoint"),
                "exit" => answer.code == 86,
                "kill" => answer.code == 137,
                _ => true,
            };
            ensure!(has_fired, "it did not fire: {}", answer.stdout);
            judge(scene, &project, &answer, choice).map(|()| true).map_err(after(&answer))
        });
    }
    tally.conclude();
}
