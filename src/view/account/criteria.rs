//! Each acceptance criterion, with what verifiers found about it.
//!
//! A finding counts for a criterion only if it quotes it, as verifiers are asked to: one word can be all that tells two
//! criteria apart. A criterion with no such finding has no evidence, whatever the verdict was.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use serde::Serialize;

use super::moment::{Few, LISTED, Moment};
use crate::disk;
use crate::handoff::{Finding, HANDOFF_LIMIT, Handoff};
use crate::run::{JobOutput, Phase, ROOT, TaskId};
use crate::store::Folder;

/// Words that a quotation may gain or lose.
const FILLER: [&str; 3] = ["a", "an", "the"];

/// The most findings that are shown in one place.
const FINDINGS: usize = 10;

/// The longest code block that is shown, in bytes.
const BLOCK: usize = 8_000;

/// The result or one task, as its verifiers judged it.
#[derive(Serialize)]
pub struct Judgement {
    pub id: TaskId,
    path: String,
    criteria: Few<Criterion>,
    met: usize,
    /// Findings that name no criterion.
    others: Few<Citation>,
}

#[derive(Serialize)]
struct Criterion {
    text: String,
    /// `met`, `not met` or `no evidence`.
    standing: &'static str,
    evidence: Few<Citation>,
}

#[derive(Clone, Serialize)]
struct Citation {
    #[serde(skip)]
    text: String,
    /// Its first words; then its code blocks, marked `true`, and the prose between them.
    lead: String,
    rest: Vec<(bool, String)>,
    by: String,
    commit: String,
    /// It is about an earlier commit, and so proves nothing now.
    is_stale: bool,
    #[serde(skip)]
    passed: Option<bool>,
}

impl Moment<'_> {
    /// The tasks that have criteria, until there are too many of those.
    pub(super) fn judgements(&self, folder: &Folder, tasks: impl Iterator<Item = TaskId>) -> Few<Judgement> {
        let state = self.state;
        let is_judged =
            |&id: &TaskId| state.tree.target(id).is_none() && state.tasks[id].phase != Phase::Dropped;
        let mut counted = 0;
        let sized =
            tasks.filter(is_judged).map(|id| (id, self.criteria(id).len())).filter(|&(_, size)| size > 0);
        let (fit, rest): (Vec<_>, Vec<_>) = sized.partition(|&(_, size)| {
            counted += size.min(LISTED);
            counted <= 2 * LISTED
        });
        Few { shown: fit.into_iter().map(|(id, _)| self.judgement(folder, id)).collect(), more: rest.len() }
    }

    pub(super) fn judgement(&self, folder: &Folder, id: TaskId) -> Judgement {
        let criteria = self.criteria(id);
        let wordings = criteria.iter().map(|criterion| words(criterion)).collect::<Vec<_>>();
        let (mut found, mut others) = (vec![Vec::new(); criteria.len()], Vec::new());
        for evidence in self.evidence(folder, id) {
            subject(&evidence.text, &wordings).map_or(&mut others, |index| &mut found[index]).push(evidence);
        }
        let met = found.iter().filter(|evidence| standing(evidence) == "met").count();
        let criteria = Few::of(criteria.into_iter().zip(found), LISTED, |(text, evidence)| Criterion {
            text: text.clone(),
            standing: standing(&evidence),
            evidence: Few::of(evidence, FINDINGS, |evidence| evidence),
        });
        let others = Few::of(others, FINDINGS, |evidence| evidence);
        Judgement { id, path: self.state.tree.name(id).into(), criteria, met, others }
    }

    /// All that the task's verifiers are asked to judge.
    fn criteria(&self, id: TaskId) -> Vec<&String> {
        let state = self.state;
        let own = if id == ROOT {
            &state.plans[ROOT].fields.acceptance_criteria
        } else {
            &state.tree.spec(id).acceptance
        };
        let all =
            own.iter().chain(state.verifiers(id).flat_map(|verifier| &state.tree.spec(verifier).acceptance));
        let mut seen = BTreeSet::new();
        all.filter(|criterion| seen.insert(*criterion)).collect()
    }

    fn evidence(&self, folder: &Folder, id: TaskId) -> Vec<Citation> {
        let state = self.state;
        let current = if id == ROOT { Some(&state.queue[ROOT].tip) } else { state.work(id) };
        let mut all = Vec::new();
        let audits = |&it: &TaskId| state.tasks[it].verifier().is_some_and(|it| it.audits.is_some());
        let has_no_audit = id == ROOT && state.verifiers(ROOT).next().is_none();
        for verifier in state.verifiers(id).chain(state.tree.ids().filter(|it| has_no_audit && audits(it))) {
            let Some(output @ JobOutput::Handoff(job)) = state.tasks[verifier].handoff else { continue };
            let Ok(text) = disk::read_text_file(&folder.output(state, output), HANDOFF_LIMIT) else {
                continue;
            };
            let judged = &state.jobs[job].rev;
            let by = match state.tree[verifier].implicit {
                _ if state.workflow().has_rounds() => self.state.title(verifier),
                _ if id == ROOT => "the audit".into(),
                Some(_) => "its verifier".into(),
                None => state.tree.name(verifier).into(),
            };
            all.extend(Handoff::parse(&text).findings().into_iter().map(|finding| {
                let mut rest = finding.parts();
                let Finding { passed, text } = finding;
                let lead = if rest.first().is_some_and(|(is_code, _)| !is_code) {
                    rest.remove(0).1
                } else {
                    String::new()
                };
                // A block is shown whole or not at all.
                for part in rest.iter_mut().filter(|(_, text)| text.len() > BLOCK) {
                    *part = (false, "A long block is left out here. The handoff has it.".into());
                }
                Citation {
                    text,
                    lead,
                    rest,
                    by: by.clone(),
                    commit: judged.commit.short().into(),
                    is_stale: current.is_none_or(|it| it.tree != judged.tree),
                    passed,
                }
            }));
        }
        all
    }
}

