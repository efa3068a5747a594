//! `database.sql`: the same bytes for the same rows, one row a line, without secrets and,
//! by default, without personal data.

use bstr::ByteSlice;

use crate::Result;
use crate::content::{REDACTED, SecretColumns, redact};
use crate::merge::{Destination, Setting};
use crate::project::Project;
use crate::sqlite::sql::{quote, quote_all};
use crate::sqlite::{Database, ObjectKind, Row, Table, Value};
use crate::wordpress::{Core, Hidden, Sieve, WordPress, is_transient};

/// Past this size, tables are listed without their rows.
const MAX_BYTES: usize = 256 << 20;

const HEADER: &str = "-- Made by forkpress, and read-only. Secrets are redacted, and transients \
                      are left out.\n";

const WITHOUT_PEOPLE: &str = "-- So are live-only data, such as orders, and contact details.\n";

pub fn dump(project: &Project, database: &Database) -> Result<Vec<u8>> {
    let (config, trees, destination) = (&project.config, &project.trees, Destination::none());
    let setting =
        Setting { application: &Core, config, rules: config.rulebook(), trees, destination };
    let wordpress = WordPress::of(setting, database);
    let hidden = Hidden { people: !config.serve.show_personal_data, keys: true };
    let mut out = Vec::from(HEADER);
    out.extend(if hidden.people { WITHOUT_PEOPLE } else { "" }.bytes());
    // A search index repeats, in pieces, what is redacted elsewhere.
    let is_shown = |name: &str| {
        !name.starts_with("_wp_sqlite_")
            && name != "_mysql_data_types_cache"
            && database.schema.table(name).is_none_or(|table| table.shadow_of.is_none())
    };
    for (_, table) in database.schema.tables.iter().filter(|(name, _)| is_shown(name)) {
        out.extend(format!("\n{};\n", table.sql).bytes());
        rows(database, table, &wordpress.sieve(table, hidden), &mut out)?;
    }
    out.push(b'\n');
    for object in database.schema.objects.values() {
        if object.kind == ObjectKind::VirtualTable || is_shown(&object.table) {
            out.extend(format!("{};\n", object.definition.sql).bytes());
        }
    }
    Ok(out)
}

fn rows(database: &Database, table: &Table, sieve: &Sieve<'_>, out: &mut Vec<u8>) -> Result<()> {
    let stored = table.columns.iter().filter(|column| !column.generated);
    let names: Vec<_> = stored.map(|column| column.name.as_str()).collect();
    let secrets = SecretColumns::new(&table.name, &names);

    // The key alone may tie, since it may hold NULL.
    let ties = names.iter().copied().filter(|_| !table.keyed_by_rowid);
    let keys = table.key.iter().map(|name| quote(name));
    let order: Vec<_> =
        keys.chain(ties.map(|name| format!("{} COLLATE BINARY", quote(name)))).collect();
    let (name, columns) = (quote(&table.name), quote_all(&names));
    let select = format!("SELECT {columns} FROM {name} ORDER BY {}", order.join(", "));
    let mut statement = database.connection.prepare(&select)?;
    let mut rows = statement.query([])?;
    while let Some(row) = rows.next()? {
        if out.len() > MAX_BYTES {
            out.extend(b"-- Further rows are left out: the dump is too large.\n");
            break;
        }
        let cells = (0..names.len()).map(|at| row.get_ref(at).map(Value::from));
        let row = Row { rowid: None, cells: cells.collect::<Result<_, _>>()? };
        let Some(Row { cells, .. }) = sieve.sift(&row) else { continue };
        let labels = secrets.labels.iter().filter_map(|at| cells[*at].as_text());
        if labels.clone().any(is_transient) {
            continue;
        }
        out.extend(format!("INSERT INTO {name} VALUES (").bytes());
        for (at, cell) in cells.iter().enumerate() {
            out.extend(if at == 0 { "" } else { ", " }.bytes());
            literal(cell, secrets.is_secret(at, labels.clone()), out);
        }
        out.extend(b");\n");
    }
    Ok(())
}

fn literal(cell: &Value, is_secret: bool, out: &mut Vec<u8>) {
    let spelled = match cell {
        Value::Null => "NULL".into(),
        _ if is_secret && !cell.bytes().is_empty() => format!("'{REDACTED}'"),
        Value::Text(bytes) => text(&redact(bytes)),
        Value::Blob(bytes) => format!("x'{}'", hex::encode(redact(bytes))),
        Value::Real(bits) if f64::from_bits(*bits).is_infinite() => {
            cell.to_string().replace("inf", "9e999")
        }
        Value::Integer(_) | Value::Real(_) => cell.to_string(),
    };
    out.extend(spelled.bytes());
}

/// On one line, so that `grep` and `diff` show whole rows.
fn text(bytes: &[u8]) -> String {
    let Some(text) = bytes.to_str().ok().filter(|text| !text.contains('\0')) else {
        return format!("CAST(x'{}' AS TEXT)", hex::encode(bytes));
    };
    let mut spelled = format!("'{}'", text.replace('\'', "''"));
    for (character, letter) in [('\n', 'n'), ('\r', 'r')] {
        if text.contains(character) {
            let mut marks = (0..)
                .map(|n| if n == 0 { format!("\\{letter}") } else { format!("\\{letter}{n};") });
            let mark = marks.find(|mark| !spelled.contains(mark)).unwrap_or_default();
            let escaped = spelled.replace(character, &mark);
            spelled = format!("replace({escaped}, '{mark}', char({}))", u32::from(character));
        }
    }
    spelled
}
