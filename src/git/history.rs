//! Reading what a range of commits brings into a repository, and writing those commits again.

use std::collections::BTreeMap;

use anyhow::{Context, Result};

use super::command::fields;
use super::id::{Oid, Rev};
use super::repo::Repo;

/// The contents of a larger file are not read.
const LARGEST_BLOB: &str = "--filter=blob:limit=64m";

#[derive(Clone, PartialEq)]
pub struct Commit {
    pub rev: Rev,
    pub parents: Vec<Oid>,
    pub message: String,
}

impl Commit {
    pub fn subject(&self) -> &str {
        self.message.lines().next().unwrap_or_default()
    }

    pub fn trailer(&self, key: &str) -> Option<&str> {
        self.message.lines().rev().find_map(|line| line.strip_prefix(key)?.strip_prefix(": "))
    }
}

/// A file that a commit adds or changes.
pub struct Written {
    pub path: String,
    pub blob: Oid,
}

impl Repo {
    /// Whether any file of a commit holds this line of text, which no command line shows.
    pub fn holds_text(&self, commit: &Oid, text: &str) -> Result<bool> {
        let grep = self.git().args([
            "grep",
            "-q",
            "-F",
            "--no-recurse-submodules",
            "-f",
            "-",
            commit.as_str(),
            "--",
        ]);
        Ok(grep.input(text).ask()?.is_some())
    }

    /// The commits of `tip` that none of `known` has, parents first.
    pub fn commits<'a>(&self, tip: &Oid, known: impl IntoIterator<Item = &'a Oid>) -> Result<Vec<Commit>> {
        self.list_commits(None, tip, known)
    }

    /// The same, without what merges brought in.
    pub fn first_parents<'a>(
        &self,
        tip: &Oid,
        known: impl IntoIterator<Item = &'a Oid>,
    ) -> Result<Vec<Commit>> {
        self.list_commits(Some("--first-parent"), tip, known)
    }

    pub fn read_commit(&self, commit: &Oid) -> Result<Commit> {
        self.list_commits(Some("--no-walk"), commit, [])?.pop().context("git rev-list printed no commit")
    }

    fn list_commits<'a>(
        &self,
        option: Option<&str>,
        tip: &Oid,
        known: impl IntoIterator<Item = &'a Oid>,
    ) -> Result<Vec<Commit>> {
        let list = self.git().arg("rev-list").args(option).args([
            "--topo-order",
            "--reverse",
            "--no-commit-header",
            "--encoding=UTF-8",
        ]);
        let list = list.args(["--format=%x00%H %T %P%n%B", tip.as_str(), "--not"]);
        let listed = list.args(known.into_iter().map(Oid::as_str)).arg("--").run()?;
        let commit = |text: String| {
            let (ids, message) = text.split_once('\n')?;
            let mut ids = ids.split_whitespace().map(Oid::new);
            let rev = Rev { commit: ids.next()?, tree: ids.next()? };
            Some(Commit { rev, parents: ids.collect(), message: message.trim_end().to_owned() })
        };
        listed.texts().map(|text| commit(text).context("git rev-list printed no commit")).collect()
    }

    /// Shows `look` the contents of each file and directory in the history of `tip` that `known` lacks.
    pub fn new_objects(&self, tip: &Oid, known: &Oid, mut look: impl FnMut(Oid, &[u8])) -> Result<()> {
        let list = self.git().args(["rev-list", "--objects", "--no-object-names", LARGEST_BLOB]);
        let names = list.args([tip.as_str(), "--not", known.as_str(), "--"]).run()?.stdout;
        let batch = self.git().args(["cat-file", "--batch"]).input(names).run()?.stdout;
        let mut rest = &batch[..];
        while let Some(end) = rest.iter().position(|&byte| byte == b'\n') {
            let header = String::from_utf8_lossy(&rest[..end]);
            let [name, kind, size] = header.split(' ').collect::<Vec<_>>()[..] else {
                anyhow::bail!("git cat-file says: {header}");
            };
            let (contents, after) =
                rest[end + 1..].split_at_checked(size.parse()?).context("git cat-file was cut")?;
            if kind != "commit" {
                look(Oid::new(name), contents);
            }
            rest = after.get(1..).unwrap_or_default();
        }
        Ok(())
    }

    /// The files that differ in `commit` from those of `base`, deleted ones aside.
    pub fn written(&self, base: &Oid, commit: &Oid) -> Result<Vec<Written>> {
        let diff = self.git().args(["diff-tree", "-r", "-z", "--no-renames", "--diff-filter=d"]);
        let diff = diff.args([base.as_str(), commit.as_str(), "--"]).run()?.stdout;
        let fields: Vec<_> = fields(&diff).map(String::from_utf8_lossy).collect();
        let file = |pair: &[std::borrow::Cow<str>]| {
            Some(Written { blob: Oid::new(pair[0].split(' ').nth(3)?), path: pair[1].to_string() })
        };
        Ok(fields.chunks_exact(2).filter_map(file).collect())
    }

    /// Writes `commits`, parents first, again with the messages that `reword` gives, and returns the last. One that
    /// gets no message is left out, so its changes become its children's. One that nothing touches keeps its id.
    pub fn rewrite(
        &self,
        commits: &[Commit],
        mut reword: impl FnMut(&Commit) -> Result<Option<String>>,
    ) -> Result<Option<Rev>> {
        let (mut successors, mut last) = (BTreeMap::<&Oid, Vec<Oid>>::new(), None);
        for commit in commits {
            let mut parents = Vec::new();
            for parent in &commit.parents {
                let stand_ins = successors.get(parent).map_or(std::slice::from_ref(parent), Vec::as_slice);
                let new: Vec<_> = stand_ins.iter().filter(|it| !parents.contains(*it)).cloned().collect();
                parents.extend(new);
            }
            last = match reword(commit)? {
                Some(message) if message == commit.message && parents == commit.parents => {
                    Some(commit.rev.clone())
                }
                Some(message) => Some(self.commit(commit.rev.tree.clone(), &parents, &message)?),
                None => None,
            };
            successors
                .insert(&commit.rev.commit, last.as_ref().map_or(parents, |rev| vec![rev.commit.clone()]));
        }
        Ok(last)
    }
}
