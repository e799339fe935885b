//! `state.json` and `status --json`.

mod fields;
mod make;
mod read;

pub use fields::{RunView, TaskView};
pub use make::latest_handoff;
pub use read::journal_bytes;
