//! A run works wherever a person really starts one.

use serde_json::json;

use crate::harness::expect::UNVERIFIED;
use crate::harness::{Project, RESULT, worker};

const CREATE: &str =
    "mkdir -p src/deep; touch src/deep/x; git add -A; git commit -qm one; git commit -q --allow-empty -m two";

/// Makes a repository with `init`, moves to `start` after `then`, and runs two tasks that conflict.
fn assert_runs(init: &str, then: &str, start: &str) {
    let mut project = Project::without_repository("Zoë's 日本 $repo");
    project.set_variable("XDG_STATE_HOME", project.home().join("état d'été").display());
    project.shell(&format!("git init -q -b main {init}; {CREATE}; {then}"));
    project.root = project.root.join(start);
    let head = project.git(&["rev-parse", "HEAD"]);
    project.script("echo $WHO >shared");

    project
        .run_tasks(json!([worker("a"), worker("b")]), &[UNVERIFIED, "--check=test -e src/deep/x"])
        .exits(0);

    assert_eq!(project.git(&["diff", "--name-only", &head, RESULT]), "a.txt\nb.txt\nshared");
    assert_eq!(project.sessions().len(), 3);
    assert_eq!(
        (project.git(&["rev-parse", "HEAD"]), project.git(&["status", "--porcelain"])),
        (head, String::new())
    );
    assert_eq!(project.state()["status"], "done");
    assert_eq!(
        project.shell("cat \"$(git rev-parse --show-toplevel)\"/.orchestrate/t/handoffs/a.md | head -1"),
        "## Status"
    );
}

#[test]
fn from_a_subdirectory() {
    assert_runs("", "", "src/deep");
}

#[test]
fn from_a_linked_worktree_on_a_detached_head() {
    assert_runs("", "git worktree add -q --detach ../linked HEAD~", "../linked");
}

#[test]
fn in_a_shallow_clone() {
    assert_runs("", "git clone -q --no-local --depth=1 . ../shallow", "../shallow");
}

#[test]
fn with_sha256() {
    assert_runs("--object-format=sha256", "", "");
}

#[test]
fn with_crlf_checkouts() {
    assert_runs("", "git config core.autocrlf true; git config core.safecrlf true", "");
}
