//! What each key does in `watch`.

use anyhow::anyhow;
use ratatui::crossterm::event::{Event, KeyCode, KeyEventKind, KeyModifiers};

use super::model::{Dialog, Tab, Watch};
use crate::plan::TaskType;
use crate::run::{ROOT_NAME, Request, TaskStatus};

/// The lines that Page Up and Page Down scroll by.
const PAGE: usize = 8;

/// What the person has asked for.
pub enum KeyAction {
    Quit,
    Andon { raised: bool },
    Request(Request),
}

impl Watch {
    pub fn handle(&mut self, event: Event) -> Option<KeyAction> {
        match (event, &mut self.dialog) {
            // Pasted text is never taken for keys.
            (Event::Paste(text), Some(Dialog::Answer { typed, .. })) => {
                typed.push_str(&text.replace("\r\n", "\n").replace('\r', "\n"));
                None
            }
            (Event::Key(key), _) if key.modifiers == KeyModifiers::CONTROL => {
                (key.code == KeyCode::Char('c')).then_some(KeyAction::Quit)
            }
            (Event::Key(key), _) if key.kind == KeyEventKind::Press => {
                self.reply = None;
                match self.dialog.take() {
                    Some(dialog) => self.converse(dialog, key.code).map(KeyAction::Request),
                    None => self.press(key.code),
                }
            }
            _ => None,
        }
    }

    fn press(&mut self, key: KeyCode) -> Option<KeyAction> {
        let path = Some(self.task().path.clone()).filter(|path| !path.is_empty()).unwrap_or(ROOT_NAME.into());
        match key {
            KeyCode::Char('q') => return Some(KeyAction::Quit),
            KeyCode::Char('a') => return Some(KeyAction::Andon { raised: self.snapshot.andon.is_none() }),
            KeyCode::Char('r') => return Some(KeyAction::Request(Request::Retry(path))),
            KeyCode::Char('d') => self.dialog = Some(Dialog::Drop { path }),
            KeyCode::Enter => self.begin_answer(),
            KeyCode::Up | KeyCode::Char('k') => self.select(self.selected.saturating_sub(1)),
            KeyCode::Down | KeyCode::Char('j') => self.select(self.selected + 1),
            KeyCode::Home | KeyCode::Char('g') => self.select(0),
            KeyCode::End | KeyCode::Char('G') => self.select(usize::MAX),
            KeyCode::Char('n') => self.select(self.next_of_note()),
            KeyCode::Tab => {
                (self.tab, self.scroll) =
                    (if self.tab == Tab::Output { Tab::Handoff } else { Tab::Output }, 0);
            }
            KeyCode::PageUp | KeyCode::PageDown => {
                let goes_further = (key == KeyCode::PageUp) == (self.tab == Tab::Output);
                self.scroll =
                    if goes_further { self.scroll + PAGE } else { self.scroll.saturating_sub(PAGE) };
            }
            _ => {}
        }
        None
    }

    fn converse(&mut self, mut dialog: Dialog, key: KeyCode) -> Option<Request> {
        match (&mut dialog, key) {
            (Dialog::Drop { path }, KeyCode::Char('y')) => return Some(Request::Drop(path.clone())),
            (Dialog::Drop { .. }, _) | (_, KeyCode::Esc) => return None,
            (Dialog::Answer { id, typed, .. }, KeyCode::Enter) if !typed.trim().is_empty() => {
                return Some(Request::Answer { id: id.clone(), text: typed.clone() });
            }
            (Dialog::Answer { typed, .. }, KeyCode::Char(c)) => typed.push(c),
            (Dialog::Answer { typed, .. }, KeyCode::Backspace) => drop(typed.pop()),
            _ => {}
        }
        self.dialog = Some(dialog);
        None
    }

    fn select(&mut self, position: usize) {
        (self.selected, self.scroll) = (position.min(self.rows.len() - 1), 0);
    }

    /// The next task that is at work or in trouble, going round.
    fn next_of_note(&self) -> usize {
        let is_of_note = |&position: &usize| {
            let task = self.snapshot.at(position);
            let is_at_work = task.is_under_way() && task.kind != TaskType::Subplanner;
            is_at_work
                || task.needs.is_some()
                || matches!(task.status, TaskStatus::Failed | TaskStatus::Blocked)
        };
        (self.selected + 1..self.rows.len()).chain(0..self.selected).find(is_of_note).unwrap_or(self.selected)
    }

    /// Takes the selected task's question, else the first that waits for a person.
    fn begin_answer(&mut self) {
        let questions = || self.snapshot.questions.iter();
        let own = questions().find(|question| question.task == self.task().path);
        match own.or_else(|| questions().find(|question| question.for_person)) {
            Some(open) => {
                let (id, question) = (open.id.clone(), open.text.clone());
                self.dialog = Some(Dialog::Answer { id, question, typed: String::new() });
            }
            None => self.report(Err(anyhow!("no question waits for you"))),
        }
    }
}
