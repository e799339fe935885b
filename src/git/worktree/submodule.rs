//! Submodules. Each is a worktree in its own right, of a repository that only this slot uses.
//!
//! `git submodule update --init` would write the person's config, and clone again for every tenant.

use std::collections::{BTreeMap, HashSet};
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

use super::caches::Caches;
use super::collect::Collector;
use super::{Worktree, files, name_for};
use crate::git::command::Git;
use crate::git::listing::{Entry, entries};
use crate::git::{Oid, Repo};
use crate::text;

/// The setting by which a store knows the person's copy of it, where the copies of its own submodules are.
const PERSONS_COPY: &str = "orchestrate.personsCopy";

/// Fetches all that an origin has. Its tags are kept apart from those that a session may make.
const PUBLISHED: [&str; 2] =
    ["+refs/heads/*:refs/remotes/origin/*", "+refs/tags/*:refs/remotes/origin-tags/*"];

/// A submodule as `.gitmodules` declares it.
struct Declared {
    name: String,
    url: String,
    /// `update = none`: it is not checked out unless someone asks.
    skipped: bool,
}

impl Worktree {
    /// Holds the repositories of this worktree's submodules.
    pub(super) fn submodule_store(&self) -> PathBuf {
        self.repo.git_dir().join("orchestrate-modules").join(name_for(&self.path))
    }

    pub(super) fn submodule(&self, path: &str) -> Worktree {
        let name = name_for(Path::new(path));
        let repo = Repo::open(&self.submodule_store().join(&name));
        Worktree::new(&repo, &self.path.join(path), &self.record.dir.join("modules").join(name))
    }

    /// Checks out the listing's submodules, and returns their paths.
    pub(super) fn prepare_submodules(&self, listing: &[u8], caches: &[String]) -> Result<Vec<String>> {
        let mut prepared = Vec::new();
        for entry in entries(listing).filter(Entry::is_submodule) {
            let (path, commit) = (entry.name(), entry.oid());
            let submodule = self.submodule(&path);
            let Some(declared) = self.declared(&path)?.filter(|declared| !declared.skipped) else {
                submodule.remove()?;
                files::ensure_dir(&submodule.path)?;
                continue;
            };
            self.obtain(&submodule.repo, &declared, &commit).with_context(|| {
                format!("cannot get the submodule {path}; try `git submodule update --init --recursive` in your checkout")
            })?;
            submodule.prepare(&commit, None, caches)?;
            prepared.push(path);
        }
        Ok(prepared)
    }

    /// Fails if a submodule holds work that a pointer cannot keep: edits, or commits that exist nowhere else.
    pub(super) fn check_submodules(&self, listing: &[u8]) -> Result<()> {
        for entry in entries(listing).filter(Entry::is_submodule) {
            let (path, commit) = (entry.name(), entry.oid());
            let submodule = self.submodule(&path);
            if !files::is_populated(&submodule.path) {
                continue;
            }
            let unsaved =
                || format!("the submodule {path} has work that no commit of this repository can hold");
            let tenancy = submodule.record.tenancy().ok();
            let unmoved = tenancy.as_ref().is_some_and(|tenancy| tenancy.head == commit);
            if !unmoved {
                let declared = self.declared(&path)?.with_context(unsaved)?;
                ensure!(self.is_published(&submodule.repo, &declared, &commit)?, "{}: {commit}", unsaved());
            }
            let access = submodule.record.access(&submodule.repo, &submodule.path)?;
            let caches =
                Caches::new(&submodule.path, &tenancy.map(|tenancy| tenancy.caches).unwrap_or_default())?;
            let collector = Collector {
                worktree: &submodule,
                access: &access,
                caches,
                copies: HashSet::new(),
                placeholders: &[],
            };
            match unmoved {
                true => files::copy_index(&submodule.record.index(), &submodule.record.scratch_index())?,
                false => collector.start_from(&commit)?,
            }
            let listing = submodule.repo.listing(&commit)?;
            let edited = collector.differences(&listing)?;
            let edited: Vec<_> = edited.iter().map(|name| String::from_utf8_lossy(name)).collect();
            ensure!(edited.is_empty(), "{}: {}", unsaved(), text::list(&edited, 5));
            submodule.check_submodules(&listing)?;
        }
        Ok(())
    }

    pub(super) fn declares_submodule(&self, path: &str) -> Result<bool> {
        Ok(self.declared(path)?.is_some())
    }

