//! What a handoff lists under `## Defects`, and a verifier's under `## Mended defects`.

use std::sync::LazyLock;

use regex::Regex;

use super::document::Handoff;
use super::markup::{is_fence, is_filler, items, list_item, plain};
use crate::text;

/// Something wrong that a session saw and left.
#[derive(Clone, Debug, PartialEq)]
pub struct Defect {
    pub is_serious: bool,
    pub text: String,
}

fn pattern(source: &str) -> Regex {
    Regex::new(&format!("(?i){source}")).expect("the patterns are tested")
}

/// `minor:`, `**Minor** (old) -` or `[minor]`. In `minor versions are skipped`, the word is no mark.
static MARK: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"^[*_`\[( ]*(serious|minor)(?: defects?)?[*_` ]*(?:, [\w -]+|\([^)]*\))?[*_` ]*(?:[:：\])–—]|- |$)[*: ]*",
    )
});
/// How agents say that the list is empty, whatever sentence follows.
static NOTHING: LazyLock<Regex> = LazyLock::new(|| {
    let more = r"( (that|i|am|aware|know|saw|of|was|were|are|is|found|seen|known|left|noted|new|serious|observed|to|report))*";
    pattern(&format!(
        r"^\W*((none|n/a|nothing|no (\w+ )?defects?){more}( (beyond|in) .*)?\s*([.,;:()–—]|- |$)|$)"
    ))
});
/// A sentence about the list itself, as in `Both are on the base too`.
static REMARK: LazyLock<Regex> = LazyLock::new(|| {
    let subject = r"(these|those|they|both|all|neither|the following|\w+ of (these|them))( defects| items| two| three)?";
    pattern(&format!(r"^{subject} (is|are|was|were|come|came|exist|predate)\b"))
});
static EXCEPTION: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"\b(but|except|however|although|apart from)\b"));
static TITLE: LazyLock<Regex> = LazyLock::new(|| pattern(r"\bdefects\b"));
static SETTLED: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"\b(no|mended|fixed|resolved|addressed|repaired)\b"));
static MENDED: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"^(?:defect )?#?(\d+)(?: \([^)]*\))?\s*[:：–—]\s*(\S.*)"));
static DENIAL: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"^(no\b[.,;:!]|no$|not\b|still\b|un(mended|fixed|changed)|part|open\b)|\bnot (\w+ )?(mended|fixed)|\bstill (fail|crash|broken|there|present|happen|reproduc)",
    )
});

impl Handoff {
    /// Those under any title such as `Known defects`. One with no mark, of its own or above it, is serious.
    pub fn defects(&self) -> Vec<Defect> {
        let is_left = |title: &str| TITLE.is_match(title) && !SETTLED.is_match(&title.replace("not ", "not"));
        let mut defects = Vec::<Defect>::new();
        for defect in self.titled(is_left).flat_map(|(title, body)| listed(title, body)) {
            if !defects.contains(&defect) {
                defects.push(defect);
            }
        }
        defects
    }

    /// The number of each `- NUMBER: evidence`.
    pub fn mended_defects(&self) -> Vec<u32> {
        let number = |item: String| {
            let item = plain(&item);
            MENDED.captures(&item).filter(|found| !DENIAL.is_match(&found[2]))?[1].parse().ok()
        };
        self.sections("mended defects").flat_map(|(_, body)| items(body)).filter_map(number).collect()
    }
}

/// Whether the line is marked as serious or as minor, and the rest of it.
fn marked(line: &str) -> (Option<bool>, &str) {
    MARK.captures(line)
        .map_or((None, line), |it| (Some(it[1].eq_ignore_ascii_case("serious")), &line[it[0].len()..]))
}

fn names_a_defect(words: &str) -> bool {
    let said = plain(words);
    !NOTHING.is_match(&said) || EXCEPTION.is_match(&said)
}

/// Each item or paragraph, with the lines, lists and code that belong to it. What is said of the whole list is kept
/// with its first item.
fn listed(title: &str, body: &str) -> Vec<Defect> {
    let (mut defects, mut usual) = (Vec::<Defect>::new(), marked(title).0);
    let (mut is_fenced, mut follows_blank, mut margin) = (false, true, None);
    let body = text::printable(body);
    let has_list = body.lines().filter_map(list_item).any(|item| names_a_defect(marked(item).1));
    let mut remarks = Vec::new();
    for line in body.lines() {
        is_fenced ^= is_fence(line);
        let (indent, item) = (line.len() - line.trim_start().len(), list_item(line));
        let (mark, words) = marked(item.unwrap_or(line.trim().trim_start_matches('#')).trim());
        let is_inside = margin.is_some_and(|margin| indent > margin || item.is_none() && !follows_blank);
        let belongs = margin.is_some() && is_fenced || is_inside && mark.is_none() && !line.starts_with('#');
        let is_prose = item.is_none() && mark.is_none() && !belongs;
        let is_remark =
            is_prose && (words.ends_with(':') && margin.is_none() || has_list && REMARK.is_match(words));
        match defects.last_mut() {
            _ if is_filler(line) => {}
            _ if is_remark => remarks.push(format!(" ({})", words.trim_end_matches(':'))),
            Some(last) if belongs => last.text.extend([" ", line.trim()]),
            _ if words.is_empty() => (usual, margin) = (mark, None),
            _ => {
                defects.push(Defect { is_serious: mark.or(usual).unwrap_or(true), text: words.into() });
                margin = Some(indent);
            }
        }
        follows_blank = line.trim().is_empty();
    }
    defects.retain(|defect| names_a_defect(&defect.text));
    if let Some(first) = defects.first_mut() {
        first.text.extend(remarks);
    }
    defects.into_iter().map(|it| Defect { text: text::one_line(&it.text, 1000), ..it }).collect()
}
