//! Telling from a failed command's output that the sandbox was in its way, and which setting would clear the way.

use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use regex::Regex;

use super::credentials::expand;
use super::job::ActiveJob;
use super::launcher::Launcher;
use super::policy::{Permission, rules};
use super::{siblings, sockets};
use crate::agent::Policy;
use crate::{disk, text};

/// How much of the output's end is read.
const TAIL: usize = 64 << 10;
const MOST_PATHS: usize = 3;
/// How systems and runtimes say that a write was refused.
const REFUSED: &[&str] = match cfg!(target_os = "macos") {
    true => &["operation not permitted", "eperm"],
    false => &["read-only file system", "erofs"],
};

/// What macOS says to a program that starts a sandbox inside one.
const NESTED: &str = "sandbox_apply: Operation not permitted";
const NESTED_CURE: &str = "the command starts a sandbox of its own, which macOS does not allow inside another. Turn that one \
                           off: `swift build --disable-sandbox`, or for xcodebuild \
                           `-IDEPackageSupportDisableManifestSandbox=YES`";

/// Lines for the end of the `output` of a command that has failed. There are none if nothing points to the sandbox.
pub fn explain(job: &ActiveJob, launcher: &Launcher, output: &Path) -> String {
    let output = text::printable(&disk::read_tail(output, TAIL));
    let mut causes = Vec::new();
    if let Some(policy) = &launcher.policy {
        for cause in
            lines_with_paths(&output).filter_map(|(path, is_write)| cause(job, policy, &path, is_write))
        {
            if causes.len() < MOST_PATHS && !causes.contains(&cause) {
                causes.push(cause);
            }
        }
        causes.extend(output.contains(NESTED).then(|| NESTED_CURE.into()));
        if causes.is_empty() && output.lines().any(is_refusal) {
            causes.push(
                "the sandbox may have refused a write. Add its path to `writable` in your user config".into(),
            );
        }
    }
    let is_named = |path: &String| output.contains(path.trim_start_matches("../"));
    causes.extend(siblings::out_of_reach(job).into_iter().filter(is_named).map(|path| {
        format!("{path} is beside your checkout, but cannot be beside a worktree. Name it by its full path")
    }));
    causes.iter().map(|cause| format!("\n[orchestrate: {}]\n", job.supervisor.secrets.mask(cause))).collect()
}

fn is_refusal(line: &str) -> bool {
    let line = line.to_lowercase();
    REFUSED.iter().any(|words| line.contains(words))
}

/// Each full path in the output, with whether a refused write is reported on its line or just after it, as cargo does.
fn lines_with_paths(output: &str) -> impl Iterator<Item = (PathBuf, bool)> {
    static PATH: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r#"['"`‘](/[^'"`’]+)['"`’]|(?:^|[\s(=]|unix://)(/[^\s'"`:,()]+)"#)
            .expect("the pattern is fixed")
    });
    let lines: Vec<_> = output.lines().collect();
    (0..lines.len()).rev().flat_map(move |at| {
        let is_cause = |line: &&&str| is_refusal(line) && !PATH.is_match(line);
        let is_write = is_refusal(lines[at]) || lines[at + 1..].iter().take(3).any(|line| is_cause(&line));
        let paths = PATH.captures_iter(lines[at]).filter_map(|found| found.get(1).or(found.get(2)));
        // The program that complains comes first, and what it wanted last.
        let paths: Vec<_> = paths.map(|path| PathBuf::from(path.as_str().trim_end_matches('.'))).collect();
        paths.into_iter().rev().enumerate().map(move |(index, path)| (path, is_write && index == 0))
    })
}

fn cause(job: &ActiveJob, policy: &Policy, path: &Path, is_write: bool) -> Option<String> {
    let (there, real) = path.ancestors().find_map(|dir| Some((dir, dir.canonicalize().ok()?)))?;
    let real: PathBuf = real.join(path.strip_prefix(there).ok()?).components().collect();
    let rule = rules(policy).into_iter().rfind(|(above, _)| real.starts_with(above));
    let is_the_runs = [&job.spec.git_dir, &job.spec.home.0].into_iter().chain(&job.spec.checkout);
    match rule {
        Some((_, Permission::Hidden)) if sockets::is_socket(&real) => Some(format!(
            "the sandbox closes the socket {}. Give jobs a server of their own under `services`, or put the socket in \
             `writable` in your user config",
            shown(&real)
        )),
        Some((hidden, Permission::Hidden)) => Some(format!(
            "the sandbox hides {}. A grant's `paths` open it to a task. The run's checks hold no grant, and get such a \
             file only if a variable in `pass_env` has its path",
            shown(hidden)
        )),
        Some((_, Permission::Write)) => None,
        _ if !is_write => None,
        _ if is_the_runs.into_iter().any(|dir| real.starts_with(dir)) => Some(format!(
            "the sandbox keeps {} read-only, and no setting opens it. Have the command write in its worktree or in $TMPDIR",
            shown(&real)
        )),
        _ => {
            // `writable` makes a directory of a path that does not exist.
            let is_new_file = !real.exists() && real.extension().is_some();
            let open = real.parent().filter(|dir| is_new_file && !home().starts_with(dir)).unwrap_or(&real);
            Some(format!(
                "the sandbox keeps {} read-only. To open it to every job, put `writable = [{:?}]` in your user config{}",
                real.display(),
                shown(open),
                if open.exists() { "" } else { ", and create it first if it is a file" }
            ))
        }
    }
}

fn home() -> PathBuf {
    expand("~").canonicalize().unwrap_or_else(|_| expand("~"))
}

fn shown(path: &Path) -> String {
    match path.strip_prefix(home()) {
        Ok(rest) => format!("~/{}", rest.display()),
        Err(_) => path.display().to_string(),
    }
}
