//! A verifier's copy of the code as it was before the change: a second worktree, set up like the first.
//!
//! The session's own variables lead into its worktree, as to a virtual environment or a build directory. A command
//! that only moved to the copy would still run the new code, so the session gets a program that changes those too.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::PermissionsExt;

use anyhow::{Result, bail};

use super::job::ActiveJob;
use super::launcher::Launcher;
use super::scratch::Scratch;
use super::setup;
use crate::agent::Kind;
use crate::git::Repo;
use crate::job::{JobDir, JobSpec, Work};
use crate::text;

/// Makes the copy, if the job has one.
pub fn prepare(job: &ActiveJob) -> Result<()> {
    let (Some(before), None) = (&job.spec.before, job.supervisor.stop()) else { return Ok(()) };
    let mut spec = JobSpec {
        name: name(job.spec),
        slot: job.spec.slot.base_copy(),
        commit: Repo::open(&job.spec.git_dir).merge_base(before, &job.spec.commit)?,
        port: job.ports.all().start,
        merge: None,
        before: None,
        ..job.spec.clone()
    };
    // It shares the job's.
    spec.workspace.services.clear();
    let dir = JobDir(job.dir.0.join("base"));
    fs::create_dir_all(&dir.0)?;
    let copy = ActiveJob::new(&dir, &spec, job.supervisor);
    // A verifier can judge without it.
    let script =
        set_up(&copy).unwrap_or_else(|error| warning(&format!("there is no copy: {error:#}")) + "exit 125\n");
    let program = job.spec.home.in_base(&job.spec.name);
    fs::write(&program, format!("#!/bin/sh\n{script}"))?;
    Ok(fs::set_permissions(program, fs::Permissions::from_mode(0o755))?)
}

/// The copy's variables lead into its scratch directory, so that stays for as long as the job's.
pub fn remove_scratch(spec: &JobSpec) {
    Scratch::of(&JobSpec { name: name(spec), ..spec.clone() }).remove();
}

fn name(spec: &JobSpec) -> String {
    format!("{}+base", spec.name)
}

/// Gives the script that runs its arguments in the copy.
fn set_up(copy: &ActiveJob) -> Result<String> {
    if let Some(failure) = copy.prepare()? {
        bail!(failure);
    }
    let failure = setup::ensure(copy)?.map(|failure| warning(&format!("its set-up failed: {failure}")));
    if matches!(&copy.spec.work, Work::Session(session) if session.agent.kind == Kind::Manual) {
        // A person's git has no sandbox, and the set-up may have run what an agent wrote.
        copy.with_options(|options| copy.worktree.renew_git_dir(options))?;
    }
    let launcher = Launcher::new(copy, None)?;
    let command = launcher.shell("")?;
    let plain = command.get_envs().filter_map(|(name, value)| Some((name.to_str()?, value?.to_str()?)));
    let mut variables: BTreeMap<_, _> = plain.map(|(name, value)| (name.into(), value.into())).collect();
    variables.extend(launcher.command_env()?);
    let own = [&copy.path, &copy.scratch.path].map(|dir| dir.to_string_lossy());
    variables.retain(|_, value: &mut String| own.iter().any(|dir| value.contains(&**dir)));
    let words = variables.iter().map(|(name, value)| text::shell_word(&format!("{name}={value}")));
    Ok(format!(
        "{}cd {} && exec /usr/bin/env -u VIRTUAL_ENV {} \"$@\"\n",
        copy.supervisor.secrets.mask(&failure.unwrap_or_default()),
        text::shell_path(&copy.path),
        Vec::from_iter(words).join(" ")
    ))
}

fn warning(words: &str) -> String {
    format!("printf '%s\\n' {} >&2\n", text::shell_word(&format!("in-base: {words}")))
}
