//! `drop`, `tell --task` and `sync` replay a result that has landed.

use serde_json::{Value, json};

use crate::harness::expect::{UNVERIFIED, after, assert_has, assert_lacks, publish, subplanner};
use crate::harness::{Project, RESULT, task, worker};

/// A finished run with a planner and verifiers, whose tasks landed in the order of their names.
fn night(tasks: Value, acts: &[(&str, &str)], check: &str) -> Project {
    let (project, first) = (Project::new(), publish(tasks));
    project.acts(&[&[("planner.1", first.as_str())], acts].concat());
    project.run(&["The goal", "--yes", "--check", check, "--jobs", "1"]).exits(0);
    project
}

/// Workers that land in this order, since they share a lane, and of which none depends on another.
fn in_turn(names: &[&str]) -> Value {
    names.iter().map(|name| task(name, json!({ "pathsAllowed": ["*"] }))).collect()
}

fn subjects(project: &Project) -> String {
    project
        .git(&["log", "--reverse", "--topo-order", "--format=%s", &format!("main..{RESULT}")])
        .replace('\n', ", ")
}

/// The sessions that `act` costs.
fn cost(project: &Project, act: impl FnOnce()) -> Vec<String> {
    let before = project.sessions().len();
    act();
    project.sessions().split_off(before)
}

#[test]
fn a_landed_task_is_dropped_at_no_session_and_its_dependants_only_when_told() {
    let mut tasks = in_turn(&["a", "b", "c"]);
    tasks.as_array_mut().unwrap().push(task("d", json!({ "dependsOn": ["b"], "pathsAllowed": ["*"] })));
    let project = night(tasks, &[], "ls >>$STAGE/checked");
    let old = project.git(&["rev-parse", RESULT]);

    project.orchestrate(&["drop", "b"]).exits(2).says("These depend on b: d").says("--with-dependants");
    assert_eq!(project.git(&["rev-parse", RESULT]), old);
    let sessions = cost(&project, || _ = project.orchestrate(&["drop", "b", "--with-dependants"]).exits(0));

    assert_eq!((sessions.len(), subjects(&project)), (0, "Do a, Do c".into()));
    assert!(project.staged("checked").ends_with("README.md\na.txt\nc.txt\n"));
    assert_eq!(project.git(&["rev-parse", &format!("refs/orchestrate/t/replaced/{old}")]), old);
    assert_has(
        &project.read("report.md"),
        &["**Done**", "The audit did not see this: b, d dropped", "unit-test-verified: Do c"],
    );
    assert_lacks(&project.read("attention.log"), &["someone else"]);
    project.orchestrate(&["merge"]).exits(0).says("fast-forward");
    project.orchestrate(&["drop", "a"]).exits(2).says("on the base branch already");
}

#[test]
fn a_task_that_is_red_without_the_dropped_one_goes_back_alone() {
    let acts = [("worker:b.2", "ls >$STAGE/seen; echo own >needed")];
    let check = "test ! -e b.txt || test -e a.txt || test -e needed";
    let project = night(in_turn(&["a", "b", "c"]), &acts, check);

    let sessions = cost(&project, || _ = project.orchestrate(&["drop", "a"]).exits(0));

    assert_eq!(sessions, ["worker:b", "verifier:b"]);
    assert_eq!(
        (subjects(&project), project.staged("seen")),
        ("Do b, Do c".into(), "README.md\nb.txt\n".into())
    );
    assert_eq!(project.landed(), ["README.md", "b.txt", "c.txt", "needed"]);
}

#[test]
fn amended_tasks_keep_their_places_and_one_commit_each() {
    let acts = [
        ("worker:a.2", "echo new >more-a"),
        ("worker:c.2", "cat more-a >more-c"),
        ("worker:c.1", "touch c; handoff success '## Commit message\nfeat: c'"),
    ];
    let project = night(in_turn(&["a", "b", "c"]), &acts, "true");

    let sessions = cost(&project, || {
        project.orchestrate(&["tell", "--task", "c", "Copy it"]).exits(0);
        project.orchestrate(&["tell", "--task", "a", "Say new"]).exits(0).says("resume");
        project.orchestrate(&["resume"]).exits(0);
    });

    assert_eq!(sessions, ["worker:a", "verifier:a", "worker:c", "verifier:c"]);
    assert_has(&project.prompt("worker:a", 2), &["Say new"]);
    assert_eq!(
        (subjects(&project), project.delivered("more-c")),
        ("Do a, Do b, feat: c".into(), "new".into())
    );
    assert_eq!(project.git(&["show", "--name-only", "--format=", &format!("{RESULT}~2")]), "a.txt\nmore-a");
}

