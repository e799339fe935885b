//! mise runs nothing in a directory with a `mise.toml` that nobody has told it to trust, and each worktree is new to it.

use std::env;
use std::ffi::OsString;
use std::path::Path;

const TRUSTED: &str = "MISE_TRUSTED_CONFIG_PATHS";
const IGNORED: &str = "MISE_IGNORED_CONFIG_PATHS";

/// An agent's CLI may start through a shim of mise's, outside the sandbox. That must not run what an agent wrote.
pub fn for_cli(worktree: &Path) -> [(OsString, OsString); 1] {
    [(IGNORED.into(), with(worktree, IGNORED).into())]
}

/// A job's commands run the worktree's code anyway.
pub fn for_commands(worktree: &Path) -> [(String, String); 2] {
    [(TRUSTED.into(), with(worktree, TRUSTED)), (IGNORED.into(), env::var(IGNORED).unwrap_or_default())]
}

fn with(worktree: &Path, list: &str) -> String {
    format!("{}:{}", worktree.display(), env::var(list).unwrap_or_default()).trim_end_matches(':').to_owned()
}
