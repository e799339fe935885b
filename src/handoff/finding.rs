//! A verifier's findings, one for each criterion.

use super::document::Handoff;
use super::markup::{is_fence, is_filler, list_item, plain};

/// What a verifier says about one criterion.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Finding {
    /// `None` unless it is clearly marked.
    pub passed: Option<bool>,
    pub text: String,
}

impl Finding {
    /// Its text in order, as prose and as the contents of code blocks, which are marked `true`.
    pub fn parts(&self) -> Vec<(bool, String)> {
        let (mut parts, mut opener) = (vec![(false, String::new())], None::<&str>);
        for line in self.text.lines() {
            let indent = opener.map_or("", |opener| &opener[..opener.len() - opener.trim_start().len()]);
            let marks = opener.map(|it| it.trim().trim_end_matches(|c| !"`~".contains(c)));
            if is_fence(line) && marks.is_none_or(|marks| line.trim().starts_with(marks)) {
                opener = opener.xor(Some(line));
                parts.push((opener.is_some(), String::new()));
            } else if let Some((_, text)) = parts.last_mut() {
                text.extend([line.strip_prefix(indent).unwrap_or(line), "\n"]);
            }
        }
        parts.retain(|(_, text)| !text.trim().is_empty());
        parts
    }
}

impl Handoff {
    /// The list items, table rows, subsections or paragraphs under `## Findings`.
    pub fn findings(&self) -> Vec<Finding> {
        let bodies =
            self.sections("findings").filter(|(section, _)| section.is_heading()).map(|(_, body)| body);
        let bodies: Vec<_> = bodies.collect();
        let bodies = if bodies.is_empty() { Vec::from_iter(self.section("findings")) } else { bodies };
        bodies.into_iter().flat_map(divide).collect()
    }
}

fn divide(body: &str) -> Vec<Finding> {
    let mut findings: Vec<Finding> = Vec::new();
    let (mut in_fence, mut in_subsection, mut after_gap) = (false, false, true);
    let mut lines = body.lines().peekable();
    while let Some(line) = lines.next() {
        in_fence ^= is_fence(line);
        let is_code = in_fence || is_fence(line);
        let is_table_head =
            line.contains('|') && lines.peek().is_some_and(|next| next.contains('|') && is_filler(next));
        if !is_code && (is_filler(line) || is_table_head) {
            after_gap = true;
            continue;
        }
        let is_heading = !is_code && line.starts_with('#');
        let words = list_item(line).unwrap_or(line).trim_start_matches('#').trim().trim_matches('|').trim();
        let mark = if is_code { None } else { mark(words) };
        let is_nested = line.starts_with([' ', '\t']);
        let opens = !is_nested && (after_gap || list_item(line).is_some() || line.starts_with('|'));
        let starts_another = |last: &Finding| match mark {
            _ if is_code => false,
            Some((_, leads)) if last.passed.is_some() => leads || !is_nested,
            _ => is_heading || opens && !in_subsection,
        };
        match findings.last_mut().filter(|last| !(is_heading || starts_another(last))) {
            Some(last) => {
                last.passed = last.passed.or(mark.map(|(passed, _)| passed));
                last.text.extend(["\n", line.trim_end()]);
            }
            None if is_code => {}
            None => findings.push(Finding { passed: mark.map(|(passed, _)| passed), text: words.to_owned() }),
        }
        in_subsection |= is_heading;
        after_gap = false;
    }
    // A line such as "Per criterion:" only introduces findings.
    findings.retain(|finding| finding.passed.is_some() || !finding.text.ends_with(':'));
    findings
}

/// Whether the line is marked as a pass or a failure, and whether it starts with that mark.
/// A mark stands apart from the sentence, so that "does not fail" and "0 failed" are none.
fn mark(line: &str) -> Option<(bool, bool)> {
    let line = plain(line).replace(" - ", ":").replace("->", ":");
    let fields = line.split(|c| ":|()[].;–—→".contains(c)).map(str::trim).filter(|field| !field.is_empty());
    let fields: Vec<_> = fields.collect();
    let is_shouted = |word: &str| !word.contains(char::is_lowercase);
    let first = *fields.first()?;
    let first_word = first.split([' ', ',']).next().filter(|word| is_shouted(word));
    let is_count = fields.get(1).is_some_and(|next| next.starts_with("0") && next.len() == 1);
    if let Some(passed) = meaning(first).or(first_word.and_then(meaning)).filter(|_| !is_count) {
        return Some((passed, true));
    }
    let is_cell = line.contains('|');
    let apart = fields
        .iter()
        .enumerate()
        .filter(|(at, field)| is_cell || is_shouted(field) || at + 1 == fields.len());
    let opening =
        fields[1..].iter().filter_map(|field| field.split([' ', ',']).next()).filter(|word| is_shouted(word));
    let mut marks = apart.map(|(_, field)| *field).chain(opening).filter_map(meaning);
    match marks.next() {
        Some(passed) => marks.all(|other| other == passed).then_some((passed, false)),
        None => line.to_lowercase().starts_with("[x]").then_some((true, true)),
    }
}

fn meaning(field: &str) -> Option<bool> {
    let word = field.trim_matches(|c: char| !c.is_alphanumeric()).to_lowercase();
    match word.as_str() {
        "pass" | "passed" | "met" => Some(true),
        "fail" | "failed" | "unmet" | "not met" => Some(false),
        "" if field.starts_with(['✅', '✔', '✓']) => Some(true),
        "" if field.starts_with(['❌', '✗', '✘']) => Some(false),
        _ => None,
    }
}
