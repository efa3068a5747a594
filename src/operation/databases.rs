//! A branch's database on a server goes when the branch has gone, or never came to be.

use crate::Result;
use crate::mysql::OwnDatabase;
use crate::project::Project;

/// Returns warnings. With `again`, it also tries those that could not be dropped before.
/// The caller holds the project lock.
pub fn drop_unused_databases(project: &Project, again: bool) -> Result<Vec<String>> {
    let (folder, config) = (project.layout.mysql(), &project.config);
    let is_gone = |name: &str| {
        let Ok(metadata) = project.metadata() else { return Ok(false) };
        // If the project's records went back, the folder is all that shows that the branch exists.
        let has_name = |other: &str| other.eq_ignore_ascii_case(name);
        let folders = crate::durable::list(project.layout.root())?;
        Ok(metadata.branch(name)?.is_none()
            && !folders.iter().filter_map(|it| it.file_name()?.to_str()).any(has_name)
            && !super::unsettled(project)?.iter().any(|it| has_name(&it.record.run.target)))
    };
    if OwnDatabase::retire(&folder, &is_gone)? || again {
        return OwnDatabase::drop_retired(
            &folder,
            config.mysql.branches.as_ref(),
            config.lock_timeout,
        );
    }
    Ok(Vec::new())
}
