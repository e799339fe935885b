//! Checks run to their ends, and each sees the commit.

use jiff::SignedDuration;
use orchestrate::job::Work;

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
fn a_check_that_names_no_tests_keeps_none_from_an_earlier_try() {
    let rig = Rig::new();
    let job = rig.checks(&["true"]);
    orchestrate::disk::replace(&job.dir.check_tests(0), "{}").unwrap();
    job.assert_green();
    assert!(!job.dir.check_tests(0).exists());
}

#[test]
fn an_edit_to_a_tracked_file_sways_no_later_check() {
    let rig = Rig::new();
    let meddle = "grep one a.txt && echo two > a.txt && git commit -qam Meddle";
    let commands = [meddle, "grep one a.txt && touch built", "test -e built && rm a.txt", meddle];
    rig.checks(&commands).assert_green();
    rig.checks(&["grep one a.txt && test ! -e built"]).assert_green();
}

#[test]
fn a_check_finds_the_protected_files_as_the_commit_has_them() {
    let mut rig = Rig::new();
    rig.commit(&[("ci/check.sh", "exit 3\n"), ("golden/out", "1\n"), ("package.json", "{}")]);
    rig.write("outside/check.sh", "true\n");
    let meddle = "rm -r ci; ln -s $RIG/outside ci; echo 2 > golden/out; echo x > .npmrc; echo two > a.txt";
    rig.workspace.setup = Some(meddle.into());
    let looks =
        ["grep 1 golden/out && grep two a.txt && test ! -e .npmrc && touch .yarnrc", "test ! -e .yarnrc"];
    let mut job = rig.checks(&["sh ci/check.sh", looks[0], looks[1]]);
    let Work::Checks(spec) = &mut job.spec.work else { unreachable!() };
    spec.protect.push("golden".into());

    let endings: Vec<_> = job.verdicts().into_iter().map(|verdict| verdict.ending).collect();

    assert_eq!(endings, ["exit 3", "exit 0", "exit 0"]);
    assert!(read(&job.dir.check_output(0)).contains("undone: .npmrc, ci/check.sh, golden/out"));
    assert_eq!(read(&rig.root.join("outside/check.sh")), "true\n");
}
