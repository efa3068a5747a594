//! A database file with a page store beside it, for unit tests.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use crate::Result;
use crate::sqlite::pages::Store;
use crate::sqlite::{Database, Live};

pub struct Site {
    pub path: PathBuf,
    store: Arc<Store>,
    _folder: tempfile::TempDir,
}

impl Site {
    pub fn new(sql: &str) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let (path, pages) = (folder.path().join("site.sqlite"), folder.path().join("pages"));
        rusqlite::Connection::open(&path).unwrap().execute_batch(sql).unwrap();
        Store::create(&pages).unwrap();
        Self { path, store: Store::open(&pages).unwrap(), _folder: folder }
    }

    pub fn snapshot(&self) -> Result<Database> {
        Live::open(&self.path, Duration::ZERO)?.snapshot(&self.store, None)
    }
}
