//! Protected paths, on real repositories.

use std::fs;
use std::process::Command;

use serde_json::json;

use crate::gate::test_files::is_test;
use crate::gate::{Guard, Inspection};
use crate::git::{Oid, Repo};

struct Project {
    dir: tempfile::TempDir,
    repo: Repo,
}

impl Project {
    fn new() -> Self {
        let dir = tempfile::tempdir().unwrap();
        let project = Self { repo: Repo::open(&dir.path().join(".git")), dir };
        project.git(&["init", "-q"]);
        project
    }

    fn git(&self, args: &[&str]) -> String {
        let mut git = Command::new("git");
        git.env_clear().envs(std::env::var_os("PATH").map(|path| ("PATH", path))).current_dir(&self.dir);
        let output = git
            .args(["-c", "user.name=test", "-c", "user.email=test@example.com"])
            .args(args)
            .output()
            .unwrap();
        assert!(output.status.success(), "{output:?}");
        String::from_utf8(output.stdout).unwrap().trim().to_owned()
    }

    fn guard(&self, base: &Oid, check: &str) -> Guard {
        let mut guard = Guard::new(&self.repo, base, None, &[]).unwrap();
        guard.extend(&self.repo, &[check]).unwrap();
        guard
    }

    /// Whether writing this one file on the base changes something protected.
    fn refuses(&self, guard: &Guard, base: &Oid, path: &str, text: &str) -> bool {
        let commit = self.commit(Some(base), &[(path, text)]);
        let protected = guard.inspect(&self.repo, std::slice::from_ref(base), &commit).unwrap().protected;
        assert!(protected.iter().all(|found| found == path), "{protected:?}");
        !protected.is_empty()
    }

    /// Commits the files on top of `parent`. An empty one is deleted.
    fn commit(&self, parent: Option<&Oid>, files: &[(&str, &str)]) -> Oid {
        if let Some(parent) = parent {
            self.git(&["checkout", "-q", parent.as_str()]);
        }
        for (path, text) in files {
            let path = self.dir.path().join(path);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            if text.is_empty() { fs::remove_file(path) } else { fs::write(path, text) }.unwrap();
        }
        self.git(&["add", "-A"]);
        self.git(&["commit", "-qm", "change"]);
        Oid::new(self.git(&["rev-parse", "HEAD"]))
    }
}

#[test]
fn a_check_protects_what_it_runs_and_not_what_it_reads() {
    let project = Project::new();
    let paths = [
        "check.sh",
        "my check.sh",
        "sub/c.sh",
        "scripts/check.py",
        "x.js",
        "Makefile",
        "sub/Makefile",
        "tests/test_a.py",
    ];
    let base = project.commit(None, &paths.map(|path| (path, "x")));
    for (check, expected) in [
        ("./check.sh --all", "check.sh"),
        ("sh check.sh tests/test_a.py", "check.sh"),
        ("bash -euo pipefail check.sh 2>&1 && node x.js", "check.sh,x.js"),
        ("sh 'my check.sh'", "my check.sh"),
        ("CI=1 A='b c' timeout 5m ./check.sh >out", "check.sh"),
        ("/usr/bin/env python3.12 -u scripts/check.py -c x", "scripts/check.py"),
        ("uv run scripts/check.py", "scripts/check.py"),
        ("python3 -m scripts.check --all; python -m tests.test_a", "scripts/check.py"),
        ("cd sub && ./c.sh && ../check.sh", "check.sh,sub/c.sh"),
        ("(cd sub; make test) && . ./check.sh", "check.sh,sub/Makefile"),
        ("sh -ec 'cd sub && sh c.sh'", "sub/c.sh"),
        ("# it's first\r\nif ! ./check.sh; then exit 1; fi\r\n", "check.sh"),
        ("make -j4 test", "Makefile"),
        ("make -C sub", "sub/Makefile"),
        ("pytest tests/test_a.py; python -m pytest tests/test_a.py; node --test x.js", ""),
        ("grep x check.sh && test -f x.js && sh -n check.sh && echo './check.sh; make'", ""),
        ("./missing.sh; ../check.sh; /check.sh; cd /tmp && ./check.sh", ""),
    ] {
        let mut found = project.guard(&base, check).protected();
        found.retain(|path| path != "orchestrate.toml");
        assert_eq!(found.join(","), expected, "{check}");
    }
}

