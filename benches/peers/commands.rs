//! Every other command, through the command line, MCP and HTTP, on a fresh site and a large one.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::path::Path;
use std::process::{Command, Stdio};

use serde_json::{Value, json};

use crate::data::Content;
use crate::mcp::Server;
use crate::measure::{MERGE, ROUNDS, Samples, binary, folder, forkpress};

/// In this order, each has something to do.
const COMMANDS: [&str; 16] = [
    "status",
    "config check",
    "branch list",
    "branch show work",
    "branch diff work",
    "branch merge work --into main --dry-run",
    MERGE,
    "branch undo",
    "branch reset work --from main --force",
    "branch history",
    "branch conflicts",
    "branch merge-audit --records decisions",
    "recover-crash",
    "integrity check",
    "integrity check --full",
    "gc",
];

/// By name, in the order in which they were first timed.
#[derive(Default)]
struct Table(Vec<(String, Samples)>);

impl Table {
    fn of(&mut self, name: &str) -> &mut Samples {
        let known = self.0.iter().position(|(known, _)| known == name);
        let position = known.unwrap_or_else(|| {
            self.0.push((name.into(), Samples::default()));
            self.0.len() - 1
        });
        &mut self.0[position].1
    }
}

pub fn run() {
    for (rows, edits) in [(1000, 10), (1_000_000, 100)] {
        let (folder, mut table) = (folder(), Table::default());
        let root = folder.path();
        let mut content = Content::project(root, rows);
        for round in 0..ROUNDS {
            for interface in [command_line, mcp, http] {
                content.edit_both(root, edits);
                std::fs::write(root.join("work/wp-content/note.txt"), round.to_string()).unwrap();
                interface(root, &mut table);
                forkpress(root, "branch reset work --from main --force");
            }
        }
        for (name, samples) in table.0 {
            samples.report(&format!("{name}, {rows} rows, {edits} edits"), &[]);
        }
    }
}

fn command_line(root: &Path, table: &mut Table) {
    for command in COMMANDS {
        let data = table.of(&format!("`{command}`")).forkpress(root, command);
        assert_ne!(data["status"], "up_to_date");
    }
    for command in ["branch create other", "branch delete other"] {
        table.of(&format!("`{command}`")).forkpress(root, command);
    }
}

fn mcp(root: &Path, table: &mut Table) {
    let mut server = table.of("MCP, start").time(|| Server::start(&binary(), root));
    let mut call = |tool: &str, arguments: Value| {
        table.of(&format!("MCP `{tool}`")).time(|| server.call(tool, arguments))
    };
    assert_eq!(call("list_branches", json!({}))["branches"].as_array().unwrap().len(), 2);
    assert!(call("diff_branch", json!({"name": "work"}))["rows"][0].is_object());
    assert_eq!(call("dry_run_merge", json!({"source": "work"}))["status"], "dry_run");
    let name = format!("job{}", fastrand::u32(..));
    let agent = call("register_agent", json!({"name": name}))["id"].take();
    let scopes = json!([{"kind": "file", "key": name, "operation": "modify"}]);
    let intent = json!({"agent_id": agent, "task": name, "summary": name, "scopes": scopes});
    assert!(call("publish_intent", intent)["intent"]["id"].is_string());
    server.stop();
}

fn http(root: &Path, table: &mut Table) {
    let mut command = Command::new(binary());
    command.current_dir(root).args(["--json", "serve", "--port", "0"]).stdout(Stdio::piped());
    let mut server = command.spawn().unwrap();
    let line = BufReader::new(server.stdout.take().unwrap()).lines().next().unwrap().unwrap();
    let ready = serde_json::from_str::<Value>(&line).unwrap()["data"].take();
    let token = ready["review_url"].as_str().unwrap().split_once("token=").unwrap().1;
    let address = format!("127.0.0.1:{}", ready["port"]);
    let mut request = |method: &str, path: &str, form: &str| {
        table.of(&format!("HTTP {method} `/_forkpress/{path}`")).time(|| {
            let (mut stream, mut reply) = (TcpStream::connect(&address).unwrap(), String::new());
            let request = format!(
                "{method} /_forkpress/{path} HTTP/1.0\r\nHost: {address}\r\n\
                 Authorization: Bearer {token}\r\nContent-Length: {}\r\n\r\n{form}",
                form.len()
            );
            stream.write_all(request.as_bytes()).unwrap();
            stream.read_to_string(&mut reply).unwrap();
            reply
        })
    };
    let pages = ["", "branch/work"].map(|path| request("GET", path, ""));
    request("POST", "merge", "source=work&target=main");
    server.kill().and_then(|()| server.wait()).unwrap();
    assert!(pages.iter().all(|page| page[9..].starts_with("200") && page.contains("work")));
    assert_eq!(forkpress(root, MERGE)["status"], "up_to_date");
}
