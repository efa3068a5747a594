//! One connection to a site's database, through the stages of a run: read, rehearse, hold, write.
//!
//! Nothing here stops the site's writers but the locks on what a plan read.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::changes::Changes;
use super::ddl::Ddl;
use super::definition::Definitions;
use super::guards::Check;
use super::locks::{AMONG_PROJECTS, Locks};
use super::rehearsal::Rehearsal;
use super::schema::Migration;
use super::session::{IDLE, Session};
use super::writer::{Writer, written_meanwhile};
use super::{Server, catalog, counters, mirror, uncarried, witness};
use crate::plan::{self, Lookups, Step, Verdict};
use crate::progress::Task;
use crate::sqlite::pages::{Image, Store};
use crate::sqlite::witness::Witness;
use crate::sqlite::{Database, Scratch};
use crate::{Code, Error, ErrorKind, Result};

/// In seconds: how long the server keeps the locks of a connection that has fallen silent. The
/// site's own writers wait 50 by default.
const IDLE_WITH_LOCKS: u32 = 30;
const LENIENT: &str = "NO_AUTO_VALUE_ON_ZERO,ALLOW_INVALID_DATES";
const MAX_READINGS: usize = 3;

pub struct Live {
    server: Server,
    session: Session,
    patience: Duration,
    /// The last snapshot, which is what a plan starts from.
    last: RefCell<Option<Database>>,
    /// The server's tables, as they were at the last look.
    tables: RefCell<Definitions>,
    /// The plan that is to be written, as its two states, and what it looked up.
    watched: RefCell<Option<([Database; 2], Lookups)>>,
    /// The counters that have been raised for it.
    raised: RefCell<BTreeMap<String, i64>>,
    version: Cell<i64>,
    is_locked: Cell<bool>,
    /// What the present transaction has locked and compared: a snapshot, and a plan's result.
    held: RefCell<Option<[Arc<Image>; 2]>>,
}

impl Live {
    pub fn open(server: &Server, patience: Duration) -> Result<Self> {
        let (last, tables, watched, raised, version, is_locked, held) = Default::default();
        let session = server.connect(patience)?;
        Ok(Self {
            server: server.clone(),
            session,
            patience,
            last,
            tables,
            watched,
            raised,
            version,
            is_locked,
            held,
        })
    }

    pub fn reopen(&self) -> Result<Self> {
        Self::open(&self.server, self.patience)
    }

    fn last(&self) -> Result<Database> {
        self.last
            .borrow()
            .clone()
            .ok_or_else(|| Error::internal("the database was not read before it was written"))
    }

    /// Repeats `work` while others' locks are in its way.
    fn patiently<T>(&self, mut work: impl FnMut() -> Result<T>) -> Result<T> {
        let (start, mut pause) = (Instant::now(), Duration::from_millis(1));
        loop {
            match work() {
                Err(error)
                    if error.kind == ErrorKind::Locked && start.elapsed() < self.patience =>
                {
                    std::thread::sleep(pause);
                    pause = (pause * 2).min(Duration::from_millis(50));
                }
                done => return done,
            }
        }
    }

    pub fn snapshot(&self, store: &Arc<Store>, previous: Option<&Arc<Image>>) -> Result<Database> {
        let previous =
            previous.map_or_else(|| mirror::empty(store), |it| Database::open(Arc::clone(it)))?;
        let (session, is_own) = (&self.session, !self.is_locked.get());
        let read = || {
            self.tables.replace(mirror::own_tables(session, &self.server, &previous)?);
            // A locked transaction has its view from its first plain read, and so after its locks.
            is_own
                .then(|| session.run("START TRANSACTION WITH CONSISTENT SNAPSHOT, READ ONLY"))
                .transpose()?;
            let found = witness::read(session, &self.server, "");
            let read = found.and_then(|it| {
                mirror::refresh(
                    session,
                    &self.server,
                    &self.tables.borrow(),
                    &previous,
                    it.as_ref(),
                )
            });
            let ended = is_own.then(|| session.run("COMMIT")).transpose();
            read.and_then(|database| ended.map(|_| database))
        };
        let is_race =
            |it: &Result<_>| is_own && it.as_ref().is_err_and(|it| it.code == Code::StateRace);
        let mut readings = std::iter::repeat_with(|| self.patiently(read)).take(MAX_READINGS - 1);
        let database = readings.find(|it| !is_race(it)).unwrap_or_else(read)?;
        self.last.replace(Some(database.clone()));
        Ok(database)
    }

