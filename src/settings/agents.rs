//! Which agent and model play each role.

use schemars::JsonSchema;
use serde::Deserialize;

use crate::agent::{Agent, Kind};
use crate::job::Role;
use crate::plan::TaskSpec;

/// An agent, a model and extra arguments, each of which may be left to a wider setting.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Choice {
    /// The agent.
    pub agent: Option<Kind>,
    /// The model, by the name that the agent knows it by.
    pub model: Option<String>,
    /// Extra arguments for the agent's CLI.
    pub args: Vec<String>,
}

impl Choice {
    /// This choice, with its gaps filled from `wider`. A model or an argument never carries over to another agent.
    pub fn over(self, wider: Choice) -> Choice {
        if self.agent.is_some() && wider.agent.is_some() && self.agent != wider.agent {
            return self;
        }
        Choice {
            agent: self.agent.or(wider.agent),
            model: self.model.or(wider.model),
            args: if self.args.is_empty() { wider.args } else { self.args },
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Agents {
    pub planner: Agent,
    pub worker: Agent,
    pub verifier: Agent,
    /// Takes over new work while another agent is parked.
    pub fallback: Option<Agent>,
    /// The workers' model for a task's last attempt.
    pub last_attempt_model: Option<String>,
    /// What a planner may choose for a task, beside the above.
    pub offer: Vec<Agent>,
}

impl Agents {
    pub fn of(&self, role: Role) -> &Agent {
        match role {
            Role::Planner | Role::Subplanner => &self.planner,
            Role::Worker => &self.worker,
            Role::Verifier => &self.verifier,
        }
    }

    /// Every agent that the settings name, once each.
    pub fn all(&self) -> Vec<&Agent> {
        let roles = [&self.planner, &self.worker, &self.verifier];
        let mut all = Vec::new();
        for agent in roles.into_iter().chain(&self.fallback).chain(&self.offer) {
            if !all.contains(&agent) {
                all.push(agent);
            }
        }
        all
    }

    /// The role's agent, with the task's own choices laid over it.
    pub fn for_task(&self, role: Role, spec: &TaskSpec, last_attempt: bool) -> Agent {
        let mut agent = self.of(role).clone();
        if let Some(kind) = spec.agent.filter(|&kind| kind != agent.kind) {
            let known = self.all().into_iter().find(|agent| agent.kind == kind);
            agent = known.cloned().unwrap_or(Agent { kind, model: None, args: Vec::new(), command: None });
        } else if last_attempt && role == Role::Worker {
            agent.model = self.last_attempt_model.clone().or(agent.model);
        }
        agent.model = spec.model.clone().or(agent.model);
        if !spec.args.is_empty() {
            agent.args = spec.args.clone();
        }
        agent
    }
}
