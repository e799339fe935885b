//! What commits change, for people to read.

use std::collections::BTreeMap;
use std::io::{BufRead, BufReader, Seek};

use anyhow::Result;

use super::id::Oid;
use super::repo::Repo;

/// One commit's change from its first parent.
#[derive(Debug, Default)]
pub struct Patch {
    /// The task that its trailer names.
    pub task: Option<String>,
    pub files: Vec<FileStat>,
    pub diff: String,
    pub is_cut: bool,
}

#[derive(Debug)]
pub struct FileStat {
    pub path: String,
    /// Those added and those removed. `None` for a binary file, or a very large one.
    pub lines: Option<(u64, u64)>,
}

impl Repo {
    /// Each commit's patch, with at most `room` bytes of its diff.
    pub fn patches(&self, commits: &[&Oid], room: usize) -> Result<BTreeMap<Oid, Patch>> {
        let (mut patches, mut output) = (Vec::<(Oid, Patch)>::new(), tempfile::tempfile()?);
        let git = self.git().config("core.quotePath", "false").config("core.bigFileThreshold", "1m");
        git.args([
            "diff-tree",
            "--stdin",
            "--always",
            "--diff-merges=first-parent",
            "--no-renames",
            "--numstat",
            "-p",
        ])
        .arg("--format=%x00%H %(trailers:key=Orchestrate-Task,valueonly,separator=%x20)")
        .input(String::from_iter(commits.iter().map(|commit| format!("{commit}\n"))))
        .writing_to(output.try_clone()?)
        .run()?;
        output.rewind()?;
        for line in BufReader::new(output).split(b'\n') {
            let line = String::from_utf8_lossy(&line?).into_owned();
            if let Some((commit, task)) = line.strip_prefix('\0').and_then(|header| header.split_once(' ')) {
                let task = (!task.is_empty()).then(|| task.to_owned());
                patches.push((Oid::new(commit), Patch { task, ..Patch::default() }));
            } else if let Some((_, patch)) = patches.last_mut() {
                patch.take(&line, room);
            }
        }
        Ok(patches.into_iter().collect())
    }
}

impl Patch {
    fn take(&mut self, line: &str, room: usize) {
        if self.is_cut || !self.diff.is_empty() || line.starts_with("diff ") {
            self.is_cut |= self.diff.len() + line.len() >= room;
            self.diff.extend([line, "\n"].into_iter().filter(|_| !self.is_cut));
        } else if let [added, removed, path] = line.splitn(3, '\t').collect::<Vec<_>>()[..] {
            let lines = added.parse().ok().zip(removed.parse().ok());
            self.files.push(FileStat { path: path.to_owned(), lines });
        }
    }
}
