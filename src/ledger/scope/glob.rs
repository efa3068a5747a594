//! Whether two path patterns can name the same path. Glob libraries only match a pattern against
//! a path, which cannot tell that `src/**/*.css` meets `src/admin/*`.

#[derive(Clone, Copy)]
enum Token<T> {
    /// Any number of items.
    Many,
    One(T),
}

/// One character; `None` is `?`.
type Letter = Token<Option<char>>;

pub struct Pattern(Vec<Token<Vec<Letter>>>);

pub fn is_glob(text: &str) -> bool {
    text.contains(['*', '?'])
}

impl Pattern {
    /// `*` and `?` stay inside one name, and `**` spans folders. Brackets and braces are letters.
    pub fn glob(path: &str) -> Self {
        let letter = |c| match c {
            '*' => Token::Many,
            '?' => Token::One(None),
            c => Token::One(Some(c)),
        };
        let name = |name: &str| match name {
            "**" | "." => Token::Many,
            _ => Token::One(name.chars().map(letter).collect()),
        };
        Self(path.split('/').map(name).collect())
    }

    pub fn literal(path: &str) -> Self {
        let name = |name: &str| Token::One(name.chars().map(|c| Token::One(Some(c))).collect());
        Self(path.split('/').map(name).collect())
    }

    pub fn and_below(mut self) -> Self {
        self.0.push(Token::Many);
        self
    }

    pub fn meets(&self, other: &Self) -> bool {
        meet(&self.0, &other.0, |a, b| meet(a, b, |a, b| a.is_none() || b.is_none() || a == b))
    }
}

/// Walks both patterns over one imagined input. `row[j]` says that the first `i` tokens of `a` and
/// the first `j` of `b` can have read the same items.
fn meet<T>(a: &[Token<T>], b: &[Token<T>], agree: impl Fn(&T, &T) -> bool) -> bool {
    let mut row = vec![false; b.len() + 1];
    row[0] = true;
    for i in 0..=a.len() {
        let mut next = vec![false; b.len() + 1];
        for j in 0..=b.len() {
            if !row[j] {
                continue;
            }
            match (a.get(i), b.get(j)) {
                (None, None) => return true,
                (Some(Token::One(x)), Some(Token::One(y))) => next[j + 1] |= agree(x, y),
                (Some(Token::Many), _) | (_, Some(Token::Many)) => {
                    next[j] = true;
                    if j < b.len() {
                        row[j + 1] = true;
                    }
                }
                _ => {}
            }
        }
        row = next;
    }
    false
}

#[cfg(test)]
mod tests {
    use super::*;

    fn all_words(alphabet: &str, longest: usize) -> Vec<String> {
        let mut words = vec![String::new()];
        let mut start = 0;
        for _ in 0..longest {
            let shorter = words[start..].to_vec();
            start = words.len();
            words.extend(
                shorter.iter().flat_map(|word| alphabet.chars().map(move |c| format!("{word}{c}"))),
            );
        }
        words
    }

    fn matches(pattern: &[u8], word: &[u8]) -> bool {
        match pattern {
            [] => word.is_empty(),
            [b'*', rest @ ..] => (0..=word.len()).any(|skip| matches(rest, &word[skip..])),
            [c, rest @ ..] => {
                word.first().is_some_and(|w| *c == b'?' || w == c) && matches(rest, &word[1..])
            }
        }
    }

    #[test]
    fn two_patterns_meet_exactly_when_some_name_matches_both() {
        let (patterns, words) = (all_words("ab*?", 3), all_words("ab", 6));
        for a in &patterns {
            for b in &patterns {
                let both =
                    |word: &String| [a, b].iter().all(|p| matches(p.as_bytes(), word.as_bytes()));
                assert_eq!(
                    Pattern::glob(a).meets(&Pattern::glob(b)),
                    words.iter().any(both),
                    "{a} {b}"
                );
            }
        }
    }
}
