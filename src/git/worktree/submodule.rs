//! Submodules. Each is a worktree in its own right, whose repository is the run's store for its address.
//!
//! `git submodule update --init` would clone again for every tenant, and with the person's login at any address.

use std::fs;
use std::path::PathBuf;

use anyhow::{Context, Result};

use super::collect::Pointers;
use super::files;
use super::git_dir::GitDir;
use super::module_store::ModuleStore;
use super::record::{CONFIG, Record, Submodule, Tenancy};
use super::slot::{SaveAs, SlotOptions, Worktree};
use super::staged::Staged;
use crate::digest::Digest;
use crate::git::id::Oid;
use crate::git::listing::{Entry, entries};
use crate::git::repo::Repo;
use crate::{disk, text};

/// The submodules of one commit.
#[derive(Default)]
struct Modules {
    declared: Vec<Submodule>,
    pointers: Pointers,
}

impl Modules {
    fn of(repo: &Repo, commit: Option<&Oid>) -> Result<Modules> {
        let Some(commit) = commit else { return Ok(Modules::default()) };
        Ok(Modules {
            declared: Submodule::in_commit(repo, commit)?,
            pointers: pointers(&repo.listing(commit)?),
        })
    }

    fn at(&self, path: &[u8]) -> Option<&Submodule> {
        self.declared.iter().find(|module| module.path.as_bytes() == path)
    }

    fn pointer(&self, module: &Submodule) -> Option<&Oid> {
        self.pointers.get(module.path.as_bytes())
    }
}

pub fn pointers(listing: &[u8]) -> Pointers {
    entries(listing).filter(Entry::is_submodule).map(|entry| (entry.path.to_vec(), entry.oid())).collect()
}

/// A submodule, ready to be prepared or saved.
struct Opened {
    store: ModuleStore,
    worktree: Worktree,
    /// The commit that the base has of it.
    base: Option<Oid>,
}

impl Opened {
    fn options<'a>(&'a self, outer: &SlotOptions<'a>) -> SlotOptions<'a> {
        SlotOptions { base: self.base.as_ref(), checkout: None, ..*outer }
    }
}

impl Worktree {
    /// Checks out the submodules of a commit that is checked out, and returns them. One that a task has added or moved,
    /// and that cannot be had, stays empty: a session may be here to mend just that.
    pub(super) fn prepare_submodules(
        &self,
        commit: &Oid,
        listing: &[u8],
        options: &SlotOptions,
    ) -> Result<Vec<Submodule>> {
        let (pointers, mut prepared) = (pointers(listing), Vec::new());
        if !pointers.is_empty() {
            let modules = Modules { declared: Submodule::in_commit(&self.repo, commit)?, pointers };
            let base = Modules::of(&self.repo, options.base)?;
            for (path, commit) in &modules.pointers {
                // Outside the sparse patterns it has no directory.
                let Some(dir) = self.real_dir(path) else { continue };
                match modules.at(path).filter(|module| !module.skipped) {
                    Some(module) if self.prepare_submodule(module, commit, &base, options)? => {
                        prepared.push(module.clone());
                    }
                    _ => disk::remove_all(&dir).and_then(|()| files::ensure_dir(&dir))?,
                }
            }
        }
        let current: Vec<_> = prepared.iter().map(|module| self.inner(module, options).record.dir).collect();
        let records = fs::read_dir(self.record.dir.join("modules")).into_iter().flatten().flatten();
        records
            .map(|it| it.path())
            .filter(|it| !current.contains(it))
            .try_for_each(|it| disk::remove_all(&it))?;
        Ok(prepared)
    }

    fn prepare_submodule(
        &self,
        module: &Submodule,
        commit: &Oid,
        base: &Modules,
        options: &SlotOptions,
    ) -> Result<bool> {
        let opened = self.open(module, commit, base, options)?;
        match opened.store.obtain(commit, options) {
            Ok(()) => opened.worktree.prepare(commit, None, &opened.options(options)).map(|()| true),
            Err(_) if opened.store.in_base.as_ref().and_then(|it| base.pointer(it)) != Some(commit) => {
                Ok(false)
            }
            Err(error) => Err(error.context(format!(
                "cannot get the submodule {}; try `git submodule update --init --recursive` in your checkout",
                module.path
            ))),
        }
    }

