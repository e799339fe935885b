//! The tickets that a run is given.

use anyhow::{Context, Result, ensure};

use super::github::{GitHub, Issue};
use crate::disk;
use crate::git::Repo;
use crate::run::Ticket;
use crate::store::Folder;
use crate::text;

#[derive(clap::Args)]
pub struct TicketFlags {
    /// A GitHub issue to resolve, read with `gh`; repeat for more
    #[arg(long = "issue", value_name = "N", value_parser = number, help_heading = "Tickets")]
    issues: Vec<u64>,
    /// Every open issue that has this label; repeat for those that have any of several
    #[arg(long = "label", value_name = "L", help_heading = "Tickets")]
    labels: Vec<String>,
}

/// The issues as they were read, in the order of their numbers.
#[derive(Default)]
pub struct Backlog(Vec<(Ticket, String)>);

fn number(text: &str) -> Result<u64> {
    text.trim().trim_start_matches('#').parse().context("give the issue's number, such as 12")
}

impl TicketFlags {
    pub fn read(&self, repo: &Repo) -> Result<Backlog> {
        if self.issues.is_empty() && self.labels.is_empty() {
            return Ok(Backlog::default());
        }
        let github = GitHub::find(repo).context("the tickets cannot be read")?;
        let mut issues = Vec::new();
        for &number in &self.issues {
            let issue = github.issue(number).with_context(|| format!("--issue: #{number} cannot be read"))?;
            ensure!(!issue.is_pull_request, "--issue: #{number} is a pull request");
            issues.push(issue);
        }
        for label in &self.labels {
            ensure!(!label.trim().is_empty(), "--label: the label is empty");
            let found =
                github.labelled(label).with_context(|| format!("--label: `{label}` cannot be read"))?;
            ensure!(!found.is_empty(), "--label: no open issue has the label `{label}`");
            issues.extend(found);
        }
        issues.sort_by_key(|issue| issue.number);
        issues.dedup_by_key(|issue| issue.number);
        let read = |issue: Issue| {
            let Issue { number, title, body, author, comments, .. } = issue;
            let mut words = format!("{title}\nOpened by {author}.\n\n{body}");
            for comment in if comments > 0 { github.comments(number)? } else { Vec::new() } {
                words += &format!("\n\nComment by {}:\n{}", comment.author, comment.body);
            }
            Ok((Ticket { number, title: text::one_line(&title, 200) }, text::printable(&words)))
        };
        issues.into_iter().map(read).collect::<Result<_>>().map(Backlog)
    }
}

impl Backlog {
    pub fn tickets(&self) -> Vec<Ticket> {
        self.0.iter().map(|(ticket, _)| ticket.clone()).collect()
    }

    /// A goal counts as the person's own words, so it has none of a ticket's.
    pub fn goal(&self) -> Option<String> {
        let numbers: Vec<_> = self.0.iter().map(|(ticket, _)| format!("#{}", ticket.number)).collect();
        (!numbers.is_empty()).then(|| format!("Address the tickets {}", numbers.join(", ")))
    }

    pub fn store(&self, folder: &Folder) -> Result<()> {
        self.0
            .iter()
            .try_for_each(|(ticket, words)| disk::replace_durably(&folder.ticket(ticket.number), words))
    }
}
