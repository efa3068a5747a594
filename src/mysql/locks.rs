//! Named locks on the server. A connection keeps one until it ends.

use std::time::Duration;

use super::Server;
use super::session::Session;
use crate::{Code, Error, ErrorKind, Result};

/// Every project that writes to the database takes this one.
pub const AMONG_PROJECTS: &str = "";

pub struct Locks<'a> {
    pub session: &'a Session,
    pub server: &'a Server,
    pub patience: Duration,
}

impl Locks<'_> {
    /// Names count for the whole server, and have at most 64 characters.
    fn name(&self, purpose: &str) -> Result<String> {
        let database = &self.server.credentials.as_ref().map_err(Clone::clone)?.database;
        let hash = blake3::hash(format!("{purpose} {database}").as_bytes());
        Ok(format!("forkpress-{}", &hash.to_hex()[..32]))
    }

    pub fn take(&self, purpose: &str) -> Result<()> {
        let select = format!("SELECT GET_LOCK(?, {})", self.patience.as_secs());
        if self.session.number(&select, &[&self.name(purpose)?])? == Some(1) {
            return Ok(());
        }
        let message = format!("another forkpress is writing to {}", self.server);
        Err(Error::new(ErrorKind::Locked, Code::Locked, message)
            .hint("try again when it has finished, or raise `lock_timeout` in the config"))
    }

    /// For a lock that only this project takes. The caller has the project to itself, so any other
    /// holder is a dead run that the server has not missed yet. Its connection is ended, and waited for.
    pub fn take_over(&self, purpose: &str) -> Result<()> {
        let holder = self.session.number("SELECT IS_USED_LOCK(?)", &[&self.name(purpose)?])?;
        if let Some(id) = holder.filter(|id| *id != i64::from(self.session.id())) {
            // It may have ended by now.
            self.session.attempt(&format!("KILL {id}"), Vec::new()).map(drop)?;
        }
        self.take(purpose)
    }
}