    pub fn witness(&self) -> Result<Option<Witness>> {
        // A plain read would fix the transaction's view.
        self.patiently(|| {
            witness::read(
                &self.session,
                &self.server,
                if self.is_locked.get() { "FOR UPDATE" } else { "" },
            )
        })
    }

    pub fn counters(&self) -> Result<BTreeMap<String, i64>> {
        let all = counters::read(&self.session)?;
        let own = self.server.own_tables(&all.keys().map(String::as_str).collect());
        Ok(own.into_iter().map(|name| (name.to_ascii_lowercase(), all[name])).collect())
    }

    /// What the server makes of the way from `before` to `after`. It writes nothing that lasts.
    #[tracing::instrument(level = "debug", name = "rehearse_on_server", skip_all)]
    pub fn rehearse(
        &self,
        [before, after]: [&Database; 2],
        is_going_back: bool,
    ) -> Result<Verdict> {
        let (session, mut verdict) = (&self.server.connect(self.patience)?, Verdict::default());
        self.server.own.is_none().then(|| uncarried::refuse(after)).transpose()?;
        self.server.objection_to_writes(session)?.map_or(Ok(()), Err)?;
        verdict.warnings.extend(self.server.unsynced_commits(session)?.map(|it| it.message));
        let (migration, now) = (Migration::new([before, after])?, self.tables.borrow());
        let ddl = &Ddl { collation: &self.server.collation(session)? };
        migration.check(session, ddl, &now, is_going_back)?;
        let altered = migration.tables();
        if altered.iter().any(|name| !now.contains_key(name)) {
            let all = catalog::of_server(session)?;
            let is_taken = |name: &&String| {
                altered.contains(&name.to_ascii_lowercase())
                    && !now.contains_key(&name.to_ascii_lowercase())
            };
            if let Some(name) = all.iter().map(|it| &it.name).find(is_taken) {
                let message = format!(
                    "the merge would make the table {name}, and {} has one already",
                    self.server
                );
                return Err(Error::failed(Code::UnsupportedSchema, message)
                    .hint("try again; if it lacks the site's prefix but is the site's, add it to `mysql.tables` in the config"));
            }
        }
        let changes = &Changes::new(before, after, session.max_packet);
        for twin in &changes.tables(&migration.described[1])? {
            let now = now.get(&twin.table.name.to_ascii_lowercase());
            now.and_then(|it| self.server.objection_to(it)).map_or(Ok(()), Err)?;
            let checks = &now.map_or(Ok(Vec::new()), |it| catalog::checks(session, it))?;
            self.patiently(|| {
                Rehearsal { session, changes, ddl, twin, now, checks }.run(&mut verdict)
            })?;
        }
        Ok(verdict)
    }

    /// From now on only the writes of others that bear on this plan move the version.
    pub fn watch(&self, planned: &Database, lookups: Lookups) -> Result<()> {
        let before = self.last()?;
        self.raise_counters(&before, planned)?;
        self.watched.replace(Some(([before, planned.clone()], lookups)));
        Ok(())
    }

