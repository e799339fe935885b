//! What a job may write and what it may not read. Every sandbox, ours or an agent's, gets the same answer.

use std::ffi::OsString;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::{env, fs};

use anyhow::Result;

use super::cache_home::users_cargo_home;
use super::caches::PackageCaches;
use super::credentials::{self, Variables, expand};
use super::job::ActiveJob;
use super::scratch::this_program;
use super::{macos, siblings, sockets, wsl};
use crate::agent::{Kind, Policy, around};
use crate::job::{Grant, JobSpec};

/// Where one path has two rules, the later variant wins.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Permission {
    Write,
    Read,
    Hidden,
}

/// A policy as both sandboxes take it: each rule overrides those before it, so parents come first.
pub fn rules(policy: &Policy) -> Vec<(&Path, Permission)> {
    let kinds = [
        (&policy.writable, Permission::Write),
        (&policy.read_only, Permission::Read),
        (&policy.hidden, Permission::Hidden),
    ];
    let mut rules: Vec<_> =
        kinds.iter().flat_map(|(paths, access)| paths.iter().map(|path| (path.as_path(), *access))).collect();
    rules.sort();
    rules
}

/// All paths are real ones, since a rule about a link binds nothing.
pub fn of(job: &ActiveJob, variables: &Variables, agent: Option<Kind>) -> Result<Policy> {
    let (spec, confinement) = (job.spec, &job.spec.confinement);
    let configured: Vec<PathBuf> = confinement.writable.iter().map(|path| expand(path)).collect();
    let given = variables
        .passed
        .iter()
        .filter(|(name, _)| credentials::is_given(&name.to_string_lossy(), confinement));
    let given = real(given.flat_map(|(_, value)| pointed_at(value)));
    let granted = real(paths(&confinement.granted));

    let caches = PackageCaches::of(spec).writable;
    let own = [
        job.path.clone(),
        job.worktree.git_dir().into(),
        job.scratch.outbox.clone(),
        job.scratch.tmp()?,
        caches.clone(),
    ];
    let base_copy = job.base_copy();
    let sockets = given.iter().filter(|path| !path.is_file());
    let apples = macos::user_temp_dir().map(Path::to_owned);
    let writable = real(
        own.iter()
            .chain(base_copy.iter().flatten())
            .chain(made(&configured))
            .chain(&granted)
            .chain(sockets)
            .chain(&apples),
    );

    let mut read_only = vec![job.path.join(".git")];
    read_only.extend(base_copy.map(|[worktree, _]| worktree.join(".git")));
    // Claude Code lets no path be written below a read-only one, so one that holds any is closed entry by entry.
    read_only.extend(exposed(spec, &writable).iter().flat_map(|dir| around(dir, &writable)));

    let others = Kind::CLIS.into_iter().filter(|kind| Some(*kind) != agent);
    let mut hidden = real(
        usual_secrets()
            .chain(others.flat_map(|kind| kind.adapter().logins()))
            .chain(variables.removed.values().flat_map(pointed_at))
            .chain(foreign_sockets(spec, &own, &configured))
            .chain(wsl::hidden(Path::new("/")))
            .chain(npmrc_with_logins().map(|(path, _)| path)),
    );
    hidden.retain(|path| !granted.iter().any(|open| path.starts_with(open)));
    hidden.extend(real(paths(&confinement.withheld)));
    hidden.retain(|path| !granted.contains(path) && !given.contains(path));

    let hosts = confinement.network.as_ref().map(|hosts| {
        hosts.iter().chain(confinement.granted.iter().flat_map(|grant| &grant.hosts)).cloned().collect()
    });
    read_only.extend(
        given
            .into_iter()
            .filter(|path| path.is_file() && !writable.iter().any(|open| path.starts_with(open))),
    );
    // A rule keeps a sibling checkout in sight where it is in `/tmp`.
    let has_rule = |dir: &PathBuf| writable.iter().chain(&hidden).any(|above| dir.starts_with(above));
    read_only.extend(
        siblings::linked(&spec.home).filter(|dir| !has_rule(dir)).flat_map(|dir| around(&dir, &writable)),
    );
    let mut policy = Policy {
        writable,
        shared: real([caches]),
        read_only: real(read_only),
        hidden: real(hidden),
        hosts,
        in_tmp: Vec::new(),
    };
    let program = this_program();
    let places = [&program, &spec.git_dir, &spec.home.0].into_iter().chain(&spec.checkout);
    let texts = places.map(|path| path.as_os_str()).chain(variables.passed.values().map(OsString::as_os_str));
    let mentioned = texts.map(|text| text.to_string_lossy()).collect::<Vec<_>>().join("\n");
    policy.in_tmp = needed_in_tmp(&rules(&policy), &mentioned);
    Ok(policy)
}

/// The real `/tmp` has other programs' sockets and other jobs' files, but may hold the repository, the
/// state directory or a script as well. The entries that the job's own terms name stay visible.
pub fn needed_in_tmp(rules: &[(&Path, Permission)], mentioned: &str) -> Vec<PathBuf> {
    let is_named = |entry: &PathBuf| {
        let name = entry.to_string_lossy();
        let goes_on = |c: char| c.is_alphanumeric() || matches!(c, '-' | '_' | '.');
        mentioned.match_indices(&*name).any(|(at, _)| !mentioned[at + name.len()..].starts_with(goes_on))
            || rules.iter().any(|(path, access)| *access != Permission::Hidden && path.starts_with(entry))
    };
    let entries = fs::read_dir("/tmp").into_iter().flatten().flatten().map(|entry| entry.path());
    entries.filter(is_named).filter(|entry| !sockets::is_socket(entry)).collect()
}

