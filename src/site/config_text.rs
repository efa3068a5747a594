//! The little that is read from, or changed in, a config's source without running it.

use std::ops::Range;
use std::path::{Path, PathBuf};

use bstr::ByteSlice;

/// The constants that place WordPress's folders, and those that place the database.
pub const FOLDERS: [&str; 4] = ["WP_CONTENT_DIR", "WP_PLUGIN_DIR", "WPMU_PLUGIN_DIR", "UPLOADS"];
pub const DATABASE: [&str; 5] = ["DB_PATH", "FQDB", "FQDBDIR", "DB_DIR", "DB_FILE"];

#[derive(Clone, Copy, PartialEq)]
enum Token {
    /// With its quotes.
    Text,
    Word,
    Mark,
}

/// The tokens of PHP source, without blanks and comments.
fn tokens(source: &[u8]) -> impl Iterator<Item = (Token, Range<usize>)> {
    let mut at = 0;
    let is_word = |byte: &u8| byte.is_ascii_alphanumeric() || *byte == b'_';
    std::iter::from_fn(move || {
        loop {
            let rest = source.get(at..)?;
            let through = |end: &str| rest.find(end).map_or(rest.len(), |it| it + end.len());
            let (token, length) = match rest {
                [] => return None,
                [b'/', b'*', ..] => (None, through("*/")),
                [b'/', b'/', ..] | [b'#', ..] => (None, through("\n")),
                [byte, ..] if byte.is_ascii_whitespace() => (None, 1),
                [quote @ (b'\'' | b'"'), ..] => {
                    let mut end = 1;
                    while rest.get(end).is_some_and(|byte| byte != quote) {
                        end += 1 + usize::from(rest[end] == b'\\');
                    }
                    (Some(Token::Text), rest.len().min(end + 1))
                }
                [byte, ..] if is_word(byte) => {
                    (Some(Token::Word), rest.iter().take_while(|it| is_word(it)).count())
                }
                _ => (Some(Token::Mark), 1),
            };
            at += length;
            if let Some(token) = token {
                return Some((token, at - length..at));
            }
        }
    })
}

fn unquoted(text: &[u8]) -> &[u8] {
    text.get(1..text.len().saturating_sub(1)).unwrap_or_default()
}

fn is_loading(word: &[u8]) -> bool {
    let loaders = ["require", "require_once", "include", "include_once", "eval"];
    loaders.iter().any(|loader| word.eq_ignore_ascii_case(loader.as_bytes()))
}

/// Whether a word occurs outside comments, in any case.
pub fn mentions(source: &[u8], word: &str) -> bool {
    tokens(source).any(|(_, range)| source[range].to_ascii_lowercase().contains_str(word))
}

/// Whether a config leaves every folder and the database where they usually are: it names none
/// of their constants, and loads no file but WordPress itself.
pub fn is_conventional(source: &[u8]) -> bool {
    let places = FOLDERS.iter().chain(&DATABASE).chain(&["DB_ENGINE"]);
    let mut loads = 0;
    let names_a_place = tokens(source).any(|(token, range)| {
        let text = if token == Token::Text { unquoted(&source[range]) } else { &source[range] };
        loads += usize::from(token == Token::Word && is_loading(text));
        places.clone().any(|name| name.as_bytes() == text)
    });
    !names_a_place && loads == 1 && mentions(source, "wp-settings.php")
}

/// The files that a config names beside itself or one folder up, whether or not they exist.
pub fn optional_parts(config: &Path) -> Vec<PathBuf> {
    let source = std::fs::read(config).unwrap_or_default();
    let texts = tokens(&source).filter(|(token, _)| *token == Token::Text);
    let names = texts.filter_map(|(_, range)| unquoted(&source[range]).to_str().ok());
    let names = names.filter(|name| name.ends_with(".php") && !name.ends_with("wp-settings.php"));
    let folders = || config.ancestors().skip(1).take(2).chain([Path::new("/")]);
    names.flat_map(|name| folders().map(|it| it.join(name.trim_start_matches('/')))).collect()
}

