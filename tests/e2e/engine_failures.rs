//! The engine's own failures: an error, a panic, and a journal that is torn or damaged.

use std::fs;

use serde_json::json;

use crate::harness::expect::{UNVERIFIED, after, assert_has};
use crate::harness::{Project, worker};

/// A run that has landed `a`, and has `b` still to do. Returns its journal too.
fn stopped_run() -> (Project, Vec<u8>) {
    let project = Project::new();
    let args = ["--max-sessions=1", UNVERIFIED];
    project.run_tasks(json!([worker("a"), after("b", "a")]), &args).exits(3);
    let journal = fs::read(project.file("events.jsonl")).unwrap();
    (project, journal)
}

#[test]
fn an_engine_that_leaves_on_an_error_runs_notify() {
    let project = Project::new();
    project.write_user_config("notify = \"cat >>$STAGE/notified\"\n");
    project.acts(&[("worker:a.1", "signal working; await go")]);
    let run = project.start_tasks(json!([worker("a")]), &[UNVERIFIED]);
    project.await_signal("working");

    fs::create_dir_all(project.file("handoffs/a.md/in-the-way")).unwrap();
    project.signal("go");

    run.finish().exits(3);
    assert_has(&project.staged("notified"), &[r#""event":"end""#, r#""status":"stopped""#, "handoffs"]);
    fs::remove_dir_all(project.file("handoffs/a.md")).unwrap();
    project.orchestrate(&["resume"]).exits(0);
    assert_eq!(project.sessions(), ["worker:a"]);
}

#[cfg(debug_assertions)]
#[test]
fn a_panic_in_a_helper_thread_costs_the_run_nothing() {
    for helper in ["git", "outputs"] {
        let mut project = Project::new();
        project.set_variable("ORCHESTRATE_PANIC_IN", helper);

        project.run_tasks(json!([worker("a")]), &[UNVERIFIED]).exits(0).says("a test asked for this");

        project.assert_tasks(&[("a", "landed", 0)]);
    }
}

#[test]
fn a_tail_that_never_reached_the_disk_is_cut_and_a_copy_kept() {
    let (project, journal) = stopped_run();
    let tail = b"{\"at\":\0\0\0\0\0\0\n{\"at\":\"2027";
    fs::write(project.file("events.jsonl"), [&journal[..], tail].concat()).unwrap();

    project.orchestrate(&["resume", "--max-sessions=9"]).exits(0);

    assert_eq!(fs::read(project.file(&format!("events.cut-at-{}", journal.len()))).unwrap(), tail);
    assert_eq!(project.sessions(), ["worker:a", "worker:b"]);
}

#[test]
fn a_zero_in_any_synced_line_is_refused_and_nothing_is_cut() {
    let (project, journal) = stopped_run();
    let ends = journal.iter().enumerate().filter(|(_, byte)| **byte == b'\n').map(|(at, _)| at);
    // The last line only says that the others are on disk.
    for end in ends.rev().skip(1) {
        let mut damaged = journal.clone();
        damaged[end - 5] = 0;
        fs::write(project.file("events.jsonl"), &damaged).unwrap();

        project.orchestrate(&["resume", "--max-sessions=9"]).exits(2).says("damaged");

        assert_eq!(fs::read(project.file("events.jsonl")).unwrap(), damaged);
    }
}

#[test]
fn a_journal_that_has_lost_synced_lines_is_refused() {
    let (project, journal) = stopped_run();
    let lines = Vec::from_iter(journal.split_inclusive(|&byte| byte == b'\n'));
    let without = |lost: usize| [&lines[..lost], &lines[lost + 1..]].concat().concat();
    for damaged in (0..lines.len() - 1).map(without).chain([Vec::new()]) {
        fs::write(project.file("events.jsonl"), &damaged).unwrap();

        project.orchestrate(&["resume", "--max-sessions=9"]).exits(2).says("damaged");

        assert_eq!(fs::read(project.file("events.jsonl")).unwrap(), damaged);
    }
}
