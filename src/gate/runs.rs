//! Which files and package scripts a command line runs, as opposed to those that it merely reads. No I/O.

use super::shell::{Simple, base_name, commands, resolve};

/// Tools that are started with `python -m`, which prefers a module of that name in the current directory.
const PYTHON_TOOLS: [&str; 10] =
    ["black", "coverage", "flake8", "mypy", "pip", "pylint", "pytest", "ruff", "tox", "unittest"];

/// A module with one of these in its name is the project's tooling. Any other is the code that is being tested.
const TOOLING: [&str; 8] = ["ci", "scripts", "tools", "check", "checks", "lint", "runtests", "run_tests"];

/// Something that a command runs, if it exists.
#[derive(Debug, PartialEq, Eq, Hash)]
pub(super) enum Run {
    /// The first of these files that exists.
    File(Vec<String>),
    /// An entry under `scripts` in the nearest `package.json`. A name that ends with `*` is a prefix.
    Script { directory: String, name: String },
    /// That entry in the packages of a workspace: those that the filters pick, or all.
    Workspace { directory: String, filters: Vec<String>, name: String },
    /// Files that would be run in place of an installed tool, if they were added.
    Shadow(Vec<String>),
    /// npm, pnpm, Yarn or Bun, in this directory.
    PackageManager(String),
    /// Cargo, in this directory.
    Cargo(String),
}

pub(super) fn runs(directory: &str, line: &str) -> Vec<Run> {
    commands(directory, line).iter().flat_map(runs_of).collect()
}

fn runs_of(command: &Simple) -> Vec<Run> {
    let words: Vec<_> = command.words.iter().map(String::as_str).collect();
    program_runs(&command.directory, words[0], &words[1..])
}

fn program_runs(directory: &str, program: &str, args: &[&str]) -> Vec<Run> {
    let script = |name: &str| Run::Script { directory: directory.to_owned(), name: name.to_owned() };
    // `python3.12` and `python` take the same arguments.
    let tool = base_name(program).trim_end_matches(|c: char| c.is_ascii_digit() || c == '.');
    let mut runs = match tool {
        "sh" | "bash" | "zsh" | "dash" | "ksh" => shell(directory, args),
        "" | "source" => files(directory, &args[..args.len().min(1)]),
        "python" | "pypy" => python(directory, args),
        "cargo" => vec![Run::Cargo(directory.to_owned())],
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
        "turbo" | "lerna" => in_workspace(directory, &[], &operands(args, &[])),
        "nx" => in_workspace(directory, &[], &Vec::from_iter(values(args, &["-t", "--targets", "--target"]))),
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

/// The value of the first option that has one of these names.
fn option<'a>(args: &[&'a str], names: &[&str]) -> Option<&'a str> {
    values(args, names).next()
}

fn values<'a>(args: &[&'a str], names: &[&str]) -> impl Iterator<Item = &'a str> {
    let own = || args.iter().copied().take_while(|arg| *arg != "--");
    own().enumerate().filter_map(move |(at, arg)| {
        let rest = names.iter().find_map(|name| arg.strip_prefix(name))?;
        match rest.strip_prefix('=') {
            None if rest.is_empty() => own().nth(at + 1),
            None => (!arg.starts_with("--")).then_some(rest),
            value => value,
        }
    })
}

fn python(directory: &str, args: &[&str]) -> Vec<Run> {
    let mut runs = interpreter(directory, args, &["-m", "-c"], &["-W", "-X"]);
    let module = option(args, &["-m"]).unwrap_or_default();
    let paths = |ends: &[&str]| {
        ends.iter().filter_map(|end| resolve(directory, &(module.replace('.', "/") + end))).collect()
    };
    if PYTHON_TOOLS.contains(&module) {
        runs.push(Run::Shadow(paths(&[".py", ".pyc", "/__init__.py"])));
    } else if module.split('.').any(|part| TOOLING.contains(&part)) {
        runs.push(Run::File(paths(&["/__main__.py", ".py"])));
    }
    runs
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
    let moves = ["--prefix", "--cwd", "--dir", "-C"];
    // For pnpm, `-w` means the workspace's root and takes no value.
    let picks = if tool == "npm" { ["--workspace", "-w"] } else { ["--filter", "-F"] };
    let Some(directory) = resolve(directory, option(args, &moves).unwrap_or_default()) else {
        return Vec::new();
    };
    let mut filters = Vec::from_iter(values(args, &picks));
    let is_recursive = |arg: &&str| matches!(*arg, "--workspaces" | "--ws" | "-ws" | "--recursive" | "-r");
    let mut is_spread = !filters.is_empty() || args.iter().take_while(|arg| **arg != "--").any(is_recursive);
    let others =
        ["--workspace-concurrency", "--jobs", "-j", "--include", "--exclude", "--from", "--loglevel"];
    let all = operands(args, &[&moves[..], &picks, &others].concat());
    let words = match &all[..] {
        ["workspaces", "foreach", rest @ ..] | ["workspaces" | "recursive", rest @ ..] => rest,
        ["workspace", package, rest @ ..] => {
            filters.push(package);
            rest
        }
        words => words,
    };
    is_spread |= words.len() < all.len();
    let mut runs = vec![Run::PackageManager(directory.clone())];
    let (name, rest) = match words {
        ["run" | "run-script", name, rest @ ..] => (*name, rest),
        // Bun's own test runner, which no entry replaces.
        ["test", ..] if tool == "bun" && !is_spread => return runs,
        ["test" | "t" | "tst" | "it" | "cit", rest @ ..] => ("test", rest),
        ["start", rest @ ..] => ("start", rest),
        [name, rest @ ..] if tool != "npm" && !matches!(*name, "install" | "add" | "exec" | "dlx") => {
            (*name, rest)
        }
        _ => return runs,
    };
    if is_spread {
        runs.extend(in_workspace(&directory, &filters, &[name]));
        // Without a workspace, such a filter can only be a directory.
        let directories = filters.iter().filter_map(|filter| resolve(&directory, filter));
        runs.extend(directories.map(|directory| Run::Script { directory, name: name.to_owned() }));
    } else if tool != "npm" {
        // These run a program where no entry has the name, and Bun runs a file too.
        runs.extend(program_runs(&directory, name, rest));
        runs.extend(files(&directory, if tool == "bun" { std::slice::from_ref(&name) } else { &[] }));
    }
    runs.push(Run::Script { directory, name: name.to_owned() });
    runs
}

fn in_workspace(directory: &str, filters: &[&str], names: &[&str]) -> Vec<Run> {
    let script = |name: &str| Run::Workspace {
        directory: directory.to_owned(),
        filters: filters.iter().map(ToString::to_string).collect(),
        name: name.to_owned(),
    };
    names.iter().flat_map(|names| names.split(',')).map(script).collect()
}
