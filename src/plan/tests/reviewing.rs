//! The graph, and revisions of a scope.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::{assert_faults, spec, task};
use crate::agent::Kind;
use crate::plan::{Context, Fault, Standing, chain_lengths, read_revision};

fn after(name: &str, dependencies: &[&str]) -> Value {
    task(name, json!({"dependsOn": dependencies}))
}

fn verifier(name: &str, target: &str, dependencies: &[&str]) -> Value {
    task(name, json!({"type": "verifier", "verifies": target, "dependsOn": dependencies}))
}

/// Reviews the revision in a scope that has a task of each standing.
fn review(revision: Value) -> Vec<Fault> {
    let scope = [
        (after("open", &[]), Standing::Open),
        (after("next", &["open"]), Standing::Open),
        (verifier("judge", "open", &[]), Standing::Open),
        (after("started", &[]), Standing::Started),
        (after("landed", &[]), Standing::Landed),
        (after("dropped", &[]), Standing::Dropped),
        (task("stranded", json!({"type": "subplanner"})), Standing::Stranded),
    ]
    .map(|(task, standing)| (spec("", task), standing));
    let existing = scope.iter().map(|(task, standing)| (task.name.as_str(), (task, *standing))).collect();
    read_revision(&revision.to_string()).review(&Context { existing, ..Context::default() })
}

#[test]
fn sound_revisions_have_no_fault() {
    for revision in [
        json!({"tasks": [after("started", &[]), after("landed", &[]), after("dropped", &["landed"])]}),
        json!({"tasks": [verifier("v", "started", &["started"]), verifier("w", "started", &["v"]), after("x", &["w"])]}),
        json!({"tasks": [verifier("v", "stranded", &["landed"])], "accept": ["stranded"]}),
        json!({"tasks": [verifier("v", "landed", &[]), task("open", json!({"readOnly": true}))]}),
        json!({"drop": ["open", "next", "started", "dropped"]}),
        json!({"drop": ["open"], "tasks": [after("next", &[])]}),
    ] {
        assert_faults(&review(revision), &[]);
    }
}

#[test]
fn faults_of_standing_say_which_task_they_are_about() {
    let faults = review(json!({"drop": ["landed"], "accept": ["open"], "tasks": [
        after("started", &["landed"]), after("a", &["dropped"]), verifier("w", "dropped", &[]),
    ]}));
    assert_faults(
        &faults,
        &[
            ("tasks[0].name (started)", "cannot be replaced"),
            ("tasks[1].dependsOn[0] (a)", "is dropped"),
            ("tasks[2].verifies (w)", "is dropped"),
            ("drop[0]", "has landed"),
            ("accept[0]", "nothing to accept"),
        ],
    );
    let about: Vec<_> = faults.iter().filter_map(|fault| fault.about.as_deref()).collect();
    assert_eq!(about, ["started", "dropped", "dropped", "landed", "open"]);
}

#[test]
fn a_revision_cannot_strand_other_tasks() {
    let faults = review(
        json!({"drop": ["open", "opne", "a"], "tasks": [after("a", &[]), after("b", &["judge"]), after("stranded", &[])]}),
    );
    assert_faults(
        &faults,
        &[
            ("drop[0]", "never start: next;"),
            ("drop[1]", "did you mean `open`?"),
            ("drop[2]", "also under `tasks`"),
            ("tasks[1].dependsOn[0] (b)", "is dropped"),
            ("tasks[2].type (stranded)", "subplanner"),
        ],
    );
    assert!(faults.iter().all(|fault| fault.about.is_none()));
    let faults = review(json!({"tasks": [verifier("open", "started", &[])]}));
    assert_faults(&faults, &[("tasks[0].type (open)", "drop its verifier `judge`")]);
}

#[test]
fn faults_in_the_graph() {
    let faults = review(json!({"tasks": [
        after("a", &["a"]),
        after("a", &[]),
        task("b", json!({"type": "verifier"})),
        task("c", json!({"verifies": "a"})),
        verifier("d", "judge", &[]),
        verifier("e", "nothing", &[]),
        after("open", &["next"]),
        verifier("f", "started", &["g"]),
        after("g", &["started"]),
        after("h", &["i"]),
        verifier("i", "h", &[]),
    ]}));
    assert_faults(
        &faults,
        &[
            ("tasks[0].dependsOn[0] (a)", "itself"),
            ("tasks[1].name (a)", "tasks[0] has the same name"),
            ("tasks[2].verifies (b)", "needs"),
            ("tasks[3].verifies (c)", "only a verifier"),
            ("tasks[4].verifies (d)", "is a verifier"),
            ("tasks[5].verifies (e)", "no task `nothing`"),
            ("tasks[6].dependsOn (open)", "open -> next -> open"),
            ("tasks[7].dependsOn (f)", "f -> g -> started -> f"),
            ("tasks[9].dependsOn (h)", "h -> i -> h"),
        ],
    );
}

