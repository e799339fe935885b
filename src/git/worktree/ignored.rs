//! Ignored files that a session wrote and its change refers to. They would be missing from every other checkout.

use std::collections::{HashSet, VecDeque};
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use anyhow::Result;

use super::caches::Caches;
use super::racy::changed;
use super::record::GIVEN;
use super::slot::Worktree;
use crate::git::id::Oid;
use crate::git::listing::Layout;

/// A session that wrote more has run a build, and this many of its files will do.
const MOST_FILES: usize = 20_000;

/// Words with which languages name a module, and leave out its file's extension.
const IMPORTS: [&str; 9] =
    ["import", "from", "require", "require_relative", "include", "mod", "use", "using", "load"];

/// The files that stand for their directory in an import.
const ENTRY_POINTS: [&str; 4] = ["index", "__init__", "mod", "init"];

impl Worktree {
    /// Tells whether a path is a file that was written after the checkout and the set-up.
    pub(super) fn written_by_session(&self) -> impl Fn(&Path) -> bool {
        let began = self.moved_in().max(fs::metadata(self.record.file(GIVEN)).ok().as_ref().map(changed));
        move |name| {
            fs::symlink_metadata(self.path.join(name))
                .is_ok_and(|found| (found.is_file() || found.is_symlink()) && Some(changed(&found)) >= began)
        }
    }

    /// The files that the session wrote at paths that were not prepared, generated ones aside. This starts no process.
    pub(super) fn new_files(&self, prepared: &Layout, caches: &Caches) -> Vec<String> {
        let (is_written, mut found) = (self.written_by_session(), Vec::new());
        // Breadth first, so that a deep build directory is what the limit cuts.
        let mut pending = VecDeque::from([PathBuf::new()]);
        while let Some(dir) = pending.pop_front() {
            for entry in fs::read_dir(self.path.join(&dir)).into_iter().flatten().flatten() {
                let path = dir.join(entry.file_name());
                let name = path.as_os_str().as_bytes();
                let is_dir = entry.file_type().is_ok_and(|kind| kind.is_dir());
                if is_dir && prepared.dirs.contains(name) {
                    pending.push_back(path);
                    continue;
                }
                let is_prepared = prepared.files.contains(name) || prepared.submodules.contains(name);
                if is_prepared
                    || found.len() >= MOST_FILES
                    || path.ends_with(".git")
                    || caches.is_generated(&path)
                {
                    continue;
                }
                if is_dir {
                    pending.push_back(path);
                } else if is_written(&path) {
                    found.extend(path.to_str().map(String::from));
                }
            }
        }
        found
    }

    /// Those of these paths that `work` lacks, and that a line refers to which it has added since `from`.
    pub(super) fn missed(&self, mut paths: Vec<String>, from: &Oid, work: &Oid) -> Result<Vec<String>> {
        if paths.is_empty() {
            return Ok(paths);
        }
        let diff =
            self.repo.git().args(["diff-tree", "-p", "-U0", "--no-renames", from.as_str(), work.as_str()]);
        // To ignore a file is not to need it.
        let diff = diff.args(["--", ":(exclude,glob)**/.*ignore"]).run()?.text();
        let added =
            diff.lines().filter(|line| !line.starts_with("+++ ")).filter_map(|line| line.strip_prefix('+'));
        let lines: Vec<_> = added.map(|text| AddedLine { text, words: words(text).collect() }).collect();
        let all_words: HashSet<_> = lines.iter().flat_map(|line| &line.words).collect();
        let listing = self.repo.listing(work)?;
        let layout = Layout::of(&listing);
        paths.sort();
        paths.dedup();
        paths.retain(|path| {
            let file = IgnoredFile::at(path, &layout);
            let might_be = words(file.stem).chain(words(file.parent)).any(|word| all_words.contains(&word));
            might_be
                && !layout.files.contains(path.as_bytes())
                && (lines.iter().any(|line| file.is_named_by(line)) || file.is_matched_by(&lines))
        });
        Ok(paths)
    }
}

struct AddedLine<'a> {
    text: &'a str,
    words: HashSet<&'a str>,
}

