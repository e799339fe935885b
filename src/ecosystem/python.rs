//! Python, with uv, Poetry or pip. Each installs into the project's `.venv`.

use serde_json::Value;

use super::entry::{CheckKind, Ecosystem, those};
use super::project::{Project, split};
use crate::text;

const PYPROJECT: &str = "pyproject.toml";
const MANIFESTS: &[&str] = &[PYPROJECT, "setup.py", "setup.cfg", "tox.ini", "requirements.txt"];
const REQUIREMENTS: [&str; 5] = [
    "requirements.txt",
    "requirements-dev.txt",
    "requirements-test.txt",
    "dev-requirements.txt",
    "test-requirements.txt",
];
/// The usual names of the extras and groups that tests need.
const FOR_TESTS: [&str; 4] = ["dev", "test", "tests", "testing"];
const TOOLS: [&str; 5] = ["pytest", "ruff", "mypy", "flake8", "black"];
const PIP: &str = "rm -rf .venv && python3 -m venv .venv && echo '*' > .venv/.gitignore \
    && .venv/bin/pip install -r requirements.txt";

pub static PYTHON: Ecosystem = Ecosystem {
    manifests: MANIFESTS,
    lockfiles: &[
        ("uv.lock", &[PYPROJECT]),
        ("poetry.lock", &[PYPROJECT]),
        ("pdm.lock", &[PYPROJECT]),
        ("Pipfile.lock", &["Pipfile"]),
    ],
    settings: &[
        ".python-version",
        "constraints.txt",
        "*-requirements.txt",
        "requirements-dev.txt",
        "requirements-test.txt",
    ],
    installs: &[
        ("uv.lock", "uv sync --frozen"),
        ("poetry.lock", "POETRY_VIRTUALENVS_IN_PROJECT=true poetry install --no-interaction"),
        ("requirements.txt", PIP),
    ],
    dependencies: &[".venv"],
    generated: &[".venv", ".tox", ".nox", ".mypy_cache", ".pytest_cache", ".ruff_cache", "__pycache__"],
    tags: &["pyvenv.cfg"],
    caches: &["PIP_CACHE_DIR", "POETRY_CACHE_DIR", "UV_CACHE_DIR", "UV_TOOL_DIR"],
    // The top's own environment is on `PATH` already.
    variables: |project, check, _| match project.dir.is_empty() || check.contains("uv run ") {
        true => "",
        false => "PATH=\"$PWD/.venv/bin:$PATH\" ",
    },
    is_workspace: |project| project.toml(PYPROJECT)["tool"]["uv"]["workspace"].is_object(),
    checks,
    kind,
    setup,
    ..Ecosystem::EMPTY
};

fn lockfile(project: Project) -> Option<&'static str> {
    ["uv.lock", "poetry.lock"].into_iter().find(|name| project.has(name))
}

/// Whether the set-up can have this tool. Without a lockfile, it installs any that a check runs.
fn can_install(project: Project, tool: &str) -> bool {
    lockfile(project).is_none_or(|lock| project.text(lock).contains(&format!("name = \"{tool}\"")))
}

fn checks(project: Project) -> Vec<String> {
    let is_test =
        |name: &str| name.starts_with("test") && name.ends_with(".py") || name.ends_with("_test.py");
    let dirs: Vec<_> = project.files().map(split).filter(|(_, name)| is_test(name)).map(|it| it.0).collect();
    let has_ruff_settings =
        project.toml(PYPROJECT)["tool"]["ruff"].is_object() || project.has_any(&["ruff.toml", ".ruff.toml"]);
    let names_pytest = lockfile(project).is_some()
        || project.has_any(&["pytest.ini", "conftest.py", "tests/conftest.py"])
        || MANIFESTS.iter().chain(&REQUIREMENTS).any(|path| project.text(path).contains("pytest"));
    let uses_pytest = names_pytest && can_install(project, "pytest") && !dirs.is_empty();
    let is_django = project.has("manage.py") && !dirs.is_empty();
    let top = ["tests", "test", ""].into_iter().find(|top| dirs.contains(top));
    let start = top.filter(|top| !top.is_empty()).unwrap_or(".");
    those([
        (has_ruff_settings && can_install(project, "ruff"), "python3 -m ruff check --no-fix"),
        (uses_pytest, "python3 -m pytest"),
        (!uses_pytest && is_django, "python3 manage.py test"),
        (!uses_pytest && !is_django && top.is_some(), &format!("python3 -m unittest discover -s {start}")),
    ])
}

fn kind(project: Project, words: &[&str]) -> Option<CheckKind> {
    // CI often installs a plugin by itself.
    let needs_plugin = |word: &&str| {
        let plugins = [("--cov", "pytest-cov"), ("-n", "pytest-xdist"), ("--timeout", "pytest-timeout")];
        let mut files = MANIFESTS.iter().chain(&REQUIREMENTS);
        let plugin = plugins.into_iter().find(|(option, _)| word.starts_with(option));
        plugin.is_some_and(|(_, plugin)| !files.any(|path| project.text(path).contains(plugin)))
    };
    match words {
        [tool @ ("uv" | "poetry"), "run", rest @ ..] if project.has(&format!("{tool}.lock")) => {
            let options = rest.iter().take_while(|word| ["--locked", "--frozen", "--no-sync"].contains(word));
            kind(project, &rest[options.count()..])
        }
        ["python" | "python3", "-m", "unittest", ..] => Some(CheckKind::Test),
        ["python" | "python3", "-m", rest @ ..] => kind(project, rest),
        ["python" | "python3", "manage.py", "test", ..] => Some(CheckKind::Test),
        ["python" | "python3", file, ..] if project.has(file) => {
            CheckKind::named(split(file).1).filter(|kind| *kind == CheckKind::Test)
        }
        [tool, ..] if !can_install(project, tool) || words.contains(&"--fix") => None,
        ["pytest", rest @ ..] if !rest.iter().any(needs_plugin) => Some(CheckKind::Test),
        ["ruff", "format", rest @ ..] | ["black", rest @ ..] if rest.contains(&"--check") => {
            Some(CheckKind::Format)
        }
        ["ruff", "check", ..] | ["flake8", ..] => Some(CheckKind::Lint),
        ["mypy", ..] => Some(CheckKind::Types),
        _ => None,
    }
}

