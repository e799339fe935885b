use jiff::SignedDuration;

use super::records::*;
use crate::agent::Kind;
use crate::job::Role;
use crate::run::backoff::{Backoff, Control};
use crate::run::model::*;

const PROVIDER: Unavailable = Unavailable::Provider(Kind::Claude, None);

fn backoff() -> Backoff {
    Backoff::load(&mut Changes::default())
}

/// The waits, in seconds, when each try comes as soon as it may and fails.
fn waits(what: &Unavailable) -> Vec<i64> {
    let (mut backoff, mut now) = (backoff(), at(0));
    let wait = |_| {
        backoff.fail(what, "away", now, None, now);
        let since = std::mem::replace(&mut now, backoff.delays()[what].until);
        now.duration_since(since).as_secs()
    };
    (0..9).map(wait).collect()
}

#[test]
fn each_wait_is_three_times_the_last_up_to_a_quarter_of_an_hour() {
    assert_eq!(waits(&PROVIDER), [5, 15, 45, 135, 405, 900, 900, 900, 900]);
    assert_eq!(waits(&Unavailable::Machine(A)), [0, 1, 3, 9, 27, 81, 243, 729, 900]);
}

#[test]
fn a_try_from_before_the_wait_was_over_neither_lengthens_it_nor_ends_it() {
    let mut backoff = backoff();
    backoff.fail(&PROVIDER, "away", at(0), None, at(10));

    assert!(!backoff.fail(&PROVIDER, "away", at(1), None, at(11)));
    assert_eq!(backoff.succeed(&PROVIDER, at(2)), None);
    assert_eq!(backoff.succeed(&PROVIDER, at(15)).map(|delay| delay.until), Some(at(15)));
}

#[test]
fn a_limit_on_one_family_of_models_holds_no_other() {
    let mut backoff = backoff();
    backoff.fail(&Unavailable::Provider(Kind::Claude, Some("opus".into())), "limit", at(0), None, at(0));

    let held = [Some("claude-Opus-4"), Some("sonnet"), None].map(|it| backoff.of_agent(&claude(it)).count());

    assert_eq!(held, [1, 0, 1]);
}

#[test]
fn a_control_clears_the_machine_for_one_tree_and_one_result() {
    let (mut backoff, tree) = (backoff(), rev("red").tree);
    let references = vec![(rev("tip"), Vec::new()), (rev("base"), Vec::new())];
    backoff.set_control(A, Control { tree: tree.clone(), references, passed: false });

    backoff.end_control(A, false);
    assert_eq!(
        (backoff.is_cleared(A, &tree), &backoff.control(A).unwrap().references[0].0),
        (false, &rev("base"))
    );
    backoff.end_control(A, true);
    assert!(backoff.is_cleared(A, &tree) && !backoff.is_cleared(A, &rev("other").tree));
    backoff.worked(A, at(0));
    assert!(!backoff.is_cleared(A, &tree));
}

#[test]
fn fast_failures_point_at_the_machine_only_over_several_tasks() {
    let blames_machine = |tasks: &[TaskId]| {
        let mut backoff = backoff();
        let mut row = tasks.iter().cycle().take(8);
        row.any(|&id| backoff.session_failed(Role::Worker, id, SignedDuration::ZERO).is_some())
    };
    assert!(blames_machine(&[A, B, C]) && !blames_machine(&[A, B]));
}
