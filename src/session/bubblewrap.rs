//! The sandbox on Linux: a read-only view of the machine, with its own processes and its own `/tmp`.

use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};

use super::policy::Access;

/// There is no `--die-with-parent`: it would kill at once what the keeper gives time to tidy up.
const BASE: &str = "--unshare-pid --unshare-ipc --new-session --cap-drop ALL --ro-bind / / --dev /dev --proc /proc --tmpfs /tmp";

/// The arguments of `bwrap`, up to the command.
pub fn arguments(rules: &[(&Path, Access)], mentioned: &str) -> Vec<OsString> {
    let mut words: Vec<OsString> = BASE.split(' ').map(OsString::from).collect();
    let mut add = |option: &str, paths: &[&Path]| {
        words.push(option.into());
        words.extend(paths.iter().map(OsString::from));
    };
    let shown = needed_in_tmp(rules, mentioned);
    for path in &shown {
        add("--ro-bind-try", &[path, path]);
    }
    let mut applied: Vec<(&Path, Access)> = Vec::new();
    for &(path, access) in rules {
        let unseen = path.starts_with("/tmp") && !shown.iter().any(|shown| path.starts_with(shown));
        let above = applied.iter().rfind(|(parent, _)| path.starts_with(parent)).map(|(_, access)| *access);
        // Mounts are slow, and one that changes nothing is left out.
        if access == above.unwrap_or(if unseen { Access::Hidden } else { Access::Read }) {
            continue;
        }
        match access {
            Access::Write => add("--bind-try", &[path, path]),
            Access::Read => add("--ro-bind-try", &[path, path]),
            Access::Hidden if path.is_dir() => add("--tmpfs", &[path]),
            Access::Hidden => add("--ro-bind", &[Path::new("/dev/null"), path]),
        }
        applied.push((path, access));
    }
    for (path, _) in applied.iter().filter(|(path, access)| *access == Access::Hidden && path.is_dir()) {
        add("--remount-ro", &[path]);
    }
    add("--", &[]);
    words
}

/// The real `/tmp` has other programs' sockets and other jobs' files, but may hold the repository, the
/// state directory or a script as well. The entries that the job's own terms name stay visible.
fn needed_in_tmp(rules: &[(&Path, Access)], mentioned: &str) -> Vec<PathBuf> {
    let is_named = |entry: &PathBuf| {
        let name = entry.to_string_lossy();
        let goes_on = |c: char| c.is_alphanumeric() || matches!(c, '-' | '_' | '.');
        mentioned.match_indices(&*name).any(|(at, _)| !mentioned[at + name.len()..].starts_with(goes_on))
            || rules.iter().any(|(path, access)| *access != Access::Hidden && path.starts_with(entry))
    };
    fs::read_dir("/tmp").into_iter().flatten().flatten().map(|entry| entry.path()).filter(is_named).collect()
}
