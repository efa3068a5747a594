//! Puts a state into a branch's new database, through the writer that merges use.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use super::ddl::Ddl;
use super::session::quote;
use super::{Live, Server, catalog, uncarried};
use crate::Result;
use crate::sqlite::pages::Store;
use crate::sqlite::{Database, witness};

/// Returns the state as it is read back. A table is defined as on the first of `models` that has
/// one like it, since only a server knows all of a definition.
pub fn fill(
    server: &mut Server,
    state: &Database,
    models: &[&Server],
    store: &Arc<Store>,
    patience: Duration,
) -> Result<Database> {
    let inherited = define(server, state, models, patience)?;
    if let Some(own) = &mut server.own {
        own.inherited = inherited;
        own.save()?;
    }
    let live = Live::open(server, patience)?;
    live.snapshot(store, None)?;
    live.take_any_value()?;
    live.lock()?;
    live.write(state, witness::read(&state.connection)?.as_ref())?;
    live.commit()?;
    live.snapshot(store, Some(&state.image))
}

/// Makes the empty tables, and returns what they have that no mirror can carry.
fn define(
    server: &Server,
    state: &Database,
    models: &[&Server],
    patience: Duration,
) -> Result<BTreeSet<String>> {
    let (session, counters) = (server.connect_in_utf8(patience)?, state.counters()?);
    let ddl = Ddl { collation: &server.collation(&session)? };
    let read = |model: &&Server| {
        let session = model.connect_in_utf8(patience)?;
        Ok((catalog::by_name(catalog::of_server(&session)?), session))
    };
    let models = models.iter().map(read).collect::<Result<Vec<_>>>()?;
    let described = catalog::of_mirror(&state.connection)?;
    for (key, table) in described.iter().filter(|it| state.schema.table(it.0).is_some()) {
        let name = quote(&table.name);
        let create =
            match models.iter().find(|it| it.0.get(key).is_some_and(|it| it.is_like(table))) {
                Some((_, model)) => {
                    model.query(&format!("SHOW CREATE TABLE {name}"), &[])?[0][1].to_string()
                }
                None => ddl.table(table, 0)?,
            };
        let next = counters.get(key).unwrap_or(&0) + 1;
        [create, format!("ALTER TABLE {name} ENGINE = InnoDB, AUTO_INCREMENT = {next}")]
            .iter()
            .try_for_each(|sql| session.execute(sql, Vec::new()).map(drop))
            .map_err(|error| error.about(format_args!("cannot make {}", table.name)))?;
    }
    uncarried::find(&session, &catalog::by_name(catalog::of_server(&session)?))
}
