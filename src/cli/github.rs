//! Issues, pull requests and their CI, through `gh`, which has the person's login.

use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, bail, ensure};
use serde::Deserialize;
use serde::de::DeserializeOwned;

use crate::git::{INHERITED_ENV, Repo};
use crate::text;

/// The repository that gets the pull request. In a fork, that is the one that `gh` is set to use.
pub struct GitHub {
    cwd: PathBuf,
    host: String,
    /// `owner/name`.
    name: String,
}

#[derive(Deserialize)]
pub struct PullRequest {
    #[serde(rename = "html_url")]
    pub url: String,
    pub number: u64,
    /// `None` until GitHub has tried, and in a list.
    mergeable: Option<bool>,
    state: Option<String>,
    pub body: Option<String>,
    #[serde(default)]
    base: serde_json::Value,
}

impl PullRequest {
    pub fn is_open(&self) -> bool {
        self.state.as_deref() != Some("closed")
    }

    pub fn base(&self) -> Option<&str> {
        self.base["ref"].as_str()
    }
}

#[derive(Deserialize)]
pub struct Issue {
    pub number: u64,
    pub title: String,
    pub body: String,
    pub author: String,
    pub comments: u64,
    pub is_pull_request: bool,
}

#[derive(Deserialize)]
pub struct Comment {
    pub author: String,
    pub body: String,
}

