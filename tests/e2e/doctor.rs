//! `doctor` finds all that would stop a run, each with its cure.

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};

use crate::harness::Project;

/// Leaves nothing on PATH but git and these scripts.
fn with_programs(mut project: Project, scripts: &[(&str, &str)]) -> Project {
    let (bin, path) = (project.stage("bin"), std::env::var_os("PATH").unwrap());
    fs::create_dir(&bin).unwrap();
    let git = std::env::split_paths(&path).map(|dir| dir.join("git")).find(|git| git.exists());
    symlink(git.unwrap(), bin.join("git")).unwrap();
    for (name, script) in scripts {
        let _ = fs::remove_file(bin.join(name));
        fs::write(bin.join(name), format!("#!/bin/sh\n{script}\n")).unwrap();
        fs::set_permissions(bin.join(name), fs::Permissions::from_mode(0o755)).unwrap();
    }
    project.env.push(("PATH".into(), bin.display().to_string()));
    project
}

fn failures(stdout: &str) -> Vec<&str> {
    stdout.lines().filter_map(|line| line.strip_prefix("FAIL")?.split_whitespace().next()).collect()
}

#[test]
fn an_agent_that_is_logged_out_fails_only_if_a_run_would_use_it() {
    let programs = [("claude", r#"echo '{"loggedIn": true}'"#), ("codex", "echo Not logged in; exit 1")];
    let project = with_programs(Project::new(), &programs);

    project
        .orchestrate(&["doctor", "--no-sandbox"])
        .exits(0)
        .says("your Claude subscription")
        .says("codex login");

    project.write("orchestrate.toml", "[verifier]\nagent = 'codex'\n");
    assert_eq!(failures(&project.orchestrate(&["doctor", "--no-sandbox"]).exits(2).stdout), ["codex"]);
}

#[test]
#[cfg(target_os = "linux")]
fn every_failure_is_listed_at_once_with_its_cure() {
    let project = with_programs(Project::without_repository("plain"), &[]);
    let config = project.home().join(".config/orchestrate/config.toml");
    orchestrate::disk::replace(&config, "\njbos = 2\n").unwrap();
    fs::write(project.home().join(".local"), "").unwrap();

    let output = project.orchestrate(&["doctor"]).exits(2);

    assert_eq!(failures(&output.stdout), ["repository", "config", "claude", "sandbox", "disk"]);
    let output =
        output.says("git init").says("config.toml:2:1: unknown setting `jbos`; did you mean `jobs`?");
    output
        .says("npm install -g @anthropic-ai/claude-code")
        .says("apt install bubblewrap")
        .says("XDG_STATE_HOME");
}

#[test]
#[cfg(target_os = "linux")]
fn where_user_namespaces_are_forbidden_every_agent_gives_ubuntus_cure() {
    let refusal = "echo 'bwrap: setting up uid map: Permission denied' >&2; exit 1";
    let codex = format!("[ $1 != login ] || exit 0; {refusal}");
    let programs =
        [("bwrap", refusal), ("socat", ""), ("claude", r#"echo '{"loggedIn":true}'"#), ("codex", &codex)];
    let project = with_programs(Project::new(), &programs);
    for agent in ["claude", "codex", "manual"] {
        let output = project.orchestrate(&["run", "The goal", "--agent", agent]).exits(2);
        output
            .says("/usr/bin/bwrap flags=(unconfined) { userns, }")
            .says("apparmor_restrict_unprivileged_userns=0");
    }
}

#[test]
fn a_full_disk_and_an_old_git_each_fail() {
    let args = ["doctor", "--no-sandbox", "--agent", "manual"];
    let project = with_programs(Project::new(), &[]);
    project.write("orchestrate.toml", "min_free_mb = 1_000_000_000_000\n");
    assert_eq!(failures(&project.orchestrate(&args).exits(2).says("lower min_free_mb").stdout), ["disk"]);

    let project = with_programs(Project::new(), &[("git", "echo git version 2.34.1")]);
    project.orchestrate(&args).exits(2).says("2.34.1 is too old; install git 2.39");
}

#[test]
fn a_token_counts_as_a_subscription_only_where_it_is_known_to_be_one() {
    let claude =
        [("claude", r#"echo '{"loggedIn":true,"authMethod":"oauth_token","apiProvider":"firstParty"}'"#)];
    for (variables, billed) in [
        ("CLAUDE_CODE_OAUTH_TOKEN", "your Claude subscription"),
        ("CLAUDE_CODE_OAUTH_TOKEN ANTHROPIC_AUTH_TOKEN", "the account behind ANTHROPIC_AUTH_TOKEN"),
        ("OTHER", "the account of its login"),
    ] {
        let mut project = with_programs(Project::new(), &claude);
        variables.split(' ').for_each(|name| project.set_variable(name, "dummy"));
        project.orchestrate(&["doctor", "--no-sandbox"]).exits(0).says(billed);
    }
}

#[test]
fn a_gemini_login_that_no_session_could_use_fails() {
    for (method, cause, cure) in [
        ("oauth-personal", "ended for individuals", "GOOGLE_CLOUD_PROJECT"),
        ("gemini-api-key", "keychain", "GEMINI_API_KEY"),
    ] {
        let mut project = with_programs(Project::new(), &[("gemini", "")]);
        let settings = serde_json::json!({ "security": { "auth": { "selectedType": method } } });
        orchestrate::disk::replace(&project.home().join(".gemini/settings.json"), settings.to_string())
            .unwrap();
        project.orchestrate(&["doctor"]).exits(2).says(cause).says(cure);
        project.set_variable(cure, "dummy");
        project.orchestrate(&["doctor", "--no-sandbox"]).exits(0);
    }
}

#[test]
fn a_codex_that_ignores_its_permissions_fails() {
    let unconfined =
        r#"[ "$1" = sandbox ] || exit 0; while [ "$1" != -- ]; do shift; done; shift; exec "$@""#;
    let project = with_programs(Project::new(), &[("codex", unconfined)]);
    project.orchestrate(&["doctor"]).exits(2).says("does not hold a test command to the permissions");
}

#[test]
fn the_set_up_and_the_checks_run_on_the_base_unless_that_is_skipped() {
    let project = Project::new();
    let config = "setup = 'echo > made'\nchecks = ['test -e made', 'cat uncommitted', 'no-such-program']\n";
    project.write("orchestrate.toml", config);
    project.write("uncommitted", "");
    let args = [&["doctor", "--agent-cmd", "true"], project.confinement()].concat();

    let output = project.orchestrate(&args).exits(2);

    assert_eq!(failures(&output.stdout), ["check", "check"]);
    let output =
        output.says("running test -e made").says("set-up      took ").says("`test -e made` passed in ");
    output.says("| cat: uncommitted").says("A program that it runs is missing");
    assert_eq!(fs::read_dir(project.home().join(".local/state/orchestrate")).unwrap().count(), 0);
    assert_eq!(project.git(&["status", "--porcelain"]), "?? orchestrate.toml\n?? uncommitted");
    project.orchestrate(&[&args[..], &["--quick"]].concat()).exits(0).says("They were not tried");

    project.write("orchestrate.toml", "setup = 'echo no registry; false'\nchecks = ['true']\n");
    assert_eq!(failures(&project.orchestrate(&args).exits(2).says("| no registry").stdout), ["set-up"]);
}

#[test]
fn a_red_test_fails_unless_it_is_a_known_failure() {
    let project = Project::new();
    let cases = r#"<testcase classname="a" name="b"/><testcase classname="a" name="c"><failure/></testcase>"#;
    project.write("cases", &format!(r#"<testsuite name="s">{cases}</testsuite>"#));
    project.write("orchestrate.toml", "checks = ['cp cases out.xml; false']\ntest_reports = ['out.xml']\n");
    project.commit();
    let args = [&["doctor", "--agent", "manual"], project.confinement()].concat();

    project.orchestrate(&args).exits(2).says("known_failures = true");
    project.orchestrate(&[&args[..], &["--known-failures"]].concat()).exits(0).says("with 2 tests");
}

#[test]
fn an_agent_command_whose_program_is_missing_stops_doctor_and_run() {
    let project = Project::new();
    for verb in [&["doctor", "--quick"][..], &["run", "A goal."]] {
        let args = [verb, &["--no-sandbox", "--agent-cmd", "A=b no-such-agent --go"]].concat();
        project.orchestrate(&args).exits(2).says("`no-such-agent`, which is not installed");
    }
}
