//! Filling in the templates. Every value is escaped for its page unless a filter here has done so.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::LazyLock;

use anyhow::Result;
use minijinja::syntax::SyntaxConfig;
use minijinja::value::Serde;
use minijinja::{AutoEscape, Environment, UndefinedBehavior, Value};
use serde::Serialize;

use super::changes::TaskChange;
use super::checks::KnownFailure;
use super::criteria::Judgement;
use super::markup;
use super::moment::{Few, LISTED, Moment};
use super::summary::Account;
use super::tickets::{TicketFate, ticket_fates};
use super::timeline::Timeline;
use crate::handoff::{HANDOFF_LIMIT, Handoff, fence};
use crate::run::{ROOT, State, TaskId};
use crate::store::Folder;
use crate::{disk, text};

/// The most of one handoff that the page holds, in bytes; and of all handoffs together.
const EACH: usize = 30_000;
const TOGETHER: usize = 4_000_000;

const TEMPLATES: [(&str, &str); 7] = [
    ("ledger.md", include_str!("templates/ledger.md")),
    ("parts.md", include_str!("templates/parts.md")),
    ("pull-request.md", include_str!("templates/pull-request.md")),
    ("report.md", include_str!("templates/report.md")),
    ("parts.html", include_str!("templates/parts.html")),
    ("report.css", include_str!("templates/report.css")),
    ("report.html", include_str!("templates/report.html")),
];

static ENVIRONMENT: LazyLock<Environment> = LazyLock::new(|| {
    let mut environment = Environment::new();
    let syntax =
        SyntaxConfig::builder().trim_blocks(true).lstrip_blocks(true).keep_trailing_newline(true).build();
    environment.set_syntax(syntax.expect("the delimiters are the defaults"));
    environment.set_undefined_behavior(UndefinedBehavior::Strict);
    environment.set_auto_escape_callback(|name| {
        if name.ends_with(".md") { AutoEscape::Custom("markdown".into()) } else { AutoEscape::Html }
    });
    environment.set_formatter(|out, state, value| {
        let text = value.to_string();
        Ok(out.write_str(&match state.auto_escape() {
            _ if value.is_safe() => text,
            AutoEscape::Html => markup::html(&text),
            _ => markup::markdown(&text),
        })?)
    });
    let safe = |make: fn(&str) -> String| move |text: &str| Value::from_safe_string(make(text));
    environment.add_filter("code", safe(markup::markdown_code));
    let fenced = safe(|text| fence(&text::printable(text)));
    environment.add_filter("fence", fenced);
    environment.add_filter("fence_all", move |lines: Vec<String>| fenced(&lines.join("\n")));
    environment.add_filter("verbatim", safe(markup::verbatim));
    environment.add_filter("handoff", safe(markup::handoff));
    environment.add_filter("diff", safe(markup::diff));
    environment.add_filter("fence_in_list", safe(markup::fence_in_list));
    environment.add_filter("counted", |number: usize, noun: &str| text::count(number, noun));
    environment.add_filter("grouped", grouped);
    for (name, source) in TEMPLATES {
        environment.add_template(name, source).expect("the templates are compiled in, and tested");
    }
    environment
});

/// `1,234,567`.
fn grouped(number: u64) -> String {
    match number {
        0..1000 => number.to_string(),
        _ => format!("{},{:03}", grouped(number / 1000), number % 1000),
    }
}

fn render(template: &str, facts: &Value) -> Result<String> {
    Ok(ENVIRONMENT.get_template(template)?.render(facts.clone())?)
}

/// `ORCHESTRATION.md`. This reads no file.
pub fn ledger(state: &State, is_live: bool) -> Result<String> {
    render("ledger.md", &Serde(Moment::new(state, is_live).account()).into())
}

/// The description of a pull request for the result.
pub fn pull_request(state: &State, is_live: bool) -> Result<String> {
    render("pull-request.md", &Serde(Moment::new(state, is_live).account()).into())
}

pub struct Report {
    pub markdown: String,
    pub html: String,
}

