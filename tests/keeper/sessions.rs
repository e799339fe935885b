//! A session's terms, and what is saved when it ends.

use std::fs;

use orchestrate::agent::{Kind, ProviderError};
use orchestrate::git::Oid;
use orchestrate::job::{Ending, JobResult, Role};
use orchestrate::session::keeper_lives;

use crate::rig::{HAND_OFF, Rig, eventually, lives, read};

#[test]
fn work_and_handoff_are_kept_and_the_desk_goes() {
    let rig = Rig::new();
    let job = rig.session(&format!("cat > prompt.txt; echo \"$TMPDIR\"; echo warning >&2; {HAND_OFF}"));
    let outcome = job.outcome();
    assert_eq!(outcome.ending, Ending::Finished);
    assert_eq!(rig.saved(&outcome, "prompt.txt"), "Do the task.");
    assert_eq!(
        rig.git(&["rev-parse", "refs/orchestrate/demo/work/0"]),
        outcome.work.unwrap().commit.as_str()
    );
    assert_eq!(read(&job.dir.handoff()), "## Status\nsuccess\n");
    assert_eq!(read(&job.dir.errors()), "warning\n");
    let tmp = read(&job.dir.output());
    assert!(tmp.len() < 50 && !fs::exists(tmp.trim()).unwrap(), "{tmp}");
    assert!(!job.spec.home.scratch(&job.spec.name).exists());
}

#[test]
fn a_session_gets_its_variables_and_reports() {
    let rig = Rig::new();
    let script =
        "echo $ORCHESTRATE_ROLE $ORCHESTRATE_SLUG $ORCHESTRATE_TASK $ORCHESTRATE_TARGET $ORCHESTRATE_PORT
        ls -A \"$ORCHESTRATE_OUTBOX\"; cat \"$ORCHESTRATE_OUTBOX/../reports/api/db.md\"";
    let job = rig.session_with(script, |session| {
        (session.role, session.target) = (Role::Verifier, Some("api/db".into()));
    });
    orchestrate::disk::replace(&job.dir.reports().join("api/db.md"), "whole").unwrap();
    assert_eq!(job.printed(), format!("verifier demo api/routes api/db {}\nwhole", job.spec.port));
}

#[test]
fn a_killed_agent_crashed_and_its_handoff_is_only_a_draft() {
    let rig = Rig::new();
    let job = rig.session(&format!("echo half > b.txt; {HAND_OFF}; kill -9 $$"));
    let outcome = job.outcome();
    assert_eq!((&outcome.ending, outcome.detail.as_str()), (&Ending::Crashed, "killed by signal 9"));
    assert_eq!(rig.saved(&outcome, "b.txt"), "half");
    assert!(!job.dir.handoff().exists() && job.dir.0.join("draft.md").exists());
}

#[test]
fn exit_75_is_a_usage_limit() {
    let outcome = Rig::new().session("echo 60 > \"$ORCHESTRATE_OUTBOX/retry-after\"; exit 75").outcome();
    assert!(
        matches!(outcome.ending, Ending::Provider(ProviderError::Limit { resets: Some(_), .. })),
        "{outcome:?}"
    );
}

#[test]
fn output_is_live_and_a_cancel_saves_the_work() {
    let rig = Rig::new();
    let job = rig.session("echo half > b.txt; printf working; sleep 600");
    let _keeper = job.spawn();
    eventually("output", || read(&job.dir.output()) == "working");
    assert!(keeper_lives(&job.dir));
    fs::write(job.dir.cancel(), "").unwrap();
    let outcome = job.outcome();
    assert_eq!(outcome.ending, Ending::Cancelled);
    assert_eq!(rig.saved(&outcome, "b.txt"), "half");
}

#[test]
fn a_job_cancelled_beforehand_never_starts() {
    let rig = Rig::new();
    let job = rig.session("true");
    fs::write(job.dir.cancel(), "").unwrap();
    assert!(matches!(job.keep(), JobResult::Interrupted));
    assert!(!job.dir.started().exists());
}

#[test]
fn a_worktree_that_cannot_be_prepared_is_a_failed_setup() {
    let rig = Rig::new();
    let mut job = rig.session("true");
    job.spec.commit = Oid::new("1".repeat(40));
    assert!(matches!(job.keep(), JobResult::SetupFailed(why) if why.contains("cannot prepare")));
}

#[test]
fn work_that_cannot_be_saved_stays_where_it_is() {
    let rig = Rig::new();
    let job = rig.session_with("echo half > b.txt", |session| session.work_ref = "refs/heads/main/x".into());
    let outcome = job.outcome();
    assert!(outcome.work.is_none() && outcome.unsaved.is_some());
    assert_eq!(read(&job.spec.home.worktree(job.spec.slot).join("b.txt")), "half\n");
}

#[test]
fn a_person_works_on_through_the_death_of_the_keeper() {
    let rig = Rig::new();
    let job = rig.session_with("", |session| session.agent.kind = Kind::Manual);
    let first = job.spawn();
    eventually("the start", || job.dir.started().exists());
    first.kill();
    let _second = job.spawn();
    eventually("the second keeper", || keeper_lives(&job.dir));
    fs::write(job.spec.home.worktree(job.spec.slot).join("b.txt"), "by hand").unwrap();
    fs::write(job.outbox().join("handoff.md"), "Status: success").unwrap();
    fs::write(job.outbox().join("done"), "").unwrap();
    let outcome = job.outcome();
    assert_eq!(outcome.ending, Ending::Finished);
    assert_eq!(rig.saved(&outcome, "b.txt"), "by hand");
    assert_eq!(read(&job.dir.handoff()), "Status: success");
}

#[test]
fn a_keeper_whose_run_is_deleted_saves_the_work_and_leaves() {
    let rig = Rig::new();
    let job = rig.session_with("", |session| session.agent.kind = Kind::Manual);
    let keeper = job.spawn();
    eventually("the start", || job.dir.started().exists());
    fs::write(job.spec.home.worktree(job.spec.slot).join("b.txt"), "by hand").unwrap();
    fs::rename(&job.dir.0, rig.root.join("deleted")).unwrap();
    eventually("the keeper's end", || !lives(&keeper.pid()));
    let saved = rig.git(&["for-each-ref", "--format=%(refname)", "refs/orchestrate"]);
    assert_eq!(rig.git(&["show", &format!("{saved}:b.txt")]), "by hand");
}

#[test]
fn a_conflict_with_no_markers_is_refused_unless_the_handoff_names_it() {
    let rig = Rig::new();
    let commit = |logo: &str| {
        rig.commit(&[("logo.bin", logo)]);
        Oid::new(rig.git(&["rev-parse", "HEAD"]))
    };
    let (start, tip) = (commit("A\0"), commit("T\0"));
    rig.git(&["switch", "-qc", "task", start.as_str()]);
    commit("W\0");
    for (handoff, is_refused) in [("Done.", true), ("I kept my logo.bin.", false)] {
        let script = format!("echo '{handoff}' > $ORCHESTRATE_OUTBOX/handoff.md");
        let mut job = rig.session_with(&script, |session| session.from = Some(tip.clone()));
        job.spec.merge = Some(tip.clone());
        let JobResult::Session(outcome) = job.keep() else { panic!("no session") };
        assert_eq!(outcome.refusals.iter().any(|why| why.contains("`logo.bin`")), is_refused);
        assert_eq!(outcome.unresolved.len(), usize::from(is_refused));
    }
}
