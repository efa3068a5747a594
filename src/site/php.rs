//! Runs one of forkpress's own PHP scripts in a site, and reads its answer.

use std::collections::BTreeMap;
use std::os::unix::fs::MetadataExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::atomic::AtomicBool;
use std::time::Duration;

use bstr::ByteSlice;
use serde::Deserialize;
use serde::de::DeserializeOwned;

use crate::{Code, Error, Result, child};

/// Comes before each script, and prints its answer after `SEPARATOR` when PHP ends.
const FRAME: &str = include_str!("frame.php");
const SEPARATOR: &str = "\n--forkpress-answer--\n";
const KEPT_BYTES: usize = 4 << 20;
const QUOTED_CHARS: usize = 400;

#[derive(Clone, Copy)]
pub struct Php<'a> {
    /// The config's `hooks.php`, `hooks.path` and `hooks.timeout`.
    pub program: &'a str,
    pub path: &'a str,
    pub timeout: Duration,
    pub variables: &'a BTreeMap<String, String>,
}

/// The user to run a site's PHP as. Whoever can write a site's files must not become root by them.
#[derive(Clone, Copy, Debug)]
pub struct Owner {
    pub user: u32,
    pub group: u32,
}

impl Owner {
    /// The owner of `path`, if this process is root and that is somebody else who can get at it.
    pub fn of(path: &Path) -> Option<Self> {
        let real = rustix::process::geteuid().is_root().then(|| path.canonicalize().ok())??;
        let metadata = real.metadata().ok().filter(|metadata| metadata.uid() != 0)?;
        let is_closed =
            |it: &Path| it.metadata().is_ok_and(|it| it.uid() == 0 && it.mode() & 0o011 == 0);
        let owner = Self { user: metadata.uid(), group: metadata.gid() };
        (!real.ancestors().any(is_closed)).then_some(owner)
    }

    pub(super) fn may_write(self, folder: &Path) -> bool {
        folder.metadata().is_ok_and(|it| {
            it.uid() == self.user || it.gid() == self.group && it.mode() & 0o020 != 0
        })
    }
}

#[derive(Deserialize)]
struct Framed<T> {
    answer: Option<T>,
    fatal: Option<String>,
}

pub(super) struct Reply<T> {
    /// What the script made of it, or else why it did not get that far.
    pub answer: Result<T, String>,
    /// What the site's own code printed.
    pub printed: String,
}

pub(super) fn quote(output: &[u8]) -> String {
    let text = output.to_str_lossy();
    let words: Vec<_> = text.trim_start_matches('\u{feff}').split_whitespace().collect();
    let text = words.join(" ");
    let Some((limit, _)) = text.char_indices().nth(QUOTED_CHARS) else { return text };
    format!("{}…", &text[..text[..limit].rfind(' ').unwrap_or(limit)])
}

/// The whole program, without an opening tag. It finds `input` in `Forkpress\Frame\input()`.
pub(super) fn program(script: &str, input: &serde_json::Value) -> String {
    let body = |file: &'_ str| file.trim_start_matches("<?php").to_owned();
    let input = hex::encode(input.to_string());
    body(FRAME).replace("INPUT_IN_HEX", &input) + &body(script)
}

/// `None` if the program never printed its answer.
pub(super) fn parse<T: DeserializeOwned>(output: &[u8]) -> Option<Reply<T>> {
    let (printed, rest) = output.rsplit_once_str(SEPARATOR)?;
    let Framed { answer, fatal } = serde_json::from_slice(rest.lines().next()?).ok()?;
    let printed = quote(printed);
    let answer = match (fatal, answer) {
        (Some(fatal), _) => Err(quote(fatal.as_bytes())),
        (None, Some(answer)) => Ok(answer),
        (None, None) if printed.is_empty() => Err("it stopped without a word".into()),
        (None, None) => Err(format!("it stopped, saying: {printed}")),
    };
    Some(Reply { answer, printed })
}

impl Php<'_> {
    pub fn locate(&self) -> Result<PathBuf> {
        let mut places = std::env::split_paths(self.path).map(|folder| folder.join(self.program));
        places.find(|place| place.is_absolute() && place.is_file()).ok_or_else(|| {
            let message = format!("`{}` was not found in {}", self.program, self.path);
            Error::failed(Code::PhpMissing, message).hint(
                "install PHP (Debian: `apt install php-cli php-sqlite3`), or set `hooks.php` in the config",
            )
        })
    }

    pub(super) fn ask<T: DeserializeOwned>(
        &self,
        owner: Option<Owner>,
        script: &str,
        input: &serde_json::Value,
    ) -> Result<Reply<T>> {
        let mut command = Command::new(self.locate()?);
        command.args(["-d", "display_errors=0", "-d", "log_errors=0", "-r"]);
        command.arg(program(script, input)).current_dir("/").envs(self.variables);
        if let Some(Owner { user, group }) = owner {
            command.uid(user).gid(group);
        }
        let outcome = child::run(&mut command, self.timeout, KEPT_BYTES, &AtomicBool::new(false))?;
        let trouble = match parse(&outcome.stdout) {
            _ if outcome.timed_out => {
                format!("it did not end within {}", humantime::format_duration(self.timeout))
            }
            Some(reply) => return Ok(reply),
            None => format!("PHP crashed: {}", quote(&[outcome.stdout, outcome.stderr].concat())),
        };
        Ok(Reply { answer: Err(trouble), printed: String::new() })
    }
}
