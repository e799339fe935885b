//! Writing a commit again, on other parents or with a signature. Its author and its dates stay, so that doing the same
//! twice gives the same commit.

use std::io::Write;
use std::process::Stdio;

use anyhow::{Context, Result, ensure};

use super::history::Commit;
use super::id::{Oid, Rev};
use super::insertions::Insertions;
use super::merge::Merge;
use super::repo::Repo;

const IDENTITY: [&str; 6] = [
    "GIT_AUTHOR_NAME",
    "GIT_AUTHOR_EMAIL",
    "GIT_AUTHOR_DATE",
    "GIT_COMMITTER_DATE",
    "GIT_COMMITTER_NAME",
    "GIT_COMMITTER_EMAIL",
];

impl Repo {
    /// The change from `from` to `commit`, as that commit on `onto`; or `onto` itself, if it has the change.
    pub fn pick(&self, commit: &Commit, from: &Oid, onto: &Rev) -> Result<Merge> {
        if *from == onto.commit && commit.parents.first() == Some(from) {
            return Ok(Merge::Clean(commit.rev.clone()));
        }
        let merged =
            self.merge_keeping(&self.bridge(from, onto)?.commit, &commit.rev.commit, Insertions::OfTheirs)?;
        if !merged.clean {
            return Ok(Merge::Conflict(merged.conflicts()));
        } else if merged.tree == onto.tree {
            return Ok(Merge::Clean(onto.clone()));
        }
        let mut parents = vec![onto.commit.clone()];
        for side in commit.parents.iter().skip(1).filter(|side| *side != from) {
            // The history that it merged stays, unless that would bring back a commit which `onto` has left behind.
            if !self.are_related(from, side)?
                || self.is_ancestor(&self.merge_base(from, side)?, &onto.commit)?
            {
                parents.push(side.clone());
            }
        }
        let rev = Rev { tree: merged.tree, ..commit.rev.clone() };
        self.copy_commit(&Commit { rev, parents, message: commit.message.clone() }).map(Merge::Clean)
    }

    /// Writes `commit` with the tree, parents and message that it has now.
    pub fn copy_commit(&self, commit: &Commit) -> Result<Rev> {
        let git = self.identity(commit)?.iter().fold(self.git(), |git, (name, value)| git.env(name, value));
        let git = git.config("i18n.commitEncoding", "UTF-8").args(commit_tree(commit));
        let copy = git.input(format!("{}\n", commit.message)).run()?.oid();
        Ok(Rev { commit: copy, tree: commit.rev.tree.clone() })
    }

    /// The same with the person's signature, which makes them its committer.
    pub fn sign_commit(&self, commit: &Commit) -> Result<Rev> {
        // Standard input stays the terminal's, for a passphrase.
        let mut message = tempfile::NamedTempFile::new()?;
        writeln!(message, "{}", commit.message)?;
        let mut git = self.persons_git();
        git.envs(self.identity(commit)?.into_iter().take(4)).stdin(Stdio::inherit()).stderr(Stdio::inherit());
        git.args(["-c", "i18n.commitEncoding=UTF-8"]).args(commit_tree(commit)).args(["-S", "-F"]);
        let output = git.arg(message.path()).output().context("cannot run git")?;
        ensure!(output.status.success(), "{} could not be signed", commit.rev.commit.short());
        Ok(Rev { commit: Oid::new(String::from_utf8(output.stdout)?.trim()), tree: commit.rev.tree.clone() })
    }

    pub fn is_signed(&self, commit: &Oid) -> Result<bool> {
        let text = self.git().args(["cat-file", "commit", commit.as_str()]).run()?.text();
        Ok(text.lines().take_while(|line| !line.is_empty()).any(|line| line.starts_with("gpgsig")))
    }

    fn identity(&self, commit: &Commit) -> Result<Vec<(&'static str, String)>> {
        let show = self.git().args([
            "rev-list",
            "--no-walk",
            "--no-commit-header",
            "--date=raw",
            "--encoding=UTF-8",
        ]);
        let shown =
            show.args(["--format=%an%n%ae%n@%ad%n@%cd%n%cn%n%ce", commit.rev.commit.as_str(), "--"]).run()?;
        Ok(IDENTITY.into_iter().zip(shown.text().lines().map(String::from)).collect())
    }
}

fn commit_tree(commit: &Commit) -> impl Iterator<Item = &str> {
    let parents = commit.parents.iter().flat_map(|parent| ["-p", parent.as_str()]);
    ["commit-tree", commit.rev.tree.as_str()].into_iter().chain(parents)
}
