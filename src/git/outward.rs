//! The only code that moves a person's branch or reaches a remote. It runs when they ask, and never for the engine.

use std::collections::BTreeSet;
use std::process::{Command, Stdio};

use anyhow::{Context, Result, bail, ensure};

use super::command::INHERITED_ENV;
use super::id::{Oid, Rev};
use super::repo::Repo;
use crate::text;

impl Repo {
    /// The commit of a local branch. A tag of the same name does not count.
    pub fn branch(&self, name: &str) -> Result<Option<Rev>> {
        // `main~1` would resolve too, but is no branch.
        let full = format!("refs/heads/{name}");
        let exists = self.git().args(["show-ref", "--verify", "--quiet", &full]).attempt()?.succeeded();
        if exists { self.resolve(&full) } else { Ok(None) }
    }

    /// Whether merging `work` would add nothing, as after a merge, a squash or a rebase.
    pub fn has_taken(&self, tip: &Rev, work: &Oid) -> Result<bool> {
        if self.is_ancestor(work, &tip.commit)? {
            return Ok(true);
        }
        let merged = self.merge_trees(&tip.commit, work)?;
        Ok(merged.clean && merged.tree == tip.tree)
    }

    /// The local branches that have this commit in their history, by short name.
    pub fn branches_with(&self, commit: &Oid) -> Result<Vec<String>> {
        let list =
            ["for-each-ref", "--format=%(refname:strip=2)", "--contains", commit.as_str(), "refs/heads"];
        Ok(self.git().args(list).run()?.text().lines().map(String::from).collect())
    }

    /// The checkout whose files must move with the branch, if it can move from `from` to `to` and overwrite nothing.
    pub fn clear_way(&self, branch: &str, from: &Oid, to: &Oid) -> Result<Option<Repo>> {
        let is_here = self.checkout().is_some() && self.current_branch()?.as_deref() == Some(branch);
        let there = match self.checkout_on(&format!("refs/heads/{branch}"))? {
            None => return Ok(None),
            Some(_) if is_here => self.clone(),
            Some(path) => Repo::discover(&path).with_context(|| {
                format!("{branch} is checked out in {}, which cannot be used", path.display())
            })?,
        };
        let Some(path) = there.checkout() else {
            let is_bare = self.setting("core.bare")?.as_deref() == Some("true");
            ensure!(is_bare, "{branch} is checked out elsewhere; run this command in that checkout");
            return Ok(None);
        };
        let path = path.display();
        ensure!(
            there.git_dir() == self.git_dir() && there.current_branch()?.as_deref() == Some(branch),
            "{branch} is being rebased or bisected in {path}; finish that first"
        );
        let changed = self.changes(from, to)?.into_iter().map(|change| change.path).collect::<BTreeSet<_>>();
        let in_the_way =
            there.uncommitted()?.into_iter().filter(|file| changed.contains(file)).collect::<Vec<_>>();
        ensure!(
            in_the_way.is_empty(),
            "the merge would overwrite uncommitted changes in {path}: {}. Commit or stash them, and merge again",
            text::list(&in_the_way, 10)
        );
        Ok(Some(there))
    }

    /// Moves a branch to a descendant, with any checkout that is on it, provided that it is still at `from`.
    pub fn advance(&self, branch: &str, from: &Oid, to: &Oid) -> Result<()> {
        let checkout = self.clear_way(branch, from, to)?;
        let is_unmoved = self.branch(branch)?.is_some_and(|at| at.commit == *from);
        ensure!(is_unmoved, "{branch} has moved meanwhile, so it is left as it is; merge again");
        let git = match checkout {
            // Git has the last word on what is in the way. By default it would overwrite an ignored file.
            Some(checkout) => checkout
                .git_in_checkout()
                .env("GIT_REFLOG_ACTION", "orchestrate merge")
                .config("submodule.recurse", "false")
                .args(["merge", "--ff-only", "--no-overwrite-ignore", "--no-autostash", "--no-squash"])
                .args(["--no-verify-signatures", "--quiet", to.as_str()]),
            None => self
                .git()
                .args(["update-ref", "-m", "orchestrate merge", &format!("refs/heads/{branch}")])
                .args([to.as_str(), from.as_str()]),
        };
        git.run().map(drop).with_context(|| format!("{branch} was not moved"))
    }

