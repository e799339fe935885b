use super::records::*;
use crate::run::model::*;
use crate::run::questions::Questions;

#[test]
fn a_question_is_found_as_people_type_it_until_it_is_closed() {
    let mut questions = Questions::load(&mut Changes::default());
    let id = questions.ask(A, "Which API?".into());
    assert!(["Q-1", "q1", " 1 "].iter().all(|name| questions.find(name) == Ok(id)));
    assert!(questions.find("Q-2").unwrap_err().contains("no question"));

    questions.answer(id, Author::Person, "The second".into());

    assert!(questions.find("Q-1").unwrap_err().contains("already closed: The second"));
}

#[test]
fn a_task_that_moves_on_withdraws_only_its_own_questions() {
    let (mut questions, mut saved) = (Questions::load(&mut Changes::default()), Changes::default());
    [A, B, A].into_iter().for_each(|task| _ = questions.ask(task, "Why?".into()));

    questions.withdraw(A);

    questions.save(&mut saved);
    let questions = Questions::load(&mut saved);
    assert_eq!([A, B].map(|task| questions.is_asking(task)), [false, true]);
}
