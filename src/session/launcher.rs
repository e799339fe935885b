//! The command line and environment of whatever a job runs: its agent, its set-up and its checks.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::{Command, Stdio};
use std::{env, fs};

use anyhow::{Context, Result};

use super::caches::{self, PackageCaches};
use super::checkout_paths::CheckoutPaths;
use super::command_env::command_env;
use super::credentials::Variables;
use super::job::ActiveJob;
use super::scratch::this_program;
use super::{mise, policy, sandbox};
use crate::agent::{Invocation, Kind, PARENT_VARIABLES, Policy};
use crate::{git, text};

/// An enclosing job's values of these say nothing about this one.
const STALE: &[&str] = &["OLDPWD", "VIRTUAL_ENV"];
/// A session has these, and a check does not.
pub const SESSION_VARIABLES: &[&str] = &["ORCHESTRATE_OUTBOX", "ORCHESTRATE_TARGET", "ORCHESTRATE_TASK"];

const ENV: &str = "/usr/bin/env";

pub struct Launcher<'a> {
    job: &'a ActiveJob<'a>,
    variables: BTreeMap<OsString, OsString>,
    /// `None` means no sandbox.
    pub policy: Option<Policy>,
}

impl<'a> Launcher<'a> {
    /// Without an `agent`, it is for set-up and checks, which get no provider's credentials.
    pub fn new(job: &'a ActiveJob<'a>, agent: Option<Kind>) -> Result<Self> {
        let spec = job.spec;
        let mut variables = Variables::divide(env::vars_os(), &spec.confinement, agent);
        for name in git::INHERITED_ENV.iter().chain(STALE).chain(SESSION_VARIABLES).chain(PARENT_VARIABLES) {
            variables.passed.remove(OsStr::new(name));
        }
        if spec.confinement.sandbox || spec.empty_cache {
            PackageCaches::of(spec).create(job).context("cannot create the package caches")?;
        }
        let policy = spec.confinement.sandbox.then(|| policy::of(job, &variables, agent));
        let mut launcher = Self { job, policy: policy.transpose()?, variables: variables.passed };
        launcher.set("ORCHESTRATE_ROLE", "check");
        launcher.set("ORCHESTRATE_SLUG", &spec.slug);
        job.ports.variables().for_each(|(name, port)| launcher.set(&name, port.to_string()));
        launcher.set("PWD", &job.path);
        launcher.set("TMPDIR", job.scratch.tmp()?);
        // Where zsh keeps its here-documents.
        launcher.set("TMPPREFIX", job.scratch.tmp()?.join("zsh"));
        launcher.variables.extend(mise::for_cli(&job.path));
        for name in caches::shared_cargo_outputs(&job.path) {
            launcher.set(name, job.path.join("target"));
        }
        launcher.replace_npmrc()?;
        Ok(launcher)
    }

    fn replace_npmrc(&mut self) -> Result<()> {
        if let Some((_, rest)) = policy::npmrc_with_logins().filter(|(path, _)| self.hides(path)) {
            let copy = self.job.scratch.path.join("npmrc");
            fs::write(&copy, rest)?;
            self.variables.remove(OsStr::new("NPM_CONFIG_USERCONFIG"));
            self.set("npm_config_userconfig", copy);
        }
        Ok(())
    }

    fn hides(&self, path: &Path) -> bool {
        self.policy.iter().flat_map(|policy| &policy.hidden).any(|hidden| hidden == path)
    }

    pub fn set(&mut self, name: &str, value: impl Into<OsString>) {
        self.variables.insert(name.into(), value.into());
    }

    /// A shell command, confined and with no input.
    pub fn shell(&self, script: &str) -> Result<Command> {
        self.plain(["sh", "-c", script].map(String::from).to_vec())
    }

    /// The words of a confined command, for another program to start. That one's `PATH` may lack a real `git`.
    pub fn confined(&self, argv: Vec<String>) -> Result<Vec<String>> {
        let (length, command) = (argv.len(), self.plain(argv)?);
        let text = |word: &OsStr| word.to_string_lossy().into_owned();
        let mut words =
            Vec::from_iter([command.get_program()].into_iter().chain(command.get_args()).map(text));
        let own = command.get_envs().filter(|(name, _)| *name == "PATH" || *name == "TMPDIR");
        let own = own.filter_map(|(name, value)| Some(format!("{}={}", text(name), text(value?))));
        // They go first, so that `[env]` can override them.
        let at = words.iter().position(|word| word == ENV).unwrap_or(words.len() - length);
        words.splice(at..at, [ENV.to_owned()].into_iter().chain(own));
        Ok(words)
    }

