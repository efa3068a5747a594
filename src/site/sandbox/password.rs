//! Takes the live database's password out of a copy's files.

use bstr::ByteSlice;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

const PLACEHOLDER: &str = "not-in-a-branch";
const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.').remove(b'~');
/// A shorter password may well be a word that the file has for other reasons.
const DISTINCTIVE: usize = 12;

/// Whether a file that has this text must have it as the password. WordPress itself is full of `'wordpress'`.
pub fn is_telling(password: &str) -> bool {
    password.len() >= 8
        && !password.chars().all(|it| it.is_ascii_lowercase() || it == '_' || it == '-')
}

pub fn is_in(text: &[u8], password: &str) -> bool {
    spellings(password).iter().any(|it| text.contains_str(it)) && remove(text, password) != text
}

/// As PHP, JSON, `.env` or a URL would have it.
fn spellings(password: &str) -> Vec<String> {
    let escaped = |letters: &str| {
        letters.chars().fold(password.to_owned(), |text, it| text.replace(it, &format!("\\{it}")))
    };
    let mut spellings =
        Vec::from_iter(["\\\"$", "\\\"/", "\\\"", "\\'", "'", "\"", "$", ""].map(escaped));
    spellings.push(utf8_percent_encode(password, RESERVED).to_string());
    spellings.dedup();
    spellings
}

/// `text` without `password`.
pub fn remove(text: &[u8], password: &str) -> Vec<u8> {
    let mut text = text.to_vec();
    for spelling in spellings(password).iter().filter(|it| !it.is_empty()) {
        for start in Vec::from_iter(text.find_iter(spelling)).into_iter().rev() {
            let (before, after) = (&text[..start], &text[start + spelling.len()..]);
            let is_whole = match (before.last(), after.first()) {
                (Some(b'\''), Some(b'\''))
                | (Some(b'"'), Some(b'"'))
                | (Some(b':'), Some(b'@')) => true,
                (_, None | Some(b'\n' | b'\r' | b' ')) => {
                    matches!(before.trim_ascii_end().last(), None | Some(b'=' | b':'))
                }
                _ => false,
            };
            if is_whole || password.len() >= DISTINCTIVE {
                text.splice(start..start + spelling.len(), PLACEHOLDER.bytes());
            }
        }
    }
    text
}

#[cfg(test)]
mod tests {
    #[test]
    fn every_spelling_goes_and_other_words_stay() {
        for (password, text, expected) in [
            (
                "wp",
                "define('P', 'wp'); require 'wp-settings.php';",
                "define('P', '*'); require 'wp-settings.php';",
            ),
            (r"a'b\c", r"define('P', 'a\'b\\c');", "define('P', '*');"),
            ("a$b\"", r#"define("P", "a\$b\"");"#, r#"define("P", "*");"#),
            (
                "p@ss",
                "A=p@ss\r\nURL=mysql://u:p%40ss@h/d\nB = p@ss",
                "A=*\r\nURL=mysql://u:*@h/d\nB = *",
            ),
            ("0123456789ab", "// was 0123456789ab, until May", "// was *, until May"),
            ("p@ss", "p@ss\n", "*\n"),
            ("", "define('P', '');", "define('P', '');"),
        ] {
            let expected = expected.replace('*', super::PLACEHOLDER);
            assert_eq!(
                String::from_utf8(super::remove(text.as_bytes(), password)).unwrap(),
                expected
            );
        }
    }
}
