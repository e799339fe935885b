//! The source keeps the order of imports and the purity that `docs/architecture.md` states.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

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
    assert_eq!(pure, ["ecosystem", "plan", "handoff", "job", "run"]);
    let impure = Regex::new(IMPURE).unwrap();
    // A message or a grant's field may use one of the words.
    let innocent = Regex::new(r#""(?:[^"\\]|\\(?s:.))*"|pub env:|'"'"#).unwrap();
    for (path, text) in pure.iter().flat_map(|module| code(module)) {
        let text = innocent.replace_all(&text, "");
        assert_eq!(impure.find(&text).map(|found| found.as_str()), None, "in {}", path.display());
    }
}

/// The files that this one imports from, by `super::` or by its own module's path. A name that a `mod.rs` only
/// passes on counts for the file that it comes from.
fn imports(path: &Path, files: &BTreeMap<PathBuf, String>) -> BTreeSet<PathBuf> {
    let file = |module: &Path| {
        [module.with_extension("rs"), module.join("mod.rs")].into_iter().find(|it| files.contains_key(it))
    };
    let own = if path.ends_with("mod.rs") { path.parent().unwrap().into() } else { path.with_extension("") };
    let mut found = BTreeSet::new();
    for words in paths(&files[path]) {
        let (mut module, mut words) = (own.clone(), words.iter().peekable());
        while let Some(word) = words.next_if(|word| is_step(&module, word, &file)) {
            match word.as_str() {
                "crate" => module = source("src"),
                "super" => _ = module.pop(),
                child => module.push(child),
            }
        }
        let (Some(target), Some(name)) = (file(&module), words.next()) else { continue };
        let imported = if target.ends_with("mod.rs") { paths(&files[&target]) } else { Vec::new() };
        let passed_on = imported.into_iter().find(|it| it.last() == Some(name));
        found.extend(passed_on.map_or(Some(target), |it| file(&module.join(&it[0]))));
    }
    found.remove(path);
    found
}

fn is_step(module: &Path, word: &str, file: &impl Fn(&Path) -> Option<PathBuf>) -> bool {
    matches!(word, "crate" | "super") || file(&module.join(word)).is_some()
}

/// Every path in the text, as its words. `a::{b, c::d}` gives two.
fn paths(text: &str) -> Vec<Vec<String>> {
    static PATH: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"((?:\w+::)+)(?:\{([^;]*)\};|(\w+))").unwrap());
    let mut all = Vec::new();
    for found in PATH.captures_iter(text) {
        let ends = found.get(2).or(found.get(3)).unwrap().as_str().split(',');
        let words =
            |end: &str| format!("{}{}", &found[1], end.trim()).split("::").map(String::from).collect();
        all.extend(ends.map(words));
    }
    all
}

fn all_code() -> BTreeMap<PathBuf, String> {
    modules().iter().flat_map(|(module, _)| code(module)).collect()
}

#[test]
fn no_files_import_each_other_in_a_circle() {
    let files = all_code();
    let mut left = BTreeMap::from_iter(files.keys().map(|path| (path.clone(), imports(path, &files))));
    assert!(left[&source("src/run/step/mod.rs")].contains(&source("src/run/state.rs")));
    // A file that imports nothing that is left, or that nothing left imports, is in no circle.
    while let Some(free) = left
        .iter()
        .find(|(path, to)| {
            to.iter().all(|it| !left.contains_key(it)) || !left.values().any(|to| to.contains(*path))
        })
        .map(|(path, _)| path.clone())
    {
        left.remove(&free);
    }
    let short = |path: &PathBuf| path.strip_prefix(source("src")).unwrap().display().to_string();
    let edges = left.iter().map(|(path, to)| {
        let to = Vec::from_iter(to.iter().filter(|it| left.contains_key(*it)).map(short));
        format!("{} imports {}\n", short(path), to.join(", "))
    });
    assert!(left.is_empty(), "\n{}", String::from_iter(edges));
}

#[test]
fn no_type_name_has_two_meanings() {
    let definition = Regex::new(r"(?m)^\s*(?:pub\S* )?(?:struct|enum|trait) (\w+)").unwrap();
    let mut homes = BTreeMap::<String, Vec<PathBuf>>::new();
    for (path, text) in all_code() {
        for found in definition.captures_iter(&text) {
            homes.entry(found[1].into()).or_default().push(path.strip_prefix(source("src")).unwrap().into());
        }
    }
    // Each verb has its `Args`, which is one meaning.
    homes.retain(|name, paths| paths.len() > 1 && name != "Args");
    assert!(homes.is_empty(), "{}", String::from_iter(homes.iter().map(|it| format!("\n{it:?}"))));
}

#[test]
fn nothing_is_hashed_in_a_way_that_may_change_with_the_compiler() {
    all_code().iter().for_each(|(path, text)| assert!(!text.contains("DefaultHasher"), "{}", path.display()));
}
