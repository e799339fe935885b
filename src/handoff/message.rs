//! What a handoff has for the project's history, and for whoever works on it next.

use super::document::Handoff;
use super::markup::{is_fence, is_filler, list_item, plain};

impl Handoff {
    /// A commit's subject and body: those under `## Commit message`, or else this `subject` and the summary.
    pub fn commit_words(&self, subject: &str) -> (String, String) {
        let given = self.section("commit message").filter(|given| !says_nothing(given));
        let mut lines: Vec<_> = given.unwrap_or_default().lines().collect();
        if lines.first().is_some_and(|first| is_fence(first)) {
            lines.truncate(
                lines.iter().rposition(|line| is_fence(line)).filter(|&end| end > 0).unwrap_or(lines.len()),
            );
        }
        let mut lines = lines.into_iter().skip_while(|line| is_filler(line));
        let Some(first) = lines.next() else { return (subject.to_owned(), self.summary().to_owned()) };
        let unwrap = |line: &'_ str, mark: &str| -> Option<String> {
            line.strip_prefix(mark)?
                .strip_suffix(mark)
                .filter(|inside| !inside.contains(mark))
                .map(String::from)
        };
        let first = first.trim();
        let subject =
            ["`", "**", "\""].iter().find_map(|mark| unwrap(first, mark)).unwrap_or(first.to_owned());
        (subject, lines.collect::<Vec<_>>().join("\n").trim().to_owned())
    }

    /// The list items or paragraphs under `## Suggested follow-ups`, each on one line.
    pub fn follow_ups(&self) -> Vec<String> {
        let body = ["suggested follow-ups", "follow-ups"].iter().find_map(|title| self.section(title));
        let (mut items, mut after_gap) = (Vec::<String>::new(), true);
        for line in body.unwrap_or_default().lines() {
            let opens = !line.starts_with([' ', '\t']) && (after_gap || list_item(line).is_some());
            after_gap = is_filler(line);
            match items.last_mut().filter(|_| !opens) {
                _ if after_gap => {}
                Some(last) => last.extend([" ", line.trim()]),
                None => items.push(list_item(line).unwrap_or(line).trim().to_owned()),
            }
        }
        items.retain(|item| !says_nothing(item));
        items
    }
}

fn says_nothing(text: &str) -> bool {
    let words = plain(text).to_lowercase();
    ["none", "n/a", "nothing", "none needed"].contains(&words.trim_matches(|c: char| !c.is_alphanumeric()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_commit_message_is_read_however_it_is_dressed() {
        let words =
            |given: &str| Handoff::parse(&format!("## What I did\nDid.\n{given}")).commit_words("Goal");
        for given in [
            "## Commit message\nfix: a `b`\n\nWhy.\n## Notes\nMore.",
            "### Commit Message:\r\n\r\n```text\r\nfix: a `b`\r\n\r\nWhy.\r\n```\r\nThat is it.",
            "## Commit message: **fix: a `b`**\nWhy.",
        ] {
            assert_eq!(words(given), ("fix: a `b`".into(), "Why.".into()), "{given}");
        }
        for given in ["", "## Commit message\n", "## Commit message\nN/A", "## Commit message\n```\n```"] {
            assert_eq!(words(given), ("Goal".into(), "Did.".into()), "{given}");
        }
    }

    #[test]
    fn follow_ups_are_items_or_paragraphs() {
        let of = |body: &str| Handoff::parse(&format!("## Suggested follow-ups\n{body}")).follow_ups();
        assert_eq!(of("- One\n  goes on\n2. Two\n\nThree\nends."), ["One goes on", "Two", "Three ends."]);
        assert!(of("- None.").is_empty());
    }
}
