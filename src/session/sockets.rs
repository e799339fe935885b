//! The machine's Unix sockets. Behind each is a program that could act for a job outside its sandbox, and a read-only
//! mount does not close one.

use std::ffi::OsStr;
use std::fs;
use std::os::unix::fs::FileTypeExt;
use std::path::{Path, PathBuf};

use walkdir::WalkDir;

use super::macos;

/// Through these, the C library looks up hosts and users, and writes the system's log.
const HARMLESS: &[&str] = &[
    "/run/avahi-daemon",
    "/run/nscd",
    "/run/nslcd",
    "/run/systemd/journal",
    "/run/systemd/resolve",
    "/run/systemd/userdb",
    "/var/lib/sss/pipes/nss",
    "/private/var/run/mDNSResponder",
    "/private/var/run/syslog",
];

pub fn is_socket(path: &Path) -> bool {
    path.metadata().is_ok_and(|it| it.file_type().is_socket())
}

/// The sockets that a variable's value names: as a path, in an address such as `unix:///path`, or in a list.
pub fn named_by(value: &OsStr) -> Vec<PathBuf> {
    let value = value.to_string_lossy();
    let parts = value.split([':', '=', ',', ';']).chain([&*value]).map(Path::new);
    parts.filter(|path| path.is_absolute() && is_socket(path)).map(Path::to_owned).collect()
}

/// Every socket that can be found now, but for the harmless ones.
pub fn all(home: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    let table = String::from_utf8_lossy(&fs::read("/proc/net/unix").unwrap_or_default()).into_owned();
    let bound = table.lines().filter_map(|row| Some(PathBuf::from(&row[row.find(" /")? + 1..])));
    // The table lacks a socket that was bound by a relative name, or in another network, as one that is mounted into
    // a container was. So the usual places are searched too.
    let places = [Path::new("/run"), home].into_iter().chain(macos::user_temp_dir()).flat_map(|dir| {
        let is_usual = move |entry: &walkdir::DirEntry| {
            let is_ordinary_dir =
                entry.file_type().is_dir() && !entry.file_name().as_encoded_bytes().starts_with(b".");
            !(dir == home && entry.depth() == 1 && is_ordinary_dir)
        };
        WalkDir::new(dir).max_depth(2).into_iter().filter_entry(is_usual).flatten()
    });
    let found = places.filter(|entry| entry.file_type().is_socket()).map(walkdir::DirEntry::into_path);
    let mut sockets: Vec<_> = bound.chain(found).collect();
    sockets.sort();
    sockets.dedup();
    let real = sockets.into_iter().filter_map(|path| path.canonicalize().ok());
    real.filter(|path| is_socket(path) && !HARMLESS.iter().any(|harmless| path.starts_with(harmless)))
}

/// An abstract socket, such as a display's, has no path to hide. This closes those of other programs to this thread
/// and all that it starts, where the kernel can (from Linux 6.12).
#[cfg(target_os = "linux")]
pub fn close_abstract() -> anyhow::Result<()> {
    use landlock::{Ruleset, RulesetAttr, Scope};
    use std::os::unix::fs::PermissionsExt;

    // Landlock forbids gaining privileges, without which a setuid bubblewrap cannot start.
    let is_setuid =
        |program: PathBuf| program.metadata().is_ok_and(|it| it.permissions().mode() & 0o4000 != 0);
    if !crate::disk::find_program("bwrap").is_some_and(is_setuid) {
        Ruleset::default().scope(Scope::AbstractUnixSocket)?.create()?.restrict_self()?;
    }
    Ok(())
}

#[cfg(not(target_os = "linux"))]
pub fn close_abstract() -> anyhow::Result<()> {
    Ok(())
}
