//! The sandbox on Linux: a read-only view of the machine, with its own processes and its own `/tmp`.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use super::policy::{Permission, needed_in_tmp};
use super::sockets::is_socket;

/// There is no `--die-with-parent`: it would kill at once what the keeper gives time to tidy up.
const BASE: &str = "--unshare-pid --unshare-ipc --new-session --cap-drop ALL --ro-bind / / --dev /dev --proc /proc --tmpfs /tmp";

/// A directory with more entries is not rebuilt, since each takes a mount.
const MOST_ENTRIES: usize = 400;

/// The arguments of `bwrap`, up to the command.
pub fn arguments(rules: &[(&Path, Permission)], mentioned: &str) -> Vec<OsString> {
    let mut words: Vec<OsString> = BASE.split(' ').map(OsString::from).collect();
    let mut add = |option: &str, paths: &[&Path]| {
        words.push(option.into());
        words.extend(paths.iter().map(OsString::from));
    };
    let shown = needed_in_tmp(rules, mentioned);
    for path in &shown {
        add("--ro-bind-try", &[path, path]);
    }
    let mounts = mounts(rules, &shown);
    for (path, mount) in &mounts {
        match mount {
            Mount::Rule(Permission::Write) => add("--bind-try", &[path, path]),
            Mount::Rule(Permission::Read) => add("--ro-bind-try", &[path, path]),
            Mount::Rule(Permission::Hidden) => add("--ro-bind", &[Path::new("/dev/null"), path]),
            Mount::Empty => add("--tmpfs", &[path]),
            Mount::Link(target) => add("--symlink", &[target, path]),
        }
    }
    for (path, _) in mounts.iter().filter(|(_, mount)| **mount == Mount::Empty) {
        add("--remount-ro", &[path]);
    }
    add("--", &[]);
    words
}

/// Whether the first thing that a `command` has `said` is that its sandbox lacks a path, which was deleted after
/// the arguments were made.
pub fn has_lost_a_path(command: &Command, said: &[u8]) -> bool {
    let said = String::from_utf8_lossy(said);
    let mut paths = command.get_args().take_while(|word| *word != "--").map(Path::new);
    let is_lost =
        |path: &Path| path.is_absolute() && said.contains(&*path.to_string_lossy()) && !path.exists();
    said.starts_with("bwrap: Can't") && paths.any(is_lost)
}

#[derive(PartialEq)]
enum Mount {
    /// The real thing, or `/dev/null` in place of a hidden file.
    Rule(Permission),
    /// A read-only directory with nothing in it but the mounts below it.
    Empty,
    Link(PathBuf),
}

/// Parents come first.
///
/// A mount on a file comes off when the file is replaced from outside, as credential stores and servers do. So the
/// directory of a hidden file is rebuilt without it, where that directory is read-only.
fn mounts(rules: &[(&Path, Permission)], shown: &[PathBuf]) -> BTreeMap<PathBuf, Mount> {
    let rules = effective(rules, shown);
    let is_hidden = |path: &Path| rules.contains(&(path, Permission::Hidden));
    let mut mounts = BTreeMap::new();
    for &(path, access) in &rules {
        let dir = path.parent().unwrap_or(path);
        if access != Permission::Hidden {
            mounts.insert(path.to_owned(), Mount::Rule(access));
        } else if path.is_dir() {
            mounts.insert(path.to_owned(), Mount::Empty);
        } else if mounts.get(dir) == Some(&Mount::Empty) {
            continue;
        } else if let Some(entries) = entries(dir).filter(|_| above(&rules, dir) != Some(Permission::Write)) {
            mounts.insert(dir.to_owned(), Mount::Empty);
            for entry in entries.into_iter().filter(|entry| !is_hidden(entry)) {
                let mount = match fs::read_link(&entry) {
                    Ok(target) => Mount::Link(target),
                    Err(_) if entry.exists() && !is_socket(&entry) => Mount::Rule(Permission::Read),
                    Err(_) => continue,
                };
                mounts.entry(entry).or_insert(mount);
            }
        } else if path.exists() {
            mounts.insert(path.to_owned(), Mount::Rule(Permission::Hidden));
        }
    }
    mounts
}

/// Mounts are slow, so a rule that changes nothing is left out.
fn effective<'a>(rules: &[(&'a Path, Permission)], shown: &[PathBuf]) -> Vec<(&'a Path, Permission)> {
    let mut kept = Vec::new();
    for &(path, access) in rules {
        let is_private = ["/dev", "/tmp"].iter().any(|dir| path.starts_with(dir));
        let unseen = is_private && !shown.iter().any(|shown| path.starts_with(shown));
        if access != above(&kept, path).unwrap_or(if unseen { Permission::Hidden } else { Permission::Read })
        {
            kept.push((path, access));
        }
    }
    kept
}

/// What the deepest rule at or above a path says.
fn above(rules: &[(&Path, Permission)], path: &Path) -> Option<Permission> {
    rules.iter().rfind(|(parent, _)| path.starts_with(parent)).map(|(_, access)| *access)
}

/// What a directory holds, if it can be rebuilt. The root and `/tmp` hold the sandbox's own mounts.
fn entries(dir: &Path) -> Option<Vec<PathBuf>> {
    let entries = fs::read_dir(dir).ok()?.flatten().map(|entry| entry.path());
    let entries: Vec<_> = entries.take(MOST_ENTRIES + 1).collect();
    (entries.len() <= MOST_ENTRIES && !Path::new("/tmp").starts_with(dir)).then_some(entries)
}