fn setup(project: Project, checks: &[&str], default: Option<&str>) -> Option<String> {
    let pyproject = project.toml(PYPROJECT);
    let is_run = |tool: &&str| checks.iter().any(|check| check.split(' ').any(|word| word == *tool));
    let tools: Vec<_> = TOOLS.into_iter().filter(is_run).collect();
    let mut extras = needed(&pyproject["project"]["optional-dependencies"], &tools);
    let groups = needed(&pyproject["dependency-groups"], &tools);
    let flags =
        |flag: &str, names: &[String]| names.iter().map(|it| format!(" {flag} {it}")).collect::<String>();
    match lockfile(project) {
        Some("uv.lock") => {
            let mut groups = groups;
            let by_default = &pyproject["tool"]["uv"]["default-groups"];
            groups
                .retain(|group| group != "dev" && !by_default.to_string().contains(&format!("\"{group}\"")));
            let all = if (PYTHON.is_workspace)(project) { " --all-packages" } else { "" };
            return Some(format!(
                "{}{all}{}{}",
                default?,
                flags("--extra", &extras),
                flags("--group", &groups)
            ));
        }
        Some(_) => return Some(format!("{}{}", default?, flags("--extras", &extras))),
        None => {}
    }
    extras.extend(setuptools_extras(project));
    let listed: Vec<_> = REQUIREMENTS.into_iter().filter(|path| project.has(path)).collect();
    let mut wanted: Vec<_> = listed.iter().map(|path| format!("-r {path}")).collect();
    if pyproject["project"].is_object() || pyproject["build-system"].is_object() || project.has("setup.py") {
        wanted.push(if extras.is_empty() { "-e .".into() } else { format!("-e '.[{}]'", extras.join(",")) });
    }
    // pip has `--group` only from 25.1.
    let grouped =
        groups.iter().filter_map(|group| pyproject["dependency-groups"][group].as_array()).flatten();
    wanted.extend(grouped.filter_map(Value::as_str).map(text::shell_word));
    wanted.extend(tox_dependencies(project.text("tox.ini")));
    let is_listed = |tool: &str| listed.iter().any(|path| project.text(path).contains(tool));
    let missing: Vec<_> =
        tools.iter().filter(|tool| !is_listed(tool) && !wanted.iter().any(|it| it == *tool)).collect();
    wanted.extend(missing.into_iter().map(ToString::to_string));
    (!wanted.is_empty()).then(|| PIP.replace("-r requirements.txt", &wanted.join(" ")))
}

/// The extras for tests that `setup.py` or `setup.cfg` seems to have. One that it has not costs only a warning.
fn setuptools_extras(project: Project) -> impl Iterator<Item = String> {
    let tables = ["setup.py", "setup.cfg"].map(|path| project.text(path).split_once("extras_require"));
    let is_key = move |name: &&str| {
        let keys = [format!("\"{name}\":"), format!("'{name}':"), format!("\n{name} =")];
        tables.iter().flatten().any(|(_, table)| keys.iter().any(|key| table.contains(key)))
    };
    FOR_TESTS.into_iter().filter(is_key).map(String::from)
}

/// The `deps` that all of tox's environments have, as arguments of pip.
fn tox_dependencies(ini: &str) -> Vec<String> {
    let section = ini.lines().skip_while(|line| line.trim() != "[testenv]").skip(1);
    let mut lines =
        section.take_while(|line| !line.starts_with('[')).skip_while(|line| !line.starts_with("deps"));
    let first = lines.next().and_then(|line| Some(line.split_once('=')?.1));
    let entries = first.into_iter().chain(lines.take_while(|line| line.starts_with([' ', '\t'])));
    let entries =
        entries.map(|line| line.split('#').next().unwrap_or(line).trim().replace("{toxinidir}/", ""));
    // A colon marks one for some environments only.
    let common = entries.filter(|entry| !entry.is_empty() && !entry.contains([':', '{']));
    common.map(|entry| text::shell_word(&entry.replace("-r ", "-r"))).collect()
}

/// Those of a table's extras or groups that are for tests, and for each tool that they lack, one that has it.
fn needed(table: &Value, tools: &[&str]) -> Vec<String> {
    let is_plain = |name: &&String| name.chars().all(|c| c.is_alphanumeric() || "-_.".contains(c));
    let names: Vec<_> = table.as_object().into_iter().flat_map(|it| it.keys()).filter(is_plain).collect();
    let mut needed: Vec<_> = names.iter().filter(|name| FOR_TESTS.contains(&name.as_str())).collect();
    for tool in tools {
        let has_tool = |name: &&&String| table[name.as_str()].to_string().contains(&format!("\"{tool}"));
        if !needed.iter().any(has_tool) {
            needed.extend(names.iter().find(has_tool));
        }
    }
    needed.into_iter().map(ToString::to_string).collect()
}
