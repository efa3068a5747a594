//! Random histories as lists of steps, and the search for the shortest one that still fails.

use fastrand::Rng;

pub const BRANCHES: [&str; 4] = ["main", "a", "b", "c"];

/// An index into [`BRANCHES`].
pub type Branch = usize;
/// A row, a post or a file. It is the same thing under any ID or name.
pub type Thing = u32;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Winner {
    Source,
    Target,
}

/// A step that does not apply, such as an edit of what the branch lacks, is passed over. So any
/// part of a history is a history too.
#[derive(Clone, Copy, Debug)]
pub enum Step {
    Add(Branch, Thing),
    /// With a value that no other step writes.
    Edit(Branch, Thing, u32),
    Delete(Branch, Thing),
    /// `only` ships one thing. `label` is how an undo names the run.
    Merge {
        label: u32,
        source: Branch,
        target: Branch,
        only: Option<Thing>,
        winner: Winner,
    },
    /// Of a merge, or of an undo.
    Undo {
        label: u32,
        run: u32,
        winner: Winner,
    },
    /// Creates the first branch from the second, or resets it if it exists.
    Fork(Branch, Branch),
    Drop(Branch),
    /// With `true`, no run can be undone afterwards.
    Gc(bool),
}

pub fn history(seed: u64, length: u32) -> Vec<Step> {
    let mut random = Rng::with_seed(seed);
    let (branches, most_things) = (random.usize(3..=4), random.usize(1..6));
    let (mut things, mut runs) = (Vec::new(), Vec::new());
    let mut steps: Vec<_> = (1..branches).map(|branch| Step::Fork(branch, 0)).collect();
    // The number of the first thing tells the binary's player what kind of things to make.
    let first = 1 + (seed % 4) as u32;
    for label in first..first + length {
        let target = random.usize(..branches);
        let source = (target + random.usize(1..branches)) % branches;
        let winner = if random.bool() { Winner::Source } else { Winner::Target };
        let thing = random.choice(&things).copied();
        steps.push(match (random.u8(..40), thing) {
            (_, None) | (0..5, _) if things.len() < most_things => {
                things.push(label);
                Step::Add(target, label)
            }
            (0..8, Some(thing)) => Step::Edit(target, thing, 1000 + label),
            (8..11, Some(thing)) => Step::Delete(target, thing),
            (11..19, _) if !runs.is_empty() => {
                let run = runs.remove(runs.len() - 1 - random.usize(..runs.len().min(6)));
                runs.push(label);
                Step::Undo { label, run, winner }
            }
            (19, _) => Step::Fork(target, source),
            (20, _) if random.bool() => Step::Drop(target),
            (21, _) => Step::Gc(random.u8(..3) == 0),
            (kind, thing) => {
                runs.push(label);
                Step::Merge {
                    label,
                    source,
                    target,
                    only: thing.filter(|_| (22..25).contains(&kind)),
                    winner,
                }
            }
        });
    }
    steps
}

/// Drops steps for as long as the history fails without them.
pub fn shrink(mut steps: Vec<Step>, play: impl Fn(&[Step]) -> Result<(), String>) -> String {
    let (mut fault, mut length) = (play(&steps).err().unwrap_or_default(), 0);
    while length != steps.len() {
        length = steps.len();
        for at in (0..length).rev() {
            let shorter = [&steps[..at], &steps[at + 1..]].concat();
            if let Err(found) = play(&shorter) {
                (steps, fault) = (shorter, found);
            }
        }
    }
    steps.iter().map(|step| format!("    {step:?},\n")).collect::<String>() + &fault
}
