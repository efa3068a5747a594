//! Runs the binary and reads its answer.

use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::Command;

use serde_json::Value;

/// The binary in `directory`, without any test hook from the outer environment.
/// `FORKPRESS_UNDER_TEST` names another build of it.
pub fn forkpress(directory: &Path) -> Command {
    let other = std::env::var_os("FORKPRESS_UNDER_TEST");
    let mut command = Command::new(other.unwrap_or(env!("CARGO_BIN_EXE_forkpress").into()));
    command.current_dir(directory);
    for hook in ["FAILPOINT", "FAILPOINT_ACTION", "NOW"] {
        command.env_remove(format!("FORKPRESS_TEST_{hook}"));
    }
    command
}

#[derive(Debug)]
pub struct Answer {
    /// 128 plus the signal, if one ended it.
    pub code: i32,
    pub stdout: String,
    pub stderr: String,
}

impl Answer {
    pub fn of(command: &mut Command) -> Self {
        let output = command.output().unwrap();
        Self {
            code: output.status.code().unwrap_or_else(|| 128 + output.status.signal().unwrap()),
            stdout: String::from_utf8(output.stdout).unwrap(),
            stderr: String::from_utf8(output.stderr).unwrap(),
        }
    }

    /// The JSON envelope, once the exit code is `code` and agrees with `ok`.
    #[track_caller]
    pub fn envelope(&self, code: i32) -> Value {
        assert_eq!(self.code, code, "{self:#?}");
        let envelope: Value = serde_json::from_str(&self.stdout).unwrap();
        assert_eq!(envelope["ok"], code == 0, "{self:#?}");
        envelope
    }

    #[track_caller]
    pub fn data(&self, code: i32) -> Value {
        self.envelope(code)["data"].take()
    }

    /// Asserts the exit code, the error's code, and that a next step is given. Returns the message.
    #[track_caller]
    pub fn error(&self, code: i32, name: &str) -> String {
        let error = self.envelope(code)["error"].take();
        assert_eq!(error["code"], name, "{self:#?}");
        assert!(error["hint"].is_string(), "no hint: {self:#?}");
        error["message"].as_str().unwrap().into()
    }
}
