//! The first plan, as a person is asked to approve it. Nothing in it is cut short.

use std::io::{stderr, stdout};
use std::path::Path;

use textwrap::Options;

use super::estimate::estimate;
use super::screen::Screen;
use super::shape::suitable_mode;
use crate::gate::Leeway;
use crate::git::Repo;
use crate::plan::{self, Plan, TaskSpec, TaskType};
use crate::run::{ROOT, State};
use crate::text;

/// Prose is hard to read on longer lines.
const WIDEST: usize = 100;
const MOST_PAIRS: usize = 50;

/// Which tasks will wait for each other although neither depends on the other, and why.
pub fn serialization(plan: &Plan) -> Vec<String> {
    let pairs = plan::serialised(&plan.tasks, &plan.shared_paths, MOST_PAIRS + 1);
    let lines = pairs.iter().take(MOST_PAIRS);
    let lines =
        lines.map(|pair| format!("{} and {} will not run together: {}", pair.first, pair.second, pair.why));
    lines
        .chain((pairs.len() > MOST_PAIRS).then(|| "More pairs take turns than are listed here.".into()))
        .collect()
}

pub fn approval(state: &State, repo: &Repo, folder: &Path) -> String {
    let screen = Screen::of(stdout()).or_else(|| Screen::of(stderr()));
    let width = screen.map_or(WIDEST, |screen| screen.width.min(WIDEST));
    let (mut page, plan) = (Page { text: String::new(), width }, state.plan(ROOT));

    page.title("GOAL");
    page.prose("  ", &state.config.goal);
    plan.summary.iter().for_each(|summary| page.prose("  Approach: ", summary));
    page.title("UNKNOWNS");
    page.list(&plan.unknowns, "The planner names none.");
    page.title("WORK BREAKDOWN");
    plan.tasks.iter().for_each(|task| breakdown(&mut page, state, task));
    page.words("  In every lane: ", &plan.shared_paths);
    page.title("SERIALIZATION");
    match state.workflow().has_rounds() {
        true => page.prose("  ", "In rounds mode, one task runs at a time."),
        false => page.list(&serialization(&plan), "No lane or resource makes one task wait for another."),
    }
    page.title("DONE WHEN");
    done_when(&mut page, state, &plan);
    page.title("ESTIMATE");
    estimate(state, repo).iter().for_each(|sentence| page.prose("  ", sentence));
    page.title("LIMITS");
    limits(&mut page, state);
    page.title("MODE");
    mode(&mut page, state, &plan);
    if let Some(reason) = &state.run.bad_edit {
        page.title("YOUR EDIT WAS REFUSED");
        page.prose("  ", &format!("The plan above is the one from before, since {reason}"));
    }
    format!(
        "{}\nThe whole plan, with each task's brief, is {}",
        page.text.trim_start(),
        folder.join("plan.json").display()
    )
}

fn breakdown(page: &mut Page, state: &State, task: &TaskSpec) {
    let kind = match (task.kind, &task.verifies) {
        (TaskType::Verifier, Some(target)) => format!(" (verifies {target})"),
        (TaskType::Verifier, None) => " (verifier)".into(),
        (TaskType::Subplanner, _) => " (subplanner: it plans its own tasks)".into(),
        (TaskType::Worker, _) if task.read_only => " (read-only: only its report lands)".into(),
        (TaskType::Worker, _) => String::new(),
    };
    page.prose("  ", &format!("{}{kind}", task.name));
    page.prose("    ", &task.scoped_goal);
    if task.paths_allowed.is_empty() && !task.read_only && task.kind != TaskType::Verifier {
        page.prose("    lane:   ", "any path that is not protected");
    }
    page.words("    lane:   ", &task.paths_allowed);
    page.words("    never:  ", &task.paths_forbidden);
    page.words("    after:  ", &task.depends_on);
    page.words("    holds:  ", &task.resources);
    page.words("    merges: ", task.starting_ref.as_slice());
    let agent = task.agent.map(|kind| kind.to_string()).into_iter().chain(task.model.clone());
    page.words(
        "    agent:  ",
        &agent.chain(task.args.iter().map(|arg| text::shell_word(arg))).collect::<Vec<_>>(),
    );
    task.budget.iter().for_each(|usd| page.prose("    budget: ", &format!("${usd:.2}")));
    task.grants.iter().for_each(|name| page.prose("    grant:  ", &grant(state, name)));
    if task.needs_approval {
        page.prose("    ", &format!("NEEDS APPROVAL of its own: orchestrate approve {}", task.name));
    }
}

fn grant(state: &State, name: &str) -> String {
    state.settings().grants.get(name).map_or(name.to_owned(), |grant| format!("{name}: {}", grant.meaning))
}

