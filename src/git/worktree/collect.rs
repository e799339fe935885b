//! Reading a worktree's files into a tree, whatever the session did with git.

use std::cell::LazyCell;
use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::fs;

use anyhow::{Result, ensure};

use super::caches::Caches;
use super::crypt::{self, Crypt};
use super::files;
use super::import::NewFile;
use super::record::{Access, COPIES, Tenancy};
use super::slot::{SaveAs, Worktree};
use super::staged::Staged;
use super::unfit::LARGEST_FILE;
use crate::git::command::{Git, Output, fields, joined, path};
use crate::git::id::Oid;
use crate::git::listing::{Entry, Layout, entries, parents};
use crate::{disk, text};

/// A name that no file has. An index entry for it makes git look into a nested repository as into any directory.
const WAY_IN: &[u8] = b".orchestrate-way-in";

/// The submodules that a worktree holds: the commit of each, by its path.
pub type Pointers = BTreeMap<Vec<u8>, Oid>;

/// Builds the worktree's scratch index.
pub struct Collector<'a> {
    worktree: &'a Worktree,
    access: &'a Access,
    tenancy: &'a Tenancy,
    /// What was prepared.
    listing: &'a [u8],
    caches: Caches<'a>,
    /// Files that no commit may hold.
    copies: HashSet<Vec<u8>>,
    pointers: &'a Pointers,
    pub save: SaveAs<'a>,
}

pub struct Collected {
    pub tree: Oid,
    /// The tree is known not to be the prepared one, so nobody need ask git.
    pub surely_changed: bool,
    pub refusals: Vec<String>,
    /// The files that were taken out as unfit to land, each with the reason.
    pub unfit: HashMap<NewFile, String>,
    /// The files that the session wrote and git ignores.
    pub ignored: Vec<String>,
}

impl<'a> Collector<'a> {
    /// Starts from the prepared index.
    pub fn new(
        worktree: &'a Worktree,
        access: &'a Access,
        tenancy: &'a Tenancy,
        listing: &'a [u8],
        pointers: &'a Pointers,
    ) -> Result<Self> {
        files::copy_index(&worktree.record.index(), &worktree.record.scratch_index())?;
        if let Some(moved_in) = worktree.moved_in() {
            worktree.vouch_for(&worktree.record.scratch_index(), listing, moved_in)?;
        }
        let caches = Caches::new(&worktree.path, &tenancy.caches)?;
        let copies = fields(&worktree.record.read(COPIES)?).map(Vec::from).collect();
        Ok(Collector {
            worktree,
            access,
            tenancy,
            listing,
            caches,
            copies,
            pointers,
            save: SaveAs::default(),
        })
    }

    fn git(&self) -> Result<Git> {
        Ok(self.access.git()?.env("GIT_INDEX_FILE", self.worktree.record.scratch_index()))
    }

    /// The files as they are now. `kept` is the last commit of the session's that the repository has.
    pub fn files(&self, staged: Option<&Staged>, kept: &Oid) -> Result<Collected> {
        let [absent, added] = staged.map(|staged| self.follow(staged, kept)).transpose()?.unwrap_or_default();
        let mut changed = self.differences()?;
        let untouched = self.untouched(staged)?;
        changed.retain(|name| !absent.contains(name.as_slice()) && !untouched.contains(name));
        changed.extend(added.into_iter().map(Vec::from));
        let ignored = self.take_lane_files(&mut changed, &untouched);
        let refusals = self.keep_encrypted(&mut changed)?;
        if !changed.is_empty() {
            self.add(&changed)?;
        }
        let unfit = self.take_out_unfit(&changed)?;
        let surely_changed = staged.is_none() && !changed.is_empty() && unfit.is_empty();
        Ok(Collected { tree: self.write_tree(changed.len())?, surely_changed, refusals, unfit, ignored })
    }

    /// It is shown no files, or git would once more read all that were written in the index's own second.
    fn write_tree(&self, changes: usize) -> Result<Oid> {
        let git = self.git()?.in_work_tree(&self.worktree.record.file(""));
        Ok(git.uncompressed().storing(changes).arg("write-tree").run()?.oid())
    }

