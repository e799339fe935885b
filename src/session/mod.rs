//! The keeper: a detached process that carries out one job, confines it, and outlives the engine.

mod agent_run;
mod bubblewrap;
mod caches;
mod checkout_paths;
mod checks;
mod clock;
mod command_env;
mod credentials;
mod edits;
mod job;
mod keeper;
mod launcher;
mod lock;
mod outbox;
mod output;
mod policy;
mod processes;
mod protected;
mod sandbox;
mod scratch;
mod screening;
mod seatbelt;
mod secrets;
mod setup;
mod sockets;
mod supervisor;
mod worktree;
mod wsl;

pub use credentials::withheld_variables;
pub use keeper::{KEEPERS, keep, spawn_keeper, without_keeper};
pub use lock::keeper_lives;
pub use outbox::{ask, questions};
pub use sandbox::probe_sandbox;
pub use setup::default_setup;
