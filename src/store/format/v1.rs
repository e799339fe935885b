//! Format 1, and its conversion to the model. The records that format 2 stores in the same way are not repeated here.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use jiff::Timestamp;
use serde::Deserialize;

use crate::agent::{Agent, Kind};
use crate::git::{Oid, Rev};
use crate::handoff::Verdict;
use crate::job::{Role, Slot};
use crate::plan::{Plan, TaskSpec, TaskType};
use crate::run::*;

/// The records of one line, or of all lines so far.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct ChangesV1 {
    charter: Option<RunConfig>,
    control: Option<ControlV1>,
    tasks: Rows<TaskId, TaskV1>,
    specs: Rows<TaskId, TaskSpec>,
    scopes: Rows<TaskId, ScopeV1>,
    plans: Rows<TaskId, Plan>,
    proposals: Rows<u32, Proposal>,
    letters: Rows<(TaskId, u32), Notification>,
    jobs: Rows<JobId, JobV1>,
    conversations: Rows<String, Conversation>,
    results: Rows<(Oid, String), CheckResult>,
    questions: Rows<QuestionId, QuestionV1>,
    decisions: Rows<u32, PlannerDecision>,
    attention: Rows<u32, Note>,
    /// The tasks that have got a message since their last session began. Only the order of the lines says so.
    #[serde(skip)]
    told: BTreeSet<TaskId>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct ControlV1 {
    status: RunStatus,
    halt: Option<Halt>,
    probed: bool,
    approved: bool,
    bad_edit: Option<String>,
    checks: Vec<Check>,
    grants: BTreeSet<String>,
    andon: Option<String>,
    low_disk: Option<String>,
    parks: BTreeMap<Kind, ParkV1>,
    unsaved: BTreeSet<Slot>,
    result_held: Option<PathBuf>,
    ended: Option<Timestamp>,
}

#[derive(Deserialize)]
struct ParkV1 {
    why: String,
    since: Timestamp,
    until: Timestamp,
    strikes: u32,
    probe: Option<JobId>,
}

