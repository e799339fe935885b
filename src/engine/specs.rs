//! A job's spec: all that its keeper needs, taken from the state.

use crate::git::Repo;
use crate::job::{JobSpec, SessionSpec, Work};
use crate::run::{Freshness, JobId, JobKind, State};
use crate::slurm::RemoteJob;
use crate::store::Folder;
use crate::{plan, prompt};

pub fn spec(repo: &Repo, state: &State, id: JobId) -> JobSpec {
    let (job, config, settings) = (&state.jobs[id], &state.config, state.settings());
    let worker = state.tasks[job.task].worker();
    let work = match &job.kind {
        JobKind::Checks { commands, .. } => Work::Checks(settings.checks_spec(commands.clone())),
        JobKind::Session(session) => Work::Session(Box::new(SessionSpec {
            role: session.role,
            task: state.tree[job.task].path.clone(),
            target: state.tree.target(job.task).map(|target| state.tree[target].path.clone()),
            agent: session.agent.clone(),
            conversation: session.continues.as_ref().map(|talk| talk.id.clone()),
            used_before: session.continues.as_ref().map(|talk| talk.used).unwrap_or_default(),
            reservation: session.reservation,
            may_use_overage: settings.limits.budget_given,
            needs_setup: state.can_be_set_up(job),
            timeout: settings.limits.timeout,
            idle_timeout: settings.limits.idle_timeout,
            work_ref: config.work_ref(&job.name),
            from: worker.and_then(|worker| worker.from.clone()),
            commit_hook: super::message::hook(state, job.task),
            lane_files: plan::exact_paths(state.tree.spec(job.task)),
            left_out: worker.map(|worker| worker.left_out.clone()).unwrap_or_default(),
            unresolved: worker.map(|worker| worker.unresolved.clone()).unwrap_or_default(),
        })),
    };
    let freshness =
        if let JobKind::Checks { freshness, .. } = job.kind { freshness } else { Freshness::Warm };
    JobSpec {
        name: job.name.clone(),
        slug: config.slug.clone(),
        git_dir: repo.git_dir().to_owned(),
        checkout: config.checkout.clone().filter(|checkout| checkout.is_dir()),
        home: config.home.clone(),
        slot: job.slot,
        port: job.port,
        commit: job.rev.commit.clone(),
        base: Some(config.base.commit.clone()),
        merge: job.merge.clone(),
        shared_paths: state.plans.shared_paths(state.tree[job.task].parent, &state.tree),
        before: prompt::before(state, job),
        fresh: freshness >= Freshness::Fresh,
        empty_cache: freshness == Freshness::EmptyCache,
        min_free_mb: settings.limits.min_free_mb,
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
        commits: [&job.rev.commit]
            .into_iter()
            .chain(&job.merge)
            .cloned()
            .chain(prompt::before(state, job))
            .collect(),
        work_ref: job.session().map(|_| state.config.work_ref(&job.name)),
    }
}
