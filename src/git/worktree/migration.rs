//! Slots that version 0.1 left. Each was a linked worktree, with an entry under the repository's `worktrees`.

use std::collections::BTreeMap;
use std::fs;
use std::hash::Hasher;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use anyhow::Result;
use siphasher::sip::SipHasher13;

use super::files;
use super::record::{CONFIG, GIVEN, Given, Submodule};
use super::slot::{SlotOptions, Worktree};
use crate::disk;
use crate::git::repo::Repo;

impl Worktree {
    /// Gives such a slot a git directory of its own, with all that its session did, so that it can be saved.
    pub(super) fn migrate(&self, options: &SlotOptions) -> Result<()> {
        let _lock = self.record.lock()?;
        let Some(tenancy) = self.record.tenancy().ok().filter(|_| !self.record.file(CONFIG).exists()) else {
            return Ok(());
        };
        self.take_entry(&self.repo, options)?;
        if let Ok(old) = disk::read_json::<BTreeMap<String, u64>>(&self.record.file(GIVEN)) {
            let untouched =
                old.into_iter().filter(|(name, hash)| old_hash(&self.path.join(name)) == Some(*hash));
            let given =
                untouched.filter_map(|(name, _)| Some((name.clone(), files::digest(&self.path.join(name))?)));
            disk::replace(&self.record.file(GIVEN), disk::json(&Given::from_iter(given))?)?;
        }
        let config = self.persons_config(options)?.for_slot(&self.git_dir.0, &tenancy.head, options.may_push);
        disk::replace(&self.record.file(CONFIG), config)
    }

    /// Removes what such a slot had in the repository.
    pub(super) fn unlink(&self) -> Result<()> {
        let (entry, stores) = (self.entry_in(&self.repo), self.stores_in(&self.repo));
        if files::exists(&entry) {
            // Half an entry would break the person's git, so it first goes where git does not look.
            let aside = self.repo.git_dir().join(name_for(&self.path) + ".tmp");
            disk::remove_all(&aside)?;
            files::ensure_dir(&entry)?;
            fs::rename(&entry, &aside)?;
            [aside, stores.clone()].iter().try_for_each(|dir| disk::remove_all(dir))?;
            // These fail, rightly, while another slot is in them.
            let _ = [entry, stores].map(|dir| dir.parent().map(fs::remove_dir));
        }
        Ok(())
    }

    /// `old` is the repository that the worktree was linked to: for a submodule, one that only this slot used.
    fn take_entry(&self, old: &Repo, options: &SlotOptions) -> Result<()> {
        if !files::is_dir(&self.entry_in(old)) {
            return Ok(());
        }
        self.git_dir.copy(&self.entry_in(old), "")?;
        // Its branches were the repository's, and its `HEAD` and log may have been in a reftable.
        let head = format!("worktrees/{}/HEAD", name_for(&self.path));
        if files::is_file(&self.entry_in(old).join("HEAD")) {
            let log = old.git().args(["rev-list", "--walk-reflogs", &head, "--"]).attempt()?;
            self.git_dir.write("logs/HEAD", log.stdout)?;
            old.resolve(&head)?
                .iter()
                .try_for_each(|at| self.git_dir.write("HEAD", format!("{}\n", at.commit)))?;
        }
        for module in
            Submodule::on_disk(self)?.iter().filter(|it| self.real_dir(it.path.as_bytes()).is_some())
        {
            let (inner, store) =
                (self.inner(module, options), self.stores_in(old).join(name_for(module.path.as_ref())));
            inner.git_dir.copy(&store, "objects")?;
            Worktree { repo: self.repo.clone(), ..inner }.take_entry(&Repo::open(&store), options)?;
        }
        Ok(())
    }

    fn entry_in(&self, repo: &Repo) -> PathBuf {
        repo.git_dir().join("worktrees").join(name_for(&self.path))
    }

    fn stores_in(&self, repo: &Repo) -> PathBuf {
        repo.git_dir().join("orchestrate-modules").join(name_for(&self.path))
    }
}

/// The directory name that stood for a path, by FNV-1a.
fn name_for(path: &Path) -> String {
    let bytes = path.components().flat_map(|part| part.as_os_str().as_bytes().iter().chain(b"/"));
    let hash = bytes.fold(0xcbf2_9ce4_8422_2325_u64, |hash, &byte| {
        (hash ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3)
    });
    format!("orchestrate-{hash:016x}")
}

/// As that version hashed a set-up's files.
fn old_hash(path: &Path) -> Option<u64> {
    let mut hasher = SipHasher13::new();
    match files::is_file(path) {
        true => hasher.write(&fs::read(path).ok()?),
        false => hasher.write(fs::read_link(path).ok()?.as_os_str().as_bytes()),
    }
    Some(hasher.finish())
}
