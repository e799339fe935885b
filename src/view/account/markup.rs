//! Text from people and agents, made inert in Markdown and in HTML. Only its code spans keep their meaning.

use pulldown_cmark::{CodeBlockKind, Event, HeadingLevel, Options, Parser, Tag, TagEnd};

use crate::handoff::fence;
use crate::text::{one_line, printable};

/// The most of one value that is shown in a line, in characters.
const LINE: usize = 1_500;

/// The text on one line, in pieces. Those between backticks are code.
fn pieces(text: &str, write: impl Fn(bool, &str) -> String) -> String {
    let line = one_line(text, LINE);
    let pieces = line.split('`').collect::<Vec<_>>();
    let is_balanced = pieces.len() % 2 == 1 && !line.contains("``");
    if !is_balanced {
        return write(false, &line);
    }
    pieces.iter().enumerate().map(|(index, piece)| write(index % 2 == 1, piece)).collect()
}

/// For any place in a line of Markdown, a table's cell and the start of a list item included.
pub fn markdown(text: &str) -> String {
    let line = pieces(text, |is_code, piece| if is_code { markdown_code(piece) } else { escape(piece) });
    let digits = line.len() - line.trim_start_matches(|c: char| c.is_ascii_digit()).len();
    let (number, rest) = line.split_at(digits);
    let numbers_a_list =
        rest.strip_prefix(['.', ')']).is_some_and(|after| after.is_empty() || after.starts_with(' '));
    let opens_a_block =
        if digits == 0 { rest.starts_with(['#', '>', '-', '+', '=']) } else { numbers_a_list };
    if opens_a_block { format!("{number}\\{rest}") } else { line }
}

/// Inside a table, a bar ends the cell even within a code span, so such text is escaped instead.
pub fn markdown_code(text: &str) -> String {
    let line = one_line(text, LINE);
    if line.is_empty() || line.contains(['`', '|']) { escape(&line) } else { format!("`{line}`") }
}

fn escape(text: &str) -> String {
    let mut escaped = String::with_capacity(text.len());
    for (at, c) in text.char_indices() {
        let (before, after) = (&text[..at], &text[at + c.len_utf8()..]);
        let is_markup = match c {
            '\\' | '`' | '*' | '[' | ']' | '<' | '|' | '~' => true,
            '_' => !(before.ends_with(char::is_alphanumeric) && after.starts_with(char::is_alphanumeric)),
            '&' => after.starts_with(|c: char| c.is_alphanumeric() || c == '#'),
            _ => false,
        };
        escaped.extend(is_markup.then_some('\\').into_iter().chain([c]));
    }
    escaped
}

/// For an element's content.
pub fn html(text: &str) -> String {
    pieces(
        text,
        |is_code, piece| if is_code { format!("<code>{}</code>", verbatim(piece)) } else { verbatim(piece) },
    )
}

/// Word for word, for an element's content or a quoted attribute.
pub fn verbatim(text: &str) -> String {
    let text = printable(text).replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;");
    text.replace('"', "&quot;").replace('\'', "&#39;")
}

/// A code block inside an item of a nested list.
pub fn fence_in_list(code: &str) -> String {
    fence(&printable(code)).lines().map(|line| format!("    {line}")).collect::<Vec<_>>().join("\n")
}

/// A diff as the content of a `pre`.
pub fn diff(text: &str) -> String {
    let line = |line: &str| match line.chars().next() {
        Some('+') => format!("<ins>{}</ins>\n", verbatim(line)),
        Some('-') => format!("<del>{}</del>\n", verbatim(line)),
        Some('d' | '@') => format!("<b>{}</b>\n", verbatim(line)),
        _ => format!("{}\n", verbatim(line)),
    };
    text.lines().map(line).collect()
}

/// A handoff as HTML. Its own HTML is shown as text, and so is the address of each link and image.
pub fn handoff(source: &str) -> String {
    let mut addresses = Vec::new();
    let level = HeadingLevel::H5;
    let events = Parser::new_ext(source, Options::ENABLE_TABLES).filter_map(|event| {
        Some(match event {
            Event::Start(Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. }) => {
                addresses.push(dest_url);
                return None;
            }
            Event::End(TagEnd::Link | TagEnd::Image) => {
                Event::Text(format!(" ({})", addresses.pop()?).into())
            }
            Event::Html(text) | Event::InlineHtml(text) => Event::Text(text),
            // A fence's language would become a class.
            Event::Start(Tag::HtmlBlock | Tag::CodeBlock(_)) => {
                Event::Start(Tag::CodeBlock(CodeBlockKind::Indented))
            }
            Event::End(TagEnd::HtmlBlock) => Event::End(TagEnd::CodeBlock),
            Event::Start(Tag::Heading { .. }) => {
                Event::Start(Tag::Heading { level, id: None, classes: Vec::new(), attrs: Vec::new() })
            }
            Event::End(TagEnd::Heading(_)) => Event::End(TagEnd::Heading(level)),
            event => event,
        })
    });
    let mut html = String::new();
    pulldown_cmark::html::push_html(&mut html, events);
    printable(&html)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn nasty(rng: &mut fastrand::Rng) -> String {
        let parts = [
            "`",
            "``",
            "|",
            "\\",
            "*",
            "_",
            "a",
            "1",
            ".",
            ")",
            " ",
            "\n",
            "#",
            ">",
            "-",
            "+",
            "~~",
            "!",
            "[x](y)",
            "<b>",
            "&amp;",
            "\x1b[2J",
            "<http://x>",
            "```",
            "é",
        ];
        (0..rng.usize(1..8)).map(|_| parts[rng.usize(..parts.len())]).collect()
    }

    #[test]
    fn no_text_changes_the_shape_of_the_markdown_around_it() {
        let shape = |text: &str| {
            let page = format!("| a | b |\n|---|---|\n| {text} | z |\n\n- {text}\n\nIt said {text} then.\n");
            let options = Options::ENABLE_TABLES | Options::ENABLE_STRIKETHROUGH;
            let (words, shape): (Vec<_>, Vec<_>) = Parser::new_ext(&page, options)
                .partition(|event| matches!(event, Event::Text(_) | Event::Code(_)));
            assert!(words.contains(&Event::Text("z".into())), "a cell was lost to {text:?}");
            format!("{shape:?}")
        };
        let mut rng = fastrand::Rng::with_seed(6);
        for _ in 0..3_000 {
            let text = nasty(&mut rng);
            assert_eq!(shape(&markdown(&text)), shape("plain"), "{text:?}");
        }
    }

    #[test]
    fn ordinary_text_stays_readable() {
        let text = "the check `cargo test` failed on snake_case.rs & 1.5 > 1 (exit 1)";
        assert_eq!(markdown(text), text);
        assert_eq!(html("`a<b` & <i>"), "<code>a&lt;b</code> &amp; &lt;i&gt;");
    }

    #[test]
    fn a_handoff_keeps_its_form_but_links_to_nothing_and_loads_nothing() {
        let source = "# T\n![i](http://x/i.png) [l](javascript:go()) <b>&#27;\n\n<script>go()</script>\n\n```a\tb\nc\n```";
        assert_eq!(
            handoff(source),
            "<h5>T</h5>\n<p>i (http://x/i.png) l (javascript:go()) &lt;b&gt;</p>\n\
             <pre><code>&lt;script&gt;go()&lt;/script&gt;\n</code></pre>\n<pre><code>c\n</code></pre>\n"
        );
    }
}
