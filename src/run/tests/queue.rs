use super::records::*;
use crate::run::model::*;
use crate::run::queue::{BatchEntry, Queue};

/// The root's queue with a batch of the tasks 1 to `size`, each merged as a commit that is named by its number.
fn batch(size: u32) -> Queue {
    let mut queue = Queue::load(&mut Changes::default());
    queue.open(ROOT, rev("0"), [].into());
    let entry =
        |it: u32| BatchEntry { task: TaskId(it), work: rev("work").commit, merged: rev(&it.to_string()) };
    queue.set_batch(ROOT, (1..=size).map(entry).collect());
    queue
}

#[test]
fn tasks_wait_in_the_order_in_which_they_were_queued() {
    let mut queue = batch(0);
    for (task, number) in [(A, Some(1)), (C, Some(2)), (B, Some(3)), (A, Some(4)), (B, None)] {
        queue.track(ROOT, task, number);
    }
    assert_eq!(Vec::from_iter(queue.waiting(ROOT)), [C, A]);
}

#[test]
fn bisecting_lands_all_before_the_culprit_in_few_checks() {
    for culprit in 1..=16 {
        let (mut queue, mut red, mut checks) = (batch(16), Vec::new(), 0);
        let first = loop {
            let (index, entry) = queue.bisect(ROOT, |entry| red.contains(&entry.merged)).unwrap();
            if red.contains(&entry.merged) {
                break (index, entry.task.0);
            }
            checks += 1;
            if entry.task.0 >= culprit {
                red.push(entry.merged);
            } else {
                queue.promise(ROOT, index);
                queue.end_landing(ROOT, true);
            }
        };
        assert_eq!((first, &queue[ROOT].tip), ((0, culprit), &rev(&(culprit - 1).to_string())));
        assert!(checks <= 5, "{checks} checks for the culprit {culprit}");
    }
}

#[test]
fn the_tip_moves_only_once_the_ref_has() {
    let mut queue = batch(2);
    queue.promise(ROOT, 0);
    assert_eq!((queue.ref_target(ROOT), &queue[ROOT].tip), (Some(rev("1").commit), &rev("0")));

    assert_eq!(queue.end_landing(ROOT, false), [A]);

    assert_eq!((queue.ref_target(ROOT), queue.bisect(ROOT, |_| false)), (Some(rev("0").commit), None));
}

#[test]
fn a_scopes_queue_is_full_once_a_whole_batch_waits() {
    let mut queue = batch(0);
    let full = (1..100).find(|&number| {
        queue.track(ROOT, TaskId(number), Some(number.into()));
        queue.is_full(ROOT)
    });
    assert_eq!((full, queue.is_full(A)), (Some(64), false));
}