impl AddedLine<'_> {
    fn has(&self, name: &str) -> bool {
        words(name).all(|word| self.words.contains(word)) && self.text.contains(name)
    }
}

fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c: char| !c.is_alphanumeric() && !matches!(c, '_' | '-')).filter(|word| !word.is_empty())
}

struct IgnoredFile<'a> {
    name: &'a str,
    stem: &'a str,
    /// The name of its directory.
    parent: &'a str,
    /// The same, if all of that directory is ignored. A reference to the file then has that name too.
    dir: &'a str,
    is_among_tests: bool,
}

impl<'a> IgnoredFile<'a> {
    fn at(path: &'a str, tracked: &Layout) -> IgnoredFile<'a> {
        let (above, name) = path.rsplit_once('/').unwrap_or(("", path));
        let parent = above.rsplit('/').next().unwrap_or(above);
        let dir = if tracked.dirs.contains(above.as_bytes()) { "" } else { parent };
        let stem =
            name.rsplit_once('.').map(|(stem, _)| stem).filter(|stem| !stem.is_empty()).unwrap_or(name);
        let is_among_tests = above.split('/').any(|dir| dir.contains("test") || dir.contains("fixture"));
        IgnoredFile { name, stem, parent, dir, is_among_tests }
    }

    /// By a pattern such as `cases/*` or `*.log`. Tests often name the directory on another line.
    fn is_matched_by(&self, lines: &[AddedLine]) -> bool {
        let (kind, all) = (format!("*{}", &self.name[self.stem.len()..]), format!("{}/*", self.parent));
        let has_kind = |line: &AddedLine| kind != "*" && line.has(&kind);
        let has_all = |line: &AddedLine| {
            line.text
                .split(&all)
                .skip(1)
                .any(|rest| rest.is_empty() || rest.starts_with(['"', '\'', '`', ' ', ';']))
        };
        let is_elsewhere = self.is_among_tests && lines.iter().any(has_kind);
        let mut naming = lines.iter().filter(|line| !self.parent.is_empty() && line.has(self.parent));
        naming.any(|line| is_elsewhere || has_kind(line) || has_all(line))
    }

    fn is_named_by(&self, line: &AddedLine) -> bool {
        let has = |name: &str| line.has(name);
        let is_import = IMPORTS.iter().any(|word| line.words.contains(word));
        let by_dir = || {
            (is_import && ENTRY_POINTS.contains(&self.stem))
                || (has(self.stem) && line.text.contains(&format!("{}/{}", self.dir, self.stem)))
                || (self.name.ends_with(".go") && line.text.contains(&format!("/{}\"", self.dir)))
        };
        has(self.dir)
            && (has(self.name) || (is_import && has(self.stem)) || (!self.dir.is_empty() && by_dir()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn names(path: &str, text: &str) -> bool {
        let tracked = Layout { dirs: HashSet::from([&b"src"[..]]), ..Layout::default() };
        IgnoredFile::at(path, &tracked).is_named_by(&AddedLine { text, words: words(text).collect() })
    }

    #[test]
    fn a_file_is_referred_to_as_its_language_would() {
        for (path, line) in [
            ("src/lib/api.js", "import { api } from './lib/api.js'"),
            ("src/lib/api.ts", "} from '@/lib/api';"),
            ("src/lib/index.ts", "const lib = require('./lib')"),
            ("pkg/build/steps.py", "from pkg.build import steps"),
            ("src/local.rs", "mod local;"),
            ("data/seed.csv", "open(os.path.join('data', 'seed.csv'))"),
            ("cmd/build/plan.go", "\t\"example.com/app/cmd/build\""),
            ("src/logo.png", "![](logo.png)"),
        ] {
            assert!(names(path, line), "{path}");
        }
        for (path, line) in [
            ("dist/index.js", "import x from './index.js'"),
            ("dist/api.js", "import { api } from './api'"),
            ("debug.log", "log.debug('started')"),
            ("out.txt", "write(layout.txt)"),
            ("build/index.html", "run the build first"),
        ] {
            assert!(!names(path, line), "{path}");
        }
    }
}
