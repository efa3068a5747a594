//! Takes each step in the model and in a project, and compares the two.

use super::model::{MAIN, Model, Outcome, Values};
use super::steps::{self, BRANCHES, Branch, Step, Winner};

pub trait Player: Default {
    const IS_BINARY: bool;

    fn can_take(&self, _: Step) -> bool {
        true
    }

    /// Only steps that apply are given.
    fn take(&mut self, step: Step, exists: &dyn Fn(Branch) -> bool) -> Result<Outcome, String>;

    fn values(&mut self, branch: Branch) -> Result<Values, String>;
}

pub fn play<P: Player>(steps: &[Step]) -> Result<(), String> {
    let (mut model, mut player) = (Model::new(), P::default());
    // Each round takes all work to main, and all of main's to the others.
    let others = 1..BRANCHES.len();
    let round = others.clone().map(|it| (it, MAIN)).chain(others.map(|it| (MAIN, it)));
    let closing = round.clone().chain(round).map(|(source, target)| Step::Merge {
        label: 0,
        source,
        target,
        only: None,
        winner: Winner::Source,
    });
    for (at, step) in steps.iter().copied().chain(closing).enumerate() {
        let before = model.branches();
        let is_settled = before.values().all(|values| *values == before[&MAIN]);
        if at >= steps.len() && is_settled {
            break;
        }
        if !player.can_take(step) {
            continue;
        }
        let fault = |fault| format!("step {at}, {step:?}: {fault}");
        let Some(mut expected) = model.take(step, false).map_err(fault)? else { continue };
        let found = player.take(step, &|branch| before.contains_key(&branch)).map_err(fault)?;
        // The model has no names, so it cannot foresee a merge that only hands on a renaming.
        if P::IS_BINARY && found.is_recorded && !expected.is_recorded {
            expected = model.take(step, true).map_err(fault)?.unwrap_or_default();
        }
        if found != expected {
            return Err(fault(format!("{found:?}, and not {expected:?}")));
        }
        for (branch, expected) in model.branches() {
            let found = player.values(branch).map_err(fault)?;
            if found != expected {
                return Err(fault(format!(
                    "{} has {found:?}, and not {expected:?}",
                    BRANCHES[branch]
                )));
            }
        }
    }
    let after = model.branches();
    match after.values().all(|values| *values == after[&MAIN]) {
        true => Ok(()),
        false => Err(format!("rule 6: the branches stay apart: {after:?}")),
    }
}

/// `HISTORY_SEED` is the first seed, and `HISTORY_RUNS` replaces `usual`.
pub fn campaign<P: Player>(usual: u64, length: u32) {
    let setting = |name| std::env::var(name).ok().map(|text| text.parse::<u64>().expect(name));
    let (first, runs) =
        (setting("HISTORY_SEED").unwrap_or(0), setting("HISTORY_RUNS").unwrap_or(usual));
    let mut failed = Vec::new();
    for seed in first..first + runs {
        let steps = steps::history(seed, length);
        if let Err(fault) = play::<P>(&steps) {
            let is_shrunk = (failed.len() as u64) < setting("HISTORY_SHRINK").unwrap_or(3);
            println!(
                "seed {seed}:\n{}",
                if is_shrunk { steps::shrink(steps, play::<P>) } else { fault }
            );
            failed.push(seed);
        }
    }
    assert!(failed.is_empty(), "{} of {runs} histories failed", failed.len());
}
