//! How a handoff says that its session ended. Whatever is unclear is never a success.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::document::{DECISIVE, Handoff, Opener};
use super::markup::{after, is_filler, plain};
use crate::text::one_line;

/// What a worker or planner says of its own work.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Status {
    Success,
    Partial,
    Blocked,
}

/// What a verifier found, and how far it got.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Verdict {
    LiveUiVerified,
    UnitTestVerified,
    TypeCheckOnly,
    VerifierFailed,
    VerifierBlocked,
}

const STATUSES: [(&str, Status); 3] =
    [("success", Status::Success), ("partial", Status::Partial), ("blocked", Status::Blocked)];

const VERDICTS: [(&str, Verdict); 5] = [
    ("live-ui-verified", Verdict::LiveUiVerified),
    ("unit-test-verified", Verdict::UnitTestVerified),
    ("type-check-only", Verdict::TypeCheckOnly),
    ("verifier-failed", Verdict::VerifierFailed),
    ("verifier-blocked", Verdict::VerifierBlocked),
];

/// The words of the older `## Verdict`. A bare pass does not say what was run, so it is the weakest one.
const OLD_VERDICTS: [(&str, Verdict); 5] = [
    ("pass", Verdict::TypeCheckOnly),
    ("passed", Verdict::TypeCheckOnly),
    ("fail", Verdict::VerifierFailed),
    ("failed", Verdict::VerifierFailed),
    ("inconclusive", Verdict::VerifierBlocked),
];

/// Words that take back a success when the remark after it starts with one.
const HEDGES: &str = "or but not except if unless maybe probably partly partially mostly almost pending \
    however although though assuming once unverified untested incomplete fail failed false";

impl Verdict {
    pub fn passes(self) -> bool {
        !matches!(self, Self::VerifierFailed | Self::VerifierBlocked)
    }
}

impl fmt::Display for Status {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(STATUSES[*self as usize].0)
    }
}

impl fmt::Display for Verdict {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(VERDICTS[*self as usize].0)
    }
}

impl Handoff {
    /// The status, or what to tell the agent.
    pub fn status(&self) -> Result<Status, String> {
        let advice =
            "Write one `## Status` section whose first line is just `success`, `partial` or `blocked`.";
        let stated = self
            .stated("status", &Vocabulary { words: &STATUSES, passes: |status| status == Status::Success });
        agreed(stated, "status", |a, b| a == b).map_err(|problem| format!("{problem} {advice}"))
    }

    /// A verifier's verdict, or what to tell the agent.
    pub fn verdict(&self) -> Result<Verdict, String> {
        let old = self.stated(
            "verdict",
            &Vocabulary { words: &[VERDICTS, OLD_VERDICTS].concat(), passes: Verdict::passes },
        );
        let mut stated =
            self.stated("verification", &Vocabulary { words: &VERDICTS, passes: Verdict::passes });
        if !old.is_empty() {
            // Beside the older `## Verdict`, this section may be mere prose.
            let names_one = |line: &str| VERDICTS.iter().any(|(word, _)| line.to_lowercase().contains(word));
            stated.retain(|said| said.as_ref().map_or_else(|line| names_one(line), |_| true));
        }
        stated.extend(old);
        let verdict =
            agreed(stated, "verdict", |a, b| a == b || a.passes() && b.passes()).map_err(|problem| {
                let words = VERDICTS.map(|(word, _)| format!("`{word}`")).join(", ");
                format!(
                    "{problem} Write one `## Verification` section whose first line is just one of {words}."
                )
            })?;
        match self.findings().iter().find(|finding| verdict.passes() && finding.passed == Some(false)) {
            None => Ok(verdict),
            Some(finding) => Err(format!(
                "The verdict `{verdict}` is a pass, but this finding is a failure: \"{}\". \
                 If a criterion is not met, the verdict is `verifier-failed`; otherwise correct the finding.",
                one_line(&finding.text, 200)
            )),
        }
    }

