//! The checks and set-up that a project's files show it to have. No I/O.
//!
//! A check that is red on the base refuses the run, so one is named only on evidence that the project uses it.

use std::collections::BTreeMap;

use serde_json::Value;

use crate::session::default_setup;

const MAKEFILES: [&str; 3] = ["GNUmakefile", "makefile", "Makefile"];
const REQUIREMENTS: [&str; 4] =
    ["requirements.txt", "requirements-dev.txt", "requirements-test.txt", "dev-requirements.txt"];
const PYTHON_MANIFESTS: [&str; 4] = ["pyproject.toml", "setup.py", "setup.cfg", "tox.ini"];
const PYTHON_LOCKS: [&str; 2] = ["uv.lock", "poetry.lock"];
const NODE_LOCKS: [(&str, &str); 5] = [
    ("pnpm-lock.yaml", "pnpm"),
    ("yarn.lock", "yarn"),
    ("bun.lock", "bun"),
    ("package-lock.json", "npm"),
    ("npm-shrinkwrap.json", "npm"),
];

/// Every committed file, with its text if [`reads`] asks for it.
pub struct TopFiles(pub BTreeMap<String, String>);

#[derive(Default)]
pub struct Recipe {
    pub checks: Vec<String>,
    pub setup: Vec<String>,
}

pub fn reads(path: &str) -> bool {
    let lists: [&[&str]; 5] =
        [&["Cargo.toml", "package.json"], &MAKEFILES, &REQUIREMENTS, &PYTHON_MANIFESTS, &PYTHON_LOCKS];
    lists.iter().any(|list| list.contains(&path))
}

impl TopFiles {
    fn has(&self, path: &str) -> bool {
        self.0.contains_key(path)
    }

    fn text(&self, path: &str) -> &str {
        self.0.get(path).map_or("", String::as_str)
    }

    /// A file that is missing or broken says nothing.
    fn toml(&self, path: &str) -> Value {
        toml::from_str(self.text(path)).unwrap_or_default()
    }

    fn first<'a>(&self, paths: &[&'a str]) -> Option<&'a str> {
        paths.iter().copied().find(|path| self.has(path))
    }
}

impl Recipe {
    pub fn of(files: &TopFiles) -> Recipe {
        let mut recipe = Recipe::default();
        recipe.cargo(files);
        recipe.node(files);
        recipe.python(files);
        recipe.go(files);
        // Beside another build tool, a Makefile mostly runs that tool's checks again.
        if recipe.checks.is_empty() {
            recipe.make(files);
        }
        recipe
    }

    fn check_if(&mut self, is_used: bool, command: impl ToString) {
        self.checks.extend(is_used.then(|| command.to_string()));
    }

    fn cargo(&mut self, files: &TopFiles) {
        if !files.has("Cargo.toml") {
            return;
        }
        let manifest = files.toml("Cargo.toml");
        let all = if manifest["workspace"].is_object() { " --workspace" } else { "" };
        let has_lints =
            [&manifest, &manifest["workspace"]].iter().any(|it| it["lints"]["clippy"].is_object());
        let uses_clippy = has_lints || files.first(&["clippy.toml", ".clippy.toml"]).is_some();
        self.check_if(files.first(&["rustfmt.toml", ".rustfmt.toml"]).is_some(), "cargo fmt --all --check");
        self.check_if(uses_clippy, format!("cargo clippy{all} --all-targets"));
        self.checks.push(format!("cargo test{all}"));
        self.setup.extend(default_setup(files.first(&["Cargo.lock"]).as_slice()));
    }

