use super::records::*;
use crate::run::inbox::Inbox;
use crate::run::model::*;

#[test]
fn what_comes_while_a_planner_is_awake_stays_unread_across_a_restart() {
    let (mut inbox, mut saved) = (Inbox::load(&mut Changes::default()), Changes::default());
    inbox.notify(ROOT, Notification::Task(A), false);
    assert!(inbox.has_unread(ROOT) && !inbox.has_urgent(ROOT));
    let shown = inbox[ROOT].posted;
    inbox.notify(ROOT, Notification::Task(B), true);

    assert_eq!(inbox.read(ROOT, shown), [Notification::Task(A)]);

    inbox.save(&mut saved);
    let inbox = Inbox::load(&mut saved);
    assert!(inbox.has_urgent(ROOT));
    assert_eq!(Vec::from_iter(inbox.unread(ROOT, u32::MAX)), [&Notification::Task(B)]);
}

#[test]
fn a_message_is_new_until_a_session_has_begun_with_it_and_is_kept_after() {
    let mut inbox = Inbox::load(&mut Changes::default());
    inbox.tell(A, "Use tabs".into());
    assert!(inbox[A].told && !inbox[B].told);

    inbox.show(A);

    assert_eq!((inbox[A].told, &inbox[A].messages), (false, &vec!["Use tabs".to_owned()]));
}
