//! What people see of a run. Everything here only reads its state.

mod account;
mod approval;
mod calls;
mod estimate;
mod files;
mod manual;
mod need;
mod outline;
mod panes;
mod progress;
mod score;
mod screen;
mod shape;
mod snapshot;
mod status;
mod table;
mod tally;
mod transcript;
mod watch;
mod why;

pub use account::{Report, missing, own_patches, pull_request, ticket_fates, unlanded_work};
pub use approval::{approval, serialization};
pub use files::Files;
pub use manual::{directions, invitation};
pub use panes::check_panes;
pub use progress::Progress;
pub use score::Score;
pub use screen::{Line, Screen, Style, show, show_verbatim};
pub use snapshot::{RunView, latest_handoff};
pub use status::{list, status};
pub use transcript::Transcript;
pub use watch::{KeyAction, Watch};