fn standing(evidence: &[Citation]) -> &'static str {
    let says = |passed| evidence.iter().any(|found| !found.is_stale && found.passed == Some(passed));
    match (says(false), says(true)) {
        (true, _) => "not met",
        (false, true) => "met",
        (false, false) => "no evidence",
    }
}

/// The text without its case, marks and filler. A space stands on both sides of each word.
fn words(text: &str) -> String {
    let words = text.split(|c: char| !c.is_alphanumeric()).map(str::to_lowercase);
    let words = words.filter(|word| !word.is_empty() && !FILLER.contains(&word.as_str()));
    format!(" {} ", words.collect::<Vec<_>>().join(" "))
}

/// The criterion that a finding quotes first; of those that begin alike, the longest. A tie decides nothing.
fn subject(finding: &str, criteria: &[String]) -> Option<usize> {
    let said = words(finding);
    let quoted = criteria.iter().enumerate().filter(|(_, criterion)| !criterion.trim().is_empty());
    let ranks = quoted
        .filter_map(|(index, criterion)| Some(((said.find(criterion)?, Reverse(criterion.len())), index)));
    let mut ranks = ranks.collect::<Vec<_>>();
    ranks.sort();
    match ranks[..] {
        [(best, _), (next, _), ..] if best == next => None,
        _ => ranks.first().map(|&(_, index)| index),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_finding_counts_for_the_one_criterion_that_it_quotes() {
        let criteria = [
            "The command exports the report as CSV",
            "The command exports the report as JSON",
            "A missing page answers with 404",
            "Login works",
            "Login works offline",
            "—",
        ]
        .map(words);
        for (finding, expected) in [
            ("PASS: the command exports the report as `CSV`; ran `app export`", Some(0)),
            ("FAIL: **The Command exports the report as JSON**", Some(1)),
            ("PASS: the command exports the report as XML", None),
            ("PASS: login works; so a missing page answers with 404", Some(3)),
            ("PASS: a missing page answers with 500", None),
            ("PASS: login works offline", Some(4)),
            ("PASS: login works", Some(3)),
            ("PASS: all is well", None),
        ] {
            assert_eq!(subject(finding, &criteria), expected, "{finding}");
        }
    }
}
