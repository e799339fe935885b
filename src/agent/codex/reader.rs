//! What Codex's stream of events, and its transcript, say about its session.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use jiff::civil::{DateTime, Time};
use jiff::tz::TimeZone;
use jiff::{SignedDuration, Timestamp};
use serde_json::Value;
use walkdir::{DirEntry, WalkDir};

use crate::agent::event::{self, Field};
use crate::agent::report::{Overage, ProcessExit, ProviderError, Pulse, Reader, SessionReport, Terms, Usage};
use crate::disk;

/// `turn.failed` has no code. Its message holds a fixed phrase of Codex's own for each kind of error.
const FAILURES: &[(&str, ProviderError)] = &[
    ("hit your usage limit", ProviderError::limit(None)),
    ("Quota exceeded", ProviderError::Credit),
    ("out of credits", ProviderError::Credit),
    ("hit your spend cap", ProviderError::Credit),
    ("ran out of room in the model's context window", ProviderError::ContextFull),
    ("experiencing high demand", ProviderError::Outage),
    ("model is at capacity", ProviderError::Outage),
    ("Connection failed", ProviderError::Outage),
    ("stream disconnected", ProviderError::Outage),
    ("request timed out", ProviderError::Outage),
    ("Missing environment variable", ProviderError::Login),
    ("sign in again", ProviderError::Login),
    ("The model `", ProviderError::Model),
];

#[derive(Default)]
pub struct CodexReader {
    terms: Terms,
    /// Where Codex keeps its transcripts, and this thread's once it is found.
    transcripts: PathBuf,
    transcript: Option<PathBuf>,
    overage: Option<Overage>,
    thread: Option<String>,
    /// The thread's running total, once the turn is complete.
    total: Option<Usage>,
    /// The last error, unless work went on after it.
    error: String,
}

impl CodexReader {
    pub fn new(terms: Terms, transcripts: PathBuf) -> Self {
        Self { terms, transcripts, ..Self::default() }
    }

    /// The token counts in the last `bytes` of the thread's transcript, newest first. Standard output has no limits,
    /// and no tokens for a turn that failed.
    fn token_counts(&mut self, bytes: usize) -> Vec<Value> {
        if let (None, Some(thread)) = (&self.transcript, &self.thread) {
            let name = format!("-{thread}.jsonl");
            self.transcript = self.newest_first().find(|file| file.to_string_lossy().ends_with(&name));
        }
        self.transcript.as_ref().map(|file| token_counts(file, bytes)).unwrap_or_default()
    }

    fn newest_first(&self) -> impl Iterator<Item = PathBuf> + use<> {
        let walk = WalkDir::new(&self.transcripts).sort_by(|a, b| b.file_name().cmp(a.file_name()));
        walk.into_iter().flatten().map(DirEntry::into_path)
    }

