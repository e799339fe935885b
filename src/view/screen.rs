//! Lines of coloured text, and the terminal that shows them. No text gets into a [`Line`] with its escapes.

use std::io::Write;
use std::os::fd::AsFd;

use anstyle::AnsiColor;
use unicode_truncate::UnicodeTruncateStr;
use unicode_width::UnicodeWidthStr;

use crate::text::printable;

/// What a piece of text means. Colour only repeats what the words say.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Style {
    Plain,
    Faint,
    Strong,
    Busy,
    Good,
    Bad,
    Attention,
}

impl Style {
    fn ansi(self) -> anstyle::Style {
        match self {
            Style::Plain => anstyle::Style::new(),
            Style::Faint => anstyle::Style::new().dimmed(),
            Style::Strong => anstyle::Style::new().bold(),
            Style::Busy => AnsiColor::Cyan.on_default(),
            Style::Good => AnsiColor::Green.on_default(),
            Style::Bad => AnsiColor::Red.on_default(),
            Style::Attention => AnsiColor::Yellow.on_default(),
        }
    }
}

#[derive(Clone, Debug, Default)]
pub struct Line(Vec<(Style, String)>);

impl Line {
    pub fn of(style: Style, text: impl AsRef<str>) -> Line {
        Line::default().and(style, text)
    }

    pub fn and(mut self, style: Style, text: impl AsRef<str>) -> Line {
        self.0.push((style, printable(text.as_ref()).replace('\n', " ").replace('\t', "    ")));
        self
    }

    pub fn join(mut self, other: Line) -> Line {
        self.0.extend(other.0);
        self
    }

    pub fn pieces(&self) -> impl Iterator<Item = (Style, &str)> {
        self.0.iter().map(|(style, text)| (*style, text.as_str())).filter(|(_, text)| !text.is_empty())
    }

    /// In the columns of a terminal.
    pub fn width(&self) -> usize {
        self.pieces().map(|(_, text)| text.width()).sum()
    }

    /// At most `width` columns, with `…` where it was longer.
    pub fn cut(mut self, width: usize) -> Line {
        if self.width() <= width {
            return self;
        }
        let mut room = width.saturating_sub(1);
        for (index, (_, text)) in self.0.iter_mut().enumerate() {
            if text.width() > room {
                *text = format!("{}…", text.unicode_truncate(room).0);
                self.0.truncate(index + 1);
                break;
            }
            room -= text.width();
        }
        self
    }

    /// Exactly `width` columns.
    pub fn column(self, width: usize) -> Line {
        let line = self.cut(width);
        let gap = width.saturating_sub(line.width());
        line.and(Style::Plain, " ".repeat(gap))
    }

    /// All of it, on lines of at most `width` columns. One that has to be broken takes the style of its last piece.
    pub fn wrap(&self, width: usize) -> Vec<Line> {
        match self.pieces().last() {
            Some((style, _)) if self.width() > width => {
                textwrap::wrap(&self.render(false), width).iter().map(|part| Line::of(style, part)).collect()
            }
            _ => vec![self.clone()],
        }
    }

    pub fn render(&self, in_colour: bool) -> String {
        let paint = |(style, text): (Style, &str)| {
            let style = if in_colour { style.ansi() } else { anstyle::Style::new() };
            format!("{style}{text}{style:#}")
        };
        self.pieces().map(paint).collect::<String>().trim_end().to_owned()
    }
}

/// The room that a view has.
#[derive(Clone, Copy, Debug)]
pub struct Screen {
    pub width: usize,
    pub height: usize,
}

impl Screen {
    /// A pipe or a file, in which nothing is cut or folded.
    pub const ENDLESS: Screen = Screen { width: usize::MAX, height: usize::MAX };

    /// `None` if the stream is not a terminal, or one that does not know its size.
    pub fn of(stream: impl AsFd) -> Option<Screen> {
        let size = rustix::termios::tcgetwinsize(stream).ok().filter(|size| size.ws_col > 0)?;
        Some(Screen { width: size.ws_col.into(), height: size.ws_row.into() })
    }
}

/// Whether the person wants colour on this stream, by `NO_COLOR` and its relatives.
pub fn takes_colour(stream: &impl anstream::stream::RawStream) -> bool {
    anstream::AutoStream::choice(stream) != anstream::ColorChoice::Never
}

/// Writes the lines to standard output. Says whether anyone is still reading.
pub fn show(lines: &[Line]) -> bool {
    let in_colour = takes_colour(&std::io::stdout());
    let text = lines.iter().map(|line| line.render(in_colour) + "\n").collect::<String>();
    std::io::stdout().write_all(text.as_bytes()).is_ok()
}

/// Writes a file's text to standard output, with nothing changed but what a terminal would obey.
pub fn show_verbatim(text: &str) {
    let _ = std::io::stdout().write_all(printable(text).as_bytes());
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_column_is_as_wide_as_asked_whatever_it_holds() {
        let line = Line::of(Style::Good, "ab").and(Style::Plain, "日本語\te\u{301}\n🙂");
        for width in 1..24 {
            assert_eq!(line.clone().column(width).width(), width);
            assert!(line.wrap(width.max(2)).iter().all(|part| part.width() <= width.max(2)));
        }
        assert_eq!(line.cut(6).render(false), "ab日…");
    }

    #[test]
    fn the_only_escapes_in_a_line_are_those_of_its_inks() {
        let line = Line::of(Style::Bad, "a\x1b[2J\u{9b}\r\u{202e}b");
        assert_eq!((line.render(true), line.render(false)), ("\x1b[31ma[2Jb\x1b[0m".into(), "a[2Jb".into()));
    }
}
