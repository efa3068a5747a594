//! Spells a definition for the server. A branch wrote it, so no part of it is taken as SQL unchecked.

use std::sync::LazyLock;

use regex_lite::Regex;

use super::definition::{Column, Definition, Index, NOW};
use super::session::{quote, quote_all};
use crate::{Code, Error, Result};

/// What the driver records where a definition names none. MariaDB 10.11 does not have it.
const DRIVER_COLLATION: &str = "utf8mb4_0900_ai_ci";

static TYPE: LazyLock<Option<Regex>> = LazyLock::new(|| {
    let text = r"'(?:[^'\\]|''|\\\\)*'";
    Regex::new(&format!(r"^(?:\w+(?:\(\d+(?:, ?\d+)?\))?(?: unsigned)?(?: zerofill)?|(?:enum|set)\({text}(?:,{text})*\))$")).ok()
});

pub fn unsafe_change(what: impl std::fmt::Display) -> Error {
    Error::failed(Code::UnsupportedSchema, format!("{what}, which forkpress cannot do safely on MySQL"))
        .hint("make that change on the live site by hand and merge again, or leave its table out, as in `--except table:wp_orders`")
}

fn literal(text: &str) -> String {
    format!("'{}'", text.replace('\\', "\\\\").replace('\'', "''").replace('\0', "\\0"))
}

pub struct Ddl<'a> {
    /// That of the site's other tables.
    pub collation: &'a str,
}

impl Ddl<'_> {
    /// The type, with its collation.
    pub fn storage(&self, column: &Column) -> Result<String> {
        let collation = column.collation.as_deref().filter(|_| column.kind != "json");
        let collation =
            collation.map(|it| if it == DRIVER_COLLATION { self.collation } else { it });
        if !TYPE.as_ref().is_some_and(|it| it.is_match(&column.full_type)) {
            return Err(unsafe_change(format_args!(
                "the column {} gets the type {}",
                column.name, column.full_type
            )));
        }
        Ok(column.full_type.clone()
            + &collation.map(|it| format!(" COLLATE {}", quote(it))).unwrap_or_default())
    }

    pub fn column(&self, column: &Column) -> Result<String> {
        if column.has_expression {
            return Err(unsafe_change(format_args!(
                "the column {} is made from an expression",
                column.name
            )));
        }
        // The driver forgets the digits of a second, and the server wants those of the type.
        let digits = column.full_type.trim_start_matches(char::is_alphabetic);
        let now = format!("{NOW}{digits}");
        let default = column.default.as_deref().map(|default| match column.kind.as_str() {
            _ if column.defaults_to_now() => now.clone(),
            "bit" => format!("b{}", literal(default.trim_matches(['b', '\'']))),
            // MySQL takes a default for these only as an expression.
            kind if kind.ends_with("text") || kind.ends_with("blob") || kind == "json" => {
                format!("({})", literal(default))
            }
            _ => literal(default),
        });
        let parts = [
            Some(format!("{} {}", quote(&column.name), self.storage(column)?)),
            Some(if column.is_nullable { "NULL" } else { "NOT NULL" }.into()),
            default.map(|it| format!("DEFAULT {it}")),
            (column.follows_updates && column.is_moment()).then(|| format!("ON UPDATE {now}")),
            column.is_counter.then(|| "AUTO_INCREMENT".into()),
            (!column.comment.is_empty()).then(|| format!("COMMENT {}", literal(&column.comment))),
        ];
        Ok(Vec::from_iter(parts.into_iter().flatten()).join(" "))
    }

    pub fn index(index: &Index) -> String {
        let terms = index.parts.iter().map(|part| {
            let prefix =
                part.prefix.filter(|_| index.method != "SPATIAL").map(|it| format!("({it})"));
            quote(&part.column)
                + &prefix.unwrap_or_default()
                + if part.descends { " DESC" } else { "" }
        });
        let head = match index.method.as_str() {
            _ if index.is_primary() => "PRIMARY KEY".into(),
            _ if index.is_unique => format!("UNIQUE KEY {}", quote(&index.name)),
            method @ ("FULLTEXT" | "SPATIAL") => format!("{method} KEY {}", quote(&index.name)),
            _ => format!("KEY {}", quote(&index.name)),
        };
        let comment =
            (!index.comment.is_empty()).then(|| format!(" COMMENT {}", literal(&index.comment)));
        format!("{head} ({}){}", Vec::from_iter(terms).join(", "), comment.unwrap_or_default())
    }

    /// It is InnoDB whatever the branch asked for, since no other engine can commit with the rest.
    pub fn table(&self, table: &Definition, counter: i64) -> Result<String> {
        if !table.checks.is_empty() {
            return Err(unsafe_change(format_args!(
                "the table {} is made with a CHECK",
                table.name
            )));
        }
        let mut lines =
            table.columns.iter().map(|it| self.column(it)).collect::<Result<Vec<_>>>()?;
        lines.extend(table.indexes.iter().map(Self::index));
        lines.extend(table.foreign_keys.iter().map(|key| {
            let [own, parents] = [0, 1].map(|side| quote_all(key.columns.iter().map(|it| &it[side])));
            let ([name, parent], [delete, update]) = ([&key.name, &key.parent].map(|it| quote(it)), key.rules());
            format!("CONSTRAINT {name} FOREIGN KEY ({own}) REFERENCES {parent} ({parents}) ON DELETE {delete} ON UPDATE {update}")
        }));
        Ok(format!(
            "CREATE TABLE {} ({}) ENGINE = InnoDB AUTO_INCREMENT = {} COLLATE {} COMMENT {}",
            quote(&table.name),
            lines.join(", "),
            counter + 1,
            quote(self.collation),
            literal(&table.comment)
        ))
    }
}
