//! Starts WordPress in a copy of a merge's result, when the code that main runs would change.

use bstr::ByteSlice;

use super::super::planning::{Planning, needs_unlocking};
use super::super::scratch::ScratchSite;
use crate::merge::{Outcome, State};
use crate::plan::{Conflict, ConflictKind, Decision, Place};
use crate::project::{MAIN, Project};
use crate::site::caches::is_script;
use crate::site::{Site, boot};
use crate::sqlite::Database;
use crate::tree::{FileChange, path};
use crate::{Code, Error, Result, wordpress};

/// Of a network's sites that get other code, this many are started.
const MAX_SITES: usize = 5;

/// The code that a result would run: its changed scripts, and what each site has switched on.
#[derive(PartialEq)]
struct Program {
    scripts: Vec<FileChange>,
    sites: Vec<wordpress::Active>,
}

/// The verdict stands for as long as plans lead to the same program, so a busy site is not started again.
#[derive(Default)]
pub struct BootCheck(Option<(Program, Verdict)>);

enum Verdict {
    Starts,
    /// The errors that the target does not have yet.
    Breaks(Vec<String>),
    Unknown(String),
}

impl BootCheck {
    pub fn judge(
        &mut self,
        project: &Project,
        site: &Site,
        target: &State,
        outcome: &mut Outcome,
        planning: &Planning<'_>,
    ) -> Result<()> {
        let scope = &project.trees.scope;
        let is_code = |it: &&FileChange| {
            is_script(&it.path) && !path::is_within(&it.path, scope.folders.uploads.as_bytes())
        };
        let program = Program {
            scripts: outcome.plan.files.iter().filter(is_code).cloned().collect(),
            sites: wordpress::active_by_site(&scope.folders, &outcome.result.database)?,
        };
        let before = wordpress::active_by_site(&scope.folders, &target.database)?;
        if program.scripts.is_empty() && program.sites == before {
            return Ok(());
        }
        let verdict = match self.0.take() {
            Some((judged, verdict)) if judged == program => verdict,
            _ if planning.is_locked => return Err(needs_unlocking()),
            _ => {
                let fixed = site.runtime().and_then(|runtime| runtime.home.clone());
                let stored = || Some(program.sites.first()?.0.as_ref()?.to_string());
                let first = fixed.or_else(stored).unwrap_or_else(|| "http://localhost".into());
                let others = program.sites.iter().skip(1).filter(|it| !before.contains(it));
                let others = others.filter_map(|(home, _)| Some(home.as_ref()?.to_string()));
                let homes: Vec<_> = [first].into_iter().chain(others).take(MAX_SITES).collect();
                Trial { project, site, homes }.run(target, outcome)?
            }
        };
        match &self.0.insert((program, verdict)).1 {
            Verdict::Starts => {}
            Verdict::Unknown(why) => {
                let decision = Decision::new(
                    "boot-check",
                    MAIN,
                    format!("the result was not tried out: {why}"),
                );
                outcome.decisions.push(Decision { needs_attention: true, ..decision });
            }
            Verdict::Breaks(errors) => {
                let conflict = conflict(&errors.join("; "));
                match (planning.choose)(&conflict) {
                    Some(choice) => outcome.settled.push((conflict, choice)),
                    None => outcome.conflicts.push(conflict),
                }
            }
        }
        Ok(())
    }
}

/// Like a validator's finding, it can only be accepted, and no blanket choice does that.
fn conflict(error: &str) -> Conflict {
    let kind = ConflictKind::FatalError;
    let about = Place::Finding(kind.to_string(), "wordpress".into(), "boot".into());
    Conflict::new(kind, about, "the site".into(), format!("WordPress would stop with: {error}"))
        .showing("error", [None, Some(error.into()), None])
}

struct Trial<'a> {
    project: &'a Project,
    site: &'a Site,
    homes: Vec<String>,
}

impl Trial<'_> {
    #[tracing::instrument(level = "debug", name = "boot_check", skip_all)]
    fn run(&self, target: &State, outcome: &Outcome) -> Result<Verdict> {
        let orphans = self.orphaned_drop_ins(&outcome.plan.files);
        if !orphans.is_empty() {
            return Ok(Verdict::Breaks(orphans));
        }
        if let Err(missing) = self.project.config.php().locate() {
            return Ok(Verdict::Unknown(missing.message));
        }
        let result = |is_lean| self.errors(is_lean, &outcome.plan.files, &outcome.result.database);
        // A lean copy that starts is proof enough. One that does not may only miss a file.
        if result(true)?.is_empty() {
            return Ok(Verdict::Starts);
        }
        let mut errors = result(false)?;
        if errors.is_empty() {
            return Ok(Verdict::Starts);
        }
        let old = self.errors(false, &[], &target.database)?;
        // An edit further up in its file moves an error to another line.
        let gist = |error: &str| error.trim_end_matches(|it: char| it.is_ascii_digit()).to_owned();
        errors.retain(|error| old.iter().all(|known| gist(known) != gist(error)));
        Ok(match errors.is_empty() {
            true => Verdict::Unknown(format!(
                "a copy of {MAIN} does not start as it is: {}",
                old.join("; ")
            )),
            false => Verdict::Breaks(errors),
        })
    }

    /// A sandbox loads no cache, so starting one cannot show that a cache's code is gone.
    fn orphaned_drop_ins(&self, files: &[FileChange]) -> Vec<String> {
        let folders = &self.site.plan.folders;
        let gone = files.iter().filter(|change| change.after.is_none()).filter_map(|change| {
            let plugin = folders.extension(&change.path) == Some(("plugin", &change.path));
            plugin.then(|| path::split(&change.path).1.as_bstr())
        });
        let orphans = gone.flat_map(|plugin| {
            let loaders = self.site.cache_drop_ins_that_load(plugin);
            loaders.into_iter().map(move |name| {
                format!("main's {name} loads the plugin {plugin}, which would be deleted")
            })
        });
        orphans.collect()
    }

    fn errors(
        &self,
        is_lean: bool,
        files: &[FileChange],
        database: &Database,
    ) -> Result<Vec<String>> {
        let scratch = ScratchSite::of(self.project, MAIN, self.site, is_lean)?;
        if !scratch.edit(files)? {
            let message = "a file changed while it was being copied for the boot check";
            return Err(Error::failed(Code::StateRace, message).hint("try again"));
        }
        scratch.put_database(database)?;
        boot::fatal_errors(
            &self.project.config.php(),
            scratch.owner,
            &scratch.copy.site,
            &self.homes,
        )
    }
}
