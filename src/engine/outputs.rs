//! Reading the files that a job left, and filing handoffs where people look for them.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::Result;

use super::machine::panic_point;
use super::revisions::RevisionReader;
use crate::git::Repo;
use crate::handoff::{self, HANDOFF_LIMIT, Handoff};
use crate::job::{Ending, JobDir, JobResult, Outcome};
use crate::plan::{Measurement, PLAN_LIMIT};
use crate::run::{Action, HandoffSummary, JobEnd, JobId, JobOutput, Purpose, State};
use crate::store::Folder;
use crate::{disk, gate, text};

/// How much of a dead session's output its failure handoff shows.
const OUTPUT_TAIL: usize = 2_000;

/// Knows what to read once a job has ended.
pub struct OutputReader {
    repo: Repo,
    dir: JobDir,
    /// For a planner, whose revision is read.
    revisions: Option<RevisionReader>,
    /// The measurements that the job takes, and the handoff that holds the claims.
    measures: Option<(Vec<Measurement>, PathBuf)>,
}

impl OutputReader {
    pub fn new(repo: &Repo, folder: &Folder, state: &State, id: JobId) -> Self {
        let job = &state.jobs[id];
        let claims = state.tasks[job.task].handoff.filter(|_| job.purpose() == Some(Purpose::Measure));
        Self {
            repo: repo.clone(),
            dir: folder.job(job),
            revisions: job
                .session()
                .filter(|it| it.role.plans())
                .map(|_| RevisionReader::new(state, job.task)),
            measures: claims
                .map(|output| (state.tree.spec(job.task).measurements.clone(), folder.output(state, output))),
        }
    }

    pub fn read(&self, Outcome { began, ended, result }: Outcome) -> JobEnd {
        panic_point("outputs");
        let mut end =
            JobEnd { was_set_up: self.dir.setup_output().exists(), ..JobEnd::bare(began, ended, result) };
        match (&end.result, &self.measures) {
            (JobResult::Session(session), _) if session.ending == Ending::Finished => {
                let plan =
                    self.revisions.as_ref().zip(disk::read_text_file(&self.dir.plan(), PLAN_LIMIT).ok());
                let handoff = read_handoff(&self.dir.handoff());
                end.handoff = handoff.as_ref().map(summary);
                end.defects.extend(handoff.iter().flat_map(Handoff::defects));
                end.revision = plan.map(|(reader, text)| reader.read(&self.repo, &text));
            }
            (JobResult::Session(_), _) => {
                end.defects.extend(read_handoff(&self.dir.draft()).iter().flat_map(Handoff::defects));
            }
            (JobResult::Checks(checks), Some((measurements, claims))) => {
                let handoff = read_handoff(claims);
                let judged =
                    measurements.iter().zip(checks).enumerate().map(|(index, (measurement, check))| {
                        let stdout = fs::read(self.dir.check_stdout(index)).unwrap_or_default();
                        judge_claim(
                            measurement,
                            handoff.as_ref(),
                            if check.passed { Ok(&stdout) } else { Err(&check.ending) },
                        )
                    });
                end.measured = judged.collect();
            }
            _ => {}
        }
        end
    }
}

/// `ended` is what the measurement's command printed, or how it failed.
pub fn judge_claim(
    measurement: &Measurement,
    handoff: Option<&Handoff>,
    ended: Result<&[u8], &str>,
) -> Result<String, String> {
    let stdout =
        ended.map_err(|ending| format!("the measurement `{}` failed ({ending})", measurement.name))?;
    let claim = handoff.and_then(|handoff| handoff.claim(&measurement.name));
    gate::judge_measurement(measurement, claim.as_ref(), &String::from_utf8_lossy(stdout))
}

pub fn read_handoff(path: &Path) -> Option<Handoff> {
    disk::read_text_file(path, HANDOFF_LIMIT).ok().map(|text| Handoff::parse(&text))
}

fn summary(handoff: &Handoff) -> HandoffSummary {
    let (status, verdict) = (handoff.status(), handoff.verdict());
    let failures = handoff.findings().into_iter().filter(|finding| finding.passed == Some(false));
    let failures = failures.map(|finding| finding.text).collect::<Vec<_>>().join("; ");
    // What follows the one word of a status or a verdict is usually the reason for it.
    let aside = |title| Some(handoff.section(title)?.trim().split_once('\n')?.1);
    let gists = match (&status, &verdict) {
        (Ok(handoff::Status::Success), _) if verdict.as_ref().map_or(true, |verdict| verdict.passes()) => {
            vec![Some(handoff.summary()), handoff.section("No change")]
        }
        (_, Ok(_)) => vec![
            Some(failures.as_str()),
            aside("Verification"),
            handoff.section("Findings"),
            handoff.section("Notes"),
        ],
        _ => vec![aside("Status"), handoff.section("Notes"), Some(handoff.summary())],
    };
    let gist = gists.into_iter().flatten().find(|gist| !gist.trim().is_empty()).unwrap_or("see its handoff");
    HandoffSummary {
        status,
        verdict,
        no_change: handoff.section("No change").is_some(),
        removals: handoff.section("Removed tests").map(|_| handoff.removed_tests()),
        subject: Some(handoff.commit_words("").0).filter(|subject| !subject.is_empty()),
        mended: handoff.mended_defects(),
        gist: text::one_line(gist, 400),
    }
}

/// Carries out the action if it files a handoff.
pub fn file(folder: &Folder, state: &State, action: &Action) -> Result<()> {
    match action {
        Action::FileHandoff(id) => {
            let job = &state.jobs[*id];
            let handoff = fs::read_to_string(folder.job(job).handoff())?;
            disk::replace(&folder.handoff(state.tree.name(job.task)), text::printable(&handoff))
        }
        Action::FileFailure(id, reason) => {
            let (job, name) = (&state.jobs[*id], state.tree.name(state.jobs[*id].task));
            let (dir, agent) = (folder.job(job), job.session().map(|session| session.agent.kind.adapter()));
            let output = disk::read_tail(&dir.output(), 16 * OUTPUT_TAIL);
            let output =
                output.lines().filter_map(|line| agent?.readable(line)).collect::<Vec<_>>().join("\n");
            let output = format!(
                "{}\n{}",
                text::tail(&output, OUTPUT_TAIL),
                disk::read_tail(&dir.errors(), OUTPUT_TAIL)
            );
            let work_ref =
                job.end.as_ref().and_then(|end| end.work.as_ref()).map(|_| state.config.work_ref(&job.name));
            let text = text::printable(&handoff::failure(name, reason, output.trim(), work_ref.as_deref()));
            disk::replace_durably(&folder.output(state, JobOutput::Failure(*id)), &text)?;
            disk::replace(&folder.failure(name), &text)
        }
        _ => Ok(()),
    }
}
