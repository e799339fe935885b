//! Lanes against git itself, and overlaps against brute force.

use std::process::Command;

use serde_json::json;

use super::spec;
use crate::plan::{Lane, TaskSpec, names_exactly, overlap, serialised};

/// A task whose lane is these patterns. Those after a `!` are forbidden.
fn laned(patterns: &str) -> TaskSpec {
    let (allowed, forbidden) = patterns.split_once('!').unwrap_or((patterns, ""));
    spec("task", json!({"pathsAllowed": words(allowed), "pathsForbidden": words(forbidden)}))
}

fn words(text: &str) -> Vec<String> {
    text.split_whitespace().map(str::to_owned).collect()
}

#[test]
fn what_a_lane_holds() {
    for (patterns, holds, refuses) in [
        ("", "a b/c", ""),
        (". ! secret", "a b/secret", "secret secret/key"),
        ("./src/ docs//a.md", "src/a/b docs/a.md NEWS.md", "srcs/a a/src/b"),
        ("src/*", "src/a src/.b", "src/a/b"),
        ("crates/*/", "crates/a/b/c", "crates/a"),
        ("src/**/*.{ts,tsx} {a,b/{c,d}}", "src/é.ts src/a/b.tsx a/x b/d", "src/a.js b/e"),
        ("app/[id]/** {{name}}", "app/[id]/page.tsx {{name}}/a", "app/id/page.tsx"),
        ("src ! NEWS.md", "src/a", "NEWS.md"),
        ("Cargo.toml web/package.json", "Cargo.lock web/yarn.lock yarn.lock", "sub/Cargo.lock uv.lock"),
        ("crates/a/**", "Cargo.lock crates/Cargo.lock", "crates/b/Cargo.lock"),
        ("Cargo.toml ! *.lock", "Cargo.toml", "Cargo.lock"),
        ("src/*.rs", "", "Cargo.lock"),
        ("a/A.csproj b/build.gradle.kts", "a/packages.lock.json b/gradle.lockfile", "b/packages.lock.json"),
    ] {
        let lane = Lane::new(&laned(patterns), &words("NEWS.md"));
        words(holds).iter().for_each(|path| assert!(!lane.refuses(path), "{patterns} holds {path}"));
        words(refuses).iter().for_each(|path| assert!(lane.refuses(path), "{patterns} refuses {path}"));
    }
}

#[test]
fn a_workspaces_lockfile_changes_only_with_a_manifest_in_the_lane() {
    let lane = Lane::new(&laned("crates/a package.json"), &[]);
    assert_eq!(lane.strays(&words("Cargo.lock crates/a/lib.rs yarn.lock x")), ["Cargo.lock", "x"]);
    assert!(lane.strays(&words("Cargo.lock crates/a/Cargo.toml")).is_empty());
}

#[test]
fn only_a_files_own_name_names_it_exactly() {
    assert!(
        ["ci/check.sh", "./ci/check.sh", "ci/{check,lint}.sh"]
            .iter()
            .all(|lane| names_exactly(&laned(lane), "ci/check.sh"))
    );
    assert!(!["", "ci", "**", "ci/*.sh"].iter().any(|lane| names_exactly(&laned(lane), "ci/check.sh")));
}

#[test]
fn ordinary_overlaps_are_precise() {
    for (a, b, overlaps) in [
        ("src/a/**", "src/b/**", false),
        ("src/a", "src/ab", false),
        ("src/*.rs", "src/**/*.md", false),
        ("src ! src/api", "src/api/**", false),
        ("src/** ! **/*.test.ts", "**/*.test.ts", false),
        ("a docs/NEWS", "b docs/NEWS", false),
        ("crates/a", "crates/b", false),
        ("", "src", false),
        ("README.md", "**/*.rs", false),
        ("{README.md,src/a.ts}", "src/**/*.rs", false),
        ("README.md", "**/*.md", true),
        (".github", "**/*.yml", true),
        ("conf.d/", "**/*.rs", true),
        ("conf.d", "conf.d/*.rs", true),
        ("src", "./src/a.rs", true),
        ("src/a*", "src/*b", true),
        ("docs", "docs", true),
        ("{a,b}/x", "b", true),
    ] {
        assert_eq!(overlap(&laned(a), &laned(b), &words("docs/NEWS")).is_some(), overlaps, "{a} and {b}");
    }
    assert_eq!(overlap(&laned("x src"), &laned("src/a"), &[]).unwrap(), "`src` and `src/a`");
    assert_eq!(overlap(&laned("src"), &TaskSpec { read_only: true, ..laned("src") }, &[]), None);
}

