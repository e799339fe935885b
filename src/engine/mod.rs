//! The run's one writer: it turns what happens into events, journals each step, and carries the actions out.

mod cleanup;
mod git_ops;
mod input;
mod keepers;
mod machine;
mod message;
mod monitor;
mod notifier;
mod outputs;
mod plan_files;
mod protection;
mod revisions;
mod specs;
pub mod withheld;
mod writer;

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use anyhow::Result;
use notify::{EventKindMask, RecommendedWatcher, RecursiveMode, Watcher};
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::mpsc;

pub use cleanup::remove_worktrees;
use input::Input;
pub use machine::on_battery;
pub use outputs::{judge_claim, read_handoff};
pub use protection::Protection;
pub use revisions::{keep_commits, revision};
use writer::Writer;

use crate::git::Repo;
use crate::run::{Cause, Event, Request, State};
use crate::settings::Settings;
use crate::store::{Folder, Journal, Lock};

/// File events only wake the loop, and some file systems send none. This tick is behind them.
const TICK: Duration = Duration::from_millis(400);

/// Takes the run as far as it will go, and returns it as it then stands. A patient engine waits for people.
pub fn drive(repo: &Repo, folder: &Folder, mut lock: Lock, patient: bool) -> Result<State> {
    lock.sign()?;
    ENGINE_IS_AWAY.store(false, Ordering::SeqCst);
    let state = block_on(async {
        let (mut interrupts, mut terms) =
            (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);
        let (sender, mut inputs) = mpsc::unbounded_channel();
        let mut writer = Writer::open(repo, folder, &lock, sender.clone())?;
        let _watcher = watch(folder, sender);
        let _awake = machine::keep_awake();
        let mut tick = tokio::time::interval(TICK);
        tick.set_missed_tick_behavior(tokio::time::MissedTickBehavior::Delay);
        let worked = async {
            writer.start(patient)?;
            let mut has_been_signalled = false;
            while !writer.has_exited() {
                // A first Ctrl-C lets the sessions finish, and the next one ends them.
                let now = has_been_signalled || writer.state.run.cause() == Some(Cause::Asked);
                let stop = Input::Event(Event::Request(None, Request::Stop { now }));
                let (input, is_signal) = tokio::select! {
                    Some(input) = inputs.recv() => (input, false),
                    _ = tick.tick() => (Input::Tick, false),
                    _ = interrupts.recv() => (stop, true),
                    _ = terms.recv() => (stop, true),
                };
                has_been_signalled |= is_signal;
                // All that is waiting shares one sync of the journal.
                writer.turn([input].into_iter().chain(std::iter::from_fn(|| inputs.try_recv().ok())))?;
            }
            writer.close(inputs).await
        };
        let worked = worked.await;
        writer.leave(worked).await
    });
    ENGINE_IS_AWAY.store(true, Ordering::SeqCst);
    state
}

/// Tokio never gives a signal back. While this is set, Ctrl-C and TERM end the process, as a stopped run.
static ENGINE_IS_AWAY: LazyLock<Arc<AtomicBool>> = LazyLock::new(|| {
    let is_away = Arc::new(AtomicBool::new(false));
    for signal in [signal_hook::consts::SIGINT, signal_hook::consts::SIGTERM] {
        let _ = signal_hook::flag::register_conditional_shutdown(signal, 3, is_away.clone());
    }
    is_away
});

/// Takes in the edits and requests that wait for a run with no engine. No task is set going.
pub fn visit(repo: &Repo, folder: &Folder, lock: &Lock) -> Result<()> {
    block_on(async { Writer::open(repo, folder, lock, mpsc::unbounded_channel().0)?.visit().await })
}

/// Gives a run with no engine new settings.
pub fn resettle(folder: &Folder, lock: &Lock, settings: Settings) -> Result<()> {
    let (mut journal, mut state) = Journal::open(folder, lock)?;
    let _ = journal.step(&mut state, Event::Resettled(Box::new(settings)))?;
    journal.flush(true)
}

fn block_on<T>(work: impl Future<Output = Result<T>>) -> Result<T> {
    tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .max_blocking_threads(16)
        .build()?
        .block_on(work)
}

/// Without a watcher the tick still finds everything, only later.
fn watch(folder: &Folder, sender: mpsc::UnboundedSender<Input>) -> Option<RecommendedWatcher> {
    let (andon, requests) = (folder.andon(), folder.requests());
    std::fs::create_dir_all(&requests).ok()?;
    let handler = move |event: notify::Result<notify::Event>| {
        let paths = event.map(|event| event.paths).unwrap_or_default();
        if paths.iter().any(|path| *path == andon || path.starts_with(&requests)) {
            let _ = sender.send(Input::Look);
        }
    };
    let config = notify::Config::default().with_event_kinds(EventKindMask::CORE);
    let mut watcher = RecommendedWatcher::new(handler, config).ok()?;
    for dir in [&folder.path, &folder.requests()] {
        watcher.watch(dir, RecursiveMode::NonRecursive).ok()?;
    }
    Some(watcher)
}
