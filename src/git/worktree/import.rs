//! Bringing the commits that a job made into the repository: by id, with strict checks, and only those fit to keep.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::io::Seek;
use std::os::unix::fs::FileExt;
use std::path::Path;

use anyhow::Result;

use crate::git::command::{Output, joined};
use crate::git::id::Oid;
use crate::git::listing::{Entry, entries};
use crate::git::repo::Repo;

/// A pack of fewer objects is stored loose, since each pack slows every later command.
const FEW_OBJECTS: u32 = 5000;

/// Flaws of form that old public histories have, and that can direct no checkout.
const HARMLESS: &str = "badDate=ignore,badEmail=ignore,badName=ignore,badTimezone=ignore,missingEmail=ignore,\
    missingNameBeforeEmail=ignore,missingSpaceBeforeDate=ignore,missingSpaceBeforeEmail=ignore,\
    zeroPaddedDate=ignore,zeroPaddedFilemode=ignore";

/// Commits that the repository may lack, parents first.
#[derive(Default)]
pub struct Commits(Vec<NewCommit>);

struct NewCommit {
    id: Oid,
    parents: Vec<Oid>,
    /// What it has that no parent has.
    files: Vec<NewFile>,
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub struct NewFile {
    pub path: Vec<u8>,
    pub blob: Oid,
    pub is_link: bool,
}

impl Commits {
    /// What `tips` reach in `source` and `known` do not. `None` if the objects are too damaged to tell.
    pub fn read(source: &Repo, tips: &BTreeSet<Oid>, known: &[&Oid]) -> Result<Option<Commits>> {
        if tips.iter().all(|tip| known.contains(&tip)) {
            return Ok(Some(Commits::default()));
        }
        // These options undo what a person may have configured for `log`.
        let log =
            source.git().args(["log", "--ignore-missing", "--topo-order", "--reverse", "--format=%x01%H %P"]);
        let log = log.args(["--raw", "-c", "--root", "-z", "--no-abbrev", "--no-renames", "--no-relative"]);
        let log = log.args(["--no-color", "--no-show-signature", "--no-mailmap", "-O/dev/null", "--stdin"]);
        let Some(log) = sound(log.input(range(tips, known)).attempt()?)? else { return Ok(None) };
        let mut commits: Vec<NewCommit> = Vec::new();
        let mut fields = log.fields();
        while let Some(field) = fields.next() {
            let line = String::from_utf8_lossy(field);
            let line = line.trim_start_matches('\n');
            if let Some(ids) = line.strip_prefix('\x01') {
                let mut ids = ids.split_whitespace().map(Oid::new);
                let id = ids.next();
                commits.extend(id.map(|id| NewCommit { id, parents: ids.collect(), files: Vec::new() }));
            } else if line.starts_with(':')
                && let (Some(path), Some(commit)) = (fields.next(), commits.last_mut())
            {
                // The modes of the parents and the commit, then their objects, then a status.
                let words: Vec<_> = line.split(' ').collect();
                let (mode, blob) = (words[words.len() / 2 - 1], Oid::new(words[words.len() - 2]));
                if mode.starts_with("10") || mode.starts_with("12") {
                    commit.files.push(NewFile { path: path.to_vec(), blob, is_link: mode.starts_with("12") });
                }
            }
        }
        Ok(Some(Commits(commits)))
    }

    pub fn files(&self) -> HashSet<&NewFile> {
        self.0.iter().flat_map(|commit| &commit.files).collect()
    }

    pub fn ids(&self) -> HashSet<Oid> {
        self.0.iter().map(|commit| commit.id.clone()).collect()
    }

    /// The commits that have such a file in their history.
    pub fn with(&self, is_unfit: impl Fn(&NewFile) -> bool) -> HashSet<Oid> {
        self.descendants(|commit| commit.files.iter().any(&is_unfit))
    }

    /// The commits that have `start` in their history.
    pub fn built_on(&self, start: &Oid) -> HashSet<Oid> {
        self.descendants(|commit| commit.parents.contains(start))
    }

    fn descendants(&self, is_root: impl Fn(&NewCommit) -> bool) -> HashSet<Oid> {
        let mut found = HashSet::new();
        for commit in &self.0 {
            if is_root(commit) || commit.parents.iter().any(|parent| found.contains(parent)) {
                found.insert(commit.id.clone());
            }
        }
        found
    }

