//! `orchestrate init`: a first `orchestrate.toml`, and the schemas that give editors completion.

mod recipe;

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{ErrorKind, Write};

use anyhow::{Context, Result, bail};

use super::exit::Exit;
use super::{context, print};
use crate::gate::REPO_CONFIG;
use crate::settings::Config;
use crate::{disk, plan, session};
use recipe::{Recipe, TopFiles};

/// Write a short orchestrate.toml, with the checks and set-up that this project has
#[derive(clap::Args)]
#[command(after_help = "Example:\n  orchestrate init && orchestrate doctor")]
pub struct Args {}

impl Args {
    pub fn run(self) -> Result<Exit> {
        let repo = context::repo()?;
        let checkout = repo.checkout().context("this repository has no checkout; run this in one")?;
        let head = repo.resolve("HEAD")?.context("this repository has no commits yet; make one first")?;
        // A worktree holds only what is committed, so nothing else can make a check work.
        let mut files = BTreeMap::new();
        for path in repo.files(&head.commit)? {
            let bytes = if recipe::reads(&path) { repo.read_file(&head.commit, &path)? } else { None };
            files.insert(path, encoding_rs::UTF_8.decode(&bytes.unwrap_or_default()).0.into_owned());
        }
        let usual = session::default_setup(&files.keys().map(String::as_str).collect::<Vec<_>>());
        let recipe = Recipe::of(&TopFiles(files));

        // The schemas belong to this version of the program, so they stay out of the repository's history.
        let ours = checkout.join(".orchestrate");
        disk::replace(&ours.join(".gitignore"), "*\n")?;
        disk::replace(&ours.join("config.schema.json"), disk::json(&Config::schema())?)?;
        disk::replace(&ours.join("plan.schema.json"), disk::json(&plan::schema())?)?;

        let path = checkout.join(REPO_CONFIG);
        match File::create_new(&path).and_then(|mut file| file.write_all(render(&recipe, usual).as_bytes())) {
            Err(error) if error.kind() == ErrorKind::AlreadyExists => bail!(
                "{} exists, and is left as it is; delete it to start again. The schemas in {} are up to date",
                path.display(),
                ours.display()
            ),
            written => written.with_context(|| format!("cannot write {}", path.display()))?,
        }
        let checks = recipe.checks.iter().map(|check| format!("\n  {check}")).collect::<String>();
        print::result(match checks.is_empty() {
            true => format!("Wrote {}. No check was found in what is committed: add yours.", path.display()),
            false => format!("Wrote {}, with these checks:{checks}", path.display()),
        });
        Ok(Exit::Done)
    }
}

/// `usual` is the set-up that a run takes from the lockfiles by itself.
fn render(recipe: &Recipe, usual: Option<String>) -> String {
    let quoted = |text: &str| toml::Value::from(text).to_string();
    let checks = recipe.checks.iter().map(|check| format!("\n    {},", quoted(check))).collect::<String>();
    let checks = if checks.is_empty() { checks } else { checks + "\n" };
    let setup = match (recipe.setup.join(" && "), usual) {
        (setup, Some(usual)) if setup == usual => format!("# setup = {}", quoted(&usual)),
        (setup, _) if setup.is_empty() => "# setup = \"./bootstrap.sh\"".into(),
        (setup, _) => format!("setup = {}", quoted(&setup)),
    };
    format!(
        r#"#:schema ./.orchestrate/config.schema.json

# These must pass on every merged commit. No agent can change them.
checks = [{checks}]

# Makes a fresh worktree ready to build. Left out, it is the lockfile's own install.
{setup}

# copy = [".env"]           # ignored files that each worktree needs
# protect = [".github"]     # paths that a task may change only if its plan names the file
# jobs = 4                  # sessions at once
# budget = 100              # the most that a run may spend, in USD
"#
    )
}
