//! A run neither fills the disk nor is harmed when something else does.

use std::env;
use std::process::Command;

use serde_json::json;

use crate::harness::expect::UNVERIFIED;
use crate::harness::{Project, Running, task, wait_until, worker};

#[test]
fn low_disk_space_holds_new_sessions_with_a_message() {
    let project = Project::new();
    project.write_user_config("min_free_mb = 1_000_000_000_000");
    let run = project.start_tasks(json!([worker("a")]), &[]);
    run.await_words("disk space");
    project.orchestrate(&["stop"]).exits(0);
    run.finish().exits(3);
    assert!(project.sessions().is_empty() && project.read("attention.log").contains("disk space"));

    project.write_user_config("min_free_mb = 1");
    project.orchestrate(&["resume"]).exits(0);
}

#[test]
fn a_finished_run_keeps_refs_and_no_build_output() {
    let project = Project::new();
    project.script("mkdir -p target; echo built >target/big");
    project.run_tasks(json!([worker("a"), worker("b")]), &[]).exits(0);
    assert_eq!(project.shell("find ~/.local/state -type f"), "");
    assert_eq!(project.spare_worktrees(), 0);
}

#[test]
fn a_flood_of_output_and_a_huge_handoff_reach_no_prompt_or_journal() {
    let project = Project::new();
    project.script(
        "case $N in
         1) (handoff success); yes | head -c 20000000 >>$ORCHESTRATE_OUTBOX/handoff.md; exit;;
         2) head -c 50000000 /dev/zero | tr '\\0' x >&2; exit 1;;
         esac",
    );
    project.run_tasks(json!([worker("a")]), &[UNVERIFIED]).exits(0);
    assert!(project.prompt("worker:a", 2).contains("larger than the limit"));
    assert!(project.prompt("worker:a", 3).len() < 50_000 && project.read("events.jsonl").len() < 200_000);
    assert_eq!(project.shell("find .git/orchestrate -size +33000k"), "");
}

/// Runs the calling test again where it may mount, unless this is that run.
fn has_run_in_own_namespace() -> bool {
    let is_outside = env::var_os("IN_OWN_NAMESPACE").is_none();
    if is_outside {
        let (dir, name) = (tempfile::tempdir().unwrap(), std::thread::current().name().unwrap().to_owned());
        let mut again = Command::new("unshare");
        again.arg("-rm").arg(env::current_exe().unwrap()).args(["--exact", &name, "--ignored"]);
        again.env("IN_OWN_NAMESPACE", "1").env("TMPDIR", dir.path());
        Running::start(&mut again).finish().exits(0).says("1 passed");
    }
    is_outside
}

/// Its worktrees and its jobs' temporary files share the 64 MB of `$DISK`.
fn on_a_small_disk() -> Project {
    let mut project = Project::new().unconfined();
    // A `TMPDIR` with a long path is passed over.
    project.shell("mount -t tmpfs -o size=64m tmpfs /mnt");
    for name in ["DISK", "XDG_STATE_HOME", "TMPDIR"] {
        project.set_variable(name, "/mnt");
    }
    project.write_user_config("min_free_mb = 10\nmax_wait = '30s'");
    project
}

#[test]
#[ignore = "needs unshare and mount namespaces"]
fn a_session_or_a_check_that_fails_on_a_full_disk_costs_no_attempt() {
    if has_run_in_own_namespace() {
        return;
    }
    let fill =
        "[ -e $STAGE/filled ] || { touch $STAGE/filled; head -c 58M /dev/zero >$DISK/filler; exit 1; }";
    for (session, check) in [(fill, "true"), ("", fill)] {
        let project = on_a_small_disk();
        project.script(session);
        let tasks = json!([task("a", json!({ "maxAttempts": 1, "checks": [check] }))]);
        let mut run = project.start_tasks(tasks, &[UNVERIFIED]);
        wait_until("the failure is judged", || {
            run.child.try_wait().unwrap().is_some() || run.output().stderr.contains("this machine")
        });
        project.shell("rm $DISK/filler");

        run.finish().exits(0).says("disk space");

        project.assert_tasks(&[("a", "landed", 0)]);
    }
}

#[test]
#[ignore = "needs unshare and mount namespaces"]
fn a_session_or_a_check_that_fills_the_disk_itself_costs_an_attempt() {
    if has_run_in_own_namespace() {
        return;
    }
    let fill = "head -c 58M /dev/zero >$TMPDIR/filler; exit 1";
    for (session, check) in [(fill, "true"), ("", fill)] {
        let project = on_a_small_disk();
        project.script(session);
        let tasks = json!([task("a", json!({ "maxAttempts": 1, "checks": [check] }))]);

        project.run_tasks(tasks, &[UNVERIFIED]).exits(1);

        project.assert_tasks(&[("a", "failed", 1)]);
    }
}

#[test]
#[ignore = "needs unshare and mount namespaces"]
fn a_full_disk_corrupts_nothing_and_costs_nothing() {
    if has_run_in_own_namespace() {
        return;
    }
    let mut project = Project::without_repository("disk/repo").unconfined();
    let disk = project.root.parent().unwrap().display().to_string();
    project.shell(&format!("mount -t tmpfs -o size=64m tmpfs {disk}; mkdir {disk}/repo"));
    project.set_variable("XDG_STATE_HOME", format!("{disk}/state"));
    project.write_user_config("min_free_mb = 10");
    project.shell("git init -q -b main; git commit -q --allow-empty -m first");
    project.script(&format!(
        "if [ $WHO.$N = worker:a.1 ]; then
             echo work >a.txt; (handoff success); cat /dev/zero >{disk}/filler; signal full; exit 0
         fi"
    ));
    let mut run = project.start_tasks(json!([worker("a")]), &[]);
    project.await_signal("full");
    // Whether the engine can still write that it waits depends on the room left in the journal's last block.
    wait_until("the engine has noticed", || {
        run.child.try_wait().unwrap().is_some() || run.output().stderr.contains("disk space")
    });
    drop(run);

    project.shell("rm ../filler");
    project.orchestrate(&["resume"]).exits(0);

    assert_eq!(project.sessions(), ["worker:a", "verifier:a"]);
    assert_eq!(project.landed(), ["a.txt"]);
    project.git(&["fsck", "--strict"]);
}
