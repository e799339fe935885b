//! Which variables reach a job, with or without the sandbox.

use std::collections::BTreeMap;
use std::process::Command;

use orchestrate::agent::Kind;
use orchestrate::job::Grant;
use serde_json::json;

use crate::rig::{Rig, read};

fn grant(name: &str) -> Grant {
    Grant { env: vec![name.into()], ..Grant::default() }
}

#[test]
fn zsh_keeps_its_here_documents_in_the_jobs_own_directory() {
    Rig::new().checks(&[r#"test "$TMPPREFIX" = "$TMPDIR/zsh""#]).assert_green();
}

#[test]
fn a_job_gets_only_its_own_and_its_given_credentials() {
    let mut rig = Rig::new();
    let names = "ANTHROPIC_API_KEY OPENAI_API_KEY GH_TOKEN SSH_AUTH_SOCK NPM_TOKEN DEPLOY_KEY STAGING GIT_DIR \
        HTTPS_PROXY EDITOR CLAUDECODE CLAUDE_CODE_SESSION_ID CLAUDE_CODE_MESSAGING_SOCKET";
    let list = r"env | sed -n 's/=canary$//p' | sort | xargs";
    rig.program("claude", list);
    rig.confinement.pass_env = vec!["NPM_TOKEN".into()];
    rig.confinement.granted = vec![grant("DEPLOY_KEY")];
    rig.confinement.withheld = vec![grant("STAGING"), grant("DEPLOY_KEY")];
    let mut claude = rig.session_with("", |session| session.agent.kind = Kind::Claude);
    let (mut command, mut check) = (rig.session(list), rig.checks(&[list]));
    for job in [&mut claude, &mut command, &mut check] {
        job.env.extend(names.split_whitespace().map(|name| (name.to_owned(), "canary".to_owned())));
    }
    let common = "DEPLOY_KEY EDITOR HTTPS_PROXY NPM_TOKEN";
    assert_eq!(claude.printed(), format!("ANTHROPIC_API_KEY {common}\n"));
    assert_eq!(command.printed(), format!("ANTHROPIC_API_KEY {common} OPENAI_API_KEY\n"));
    check.assert_green();
    assert_eq!(read(&check.dir.check_stdout(0)), format!("{common}\n"));
}

#[test]
fn a_shared_target_directory_becomes_the_worktrees_own_and_enters_no_commit() {
    let script =
        r#"mkdir "$CARGO_TARGET_DIR" && touch target/CACHEDIR.TAG target/app && touch b.txt && git add -A"#;
    let mut inherited = Rig::new();
    inherited.set("CARGO_TARGET_DIR", inherited.root.join("shared").display());
    let configured = Rig::new();
    configured.write("home/.cargo/config.toml", "build.target-dir = 'shared'");
    for rig in [inherited, configured] {
        assert_eq!(rig.changed(&rig.session(script).outcome()), "b.txt");
    }
    assert_eq!(Rig::new().session("echo ${CARGO_TARGET_DIR-unset}").printed(), "unset\n");
}

#[test]
fn claude_code_gets_its_clouds_credentials_and_the_users_region_and_privacy() {
    let names = "AWS_SECRET_ACCESS_KEY GOOGLE_APPLICATION_CREDENTIALS";
    for (cloud, credential) in [("MANTLE", 0), ("ANTHROPIC_AWS", 0), ("ANTHROPIC_GOOGLE_CLOUD", 1)] {
        let mut rig = Rig::new();
        rig.program(
            "claude",
            r"env | sed -n 's/=canary$//p' | grep -v ^[DV] ; env | grep -c '^[DV].*=canary$'",
        );
        names.split(' ').for_each(|name| rig.set(name, "canary"));
        rig.set(&format!("CLAUDE_CODE_USE_{cloud}"), 1);
        let env = ["DISABLE_TELEMETRY", "DISABLE_ERROR_REPORTING", "VERTEX_REGION_CLAUDE_5_OPUS", "OTHER"];
        let env: BTreeMap<_, _> = env.map(|name| (name, "canary")).into();
        rig.write("home/.claude/settings.json", &json!({ "env": env }).to_string());
        let printed = rig.session_with("", |session| session.agent.kind = Kind::Claude).printed();
        assert_eq!(printed, format!("{}\n3\n", names.split(' ').nth(credential).unwrap()));
    }
}

#[test]
fn the_configs_variables_reach_every_command_and_expand_only_the_jobs_own() {
    let mut rig = Rig::new();
    ["DB_PASSWORD", "NPM_TOKEN", "ORCHESTRATE_MINE"].iter().for_each(|name| rig.set(name, "mine"));
    rig.confinement.pass_env = vec!["NPM_TOKEN".into()];
    let db = "${ORCHESTRATE_SLUG}_$ORCHESTRATE_ROLE/$HOME$ORCHESTRATE_MINE ${DB_PASSWORD}$";
    let env = [("DB", db), ("DB_PASSWORD", ""), ("NPM_TOKEN", "stand-in")];
    rig.workspace.env = env.map(|(name, value)| (name.into(), value.into())).into();
    let show = r#"echo "$DB [${DB_PASSWORD?}] $NPM_TOKEN""#;
    rig.workspace.setup = Some(show.into());
    let shown = |role| format!("demo_{role}/$HOME$ORCHESTRATE_MINE ${{DB_PASSWORD}}$ [] mine\n");
    assert_eq!(rig.session(show).printed(), shown("worker"));
    let checks = rig.checks(&[show]);
    checks.assert_green();
    assert_eq!(
        [checks.dir.setup_output(), checks.dir.check_output(0)].map(|log| read(&log)),
        ["check"; 2].map(shown)
    );
}

#[test]
fn a_search_path_into_the_checkout_leads_to_the_worktree() {
    let mut rig = Rig::new();
    rig.commit(&[(".gitignore", "build\n.tools\n"), ("bin/app", "echo theirs")]);
    for program in ["bin/app", "build/stale", ".tools/compiler"] {
        rig.write(&format!("repo/{program}"), "echo theirs");
        rig.run("chmod", &["+x", program]);
    }
    rig.commit(&[]);
    let repo = rig.repo.display().to_string();
    rig.set("PATH", format!("{repo}/bin:{repo}/build:{repo}/.tools:{}", std::env::var("PATH").unwrap()));
    rig.set("NODE_PATH", format!("/elsewhere:{repo}/lib"));
    let script = r#"echo 'echo ours' > bin/app; app; compiler; stale; test "$NODE_PATH" = "/elsewhere:$PWD/lib" && echo moved"#;
    assert_eq!(rig.session(script).printed(), "ours\ntheirs\nmoved\n");
}

#[test]
#[ignore = "needs Python"]
fn an_editable_install_imports_the_worktrees_files() {
    let mut rig = Rig::new();
    let module = "WHOSE = 'theirs'\n";
    rig.commit(&[
        (".gitignore", ".venv\n__pycache__\n"),
        ("pyproject.toml", ""),
        ("src/a.py", module),
        ("src/gone.py", ""),
        ("lib/b/__init__.py", module),
    ]);
    rig.run("python3", &["-m", "venv", "--without-pip", ".venv"]);
    let site = rig.run(".venv/bin/python", &["-c", "import site; print(site.getsitepackages()[0])"]);
    // The two forms that setuptools leaves: a directory on the path, and a finder.
    let repo = rig.repo.display().to_string();
    let finder = format!(
        "import sys, importlib.util as util\nclass Finder:\n  @classmethod\n  def find_spec(cls, name, *_):\n    \
         return util.spec_from_file_location(name, '{repo}/lib/b/__init__.py') if name == 'b' else None\n\
         sys.meta_path.append(Finder)\n"
    );
    for (name, text) in [
        ("__editable__.pth", format!("{repo}/src\nimport __editable___finder\n")),
        ("__editable___finder.py", finder),
        ("dependency.py", String::new()),
    ] {
        std::fs::write(format!("{site}/{name}"), text).unwrap();
    }
    rig.set("PATH", format!("{repo}/.venv/bin:{}", std::env::var("PATH").unwrap()));
    let script = r#"echo "WHOSE = 'ours'" | tee src/a.py > lib/b/__init__.py; rm src/gone.py
        python -c 'import a, b, dependency; print(a.WHOSE, b.WHOSE)'; python -c 'import gone' || echo gone"#;
    assert_eq!(rig.session(script).printed(), "ours ours\ngone\n");
    rig.checks(&[r#"PYTHONPATH=tests python -c 'import a; print(a.__file__)' | grep "^$PWD/src""#])
        .assert_green();
}

#[test]
fn a_job_that_asks_for_empty_caches_shares_none() {
    let rig = Rig::new();
    for _ in 0..2 {
        let mut job = rig.checks(&[r#"mkdir "${npm_config_cache:?}" "$CARGO_HOME/registry/x""#]);
        job.spec.empty_cache = true;
        job.assert_green();
    }
}

#[test]
fn a_program_that_is_linked_into_the_checkout_is_the_worktrees() {
    let mut rig = Rig::new();
    rig.commit(&[("cli", "#!/bin/sh\necho theirs"), ("old", "#!/bin/sh\necho theirs")]);
    rig.run("sh", &["-c", "chmod +x cli old; mkdir ../linked; ln -s ../repo/cli ../repo/old ../linked"]);
    rig.commit(&[]);
    rig.set("PATH", format!("{}/linked:{}", rig.root.display(), std::env::var("PATH").unwrap()));
    let script = "echo 'echo ours $1' > cli; rm old; cli too; old 2>&1 | grep -o 'list it in `copy`'";
    assert_eq!(rig.session(script).printed(), "ours too\nlist it in `copy`\n");
}

#[test]
fn a_node_package_that_is_linked_into_the_checkout_is_the_worktrees() {
    let mut rig = Rig::new();
    rig.commit(&[("a/index.js", "theirs\n"), ("b/index.js", "theirs\n"), ("gone/index.js", "theirs\n")]);
    rig.write("global/@scope/other/index.js", "installed\n");
    rig.run("sh", &["-c", "ln -s ../repo/a ../repo/gone ../global; ln -s ../../repo/b ../global/@scope"]);
    rig.set("NODE_PATH", format!("{}/global", rig.root.display()));
    let script = r#"echo ours | tee a/index.js > b/index.js; rm -r gone; cd "$NODE_PATH"
        cat a/index.js @scope/b/index.js @scope/other/index.js gone/index.js"#;
    assert_eq!(rig.session(script).printed(), "ours\nours\ninstalled\n");
}

#[test]
#[ignore = "needs Python, and PyPI for setuptools"]
fn however_pip_has_installed_the_checkout_the_worktrees_files_are_imported() {
    let mut rig = Rig::new();
    rig.commit(&[
        (".gitignore", ".venv\n__pycache__\nbuild\n*.egg-info\n"),
        ("pyproject.toml", "[project]\nname = 'calc'\nversion = '1'\n"),
        ("src/calc/__init__.py", "WHOSE = 'theirs'\n"),
        ("src/calc/gone.py", ""),
    ]);
    rig.run("python3", &["-m", "venv", ".venv"]);
    rig.set("PATH", format!("{}/.venv/bin:{}", rig.repo.display(), std::env::var("PATH").unwrap()));
    let script = r#"echo "WHOSE = 'ours'" > src/calc/__init__.py; rm src/calc/gone.py
        show='import calc; print(calc.WHOSE)'; python -c "$show"; python -c 'import calc.gone' || echo gone
        python -c "import subprocess, sys; subprocess.run([sys.executable, '-c', '$show'], env={})""#;
    for how in [&["."][..], &["-e", "."], &["-e", ".", "--config-settings=editable_mode=strict"]] {
        let mut pip = Command::new(rig.repo.join(".venv/bin/pip"));
        assert!(pip.args(["install", "-q"]).args(how).current_dir(&rig.repo).status().unwrap().success());
        assert_eq!(rig.session(script).printed(), "ours\ngone\nours\n", "{how:?}");
    }
}

#[test]
#[ignore = "needs Python, and PyPI for setuptools and pytest"]
fn an_installed_copy_gives_only_what_the_install_made() {
    let mut rig = Rig::new();
    let project = "[project]\nname = 'calc'\nversion = '1'\n[project.entry-points.pytest11]\ncalc = 'calc'\n";
    rig.commit(&[
        (".gitignore", ".venv\n__pycache__\nbuild\n*.egg-info\n_version.py\n"),
        ("pyproject.toml", project),
        ("src/calc/__init__.py", "WHOSE = 'theirs'\n"),
        ("src/calc/_version.py", "WHOSE = 'made'\n"),
        ("src/space/inner/__init__.py", "WHOSE = 'theirs'\n"),
        ("src/old/__init__.py", "WHOSE = 'theirs'\n"),
        ("test_a.py", "import calc\ndef test_whose(): assert calc.WHOSE == 'ours'\n"),
    ]);
    rig.run("python3", &["-m", "venv", ".venv"]);
    let mut pip = Command::new(rig.repo.join(".venv/bin/pip"));
    assert!(pip.args(["install", "-q", "pytest", "."]).current_dir(&rig.repo).status().unwrap().success());
    rig.set("PATH", format!("{}/.venv/bin:{}", rig.repo.display(), std::env::var("PATH").unwrap()));
    let script = r#"sed -i.old s/theirs/ours/ $(git ls-files src); mv src/old src/new
        for name in space.inner new old calc._version; do python -c "import $name as it; print(it.WHOSE)" || echo gone; done
        pytest -q >/dev/null && echo plugin
        python -c "import os, subprocess, sys; subprocess.run([sys.executable, '-c', 'print(1)'], env=os.environb)""#;
    assert_eq!(rig.session(script).printed(), "ours\nours\ngone\nmade\nplugin\n1\n");
}

#[test]
#[ignore = "needs Python, and PyPI for setuptools and flit"]
fn projects_that_share_a_package_or_are_installed_as_links_come_from_the_worktree() {
    let mut rig = Rig::new();
    let manifest = |name: &str| format!("[project]\nname = '{name}'\nversion = '1'\ndescription = ''\n");
    let in_python = manifest("b") + "[tool.setuptools.packages.find]\nwhere = ['python']\n";
    rig.commit(&[
        (".gitignore", ".venv\n__pycache__\nbuild\n*.egg-info\n"),
        ("a/pyproject.toml", &manifest("a")),
        ("a/src/acme/a.py", "print('theirs')"),
        ("b/pyproject.toml", &in_python),
        ("b/src/acme/native.c", ""),
        ("b/python/acme/b.py", "print('theirs')"),
        ("b/python/acme/c.py", "print('theirs')"),
        ("linked/pyproject.toml", &manifest("linked")),
        ("linked/linked.py", "print('theirs')"),
    ]);
    rig.run("python3", &["-m", "venv", ".venv"]);
    let install = ". .venv/bin/activate; pip install -q ./a ./b flit; cd linked; flit install -s --deps none";
    let mut sh = Command::new("sh");
    assert!(
        sh.args(["-ec", install])
            .env("FLIT_ROOT_INSTALL", "1")
            .current_dir(&rig.repo)
            .status()
            .unwrap()
            .success()
    );
    rig.set("PATH", format!("{}/.venv/bin:{}", rig.repo.display(), std::env::var("PATH").unwrap()));
    let script = r#"sed -i.old s/theirs/ours/ $(git ls-files '*.py'); rm a/src/acme/a.py b/python/acme/b.py
        for name in acme.a acme.b acme.c linked; do python -Pc "import $name" || echo gone; done"#;
    assert_eq!(rig.session(script).printed(), "gone\ngone\nours\nours\n");
}
