//! The paths in a run's folder.

use std::collections::HashSet;
use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use walkdir::WalkDir;

use crate::git::Repo;
use crate::job::JobDir;
use crate::run::{Job, JobOutput, ROOT, State, TaskId};
use crate::{disk, text};

/// A run's folder. It is in the shared git directory, where `git clean` cannot reach it.
#[derive(Clone, Debug, PartialEq)]
pub struct Folder {
    pub slug: String,
    pub path: PathBuf,
    /// Where the repository is now, which need not be where the run began.
    pub(super) git_dir: PathBuf,
    pub(super) checkout: Option<PathBuf>,
}

impl Folder {
    pub fn of(repo: &Repo, slug: &str) -> Folder {
        Folder::at(repo.git_dir(), repo.checkout(), slug)
    }

    pub(super) fn at(git_dir: &Path, checkout: Option<&Path>, slug: &str) -> Folder {
        let path = git_dir.join("orchestrate").join(slug);
        Folder { slug: slug.into(), path, git_dir: git_dir.into(), checkout: checkout.map(Path::to_owned) }
    }

    pub fn holds_a_run(&self) -> bool {
        self.journal().exists()
    }

    /// Where a person finds the folder: `.orchestrate/<slug>` in their checkout.
    pub fn link(&self, checkout: &Path) -> PathBuf {
        checkout.join(".orchestrate").join(&self.slug)
    }

    /// Makes the link, or mends it after a `git clean`.
    pub fn mend_link(&self, checkout: &Path) -> Result<()> {
        let link = self.link(checkout);
        let ignore = link.with_file_name(".gitignore");
        if !ignore.exists() {
            disk::replace(&ignore, "*\n")?;
        }
        // A relative link goes with the repository, so a copy's never leads to the original's andon.
        let target =
            self.path.strip_prefix(checkout).map_or(self.path.clone(), |inside| Path::new("..").join(inside));
        if fs::read_link(&link).is_ok_and(|found| found == target) {
            return Ok(());
        }
        // Someone made the directory by hand to raise the andon, after the link had gone.
        if link.is_dir() && !link.is_symlink() {
            let _ = fs::rename(link.join("andon"), self.andon());
            let _ = fs::remove_dir(&link);
        } else if link.is_symlink() {
            fs::remove_file(&link)?;
        }
        symlink(&target, &link).with_context(|| format!("cannot make the link {}", link.display()))
    }

    pub fn journal(&self) -> PathBuf {
        self.path.join("events.jsonl")
    }

    pub fn state_json(&self) -> PathBuf {
        self.path.join("state.json")
    }

    pub fn andon(&self) -> PathBuf {
        self.path.join("andon")
    }

    /// The andon's text, if it is raised. A file that cannot be read still stops the run.
    pub fn andon_reason(&self) -> Option<String> {
        let is_file = self.andon().symlink_metadata().ok().map(|_| self.andon().is_file())?;
        let reason = is_file.then(|| disk::read_text_file(&self.andon(), 1 << 16).ok()).flatten();
        Some(text::one_line(&reason.unwrap_or_default(), 300))
    }

    pub fn attention(&self) -> PathBuf {
        self.path.join("attention.log")
    }

    /// What a detached engine prints.
    pub fn engine_log(&self) -> PathBuf {
        self.path.join("engine.log")
    }

    pub fn plan(&self, state: &State, scope: TaskId) -> PathBuf {
        self.path.join(if scope == ROOT {
            "plan.json".into()
        } else {
            format!("plans/{}.json", state.tree.name(scope))
        })
    }

    /// A scope's plan file, as it was last written or taken in.
    pub fn seen_plan(&self, scope: TaskId) -> PathBuf {
        self.path.join(format!(".seen/{}.json", scope.0))
    }

    /// Whether a plan file is like none that has been seen. That needs no journal, which is slow to load.
    pub fn has_unseen_edit(&self) -> bool {
        let contents = |path: &str| {
            let files = WalkDir::new(self.path.join(path)).into_iter().flatten();
            let plans = files.filter(|file| file.path().extension().is_some_and(|it| it == "json"));
            plans.filter_map(|file| fs::read(file.path()).ok())
        };
        let seen = HashSet::<_>::from_iter(contents(".seen"));
        contents("plan.json").chain(contents("plans")).any(|plan| !seen.contains(&plan))
    }

    /// The copy of a task's latest handoff, for people. `name` is from [`State::name`].
    pub fn handoff(&self, name: &str) -> PathBuf {
        self.path.join(format!("handoffs/{name}.md"))
    }

    pub fn failure(&self, name: &str) -> PathBuf {
        self.path.join(format!("handoffs/{name}.failure.md"))
    }

    pub fn ticket(&self, number: u64) -> PathBuf {
        self.path.join(format!("tickets/{number}.txt"))
    }

    pub fn job(&self, job: &Job) -> JobDir {
        JobDir(self.path.join(if job.session().is_some() { "sessions" } else { "checks" }).join(&job.name))
    }

    pub fn output(&self, state: &State, output: JobOutput) -> PathBuf {
        let dir = self.job(&state.jobs[output.job()]);
        match output {
            JobOutput::Handoff(_) => dir.handoff(),
            JobOutput::Failure(_) => dir.0.join("failure.md"),
            JobOutput::Check(_, index) => dir.check_output(index),
            JobOutput::Setup(_) => dir.setup_output(),
        }
    }
}
