//! The MySQL functions that WordPress's SQLite driver adds in PHP. A `CHECK`, a default or a view
//! may call them, and SQLite refuses to touch such a table without them.
//!
//! Each gives what the driver gives, quirks included. Where only PHP knows that, as for a date in
//! words or a pattern with a lookahead, it gives NULL, which a `CHECK` accepts.

use std::cmp::Ordering;
use std::net::Ipv4Addr;

use base64::prelude::{BASE64_STANDARD, Engine};
use bstr::ByteSlice;
use jiff::Timestamp;
use jiff::civil::DateTime;
use jiff::tz::TimeZone;
use md5::{Digest, Md5};
use regex_lite::RegexBuilder;
use rusqlite::Connection;
use rusqlite::functions::FunctionFlags;

use super::Value;

type Function = fn(&[Value]) -> Option<Value>;

const DATE_AND_TIME: &str = "%F %T";

/// `if` and `unhex` are missing because SQLite has its own.
const FUNCTIONS: &[(&[&str], Function)] = &[
    (&["now", "localtime", "localtimestamp", "utc_timestamp"], |_| now(DATE_AND_TIME)),
    (&["curdate", "utc_date"], |_| now("%F")),
    (&["utc_time"], |_| now("%T")),
    (&["year"], |it| digits_of_date(it, 0..4)),
    (&["month", "monthnum"], |it| digits_of_date(it, 5..7)),
    (&["day"], |it| digits_of_date(it, 8..10)),
    (&["dayofmonth"], |it| integer(date(it, 0)?.day())),
    (&["hour"], |it| integer(date(it, 0)?.hour())),
    (&["minute"], |it| integer(date(it, 0)?.minute())),
    (&["second"], |it| integer(date(it, 0)?.second())),
    (&["week"], |it| integer(date(it, 0)?.date().iso_week_date().week())),
    (&["weekday"], |it| integer(date(it, 0)?.weekday().to_monday_zero_offset())),
    (&["dayofweek"], |it| integer(date(it, 0)?.weekday().to_sunday_one_offset())),
    (&["datediff"], |it| {
        let days = date(it, 0)?.duration_since(date(it, 1)?).as_hours() / 24;
        Some(Value::text(days.to_string()))
    }),
    (&["unix_timestamp"], |it| match it {
        [] | [Value::Null] => integer(Timestamp::now().as_second()),
        _ => integer(TimeZone::UTC.to_timestamp(date(it, 0)?).ok()?.as_second()),
    }),
    (&["from_unixtime"], |it| {
        let [seconds] = it else { return None };
        let time = Timestamp::from_second(seconds.as_integer()?).ok()?;
        Some(Value::text(time.strftime(DATE_AND_TIME).to_string()))
    }),
    (&["regexp"], |it| regexp(&text(it, 0)?, &text(it, 1).unwrap_or_default())),
    (&["md5"], |it| Some(Value::text(hex::encode(Md5::digest(text(it, 0).unwrap_or_default()))))),
    (&["isnull"], |it| integer(*it.first()? == Value::Null)),
    (&["least"], |it| it.iter().min_by(|a, b| compare(a, b)).cloned()),
    (&["greatest"], |it| it.iter().max_by(|a, b| compare(a, b)).cloned()),
    (&["field"], |it| {
        let is_it = |&at: &usize| Some(text(it, at)?.eq_ignore_ascii_case(&text(it, 0)?));
        integer((1..it.len()).find(|at| is_it(at) == Some(true)).unwrap_or(0) as i64)
    }),
    (&["locate"], |it| {
        let (wanted, whole) = (text(it, 0)?, text(it, 1)?);
        let skipped = it.get(2).map_or(Some(0), Value::as_integer)?.try_into().ok()?;
        let mut starts = whole.char_indices().zip(1..).skip(skipped);
        integer(starts.find(|((at, ..), _)| whole[*at..].starts_with(&wanted)).map_or(0, |it| it.1))
    }),
    (&["log"], |it| {
        let logarithm = match it {
            [base, value] => number(value)?.log(number(base)?),
            _ => number(it.first()?)?.ln(),
        };
        Some(Value::Real(logarithm.to_bits()))
    }),
    (&["reverse"], |it| Some(Value::text(text(it, 0)?.chars().rev().collect::<String>()))),
    (&["to_base64"], |it| Some(Value::text(BASE64_STANDARD.encode(text(it, 0)?)))),
    (&["from_base64"], |it| BASE64_STANDARD.decode(text(it, 0)?).ok().map(Value::text)),
    (&["inet_aton"], |it| {
        integer(text(it, 0)?.to_str_lossy().parse::<Ipv4Addr>().map_or(0, u32::from))
    }),
    (&["inet_ntoa"], |it| {
        Some(Value::text(Ipv4Addr::from(it.first()?.as_integer()? as u32).to_string()))
    }),
    (&["_helper_like_to_glob_pattern"], |it| Some(Value::text(like_to_glob(&text(it, 0)?)))),
    (&["version"], |_| Some(Value::text("5.5"))),
    (&["get_lock", "release_lock"], |_| Some(Value::text("1=1"))),
    (&["rand", "ucase", "lcase", "throw"], |_| None),
];

