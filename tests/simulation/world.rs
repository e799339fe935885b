//! Stands in for the engine: it carries out actions on a model, and feeds what happens back to the step.

use std::collections::{BTreeMap, BTreeSet};

use jiff::{SignedDuration, Timestamp};
use orchestrate::agent::Kind;
use orchestrate::gate::Inspection;
use orchestrate::git::{Merge, Oid, Replayed};
use orchestrate::handoff::{Defect, Status, Verdict};
use orchestrate::job::{CheckOutcome, Ending, Home, JobResult, Role, SessionOutcome};
use orchestrate::plan::{Plan, TaskSpec};
use orchestrate::run::*;
use orchestrate::settings::{Config, Settings};

use crate::history::History;

/// How a job goes: how long it takes, and what it leaves.
pub struct Performance {
    pub seconds: i64,
    pub result: JobResult,
    pub left: Left,
}

/// The files that a session leaves.
#[derive(Default)]
pub struct Left {
    pub handoff: Option<HandoffSummary>,
    pub revision: Option<Revision>,
    pub defects: Vec<Defect>,
}

/// The agents of a world, and the luck of its machine.
pub trait Actors {
    /// Decided at the start of the session, from what its prompt would show.
    fn session(&mut self, world: &mut World, job: JobId) -> Performance;

    fn checks(&mut self, world: &mut World, job: JobId) -> Performance {
        world.honest_checks(job, 0)
    }

    fn git(&mut self, world: &mut World, op: &GitOp) -> Result<GitResult, String> {
        Ok(world.honest_git(op, |_| false))
    }
}

enum Coming {
    End(JobId, Timestamp, Box<Performance>),
    Git(GitOp),
}

pub struct World {
    pub state: State,
    pub now: Timestamp,
    pub history: History,
    pub result_branch: Option<Oid>,
    /// The trees on which every check has been seen to pass.
    pub proven: BTreeSet<Oid>,
    pub has_exited: bool,
    pub notes: Vec<Note>,
    journal: Changes,
    /// By time, and then by order of arrival.
    coming: BTreeMap<(Timestamp, usize), Coming>,
    arrivals: usize,
    /// The jobs that have ever had a keeper.
    kept: BTreeSet<JobId>,
}

pub fn settings() -> Settings {
    Config::default().settle(Some(Kind::Claude)).unwrap()
}

pub fn worker(name: impl Into<String>) -> TaskSpec {
    TaskSpec { name: name.into(), scoped_goal: "Do it".into(), ..TaskSpec::default() }
}

pub fn handoff(status: Status, verdict: Verdict) -> Left {
    let reading = HandoffSummary {
        status: Ok(status),
        verdict: Ok(verdict),
        no_change: true,
        removals: None,
        subject: None,
        mended: Vec::new(),
        gist: String::new(),
    };
    Left { handoff: Some(reading), ..Left::default() }
}

impl World {
    pub fn new(settings: Settings, checks: &[&str], tasks: Option<Vec<TaskSpec>>, approved: bool) -> World {
        let (mut history, created) = (History::default(), Timestamp::UNIX_EPOCH);
        let grants = settings.grants.keys().cloned().collect();
        let config = RunConfig {
            tickets: Vec::new(),
            slug: "run".into(),
            goal: "The goal".into(),
            base: history.commit(BTreeMap::new()),
            base_branch: None,
            git_dir: "git".into(),
            checkout: None,
            home: Home("home".into()),
            created,
            settings,
        };
        let plan = tasks.map(|tasks| history.revision(Plan { tasks, ..Plan::default() }));
        let journal = Changes::new_run(
            config,
            checks.iter().map(ToString::to_string).collect(),
            grants,
            plan,
            approved,
        );
        World {
            state: State::load(journal.clone(), created).unwrap(),
            journal,
            now: created,
            history,
            result_branch: None,
            proven: BTreeSet::new(),
            has_exited: false,
            notes: Vec::new(),
            coming: BTreeMap::new(),
            arrivals: 0,
            kept: BTreeSet::new(),
        }
    }

    /// Kills the engine: only the journal and the keepers are left.
    pub fn kill(&mut self, through_json: bool) {
        let json = through_json.then(|| serde_json::to_string(&self.journal).unwrap());
        let stored = json.map_or(self.journal.clone(), |json| serde_json::from_str(&json).unwrap());
        self.state = State::load(stored, self.now).unwrap();
        self.coming.retain(|_, coming| matches!(coming, Coming::End(..)));
        self.has_exited = false;
    }

    pub fn step(&mut self, actors: &mut impl Actors, event: Event) {
        let step = self.state.step(self.now, event);
        self.journal.merge(self.state.take_changes());
        self.notes.extend(step.notes);
        for action in step.actions {
            match action {
                Action::Start(job) if self.kept.insert(job) => {
                    let is_session = self.state.jobs[job].session().is_some();
                    let performance =
                        if is_session { actors.session(self, job) } else { actors.checks(self, job) };
                    self.expect(performance.seconds, Coming::End(job, self.now, Box::new(performance)));
                }
                Action::Cancel(job) => self.cancel(job),
                Action::Git(op) => self.expect(0, Coming::Git(op)),
                Action::Exit => self.has_exited = true,
                _ => {}
            }
        }
    }

    fn expect(&mut self, seconds: i64, coming: Coming) {
        self.arrivals += 1;
        self.coming.insert((self.now + SignedDuration::from_secs(seconds), self.arrivals), coming);
    }

