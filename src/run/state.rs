//! Every record of a run, and how changes to them reach the journal and come back.

use std::collections::BTreeSet;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::index::Index;
use super::step::Agenda;
use super::table::{Rows, Table, Tracked};
use super::{
    Charter, Check, CheckResult, Control, Conversation, Job, JobId, Letter, Note, Phase, Proposal, Question,
    ROOT, Revision, Ruling, Scope, Source, Task, TaskId,
};
use crate::git::Oid;
use crate::plan::{Plan, TaskSpec, TaskType};

#[derive(Debug)]
pub struct State {
    pub charter: Tracked<Charter>,
    pub control: Tracked<Control>,
    pub tasks: Table<TaskId, Task>,
    pub specs: Table<TaskId, TaskSpec>,
    pub scopes: Table<TaskId, Scope>,
    /// Each scope's plan, without its tasks.
    pub plans: Table<TaskId, Plan>,
    pub proposals: Table<u32, Proposal>,
    /// By scope and number.
    pub letters: Table<(TaskId, u32), Letter>,
    pub jobs: Table<JobId, Job>,
    /// By [`State::speaker`].
    pub conversations: Table<String, Conversation>,
    /// By tree and command.
    pub results: Table<(Oid, String), CheckResult>,
    pub questions: Table<u32, Question>,
    pub decisions: Table<u32, Ruling>,
    /// The lines of `attention.log`.
    pub attention: Table<u32, Note>,
    pub(super) now: Timestamp,
    pub(super) index: Index,
    pub(super) agenda: Agenda,
}

/// The records that a step changed, whole. Replaying them takes no logic, so a later version with other rules
/// still opens the run as it was left.
#[serde_with::apply(
    Rows => #[serde(default, skip_serializing_if = "Vec::is_empty")],
    Option => #[serde(default, skip_serializing_if = "Option::is_none")],
)]
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Changes {
    charter: Option<Charter>,
    control: Option<Control>,
    tasks: Rows<TaskId, Task>,
    specs: Rows<TaskId, TaskSpec>,
    scopes: Rows<TaskId, Scope>,
    plans: Rows<TaskId, Plan>,
    proposals: Rows<u32, Proposal>,
    letters: Rows<(TaskId, u32), Letter>,
    jobs: Rows<JobId, Job>,
    conversations: Rows<String, Conversation>,
    results: Rows<(Oid, String), CheckResult>,
    questions: Rows<u32, Question>,
    decisions: Rows<u32, Ruling>,
    attention: Rows<u32, Note>,
}

impl State {
    /// A new run. `checks` and `grants` are the person's; so is `plan`, which counts as approved.
    pub fn new(
        charter: Charter,
        checks: Vec<String>,
        grants: BTreeSet<String>,
        plan: Option<Revision>,
        approved: bool,
    ) -> Self {
        let mut state = State::blank(charter);
        let Charter { goal, base, created, settings, .. } = state.charter.clone();
        let checks = checks.into_iter().map(|command| Check { command, by_person: true, expect_red: false });
        *state.control = Control {
            approved: approved || plan.is_some(),
            checks: checks.collect(),
            grants,
            ..Control::default()
        };
        let from = Some(base.commit.clone());
        state.tasks.insert(ROOT, Task { phase: Phase::Open, began: Some(created), from, ..Task::default() });
        state
            .specs
            .insert(ROOT, TaskSpec { kind: TaskType::Subplanner, scoped_goal: goal, ..TaskSpec::default() });
        let leaderless = (!settings.replan).then(|| "the run has no root planner".to_owned());
        state.scopes.insert(ROOT, Scope { leaderless, ..Scope::at(base, BTreeSet::new()) });
        state.plans.insert(ROOT, Plan::default());
        if let Some(revision) = plan {
            state.proposals.push(Proposal { scope: ROOT, revision, source: Source::File });
        }
        state.reindex();
        state
    }

    /// The state that these changes lead to, or `None` if the first does not begin a run.
    pub fn replay<E>(changes: impl IntoIterator<Item = Result<Changes, E>>) -> Result<Option<State>, E> {
        let mut state = None;
        for changes in changes {
            let changes = changes?;
            if state.is_none() {
                state = changes.charter.clone().map(State::blank);
            }
            let Some(state) = &mut state else { break };
            state.charter.replay(changes.charter);
            state.control.replay(changes.control);
            state.tasks.replay(changes.tasks);
            state.specs.replay(changes.specs);
            state.scopes.replay(changes.scopes);
            state.plans.replay(changes.plans);
            state.proposals.replay(changes.proposals);
            state.letters.replay(changes.letters);
            state.jobs.replay(changes.jobs);
            state.conversations.replay(changes.conversations);
            state.results.replay(changes.results);
            state.questions.replay(changes.questions);
            state.decisions.replay(changes.decisions);
            state.attention.replay(changes.attention);
        }
        if let Some(state) = &mut state {
            state.reindex();
        }
        Ok(state)
    }

    /// What has changed since the last call, if anything.
    pub fn take_changes(&mut self) -> Option<Changes> {
        let changes = Changes {
            charter: self.charter.take_change(),
            control: self.control.take_change(),
            tasks: self.tasks.take_changes(),
            specs: self.specs.take_changes(),
            scopes: self.scopes.take_changes(),
            plans: self.plans.take_changes(),
            proposals: self.proposals.take_changes(),
            letters: self.letters.take_changes(),
            jobs: self.jobs.take_changes(),
            conversations: self.conversations.take_changes(),
            results: self.results.take_changes(),
            questions: self.questions.take_changes(),
            decisions: self.decisions.take_changes(),
            attention: self.attention.take_changes(),
        };
        // Only `{}` fits in two bytes. Asking serde keeps a new table from being forgotten here.
        let is_empty = serde_json::to_writer(&mut [0; 2][..], &changes).is_ok();
        (!is_empty).then_some(changes)
    }

    fn blank(charter: Charter) -> Self {
        Self {
            now: charter.created,
            charter: Tracked::new(charter),
            control: Tracked::new(Control::default()),
            tasks: Table::default(),
            specs: Table::default(),
            scopes: Table::default(),
            plans: Table::default(),
            proposals: Table::default(),
            letters: Table::default(),
            jobs: Table::default(),
            conversations: Table::default(),
            results: Table::default(),
            questions: Table::default(),
            decisions: Table::default(),
            attention: Table::default(),
            index: Index::default(),
            agenda: Agenda::default(),
        }
    }
}
