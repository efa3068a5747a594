//! Finding the columns that a trigger stamps whenever their row is updated.

use super::sql::{self, Token};
use super::{Object, ObjectKind};

const CLOCKS: [&str; 9] = [
    "current_timestamp",
    "current_date",
    "current_time",
    "'now'",
    "now",
    "utc_timestamp",
    "unix_timestamp",
    "curdate",
    "sysdate",
];
/// Without a time among their arguments, these give the present one.
const TIME_FUNCTIONS: [&str; 6] =
    ["date", "time", "datetime", "julianday", "unixepoch", "strftime"];
const CASE_WORDS: [&str; 8] = ["case", "when", "then", "else", "end", "is", "not", "null"];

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
                    && is_stamp(value, &name(column))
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

fn is_stamp(value: &[Token], column: &str) -> bool {
    // The highest of only some rows, as of one list, is a position that people may choose too.
    let is_sequence = !value.iter().any(|token| token.is_any(&["where"]));
    let words = computation(value);
    let words: Vec<_> = words.iter().map(String::as_str).collect();
    is_clock(&words, column) || is_increment(&words, column, is_sequence)
}

/// What works a value out: a subselect counts as what it selects, and a name has no table.
fn computation(value: &[Token]) -> Vec<String> {
    let (mut words, mut skipped_depth) = (Vec::new(), usize::MAX);
    for token in value {
        if token.depth >= skipped_depth {
            continue;
        }
        skipped_depth = usize::MAX;
        if token.is_any(&["from", "where", "limit"]) {
            skipped_depth = token.depth;
        } else if token.text == "." && words.last().is_some_and(|word: &String| is_name(word)) {
            words.pop();
        } else if !token.is_any(&["select"]) {
            words.push(name(token).to_ascii_lowercase());
        }
    }
    words
}

fn is_name(word: &str) -> bool {
    word.starts_with(|first: char| first.is_alphabetic() || first == '_')
}

/// Whether it depends on the time, and on no other column. It may choose to keep its own value.
fn is_clock(words: &[&str], column: &str) -> bool {
    let is_now = |at: usize| match words[at..] {
        [function, "(", ")", ..] | [function @ "strftime", "(", _, ")", ..] => {
            TIME_FUNCTIONS.contains(&function) || CLOCKS.contains(&function)
        }
        _ => CLOCKS.contains(&words[at]),
    };
    let only_chooses = !words.iter().any(|word| ["|", "+", "-"].contains(word));
    let is_data = |at: usize| {
        let word = words[at];
        let is_call = words.get(at + 1) == Some(&"(");
        let is_cast = word == "as" || at > 0 && words[at - 1] == "as";
        let is_keyword = is_cast || CLOCKS.contains(&word) || CASE_WORDS.contains(&word);
        let is_kept = word == column && only_chooses;
        is_name(word) && !is_call && !is_keyword && !is_kept
    };
    (0..words.len()).any(is_now) && !(0..words.len()).any(is_data)
}

/// One more than its own value, or than the highest so far. A missing one may count as 0.
fn is_increment(words: &[&str], column: &str, is_sequence: bool) -> bool {
    let is_padding = |word: &&str| ["(", ")", ",", "0", "coalesce", "ifnull"].contains(word);
    match Vec::from_iter(words.iter().copied().filter(|word| !is_padding(word)))[..] {
        [own, "+", "1"] | ["1", "+", own] => own == column,
        ["max", _, "+", "1"] | ["1", "+", "max", _] => is_sequence,
        _ => false,
    }
}
