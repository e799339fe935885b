use super::records::*;
use crate::job::Role;
use crate::run::jobs::Jobs;
use crate::run::model::*;

fn ended(seconds: i64, finished: bool) -> JobSummary {
    let (usage, work, result) = Default::default();
    JobSummary { began: at(0), ended: at(seconds), finished, counted: finished, usage, work, result }
}

#[test]
fn a_session_that_was_turned_away_counts_for_neither_the_limit_nor_the_pace() {
    let (mut jobs, mut saved) = (Jobs::load(&mut Changes::default()), Changes::default());
    let [done, turned_away, open] = [A, B, C].map(|task| jobs.issue(session(task, slot(task.0))));
    jobs.end(done, ended(60, true));
    jobs.end(turned_away, ended(1, false));
    jobs.save(&mut saved);

    for jobs in [jobs, Jobs::load(&mut saved)] {
        assert_eq!((jobs.sessions_used(), jobs.pace(Some(Role::Worker)).as_secs()), (2, 60));
        assert_eq!((jobs.running(), jobs.own(A), jobs.own(C)), ((1, 0), None, Some(open)));
    }
}

#[test]
fn a_cancel_only_escalates() {
    let mut jobs = Jobs::load(&mut Changes::default());
    let job = jobs.issue(session(A, slot(0)));

    let news = [Cancel::Pause, Cancel::Void, Cancel::Pause].map(|cancel| jobs.cancel(job, cancel));

    assert_eq!((news, jobs[job].cancelled), ([true, true, false], Some(Cancel::Void)));
}

#[test]
fn each_question_is_taken_in_once() {
    let mut jobs = Jobs::load(&mut Changes::default());
    let job = jobs.issue(session(A, slot(0)));
    jobs.new_questions(job, vec!["Why?".into()]);

    assert_eq!(jobs.new_questions(job, vec!["Why?".into(), "How?".into()]), ["How?"]);
}
