//! What the buttons do. Each is the workflow behind the command of the same name.

use super::super::Server;
use super::super::http::field;
use super::frame::{Notice, branch_path, count};
use super::{changes, no_such_page};
use crate::operation::{self, Recovery};
use crate::plan::{Choice, Side};
use crate::project::{Access, Project, Status, check_branch_name};
use crate::workflow::{self, MergeOptions, MergeReport, MergeStatus};
use crate::{Code, Error, Result};

struct Form<'a>(&'a [u8]);

impl Form<'_> {
    fn text(&self, name: &str) -> Result<String> {
        field(self.0, name).ok_or_else(|| incomplete(name))
    }

    fn number(&self, name: &str) -> Result<i64> {
        self.text(name)?.parse().map_err(|_| incomplete(name))
    }
}

fn incomplete(name: &str) -> Error {
    Error::usage(format!("the form has no valid `{name}`")).hint("reload the page")
}

/// The page to go to, and what to say there.
pub fn run(server: &Server, action: &str, form: &[u8]) -> Result<(String, Notice)> {
    let (form, mut next) = (Form(form), String::new());
    let action = match action {
        "merge" => merge,
        "undo" => undo,
        "resolve" => resolve,
        "recover" => recover,
        _ => return Err(no_such_page()),
    };
    let project = Project::open(server.layout.clone(), Access::Write)?;
    match action(&project, &form, &mut next) {
        Err(error) if error.code == Code::Usage => Err(error),
        outcome => Ok((next, outcome.unwrap_or_else(|error| Notice::of(&error)))),
    }
}

fn merge(project: &Project, form: &Form<'_>, next: &mut String) -> Result<Notice> {
    let (source, target) = (project.branch(&form.text("source")?)?.name, form.text("target")?);
    *next = branch_path(&source);
    if let Ok(reviewed) = form.text("reviewed")
        && reviewed != changes::fingerprint(&workflow::diff(project, &source, None)?)
    {
        let message =
            format!("{source} has changed since the page was loaded, so it was not merged");
        return Err(Error::failed(Code::StateRace, message)
            .hint("look at the changes below, then merge again"));
    }
    let report = workflow::merge(project, &source, &target, MergeOptions::default())?;
    if report.status == MergeStatus::Completed {
        next.clear();
    }
    Ok(describe(report, &format!("Merged {source} into {target}")))
}

fn undo(project: &Project, form: &Form<'_>, _: &mut String) -> Result<Notice> {
    let run = form.number("run")?;
    let report = workflow::undo(project, None, Some(run), MergeOptions::default())?;
    Ok(describe(report, &format!("Undid run {run}")))
}

fn describe(report: MergeReport, done: &str) -> Notice {
    let (target, changes) = (&report.target, report.changes);
    let (tone, text) = match report.status {
        MergeStatus::Conflicts => (
            "warn",
            format!(
                "{} to settle. {target} is unchanged.",
                count(report.conflicts.len(), "conflict")
            ),
        ),
        MergeStatus::UpToDate => ("good", format!("{target} already has all of it.")),
        _ => ("good", format!("{done}: {changes}, verified.")),
    };
    Notice { tone, text, details: report.warnings }
}

fn resolve(project: &Project, form: &Form<'_>, next: &mut String) -> Result<Notice> {
    let choice = match form.text("choice")?.as_str() {
        "source" => Choice::Side(Side::Source),
        "target" => Choice::Side(Side::Target),
        "both" => Choice::Both,
        // Browsers send every line break as CR LF, whatever the text had.
        "value" if form.text("crlf").is_ok() => Choice::Value(form.text("value")?.into()),
        "value" => Choice::Value(form.text("value")?.replace("\r\n", "\n").into()),
        _ => return Err(incomplete("choice")),
    };
    let conflict = workflow::resolve(project, form.number("conflict")?, choice, None)?;
    if check_branch_name(&conflict.source).is_ok() {
        *next = branch_path(&conflict.source);
    }
    let text = format!(
        "The choice for {} is recorded. It takes effect when you run it again.",
        conflict.subject
    );
    Ok(Notice { tone: "good", text, details: Vec::new() })
}

fn recover(project: &Project, form: &Form<'_>, _: &mut String) -> Result<Notice> {
    let finish = match form.text("way")?.as_str() {
        "finish" => true,
        "restore" => false,
        _ => return Err(incomplete("way")),
    };
    let (run, keep_live) = (form.number("run")?, form.text("keep_live").is_ok());
    let recovery = Recovery {
        run: Some(run),
        finish,
        restore_database: !finish,
        restore_files: !finish,
        auto: false,
        keep_live,
    };
    let all = operation::recover(project, &recovery)?;
    let (tone, text) = match all
        .iter()
        .find(|settled| settled.run == run)
        .map(|run| (run.status, &run.target))
    {
        None => ("warn", format!("Run {run} is not pending.")),
        Some((Status::Pending, _)) => (
            "warn",
            format!("Run {run} is still pending: what the site has written since is in the way."),
        ),
        Some((Status::Completed, target)) => ("good", format!("Finished run {run} on {target}.")),
        Some((_, target)) => ("good", format!("Restored {target} to before run {run}.")),
    };
    let details = all.into_iter().flat_map(|settled| [settled.overlaps, settled.warnings].concat());
    Ok(Notice { tone, text, details: details.collect() })
}
