//! Runs another program with a time limit, and keeps the end of its output.

use std::collections::VecDeque;
use std::io::{Read, Write};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, WaitId, WaitIdOptions, kill_process_group, waitid};

use crate::error::IoContext;
use crate::{Code, Error, Result};

const POLL: Duration = Duration::from_millis(5);
/// A daemon that left the process group may keep the pipes open for ever.
const DRAIN_TIME: Duration = Duration::from_secs(1);

pub struct Outcome {
    /// None if a signal ended it.
    pub exit_code: Option<i32>,
    pub timed_out: bool,
    pub stdout: Vec<u8>,
    pub stderr: Vec<u8>,
    pub duration: Duration,
}

/// Whatever the command leaves running in its process group is killed when it ends, or when this
/// process does.
pub fn run(
    command: &mut Command,
    limit: Duration,
    kept_bytes: usize,
    stop: &AtomicBool,
) -> Result<Outcome> {
    let (program, start) = (&command.get_program().to_owned(), Instant::now());
    let mut warden = Warden::start()?;
    let mut child = command
        .env_remove("NOTIFY_SOCKET")
        .stdin(Stdio::null())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .process_group(warden.group().as_raw_pid())
        .spawn()
        .at("run", Path::new(program))?;
    warden.watch(&child);
    let tails = [
        child.stdout.take().map(|pipe| Tail::of(pipe, kept_bytes)),
        child.stderr.take().map(|pipe| Tail::of(pipe, kept_bytes)),
    ];
    let group = Pid::from_child(&child);
    // It stays unreaped until any group of its own is killed, so that the id cannot be reused.
    let peek = WaitIdOptions::EXITED | WaitIdOptions::NOHANG | WaitIdOptions::NOWAIT;
    let running = || matches!(waitid(WaitId::Pid(group), peek), Ok(None));
    while running() && start.elapsed() < limit && !stop.load(Ordering::Relaxed) {
        thread::sleep(POLL);
    }
    let (cut_short, duration) = (running(), start.elapsed());
    let _ = kill_process_group(group, Signal::KILL);
    let _ = child.kill();
    drop(warden);
    let status = child.wait().at("wait for", Path::new(program))?;
    if stop.load(Ordering::Relaxed) {
        return Err(
            Error::failed(Code::Interrupted, "the check was interrupted").hint("run it again")
        );
    }
    let [stdout, stderr] = tails.map(|tail| tail.map(Tail::finish).unwrap_or_default());
    Ok(Outcome { exit_code: status.code(), timed_out: cut_short, stdout, stderr, duration })
}

/// A shell that leads the command's process group, and kills it once its pipe from this process
/// closes, as on `kill -9`. It is there first, so the command is never unwatched. The kernel's
/// parent-death signal would not reach the command's children.
struct Warden(Child);

impl Warden {
    fn start() -> Result<Self> {
        let shell = Path::new("/bin/sh");
        Command::new(shell)
            .args([
                "-c",
                r#"read -r own && { read -r _; kill -s KILL -- "-$own" "$own"; }; kill -s KILL 0"#,
            ])
            .env_clear()
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .process_group(0)
            .spawn()
            .map(Self)
            .at("run", shell)
    }

    fn group(&self) -> Pid {
        Pid::from_child(&self.0)
    }

    /// Covers a command that leaves for a group of its own, as `timeout` does.
    fn watch(&mut self, command: &Child) {
        // A warden that someone has killed is no reason to fail the command.
        let _ = self.0.stdin.as_mut().map(|pipe| writeln!(pipe, "{}", command.id()));
    }
}

impl Drop for Warden {
    fn drop(&mut self) {
        let _ = kill_process_group(self.group(), Signal::KILL);
        let _ = self.0.wait();
    }
}

struct Tail {
    bytes: Arc<Mutex<VecDeque<u8>>>,
    reader: JoinHandle<()>,
}

impl Tail {
    fn of(mut pipe: impl Read + Send + 'static, kept_bytes: usize) -> Self {
        let bytes = Arc::<Mutex<VecDeque<u8>>>::default();
        let shared = bytes.clone();
        let reader = thread::spawn(move || {
            let mut chunk = [0; 16 << 10];
            while let Ok(length @ 1..) = pipe.read(&mut chunk) {
                let mut kept = crate::lock(&shared);
                kept.extend(&chunk[..length]);
                let excess = kept.len().saturating_sub(kept_bytes);
                kept.drain(..excess);
            }
        });
        Self { bytes, reader }
    }

    fn finish(self) -> Vec<u8> {
        let start = Instant::now();
        while !self.reader.is_finished() && start.elapsed() < DRAIN_TIME {
            thread::sleep(POLL);
        }
        std::mem::take(&mut *crate::lock(&self.bytes)).into()
    }
}
