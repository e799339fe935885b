//! Whose a failure is: the machine's trouble costs no attempt, and one task's trouble stops no other.

use serde_json::json;

use crate::harness::expect::{UNVERIFIED, after, assert_has, assert_lacks};
use crate::harness::{Project, task, wait_until, worker};

/// Fails while `$STAGE/down` is there, as a registry that is away would make it.
const NEEDS_REGISTRY: &str = "if [ -e $STAGE/down ]; then echo tried >>$STAGE/tries; exit 1; fi";

fn with_setup(script: &str) -> Project {
    let project = Project::new();
    project.write("orchestrate.toml", "setup = \"sh install.sh\"\n");
    project.write("install.sh", script);
    project.write("requirements.txt", "v1\n");
    project.commit();
    project
}

/// The registry goes away as `a` hands off, and is back once it has been missed four times.
fn assert_outlasts_the_registry(project: &Project, check: &str) {
    project.acts(&[("worker:a.1", "echo v2 >requirements.txt; touch $STAGE/down")]);
    let tasks = json!([task("a", json!({ "maxAttempts": 1 })), after("b", "a")]);
    let run = project.start_tasks(tasks, &["--check", check, UNVERIFIED]);
    wait_until("it has been missed", || {
        project.noted("tries").len() >= 4 || project.task("a")["status"] == "failed"
    });
    std::fs::remove_file(project.stage("down")).unwrap();

    assert_lacks(&run.finish().exits(0).stderr, &["sent back"]);
    project.assert_tasks(&[("a", "landed", 0), ("b", "landed", 0)]);
}

#[test]
fn a_set_up_that_fails_while_a_registry_is_away_costs_no_attempt() {
    assert_outlasts_the_registry(&with_setup(NEEDS_REGISTRY), "true");
}

#[test]
fn a_check_that_is_red_while_a_registry_is_away_costs_no_attempt() {
    assert_outlasts_the_registry(&with_setup("true"), NEEDS_REGISTRY);
}

#[test]
fn a_set_up_that_only_the_tasks_commit_breaks_is_the_tasks_fault() {
    let project = with_setup("! grep nonsense requirements.txt");
    project.acts(&[("worker:a.1", "echo nonsense >requirements.txt")]);
    let tasks = json!([task("a", json!({ "maxAttempts": 1 })), worker("b")]);

    project.run_tasks(tasks, &["--check", "true", UNVERIFIED]).exits(1);

    project.assert_tasks(&[("a", "failed", 1), ("b", "landed", 0)]);
}

#[test]
fn backing_off_ends_at_max_wait_and_nothing_is_remembered_against_the_work() {
    let project = Project::new();
    project.write_user_config("max_wait = \"2s\"\n");
    project.acts(&[("worker:a.1", "touch $STAGE/down")]);
    let tasks = json!([task("a", json!({ "maxAttempts": 1 }))]);
    project.run_tasks(tasks, &["--check", NEEDS_REGISTRY, UNVERIFIED]).exits(3).says("this machine");

    std::fs::remove_file(project.stage("down")).unwrap();
    project.orchestrate(&["resume"]).exits(0);

    project.assert_tasks(&[("a", "landed", 0)]);
    assert_eq!(project.sessions(), ["worker:a"]);
}

#[test]
fn a_starting_ref_with_unrelated_history_is_refused_by_name() {
    let project = Project::new();
    project.shell("git branch pages $(git commit-tree -m pages $(git mktree </dev/null))");

    project.run_tasks(json!([task("a", json!({ "startingRef": "pages" }))]), &[]).exits(2).says("pages");

    assert!(project.sessions().is_empty());
}

#[test]
fn a_task_whose_model_is_unknown_gets_the_model_of_its_role() {
    let mut project = Project::billed();
    let claude =
        include_str!("harness/claude.sh").replace("--resume)", "--model) MODEL=$2 ;;\n    --resume)");
    project.install("claude", &claude);
    project.write_user_config("[planner]\nmodel = \"for-plans\"\n[worker]\nmodel = \"for-work\"\n");
    project.script("echo $MODEL >>$STAGE/models; [ $MODEL != nonesuch ] || refuse model_not_found");

    project
        .start_billed_tasks(json!([task("a", json!({ "model": "nonesuch" }))]), &[UNVERIFIED])
        .finish()
        .exits(0);

    assert_eq!(project.noted("models"), ["nonesuch", "for-work"]);
    assert_has(&project.read("attention.log"), &["nonesuch"]);
}