    /// All that the sections with this title state: a value, or a line that is unclear.
    fn stated<T: Copy + PartialEq>(&self, title: &str, vocabulary: &Vocabulary<T>) -> Vec<Result<T, String>> {
        let has_heading = self.sections(title).any(|(section, _)| section.is_heading());
        let mut stated = Vec::new();
        for (section, body) in self.sections(title) {
            let mut lines =
                body.lines().filter(|line| !is_filler(line)).map(words_of).filter(|line| !line.is_empty());
            let Some(first) = lines.next() else { continue };
            let said = vocabulary.read(&first).ok_or(first);
            // Beside a real heading, a label may be about something else, as in `Status: 200 OK`.
            if has_heading
                && (section.opener == Opener::Item || section.opener == Opener::Label && said.is_err())
            {
                continue;
            }
            stated.push(said);
            // The choices of a template, copied one to a line, disagree with each other.
            stated.extend(lines.map_while(|line| vocabulary.alone(&line)).map(Ok));
        }
        stated
    }
}

fn agreed<T: Copy + fmt::Display>(
    stated: Vec<Result<T, String>>,
    what: &str,
    agree: fn(T, T) -> bool,
) -> Result<T, String> {
    let values: Result<Vec<_>, _> = stated.into_iter().collect();
    let values =
        values.map_err(|line| format!("The handoff's {what} is unclear: \"{}\".", one_line(&line, 120)))?;
    let first = *values.first().ok_or_else(|| format!("The handoff has no {what}."))?;
    match values.into_iter().find(|&other| !agree(first, other)) {
        Some(other) => Err(format!("The handoff says both `{first}` and `{other}`.")),
        None => Ok(first),
    }
}

/// The line without its decoration or a repeated label. A cross, an empty box and a strike-through stay,
/// since they deny the word.
fn words_of(line: &str) -> String {
    let line = plain(line);
    let labelled = DECISIVE.iter().find_map(|title| after(&line, title)?.trim_start().strip_prefix(':'));
    let words = labelled.unwrap_or(&line).trim_start();
    let words = after(words, "[x]").unwrap_or(words);
    words.trim_start_matches(|c| " >#\"'“✅✔✓☑🟢🟡⚠🚧⛔🚫\u{fe0f}".contains(c)).to_owned()
}

/// The words that a section may start with.
struct Vocabulary<'a, T> {
    words: &'a [(&'a str, T)],
    passes: fn(T) -> bool,
}

impl<T: Copy + PartialEq> Vocabulary<'_, T> {
    /// The value whose word starts the text, and the rest in lower case.
    fn leading(&self, text: &str) -> Option<(T, String)> {
        let text = text.to_lowercase();
        let joined = text.replace([' ', '_'], "-");
        self.words.iter().find_map(|(word, value)| {
            let rest = &text[text.len() - joined.strip_prefix(word)?.len()..];
            let goes_on = rest.strip_prefix(['-', '_']).unwrap_or(rest).starts_with(char::is_alphanumeric);
            (!goes_on).then(|| (*value, rest.trim().to_owned()))
        })
    }

    fn alone(&self, line: &str) -> Option<T> {
        self.leading(line).filter(|(_, rest)| !rest.contains(char::is_alphanumeric)).map(|(value, _)| value)
    }

    /// The value that the line clearly states. A remark may follow it.
    fn read(&self, line: &str) -> Option<T> {
        let (value, rest) = self.leading(line)?;
        let remark = rest.trim_start_matches(|c: char| !c.is_alphanumeric());
        let separator = &rest[..rest.len() - remark.len()];
        let next = remark.split(|c: char| !c.is_alphanumeric()).next().unwrap_or_default();
        let is_choice = separator.contains(['|', '/', '?']) || next == "or";
        if !(self.passes)(value) {
            return (!is_choice).then_some(value);
        }
        let runs_on = separator.is_empty() && !remark.is_empty();
        let is_hedged =
            HEDGES.split_whitespace().any(|hedge| hedge == next) || separator.contains(['❌', '✗']);
        let is_revised = self.leading(remark).is_some_and(|(other, _)| !(self.passes)(other));
        (!(is_choice || runs_on || is_hedged || is_revised)).then_some(value)
    }
}