/// Like the driver's, they are not marked deterministic, so no index can depend on them.
pub fn add_driver_functions(connection: &Connection) -> rusqlite::Result<()> {
    for (names, function) in FUNCTIONS {
        for name in *names {
            connection.create_scalar_function(*name, -1, FunctionFlags::SQLITE_UTF8, |call| {
                let arguments: Vec<_> = (0..call.len()).map(|at| call.get_raw(at).into()).collect();
                Ok(function(&arguments).unwrap_or(Value::Null))
            })?;
        }
    }
    Ok(())
}

fn integer(value: impl Into<i64>) -> Option<Value> {
    Some(Value::Integer(value.into()))
}

fn text(arguments: &[Value], at: usize) -> Option<Vec<u8>> {
    arguments.get(at).filter(|value| **value != Value::Null).map(|value| value.bytes().into())
}

fn number(value: &Value) -> Option<f64> {
    value.bytes().to_str().ok()?.parse().ok()
}

/// As PHP orders values: by number if both spell one.
fn compare(a: &Value, b: &Value) -> Ordering {
    match (number(a), number(b)) {
        (Some(a), Some(b)) => a.total_cmp(&b),
        _ => (*a != Value::Null, a.bytes()).cmp(&(*b != Value::Null, b.bytes())),
    }
}

fn now(format: &str) -> Option<Value> {
    Some(Value::text(Timestamp::now().strftime(format).to_string()))
}

fn date(arguments: &[Value], at: usize) -> Option<DateTime> {
    text(arguments, at)?.to_str().ok()?.parse().ok()
}

/// This also reads MySQL's date of all zeros.
fn digits_of_date(arguments: &[Value], range: std::ops::Range<usize>) -> Option<Value> {
    let date = text(arguments, 0).filter(|date| date.get(4) == Some(&b'-'))?;
    integer(date.get(range)?.to_str().ok()?.parse::<u16>().ok()?)
}

/// The driver matches bytes, and ignores case unless the pattern starts with a NUL.
fn regexp(pattern: &[u8], subject: &[u8]) -> Option<Value> {
    let widen = |bytes: &[u8]| bytes.iter().copied().map(char::from).collect::<String>();
    let exact = pattern.strip_prefix(b"\0");
    let mut builder = RegexBuilder::new(&widen(exact.unwrap_or(pattern)));
    let regex = builder.case_insensitive(exact.is_none()).build().ok()?;
    // In PHP, `$` also matches before a last line break.
    let mut subjects = [Some(subject), subject.strip_suffix(b"\n")].into_iter().flatten();
    integer(subjects.any(|subject| regex.is_match(&widen(subject))))
}

fn like_to_glob(pattern: &[u8]) -> Vec<u8> {
    let (mut glob, mut bytes) = (Vec::new(), pattern.iter());
    while let Some(byte) = bytes.next() {
        match byte {
            b'%' => glob.push(b'*'),
            b'_' => glob.push(b'?'),
            _ => match *if *byte == b'\\' { bytes.next().unwrap_or(byte) } else { byte } {
                special @ (b']' | b'*' | b'?') => glob.extend([b'[', special, b']']),
                plain => glob.push(plain),
            },
        }
    }
    glob
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn functions_answer_as_the_driver_does() {
        let connection = Connection::open_in_memory().unwrap();
        add_driver_functions(&connection).unwrap();
        for (call, expected) in [
            ("'ABC' REGEXP '^[a-z]+$'", "1"),
            ("'ABC' REGEXP char(0) || '^[a-z]+$'", "0"),
            ("'a' REGEXP '(?=a)'", "NULL"),
            ("year('0000-00-00 00:00:00')", "0"),
            ("dayofweek('2024-03-03')", "1"),
            ("datediff('2024-03-01', '2024-02-01 00:00:00')", "'29'"),
            ("from_unixtime(unix_timestamp('2024-03-01 10:20:30'))", "'2024-03-01 10:20:30'"),
            ("least('10', 9, 11)", "9"),
            ("field('B', 'a', 'b')", "2"),
            ("locate('b', 'ébb')", "2"),
            ("inet_ntoa(inet_aton('10.0.0.1'))", "'10.0.0.1'"),
            (r"_helper_like_to_glob_pattern('a\%_*%')", "'a%?[*]*'"),
        ] {
            let select = format!("SELECT quote({call})");
            let answer: String = connection.query_row(&select, [], |row| row.get(0)).unwrap();
            assert_eq!(answer, expected, "{call}");
        }
    }
}
