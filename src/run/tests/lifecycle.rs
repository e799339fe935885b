use super::records::*;
use crate::git::Oid;
use crate::run::lifecycle::Lifecycle;
use crate::run::model::*;

/// The worker `A` and the subplanner `B`, each with a `startingRef`, both started.
fn started() -> Lifecycle {
    let (mut tasks, start) = (Lifecycle::load(&mut Changes::default()), Some(Oid::new("topic")));
    tasks.add(A, TaskKind::Worker(Worker { start: start.clone(), ..Worker::default() }));
    tasks.add(B, TaskKind::Planner(Scope { start, ..Scope::default() }));
    [A, B].into_iter().for_each(|id| tasks.start(id));
    tasks
}

#[test]
fn a_worker_that_is_sent_back_needs_a_session_and_a_scope_opens_again() {
    let mut tasks = started();
    assert_eq!([&tasks[A].phase, &tasks[B].phase], [&Phase::Running, &Phase::Open]);

    for id in [A, B] {
        tasks.verify(id, rev("work"));
        tasks.send_back(id, Some(Rejection::new("red")));
    }

    assert_eq!([&tasks[A].phase, &tasks[B].phase], [&Phase::Pending, &Phase::Open]);
}

#[test]
fn a_retry_restores_the_attempts_and_keeps_the_roles_data() {
    let mut tasks = started();
    for id in [A, B] {
        let kind = tasks[id].kind.clone();
        tasks.count(id, Retry::Attempt);
        tasks.give_up(id, Phase::Failed, Rejection::new("red"));
        assert!(tasks[id].ended.is_some());

        tasks.retry(id);

        assert_eq!((tasks[id].used(Retry::Attempt), tasks[id].ended, &tasks[id].kind), (0, None, &kind));
    }
}

#[test]
fn an_interruption_takes_back_no_work_that_was_handed_off() {
    let mut tasks = started();
    tasks.check(A, rev("work"), Vec::new());
    tasks.take_moved();

    tasks.interrupt(A, Some("stopped"));

    assert_eq!((tasks.take_moved().len(), tasks[A].phase.work()), (0, Some(&rev("work"))));
}

#[test]
fn a_scope_that_landed_early_goes_back_to_where_it_was() {
    let mut tasks = started();
    tasks.enqueue(A, rev("work"), None);
    tasks.enqueue(B, rev("tip"), Some(Early::Verifying));
    tasks.promise(B, Some(Oid::new("merged")));

    assert_eq!([A, B].map(|id| tasks.return_early(id)), [false, true]);
    assert_eq!(tasks[B].phase, Phase::Verifying { work: rev("tip") });
}
