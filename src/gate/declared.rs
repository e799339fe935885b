//! Which tests a handoff's removals name. No I/O.
//!
//! An id is compared word by word, since a runner's own output parts the same words in its own way: `calc > adds`,
//! `calc › adds`, `calc adds`.

use super::shell::base_name;
use crate::handoff::Removal;
use crate::job::TestId;

pub(super) struct Declared<'a>(Vec<DeclaredId<'a>>);

struct DeclaredId<'a> {
    words: Vec<&'a str>,
    /// It ends in `*`.
    is_open: bool,
    /// It names some test in full, so it is not short for another.
    is_full: bool,
}

pub(super) fn words(text: &str) -> Vec<&str> {
    let words =
        text.split("::").flat_map(|part| part.split(|c: char| c.is_whitespace() || "/.>›".contains(c)));
    // JUnit XML and Rust both name a module without its file's extension.
    words.filter(|word| !["", "py", "rs"].contains(word)).collect()
}

/// The test's name without its module, its class or, for a doctest, its file.
pub(super) fn own_name(test: &TestId) -> &str {
    let stem = &test.name[..test.name.find('[').unwrap_or(test.name.len())];
    let starts = ["::", ".rs - "].into_iter().filter_map(|mark| Some(stem.rfind(mark)? + mark.len()));
    &test.name[starts.max().unwrap_or(0)..]
}

impl<'a> Declared<'a> {
    /// `tests` are those that there were to remove.
    pub(super) fn new<'t>(removals: &'a [Removal], tests: impl Iterator<Item = &'t TestId>) -> Self {
        let mut ids = Vec::new();
        for id in removals.iter().flat_map(Removal::ids) {
            let (stem, is_open) = (id.trim_end_matches('*'), id.ends_with('*'));
            // A Rust test is known by its crate or module, which has the name of its file.
            let in_rust_file = stem.find(".rs").map(|end| &stem[end - base_name(&stem[..end]).len()..]);
            ids.extend([stem].into_iter().chain(in_rust_file).map(|stem| DeclaredId {
                words: words(stem),
                is_open,
                is_full: false,
            }));
            ids.extend(is_open.then(|| DeclaredId { words: words(id), is_open: false, is_full: false }));
        }
        ids.retain(|id| !id.words.is_empty());
        if !ids.is_empty() {
            for (all, _) in tests.flat_map(spellings) {
                ids.iter_mut().for_each(|id| id.is_full |= id.matches(&all));
            }
        }
        Self(ids)
    }

    /// For a test that is known only by its file and its own name, while a declaration may use the runner's id.
    pub(super) fn may_cover(&self, test: &TestId) -> bool {
        let (file, name) = (words(&test.suite), words(&test.name));
        self.covers(test)
            || self.0.iter().filter(|id| !id.is_full).any(|id| match id.is_open {
                true => id
                    .words
                    .iter()
                    .any(|word| !word.starts_with("test") && *word != "src" && file.contains(word)),
                false => id.words.ends_with(&name),
            })
    }

    pub(super) fn covers(&self, test: &TestId) -> bool {
        let suite = words(&test.suite).len();
        spellings(test).any(|(all, last_part)| {
            // Any of the suite may be left out, or all but the test's own name.
            (0..=suite)
                .chain([last_part])
                .any(|start| self.0.iter().any(|id| (start == 0 || !id.is_full) && id.matches(&all[start..])))
        })
    }
}

/// The words of each full id that stands for the test, and where the last part of its name starts in them.
fn spellings(test: &TestId) -> impl Iterator<Item = (Vec<&str>, usize)> {
    // A test's id also stands for its parameters and, in Go, its subtests.
    let parents = test.name.match_indices(['[', '/']).map(|(at, _)| &test.name[..at]);
    parents.chain([test.name.as_str()]).map(|name| {
        let all = [words(&test.suite), words(name)].concat();
        let last_part = all.len() - words(name.rsplit("::").next().unwrap_or(name)).len();
        (all, last_part)
    })
}

impl DeclaredId<'_> {
    fn matches(&self, words: &[&str]) -> bool {
        // Cargo spells the crate of `my-api.rs` as `my_api`.
        let plain = |byte| if byte == b'-' { b'_' } else { byte };
        let is_same = |(a, b): (&&str, &&str)| a.bytes().map(plain).eq(b.bytes().map(plain));
        let fits =
            if self.is_open { words.len() >= self.words.len() } else { words.len() == self.words.len() };
        fits && self.words.iter().zip(words).all(is_same)
    }
}
