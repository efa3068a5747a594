//! The grammar of PHP's `serialize`, as a stream of tokens.

use std::ops::Range;

use crate::content::splice::{number, split_while};
use crate::content::tree::Shape;

/// PHP's own default for `unserialize_max_depth`.
const MAX_SCAN_DEPTH: usize = 4096;

#[derive(Clone, Copy)]
pub enum Token<'a> {
    Int(&'a [u8]),
    String(&'a [u8]),
    /// `C:`, whose payload is in a format of the class's own.
    Custom {
        class: &'a [u8],
        payload: &'a [u8],
    },
    /// `r:` or `R:`, which names another value by its position in the whole.
    Reference,
    /// Null, a boolean, a float or an enum case.
    Scalar,
    Open {
        shape: Shape<'a>,
        count: usize,
    },
    Close,
}

/// Visits each token with its range, keys included. `None` if `visit` says so, or unless `bytes`
/// is exactly one well-formed value, which may turn out after some tokens were visited.
pub fn walk<'a>(
    bytes: &'a [u8],
    mut visit: impl FnMut(Token<'a>, Range<usize>) -> Option<()>,
) -> Option<()> {
    let mut reader = Reader(bytes);
    // For each open collection, how many keys and values are still to come.
    let mut pending: Vec<usize> = Vec::new();
    loop {
        let start = bytes.len() - reader.0.len();
        let token = reader.token()?;
        match (token, pending.last_mut()) {
            (Token::Close, Some(0)) => drop(pending.pop()),
            (Token::Close, _) | (_, Some(0)) => return None,
            (_, Some(left)) => {
                let is_key = left.is_multiple_of(2);
                if is_key && !matches!(token, Token::Int(_) | Token::String(_)) {
                    return None;
                }
                *left -= 1;
            }
            (_, None) => {}
        }
        if let Token::Open { count, .. } = token {
            if pending.len() == MAX_SCAN_DEPTH {
                return None;
            }
            pending.push(count.checked_mul(2)?);
        }
        visit(token, start..bytes.len() - reader.0.len())?;
        if pending.is_empty() {
            return reader.0.is_empty().then_some(());
        }
    }
}

pub fn first_token(bytes: &[u8]) -> Option<Token<'_>> {
    Reader(bytes).token()
}

struct Reader<'a>(&'a [u8]);

impl<'a> Reader<'a> {
    fn token(&mut self) -> Option<Token<'a>> {
        if self.expect(b"}").is_some() {
            return Some(Token::Close);
        }
        Some(match self.take(2)? {
            b"N;" => Token::Scalar,
            b"b:" => self.scalar(|text| matches!(text, b"0" | b"1")).map(|_| Token::Scalar)?,
            b"d:" => self.scalar(is_float).map(|_| Token::Scalar)?,
            b"i:" => Token::Int(self.scalar(|text| number::<i64>(text).is_some())?),
            b"r:" | b"R:" => self.length(b";").map(|_| Token::Reference)?,
            b"s:" => Token::String(self.counted(b":\"", b"\";")?),
            b"E:" => self.counted(b":\"", b"\";").map(|_| Token::Scalar)?,
            b"a:" => Token::Open { shape: Shape::PhpArray, count: self.length(b":{")? },
            b"O:" => {
                let class = self.counted(b":\"", b"\":")?;
                Token::Open { shape: Shape::PhpObject { class }, count: self.length(b":{")? }
            }
            b"C:" => {
                let class = self.counted(b":\"", b"\":")?;
                Token::Custom { class, payload: self.counted(b":{", b"}")? }
            }
            _ => return None,
        })
    }

    fn take(&mut self, count: usize) -> Option<&'a [u8]> {
        self.0.split_off(..count)
    }

    fn expect(&mut self, literal: &[u8]) -> Option<()> {
        self.0 = self.0.strip_prefix(literal)?;
        Some(())
    }

    fn scalar(&mut self, is_valid: impl Fn(&[u8]) -> bool) -> Option<&'a [u8]> {
        let text;
        (text, self.0) = split_while(self.0, |byte| byte != b';');
        self.expect(b";")?;
        is_valid(text).then_some(text)
    }

    fn length(&mut self, terminator: &[u8]) -> Option<usize> {
        let digits;
        (digits, self.0) = split_while(self.0, |byte| byte.is_ascii_digit());
        self.expect(terminator)?;
        number(digits)
    }

    fn counted(&mut self, open: &[u8], close: &[u8]) -> Option<&'a [u8]> {
        let length = self.length(open)?;
        let content = self.take(length)?;
        self.expect(close)?;
        Some(content)
    }
}

fn is_float(text: &[u8]) -> bool {
    // Rust also reads `inf` and `NaN`, which PHP does not.
    let is_numeral = text.iter().all(|byte| b"0123456789+-.eE".contains(byte));
    matches!(text, b"INF" | b"-INF" | b"NAN") || is_numeral && number::<f64>(text).is_some()
}
