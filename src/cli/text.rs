//! Text for a terminal. Everything passes through [`printable`], so users' text cannot drive it.

use std::fmt::{Display, Write};

use anstyle::{AnsiColor, Style};
pub use forkpress::wording::count;

pub const PLAIN: Style = Style::new();
pub const BOLD: Style = Style::new().bold();
pub const DIM: Style = Style::new().dimmed();
pub const GOOD: Style = AnsiColor::Green.on_default();
pub const NOTICE: Style = AnsiColor::Yellow.on_default();
pub const BAD: Style = AnsiColor::Red.on_default();

#[derive(Default)]
pub struct Text(String);

impl Text {
    pub fn of(line: impl Display) -> Self {
        let mut text = Self::default();
        text.line(line);
        text
    }

    /// Text that forkpress wrote itself, with its tabs and line breaks.
    pub fn trusted(text: String) -> Self {
        Self(text)
    }

    pub fn line(&mut self, line: impl Display) -> &mut Self {
        self.styled(PLAIN, line)
    }

    pub fn styled(&mut self, style: Style, line: impl Display) -> &mut Self {
        self.labelled(style, line, "")
    }

    /// One line: `label` in `style`, then `rest`.
    pub fn labelled(&mut self, style: Style, label: impl Display, rest: impl Display) -> &mut Self {
        let _ = writeln!(self.0, "{style}{}{style:#}{}", printable(label), printable(rest));
        self
    }

    /// Aligned columns under a heading row.
    pub fn table<const N: usize>(
        &mut self,
        headings: [&str; N],
        rows: impl IntoIterator<Item = [String; N]>,
    ) -> &mut Self {
        let mut lines = vec![headings.map(String::from)];
        lines.extend(rows.into_iter().map(|row| row.map(printable)));
        let widths: [usize; N] = std::array::from_fn(|column| {
            lines.iter().map(|line| line[column].chars().count()).max().unwrap_or(0)
        });
        for (number, cells) in lines.iter().enumerate() {
            let padded = cells.iter().zip(widths).map(|(cell, width)| format!("{cell:width$}  "));
            let style = if number == 0 { BOLD } else { PLAIN };
            self.styled(style, padded.collect::<String>().trim_end());
        }
        self
    }

    /// Without colours. Commands end with their summary.
    pub fn last_line(&self) -> Option<String> {
        self.0.lines().next_back().map(|line| anstream::adapter::strip_str(line).to_string())
    }

    /// The text with its colour codes, which `anstream` strips where they are not wanted.
    pub fn as_ansi(&self) -> &str {
        &self.0
    }
}

/// Spells out control characters and direction overrides.
pub fn printable(text: impl Display) -> String {
    let mut shown = String::new();
    for c in text.to_string().chars() {
        if c.is_control() || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}') {
            shown.extend(c.escape_default());
        } else {
            shown.push(c);
        }
    }
    shown
}

pub fn time(time: jiff::Timestamp) -> String {
    time.strftime("%Y-%m-%d %H:%M:%SZ").to_string()
}
