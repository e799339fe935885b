//! The commits that a job's ref goes through. Each has the one before as a parent, and says its stage in its subject.

use std::path::{Component, Path};

use anyhow::{Context, Result, ensure};

use crate::git::{Oid, Repo, abandoned_ref};
use crate::job::{JobDir, JobResult, Outcome};
use crate::{disk, text};

/// Stands in for the spec of a job that only looks around its node.
pub const PROBE: &str = "probe.json";

const EXIT: &str = "exit.json";

const ORDERED: &str = "Order a job";
const CLAIMED: &str = "Claim it on ";
const RETURNED: &str = "Return its result";
const CLOSED: &str = "Take the order back";

#[derive(Clone, Debug, PartialEq)]
pub enum Stage {
    /// There is no ref.
    Unsent,
    Ordered,
    /// By this node.
    Claimed(String),
    Returned,
    Closed,
}

pub fn stage(repo: &Repo, commit: &Oid) -> Result<Stage> {
    let subject = repo.subject(commit)?;
    Ok(match (subject.as_str(), subject.strip_prefix(CLAIMED)) {
        (ORDERED, _) => Stage::Ordered,
        (RETURNED, _) => Stage::Returned,
        (_, Some(claim)) => Stage::Claimed(text::one_line(claim.split(',').next().unwrap_or(claim), 100)),
        _ => Stage::Closed,
    })
}

fn goes_out(name: &str) -> bool {
    matches!(name, "order.json" | "prompt.md" | "reports" | PROBE)
}

/// A node can write nothing else into the run's folder, whatever it pushes.
fn comes_back(name: &str) -> bool {
    let is_paper = [".json", ".md", ".log", ".out"].iter().any(|end| name.ends_with(end));
    is_paper && !goes_out(name) && !name.contains('/')
}

/// `commits` are those that the spec names. As parents, they travel with it.
pub fn spec(repo: &Repo, dir: &JobDir, commits: &[Oid]) -> Result<Oid> {
    repo.pack(&dir.0, goes_out, commits, ORDERED)
}

pub fn open_order(repo: &Repo, spec: &Oid, dir: &JobDir) -> Result<()> {
    repo.unpack(spec)?.into_iter().try_for_each(|(name, contents)| {
        let stays_inside = Path::new(&name).components().all(|part| matches!(part, Component::Normal(_)));
        ensure!(stays_inside, "the order holds a file named {name}");
        disk::replace(&dir.0.join(name), contents)
    })
}

/// Slurm's id makes the claims of twins differ, even on one node in one second.
pub fn claim(repo: &Repo, spec: &Oid, node: &str, id: &str) -> Result<Oid> {
    repo.remark(std::slice::from_ref(spec), &format!("{CLAIMED}{node}, as job {id}"))
}

pub fn closed(repo: &Repo) -> Result<Oid> {
    repo.remark(&[], CLOSED)
}

/// Its parents are the claim, a session's work, and what the session left out of that.
pub fn result(
    repo: &Repo,
    dir: &JobDir,
    claim: &Oid,
    outcome: &Outcome,
    abandoned: Option<&Oid>,
) -> Result<Oid> {
    disk::replace_durably(&dir.exit(), disk::json(outcome)?)?;
    let after_claim = work(outcome).into_iter().flat_map(|work| [work].into_iter().chain(abandoned));
    repo.pack(&dir.0, comes_back, &Vec::from_iter([claim].into_iter().chain(after_claim).cloned()), RETURNED)
}

/// Stores the outputs and the work. The exit record, which says that they are whole, is left to the caller.
pub fn open_result(repo: &Repo, result: &Oid, dir: &JobDir, work_ref: Option<&str>) -> Result<Outcome> {
    let mut files = repo.unpack(result)?;
    let exit = files.remove(EXIT).context("it has no exit record")?;
    let outcome = serde_json::from_slice(&exit).context("its exit record cannot be read")?;
    for (name, contents) in files.iter().filter(|(name, _)| comes_back(name)) {
        disk::replace_durably(&dir.0.join(name), contents)?;
    }
    if let Some((name, work)) = work_ref.zip(work(&outcome)) {
        ensure!(repo.is_ancestor(work, result)?, "its work did not come with it");
        repo.set_ref(name, work)?;
        if let Some(abandoned) = repo.resolve(&format!("{result}^3"))? {
            repo.set_ref(&abandoned_ref(name), &abandoned.commit)?;
        }
    }
    Ok(outcome)
}

fn work(outcome: &Outcome) -> Option<&Oid> {
    match &outcome.result {
        JobResult::Session(session) => session.work.as_ref().map(|work| &work.commit),
        _ => None,
    }
}