    fn plain(&self, argv: Vec<String>) -> Result<Command> {
        self.command(&Invocation {
            argv,
            command_env: self.command_env()?,
            confine: true,
            ..Invocation::default()
        })
    }

    pub fn command_env(&self) -> Result<BTreeMap<String, String>> {
        command_env(self.job, &self.variables)
    }

    pub fn command(&self, invocation: &Invocation) -> Result<Command> {
        let job = self.job;
        let mut variables = self.variables.clone();
        variables.retain(|name, _| !invocation.unset.iter().any(|unset| name == unset.as_str()));
        // These would end up in an agent's `git add -A`, though they are ours, its sandbox's or the set-up's.
        let target = variables.contains_key(OsStr::new("CARGO_TARGET_DIR")).then_some(&"target");
        let given = job.worktree.given()?;
        let litter = invocation.placeholders.iter().chain(target).copied();
        job.worktree.exclude(litter.chain(given.keys().map(String::as_str)))?;
        let for_git = git::session_env(&job.path);
        variables
            .extend(for_git.iter().chain(&invocation.env).map(|(name, value)| (name.into(), value.into())));
        self.extend_path(&mut variables, invocation)?;

        let mut words = Vec::new();
        if let Some(policy) = self.policy.as_ref().filter(|_| invocation.confine) {
            let policy = policy::for_our_sandbox(policy.clone(), job.spec, &invocation.state);
            words = sandbox::wrapper(&policy, &self.mentioned(invocation, &variables))?;
        }
        // The sandbox's own program starts unconfined, so it must not get these.
        if !invocation.command_env.is_empty() {
            words.push(ENV.into());
            words.extend(invocation.command_env.iter().map(|(name, value)| format!("{name}={value}").into()));
        }
        words.extend(invocation.argv.iter().map(OsString::from));
        let (program, arguments) = words.split_first().context("there is no command to run")?;
        let mut command = Command::new(program);
        command.args(arguments).current_dir(&job.path).env_clear().envs(variables).stdin(Stdio::null());
        Ok(command)
    }

    /// Puts this program and the worktree's virtual environment on `PATH`.
    fn extend_path(
        &self,
        variables: &mut BTreeMap<OsString, OsString>,
        invocation: &Invocation,
    ) -> Result<()> {
        let trusted = self.policy.is_some() && !invocation.confine;
        let (bin, venv) = (self.job.scratch.bin(), self.job.path.join(".venv"));
        let inherited = variables.get(OsStr::new("PATH")).cloned().unwrap_or_else(|| "/usr/bin:/bin".into());
        let mut dirs: Vec<_> = env::split_paths(&inherited).collect();
        if let Some(checkout) = CheckoutPaths::of(self.job) {
            dirs = checkout.redirect(dirs);
            if trusted {
                dirs.sort_by_key(|dir| dir.starts_with(&self.job.path));
            } else {
                dirs = checkout.relink(dirs, &self.job.scratch.path)?;
            }
        }
        if venv.join("pyvenv.cfg").exists() {
            variables.insert("VIRTUAL_ENV".into(), venv.clone().into());
            dirs.insert(if trusted { dirs.len() } else { 0 }, venv.join("bin"));
            // A CLI with its own sandbox is outside it, and must not find a `git` or a `node` that a session
            // wrote. So only Python's own names go ahead of the machine's.
            let names = ["python", "python3", "pip", "pip3", "pytest"].into_iter().filter(|_| trusted);
            for name in names.filter(|name| venv.join("bin").join(name).exists()) {
                let program = text::shell_path(venv.join("bin").join(name));
                fs::write(bin.join(name), format!("#!/bin/sh\nexec {program} \"$@\"\n"))?;
                fs::set_permissions(bin.join(name), fs::Permissions::from_mode(0o755))?;
            }
        }
        // A relative entry would be looked up in the worktree.
        dirs.retain(|dir| !trusted || dir.is_absolute());
        variables.insert(
            "PATH".into(),
            env::join_paths(invocation.first_on_path.iter().cloned().chain([bin]).chain(dirs))?,
        );
        Ok(())
    }

    /// Every path that the command's terms name, as text.
    fn mentioned(&self, invocation: &Invocation, variables: &BTreeMap<OsString, OsString>) -> String {
        let spec = self.job.spec;
        let program = this_program();
        let paths = [&program, &spec.git_dir, &spec.home.0].into_iter().chain(&spec.checkout);
        let texts = paths.map(|path| path.as_os_str()).chain(variables.values().map(OsString::as_os_str));
        let texts =
            texts.chain(invocation.argv.iter().chain(invocation.command_env.values()).map(OsStr::new));
        texts.map(OsStr::to_string_lossy).collect::<Vec<_>>().join("\n")
    }
}
