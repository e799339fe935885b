//! A session that ended because of its provider, and not because of its task.

use super::sessions::with_detail;
use super::{Cause, JobId, Session, State, Tone};
use crate::agent::ProviderError;

impl State {
    /// Deals with trouble that is not the task's fault, and says whether this was such.
    pub(super) fn troubled(
        &mut self,
        job: JobId,
        session: &Session,
        trouble: &ProviderError,
        detail: &str,
    ) -> bool {
        let (id, kind) = (self.jobs[job].task, session.agent.kind);
        let mut halt = |what: String| self.halt(Cause::Provider, with_detail(&what, detail));
        match trouble {
            ProviderError::Login => halt(format!("{kind} has lost its login; log in again and resume")),
            ProviderError::Credit => halt(format!("{kind}'s account has no credit; add some and resume")),
            ProviderError::Limit { resets, .. } => self.park(job, kind, "usage limit reached", *resets),
            ProviderError::Outage => self.park(job, kind, "the provider is not answering", None),
            ProviderError::Reservation => {}
            ProviderError::Model => {
                let model = session.agent.model.clone().unwrap_or_default();
                self.forget_conversation(id);
                if self.specs[id].model.is_some()
                    && !std::mem::replace(&mut self.tasks[id].model_unknown, true)
                {
                    self.note(
                        Tone::Attention,
                        id,
                        format!("{kind} does not know the model `{model}`; using the role's"),
                    );
                } else {
                    self.halt(
                        Cause::Provider,
                        format!("{kind} does not know the model `{model}`; resume with --model"),
                    );
                }
            }
            ProviderError::ContextFull | ProviderError::ConversationLost => {
                self.forget_conversation(id);
                if session.continues.is_none() {
                    return false;
                }
            }
        }
        self.interrupt(id, trouble_word(trouble));
        true
    }
}

pub(super) fn trouble_word(trouble: &ProviderError) -> &'static str {
    match trouble {
        ProviderError::Limit { .. } => "usage limit",
        ProviderError::Outage => "provider outage",
        ProviderError::Login => "login lost",
        ProviderError::Credit => "no credit",
        ProviderError::Model => "unknown model",
        ProviderError::ContextFull => "context full",
        ProviderError::ConversationLost => "conversation lost",
        ProviderError::Reservation => "allowance spent",
    }
}
