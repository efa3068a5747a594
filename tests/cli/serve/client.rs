//! A running server, and its clients.

use std::fs;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::os::unix::process::ExitStatusExt;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};

use serde_json::Value;
use tempfile::TempDir;

use crate::support::{Answer, Project};

pub struct Server {
    child: Child,
    pub port: u64,
    pub git_url: String,
    pub token: String,
}

pub struct Reply {
    pub status: u16,
    head: String,
    pub body: String,
}

impl Reply {
    pub fn header(&self, name: &str) -> &str {
        let value = self.head.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(": "));
        value.unwrap_or_default()
    }
}

impl Server {
    pub fn start(project: &Project) -> Self {
        Self::with(project, &[])
    }

    pub fn with_failpoint(project: &Project, name: &str, action: &str) -> Self {
        Self::with(
            project,
            &[("FORKPRESS_TEST_FAILPOINT", name), ("FORKPRESS_TEST_FAILPOINT_ACTION", action)],
        )
    }

    fn with(project: &Project, variables: &[(&str, &str)]) -> Self {
        let mut command = project.command("serve --port 0");
        let mut child =
            command.envs(variables.iter().copied()).stdout(Stdio::piped()).spawn().unwrap();
        let line = BufReader::new(child.stdout.take().unwrap()).lines().next().unwrap().unwrap();
        let data = serde_json::from_str::<Value>(&line).unwrap()["data"].take();
        let text = |key: &str| data[key].as_str().expect(&line).to_owned();
        let token = text("review_url").split_once("token=").unwrap().1.into();
        Self { child, port: data["port"].as_u64().unwrap(), git_url: text("git_url"), token }
    }

    #[track_caller]
    pub fn assert_killed(mut self) {
        assert_eq!(self.child.wait().unwrap().signal(), Some(9));
    }

    /// `head` is the request line without its version, and then any headers.
    pub fn send(&self, host: &str, head: &[&str], body: &str) -> Reply {
        let mut stream = TcpStream::connect(format!("127.0.0.1:{}", self.port)).unwrap();
        let mut headers: String = head[1..].iter().map(|line| format!("{line}\r\n")).collect();
        if !body.is_empty() {
            headers += &format!("Content-Length: {}\r\n", body.len());
        }
        let request =
            format!("{} HTTP/1.0\r\nHost: {host}:{}\r\n{headers}\r\n{body}", head[0], self.port);
        stream.write_all(request.as_bytes()).unwrap();
        let mut bytes = Vec::new();
        stream.read_to_end(&mut bytes).unwrap();
        let text = String::from_utf8_lossy(&bytes);
        let (head, body) = text.split_once("\r\n\r\n").unwrap();
        Reply { status: head[9..12].parse().unwrap(), head: head.into(), body: body.into() }
    }

    pub fn with_token(&self, line: &str, body: &str) -> Reply {
        self.send("127.0.0.1", &[line, &format!("Authorization: Bearer {}", self.token)], body)
    }

    #[track_caller]
    pub fn page(&self, path: &str) -> String {
        let reply = self.with_token(&format!("GET {path}"), "");
        assert_eq!(reply.status, 200, "{}", reply.body);
        reply.body
    }

    /// Submits a form of the review page, and returns the page that follows.
    #[track_caller]
    pub fn press(&self, action: &str, form: &str) -> String {
        let reply = self.with_token(&format!("POST /_forkpress/{action}"), form);
        assert_eq!(reply.status, 303, "{}", reply.body);
        self.page(reply.header("location"))
    }

    pub fn checkout(&self) -> Checkout {
        let checkout = Checkout(tempfile::tempdir().unwrap());
        checkout.git(&format!("clone -q {} .", self.git_url));
        checkout
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

pub struct Checkout(TempDir);

impl Checkout {
    /// The arguments are split at spaces.
    pub fn attempt(&self, arguments: &str) -> Answer {
        let mut command = Command::new("git");
        command.current_dir(&self.0).env_clear().env("PATH", std::env::var_os("PATH").unwrap());
        command.env("GIT_CONFIG_NOSYSTEM", "1").env("GIT_TERMINAL_PROMPT", "0");
        command.args(["-c", "user.name=test", "-c", "user.email=test@example.invalid"]);
        Answer::of(command.args(arguments.split_whitespace()))
    }

    #[track_caller]
    pub fn git(&self, arguments: &str) -> String {
        let answer = self.attempt(arguments);
        assert_eq!(answer.code, 0, "git {arguments}: {answer:#?}");
        answer.stdout.trim().into()
    }

    /// Asserts that the server refused with this code, and gave a remedy.
    #[track_caller]
    pub fn refused(&self, arguments: &str, code: &str) {
        let answer = self.attempt(arguments);
        assert_ne!(answer.code, 0, "{answer:#?}");
        assert!(
            answer.stderr.contains(code) && answer.stderr.contains("remote: hint: "),
            "{answer:#?}"
        );
    }

    pub fn follow(&self, server: &Server) {
        self.git(&format!("remote set-url origin {}", server.git_url));
    }

    pub fn path(&self, path: &str) -> PathBuf {
        self.0.path().join(path)
    }

    pub fn read(&self, path: &str) -> String {
        fs::read_to_string(self.path(path)).unwrap()
    }

    pub fn write(&self, path: &str, text: impl AsRef<[u8]>) -> &Self {
        fs::create_dir_all(self.path(path).parent().unwrap()).unwrap();
        fs::write(self.path(path), text).unwrap();
        self
    }

    /// Commits everything, and returns the id.
    pub fn commit(&self) -> String {
        self.git("add -A -f");
        self.git("commit -q -m change");
        self.git("rev-parse HEAD")
    }

    /// The commit that the server has for a branch, or nothing.
    pub fn remote(&self, branch: &str) -> String {
        self.git(&format!("ls-remote origin refs/heads/{branch}")).chars().take(40).collect()
    }
}
