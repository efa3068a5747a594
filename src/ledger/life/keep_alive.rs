//! Keeps an agent alive for as long as a value lives.

use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::thread::JoinHandle;
use std::time::Duration;

use super::presence::Presence;
use crate::Result;
use crate::ledger::{Heartbeat, Home, Ledger};

/// How often leases are looked at. Half the shortest lease; a look is only a read.
const TICK: Duration = Duration::from_millis(500);

/// While it lives, the agent counts as alive and its leases are renewed.
pub struct KeepAlive {
    stop: Sender<()>,
    thread: Option<JoinHandle<()>>,
    _presence: Presence,
}

impl KeepAlive {
    /// Returns the first heartbeat too, which says what was reaped while the agent was away.
    pub fn start(home: &Home, agent_id: &str) -> Result<(Self, Heartbeat)> {
        let ledger = Ledger::open(home)?;
        let first = ledger.heartbeat(agent_id)?;
        let presence = Presence::hold(home, agent_id)?;
        let (stop, stopped) = mpsc::channel();
        let agent = agent_id.to_owned();
        let thread = std::thread::spawn(move || {
            let mut failing = false;
            while stopped.recv_timeout(TICK) == Err(RecvTimeoutError::Timeout) {
                let beat = ledger.heartbeat_if_due(&agent);
                if let (Err(error), false) = (&beat, failing) {
                    tracing::warn!(agent, %error, "heartbeat failed; it will be tried again");
                }
                failing = beat.is_err();
            }
            // Silence is counted from the end of the run.
            ledger.note_sign_of_life(&agent);
        });
        Ok((Self { stop, thread: Some(thread), _presence: presence }, first))
    }
}

impl Drop for KeepAlive {
    fn drop(&mut self) {
        let _ = self.stop.send(());
        if let Some(thread) = self.thread.take() {
            let _ = thread.join();
        }
    }
}
