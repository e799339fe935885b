use super::records::*;
use crate::plan::TaskSpec;
use crate::run::budget::{Budget, Spender};
use crate::run::jobs::Jobs;
use crate::run::model::*;
use crate::run::tree::Tree;

/// A run of 10 USD, with the workers `A` and `B`, and `A`'s verifier `C`.
fn run(budget_of_a: Option<f64>) -> (Budget, Tree) {
    let tasks = [TaskSpec { budget: budget_of_a, ..worker("a") }, worker("b"), verifier("c", "a")];
    let (tree, none) = (tree(tasks.map(|spec| (ROOT, spec))), &mut Changes::default());
    let jobs = Jobs::load(none);
    let mut budget = Budget::load(none, Some(10.0), &tree, &jobs);
    [A, B, C].into_iter().for_each(|id| budget.track(id, false, &tree));
    (budget, tree)
}

fn spender(task: TaskId, free: usize) -> Spender {
    Spender { task, free, is_verified: task == A, verifiers_left: 1 }
}

#[test]
fn sessions_side_by_side_share_what_is_left_and_return_what_they_did_not_spend() {
    let (mut budget, tree) = run(None);

    assert_eq!(budget.reserve(&spender(B, 2), &tree), Some(5.0));
    budget.settle(B, Some(5.0), 1.0, &tree);

    assert_eq!((budget.spent(B), budget.spent(ROOT)), (1.0, 1.0));
    assert_eq!(budget.reserve(&spender(B, 1), &tree), Some(9.0));
}

#[test]
fn a_verifier_is_paid_although_its_target_and_the_others_have_spent_all_that_they_could() {
    let (mut budget, tree) = run(None);
    let usd = budget.reserve(&spender(A, 1), &tree).unwrap();
    budget.settle(A, Some(usd), usd, &tree);

    assert_eq!((usd, budget.exhausted(B, &tree)), (8.0, Some(ROOT)));
    assert_eq!(budget.reserve(&spender(C, 1), &tree), Some(2.0));
}

#[test]
fn a_tasks_budget_caps_it_and_is_kept_from_the_others_until_it_is_over() {
    let (mut budget, tree) = run(Some(4.0));
    budget.set_aside(A, &tree);
    budget.settle(A, None, 1.0, &tree);
    assert_eq!((budget.left(A, &tree), budget.left(B, &tree)), (Some(3.0), Some(6.0)));

    budget.track(A, true, &tree);

    assert_eq!(budget.left(B, &tree), Some(9.0));
}
