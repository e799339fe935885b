//! One git process: a deadline, its own process group, no hooks, and nothing inherited that could redirect it.

use std::ffi::OsStr;
use std::fs::File;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::LazyLock;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail};
use rustix::process::{Pid, Signal, kill_process_group};

use super::id::Oid;
use super::pipes::Pipes;
use crate::{disk, text};

/// Variables that would point git at another repository, or change what its arguments mean. No child gets them.
pub const INHERITED_ENV: &[&str] = &[
    "GIT_ALTERNATE_OBJECT_DIRECTORIES",
    "GIT_ATTR_SOURCE",
    "GIT_AUTHOR_DATE",
    "GIT_COMMITTER_DATE",
    "GIT_COMMON_DIR",
    "GIT_CONFIG",
    "GIT_CONFIG_COUNT",
    "GIT_CONFIG_PARAMETERS",
    "GIT_DIR",
    "GIT_GLOB_PATHSPECS",
    "GIT_GRAFT_FILE",
    "GIT_ICASE_PATHSPECS",
    "GIT_IMPLICIT_WORK_TREE",
    "GIT_INDEX_FILE",
    "GIT_LITERAL_PATHSPECS",
    "GIT_NAMESPACE",
    "GIT_NOGLOB_PATHSPECS",
    "GIT_OBJECT_DIRECTORY",
    "GIT_PREFIX",
    "GIT_QUARANTINE_PATH",
    "GIT_REPLACE_REF_BASE",
    "GIT_SHALLOW_FILE",
    "GIT_WORK_TREE",
];

/// Settings for every git process of a run, the sessions' included.
pub(super) const UNATTENDED: &[(&str, &str)] = &[
    ("core.fsmonitor", "false"),
    ("commit.gpgSign", "false"),
    ("tag.gpgSign", "false"),
    ("gc.auto", "0"),
    ("maintenance.auto", "false"),
    // By default git syncs neither loose objects nor refs, and the journal names both.
    ("core.fsync", "objects,reference"),
    ("core.fsyncMethod", "batch"),
];

/// Long enough for the first checkout of a very large repository.
const DEADLINE: Duration = Duration::from_secs(20 * 60);

const FEW_FILES: usize = 3;

/// The time that git gets to remove its lock files.
const GRACE: Duration = Duration::from_secs(2);

/// A git command that has not run yet.
pub(crate) struct Git {
    command: Command,
    args: Vec<std::ffi::OsString>,
    input: Vec<u8>,
    deadline: Duration,
}

/// What a git command printed, and how it ended.
pub(crate) struct Output {
    verb: String,
    /// `None` when a signal ended it.
    pub code: Option<i32>,
    pub stdout: Vec<u8>,
    pub stderr: String,
}

impl Git {
    /// A command that finds its repository from `cwd`.
    pub fn new(cwd: &Path) -> Git {
        static PROGRAM: LazyLock<PathBuf> =
            LazyLock::new(|| disk::find_program("git").unwrap_or("git".into()));
        let mut command = Command::new(&*PROGRAM);
        command
            .current_dir(cwd)
            .process_group(0)
            .stdin(Stdio::null())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped());
        for name in INHERITED_ENV {
            command.env_remove(name);
        }
        let git = Git { command, args: Vec::new(), input: Vec::new(), deadline: DEADLINE }
            .env("GIT_OPTIONAL_LOCKS", "0")
            .env("GIT_TERMINAL_PROMPT", "0")
            .env("GIT_NO_REPLACE_OBJECTS", "1")
            .env("LC_ALL", "C")
            .config("core.hooksPath", "/dev/null");
        UNATTENDED.iter().fold(git, |git, (key, value)| git.config(key, value))
    }

    /// A command that is told both directories, and so looks for neither.
    pub fn at(git_dir: &Path, work_tree: &Path) -> Git {
        Git::new(work_tree).env("GIT_DIR", git_dir).in_work_tree(work_tree)
    }

    pub fn in_work_tree(mut self, work_tree: &Path) -> Git {
        self.command.current_dir(work_tree);
        self.env("GIT_WORK_TREE", work_tree)
    }

    pub fn config(mut self, key: &str, value: &str) -> Git {
        self.command.arg("-c").arg(format!("{key}={value}"));
        self
    }

    /// For a command that writes trees. They are mostly ids, which take long to compress, and hardly shrink.
    pub fn uncompressed(self) -> Git {
        self.config("core.looseCompression", "0")
    }

    /// For a command that stores so many files. Syncing objects in a batch pays only when there are many.
    pub fn storing(self, files: usize) -> Git {
        self.config("core.fsyncMethod", if files <= FEW_FILES { "fsync" } else { "batch" })
    }

    pub fn env(mut self, name: &str, value: impl AsRef<OsStr>) -> Git {
        self.command.env(name, value);
        self
    }

    pub fn arg(mut self, arg: impl AsRef<OsStr>) -> Git {
        self.args.push(arg.as_ref().to_owned());
        self
    }

    pub fn args(self, args: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Git {
        args.into_iter().fold(self, Git::arg)
    }

    pub fn input(mut self, bytes: impl Into<Vec<u8>>) -> Git {
        self.command.stdin(Stdio::piped());
        self.input = bytes.into();
        self
    }

    /// Gives git a file as its standard input. A lock on it lasts as long as git, even if we are killed.
    pub fn holding(mut self, file: File) -> Git {
        self.command.stdin(file);
        self
    }

    /// Sends standard output to a file, for what may not fit in memory.
    pub fn writing_to(mut self, file: File) -> Git {
        self.command.stdout(file);
        self
    }

    pub fn deadline(mut self, deadline: Duration) -> Git {
        self.deadline = deadline;
        self
    }

    /// Runs the command. Any exit but 0 is an error.
    pub fn run(self) -> Result<Output> {
        let output = self.attempt()?;
        if output.succeeded() { Ok(output) } else { Err(output.error()) }
    }

    /// Runs a command whose exit 1 means "no" or "none".
    pub fn ask(self) -> Result<Option<Output>> {
        let output = self.attempt()?;
        match output.code {
            Some(0) => Ok(Some(output)),
            Some(1) => Ok(None),
            _ => Err(output.error()),
        }
    }

    /// Runs the command, and leaves its exit code to the caller.
    pub fn attempt(mut self) -> Result<Output> {
        let verb = self.args.first().map(|verb| verb.to_string_lossy().into_owned()).unwrap_or_default();
        let child = self.command.args(&self.args).spawn().with_context(|| {
            let cwd = self.command.get_current_dir().unwrap_or(Path::new("."));
            format!("cannot run git in {}; check that git is installed and on PATH", cwd.display())
        })?;
        let group = Pid::from_child(&child);
        let mut pipes = Pipes::of(child, &self.input)?;
        let output = pipes.finish(self.deadline);
        let Some(output) = output.with_context(|| format!("cannot read the output of git {verb}"))? else {
            for signal in [Signal::TERM, Signal::KILL] {
                let _ = kill_process_group(group, signal);
                let _ = pipes.finish(GRACE);
            }
            bail!("git {verb} did not finish in {}s, and was ended", self.deadline.as_secs());
        };
        let stderr = String::from_utf8_lossy(&output.stderr).into_owned();
        Ok(Output { verb, code: output.status.code(), stdout: output.stdout, stderr })
    }
}