    /// The thread's total leaves out its subagents. Each has a later transcript, which begins by naming the thread.
    fn used_by_subagents(&self) -> Vec<Usage> {
        let (Some(thread), Some(own)) = (&self.thread, &self.transcript) else { return Vec::new() };
        let is_below = |file: &PathBuf| {
            let mut start = Vec::new();
            let _ = File::open(file).and_then(|file| file.take(1024).read_to_end(&mut start));
            String::from_utf8_lossy(&start).contains(&format!(r#""session_id":"{thread}""#))
        };
        let later = self.newest_first().take_while(|file| file != own);
        later.filter(is_below).filter_map(|file| recorded_total(&token_counts(&file, 1 << 22))).collect()
    }

    /// A plan whose window is used up goes on with the account's credits.
    fn note_overage(&mut self, counts: &[Value], now: Timestamp) {
        let Some(limits) = counts.first().map(|count| &count["rate_limits"]) else { return };
        let windows = [&limits["primary"], &limits["secondary"]].into_iter();
        let spent = windows.filter(|window| window["used_percent"].as_f64() >= Some(100.0));
        // A continued thread's transcript may end with a window that has reset since.
        let resets = spent.filter_map(|window| window["resets_at"].time()).filter(|&at| at > now).max();
        if resets.is_some() && limits["credits"]["has_credits"] == true {
            self.overage = Some(Overage { resets });
        }
    }

    fn refused_overage(&self) -> Option<Overage> {
        self.overage.filter(|_| !self.terms.may_use_overage)
    }
}

impl Reader for CodexReader {
    fn line(&mut self, line: &str) -> Pulse {
        let event = event::parse(line);
        match event["type"].text() {
            "thread.started" => self.thread = event["thread_id"].as_str().map(str::to_owned),
            "item.started" => {
                self.error.clear();
                let counts = self.token_counts(1 << 18);
                self.note_overage(&counts, Timestamp::now());
            }
            "item.completed" => self.error.clear(),
            "error" => self.error = event["message"].text().to_owned(),
            "turn.failed" => {
                self.error = event["error"]["message"].text().to_owned();
                return Pulse::Final;
            }
            "turn.completed" => {
                self.total = Some(tokens(&event["usage"]));
                return Pulse::Final;
            }
            _ => {}
        }
        if self.refused_overage().is_some() { Pulse::Abort } else { Pulse::Alive }
    }

    fn finish(mut self: Box<Self>, exit: &ProcessExit) -> SessionReport {
        let counts = self.token_counts(1 << 22);
        self.note_overage(&counts, exit.now);
        let mut total = self.total.or_else(|| recorded_total(&counts)).unwrap_or_default();
        self.used_by_subagents().into_iter().for_each(|used| total += used);
        let mut windows =
            counts.iter().flat_map(|count| ["primary", "secondary"].map(|it| &count["rate_limits"][it]));
        let week = windows.find(|window| window["window_minutes"] == 7 * 24 * 60);
        let mut report = SessionReport {
            finished: self.total.is_some() && exit.is_clean(),
            conversation: self.thread.clone(),
            overage: self.overage,
            usage: total.since(self.terms.used_before),
            weekly_use: week.and_then(|week| week["used_percent"].as_f64()).map(|percent| percent / 100.0),
            ..SessionReport::default()
        };
        if let Some(Overage { resets }) = self.refused_overage().filter(|_| !report.finished) {
            (report.provider_error, report.detail) =
                (Some(ProviderError::limit(resets)), Overage::REFUSAL.into());
        } else if !report.finished {
            report.detail = exit.detail(&self.error);
            let lost = report.conversation.is_none() && exit.stderr.contains("no rollout found");
            report.provider_error =
                provider_error(&self.error, exit.now).or(lost.then_some(ProviderError::ConversationLost));
        }
        report
    }
}

fn token_counts(transcript: &Path, bytes: usize) -> Vec<Value> {
    let end = disk::read_tail(transcript, bytes);
    let lines = end.lines().rev().filter(|line| line.contains("token_count"));
    let payloads = lines.map(|line| event::parse(line)["payload"].clone());
    payloads.filter(|payload| payload["type"] == "token_count").collect()
}

fn recorded_total(counts: &[Value]) -> Option<Usage> {
    counts.iter().find_map(|count| count["info"].get("total_token_usage")).map(tokens)
}

fn tokens(usage: &Value) -> Usage {
    Usage {
        cost_usd: 0.0,
        input_tokens: usage.total(&["input_tokens"]),
        output_tokens: usage.total(&["output_tokens"]),
    }
}

fn provider_error(message: &str, now: Timestamp) -> Option<ProviderError> {
    let status =
        message.split_once("status").and_then(|(_, rest)| rest.trim_start_matches([':', ' ']).get(..3));
    let by_status = status.and_then(|status| ProviderError::of_status(status.parse().ok()?));
    let by_phrase =
        || FAILURES.iter().find(|(phrase, _)| message.contains(phrase)).map(|(_, kind)| kind.clone());
    Some(match by_status.or_else(by_phrase)? {
        ProviderError::Limit { .. } => ProviderError::limit(reset(message, now, TimeZone::system())),
        other => other,
    })
}

/// Reads `try again at 9:25 AM.` or `try again at Jan 3rd, 2027 9:25 AM.`, which are in local time.
fn reset(message: &str, now: Timestamp, zone: TimeZone) -> Option<Timestamp> {
    let stated = message.rsplit_once("again at ")?.1.trim_end_matches('.');
    let local = match stated.split_once(", ") {
        Some((day, rest)) => {
            let day = day.trim_end_matches(char::is_alphabetic);
            DateTime::strptime("%b %d %Y %I:%M %p", format!("{day} {rest}")).ok()?
        }
        None => zone.to_datetime(now).date().to_datetime(Time::strptime("%I:%M %p", stated).ok()?),
    };
    // The seconds were cut off, so only the end of that minute is certain.
    zone.to_timestamp(local).ok()?.checked_add(SignedDuration::from_mins(1)).ok()
}
