//! What a job may write and what it may not read, in terms that every sandbox can take.

use std::fs;
use std::path::{Path, PathBuf};

/// What to do where bubblewrap is installed and does not start.
pub const ALLOW_NAMESPACES: &str = r#"bubblewrap needs user namespaces.
On Ubuntu 24.04 and later, AppArmor forbids them. Allow them to bubblewrap alone:
    echo 'abi <abi/4.0>, profile bwrap /usr/bin/bwrap flags=(unconfined) { userns, }' | sudo tee /etc/apparmor.d/bwrap
    sudo apparmor_parser -r /etc/apparmor.d/bwrap
On a throw-away machine, `sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0` will do. In Docker, use `--privileged`.
Or pass --no-sandbox to run unconfined"#;

/// What a sandbox must enforce. All else can be read and not written.
#[derive(Clone, Debug, Default)]
pub struct Policy {
    pub writable: Vec<PathBuf>,
    /// Those of them that other sessions may be using too.
    pub shared: Vec<PathBuf>,
    /// These stay read-only although they are under a writable path.
    pub read_only: Vec<PathBuf>,
    pub hidden: Vec<PathBuf>,
    /// The entries of `/tmp` that stay in sight. On Linux the rest is hidden, with any socket that is made there later.
    pub in_tmp: Vec<PathBuf>,
    /// The only hosts to reach. `None` leaves the network open.
    pub hosts: Option<Vec<String>>,
}

impl Policy {
    /// What a CLI's own sandbox must hide from commands, `/tmp` aside: also its `logins`.
    pub(super) fn hidden_with(&self, logins: Vec<PathBuf>) -> Vec<PathBuf> {
        let mut hidden: Vec<_> = logins.iter().filter_map(|path| path.canonicalize().ok()).collect();
        hidden.extend(self.hidden.iter().cloned());
        hidden.sort();
        hidden.dedup_by(|path, above| path.starts_with(above));
        hidden
    }

    /// `hidden`, with `/tmp` in place of all that is out of sight there.
    pub(super) fn with_tmp(&self, mut hidden: Vec<PathBuf>) -> Vec<PathBuf> {
        let tmp = Path::new("/tmp");
        if cfg!(target_os = "linux") && !self.opens(tmp) {
            hidden.retain(|path| !path.starts_with(tmp) || self.in_tmp.iter().any(|it| path.starts_with(it)));
            hidden.insert(0, tmp.into());
        }
        hidden
    }

    /// Whether a path is at or below a writable one.
    pub(super) fn opens(&self, path: &Path) -> bool {
        self.writable.iter().any(|open| path.starts_with(open))
    }
}

/// The fewest paths that cover all of `path` but those that are `open` below it. Not every sandbox lets a rule make
/// an exception to the one above it.
pub fn around(path: &Path, open: &[PathBuf]) -> Vec<PathBuf> {
    if !open.iter().any(|open| open != path && open.starts_with(path)) {
        return vec![path.to_owned()];
    }
    let entries = fs::read_dir(path).into_iter().flatten().flatten().map(|entry| entry.path());
    // A rule about a link would fall on its target, which may be a cache.
    entries
        .filter(|entry| !entry.is_symlink() && !open.contains(entry))
        .flat_map(|entry| around(&entry, open))
        .collect()
}
