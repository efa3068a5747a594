//! What SQLite's own checks say.

use crate::sqlite::{Database, Value};
use crate::{Code, Error, Result};

/// The complaints of one of SQLite's checks.
pub(super) fn verdicts(database: &Database, pragma: &str) -> Result<Vec<String>> {
    let read = || {
        let mut statement = database.connection.prepare(pragma)?;
        let said = statement.query_map([], |row| Ok(Value::from(row.get_ref(0)?).to_string()))?;
        Ok::<_, Error>(said.map(|said| Ok(said?)).collect::<Vec<_>>())
    };
    // The check itself may trip over damage, after it has reported some.
    let or_trip = |said: Result<String>| match said {
        Err(error) if error.code == Code::CorruptDatabase => Ok(error.message),
        said => said,
    };
    let said = read().unwrap_or_else(|error| vec![Err(error)]);
    let said = said.into_iter().map(or_trip).collect::<Result<Vec<_>>>()?;
    let lines = said.iter().flat_map(|text| text.lines());
    Ok(lines.filter(|line| *line != "ok" && !line.starts_with("***")).map(String::from).collect())
}
