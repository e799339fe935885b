//! Which files are tests, by the naming of the main ecosystems.

const DIRECTORIES: [&str; 11] = [
    "test",
    "tests",
    "spec",
    "e2e",
    "cypress",
    "testdata",
    "__tests__",
    "__snapshots__",
    "__mocks__",
    "integration_test",
    "integration-tests",
];
/// The ends of names in camel case, such as `UserTest.java` and `Api.Tests/`.
const CAMEL_ENDINGS: [&str; 3] = ["Test", "Tests", "Spec"];
/// The parts of a file's name, before its last extension, as in `a_test.go` and `a.spec.ts`.
const LAST_WORDS: [&str; 6] = ["test", "tests", "spec", "unittest", "cy", "conftest"];
const PROSE: [&str; 4] = ["md", "rst", "adoc", "txt"];

pub(super) fn is_test(path: &str) -> bool {
    let (directories, name) = path.rsplit_once('/').unwrap_or(("", path));
    let is_camel = |name: &str| CAMEL_ENDINGS.iter().any(|ending| name.ends_with(ending));
    if directories.split('/').any(|name| DIRECTORIES.contains(&name) || is_camel(name)) {
        return true;
    }
    let Some((stem, extension)) = name.rsplit_once('.') else { return false };
    let last_word = stem.rsplit(['.', '_', '-']).next().unwrap_or(stem);
    let is_named = LAST_WORDS.contains(&last_word) || stem.starts_with("test_") || stem.starts_with("test-");
    !PROSE.contains(&extension)
        && (is_named || is_camel(stem) || matches!(extension, "snap" | "feature" | "bats"))
}
