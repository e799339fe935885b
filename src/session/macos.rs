//! What jobs need on macOS alone.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

/// The user's temporary directory, in which `mktemp` and Apple's tools write whatever `TMPDIR` says.
pub fn user_temp_dir() -> Option<&'static Path> {
    static DIR: LazyLock<Option<PathBuf>> = LazyLock::new(|| {
        let printed = Command::new("/usr/bin/getconf").arg("DARWIN_USER_TEMP_DIR").output().ok()?.stdout;
        let dir = Path::new(str::from_utf8(&printed).ok()?.trim()).canonicalize().ok()?;
        // To open it must not open the home directory.
        (!std::env::home_dir()?.canonicalize().ok()?.starts_with(&dir)).then_some(dir)
    });
    cfg!(target_os = "macos").then(|| DIR.as_deref()).flatten()
}