    fn node(&mut self, files: &TopFiles) {
        let Ok(package) = serde_json::from_str::<Value>(files.text("package.json")) else { return };
        let lock = NODE_LOCKS.into_iter().find(|(lock, _)| files.has(lock));
        let tool = lock.map_or("npm", |(_, tool)| tool);
        for name in ["build", "lint", "typecheck", "type-check", "test"] {
            let Some(script) = package["scripts"][name].as_str() else { continue };
            let never_ends_or_edits = |word| matches!(word, "--watch" | "--watchAll" | "--fix" | "--write");
            let is_check =
                !script.contains("no test specified") && !script.split(' ').any(never_ends_or_edits);
            // Without `CI`, this one watches for changes even when it has no terminal.
            let ci = if script.contains("react-scripts test") { "CI=true " } else { "" };
            self.check_if(is_check, format!("{ci}{tool} run {name}"));
        }
        let has_dependencies = ["dependencies", "devDependencies"].iter().any(|key| package[key].is_object());
        self.setup.extend(match lock {
            Some((lock, _)) => default_setup(&[lock]),
            None => has_dependencies.then(|| "npm install --no-package-lock --no-audit --no-fund".into()),
        });
    }

    fn python(&mut self, files: &TopFiles) {
        let (pyproject, lock) = (files.toml("pyproject.toml"), files.first(&PYTHON_LOCKS));
        let names = |tool: &str| match lock {
            Some(lock) => files.text(lock).contains(&format!("name = \"{tool}\"")),
            None => PYTHON_MANIFESTS.iter().chain(&REQUIREMENTS).any(|path| files.text(path).contains(tool)),
        };
        let tests = files.0.keys().map(|path| path.rsplit_once('/').unwrap_or((".", path)));
        let tests: Vec<_> =
            tests.filter(|(_, name)| name.starts_with("test") && name.ends_with(".py")).collect();
        let has_ruff_settings =
            pyproject["tool"]["ruff"].is_object() || files.first(&["ruff.toml", ".ruff.toml"]).is_some();
        let uses_ruff = has_ruff_settings && (lock.is_none() || names("ruff"));
        let has_pytest_file = files.first(&["pytest.ini", "conftest.py", "tests/conftest.py"]).is_some();
        let uses_pytest = (names("pytest") || (lock.is_none() && has_pytest_file))
            && (!tests.is_empty() || files.0.keys().any(|path| path.ends_with("_test.py")));
        self.check_if(uses_ruff, "python3 -m ruff check");
        self.check_if(uses_pytest, "python3 -m pytest");
        let is_python = files.first(&PYTHON_MANIFESTS).or(files.first(&REQUIREMENTS)).is_some();
        let top = ["tests", "test", "."].into_iter().find(|top| tests.iter().any(|(dir, _)| dir == top));
        if let Some(dir) = top.filter(|_| is_python && !uses_pytest) {
            self.checks.push(format!("python3 -m unittest discover -s {dir}"));
        }

        let has_extra = |name: &&str| pyproject["project"]["optional-dependencies"][name].is_array();
        let extras: Vec<_> = ["dev", "test", "tests", "testing"].into_iter().filter(has_extra).collect();
        if let Some(lock) = lock {
            let flag = if lock == "uv.lock" { "--extra" } else { "--extras" };
            let flags = extras.iter().map(|extra| format!(" {flag} {extra}")).collect::<String>();
            self.setup.extend(default_setup(&[lock]).map(|install| install + &flags));
            return;
        }
        let listed: Vec<_> = REQUIREMENTS.into_iter().filter(|path| files.has(path)).collect();
        let mut wanted: Vec<_> = listed.iter().map(|path| format!("-r {path}")).collect();
        if pyproject["project"].is_object() || files.has("setup.py") {
            wanted.push(if extras.is_empty() {
                "-e .".into()
            } else {
                format!("-e '.[{}]'", extras.join(","))
            });
        }
        for (tool, is_used) in [("pytest", uses_pytest), ("ruff", uses_ruff)] {
            let is_listed = listed.iter().any(|path| files.text(path).contains(tool));
            wanted.extend((is_used && !is_listed).then(|| tool.to_owned()));
        }
        let install = default_setup(&["requirements.txt"]).filter(|_| !wanted.is_empty());
        self.setup.extend(install.map(|install| install.replace("-r requirements.txt", &wanted.join(" "))));
    }

