//! The account of a run: one set of facts behind the ledger, `report.md` and `report.html`.
//!
//! The summary comes from the state alone, so the ledger is cheap enough for the engine's loop. The reports add what
//! is in the run's files. Every list is cut to a length that a person could read, and says how much it left out.

mod calls;
mod changes;
mod checks;
mod cost;
mod criteria;
mod defects;
mod markup;
mod moment;
mod render;
mod summary;
mod tasks;
mod tickets;
mod timeline;

pub use changes::own_patches;
pub use render::{Report, ledger, pull_request};
pub use summary::missing;
pub use tasks::unlanded_work;
pub use tickets::ticket_fates;
