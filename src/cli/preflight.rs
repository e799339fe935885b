//! What must work before anything is spent, and what a person should know at the start.

use std::collections::BTreeSet;

use anyhow::Result;

use super::{print, withheld};
use crate::agent::{Billing, Kind};
use crate::git::Repo;
use crate::plan::TaskSpec;
use crate::run::Workflow;
use crate::settings::{Executor, Settings};
use crate::{engine, session, slurm, text};

/// Proves the cluster, the sandbox and each agent that the settings or these tasks name, and says who pays for each.
pub fn check<'a>(
    repo: &Repo,
    settings: &Settings,
    tasks: impl Iterator<Item = &'a TaskSpec>,
) -> Result<Vec<Billing>> {
    settings.panes.then(crate::view::check_panes).transpose()?;
    if settings.executor == Executor::Slurm {
        slurm::preflight(repo, &settings.slurm)?;
    }
    let kinds =
        settings.agents.all().into_iter().map(|agent| agent.kind).chain(tasks.filter_map(|task| task.agent));
    let kinds = kinds.filter(|&kind| kind != Kind::Manual).collect::<BTreeSet<_>>();
    let billings =
        kinds.into_iter().map(|kind| kind.adapter().preflight(settings.sandbox)).collect::<Result<_>>()?;
    if settings.sandbox {
        session::probe_sandbox()?;
    }
    Ok(billings)
}

pub fn announce(settings: &Settings, billings: &[Billing]) {
    let limits = &settings.limits;
    for billing in billings {
        print::aside(format!("Billing: {}.", billing.text));
    }
    let parts = [
        Some(format!("{} at once", Workflow(settings).sessions_at_once())),
        Some(text::count(limits.max_sessions, "session")),
        limits.budget.map(|usd| format!("{usd:.2} USD")),
        limits.until.map(|until| format!("until {}", text::local_time(until, "%a %H:%M"))),
    ];
    print::aside(format!("Limits: {}.", parts.into_iter().flatten().collect::<Vec<_>>().join(", ")));
    if let (Executor::Slurm, Some(remote)) = (settings.executor, &settings.slurm.remote) {
        print::aside(format!(
            "Workers, verifiers and checks run on Slurm's nodes, with the logins and the sandbox there. Commits and \
             prompts go through {remote}. Ignored files, such as those in `copy`, stay here."
        ));
    }
    if let Some(notice) = withheld::notice(settings) {
        print::aside(format!("Withheld from checks: {notice}."));
    }
    if !settings.sandbox {
        print::aside("The sandbox is off: sessions and checks can write whatever you can.");
    }
    if engine::on_battery() {
        print::aside("This machine is on battery. Plug it in before you leave, and leave its lid open.");
    }
}
