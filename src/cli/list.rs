//! `orchestrate list`.

use anyhow::Result;

use super::exit::Exit;
use super::{context, print};
use crate::store::Folder;
use crate::view::{self, RunView, Screen};

/// List this repository's runs, the latest first
#[derive(clap::Args)]
#[command(after_help = "Example:\n  orchestrate list")]
pub struct Args {}

impl Args {
    pub fn run(self) -> Result<Exit> {
        let folders = Folder::all(&context::repo_of_runs()?);
        let runs = folders.iter().rev().map(|folder| (folder.slug.clone(), RunView::read(folder)));
        let runs = runs.collect::<Vec<_>>();
        if runs.is_empty() {
            print::aside("This repository has no run. Start one with `orchestrate run \"GOAL\"`.");
        } else {
            view::show(&view::list(&runs, Screen::of(std::io::stdout()).unwrap_or(Screen::ENDLESS).width));
        }
        Ok(Exit::Done)
    }
}
