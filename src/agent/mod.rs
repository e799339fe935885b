//! The agent CLIs: how each is started, and what its output means.

mod adapter;
mod choice;
mod claude;
mod codex;
mod command;
mod definition;
mod event;
mod gemini;
mod instructions;
mod opencode;
mod policy;
mod program;
mod report;

pub use adapter::{Adapter, Billing, GUIDES, Invocation, Launch};
pub use choice::{Agent, Kind};
pub use claude::PARENT_VARIABLES;
pub use policy::{ALLOW_NAMESPACES, Policy, around};
pub use report::{Overage, ProcessExit, ProviderError, Pulse, Reader, SessionReport, Terms, Usage};

impl Kind {
    /// The agents that are programs of their own, in the order in which PATH is searched for a default.
    pub const CLIS: [Kind; 4] = [Kind::Claude, Kind::Codex, Kind::Gemini, Kind::Opencode];

    /// A person is asked for nothing that a shell command is not, so the two share an adapter.
    pub fn adapter(self) -> &'static dyn Adapter {
        match self {
            Kind::Claude => &claude::Claude,
            Kind::Codex => &codex::Codex,
            Kind::Gemini => &gemini::Gemini,
            Kind::Opencode => &opencode::Opencode,
            Kind::Command | Kind::Manual => &command::ShellCommand,
        }
    }
}
