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

    /// `head` is `owner:branch`.
    pub fn open_pull_request(&self, head: &str, base: &str) -> Result<Option<PullRequest>> {
        let (head, base) = (format!("head={head}"), format!("base={base}"));
        let query = ["--method", "GET", "-f", "state=open", "-f", &head, "-f", &base];
        Ok(values(self.api("pulls").args(query).args(["--jq", ".[]"]))?.pop())
    }

    pub fn create_pull_request(
        &self,
        head: &str,
        base: &str,
        title: &str,
        body: &str,
        draft: bool,
    ) -> Result<PullRequest> {
        let mut command = self.api("pulls");
        for (name, value) in [("head", head), ("base", base), ("title", title), ("body", body)] {
            command.args(["-f", &format!("{name}={value}")]);
        }
        let created = values(command.args(["-F", &format!("draft={draft}"), "--method", "POST"]))?.pop();
        created.context("GitHub answered with no pull request")
    }

    /// What the jq `filter` gives for every page.
    pub fn list<T: DeserializeOwned>(
        &self,
        path: &str,
        query: &[(&str, &str)],
        filter: &str,
    ) -> Result<Vec<T>> {
        let mut command = self.api(path);
        for (name, value) in query.iter().chain(&[("per_page", "100")]) {
            command.args(["-f", &format!("{name}={value}")]);
        }
        values(command.args(["--method", "GET", "--paginate", "--jq", filter]))
    }

    /// A current `gh` keeps back text with colours in it, and names a flag that an older one does not know.
    pub fn text(&self, path: &str) -> Result<String> {
        const FLAG: &str = "--allow-escape-sequences";
        match output(&mut self.api(path)) {
            Err(refusal) if refusal.to_string().contains(FLAG) => output(self.api(path).arg(FLAG)),
            answer => answer,
        }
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