impl Output {
    pub fn succeeded(&self) -> bool {
        self.code == Some(0)
    }

    /// The failure, in git's own words.
    pub fn error(&self) -> anyhow::Error {
        let words = text::printable(text::tail(self.stderr.trim(), 2000));
        match self.code {
            Some(_) => anyhow!("git {} failed: {words}", self.verb),
            None => anyhow!("git {} was killed. {words}", self.verb),
        }
    }

    /// Standard output without its last line break.
    pub fn text(&self) -> String {
        String::from_utf8_lossy(self.stdout.trim_ascii_end()).into_owned()
    }

    pub fn oid(&self) -> Oid {
        Oid::new(self.text())
    }

    /// The one path that was printed.
    pub fn path(&self) -> PathBuf {
        path(self.stdout.strip_suffix(b"\n").unwrap_or(&self.stdout)).to_owned()
    }

    /// The fields of `-z` output.
    pub fn fields(&self) -> impl Iterator<Item = &[u8]> {
        fields(&self.stdout)
    }

    /// The fields of `-z` output, as text.
    pub fn texts(&self) -> impl Iterator<Item = String> {
        self.fields().map(|field| String::from_utf8_lossy(field).into_owned())
    }

    /// The keys and values that `config -z` printed, in rising precedence.
    pub fn settings(&self) -> impl Iterator<Item = (String, String)> {
        self.texts().map(|field| {
            let (key, value) = field.split_once('\n').unwrap_or((&field, "true"));
            (key.to_owned(), value.to_owned())
        })
    }
}

pub(super) fn fields(bytes: &[u8]) -> impl Iterator<Item = &[u8]> {
    bytes.split(|&byte| byte == 0).filter(|field| !field.is_empty())
}

/// Whether a setting's value means yes.
pub(super) fn is_true(value: &str) -> bool {
    ["true", "yes", "on", "1"].iter().any(|word| value.eq_ignore_ascii_case(word))
}

/// Input for a command that takes `-z`.
pub(super) fn joined(fields: impl IntoIterator<Item = impl AsRef<[u8]>>) -> Vec<u8> {
    fields.into_iter().flat_map(|field| [field.as_ref(), b"\0"].concat()).collect()
}

/// A path as git prints it. Names need not be UTF-8.
pub(super) fn path(bytes: &[u8]) -> &Path {
    Path::new(OsStr::from_bytes(bytes))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn git_can_print_more_than_a_pipe_holds_before_it_has_read_all_of_its_input() {
        let (dir, input) = (tempfile::tempdir().unwrap(), "a line\n".repeat(200_000));
        let echo = Git::new(dir.path()).config("alias.echo", "!tee /dev/stderr").arg("echo");
        let output = echo.input(input.clone()).run().unwrap();
        assert!(output.stdout == input.as_bytes() && output.stderr == input);
    }

    #[test]
    fn the_deadline_ends_git_and_all_that_it_started() {
        let dir = tempfile::tempdir().unwrap();
        let lock = dir.path().join("lock");
        let held = File::create(&lock).unwrap();
        held.lock().unwrap();
        let hang =
            Git::new(dir.path()).config("alias.hang", "!trap '' TERM; sleep 600").arg("hang").holding(held);
        let error = hang.deadline(Duration::from_millis(200)).run().err().unwrap();
        assert!(error.to_string().contains("did not finish"), "{error}");
        // The lock is free only once every process that inherited it is gone.
        File::open(&lock).unwrap().lock().unwrap();
    }
}
