//! The plain commands of a repository's GitHub workflows and GitLab pipeline: those that mean the same outside CI.

use std::collections::BTreeSet;

use serde_json::Value;

use super::project::{Sources, join, split};
use crate::text;

const GITLAB: &str = ".gitlab-ci.yml";
/// A workflow or a job with one of these in its name is no everyday check.
const OTHER_WORK: &str = "bench beta codeql deploy docs fuzz macos minimal miri msrv nightly publish release \
    sanitize wasm windows";
/// The commands of a script with one of these depend on each other.
const SHELL_SYNTAX: &str = ". case export for if pushd source until while";

pub struct CiCommand {
    /// Where it runs, from the top of the repository.
    pub dir: String,
    /// With its job's and its step's variables before it.
    pub line: String,
    /// From the program on.
    pub words: Vec<String>,
    /// The file and the job.
    pub origin: String,
}

pub fn is_workflow(path: &str) -> bool {
    path == GITLAB
        || (split(path).0 == ".github/workflows" && (path.ends_with(".yml") || path.ends_with(".yaml")))
}

/// The everyday jobs, each with its origin and its workflow. Those of a file named for tests come first.
fn jobs(sources: &Sources) -> Vec<(String, Value, Value)> {
    let is_other = |name: &str| OTHER_WORK.split_whitespace().any(|word| name.to_lowercase().contains(word));
    let mut files: Vec<_> =
        sources.0.iter().filter(|(path, _)| is_workflow(path) && !is_other(path)).collect();
    files.sort_by_key(|(path, _)| !["ci", "test", "main"].iter().any(|it| split(path).1.starts_with(it)));
    let mut found = Vec::new();
    for (path, text) in files {
        let workflow: Value = serde_saphyr::from_str(text).unwrap_or_default();
        // YAML 1.1 reads the key `on` as a boolean.
        let events = format!("{}{}", workflow["on"], workflow["true"]);
        let is_everyday =
            ["push", "pull_request", "merge_group", "workflow_call"].iter().any(|it| events.contains(it));
        let jobs = if path == GITLAB {
            workflow.as_object()
        } else {
            workflow["jobs"].as_object().filter(|_| is_everyday)
        };
        for (name, job) in jobs.into_iter().flatten() {
            let may_fail = job["continue-on-error"] == true || job["allow_failure"] == true;
            let steps = job["steps"].as_array().into_iter().flatten();
            let toolchains: String =
                steps.map(|step| format!("{}{}", step["uses"], step["with"]["toolchain"])).collect();
            let when = job["if"].as_str().unwrap_or_default().replace(' ', "");
            let is_occasional = ["=='schedule'", "=='workflow_dispatch'", "=='release'", "refs/tags"]
                .iter()
                .any(|it| when.contains(it));
            let is_unusual = ["nightly", "toolchain@clippy"].iter().any(|it| toolchains.contains(it))
                || is_occasional && !["pull_request", "push", "!"].iter().any(|it| when.contains(it));
            if !(may_fail
                || is_unusual
                || name.starts_with('.')
                || is_other(name)
                || is_other(&job["runs-on"].to_string()))
            {
                found.push((format!("{path}, job {name}"), job.clone(), workflow.clone()));
            }
        }
    }
    found
}

pub fn commands(sources: &Sources) -> Vec<CiCommand> {
    let mut found = Vec::new();
    for (origin, job, workflow) in jobs(sources) {
        let lines = job["script"].as_array().into_iter().flatten().chain([&job["script"]]);
        let script = lines.filter_map(Value::as_str).collect::<Vec<_>>().join("\n");
        found.extend(read(&script, "", "", &origin));
        for step in job["steps"].as_array().into_iter().flatten() {
            let Some(script) = step["run"].as_str() else { continue };
            let places = [step, &job["defaults"]["run"], &workflow["defaults"]["run"]];
            let dir = places.iter().find_map(|it| it["working-directory"].as_str()).unwrap_or_default();
            if step["if"].is_null() && step["continue-on-error"] != true {
                found.extend(read(script, dir, &assignments([&job["env"], &step["env"]]), &origin));
            }
        }
    }
    found
}

/// The images that jobs have as services, such as `postgres:16`.
pub fn services(sources: &Sources) -> BTreeSet<String> {
    let mut found = BTreeSet::new();
    for (_, job, _) in jobs(sources) {
        let (named, listed) = (job["services"].as_object(), job["services"].as_array());
        for service in named.into_iter().flat_map(|it| it.values()).chain(listed.into_iter().flatten()) {
            let image = [service, &service["image"], &service["name"]].into_iter().find_map(Value::as_str);
            found.extend(image.map(String::from));
        }
    }
    found
}

/// The job's and then the step's variables that have a plain value, as they go before a command. An address is that of CI's own service.
fn assignments(variables: [&Value; 2]) -> String {
    let assignment = |(name, value): (&String, &Value)| {
        let value = value.as_str().map_or_else(|| value.to_string(), String::from);
        let is_plain = name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_') && !value.contains('$');
        let is_address = value.contains("://") || name.ends_with("HOST") || name.ends_with("PORT");
        (is_plain && !is_address).then(|| format!("{name}={} ", text::shell_word(&value)))
    };
    variables.into_iter().filter_map(Value::as_object).flatten().filter_map(assignment).collect()
}

fn read(script: &str, dir: &str, variables: &str, origin: &str) -> Vec<CiCommand> {
    let (script, mut dir, mut found) = (joined(script), enter("", dir), Vec::new());
    for line in script.lines().flat_map(|line| line.split(" && ")).map(str::trim) {
        let line = line.split(" #").next().unwrap_or(line).trim_end();
        let Some(words) = shlex::split(line) else { return Vec::new() };
        let words: Vec<_> = words.into_iter().skip_while(|word| word.contains('=')).collect();
        match &words[..] {
            [first, ..] if SHELL_SYNTAX.split(' ').any(|word| word == first) => return Vec::new(),
            [cd, to] if cd == "cd" => dir = enter(&dir, to),
            _ if words.is_empty() || line.contains(['$', '`', '|', ';', '&', '<', '>']) => {}
            [npm, option, to, rest @ ..] if npm == "npm" && option == "--prefix" => {
                let words = [std::slice::from_ref(npm), rest].concat();
                let line = format!("{variables}{}", line.replacen(&format!(" --prefix {to}"), "", 1));
                found.push(CiCommand { dir: enter(&dir, to), line, words, origin: origin.to_owned() });
            }
            _ => {
                let line = format!("{variables}{line}");
                found.push(CiCommand { dir: dir.clone(), line, words, origin: origin.to_owned() });
            }
        }
    }
    found
}

/// The script with each continued line as one.
fn joined(script: &str) -> String {
    script.split("\\\n").map(str::trim).collect::<Vec<_>>().join(" ")
}

/// The directory that `cd` leads to.
fn enter(from: &str, to: &str) -> String {
    to.split('/').fold(from.to_owned(), |dir, name| match name {
        "" | "." => dir,
        ".." if !dir.is_empty() => split(&dir).0.to_owned(),
        name => join(&dir, name),
    })
}
