//! What a plan holds. The doc comments here become `schemas/plan.schema.json`.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::agent::Kind;

/// A plan, or a revision of one. A plan file needs `goal`, `rootSlug` and `tasks`; a revision needs nothing.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
pub struct Plan {
    /// What the run is for, in the person's own words.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub goal: Option<String>,
    /// The run's name, in kebab-case.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub root_slug: Option<String>,
    /// Where the run starts, unless `--base` says otherwise.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub base_branch: Option<String>,
    /// The approach, in a few sentences.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub summary: Option<String>,
    /// What every worker and verifier of the plan reads: shared commands, rules and decisions.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub brief: Option<String>,
    /// Whether its tasks are all there is, so that the scope closes without its planner once they have landed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub complete: Option<bool>,
    /// What must be true when the goal is met.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub acceptance_criteria: Vec<String>,
    /// What is not known yet.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub unknowns: Vec<String>,
    /// Shell commands that must pass on the result. They can be added to, never changed or removed.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub checks: Vec<String>,
    /// Checks, by their command, that fail on the base because the goal is to mend them.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub expect_red: Vec<String>,
    /// Paths that are in every task's lane, and over which lanes may overlap.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub shared_paths: Vec<String>,
    /// Tasks to add or, by name, to replace.
    pub tasks: Vec<TaskSpec>,
    /// Tasks to give up. A running one is ended.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub drop: Vec<String>,
    /// Subplanners that closed short of success, whose finished work should land all the same.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub accept: Vec<String>,
    /// Answers to open questions. One that is left unanswered goes up a level.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub answers: Vec<Answer>,
    /// Choices that the planner made with nobody to ask.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub decisions: Vec<Decision>,
}

/// One entry in a plan.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct TaskSpec {
    /// Unique among its siblings, in kebab-case.
    pub name: String,
    #[serde(rename = "type")]
    pub kind: TaskType,
    /// The outcome, in a sentence.
    pub scoped_goal: String,
    /// What this task alone needs to know, beside the goal and the plan's `brief`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub brief: Option<String>,
    /// Criteria that a stranger can check by running something.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub acceptance: Vec<String>,
    /// How to verify the work, in prose.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub verify: Option<String>,
    /// Siblings that must land first. Their handoffs are relayed.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub depends_on: Vec<String>,
    /// For a verifier, the sibling that it judges: before that lands, or on the tip if it has landed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub verifies: Option<String>,
    /// The lane: globs in which `*` stops at `/`, and a directory's name covers all in it.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub paths_allowed: Vec<String>,
    /// Paths that the task may not change, even inside its lane.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub paths_forbidden: Vec<String>,
    /// Shell commands that must pass on this task's commit.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub checks: Vec<String>,
    /// Numbers that the worker claims and the engine measures again.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub measurements: Vec<Measurement>,
    /// Names of shared things outside git, such as a database. Each has one holder at a time.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub resources: Vec<String>,
    /// The numbers of the run's tickets that it serves. A ticket is closed once all that serve it have landed.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub tickets: Vec<u64>,
    /// A scout: only its report lands.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub read_only: bool,
    /// The task waits until a person approves it.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub needs_approval: bool,
    /// Authority passed on from the planner, which must hold it.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub grants: Vec<String>,
    /// The most that the task and all below it may spend, in USD.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub budget: Option<f64>,
    /// A ref whose commits are merged into the task's starting point.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub starting_ref: Option<String>,
    /// The agent, in place of the role's.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub agent: Option<Kind>,
    /// The model, in place of the role's.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub model: Option<String>,
    /// Extra arguments for the agent's CLI. A planner may use only those that the settings offer.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub args: Vec<String>,
    /// How often the task may be refused before it fails. The default is 3.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub max_attempts: Option<u32>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum TaskType {
    #[default]
    Worker,
    Verifier,
    Subplanner,
}

/// A number that a command prints.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Measurement {
    pub name: String,
    pub command: String,
    /// How the number is read from the command's standard output.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub parser: Option<Parser>,
    /// How far the claim may be from the measured value, as a fraction of the claim. The default is 0.1.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub tolerance_fraction: Option<f64>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "kind", rename_all = "kebab-case", deny_unknown_fields)]
pub enum Parser {
    /// The number of lines.
    WcL,
    /// The first capture group, or the whole match.
    Regex {
        pattern: String,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        flags: Option<String>,
    },
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Answer {
    /// The question's id, such as `Q-1`.
    pub id: String,
    pub text: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Decision {
    /// What was decided.
    pub decision: String,
    #[serde(default)]
    pub reason: String,
    /// How to undo it.
    #[serde(default)]
    pub undo: String,
}