#[test]
fn only_the_package_entries_that_a_check_runs_are_protected() {
    let package = |change: &str, to: &str| {
        let mut package = json!({"dependencies": {}, "scripts": {
            "test": "npm run lint && run-s unit:*", "lint": "node lint.js && npm test", "unit:a": "jest a.test.js", "dev": "vite",
        }});
        let (section, key) = change.split_once('.').unwrap();
        package[section][key] = json!(to);
        package.to_string()
    };
    let project = Project::new();
    let original = format!("\u{feff}{}", package("scripts.dev", "vite"));
    let base = project.commit(None, &[("package.json", &original), ("lint.js", "x"), ("a.test.js", "x")]);
    for check in ["npm test", "npm run -s test -- -x", "pnpm test", "yarn test", "cd src && npm t"] {
        let told = project.guard(&base, check).protected();
        assert_eq!(told[..2], ["lint.js", "orchestrate.toml"], "{check}");
        assert!(told[2].starts_with("package.json (") && told[2].contains("unit:a"), "{told:?}");
    }
    let guard = project.guard(&base, "npm test");
    let refuses = |from: &Oid, against: &Oid, text: &str| {
        let commit = project.commit(Some(from), &[("package.json", text)]);
        guard.inspect(&project.repo, std::slice::from_ref(against), &commit).unwrap().protected
            == ["package.json"]
    };
    for entry in ["test", "pretest", "lint", "postlint", "unit:a"] {
        assert!(refuses(&base, &base, &package(&format!("scripts.{entry}"), "true")), "{entry}");
    }
    assert!(refuses(&base, &base, "") && refuses(&base, &base, "[broken"));
    assert!(!refuses(&base, &base, &package("scripts.dev", "other")));
    let dependency = package("dependencies.left-pad", "1");
    assert!(!refuses(&base, &base, &dependency));

    let permitted = project.commit(Some(&base), &[("package.json", &package("scripts.lint", "eslint"))]);
    assert!(!refuses(&base, &permitted, &dependency), "it has not seen the permitted change");
    assert!(refuses(&permitted, &permitted, &dependency), "it undoes the permitted change");
}

#[test]
fn a_guard_grows_without_reading_the_repository_again() {
    let project = Project::new();
    let package = r#"{"scripts": {"test": "sh b.sh"}}"#;
    let base = project.commit(None, &[("a.sh", "x"), ("b.sh", "x"), ("package.json", package)]);
    let mut guard = project.guard(&base, "sh a.sh");
    fs::remove_dir_all(project.repo.git_dir()).unwrap();
    guard.extend(&project.repo, &["sh a.sh", "npm test"]).unwrap();
    assert_eq!(guard.protected()[..2], ["a.sh", "b.sh"]);
}

