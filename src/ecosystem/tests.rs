use super::*;

fn recipe(files: &[(&str, &str)]) -> Recipe {
    let text = |path, text: &str| if reads(path) { text.to_owned() } else { String::new() };
    Recipe::of(&Sources(files.iter().map(|&(path, it)| (path.to_owned(), text(path, it))).collect()))
}

fn checks(files: &[(&str, &str)]) -> Vec<String> {
    recipe(files).checks.into_iter().map(|check| check.command).collect()
}

fn default_setup(paths: &str) -> Vec<String> {
    installs(paths.split(' ')).iter().map(Install::script).collect()
}

const TESTED: &str = r#"{"scripts": {"test": "vitest"}}"#;

#[test]
fn each_project_gets_one_install_for_each_ecosystem_and_fixtures_none() {
    assert_eq!(
        default_setup("package-lock.json pnpm-lock.yaml Cargo.lock README.md"),
        ["cargo fetch --locked", "pnpm install --frozen-lockfile"]
    );
    assert_eq!(
        default_setup("services/api/requirements.txt services/api/uv.lock it's/Gemfile.lock App.sln"),
        ["dotnet restore", "cd \"it's\" && bundle install", "cd services/api && uv sync --frozen"]
    );
    let none = "package.json docs/requirements.txt tests/a/yarn.lock .github/x/go.mod a/b/c/d/go.mod";
    assert!(default_setup(none).is_empty());
}

#[test]
fn rust_linters_are_checks_only_where_they_are_configured() {
    assert_eq!(checks(&[("Cargo.toml", "[package]"), ("Makefile", "test:")]), ["cargo test"]);
    let manifest = "[workspace.lints.clippy]\nall = 'deny'";
    assert_eq!(
        checks(&[("Cargo.toml", manifest), ("rustfmt.toml", ""), ("crates/a/Cargo.toml", "")]),
        ["cargo fmt --all --check", "cargo clippy --workspace --all-targets", "cargo test --workspace"]
    );
}

#[test]
fn a_package_script_is_a_check_unless_it_is_a_stub_watches_or_edits() {
    let package = r#"{"scripts": {"test": "vitest", "lint": "eslint --fix .", "typecheck": "tsc"}}"#;
    let locked = [("package.json", package), ("pnpm-lock.yaml", "")];
    assert_eq!(checks(&locked), ["pnpm run typecheck", "pnpm run test"]);
    assert!(recipe(&locked).is_default_setup);
    let stub = r#"{"scripts": {"test": "echo \"Error: no test specified\" && exit 1"}, "dependencies": {}}"#;
    let unlocked = recipe(&[("package.json", stub)]);
    assert!(unlocked.checks.is_empty() && !unlocked.is_default_setup);
    assert!(unlocked.setup.starts_with("npm install --no-package-lock"));
}

#[test]
fn a_workspace_runs_its_packages_scripts_where_it_has_none_of_its_own() {
    let with =
        |top, lockfile| checks(&[("package.json", top), (lockfile, ""), ("packages/a/package.json", TESTED)]);
    let top = r#"{"workspaces": ["packages/*"]}"#;
    assert_eq!(with(top, "package-lock.json"), ["npm run test --workspaces --if-present"]);
    assert_eq!(with(top, "yarn.lock"), ["cd packages/a && yarn run test"]);
    assert_eq!(with("{}", "pnpm-workspace.yaml"), ["pnpm --recursive run test"]);
    assert_eq!(with(TESTED, "pnpm-workspace.yaml"), ["pnpm run test"]);
}

#[test]
fn projects_in_sub_folders_are_checked_and_set_up_there() {
    let files = [
        ("api/pyproject.toml", ""),
        ("api/uv.lock", "name = \"pytest\""),
        ("api/tests/test_a.py", ""),
        ("web/package.json", TESTED),
        ("web/yarn.lock", ""),
        ("examples/go.mod", ""),
        ("site/Gemfile", ""),
        ("site/Gemfile.lock", ""),
    ];
    assert_eq!(
        checks(&files),
        ["cd api && PATH=\"$PWD/.venv/bin:$PATH\" python3 -m pytest", "cd web && yarn run test"]
    );
    assert_eq!(
        recipe(&files).setup,
        "(cd api && uv sync --frozen) && (cd web && yarn install --frozen-lockfile)"
    );
    assert!(recipe(&files).is_default_setup);
}

#[test]
fn pythons_set_up_installs_what_its_checks_run() {
    let pyproject = "[project.optional-dependencies]\ntest = ['pytest']\n[dependency-groups]\ntests = ['a>=1']\n[tool.ruff]";
    let project = [("pyproject.toml", pyproject), ("tests/test_a.py", "")];
    assert_eq!(checks(&project), ["python3 -m ruff check --no-fix", "python3 -m pytest"]);
    let setup = recipe(&project).setup;
    assert!(setup.ends_with("pip install -e '.[test]' 'a>=1' pytest ruff"), "{setup}");
    let locked = [project[0], project[1], ("uv.lock", "name = \"pytest\"")];
    assert_eq!(checks(&locked), ["python3 -m pytest"]);
    assert_eq!(recipe(&locked).setup, "uv sync --frozen --extra test --group tests");
    assert_eq!(
        checks(&[("requirements.txt", "flask"), project[1]]),
        ["python3 -m unittest discover -s tests"]
    );
    assert!(checks(&[("requirements.txt", "pytest")]).is_empty());
}