    /// The collected files, and these too.
    pub fn tree_with(&self, mut names: Vec<Vec<u8>>) -> Result<Oid> {
        self.keep_encrypted(&mut names)?;
        self.add(&names)?;
        self.write_tree(names.len())
    }

    /// Adds the ignored files that a worker wrote and its lane names. Returns the others that it wrote.
    fn take_lane_files(&self, changed: &mut Vec<Vec<u8>>, given: &HashSet<Vec<u8>>) -> Vec<String> {
        if self.save.from.is_none() {
            return Vec::new();
        }
        let (layout, is_written) = (Layout::of(self.listing), self.worktree.written_by_session());
        let mut taken: HashSet<_> = changed.iter().chain(&self.copies).chain(given).cloned().collect();
        for name in self.save.lane_files.iter().map(String::as_bytes) {
            let is_new = !layout.files.contains(name) && files::within(&self.worktree.path, name).is_some();
            let is_inside = !parents(name).any(|dir| self.pointers.contains_key(dir));
            if is_new
                && is_inside
                && is_written(path(name))
                && !self.is_placeholder(name)
                && taken.insert(name.into())
            {
                changed.push(name.into());
            }
        }
        let mut ignored = self.worktree.new_files(&layout, &self.caches);
        ignored.retain(|name| {
            let name = name.as_bytes();
            !taken.contains(name)
                && !self.is_placeholder(name)
                && !parents(name).any(|dir| self.pointers.contains_key(dir))
        });
        ignored
    }

    /// Puts the entries of a worker's unfit files back as they were prepared.
    fn take_out_unfit(&self, changed: &[Vec<u8>]) -> Result<HashMap<NewFile, String>> {
        let is_suspect = |name: &&Vec<u8>| {
            let found = fs::symlink_metadata(self.worktree.path.join(path(name)));
            self.save.from.is_some()
                && found.is_ok_and(|found| found.is_symlink() || found.len() > LARGEST_FILE)
        };
        let suspects: HashSet<_> = changed.iter().filter(is_suspect).map(Vec::as_slice).collect();
        if suspects.is_empty() {
            return Ok(HashMap::new());
        }
        // What counts is what git stores, which for a file of LFS is a pointer.
        let index = self.git()?.args(["ls-files", "--stage", "-z"]).run()?.stdout;
        let stored = || entries(&index).filter(|entry| suspects.contains(entry.path));
        let as_file =
            |it: Entry| NewFile { path: it.path.into(), blob: it.oid(), is_link: it.line.starts_with(b"12") };
        let unfit = self.worktree.unfit(&Vec::from_iter(stored().map(as_file)), self.listing)?;
        let is_unfit = |entry: &Entry| unfit.keys().any(|file| file.path == entry.path);
        let removals = stored().filter(is_unfit).map(|entry| entry.removal());
        self.edit_index(joined(
            removals.chain(entries(self.listing).filter(is_unfit).map(|entry| entry.merged())),
        ))?;
        Ok(unfit)
    }

    /// The given files that the session has neither changed nor staged.
    fn untouched(&self, staged: Option<&Staged>) -> Result<HashSet<Vec<u8>>> {
        let mut given = self.worktree.given()?;
        if let Some(staged) = staged.filter(|_| !given.is_empty()) {
            let prepared: HashSet<_> = entries(self.listing).map(|entry| entry.merged()).collect();
            for (entry, _) in staged.entries().filter(|(entry, _)| !prepared.contains(&entry.merged())) {
                given.remove(&entry.name());
            }
        }
        given.retain(|name, then| files::digest(&self.worktree.path.join(name)).as_ref() == Some(then));
        Ok(given.into_keys().map(String::into_bytes).collect())
    }

