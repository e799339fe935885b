//! What Claude Code's stream of events says about its session.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde_json::Value;

use crate::agent::event::{self, Field};
use crate::agent::report::{Overage, ProcessExit, ProviderError, Pulse, Reader, SessionReport, Terms, Usage};

/// The families of models that can have a limit of their own, as in `seven_day_opus`.
const FAMILIES: [&str; 4] = ["fable", "haiku", "opus", "sonnet"];

#[derive(Default)]
pub struct ClaudeReader {
    terms: Terms,
    report: SessionReport,
    /// The last `result`, unless another turn has begun since.
    result: Value,
    /// What each reply since the last result used, by its id: a reply is printed once for each of its blocks.
    replies: BTreeMap<String, Usage>,
    /// When the limit that refused the last request resets, and the family of models that it is for.
    limit: (Option<Timestamp>, Option<&'static str>),
    /// Whether the login is a key that no retry can renew.
    fixed_key: bool,
    /// Refusals of the login since the last reply.
    refused: u32,
    /// Why the session was aborted.
    refusal: Option<&'static str>,
}

impl Reader for ClaudeReader {
    fn line(&mut self, line: &str) -> Pulse {
        let event = event::parse(line);
        match (event["type"].text(), event["subtype"].text()) {
            ("system", "init") => {
                self.result = Value::Null;
                self.report.conversation = event["session_id"].as_str().map(str::to_owned);
                self.fixed_key = event["apiKeySource"] == "ANTHROPIC_API_KEY";
                if self.terms.sandboxed && event["sandbox_enabled"] == false {
                    self.refusal =
                        Some("Claude Code started with its sandbox off; `claude doctor` may say why");
                }
            }
            ("system", "api_retry") => {
                self.report.provider_error =
                    provider_error(&event["error"], &event["error_status"]).or(Some(ProviderError::Outage));
                self.refused += u32::from(self.report.provider_error == Some(ProviderError::Login));
                // It would retry for three minutes. Only a token that has expired is worth a second try.
                if self.refused >= if self.fixed_key { 1 } else { 3 } {
                    self.refusal = Some("the API refused Claude Code's login");
                }
            }
            ("assistant", _) => {
                let message = &event["message"];
                self.refused = 0;
                self.report.provider_error = provider_error(&event["error"], &Value::Null);
                self.replies.insert(message["id"].text().to_owned(), estimate(message));
            }
            ("rate_limit_event", _) => self.note_limits(&event["rate_limit_info"]),
            ("result", _) => {
                self.settle(&event);
                self.result = event;
                return Pulse::Final;
            }
            _ => {}
        }
        if self.refusal.is_some() || self.refused_overage().is_some() { Pulse::Abort } else { Pulse::Alive }
    }

    fn finish(self: Box<Self>, exit: &ProcessExit) -> SessionReport {
        let overage = self.refused_overage();
        let ClaudeReader { mut report, result, replies, limit: (resets, model), refusal, .. } = *self;
        replies.into_values().for_each(|reply| report.usage += reply);
        if refusal.is_none() && result["is_error"] == false && exit.is_clean() {
            return SessionReport { finished: true, provider_error: None, ..report };
        }
        if let Some(Overage { resets }) = overage {
            let provider_error = Some(ProviderError::limit(resets));
            return SessionReport { provider_error, detail: Overage::REFUSAL.into(), ..report };
        }
        let error = result["errors"][0].as_str().unwrap_or(result["result"].text());
        report.detail = exit.detail(refusal.unwrap_or(error));
        report.provider_error = match result["terminal_reason"].text() {
            "prompt_too_long" => Some(ProviderError::ContextFull),
            "budget_exhausted" => Some(ProviderError::Reservation),
            _ if error.starts_with("No conversation found") => Some(ProviderError::ConversationLost),
            // The spending cap that an organisation set for itself has no code of its own.
            _ if result["is_error"] == true && error.contains("reached your specified") => {
                Some(ProviderError::Credit)
            }
            _ => report.provider_error.or(provider_error(&Value::Null, &result["api_error_status"])),
        };
        if let Some(ProviderError::Limit { .. }) = report.provider_error {
            report.provider_error = Some(ProviderError::Limit { resets, model: model.map(String::from) });
        }
        report
    }
}

impl ClaudeReader {
    pub fn new(terms: Terms) -> Self {
        Self { terms, ..Self::default() }
    }

    fn refused_overage(&self) -> Option<Overage> {
        self.report.overage.filter(|_| !self.terms.may_use_overage)
    }

    fn note_limits(&mut self, info: &Value) {
        let resets = info["resetsAt"].time();
        let family = FAMILIES.into_iter().find(|family| info["rateLimitType"].text().ends_with(family));
        self.limit = if info["status"] == "rejected" { (resets, family) } else { (None, None) };
        // Neither status tells: `status` may be "allowed" in overage, and `overageStatus` "rejected" outside it.
        if info["isUsingOverage"] == true || info["overageInUse"] == true {
            self.report.overage = Some(Overage { resets });
        }
        let named = info["utilization"].as_f64().filter(|_| info["rateLimitType"] == "seven_day");
        let weekly = info["unifiedWindows"]["seven_day"]["utilization"].as_f64().or(named);
        self.report.weekly_use = weekly.or(self.report.weekly_use);
    }

    /// Replaces the estimates by the result's own figures.
    fn settle(&mut self, result: &Value) {
        self.replies.clear();
        match spent(&result["model_usage_since_last_result"]) {
            Some(usage) => self.report.usage += usage,
            None => {
                self.report.usage =
                    spent(&result["modelUsage"]).unwrap_or_default().since(self.terms.used_before)
            }
        }
    }
}

fn provider_error(error: &Value, status: &Value) -> Option<ProviderError> {
    match error.text() {
        "authentication_failed"
        | "cloud_credential_error"
        | "oauth_org_not_allowed"
        | "verification_required" => Some(ProviderError::Login),
        "billing_error" | "account_on_hold" => Some(ProviderError::Credit),
        "model_not_found" => Some(ProviderError::Model),
        "rate_limit" => Some(ProviderError::limit(None)),
        "server_error" | "overloaded" => Some(ProviderError::Outage),
        _ => ProviderError::of_status(status.as_u64()?),
    }
}

/// The sum of a result's figures for each model.
fn spent(models: &Value) -> Option<Usage> {
    let mut sum = Usage::default();
    for model in models.as_object()?.values() {
        sum += Usage {
            cost_usd: model["costUSD"].as_f64().unwrap_or_default(),
            input_tokens: model.total(&["inputTokens", "cacheReadInputTokens", "cacheCreationInputTokens"]),
            output_tokens: model.total(&["outputTokens"]),
        };
    }
    Some(sum)
}

/// A reply's tokens at list price. Only a result states cost, and a session that is killed prints none.
fn estimate(message: &Value) -> Usage {
    let usage = &message["usage"];
    let [fresh, read, written, output] =
        ["input_tokens", "cache_read_input_tokens", "cache_creation_input_tokens", "output_tokens"]
            .map(|name| usage.total(&[name]) as f64);
    let families = [("haiku", 1.0), ("sonnet", 2.0), ("opus", 4.0)];
    let family = families.iter().find(|(name, _)| message["model"].text().contains(name));
    let usd_per_million = family.map_or(10.0, |(_, price)| *price);
    Usage {
        cost_usd: (fresh + read * 0.1 + written * 1.25 + output * 5.0) * usd_per_million / 1e6,
        input_tokens: (fresh + read + written) as u64,
        output_tokens: output as u64,
    }
}
