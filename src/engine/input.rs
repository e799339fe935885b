//! What wakes the loop, and work on other threads that always comes back to it.

use anyhow::{Result, anyhow};
use tokio::sync::mpsc::UnboundedSender;

use crate::run::Event;

pub enum Input {
    Event(Event),
    /// The andon or a request may have changed.
    Look,
    Tick,
}

pub type Sender = UnboundedSender<Input>;

/// Starts `work` on another thread, at once. A panic there is an error like any other, so that the loop never waits in vain.
pub fn on_thread<T: Send + 'static>(
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> impl Future<Output = Result<T>> {
    let thread = tokio::task::spawn_blocking(work);
    async {
        thread.await.map_err(|panic| anyhow!("a bug in orchestrate, which is worth reporting: {panic}"))?
    }
}
