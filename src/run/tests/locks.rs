use super::records::*;
use crate::run::locks::{Clash, LockRequest, Locks};
use crate::run::model::*;

fn request(task: TaskId, lane: Option<TaskId>, resources: &[&str]) -> LockRequest {
    LockRequest { task, lane, resources: resources.iter().map(|&it| it.into()).collect(), turn: None }
}

fn everywhere(_: TaskId) -> Option<String> {
    Some("src".into())
}

#[test]
fn lanes_clash_only_between_siblings_and_resources_anywhere() {
    let (mut locks, mut saved) = (Locks::load(&mut Changes::default()), Changes::default());
    locks.take(request(A, Some(ROOT), &["db"]));
    locks.save(&mut saved);

    for locks in [locks, Locks::load(&mut saved)] {
        let clash = |request| locks.clash(&request, everywhere);
        assert_eq!(clash(request(A, Some(ROOT), &["db"])), None);
        assert_eq!(clash(request(B, Some(ROOT), &[])), Some(Clash::Lane(A, "src".into())));
        assert_eq!(clash(request(C, Some(B), &[])), None);
        assert_eq!(clash(request(C, Some(B), &["db"])), Some(Clash::Resource(A, "db".into())));
    }
}

#[test]
fn giving_up_a_resource_wakes_those_that_wait_and_keeps_the_lane() {
    let mut locks = Locks::load(&mut Changes::default());
    locks.take(request(A, Some(ROOT), &["db"]));
    locks.wait(B);
    assert!(locks.take_woken().is_empty());

    locks.release_all_but_lane(A);

    assert_eq!(locks.take_woken(), [B].into());
    assert_eq!(locks.clash(&request(B, None, &["db"]), everywhere), None);
    assert!(locks.clash(&request(B, Some(ROOT), &[]), everywhere).is_some());
}

#[test]
fn one_task_at_a_time_resolves_a_conflict_in_a_scope() {
    let mut locks = Locks::load(&mut Changes::default());
    let turn = |task| LockRequest { turn: Some((ROOT, task)), ..request(task, None, &[]) };
    locks.take(turn(A));
    assert_eq!(locks.clash(&turn(B), everywhere), Some(Clash::Turn(A)));

    locks.release(A);

    assert_eq!(locks.clash(&turn(B), everywhere), None);
}
