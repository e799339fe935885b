//! What sessions have asked, and who is to answer.

use std::collections::BTreeSet;
use std::ops::Deref;

use super::model::{Author, Changes, Question, QuestionId, Reply, TaskId};
use super::table::Table;

#[derive(Debug)]
pub struct Questions {
    all: Table<QuestionId, Question>,
    open: BTreeSet<QuestionId>,
}

impl Deref for Questions {
    type Target = Table<QuestionId, Question>;

    fn deref(&self) -> &Self::Target {
        &self.all
    }
}

impl Questions {
    pub(super) fn load(changes: &mut Changes) -> Self {
        let all = Table::load(&mut changes.questions);
        Self { open: all.iter().filter(|(_, it)| it.answer.is_none()).map(|(&id, _)| id).collect(), all }
    }

    pub(super) fn save(&mut self, changes: &mut Changes) {
        changes.questions = self.all.take_changes();
    }

    pub fn open(&self) -> impl Iterator<Item = (QuestionId, &Question)> {
        self.open.iter().map(|&id| (id, &self.all[id]))
    }

    pub fn open_of(&self, task: TaskId) -> impl Iterator<Item = QuestionId> {
        self.open().filter(move |(_, question)| question.task == task).map(|(id, _)| id)
    }

    pub fn is_asking(&self, task: TaskId) -> bool {
        self.open_of(task).next().is_some()
    }

    /// The open question that a person or a planner means.
    pub(super) fn find(&self, name: &str) -> Result<QuestionId, String> {
        let id = name.trim().trim_start_matches(['Q', 'q', '-']).parse().ok().map(QuestionId);
        match id.and_then(|id| Some((id, &self.all.get(&id)?.answer))) {
            Some((id, None)) => Ok(id),
            Some((_, Some(reply))) => Err(format!("{name} is already closed: {}", reply.text)),
            None => Err(format!("there is no question `{name}`; `orchestrate status` lists the open ones")),
        }
    }

    pub(super) fn ask(&mut self, task: TaskId, text: String) -> QuestionId {
        let id = self.all.push(Question { task, text, assignee: Some(task), answer: None });
        self.open.insert(id);
        id
    }

    pub(super) fn assign(&mut self, id: QuestionId, assignee: Option<TaskId>) {
        self.all[id].assignee = assignee;
    }

    pub(super) fn answer(&mut self, id: QuestionId, by: Author, text: String) {
        self.all[id].answer = Some(Reply { by, text });
        self.open.remove(&id);
    }

    pub(super) fn withdraw(&mut self, task: TaskId) {
        for id in self.open_of(task).collect::<Vec<_>>() {
            self.answer(id, Author::Engine, "withdrawn, since its task has moved on".into());
        }
    }
}
