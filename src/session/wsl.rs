//! What leads out of a sandbox under the Windows Subsystem for Linux.

use std::fs;
use std::path::{Path, PathBuf};

use super::credentials::FILES;

/// Below a Windows home, beside the usual credentials. `AppData` holds the browsers' and most tools' logins.
const IN_WINDOWS_HOME: &[&str] =
    &["AppData", ".claude", ".claude.json", ".codex", ".config", ".gemini", ".npmrc", "_netrc"];

/// The paths to hide on a machine whose `/` is `root`. Elsewhere there are none.
pub fn hidden(root: &Path) -> Vec<PathBuf> {
    // Its sockets start Windows programs, unconfined.
    let interop = root.join("run/WSL");
    if !interop.is_dir() && !root.join("mnt/wsl").is_dir() {
        return Vec::new();
    }
    let entries =
        |dir: &str| fs::read_dir(root.join(dir)).into_iter().flatten().flatten().map(|it| it.path());
    // All distributions share these, and container engines keep their sockets there. `resolv.conf` must stay.
    let shared = entries("mnt/wsl").filter(|path| {
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        ["docker", "podman", "rancher"].iter().any(|engine| name.starts_with(engine))
    });
    let logins = entries("mnt/c/Users")
        .flat_map(|home| FILES.iter().chain(IN_WINDOWS_HOME).map(move |name| home.join(name)));
    // `wslg` holds the display's sockets, and a second mount of `/` in which nothing is hidden.
    [interop, root.join("mnt/wslg")].into_iter().chain(shared).chain(logins).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn windows_is_out_of_reach_and_names_still_resolve() {
        let root = tempfile::tempdir().unwrap();
        let make = |paths: &[&str]| {
            paths.iter().for_each(|path| crate::disk::replace(&root.path().join(path), "").unwrap());
        };
        let is_hidden =
            |path: &&str| hidden(root.path()).iter().any(|it| root.path().join(path).starts_with(it));
        let logins = ["mnt/c/Users/me/.ssh/id", "mnt/c/Users/me/AppData/Roaming/gh/hosts.yml"];
        make(&logins);
        assert!(!logins.iter().any(is_hidden), "this is not WSL yet");

        let doors = ["run/WSL/1_interop", "mnt/wslg/distro/etc/x", "mnt/wsl/docker-desktop/shared-sockets/x"];
        let needed = ["mnt/wsl/resolv.conf", "mnt/c/Users/me/src/main.rs"];
        make(&doors);
        make(&needed);
        assert!(doors.iter().chain(&logins).all(is_hidden));
        assert!(!needed.iter().any(is_hidden));
    }
}
