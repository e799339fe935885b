//! JavaScript, with npm, pnpm, Yarn or Bun.

use super::entry::{CheckKind, Ecosystem};
use super::project::{Project, in_dir, is_named, may_hold_project, split};

const PACKAGE: &str = "package.json";
const SCRIPTS: [&str; 5] = ["build", "lint", "typecheck", "type-check", "test"];
const SUITES: [&str; 8] = ["test", "tests", "all", "ci", "cov", "coverage", "integration", "unit"];
/// Each program, with its package.
const TOOLS: [(&str, &str, CheckKind); 6] = [
    ("prettier", "prettier", CheckKind::Format),
    ("eslint", "eslint", CheckKind::Lint),
    ("tsc", "typescript", CheckKind::Types),
    ("jest", "jest", CheckKind::Test),
    ("mocha", "mocha", CheckKind::Test),
    ("vitest", "vitest", CheckKind::Test),
];

pub static NODE: Ecosystem = Ecosystem {
    manifests: &[PACKAGE],
    lockfiles: &[
        ("package-lock.json", &[PACKAGE]),
        ("npm-shrinkwrap.json", &[PACKAGE]),
        ("pnpm-lock.yaml", &[PACKAGE]),
        ("yarn.lock", &[PACKAGE]),
        ("bun.lock", &[PACKAGE]),
        ("bun.lockb", &[PACKAGE]),
    ],
    settings: &[".npmrc", ".yarnrc.yml", "pnpm-workspace.yaml"],
    installs: INSTALLS,
    dependencies: &["node_modules"],
    outputs: &["node_modules"],
    generated: &[".turbo", ".parcel-cache"],
    tags: &[".package-lock.json", ".modules.yaml", ".yarn-integrity"],
    // Not `YARN_CACHE_FOLDER`: a project may commit its cache, and `.pnp.cjs` says where that is.
    caches: &[
        "BUN_INSTALL_CACHE_DIR",
        "COREPACK_HOME",
        "PNPM_HOME",
        "YARN_GLOBAL_FOLDER",
        "npm_config_cache",
        "npm_package_config_node_gyp_devdir",
    ],
    // By this, its tools decide on colours, watching and writing snapshots.
    variables: |_, check, is_from_ci| if is_from_ci && !check.contains("CI=") { "CI=true " } else { "" },
    is_workspace,
    checks,
    kind,
    setup,
    ..Ecosystem::EMPTY
};

const INSTALLS: &[(&str, &str)] = &[
    ("pnpm-lock.yaml", "pnpm install --frozen-lockfile"),
    ("yarn.lock", "yarn install --frozen-lockfile"),
    ("bun.lock", "bun install --frozen-lockfile"),
    ("bun.lockb", "bun install --frozen-lockfile"),
    ("package-lock.json", "npm ci --no-audit --no-fund"),
    ("npm-shrinkwrap.json", "npm ci --no-audit --no-fund"),
];

fn is_workspace(project: Project) -> bool {
    project.has("pnpm-workspace.yaml") || !project.json(PACKAGE)["workspaces"].is_null()
}

fn manager(project: Project) -> &'static str {
    let locked = INSTALLS.iter().find(|(lockfile, _)| project.has(lockfile));
    let usual = if project.has("pnpm-workspace.yaml") { "pnpm" } else { "npm" };
    locked.and_then(|(_, install)| install.split(' ').next()).unwrap_or(usual)
}

fn never_ends_or_edits(word: &&str) -> bool {
    ["--watch", "--watchAll", "--fix", "--write"].contains(word)
}

/// The text of a script, unless it is npm's stub, never ends or edits.
fn script(project: Project, manifest: &str, name: &str) -> Option<String> {
    let script = project.json(manifest)["scripts"][name].as_str()?.to_owned();
    (!script.contains("no test specified") && !script.split(' ').any(|word| never_ends_or_edits(&word)))
        .then_some(script)
}

/// The manifests of a workspace's packages.
fn members(project: Project<'_>) -> impl Iterator<Item = &str> {
    let files = is_workspace(project).then(|| project.files()).into_iter().flatten();
    files.filter(|path| *path != PACKAGE && is_named(path, PACKAGE) && may_hold_project(split(path).0))
}

fn checks(project: Project) -> Vec<String> {
    let tool = manager(project);
    // Without `CI`, this one watches for changes even when it has no terminal.
    let ci = |script: &str| if script.contains("react-scripts test") { "CI=true " } else { "" };
    let commands = |name: &str| {
        if let Some(script) = script(project, PACKAGE, name) {
            return vec![format!("{}{tool} run {name}", ci(&script))];
        }
        let has_name = |path: &&str| project.json(path)["scripts"][name].is_string();
        let scripts: Vec<_> = members(project)
            .filter(has_name)
            .map(|path| (split(path).0, script(project, path, name)))
            .collect();
        let are_all_plain = scripts.iter().all(|(_, it)| it.as_deref().is_some_and(|it| ci(it).is_empty()));
        let one = |(dir, script): (&str, Option<String>)| {
            Some(in_dir(dir, &format!("{}{tool} run {name}", ci(&script?))))
        };
        match (tool, are_all_plain && !scripts.is_empty()) {
            ("npm", true) => vec![format!("npm run {name} --workspaces --if-present")],
            ("pnpm", true) => vec![format!("pnpm --recursive run {name}")],
            _ => scripts.into_iter().filter_map(one).collect(),
        }
    };
    SCRIPTS.into_iter().flat_map(commands).collect()
}

fn kind(project: Project, words: &[&str]) -> Option<CheckKind> {
    match words {
        ["node", "--test", ..] => Some(CheckKind::Test),
        ["node", file, ..] if project.has(file.trim_start_matches("./")) => {
            CheckKind::named(split(file).1).filter(|kind| *kind == CheckKind::Test)
        }
        ["npx", tool, rest @ ..] | ["pnpm", "exec", tool, rest @ ..]
            if !rest.iter().any(never_ends_or_edits) =>
        {
            let (_, package, kind) = TOOLS.into_iter().find(|(name, ..)| name == tool)?;
            project.text(PACKAGE).contains(&format!("\"{package}\"")).then_some(kind)
        }
        [tool, rest @ ..] if *tool == manager(project) => {
            let is_recursive = |word: &&str| ["-r", "--recursive", "--workspaces", "-ws"].contains(word);
            let name =
                rest.iter().find(|word| !is_recursive(word) && !["run", "run-script"].contains(word))?;
            let is_there = rest.iter().any(is_recursive) || script(project, PACKAGE, name).is_some();
            let is_suite = name.split([':', '-']).all(|word| SUITES.contains(&word));
            // `npm ci` is an install, whatever scripts there are.
            let kind = CheckKind::named(name).filter(|_| is_there && rest[0] != "ci")?;
            Some(if kind == CheckKind::Test && !is_suite { CheckKind::Other } else { kind })
        }
        _ => None,
    }
}

fn setup(project: Project, _: &[&str], default: Option<&str>) -> Option<String> {
    let package = project.json(PACKAGE);
    let has_dependencies = ["dependencies", "devDependencies"].iter().any(|key| package[key].is_object());
    let unlocked = match manager(project) {
        "pnpm" => "pnpm install --no-lockfile",
        _ => "npm install --no-package-lock --no-audit --no-fund",
    };
    default.or((has_dependencies || is_workspace(project)).then_some(unlocked)).map(String::from)
}
