//! Files of instructions, gathered into one text for a CLI that would load them only together with settings.

use std::path::{Path, PathBuf};

use walkdir::WalkDir;

use crate::disk;

const FILE_LIMIT: u64 = 256 << 10;
/// How much of the instructions for parts of a repository is given whole. The model is told to read the rest.
const PARTS_LIMIT: usize = 24 << 10;
const MOST_NAMED: usize = 200;

/// Where files come from. The keeper reads them unconfined, so a repository's may not lead out of it.
#[derive(Clone, Copy)]
pub enum Origin<'a> {
    Person,
    Repository(&'a Path),
}

impl Origin<'_> {
    /// The real path of a regular file that may be read.
    pub fn admit(self, file: &Path) -> Option<PathBuf> {
        let real = file.canonicalize().ok().filter(|real| real.is_file())?;
        match self {
            Origin::Person => Some(real),
            Origin::Repository(root) => real.starts_with(root.canonicalize().ok()?).then_some(real),
        }
    }

    pub fn read(self, file: &Path) -> Option<String> {
        disk::read_text_file(&self.admit(file)?, FILE_LIMIT).ok()
    }

    /// The files at or below a directory that have this extension.
    pub fn files(self, dir: &Path, extension: &str) -> Vec<PathBuf> {
        let walk = WalkDir::new(dir).follow_links(matches!(self, Origin::Person)).max_depth(4);
        let paths = walk.sort_by_file_name().into_iter().flatten().map(walkdir::DirEntry::into_path);
        paths
            .filter(|path| path.extension().is_some_and(|it| it == extension) && self.admit(path).is_some())
            .collect()
    }
}

#[derive(Default)]
pub struct Instructions {
    pub text: String,
    seen: Vec<PathBuf>,
}

impl Instructions {
    /// Adds a file if it is there, and then those that it imports as `@path`.
    pub fn add(&mut self, origin: Origin, file: &Path) {
        let Some(real) = origin.admit(file).filter(|real| !self.seen.contains(real)) else { return };
        self.seen.push(real.clone());
        let text = origin.read(file).unwrap_or_else(|| "Read this file before you start.".into());
        self.text += &format!("\n\nContents of {}:\n\n{}", file.display(), text.trim());
        // What stands between backticks is code.
        let words = text.split('`').step_by(2).flat_map(str::split_whitespace);
        for import in words.filter_map(|word| word.strip_prefix('@')) {
            let import = import.trim_end_matches(['.', ',', ';', ':', ')']);
            let in_home = import.strip_prefix("~/").and_then(|rest| Some(std::env::home_dir()?.join(rest)));
            self.add(origin, &in_home.unwrap_or_else(|| real.with_file_name(import)));
        }
    }

    /// Adds files that each hold for a part of the repository, the outermost first.
    pub fn add_parts(&mut self, worktree: &Path, mut files: Vec<PathBuf>) {
        let origin = Origin::Repository(worktree);
        files.retain(|file| origin.admit(file).is_some());
        files.sort_by_key(|file| file.components().count());
        if !files.is_empty() {
            self.text +=
                "\n\nEach file below holds only for its own directory, or for the `paths` that it names.";
        }
        let (limit, mut unread) = (self.text.len() + PARTS_LIMIT, Vec::new());
        for file in &files {
            let before = (self.text.len(), self.seen.len());
            self.add(origin, file);
            if self.text.len() > limit {
                self.text.truncate(before.0);
                self.seen.truncate(before.1);
                unread.push(file.strip_prefix(worktree).unwrap_or(file).display().to_string());
            }
        }
        if !unread.is_empty() {
            let names = crate::text::list(&unread, MOST_NAMED);
            self.text += &format!("\n\nRead each of these before you work on what it covers: {names}.");
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn imports_are_followed_once_and_never_out_of_the_repository() {
        let dir = tempfile::tempdir().unwrap();
        let (repo, put) =
            (dir.path().join("repo"), |path, text| disk::replace(&dir.path().join(path), text).unwrap());
        put("secret", "classified");
        put("repo/top.md", "See @docs/a.md, @../secret and @link, but not `@code.md`.");
        put("repo/docs/a.md", "\u{feff}imported @../top.md\r\n");
        put("repo/code.md", "unwanted");
        std::os::unix::fs::symlink("../secret", repo.join("link")).unwrap();
        let mut all = Instructions::default();
        all.add(Origin::Repository(&repo), &repo.join("top.md"));
        let counts = ["See", "imported", "classified", "unwanted"].map(|word| all.text.matches(word).count());
        assert_eq!(counts, [1, 1, 0, 0]);
    }

    #[test]
    fn parts_that_do_not_fit_are_named() {
        let dir = tempfile::tempdir().unwrap();
        let files = [("a/b/AGENTS.md", "deep ".repeat(3000)), ("a/AGENTS.md", "outer ".repeat(3000))];
        files.iter().for_each(|(path, text)| disk::replace(&dir.path().join(path), text).unwrap());
        let mut all = Instructions::default();
        all.add_parts(dir.path(), files.iter().map(|(path, _)| dir.path().join(path)).collect());
        assert!(all.text.contains("outer") && !all.text.contains("deep"));
        assert!(all.text.ends_with("covers: a/b/AGENTS.md."));
    }
}
