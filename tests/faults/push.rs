//! A stock Git client, and a server that lives for one push.

use std::io::{BufRead, BufReader, Read, Seek};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Command, Stdio};

use rustix::process::{Pid, Signal, kill_process_group};

use crate::support::{Answer, Project};

pub const SERVE: &str = "serve --port 0";
/// In the project's folder, so that it is copied with it.
const CLONE: &str = ".clone";

fn git(project: &Project, arguments: &str) -> Answer {
    let mut git = Command::new("git");
    git.current_dir(&project.root).env_clear().env("PATH", std::env::var_os("PATH").unwrap());
    git.env("GIT_CONFIG_NOSYSTEM", "1").env("GIT_TERMINAL_PROMPT", "0");
    git.args(["-c", "user.name=test", "-c", "user.email=test@example.invalid"]);
    Answer::of(git.args(arguments.split_whitespace()))
}

/// Runs `client` on the server's Git address, and then kills the server. The answer has 0 if the
/// client succeeded and else the server's code, with the client's messages as its output.
fn serving(mut server: Command, client: impl FnOnce(&str) -> Answer) -> Answer {
    let mut log = tempfile::tempfile().unwrap();
    // A server whose every write fails cannot say where it listens.
    let may_be_mute = server.get_args().any(|option| option.as_encoded_bytes().ends_with(b"+"));
    let patience = std::time::Duration::from_secs(if may_be_mute { 1 } else { 20 });
    server.process_group(0).stdout(Stdio::piped()).stderr(log.try_clone().unwrap());
    let (mut server, mut line) = (server.spawn().unwrap(), String::new());
    let (mut output, (sender, receiver)) =
        (BufReader::new(server.stdout.take().unwrap()), std::sync::mpsc::channel());
    std::thread::spawn(move || sender.send(output.read_line(&mut line).map(|_| line)));
    let line = receiver.recv_timeout(patience).map(Result::unwrap);
    let ready =
        serde_json::from_str::<serde_json::Value>(&line.unwrap_or_default()).unwrap_or_default();
    let answer = ready["data"]["git_url"].as_str().map(client);

    let _ = kill_process_group(Pid::from_child(&server), Signal::KILL);
    let (status, mut stderr) = (server.wait().unwrap(), String::new());
    log.rewind().and_then(|()| log.read_to_string(&mut stderr)).unwrap();
    let code = match status.code() {
        _ if answer.as_ref().is_some_and(|answer| answer.code == 0) => 0,
        // It was asked to stop, which says nothing about the push.
        Some(0) => 143,
        code => code.unwrap_or_else(|| 128 + status.signal().unwrap()),
    };
    Answer { code, stdout: answer.map(|answer| answer.stderr).unwrap_or_default(), stderr }
}

pub fn through(server: Command, project: &Project, refspecs: &str) -> Answer {
    serving(server, |url| git(project, &format!("-C {CLONE} push {url} {refspecs}")))
}

pub fn clone_and_commit(project: &Project) {
    let clone = |url: &str| git(project, &format!("clone -q --template= {url} {CLONE}"));
    assert_eq!(serving(project.command(SERVE), clone).code, 0);
    for path in ["edited.php", "plugin/a.php"] {
        project.write(&format!("{CLONE}/wordpress/{path}"), "pushed");
    }
    for step in ["add -A -f", "commit -q -m change"] {
        assert_eq!(git(project, &format!("-C {CLONE} {step}")).code, 0);
    }
}