#[test]
fn tasks_that_take_turns_are_listed_unless_they_are_ordered() {
    let tasks = [
        spec("a", json!({"pathsAllowed": ["src"]})),
        spec("b", json!({"dependsOn": ["a"], "resources": ["db"]})),
        spec("c", json!({"dependsOn": ["b"], "pathsAllowed": ["src/c"]})),
        spec("d", json!({"pathsAllowed": ["src/d", "src/e"], "resources": ["db"]})),
    ];
    let found: Vec<_> = serialised(&tasks, &[], 9)
        .iter()
        .map(|pair| format!("{} {}: {}", pair.first, pair.second, pair.why))
        .collect();
    assert_eq!(found, ["a d: their lanes overlap at `src` and `src/d`", "b d: both need the resource `db`"]);
    assert_eq!(serialised(&tasks, &[], 1).len(), 1);
}

fn pattern(rng: &mut fastrand::Rng, names: &[&str], depth: usize) -> String {
    Vec::from_iter((0..rng.usize(1..=depth)).map(|_| names[rng.usize(..names.len())])).join("/")
}

/// Every path of up to `depth` directories and a file.
fn paths(directories: &[&str], files: &[&str], depth: usize) -> Vec<String> {
    let deeper = if depth == 0 { Vec::new() } else { paths(directories, files, depth - 1) };
    let inside =
        directories.iter().flat_map(|directory| deeper.iter().map(move |path| format!("{directory}/{path}")));
    files.iter().map(ToString::to_string).chain(inside).collect()
}

#[test]
fn lanes_match_what_git_matches() {
    let dir = tempfile::tempdir().unwrap();
    let git = |args: &[&str]| {
        let mut git = Command::new("git");
        git.env_clear().envs(std::env::var_os("PATH").map(|path| ("PATH", path))).current_dir(&dir);
        let output = git.args(args).output().unwrap();
        assert!(output.status.success(), "{output:?}");
        words(&String::from_utf8(output.stdout).unwrap())
    };
    for path in paths(&["a", "ab", "b.d"], &["a.rs", "b", ".c"], 3) {
        let path = dir.path().join(path);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path, "").unwrap();
    }
    git(&["init", "-q"]);
    git(&["add", "-A"]);
    let all = git(&["ls-files"]);
    let names = [
        "a",
        "ab",
        "b",
        "b.d",
        "a.rs",
        "*",
        "**",
        "**",
        "*.rs",
        "**.rs",
        "a*",
        "?",
        "?b",
        "[ab]",
        "[!a]*",
        "[a-c].*",
        "[[:alpha:]]b",
    ];
    let mut rng = fastrand::Rng::with_seed(5);
    for _ in 0..300 {
        let pattern = format!("{}{}", if rng.bool() { "./" } else { "" }, pattern(&mut rng, &names, 4));
        let lane = Lane::new(&spec("task", json!({"pathsAllowed": [pattern]})), &[]);
        let ours: Vec<_> = all.iter().filter(|path| !lane.refuses(path)).cloned().collect();
        assert_eq!(ours, git(&["ls-files", &format!(":(glob){pattern}")]), "{pattern}");
    }
}

#[test]
fn overlaps_agree_with_brute_force() {
    let names = ["a", "b", "*", "**", "a*", "*b", "{a,b}"];
    // One name for each way in which those patterns can tell names apart.
    let kinds = ["a", "b", "ab", "ax", "xb", "x"];
    let all = paths(&kinds, &kinds, 3);
    let mut rng = fastrand::Rng::with_seed(6);
    let mut overlaps = 0;
    for _ in 0..100 {
        let mut some = |least| {
            Vec::from_iter((0..rng.usize(least..least + 2)).map(|_| pattern(&mut rng, &names, 2))).join(" ")
        };
        let (a, b, shared) =
            (format!("{} ! {}", some(1), some(0)), format!("{} ! {}", some(1), some(0)), some(0));
        let lanes = [&a, &b, &format!("nothing {shared}")].map(|patterns| Lane::new(&laned(patterns), &[]));
        let witness = all
            .iter()
            .find(|path| !lanes[0].refuses(path) && !lanes[1].refuses(path) && lanes[2].refuses(path));
        let (tasks, shared) = ([laned(&a), laned(&b)], words(&shared));
        assert_eq!(
            overlap(&tasks[0], &tasks[1], &shared).is_some(),
            witness.is_some(),
            "{a}; {b}; {shared:?}; {witness:?}"
        );
        assert_eq!(serialised(&tasks, &shared, 9).len(), usize::from(witness.is_some()));
        overlaps += usize::from(witness.is_some());
    }
    assert!((20..80).contains(&overlaps), "{overlaps}");
}