/// The account, with what only the run's files can add.
#[derive(Serialize)]
struct FullAccount {
    #[serde(flatten)]
    account: Account,
    result: Judgement,
    judgements: Few<Judgement>,
    known_failures: Few<KnownFailure>,
    skipped_tests: Few<String>,
    prompt_bytes_per_task: Option<u64>,
    timeline: Timeline,
    handoffs: BTreeMap<TaskId, Vec<Quoted>>,
    diffs: BTreeMap<TaskId, TaskChange>,
    tickets: Vec<TicketFate>,
    follow_ups: Few<FollowUp>,
}

#[derive(Serialize)]
struct FollowUp {
    text: String,
    by: String,
}

#[derive(Serialize)]
struct Quoted {
    by: String,
    /// Where all of it is, in the run's folder.
    file: String,
    text: String,
    is_cut: bool,
}

impl Report {
    pub fn of(folder: &Folder, state: &State, is_live: bool) -> Result<Report> {
        let moment = Moment::new(state, is_live);
        let account = moment.account();
        let rows = || account.tasks.shown.iter().map(|row| row.id);
        let shown = rows().chain([ROOT]).collect::<BTreeSet<_>>();
        let facts = FullAccount {
            result: moment.judgement(folder, ROOT),
            judgements: moment.judgements(folder, rows()),
            prompt_bytes_per_task: moment.prompt_bytes(folder).checked_div(account.tasks.score.landed as u64),
            known_failures: moment.known_failures(folder),
            skipped_tests: moment.skipped_tests(folder),
            timeline: moment.timeline(&shown),
            handoffs: moment.handoffs(folder, &shown),
            diffs: moment.changes(&Vec::from_iter(rows().filter(|&id| state.is_in_result(id)))),
            tickets: ticket_fates(state),
            follow_ups: moment.follow_ups(folder, &shown),
            account,
        };
        let facts = Serde(facts).into();
        Ok(Report {
            markdown: format!("{}\n", render("report.md", &facts)?.trim_end()),
            html: render("report.html", &facts)?,
        })
    }

    pub fn write(&self, folder: &Folder) -> Result<()> {
        disk::replace(&folder.path.join("report.md"), &self.markdown)?;
        disk::replace(&folder.path.join("report.html"), &self.html)
    }
}

impl Moment<'_> {
    /// What the latest handoffs of these tasks and their verifiers suggest, each said once.
    fn follow_ups(&self, folder: &Folder, shown: &BTreeSet<TaskId>) -> Few<FollowUp> {
        let (state, mut seen) = (self.state, BTreeSet::new());
        let suggested = |id: TaskId| {
            let text = disk::read_text_file(&folder.output(state, state.tasks[id].handoff?), HANDOFF_LIMIT);
            Some(Handoff::parse(&text.ok()?).follow_ups().into_iter().map(move |text| (id, text)))
        };
        let all = shown.iter().flat_map(|&id| [id].into_iter().chain(state.verifiers(id)));
        let all = all.filter_map(suggested).flatten().filter(|(_, text)| seen.insert(text.clone()));
        Few::of(all, LISTED / 5, |(id, text)| FollowUp { text, by: state.tree.name(id).into() })
    }

    /// Each task's latest handoff, and those of the verifiers that have no row of their own.
    fn handoffs(&self, folder: &Folder, shown: &BTreeSet<TaskId>) -> BTreeMap<TaskId, Vec<Quoted>> {
        let state = self.state;
        let room = (TOGETHER / 2 / shown.len()).min(EACH);
        let quote = |id: TaskId| {
            let path = folder.output(state, state.tasks[id].handoff?);
            let whole = disk::read_text_file(&path, HANDOFF_LIMIT).ok()?;
            Some(Quoted {
                by: self.state.title(id),
                file: path.strip_prefix(&folder.path).ok()?.display().to_string(),
                text: whole[..whole.floor_char_boundary(room)].to_owned(),
                is_cut: whole.len() > room,
            })
        };
        let quoted = shown.iter().map(|&id| {
            let implicit = state.verifiers(id).filter(|&verifier| state.tree[verifier].implicit.is_some());
            (id, [id].into_iter().chain(implicit).filter_map(quote).collect())
        });
        quoted.collect()
    }
}
