//! Opens a project whose own files are damaged, and makes its metadata anew.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use super::{Access, Config, Layout, Metadata, Project, Record, Sites, not_initialized};
use crate::durable::{self, Lock};
use crate::sqlite::pages::Store;
use crate::tree::{Keeping, Trees};
use crate::{Code, Error, Result};

impl Project {
    /// Opens it for reading with stand-ins for a config or a page store that cannot be read, and
    /// returns what was wrong with those.
    pub fn open_wreck(layout: Layout) -> Result<(Self, Vec<Error>)> {
        let mut faults = Vec::new();
        let mut note = |error: Error| match error.code {
            Code::UnsupportedFormat => Err(error),
            _ => {
                faults.push(error);
                Ok(())
            }
        };
        let config = Config::load(&layout.config())
            .or_else(|error| note(error).map(|()| Config::default()))?;
        let lock = Lock::shared(&layout.store_lock(), config.queue_timeout)?;
        if layout.unfinished_mark().exists() || !Self::exists(&layout)? && !layout.git().exists() {
            return Err(not_initialized());
        }
        let folder = layout.snapshots();
        let pages = Store::open(&folder)
            .or_else(|error| note(error).and_then(|()| Store::keyless(&folder)))?;
        let metadata = match Metadata::open(&layout.metadata(), config.lock_timeout) {
            Err(error) if error.code == Code::UnsupportedFormat => return Err(error),
            metadata => metadata,
        };
        let sites = Sites::find(&layout, &config);
        let trees = Trees::new(&layout.git(), config.scope(&sites.main), Keeping::Nothing);
        let access = Access::Read;
        Ok((Self { layout, config, sites, pages, trees, access, metadata, _lock: lock }, faults))
    }

    /// For a dry run: goes on as if `rebuilt` had been put in place.
    pub fn assume_metadata(&mut self, rebuilt: Metadata) {
        self.metadata = Ok(rebuilt);
    }

    /// Puts `rebuilt` in the place of the metadata, and the old files in `keep_in`. With the project
    /// lock held and readers shut out, no other process has them open.
    pub fn replace_metadata(&mut self, rebuilt: &Metadata, keep_in: &Path) -> Result<()> {
        let _no_readers = Lock::exclusive(&self.layout.store_lock(), self.config.queue_timeout)?;
        let path = self.layout.metadata();
        let draft =
            self.layout.state().join(format!("{}{:x}", durable::TEMP_PREFIX, crate::random_id()?));
        drop(durable::create_new(&draft)?);
        let mut copy = rusqlite::Connection::open(&draft)?;
        rusqlite::backup::Backup::new(&rebuilt.connection, &mut copy)?.step(-1)?;
        crate::sqlite::use_wal(&copy)?;
        drop(copy);
        self.metadata = Err(Error::internal("the metadata is being replaced"));
        // The log goes last: a crash may leave it without its file, but never beside the new one.
        for file in ["", "-wal", "-shm", "-journal"].map(|suffix| beside(&path, suffix)) {
            if let Some(name) = file.file_name().filter(|_| file.exists()) {
                durable::move_file(&file, &keep_in.join(name))?;
            }
        }
        durable::rename_new(&draft, &path)?;
        self.metadata = Metadata::open(&path, self.config.lock_timeout);
        self.metadata().map(drop)
    }
}

/// One of the files that SQLite keeps beside a database.
pub fn beside(database: &Path, suffix: &str) -> PathBuf {
    let mut path = database.as_os_str().to_owned();
    path.push(suffix);
    path.into()
}

impl Metadata {
    /// What these runs, in order, make of an empty project. It is kept in memory.
    pub fn replay<'a>(records: impl IntoIterator<Item = &'a Record>) -> Result<Self> {
        let metadata = Self::in_memory()?;
        records.into_iter().try_for_each(|record| metadata.settle(record))?;
        Ok(metadata)
    }

    /// SQLite's complaints about the file.
    pub fn problems(&self) -> Result<Vec<String>> {
        let check = "SELECT json_quote(integrity_check) FROM pragma_integrity_check \
                     WHERE integrity_check != 'ok'";
        self.select(check, [])
    }

    /// One line for each thing that merges depend on and that journals record.
    pub fn facts(&self) -> Result<BTreeSet<String>> {
        let facts = "
            SELECT json_quote(format('branch %s at snapshot %d', name, body ->> 'head')) FROM branches
            UNION ALL SELECT json_quote(format('band %s of %s for %s', value, name, key))
                FROM branches, json_each(body, '$.bands')
            UNION ALL SELECT json_quote(format('bands of %s up to %d', name, top)) FROM band_tops
            UNION ALL SELECT json_quote(format('snapshot %d', id)) FROM snapshots
            UNION ALL SELECT json_quote(format('the renamings of snapshot %d', id)) FROM snapshots
                WHERE aliases IS NOT NULL AND id NOT IN (
                    -- Format 1 forgot these.
                    SELECT merge.body ->> 'after' FROM runs AS undo JOIN runs AS merge ON merge.id = undo.undoes
                    WHERE merge.body ->> 'after' IS NOT NULL)
            UNION ALL SELECT json_quote(format('the IDs that snapshot %d vacated', child))
                FROM vacancies JOIN edges USING (child, parent) WHERE position = 0
            UNION ALL SELECT json_quote(format('snapshot %d as a parent of %d', parent, child)) FROM edges
            UNION ALL SELECT json_quote(format('run %d as completed', id)) FROM runs
                WHERE body ->> 'status' = 'completed'";
        Ok(self.select(facts, [])?.into_iter().collect())
    }

    /// Copies from `old`, as far as it can be read, what no journal has: conflicts, the choices made
    /// for them, and the runs that met them. False if any of that is lost.
    pub fn adopt_reviews(&self, old: &Self) -> bool {
        let copy = |rows: &str| {
            let table = rows.split(' ').next().unwrap_or(rows);
            for row in
                crate::sqlite::query_rows(&old.connection, &format!("SELECT * FROM {rows}"), &[])?
            {
                let values = crate::sqlite::sql::placeholders(row.len());
                let insert = format!("INSERT OR IGNORE INTO {table} VALUES ({values})");
                self.execute(&insert, rusqlite::params_from_iter(&row))?;
            }
            Ok::<_, Error>(())
        };
        let sound = ["conflicts", "resolutions", "rollback_failures", "logs"]
            .map(|table| format!("{table} WHERE json_valid(body)"));
        let runs = "runs WHERE json_valid(body) AND body ->> 'status' = 'conflicts'";
        sound.iter().map(String::as_str).chain([runs]).filter(|rows| copy(rows).is_err()).count()
            == 0
    }
}