fn done_when(page: &mut Page, state: &State, plan: &Plan) {
    page.list(&plan.acceptance_criteria, "The plan gives no criteria beyond the goal.");
    match state.checks.commands().is_empty() {
        true => page.prose("  ", "The run has no check, so no command proves its result."),
        false => page.prose("  ", "These checks pass on the result:"),
    }
    for check in state.checks.iter() {
        page.command(&check.command);
        let Some(on_base) = state.checks.result(&state.config.base.tree, &check.command) else { continue };
        let ending = &on_base.ending;
        if state.leeway(ROOT, &check.command) == Leeway::KnownFailures {
            page.prose(
                "      ",
                &format!("KNOWN FAILURES ({ending}): the tests that are red now may stay red."),
            );
        } else if !on_base.passed {
            page.prose("      ", &format!("BEGAN RED ({ending}): the run has to make it pass."));
            if ending == "exit 127" {
                page.prose(
                    "      ",
                    "A program or script that it runs is MISSING. Is it the run's job to add that?",
                );
            }
        }
        match on_base.tests {
            0 => page.prose("      ", "It names no test, so its exit code decides."),
            tests => page.prose(
                "      ",
                &format!("It names {}. Each that passes must go on passing.", text::count(tests, "test")),
            ),
        }
    }
    for task in &plan.tasks {
        if task.acceptance.len() + task.checks.len() + task.measurements.len() > 0 {
            page.prose("  ", &format!("Before {} lands:", task.name));
        }
        task.acceptance.iter().for_each(|criterion| page.prose("    - ", criterion));
        task.checks.iter().for_each(|command| page.command(command));
        for measurement in &task.measurements {
            page.command(&measurement.command);
            page.prose("      ", &format!("It measures {}.", measurement.name));
        }
    }
}

fn limits(page: &mut Page, state: &State) {
    let (settings, limits) = (state.settings(), &state.settings().limits);
    let parts = [
        Some(format!(
            "{} in all, {} at once",
            text::count(limits.max_sessions, "session"),
            state.workflow().sessions_at_once()
        )),
        Some(format!("{} a session, {} idle", text::span(limits.timeout), text::span(limits.idle_timeout))),
        Some(limits.budget.map_or("no budget in USD".into(), |usd| format!("a budget of ${usd:.2}"))),
        limits.max_depth.map(|depth| format!("{} of subplanners", text::count(depth, "level"))),
        limits.until.map(|until| format!("until {}", text::local_time(until, "%a %H:%M"))),
        Some(if settings.sandbox { "the sandbox is on." } else { "the sandbox is OFF." }.into()),
    ];
    page.prose("  ", &parts.into_iter().flatten().collect::<Vec<_>>().join("; "));
    state.run.grants.iter().for_each(|name| page.prose("  Granted: ", &grant(state, name)));
}

fn mode(page: &mut Page, state: &State, plan: &Plan) {
    let (suits, reason) = suitable_mode(plan, state.settings().limits.jobs);
    let now = state.settings().mode;
    let verdict = match suits == now {
        true => "which suits this plan".into(),
        false => format!("but {suits} mode suits this plan better"),
    };
    page.prose("  ", &format!("The run is in {now} mode, {verdict}: {reason}."));
    page.prose(
        "  ",
        "The trade-off: a tree runs tasks side by side, but each session learns the code afresh. Rounds keep one \
         conversation for each role and judge each step twice, but do one thing at a time.",
    );
    if !state.run.approved {
        page.text += &format!(
            "  To switch: orchestrate approve --mode {} --slug {}\n",
            now.other(),
            state.config.slug
        );
    }
}

/// Only its titles start at the margin, so no text from a plan can pass for one.
struct Page {
    text: String,
    width: usize,
}

impl Page {
    fn title(&mut self, title: &str) {
        self.text += &format!("\n{title}\n");
    }

    /// `lead` starts the first line, and the others hang under its end.
    fn prose(&mut self, lead: &str, prose: &str) {
        let hang = " ".repeat(lead.len());
        let options = Options::new(self.width).initial_indent(lead).subsequent_indent(&hang);
        let options = options.break_words(false).word_splitter(textwrap::WordSplitter::NoHyphenation);
        self.text += &textwrap::fill(text::printable(prose).trim(), options);
        self.text.push('\n');
    }

    fn list(&mut self, items: &[String], when_empty: &str) {
        items.iter().for_each(|item| self.prose("  - ", item));
        if items.is_empty() {
            self.prose("  ", when_empty);
        }
    }

    /// Names or patterns, in which every character counts.
    fn words(&mut self, lead: &str, words: &[String]) {
        if !words.is_empty() {
            self.prose(lead, &words.iter().map(|word| reveal(word)).collect::<Vec<_>>().join(", "));
        }
    }

    /// Every character of the command, on its own lines.
    fn command(&mut self, command: &str) {
        for (index, line) in command.split('\n').enumerate() {
            self.text += &format!("    {} {}\n", if index == 0 { '$' } else { '>' }, reveal(line));
        }
        if command.split('\n').any(|line| reveal(line) != line) {
            self.prose("      ", "It has HIDDEN CHARACTERS, which are shown here as \\u{...}.");
        }
    }
}

/// Spells out each character that would be invisible, pass for a space, or be obeyed by a terminal.
fn reveal(text: &str) -> String {
    let is_hidden = |c: char| if c.is_ascii() { c.is_control() } else { c.escape_debug().len() > 1 };
    text.chars().map(|c| if is_hidden(c) { c.escape_unicode().to_string() } else { c.into() }).collect()
}
