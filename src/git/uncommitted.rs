//! A person's checkout as it stands.

use std::fs::{self, File};

use anyhow::{Context, Result};

use super::id::Rev;
use super::repo::Repo;

impl Repo {
    /// The commit that `git add -A && git commit` would make. No ref holds it, and the index is left as it is.
    pub fn commit_checkout(&self) -> Result<Rev> {
        let head = self.resolve("HEAD")?.context("this repository has no commits yet; make one")?;
        let scratch = tempfile::tempdir()?;
        let copy = scratch.path().join("index");
        let find = ["rev-parse", "--path-format=absolute", "--git-path", "index"];
        let index = self.git_in_checkout().args(find).run()?.path();
        if let Ok(found) = index.metadata() {
            fs::copy(index, &copy)?;
            // By its time git knows which entries it cannot trust.
            File::options().write(true).open(&copy)?.set_modified(found.modified()?)?;
        }
        let git = || self.git_in_checkout().env("GIT_INDEX_FILE", &copy).config("core.splitIndex", "false");
        git().args(["add", "--all"]).run()?;
        match git().arg("write-tree").run()?.oid() {
            tree if tree == head.tree => Ok(head),
            tree => self.commit(tree, [&head.commit], "The checkout as it stands"),
        }
    }
}
