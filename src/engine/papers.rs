//! Reading the files that a job left, and filing handoffs where people look for them.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::Result;

use crate::git::Repo;
use crate::handoff::{self, HANDOFF_LIMIT, Handoff};
use crate::job::{Ending, JobDir, JobResult, Outcome};
use crate::plan::{self, Draft, Fault, Measurement, PLAN_LIMIT};
use crate::run::{Action, Duty, JobId, Paper, Papers, Purpose, Reading, Revision, State};
use crate::store::Folder;
use crate::{disk, gate, text};

/// How much of a dead session's output its failure handoff shows.
const OUTPUT_TAIL: usize = 2_000;

/// Knows what to read once a job has ended.
pub struct Collector {
    repo: Repo,
    dir: JobDir,
    plans: bool,
    /// The measurements that the job takes, and the handoff that holds the claims.
    measures: Option<(Vec<Measurement>, PathBuf)>,
}

impl Collector {
    pub fn new(repo: &Repo, folder: &Folder, state: &State, id: JobId) -> Self {
        let job = &state.jobs[id];
        let claims = state.tasks[job.task]
            .handoff
            .filter(|_| matches!(job.duty, Duty::Checks { purpose: Purpose::Measure, .. }));
        Self {
            repo: repo.clone(),
            dir: folder.job(job),
            plans: state.role(job.task).plans(),
            measures: claims
                .map(|paper| (state.specs[job.task].measurements.clone(), folder.paper(state, paper))),
        }
    }

    pub fn collect(&self, outcome: &Outcome) -> Papers {
        match (&outcome.result, &self.measures) {
            (JobResult::Session(session), _) if session.ending == Ending::Finished => {
                let plan = disk::read_text_file(&self.dir.plan(), PLAN_LIMIT).ok().filter(|_| self.plans);
                Papers {
                    handoff: read_handoff(&self.dir.handoff()).as_ref().map(reading),
                    revision: plan.map(|text| revision(&self.repo, plan::read_revision(&text))),
                    measured: Vec::new(),
                }
            }
            (JobResult::Checks(checks), Some((measurements, claims))) => {
                let handoff = read_handoff(claims);
                let judged =
                    measurements.iter().zip(checks).enumerate().map(|(index, (measurement, check))| {
                        if !check.passed {
                            return Err(format!(
                                "the measurement `{}` failed ({})",
                                measurement.name, check.ending
                            ));
                        }
                        let claim = handoff.as_ref().and_then(|handoff| handoff.claim(&measurement.name));
                        let stdout = fs::read(self.dir.check_stdout(index)).unwrap_or_default();
                        gate::judge_measurement(
                            measurement,
                            claim.as_ref(),
                            &String::from_utf8_lossy(&stdout),
                        )
                    });
                Papers { measured: judged.collect(), ..Papers::default() }
            }
            _ => Papers::default(),
        }
    }
}

pub fn read_handoff(path: &Path) -> Option<Handoff> {
    disk::read_text_file(path, HANDOFF_LIMIT).ok().map(|text| Handoff::parse(&text))
}

fn reading(handoff: &Handoff) -> Reading {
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
    Reading {
        status,
        verdict,
        no_change: handoff.section("No change").is_some(),
        gist: text::one_line(gist, 400),
    }
}

/// Pins each `startingRef` of a draft to the commit that it names now.
pub fn revision(repo: &Repo, draft: Draft) -> Revision {
    let mut revision = Revision { plan: draft.plan, faults: draft.faults, ..Revision::default() };
    for (index, task) in revision.plan.tasks.iter().enumerate() {
        let Some(name) = task.starting_ref.as_ref().filter(|name| !revision.starts.contains_key(*name))
        else {
            continue;
        };
        match repo.resolve(name) {
            Ok(Some(rev)) => drop(revision.starts.insert(name.clone(), rev.commit)),
            _ => revision.faults.push(Fault::new(
                format!("tasks[{index}].startingRef ({})", task.name),
                format!("this repository has no commit `{name}`; leave it out to start from the scope's tip"),
            )),
        }
    }
    revision
}

/// Carries out the action if it files a handoff.
pub fn file(folder: &Folder, state: &State, action: &Action) -> Result<()> {
    match action {
        Action::FileHandoff(id) => {
            let job = &state.jobs[*id];
            let handoff = fs::read_to_string(folder.job(job).handoff())?;
            disk::replace(&folder.handoff(state.name(job.task)), text::printable(&handoff))
        }
        Action::FileFailure(id, reason) => {
            let (job, name) = (&state.jobs[*id], state.name(state.jobs[*id].task));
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
                job.end.as_ref().and_then(|end| end.work.as_ref()).map(|_| state.charter.work_ref(&job.name));
            let text = text::printable(&handoff::failure(name, reason, output.trim(), work_ref.as_deref()));
            disk::replace_durably(&folder.paper(state, Paper::Failure(*id)), &text)?;
            disk::replace(&folder.failure(name), &text)
        }
        _ => Ok(()),
    }
}
