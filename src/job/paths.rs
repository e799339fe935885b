//! Where a job's files are.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::slot::Slot;

/// A job's record, in the run's folder. No session can write here.
#[derive(Clone, Debug)]
pub struct JobDir(pub PathBuf);

impl JobDir {
    /// The [`JobSpec`](super::JobSpec). It is written last, so the prompt and reports are whole once it exists.
    pub fn spec(&self) -> PathBuf {
        self.0.join("order.json")
    }

    pub fn prompt(&self) -> PathBuf {
        self.0.join("prompt.md")
    }

    /// Whole copies of the reports that the prompt cuts short.
    pub fn reports(&self) -> PathBuf {
        self.0.join("reports")
    }

    /// Held by the keeper for as long as it lives.
    pub fn lock(&self) -> PathBuf {
        self.0.join("lock")
    }

    /// Exists once the worktree and outbox are ready and the work may have begun. It is never begun twice.
    pub fn started(&self) -> PathBuf {
        self.0.join("started")
    }

    /// For a job on a cluster, one line that says where it runs or why it waits.
    pub fn location(&self) -> PathBuf {
        self.0.join("whereabouts")
    }

    /// For a job on a cluster, the commit that carries its spec. It exists before anything is sent.
    pub fn sent(&self) -> PathBuf {
        self.0.join("sent")
    }

    /// Its presence tells the keeper to end the job.
    pub fn cancel(&self) -> PathBuf {
        self.0.join("cancel")
    }

    /// The agent's standard output.
    pub fn output(&self) -> PathBuf {
        self.0.join("output.log")
    }

    /// The agent's standard error.
    pub fn errors(&self) -> PathBuf {
        self.0.join("errors.log")
    }

    pub fn setup_output(&self) -> PathBuf {
        self.0.join("setup.log")
    }

    pub fn service_output(&self, name: &str) -> PathBuf {
        self.0.join(format!("service-{name}.log"))
    }

    /// Both streams of the spec's command at `index`, as they came.
    pub fn check_output(&self, index: usize) -> PathBuf {
        self.0.join(format!("check-{index}.log"))
    }

    /// Its standard output alone, from which measurements are read.
    pub fn check_stdout(&self, index: usize) -> PathBuf {
        self.0.join(format!("check-{index}.out"))
    }

    /// Its [`TestSet`](super::TestSet), where it has one.
    pub fn check_tests(&self, index: usize) -> PathBuf {
        self.0.join(format!("check-{index}.tests.json"))
    }

    /// The handoff of a session that did not finish.
    pub fn draft(&self) -> PathBuf {
        self.0.join("draft.md")
    }

    /// Collected from the outbox of a session that finished.
    pub fn handoff(&self) -> PathBuf {
        self.0.join("handoff.md")
    }

    /// Collected from the outbox of a session that finished.
    pub fn plan(&self) -> PathBuf {
        self.0.join("plan.json")
    }

    /// The [`Outcome`](super::Outcome). It is written last, once no process of the job is left.
    pub fn exit(&self) -> PathBuf {
        self.0.join("exit.json")
    }
}

/// A run's directory outside the repository, which holds its worktrees and outboxes.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Home(pub PathBuf);

impl Home {
    /// Each directory above `path` that is named like a worktree, with the place of its record. The outermost comes
    /// first, since a job can make a lookalike only further down.
    pub fn slots_above(path: &Path) -> impl Iterator<Item = (PathBuf, PathBuf)> {
        let slot = |worktree: &Path| {
            let home = worktree.parent().filter(|dir| dir.ends_with("worktrees"))?.parent()?;
            Some((worktree.to_owned(), home.join("slots").join(worktree.file_name()?)))
        };
        Vec::from_iter(path.ancestors().filter_map(slot)).into_iter().rev()
    }

    pub fn worktree(&self, slot: Slot) -> PathBuf {
        self.0.join("worktrees").join(slot.to_string())
    }

    /// What is known about a slot between tenants. No session can write here.
    pub fn slot_record(&self, slot: Slot) -> PathBuf {
        self.0.join("slots").join(slot.to_string())
    }

    /// Holds a job's outbox, reports and temporary files while it runs.
    pub fn scratch(&self, job: &str) -> PathBuf {
        self.0.join("desks").join(job)
    }

    pub fn outbox(&self, job: &str) -> PathBuf {
        self.scratch(job).join("outbox")
    }

    /// The program that runs a command in a verifier's copy of the base.
    pub fn in_base(&self, job: &str) -> PathBuf {
        self.scratch(job).join("bin/in-base")
    }

    /// Where the session reads its copy of [`JobDir::reports`].
    pub fn reports(&self, job: &str) -> PathBuf {
        self.scratch(job).join("reports")
    }
}