#[test]
fn an_amendment_that_fails_holds_back_only_its_dependants() {
    let project = Project::new();
    project.acts(&[("worker:a.2", "handoff blocked"), ("worker:c.*", "await go")]);
    let run = project.start_tasks(json!([worker("a"), after("b", "a"), worker("c")]), &[UNVERIFIED]);
    project.wait_for_status("b", "landed");
    project.signal("go");
    run.finish().exits(0);

    project.orchestrate(&["tell", "--task", "a", "Do the impossible"]).exits(0);
    project.orchestrate(&["resume"]).exits(1);
    assert_eq!(project.landed(), ["README.md", "c.txt"]);
    project.orchestrate(&["retry", "a"]).exits(0);
    project.orchestrate(&["resume"]).exits(0);
    assert_eq!((subjects(&project), project.times("worker:b")), ("Do c, Do a, Do b".into(), 1));
}

#[test]
fn sync_follows_a_rewritten_base_and_a_conflict_goes_to_its_task_alone() {
    let project = Project::new();
    project.write("mistake", "Oops.");
    project.commit();
    project.acts(&[("worker:b.2", "cp b.txt $STAGE/seen; echo both >b.txt; handoff success")]);
    project.run_tasks(in_turn(&["a", "b", "c"]), &[UNVERIFIED]).exits(0);
    project.shell("git reset -q --hard HEAD~; echo theirs >b.txt; git add .; git commit -qm Moved");
    project.orchestrate(&["merge"]).exits(2).says("would bring it back").says("orchestrate sync");
    project.pr(&["--each", "--dry-run"]).exits(2).says("would bring it back");

    let sessions = cost(&project, || _ = project.orchestrate(&["sync"]).exits(0));

    assert_eq!((sessions, subjects(&project)), (vec!["worker:b".into()], "Do a, Do b, Do c".into()));
    assert_has(&project.staged("seen"), &["<<<<<<<", "theirs", "worker:b"]);
    project.orchestrate(&["sync"]).exits(0).says("on main already");
    project.orchestrate(&["merge"]).exits(0).says("fast-forward");
    assert_eq!(project.git(&["log", "--", "mistake"]), "");
}

#[test]
fn the_persons_commits_are_carried_by_replays_and_by_a_run_that_goes_on() {
    let more = publish(json!([worker("d")]));
    let project = night(in_turn(&["a", "b", "c"]), &[("planner.3", &more)], "true");
    let by_hand = |script| project.shell(&format!("git switch -q {RESULT}; {script}; git switch -q main"));
    by_hand(
        "git reset -q --hard HEAD~; echo mine >mine; git add .; git commit -qm Mine --author 'A <a@example.com>'",
    );

    let sessions = cost(&project, || {
        project.orchestrate(&["drop", "a"]).exits(0);
        project.shell("git commit -q --allow-empty -m Moved");
        project.orchestrate(&["sync"]).exits(0);
    });
    assert_eq!((sessions.len(), subjects(&project)), (0, "Do b, Mine".into()));
    assert_eq!(project.git(&["log", "-1", "--format=%an", RESULT]), "A");
    project.assert_tasks(&[("c", "dropped", 0)]);

    project.orchestrate(&["tell", "Add d"]).exits(0);
    by_hand("git commit -q --allow-empty -m More");
    project.orchestrate(&["resume"]).exits(0);
    assert_eq!(subjects(&project), "Do b, Mine, More, Do d");
    assert_lacks(&project.read("report.md"), &["did not see"]);
}

#[test]
fn an_edit_of_the_plan_keeps_the_persons_commit() {
    let project = Project::new();
    project.run_tasks(json!([worker("a")]), &[UNVERIFIED]).exits(0);
    project
        .shell(&format!("git switch -q {RESULT}; git commit -q --allow-empty -m Mine; git switch -q main"));
    let mut plan: Value = serde_json::from_str(&project.read("plan.json")).unwrap();
    plan["tasks"].as_array_mut().unwrap().push(worker("b"));
    std::fs::write(project.file("plan.json"), plan.to_string()).unwrap();

    project.orchestrate(&["resume"]).exits(0);
    assert_eq!(subjects(&project), "Do a, Mine, Do b");
}

