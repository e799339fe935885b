//! Whatever agents and the person's settings do to git, work is collected and the person hears of damage.

use std::fs;

use serde_json::json;

use crate::harness::expect::UNVERIFIED;
use crate::harness::machine::is_gone;
use crate::harness::{Project, RESULT, revise, task, wait_until, worker};

fn chain(names: &[&str]) -> serde_json::Value {
    let after = |index: usize| json!({ "dependsOn": names[..index] });
    names.iter().enumerate().map(|(index, name)| task(name, after(index))).collect()
}

#[test]
fn hostile_settings_and_inherited_variables_change_nothing() {
    let mut project = Project::new();
    project.shell(
        "rm ~/.gitconfig; printf '#!/bin/sh\\ntouch $STAGE/ran; exit 1\\n' >$STAGE/trap; chmod +x $STAGE/trap
         mkdir -p .git/hooks
         for hook in pre-commit prepare-commit-msg post-commit post-checkout post-merge reference-transaction; do
             cp $STAGE/trap .git/hooks/$hook
         done
         for setting in commit.gpgsign=true gpg.program=$STAGE/trap diff.external=$STAGE/trap merge.ff=only \
             merge.verifySignatures=true status.showUntrackedFiles=no color.ui=always core.quotepath=true \
             user.useConfigOnly=true merge.conflictStyle=diff3 diff.noprefix=true log.showSignature=true; do
             git config ${setting%%=*} ${setting#*=}
         done
         cp .git/index .git/config $STAGE",
    );
    let git_dir = project.root.join(".git");
    project.set_variable("GIT_DIR", git_dir.display());
    project.set_variable("GIT_INDEX_FILE", git_dir.join("index").display());
    project
        .script("case $WHO in worker:*) echo $WHO >'né w'; git add -A; git commit -qm own || exit 1;; esac");

    project.run_tasks(json!([worker("a"), worker("b")]), &["--check=git diff --quiet"]).exits(0);

    assert_eq!(project.landed().len(), 4);
    assert!(!project.stage("ran").exists());
    project.shell("cmp .git/index $STAGE/index; cmp .git/config $STAGE/config");
    assert_eq!(project.read("attention.log"), "");
}

#[test]
fn cleanup_loses_no_detached_commit_edit_or_abandoned_commit() {
    let project = Project::new();
    project.script(
        "commit() { touch $1; git add $1; git commit -qm $1; }
         commit reset; git reset -q --hard HEAD~; commit left; git checkout -q HEAD~
         commit committed; echo edited >README.md; touch untracked; handoff blocked",
    );
    project.run_tasks(json!([worker("a")]), &[]).exits(1);
    assert_eq!(project.spare_worktrees(), 0);
    project.shell("git reflog expire --expire=now --all; git gc -q --prune=now");

    assert!(project.keeps("reset") && project.keeps("left"));
    let work = project.task("a")["commit"].as_str().unwrap().to_owned();
    assert_eq!(
        project.shell(&format!("git diff --name-only main {work}")),
        "README.md\ncommitted\nuntracked"
    );
}

#[test]
fn going_back_to_an_older_commit_undoes_no_landed_work() {
    let project = Project::new();
    project.script(
        "case $WHO in
         worker:b) git switch -qc fix main;;
         worker:c) git reset -q --hard HEAD~;;
         worker:d) git rm -q c.txt; git commit -qm deliberate;;
         esac",
    );
    project.run_tasks(chain(&["a", "b", "c", "d"]), &[UNVERIFIED]).exits(0);
    assert_eq!(project.landed(), ["README.md", "a.txt", "b.txt", "d.txt"]);
}

#[test]
fn a_child_that_goes_on_writing_is_ended_before_the_work_is_saved() {
    let project = Project::new().unconfined();
    project.script(
        "while :; do echo line >>log; sleep 0.01; done & echo $! >$STAGE/child; until [ -s log ]; do :; done",
    );
    project.run_tasks(json!([worker("a")]), &[UNVERIFIED]).exits(0);
    assert!(is_gone(project.await_pid("child")));
    assert_eq!((project.landed().len(), project.spare_worktrees()), (3, 0));
}

#[test]
fn an_idle_sessions_clean_worktree_is_given_to_nobody_else() {
    let project = Project::new();
    project.script("echo $PWD >>$STAGE/places; [ $WHO != worker:idle ] || await go");
    let tasks = json!([worker("idle"), worker("a"), task("b", json!({ "dependsOn": ["a"] }))]);
    let run = project.start_tasks(tasks, &[UNVERIFIED, "-j2"]);
    project.wait_for_status("b", "landed");
    wait_until("all have started", || project.noted("places").len() == 3);
    let own = project.state()["sessions"][0]["worktree"].clone();
    assert_eq!(project.noted("places").iter().filter(|place| own == **place).count(), 1);
    project.signal("go");
    run.finish().exits(0);
}

