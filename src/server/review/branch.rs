//! One branch: its conflicts, its changes, and the button that merges it.

use maud::{Markup, html};

use super::super::Server;
use super::frame::{ago, branch_link, card, form};
use super::{changes, conflicts, overview};
use crate::project::{MAIN, Project};
use crate::{Result, workflow};

pub fn page(server: &Server, project: &Project, name: &str) -> Result<Markup> {
    let (metadata, branch) = (project.metadata()?, project.branch(name)?);
    let name = branch.name.as_str();
    let mut open = metadata.open_conflicts()?;
    open.retain(|conflict| conflict.source == name);
    for conflict in open.iter_mut().filter(|_| !project.config.serve.show_personal_data) {
        workflow::people::take_from_conflict(project.config.rulebook(), conflict);
    }
    let mut targets: Vec<_> = metadata.branches()?.into_iter().map(|other| other.name).collect();
    targets.retain(|other| other != name);
    let usual = open.first().map(|conflict| &conflict.target).or(branch.parent.as_ref());
    let mut diff = workflow::diff(project, name, None);
    // Visitors change main all the time, so it is never merged exactly as it was seen.
    let reviewed = diff.as_ref().ok().filter(|_| name != MAIN).map(changes::fingerprint);
    let mut left_out = 0;
    if let (Ok(diff), false) = (&mut diff, project.config.serve.show_personal_data) {
        left_out = workflow::people::take_from_diff(diff);
    }
    let fields: Vec<_> = [("source", name)]
        .into_iter()
        .chain(reviewed.as_deref().map(|seen| ("reviewed", seen)))
        .collect();
    let merge = html! {
        button.primary { "Merge into" }
        select name="target" aria-label="The branch to merge into" {
            @for target in &targets { option selected[Some(target) == usual] { (target) } }
        }
    };
    let title =
        diff.as_ref().map_or("Changes".into(), |diff| format!("Changes against {}", diff.against));
    Ok(html! {
        (overview::crashes(project)?)
        div.heading {
            div.grow {
                h1 { (name) }
                div.muted {
                    @if let Some(parent) = &branch.parent { "from " (branch_link(parent)) ", " }
                    (ago(branch.created_at))
                }
            }
            a.button href=(server.urls(name).preview_url) target="_blank" rel="noreferrer" { "Preview" }
            @if !targets.is_empty() { (form("merge", &fields, &merge)) }
        }
        @if let Some(reason) = project.dirty_mark(name)? {
            div.notice.bad { p { "Marked as damaged: " (reason) } }
        }
        @if !open.is_empty() { (card("Conflicts", Ok(conflicts::list(&open)))) }
        (card(&title, diff.and_then(|diff| changes::list(project, &diff, left_out))))
    })
}
