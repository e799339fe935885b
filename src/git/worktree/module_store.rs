//! Where a run keeps a submodule's commits: one repository for each address, which all slots borrow from.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::fs;
use std::path::PathBuf;

use anyhow::{Result, bail, ensure};

use super::git_dir::GitDir;
use super::record::Submodule;
use super::slot::{SlotOptions, Worktree};
use super::{files, import};
use crate::digest::Digest;
use crate::git::command::Git;
use crate::git::id::Oid;
use crate::git::repo::Repo;
use crate::{disk, text};

/// Fetches all that an origin has.
const PUBLISHED: [&str; 2] = ["+refs/heads/*:refs/remotes/origin/*", "+refs/tags/*:refs/tags/*"];

impl Submodule {
    pub fn in_commit(repo: &Repo, commit: &Oid) -> Result<Vec<Submodule>> {
        Submodule::read(repo, "--blob", format!("{commit}:.gitmodules").as_ref())
    }

    pub fn on_disk(worktree: &Worktree) -> Result<Vec<Submodule>> {
        let file = worktree.path.join(".gitmodules");
        if files::is_file(&file) {
            Submodule::read(&worktree.repo, "--file", file.as_ref())
        } else {
            Ok(Vec::new())
        }
    }

    /// A file that git cannot read declares nothing, and neither does a name that git would refuse.
    fn read(repo: &Repo, kind: &str, source: &OsStr) -> Result<Vec<Submodule>> {
        let list =
            repo.git().args(["config", "--list", "-z", "--no-includes", kind]).arg(source).attempt()?;
        let settings: BTreeMap<_, _> = list.settings().filter(|_| list.succeeded()).collect();
        let names = settings.keys().filter_map(|key| key.strip_prefix("submodule.")?.strip_suffix(".path"));
        let is_allowed = |name: &&str| name.split('/').all(|part| !matches!(part, "" | "." | ".."));
        let declared = names.filter(is_allowed).map(|name| {
            let get = |key| settings.get(&format!("submodule.{name}.{key}")).cloned().unwrap_or_default();
            let path = get("path").trim_end_matches('/').to_owned();
            Submodule { name: name.into(), path, url: get("url"), skipped: get("update") == "none" }
        });
        Ok(declared.collect())
    }
}

pub struct ModuleStore {
    pub repo: Repo,
    /// How the base declares this address. Without that an agent wrote it, and it gets no login of the person's.
    pub in_base: Option<Submodule>,
    /// Where the person may have a git directory of it.
    pub persons_copies: Vec<PathBuf>,
    url: String,
    /// The address is from the person's config, and so is not held to git's rules for those in `.gitmodules`.
    is_chosen: bool,
    /// A place that the job can write.
    download: GitDir,
}

impl ModuleStore {
    pub fn place(parent: &Worktree, declared: &Submodule, options: &SlotOptions) -> PathBuf {
        options.shared_dir(&parent.repo).join("modules").join(Digest::default().field(&declared.url).hex())
    }

    /// Makes it if there is none, for objects named like `sample`. `base` is what the base declares.
    pub fn open(
        parent: &Worktree,
        declared: &Submodule,
        base: &[Submodule],
        sample: &Oid,
        options: &SlotOptions,
    ) -> Result<ModuleStore> {
        let same = || base.iter().filter(|known| known.url == declared.url);
        let in_base = same().find(|known| known.name == declared.name).or_else(|| same().next()).cloned();
        let name = in_base.as_ref().map(|known| &known.name);
        let chosen =
            name.map(|name| parent.repo.setting(&format!("submodule.{name}.url"))).transpose()?.flatten();
        let above = parent
            .persons_copies
            .clone()
            .unwrap_or_else(|| vec![options.persons_git_dir(&parent.repo), parent.repo.git_dir().to_owned()]);
        let copies =
            name.into_iter().flat_map(|name| above.iter().map(move |dir| dir.join("modules").join(name)));
        let dir = ModuleStore::place(parent, declared, options);
        let store = ModuleStore {
            repo: Repo::open(&dir),
            persons_copies: copies.filter(|dir| dir.is_dir()).collect(),
            is_chosen: chosen.is_some(),
            url: chosen.map_or_else(|| absolute_url(&parent.repo, &declared.url), Ok)?,
            download: GitDir(parent.git_dir.0.join("download.git")),
            in_base,
        };
        let _turn = store.lock()?;
        Repo::ensure_bare(&dir, &store.url, sample)?;
        Ok(store)
    }

