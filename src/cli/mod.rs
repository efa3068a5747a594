//! The command line: parses arguments, calls the library, and prints what it returns.

mod commands;
mod context;
mod difference;
mod logging;
mod metrics_file;
mod progress_bar;
mod report;
mod signals;
mod systemd;
mod text;

use std::ffi::OsString;
use std::path::PathBuf;
use std::process::ExitCode;

use clap::error::{ContextKind, ContextValue};
use clap::{ArgAction, CommandFactory, Parser, ValueEnum};
use forkpress::durable::failpoint;
use forkpress::{Error, Result, clock};

use context::Context;
use report::{Output, Report};

/// Git-style branches for live WordPress sites, with crash-safe, verified merges
#[derive(Parser)]
#[command(name = "forkpress", version, max_term_width = 100, after_help = EXIT_CODES)]
struct Cli {
    /// Run as if started in DIR
    #[arg(short = 'C', long = "cwd", global = true, value_name = "DIR", help_heading = GLOBAL)]
    directory: Option<PathBuf>,
    /// Print one JSON object on stdout
    #[arg(long, global = true, help_heading = GLOBAL)]
    json: bool,
    /// `--format json` is the same as `--json`
    #[arg(long, global = true, help_heading = GLOBAL, hide_possible_values = true)]
    format: Option<Format>,
    /// Print only errors and warnings
    #[arg(short, long, global = true, help_heading = GLOBAL)]
    quiet: bool,
    /// Log each step on stderr; twice for timings
    #[arg(short, long, global = true, action = ArgAction::Count, help_heading = GLOBAL)]
    verbose: u8,
    #[command(subcommand)]
    command: commands::Command,
}

const GLOBAL: &str = "Global options";
const EXIT_CODES: &str = "Exit codes: 0 done, 1 error, 2 usage, 3 conflicts, 4 recovery pending, \
                          5 damage found, 6 lock timeout";

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Format {
    Text,
    Json,
}

pub fn main() -> ExitCode {
    let arguments: Vec<OsString> = std::env::args_os().collect();
    let cli = match Cli::try_parse_from(&arguments) {
        Ok(cli) => cli,
        Err(error) if error.use_stderr() && asks_for_json(&arguments) => {
            return Output::Json.print(Err(usage_error(&error)));
        }
        Err(error) => with_tip(error, &arguments).exit(),
    };
    let output = if cli.json || cli.format == Some(Format::Json) {
        Output::Json
    } else if cli.quiet {
        Output::Quiet
    } else {
        Output::Text
    };
    logging::init(cli.verbose, cli.directory.as_deref().unwrap_or(".".as_ref()));
    // A server's tasks overlap, and are its clients' to wait for.
    if !matches!(cli.command, commands::Command::Serve(_)) {
        if output == Output::Text && cli.verbose == 0 {
            progress_bar::install();
        }
        systemd::report_progress();
    }
    output.print(run(cli, output))
}

fn run(cli: Cli, output: Output) -> Result<Report> {
    apply_test_hooks()?;
    cli.command.run(&Context::new(cli.directory, output)?)
}

/// Points `forkpress undo` to `forkpress branch undo`, and likewise for the others there.
fn with_tip(mut error: clap::Error, arguments: &[OsString]) -> clap::Error {
    let built = || {
        let mut command = Cli::command();
        command.build();
        command
    };
    if let Some(ContextValue::String(word)) = error.get(ContextKind::InvalidSubcommand)
        && arguments.get(1).is_some_and(|first| first == word.as_str())
        && built().find_subcommand("branch").is_some_and(|it| it.find_subcommand(word).is_some())
    {
        let meant = ContextValue::String(format!("branch {word}"));
        error.insert(ContextKind::SuggestedSubcommand, meant);
    }
    error
}

/// Whether arguments that clap refused wanted their answer in JSON.
fn asks_for_json(arguments: &[OsString]) -> bool {
    let own: Vec<_> = arguments.iter().take_while(|argument| *argument != "--").collect();
    own.iter().any(|argument| *argument == "--json" || *argument == "--format=json")
        || own.windows(2).any(|pair| pair[0] == "--format" && pair[1] == "json")
}

fn usage_error(error: &clap::Error) -> Error {
    let rendered = error.render().to_string();
    let cause = rendered.split("\n\n").next().unwrap_or_default();
    let words: Vec<_> = cause.trim_start_matches("error:").split_whitespace().collect();
    Error::usage(words.join(" ")).hint("run the command with `--help`")
}

fn apply_test_hooks() -> Result<()> {
    let variable = |name| std::env::var(name).ok().filter(|value| !value.is_empty());
    if let Some(spec) = variable("FORKPRESS_TEST_FAILPOINT") {
        let action = variable("FORKPRESS_TEST_FAILPOINT_ACTION");
        failpoint::arm(&spec, action.as_deref().unwrap_or("error").parse()?)?;
    }
    if let Some(bytes) = variable("FORKPRESS_TEST_STREAM_ABOVE") {
        let bytes = bytes.parse().map_err(|error| {
            Error::usage(format!("FORKPRESS_TEST_STREAM_ABOVE: {error}"))
                .hint("give a number of bytes")
        })?;
        forkpress::merge::stream_above(bytes);
    }
    if let Some(time) = variable("FORKPRESS_TEST_NOW") {
        clock::pin(time.parse().map_err(|error| {
            Error::usage(format!("FORKPRESS_TEST_NOW: {error}"))
                .hint("use RFC 3339, as in 2027-01-31T12:00:00Z")
        })?);
    }
    Ok(())
}
