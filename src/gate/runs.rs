//! Which files and package scripts a command line runs, as opposed to those that it merely reads. No I/O.

use super::shell::{Simple, base_name, commands, resolve};

/// Something that a command runs, if it exists.
pub(super) enum Run {
    /// The first of these files that exists.
    File(Vec<String>),
    /// An entry under `scripts` in the nearest `package.json`. A name that ends with `*` is a prefix.
    Script { directory: String, name: String },
}

pub(super) fn runs(directory: &str, line: &str) -> Vec<Run> {
    commands(directory, line).iter().flat_map(runs_of).collect()
}

fn runs_of(command: &Simple) -> Vec<Run> {
    let words: Vec<_> = command.words.iter().map(String::as_str).collect();
    let (directory, program, args) = (command.directory.as_str(), words[0], &words[1..]);
    let script = |name: &str| Run::Script { directory: directory.to_owned(), name: name.to_owned() };
    // `python3.12` and `python` take the same arguments.
    let tool = base_name(program).trim_end_matches(|c: char| c.is_ascii_digit() || c == '.');
    let mut runs = match tool {
        "sh" | "bash" | "zsh" | "dash" | "ksh" => shell(directory, args),
        "" | "source" => files(directory, &args[..args.len().min(1)]),
        "python" | "pypy" => interpreter(directory, args, &["-m", "-c"], &["-W", "-X"]),
        "ruby" | "perl" | "php" | "lua" | "Rscript" => {
            interpreter(directory, args, &["-e", "-E", "-c", "-l"], &["-I"])
        }
        "node" if option(args, &["--run"]).is_some() => Vec::from_iter(option(args, &["--run"]).map(script)),
        "node" | "tsx" | "ts-node" | "zx" => {
            let other_modes = ["-e", "--eval", "-p", "--print", "-c", "--check", "--test"];
            interpreter(
                directory,
                args,
                &other_modes,
                &["-r", "--require", "--import", "--loader", "--env-file"],
            )
        }
        "deno" if args.first() == Some(&"run") => interpreter(directory, &args[1..], &[], &[]),
        "make" | "gmake" => recipes(directory, args, &["GNUmakefile", "makefile", "Makefile"]),
        "just" => recipes(directory, args, &["justfile", "Justfile", ".justfile"]),
        "npm" | "pnpm" | "yarn" | "bun" => package_manager(directory, tool, args),
        "run-s" | "run-p" | "npm-run-all" => operands(args, &[]).into_iter().map(script).collect(),
        "concurrently" => {
            let one = |line: &str| {
                line.strip_prefix("npm:").map_or_else(|| runs(directory, line), |name| vec![script(name)])
            };
            operands(args, &[]).into_iter().flat_map(one).collect()
        }
        // A script that is given by its bare name, as `uv run` allows.
        _ if !program.contains('/') && program.ends_with(".py") => files(directory, &[program]),
        _ => Vec::new(),
    };
    if program.contains('/') {
        runs.extend(files(directory, &[program]));
    }
    runs
}

fn files(directory: &str, candidates: &[&str]) -> Vec<Run> {
    vec![Run::File(candidates.iter().filter_map(|path| resolve(directory, path)).collect())]
}

/// The arguments that are neither options nor the values of the `valued` options.
fn operands<'a>(args: &[&'a str], valued: &[&str]) -> Vec<&'a str> {
    let is_operand =
        |at: &usize| !args[*at].starts_with(['-', '+']) && (*at == 0 || !valued.contains(&args[at - 1]));
    (0..args.len()).filter(is_operand).map(|at| args[at]).collect()
}

/// The value of the option that has one of these names.
fn option<'a>(args: &[&'a str], names: &[&str]) -> Option<&'a str> {
    let own = || args.iter().copied().take_while(|arg| *arg != "--");
    own().enumerate().find_map(|(at, arg)| {
        let rest = names.iter().find_map(|name| arg.strip_prefix(name))?;
        match rest.strip_prefix('=') {
            None if rest.is_empty() => own().nth(at + 1),
            None => (!arg.starts_with("--")).then_some(rest),
            value => value,
        }
    })
}

fn shell(directory: &str, args: &[&str]) -> Vec<Run> {
    let flag =
        |arg: &str, letter| arg.starts_with(['-', '+']) && !arg.starts_with("--") && arg.contains(letter);
    let valued: Vec<_> = args.iter().copied().filter(|arg| flag(arg, 'o') || flag(arg, 'O')).collect();
    let Some(operand) = operands(args, &valued).into_iter().find(|arg| *arg != "<") else {
        return Vec::new();
    };
    let has = |letter| args.iter().take_while(|arg| **arg != operand).any(|arg| flag(arg, letter));
    match (has('c'), has('n')) {
        (true, _) => runs(directory, operand),
        // `sh -n` only checks the syntax.
        (false, true) => Vec::new(),
        (false, false) => files(directory, &[operand]),
    }
}

/// The script that an interpreter runs, unless one of `other_modes` makes its operand something else.
fn interpreter(directory: &str, args: &[&str], other_modes: &[&str], valued: &[&str]) -> Vec<Run> {
    let Some(&script) = operands(args, valued).first() else { return Vec::new() };
    let mut options = args.iter().take_while(|arg| **arg != script);
    let is_mode = |arg: &str, mode: &str| arg == mode || mode.len() == 2 && arg.starts_with(mode);
    if options.any(|arg| other_modes.iter().any(|mode| is_mode(arg, mode))) {
        return Vec::new();
    }
    files(directory, &[script])
}

fn recipes(directory: &str, args: &[&str], names: &[&str]) -> Vec<Run> {
    let Some(directory) = resolve(directory, option(args, &["-C", "--directory"]).unwrap_or_default()) else {
        return Vec::new();
    };
    match option(args, &["-f", "--file", "--makefile", "--justfile"]) {
        Some(file) => files(&directory, &[file]),
        None => files(&directory, names),
    }
}

fn package_manager(directory: &str, tool: &str, args: &[&str]) -> Vec<Run> {
    let mut moves = vec!["--prefix", "--cwd", "--dir", "-C", "--workspace", "--filter"];
    // For pnpm, `-w` means the workspace's root and takes no value.
    moves.extend((tool == "npm").then_some("-w"));
    let Some(directory) = resolve(directory, option(args, &moves).unwrap_or_default()) else {
        return Vec::new();
    };
    let name = match operands(args, &moves)[..] {
        ["run" | "run-script", name, ..] => name,
        // Bun's own test runner, which no entry replaces.
        ["test", ..] if tool == "bun" => return Vec::new(),
        ["test" | "t" | "tst", ..] => "test",
        ["start", ..] => "start",
        [name, ..] if tool != "npm" && !matches!(name, "install" | "add" | "exec" | "dlx") => name,
        _ => return Vec::new(),
    };
    let mut runs = if tool == "bun" { files(&directory, &[name]) } else { Vec::new() };
    runs.push(Run::Script { directory, name: name.to_owned() });
    runs
}
