//! One real job that goes the way of every other, and reports what a session would lack on its node.

use std::collections::BTreeSet;
use std::sync::mpsc;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail};
use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use super::{Cluster, RemoteJob, Route, payload, preflight};
use crate::agent::Kind;
use crate::git::Repo;
use crate::job::{CheckOutcome, JobDir, JobResult, Outcome};
use crate::run::JobId;
use crate::settings::Settings;
use crate::{disk, session};

/// How long the job may wait in the queue.
const PATIENCE: Duration = Duration::from_secs(120);

#[derive(Serialize, Deserialize)]
struct Needs {
    agents: BTreeSet<Kind>,
    sandbox: bool,
}

/// Returns a line for each thing that works on the node, or is missing there. No commit of the repository is pushed.
pub fn probe(repo: &Repo, settings: &Settings) -> Result<Vec<Result<String>>> {
    preflight(repo, &settings.slurm)?;
    let stem = format!("probe-{}", std::process::id());
    let (route, folder) = (Route::new(repo, &settings.slurm, &stem, Timestamp::now())?, tempfile::tempdir()?);
    let dir = JobDir(folder.path().to_owned());
    let agents =
        settings.agents.all().into_iter().map(|agent| agent.kind).filter(|&kind| kind != Kind::Manual);
    let needs = Needs { agents: agents.collect(), sandbox: settings.sandbox };
    disk::replace(&dir.0.join(payload::PROBE), disk::json(&needs)?)?;

    let (cluster, (sender, ended)) = (Cluster::open(route.clone(), drop), mpsc::channel());
    let job = RemoteJob {
        id: JobId::default(),
        name: "probe".into(),
        dir: dir.clone(),
        commits: Vec::new(),
        work_ref: None,
    };
    cluster.follow(job, move |outcome| drop(sender.send(outcome)));
    let outcome = ended.recv_timeout(PATIENCE).or_else(|_| {
        disk::replace(&dir.cancel(), "")?;
        ended.recv().context("the probe was dropped")
    })?;
    let cleared = route.clear();
    match outcome.result {
        JobResult::Checks(checks) => {
            let line = |check: CheckOutcome| {
                if check.passed { Ok(check.ending) } else { Err(anyhow!(check.ending)) }
            };
            Ok(checks.into_iter().map(line).chain(cleared.err().map(Err)).collect())
        }
        JobResult::Broken(error) => bail!(error),
        JobResult::Withdrawn => {
            let location = disk::read_tail(&dir.location(), 1000);
            bail!("no node took the job in {} seconds ({})", PATIENCE.as_secs(), location.trim())
        }
        _ => bail!("Slurm ended the job before it had a result; `squeue --me --states=all` says how"),
    }
}

/// The node's side.
pub(super) fn look_around(dir: &JobDir, node: &str) -> Result<Outcome> {
    let (Needs { agents, sandbox }, began) =
        (disk::read_json(&dir.0.join(payload::PROBE))?, Timestamp::now());
    let mut findings = vec![Ok("this version of orchestrate runs, and can push to the remote".to_owned())];
    let clis = agents.into_iter().filter(|kind| Kind::CLIS.contains(kind));
    findings.extend(clis.map(|kind| kind.adapter().preflight(sandbox).map(|billing| billing.text)));
    findings.extend(sandbox.then(|| session::probe_sandbox().map(|()| "the sandbox works".into())));
    let check = |finding: Result<String>| CheckOutcome {
        tests: 0,
        passed: finding.is_ok(),
        ending: format!("on {node}, {}", finding.unwrap_or_else(|error| format!("{error:#}"))),
        took: SignedDuration::ZERO,
    };
    Ok(Outcome {
        began,
        ended: Timestamp::now(),
        result: JobResult::Checks(findings.into_iter().map(check).collect()),
    })
}