#[test]
fn a_tasks_own_check_that_is_red_while_the_set_up_fails_too_costs_no_attempt() {
    let project = with_setup("if [ -e $STAGE/down ]; then rm $STAGE/down; exit 1; fi");
    let check = "[ -e $STAGE/once ] || touch $STAGE/once $STAGE/down; [ ! -e $STAGE/down ]";
    let tasks = json!([task("a", json!({ "maxAttempts": 1, "checks": [check] }))]);

    project.run_tasks(tasks, &[UNVERIFIED]).exits(0).says("this machine");

    assert_lacks(&project.read("attention.log"), &["flaky"]);
}

/// A command that fails the first `times` that it meets `a.txt`.
fn fails_at_first(times: usize) -> String {
    format!("[ ! -e a.txt ] || {{ echo >>$STAGE/met; [ $(wc -l <$STAGE/met) -gt {times} ]; }}")
}

#[test]
fn work_that_is_handed_off_unchanged_is_not_refused_from_memory() {
    let (blip, plain) = (fails_at_first(2), "true".to_owned());
    for (setup, check) in [(&blip, &plain), (&plain, &blip)] {
        for verifiers in ["--verifiers=planned", "--verifiers=always"] {
            let project = with_setup(setup);
            project.acts(&[("worker:a.1", "echo v2 >requirements.txt")]);

            project.run_tasks(json!([worker("a")]), &["--check", check, verifiers]).exits(0);

            assert!(project.times("worker:a") <= 2);
        }
    }
}

#[test]
fn a_measurement_that_fails_once_costs_no_attempt_and_one_that_always_fails_does() {
    for (times, exit, status, attempts) in [(1, 0, "landed", 0), (9, 1, "failed", 1)] {
        let project = Project::new();
        project.acts(&[("worker:a.1", "touch a.txt; handoff success '## Measurements\n- size: 1 == 7'")]);
        let size = json!({ "name": "size", "command": format!("{} && echo 7", fails_at_first(times)) });
        let tasks = json!([task("a", json!({ "maxAttempts": 1, "measurements": [size] }))]);

        project.run_tasks(tasks, &[UNVERIFIED]).exits(exit);

        project.assert_tasks(&[("a", status, attempts)]);
    }
}

#[test]
fn no_session_is_paid_while_a_set_up_that_has_worked_on_its_commit_fails() {
    // The base's check has the first set-up, and the worker's slot the next three.
    let project =
        with_setup("echo >>$STAGE/met; case $(wc -l <$STAGE/met) in *[234]) exit 1;; esac; touch ready");
    project.script("[ -e ready ] || handoff blocked");

    project.run_tasks(json!([worker("a")]), &["--check", "true", UNVERIFIED]).exits(0);

    assert_eq!(project.sessions(), ["worker:a"]);
}

#[test]
fn a_session_whose_own_work_breaks_the_set_up_starts_and_is_told() {
    let project = with_setup("! grep nonsense requirements.txt");
    project.acts(&[
        ("worker:a.1", "echo nonsense >requirements.txt; exit 1"),
        ("worker:a.2", "echo v2 >requirements.txt"),
    ]);

    project.run_tasks(json!([worker("a")]), &["--check", "true", UNVERIFIED]).exits(0);

    assert_has(&project.prompt("worker:a", 2), &["the set-up failed", "`sh install.sh`: exit 1"]);
}

#[test]
fn a_set_up_that_trips_over_what_a_slot_has_kept_runs_again_from_nothing() {
    let project = with_setup("[ ! -e node_modules/litter ] && mkdir -p node_modules");
    project.write_user_config("max_wait = '5s'");
    project.write(".gitignore", "node_modules\n");
    project.commit();
    project.script("touch node_modules/litter; echo $ORCHESTRATE_TASK >requirements.txt");
    let tasks = json!([task("a", json!({ "maxAttempts": 1 })), after("b", "a"), after("c", "b")]);

    let flags = ["--check", "touch node_modules/litter", "--jobs=1", UNVERIFIED];
    let output = project.run_tasks(tasks, &flags);

    assert_lacks(&output.exits(0).stderr, &["as a control", "this machine"]);
}