    pub(super) fn renew_submodules(&self, tenancy: &Tenancy, options: &SlotOptions) -> Result<()> {
        for dir in pointers(&self.record.listing()?).keys().filter_map(|path| self.real_dir(path)) {
            disk::remove_all(&dir.join(".git"))?;
        }
        let inner_options = SlotOptions { base: None, checkout: None, ..*options };
        self.intact_submodules(tenancy, options).try_for_each(|inner| inner.renew_git_dir(&inner_options))
    }

    /// Those that were checked out, and are still directories of this worktree.
    pub(super) fn intact_submodules(
        &self,
        tenancy: &Tenancy,
        options: &SlotOptions,
    ) -> impl Iterator<Item = Worktree> {
        let intact = tenancy.modules.iter().filter(|module| self.real_dir(module.path.as_bytes()).is_some());
        intact.map(move |module| self.inner(module, options))
    }

    /// Saves the work inside each submodule in its store, and returns the commits that hold it.
    pub(super) fn save_submodules(
        &self,
        tenancy: &Tenancy,
        listing: &[u8],
        staged: Option<&Staged>,
        save: &SaveAs,
        options: &SlotOptions,
    ) -> Result<Pointers> {
        let prepared = pointers(listing);
        let mut tracked = staged.map_or_else(
            || prepared.clone(),
            |staged| {
                let links = staged.entries().map(|(entry, _)| entry).filter(Entry::is_submodule);
                // In a conflict, ours is the one that was checked out.
                let at = |entry: &Entry| prepared.get(entry.path).filter(|_| entry.stage() > 0).cloned();
                links.map(|entry| (entry.path.to_vec(), at(&entry).unwrap_or(entry.oid()))).collect()
            },
        );
        tracked.retain(|path, _| self.real_dir(path).is_some());
        if tracked.is_empty() {
            return Ok(tracked);
        }
        let (on_disk, base) = (Submodule::on_disk(self)?, Modules::of(&self.repo, options.base)?);
        let mut saved = Pointers::new();
        for (path, named) in tracked {
            let module = tenancy.modules.iter().chain(&on_disk).find(|module| module.path.as_bytes() == path);
            let commit = match module {
                Some(module) if files::is_populated(&self.path.join(&module.path)) => self
                    .save_submodule(module, &named, &base, save, options)
                    .with_context(|| format!("cannot save the submodule {}", module.path))?,
                None if !prepared.contains_key(&path) => continue,
                _ => named,
            };
            saved.insert(path, commit);
        }
        Ok(saved)
    }

    /// `named` is the commit in the session's index, which counts if the session has done nothing inside.
    fn save_submodule(
        &self,
        module: &Submodule,
        named: &Oid,
        base: &Modules,
        save: &SaveAs,
        outer: &SlotOptions,
    ) -> Result<Oid> {
        let opened = self.open(module, named, base, outer)?;
        let (inner, options) = (&opened.worktree, opened.options(outer));
        if files::is_dir(&inner.path.join(".git")) {
            // The session has cloned it here.
            disk::remove_all(&inner.git_dir.0)?;
            fs::create_dir_all(inner.git_dir.0.parent().unwrap_or(&self.git_dir.0))?;
            fs::rename(inner.path.join(".git"), &inner.git_dir.0)?;
        }
        let prepared = inner.record.tenancy().ok().map(|tenancy| tenancy.head);
        if prepared.is_none() {
            inner.adopt(&opened.store, named, &options)?;
        }
        let work_ref = format!("{}-{}", save.work_ref, Digest::default().field(&module.path).hex());
        let save = SaveAs { work_ref: &work_ref, message: save.message, ..SaveAs::default() };
        let work = inner.snapshot(&save, &options)?.work.commit;
        let is_untouched = prepared.as_ref() == Some(&work) && !inner.git_dir.0.join("logs/HEAD").exists();
        Ok(if is_untouched { named.clone() } else { work })
    }

