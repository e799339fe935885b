//! Make, CMake and a project's own scripts, which may run any other ecosystem's tools.

use super::entry::{CheckKind, Ecosystem, those};
use super::project::{Project, split};

const MAKEFILES: &[&str] = &["GNUmakefile", "makefile", "Makefile"];
const CTEST: &str = "cmake -S . -B \"$TMPDIR/build\" && cmake --build \"$TMPDIR/build\" \
    && ctest --test-dir \"$TMPDIR/build\" --output-on-failure";

pub static MAKE: Ecosystem = Ecosystem {
    manifests: &["GNUmakefile", "makefile", "Makefile", "CMakeLists.txt"],
    caches: &["CCACHE_DIR"],
    is_workspace: |_| true,
    checks,
    kind,
    ..Ecosystem::EMPTY
};

fn kind(project: Project, words: &[&str]) -> Option<CheckKind> {
    let kind = match words {
        ["make", target] if !targets(project).contains(target) => None,
        ["make", "check"] => Some(CheckKind::Test),
        ["make", target] => CheckKind::named(target),
        ["sh" | "bash", script, ..] | [script, ..]
            if (script.contains('/') || words[0] != *script)
                && project.has(script.trim_start_matches("./")) =>
        {
            CheckKind::named(split(script).1)
        }
        _ => None,
    };
    kind.filter(|kind| *kind != CheckKind::Build)
}

fn targets(project: Project<'_>) -> Vec<&str> {
    let makefile = project.first(MAKEFILES).map_or("", |name| project.text(name));
    let rules = makefile.lines().filter(|line| !line.starts_with(['\t', '#']));
    let heads = rules.filter_map(|line| line.split_once(':'));
    let heads = heads.filter(|(head, rest)| !head.contains('=') && !rest.starts_with('='));
    heads.flat_map(|(head, _)| head.split_whitespace()).collect()
}

fn checks(project: Project) -> Vec<String> {
    let (targets, lists) = (targets(project), project.text("CMakeLists.txt").to_lowercase());
    let test = ["test", "check"].into_iter().find(|target| targets.contains(target));
    let uses_ctest = lists.contains("enable_testing") || lists.contains("include(ctest)");
    those([
        (targets.contains(&"lint"), "make lint"),
        (test.is_some(), &format!("make {}", test.unwrap_or_default())),
        (test.is_none() && uses_ctest, CTEST),
    ])
}
