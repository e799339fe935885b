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
}

fn words(text: &str) -> Vec<&str> {
    let words =
        text.split("::").flat_map(|part| part.split(|c: char| c.is_whitespace() || "/.>›".contains(c)));
    // JUnit XML and Rust both name a module without its file's extension.
    words.filter(|word| !["", "py", "rs"].contains(word)).collect()
}

impl<'a> Declared<'a> {
    pub(super) fn new(removals: &'a [Removal]) -> Self {
        let mut ids = Vec::new();
        for id in removals.iter().flat_map(Removal::ids) {
            let (stem, is_open) = (id.trim_end_matches('*'), id.ends_with('*'));
            // A Rust test is known by its crate or module, which has the name of its file.
            let in_rust_file = stem.find(".rs").map(|end| &stem[end - base_name(&stem[..end]).len()..]);
            ids.extend(
                [stem].into_iter().chain(in_rust_file).map(|stem| DeclaredId { words: words(stem), is_open }),
            );
            ids.extend(is_open.then(|| DeclaredId { words: words(id), is_open: false }));
        }
        ids.retain(|id| !id.words.is_empty());
        Self(ids)
    }

    pub(super) fn covers(&self, test: &TestId) -> bool {
        // A test's id also stands for its parameters and, in Go, its subtests.
        let parents = test.name.match_indices(['[', '/']).map(|(at, _)| &test.name[..at]);
        let suite = words(&test.suite);
        parents.chain([test.name.as_str()]).any(|name| {
            let all = [&suite[..], &words(name)].concat();
            let last_part = all.len() - words(name.rsplit("::").next().unwrap_or(name)).len();
            // Any of the suite may be left out, or all but the test's own name.
            (0..=suite.len())
                .chain([last_part])
                .any(|start| self.0.iter().any(|id| id.matches(&all[start..])))
        })
    }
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