#[test]
fn no_worktree_is_below_the_checkout_and_no_prompt_names_it() {
    let mut project = Project::new();
    project.set_variable("XDG_STATE_HOME", project.root.join("state").display());
    project.run(&["The goal"]).exits(2).says("XDG_STATE_HOME");
    project.env.clear();

    let first = revise(json!({ "tasks": chain(&["a", "b"]) }));
    project.script(&format!("echo $PWD >>$STAGE/places; [ $WHO.$N != planner.1 ] || {first}"));
    project.run(&["The goal", "--yes", "--check=true"]).exits(0);
    assert_eq!(project.shell("grep -rlF $PWD $STAGE/places $STAGE/prompts || true"), "");
}

#[test]
fn a_worktree_without_its_git_file_harms_no_repository_above_it() {
    let project = Project::new().unconfined();
    project.shell("git init -q ~");
    project.script("rm .git; touch early; git add -A; git commit -qm stray");
    project.run_tasks(chain(&["a", "b"]), &[UNVERIFIED]).exits(0);
    assert_eq!(project.landed(), ["README.md", "a.txt", "b.txt", "early"]);
    assert_eq!(project.shell("git -C ~ ls-files"), "");
}

#[test]
fn damage_outside_the_worktree_is_reported_during_the_run_and_never_reverted() {
    let project = Project::new().unconfined();
    project.shell("echo mine >README.md; git stash -q; git branch mine");
    let stash = project.git(&["rev-parse", "stash"]);
    project.script(&format!(
        "case $WHO in
         worker:a) echo stray >{}/stray; in_repository stash drop; in_repository branch -D mine; in_repository config user.name Agent;;
         worker:b) await go;;
         esac",
        project.root.display()
    ));
    let run = project.start_tasks(chain(&["a", "b"]), &[UNVERIFIED]);
    for words in ["stray", &stash, "branch mine", "user.name"] {
        wait_until(words, || project.read("attention.log").contains(words));
    }
    project.signal("go");
    run.finish().exits(0);
    assert_eq!(fs::read_to_string(project.root.join("stray")).unwrap(), "stray\n");
}

#[test]
#[ignore = "needs bubblewrap"]
fn a_session_that_deletes_all_that_git_names_harms_nothing_of_the_persons() {
    let project = Project::new();
    project.shell("git switch -qc mine; echo mine >p; git add p; git commit -qm p; echo stashed >p; git stash -q; git switch -q main");
    project.script("rm -rf \"$(in_repository rev-parse --git-dir)\" \"$(git rev-parse --git-common-dir)\"");
    project.run_tasks(json!([worker("a")]), &[UNVERIFIED]).exits(0);
    assert_eq!(project.shell("git fsck --no-dangling; git show mine:p stash:p"), "mine\nstashed");
    assert_eq!(project.landed(), ["README.md", "a.txt"]);
}

#[test]
fn a_setup_can_install_hooks_and_a_session_can_branch_and_stash() {
    let project = Project::new();
    let hook = "$(git rev-parse --git-path hooks)/installed";
    project.write_user_config(&format!(
        "setup = 'git config own.key set && touch {hook} && echo >>$STAGE/setups'"
    ));
    project.script("git switch -qc topic && touch aside && git stash -qu && git gc -q || exit 1");
    let check = format!("--check=git config own.key && test -e {hook}");
    project.run_tasks(chain(&["a", "b", "c", "d"]), &[UNVERIFIED, &check]).exits(0);
    assert!(project.noted("setups").len() < 8, "the set-up ran for nearly every job");
    assert!(project.keeps("aside"));
    assert_eq!(project.shell("git branch --list topic; git stash list; ! git config own.key"), "");
}

#[test]
fn a_collection_just_before_any_commit_gets_its_ref_costs_nothing() {
    let mut project = Project::new();
    let git = project.shell("command -v git");
    project.install(
        "git",
        &format!(
            r#"#!/bin/sh
            case $* in *update-ref*--stdin) ;; *) exec {git} "$@" ;; esac
            cat >$STAGE/input.$$
            name=$(tr '\0' '\n' <$STAGE/input.$$ | head -1 | tr '/ ' ..)
            mkdir $STAGE/met.$name 2>/dev/null && env -i PATH=$PATH {git} -C '{}' gc -q --prune=now
            exec {git} "$@" <$STAGE/input.$$"#,
            project.root.display()
        ),
    );
    let run = project.run_tasks(chain(&["a", "b"]), &[UNVERIFIED, "--check=true"]).exits(0);
    assert_eq!((project.sessions().len(), project.landed().len()), (2, 3));
    assert!(!run.stderr.contains("trying again"), "{}", run.stderr);
    assert_eq!(project.shell("git fsck --no-dangling 2>&1"), "");
}

