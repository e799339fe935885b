//! Questions: each goes to the nearest planner, and up from there until someone answers.

use super::{Author, Cancel, Duty, Job, JobId, Letter, Phase, Question, Reply, Setback, State, TaskId, Tone};

/// What an asker hears under `--full-authority` when no planner has answered.
const DECIDE_YOURSELF: &str = "Nobody is there to ask. Take the choice that is easiest to undo, and say in your handoff or `decisions` which it was.";

/// A question's number as people and planners write it.
pub fn question_id(number: u32) -> String {
    format!("Q-{number}")
}

impl State {
    pub fn open_questions(&self) -> impl Iterator<Item = (u32, &Question)> {
        self.index.open_questions.iter().map(|&number| (number, &self.questions[number]))
    }

    pub fn is_asking(&self, id: TaskId) -> bool {
        self.open_questions().any(|(_, question)| question.task == id)
    }

    /// The number of the open question that `id` names.
    pub(super) fn open_question(&self, id: &str) -> Result<u32, String> {
        let number = id.trim().trim_start_matches(['Q', 'q', '-']).parse().ok();
        match number.and_then(|number| Some((number, self.questions.get(&number)?))) {
            Some((number, Question { answer: None, .. })) => Ok(number),
            Some((_, Question { answer: Some(reply), .. })) => {
                Err(format!("{id} is already closed: {}", reply.text))
            }
            None => Err(format!("there is no question `{id}`; `orchestrate status` lists the open ones")),
        }
    }

    /// Takes in those of a session's questions that are new.
    pub(super) fn take_questions(&mut self, job: JobId, questions: Vec<String>) {
        let Job { task, cancelled, .. } = self.jobs[job];
        let asked = self.jobs[job].session().map_or(usize::MAX, |session| session.asked);
        if questions.len() <= asked || cancelled == Some(Cancel::Void) {
            return;
        }
        if let Duty::Session(session) = &mut self.jobs[job].duty {
            session.asked = questions.len();
        }
        for text in questions.into_iter().skip(asked) {
            self.note(Tone::Plain, task, format!("asks {}: {text}", question_id(self.questions.next_key())));
            let number = self.questions.push(Question { task, text, desk: Some(task), answer: None });
            self.index.open_questions.insert(number);
            self.pass_up(number, task);
        }
    }

    /// Moves an open question from this desk to the next one that has a planner, or to the person.
    pub(super) fn pass_up(&mut self, number: u32, from: TaskId) {
        let question = &self.questions[number];
        if question.answer.is_some() || question.desk != Some(from) {
            return;
        }
        let (task, text, id) = (question.task, question.text.clone(), question_id(number));
        let is_led = |&scope: &TaskId| {
            self.scopes[scope].leaderless.is_none() && self.tasks[scope].phase == Phase::Open
        };
        let desk = self.lineage(from).skip(1).find(is_led);
        self.questions[number].desk = desk;
        match desk {
            Some(scope) => self.post(scope, Letter::Question(number), true),
            None if self.settings().full_authority => {
                self.answer(number, Author::Engine, DECIDE_YOURSELF.into())
            }
            None => self.note(
                Tone::Attention,
                task,
                format!("{id} needs your answer (orchestrate answer {id} TEXT): {text}"),
            ),
        }
    }

    pub(super) fn answer(&mut self, number: u32, by: Author, text: String) {
        let task = self.questions[number].task;
        self.note(Tone::Plain, task, format!("{} is answered: {text}", question_id(number)));
        self.questions[number].answer = Some(Reply { by, text });
        self.index.open_questions.remove(&number);
        if self.role(task).plans() {
            self.post(task, Letter::Answer(number), true);
        }
        self.tasks[task].answered = true;
        if by == Author::Person {
            for scope in self.lineage(task).filter(|id| self.scopes.contains_key(id)).collect::<Vec<_>>() {
                self.scopes[scope].barren = 0;
            }
        }
        self.stir(task);
    }

    pub(super) fn withdraw_questions(&mut self, id: TaskId) {
        let own = self.open_questions().filter(|(_, question)| question.task == id).map(|(number, _)| number);
        for number in own.collect::<Vec<_>>() {
            self.questions[number].answer =
                Some(Reply { by: Author::Engine, text: "withdrawn, since its task has moved on".into() });
            self.index.open_questions.remove(&number);
        }
    }

    /// The answer sends the task back, at no cost.
    pub(super) fn await_answers(&mut self, id: TaskId) {
        if !self.is_asking(id) {
            self.send_back(
                id,
                Setback::new("your question has been answered; see the answers below, and act on them"),
            );
        }
    }
}