    /// `id`, or its nearest ancestor by first parents that is not `unfit`.
    pub fn last_fit<'a>(&'a self, mut id: &'a Oid, unfit: &HashSet<Oid>) -> Option<&'a Oid> {
        let parents: HashMap<_, _> = self.0.iter().map(|commit| (&commit.id, &commit.parents)).collect();
        while unfit.contains(id) {
            id = parents.get(id)?.first()?;
        }
        Some(id)
    }

    /// The fewest commits that reach all that are not `unfit`.
    pub fn tips(&self, unfit: &HashSet<Oid>) -> Vec<Oid> {
        let fit = || self.0.iter().filter(|commit| !unfit.contains(&commit.id));
        let parents: HashSet<_> = fit().flat_map(|commit| &commit.parents).collect();
        fit().map(|commit| &commit.id).filter(|id| !parents.contains(id)).cloned().collect()
    }

    /// Makes each commit that has one of `files` in its history again without them, in `source`. Returns the fewest
    /// of the new commits that reach them all. A damaged commit is passed over.
    pub fn remake_without(&self, files: &HashSet<&NewFile>, source: &Repo, index: &Path) -> Result<Vec<Oid>> {
        let affected = self.with(|file| files.contains(file));
        let unwanted: HashSet<_> =
            files.iter().map(|file| (file.path.as_slice(), file.blob.clone())).collect();
        let git = || source.git().config("core.splitIndex", "false").env("GIT_INDEX_FILE", index);
        let (mut remade, mut tips) = (HashMap::new(), Vec::new());
        for NewCommit { id, parents, .. } in self.0.iter().filter(|commit| affected.contains(&commit.id)) {
            if sound(git().args(["read-tree", id.as_str()]).attempt()?)?.is_none() {
                continue;
            }
            let listing = source.listing(id)?;
            let is_unwanted = |entry: &Entry| unwanted.contains(&(entry.path, entry.oid()));
            let removals = joined(entries(&listing).filter(is_unwanted).map(|entry| entry.removal()));
            git().args(["update-index", "-z", "--index-info"]).input(removals).run()?;
            let Some(tree) = sound(git().args(["write-tree", "--missing-ok"]).attempt()?)? else { continue };
            let parents: Vec<_> = parents
                .iter()
                .filter_map(
                    |parent| if affected.contains(parent) { remade.get(parent) } else { Some(parent) },
                )
                .collect();
            tips.retain(|tip| !parents.contains(&tip));
            let message = format!("Keep {} without its private files", id.short());
            let new = source.commit(tree.oid(), parents, &message)?.commit;
            tips.push(new.clone());
            remade.insert(id, new);
        }
        Ok(tips)
    }
}

/// Copies what `tips` reach from `source`, which borrows from `repo`. Each object is hashed again and checked, and
/// so is all that it names. False if they are damaged or malformed.
pub fn bring_in(repo: &Repo, source: &Repo, tips: &[Oid], known: &[&Oid]) -> Result<bool> {
    let mut pack = tempfile::tempfile_in(repo.git_dir().join("objects"))?;
    let packer =
        source.git().args(["pack-objects", "--revs", "--local", "--window=0", "--stdout", "--quiet"]);
    if sound(packer.input(range(tips, known)).writing_to(pack.try_clone()?).attempt()?)?.is_none() {
        return Ok(false);
    }
    let mut count = [0; 4];
    pack.read_exact_at(&mut count, 8)?;
    pack.rewind()?;
    let store = match u32::from_be_bytes(count) {
        0 => return Ok(true),
        1..FEW_OBJECTS => ["unpack-objects", "-q"],
        _ => ["index-pack", "--stdin"],
    };
    let stored = repo.git().args(store).arg(format!("--strict={HARMLESS}")).holding(pack).attempt()?;
    Ok(sound(stored)?.is_some())
}

fn range<'a>(tips: impl IntoIterator<Item = &'a Oid>, known: &[&Oid]) -> String {
    let tips = tips.into_iter().map(|tip| format!("{tip}\n"));
    tips.chain(known.iter().map(|commit| format!("^{commit}\n"))).collect()
}

/// `None` if git objected to what it read. A failure of the machine is an error, since it says nothing of the objects.
fn sound(output: Output) -> Result<Option<Output>> {
    let of_machine =
        ["No space left", "quota exceeded", "Permission denied", "insufficient permission", "memory"];
    match output.code {
        Some(0) => Ok(Some(output)),
        Some(_) if !of_machine.iter().any(|words| output.stderr.contains(words)) => Ok(None),
        _ => Err(output.error()),
    }
}
