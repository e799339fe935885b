//! What to do next about one job, given its ref and what Slurm says of it. Pure.

use super::commands::QueuedJob;
use super::payload::Stage;

/// How often a spec is submitted when Slurm keeps forgetting it.
const SUBMISSIONS: u32 = 3;

/// All that is known of a job in one round. Slurm was asked before the remote, so a job that is over there has
/// pushed all that it will.
#[derive(Clone, Copy)]
pub struct Sight<'a> {
    /// `None` while the remote is away.
    pub stage: Option<&'a Stage>,
    /// The jobs of its name, if Slurm has answered in this round.
    pub entries: Option<&'a [QueuedJob]>,
    /// Slurm may have it: it was submitted, or an earlier engine or a failed `sbatch` may have done so.
    pub may_be_queued: bool,
    pub submissions: u32,
    /// It must not begin. If it has, it may finish.
    pub withheld: bool,
    pub cancelled: bool,
    /// It was cancelled so long ago that no answer is to be expected.
    pub overdue: bool,
}

#[derive(Debug, PartialEq)]
pub enum Move {
    Wait,
    Send,
    Submit,
    /// Take the spec back, and then end. If a node is faster, the job goes on.
    Close(Loss),
    Terminate,
    Collect,
    End(Loss),
}

/// Why a job has no result.
#[derive(Debug, PartialEq)]
pub enum Loss {
    Withdrawn,
    /// The cluster took it, in this way.
    Taken(String),
    Broken(String),
}

pub fn next(sight: Sight) -> Move {
    let Sight { stage, entries, cancelled, .. } = sight;
    let is_unwanted = cancelled || sight.withheld;
    let last = entries.filter(|entries| entries.iter().all(QueuedJob::is_over)).map(last_word);
    match (stage, last) {
        (Some(Stage::Returned), _) => Move::Collect,
        (Some(Stage::Closed), _) => Move::End(Loss::Withdrawn),
        (Some(Stage::Unsent), _) if is_unwanted => Move::End(Loss::Withdrawn),
        (Some(Stage::Unsent), _) => Move::Send,
        _ if sight.overdue => Move::End(Loss::Taken("it did not answer its cancellation".into())),

        (Some(Stage::Ordered), _) if is_unwanted => Move::Close(Loss::Withdrawn),
        (Some(Stage::Ordered), _) if !sight.may_be_queued => Move::Submit,
        (Some(Stage::Ordered), Some(None)) if sight.submissions < SUBMISSIONS => Move::Submit,
        (Some(Stage::Ordered), Some(Some(entry))) if entry.state == "FAILED" && entry.complaint.is_none() => {
            Move::Close(Loss::Broken(format!(
                "Slurm's job {} failed before it claimed its order ({}); check that the nodes have this \
                 version of orchestrate, and can push to the remote",
                entry.id, entry.reason
            )))
        }
        (Some(Stage::Ordered), Some(entry)) => Move::Close(loss(entry)),

        (Some(Stage::Claimed(_)), Some(entry)) => Move::End(loss(entry)),
        _ if cancelled => Move::Terminate,
        _ => Move::Wait,
    }
}

/// A twin that found the job claimed has completed, and has nothing to tell.
fn last_word(entries: &[QueuedJob]) -> Option<&QueuedJob> {
    entries.iter().max_by_key(|entry| (entry.complaint.is_some(), entry.state != "COMPLETED", entry.id))
}

fn loss(entry: Option<&QueuedJob>) -> Loss {
    match entry {
        Some(QueuedJob { complaint: Some(complaint), .. }) => Loss::Broken(complaint.clone()),
        Some(entry) => Loss::Taken(format!("Slurm's job {} ended as {}", entry.id, entry.state)),
        None => Loss::Taken("Slurm no longer knows it".into()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn entries(states: &[&str]) -> Vec<QueuedJob> {
        let entry = |(id, state): (u64, &&str)| QueuedJob {
            id,
            state: state.to_string(),
            reason: "None".into(),
            complaint: None,
        };
        (1..).zip(states).map(entry).collect()
    }

    fn adopted<'a>(stage: Option<&'a Stage>, entries: Option<&'a [QueuedJob]>) -> Sight<'a> {
        let (withheld, cancelled, overdue) = (false, false, false);
        Sight { stage, entries, may_be_queued: true, submissions: 0, withheld, cancelled, overdue }
    }

    #[test]
    fn an_adopted_order_is_submitted_only_once_slurm_says_that_it_has_none() {
        let ordered = Some(&Stage::Ordered);
        assert_eq!(next(adopted(ordered, None)), Move::Wait);
        assert_eq!(next(adopted(ordered, Some(&entries(&["PENDING"])))), Move::Wait);
        assert_eq!(next(adopted(ordered, Some(&[]))), Move::Submit);
        assert!(matches!(next(Sight { submissions: 3, ..adopted(ordered, Some(&[])) }), Move::Close(_)));
    }

    #[test]
    fn a_claimed_job_is_lost_only_when_both_slurm_and_the_remote_say_so() {
        let (claimed, failed) = (Stage::Claimed("n1".into()), entries(&["NODE_FAIL", "COMPLETED"]));
        let lost = Loss::Taken("Slurm's job 1 ended as NODE_FAIL".into());
        assert_eq!(next(adopted(Some(&claimed), Some(&failed))), Move::End(lost));
        assert_eq!(next(adopted(Some(&claimed), Some(&entries(&["RUNNING", "COMPLETED"])))), Move::Wait);
        assert_eq!(next(adopted(Some(&claimed), None)), Move::Wait);
        assert_eq!(next(adopted(None, Some(&failed))), Move::Wait);
        assert_eq!(next(adopted(Some(&Stage::Returned), Some(&failed))), Move::Collect);
    }

    #[test]
    fn withholding_spares_a_job_that_has_begun_and_cancelling_does_not() {
        let claimed = Stage::Claimed("n1".into());
        let withheld = |stage| next(Sight { withheld: true, ..adopted(Some(stage), None) });
        assert_eq!(withheld(&Stage::Unsent), Move::End(Loss::Withdrawn));
        assert_eq!(withheld(&Stage::Ordered), Move::Close(Loss::Withdrawn));
        assert_eq!(withheld(&claimed), Move::Wait);
        for stage in [Some(&claimed), None] {
            let cancelled = Sight { cancelled: true, ..adopted(stage, None) };
            assert_eq!(next(cancelled), Move::Terminate);
            assert!(matches!(next(Sight { overdue: true, ..cancelled }), Move::End(Loss::Taken(_))));
        }
    }
}
