//! Faults that a value has by itself, whatever else is in the scope.

use std::collections::{HashMap, HashSet};

use regex::{Regex, RegexBuilder};

use super::fault::{Fault, field_place, quoted};
use super::glob::glob_fault;
use super::name::name_fault;
use super::types::{Measurement, Parser, Plan, TaskSpec};
use crate::text::one_line;

/// The regex of a measurement's parser. The flags are JavaScript's, as in plans for Cursor's plugin.
pub fn measuring_regex(pattern: &str, flags: Option<&str>) -> Result<Regex, String> {
    let flags = flags.unwrap_or_default();
    if !flags.chars().all(|flag| "imsgudy".contains(flag)) {
        return Err(format!("{} has an unknown flag; use i, m or s", quoted(flags)));
    }
    RegexBuilder::new(pattern)
        .case_insensitive(flags.contains('i'))
        .multi_line(flags.contains('m'))
        .dot_matches_new_line(flags.contains('s'))
        .crlf(true)
        .build()
        .map_err(|error| {
            let reason = one_line(error.to_string().rsplit("error: ").next().unwrap_or_default(), 200);
            format!("{} is not a regex: {reason}", quoted(pattern))
        })
}

/// Collects the faults of values.
#[derive(Default)]
pub(super) struct Values<'a> {
    /// Compiling a regex costs more than all the rest of a task, and large plans repeat theirs.
    regex_faults: HashMap<(&'a str, Option<&'a str>), Option<String>>,
}

/// Faults by the path of their field.
type Found = Vec<(String, String)>;

impl<'a> Values<'a> {
    pub(super) fn of_plan(plan: &Plan) -> impl Iterator<Item = Fault> {
        let mut found = Found::new();
        one(&mut found, "baseBranch", plan.base_branch.as_deref().and_then(word_fault));
        each(&mut found, "checks", &plan.checks, command_fault);
        each(&mut found, "expectRed", &plan.expect_red, command_fault);
        each(&mut found, "sharedPaths", &plan.shared_paths, glob_fault);
        for (index, answer) in plan.answers.iter().enumerate() {
            one(&mut found, &format!("answers[{index}].text"), blank(&answer.text, "give the answer"));
        }
        found.into_iter().map(|(path, message)| Fault::new(path, message))
    }

    pub(super) fn of_task(&mut self, index: usize, task: &'a TaskSpec) -> impl Iterator<Item = Fault> {
        let mut found = Found::new();
        one(&mut found, "name", name_fault(&task.name));
        one(&mut found, "scopedGoal", blank(&task.scoped_goal, "say what the task must achieve"));
        each(&mut found, "pathsAllowed", &task.paths_allowed, glob_fault);
        each(&mut found, "pathsForbidden", &task.paths_forbidden, glob_fault);
        each(&mut found, "checks", &task.checks, command_fault);
        each(&mut found, "resources", &task.resources, |name| blank(name, "name the shared thing"));
        each(&mut found, "args", &task.args, nul_fault);
        one(&mut found, "startingRef", task.starting_ref.as_deref().and_then(word_fault));
        one(&mut found, "model", task.model.as_deref().and_then(flag_fault));
        if task.budget.is_some_and(|budget| budget <= 0.0) {
            one(&mut found, "budget", Some("write more than 0 USD, or leave it out".into()));
        }
        if task.max_attempts == Some(0) {
            one(&mut found, "maxAttempts", Some("write at least 1, or leave it out".into()));
        }
        let mut names = HashSet::new();
        for (index, measurement) in task.measurements.iter().enumerate() {
            let repeated = !names.insert(measurement.name.trim().to_lowercase());
            for (field, message) in self.of_measurement(measurement, repeated) {
                found.push((format!("measurements[{index}].{field}"), message));
            }
        }
        found
            .into_iter()
            .map(move |(field, message)| Fault::new(field_place(index, &field, &task.name), message))
    }

    fn of_measurement(&mut self, measurement: &'a Measurement, repeated: bool) -> Found {
        let mut found = Found::new();
        let unclaimable = repeated || measurement.name.trim().is_empty() || measurement.name.contains('\n');
        one(&mut found, "name", unclaimable.then(|| "give each measurement its own one-line name".into()));
        one(&mut found, "command", command_fault(&measurement.command));
        if measurement.tolerance_fraction.is_some_and(|fraction| !(0.0..=1.0).contains(&fraction)) {
            one(
                &mut found,
                "toleranceFraction",
                Some("write a fraction from 0 to 1, such as 0.1 for 10%".into()),
            );
        }
        if let Some(Parser::Regex { pattern, flags }) = &measurement.parser {
            let fault = self.regex_faults.entry((pattern, flags.as_deref()));
            one(
                &mut found,
                "parser",
                fault.or_insert_with(|| measuring_regex(pattern, flags.as_deref()).err()).clone(),
            );
        }
        found
    }
}

fn one(found: &mut Found, field: &str, fault: Option<String>) {
    found.extend(fault.map(|message| (field.to_owned(), message)));
}

fn each(found: &mut Found, field: &str, items: &[String], fault: impl Fn(&str) -> Option<String>) {
    for (index, item) in items.iter().enumerate() {
        found.extend(fault(item).map(|message| (format!("{field}[{index}]"), message)));
    }
}

fn blank(text: &str, advice: &str) -> Option<String> {
    text.trim().is_empty().then(|| format!("this is empty; {advice}"))
}

fn nul_fault(text: &str) -> Option<String> {
    text.contains('\0').then(|| "a command line cannot hold a NUL character".to_owned())
}

fn command_fault(command: &str) -> Option<String> {
    blank(command, "write a shell command, or remove it").or_else(|| nul_fault(command))
}

fn flag_fault(text: &str) -> Option<String> {
    let is_flag = text.trim_start().starts_with('-');
    is_flag
        .then(|| format!("{} would be read as a flag; remove the `-`", quoted(text)))
        .or_else(|| nul_fault(text))
}

fn word_fault(name: &str) -> Option<String> {
    let is_word = !name.contains(|c: char| c.is_whitespace() || c.is_control());
    flag_fault(name)
        .or_else(|| (!is_word).then(|| format!("{} is not a branch, tag or commit", quoted(name))))
}
