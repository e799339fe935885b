//! `merge` moves the person's branch only to a checked commit, and overwrites nothing of theirs.

use std::fs;

use serde_json::json;

use crate::harness::expect::after;
use crate::harness::{Project, RESULT, Running, worker};

/// A run that has added `a.txt`, under this check.
fn done(check: &str) -> Project {
    let project = Project::new();
    project.run_tasks(json!([worker("a")]), &["--verifiers", "planned", "--check", check]).exits(0);
    project
}

fn commit(project: &Project, path: &str) -> String {
    project.write(path, "Mine.\n");
    project.commit();
    at(project, "main")
}

fn at(project: &Project, rev: &str) -> String {
    project.git(&["rev-parse", rev])
}

#[test]
fn an_unmoved_base_is_fast_forwarded_beside_other_uncommitted_work() {
    let project = done("true");
    project.write("README.md", "Edited.\n");
    project.write("notes", "Untracked.\n");
    project.git(&["config", "branch.main.mergeOptions", "--no-ff --squash"]);

    project.orchestrate(&["merge"]).exits(0).says("fast-forward");

    assert_eq!(at(&project, "main"), at(&project, RESULT));
    assert_eq!(project.git(&["status", "--porcelain"]), " M README.md\n?? notes");
    project.orchestrate(&["merge"]).exits(0).says("already");
}

#[test]
fn a_moved_base_gets_the_merged_commit_that_was_set_up_and_checked() {
    let project = Project::new();
    project.write("orchestrate.toml", "setup = \"git rev-parse HEAD > $STAGE/set-up\"");
    let check = "git rev-parse HEAD > $STAGE/checked";
    project.run_tasks(json!([worker("a")]), &["--verifiers", "planned", "--check", check]).exits(0);
    let moved = commit(&project, "b.txt");

    project.orchestrate(&["merge"]).exits(0).says("passed the checks");

    for file in ["set-up", "checked"] {
        assert_eq!(fs::read_to_string(project.stage(file)).unwrap().trim(), at(&project, "main"));
    }
    assert_eq!([at(&project, "main^1"), at(&project, "main^2")], [moved, at(&project, RESULT)]);
    assert_eq!(project.git(&["status", "--porcelain"]), "");
    assert_eq!(project.spare_worktrees(), 0);
}

#[test]
fn a_red_or_conflicting_merge_moves_nothing() {
    let project = done("! ls a.txt b.txt");
    let moved = commit(&project, "b.txt");
    project.orchestrate(&["merge"]).exits(1).says("`! ls a.txt b.txt` failed (exit 1)").says("a.txt\nb.txt");
    assert_eq!(at(&project, "main"), moved);

    let moved = commit(&project, "a.txt");
    project.orchestrate(&["merge"]).exits(1).says("conflicts with the result in a.txt");
    assert_eq!((at(&project, "main"), project.git(&["status", "--porcelain"])), (moved, String::new()));
}

#[test]
fn no_untracked_staged_or_ignored_file_is_overwritten_in_any_checkout() {
    let project = done("true");
    let (base, other) = (at(&project, "main"), project.stage("other"));
    project.git(&["switch", "-q", "-c", "elsewhere"]);
    project.git(&["worktree", "add", "-q", other.to_str().unwrap(), "main"]);
    project.git(&["config", "merge.autoStash", "true"]);
    fs::write(other.join("a.txt"), "Mine.").unwrap();

    for step in
        ["true", "git add a.txt", "git reset -q; echo a.txt > $(git rev-parse --git-path info/exclude)"]
    {
        Running::start(project.command("sh").args(["-c", step]).current_dir(&other)).finish().exits(0);
        project.orchestrate(&["merge"]).exits(2).says("a.txt");
        assert_eq!(fs::read_to_string(other.join("a.txt")).unwrap(), "Mine.");
        assert_eq!(at(&project, "main"), base);
    }

    fs::remove_file(other.join("a.txt")).unwrap();
    project.orchestrate(&["merge"]).exits(0);
    assert!(other.join("a.txt").exists() && !project.root.join("a.txt").exists());
}

#[test]
fn a_branch_that_moves_during_the_checks_is_left_alone_and_ctrl_c_ends_them() {
    let project = done(
        "test ! -e b.txt || { touch $STAGE/signals/checking; until [ -e $STAGE/signals/go ]; do sleep 0.02; done; }",
    );
    commit(&project, "b.txt");
    let start = || {
        let _ = fs::remove_file(project.stage("signals/checking"));
        let merge = project.start(&["merge"]);
        project.await_signal("checking");
        merge
    };
    drop(start());
    let merge = start();
    Running::start(project.command("sh").args(["-c", &format!("kill -INT {}", merge.child.id())]))
        .finish()
        .exits(0);
    merge.finish().exits(3).says("interrupted");

    let merge = start();
    project.orchestrate(&["merge"]).exits(2).says("another");
    project.orchestrate(&["clean", "--force"]).exits(0).says("being merged");
    project.git(&["reset", "-q", "--hard", "HEAD~"]);
    let moved = at(&project, "main");
    project.signal("go");
    merge.finish().exits(2).says("has moved meanwhile");
    assert_eq!(at(&project, "main"), moved);
}