/// Where the first ordinary statement may stand: after the opening tag, and after any `declare`
/// and `namespace`. `None` if the file does not begin with PHP.
pub fn start_of_code(source: &[u8]) -> Option<usize> {
    let rest = source.strip_prefix("\u{feff}".as_bytes()).unwrap_or(source).trim_ascii_start();
    rest.get(..5).filter(|tag| tag.eq_ignore_ascii_case(b"<?php"))?;
    let tag_end = source.len() - rest.len() + 5;
    let (code, mut start) = (&source[tag_end..], 0);
    let mut tokens = tokens(code).map(|(_, range)| range);
    while tokens.next().is_some_and(|word| matches!(&code[word], b"declare" | b"namespace")) {
        start = tokens.find(|mark| matches!(&code[mark.clone()], b";" | b"{"))?.end;
    }
    Some(tag_end + start)
}

/// The path that a file in `folder` returns, if all that it does is `return __DIR__ . '/PATH';` or
/// `return '/PATH';`.
pub fn returned_path(source: &[u8], folder: &Path) -> Option<PathBuf> {
    let code = &source[start_of_code(source)?..];
    let words: Vec<_> = tokens(code).map(|(_, range)| &code[range]).collect();
    let (start, text) = match words[..] {
        [b"return", b"__DIR__", b".", text, b";", ..] => (folder, text),
        [b"return", text, b";", ..] => (Path::new("/"), text),
        _ => return None,
    };
    let rest = unquoted(text).to_str().ok()?.strip_prefix('/')?;
    (!rest.contains(['$', '\\'])).then(|| start.join(rest))
}

pub fn literal(text: &[u8]) -> Vec<u8> {
    [b"'", &text.replace("\\", "\\\\").replace("'", "\\'")[..], b"'"].concat()
}

/// An expression for `path`, for use in the file `file`. Both start from the site's folder.
pub fn relative_to(file: &str, path: &str) -> Vec<u8> {
    let up = "/..".repeat(file.matches('/').count());
    [&b"__DIR__ . "[..], &literal(format!("{up}/{path}").as_bytes())].concat()
}

fn rewritten(source: &[u8], edits: Vec<(Range<usize>, Vec<u8>)>) -> Vec<u8> {
    let mut text = source.to_vec();
    edits.into_iter().rev().for_each(|(range, new)| drop(text.splice(range, new)));
    text
}

/// Replaces each text that is given to a name, as in `define('NAME', 'text')` or `$name = 'text'`.
pub fn with_values(source: &[u8], value: impl Fn(&[u8]) -> Option<String>) -> Vec<u8> {
    let (mut edits, mut name, mut is_given) = (Vec::new(), &source[..0], false);
    for (token, range) in tokens(source) {
        let text = &source[range.clone()];
        if token == Token::Mark {
            is_given = matches!(text, b"," | b"=" | b">");
            continue;
        }
        let new = (token == Token::Text && is_given).then(|| value(name)).flatten();
        name = if new.is_some() { &[] } else { text };
        edits.extend(new.map(|new| (range, literal(new.as_bytes()))));
        is_given = false;
    }
    rewritten(source, edits)
}

/// Makes each absolute path that `inside` places in the site relative to `file`, so that the copy
/// of a config or a drop-in leads to the copy's own code.
pub fn relocate(source: &[u8], file: &str, inside: impl Fn(&Path) -> Option<String>) -> Vec<u8> {
    let (mut edits, mut previous) = (Vec::new(), &source[..0]);
    for (token, range) in tokens(source) {
        let text = &source[range.clone()];
        // After a `.` it is only the end of a path.
        if token == Token::Text
            && previous != b"."
            && let Ok(path) = unquoted(text).to_str()
            && path.starts_with('/')
            && !path.contains(['$', '\\'])
            && let Some(place) = inside(Path::new(path))
        {
            let slash = if path.ends_with('/') && !place.is_empty() { "/" } else { "" };
            edits.push((range, relative_to(file, &(place + slash))));
        }
        previous = text;
    }
    rewritten(source, edits)
}

