//! The gates, tried by a session on its own worktree. Every rule is the engine's own, over the run's journal.

use std::cell::OnceCell;
use std::collections::BTreeSet;
use std::env;
use std::fs;
use std::path::PathBuf;

use anyhow::{Context, Result, bail};

use crate::cli::context::RunContext;
use crate::cli::exit::Exit;
use crate::cli::print;
use crate::engine::{self, Protection};
use crate::gate::{self, CheckRun, CheckRuns, Leeway};
use crate::git::{Oid, Preview, Repo, SaveAs, Worktree};
use crate::handoff::Handoff;
use crate::job::{ChecksSpec, JobSpec, SessionSpec, TestId, Work};
use crate::plan::Measurement;
use crate::run::{self, State, TaskId};
use crate::session::{self, InnerCheck};
use crate::store::Folder;
use crate::{disk, text};

/// How much of each stream of a red check is shown.
const OUTPUT_TAIL: usize = 3_000;

/// With what it would hand off.
struct LiveSession {
    folder: Folder,
    state: State,
    /// For a verifier, the task that it judges.
    task: TaskId,
    job: JobSpec,
    session: SessionSpec,
    handoff: Option<Handoff>,
    /// The tests that its work takes out of the source, once that is inspected.
    dropped: OnceCell<Vec<TestId>>,
    /// It stays, since the session may want to read the outputs in it.
    scratch: PathBuf,
}

pub fn check() -> Result<Exit> {
    let live = LiveSession::find().context(
        "this session's run is out of reach. Run this in your worktree; on a cluster's node, run the checks yourself",
    )?;
    let mut refusals = Vec::new();
    let mut refuse = |gate: &str, faults: Vec<String>| {
        refusals.extend(faults.into_iter().map(|fault| format!("- {gate}: {fault}")));
    };
    let is_work = live.session.from.is_some() && !live.state.tree.spec(live.task).read_only;
    if is_work {
        refuse("inspection", live.inspect()?);
    }
    let own = live.state.own_checks(live.task);
    let of_run = Vec::from_iter(live.state.checks.commands().into_iter().filter(|it| !own.contains(it)));
    let measurements = if is_work { &live.state.tree.spec(live.task).measurements[..] } else { &[] };
    let measuring = measurements.iter().map(|it| &it.command);
    let spec =
        live.state.settings().checks_spec(own.iter().chain(&of_run).chain(measuring).cloned().collect());
    let mut runs = (0..spec.commands.len()).map(|index| live.run(&spec, index));
    for (gate, commands, may_stay_red) in
        [("the task's checks", &own, false), ("the merge queue", &of_run, true)]
    {
        for (command, check) in commands.iter().zip(&mut runs) {
            refuse(gate, Vec::from_iter(live.judge(command, &check?, may_stay_red)?));
        }
    }
    for (measurement, check) in measurements.iter().zip(runs) {
        refuse("measurements", Vec::from_iter(live.measure(measurement, &check?)));
    }
    if refusals.is_empty() {
        print::result("No gate would refuse the work as it stands.");
        return Ok(Exit::Done);
    }
    print::result(format!("The work as it stands would be refused.\n{}", refusals.join("\n")));
    Ok(Exit::Failed)
}

impl LiveSession {
    fn find() -> Result<LiveSession> {
        let outbox =
            PathBuf::from(env::var_os("ORCHESTRATE_OUTBOX").context("ORCHESTRATE_OUTBOX is not set")?);
        let RunContext { folder, .. } = RunContext::find(env::var("ORCHESTRATE_SLUG").ok().as_deref())?;
        let state = folder.load()?;
        let is_ours = |name: &str| outbox.parent().is_some_and(|scratch| scratch.ends_with(name));
        let found =
            state.jobs.values().rev().find(|job| is_ours(&job.name)).context("it has no such session")?;
        let job: JobSpec = disk::read_json(&folder.job(found).spec())?;
        let Work::Session(session) = job.work.clone() else { bail!("{} is no session", job.name) };
        let task = state.tree.target(found.task).unwrap_or(found.task);
        let handoff = engine::read_handoff(&outbox.join("handoff.md"));
        let scratch = tempfile::Builder::new().prefix("check-").tempdir()?.keep();
        Ok(LiveSession {
            folder,
            state,
            task,
            job,
            session: *session,
            handoff,
            dropped: OnceCell::new(),
            scratch,
        })
    }

    fn worktree(&self) -> PathBuf {
        self.job.home.worktree(self.job.slot)
    }

