//! What must hold in a repository before any agent is paid.

use std::collections::BTreeMap;
use std::env;
use std::path::Path;

use anyhow::{Result, bail, ensure};

use super::command::{Git, is_true};
use super::id::Oid;
use super::listing::attribute_files;
use super::repo::Repo;

const OLDEST_GIT: [u32; 2] = [2, 39];

/// What git calls its version, if that is new enough.
pub fn version() -> Result<String> {
    let version = Git::new(Path::new("/")).arg("version").run()?.text();
    let [major, minor] = OLDEST_GIT;
    let numbers = version.split([' ', '.']).filter_map(|word| word.parse::<u32>().ok());
    ensure!(numbers.ge(OLDEST_GIT), "{version} is too old; install git {major}.{minor} or later");
    Ok(version)
}

impl Repo {
    pub fn preflight(&self, base: &Oid, slug: &str) -> Result<()> {
        version()?;
        self.check_branch_is_possible(slug)?;
        self.check_filters(base)
    }

    /// A ref cannot be both a name and a folder of names.
    fn check_branch_is_possible(&self, slug: &str) -> Result<()> {
        let result = format!("orch/{slug}/result");
        for (name, _) in self.refs("refs/heads/orch")? {
            let branch = name.trim_start_matches("refs/heads/");
            if result.starts_with(&format!("{branch}/")) || branch.starts_with(&format!("{result}/")) {
                bail!(
                    "git cannot make the branch {result} while {branch} exists; rename that with `git branch -m`"
                );
            }
        }
        Ok(())
    }

    fn check_filters(&self, base: &Oid) -> Result<()> {
        let config = self.git().args(["config", "-z", "--get-regexp", r"^filter\."]).ask()?;
        let config: BTreeMap<_, _> = config.iter().flat_map(|output| output.settings()).collect();
        for (key, value) in &config {
            let Some(filter) = key.strip_suffix(".required").filter(|_| is_true(value)) else { continue };
            let commands = ["process", "smudge", "clean"].map(|role| config.get(&format!("{filter}.{role}")));
            let mut programs =
                commands.into_iter().flatten().filter_map(|command| shlex::Shlex::new(command).next());
            let name = filter.trim_start_matches("filter.");
            if let Some(program) = programs.find(|program| is_missing(program))
                && self.uses_filter(base, name)?
            {
                bail!(
                    "this repository's files need the {name} filter, but {program} is not on PATH; install it"
                );
            }
        }
        Ok(())
    }

    /// Whether the commit's attributes put any file through the filter.
    pub fn uses_filter(&self, base: &Oid, name: &str) -> Result<bool> {
        let attribute = format!("filter={name}");
        // Each further key of git-crypt's has a filter of its own.
        let is_whole = |rest: &str| rest.is_empty() || (name == "git-crypt" && rest.starts_with('-'));
        for file in attribute_files(&self.listing(base)?) {
            let rules = String::from_utf8_lossy(&self.blob(&file.oid())?).into_owned();
            let mut words =
                rules.lines().filter(|line| !line.starts_with('#')).flat_map(str::split_whitespace);
            if words.any(|word| word.strip_prefix(&attribute).is_some_and(is_whole)) {
                return Ok(true);
            }
        }
        Ok(false)
    }
}

/// Shell syntax and paths inside the checkout cannot be judged from here, so they pass.
fn is_missing(program: &str) -> bool {
    let judged = !program.contains(['=', '$', '(', '~'])
        && (!program.contains('/') || Path::new(program).is_absolute());
    judged
        && !env::split_paths(&env::var_os("PATH").unwrap_or_default()).any(|dir| dir.join(program).is_file())
}
