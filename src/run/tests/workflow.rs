use super::records::*;
use crate::agent::Kind;
use crate::run::model::*;
use crate::run::workflow::Workflow;
use crate::settings::{Config, Mode, Settings};

fn settings(mode: Mode) -> Settings {
    Settings { mode, ..Config::default().settle(Some(Kind::Claude)).unwrap() }
}

#[test]
fn a_tree_adds_one_verifier_to_a_task_that_has_none_and_rounds_always_add_two() {
    let tree = tree([(ROOT, worker("a"))]);
    let verifiers = |mode, has_one| Workflow(&settings(mode)).verifiers(A, has_one, &tree).join(" ");

    assert_eq!([false, true].map(|has_one| verifiers(Mode::Tree, has_one)), ["a.verifier", ""]);
    assert_eq!(verifiers(Mode::Rounds, true), "a.test a.auditor");
}

#[test]
fn a_conversation_is_its_tasks_in_a_tree_and_its_roles_in_rounds() {
    let tree = tree([(ROOT, worker("a"))]);
    let conversation = |mode| Workflow(&settings(mode)).conversation(A, &tree);

    assert_eq!(
        [Mode::Tree, Mode::Rounds].map(conversation),
        [("a".into(), false), ("Developer".into(), true)]
    );
}
