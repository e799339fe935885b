//! `orchestrate validate`.

use std::path::{Path, PathBuf};

use anyhow::{Result, bail, ensure};

use super::exit::Exit;
use super::print;
use crate::gate::REPO_CONFIG;
use crate::plan::{self, Context, Draft, Fault, PLAN_LIMIT};
use crate::settings::Config;
use crate::{disk, text, view};

/// List every fault of a plan or a config file, and show which tasks will not run together
#[derive(clap::Args)]
#[command(after_help = "Example:\n  orchestrate validate plan.json")]
pub struct Args {
    /// A plan, a revision of one, or a config file that ends in .toml
    file: PathBuf,
}

impl Args {
    pub fn run(self) -> Result<Exit> {
        let path = &self.file;
        if path.extension().is_some_and(|end| end.eq_ignore_ascii_case("toml")) {
            ensure!(path.exists(), "there is no file {}", path.display());
            let config =
                if path.ends_with(REPO_CONFIG) { Config::read_repo(path) } else { Config::read(path) };
            config?.settle(Some(crate::agent::Kind::Manual))?;
            print::result(format!("{} is valid.", path.display()));
            return Ok(Exit::Done);
        }
        let text = disk::read_text_file(path, PLAN_LIMIT)?;
        let revision = plan::read_revision(&text);
        // What a session writes is a revision, whatever fields it has.
        let is_revision = std::env::var_os("ORCHESTRATE_OUTBOX").is_some() || revision.reads_as_revision();
        let draft = if is_revision { revision } else { plan::read_plan(&text) };
        draft.notices.iter().for_each(print::aside);
        let (faults, assumed) = match is_revision {
            true => draft.review_alone(),
            false => (draft.review(&Context::default()), Vec::new()),
        };
        refuse_faults(path, &faults)?;
        let (file, tasks) = (path.display(), text::count(draft.plan.tasks.len(), "task"));
        print::result(match is_revision {
            true => {
                format!("{file} is a valid revision: {tasks}. Only `run --plan` needs `goal` and `rootSlug`.")
            }
            false => format!("{file} is valid: {tasks}."),
        });
        if !assumed.is_empty() {
            let names = text::one_line(&text::list(&assumed, 50), usize::MAX);
            print::result(format!(
                "It names these tasks and lacks them, so the plan must have them already: {names}"
            ));
        }
        view::serialization(&draft.plan).iter().for_each(print::result);
        Ok(Exit::Done)
    }
}

/// Reads a plan file. If it has faults of form, the faults of its graph are listed with them.
pub fn read(path: &Path) -> Result<Draft> {
    let draft = plan::read_plan(&disk::read_text_file(path, PLAN_LIMIT)?);
    if !draft.faults.is_empty() {
        refuse_faults(path, &draft.review(&Context::default()))?;
    }
    Ok(draft)
}

pub fn refuse_faults(path: &Path, faults: &[Fault]) -> Result<()> {
    if faults.is_empty() {
        return Ok(());
    }
    let lines = faults.iter().map(|fault| format!("\n  {}: {fault}", path.display())).collect::<String>();
    bail!("the plan has {}:{lines}", text::count(faults.len(), "fault"))
}
