//! `orchestrate logs`, and the one session's log that a pane of `--panes` shows.

use std::collections::BTreeSet;
use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::Result;

use super::context::RunContext;
use super::exit::Exit;
use super::print;
use crate::job::JobDir;
use crate::run::{Job, JobId, State, TaskId};
use crate::session::keeper_lives;
use crate::view::{self, Line, Style, Transcript};

const POLL: Duration = Duration::from_millis(100);

/// Replaying the journal may take this part of the time, however long it is.
const SHARE: u32 = 10;

/// Print what a task's sessions, verifiers and checks have said, as readable text
#[derive(clap::Args)]
#[command(after_help = "Example:\n  orchestrate logs api/routes -f")]
pub struct Args {
    /// The task's path, or _root for the root planner and the run's checks
    task: String,
    /// Keep printing until the task is over or the run stops
    #[arg(short, long)]
    follow: bool,
}

impl Args {
    pub fn run(self, context: &RunContext) -> Result<Exit> {
        let mut shown = BTreeSet::new();
        loop {
            let (began, is_live) = (Instant::now(), context.folder.engine().is_some());
            let (state, id) = context.task(&self.task)?;
            let pause = POLL.max(began.elapsed() * SHARE);
            for (number, job) in jobs(&state, id) {
                let dir = context.folder.job(job);
                let goes_on = || {
                    self.follow
                        && job.end.is_none()
                        && (context.folder.engine().is_some() || keeper_lives(&dir))
                };
                if shown.insert(number) && !copy(&dir, title(&state, job), goes_on) {
                    return Ok(Exit::Done);
                }
            }
            if !(self.follow && is_live) || state.tasks[id].phase.is_over() {
                if shown.is_empty() {
                    print::aside(format!("{} has not started.", state.tree.name(id)));
                }
                return Ok(Exit::Done);
            }
            sleep(pause);
        }
    }
}

/// Follows one session to its end.
pub fn pane(dir: &JobDir) -> Exit {
    let name = dir.0.file_name().unwrap_or_default().to_string_lossy();
    // The engine may not have made the session's own directory yet, but `clean` takes the run's.
    copy(dir, name.into(), || dir.0.ancestors().nth(2).is_some_and(|run| run.exists()));
    Exit::Done
}

/// The task's own jobs, its verifiers', and the merge queue's checks that last sent it back.
fn jobs(state: &State, id: TaskId) -> impl Iterator<Item = (JobId, &Job)> {
    let evidence = state.tasks[id].rejection.iter().flat_map(|rejection| &rejection.evidence);
    let evidence = evidence.map(|output| output.job()).collect::<Vec<_>>();
    let jobs = state.jobs.iter().map(|(&number, job)| (number, job));
    jobs.filter(move |(number, job)| {
        job.task == id || state.tree.target(job.task) == Some(id) || evidence.contains(number)
    })
}

fn title(state: &State, job: &Job) -> String {
    let who = match job.session() {
        Some(_) => state.title(job.task),
        None => "checks".into(),
    };
    let result = job.end.as_ref().map(|end| format!(": {}", end.result)).unwrap_or_default();
    format!("{} ({who}){result}", job.name)
}

/// Prints the job's output until it ends, for as long as it `goes_on`. Says whether anyone is still reading.
fn copy(dir: &JobDir, title: String, goes_on: impl Fn() -> bool) -> bool {
    let mut transcript = Transcript::new(dir.clone());
    let mut is_read = view::show(&[Line::of(Style::Strong, format!("── {title}"))]);
    while is_read {
        let is_last = !goes_on();
        is_read = view::show(&transcript.read());
        if is_last || transcript.is_over() {
            break;
        }
        sleep(POLL);
    }
    is_read
}
