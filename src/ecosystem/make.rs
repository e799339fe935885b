//! Make and CMake.

use super::entry::{CheckKind, Ecosystem, those};
use super::project::Project;

const MAKEFILES: &[&str] = &["GNUmakefile", "makefile", "Makefile"];
const CTEST: &str = "cmake -S . -B \"$TMPDIR/build\" && cmake --build \"$TMPDIR/build\" \
    && ctest --test-dir \"$TMPDIR/build\" --output-on-failure";

pub static MAKE: Ecosystem = Ecosystem {
    manifests: &["GNUmakefile", "makefile", "Makefile", "CMakeLists.txt"],
    caches: &["CCACHE_DIR"],
    is_workspace: |_| true,
    checks,
    kind: |project, words| match words {
        ["make", target @ ("test" | "check")] if targets(project).contains(target) => Some(CheckKind::Test),
        _ => None,
    },
    ..Ecosystem::EMPTY
};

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
