//! A throw-away repository with one slot, in a process that has none of the developer's git config.

use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Output};
use std::{env, fs, thread};

use orchestrate::git::{Oid, Repo, Rev, SaveAs, SlotOptions, Snapshot, Worktree, session_env};

pub const WORK_REF: &str = "refs/orchestrate/run/work";
pub const SAVE: SaveAs = SaveAs {
    work_ref: WORK_REF,
    message: "Save work",
    placeholders: &[],
    from: None,
    lane_files: &[],
    left_out: &[],
    unresolved: &[],
};
const ROOT: &str = "GIT_TEST_ROOT";
const NOBODY: u32 = 65534;

pub struct Project {
    pub root: PathBuf,
    pub checkout: PathBuf,
    pub repo: Repo,
    pub base: Oid,
    pub slot: PathBuf,
    pub worktree: Worktree,
}

/// Runs the test in a new repository that holds `a.txt`, `src/b.txt` and a `.gitignore`.
pub fn with_project(test: impl FnOnce(&Project)) {
    hermetic(|root| test(&Project::new(root, "")));
}

/// Runs the calling test again in a child process, since the code under test reads the environment.
///
/// The child inherits variables that would misdirect git, and is not root, to whom permissions mean nothing.
pub fn hermetic(test: impl FnOnce(&Path)) {
    if let Some(root) = env::var_os(ROOT) {
        return test(Path::new(&root));
    }
    let dir = tempfile::tempdir().unwrap();
    fs::set_permissions(dir.path(), fs::Permissions::from_mode(0o777)).unwrap();
    let root = dir.path().canonicalize().unwrap();
    let program = env::current_exe().unwrap();
    let mut child = Command::new(&program);
    if rustix::process::geteuid().is_root() {
        // The build directory may be closed to other users. A copy is made by `cp`, because a file that this
        // process had open for writing could not be run until every concurrent child had started.
        let copy = root.join("test");
        if fs::hard_link(&program, &copy).is_err() {
            assert!(Command::new("cp").args([&program, &copy]).status().unwrap().success());
        }
        child = Command::new(copy);
        child.uid(NOBODY).gid(NOBODY);
    }
    child.args(["--exact", thread::current().name().unwrap(), "--include-ignored", "--nocapture"]);
    child.current_dir(&root).env_clear().env("PATH", env::var_os("PATH").unwrap());
    child.env(ROOT, &root).env("HOME", &root).env("GIT_CONFIG_NOSYSTEM", "1");
    child.env("GIT_DIR", "/nonexistent").env("GIT_INDEX_FILE", "/nonexistent/index");
    let output = child.output().unwrap();
    assert!(output.status.success() && both(&output).contains("1 passed"), "{}", both(&output));
}

fn both(output: &Output) -> String {
    String::from_utf8_lossy(&[&output.stdout[..], &output.stderr].concat()).into_owned()
}

fn shell(dir: &Path, script: &str) -> Command {
    let mut command = Command::new("sh");
    command.args(["-ec", script]).current_dir(dir).env_remove("GIT_DIR").env_remove("GIT_INDEX_FILE");
    command
}

fn succeed(mut command: Command) -> String {
    let output = command.output().unwrap();
    assert!(output.status.success(), "{command:?}\n{}", both(&output));
    String::from_utf8_lossy(&output.stdout).trim_end().to_owned()
}

/// Runs a script as the person, who gives an identity to each command and configures none.
pub fn sh(dir: &Path, script: &str) -> String {
    let mut command = shell(dir, script);
    for role in ["AUTHOR", "COMMITTER"] {
        command.env(format!("GIT_{role}_NAME"), "Test").env(format!("GIT_{role}_EMAIL"), "test@example.com");
    }
    succeed(command)
}

/// A test's stand-in for a server sees `$NO_LOGIN`.
fn without_login(script: &str) -> anyhow::Result<Option<String>> {
    let output = shell(Path::new("/"), script).env("NO_LOGIN", "1").output()?;
    Ok((!output.status.success()).then(|| both(&output)))
}