    fn declared(&self, path: &str) -> Result<Option<Declared>> {
        let file = self.path.join(".gitmodules");
        if !files::is_file(&file) {
            return Ok(None);
        }
        let settings: BTreeMap<_, _> = self.repo.settings_in(&file)?.into_iter().collect();
        let mut keys =
            settings.iter().filter(|(_, value)| value.trim_end_matches('/') == path).map(|(key, _)| key);
        let Some(name) = keys.find_map(|key| key.strip_prefix("submodule.")?.strip_suffix(".path")) else {
            return Ok(None);
        };
        ensure!(
            !name.starts_with('/') && !name.contains(".."),
            "the submodule {path} has a name that git refuses"
        );
        let get = |key| settings.get(&format!("submodule.{name}.{key}")).cloned().unwrap_or_default();
        Ok(Some(Declared { name: name.into(), url: get("url"), skipped: get("update") == "none" }))
    }

    /// Gets a commit from the person's own copy of the submodule if that has it, and else from its origin.
    fn obtain(&self, store: &Repo, declared: &Declared, commit: &Oid) -> Result<()> {
        self.create_store(store, declared, commit)?;
        // The ref is made last, so a fetch that was killed is not taken for a whole one.
        let keep = format!("refs/orchestrate/{commit}");
        if store.resolve(&keep)?.is_some() {
            return Ok(());
        }
        let wanted = format!("+{commit}:{keep}");
        if let Some(own) = self.persons_copy(declared)? {
            let local = fetch(store).config("protocol.file.allow", "always").arg(own);
            if local.args([&wanted, "+refs/remotes/*:refs/remotes/*"]).attempt()?.succeeded() {
                return Ok(());
            }
        }
        // Some servers give a commit only as part of a branch.
        self.fetch_origin(store, declared)?.args(PUBLISHED).run()?;
        self.fetch_origin(store, declared)?.arg(wanted).run().map(drop)
    }

    fn is_published(&self, store: &Repo, declared: &Declared, commit: &Oid) -> Result<bool> {
        self.create_store(store, declared, commit)?;
        let known = || -> Result<bool> {
            let holders = store.git().args(["for-each-ref", "--contains", commit.as_str(), "refs/remotes"]);
            Ok(!holders.attempt()?.stdout.is_empty())
        };
        Ok(known()?
            || (self.fetch_origin(store, declared)?.args(PUBLISHED).attempt()?.succeeded() && known()?))
    }

    fn create_store(&self, store: &Repo, declared: &Declared, commit: &Oid) -> Result<()> {
        if store.git_dir().exists() {
            return Ok(());
        }
        let staged = store.git_dir().with_extension("tmp");
        files::remove(&staged)?;
        files::ensure_dir(&staged)?;
        let format =
            if commit.as_str().len() == 64 { "--object-format=sha256" } else { "--object-format=sha1" };
        Git::new(&staged).args(["init", "--bare", "--template=", format]).run()?;
        let config = Repo::open(&staged);
        config.git().args(["remote", "add", "--", "origin", &self.url_of(declared)?]).run()?;
        if let Some(own) = self.persons_copy(declared)? {
            config.git().args(["config", PERSONS_COPY]).arg(own).run()?;
        }
        Ok(fs::rename(staged, store.git_dir())?)
    }

    fn persons_copy(&self, declared: &Declared) -> Result<Option<PathBuf>> {
        let parent =
            self.repo.setting(PERSONS_COPY)?.map_or_else(|| self.repo.git_dir().to_owned(), PathBuf::from);
        Ok(Some(parent.join("modules").join(&declared.name)).filter(|own| own.is_dir()))
    }

    /// An address that only `.gitmodules` gives is held to git's rules for those: no local paths, no helpers.
    fn fetch_origin(&self, store: &Repo, declared: &Declared) -> Result<Git> {
        let chosen = self.repo.setting(&format!("submodule.{}.url", declared.name))?.is_some();
        let git = fetch(store).env("GIT_PROTOCOL_FROM_USER", if chosen { "1" } else { "0" });
        Ok(git.arg(self.url_of(declared)?))
    }

    fn url_of(&self, declared: &Declared) -> Result<String> {
        if let Some(chosen) = self.repo.setting(&format!("submodule.{}.url", declared.name))? {
            return Ok(chosen);
        }
        if !declared.url.starts_with("./") && !declared.url.starts_with("../") {
            return Ok(declared.url.clone());
        }
        let beside = || self.repo.git_dir().to_string_lossy().trim_end_matches("/.git").to_owned();
        let mut url = self.repo.setting("remote.origin.url")?.unwrap_or_else(beside);
        for part in declared.url.split('/').filter(|part| !matches!(*part, "." | "")) {
            url.truncate(url.trim_end_matches('/').len());
            match part {
                ".." => url.truncate(url.rfind(['/', ':']).map_or(0, |at| at + 1)),
                _ if url.ends_with(':') => url.push_str(part),
                _ => url = format!("{url}/{part}"),
            }
        }
        Ok(url)
    }
}

fn fetch(store: &Repo) -> Git {
    store.git().args(["fetch", "--quiet", "--update-shallow", "--no-recurse-submodules", "--"])
}