#[test]
fn a_subplanners_tasks_are_replayed_dropped_and_amended_one_by_one() {
    let (inner, mut sub) = (publish(in_turn(&["x", "y", "z"])), subplanner("sub"));
    sub["pathsAllowed"] = json!(["*"]);
    let tasks = json!([in_turn(&["a"])[0], sub, in_turn(&["b"])[0]]);
    let project = night(tasks, &[("subplanner:sub.1", &inner), ("worker:sub/y.2", "echo new >new")], "true");

    let sessions = cost(&project, || {
        project.orchestrate(&["drop", "a"]).exits(0);
        project.orchestrate(&["drop", "sub/x"]).exits(0);
        project.orchestrate(&["tell", "--task", "y", "More"]).exits(0);
        project.orchestrate(&["resume"]).exits(0);
    });

    assert_eq!(sessions, ["worker:sub/y", "verifier:sub/y"]);
    assert_eq!(subjects(&project), "Do y, Do z, Do sub, Do b");
    assert_eq!(project.landed(), ["README.md", "b.txt", "new", "sub-y.txt", "sub-z.txt"]);
}

#[test]
fn work_that_is_under_way_does_not_bring_a_dropped_task_back() {
    let project = Project::new();
    let inner = publish(json!([worker("x"), after("y", "x")]));
    project.acts(&[
        ("worker:late.1", "await dropped"),
        ("worker:gate.1", "await landed"),
        ("subplanner:sub.1", &inner),
        ("worker:sub/y.1", "signal working; await dropped"),
    ]);
    let sub = task("sub", json!({ "type": "subplanner", "dependsOn": ["gate"] }));
    let run =
        project.start_tasks(json!([worker("a"), worker("gate"), after("late", "gate"), sub]), &[UNVERIFIED]);
    project.wait_for_status("a", "landed");
    project.signal("landed");
    project.await_signal("working");

    project.orchestrate(&["drop", "a"]).exits(0);
    project.signal("dropped");
    run.finish().exits(0);

    assert_eq!(project.landed(), ["README.md", "gate.txt", "late.txt", "sub-x.txt", "sub-y.txt"]);
    assert_lacks(&subjects(&project), &["Do a"]);
}

#[test]
fn a_drop_that_is_killed_is_run_again() {
    let check = "test -e a.txt || test ! -e b.txt || { touch $STAGE/signals/checking; until [ -e $STAGE/signals/go ]; do sleep 0.02; done; }";
    let project = night(in_turn(&["a", "b"]), &[], check);
    let first = project.start(&["drop", "a"]);
    project.await_signal("checking");
    drop(first);
    project.orchestrate(&["merge"]).exits(2).says("is not done");
    project.signal("go");

    assert!(cost(&project, || _ = project.orchestrate(&["drop", "a"]).exits(0)).is_empty());
    assert_eq!(subjects(&project), "Do b");
}

#[test]
fn a_run_that_was_closed_short_stays_so_and_wakes_nobody() {
    let project = Project::new();
    let first = publish(in_turn(&["a", "b"]));
    project.acts(&[("planner.1", &first), ("planner.*", "handoff partial")]);
    project.start_planning(&[UNVERIFIED]).finish().exits(1);

    assert!(cost(&project, || _ = project.orchestrate(&["drop", "a"]).exits(0)).is_empty());
    assert_eq!((subjects(&project), &project.state()["status"]), ("Do b".into(), &json!("failed")));
}

#[test]
fn a_conflict_that_a_subplanner_has_resolved_is_not_met_again() {
    let project = Project::new();
    project.acts(&[
        ("subplanner:sub.1", &publish(json!([worker("x")]))),
        ("worker:sub/x.*", "signal opened; await landed; echo x >both"),
        ("worker:[ab].*", "await opened; [ $WHO = worker:a ] || echo b >both"),
        ("worker:sub/merge-1.*", "echo b and x >both; handoff success"),
    ]);
    let run = project.start_tasks(json!([worker("a"), after("b", "a"), subplanner("sub")]), &[UNVERIFIED]);
    project.wait_for_status("b", "landed");
    project.signal("landed");
    run.finish().exits(0);

    let sessions = cost(&project, || {
        for file in ["first", "second"] {
            project.shell(&format!("touch {file}; git add .; git commit -qm Moved"));
            project.orchestrate(&["sync"]).exits(0);
        }
    });

    assert_eq!((sessions.len(), project.delivered("both")), (0, "b and x".into()));
    assert_eq!(project.landed(), ["README.md", "a.txt", "b.txt", "both", "first", "second", "sub-x.txt"]);
    project.orchestrate(&["drop", "sub/x"]).exits(2).says("was merged with other work");
}

