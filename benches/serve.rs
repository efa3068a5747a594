//! `cargo bench --bench serve`: Git with 1 branch and with 20, and a preview beside plain PHP.
//! It needs `git`, `php`, `php-cgi` and what `tests/wordpress/make-site.sh` needs.
#![allow(clippy::disallowed_methods)]

#[path = "support/turns.rs"]
mod turns;

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use turns::{FORKPRESS, medians, run, timed};

const FILE: &str = "wp-content/themes/note.txt";

struct Process(Child);

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.0.kill().and_then(|()| self.0.wait());
    }
}

struct Served {
    project: PathBuf,
    clone: PathBuf,
    port: u16,
    _server: Process,
}

impl Served {
    fn new(scratch: &Path, branches: usize) -> Self {
        let [project, clone] =
            ["project", "clone"].map(|name| scratch.join(format!("{name}{branches}")));
        std::fs::create_dir(&project).unwrap();
        run(&project, FORKPRESS, "init --from ../site");
        (0..branches)
            .for_each(|number| run(&project, FORKPRESS, &format!("branch create b{number}")));
        let mut command = Command::new(FORKPRESS);
        command.current_dir(&project).args(["--json", "serve", "--port", "0"]);
        let mut server = Process(command.stdout(Stdio::piped()).spawn().unwrap());
        let line = BufReader::new(server.0.stdout.take().unwrap()).lines().next().unwrap().unwrap();
        let ready = serde_json::from_str::<serde_json::Value>(&line).unwrap()["data"].take();
        run(
            scratch,
            "git",
            &format!("clone -b b0 {} clone{branches}", ready["git_url"].as_str().unwrap()),
        );
        Self { project, clone, port: ready["port"].as_u64().unwrap() as u16, _server: server }
    }

    fn git(&self, arguments: &str) -> Duration {
        timed(|| run(&self.clone, "git", arguments))
    }

    fn push_one_file(&self, round: usize) -> Duration {
        std::fs::write(self.clone.join("wordpress").join(FILE), round.to_string()).unwrap();
        self.git(&format!("add wordpress/{FILE}"));
        self.git("-c user.name=bench -c user.email=bench@example.invalid commit -m change");
        let time = self.git("push");
        let arrived = std::fs::read_to_string(self.project.join("b0").join(FILE)).unwrap();
        assert_eq!(arrived, round.to_string());
        time
    }
}

fn page(host: &str, port: u16) -> Duration {
    timed(|| {
        let (mut stream, mut reply) =
            (TcpStream::connect(("127.0.0.1", port)).unwrap(), String::new());
        let request = format!("GET /hello-world/ HTTP/1.0\r\nHost: {host}:{port}\r\n\r\n");
        stream.write_all(request.as_bytes()).unwrap();
        stream.read_to_string(&mut reply).unwrap();
        assert!(reply[9..].starts_with("200") && reply.contains("Welcome to WordPress"), "{reply}");
    })
}

/// Prints a row with each side's median. `measure` gets the side and the round.
fn compare(label: &str, rounds: usize, measure: impl Fn(usize, usize) -> Duration) {
    let [first, second] = medians(rounds, measure);
    println!("| {label} | {first:.1} ms | {second:.1} ms | {:.2} |", second / first);
}

fn main() {
    let scratch = tempfile::tempdir().unwrap();
    turns::make_site(&scratch.path().join("site"));
    let served = [1, 20].map(|branches| Served::new(scratch.path(), branches));

    println!("| Git | 1 branch | 20 branches | Ratio |\n|---|---|---|---|");
    compare("Fetch, no change", 101, |side, _| served[side].git("fetch"));
    compare("Push of one file", 41, |side, round| served[side].push_one_file(round));

    let port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
    let mut php = Command::new("php");
    php.args(["-S", &format!("127.0.0.1:{port}"), "-t"]).arg(served[0].project.join("b0"));
    php.env("WP_PREVIEW_URL", format!("http://127.0.0.1:{port}")).stderr(Stdio::null());
    let mut php = Process(php.spawn().unwrap());
    while TcpStream::connect(("127.0.0.1", port)).is_err() {
        assert!(php.0.try_wait().unwrap().is_none(), "PHP did not start");
        std::thread::sleep(Duration::from_millis(20));
    }
    let hosts = [("127.0.0.1", port), ("b0.wp.localhost", served[0].port)];
    println!("\n| Page | `php -S` | Preview | Ratio |\n|---|---|---|---|");
    compare("A post", 201, |side, _| page(hosts[side].0, hosts[side].1));
}
