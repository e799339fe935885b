//! The docs, the schema for editors and the examples in `--help` all say what the program does.

use std::fs;
use std::path::{Path, PathBuf};

use clap::{Command, Parser};
use orchestrate::cli::Cli;
use orchestrate::settings::Config;
use pulldown_cmark::{CodeBlockKind, Event, Tag};

use crate::harness::Project;

const COMMANDS_HEAD: &str = "# Commands

This page is `--help` for every verb. `UPDATE_DOCS=1 cargo test docs` writes it.

| Exit | Meaning |
|---|---|
| 0 | Done. For a run: every task that was not dropped has landed, and the checks passed on the result |
| 1 | The run ended with work missing, or a check red |
| 2 | Bad usage or input, or preflight failed. Nothing was started |
| 3 | Stopped, and `resume` goes on: a limit, the deadline, a login, an approval, `stop` or Ctrl-C |
";

fn source(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

fn assert_generated(path: &str, text: &str, switch: &str) {
    if std::env::var_os(switch).is_some() {
        fs::write(source(path), text).unwrap();
    }
    let committed = fs::read_to_string(source(path)).unwrap_or_default();
    assert!(committed == text, "{path} has drifted; run `{switch}=1 cargo test docs`");
}

/// The program and each verb that a person can see, to any depth.
fn verbs() -> Vec<Command> {
    let mut root = orchestrate::cli::command().term_width(100);
    root.build();
    let (mut verbs, mut stack) = (Vec::new(), vec![root]);
    while let Some(verb) = stack.pop() {
        let shown = verb.get_subcommands().filter(|it| !it.is_hide_set() && it.get_name() != "help");
        stack.extend(shown.cloned().collect::<Vec<_>>().into_iter().rev());
        verbs.push(verb);
    }
    verbs
}

fn name(verb: &Command) -> String {
    verb.get_bin_name().unwrap_or(verb.get_name()).to_owned()
}

/// Parses each `orchestrate` command of a shell line, and gives them.
fn parse_commands(line: &str) -> Vec<String> {
    let words = shlex::split(line).unwrap_or_else(|| panic!("`{line}` is badly quoted"));
    let commands = words.split(|word| ["&&", "||", "|", ">", "<"].contains(&word.as_str()));
    let ours = commands.filter(|words| words.first().is_some_and(|word| word == "orchestrate"));
    let parse = |words: &[String]| match Cli::try_parse_from(words) {
        Ok(_) => words.join(" "),
        Err(error) => panic!("`{line}` does not parse: {error}"),
    };
    ours.map(parse).collect()
}

/// The README and the docs.
fn pages() -> impl Iterator<Item = PathBuf> {
    let files = fs::read_dir(source("docs")).unwrap().map(|entry| entry.unwrap().path());
    files.filter(|file| file.extension().is_some_and(|end| end == "md")).chain([source("README.md")])
}

/// The fenced blocks with this label.
fn blocks(label: &str) -> Vec<String> {
    let mut blocks = Vec::new();
    for page in pages().map(|page| fs::read_to_string(page).unwrap()) {
        let events: Vec<_> =
            pulldown_cmark::TextMergeStream::new(pulldown_cmark::Parser::new(&page)).collect();
        for pair in events.windows(2) {
            if let [Event::Start(Tag::CodeBlock(CodeBlockKind::Fenced(info))), Event::Text(text)] = pair
                && info.as_ref() == label
            {
                blocks.push(text.to_string());
            }
        }
    }
    blocks
}

#[test]
fn the_command_reference_is_current() {
    let section = |mut verb: Command| {
        let help = verb.render_help().to_string();
        let help = help.lines().map(|line| format!("{}\n", line.trim_end())).collect::<String>();
        format!("\n## {}\n\n```text\n{help}```\n", name(&verb))
    };
    let sections = verbs().into_iter().map(section).collect::<String>();
    assert_generated("docs/commands.md", &format!("{COMMANDS_HEAD}{sections}"), "UPDATE_DOCS");
}

#[test]
fn each_verbs_help_has_an_example_of_it_that_parses() {
    for verb in verbs() {
        let examples = verb.get_after_help().map(ToString::to_string).unwrap_or_default();
        let lines = examples.lines().filter(|line| line.starts_with("  "));
        let commands: Vec<_> = lines.flat_map(parse_commands).collect();
        assert!(commands.iter().any(|it| it.starts_with(&name(&verb))), "no example of {}", name(&verb));
    }
}

#[test]
fn every_command_in_the_skill_parses() {
    let skill = fs::read_to_string(source("skills/orchestrate/SKILL.md")).unwrap();
    let pieces = skill.split(['`', '\n']).map(str::trim).filter(|piece| piece.starts_with("orchestrate "));
    assert!(pieces.flat_map(parse_commands).count() > 10);
}

#[test]
fn the_config_schema_is_current() {
    assert_generated("schemas/config.schema.json", &format!("{:#}\n", Config::schema()), "UPDATE_SCHEMAS");
}

#[test]
fn the_config_page_names_every_setting() {
    let (page, schema) = (fs::read_to_string(source("docs/config.md")).unwrap(), Config::schema());
    let tables = schema["$defs"].as_object().unwrap().values().chain([&schema]);
    for key in tables.filter_map(|table| table["properties"].as_object()).flat_map(|table| table.keys()) {
        assert!(page.contains(&format!("`{key}`")), "docs/config.md does not have `{key}`");
    }
}

#[test]
fn every_example_config_and_plan_is_valid() {
    let (project, schema) = (Project::new(), jsonschema::validator_for(&Config::schema()).unwrap());
    let configs = blocks("toml config");
    assert!(!configs.is_empty());
    for config in configs {
        // A repository's file may set less than the user's, so an example that says it is one is held to that.
        let file = if config.starts_with("# orchestrate.toml") { "orchestrate.toml" } else { "config.toml" };
        project.write(file, &config);
        let output = project.orchestrate(&["validate", file]);
        assert_eq!(output.code, Some(0), "{}\n{config}", output.stderr);
        assert!(schema.is_valid(&toml::from_str(&config).unwrap()), "an editor would refuse:\n{config}");
    }
    for plan in blocks("json plan") {
        project.write("plan.json", &plan);
        let output = project.orchestrate(&["validate", "plan.json"]);
        assert_eq!(output.code, Some(0), "{}\n{plan}", output.stderr);
    }
}

#[test]
fn completions_offer_the_verbs_that_are_for_people() {
    let project = Project::new();
    for shell in ["bash", "zsh", "fish"] {
        let script = project.orchestrate(&["completions", shell]).exits(0).says("install-skill").stdout;
        assert!(script.contains("goal-file") && !script.contains("Keep one job"), "{shell}");
    }
}

#[test]
fn every_link_leads_to_a_file_and_a_heading() {
    let anchor = |line: &str| {
        let title = line.strip_prefix('#')?.trim_start_matches('#').trim().to_lowercase().replace(' ', "-");
        Some(title.replace(|c: char| !c.is_alphanumeric() && !"-_".contains(c), ""))
    };
    let mut broken = Vec::new();
    for page in pages() {
        for event in pulldown_cmark::Parser::new(&fs::read_to_string(&page).unwrap()) {
            let Event::Start(Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. }) = event else {
                continue;
            };
            let (file, heading) = dest_url.split_once('#').unwrap_or((&dest_url, ""));
            let file = if file.is_empty() { page.clone() } else { page.with_file_name(file) };
            let has_heading =
                || fs::read_to_string(&file).unwrap().lines().filter_map(anchor).any(|it| it == heading);
            let resolves = file.exists() && (heading.is_empty() || has_heading());
            if !resolves && !dest_url.contains("://") {
                broken.push(format!("{}: {dest_url}", page.display()));
            }
        }
    }
    assert!(broken.is_empty(), "{broken:#?}");
}

#[test]
fn help_has_every_verb_in_a_group() {
    let help = Project::new().orchestrate(&["--help"]).exits(0).says("Take the result:\n  report ").stdout;
    assert!(!help.contains("More:") && !help.contains("keep "), "{help}");
}
