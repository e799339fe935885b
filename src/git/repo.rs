//! Finding a repository, and reading it.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::{fmt, fs};

use anyhow::{Context, Result, bail};

use super::command::{Git, Output};
use super::id::{Oid, Rev};
use super::listing::entries;

#[derive(Clone, Debug)]
pub struct Repo {
    git_dir: PathBuf,
    checkout: Option<PathBuf>,
    /// A directory of objects that borrows the repository's, and is read in their place.
    objects: Option<PathBuf>,
    shared: Option<SharedFiles>,
}

/// Picks the files in which a merge keeps the lines that both sides insert.
#[derive(Clone)]
struct SharedFiles(Arc<dyn Fn(&str) -> bool + Send + Sync>);

impl fmt::Debug for SharedFiles {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("SharedFiles")
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Change {
    pub path: String,
    pub kind: ChangeKind,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ChangeKind {
    Added,
    /// In content, mode or type.
    Modified,
    Deleted,
}

impl Repo {
    pub fn discover(cwd: &Path) -> Result<Repo> {
        let locate = |what| Git::new(cwd).args(["rev-parse", "--path-format=absolute", what]).attempt();
        let git_dir = locate("--git-common-dir")?;
        if git_dir.stderr.contains("not a git repository") {
            bail!("{} is not in a git repository; change to your project, or run `git init`", cwd.display());
        } else if !git_dir.succeeded() {
            return Err(git_dir.error());
        }
        let checkout = locate("--show-toplevel")?;
        Ok(Repo { checkout: checkout.succeeded().then(|| checkout.path()), ..Repo::open(&git_dir.path()) })
    }

    /// The repository with this shared git directory, seen from no checkout.
    pub fn open(git_dir: &Path) -> Repo {
        Repo { git_dir: git_dir.to_owned(), checkout: None, objects: None, shared: None }
    }

    /// The same, seen from no checkout.
    pub(super) fn without_checkout(&self) -> Repo {
        Repo { shared: self.shared.clone(), ..Repo::open(&self.git_dir) }
    }

    /// The same, but its merges keep the lines that both sides insert into these files.
    pub fn sharing(&self, is_shared: impl Fn(&str) -> bool + Send + Sync + 'static) -> Repo {
        Repo { shared: Some(SharedFiles(Arc::new(is_shared))), ..self.clone() }
    }

    pub fn is_shared(&self, path: &str) -> bool {
        self.shared.as_ref().is_some_and(|shared| shared.0(path))
    }

    /// A command that works on a whole index of its own.
    pub(super) fn with_index(&self, index: &Path) -> Git {
        let git = self.git().config("core.splitIndex", "false").config("core.sparseCheckout", "false");
        git.env("GIT_INDEX_FILE", index)
    }

    /// Makes an empty repository for objects named like `sample`, unless there is one. It appears in one step.
    pub fn ensure_bare(git_dir: &Path, origin: &str, sample: &Oid) -> Result<Repo> {
        if !git_dir.exists() {
            let staged = tempfile::tempdir_in(git_dir.parent().unwrap_or(git_dir))?;
            let init = Git::new(staged.path()).args(["init", "--bare", "--template="]);
            init.arg(format!("--object-format={}", sample.format())).run()?;
            // Relative submodule addresses start from the origin, and sessions are kept from pushing to it.
            Repo::open(staged.path()).git().args(["remote", "add", "--", "origin", origin]).run()?;
            fs::rename(staged.keep(), git_dir)?;
        }
        Ok(Repo::open(git_dir))
    }

    pub(super) fn with_objects(&self, objects: &Path) -> Repo {
        Repo { objects: Some(objects.to_owned()), ..Repo::open(&self.git_dir) }
    }

    /// Points a command at the objects that this repository reads.
    pub(super) fn lend_objects(&self, git: Git) -> Git {
        self.objects.iter().fold(git, |git, objects| git.env("GIT_OBJECT_DIRECTORY", objects))
    }

    /// The git directory that all worktrees share.
    pub fn git_dir(&self) -> &Path {
        &self.git_dir
    }

    /// The top level of the checkout that the repository was discovered from.
    pub fn checkout(&self) -> Option<&Path> {
        self.checkout.as_deref()
    }

    /// A command for objects and refs. It sees no checkout, so no file of the person's can sway it.
    pub(crate) fn git(&self) -> Git {
        self.lend_objects(Git::at(&self.git_dir, &self.git_dir))
    }

    /// A command for which `HEAD` means what it does to the person.
    pub(crate) fn git_in_checkout(&self) -> Git {
        self.checkout().filter(|checkout| checkout.is_dir()).map_or_else(|| self.git(), Git::new)
    }

    /// Whether refs, `HEAD` among them, are kept in tables instead of plain files.
    pub(super) fn has_reftable(&self) -> bool {
        self.git_dir.join("reftable").is_dir()
    }

    /// The commit that `rev` names, if it names one.
    pub fn resolve(&self, rev: &str) -> Result<Option<Rev>> {
        if rev.contains('\n') {
            return Ok(None);
        }
        let names = format!("{rev}^{{commit}}\n{rev}^{{tree}}\n");
        let found = self
            .git_in_checkout()
            .args(["cat-file", "--batch-check=%(objectname)"])
            .input(names)
            .run()?
            .text();
        // A name that leads nowhere is echoed, with a space and the reason.
        let both = found.split_once('\n').filter(|_| !found.contains(' '));
        Ok(both.map(|(commit, tree)| Rev { commit: Oid::new(commit), tree: Oid::new(tree) }))
    }

    /// The short name of the checkout's branch; `None` on a detached `HEAD`.
    pub fn current_branch(&self) -> Result<Option<String>> {
        let head = self.git_in_checkout().args(["symbolic-ref", "-q", "HEAD"]).ask()?;
        Ok(head.and_then(|head| head.text().strip_prefix("refs/heads/").map(String::from)))
    }

    /// The checkout's changed and untracked files.
    pub fn uncommitted(&self) -> Result<Vec<String>> {
        let Some(checkout) = self.checkout() else { return Ok(Vec::new()) };
        let status =
            Git::new(checkout).args(["status", "--porcelain", "-z", "-uall", "--no-renames"]).run()?;
        Ok(status.texts().filter_map(|line| line.get("XY ".len()..).map(String::from)).collect())
    }

    /// The contents of a file in a commit; `None` if it has no file there.
    pub fn read_file(&self, commit: &Oid, path: &str) -> Result<Option<Vec<u8>>> {
        let path = path.trim_start_matches("./");
        if path.is_empty() || path.starts_with('/') || path.split('/').any(|part| part == "..") {
            return Ok(None);
        }
        let list = self.git().env("GIT_LITERAL_PATHSPECS", "1").args(["ls-tree", "-z", commit.as_str()]);
        let listing = list.args(["--", path]).run()?.stdout;
        let file = entries(&listing).find(|entry| entry.is_file() && entry.path == path.as_bytes());
        file.map(|file| self.blob(&file.oid())).transpose()
    }

    /// The paths of a commit's files.
    pub fn files(&self, commit: &Oid) -> Result<Vec<String>> {
        Ok(entries(&self.listing(commit)?)
            .filter(|entry| entry.is_file())
            .map(|entry| entry.name())
            .collect())
    }

    pub(super) fn blob(&self, blob: &Oid) -> Result<Vec<u8>> {
        Ok(self.git().args(["cat-file", "blob", blob.as_str()]).run()?.stdout)
    }

    /// Every file of a commit or tree, for [`entries`].
    pub(super) fn listing(&self, tree: &Oid) -> Result<Vec<u8>> {
        Ok(self.git().args(["ls-tree", "-r", "-z", tree.as_str()]).run()?.stdout)
    }

    /// Whether `a` is `b` or one of its ancestors. A commit that is missing is an error, never a "no".
    pub fn is_ancestor(&self, a: &Oid, b: &Oid) -> Result<bool> {
        Ok(self.git().args(["merge-base", "--is-ancestor", a.as_str(), b.as_str()]).ask()?.is_some())
    }

    /// Whether two commits have any history in common.
    pub fn are_related(&self, a: &Oid, b: &Oid) -> Result<bool> {
        Ok(self.git().args(["merge-base", a.as_str(), b.as_str()]).ask()?.is_some())
    }

    /// What `commit` changed since its merge base with `against`. A rename is a deletion and an addition.
    pub fn changes(&self, against: &Oid, commit: &Oid) -> Result<Vec<Change>> {
        let diff = self.name_status(against, commit, &["--no-renames"])?;
        let mut fields = diff.texts();
        let mut changes = Vec::new();
        while let Some(status) = fields.next() {
            let kind = match status.as_str() {
                "A" => ChangeKind::Added,
                "D" => ChangeKind::Deleted,
                _ => ChangeKind::Modified,
            };
            changes.push(Change {
                path: fields.next().context("git diff printed a status with no path")?,
                kind,
            });
        }
        Ok(changes)
    }

    /// The new path of each file that git takes for renamed in those changes, by its old one.
    pub fn renames(&self, against: &Oid, commit: &Oid) -> Result<HashMap<String, String>> {
        let fields = Vec::from_iter(self.name_status(against, commit, &["-M", "--diff-filter=R"])?.texts());
        Ok(fields.chunks_exact(3).map(|rename| (rename[1].clone(), rename[2].clone())).collect())
    }

    fn name_status(&self, against: &Oid, commit: &Oid, options: &[&str]) -> Result<Output> {
        // `diff-tree --merge-base` gives up where there are several bases. These options undo what a person may
        // have configured for `diff`.
        let diff =
            self.git().args(["diff", "--name-status", "-z", "--no-relative", "--no-color"]).args(options);
        let range = format!("{against}...{commit}");
        diff.args(["--no-ext-diff", "--ignore-submodules=none", "-O/dev/null", &range, "--"]).run()
    }
}