    fn inspect(&self) -> Result<Vec<String>> {
        let (state, SessionSpec { from, lane_files, left_out, .. }) = (&self.state, &self.session);
        let record = self.job.home.slot_record(self.job.slot);
        let worktree = Worktree::new(&Repo::open(&self.job.git_dir), &self.worktree(), &record);
        let save = SaveAs { from: from.as_ref(), lane_files, left_out, ..SaveAs::default() };
        let Preview { repo, work, conflicts, mut refusals, left_out } =
            worktree.preview(&save, &self.scratch)?;
        if !left_out.is_empty() {
            let paths = text::list(&left_out, 10);
            refusals.push(format!(
                "your change refers to {paths}, which git ignores. If it is source, `git add -f` it"
            ));
        }
        if let Some(from) = from.as_ref().filter(|_| state.checks.iter().any(|check| check.expect_red)) {
            let _ = self.dropped.set(gate::dropped_tests(&repo, [from, &work.tree])?);
        }
        let protection = Protection::default();
        protection.follow(state);
        let earlier =
            state.tasks[self.task].worker().into_iter().flat_map(|worker| worker.conflicted.clone());
        let conflicted = BTreeSet::from_iter(earlier.chain(conflicts));
        let against = run::inspected_against(state, self.task);
        let (inspection, markers) =
            protection.inspect(&repo, &state.config, &against, &work.commit, conflicted)?;
        refusals.extend(run::inspection_faults(state, self.task, &inspection, &markers));
        Ok(refusals)
    }

    fn run(&self, spec: &ChecksSpec, index: usize) -> Result<InnerCheck> {
        print::aside(format!("Running `{}`.", spec.commands[index]));
        session::run_inner_check(&self.worktree(), spec, index, &self.scratch)
    }

    /// Holds a check to its runs on the commit that the task builds on. The tip may have tests that this work lacks.
    fn judge(&self, command: &String, check: &InnerCheck, may_stay_red: bool) -> Result<Option<String>> {
        let state = &self.state;
        let start = self.session.from.as_ref().unwrap_or(&self.job.commit);
        let start = Repo::open(&self.job.git_dir).resolve(start.as_str())?;
        let tip = start.map(|start| self.recorded(&start.tree, command)).transpose()?.unwrap_or_default();
        let mut reference = state.reference(self.task, None);
        reference.removals.extend(self.handoff.iter().flat_map(Handoff::removed_tests));
        let leeway = match state.leeway(reference.scope, command) {
            // The merge queue makes such a check binding before it looks at this work.
            Leeway::ExpectRed if tip.iter().any(|run| run.passed) => Leeway::None,
            leeway => leeway,
        };
        let base =
            leeway.allows_red().then(|| self.recorded(&state.config.base.tree, command)).transpose()?;
        let runs = CheckRuns {
            base: &base.unwrap_or_default(),
            tip: &tip,
            candidate: std::slice::from_ref(&check.run),
        };
        let comparison = gate::compare(runs, &reference.removals, leeway);
        let dropped =
            self.dropped.get().filter(|_| leeway == Leeway::ExpectRed).map_or(&[][..], Vec::as_slice);
        let comparison = gate::hold_unreached(comparison, runs, dropped, &reference.removals);
        let fault = comparison.fault(may_stay_red);
        if fault.is_some() {
            show(check);
            if !self.job.workspace.services.is_empty() {
                print::aside("Your services hold what you have put in them. At the gates they start empty.");
            }
        } else if !check.run.passed {
            print::aside(format!("It is red ({}), but no worse than at your start.", check.run.ending));
        }
        Ok(fault.map(|fault| format!("the check `{command}` failed ({fault})")))
    }

    fn recorded(&self, tree: &Oid, command: &str) -> Result<Vec<CheckRun>> {
        let runs = self.state.checks.result(tree, command).map_or(&[][..], |result| &result.runs);
        self.folder.check_runs(&self.state, runs).read()
    }

    /// Before there is a handoff, it only says what the handoff must claim.
    fn measure(&self, measurement: &Measurement, check: &InnerCheck) -> Option<String> {
        let stdout = fs::read(&check.outputs[0]).unwrap_or_default();
        let CheckRun { passed, ending, .. } = &check.run;
        let ended = if *passed { Ok(&stdout[..]) } else { Err(ending.as_str()) };
        let refusal = engine::judge_claim(measurement, self.handoff.as_ref(), ended).err()?;
        if !passed {
            show(check);
        } else if self.handoff.is_none() {
            print::aside(refusal);
            return None;
        }
        Some(refusal)
    }
}

fn show(check: &InnerCheck) {
    for output in &check.outputs {
        let tail = disk::read_tail(output, OUTPUT_TAIL);
        if !tail.is_empty() {
            print::aside(format!("{}\n(All of it is in {}.)", tail.trim_end(), output.display()));
        }
    }
}