    /// Tracks the paths that the session tracks, which decides the fate of ignored files. Returns the paths that a
    /// sparse checkout hides, which are absent but not deleted, and those whose contents are yet to be read.
    fn follow<'s>(&self, staged: &'s Staged, kept: &Oid) -> Result<[BTreeSet<&'s [u8]>; 2]> {
        let layout = Layout::of(self.listing);
        let prepared = LazyCell::new(|| HashSet::<_>::from_iter(entries(self.listing).map(|it| it.merged())));
        let is_sparse = self.access.is_sparse();
        let (mut theirs, mut absent) = (HashSet::new(), BTreeSet::new());
        let (mut added, mut hidden) = (Vec::new(), Vec::new());
        for (entry, is_hidden) in staged.entries() {
            let is_absent = || !files::exists(&self.worktree.path.join(path(entry.path)));
            if !is_hidden && is_sparse && is_absent() {
                // Our own patterns may hide what the session has shown and then deleted.
                continue;
            }
            if !theirs.insert(entry.path) || self.copies.contains(entry.path) {
                continue;
            }
            if is_hidden && is_absent() {
                absent.insert(entry.path);
                hidden.extend(Some(entry).filter(|entry| !prepared.contains(&entry.merged())));
            } else if !entry.is_submodule()
                && !layout.files.contains(entry.path)
                && !self.is_placeholder(entry.path)
                && !files::is_dir(&self.worktree.path.join(path(entry.path)))
            {
                added.push(entry);
            }
        }
        let removals = entries(self.listing).filter(|entry| !theirs.contains(entry.path));
        let additions = hidden.iter().map(Entry::merged);
        self.edit_index(joined(removals.map(|entry| entry.removal()).chain(additions)))?;
        added.extend(self.reveal(hidden, kept)?);
        Ok([absent, added.iter().map(|entry| entry.path).collect()])
    }

    /// Writes out those of these hidden files that only the session's own objects hold, and returns them.
    fn reveal<'s>(&self, mut hidden: Vec<Entry<'s>>, kept: &Oid) -> Result<Vec<Entry<'s>>> {
        let Worktree { git_dir, repo, .. } = self.worktree;
        if !hidden.is_empty() {
            let committed: HashSet<_> = entries(&repo.listing(kept)?).map(|entry| entry.merged()).collect();
            hidden.retain(|entry| entry.is_file() && !committed.contains(&entry.merged()));
            let source = git_dir.objects_over(repo);
            let git = source.lend_objects(self.git()?);
            let names = joined(hidden.iter().map(|entry| entry.path));
            git.args(["checkout-index", "-z", "--stdin"]).input(names).run()?;
            crypt::refill(&self.worktree.path, &source, hidden.iter().copied())?;
        }
        Ok(hidden)
    }

    /// Sees that no file of git-crypt's is stored in the clear. Returns a refusal if one would have been.
    fn keep_encrypted(&self, changed: &mut Vec<Vec<u8>>) -> Result<Vec<String>> {
        let Some(plaintexts) = &self.tenancy.plaintexts else { return Ok(Vec::new()) };
        // A file that is unchanged would be in the clear after its next edit.
        let names = changed.iter().map(Vec::as_slice).chain(entries(self.listing).map(|entry| entry.path));
        let crypt = Crypt { access: self.access, plaintexts };
        let restored = crypt.restore_attributes(&names.collect(), &BTreeSet::from_iter(changed.clone()))?;
        let names: Vec<_> = restored.iter().map(|name| String::from_utf8_lossy(name)).collect();
        let beside = |name: &Vec<u8>| path(name).with_file_name(".gitattributes").into_os_string();
        changed.extend(restored.iter().map(|name| beside(name).into_encoded_bytes()));
        let refusal = format!(
            "{} would no longer have been encrypted by git-crypt, so `.gitattributes` has a new line for each; leave \
             those lines, since only a person may take a file out of git-crypt",
            text::list(&names, 5)
        );
        Ok(Vec::from_iter((!names.is_empty()).then_some(refusal)))
    }

    /// The paths at which the files differ from the scratch index, tracked ones first.
    ///
    /// Git does not look into a nested repository, so each round opens those that the last one found. Only a submodule
    /// stays a pointer, since nobody could fetch what any other one names.
    pub fn differences(&self) -> Result<Vec<Vec<u8>>> {
        self.pin_submodules()?;
        let layout = LazyCell::new(|| Layout::of(self.listing));
        let mut entered = HashSet::new();
        loop {
            let listed = self.list_differences()?;
            let (mut changed, mut new, mut nested) = (Vec::new(), Vec::new(), Vec::new());
            for (tag, name) in listed.fields().filter_map(|line| line.split_at_checked("? ".len())) {
                if tag == b"? " {
                    let mut caches =
                        parents(name).chain([name]).filter(|place| self.caches.is_generated(path(place)));
                    let in_cache =
                        caches.any(|place| !layout.dirs.contains(place) && !layout.files.contains(place));
                    if !in_cache && !self.copies.contains(name) && !self.is_placeholder(name) {
                        if name.ends_with(b"/") { &mut nested } else { &mut new }.push(name.to_vec());
                    }
                } else if files::is_dir(&self.worktree.path.join(path(name))) {
                    nested.push([name, b"/"].concat());
                } else {
                    changed.push(name.to_vec());
                }
            }
            if nested.is_empty() {
                return Ok([changed, new].concat());
            }
            for dir in &nested {
                ensure!(entered.insert(dir.clone()), "cannot read the repository at {}", path(dir).display());
            }
            let empty = self.git()?.args(["hash-object", "--stdin"]).input("").run()?.text();
            let ways_in =
                nested.iter().map(|dir| [format!("100644 {empty}\t").as_bytes(), dir, WAY_IN].concat());
            self.edit_index(joined(ways_in))?;
        }
    }

    fn list_differences(&self) -> Result<Output> {
        let list = || {
            self.git()?.args(["ls-files", "--modified", "--others", "--exclude-standard", "-t", "-z"]).run()
        };
        // Git only warns about what it cannot read, and then takes it for absent. It names the worktree's paths
        // from their top, and the person's own files in full.
        let missed_some = |listed: &Output| {
            listed.stderr.lines().any(|line| line.ends_with("Permission denied") && !line.contains(" '/"))
        };
        let mut listed = list()?;
        if missed_some(&listed) {
            disk::open_up_all(&self.worktree.path)?;
            listed = list()?;
        }
        if missed_some(&listed) { Err(listed.error()) } else { Ok(listed) }
    }

    /// Sets each submodule's entry, and tells git to trust it. Git would otherwise read the job's git directory.
    fn pin_submodules(&self) -> Result<()> {
        if !self.pointers.is_empty() {
            let lines =
                self.pointers.iter().map(|(name, at)| [format!("160000 {at}\t").as_bytes(), name].concat());
            self.edit_index(joined(lines))?;
            let trust = self.git()?.args(["update-index", "--assume-unchanged", "-z", "--stdin"]);
            trust.input(joined(self.pointers.keys())).run()?;
        }
        Ok(())
    }

    /// A file with contents is someone's work, whatever its name.
    fn is_placeholder(&self, name: &[u8]) -> bool {
        self.save
            .placeholders
            .iter()
            .any(|placeholder| path(name).starts_with(placeholder.trim_start_matches('/')))
            && !fs::symlink_metadata(self.worktree.path.join(path(name))).is_ok_and(|found| found.len() > 0)
    }

    fn add(&self, names: &[Vec<u8>]) -> Result<()> {
        // Git refuses to look at a path beyond a link, and to store a pipe or a socket.
        let is_gone = |name: &&Vec<u8>| {
            let found = fs::symlink_metadata(self.worktree.path.join(path(name)));
            found.is_ok_and(|found| !found.is_file() && !found.is_dir() && !found.is_symlink())
                || parents(name).any(|dir| self.worktree.path.join(path(dir)).is_symlink())
        };
        let (gone, present): (Vec<_>, Vec<_>) = names.iter().partition(is_gone);
        if !gone.is_empty() {
            self.git()?
                .args(["update-index", "--force-remove", "-z", "--stdin"])
                .input(joined(gone))
                .run()?;
        }
        let update = || -> Result<()> {
            let git = self.git()?.args(["update-index", "--add", "--remove", "--replace", "-z", "--stdin"]);
            let updated = git.storing(present.len()).input(joined(&present)).run()?;
            if updated.stderr.contains("Ignoring path") { Err(updated.error()) } else { Ok(()) }
        };
        update().or_else(|_| {
            disk::open_up_all(&self.worktree.path)?;
            update()
        })
    }

    fn edit_index(&self, lines: Vec<u8>) -> Result<()> {
        if !lines.is_empty() {
            self.git()?.args(["update-index", "-z", "--index-info"]).input(lines).run()?;
        }
        Ok(())
    }
}
