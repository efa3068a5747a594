//! Finding the columns that a trigger stamps whenever their row is updated.

use super::sql::{self, Token};
use super::{Object, ObjectKind};

const CLOCKS: [&str; 10] = [
    "current_timestamp",
    "current_date",
    "current_time",
    "'now'",
    "now",
    "utc_timestamp",
    "unix_timestamp",
    "unixepoch",
    "datetime",
    "curdate",
];

/// What ends the assignments of an `UPDATE`.
const AFTER_SET: [&str; 3] = ["where", "from", ";"];

impl Object {
    /// The columns of its own table, in lower case, that an update trigger sets to the time or
    /// raises by one.
    pub fn stamped_columns(&self) -> Vec<String> {
        let tokens = sql::tokenize(&self.definition.sql);
        let body = tokens.iter().position(|token| token.is_any(&["begin"])).unwrap_or(0);
        let is_update = |token: &Token| token.is_any(&["update"]);
        if self.kind != ObjectKind::Trigger || !tokens[..body].iter().any(is_update) {
            return Vec::new();
        }
        let mut columns = Vec::new();
        for statement in tokens[body..].split(is_update).skip(1) {
            let mut parts = statement.splitn(2, |token| token.is_any(&["set"]));
            let (Some([.., table]), Some(rest)) = (parts.next(), parts.next()) else { continue };
            let assignments =
                rest.split(|token| token.depth == 0 && token.is_any(&AFTER_SET)).next();
            for assignment in
                assignments.unwrap_or_default().split(|it| it.depth == 0 && it.text == ",")
            {
                if let [column, _, value @ ..] = assignment
                    && name(table) == self.table
                    && (is_clock(value) || is_increment(value, &name(column)))
                {
                    columns.push(name(column));
                }
            }
        }
        columns
    }
}

fn name(token: &Token) -> String {
    sql::structure(std::slice::from_ref(token))
}

/// Whether it depends on the time, and on no column.
fn is_clock(value: &[Token]) -> bool {
    let is_column = |(at, token): (usize, &Token)| {
        let is_call = value.get(at + 1).is_some_and(|next| next.text == "(");
        let is_name = token.text.starts_with(|c: char| c.is_alphabetic() || "_\"`[".contains(c));
        let is_cast = token.is_any(&["as"]) || at > 0 && value[at - 1].is_any(&["as"]);
        is_name && !is_call && !is_cast && !token.is_any(&CLOCKS)
    };
    value.iter().any(|token| token.is_any(&CLOCKS)) && !value.iter().enumerate().any(is_column)
}

fn is_increment(value: &[Token], column: &str) -> bool {
    let value = sql::structure(value);
    ["", "old . ", "new . "].iter().any(|row| value == format!("{row}{column} + 1"))
}