    /// If any is left to raise, that ends the transaction.
    fn raise_counters(&self, before: &Database, after: &Database) -> Result<()> {
        let (tables, earlier, mut moved) =
            (self.tables.borrow(), before.counters()?, after.counters()?);
        moved.retain(|name, counter| {
            earlier.get(name).is_some_and(|it| it < counter)
                && self.raised.borrow().get(name) < Some(counter)
        });
        let wanted = Vec::from_iter(
            moved.iter().filter_map(|(name, counter)| Some((tables.get(name)?, *counter))),
        );
        if !wanted.is_empty() {
            self.unlock()?;
            self.patiently(|| counters::raise(&self.session, &wanted))?;
        }
        self.raised.borrow_mut().extend(moved);
        Ok(())
    }

    /// Locks all that the way between two states reads. False if any of it is not as in the last snapshot.
    fn hold(&self, [before, after]: [&Database; 2]) -> Result<bool> {
        let (seen, watched, none) = (&self.last()?, self.watched.borrow(), Lookups::default());
        let (session, tables) = (&self.session, &*self.tables.borrow());
        let changes = &Changes::new(before, after, session.max_packet);
        let lookups = watched.as_ref().map_or(&none, |it| &it.1);
        let passes = Check { session, changes, seen, tables, lookups }
            .passes()
            .inspect_err(|_| drop(self.unlock()))?;
        self.held.replace(passes.then(|| [before, after].map(|it| Arc::clone(&it.image))));
        Ok(passes)
    }

    pub fn version(&self) -> i64 {
        self.version.get()
    }

    fn locks<'a>(&'a self, session: &'a Session) -> Locks<'a> {
        Locks { session, server: &self.server, patience: self.patience }
    }

    /// Begins the transaction. It locks the rows of the watched plan, and moves the version if they differ.
    pub fn lock(&self) -> Result<()> {
        let key = witness::prepare(&self.session, &self.server)?;
        let locks = self.locks(&self.session);
        locks.take_over(&key).and_then(|()| locks.take(AMONG_PROJECTS))?;
        let watched = self.watched.borrow().as_ref().map(|it| it.0.clone());
        let is_same = self.patiently(|| {
            self.begin()
                .and_then(|()| watched.iter().try_fold(true, |_, it| self.hold(it.each_ref())))
        })?;
        self.version.set(self.version.get() + i64::from(!is_same));
        Ok(())
    }

    fn begin(&self) -> Result<()> {
        self.session.run(&format!("SET wait_timeout = {IDLE_WITH_LOCKS}"))?;
        self.session.run("START TRANSACTION").map(|()| self.is_locked.set(true))
    }

    fn end(&self, how: &str) -> Result<()> {
        self.held.take();
        if self.is_locked.replace(false) { self.session.run(how) } else { Ok(()) }
    }

    pub fn unlock(&self) -> Result<()> {
        self.end("ROLLBACK")?;
        self.session.run(&format!("SET wait_timeout = {IDLE}"))
    }

    pub fn commit(&self) -> Result<()> {
        self.end("COMMIT")
    }

    /// Writes all that differs between the last snapshot and `after`.
    pub fn write(&self, after: &Database, witness: Option<&Witness>) -> Result<()> {
        let (before, session) = (self.last()?, &self.session);
        let migration = Migration::new([&before, after])?;
        // DDL would wait for this transaction, which in turn could not use a table newer than its view.
        if migration.adds() {
            self.unlock()?;
        }
        self.raise_counters(&before, after)?;
        if !migration.is_empty() {
            self.migrate(|other, ddl, now| migration.add(other, ddl, now))?;
            self.tables.replace(mirror::own_tables(session, &self.server, after)?);
        }
        let key = self.witness_key()?;
        let (changes, tables) =
            (&Changes::new(&before, after, session.max_packet), self.tables.borrow());
        let write = || {
            (!self.is_locked.get()).then(|| self.begin()).transpose()?;
            witness::write(session, &self.server, &key, witness)?;
            let is_held = |[old, new]: &[Arc<Image>; 2]| {
                old.is_identical_to(&before.image) && new.is_identical_to(&after.image)
            };
            let is_held = self.held.borrow().as_ref().is_some_and(is_held);
            if !is_held && !self.hold([&before, after])? {
                return Err(written_meanwhile());
            }
            let task = Task::begin("Writing rows", 0);
            changes.tables(&tables)?.iter().try_for_each(|twin| {
                self.server.objection_to(twin.definition).map_or(Ok(()), Err)?;
                Writer { session, changes, twin }.write(&task)
            })
        };
        // A lock that is not had in time undoes only its statement.
        self.patiently(|| write().inspect_err(|_| drop(self.unlock())))
    }

