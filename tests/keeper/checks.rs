//! Checks run to their ends, and each sees the commit.

use jiff::SignedDuration;

use crate::rig::{Rig, read};

#[test]
fn each_check_has_its_own_ending_and_output() {
    let rig = Rig::new();
    let commands = ["echo 42; echo bad >&2; exit 3", "sleep 600", "echo $ORCHESTRATE_ROLE $ORCHESTRATE_PORT"];
    let job = rig.checks_within(&commands, SignedDuration::from_secs(2));
    let verdicts = job.verdicts();
    let endings: Vec<_> = verdicts.iter().map(|verdict| (verdict.passed, verdict.ending.as_str())).collect();
    assert_eq!(endings, [(false, "exit 3"), (false, "timed out after 2s"), (true, "exit 0")]);
    assert_eq!(read(&job.dir.check_output(0)), "42\nbad\n");
    assert_eq!(read(&job.dir.check_stdout(0)), "42\n");
    assert_eq!(read(&job.dir.check_stdout(2)), format!("check {}\n", job.spec.port));
}

#[test]
fn an_edit_to_a_tracked_file_sways_no_later_check() {
    let rig = Rig::new();
    let meddle = "grep one a.txt && echo two > a.txt && git commit -qam Meddle";
    let commands = [meddle, "grep one a.txt && touch built", "test -e built && rm a.txt", meddle];
    rig.checks(&commands).assert_green();
    rig.checks(&["grep one a.txt && test ! -e built"]).assert_green();
}
