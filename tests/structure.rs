//! The source keeps the order of imports and the purity that `docs/architecture.md` states.

use std::fs;
use std::path::{Path, PathBuf};

use regex::Regex;
use walkdir::WalkDir;

/// Each of these reaches a file, a process, the environment or a clock.
const IMPURE: &str = r"\b(fs|io|env|process|thread|net|tokio|rustix|disk|Repo|Worktree|Guard|local_time)\b|::now\b|\.(adapter|elapsed|exists|canonicalize|metadata)\(|print(ln)?!";

fn source(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

/// The rows of the table of modules, from the top: each one's name, and whether it is called pure.
fn modules() -> Vec<(String, bool)> {
    let page = fs::read_to_string(source("docs/architecture.md")).unwrap();
    let rows = page.lines().skip_while(|line| !line.starts_with("| Module |")).skip(2);
    let module = |row: &str| Some((row.split('`').nth(1)?.to_owned(), row.ends_with("Pure |")));
    rows.map_while(module).collect()
}

/// The module's files, without their comments and tests.
fn code(module: &str) -> Vec<(PathBuf, String)> {
    let src = source("src");
    let roots = [src.join(module), src.join(format!("{module}.rs"))];
    let files = roots.into_iter().flat_map(WalkDir::new).flatten().map(|entry| entry.into_path());
    let is_code = |path: &PathBuf| {
        let is_test = path.strip_prefix(&src).unwrap().to_string_lossy().contains("tests");
        path.extension().is_some_and(|end| end == "rs") && !is_test
    };
    let unread = Regex::new(r"(?m)^\s*//.*|#\[cfg\(test\)\]\nmod tests \{(?s:.*)").unwrap();
    let read = |path: PathBuf| {
        let text = unread.replace_all(&fs::read_to_string(&path).unwrap(), "").into_owned();
        (path, text)
    };
    files.filter(is_code).map(read).collect()
}

#[test]
fn the_table_has_every_module() {
    let mut listed: Vec<_> = modules().into_iter().map(|(name, _)| format!("pub mod {name};")).collect();
    listed.sort();
    let lib = fs::read_to_string(source("src/lib.rs")).unwrap();
    assert_eq!(listed, lib.lines().filter(|line| line.contains("mod ")).collect::<Vec<_>>());
}

#[test]
fn a_module_imports_only_from_those_above_it() {
    let (modules, import) = (modules(), Regex::new(r"crate::(\w+|\{[^;]*)").unwrap());
    for (row, (module, _)) in modules.iter().enumerate() {
        for (path, text) in code(module) {
            let paths = import.find_iter(&text).map(|found| found.as_str());
            for word in paths.flat_map(|path| path.split(|c: char| !c.is_alphanumeric() && c != '_')) {
                let is_below = modules[row + 1..].iter().any(|(name, _)| name == word);
                assert!(!is_below, "{} imports `{word}`, which is below `{module}`", path.display());
            }
        }
    }
}

#[test]
fn the_pure_modules_touch_nothing_outside_their_arguments() {
    let pure: Vec<_> = modules().into_iter().filter(|(_, is_pure)| *is_pure).map(|(name, _)| name).collect();
    assert_eq!(pure, ["plan", "handoff", "job", "run"]);
    let impure = Regex::new(IMPURE).unwrap();
    // A message or a grant's field may use one of the words.
    let innocent = Regex::new(r#""(?:[^"\\]|\\(?s:.))*"|pub env:|'"'"#).unwrap();
    for (path, text) in pure.iter().flat_map(|module| code(module)) {
        let text = innocent.replace_all(&text, "");
        assert_eq!(impure.find(&text).map(|found| found.as_str()), None, "in {}", path.display());
    }
}