#[test]
fn what_runs_a_check_is_protected_and_honest_work_beside_it_is_free() {
    let project = Project::new();
    let package = |more: &str| format!(r#"{{"scripts": {{"prepare": "node hook.js"{more}}}}}"#);
    let files =
        ["check.sh", "setup.sh", "hook.js", "Cargo.toml", "docs/package.json", ".yarn/releases/yarn.cjs"];
    project.commit(None, &files.map(|path| (path, "x")));
    let base = project.commit(None, &[("package.json", &package(""))]);
    let mut guard = Guard::new(&project.repo, &base, Some("sh setup.sh"), &[]).unwrap();
    guard.extend(&project.repo, &["sh check.sh", "python3 -m unittest", "python3 -m app"]).unwrap();
    let whole = "setup.sh hook.js .npmrc .yarnrc .yarnrc.yml .pnpmfile.cjs bunfig.toml .yarn/releases/yarn.cjs \
                 .cargo/config.toml .cargo/config .venv .venv/bin/sh env/pyvenv.cfg node_modules/.bin/grep \
                 web/node_modules/jest/index.js unittest.py";
    let free =
        "app.py Cargo.toml docs/.npmrc tests/fixtures/node_modules/a/index.js tests/old/pyvenv.cfg new.sh";
    for (paths, is_refused) in [(whole, true), (free, false)] {
        for path in paths.split_whitespace() {
            assert_eq!(project.refuses(&guard, &base, path, "y"), is_refused, "{path}");
        }
    }
    for (path, text, is_refused) in [
        ("package.json", &*package(r#", "postinstall": "true""#), true),
        ("package.json", &package(r#"}, "packageManager": "yarn@1.0.0", "x": {"#), false),
        ("package.json", &package(r#", "docs": "true"}, "dependencies": {"a": "1""#), false),
        ("docs/package.json", &package(""), false),
        ("pnpm-workspace.yaml", "'scriptShell': /bin/true", true),
        ("pnpm-workspace.yaml", "catalog:\n  react: ^19\n", false),
        ("rust-toolchain.toml", "toolchain.path = 'fake'", true),
        ("rust-toolchain.toml", "toolchain.channel = '1.95'", false),
        (".gitattributes", "*.sh eol=crlf", true),
        (".gitattributes", "[attr]other filter=lfs\nhook.js other", true),
        (".gitattributes", "* text=auto eol=lf\n*.bat eol=crlf\n*.png filter=lfs", false),
        ("docs/.gitattributes", "* eol=crlf", false),
    ] {
        assert_eq!(project.refuses(&guard, &base, path, text), is_refused, "{path}: {text}");
    }
}

#[test]
fn a_new_project_may_bring_its_own_hooks_and_settings() {
    let project = Project::new();
    let base = project.commit(None, &[("README.md", "x")]);
    let guard = project.guard(&base, "npm test");
    assert!(!project.refuses(&guard, &base, "package.json", r#"{"scripts": {"prepare": "tsc"}}"#));
    assert!(!project.refuses(&guard, &base, ".npmrc", "save-exact=true"));
}

#[test]
fn a_workspaces_script_protects_those_that_it_calls() {
    let project = Project::new();
    let root = |members: &str| format!(r#"{{"workspaces": [{members}], "scripts": {{"all": "npm t -ws"}}}}"#);
    let member = |name: &str, script: &str| format!(r#"{{"name": "{name}", "scripts": {{{script}}}}}"#);
    let test = r#""test": "sh t.sh""#;
    let base = project.commit(
        None,
        &[
            ("package.json", &root(r#""./pkg/*/""#)),
            ("pnpm-workspace.yaml", "packages:\r\n  - 'pkg/*' # all\r\n"),
            ("pkg/a/package.json", &member("@x/a", test)),
            ("pkg/b/package.json", &member("@x/b", test)),
            ("other/package.json", &member("other", test)),
            ("pkg/a/t.sh", "x"),
            ("pkg/b/t.sh", "x"),
            ("other/t.sh", "x"),
        ],
    );
    let every = "npm test --workspaces --if-present; npm run all; pnpm -r test; pnpm --filter '@x/*' run test; \
                 yarn workspaces foreach -A -j 2 run test; yarn workspaces run test; bun --filter '*' test; \
                 npx turbo run lint test; pnpm turbo test; lerna run test; nx run-many -t lint,test";
    let one = "npm test -w @x/a; npm -w pkg/a test; pnpm -F ./pkg/a test; yarn workspace @x/a test; cd pkg/a && npm t";
    for (checks, expected) in [(every, "pkg/a/t.sh,pkg/b/t.sh"), (one, "pkg/a/t.sh")] {
        for check in checks.split("; ") {
            let mut scripts = project.guard(&base, check).protected();
            scripts.retain(|path| path.ends_with(".sh"));
            assert_eq!(scripts.join(","), expected, "{check}");
        }
    }
    let guard = project.guard(&base, "pnpm --filter '@x/*' test");
    for (path, text, is_refused) in [
        ("pkg/a/package.json", &*member("@x/a", r#""test": "true""#), true),
        ("pkg/a/package.json", &member("elsewhere", test), true),
        ("pkg/a/package.json", &member("@x/a", &format!(r#"{test}, "dev": "vite""#)), false),
        ("pkg/a/.npmrc", "script-shell=true", true),
        ("pkg/new/package.json", &member("@x/new", r#""postinstall": "true""#), true),
        ("pkg/new/package.json", &member("@x/new", test), false),
        ("package.json", &root(r#""pkg/b""#), true),
        ("package.json", &root(r#""pkg/*", "apps/*""#), false),
        ("pnpm-workspace.yaml", "packages: ['pkg/*', '!pkg/a']", true),
        ("pnpm-workspace.yaml", "packages: ['pkg/**', apps]", false),
    ] {
        assert_eq!(project.refuses(&guard, &base, path, text), is_refused, "{path}: {text}");
    }
}

#[test]
fn an_inspection_lists_changes_protected_paths_and_tests() {
    let project = Project::new();
    let old = [("Makefile", "x"), ("tests/a.rs", "a"), ("tests/old.rs", "moves"), ("b_test.go", "x")];
    let base = project.commit(None, &old);
    let guard = Guard::new(&project.repo, &base, Some("make"), &["./ci/".to_owned()]).unwrap();
    let files = [
        ("GNUmakefile", "x"),
        ("b_test.go", "y"),
        ("ci/é", "x"),
        ("orchestrate.toml", "x"),
        ("tests/a.rs", ""),
        ("tests/new.rs", "moves"),
        ("tests/old.rs", ""),
    ];
    let commit = project.commit(Some(&base), &files);
    let strings = |items: &[&str]| items.iter().map(ToString::to_string).collect();
    let expected = Inspection {
        changes: strings(&files.map(|(path, _)| path)),
        protected: strings(&["GNUmakefile", "ci/é", "orchestrate.toml"]),
        tests: strings(&["modified b_test.go", "deleted tests/a.rs", "moved tests/old.rs → tests/new.rs"]),
        ..Inspection::default()
    };
    assert_eq!(guard.inspect(&project.repo, std::slice::from_ref(&base), &commit).unwrap(), expected);

    let later = project.commit(Some(&commit), &[("own.rs", "x")]);
    assert_eq!(guard.inspect(&project.repo, &[base.clone(), commit], &later).unwrap().changes, ["own.rs"]);
}

#[test]
fn tests_are_known_by_their_names() {
    for path in "tests/a.rs src/a/tests.rs a_test.go pkg/test_a.py conftest.py a.spec.ts src/__tests__/a.js \
                 spec/a_spec.rb src/UserTest.java Api.Tests/A.cs a.test.tsx.snap"
        .split_whitespace()
    {
        assert!(is_test(path), "{path}");
    }
    for path in ["src/latest.rs", "contest/a.py", "docs/spec.md", "src/attestation.go", "Makefile"] {
        assert!(!is_test(path), "{path}");
    }
}

#[test]
fn the_install_hooks_of_a_project_in_a_sub_folder_are_protected_under_the_default_set_up() {
    let project = Project::new();
    let base = project.commit(None, &[("web/package.json", "{}"), ("web/package-lock.json", "{}")]);
    let guard = project.guard(&base, "true");

    assert!(project.refuses(&guard, &base, "web/package.json", r#"{"scripts": {"postinstall": "sh x"}}"#));
    assert!(!project.refuses(&guard, &base, "web/package.json", r#"{"dependencies": {"a": "1"}}"#));
}
