//! Filling in the templates, with other agents' text fenced and cut to size.

use std::fs;
use std::path::PathBuf;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, LazyLock};

use anyhow::Result;
use minijinja::syntax::SyntaxConfig;
use minijinja::value::Serde;
use minijinja::{Environment, UndefinedBehavior, Value};
use serde::Deserialize;

use super::Brief;
use super::facts::QuotedFile;
use crate::handoff::fence;
use crate::{disk, text};

/// The most of one report that a prompt shows, in bytes; and of all reports together.
const EACH: usize = 6_000;
const TOGETHER: usize = 60_000;

const TEMPLATES: [(&str, &str); 7] = [
    ("handoffs.md", include_str!("../../references/handoffs.md")),
    ("parts.md", include_str!("../../references/parts.md")),
    ("planner.md", include_str!("../../references/planner.md")),
    ("spawning.md", include_str!("../../references/spawning.md")),
    ("verifier.md", include_str!("../../references/verifier.md")),
    ("wake.md", include_str!("../../references/wake.md")),
    ("worker.md", include_str!("../../references/worker.md")),
];

static ENVIRONMENT: LazyLock<Environment> = LazyLock::new(|| {
    let mut environment = Environment::new();
    let syntax = SyntaxConfig::builder().trim_blocks(true).keep_trailing_newline(true).build();
    environment.set_syntax(syntax.expect("the delimiters are the defaults"));
    environment.set_undefined_behavior(UndefinedBehavior::Strict);
    environment.add_filter("fence", |text: &str| fence(text));
    environment.add_filter("cell", |text: &str| text.replace('|', "\\|"));
    environment.add_filter("code", |words: Vec<String>| {
        text::list(&words.iter().map(|word| format!("`{word}`")).collect::<Vec<_>>(), 50)
    });
    for (name, source) in TEMPLATES {
        environment.add_template(name, source).expect("the templates are compiled in, and tested");
    }
    environment
});

/// Where the whole copies of reports go, and how much of them the prompt holds so far.
struct Shelf {
    here: PathBuf,
    for_session: PathBuf,
    quoted: AtomicUsize,
}

impl Shelf {
    /// Puts a whole copy where the session can read it, and returns its path there.
    fn copy(&self, report: &QuotedFile) -> String {
        let _ = fs::create_dir_all(&self.here)
            .and_then(|()| fs::copy(&report.path, self.here.join(&report.name)));
        self.for_session.join(&report.name).display().to_string()
    }

    fn quote(&self, report: &QuotedFile) -> String {
        let whole = fs::read(&report.path).unwrap_or_default();
        let whole = String::from_utf8_lossy(&whole);
        let whole = whole.trim_end();
        let room = TOGETHER
            .saturating_sub(self.quoted.fetch_add(whole.len().min(EACH), Ordering::Relaxed))
            .min(EACH);
        let label = &report.label;
        if whole.len() <= room {
            return format!("Report, {label}:\n{}", fence(&text::printable(whole)));
        }
        let copy = self.copy(report);
        if room < EACH / 4 {
            return format!("Report, {label}: see `{copy}`");
        }
        // A program says what went wrong at its end.
        let (start, end) =
            (&whole[..whole.floor_char_boundary(room / 3)], text::tail(whole, room - room / 3));
        format!(
            "Report, {label} (whole in `{copy}`):\n{}",
            fence(&text::printable(&format!("{start}\n[…]\n{end}")))
        )
    }
}

impl Brief {
    /// Writes the prompt, and the reports that it cuts short, into the job's directory.
    pub fn write(mut self, protected: Vec<String>, unmarked_conflicts: Vec<String>) -> Result<()> {
        self.facts["run"]["unmarkedConflicts"] = unmarked_conflicts.into();
        self.facts["run"]["protected"] = protected.into();
        let shelf = Arc::new(Shelf {
            here: self.dir.reports(),
            for_session: self.reports,
            quoted: AtomicUsize::new(0),
        });
        let report = |value: Value| QuotedFile::deserialize(value);
        let mut environment = ENVIRONMENT.clone();
        let (first, second) = (shelf.clone(), shelf.clone());
        environment.add_filter("report", move |value| report(value).map(|report| first.quote(&report)));
        environment.add_filter("copy", move |value| report(value).map(|report| second.copy(&report)));
        environment.add_filter("copy_all", move |values: Vec<Value>| {
            for value in values {
                shelf.copy(&report(value)?);
            }
            Ok::<_, minijinja::Error>(shelf.for_session.display().to_string())
        });
        let prompt = environment.get_template(self.template)?.render(Serde(&self.facts))?;
        disk::replace(&self.dir.prompt(), tidy(&prompt))
    }
}

/// Empty sections leave runs of blank lines. Fenced text is quoted word for word, so its own stay.
fn tidy(prompt: &str) -> String {
    let (mut tidied, mut open_fence) = (String::new(), None);
    for line in prompt.trim().split('\n') {
        let ticks = line.len() - line.trim_start_matches('`').len();
        open_fence = match open_fence {
            None if line.is_empty() && tidied.ends_with("\n\n") => continue,
            None => (ticks >= 3).then_some(ticks),
            Some(open) => (ticks < open).then_some(open),
        };
        tidied.extend([line, "\n"]);
    }
    tidied
}
