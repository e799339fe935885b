//! The records that a step changed, whole. Replaying them takes no logic, so a later version with other rules still
//! opens a run as it was left.

use super::check::{Branch, Check, CheckResult};
use super::failure::{Delay, Unavailable};
use super::ids::{JobId, QuestionId, TaskId};
use super::job::{Conversation, Job};
use super::plan::{DefectReport, Mailbox, Notification, PlannerDecision, Proposal, Question, ScopePlan};
use super::run::{Note, Response, RunConfig, RunState};
use super::task::{Held, Node, Spending, Task};
use crate::git::Oid;
use crate::job::Slot;
use crate::plan::TaskSpec;
use crate::run::table::Rows;

macro_rules! changes {
    ($($table:ident: $key:ty => $record:ty,)*) => {
        #[derive(Clone, Debug, Default, PartialEq)]
        pub struct Changes {
            $(pub $table: Rows<$key, $record>,)*
        }

        impl Changes {
            /// Lays later changes over these. All of a journal's together are the whole run.
            pub fn merge(&mut self, later: Changes) {
                $(self.$table.0.extend(later.$table.0);)*
            }

            pub fn is_empty(&self) -> bool {
                $(self.$table.0.is_empty())&&*
            }
        }
    };
}

changes! {
    config: () => RunConfig,
    run: () => RunState,
    nodes: TaskId => Node,
    specs: TaskId => TaskSpec,
    tasks: TaskId => Task,
    plans: TaskId => ScopePlan,
    proposals: u32 => Proposal,
    decisions: u32 => PlannerDecision,
    branches: TaskId => Branch,
    checks: u32 => Check,
    results: (Oid, String) => CheckResult,
    jobs: JobId => Job,
    conversations: String => Conversation,
    unsaved: Slot => bool,
    spending: TaskId => Spending,
    held: TaskId => Held,
    delays: Unavailable => Delay,
    mailboxes: TaskId => Mailbox,
    notifications: (TaskId, u32) => Notification,
    questions: QuestionId => Question,
    defects: u32 => DefectReport,
    attention: u32 => Note,
    responses: String => Response,
}
