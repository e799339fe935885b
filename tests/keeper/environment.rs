//! Which variables reach a job, with or without the sandbox.

use std::collections::BTreeMap;

use orchestrate::agent::Kind;
use orchestrate::job::Grant;
use serde_json::json;

use crate::rig::{Rig, read};

fn grant(name: &str) -> Grant {
    Grant { env: vec![name.into()], ..Grant::default() }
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
    let script = r#"mkdir "$CARGO_TARGET_DIR" && touch target/app && touch b.txt && git add -A"#;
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