#[test]
fn a_shared_changelog_ties_no_task_to_another() {
    let project = Project::new();
    project.write("LOG", "Log\n");
    project.commit();
    project.acts(&[("worker:*", "echo $ORCHESTRATE_TASK >>LOG")]);
    let plan = project.plan_file(json!({ "sharedPaths": ["LOG"], "tasks": in_turn(&["a", "b", "c", "d"]) }));
    project.run(&[UNVERIFIED, "--plan", &plan, "--no-replan"]).exits(0);

    let sessions = cost(&project, || _ = project.orchestrate(&["drop", "a"]).exits(0));
    assert_eq!((sessions.len(), project.delivered("LOG").as_str()), (0, "Log\nb\nc\nd"));

    project.shell(&format!("git switch -q {RESULT}; git rm -q b.txt; sed -i.old /^b/d LOG; rm LOG.old; git commit -qam 'Undo b'; git switch -q main"));
    project.orchestrate(&["pr", "--each", "--dry-run"]);
    assert_eq!(project.git(&["show", "orch/t/task/d:LOG"]), "Log\nd");
    assert_lacks(&project.git(&["log", "--format=%s", "orch/t/task/d"]), &["Undo b"]);
}

#[test]
fn a_task_that_the_person_took_off_stays_off_through_a_retry() {
    let project = Project::new();
    project.acts(&[("worker:c.1", "handoff blocked")]);
    project.run_tasks(in_turn(&["a", "b", "c"]), &[UNVERIFIED]).exits(1);

    project.git(&["branch", "-f", RESULT, &format!("{RESULT}~1")]);
    project.orchestrate(&["retry", "c"]).exits(0);
    project.orchestrate(&["resume"]).exits(0);

    assert_eq!(subjects(&project), "Do a, Do c");
}

#[test]
fn a_commit_that_the_base_has_dropped_does_not_come_back_through_the_persons_merge() {
    let project = night(in_turn(&["a"]), &[], "true");
    project.write("secret", "");
    project.commit();
    project.shell(&format!(
        "git switch -q {RESULT}; git merge -q --no-edit main; git switch -q main; git reset -q --hard HEAD~1"
    ));

    project.orchestrate(&["merge"]).exits(2).says("would bring it back");
    project.orchestrate(&["sync"]).exits(0);
    project.orchestrate(&["merge"]).exits(0);

    assert_eq!(project.git(&["ls-files"]), "README.md\na.txt");
}

#[test]
fn the_dependants_of_a_scope_are_named_for_its_tasks_and_a_copy_on_the_base_cannot_be_dropped() {
    let inner = publish(in_turn(&["x", "y"]));
    let project = night(json!([subplanner("s"), after("d", "s")]), &[("subplanner:s.1", &inner)], "true");

    project.orchestrate(&["drop", "s/x"]).exits(2).says("These depend on s/x: d");
    project.git(&["cherry-pick", RESULT]);
    project.orchestrate(&["drop", "d"]).exits(2).says("d is on the base branch already");
}

#[test]
fn an_amendment_is_in_its_tasks_diff_and_a_branch_that_is_behind_its_remote_can_be_merged_into() {
    let project = night(in_turn(&["a"]), &[], "true");
    project.shell(&format!(
        "git switch -q {RESULT}; touch mine; git add mine; git commit -q --amend --no-edit; git switch -q --detach main
         touch new; git add new; git commit -qm New; git update-ref refs/remotes/origin/main HEAD; git switch -q main"
    ));

    project.orchestrate(&["diff", "a", "--stat"]).exits(0).says("mine");
    project.orchestrate(&["sync", "--onto", "origin/main"]).exits(0);
    project.orchestrate(&["merge"]).exits(0);

    assert_eq!(project.git(&["ls-files"]), "README.md\na.txt\nmine\nnew");
}
