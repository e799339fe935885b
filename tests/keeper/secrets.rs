//! Secrets, and words that a forge obeys, stay out of all that a job leaves. Every value here is made up.

use orchestrate::git::Oid;
use orchestrate::job::{Grant, SessionOutcome};
use orchestrate::session::questions;
use walkdir::WalkDir;

use crate::rig::{HAND_OFF, Job, Rig, eventually, read};

const COPIED: &str = "madeup-9f3a7c1e5b2d8046aa";
const GRANTED: &str = "madeup-77d1c0b3e9a24f58";

/// A project that copies its `.env`, in a run with a grant that no job here holds.
fn rig() -> Rig {
    let mut rig = Rig::new();
    rig.commit(&[(".gitignore", ".env\n"), ("fixture.txt", "known-4c1d9e7f2b6a8035\n")]);
    rig.write("repo/.env", &format!("PORT=3000\nAPI_TOKEN={COPIED}\nTEST_TOKEN=known-4c1d9e7f2b6a8035\n"));
    rig.workspace.copy = vec![".env".into()];
    rig.set("STAGING", GRANTED);
    rig.confinement.withheld = vec![Grant { env: vec!["STAGING".into()], ..Grant::default() }];
    rig
}

/// A worker's session, which goes on from the work of the one `before` it.
fn worker(rig: &Rig, before: Option<&SessionOutcome>, script: &str) -> Job {
    let from = Oid::new(rig.git(&["rev-parse", "HEAD"]));
    let mut job = rig.session_with(&format!(". ./.env; {script}"), |session| session.from = Some(from));
    job.spec.commit = before.map_or(job.spec.commit, |before| before.work.clone().unwrap().commit);
    job
}

fn history(rig: &Rig, outcome: &SessionOutcome) -> String {
    rig.git(&["log", "-p", "--format=%B", &format!("HEAD..{}", outcome.work.as_ref().unwrap().commit)])
}

fn assert_holds_no_secret(job: &Job) {
    for file in WalkDir::new(&job.dir.0).into_iter().flatten().filter(|file| file.path() != job.dir.spec()) {
        assert!(!read(file.path()).contains("madeup"), "{}", file.path().display());
    }
}

#[test]
fn a_secret_is_masked_in_all_that_a_session_or_a_check_leaves() {
    let mut rig = rig();
    rig.set("ANTHROPIC_API_KEY", "madeup-5e8b1a6c3d9f0274");
    rig.workspace.setup = Some("cat .env".into());
    let script = format!(
        r#"cat .env; echo "$ANTHROPIC_API_KEY {GRANTED}" >&2; cd "$ORCHESTRATE_OUTBOX"; echo "$API_TOKEN" > handoff.md
        echo "[\"$API_TOKEN\"]" > plan.json; orchestrate ask "Is $API_TOKEN right?" >/dev/null
        until test -e "$RIG/go"; do sleep 0.02; done; exit 1"#
    );
    let job = worker(&rig, None, &script);
    let keeper = job.spawn();
    eventually("the question", || !questions(&job.dir).is_empty());
    assert_eq!(questions(&job.dir), ["Is [secret: API_TOKEN] right?"]);
    rig.write("go", "");
    keeper.finish();
    let env = "PORT=3000\nAPI_TOKEN=[secret: API_TOKEN]\nTEST_TOKEN=known-4c1d9e7f2b6a8035\n";
    assert_eq!(job.printed(), env);
    assert_eq!(job.outcome().detail, "exit 1: [secret: ANTHROPIC_API_KEY] [secret: STAGING]");
    assert_eq!(read(&job.dir.plan()), "[\"[secret: API_TOKEN]\"]\n");
    assert_holds_no_secret(&job);

    let checks = rig.checks(&["cat .env; printf mad"]);
    checks.assert_green();
    assert_eq!(read(&checks.dir.check_output(0)), format!("{env}mad"));
    assert_holds_no_secret(&checks);
}

#[test]
fn work_is_refused_for_as_long_as_it_adds_a_secret_and_then_has_none_in_its_history() {
    let rig = rig();
    let script = format!(
        "cp .env example; git add -A; git commit -qm One; touch $API_TOKEN.log; echo {GRANTED} > b.txt"
    );
    let job = worker(&rig, None, &script);
    let first = job.outcome();
    let named: Vec<_> = first.refusals.iter().filter_map(|refusal| refusal.split(". ").next()).collect();
    let expected = [
        "`b.txt` holds a secret: STAGING, from your environment",
        "`example` holds a secret: API_TOKEN, from .env",
        "`[secret: API_TOKEN].log` holds a secret: API_TOKEN, from .env",
    ];
    assert_eq!(named, expected);
    assert_holds_no_secret(&job);

    let second = worker(&rig, Some(&first), "rm b.txt ./*.log").outcome();
    assert_eq!(second.refusals.len(), 1);
    let third = worker(&rig, Some(&second), "grep -v ^API .env > example").outcome();
    assert_eq!((third.refusals.len(), rig.changed(&third).as_str()), (0, "example"));
    let history = history(&rig, &third);
    assert!(history.contains("PORT=3000") && !history.contains("madeup"), "{history}");
    assert_eq!(rig.git(&["rev-parse", "refs/orchestrate/demo/work/2"]), third.work.unwrap().commit.as_str());
}

#[test]
fn a_sessions_own_commit_messages_are_masked_and_inert() {
    let rig = rig();
    let script = r#"git commit -q --allow-empty -m Plain; git rev-parse HEAD
        git commit -q --allow-empty -m "Use $API_TOKEN [skip ci]" -m "Fixes #7"; touch b.txt"#;
    let job = worker(&rig, None, &format!("{script}; {HAND_OFF}"));
    let outcome = job.outcome();
    assert!(history(&rig, &outcome).contains("Use [secret: API_TOKEN] (skip ci)\n\nFixes (see #7)\n"));
    let untouched = rig.git(&["rev-parse", &format!("{}~2", outcome.work.unwrap().commit)]);
    assert_eq!((untouched.as_str(), outcome.refusals.len()), (job.printed().trim(), 0));
}

#[test]
fn a_copied_files_secret_is_known_however_it_was_saved() {
    let line = format!("API_TOKEN={COPIED}\r\n");
    let utf16 = format!("\u{feff}{line}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    for saved in
        [utf16, [b"\xef\xbb\xbf", line.as_bytes()].concat(), [b"# caf\xe9\n", line.as_bytes()].concat()]
    {
        let rig = rig();
        std::fs::write(rig.repo.join(".env"), saved).unwrap();
        assert_eq!(rig.session(&format!("echo {COPIED}")).printed(), "[secret: API_TOKEN]\n");
    }
}

#[test]
fn refused_work_stays_refused_when_the_secrets_source_changes() {
    let rig = rig();
    let first = worker(&rig, None, "cp .env example").outcome();
    rig.write("repo/.env", "PORT=3000\n");
    let job = worker(&rig, Some(&first), "echo more >> example");
    let refusals = job.outcome().refusals.concat();
    assert!(refusals.starts_with("`example` holds a secret: API_TOKEN, from .env"), "{refusals}");
    assert_holds_no_secret(&job);

    let checks = rig.checks(&[&format!("git show {}:example", first.work.unwrap().commit)]);
    checks.assert_green();
    assert_holds_no_secret(&checks);
}
