//! The merge queue: batches, culprits, flaky checks, and the history that it leaves.

use serde_json::{Value, json};

use crate::harness::expect::{UNVERIFIED, after, assert_has, publish, subplanner};
use crate::harness::{Output, Project, RESULT, task, wait_until, worker};

/// It records each tree that it runs on, and stays slow until the test lets it go.
const CHECK: &str = r#"
    git rev-parse HEAD^{tree} >> $STAGE/checked
    until [ "$(ls)" = README.md ] || [ -e $STAGE/signals/queued ] || [ ! -d $STAGE ]; do sleep 0.05; done
    ! ls bad-* && git rev-parse HEAD^{tree} >> $STAGE/green"#;

/// Runs tasks that are all in the queue before its first check has ended.
fn run_together(project: &Project, names: &[String]) -> Output {
    let tasks: Vec<_> = names.iter().map(|name| task(name, json!({ "maxAttempts": 1 }))).collect();
    let run = project.start_tasks(json!(tasks), &["--check", CHECK, "-j", "16", UNVERIFIED]);
    let is_queued = |task: &Value| task["why"] == "in the merge queue";
    wait_until("all are queued", || {
        project.state()["tasks"]
            .as_array()
            .is_some_and(|tasks| !tasks.is_empty() && tasks.iter().all(is_queued))
    });
    project.signal("queued");
    run.finish()
}

#[test]
fn sixteen_tasks_that_finish_together_share_their_checks() {
    let project = Project::new();

    run_together(&project, &Vec::from_iter((0..16).map(|number| format!("good-{number}")))).exits(0);

    assert!(project.staged("checked").lines().count() <= 8, "{}", project.staged("checked"));
    assert_eq!(project.git(&["rev-list", "--first-parent", "--count", &format!("main..{RESULT}")]), "16");
}

#[test]
fn random_batches_land_exactly_their_good_tasks_and_only_on_checked_trees() {
    let mut rng = fastrand::Rng::with_seed(3);
    for culprits in 1..=3 {
        let project = Project::new();
        let kind = |number| if number < culprits { "bad" } else { "good" };
        let mut names =
            Vec::from_iter((0..rng.usize(5..9)).map(|number| format!("{}-{number}", kind(number))));
        let good = Vec::from_iter(names[culprits..].iter().map(|name| format!("{name}.txt")));
        rng.shuffle(&mut names);

        run_together(&project, &names).exits(1);

        assert_eq!(project.landed()[1..], good, "{names:?}");
        let (checked, green) = (project.staged("checked"), project.staged("green"));
        let tips = project.git(&["log", "--walk-reflogs", "--format=%T", RESULT]);
        assert!(tips.lines().count() > 1 && tips.lines().all(|tree| green.contains(tree)), "{tips}\n{green}");
        // Each culprit costs one control and one more run of its own tree. Nothing else is checked twice.
        let again = checked.lines().count() - std::collections::BTreeSet::from_iter(checked.lines()).len();
        assert!(again <= 2 * culprits, "{names:?}:\n{checked}");
    }
}

#[test]
fn a_red_check_is_run_once_more_and_reported_as_flaky_if_it_passes() {
    let project = Project::new();
    let flaky = "test ! -e a.txt || ! mkdir $STAGE/failed-once";

    project.run_tasks(json!([worker("a")]), &["--check", flaky, UNVERIFIED]).exits(0);

    project.assert_tasks(&[("a", "landed", 0)]);
    assert_has(&project.read("attention.log"), &["flaky", flaky]);
}

#[test]
fn each_task_is_one_commit_that_says_what_it_did_and_can_be_reverted() {
    let project = Project::new();
    project.acts(&[
        (
            "worker:a.1",
            "for n in 1 2; do echo $n > a$n; git add .; git commit -qm wip; done; handoff success",
        ),
        ("verifier:a.1", "verdict live-ui-verified"),
        ("subplanner:sub.1", &publish(json!([worker("x"), worker("y")]))),
    ]);
    let a = task("a", json!({ "scopedGoal": "Add the parser. It reads CSV.\nAnd more." }));

    project.run_tasks(json!([a, after("b", "a"), subplanner("sub")]), &[]).exits(0);

    let commit = |path| project.task(path)["commit"].as_str().unwrap().to_owned();
    let show = |format: &str| project.git(&["show", "-s", &format!("--format={format}"), &commit("a")]);
    assert_eq!(project.git(&["rev-list", "--first-parent", "--count", &format!("main..{RESULT}")]), "3");
    assert_eq!(show("%s"), "Add the parser");
    assert_has(&show("%b"), &["The work of worker:a."]);
    assert_has(&show("%(trailers)"), &["Orchestrate-Task: a\n", "Orchestrate-Verdict: live-ui-verified"]);

    project.git(&["switch", "-q", "--detach", RESULT]);
    project.git(&["revert", "--no-edit", &commit("a")]);
    assert_eq!(project.git(&["ls-files"]), "README.md\nb.txt\nsub-x.txt\nsub-y.txt");
    project.git(&["revert", "--no-edit", &commit("sub/x")]);
    assert_eq!(project.git(&["ls-files"]), "README.md\nb.txt\nsub-y.txt");
    project.git(&["revert", "--no-edit", "-m", "1", &commit("sub")]);
    assert_eq!(project.git(&["ls-files"]), "README.md\nb.txt");
}
