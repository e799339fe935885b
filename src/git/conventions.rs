//! What a project expects of a commit's message.

use std::path::PathBuf;

use anyhow::{Context, Result};
use rustix::fs::Access;
use serde::{Deserialize, Serialize};

use super::id::Oid;
use super::repo::Repo;
use crate::text;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Conventions {
    /// The latest subjects, as examples of the style.
    pub subjects: Vec<String>,
    /// The `commit-msg` hook that the person's own `git commit` would run.
    pub hook: Option<PathBuf>,
    /// The person's name and address, if they sign commits off.
    pub signoff: Option<String>,
}

impl Repo {
    pub fn conventions(&self, base: &Oid, signs_off: bool) -> Result<Conventions> {
        let log = self.git().args(["rev-list", "--no-merges", "--max-count=8", "--no-commit-header"]);
        let log = log.args(["--encoding=UTF-8", "--format=%s", base.as_str(), "--"]).run()?.text();
        let hooks = match self.persons_setting("core.hooksPath", "path")? {
            Some(path) => self.checkout().unwrap_or(self.git_dir()).join(path),
            None => self.git_dir().join("hooks"),
        };
        let is_hook = |file: &PathBuf| file.is_file() && rustix::fs::access(file, Access::EXEC_OK).is_ok();
        Ok(Conventions {
            subjects: log.lines().map(|subject| text::one_line(subject, 200)).collect(),
            hook: Some(hooks.join("commit-msg")).filter(is_hook),
            signoff: signs_off.then(|| self.committer()).transpose()?,
        })
    }

    /// Whether the person has git sign their commits.
    pub fn signs_commits(&self) -> Result<bool> {
        Ok(self.persons_setting("commit.gpgSign", "bool")?.as_deref() == Some("true"))
    }

    /// A setting that our own commands override.
    fn persons_setting(&self, key: &str, kind: &str) -> Result<Option<String>> {
        let ask = self.git_in_checkout().args(["config", "--show-scope", "--type", kind, "--get-all", key]);
        let values = ask.attempt()?.text();
        let mut values = values.lines().filter_map(|line| line.split_once('\t'));
        Ok(values.rfind(|(scope, _)| *scope != "command").map(|(_, value)| value.to_owned()))
    }

    fn committer(&self) -> Result<String> {
        let ask = self.git_in_checkout().config("user.useConfigOnly", "true");
        let identity = ask.args(["var", "GIT_COMMITTER_IDENT"]).attempt()?.text();
        let end =
            identity.rfind('>').context("`signoff` needs your name; set user.name and user.email in git")?;
        Ok(identity[..=end].to_owned())
    }
}
