//! What is taken from an outbox, and what is refused.

use orchestrate::handoff::HANDOFF_LIMIT;
use orchestrate::session::ask;

use crate::rig::{Rig, read};

#[test]
fn only_a_regular_text_file_of_bounded_size_is_a_handoff() {
    let rig = Rig::new();
    rig.write("elsewhere/handoff.md", "Status: success");
    let too_large = format!("head -c {} /dev/zero > handoff.md", HANDOFF_LIMIT + 1);
    for (script, why) in [
        ("ln -s $RIG/elsewhere/handoff.md .", "link"),
        ("ln $RIG/elsewhere/handoff.md .", "link"),
        ("mkfifo handoff.md", "not a regular file"),
        ("mkdir handoff.md", "not a regular file"),
        ("cd ..; rmdir outbox; ln -s $RIG/elsewhere outbox", "replaced"),
        ("printf 'caf\\351' > handoff.md", "UTF-8"),
        (&too_large, "larger than"),
    ] {
        let job = rig.session(&format!("cd \"$ORCHESTRATE_OUTBOX\"; {script}"));
        let faults = job.outcome().outbox_faults;
        assert!(faults.first().is_some_and(|fault| fault.contains(why)), "{script}: {faults:?}");
        assert!(!job.dir.handoff().exists());
    }
    assert_eq!(read(&rig.root.join("elsewhere/handoff.md")), "Status: success");
}

#[test]
fn files_are_stored_as_plain_utf8() {
    let rig = Rig::new();
    let job = rig.session(
        r"cd $ORCHESTRATE_OUTBOX; printf '\377\376\351\000' > handoff.md; printf '\357\273\277{}' > plan.json",
    );
    assert!(job.outcome().outbox_faults.is_empty());
    assert_eq!((read(&job.dir.handoff()), read(&job.dir.plan())), ("é".into(), "{}".into()));
}

#[test]
fn a_session_can_ask() {
    let rig = Rig::new();
    let job = rig.session("orchestrate ask 'Which port?'; orchestrate ask 'Two\nlines'");
    assert_eq!(job.outcome().questions, ["Which port?", "Two\nlines"]);
}

#[test]
fn questions_are_bounded() {
    let outbox = tempfile::tempdir().unwrap();
    assert!(ask(outbox.path(), " \n").is_err() && ask(outbox.path(), &"x".repeat(4001)).is_err());
    let accepted = (0..30).filter(|_| ask(outbox.path(), &"\u{1}".repeat(4000)).is_ok()).count();
    assert_eq!(accepted, 20);
}
