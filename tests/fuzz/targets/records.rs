//! Journals and scopes.

use forkpress::ledger::{CheckConflicts, Home, Ledger, PublishIntent, RegisterAgent};
use forkpress::operation::Journal;
use forkpress::project::{Config, Layout, Metadata, Status};
use forkpress::{Code, Error, Result};
use tempfile::TempDir;

use super::{joined, parts};

/// Reads a journal, and rebuilds the metadata and its graph from it, as a repair does.
pub fn journal(input: &[u8]) -> bool {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(file.path(), input).unwrap();
    let mut journal = match Journal::load(file.path()) {
        Ok(journal) => journal.unwrap(),
        Err(error) => {
            assert!([Code::CorruptStore, Code::UnsupportedFormat].contains(&error.code), "{error}");
            return false;
        }
    };
    let written = serde_json::to_value(&journal).unwrap();
    let reread: Journal = serde_json::from_value(written.clone()).unwrap();
    assert_eq!(serde_json::to_value(reread).unwrap(), written);

    journal.record.run.status = Status::Completed;
    let rebuild = || -> Result<()> {
        let metadata = Metadata::replay([&journal.record])?;
        let heads: Vec<_> = metadata.branches()?.iter().map(|branch| branch.head).collect();
        let ancestry = metadata.ancestry()?;
        ancestry.nearest_common(&heads[..heads.len() / 2], &heads[heads.len() / 2..]);
        ancestry.with_bases(heads.iter().copied().collect());
        metadata.events()?;
        metadata.lines()?;
        metadata.facts().map(drop)
    };
    rebuild().is_ok()
}

/// The sample is in format 1, and stays as it is: that format must always open.
pub fn journal_samples() -> Vec<Vec<u8>> {
    vec![include_bytes!("journal.json").into()]
}

struct Office {
    ledger: Ledger,
    agent: String,
    _folder: TempDir,
}

thread_local! {
    static OFFICE: Office = {
        let folder = tempfile::tempdir().unwrap();
        let home = Home::site(Layout::new(folder.path()), Config::parse(b"").unwrap());
        let mut ledger = Ledger::open(&home).unwrap();
        let request = RegisterAgent { name: "a".into(), no_worktree: true, ..Default::default() };
        let agent = ledger.register(&request).unwrap().agent.id;
        Office { ledger, agent, _folder: folder }
    };
}

impl Office {
    /// Whether `tried` meets an intent with the scope `held`. Nothing is kept.
    fn meets(&self, held: &str, tried: &str) -> Result<bool> {
        let mut answer = None;
        let trial = self.ledger.batch(|| -> Result<()> {
            self.ledger.publish(&PublishIntent {
                agent_id: self.agent.clone(),
                task: "t".into(),
                summary: "s".into(),
                scopes: vec![held.into()],
                ..Default::default()
            })?;
            let check = CheckConflicts { scopes: vec![tried.into()], ..Default::default() };
            answer = Some(self.ledger.check_conflicts(&check)?.conflict_count > 0);
            Err(Error::usage("roll back"))
        });
        answer.ok_or(trial.unwrap_err())
    }
}

/// Two scopes are refused as input, or meet whichever came first. Each meets itself.
pub fn scopes(input: &[u8]) -> bool {
    let [a, b] = parts(input).map(String::from_utf8_lossy);
    OFFICE.with(|office| match office.meets(&a, &b) {
        Ok(meets) => {
            assert_eq!(office.meets(&b, &a).unwrap(), meets);
            let replace = format!("{a}=replace");
            assert!(office.meets(&replace, &replace).unwrap_or(true));
            true
        }
        Err(error) => {
            assert_eq!(error.code, Code::InvalidInput, "{error}");
            false
        }
    })
}

pub fn scope_samples() -> Vec<Vec<u8>> {
    joined(&[
        ["file:src/**/*.c?s=replace", "file:./src/x/../admin/"],
        ["symbol:App\\Report::render=remove", "symbol:report.render"],
        ["post:12=replace", "table:wp_posts"],
        ["option:blogname", "api:GET /users"],
    ])
}
