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
    /// A plan, or a config file that ends in .toml
    file: PathBuf,
}

impl Args {
    pub fn run(self) -> Result<Exit> {
        let path = &self.file;
        if path.extension().is_some_and(|end| end == "toml") {
            ensure!(path.exists(), "there is no file {}", path.display());
            let config =
                if path.ends_with(REPO_CONFIG) { Config::read_repo(path) } else { Config::read(path) };
            config?.settle(Some(crate::agent::Kind::Manual))?;
            print::result(format!("{} is valid.", path.display()));
            return Ok(Exit::Done);
        }
        let draft = read(path)?;
        draft.notices.iter().for_each(print::aside);
        refuse_faults(path, &draft.review(&Context::default()))?;
        print::result(format!(
            "{} is valid: {}.",
            path.display(),
            text::count(draft.plan.tasks.len(), "task")
        ));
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
