use super::records::*;
use crate::plan::{Plan, TaskSpec};
use crate::run::model::*;
use crate::run::plans::{Plans, Reviser};

#[test]
fn a_planner_can_only_add_to_approved_criteria_and_a_person_can_replace_them() {
    let tree = tree([]);
    let mut plans = Plans::load(&mut Changes::default(), &tree);
    plans.open(ROOT);
    let mut revise = |criterion: &str, by| {
        plans.revise(
            ROOT,
            Plan { acceptance_criteria: vec![criterion.into()], ..Plan::default() },
            by,
            true,
            &tree,
        );
        plans[ROOT].fields.acceptance_criteria.join(" ")
    };

    assert_eq!(revise("draft", Reviser::Planner { approved: false }), "draft");
    assert_eq!(revise("fast", Reviser::Planner { approved: false }), "fast");
    assert_eq!(revise("small", Reviser::Planner { approved: true }), "fast small");
    assert_eq!(revise("right", Reviser::Person), "right");
}

#[test]
fn each_command_is_listed_once_in_the_order_in_which_it_came() {
    let checked =
        |name, checks: [&str; 2]| (ROOT, TaskSpec { checks: checks.map(Into::into).into(), ..worker(name) });
    let tree = tree([checked("a", ["test", "lint"]), checked("b", ["lint", "docs"])]);
    let mut plans = Plans::load(&mut Changes::default(), &tree);
    plans.open(ROOT);

    (0..2).for_each(|_| plans.revise(ROOT, Plan::default(), Reviser::Person, true, &tree));

    assert_eq!(plans.commands(), ["test", "lint", "docs"]);
}