    /// Gets a commit from the person's own copy of the submodule if that has it, and else from its address.
    pub fn obtain(&self, commit: &Oid, options: &SlotOptions) -> Result<()> {
        let _turn = self.lock()?;
        // Only a ref shows that a commit is whole: a fetch may have been killed.
        let keep = format!("refs/orchestrate/{commit}");
        if self.repo.resolve(&keep)?.is_some() {
            return Ok(());
        }
        if self.holds(commit, &["refs/"])? {
            return self.repo.set_ref(&keep, commit);
        }
        if self.in_base.is_none() {
            return self.fetch_confined(commit, options);
        }
        let wanted = format!("+{commit}:{keep}");
        for own in &self.persons_copies {
            let local = self.fetch().config("protocol.file.allow", "always").arg(own);
            if local.args([&wanted, "+refs/remotes/*:refs/remotes/*"]).attempt()?.succeeded() {
                return Ok(());
            }
        }
        // Some servers give a commit only as part of a branch.
        self.fetch().arg(&self.url).args(PUBLISHED).run()?;
        self.fetch().args([&self.url, &wanted]).run().map(drop)
    }

    /// Fails, with the reason, unless a fresh clone could get this commit from the address.
    pub fn confirm_published(&self, commit: &Oid, options: &SlotOptions) -> Result<()> {
        let _turn = self.lock()?;
        let is_known = || self.holds(commit, &["refs/remotes", "refs/tags", "refs/fetched"]);
        if is_known()? {
            return Ok(());
        }
        if self.in_base.is_none() {
            return self.fetch_confined(commit, options);
        }
        self.fetch().arg(&self.url).args(PUBLISHED).run()?;
        ensure!(is_known()?, "no branch or tag there has it");
        Ok(())
    }

    fn holds(&self, commit: &Oid, places: &[&str]) -> Result<bool> {
        let holders = self.repo.git().args(["for-each-ref", "--count=1", "--contains", commit.as_str()]);
        Ok(!holders.args(places).attempt()?.stdout.is_empty())
    }

    fn fetch(&self) -> Git {
        let git = self.repo.git().env("GIT_PROTOCOL_FROM_USER", if self.is_chosen { "1" } else { "0" });
        git.args(["fetch", "--quiet", "--update-shallow", "--no-recurse-submodules", "--"])
    }

    /// The job's own git fetches into an empty repository, from which the commit is taken like any of the job's.
    fn fetch_confined(&self, commit: &Oid, options: &SlotOptions) -> Result<()> {
        let (dir, url) = (text::shell_path(&self.download.0), text::shell_word(&self.url));
        let fetch =
            format!("GIT_PROTOCOL_FROM_USER=0 git --git-dir {dir} fetch --quiet --no-recurse-submodules --");
        let script = format!(
            "rm -rf {dir} && git init --quiet --bare --template= --object-format={} {dir} && \
             {{ {fetch} {url} {commit} 2>/dev/null || {fetch} {url} '{}' '{}'; }}",
            commit.format(),
            PUBLISHED[0],
            PUBLISHED[1]
        );
        if let Some(words) = (options.confined)(&script)? {
            bail!("with this task's own rights, git says: {}", text::one_line(&words, 400));
        }
        self.download.disarm(&self.repo, "")?;
        let source = self.download.objects_over(&self.repo);
        let is_imported = import::bring_in(&self.repo, &source, std::slice::from_ref(commit), &[])?;
        disk::remove_all(&self.download.0)?;
        ensure!(is_imported, "no branch or tag there has it, whole and well formed");
        self.repo.set_ref(&format!("refs/fetched/{commit}"), commit)
    }

    fn lock(&self) -> Result<fs::File> {
        files::lock(&self.repo.git_dir().with_extension("lock"))
    }
}

/// A relative address starts from the parent's own.
fn absolute_url(parent: &Repo, declared: &str) -> Result<String> {
    if !declared.starts_with("./") && !declared.starts_with("../") {
        return Ok(declared.to_owned());
    }
    let beside = || parent.git_dir().to_string_lossy().trim_end_matches("/.git").to_owned();
    let mut url = parent.setting("remote.origin.url")?.unwrap_or_else(beside);
    for part in declared.split('/').filter(|part| !matches!(*part, "." | "")) {
        url.truncate(url.trim_end_matches('/').len());
        match part {
            ".." => url.truncate(url.rfind(['/', ':']).map_or(0, |at| at + 1)),
            _ if url.ends_with(':') => url.push_str(part),
            _ => url = format!("{url}/{part}"),
        }
    }
    Ok(url)
}
