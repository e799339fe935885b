//! A repository is moved or copied in the middle of a run.

use std::fs;

use rustix::process::{Signal, getsid};
use serde_json::json;

use crate::harness::expect::{UNVERIFIED, after};
use crate::harness::machine::{is_gone, send};
use crate::harness::{BINARY, Project, Running, wait_until, worker};

/// A run whose first session has a commit and a file that are under no ref, and waits for `go`.
fn at_work(project: &Project) -> Running {
    project.write(".gitignore", ".env\n");
    project.write("orchestrate.toml", "copy = ['.env']");
    project.commit();
    project.write(".env", "old");
    project.acts(&[
        ("worker:a.1", "touch own; git add own; git commit -qm own; touch early; echo $$ >$STAGE/agent; signal working; await go"),
        ("worker:b.1", "cp .env seen"),
    ]);
    let run = project.start_tasks(json!([worker("a"), after("b", "a")]), &[UNVERIFIED]);
    project.await_signal("working");
    run
}

#[test]
fn after_a_move_the_run_goes_on_with_its_unsaved_work_and_the_new_checkout() {
    for keeper_lives in [false, true] {
        let mut project = Project::new().unconfined();
        drop(at_work(&project));
        let agent = project.await_pid("agent");
        let keeper = getsid(Some(agent)).unwrap();
        if !keeper_lives {
            send(keeper, Signal::KILL);
        }
        let (old, new) = (project.root.clone(), project.root.with_file_name("moved"));
        fs::rename(&old, &new).unwrap();
        project.root = new;
        project.write(".env", "new");
        wait_until("the keeper is gone", || is_gone(keeper));

        project.orchestrate(&["resume"]).exits(0);

        assert!(["early", "own"].iter().all(|file| project.landed().contains(&file.to_string())));
        assert_eq!(project.delivered("seen"), "new");
        assert!(is_gone(agent) && !old.exists());
    }
}

#[test]
fn a_copy_goes_on_or_is_cleaned_and_the_originals_session_never_notices() {
    let project = Project::new();
    let run = at_work(&project);

    project.shell(&format!(
        "cp -a . ../cleaned; cp -a . ../resumed; (cd ../cleaned; '{BINARY}' clean --force)
         cd ../resumed; '{BINARY}' resume; git cat-file -e orch/t/result:b.txt; ! git cat-file -e orch/t/result:early"
    ));

    assert_eq!(project.task("a")["status"], "running");
    project.signal("go");
    run.finish().exits(0);
    assert!(["early", "own", "b.txt"].iter().all(|file| project.landed().contains(&file.to_string())));
    assert_eq!(project.times("worker:a"), 2);
}

#[test]
fn a_copy_leaves_the_checks_of_the_originals_merge_alone() {
    let project = Project::new();
    let check = "--check=test ! -e later || { touch $STAGE/signals/checking; until [ -e $STAGE/signals/go ] || [ ! -d $STAGE ]; do sleep 0.02; done; }";
    project.run_tasks(json!([worker("a")]), &[UNVERIFIED, check]).exits(0);
    project.write("later", "");
    project.commit();
    let merge = project.start(&["merge"]);
    project.await_signal("checking");

    project.shell(&format!("cp -a . ../copy; cd ../copy; '{BINARY}' clean --force"));

    project.signal("go");
    merge.finish().exits(0);
}

#[test]
fn in_a_worktree_the_verbs_find_the_run() {
    let project = Project::new();
    project.script(
        "mkdir deep; cd deep; orchestrate status --json >$STAGE/status; orchestrate list >$STAGE/list; cd ..",
    );
    project.run_tasks(json!([worker("a")]), &[UNVERIFIED]).exits(0);
    assert!(project.staged("status").contains("\"running\"") && project.staged("list").contains("running"));
}
