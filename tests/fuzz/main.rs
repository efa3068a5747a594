//! Runs each fuzz target on its samples, and on seeded damage to them. `run.sh` runs the same
//! targets under libFuzzer.
#![allow(clippy::disallowed_methods)]

mod targets;

use fastrand::Rng;

fn damage(random: &mut Rng, sample: &[u8]) -> Vec<u8> {
    let mut bytes = sample.to_vec();
    for _ in 0..random.usize(1..4) {
        let (at, from) = (random.usize(..bytes.len()), random.usize(..sample.len()));
        match random.u8(..4) {
            0 => bytes[at] = random.u8(..),
            1 => bytes[at] ^= 1 << random.u8(..8),
            2 => bytes[at] = sample[from],
            _ => drop(bytes.splice(at..=at, sample[from..].iter().take(9).copied())),
        }
    }
    bytes
}

#[test]
fn each_target_accepts_its_samples_and_survives_damage_to_them() {
    for target in targets::ALL {
        let mut random = Rng::with_seed(1);
        for sample in (target.samples)() {
            assert!((target.run)(&sample), "{} refuses {}", target.name, sample.escape_ascii());
            for _ in 0..40 {
                let input = damage(&mut random, &sample);
                let outcome = std::panic::catch_unwind(|| (target.run)(&input));
                assert!(outcome.is_ok(), "{}: {}", target.name, input.escape_ascii());
            }
        }
    }
}
