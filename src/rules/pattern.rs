//! Names with wildcards.

use serde::{Deserialize, Serialize};

/// Names that match in any case. A `*` stands for anything.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
pub struct Patterns(pub Vec<String>);

impl Patterns {
    pub fn contains(&self, name: &[u8]) -> bool {
        self.0.iter().any(|pattern| Self::matches(pattern, name))
    }

    pub fn matches(pattern: &str, name: &[u8]) -> bool {
        let Some((head, rest)) = pattern.split_once('*') else {
            return name.eq_ignore_ascii_case(pattern.as_bytes());
        };
        let Some((start, after)) = name.split_at_checked(head.len()) else { return false };
        let ends = |tail: &str| match after.len().checked_sub(tail.len()) {
            _ if tail.contains('*') => {
                (0..=after.len()).any(|at| Self::matches(tail, &after[at..]))
            }
            at => at.is_some_and(|at| after[at..].eq_ignore_ascii_case(tail.as_bytes())),
        };
        start.eq_ignore_ascii_case(head.as_bytes()) && ends(rest)
    }
}

#[cfg(test)]
mod tests {
    use super::Patterns;

    #[test]
    fn a_star_stands_for_anything() {
        let matches = |pattern, name: &str| Patterns::matches(pattern, name.as_bytes());
        assert!(matches("home", "Home") && matches("_t_*", "_t_x") && matches("*_x", "wp_x"));
        assert!(matches("*b*", "abc") && matches("*", "") && matches("a_*_c", "a_12_c"));
        assert!(!matches("home", "homes") && !matches("_t_*", "a_t_x") && !matches("*_x", "_xy"));
        assert!(!matches("ab*ba", "aba"));
    }
}
