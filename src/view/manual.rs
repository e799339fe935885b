//! What a person needs in order to do a manual session.

use std::path::Path;

use crate::agent::Kind;
use crate::run::{Job, JobId, State};
use crate::store::Folder;
use crate::text::shell_path;

/// Opens an agent in the session's worktree, on its prompt.
pub fn launch(folder: &Folder, state: &State, job: &Job) -> String {
    let (worktree, outbox) =
        (shell_path(state.config.home.worktree(job.slot)), shell_path(state.config.home.outbox(&job.name)));
    let (role, port, prompt) = (state.tree.role(job.task), job.port, shell_path(folder.job(job).prompt()));
    let tool = [Kind::Claude, Kind::Codex]
        .into_iter()
        .find(|kind| kind.adapter().installed())
        .unwrap_or(Kind::Claude);
    format!(
        "cd {worktree} && ORCHESTRATE_ROLE={role} ORCHESTRATE_OUTBOX={outbox} ORCHESTRATE_PORT={port} {tool} \"$(cat {prompt})\""
    )
}

/// What a person is told when a manual session is ready for them.
pub fn invitation(folder: &Folder, state: &State, id: JobId) -> String {
    let (job, home) = (&state.jobs[id], &state.config.home);
    format!(
        "a {} session is yours. Worktree: {}. Prompt: {}. When the handoff is written, create {}/done. To launch: {}",
        state.tree.role(job.task),
        home.worktree(job.slot).display(),
        folder.job(job).prompt().display(),
        home.outbox(&job.name).display(),
        launch(folder, state, job)
    )
}

/// The same with a line for each path, to copy from.
pub fn directions(folder: &Folder, state: &State, job: &Job) -> String {
    let (worktree, outbox) = (state.config.home.worktree(job.slot), state.config.home.outbox(&job.name));
    format!(
        "\nThis session is yours.\nWorktree: {}\nOutbox:   {}\nLaunch:   {}\nEnd it:   {}",
        worktree.display(),
        outbox.display(),
        launch(folder, state, job),
        ending(&outbox)
    )
}

/// The command that ends the session.
pub fn ending(outbox: &Path) -> String {
    format!("touch {}", shell_path(outbox.join("done")))
}
