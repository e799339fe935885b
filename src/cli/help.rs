//! The first page of `--help`, with the verbs grouped by when they are used.

use clap::Command;

const GROUPS: [(&str, &[&str]); 5] = [
    ("Set up", &["demo", "init", "doctor", "check", "validate", "install-skill", "completions"]),
    ("Start and stop", &["run", "approve", "stop", "resume", "wait"]),
    ("Look in", &["status", "watch", "list", "logs", "handoff", "prompt"]),
    ("Steer", &["tell", "answer", "retry", "drop", "attach", "andon", "grant", "revoke", "ask"]),
    ("Take the result", &["report", "diff", "sync", "merge", "pr", "clean"]),
];

/// Clap has one heading for all verbs, so the list is ours. A verb in no group comes last.
pub fn grouped(command: Command) -> Command {
    let (mut list, style) = (String::new(), *command.get_styles().get_header());
    let place = |name: &str| {
        let mut places =
            GROUPS.iter().enumerate().map(|(at, (_, verbs))| (at, verbs.iter().position(|it| *it == name)));
        places.find(|(_, within)| within.is_some()).unwrap_or((GROUPS.len(), None))
    };
    let mut verbs: Vec<_> = command.get_subcommands().filter(|verb| !verb.is_hide_set()).collect();
    verbs.sort_by_key(|verb| place(verb.get_name()));
    for group in verbs.chunk_by(|a, b| place(a.get_name()).0 == place(b.get_name()).0) {
        let title = GROUPS.get(place(group[0].get_name()).0).map_or("More", |(title, _)| title);
        list += &format!("{style}{title}:{style:#}\n");
        for verb in group {
            let about = verb.get_about().map(ToString::to_string).unwrap_or_default();
            let line = format!("  {:14} {}", verb.get_name(), about.split(". ").next().unwrap_or_default());
            list += &textwrap::fill(&line, textwrap::Options::new(100).subsequent_indent(&" ".repeat(17)));
            list += "\n";
        }
        list += "\n";
    }
    let options = format!("{style}Options:{style:#}\n{{options}}");
    command.help_template(format!(
        "{{about-with-newline}}\n{{usage-heading}} {{usage}}\n\n{list}{options}{{after-help}}"
    ))
}
