//! New files that must not enter the result's history: huge ones, and links that lead out of the repository.

use std::collections::{HashMap, HashSet};
use std::fs;
use std::path::{Component, Path};

use anyhow::Result;

use super::import::NewFile;
use super::slot::Worktree;
use crate::git::command::path;
use crate::git::listing::entries;
use crate::text;

/// Forges warn of a larger file, and soon refuse it. It could not be taken out again without rewriting history.
pub const LARGEST_FILE: u64 = 50 << 20;

/// Git's compression cannot bring the largest file down to this.
const SURELY_SMALL: u64 = LARGEST_FILE / 1200;

impl Worktree {
    /// Those of these files that are unfit, each with the reason. What the prepared files hold already may move, and a
    /// file of theirs may grow.
    pub(super) fn unfit<'a>(
        &self,
        files: impl IntoIterator<Item = &'a NewFile>,
        prepared: &[u8],
    ) -> Result<HashMap<NewFile, String>> {
        let is_small = |file: &NewFile| {
            let (dir, name) = file.blob.as_str().split_at(2);
            fs::metadata(self.git_dir.0.join("objects").join(dir).join(name))
                .is_ok_and(|it| it.len() < SURELY_SMALL)
        };
        let mut suspects: Vec<_> = files.into_iter().filter(|file| file.is_link || !is_small(file)).collect();
        if !suspects.is_empty() {
            let (paths, blobs): (HashSet<_>, HashSet<_>) =
                entries(prepared).map(|it| (it.path, it.oid())).unzip();
            suspects.retain(|file| {
                !blobs.contains(&file.blob) && (file.is_link || !paths.contains(&file.path[..]))
            });
        }
        if suspects.is_empty() {
            return Ok(HashMap::new());
        }
        let source = self.git_dir.objects_over(&self.repo);
        let ids: String = suspects.iter().map(|file| format!("{}\n", file.blob)).collect();
        let sizes =
            source.git().args(["cat-file", "--batch-check=%(objectsize)"]).input(ids).attempt()?.text();
        let mut unfit = HashMap::new();
        for (file, size) in suspects.into_iter().zip(sizes.lines().map(|size| size.parse().unwrap_or(0))) {
            let name = text::one_line(&String::from_utf8_lossy(&file.path), 300);
            if size > LARGEST_FILE {
                let (size, limit) = (size.div_ceil(1 << 20), LARGEST_FILE >> 20);
                let why =
                    format!("`{name}` has {size} MB, and a new file over {limit} MB must be in Git LFS");
                unfit.insert(file.clone(), why);
            } else if file.is_link
                && source.blob(&file.blob).is_ok_and(|to| self.leads_out(path(&file.path), path(&to)))
            {
                unfit.insert(file.clone(), format!("`{name}` is a link that leads out of the repository"));
            }
        }
        Ok(unfit)
    }

    /// An absolute target leads out wherever else the repository is cloned.
    fn leads_out(&self, link: &Path, target: &Path) -> bool {
        let mut place = link.parent().unwrap_or(link).to_owned();
        for part in target.components() {
            match part {
                Component::Normal(name) => place.push(name),
                Component::CurDir => {}
                // Above another link is not where its name says.
                Component::ParentDir if !self.path.join(&place).is_symlink() && place.pop() => {}
                _ => return true,
            }
        }
        false
    }
}
