//! What `run` prints while it works, on standard error.

use std::io::Write;

use jiff::tz::TimeZone;

use crate::run::{Note, State};
use crate::store::Folder;

pub struct Progress {
    zone: TimeZone,
}

impl Progress {
    pub fn new(_folder: &Folder, _state: &State) -> Self {
        Self { zone: TimeZone::system() }
    }

    /// Called at every turn of the engine, with the notes of that turn. A closed terminal stops nothing.
    pub fn show(&mut self, _state: &State, notes: &[Note]) {
        for note in notes {
            let at = note.at.to_zoned_datetime(self.zone.clone());
            let task = if note.task.is_empty() { String::new() } else { format!("{}: ", note.task) };
            let _ = anstream::stderr()
                .write_all(format!("{} {task}{}\n", at.strftime("%T"), note.text).as_bytes());
        }
    }
}
