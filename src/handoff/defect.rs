//! What a handoff lists under `## Defects`, and a verifier's under `## Mended defects`.

use super::document::Handoff;
use super::markup::{after, items, plain};
use crate::text;

/// Something wrong that a session saw and left.
#[derive(Clone, Debug, PartialEq)]
pub struct Defect {
    pub is_serious: bool,
    pub text: String,
}

/// What agents write to say that a list is empty.
const NOTHING: [&str; 6] = ["none", "n/a", "nothing", "no defects", "no known defects", "no new defects"];
const FOUND: [&str; 9] = ["", "found", "seen", "known", "left", "noted", "new", "observed", "to report"];

impl Handoff {
    /// One with no mark is serious.
    pub fn defects(&self) -> Vec<Defect> {
        let defect = |item: String| {
            let marked =
                ["serious", "minor"].into_iter().find_map(|mark| Some((mark, after_mark(&item, mark)?)));
            let (mark, words) = marked.unwrap_or(("serious", &item));
            (!says_none(words))
                .then(|| Defect { is_serious: mark == "serious", text: text::one_line(words, 1000) })
        };
        self.sections("defects").flat_map(|(_, body)| items(body)).filter_map(defect).collect()
    }

    /// The number of each `- NUMBER: evidence`.
    pub fn mended_defects(&self) -> Vec<u32> {
        let number = |item: String| {
            let item = plain(&item);
            let (number, evidence) = after(&item, "defect").unwrap_or(&item).split_once([':', '：'])?;
            let is_denied = ["not ", "still ", "no,"].iter().any(|no| after(evidence.trim(), no).is_some());
            number.trim().trim_start_matches('#').parse().ok().filter(|_| !is_denied)
        };
        self.sections("mended defects").flat_map(|(_, body)| items(body)).filter_map(number).collect()
    }
}

/// What follows `minor:`, `**Minor** -` or `[minor]`. In `minor versions are skipped`, the word is no mark.
fn after_mark<'a>(item: &'a str, mark: &str) -> Option<&'a str> {
    let is_emphasis = |c: char| "*_` ".contains(c);
    let rest = after(item.trim_start_matches(|c| is_emphasis(c) || "[(".contains(c)), mark)?;
    let bare = rest.trim_start_matches(is_emphasis);
    let words = bare.strip_prefix([':', '：', ']', ')', '–', '—']).or(bare.strip_prefix("- "))?;
    Some(words.trim_start_matches(['*', ':', ' ']))
}

fn says_none(words: &str) -> bool {
    let words = plain(words).to_lowercase();
    let words = words.trim_matches(|c: char| !c.is_alphanumeric());
    words.is_empty()
        || NOTHING.iter().filter_map(|it| words.strip_prefix(it)).any(|rest| FOUND.contains(&rest.trim()))
}
