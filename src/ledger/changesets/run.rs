//! Runs a check with a time limit, and keeps the end of its output.

use std::io::Read;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, Stdio};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, PoisonError};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, WaitId, WaitIdOptions, kill_process_group, waitid};

use crate::error::IoContext;
use crate::ledger::input::invalid;
use crate::{Error, Result};

const KEPT_BYTES: usize = 16 << 10;
const POLL: Duration = Duration::from_millis(5);
/// A daemon that left the process group may keep the pipes open for ever.
const DRAIN_TIME: Duration = Duration::from_secs(1);

pub struct Outcome {
    /// None if a signal ended it.
    pub exit_code: Option<i32>,
    pub timed_out: bool,
    pub stdout: String,
    pub stderr: String,
    pub duration: Duration,
}

/// Whatever the command leaves running in its process group is killed when it ends.
pub fn run(argv: &[String], folder: &Path, limit: Duration, stop: &AtomicBool) -> Result<Outcome> {
    let [program, arguments @ ..] = argv else {
        return Err(invalid("there is no command to run", "give it after `--`"));
    };
    let start = Instant::now();
    let mut child = Command::new(program)
        .args(arguments)
        .current_dir(folder)
        .env_remove("NOTIFY_SOCKET")
        .stdin(Stdio::null())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .process_group(0)
        .spawn()
        .at("run", Path::new(program))?;
    let tails = [child.stdout.take().map(Tail::of), child.stderr.take().map(Tail::of)];
    let group = Pid::from_child(&child);
    // It stays unreaped until its group is killed, so that the group's id cannot be reused.
    let peek = WaitIdOptions::EXITED | WaitIdOptions::NOHANG | WaitIdOptions::NOWAIT;
    let running = || matches!(waitid(WaitId::Pid(group), peek), Ok(None));
    while running() && start.elapsed() < limit && !stop.load(Ordering::Relaxed) {
        thread::sleep(POLL);
    }
    let (cut_short, duration) = (running(), start.elapsed());
    let _ = kill_process_group(group, Signal::KILL);
    let _ = child.kill();
    let status = child.wait().at("wait for", Path::new(program))?;
    if stop.load(Ordering::Relaxed) {
        return Err(Error::failed("INTERRUPTED", "the check was interrupted").hint("run it again"));
    }
    let [stdout, stderr] = tails.map(|tail| tail.map(Tail::finish).unwrap_or_default());
    Ok(Outcome { exit_code: status.code(), timed_out: cut_short, stdout, stderr, duration })
}

struct Tail {
    bytes: Arc<Mutex<Vec<u8>>>,
    reader: JoinHandle<()>,
}

impl Tail {
    fn of(mut pipe: impl Read + Send + 'static) -> Self {
        let bytes = Arc::<Mutex<Vec<u8>>>::default();
        let shared = bytes.clone();
        let reader = thread::spawn(move || {
            let mut chunk = [0; KEPT_BYTES];
            while let Ok(length @ 1..) = pipe.read(&mut chunk) {
                let mut kept = shared.lock().unwrap_or_else(PoisonError::into_inner);
                kept.extend(&chunk[..length]);
                let excess = kept.len().saturating_sub(KEPT_BYTES);
                kept.drain(..excess);
            }
        });
        Self { bytes, reader }
    }

    fn finish(self) -> String {
        let start = Instant::now();
        while !self.reader.is_finished() && start.elapsed() < DRAIN_TIME {
            thread::sleep(POLL);
        }
        String::from_utf8_lossy(&self.bytes.lock().unwrap_or_else(PoisonError::into_inner)).into()
    }
}
