//! Finding the run that a verb is about.

use std::fs;

use anyhow::{Context, Result, bail};

use super::folder::Folder;
use super::replay::header;
use crate::git::Repo;
use crate::text;

impl Folder {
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
        header(&folder.journal()).map(|_| folder)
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
}
