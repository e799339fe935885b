//! What a task has not yet seen: a planner's notifications, and anyone's answers and messages.

use std::ops::Index;

use super::model::{Changes, Mailbox, Notification, TaskId};
use super::table::Table;

#[derive(Debug)]
pub struct Inbox {
    mailboxes: Table<TaskId, Mailbox>,
    /// By scope and number.
    notifications: Table<(TaskId, u32), Notification>,
    empty: Mailbox,
}

impl Index<TaskId> for Inbox {
    type Output = Mailbox;

    fn index(&self, id: TaskId) -> &Mailbox {
        self.mailboxes.get(&id).unwrap_or(&self.empty)
    }
}

impl Inbox {
    pub(super) fn load(changes: &mut Changes) -> Self {
        let notifications = Table::load(&mut changes.notifications);
        Self { mailboxes: Table::load(&mut changes.mailboxes), notifications, empty: Mailbox::default() }
    }

    pub(super) fn save(&mut self, changes: &mut Changes) {
        (changes.mailboxes, changes.notifications) =
            (self.mailboxes.take_changes(), self.notifications.take_changes());
    }

    /// An urgent one wakes the planner while its tasks go on.
    pub(super) fn notify(&mut self, scope: TaskId, notification: Notification, is_urgent: bool) {
        let mailbox = self.mailboxes.entry(scope);
        mailbox.posted += 1;
        if is_urgent {
            mailbox.urgent = mailbox.posted;
        }
        self.notifications.insert((scope, mailbox.posted), notification);
    }

    pub fn has_urgent(&self, scope: TaskId) -> bool {
        self[scope].urgent > self[scope].read
    }

    pub(super) fn has_unread(&self, scope: TaskId) -> bool {
        self[scope].posted > self[scope].read
    }

    /// All that the planner has not read is that tasks have landed.
    pub(super) fn has_only_landings(&self, scope: TaskId) -> bool {
        !self.has_urgent(scope) && self.unread(scope, u32::MAX).all(|it| matches!(it, Notification::Task(_)))
    }

    /// The notifications that a planner has not read, up to this number.
    pub fn unread(&self, scope: TaskId, last: u32) -> impl Iterator<Item = &Notification> {
        self.notifications.range((scope, 0)..=(scope, last)).map(|(_, notification)| notification)
    }

    /// A planner has answered a prompt that showed these. Later ones stay unread.
    pub(super) fn read(&mut self, scope: TaskId, last: u32) -> Vec<Notification> {
        let first = std::mem::replace(&mut self.mailboxes.entry(scope).read, last) + 1;
        (first..=last).filter_map(|number| self.notifications.remove(&(scope, number))).collect()
    }

    pub(super) fn tell(&mut self, id: TaskId, text: String) {
        self.mailboxes.entry(id).messages.push(text);
        self.mailboxes[id].told = true;
    }

    pub(super) fn answer(&mut self, id: TaskId) {
        self.mailboxes.entry(id).answered = true;
    }

    /// A session begins, with every answer and message so far in its prompt.
    pub(super) fn show(&mut self, id: TaskId) {
        if self[id].answered || self[id].told {
            (self.mailboxes[id].answered, self.mailboxes[id].told) = (false, false);
        }
    }
}