#[derive(Clone, Copy, Default, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
enum PhaseV1 {
    #[default]
    Pending,
    Running,
    Open,
    Asking,
    Inspecting,
    Checking,
    Measuring,
    Verifying,
    Queued,
    Landing,
    Landed,
    Failed,
    Blocked,
    Dropped,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct TaskV1 {
    path: String,
    parent: TaskId,
    revision: u32,
    implicit: Option<TaskId>,
    phase: PhaseV1,
    /// The latest job when its phase last changed.
    moved: u64,
    attempts: u32,
    conflicts: u32,
    work: Option<Rev>,
    from: Option<Oid>,
    commit: Option<Oid>,
    handoff: Option<JobOutput>,
    no_change: bool,
    setback: Option<Rejection>,
    interrupted: Option<String>,
    start: Option<Oid>,
    catch_up: bool,
    carries: Option<Oid>,
    conflicted: BTreeSet<String>,
    changed_tests: Vec<String>,
    changed_protected: Vec<String>,
    measured: Vec<String>,
    verdict: Option<Verdict>,
    incomplete: u32,
    unjudged: bool,
    in_lane: bool,
    holds: BTreeSet<String>,
    approved: bool,
    announced: bool,
    attached: bool,
    messages: Vec<String>,
    answered: bool,
    model_unknown: bool,
    purse: Option<f64>,
    spent: f64,
    round: Option<(u32, u32)>,
    began: Option<Timestamp>,
    ended: Option<Timestamp>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct ScopeV1 {
    tip: Option<Rev>,
    landing: Option<Landing>,
    green: BTreeSet<String>,
    resolver: Option<TaskId>,
    behind: Option<Oid>,
    revisions: u32,
    phases: u32,
    faults: Vec<String>,
    strikes: u32,
    barren: u32,
    posted: u32,
    urgent: u32,
    read: u32,
    leaderless: Option<String>,
    merging: bool,
    accepted: bool,
    early: Option<Early>,
    offered: Option<Oid>,
    delivered: Option<Timestamp>,
}

#[derive(Deserialize)]
struct JobV1 {
    name: String,
    task: TaskId,
    duty: DutyV1,
    slot: Slot,
    port: u16,
    rev: Rev,
    merge: Option<Oid>,
    #[serde(default)]
    grants: Vec<String>,
    issued: Timestamp,
    cancelled: Option<Cancel>,
    end: Option<JobSummary>,
}

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
enum DutyV1 {
    Session {
        role: Role,
        agent: Agent,
        continues: Option<Conversation>,
        allowance: Option<f64>,
        #[serde(default)]
        letters: u32,
        #[serde(default)]
        asked: usize,
    },
    Checks {
        purpose: Purpose,
        commands: Vec<String>,
    },
}

#[derive(Deserialize)]
struct QuestionV1 {
    task: TaskId,
    text: String,
    desk: Option<TaskId>,
    answer: Option<Reply>,
}

/// Whether this line shows that the lines before it had been synced. Format 1 does not say, but it syncs before a
/// ref moves, when an engine leaves, and soon after one starts.
pub fn vouches_for(line: &serde_json::Value, _: u64) -> bool {
    line["event"] == "ref-moved" || line["event"] == "started" || line["set"]["control"]["ended"].is_string()
}

fn present<K, V>(rows: Rows<K, V>) -> impl Iterator<Item = (K, V)> {
    rows.0.into_iter().filter_map(|(key, value)| Some((key, value?)))
}

impl ChangesV1 {
    /// Lays a line's records over these.
    pub fn read(&mut self, line: &[u8]) -> serde_json::Result<()> {
        #[derive(Deserialize)]
        struct SetV1 {
            set: ChangesV1,
        }
        let SetV1 { set } = serde_json::from_slice(line)?;
        self.note_messages(&set);
        self.charter = set.charter.or(self.charter.take());
        self.control = set.control.or(self.control.take());
        self.tasks.0.extend(set.tasks.0);
        self.specs.0.extend(set.specs.0);
        self.scopes.0.extend(set.scopes.0);
        self.plans.0.extend(set.plans.0);
        self.proposals.0.extend(set.proposals.0);
        self.letters.0.extend(set.letters.0);
        self.jobs.0.extend(set.jobs.0);
        self.conversations.0.extend(set.conversations.0);
        self.results.0.extend(set.results.0);
        self.questions.0.extend(set.questions.0);
        self.decisions.0.extend(set.decisions.0);
        self.attention.0.extend(set.attention.0);
        Ok(())
    }

    fn note_messages(&mut self, line: &ChangesV1) {
        let messages =
            |task: Option<&Option<TaskV1>>| task.and_then(Option::as_ref).map_or(0, |it| it.messages.len());
        let told =
            line.tasks.0.iter().filter(|(id, task)| messages(Some(task)) > messages(self.tasks.0.get(id)));
        self.told.extend(told.map(|(&id, _)| id));
        for (_, job) in line.jobs.0.iter().filter(|(id, _)| !self.jobs.0.contains_key(id)) {
            if let Some(JobV1 { task, duty: DutyV1::Session { .. }, .. }) = job {
                self.told.remove(task);
            }
        }
    }

    /// `None` if the records do not fit together. The run's `git_dir` is left empty, since this format has none.
    pub fn convert(self) -> Option<Changes> {
        let ControlV1 {
            status,
            halt,
            probed,
            approved,
            bad_edit,
            checks,
            grants,
            andon,
            low_disk,
            parks,
            unsaved,
            result_held,
            ended,
        } = self.control?;
        let delay = |(kind, ParkV1 { why, since, until, strikes, probe })| {
            (Unavailable::Provider(kind, None), Delay { why, since, until, failures: strikes, probe })
        };
        let question = |(id, QuestionV1 { task, text, desk, answer })| {
            (id, Question { task, text, assignee: desk, answer })
        };
        let mut all = Changes {
            config: Rows::one((), self.charter?),
            run: Rows::one(
                (),
                RunState {
                    has_setup: false,
                    status,
                    halt,
                    probed,
                    approved,
                    bad_edit,
                    grants,
                    andon,
                    low_disk,
                    result_held,
                    ended,
                },
            ),
            checks: (1..).zip(checks).collect(),
            delays: parks.into_iter().map(delay).collect(),
            unsaved: unsaved.into_iter().map(|slot| (slot, true)).collect(),
            jobs: present(self.jobs).map(|(id, job)| (id, job.convert(id))).collect(),
            questions: present(self.questions).map(question).collect(),
            specs: self.specs,
            proposals: self.proposals,
            notifications: self.letters,
            conversations: self.conversations,
            results: self.results,
            decisions: self.decisions,
            attention: self.attention,
            ..Changes::default()
        };
        let (mut scopes, mut plans) = (BTreeMap::from_iter(present(self.scopes)), self.plans.0);
        let turns =
            scopes.iter().filter_map(|(&id, scope)| Some((scope.resolver?, id))).collect::<BTreeMap<_, _>>();
        for (id, mut task) in present(self.tasks) {
            let (scope, spec) = (scopes.remove(&id).unwrap_or_default(), all.specs.0.get(&id)?.clone()?);
            if let Some(tip) = scope.tip.clone() {
                let ScopeV1 { revisions, phases, delivered, .. } = scope;
                let (landing, green, offered) =
                    (scope.landing.clone(), scope.green.clone(), scope.offered.clone());
                all.branches.put(id, Branch { tip, landing, green, offered, delivered });
                all.plans.put(id, ScopePlan { fields: plans.remove(&id)??, revisions, phases });
            }
            let TaskV1 { parent, revision, implicit, spent, purse, answered, .. } = task;
            let (ScopeV1 { posted, urgent, read, .. }, messages) =
                (&scope, std::mem::take(&mut task.messages));
            let told = self.told.contains(&id) && task.phase != PhaseV1::Landed;
            all.mailboxes
                .put(id, Mailbox { posted: *posted, urgent: *urgent, read: *read, messages, answered, told });
            all.nodes.put(id, Node { path: task.path.clone(), parent, revision, implicit });
            let (lane, turn) = (task.in_lane.then_some(parent), turns.get(&id).copied());
            all.held.put(id, Held { lane, resources: std::mem::take(&mut task.holds), turn });
            // Changes of phase are counted on from the last job's number, which stood for them.
            task.moved = if id == ROOT { all.jobs.0.len() as u64 } else { task.moved };
            let task = task.convert(&spec, scope)?;
            let is_set_aside = purse.is_some() && !task.phase.is_over();
            all.spending.put(id, Spending { spent, limit: purse, is_set_aside, for_verifiers: 0.0 });
            all.tasks.put(id, task);
        }
        Some(all)
    }
}

impl JobV1 {
    fn convert(self, id: JobId) -> Job {
        let JobV1 { name, task, duty, slot, port, rev, merge, grants, issued, cancelled, end } = self;
        let kind = match duty {
            DutyV1::Checks { purpose, commands } => {
                JobKind::Checks { purpose, commands, freshness: Freshness::Warm }
            }
            DutyV1::Session {
                role,
                agent,
                continues,
                allowance: reservation,
                letters: notifications,
                asked,
            } => {
                let moves = u64::from(id.0) - 1;
                JobKind::Session(Box::new(Session {
                    role,
                    agent,
                    continues,
                    reservation,
                    notifications,
                    moves,
                    asked,
                }))
            }
        };
        Job { name, task, kind, slot, port, rev, merge, grants, issued, cancelled, end }
    }
}

impl TaskV1 {
    fn convert(self, spec: &TaskSpec, scope: ScopeV1) -> Option<Task> {
        let phase = self.phase(scope.early)?;
        let TaskV1 { no_change, changed_tests, changed_protected, measured, work, from, start, .. } = self;
        let evidence =
            Evidence { no_change, changed_tests, changed_protected, measured, ..Evidence::default() };
        let kind = match spec.kind {
            TaskType::Verifier => TaskKind::Verifier(Verifier {
                earlier: None,
                audits: None,
                judged: work,
                verdict: self.verdict,
            }),
            TaskType::Worker => {
                let TaskV1 { catch_up, carries, conflicted, attached, round, .. } = self;
                TaskKind::Worker(Worker {
                    work,
                    from,
                    start,
                    catch_up,
                    carries,
                    conflicted,
                    attached,
                    round,
                    evidence,
                    ..Worker::default()
                })
            }
            TaskType::Subplanner => {
                let ScopeV1 { tip, mut behind, faults, leaderless: no_planner, merging, accepted, .. } =
                    scope;
                // Until something had landed in the scope, its `startingRef` was kept as what it was behind.
                let is_start =
                    spec.starting_ref.is_some() && tip.as_ref().map(|tip| &tip.commit) == from.as_ref();
                let (start, from) = (start.or(behind.take_if(|_| is_start)), from.filter(|_| tip.is_some()));
                TaskKind::Planner(Scope {
                    order: Vec::new(),
                    closed: None,
                    from,
                    start,
                    behind,
                    faults,
                    no_planner,
                    merging,
                    accepted,
                    evidence,
                })
            }
        };
        let retries = [
            (Retry::Attempt, self.attempts),
            (Retry::Conflict, self.conflicts),
            (Retry::InvalidPlan, scope.strikes),
            (Retry::NoProgress, scope.barren),
            (Retry::Incomplete, self.incomplete),
        ];
        Some(Task {
            kind,
            phase,
            moved: self.moved,
            retries: retries.into_iter().filter(|&(_, used)| used > 0).collect(),
            handoff: self.handoff,
            rejection: self.setback,
            interrupted: self.interrupted,
            approval: match (self.approved, self.announced) {
                (true, _) => Approval::Given,
                (false, true) => Approval::Asked,
                (false, false) => Approval::Unasked,
            },
            model_unknown: self.model_unknown,
            began: self.began,
            ended: self.ended,
        })
    }

    fn phase(&self, early: Option<Early>) -> Option<Phase> {
        let work = self.work.clone();
        let past = |gates: &[&str]| gates.iter().map(ToString::to_string).collect();
        Some(match self.phase {
            PhaseV1::Pending => Phase::Pending,
            PhaseV1::Running => Phase::Running,
            PhaseV1::Open => Phase::Open,
            PhaseV1::Asking => Phase::Asking { succeeded: self.setback.is_none() },
            PhaseV1::Inspecting => Phase::Checking { work: work?, passed: past(&[]) },
            PhaseV1::Checking => Phase::Checking { work: work?, passed: past(&["inspection"]) },
            PhaseV1::Measuring => Phase::Checking { work: work?, passed: past(&["inspection", "checks"]) },
            PhaseV1::Verifying => Phase::Verifying { work: work? },
            PhaseV1::Queued => Phase::Queued { work: work?, early },
            PhaseV1::Landing => Phase::Landing { work: work?, early, commit: self.commit.clone()? },
            // A verifier whose target has not landed has only the commit that it passed.
            PhaseV1::Landed => {
                Phase::Landed { commit: self.commit.clone().or(work.map(|work| work.commit))? }
            }
            PhaseV1::Failed => Phase::Failed,
            PhaseV1::Blocked if self.unjudged => Phase::Unjudged { work: work? },
            PhaseV1::Blocked => Phase::Blocked,
            PhaseV1::Dropped => Phase::Dropped,
        })
    }
}
