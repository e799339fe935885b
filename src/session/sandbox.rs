//! Putting a command into this platform's sandbox, and proving that the sandbox works.

use std::ffi::OsString;
use std::fs;
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};

use super::policy::rules;
use super::{bubblewrap, seatbelt};
use crate::agent::{ALLOW_NAMESPACES, Policy};
use crate::{disk, text};

const CURE: &str = if cfg!(target_os = "macos") {
    "Start orchestrate outside any other sandbox, or pass --no-sandbox to run unconfined"
} else {
    ALLOW_NAMESPACES
};
const NOT_INSTALLED: &str = "bubblewrap is not installed. Install it (`apt install bubblewrap`, `dnf install bubblewrap`), \
                             or pass --no-sandbox to run unconfined";

/// The words that go before a command to confine it. `mentioned` is text with the paths that it will need.
pub fn wrapper(policy: &Policy, mentioned: &str) -> Result<Vec<OsString>> {
    if cfg!(target_os = "macos") {
        return Ok(vec![
            "/usr/bin/sandbox-exec".into(),
            "-p".into(),
            seatbelt::profile(&rules(policy)).into(),
        ]);
    }
    // The keeper's own `PATH` is searched, since a job's has directories that the job can write.
    let program = disk::find_program("bwrap").context(NOT_INSTALLED)?;
    Ok([program.into()].into_iter().chain(bubblewrap::arguments(&rules(policy), mentioned)).collect())
}

/// Runs a real command in the sandbox, and sees that it can do what it may and nothing else.
pub fn probe_sandbox() -> Result<()> {
    let scratch = tempfile::tempdir().context("cannot make a directory in which to try the sandbox")?;
    let root = scratch.path().canonicalize()?;
    let (inside, secret) = (root.join("inside"), root.join("secret"));
    fs::create_dir(&inside)?;
    fs::write(&secret, "secret")?;
    let policy = Policy { writable: vec![inside.clone()], hidden: vec![secret], ..Policy::default() };
    let words = wrapper(&policy, &root.to_string_lossy())?;
    let mut probe = Command::new(&words[0]);
    probe.args(&words[1..]).args(["/bin/sh", "-c", "echo > ../outside; cat ../secret > seen"]);
    let output = probe.current_dir(&inside).stdin(Stdio::null()).output();
    let output = output.with_context(|| format!("the sandbox does not start. {CURE}"))?;
    let said = text::one_line(&String::from_utf8_lossy(&output.stderr), 300);
    let seen = fs::read(inside.join("seen")).ok();
    let seen = seen.with_context(|| format!("the sandbox does not work here ({said}). {CURE}"))?;
    ensure!(seen.is_empty() && !root.join("outside").exists(), "the sandbox confines nothing here. {CURE}");
    Ok(())
}