    /// Raises counters and writes the witness. The caller has locked, and commits.
    pub fn mark(&self, moves: &BTreeMap<String, i64>, witness: &Witness) -> Result<()> {
        let session = &self.session;
        if !moves.is_empty() {
            self.unlock()?;
            let tables = catalog::by_name(catalog::of_server(session)?);
            let wanted = moves.iter().filter_map(|(name, to)| Some((tables.get(name)?, *to)));
            counters::raise(session, &Vec::from_iter(wanted))?;
            self.begin()?;
        }
        witness::write(session, &self.server, &self.witness_key()?, Some(witness))
    }

    fn witness_key(&self) -> Result<String> {
        witness::key(&self.server)?.ok_or_else(|| Error::internal("the database is not locked"))
    }

    /// Lets in what WordPress may have stored, such as an enum's error value. The caller compares.
    pub(super) fn take_any_value(&self) -> Result<()> {
        self.session.run(&format!("SET sql_mode = '{LENIENT}'"))
    }

    /// `after`, with each cell that was written as the transaction now reads it.
    pub fn read_back(&self, after: &Database) -> Result<Database> {
        let (before, mut step, tables) = (self.last()?, Step::default(), self.tables.borrow());
        let changes = &Changes::new(&before, after, self.session.max_packet);
        for twin in &changes.tables(&tables)? {
            Writer { session: &self.session, changes, twin }.read_back(&mut step)?;
        }
        if step.is_empty() {
            return Ok(after.clone());
        }
        let scratch = Scratch::of(after)?;
        plan::apply(&scratch.connection, &step)?;
        scratch.finish()
    }

    /// DDL has a connection of its own: it would commit this one's transaction, and its names are UTF-8.
    fn migrate<T>(
        &self,
        work: impl Fn(&Session, &Ddl<'_>, &Definitions) -> Result<T>,
    ) -> Result<T> {
        let other = self.server.connect(self.patience)?;
        let ddl = Ddl { collation: &self.server.collation(&other)? };
        let key = witness::key(&self.server)?.unwrap_or_default();
        self.locks(&other).take_over(&format!("{key} definitions"))?;
        self.patiently(|| work(&other, &ddl, &catalog::by_name(catalog::of_server(&other)?)))
    }

    /// Takes away the tables, columns and indexes that `other` has and `kept` lacks. Returns warnings.
    pub fn settle_schema(&self, kept: &Database, other: &Database) -> Result<Vec<String>> {
        let migration = Migration::new([other, kept])?;
        if migration.is_empty() {
            return Ok(Vec::new());
        }
        self.migrate(|session, ddl, now| migration.take_away(session, ddl, now))
    }

    /// Ends the connection of a dead run, which the server may not have missed yet, and waits for
    /// its transaction to commit or roll back.
    pub fn settle_last_commit(&self) -> Result<()> {
        let Some(key) = witness::key(&self.server)? else { return Ok(()) };
        self.locks(&self.session).take_over(&key)?;
        self.patiently(|| witness::read(&self.session, &self.server, "FOR UPDATE")).map(drop)
    }

    pub fn interrupter(&self) -> Box<dyn Fn() + Send> {
        let (server, patience, id) = (self.server.clone(), self.patience, self.session.id());
        Box::new(move || {
            drop(server.connect(patience).and_then(|it| it.run(&format!("KILL {id}"))))
        })
    }
}
