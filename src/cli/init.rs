//! `orchestrate init`: a first `orchestrate.toml`, and the schemas that give editors completion.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{ErrorKind, Write};

use anyhow::{Context, Result, bail};

use super::exit::Exit;
use super::{context, print};
use crate::ecosystem::{self, Recipe, Sources, Suggestion};
use crate::gate::REPO_CONFIG;
use crate::git::{Oid, Repo};
use crate::settings::Config;
use crate::{disk, plan, text};

/// Write a short orchestrate.toml, with the checks and set-up that this project has
#[derive(clap::Args)]
#[command(after_help = "Example:\n  orchestrate init && orchestrate doctor")]
pub struct Args {}

impl Args {
    pub fn run(self) -> Result<Exit> {
        let repo = context::repo()?;
        let checkout = repo.checkout().context("this repository has no checkout; run this in one")?;
        let head = repo.resolve("HEAD")?.context("this repository has no commits yet; make one first")?;
        let recipe = Recipe::of(&sources(&repo, &head.commit)?);

        // The schemas belong to this version of the program, so they stay out of the repository's history.
        let ours = checkout.join(".orchestrate");
        disk::replace(&ours.join(".gitignore"), "*\n")?;
        disk::replace(&ours.join("config.schema.json"), disk::json(&Config::schema())?)?;
        disk::replace(&ours.join("plan.schema.json"), disk::json(&plan::schema())?)?;

        let path = checkout.join(REPO_CONFIG);
        match File::create_new(&path).and_then(|mut file| file.write_all(render(&recipe).as_bytes())) {
            Err(error) if error.kind() == ErrorKind::AlreadyExists => bail!(
                "{} exists, and is left as it is; delete it to start again. The schemas in {} are up to date",
                path.display(),
                ours.display()
            ),
            written => written.with_context(|| format!("cannot write {}", path.display()))?,
        }
        let line = |check: &Suggestion| format!("\n  {}  ({})", check.command, origin(check));
        let checks = recipe.checks.iter().map(line).collect::<String>();
        print::result(match checks.is_empty() {
            true => format!("Wrote {}. No check was found in what is committed: add yours.", path.display()),
            false => format!("Wrote {}, with these checks:{checks}", path.display()),
        });
        if !recipe.services.is_empty() {
            print::result(format!(
                "CI gives its tests {}. Add each under [services], and its address under [env], or they will use \
                 any such server of yours. The manual's services.md has recipes.",
                text::one_line(&text::list(&Vec::from_iter(&recipe.services), 5), 300)
            ));
        }
        print::aside("None of it has been run. `orchestrate doctor` tries it, as a run would.");
        Ok(Exit::Done)
    }
}

/// A worktree holds only what is committed, so nothing else can make a check work.
pub fn sources(repo: &Repo, commit: &Oid) -> Result<Sources> {
    let blobs = repo.blobs(commit)?;
    let (paths, read): (Vec<_>, Vec<_>) = blobs.iter().filter(|(path, _)| ecosystem::reads(path)).unzip();
    let mut files: BTreeMap<_, _> = blobs.keys().map(|path| (path.clone(), String::new())).collect();
    for (path, bytes) in paths.into_iter().zip(repo.contents(&read)?) {
        files.insert(path.clone(), encoding_rs::UTF_8.decode(&bytes).0.replace("\r\n", "\n"));
    }
    Ok(Sources(files))
}

fn origin(check: &Suggestion) -> String {
    format!("from {}", text::one_line(&check.origin, 200))
}

fn render(recipe: &Recipe) -> String {
    let quoted = |text: &str| toml::Value::from(text).to_string();
    let line = |check: &Suggestion| format!("\n    {},  # {}", quoted(&check.command), origin(check));
    let checks = recipe.checks.iter().map(line).collect::<String>();
    let checks = if checks.is_empty() { checks } else { checks + "\n" };
    let reports = match Vec::from_iter(recipe.test_reports.iter().copied()) {
        globs if globs.is_empty() => String::new(),
        globs => format!("test_reports = {}\n", toml::Value::from(globs)),
    };
    let setup = match recipe.setup.as_str() {
        "" => "# setup = \"./bootstrap.sh\"".into(),
        setup if recipe.is_default_setup => format!("# setup = {}", quoted(setup)),
        setup => format!("setup = {}", quoted(setup)),
    };
    format!(
        r#"#:schema ./.orchestrate/config.schema.json

# These must pass on every merged commit. No agent can change them.
checks = [{checks}]
{reports}
# Makes a fresh worktree ready to build. Left out, it is the lockfile's own install.
{setup}

# copy = [".env"]           # ignored files that each worktree needs
# protect = [".github"]     # paths that a task may change only if its plan names the file
# jobs = 4                  # sessions at once
# budget = 100              # the most that a run may spend, in USD
"#
    )
}