/// A `writable` path opens a socket only by naming it or its directory, so that `~` opens no editor's or agent's.
/// Jobs' own sockets are left alone: they come and go, and a mount on one that has gone would fail a command.
fn foreign_sockets(spec: &JobSpec, own: &[PathBuf], configured: &[PathBuf]) -> impl Iterator<Item = PathBuf> {
    let (of_jobs, configured) = (real(own.iter().chain([&spec.home.0])), real(configured));
    let is_a_jobs_tmp = |dir: &Path| {
        let random = dir.file_name().and_then(|name| name.to_str()?.strip_prefix("orchestrate-"));
        random.is_some_and(|random| random.len() == 6)
    };
    sockets::all(&expand("~")).filter(move |socket| {
        !of_jobs.iter().any(|dir| socket.starts_with(dir))
            && !socket.ancestors().any(is_a_jobs_tmp)
            && !socket.ancestors().take(2).any(|path| configured.iter().any(|open| open == path))
    })
}

/// The policy for our own sandbox, in which a CLI must reach its login and `state`.
pub fn for_our_sandbox(mut policy: Policy, spec: &JobSpec, state: &[PathBuf]) -> Policy {
    let state = real(made(state));
    policy.hidden.retain(|path| !state.iter().any(|open| path.starts_with(open)));
    policy.writable.extend(state);
    policy.read_only.extend(exposed(spec, &policy.writable));
    policy
}

/// The directories of the repository and the run that a broad writable path, such as `~`, would open.
fn exposed(spec: &JobSpec, writable: &[PathBuf]) -> Vec<PathBuf> {
    let mut dirs = real([&spec.git_dir, &spec.home.0].into_iter().chain(&spec.checkout));
    dirs.retain(|dir| writable.iter().any(|open| dir.starts_with(open)));
    dirs
}

/// The user's `.npmrc`, if it holds a login, with what it says besides.
pub fn npmrc_with_logins() -> Option<(PathBuf, String)> {
    let named = ["npm_config_userconfig", "NPM_CONFIG_USERCONFIG"].into_iter().find_map(env::var_os);
    let path = named.map_or_else(|| expand("~/.npmrc"), PathBuf::from).canonicalize().ok()?;
    let rest = credentials::npmrc_without_logins(&String::from_utf8_lossy(&fs::read(&path).ok()?))?;
    Some((path, rest))
}

fn usual_secrets() -> impl Iterator<Item = PathBuf> {
    let configs = [expand("~/.config")].into_iter().chain(env::var_os("XDG_CONFIG_HOME").map(PathBuf::from));
    let tmux_parents =
        [PathBuf::from("/tmp")].into_iter().chain(env::var_os("TMUX_TMPDIR").map(PathBuf::from));
    let tmux = format!("tmux-{}", rustix::process::getuid().as_raw());
    let named = ["XDG_RUNTIME_DIR", "GNUPGHOME", "DOCKER_CONFIG", "GH_CONFIG_DIR", "CLOUDSDK_CONFIG"];
    (credentials::FILES.iter().map(|name| expand(name)))
        .chain(configs.flat_map(|dir| credentials::CONFIG_FILES.iter().map(move |name| dir.join(name))))
        .chain(["credentials", "credentials.toml"].map(|name| users_cargo_home().join(name)))
        .chain(credentials::SOCKETS.iter().map(PathBuf::from))
        .chain(tmux_parents.map(move |dir| dir.join(&tmux)))
        // Some containers set these to `/tmp` or the home directory, which cannot be hidden whole.
        .chain(
            named.into_iter().filter_map(env::var_os).map(PathBuf::from).filter(|dir| !is_common_ground(dir)),
        )
}

fn is_common_ground(dir: &Path) -> bool {
    !dir.is_absolute()
        || [expand("~"), env::temp_dir(), "/tmp".into()].iter().any(|ground| ground.starts_with(dir))
}

/// The key file or the sockets that a variable's value names. A helper program is no secret.
fn pointed_at(value: &OsString) -> Vec<PathBuf> {
    let is_data = |it: fs::Metadata| it.is_file() && it.permissions().mode() & 0o111 == 0;
    match PathBuf::from(value) {
        path if path.is_absolute() && path.metadata().is_ok_and(is_data) => vec![path],
        _ => sockets::named_by(value),
    }
}

fn paths(grants: &[Grant]) -> impl Iterator<Item = PathBuf> {
    grants.iter().flat_map(|grant| &grant.paths).map(|path| expand(path))
}

/// A directory that does not exist yet could not be made from inside the sandbox.
fn made(paths: &[PathBuf]) -> impl Iterator<Item = &PathBuf> {
    paths.iter().filter(|path| path.exists() || fs::create_dir_all(path).is_ok())
}

/// Those that exist, with links resolved, each once, parents first.
fn real(paths: impl IntoIterator<Item = impl AsRef<Path>>) -> Vec<PathBuf> {
    let mut real: Vec<_> = paths.into_iter().filter_map(|path| path.as_ref().canonicalize().ok()).collect();
    real.sort();
    real.dedup();
    real
}