    /// Begins the tenancy of a submodule that the session has filled itself.
    fn adopt(&self, store: &ModuleStore, named: &Oid, options: &SlotOptions) -> Result<()> {
        let config = self.persons_config(options)?.for_slot(&self.git_dir.0, named, options.may_push);
        self.git_dir.disarm(&self.repo, &config)?;
        let head = self.git_dir.head().unwrap_or_else(|| named.clone());
        let start = match store.obtain(&head, options) {
            Ok(()) => head,
            Err(_) => self.repo.remark(&[], "Start from nothing")?,
        };
        let access = self.record.access(&self.repo, &self.path)?;
        access.git()?.args(["read-tree", start.as_str()]).run()?;
        self.record.write(CONFIG, config)?;
        self.record.begin(&Tenancy::at(start.clone(), options.caches), &self.repo.listing(&start)?)
    }

    /// A refusal for each submodule that `work` has moved, or given a new address, and that nobody could fetch.
    pub(super) fn unpublished_submodules(
        &self,
        from: &Oid,
        work: &Oid,
        present: &Pointers,
        options: &SlotOptions,
    ) -> Result<Vec<String>> {
        if present.is_empty() {
            return Ok(Vec::new());
        }
        let of = |commit| Modules::of(&self.repo, commit);
        let (now, before, base) = (of(Some(work))?, of(Some(from))?, of(options.base)?);
        let mut refusals = Vec::new();
        for (path, commit) in &now.pointers {
            let (module, shown) = (now.at(path), text::shell_word(&String::from_utf8_lossy(path)));
            let is_in = |old: &Modules| match module {
                Some(module) => {
                    old.declared.iter().any(|it| it.url == module.url && old.pointer(it) == Some(commit))
                }
                None => old.at(path).is_none() && old.pointers.get(path) == Some(commit),
            };
            if is_in(&before) || is_in(&base) {
                continue;
            }
            let Some(module) = module else {
                refusals.push(format!("the submodule {shown} has no address in `.gitmodules`; give it one"));
                continue;
            };
            let store = ModuleStore::open(self, module, &base.declared, commit, options)?;
            if let Err(why) = store.confirm_published(commit, options) {
                let back = before.pointers.get(path).filter(|old| *old != commit);
                let back = back.map(|old| format!(" (`git -C {shown} checkout {old}` puts it back)"));
                refusals.push(format!(
                    "the submodule {shown} is at {}, which nobody could fetch from its address ({}). Edits and \
                     commits inside a submodule are kept, but cannot land from here. Leave it at a published \
                     commit{}, or hand off `blocked` and say what has to be published",
                    commit.short(),
                    text::one_line(&format!("{why:#}"), 400),
                    back.unwrap_or_default()
                ));
            }
        }
        Ok(refusals)
    }

    fn open(
        &self,
        module: &Submodule,
        sample: &Oid,
        base: &Modules,
        options: &SlotOptions,
    ) -> Result<Opened> {
        let store = ModuleStore::open(self, module, &base.declared, sample, options)?;
        let in_base = store.in_base.as_ref().and_then(|declared| base.pointer(declared));
        let base = in_base.filter(|commit| store.obtain(commit, options).is_ok()).cloned();
        let persons_copies = Some(store.persons_copies.clone());
        Ok(Opened { worktree: Worktree { persons_copies, ..self.inner(module, options) }, store, base })
    }

    /// Its git directory is where `git submodule` looks for it.
    pub(super) fn inner(&self, module: &Submodule, options: &SlotOptions) -> Worktree {
        let record = Digest::default().field(&module.path).field(&module.url).hex();
        Worktree {
            repo: Repo::open(&ModuleStore::place(self, module, options)),
            path: self.path.join(&module.path),
            git_dir: GitDir(self.git_dir.0.join("modules").join(&module.name)),
            record: Record::new(&self.record.dir.join("modules").join(record)),
            persons_copies: Some(Vec::new()),
        }
    }

    /// The directory at this path, unless getting there means following a link or leaving the worktree.
    pub(super) fn real_dir(&self, path: &[u8]) -> Option<PathBuf> {
        files::within(&self.path, path).filter(|dir| files::is_dir(dir))
    }
}
