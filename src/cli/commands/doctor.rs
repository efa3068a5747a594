use forkpress::Result;
use forkpress::workflow::{self, Diagnosis};

use crate::cli::text::{BOLD, GOOD, NOTICE, Text};
use crate::cli::{Context, Report};

#[derive(clap::Args)]
pub struct Args {}

impl Args {
    pub fn run(self, context: &Context) -> Result<Report> {
        let project = context.project_to_change(false)?;
        let diagnosis = workflow::doctor(&project)?;
        let text = describe(&diagnosis);
        // A site that cannot be found stops every other command, so scripts should hear of it.
        Ok(Report::new(diagnosis, text)?.with_error(project.refuse_doubt().err()))
    }
}

fn describe(found: &Diagnosis) -> Text {
    let (mut text, layout) = (Text::default(), &found.layout);
    text.line(match found.kind {
        "live" => "main is a live site.",
        "sandbox" => "main is a copy on SQLite, and a sandbox like its branches.",
        _ => "main has a SQLite database, and no WordPress that could run.",
    });
    let mut row = |label: &str, value: &str| {
        text.labelled(BOLD, format_args!("  {label:11}"), value);
    };
    row("Folder", &layout.folder);
    row("Database", &found.database);
    if found.kind != "plain" {
        let network = if layout.network { " (a network)" } else { "" };
        layout.address.iter().for_each(|address| row("Address", &format!("{address}{network}")));
        row("WordPress", &layout.wordpress);
        row("Content", &layout.content);
        row("Uploads", &layout.uploads);
        layout.config.iter().for_each(|file| row("Config", file));
        layout.outside.iter().for_each(|path| row("Not merged", path));
        row("PHP", found.php.as_deref().unwrap_or("not found"));
    }
    for cache in &found.caches {
        row("Cache", &format!("{}, in {}", cache.cache.name(), cache.found));
    }
    if !found.plugins.is_empty() {
        row("Plugins", &found.plugins.join(", "));
    }
    if !found.coverage.packs.is_empty() {
        row("Packs", &found.coverage.packs.join(", "));
    }
    for sandbox in &found.sandboxes {
        row(
            "Sandbox",
            &format!("{}, with its mail and blocked calls in {}", sandbox.branch, sandbox.folder),
        );
    }
    for gap in &found.gaps {
        text.line("").styled(NOTICE, &gap.message).line(format_args!("  To do: {}", gap.remedy));
    }
    if found.gaps.is_empty() {
        text.line("").styled(GOOD, "Nothing needs doing.");
    }
    text
}
