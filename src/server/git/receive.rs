//! The frame around a push: its list of refs, and the report on them.
//!
//! `git receive-pack` would move the refs itself, one by one, outside the journal. So it only
//! advertises, and the pack goes to Git from here.

use std::fs::File;
use std::io::{BufReader, Read, Seek, SeekFrom};

use git2::Oid;

use super::super::Server;
use super::super::http::{explain, one_line};
use crate::project::{Access, Project};
use crate::workflow::push::{self, MAX_REFS, RefUpdate};
use crate::{Code, Error, Result, lock};

const FLUSH: &[u8] = b"0000";
const MAX_LINES: usize = 10_000;
/// The most that a packet of either side-band protocol can hold.
const BAND_BYTES: usize = 995;

fn malformed<E>(_: E) -> Error {
    Error::usage("this is not a Git push").hint("push with a stock Git client")
}

/// The refs to change, and what the client can do.
fn read_commands(input: &mut impl Read) -> Result<(Vec<RefUpdate>, String)> {
    let (mut updates, mut capabilities) = (Vec::new(), String::new());
    for _ in 0..MAX_LINES {
        let mut digits = [0; 4];
        input.read_exact(&mut digits).map_err(malformed)?;
        let mut length = [0; 2];
        hex::decode_to_slice(digits, &mut length).map_err(malformed)?;
        let Some(length) = usize::from(u16::from_be_bytes(length)).checked_sub(4) else {
            return Ok((updates, capabilities));
        };
        let mut line = vec![0; length];
        input.read_exact(&mut line).map_err(malformed)?;
        let line = String::from_utf8_lossy(&line);
        let (command, wishes) = line.split_once('\0').unwrap_or((&line, ""));
        capabilities.push_str(wishes);
        let id = |hex: &str| {
            let id = Oid::from_bytes(&hex::decode(hex).map_err(malformed)?).map_err(malformed)?;
            Ok::<_, Error>((!id.is_zero()).then_some(id))
        };
        match command.trim_end().split(' ').collect::<Vec<_>>()[..] {
            ["shallow", _] => {}
            [old, new, name] if name.len() < 1024 => {
                updates.push(RefUpdate { name: name.into(), old: id(old)?, new: id(new)? });
            }
            _ => return Err(malformed(())),
        }
    }
    Err(too_many())
}

fn too_many() -> Error {
    Error::failed(Code::ResourceLimit, format!("the push has over {MAX_REFS} refs"))
        .hint("push it in parts")
}

fn packet(parts: &[&[u8]]) -> Vec<u8> {
    let body = parts.concat();
    [format!("{:04x}", body.len() + 4).into_bytes(), body].concat()
}

/// Returns the report for the client.
pub fn carry_out(server: &Server, mut body: File) -> Result<Vec<u8>> {
    let mut reader = BufReader::new(&body);
    let (updates, capabilities) = read_commands(&mut reader)?;
    // Before a large push, Git sends an empty one to try its credentials.
    if updates.is_empty() {
        return Ok(Vec::new());
    }
    let start = reader.stream_position().map_err(Error::internal)?;
    body.seek(SeekFrom::Start(start)).map_err(Error::internal)?;
    let pack = updates.iter().any(|update| update.new.is_some()).then_some((body, start));
    let outcome = if updates.len() > MAX_REFS {
        Err(too_many())
    } else {
        let mut freshness = lock(&server.git.0);
        Project::open(server.layout.clone(), Access::Write)
            .and_then(|project| push::push(&project, &updates, pack))
            .inspect_err(|_| freshness.doubt())
    };

    let mut report = packet(&[b"unpack ok\n"]);
    for RefUpdate { name, .. } in &updates {
        let line = match &outcome {
            Ok(_) => format!("ok {name}\n"),
            Err(error) => format!("ng {name} {:.500}\n", one_line(&error.message)),
        };
        report.extend(packet(&[line.as_bytes()]));
    }
    report.extend(FLUSH);
    if !capabilities.contains("side-band") {
        return Ok(report);
    }
    let lines: Vec<_> = match &outcome {
        Ok(pushed) => {
            let preview =
                |name: &String| format!("Preview of {name}: {}", server.urls(name).preview_url);
            let warnings =
                pushed.warnings.iter().map(|text| format!("warning: {}", one_line(text)));
            pushed.branches.iter().map(preview).chain(warnings).collect()
        }
        Err(error) => vec![explain(error)],
    };
    let message: String = lines.into_iter().map(|line| line + "\n").collect();
    let band = |number: u8, bytes: &[u8]| -> Vec<u8> {
        bytes.chunks(BAND_BYTES).flat_map(|chunk| packet(&[&[number], chunk])).collect()
    };
    Ok([band(2, message.as_bytes()), band(1, &report), FLUSH.into()].concat())
}