const ISSUE: &str = r#"{number, title, body: (.body // ""), author: (.user.login // "nobody"),
    comments: (.comments // 0), is_pull_request: (.pull_request != null)}"#;

impl GitHub {
    pub fn find(repo: &Repo) -> Result<GitHub> {
        let cwd = repo.checkout().unwrap_or(repo.git_dir());
        let url = output(gh(cwd).args(["repo", "view", "--json", "url", "--jq", ".url"]))?;
        let parts = url.trim().split_once("://").and_then(|(_, rest)| rest.split_once('/'));
        let (host, name) = parts.with_context(|| format!("gh names no repository, but `{}`", url.trim()))?;
        Ok(GitHub { cwd: cwd.to_owned(), host: host.to_owned(), name: name.to_owned() })
    }

    pub fn issue(&self, number: u64) -> Result<Issue> {
        let found = values(self.api(&format!("issues/{number}")).args(["--jq", ISSUE]))?.pop();
        found.context("GitHub answered with no issue")
    }

    /// The open ones. GitHub lists pull requests among them.
    pub fn labelled(&self, label: &str) -> Result<Vec<Issue>> {
        let filter = format!(".[] | select(.pull_request == null) | {ISSUE}");
        self.list("issues", &[("state", "open"), ("labels", label)], &filter)
    }

    pub fn comments(&self, issue: u64) -> Result<Vec<Comment>> {
        let filter = r#".[] | {author: (.user.login // "nobody"), body: (.body // "")}"#;
        self.list(&format!("issues/{issue}/comments"), &[], filter)
    }

    pub fn has_conflicts(&self, pull: &PullRequest) -> Result<bool> {
        let now = values::<PullRequest>(&mut self.api(&format!("pulls/{}", pull.number)))?.pop();
        Ok(now.is_some_and(|now| now.mergeable == Some(false)))
    }

    /// The newest that fits. A `head` is `owner:branch`.
    pub fn pull_request(&self, query: &[(&str, &str)]) -> Result<Option<PullRequest>> {
        Ok(values(self.request("GET", "pulls", query).args(["--jq", ".[:1][]"]))?.pop())
    }

    pub fn open_pull_request(&self, fields: &[(&str, &str)], is_draft: bool) -> Result<PullRequest> {
        let opened =
            values(self.request("POST", "pulls", fields).args(["-F", &format!("draft={is_draft}")]))?.pop();
        opened.context("GitHub answered with no pull request")
    }

    pub fn edit_pull_request(&self, pull: &PullRequest, fields: &[(&str, &str)]) -> Result<()> {
        let edit = || output(&mut self.request("PATCH", &format!("pulls/{}", pull.number), fields));
        (!fields.is_empty()).then(edit).transpose().map(drop)
    }

    pub fn can_write(&self, login: &str) -> Result<bool> {
        let level =
            output(self.api(&format!("collaborators/{login}/permission")).args(["--jq", ".permission"]))?;
        Ok(["admin", "maintain", "write"].contains(&level.trim()))
    }

    pub fn is_owned_by(&self, owner: &str) -> bool {
        self.name.split('/').next().is_some_and(|own| own.eq_ignore_ascii_case(owner))
    }

    /// What the jq `filter` gives for every page of a GraphQL query about a pull request.
    pub fn ask_about<T: DeserializeOwned>(
        &self,
        pull: &PullRequest,
        query: &str,
        filter: &str,
    ) -> Result<Vec<T>> {
        let ((owner, name), mut command) = (self.name.split_once('/').unwrap_or_default(), gh(&self.cwd));
        command.args(["api", "--hostname", &self.host, "graphql", "--paginate", "--jq", filter]);
        for (key, value) in [("query", query), ("owner", owner), ("name", name)] {
            command.args(["-f", &format!("{key}={value}")]);
        }
        values(command.args(["-F", &format!("number={}", pull.number)]))
    }

    /// What the jq `filter` gives for every page.
    pub fn list<T: DeserializeOwned>(
        &self,
        path: &str,
        query: &[(&str, &str)],
        filter: &str,
    ) -> Result<Vec<T>> {
        values(self.request("GET", path, query).args(["-f", "per_page=100", "--paginate", "--jq", filter]))
    }

    /// A current `gh` keeps back text with colours in it, and names a flag that an older one does not know.
    pub fn text(&self, path: &str) -> Result<String> {
        const FLAG: &str = "--allow-escape-sequences";
        match output(&mut self.api(path)) {
            Err(refusal) if refusal.to_string().contains(FLAG) => output(self.api(path).arg(FLAG)),
            answer => answer,
        }
    }

    fn request(&self, method: &str, path: &str, fields: &[(&str, &str)]) -> Command {
        let mut command = self.api(path);
        command.args(["--method", method]);
        command.args(fields.iter().flat_map(|(name, value)| ["-f".into(), format!("{name}={value}")]));
        command
    }

    fn api(&self, path: &str) -> Command {
        let mut command = gh(&self.cwd);
        command.args(["api", "--hostname", &self.host, &format!("repos/{}/{path}", self.name)]);
        command
    }
}

/// The owner in a remote's address, in any of git's forms.
pub fn owner(url: &str) -> Option<&str> {
    url.trim_end_matches('/').rsplit(['/', ':']).nth(1).filter(|owner| !owner.is_empty())
}

fn gh(cwd: &Path) -> Command {
    let mut command = Command::new("gh");
    command.current_dir(cwd).env("GH_PROMPT_DISABLED", "1").env("GH_NO_UPDATE_NOTIFIER", "1");
    for name in INHERITED_ENV.iter().chain(&["CLICOLOR_FORCE", "GH_FORCE_TTY"]) {
        command.env_remove(name);
    }
    command
}

fn output(command: &mut Command) -> Result<String> {
    let output = match command.output() {
        Err(error) if error.kind() == ErrorKind::NotFound => {
            bail!("this needs GitHub's `gh` on PATH; install it, and run `gh auth login`")
        }
        output => output.context("cannot run gh")?,
    };
    let [stdout, stderr] = [&output.stdout, &output.stderr].map(|bytes| String::from_utf8_lossy(bytes));
    // GitHub's reason for a refusal is in the body of its answer.
    ensure!(output.status.success(), "{}", text::one_line(&format!("{stderr} {stdout}"), 600));
    Ok(stdout.into_owned())
}

fn values<T: DeserializeOwned>(command: &mut Command) -> Result<Vec<T>> {
    let values = serde_json::Deserializer::from_str(&output(command)?).into_iter().collect::<Result<_, _>>();
    values.context("GitHub's answer cannot be read")
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_owner_is_found_in_every_form_of_address() {
        for url in [
            "git@github.com:me/app.git",
            "https://github.com/me/app/",
            "ssh://git@host:22/me/app",
            "work:me/app",
        ] {
            assert_eq!(super::owner(url), Some("me"), "{url}");
        }
    }
}
