//! The person's branches and tags, as slots see them. They are listed again only when they have changed.

use std::collections::BTreeSet;
use std::fs;
use std::os::unix::fs::MetadataExt;

use anyhow::Result;
use serde::{Deserialize, Serialize};
use walkdir::WalkDir;

use super::files;
use super::git_dir::GitDir;
use super::slot::SlotOptions;
use crate::digest::Digest;
use crate::disk;
use crate::git::id::Oid;
use crate::git::repo::Repo;

const LENT: [&str; 3] = ["refs/heads", "refs/remotes", "refs/tags"];

/// The branches of runs, which move all the time.
const NOT_LENT: &str = "refs/heads/orch/";

/// How many parents one command line names.
const PARENTS_AT_ONCE: usize = 2000;

#[derive(Default, Serialize, Deserialize)]
pub struct BorrowedRefs {
    stamp: String,
    /// A `packed-refs` file.
    pub packed: String,
    /// Such as a remote's `HEAD`, each with its target.
    symbolic: Vec<(String, String)>,
    /// The commits that need no more holding.
    held: BTreeSet<Oid>,
}

impl BorrowedRefs {
    /// `start` is a commit that the run holds.
    pub fn of(repo: &Repo, options: &SlotOptions, start: &Oid) -> Result<BorrowedRefs> {
        let file = options.shared_dir(repo).join("refs.json");
        let _turn = files::lock(&file.with_extension("lock"))?;
        let (known, stamp) = (disk::read_json::<BorrowedRefs>(&file).unwrap_or_default(), stamp(repo));
        if known.stamp == stamp {
            return Ok(known);
        }
        let mut refs = BorrowedRefs { stamp, held: known.held, ..BorrowedRefs::default() };
        let format = "--format=%(objectname) %(refname) %(symref) %(objecttype)";
        let mut new = BTreeSet::new();
        for line in repo.git().args(["for-each-ref", format]).args(LENT).run()?.text().lines() {
            let [at, name, target, kind] = line.split(' ').collect::<Vec<_>>()[..] else { continue };
            if !target.is_empty() {
                refs.symbolic.push((name.into(), target.into()));
            } else if !name.starts_with(NOT_LENT) {
                refs.packed += &format!("{at} {name}\n");
                new.extend(Some(Oid::new(at)).filter(|at| kind == "commit" && !refs.held.contains(at)));
            }
        }
        new.remove(options.base.unwrap_or(start));
        hold(repo, &options.run_ref("borrowed"), &new, options.base.unwrap_or(start))?;
        refs.held.extend(new);
        disk::replace(&file, disk::json(&refs)?)?;
        Ok(refs)
    }

    pub fn lend(&self, git_dir: &GitDir) -> Result<()> {
        git_dir.write("packed-refs", &self.packed)?;
        self.symbolic.iter().try_for_each(|(name, target)| git_dir.write(name, format!("ref: {target}\n")))
    }
}

/// Makes these commits ancestors of the ref `name`, unless `base` has them. Otherwise a branch that the person deleted
/// and collected would break `git log --all`, `fetch` and `gc` in every slot.
fn hold(repo: &Repo, name: &str, commits: &BTreeSet<Oid>, base: &Oid) -> Result<()> {
    if commits.is_empty() {
        return Ok(());
    }
    let list = repo.git().args(["for-each-ref", "--format=%(objectname)", "--no-merged", base.as_str()]);
    let apart: BTreeSet<_> = list.args(LENT).run()?.text().lines().map(Oid::new).collect();
    for some in Vec::from_iter(commits.intersection(&apart)).chunks(PARENTS_AT_ONCE) {
        let earlier = repo.resolve(name)?.map(|rev| rev.commit);
        let parents: Vec<_> = earlier.iter().chain(some.iter().copied()).cloned().collect();
        repo.despite_gc(|| {
            let holder = repo.remark(&parents, "Hold the branches that a run's worktrees show")?;
            repo.set_ref(name, &holder)?;
            Ok(((), vec![(name.to_owned(), parents.clone())]))
        })?;
    }
    Ok(())
}

/// Changes whenever a lent ref does, since git moves a ref by replacing its file.
fn stamp(repo: &Repo) -> String {
    let of_runs = repo.git_dir().join(NOT_LENT);
    let loose = LENT.iter().flat_map(|top| {
        let walk = WalkDir::new(repo.git_dir().join(top)).into_iter();
        walk.filter_entry(|entry| entry.path() != of_runs).flatten().map(walkdir::DirEntry::into_path)
    });
    let lists = ["packed-refs", "reftable/tables.list"].map(|name| repo.git_dir().join(name));
    let versions = loose.chain(lists).flat_map(fs::metadata).filter(|found| found.is_file());
    let versions = versions.map(|it| format!("{} {} {}.{}", it.ino(), it.len(), it.ctime(), it.ctime_nsec()));
    versions.fold(Digest::default(), Digest::field).hex()
}