    /// The name and address of the remote that was asked for; or of the one that a push of `branch` would go to.
    pub fn remote(&self, asked: Option<&str>, branch: &str) -> Result<(String, String)> {
        let mut name = asked.map(String::from);
        for key in
            [&format!("branch.{branch}.pushRemote"), "remote.pushDefault", &format!("branch.{branch}.remote")]
        {
            name = name.or(self.setting(key)?.filter(|remote| remote != "."));
        }
        let name = name.unwrap_or_else(|| "origin".into());
        match self.setting(&format!("remote.{name}.url"))? {
            Some(url) => Ok((name, url)),
            None => bail!(
                "there is no remote `{name}`; add it with `git remote add`, or choose one with --remote"
            ),
        }
    }

    /// The latest commit in the history of `commit` that the ref has ever held, as far as its log knows.
    pub fn fork_point(&self, name: &str, commit: &Oid) -> Result<Option<Oid>> {
        let log =
            self.git().args(["rev-list", "--walk-reflogs", "--max-count=1000", name, "--"]).attempt()?.text();
        let base = (!log.is_empty())
            .then(|| self.git().args(["merge-base", commit.as_str()]).args(log.lines()).ask());
        Ok(base.transpose()?.flatten().map(|found| found.oid()))
    }

    /// Whether a ref under one of these prefixes has the commit in its history.
    pub fn is_under(&self, commit: &Oid, prefixes: &[String]) -> Result<bool> {
        let list = self.git().args(["for-each-ref", "--count=1", "--contains", commit.as_str()]);
        Ok(!list.args(prefixes).run()?.stdout.is_empty())
    }

    /// Where a branch is now, in the repository that a push to this remote reaches.
    pub fn remote_branch(&self, remote: &str, branch: &str) -> Result<Option<Oid>> {
        let address =
            self.git_in_checkout().args(["remote", "get-url", "--push", "--", remote]).run()?.text();
        let (mut git, name) = (self.persons_git(), format!("refs/heads/{branch}"));
        let output = git.args(["ls-remote", "--", &address, &name]).stderr(Stdio::inherit()).output()?;
        ensure!(output.status.success(), "{remote} cannot be reached");
        let listed = String::from_utf8_lossy(&output.stdout);
        Ok(listed.lines().find_map(|line| Oid::parse(line.strip_suffix(&name)?.trim())))
    }

    /// Brings the remote-tracking ref of one branch up to date, and says whether it could.
    pub fn fetch(&self, remote: &str, branch: &str) -> bool {
        let refspec = format!("+refs/heads/{branch}:refs/remotes/{remote}/{branch}");
        let mut git = self.persons_git();
        git.args(["fetch", "--quiet", "--no-tags", "--", remote, &refspec])
            .status()
            .is_ok_and(|it| it.success())
    }

    /// Pushes one commit to one branch, provided that the branch is still at `lease`, or with none does not exist.
    pub fn push(&self, remote: &str, commit: &Oid, branch: &str, lease: Option<&Oid>) -> Result<()> {
        let (mut git, name) = (self.persons_git(), format!("refs/heads/{branch}"));
        let lease = format!("--force-with-lease={name}:{}", lease.map_or("", Oid::as_str));
        git.args(["push", "--quiet", "--no-follow-tags", &lease, "--", remote, &format!("{commit}:{name}")]);
        let status = git.stdout(std::io::stderr()).status().context("cannot run git")?;
        ensure!(status.success(), "{branch} could not be pushed to {remote}");
        Ok(())
    }

    /// Shows a diff as the person has git show them, with their pager and colours.
    pub fn show_diff(&self, range: &str, is_stat: bool) -> Result<()> {
        let mut git = self.persons_git();
        let status = git.arg("diff").args(is_stat.then_some("--stat")).args([range, "--"]).status();
        // A reader that leaves early ends git with a signal.
        ensure!(matches!(status.context("cannot run git")?.code(), None | Some(0 | 141)), "git diff failed");
        Ok(())
    }

    /// The person's own git: it has their terminal for a passphrase, and their hooks, which LFS needs.
    pub(super) fn persons_git(&self) -> Command {
        let mut git = Command::new("git");
        git.current_dir(self.checkout().unwrap_or(self.git_dir()));
        for name in INHERITED_ENV {
            git.env_remove(name);
        }
        git
    }

    pub(super) fn setting(&self, key: &str) -> Result<Option<String>> {
        Ok(self.git().args(["config", "--get", key]).ask()?.map(|found| found.text()))
    }
}
