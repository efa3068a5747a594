//! Phrases that several messages share.

/// "1 file", "2 files".
pub fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

/// "a, b and 3 more", for the `first` few of `total` things.
pub fn some_of(first: &[String], separator: &str, total: usize) -> String {
    match total.saturating_sub(first.len()) {
        0 => first.join(separator),
        more => format!("{} and {more} more", first.join(separator)),
    }
}
