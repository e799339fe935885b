use super::records::*;
use crate::agent::{Kind, Usage};
use crate::job::Pool;
use crate::run::jobs::Jobs;
use crate::run::model::*;
use crate::run::slots::Slots;

/// `a` has an idle conversation in slot 0, `b` an older one in slot 1, and a session runs in slot 2.
fn three_taken() -> (Slots, Jobs) {
    let (mut slots, mut jobs) = (Slots::load(&mut Changes::default()), Jobs::load(&mut Changes::default()));
    for (key, number, last_job) in [("a", 0, JobId(9)), ("b", 1, JobId(5))] {
        let (id, slot, used) = (key.into(), slot(number), Usage::default());
        slots.keep(key.into(), Conversation { kind: Kind::Claude, id, slot, used, last_job, open: true });
    }
    jobs.issue(session(C, slot(2)));
    (slots, jobs)
}

#[test]
fn a_conversation_keeps_its_slot_while_the_pool_has_room() {
    let (mut slots, jobs) = three_taken();

    assert_eq!(slots.assign(Pool::Work, 4, &jobs), slot(3));
    assert_eq!(slots.resume("b", |_| true, &jobs).map(|it| it.slot), Some(slot(1)));
}

#[test]
fn in_a_full_pool_the_oldest_idle_conversation_gives_up_its_slot() {
    let (mut slots, jobs) = three_taken();

    assert_eq!(slots.assign(Pool::Work, 3, &jobs), slot(1));
    assert_eq!(["a", "b"].map(|key| slots.conversation(key).unwrap().open), [true, false]);
}

#[test]
fn a_slot_with_unsaved_work_is_never_used_again() {
    let (mut slots, jobs) = three_taken();
    slots.leave_unsaved(slot(1));

    assert_eq!(slots.assign(Pool::Work, 2, &jobs), slot(0));
    assert_eq!(slots.resume("b", |_| true, &jobs), None);
}

#[test]
fn a_slot_with_unsaved_work_is_not_set_up_ahead() {
    let (mut slots, jobs) = three_taken();
    slots.leave_unsaved(slot(3));

    assert_eq!(slots.cold(Pool::Work, 1, 8, &jobs), [slot(4)]);
}
