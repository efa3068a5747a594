//! Carries one step out on a scratch copy of a database, and verifies it.

use crate::plan::{self, Refusal, Step};
use crate::sqlite::{Database, Scratch};
use crate::{Code, Error, Result, verify};

#[tracing::instrument(level = "debug", skip_all)]
pub fn rehearse(database: &Database, step: &Step) -> Result<Result<Database, Vec<Refusal>>> {
    if step.is_empty() {
        return Ok(Ok(database.clone()));
    }
    let scratch = Scratch::of(database)?;
    let refusals = plan::apply(&scratch.connection, step)?;
    if !refusals.is_empty() {
        return Ok(Err(refusals));
    }
    let result = scratch.finish()?;
    verify::reconcile(database, &result, step)?;
    Ok(Ok(result))
}

/// The verified state after a step that no constraint should stand in the way of.
pub fn rehearse_exactly(database: &Database, step: &Step) -> Result<Database> {
    rehearse(database, step)?.map_err(|refusals| {
        Error::failed(
            Code::Constraint,
            format!("the schema refuses a derived change: {}", refusals[0].reason()),
        )
        .hint("remove that constraint, or make the two sides agree by hand")
    })
}