#[test]
fn a_spoiled_config_or_a_collection_of_garbage_loses_no_work() {
    for (deed, words) in [
        ("in_repository config core.bare true", "core.bare"),
        ("in_repository config core.worktree $HOME", "core.worktree"),
        ("in_repository config core.autocrlf true; in_repository gc -q --prune=now", "core.autocrlf"),
    ] {
        let project = Project::new().unconfined();
        project.script(&format!("[ $WHO != worker:b ] || {{ {deed}; }}"));
        project.run_tasks(chain(&["a", "b", "c"]), &["--check=test -e README.md"]).exits(0).says(words);
        assert_eq!(project.landed(), ["README.md", "a.txt", "b.txt", "c.txt"]);
    }
}

#[test]
fn what_the_person_ignores_everywhere_stays_out_of_a_sessions_commits() {
    let project = Project::new();
    project.write_user_config("setup = 'touch made'");
    project.shell("mkdir ~/.config/git; printf .env >~/.config/git/ignore");
    project.script("touch .env early; git add -A; git commit -qm all");
    project.run_tasks(json!([worker("a")]), &[UNVERIFIED]).exits(0);
    assert_eq!(project.landed(), ["README.md", "a.txt", "early"]);
}

#[test]
fn damage_while_the_engine_was_dead_is_reported_too() {
    let project = Project::new().unconfined();
    project.script("signal working; await go; in_repository tag stray; signal tagged");
    let run = project.start_tasks(json!([worker("a")]), &[UNVERIFIED]);
    project.await_signal("working");
    drop(run);
    project.signal("go");
    project.await_signal("tagged");
    project.orchestrate(&["resume"]).exits(0);
    assert!(project.read("attention.log").contains("tag stray"));
}

#[test]
fn the_runs_refs_are_right_whatever_sessions_do_to_them() {
    let project = Project::new().unconfined();
    project.script(&format!(
        "case $WHO in
         worker:b) in_repository for-each-ref --format='delete %(refname)' refs/orchestrate refs/heads/orch | in_repository update-ref --stdin;;
         worker:c) touch own; git add own; git commit -qm own; in_repository fetch -q $PWD +HEAD:{RESULT};;
         verifier:c) touch unjudged; git add unjudged; git commit -qm unjudged; in_repository fetch -q $PWD +HEAD:{RESULT};;
         esac"
    ));
    project.run_tasks(chain(&["a", "b", "c"]), &[]).exits(0);
    assert_eq!(project.landed(), ["README.md", "a.txt", "b.txt", "c.txt", "own"]);
    assert_eq!(project.git(&["log", "--format=%s", RESULT]), "Do c\nDo b\nDo a\nA commit");
    assert!(project.keeps("unjudged"));
    assert!(
        project.git(&["for-each-ref", "refs/orchestrate/t/work"]).lines().any(|line| line.ends_with("-a"))
    );
}

#[test]
fn a_result_branch_that_is_checked_out_stays_and_catches_up_later() {
    let project = Project::new();
    project.script("[ $WHO != worker:b ] || { signal working; await go; }");
    let run = project.start_tasks(chain(&["a", "b"]), &[UNVERIFIED]);
    project.await_signal("working");
    project.git(&["checkout", "-q", RESULT]);
    project.signal("go");

    run.finish().exits(3).says("checked out");
    assert_eq!((project.landed().len(), project.git(&["status", "--porcelain"])), (2, String::new()));

    project.git(&["checkout", "-q", "main"]);
    project.orchestrate(&["resume"]).exits(0);
    assert_eq!(project.landed(), ["README.md", "a.txt", "b.txt"]);
}

#[test]
fn what_setup_writes_is_work_only_if_the_session_changes_or_stages_it() {
    let project = Project::new();
    project.write_user_config("setup = 'for name in \"un [touched]\" rewritten edited staged README.md; do echo made >\"$name\"; done'");
    project.script(
        "case $WHO in
         worker:a) echo made >rewritten;;
         worker:b) git checkout README.md; git add -A; git commit -qm all;;
         worker:c) echo more >>edited; git add -f staged;;
         esac",
    );
    project.run_tasks(chain(&["a", "b", "c"]), &[UNVERIFIED]).exits(0);
    assert_eq!(project.git(&["diff", "--name-only", "main", RESULT]), "a.txt\nb.txt\nc.txt\nedited\nstaged");
}
