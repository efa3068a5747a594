//! The runs, newest first, beside a graph with a lane for each branch.

use maud::{Markup, html};

use super::frame::{ago, count, form};
use crate::Result;
use crate::project::{MAIN, Operation, Project, Run, Status};

const SHOWN_RUNS: usize = 30;
/// In pixels. The style sheet gives a row the same height.
const ROW: usize = 52;
const MARGIN: usize = 8;
const WIDEST: usize = 110;
const COLOURS: usize = 6;

pub fn history(project: &Project) -> Result<Markup> {
    let metadata = project.metadata()?;
    let mut runs = metadata.runs()?;
    runs.retain(|run| run.status == Status::Completed);
    runs.truncate(SHOWN_RUNS);
    let undone = metadata.undone()?;
    let mut lanes = vec![MAIN];
    for name in runs.iter().rev().flat_map(|run| linked(run).into_iter().chain([&*run.target])) {
        if !lanes.contains(&name) {
            lanes.push(name);
        }
    }
    // Going down the page is going back in time: a deletion starts a lane, and a birth ends it.
    let exists = |name: &&str| Ok(metadata.branch(name)?.is_some());
    let mut alive = lanes.iter().map(exists).collect::<Result<Vec<_>>>()?;
    Ok(html! {
        @for run in &runs {
            div.run {
                (drawing(run, &lanes, &mut alive))
                div.grow {
                    div { (summary(run)) }
                    div.muted { "run " (run.id) " · " (ago(run.started_at)) (amounts(run)) }
                }
                @if undone.contains_key(&run.id) {
                    span.badge { "undone" }
                } @else if run.operation == Operation::Merge {
                    details.confirm {
                        summary.button { "Undo" }
                        (form("undo", &[("run", &run.id.to_string())], &html! { button.danger { "Undo run " (run.id) } }))
                    }
                }
            }
        }
    })
}

/// The branch from which a line leads to the run.
fn linked(run: &Run) -> Option<&str> {
    let has_line = matches!(run.operation, Operation::Create | Operation::Merge | Operation::Reset);
    run.source.as_deref().filter(|_| has_line)
}

fn drawing(run: &Run, lanes: &[&str], alive: &mut [bool]) -> Markup {
    let gap = (WIDEST / lanes.len()).clamp(2, 18);
    let lane_of = |name: &str| lanes.iter().position(|lane| *lane == name).unwrap_or(0);
    let x = |lane: usize| MARGIN + lane * gap;
    let colour =
        |lane: usize| format!("lane{}", if lane == 0 { 0 } else { 1 + (lane - 1) % (COLOURS - 1) });
    let (own, above, middle) = (lane_of(&run.target), alive.to_vec(), ROW / 2);
    alive[own] = !matches!(run.operation, Operation::Create | Operation::Init);
    html! {
        svg width=(x(lanes.len() - 1) + MARGIN) height=(ROW) aria-hidden="true" {
            @for lane in (0..lanes.len()).filter(|lane| above[*lane] || alive[*lane]) {
                @let (top, bottom) = (if above[lane] { 0 } else { middle }, if alive[lane] { ROW } else { middle });
                path.(colour(lane)) d=(format!("M{} {top}V{bottom}", x(lane))) {}
            }
            @if let Some(source) = linked(run).map(lane_of) {
                @let (from, to) = (x(source), x(own));
                path.(colour(if run.operation == Operation::Create { own } else { source }))
                    d=(format!("M{from} {ROW}C{from} {} {to} {} {to} {middle}", middle + 8, ROW - 6)) {}
            }
            circle.(colour(own)).hollow[run.operation == Operation::Delete] cx=(x(own)) cy=(middle) r="4.5" {}
        }
    }
}

fn summary(run: &Run) -> Markup {
    let name = |name: &str| html! { strong { (name) } };
    let (source, target) = (name(run.source.as_deref().unwrap_or_default()), name(&run.target));
    html! {
        @match run.operation {
            Operation::Init => { "Started " (target) },
            Operation::Create if run.commit.is_some() => { "Pushed " (target) " from " (source) },
            Operation::Create => { "Created " (target) " from " (source) },
            Operation::Merge => { "Merged " (source) " into " (target) },
            Operation::Undo => { "Undid the merge of " (source) " into " (target) },
            Operation::Reset => { "Reset " (target) " from " (source) },
            Operation::Repair => { "Repaired " (target) },
            Operation::Delete => { "Deleted " (target) },
            Operation::Push => { "Pushed to " (target) },
        }
    }
}

fn amounts(run: &Run) -> String {
    let all = [
        (run.changes.rows, "row"),
        (run.changes.schema, "schema change"),
        (run.changes.files, "file"),
    ];
    all.into_iter()
        .filter(|(number, _)| *number > 0)
        .map(|(number, noun)| format!(" · {}", count(number, noun)))
        .collect()
}