    fn go(&mut self, files: &TopFiles) {
        self.check_if(files.has("go.mod"), "go test ./...");
        self.setup.extend(default_setup(files.first(&["go.mod"]).as_slice()));
    }

    fn make(&mut self, files: &TopFiles) {
        let Some(makefile) = files.first(&MAKEFILES) else { return };
        let rules = files.text(makefile).lines().filter(|line| !line.starts_with(['\t', '#']));
        let heads = rules.filter_map(|line| line.split_once(':'));
        let heads = heads.filter(|(head, rest)| !head.contains('=') && !rest.starts_with('='));
        let targets: Vec<_> = heads.flat_map(|(head, _)| head.split_whitespace()).collect();
        self.check_if(targets.contains(&"lint"), "make lint");
        let test = ["test", "check"].into_iter().find(|target| targets.contains(target));
        self.checks.extend(test.map(|target| format!("make {target}")));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn recipe(files: &[(&str, &str)]) -> (String, String) {
        let text = |path, text: &str| if reads(path) { text.to_owned() } else { String::new() };
        let files = files.iter().map(|&(path, contents)| (path.to_owned(), text(path, contents)));
        let recipe = Recipe::of(&TopFiles(files.collect()));
        (recipe.checks.join("; "), recipe.setup.join(" && "))
    }

    #[test]
    fn rust_linters_are_checks_only_where_they_are_configured() {
        assert_eq!(
            recipe(&[("Cargo.toml", "[package]"), ("Makefile", "test:")]),
            ("cargo test".into(), "".into())
        );
        let manifest = "[workspace.lints.clippy]\nall = 'deny'";
        assert_eq!(
            recipe(&[("Cargo.toml", manifest), ("rustfmt.toml", "")]).0,
            "cargo fmt --all --check; cargo clippy --workspace --all-targets; cargo test --workspace"
        );
    }

    #[test]
    fn a_package_script_is_a_check_unless_it_is_a_stub_watches_or_edits() {
        let package = r#"{"scripts": {"test": "vitest", "lint": "eslint --fix .", "typecheck": "tsc"}}"#;
        assert_eq!(
            recipe(&[("package.json", package), ("pnpm-lock.yaml", "")]),
            ("pnpm run typecheck; pnpm run test".into(), "pnpm install --frozen-lockfile".into())
        );
        let stub =
            r#"{"scripts": {"test": "echo \"Error: no test specified\" && exit 1"}, "dependencies": {}}"#;
        let (checks, setup) = recipe(&[("package.json", stub)]);
        assert_eq!(checks, "");
        assert!(setup.starts_with("npm install --no-package-lock"));
    }

    #[test]
    fn pythons_set_up_installs_what_its_checks_run() {
        let pyproject = "[project.optional-dependencies]\ntest = ['pytest']\n[tool.ruff]";
        let project = [("pyproject.toml", pyproject), ("tests/test_a.py", "")];
        let (checks, setup) = recipe(&project);
        assert_eq!(checks, "python3 -m ruff check; python3 -m pytest");
        assert!(setup.ends_with("pip install -e '.[test]' pytest ruff"), "{setup}");
        assert_eq!(
            recipe(&[project[0], project[1], ("uv.lock", "name = \"pytest\"")]),
            ("python3 -m pytest".into(), "uv sync --frozen --extra test".into())
        );
        assert_eq!(
            recipe(&[("requirements.txt", "flask"), project[1]]).0,
            "python3 -m unittest discover -s tests"
        );
        assert_eq!(recipe(&[("requirements.txt", "pytest")]).0, "");
    }

    #[test]
    fn go_has_one_check_and_make_those_that_it_has_rules_for() {
        assert_eq!(recipe(&[("go.mod", "")]), ("go test ./...".into(), "go mod download".into()));
        assert_eq!(
            recipe(&[("Makefile", ".PHONY: lint\ntest := 1\n# test: old\nall check: a.o\r\n")]).0,
            "make check"
        );
    }
}
