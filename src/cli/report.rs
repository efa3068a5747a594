//! What a command returns, and how it is printed.

use std::io::{self, BufWriter, Seek, Write};
use std::process::ExitCode;

use forkpress::error::IoContext;
use forkpress::{Error, Result};
use serde::{Deserialize, Serialize};
use serde_json::value::{RawValue, to_raw_value};
use serde_json::{Value, json};
use tempfile::SpooledTempFile;

use super::logging::for_log;
use super::text::{BAD, NOTICE, Text};
use super::{logging, systemd};

/// A command's result, in both forms. It may carry an error too, as a merge with conflicts does.
#[derive(Default)]
pub struct Report {
    /// Encoded at once: as a tree, a list of 100,000 entries would take five times the memory.
    data: Box<RawValue>,
    text: Text,
    error: Option<Error>,
    rows: Option<Rows>,
}

/// The members of a JSON list. Many wait in a nameless file, so that a later error can still be
/// the whole answer.
pub struct Rows {
    spool: BufWriter<SpooledTempFile>,
    separator: &'static str,
}

impl Default for Rows {
    fn default() -> Self {
        const IN_MEMORY: usize = 16 << 20;
        Self { spool: BufWriter::new(SpooledTempFile::new(IN_MEMORY)), separator: "" }
    }
}

impl Rows {
    pub fn push(&mut self, row: &impl Serialize) -> Result<()> {
        let row = encode(row).map_err(Error::internal)?;
        let separator = std::mem::replace(&mut self.separator, ",");
        write!(self.spool, "{separator}{row}").at("write to", &std::env::temp_dir())
    }
}

impl Report {
    pub fn new(data: impl Serialize, text: Text) -> Result<Self> {
        let data = to_raw_value(&data).map_err(Error::internal)?;
        Ok(Self { data, text, error: None, rows: None })
    }

    /// They are printed in the data's empty list `rows`.
    #[must_use]
    pub fn with_rows(self, rows: Rows) -> Self {
        Self { rows: Some(rows), ..self }
    }

    #[must_use]
    pub fn with_error(self, error: Option<Error>) -> Self {
        Self { error, ..self }
    }

    fn warnings(&self) -> impl Iterator<Item = String> {
        let Warnings { warnings } = serde_json::from_str(self.data.get()).unwrap_or_default();
        warnings.into_iter().filter_map(|warning| warning.as_str().map(String::from))
    }

    /// Puts the outcome in the journal, where it has a priority and fields, as stderr's lines do not.
    fn log(&self, output: Output) {
        self.warnings().for_each(|warning| tracing::warn!("{}", for_log(&warning)));
        match (&self.error, self.text.last_line()) {
            (Some(Error { code, message, hint, .. }), _) => {
                let hint = hint.as_ref().map(|hint| format!("; {hint}")).unwrap_or_default();
                tracing::error!(
                    code = code.to_string(),
                    "{}",
                    for_log(&format!("{message}{hint}"))
                );
            }
            // An indented line is no summary, and may be a value.
            (None, Some(summary)) if output != Output::Text && !summary.starts_with(' ') => {
                tracing::info!("{}", for_log(&summary));
            }
            (None, _) => {}
        }
    }
}

#[derive(Default, Deserialize)]
struct Warnings {
    warnings: Vec<Value>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Output {
    Text,
    Quiet,
    Json,
}

impl Output {
    pub fn print(self, result: Result<Report>) -> ExitCode {
        let report = result.unwrap_or_else(|error| Report::default().with_error(Some(error)));
        let code = report.error.as_ref().map_or(0, |error| error.kind.exit_code());
        let outcome =
            report.error.as_ref().map(Error::to_string).or_else(|| report.text.last_line());
        outcome.iter().for_each(|line| systemd::status(line));
        if logging::uses_journal() {
            report.log(self);
        }
        // The work is done by now, so the exit code stands even if nobody reads the output.
        let _ = if self == Self::Json { print_json(report) } else { self.print_text(&report) };
        ExitCode::from(code)
    }

    /// Prints `text` now, unless the output is quiet or JSON.
    pub fn show(self, text: &Text) -> io::Result<()> {
        match self {
            Self::Text => anstream::stdout().write_all(text.as_ansi().as_bytes()),
            Self::Quiet | Self::Json => Ok(()),
        }
    }

    fn print_text(self, report: &Report) -> io::Result<()> {
        let shown = self.show(&report.text);
        if logging::uses_journal() {
            return shown;
        }
        let mut trouble = Text::default();
        for warning in report.warnings() {
            trouble.labelled(NOTICE, "warning: ", warning);
        }
        if let Some(error) = &report.error {
            trouble.labelled(BAD.bold(), "error: ", &error.message);
            if let Some(hint) = &error.hint {
                trouble.labelled(NOTICE, "hint: ", hint);
            }
        }
        anstream::stderr().write_all(trouble.as_ansi().as_bytes()).and(shown)
    }
}

fn print_json(Report { data, error, rows, .. }: Report) -> io::Result<()> {
    #[derive(Serialize)]
    struct Envelope {
        ok: bool,
        #[serde(skip_serializing_if = "Option::is_none")]
        error: Option<Value>,
        data: Box<RawValue>,
    }
    let error = error.map(|e| json!({"code": e.code, "message": e.message, "hint": e.hint}));
    let line = encode(&Envelope { ok: error.is_none(), error, data })?;
    let (mut stdout, mut rest) = (io::stdout().lock(), line.as_str());
    // In a text, the quotes would be escaped.
    const LIST: &str = r#""rows":["#;
    if let Some((rows, (before, after))) = rows.zip(line.split_once(LIST)) {
        let mut spool = rows.spool.into_inner()?;
        write!(stdout, "{before}{LIST}")?;
        spool.rewind()?;
        io::copy(&mut spool, &mut stdout)?;
        rest = after;
    }
    writeln!(stdout, "{rest}")
}

fn encode(value: &impl Serialize) -> serde_json::Result<String> {
    let mut line = serde_json::to_string(value)?;
    // JSON lets DEL and the C1 controls through, and some terminals obey them.
    while let Some(control) = line.chars().find(|c| c.is_control()) {
        line = line.replace(control, &format!("\\u{:04x}", u32::from(control)));
    }
    Ok(line)
}
