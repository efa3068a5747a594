//! Just enough of SQLite's grammar to take stored DDL apart and to compare it by structure.

pub fn quote(identifier: &str) -> String {
    format!("\"{}\"", identifier.replace('"', "\"\""))
}

/// `"a", "b"`
pub fn quote_all(identifiers: impl IntoIterator<Item = impl AsRef<str>>) -> String {
    identifiers.into_iter().map(|name| quote(name.as_ref())).collect::<Vec<_>>().join(", ")
}

/// `"a" IS ? AND "b" IS ?`
pub fn match_all(identifiers: impl IntoIterator<Item = impl AsRef<str>>) -> String {
    let terms = identifiers.into_iter().map(|name| format!("{} IS ?", quote(name.as_ref())));
    terms.collect::<Vec<_>>().join(" AND ")
}

/// `?, ?`
pub fn placeholders(count: usize) -> String {
    vec!["?"; count].join(", ")
}

#[derive(Clone, Copy, Debug)]
pub struct Token<'a> {
    pub text: &'a str,
    start: usize,
    /// How many brackets enclose it. A bracket does not enclose itself.
    pub depth: usize,
}

impl Token<'_> {
    /// Whether it is one of `keywords`, unquoted.
    pub fn is_any(&self, keywords: &[&str]) -> bool {
        keywords.iter().any(|keyword| self.text.eq_ignore_ascii_case(keyword))
    }

    fn unquoted(&self) -> String {
        let inner = || self.text.get(1..self.text.len() - 1).unwrap_or_default();
        match self.text.as_bytes()[0] {
            b'"' => inner().replace("\"\"", "\""),
            b'`' => inner().replace("``", "`"),
            b'[' => inner().into(),
            _ => self.text.into(),
        }
    }
}

/// Splits SQL into tokens, without spaces and comments.
pub fn tokenize(sql: &str) -> Vec<Token<'_>> {
    let is_word = |c: char| c.is_ascii_alphanumeric() || matches!(c, '_' | '$') || !c.is_ascii();
    let (mut tokens, mut start, mut depth) = (Vec::new(), 0, 0usize);
    while let Some(first) = sql[start..].chars().next() {
        let rest = &sql[start..];
        let through = |end: &str, from: usize| {
            rest[from..].find(end).map_or(rest.len(), |at| from + at + end.len())
        };
        let (length, kept) = match first {
            _ if rest.starts_with("--") => (through("\n", 2), false),
            _ if rest.starts_with("/*") => (through("*/", 2), false),
            _ if first.is_ascii_whitespace() => (1, false),
            _ if is_word(first) => (rest.find(|c| !is_word(c)).unwrap_or(rest.len()), true),
            '[' => (through("]", 1), true),
            '\'' | '"' | '`' => {
                let mut end = through(&rest[..1], 1);
                while rest[end..].starts_with(first) {
                    end = through(&rest[..1], end + 1);
                }
                (end, true)
            }
            _ => (1, true),
        };
        if kept {
            depth = depth.saturating_sub(usize::from(first == ')'));
            tokens.push(Token { text: &rest[..length], start, depth });
            depth += usize::from(first == '(');
        }
        start += length;
    }
    tokens
}

/// The text that `tokens` cover in `sql`.
pub fn span<'a>(sql: &'a str, tokens: &[Token<'_>]) -> &'a str {
    match (tokens.first(), tokens.last()) {
        (Some(first), Some(last)) => &sql[first.start..last.start + last.text.len()],
        _ => "",
    }
}

/// A spelling that ignores layout, comments, quoting and the case of names.
pub fn structure(tokens: &[Token<'_>]) -> String {
    let spell = |(position, token): (usize, &Token<'_>)| {
        // After DEFAULT, SQLite takes a quoted name as text.
        let is_default = position > 0 && tokens[position - 1].is_any(&["default"]);
        if token.text.starts_with('\'') || is_default && token.text.starts_with('"') {
            token.text.into()
        } else {
            token.unquoted().to_ascii_lowercase()
        }
    };
    tokens.iter().enumerate().map(spell).collect::<Vec<_>>().join(" ")
}

/// The comma-separated items in the first brackets, and what follows those brackets.
pub fn bracketed<'t, 'a>(tokens: &'t [Token<'a>]) -> (Vec<&'t [Token<'a>]>, &'t [Token<'a>]) {
    let open = tokens.iter().position(|token| token.depth > 0).unwrap_or(tokens.len());
    let inside = tokens[open..].iter().take_while(|token| token.depth > 0).count();
    let items = tokens[open..open + inside].split(|token| token.depth == 1 && token.text == ",");
    (items.collect(), tokens.get(open + inside + 1..).unwrap_or_default())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn structure_ignores_spelling_but_not_literals() {
        let of = |sql| structure(&tokenize(sql));
        assert_eq!(
            of("CREATE TABLE `A`(x /* , */ INT) -- y"),
            of("create table \"a\" ( [X] int )")
        );
        assert_ne!(of("x DEFAULT 'a'"), of("x DEFAULT 'A'"));
        assert_ne!(of("x DEFAULT \"a\""), of("x DEFAULT \"A\""));
    }

    #[test]
    fn items_are_split_at_the_top_level_only() {
        let sql = "CREATE TABLE \"t(\" (a DEFAULT 'it''s, (', b CHECK (b IN (1, 2))) STRICT";
        let tokens = tokenize(sql);
        let (items, rest) = bracketed(&tokens);
        let items: Vec<_> = items.iter().map(|item| span(sql, item)).collect();
        assert_eq!(items, ["a DEFAULT 'it''s, ('", "b CHECK (b IN (1, 2))"]);
        assert_eq!(span(sql, rest), "STRICT");
    }

    #[test]
    fn unfinished_text_ends_with_the_input() {
        for sql in ["'", "\"é", "[", "/*", "--", ")))(", "`a``"] {
            let tokens = tokenize(sql);
            assert!(structure(&tokens).len() <= 2 * sql.len());
            assert!(bracketed(&tokens).1.is_empty());
        }
    }
}