#[test]
fn a_planner_passes_on_only_what_it_has() {
    let (grants, args) = (BTreeSet::from(["push".to_owned()]), ["--fast".to_owned()]);
    let cx = Context {
        grants: Some(&grants),
        no_subplanners: Some("too deep"),
        no_verifiers: Some("rounds"),
        budget_left: Some(4.999),
        agents: Some(&[Kind::Claude]),
        args: Some(&args),
        questions: vec!["Q-1"],
        ..Context::default()
    };
    let revision = json!({"answers": [{"id": "Q-1", "text": "Yes."}, {"id": "Q-2", "text": "No."}], "tasks": [
        task("a", json!({"type": "subplanner", "grants": ["push", "deploy"], "args": ["--fast", "--yolo"], "agent": "codex", "budget": 5})),
        verifier("v", "a", &[]),
    ]});
    assert_faults(
        &read_revision(&revision.to_string()).review(&cx),
        &[
            ("tasks[0].type (a)", "too deep"),
            ("tasks[0].grants[1] (a)", "(push)"),
            ("tasks[0].args[1] (a)", "(--fast)"),
            ("tasks[0].agent (a)", "(claude)"),
            ("tasks[0].budget (a)", "4.99 USD"),
            ("tasks[1].type (v)", "rounds"),
            ("answers[1].id", "(Q-1)"),
        ],
    );
}

#[test]
fn the_budgets_of_a_revision_count_together() {
    let running = spec("running", json!({"budget": 9}));
    let existing = [("running", (&running, Standing::Started))].into();
    let cx = Context { existing, budget_left: Some(0.3), ..Context::default() };
    let faults = |last: f64| {
        let tasks = [("running", 9.0), ("a", 0.1), ("b", last)];
        let tasks = tasks.map(|(name, budget)| task(name, json!({"budget": budget})));
        read_revision(&json!({"tasks": tasks}).to_string()).review(&cx)
    };
    assert_faults(&faults(0.2), &[]);
    assert_faults(&faults(0.21), &[("tasks[2].budget (b)", "with 0.10 USD for the tasks above")]);
}

#[test]
fn a_plan_is_accepted_exactly_if_all_of_it_can_land() {
    let mut rng = fastrand::Rng::with_seed(4);
    let mut accepted = 0;
    for _ in 0..1000 {
        // Tasks 0 to 4 are workers, and 5 to 7 verify 0 to 2.
        let needs: Vec<Vec<usize>> =
            (0..8).map(|own| (0..8).filter(|&other| other != own && rng.usize(..9) == 0).collect()).collect();
        let mut landed = [false; 5];
        for worker in (0..25).map(|turn| turn % 5) {
            let verifier_needs =
                needs.get(worker + 5).into_iter().flatten().filter(|&&other| other != worker);
            landed[worker] = needs[worker].iter().chain(verifier_needs).all(|other| landed[other % 5]);
        }
        let tasks = needs.iter().enumerate().map(|(own, needs)| {
            let mut task = if own < 5 {
                after(&own.to_string(), &[])
            } else {
                verifier(&own.to_string(), &(own - 5).to_string(), &[])
            };
            task["dependsOn"] = needs.iter().map(ToString::to_string).collect();
            task
        });
        let faults = review(json!({"tasks": Vec::from_iter(tasks)}));
        assert_eq!(faults.is_empty(), landed == [true; 5], "{needs:?} {faults:?}");
        accepted += usize::from(faults.is_empty());
    }
    assert!((100..900).contains(&accepted), "{accepted}");
}

#[test]
fn a_cycle_of_ten_thousand_tasks_is_one_short_fault() {
    let tasks = (0..10_000).map(|own| after(&format!("t{own}"), &[&format!("t{}", (own + 1) % 10_000)]));
    assert_faults(
        &review(json!({"tasks": Vec::from_iter(tasks)})),
        &[("tasks[0].dependsOn (t0)", "t0 -> (9976 more) -> t9977")],
    );
}

#[test]
fn chains_count_dependants() {
    let tasks = [
        after("a", &["gone"]),
        after("b", &["a"]),
        after("c", &["a", "v"]),
        verifier("v", "b", &[]),
        after("d", &[]),
    ];
    let tasks = tasks.map(|task| spec("", task));
    assert_eq!(chain_lengths(&tasks.each_ref()), [3, 2, 1, 2, 1]);
}

#[test]
fn a_subplanner_that_has_landed_in_part_is_not_dropped() {
    let api = spec("", task("api", json!({"type": "subplanner"})));
    let (existing, partly_landed) = ([("api", (&api, Standing::Started))].into(), ["api"].into());
    let context = Context { existing, partly_landed, ..Context::default() };
    assert_faults(&read_revision(r#"{"drop": ["api"]}"#).review(&context), &[("drop[0]", "landed in part")]);
}
