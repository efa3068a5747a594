//! When an owner is silent, and the three gates that keep an intent from being reaped.

use std::time::Duration;

use jiff::Timestamp;

use crate::Result;

words!(
    /// In the order in which they are checked.
    Gate, "gate" {
        OwnerActive = "owner_active",
        LiveClaim = "live_claim",
        OpenChangeSet = "open_changeset",
    }
);

#[derive(Clone, Copy)]
pub struct Threshold {
    pub silence: Duration,
    /// Nobody could report in before this, so no silence starts earlier.
    pub awake_since: Option<Timestamp>,
}

#[derive(Clone, Copy, Debug)]
pub struct Owner {
    pub silent: bool,
    /// Its last call or edit.
    pub last_sign: Timestamp,
    /// When it turns silent, without a further sign.
    silent_after: Timestamp,
}

pub fn later(time: Timestamp, by: Duration) -> Timestamp {
    time.checked_add(by).unwrap_or(Timestamp::MAX)
}

impl Threshold {
    /// Silent means that the silence is strictly longer than the threshold. Edits cost a walk, so
    /// they are looked for only when nothing else speaks for the owner.
    pub fn judge(
        self,
        last_call: Timestamp,
        running: bool,
        now: Timestamp,
        last_edit: impl FnOnce() -> Result<Option<Timestamp>>,
    ) -> Result<Owner> {
        let since = |last_sign: Timestamp| {
            let start = last_sign.max(self.awake_since.unwrap_or(Timestamp::MIN));
            let silent_after = later(start, self.silence);
            Owner { silent: now > silent_after, last_sign, silent_after }
        };
        let owner = since(if running { now } else { last_call });
        if !owner.silent {
            return Ok(owner);
        }
        Ok(since(last_call.max(last_edit()?.unwrap_or(last_call))))
    }
}

/// What the gates need to know about an open intent.
#[derive(Clone, Copy)]
pub struct Standing {
    pub owner: Owner,
    pub lease_until: Option<Timestamp>,
    pub open_changeset: bool,
}

#[derive(Debug, PartialEq)]
pub struct Hold {
    pub gate: Gate,
    /// None if waiting is not enough.
    pub reapable_at: Option<Timestamp>,
}

impl Standing {
    /// The first gate that holds the intent, or None if it may be reaped.
    pub fn hold(&self, now: Timestamp) -> Option<Hold> {
        let gate = if !self.owner.silent {
            Gate::OwnerActive
        } else if self.lease_until.is_some_and(|until| until > now) {
            Gate::LiveClaim
        } else if self.open_changeset {
            Gate::OpenChangeSet
        } else {
            return None;
        };
        let last = self.owner.silent_after.max(self.lease_until.unwrap_or(Timestamp::MIN));
        Some(Hold { gate, reapable_at: (!self.open_changeset).then_some(last) })
    }

    /// The first two gates are open: others may adopt the intent, and it blocks nobody.
    pub fn is_stranded(&self, now: Timestamp) -> bool {
        self.hold(now).is_none_or(|hold| hold.gate == Gate::OpenChangeSet)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn at(second: i64) -> Timestamp {
        Timestamp::from_second(second).unwrap()
    }

    fn owner(now: i64, awake_since: Option<i64>) -> Owner {
        let threshold =
            Threshold { silence: Duration::from_secs(100), awake_since: awake_since.map(at) };
        threshold.judge(at(0), false, at(now), || Ok(None)).unwrap()
    }

    #[test]
    fn silence_must_exceed_the_threshold_while_the_host_is_awake() {
        assert!(!owner(100, None).silent);
        assert!(owner(101, None).silent);
        assert!(!owner(1000, Some(900)).silent);
        assert!(owner(1001, Some(900)).silent);
    }

    #[test]
    fn gates_hold_in_order_and_say_until_when() {
        let hold = |now, open_changeset| {
            let standing =
                Standing { owner: owner(now, None), lease_until: Some(at(200)), open_changeset };
            standing.hold(at(now)).map(|hold| (hold.gate, hold.reapable_at))
        };
        assert_eq!(hold(50, false), Some((Gate::OwnerActive, Some(at(200)))));
        assert_eq!(hold(150, true), Some((Gate::LiveClaim, None)));
        assert_eq!(hold(200, true), Some((Gate::OpenChangeSet, None)));
        assert_eq!(hold(200, false), None);
    }
}