impl Project {
    pub fn new(root: &Path, init_options: &str) -> Project {
        let checkout = root.join("my projé");
        fs::create_dir(&checkout).unwrap();
        sh(&checkout, &format!("git init -q -b main {init_options}"));
        sh(
            &checkout,
            "mkdir src; echo a > a.txt; echo b > src/b.txt; printf '.env\\n*.log\\n' > .gitignore
             git add -A; git commit -qm base",
        );
        Project::at(root, &checkout)
    }

    pub fn at(root: &Path, checkout: &Path) -> Project {
        let repo = Repo::discover(checkout).unwrap();
        let base = repo.resolve("HEAD").unwrap().unwrap().commit;
        let slot = root.join("état/work trees/work-0");
        let worktree = Worktree::new(&repo, &slot, &root.join("état/slots/work-0"));
        Project { root: root.into(), checkout: checkout.into(), repo, base, slot, worktree }
    }

    pub fn person(&self, script: &str) -> String {
        sh(&self.checkout, script)
    }

    /// Runs a script in the slot, as a session would.
    pub fn agent(&self, script: &str) -> String {
        let mut command = shell(&self.slot, script);
        command.envs(session_env(&self.slot)).env("NO_LOGIN", "1");
        succeed(command)
    }

    /// A commit on top of `parent`, on no branch.
    pub fn commit(&self, parent: &Oid, script: &str) -> Rev {
        let commit = self.person(&format!(
            "git checkout -q --detach {parent}; {script}
             git add -A; git commit -q --allow-empty -m change; git rev-parse HEAD; git checkout -q main"
        ));
        self.repo.resolve(&commit).unwrap().unwrap()
    }

    /// What a keeper says, in a run whose base is the project's. A job's rights are those of a person with no login.
    pub fn options(&self) -> SlotOptions<'_> {
        let (base, checkout) = (Some(&self.base), Some(self.checkout.as_path()));
        SlotOptions { slug: "run", base, checkout, caches: &[], may_push: false, confined: &without_login }
    }

    pub fn prepare(&self, commit: &Oid) {
        self.worktree.prepare(commit, None, &self.options()).unwrap();
    }

    pub fn prepare_merge(&self, commit: &Oid, other: &Oid) {
        self.worktree.prepare(commit, Some(other), &self.options()).unwrap();
    }

    pub fn snapshot(&self) -> Snapshot {
        self.snapshot_as(SAVE)
    }

    pub fn snapshot_as(&self, save: SaveAs) -> Snapshot {
        let snapshot = self.worktree.snapshot(&save, &self.options()).unwrap();
        assert_eq!(self.repo.resolve(WORK_REF).unwrap().as_ref(), Some(&snapshot.work));
        snapshot
    }

    /// What is saved after a worker, whose task builds on the base, starts from `commit` and runs this script.
    pub fn worker(&self, commit: &Oid, script: &str) -> Snapshot {
        self.prepare(commit);
        self.agent(script);
        self.snapshot_as(SaveAs { from: Some(&self.base), ..SAVE })
    }

    /// The same project, with the person's `HEAD` as the base.
    pub fn rebased(&self) -> Project {
        Project::at(&self.root, &self.checkout)
    }

    /// What is saved after a session that starts from `commit` runs this script.
    pub fn session(&self, commit: &Oid, script: &str) -> Oid {
        self.prepare(commit);
        self.agent(script);
        let work = self.snapshot().work;
        assert!(self.repo.is_ancestor(commit, &work.commit).unwrap(), "{script}");
        assert_eq!(self.snapshot().work.tree, work.tree, "a second snapshot differs after: {script}");
        work.commit
    }

    /// The changes on one line, as in `M:a.txt A:new`.
    pub fn changes(&self, from: &Oid, to: &Oid) -> String {
        let changes = self.repo.changes(from, to).unwrap();
        let words =
            changes.iter().map(|change| format!("{:.1}:{}", format!("{:?}", change.kind), change.path));
        words.collect::<Vec<_>>().join(" ")
    }

    pub fn read(&self, commit: &Oid, path: &str) -> String {
        String::from_utf8(self.repo.read_file(commit, path).unwrap().unwrap()).unwrap()
    }

    /// Everything in the slot but directories with contents, on one line.
    pub fn files(&self) -> String {
        self.agent(
            "find . -path ./.git -o \\( ! -type d -o -empty \\) -print | cut -c3- | LC_ALL=C sort | xargs",
        )
    }
}