#[test]
fn the_other_build_tools_have_their_usual_check() {
    let projects: [(&[_], _); 8] = [
        (&[("go.mod", "")], "go test ./..."),
        (&[("Makefile", ".PHONY: lint\ntest := 1\n# test: old\nall check: a.o\n")], "make check"),
        (&[("pom.xml", "<module>a</module>"), ("a/pom.xml", ""), ("build.gradle", "")], "mvn -B test"),
        (
            &[("settings.gradle.kts", ""), ("app/build.gradle.kts", ""), ("gradlew", "")],
            "./gradlew cleanTest test",
        ),
        (&[("Gemfile", "gem 'rspec'"), ("spec/a_spec.rb", "")], "bundle exec rspec"),
        (&[("Gemfile", ""), ("Rakefile", ""), ("test/test_a.rb", "")], "bundle exec rake test"),
        (&[("A.sln", ""), ("src/A/A.csproj", ""), ("test/T/T.csproj", "xunit")], "dotnet test"),
        (&[("A.sln", ""), ("A.csproj", "")], "dotnet build A.sln"),
    ];
    for (files, check) in projects {
        assert_eq!(checks(files), [check]);
    }
    assert!(recipe(projects[2].0).test_reports.iter().all(|glob| glob.starts_with("**/target/")));
    assert_eq!(recipe(projects[3].0).test_reports.len(), 1);
}

#[test]
fn ci_gives_the_commands_that_mean_the_same_outside_it() {
    let workflow = "
on: [push]
jobs:
  nightly:
    steps: [{run: cargo test --features unstable}]
  test:
    steps:
      - run: cargo test --features ${{ matrix.features }}
      - run: cargo test --all-features
        env: {MODE: a b, TOKEN: '${{ secrets.T }}', DATABASE_URL: 'postgres://localhost'}
      - run: cargo test --doc
      - run: cargo test --lib
        if: matrix.os == 'linux'
      - run: |
          cargo publish
          cargo clippy \\
            -- -D warnings # strict
      - run: |
          if true; then
            cargo fmt --check
          fi
  again:
    steps: [{run: cargo test --release}]
  web:
    defaults: {run: {working-directory: ./web}}
    steps: [{run: npm ci && npm run lint:css}, {run: npm run deploy}, {run: npm run lint:gone}, {run: npm run test:size}]
";
    let package =
        r#"{"scripts": {"test": "a", "lint": "b", "lint:css": "c", "deploy": "d", "test:size": "e"}}"#;
    let files = [
        (".github/workflows/ci.yml", workflow),
        (".github/workflows/a.yml", "on: schedule\njobs: {a: {steps: [{run: cargo fmt --check}]}}"),
        (".github/workflows/broken.yml", "{"),
        ("Cargo.toml", ""),
        ("rustfmt.toml", ""),
        ("web/package.json", package),
    ];
    let found = recipe(&files).checks.into_iter().map(|it| format!("{} <- {}", it.command, it.origin));
    assert_eq!(
        Vec::from_iter(found),
        [
            "cargo clippy -- -D warnings <- .github/workflows/ci.yml, job test",
            "MODE='a b' cargo test --all-features <- .github/workflows/ci.yml, job test",
            "cd web && CI=true npm run lint:css <- .github/workflows/ci.yml, job web",
            "cd web && npm run test <- web/package.json",
            "cd web && CI=true npm run test:size <- .github/workflows/ci.yml, job web",
        ]
    );
    let pipeline = "unit:\n  script:\n    - cd api\n    - mvn deploy\n    - mvn -B clean verify\n";
    assert_eq!(
        checks(&[(".gitlab-ci.yml", pipeline), ("api/pom.xml", "")]),
        ["cd api && mvn -B clean verify"]
    );
}

#[test]
fn ci_may_test_through_make_a_script_or_a_packages_program() {
    let with = |run: &str, files: &[(&str, &str)]| {
        let workflow = format!("on: pull_request\njobs: {{a: {{steps: [{{run: '{run}'}}]}}}}");
        checks(&[files, &[(".github/workflows/a.yaml", &workflow)]].concat())
    };
    assert_eq!(with("make all && make test", &[("go.mod", ""), ("Makefile", "all test:")]), ["make test"]);
    let scripts = [("bin/install-test-deps", ""), ("run_tests.sh", "")];
    assert_eq!(with("bin/install-test-deps && sh run_tests.sh -v", &scripts), ["sh run_tests.sh -v"]);
    let package = r#"{"scripts": {"ci": "a"}, "devDependencies": {"jest": "1"}}"#;
    assert_eq!(with("npm ci && npx tsc && npx jest", &[("package.json", package)]), ["CI=true npx jest"]);
}

#[test]
fn what_tests_need_may_be_listed_for_tox_or_setuptools_alone() {
    let tox = "[testenv:lint]\ndeps = black\n[testenv]\ndeps =\n  pytest\n  a<2 # why\n  old: b\n  -r {toxinidir}/c.txt\ncommands = d";
    let files =
        [("setup.py", "extras_require={'docs': [], 'test': []}"), ("tox.ini", tox), ("test/test_a.py", "")];
    let setup = recipe(&files).setup;
    assert!(setup.ends_with("pip install -e '.[test]' pytest 'a<2' -rc.txt"), "{setup}");
}

#[test]
fn ci_gives_a_jobs_variables_and_a_prefix_but_no_occasional_job() {
    let workflow = "
on: [push, schedule]
jobs:
  live:
    if: github.event_name == 'schedule'
    steps: [{run: cargo test --test live}]
  unit:
    env: {MODE: test}
    steps: [{run: cargo test --lib}]
  web:
    steps: [{run: npm --prefix web test}]
";
    let found =
        checks(&[("Cargo.toml", ""), ("web/package.json", TESTED), (".github/workflows/ci.yml", workflow)]);
    assert_eq!(found[found.len() - 2..], ["MODE=test cargo test --lib", "cd web && CI=true npm test"]);
}
