mod check;
mod reduction;
mod repair;
mod wordpress;

use std::fs::OpenOptions;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use serde_json::Value;

use crate::support::{DATABASE, Project};

/// 600 rows, about 30 to a page.
const ITEMS: &str = "
    CREATE TABLE items (id INTEGER PRIMARY KEY AUTOINCREMENT, name TEXT COLLATE NOCASE, body TEXT NOT NULL);
    CREATE INDEX by_name ON items (name);
    INSERT INTO items WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 600)
    SELECT i, 'name ' || i, printf('body of %d %.100c', i, '.') FROM n;";

const PAGE: usize = 4096;

/// The distinct kinds in a list of findings or repairs, sorted.
fn kinds(list: &Value) -> Vec<&str> {
    let all = list.as_array().unwrap().iter().map(|item| item["kind"].as_str().unwrap());
    std::collections::BTreeSet::from_iter(all).into_iter().collect()
}

fn overwrite(path: &Path, offset: usize, bytes: &[u8]) {
    use std::os::unix::fs::PermissionsExt;
    std::fs::set_permissions(path, PermissionsExt::from_mode(0o644)).unwrap();
    OpenOptions::new().write(true).open(path).unwrap().write_all_at(bytes, offset as u64).unwrap();
}

impl Project {
    fn database_file(&self, branch: &str) -> PathBuf {
        self.path(branch).join(DATABASE)
    }

    /// Zeroes the page that holds `text`.
    fn wipe_page_with(&self, branch: &str, text: &str) {
        let path = self.database_file(branch);
        let at = bstr::ByteSlice::find(&std::fs::read(&path).unwrap()[..], text).unwrap();
        overwrite(&path, at / PAGE * PAGE, &[0; PAGE]);
    }

    /// Runs `sql` while SQLite does not keep the index `by_name` up to date.
    fn bypass_index(&self, branch: &str, sql: &str) {
        let redefine = |sql| {
            format!(
                "PRAGMA writable_schema = ON; UPDATE sqlite_schema SET sql = {sql} WHERE name = 'by_name'"
            )
        };
        self.sql(branch, &redefine("sql || ' WHERE 0'"));
        self.sql(branch, sql);
        self.sql(branch, &redefine("replace(sql, ' WHERE 0', '')"));
    }

    /// The files in a folder of `.forkpress`, the largest first.
    fn stored(&self, folder: &str) -> Vec<PathBuf> {
        let entries = self.path(".forkpress").join(folder).read_dir().unwrap();
        let mut paths: Vec<_> = entries.map(|entry| entry.unwrap().path()).collect();
        paths.sort_by_key(|path| std::cmp::Reverse(path.metadata().unwrap().len()));
        paths
    }

    /// Runs a check that must find errors, and gives the kinds of all its findings.
    #[track_caller]
    fn finds(&self, flags: &str) -> Vec<String> {
        let data = self.run(&format!("integrity check {flags}")).data(5);
        for finding in data["findings"].as_array().unwrap() {
            assert!(
                ["subject", "message", "remedy"].iter().all(|key| finding[key].as_str() > Some(""))
            );
        }
        kinds(&data["findings"]).into_iter().map(String::from).collect()
    }

    #[track_caller]
    fn expect_clean(&self) -> Value {
        let data = self.ok("integrity check --full");
        assert_eq!(data["findings"], serde_json::json!([]));
        data
    }

    /// A dry run must change nothing and foresee the repair, and a second repair must do nothing.
    #[track_caller]
    fn repair(&self) -> Value {
        let files = || {
            let mut files = crate::support::files(&self.root);
            files.retain(|path, _| {
                !["-wal", "-shm", ".lock"].iter().any(|end| path.to_string_lossy().ends_with(end))
            });
            (files, ["main", "work"].map(|branch| std::fs::read(self.database_file(branch)).ok()))
        };
        let before = files();
        let foreseen = self.ok("integrity repair --dry-run");
        assert!(files() == before, "the dry run changed something");
        let done = self.ok("integrity repair");
        assert_eq!(kinds(&foreseen["repairs"]), kinds(&done["repairs"]));
        let after = files();
        assert_eq!(self.ok("integrity repair")["repairs"], serde_json::json!([]));
        assert!(files() == after, "the second repair changed something");
        self.expect_clean();
        done
    }
}
