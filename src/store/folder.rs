//! Finding a run, and the paths in its folder.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};

use crate::git::Repo;
use crate::job::JobDir;
use crate::run::{Job, Paper, ROOT, State, TaskId};
use crate::{disk, text};

/// A run's folder. It is in the shared git directory, where `git clean` cannot reach it.
#[derive(Clone, Debug, PartialEq)]
pub struct Folder {
    pub slug: String,
    pub path: PathBuf,
}

impl Folder {
    pub fn of(repo: &Repo, slug: &str) -> Folder {
        Folder { slug: slug.to_owned(), path: repo.git_dir().join("orchestrate").join(slug) }
    }

    /// The repository's runs, the one that was last at work last.
    pub fn all(repo: &Repo) -> Vec<Folder> {
        let entries = fs::read_dir(repo.git_dir().join("orchestrate")).into_iter().flatten().flatten();
        let folders = entries.map(|entry| Folder::of(repo, &entry.file_name().to_string_lossy()));
        let mut folders = folders.filter(Folder::holds_a_run).collect::<Vec<_>>();
        folders.sort_by_cached_key(|folder| {
            fs::metadata(folder.journal()).and_then(|file| file.modified()).ok()
        });
        folders
    }

    /// The run of this name; or the only live one, or else the latest.
    pub fn select(repo: &Repo, slug: Option<&str>) -> Result<Folder> {
        let folder = Folder::find(repo, slug)?;
        folder.check_format().map(|()| folder)
    }

    fn find(repo: &Repo, slug: Option<&str>) -> Result<Folder> {
        let mut all = Folder::all(repo);
        let Some(slug) = slug else {
            let live = all.iter().filter(|folder| folder.engine().is_some()).collect::<Vec<_>>();
            return match live[..] {
                [] => {
                    all.pop().context("this repository has no run; start one with `orchestrate run \"GOAL\"`")
                }
                [only] => Ok(only.clone()),
                _ => {
                    let slugs = live.iter().map(|folder| &folder.slug).collect::<Vec<_>>();
                    bail!("several runs are live ({}); choose one with --slug", text::list(&slugs, 10))
                }
            };
        };
        if let Some(folder) = all.iter().find(|folder| folder.slug == slug) {
            return Ok(folder.clone());
        }
        match text::nearest(slug, all.iter().map(|folder| folder.slug.as_str())) {
            Some(nearest) => bail!("there is no run `{slug}`; did you mean `{nearest}`?"),
            None => bail!("there is no run `{slug}`; `orchestrate list` shows them"),
        }
    }

    pub fn holds_a_run(&self) -> bool {
        fs::metadata(self.journal()).is_ok_and(|journal| journal.len() > 0)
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
        if fs::read_link(&link).is_ok_and(|target| target == self.path) {
            return Ok(());
        }
        // Someone made the directory by hand to raise the andon, after the link had gone.
        if link.is_dir() && !link.is_symlink() {
            let _ = fs::rename(link.join("andon"), self.andon());
            let _ = fs::remove_dir(&link);
        } else if link.is_symlink() {
            fs::remove_file(&link)?;
        }
        symlink(&self.path, &link).with_context(|| format!("cannot make the link {}", link.display()))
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
            format!("plans/{}.json", state.name(scope))
        })
    }

    /// The copy of a task's latest handoff, for people. `name` is from [`State::name`].
    pub fn handoff(&self, name: &str) -> PathBuf {
        self.path.join(format!("handoffs/{name}.md"))
    }

    pub fn failure(&self, name: &str) -> PathBuf {
        self.path.join(format!("handoffs/{name}.failure.md"))
    }

    pub fn job(&self, job: &Job) -> JobDir {
        JobDir(self.path.join(if job.session().is_some() { "sessions" } else { "checks" }).join(&job.name))
    }

    pub fn paper(&self, state: &State, paper: Paper) -> PathBuf {
        let dir = self.job(&state.jobs[paper.job()]);
        match paper {
            Paper::Handoff(_) => dir.handoff(),
            Paper::Failure(_) => dir.0.join("failure.md"),
            Paper::Check(_, index) => dir.check_output(index),
            Paper::Setup(_) => dir.setup_output(),
        }
    }
}
