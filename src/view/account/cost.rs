//! What the run has used, by role and for each task that landed.

use std::collections::BTreeMap;

use jiff::SignedDuration;
use serde::Serialize;

use super::moment::Moment;
use crate::run::JobSummary;
use crate::store::Folder;
use crate::text;

#[derive(Serialize)]
pub struct Cost {
    roles: Vec<Share>,
    total: Share,
    sessions_per_task: Option<String>,
}

#[derive(Serialize)]
struct Share {
    role: String,
    sessions: usize,
    time: String,
    input_tokens: u64,
    output_tokens: u64,
    /// `None` where no agent reported a cost, which does not mean that it was free.
    usd: Option<String>,
}

impl Share {
    fn of(role: String, ends: &[&JobSummary]) -> Self {
        let time = ends.iter().fold(SignedDuration::ZERO, |sum, end| sum + end.took());
        Self {
            role,
            sessions: ends.iter().filter(|end| end.counted).count(),
            time: text::span(time),
            input_tokens: ends.iter().map(|end| end.usage.input_tokens).sum(),
            output_tokens: ends.iter().map(|end| end.usage.output_tokens).sum(),
            usd: text::dollars(ends.iter().map(|end| end.usage.cost_usd).sum()),
        }
    }
}

impl Moment<'_> {
    /// Of the sessions that have ended.
    pub(super) fn cost(&self, landed: usize) -> Cost {
        let state = self.state;
        let mut by_role = BTreeMap::<_, (_, Vec<&JobSummary>)>::new();
        for job in state.jobs.values() {
            let (Some(session), Some(end)) = (job.session(), &job.end) else { continue };
            // The reversal puts Test before Auditor, which is the order in which they work.
            let place = (session.role, std::cmp::Reverse(state.persona(job.task)));
            by_role.entry(place).or_insert((job.task, Vec::new())).1.push(end);
        }
        let all = by_role.values().flat_map(|(_, ends)| ends).copied().collect::<Vec<_>>();
        let total = Share::of("all".into(), &all);
        Cost {
            roles: by_role.values().map(|(task, ends)| Share::of(self.state.title(*task), ends)).collect(),
            sessions_per_task: (landed > 0).then(|| format!("{:.1}", total.sessions as f64 / landed as f64)),
            total,
        }
    }

    /// The size of every session's prompt together.
    pub(super) fn prompt_bytes(&self, folder: &Folder) -> u64 {
        let sessions = self.state.jobs.values().filter(|job| job.session().is_some());
        sessions.filter_map(|job| folder.job(job).prompt().metadata().ok()).map(|file| file.len()).sum()
    }
}
