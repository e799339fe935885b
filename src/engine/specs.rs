//! A job's spec: all that its keeper needs, taken from the state.

use crate::git::Repo;
use crate::job::{ChecksSpec, JobSpec, Role, SessionSpec, Work};
use crate::run::{Duty, JobId, State};
use crate::slurm::RemoteJob;
use crate::store::Folder;

pub fn spec(repo: &Repo, state: &State, id: JobId) -> JobSpec {
    let (job, charter, settings) = (&state.jobs[id], &state.charter, state.settings());
    let work = match &job.duty {
        Duty::Checks { commands, .. } => Work::Checks(ChecksSpec {
            commands: commands.clone(),
            timeout: settings.limits.check_timeout,
            test_reports: settings.test_reports.clone(),
            protect: settings.protect.clone(),
        }),
        Duty::Session(session) => Work::Session(Box::new(SessionSpec {
            role: session.role,
            task: state.tasks[job.task].path.clone(),
            target: state.target(job.task).map(|target| state.tasks[target].path.clone()),
            agent: session.agent.clone(),
            conversation: session.continues.as_ref().map(|talk| talk.id.clone()),
            used_before: session.continues.as_ref().map(|talk| talk.used).unwrap_or_default(),
            reservation: session.reservation,
            may_use_overage: settings.limits.budget_given,
            timeout: settings.limits.timeout,
            idle_timeout: settings.limits.idle_timeout,
            work_ref: charter.work_ref(&job.name),
            from: state.tasks[job.task].from.clone().filter(|_| session.role == Role::Worker),
        })),
    };
    JobSpec {
        name: job.name.clone(),
        slug: charter.slug.clone(),
        git_dir: repo.git_dir().to_owned(),
        checkout: charter.checkout.clone().filter(|checkout| checkout.is_dir()),
        home: charter.home.clone(),
        slot: job.slot,
        port: job.port,
        commit: job.rev.commit.clone(),
        base: Some(charter.base.commit.clone()),
        merge: job.merge.clone(),
        fresh: false,
        empty_cache: false,
        workspace: settings.workspace.clone(),
        confinement: settings.confinement(&job.grants),
        work,
    }
}

/// What the cluster needs to know of a job, beside the files in its directory.
pub fn remote_job(folder: &Folder, state: &State, id: JobId) -> RemoteJob {
    let job = &state.jobs[id];
    RemoteJob {
        id,
        name: job.name.clone(),
        dir: folder.job(job),
        commits: [&job.rev.commit].into_iter().chain(&job.merge).cloned().collect(),
        work_ref: job.session().map(|_| state.charter.work_ref(&job.name)),
    }
}
