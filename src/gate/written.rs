//! The tests that are written in source files. A red check may never reach some, as behind a build that fails, and then
//! only the source shows that one was taken out.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use anyhow::Result;
use regex::Regex;

use super::comparison::{CheckRuns, Comparison};
use super::declared::{Declared, own_name};
use super::refusal::{HOW_TO_DECLARE, names};
use super::test_files::is_test;
use crate::git::{Oid, Repo};
use crate::handoff::Removal;
use crate::job::{TestId, TestSet};

/// Extensions, and a pattern whose groups are a test's marks and its name.
const LANGUAGES: [(&str, &str); 5] = [
    ("py", r"(?m)^((?:[ \t]*@.*\n)*)[ \t]*(?:async )?def (test\w*)"),
    ("rs", r"((?:#\[.*?\]\s*)*#\[(?:\w+::)*test\b.*?\]\s*(?:#\[.*?\]\s*)*)(?:pub |async )*fn (\w+)"),
    ("go", r"(?m)^()func (Test\w*)\(\w+ \*testing\.T\)"),
    ("js jsx mjs cjs ts tsx mts cts", r#"(?m)(?:^|[^.\w])()(?:it|test)\(\s*['"`]([^'"`$\\\n]+)['"`]\s*,"#),
    ("java kt", r"((?:@\w+(?:\(.*\))?\s+)*@Test\s+(?:@\w+(?:\(.*\))?\s+)*)(?:\w+ )*(?:void|fun) (\w+)"),
];
/// With one of these among its marks, a function does not run as a test.
const IDLE: [&str; 6] = ["skip", "xfail", "fixture", "ignore", "Ignore", "Disabled"];

static PATTERNS: LazyLock<[Regex; 5]> =
    LazyLock::new(|| LANGUAGES.map(|(_, pattern)| Regex::new(pattern).expect("the pattern is valid")));

fn extension(path: &str) -> &str {
    path.rsplit_once('.').map_or("", |(_, extension)| extension)
}

fn pattern(path: &str) -> Option<&'static Regex> {
    let at = LANGUAGES.iter().position(|(all, _)| all.split(' ').any(|it| it == extension(path)))?;
    // Rust keeps tests in any file.
    (is_test(path) || extension(path) == "rs").then(|| &PATTERNS[at])
}

/// Each with its file for a suite.
pub(super) fn written(path: &str, source: &str) -> Vec<TestId> {
    let found = pattern(path).into_iter().flat_map(|pattern| pattern.captures_iter(source));
    let live = found.filter(|test| !IDLE.iter().any(|mark| test[1].contains(mark)));
    live.map(|test| TestId { suite: path.into(), name: test[2].into() }).collect()
}

/// The tests that are written in one tree, and that the other has neither there nor moved elsewhere.
pub fn dropped_tests(repo: &Repo, [before, after]: [&Oid; 2]) -> Result<Vec<TestId>> {
    let (before, after) = (repo.blobs(before)?, repo.blobs(after)?);
    let [old, new] = [[&before, &after], [&after, &before]].map(|[own, other]| {
        let changed = own.iter().filter(|(path, blob)| {
            pattern(path).is_some() && other.get(*path).is_none_or(|other| other.id != blob.id)
        });
        let (paths, blobs): (Vec<_>, Vec<_>) = changed.unzip();
        let sources = paths.into_iter().zip(repo.contents(&blobs)?);
        anyhow::Ok(Vec::from_iter(
            sources.flat_map(|(path, it)| written(path, &String::from_utf8_lossy(&it))),
        ))
    });
    let (mut old, mut new) = (old?, new?);
    let keys: [fn(&TestId) -> String; 2] = [TestId::to_string, |test| test.name.clone()];
    for key in keys {
        let mut spare = BTreeMap::<_, Vec<_>>::new();
        new.into_iter().for_each(|test| spare.entry(key(&test)).or_default().push(test));
        old.retain(|test| spare.get_mut(&key(test)).and_then(Vec::pop).is_none());
        new = spare.into_values().flatten().collect();
    }
    Ok(old)
}

/// Makes the comparison red if a dropped test was neither declared nor seen in the tip's runs, which hold it otherwise.
pub fn hold_unreached(
    found: Comparison,
    runs: CheckRuns,
    dropped: &[TestId],
    removals: &[Removal],
) -> Comparison {
    let seen = || runs.tip.iter().flat_map(|run| &run.set.tests).map(|(id, _)| id);
    let declared = Declared::new(removals, dropped.iter());
    let is_seen = |test: &TestId| {
        seen().any(|id| {
            let is_elsewhere = extension(&id.suite) == extension(&test.suite) && id.suite != test.suite;
            let rest = own_name(id).strip_prefix(&test.name).filter(|_| !is_elsewhere);
            rest.is_some_and(|rest| rest.is_empty() || rest.starts_with(['[', '(']))
        })
    };
    let unheld = Vec::from_iter(dropped.iter().filter(|test| !is_seen(test) && !declared.may_cover(test)));
    let names_no_test = runs.tip.iter().chain(runs.candidate).all(|run| run.set == TestSet::default());
    if unheld.is_empty() || names_no_test {
        return found;
    }
    let fault =
        format!("these tests, which it never reached before, are removed or skipped: {}", names(unheld));
    let earlier =
        found.fault(true).map(|reason| reason.trim_end_matches(HOW_TO_DECLARE).trim_end_matches("; "));
    let reason = Vec::from_iter(earlier.into_iter().chain([fault.as_str(), HOW_TO_DECLARE])).join("; ");
    Comparison::Red { doubts_tip: false, reason }
}