    /// One job in three finishes before its keeper sees the cancel.
    fn cancel(&mut self, job: JobId) {
        let mut found =
            self.coming.extract_if(.., |_, coming| matches!(coming, Coming::End(id, ..) if *id == job));
        let Some((_, Coming::End(_, began, mut performance))) = found.next() else { return };
        drop(found);
        if !job.0.is_multiple_of(3) {
            performance.left = Left::default();
            match &mut performance.result {
                JobResult::Session(session) => session.ending = Ending::Cancelled,
                result => *result = JobResult::Interrupted,
            }
        }
        self.expect(0, Coming::End(job, began, performance));
    }

    /// Lets the next thing happen; or, if none comes within `patience`, lets that much time pass.
    pub fn go_on(&mut self, actors: &mut impl Actors, patience: SignedDuration) {
        let next = self.coming.first_entry().filter(|next| next.key().0 <= self.now + patience);
        let Some(((at, _), coming)) = next.map(|next| next.remove_entry()) else {
            self.now += patience;
            return self.step(actors, Event::Tick);
        };
        self.now = self.now.max(at);
        let event = match coming {
            Coming::Git(op) => Event::Git(op.clone(), actors.git(self, &op)),
            Coming::End(job, began, performance) => {
                let Performance { result, left, .. } = *performance;
                let Job { kind, rev, .. } = &self.state.jobs[job];
                if let (JobResult::Checks(checks), JobKind::Checks { commands, .. }) = (&result, kind)
                    && commands.iter().zip(checks).any(|(command, check)| command == "test" && check.passed)
                {
                    self.proven.insert(rev.tree.clone());
                }
                let (Left { handoff, revision, defects }, bare) =
                    (left, JobEnd::bare(began, self.now, result));
                Event::Ended(job, Box::new(JobEnd { handoff, revision, defects, was_set_up: true, ..bare }))
            }
        };
        self.step(actors, event);
    }

    /// Runs an undisturbed run to its end.
    pub fn finish(&mut self, actors: &mut impl Actors) {
        self.step(actors, Event::Started { patient: false });
        while !self.has_exited {
            self.go_on(actors, SignedDuration::from_hours(24));
        }
    }

    /// A session that ends well. A worker's leaves a new version of its file, which may be broken.
    pub fn finished(&mut self, job: JobId, seconds: i64, is_broken: bool, left: Left) -> Performance {
        let Job { task, rev, merge, .. } = &self.state.jobs[job];
        // Across a bridge, only the task's own change is merged, and that is about to be written anew.
        let is_bridge = self.state.tasks[*task]
            .worker()
            .is_some_and(|it| it.work.as_ref() == Some(rev) && it.start == *merge);
        let mut files = self.history.merged(&rev.commit, merge.as_ref().filter(|_| !is_bridge));
        if self.state.tree.role(*task) == Role::Worker {
            files.insert(*task, job.0);
            self.history.broken.extend(is_broken.then_some((*task, job.0)));
        }
        let session = SessionOutcome {
            ending: Ending::Finished,
            work: Some(self.history.commit(files)),
            ..Default::default()
        };
        Performance { seconds, result: JobResult::Session(Box::new(session)), left }
    }

    pub fn honest_checks(&self, job: JobId, seconds: i64) -> Performance {
        let Job { kind: JobKind::Checks { commands, .. }, rev, .. } = &self.state.jobs[job] else {
            unreachable!()
        };
        let check = |command: &String| CheckOutcome {
            tests: 0,
            passed: command != "test" || self.history.is_green(&rev.commit),
            ending: String::new(),
            took: SignedDuration::ZERO,
        };
        Performance {
            seconds,
            result: JobResult::Checks(commands.iter().map(check).collect()),
            left: Left::default(),
        }
    }

    /// `clashes` says whether a task's work conflicts with a tip that it does not contain.
    pub fn honest_git(&mut self, op: &GitOp, mut clashes: impl FnMut(TaskId) -> bool) -> GitResult {
        match op {
            GitOp::Compare { .. } => unreachable!("no check here names a test"),
            GitOp::Inspect { .. } => {
                GitResult::Inspected { inspection: Box::<Inspection>::default(), markers: Vec::new() }
            }
            GitOp::Merge { tip, work, .. } => {
                let mut tip = tip.clone();
                let merges = work.iter().map(|(task, work)| {
                    let is_replayed = self.state.tasks[*task].relanding().is_some();
                    let mut files = self.history.merged(&tip.commit, Some(work).filter(|_| !is_replayed));
                    files.extend(self.history.files(work).get_key_value(task).filter(|_| is_replayed));
                    if files != *self.history.files(work) && clashes(*task) {
                        return Merge::Conflict(vec!["file".into()]);
                    }
                    tip = self.history.commit(files);
                    Merge::Clean(tip.clone())
                });
                GitResult::Merged(merges.map(Ok).collect())
            }
            GitOp::Replay { task, request: ReplayRequest { work, from, onto } } => {
                let mut files = self.history.merged(&onto.commit, Some(work).filter(|_| from.is_none()));
                files.extend(self.history.files(work).get_key_value(task));
                let conflicts = clashes(*task).then(|| vec!["file".into()]);
                let rev = if conflicts.is_none() { self.history.commit(files) } else { onto.clone() };
                GitResult::Replayed(Replayed { rev, conflicts })
            }
            GitOp::MoveRef { scope, to, .. } => {
                self.assert_checked(to);
                if *scope == ROOT {
                    self.result_branch = Some(to.clone());
                }
                GitResult::RefMoved { held: None, displaced: None }
            }
        }
    }

    fn assert_checked(&mut self, commit: &Oid) {
        let tree = self.history.commit(self.history.files(commit).clone()).tree;
        let is_checked = self.state.checks.commands().is_empty() || self.proven.contains(&tree);
        assert!(is_checked && self.history.is_green(commit), "a ref moved to the unchecked commit {commit}");
    }
}