#[test]
fn a_run_that_is_not_done_says_what_is_missing_and_needs_a_flag() {
    let project = Project::new();
    project.script("[ $WHO != worker:b ] || await go");
    let run = project.start_tasks(json!([worker("a"), worker("b")]), &["--verifiers", "planned"]);
    project.wait_for_status("a", "landed");

    project.orchestrate(&["merge"]).exits(2).says("b has not landed (running)").says("--partial");
    assert!(!project.root.join("a.txt").exists());
    project.orchestrate(&["merge", "--partial"]).exits(0).says("b has not landed");
    assert!(project.root.join("a.txt").exists());

    project.signal("go");
    run.finish().exits(0);
    project.orchestrate(&["merge"]).exits(0);
    assert_eq!(at(&project, "main"), at(&project, RESULT));
}

#[test]
fn into_names_a_local_branch_which_need_not_be_checked_out() {
    let project = done("true");
    let base = at(&project, "main");
    project.git(&["branch", "release"]);
    project.git(&["tag", "v1"]);
    for bad in ["v1", "release~0", "nowhere"] {
        project.orchestrate(&["merge", "--into", bad]).exits(2).says("no local branch");
    }
    project.orchestrate(&["merge", "--into", "release"]).exits(0);
    assert_eq!([at(&project, "release"), at(&project, "main")], [at(&project, RESULT), base]);

    project.git(&["bisect", "start"]);
    project.git(&["switch", "-q", "--detach"]);
    project.orchestrate(&["merge"]).exits(2).says("bisected");
}

#[test]
#[ignore = "needs bubblewrap"]
fn the_merged_commit_is_checked_in_the_sandbox() {
    let project = Project::new();
    let check = format!("touch {} || true", project.root.join("escaped").display());
    let agent = "echo a > a.txt; echo 'Status: success' > $ORCHESTRATE_OUTBOX/handoff.md";
    let plan = project.plan_file(json!({ "tasks": [worker("a")], "checks": [check] }));
    project
        .orchestrate(&["run", "--plan", &plan, "--no-replan", "--verifiers", "planned", "--agent-cmd", agent])
        .exits(0);
    commit(&project, "b.txt");

    project.orchestrate(&["merge"]).exits(0).says("passed the checks");
    assert!(!project.root.join("escaped").exists());
}

#[test]
fn the_persons_changes_to_the_result_are_checked_and_taken() {
    let project = Project::new();
    let (tasks, check) = (json!([worker("a"), after("b", "a")]), "test ! -e bad");
    project.run_tasks(tasks, &["--verifiers", "planned", "--check", check]).exits(0);
    let by_hand = |script| project.shell(&format!("git switch -q {RESULT}; {script}; git switch -q main"));

    by_hand("touch bad; git add bad; git commit -qm Bad");
    project.orchestrate(&["merge"]).exits(1).says("`test ! -e bad` failed");
    project.pr(&["--dry-run"]).exits(1).says("`test ! -e bad` failed");
    by_hand("git reset -q --hard HEAD~2");
    project.orchestrate(&["merge"]).exits(0).says("a fast-forward that passed the checks");
    assert_eq!(project.git(&["ls-files"]), "README.md\na.txt");
}

#[test]
#[ignore = "needs ssh-keygen"]
fn a_merge_is_signed_throughout_or_not_made() {
    let project = done("true");
    let moved = commit(&project, "b.txt");
    project.shell(
        "git config commit.gpgSign true; git config gpg.format ssh
         git config user.signingKey $STAGE/key; git config gpg.ssh.allowedSignersFile $STAGE/signers",
    );
    project.orchestrate(&["merge"]).exits(2).says("could not be signed");
    assert_eq!(at(&project, "main"), moved);

    project.shell(
        "cd $STAGE; ssh-keygen -q -t ed25519 -N '' -f key; echo tester@example.com $(cat key.pub) >signers",
    );
    project.orchestrate(&["merge"]).exits(0);
    assert_eq!(project.git(&["log", "--format=%G?", &format!("{moved}..main")]), "G\nG");
    assert_eq!(at(&project, "main^2^{tree}"), at(&project, &format!("{RESULT}^{{tree}}")));
    project.orchestrate(&["merge"]).exits(0).says("already");
    project.orchestrate(&["clean"]).exits(0).says("removed");
}
