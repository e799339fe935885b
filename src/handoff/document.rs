//! A handoff's text, divided into sections.

use std::ops::Range;

use pulldown_cmark::{CodeBlockKind, Event, Parser, Tag};

use super::markup::{after, is_fence, is_filler, list_item, plain};

/// The largest handoff, in bytes.
pub const HANDOFF_LIMIT: u64 = 1 << 20;

/// The titles that say how a session ended.
pub(super) const DECISIVE: [&str; 3] = ["status", "verification", "verdict"];
/// The other titles that prompts ask for. Like those above, they start a section at any level or as a label.
const KNOWN: &[&str] = &[
    "what i did",
    "commit message",
    "summary",
    "measurements",
    "notes",
    "suggested follow-ups",
    "no change",
    "removed tests",
    "defects",
    "mended defects",
    "execution",
    "findings",
    "target",
    "branch",
];

/// The Markdown that ends a session.
#[derive(Clone, Debug)]
pub struct Handoff {
    text: String,
    sections: Vec<Section>,
}

#[derive(Clone, Debug)]
pub(super) struct Section {
    /// In lower case.
    pub(super) title: String,
    pub(super) opener: Opener,
    /// Where the opening line starts.
    start: usize,
    /// It includes what follows the title on the opening line.
    body: Range<usize>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Opener {
    /// `## Status`, with its level.
    Heading(usize),
    /// `Status: success` or `**Status**`.
    Label,
    /// `- Status: success`.
    Item,
}

impl Section {
    pub(super) fn is_heading(&self) -> bool {
        matches!(self.opener, Opener::Heading(_))
    }
}

impl Handoff {
    pub fn parse(text: &str) -> Self {
        let text = text.trim_start_matches('\u{feff}').replace("\r\n", "\n").replace('\r', "\n");
        let whole = Self::divide(text.trim());
        // Text that starts and ends with a fence may also be two blocks with the real status between them.
        let keeps_all = |inner: &Self| {
            let offset = whole.text.find('\n').map_or(0, |end| end + 1);
            let mut decisive =
                whole.sections.iter().filter(|section| DECISIVE.contains(&section.title.as_str()));
            decisive.all(|outer| {
                inner.sections.binary_search_by_key(&outer.start, |own| own.start + offset).is_ok()
            })
        };
        unfenced(&whole.text).map(Self::divide).filter(keeps_all).unwrap_or(whole)
    }

    fn divide(text: &str) -> Self {
        let fenced = |(event, range)| {
            matches!(event, Event::Start(Tag::CodeBlock(CodeBlockKind::Fenced(_)))).then_some(range)
        };
        // Markdown would take a fence that follows a tag such as `<details>` for part of the HTML.
        let without_html = text.replace('<', "(");
        let mut fences = Parser::new(&without_html).into_offset_iter().filter_map(fenced).peekable();
        let mut sections: Vec<Section> = Vec::new();
        let mut open: Vec<usize> = Vec::new();
        let mut end = 0;
        for line in text.split_inclusive('\n') {
            let start = end;
            end += line.len();
            while fences.next_if(|fence| fence.end <= start).is_some() {}
            if fences.peek().is_some_and(|fence| fence.start < end) {
                continue;
            }
            let Some((title, opener, rest)) = opening(line.trim_end()) else { continue };
            open.retain(|&index| {
                let ends = match (sections[index].opener, opener) {
                    (Opener::Heading(outer), Opener::Heading(level)) => level <= outer || is_known(&title),
                    (Opener::Heading(_), _) => false,
                    _ => true,
                };
                if ends {
                    sections[index].body.end = start;
                }
                !ends
            });
            open.push(sections.len());
            let body = start + line.trim_end().len() - rest.len()..text.len();
            sections.push(Section { title, opener, start, body });
        }
        Self { text: text.to_owned(), sections }
    }

    pub(super) fn sections<'a>(
        &'a self,
        title: &str,
    ) -> impl Iterator<Item = (&'a Section, &'a str)> + use<'a> {
        let title = title.to_lowercase();
        let titled = self.sections.iter().filter(move |section| section.title == title);
        titled.map(|section| (section, self.text[section.body.clone()].trim_start_matches('\n').trim_end()))
    }

    /// The title and the body of each section whose title `fits`.
    pub(super) fn titled(&self, fits: impl Fn(&str) -> bool) -> impl Iterator<Item = (&str, &str)> {
        let titled = self.sections.iter().filter(move |section| fits(&section.title));
        titled.map(|section| (section.title.as_str(), &self.text[section.body.clone()]))
    }

    /// The body of the first section with that title that has one.
    pub fn section(&self, title: &str) -> Option<&str> {
        let filled = self.sections(title).filter(|(_, body)| !body.lines().all(is_filler));
        filled.min_by_key(|(section, _)| !section.is_heading()).map(|(_, body)| body.trim())
    }

    /// What the session did, for the body of a commit. It may be empty.
    pub fn summary(&self) -> &str {
        let titles = [
            "what i did",
            "summary",
            "subtree summary",
            "what my subtree did",
            "changes",
            "no change",
            "notes",
        ];
        let after_status =
            || Some(self.section("status")?.split_once('\n')?.1.trim()).filter(|rest| !rest.is_empty());
        let preamble =
            || self.text[..self.sections.first().map_or(self.text.len(), |first| first.start)].trim();
        titles.iter().find_map(|title| self.section(title)).or_else(after_status).unwrap_or_else(preamble)
    }
}

fn is_known(title: &str) -> bool {
    DECISIVE.iter().chain(KNOWN).any(|known| *known == title)
}

/// The text inside, if the first line and the last are fences.
fn unfenced(text: &str) -> Option<&str> {
    let (first, rest) = text.split_once('\n')?;
    let (inside, last) = rest.rsplit_once('\n')?;
    (is_fence(first) && is_fence(last)).then_some(inside)
}

/// If the line opens a section: its title, its form, and the end of the line that is already body.
fn opening(line: &str) -> Option<(String, Opener, &str)> {
    let line = line.trim_start();
    let words = line.trim_start_matches('#');
    let level = line.len() - words.len();
    let opener = match level {
        0 if list_item(line).is_some() => Opener::Item,
        0 => Opener::Label,
        _ => Opener::Heading(level),
    };
    let words = list_item(words).unwrap_or(words);
    let is_decoration = |c: char| "*_` ".contains(c) || level > 0 && !c.is_alphanumeric();
    let bare = words.trim_start_matches(is_decoration);
    let known = DECISIVE.iter().chain(KNOWN).find_map(|title| {
        let rest = after(bare, title)?.trim_start_matches(['*', '_', '`', ' ', '\t']);
        let separators: &[char] =
            if level > 0 { &[':', '：', '-', '–', '—', '(', ',', '#'] } else { &[':', '：'] };
        let rest =
            if rest.is_empty() && opener != Opener::Item { rest } else { rest.strip_prefix(separators)? };
        // Only a heading's colon introduces content; the rest of `## Notes, concerns` is still title.
        let is_content = DECISIVE.contains(title) || bare[..bare.len() - rest.len()].ends_with([':', '：']);
        let rest = rest.strip_prefix("**").unwrap_or(rest).trim_start_matches([' ', '#']);
        Some(((*title).to_owned(), opener, if is_content { rest } else { "" }))
    });
    let is_heading = level > 0 && line[level..].starts_with([' ', '\t']);
    known.or_else(|| {
        is_heading.then(|| (plain(words).trim_end_matches([':', '#', ' ']).to_lowercase(), opener, ""))
    })
}
