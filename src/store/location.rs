//! Which repository a run's home belongs to, once the repository has been moved or copied.
//!
//! The home has the run's worktrees, outboxes and caches, and is outside the repository. It goes with a move. A copy
//! gets one of its own, and leaves the open jobs to the original.

use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anyhow::Result;
use jiff::Timestamp;

use super::folder::Folder;
use super::replay::header;
use crate::digest::Digest;
use crate::job::{Home, JobDir, JobSpec};
use crate::run::{Event, RunConfig};
use crate::{disk, settings};

/// A home in `state_dir` that no other run has. Its path is in every prompt, so it does not hint at the checkout's.
pub fn new_home(state_dir: &Path, folder: &Folder, created: Timestamp) -> Home {
    let digest =
        Digest::default().field(folder.git_dir.as_os_str().as_bytes()).field(created.to_string()).hex();
    Home(state_dir.join(format!("{}-{}", folder.slug, &digest[..8])))
}

/// Names the git directory that took the home over. Until one does, that is the one in the journal.
fn owner_file(home: &Home) -> PathBuf {
    home.0.join("owner")
}

/// What brings the run up to date with where it is now, if it is not where it was.
pub fn relocation(folder: &Folder, config: &RunConfig) -> Result<Option<Event>> {
    let owner = fs::read_to_string(owner_file(&config.home)).map_or(config.git_dir.clone(), PathBuf::from);
    let identity = |dir: &Path| dir.metadata().ok().map(|it| (it.dev(), it.ino()));
    let owners_journal = Folder::at(&owner, None, &folder.slug).journal();
    let is_copy = identity(&owner) != identity(&folder.git_dir)
        && header(&owners_journal).is_ok_and(|it| it.at == config.created);
    let is_elsewhere = is_copy || config.git_dir != folder.git_dir;
    let lacks_checkout = config.checkout.as_ref().is_some_and(|it| !it.is_dir()) && folder.checkout.is_some();
    if !is_elsewhere && !lacks_checkout {
        return Ok(None);
    }
    let home = match config.home.0.parent().filter(|dir| dir.is_dir()) {
        _ if !is_elsewhere || !is_copy && config.home.0.exists() => config.home.clone(),
        Some(state_dir) => new_home(state_dir, folder, config.created),
        None => new_home(&settings::state_dir()?, folder, config.created),
    };
    Ok(Some(Event::Relocated {
        git_dir: folder.git_dir.clone(),
        checkout: folder.checkout.clone(),
        home,
        is_copy,
    }))
}

/// Of several copies whose original is gone, the first to go on gets its home.
pub fn claim(folder: &Folder, config: &RunConfig) -> Result<()> {
    disk::replace_durably(&owner_file(&config.home), folder.git_dir.as_os_str().as_bytes())
}

/// For a journal that does not say where its run was: the git directory that its first job was given.
pub fn git_dir_of_jobs(folder: &Folder) -> PathBuf {
    let jobs = ["checks", "sessions"]
        .into_iter()
        .flat_map(|kind| fs::read_dir(folder.path.join(kind)).into_iter().flatten());
    let first = jobs.flatten().min_by_key(fs::DirEntry::file_name);
    let spec = first.and_then(|job| disk::read_json::<JobSpec>(&JobDir(job.path()).spec()).ok());
    spec.map_or(folder.git_dir.clone(), |spec| spec.git_dir)
}