/// Lets the copy of a config find the files that lie beside the original, and still start the
/// copy's own WordPress.
pub fn anchor(source: &[u8], original: &Path) -> Vec<u8> {
    let spell = |path: &Path| literal(path.as_os_str().as_encoded_bytes());
    let (mut edits, mut loader) = (Vec::<(Range<usize>, _)>::new(), None);
    for (token, range) in tokens(source) {
        match (token, &source[range.clone()]) {
            (Token::Word, b"__FILE__") => edits.push((range, spell(original))),
            (Token::Word, b"__DIR__") => {
                edits.push((range, spell(original.parent().unwrap_or(original))));
            }
            (Token::Word, word) if is_loading(word) => loader = Some(range.end),
            (Token::Mark, b";") => {
                let loaded = loader.take().map(|start| start..range.start);
                if let Some(loaded) =
                    loaded.filter(|it| source[it.clone()].contains_str("wp-settings.php"))
                {
                    edits.retain(|(edit, _)| edit.start < loaded.start);
                    edits.push((loaded, b" ABSPATH . 'wp-settings.php'".into()));
                }
            }
            _ => {}
        }
    }
    rewritten(source, edits)
}

#[cfg(test)]
mod tests {
    use super::*;

    const END: &str = "require_once ABSPATH . 'wp-settings.php';";

    #[test]
    fn a_config_is_conventional_unless_it_moves_or_loads_something() {
        let judge = |code: &str| is_conventional(format!("<?php {code}\n{END}").as_bytes());
        assert!(judge("define('DB_NAME', 'it\\'s // include'); // define('DB_DIR', '/x');"));
        assert!(judge("/* require 'x.php'; */ # don't\n"));
        for code in ["define(\"DB_DIR\", '/x');", "const UPLOADS = 'x';", "INCLUDE 'x.php';"] {
            assert!(!judge(code), "{code}");
        }
    }

    #[test]
    fn code_starts_after_declarations() {
        let rest = |text: &'static str| start_of_code(text.as_bytes()).map(|at| &text[at..]);
        assert_eq!(rest("\u{feff}<?php\r\n$a;"), Some("\r\n$a;"));
        assert_eq!(rest("<?php /* ; */ declare(strict_types=1); namespace A; $a;"), Some(" $a;"));
        assert_eq!(rest("<html><?php $a;"), None);
    }

    #[test]
    fn a_returned_path_is_read_only_if_it_is_plain() {
        let read = |code: &str| returned_path(format!("<?php {code}").as_bytes(), "/a".as_ref());
        assert_eq!(read("/* return '/x'; */ return __DIR__ . '/b';"), Some("/a/b".into()));
        assert_eq!(read("return \"/b\"; ?>"), Some("/b".into()));
        assert_eq!(read("return dirname(__DIR__) . '/b';"), None);
    }

    #[test]
    fn only_whole_paths_into_the_site_are_relocated() {
        let inside = |path: &Path| Some(path.strip_prefix("/app").ok()?.to_str()?.to_owned());
        let source = br#"<?php f('/app/x/', __DIR__ . '/app', "/app", '/apple'); // '/app'"#;
        assert_eq!(
            relocate(source, "a/db.php", inside).as_bstr(),
            "<?php f(__DIR__ . '/../x/', __DIR__ . '/app', __DIR__ . '/../', '/apple'); // '/app'"
        );
    }

    #[test]
    fn an_anchored_config_still_starts_its_own_wordpress() {
        let source = b"<?php require __DIR__ . '/k.php'; require(__DIR__ . '/wp/wp-settings.php');";
        assert_eq!(
            anchor(source, Path::new("/it's/wp-config.php")).as_bstr(),
            r"<?php require '/it\'s' . '/k.php'; require ABSPATH . 'wp-settings.php';"
        );
    }
}
