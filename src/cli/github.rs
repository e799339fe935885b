//! Pull requests and their CI, through `gh`, which has the person's login.

use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, bail, ensure};
use serde::Deserialize;
use serde::de::DeserializeOwned;

use crate::git::{INHERITED_ENV, Oid};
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
}

/// A check run or a commit status, which are GitHub's two forms of CI.
#[derive(Clone, Debug, PartialEq, Deserialize)]
pub struct CiJob {
    pub name: String,
    /// `None` until it has ended.
    pub conclusion: Option<String>,
    pub url: Option<String>,
    pub summary: String,
    /// Only a job of GitHub Actions has a log that we can fetch.
    log: Option<u64>,
}

const CHECK_RUNS: &str = r#".check_runs[] | {name, conclusion, url: .html_url,
    summary: ([.output.title, .output.summary, .output.text] | map(select(.)) | join("\n")),
    log: (if .app.slug == "github-actions" then .id else null end)}"#;

const STATUSES: &str = r#".statuses[] | {name: .context, url: .target_url, summary: (.description // ""),
    conclusion: (if .state == "pending" then null else .state end)}"#;

impl CiJob {
    /// An ending that we do not know is never a pass.
    pub fn is_red(&self) -> bool {
        self.conclusion.as_deref().is_some_and(|ending| !["success", "neutral", "skipped"].contains(&ending))
    }
}

impl GitHub {
    pub fn find(cwd: &Path) -> Result<GitHub> {
        let url = output(gh(cwd).args(["repo", "view", "--json", "url", "--jq", ".url"]))?;
        let parts = url.trim().split_once("://").and_then(|(_, rest)| rest.split_once('/'));
        let (host, name) = parts.with_context(|| format!("gh names no repository, but `{}`", url.trim()))?;
        Ok(GitHub { cwd: cwd.to_owned(), host: host.to_owned(), name: name.to_owned() })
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

    /// Asking by commit means that the CI of an earlier push is never taken for this one's.
    pub fn ci(&self, commit: &Oid) -> Result<Vec<CiJob>> {
        let mut jobs = Vec::new();
        for (kind, filter) in [("check-runs", CHECK_RUNS), ("status", STATUSES)] {
            let path = format!("commits/{commit}/{kind}?per_page=100");
            jobs.extend(values::<CiJob>(self.api(&path).args(["--paginate", "--jq", filter]))?);
        }
        jobs.sort_by(|a, b| a.name.cmp(&b.name));
        Ok(jobs)
    }

    /// A job's log up to its last error, after which come only the steps that tidy up. Logs expire.
    pub fn log(&self, job: &CiJob) -> Option<String> {
        let mut log = output(&mut self.api(&format!("actions/jobs/{}/logs", job.log?))).ok()?;
        let end = log.rfind("##[error]").and_then(|error| Some(error + log[error..].find('\n')?));
        log.truncate(end.unwrap_or(log.len()));
        Some(log)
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
            bail!("`pr` needs GitHub's `gh` on PATH; install it, and run `gh auth login`")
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
