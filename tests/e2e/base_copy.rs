//! A verifier can run the code as it was before the change.

use serde_json::json;

use crate::harness::expect::{after, assert_has, assert_lacks, publish};
use crate::harness::{Project, task, worker};

/// Sets `$IN_BASE` and `$BASE` to what the prompt names.
const FIND: &str = r#"IN_BASE=$(sed -n 's/.*only as `\(.*\) COMMAND.*/\1/p' $PROMPT)
BASE=$(sed -n 's/.*is set up in `\([^`]*\)`.*/\1/p' $PROMPT)"#;

#[test]
fn each_verifier_runs_what_its_target_changed_from_in_a_copy_that_stays_warm() {
    let project = Project::new();
    // The program knows its own worktree, as an editable install does.
    let install = r#"mkdir -p .venv/bin; : > .venv/pyvenv.cfg; echo "$PWD" >> $STAGE/set-up
printf '#!/bin/sh\ncat %s/version\n' "$PWD" > .venv/bin/app; chmod +x .venv/bin/app"#;
    project.write("install.sh", install);
    project.write(".gitignore", ".venv\nbuilt\n");
    project.write("orchestrate.toml", "setup = 'sh install.sh'\n");
    project.write("version", "0\n");
    project.commit();
    let compare = format!(
        r#"{FIND}; echo "$WHO $($IN_BASE app) $(app) $($IN_BASE ls built 2>/dev/null)" >> $STAGE/seen
        $IN_BASE sh -c 'touch built && echo spoilt > version' && [ -e $BASE/built ] || exit 1"#
    );
    project.acts(&[
        ("planner.1", &publish(json!([worker("a"), after("b", "a")]))),
        ("worker:a.1", "echo 1 > version"),
        ("worker:b.1", "echo 2 > version"),
        ("verifier:*", &compare),
    ]);

    project.start_planning(&["--jobs", "1"]).finish().exits(0);

    assert_eq!(project.staged("seen"), "verifier:a 0 1 \nverifier:b 1 2 \nverifier: 0 2 \n");
    let set_up = project.staged("set-up");
    assert_eq!(set_up.matches("verify-0-base\n").count(), 1, "{set_up}");
    assert_eq!(project.spare_worktrees(), 0);
}

#[test]
fn a_base_whose_set_up_fails_stops_no_verifier_and_says_so() {
    let project = Project::new();
    project.write("orchestrate.toml", "setup = 'case $PWD in *-base) echo no registry; false;; esac'\n");
    project.commit();
    project.acts(&[("verifier:a.1", &format!("{FIND}; $IN_BASE ls > $STAGE/said 2>&1"))]);

    project.run_tasks(json!([worker("a")]), &[]).exits(0);

    assert_has(&project.staged("said"), &["its set-up failed", "no registry", "README.md"]);
}

#[test]
fn a_verifier_is_shown_its_targets_lane_and_a_scouts_has_no_copy() {
    let project = Project::new();
    project.acts(&[("worker:scout.1", "handoff success")]);
    let lane = json!({ "pathsAllowed": ["a.txt", "src"], "pathsForbidden": ["src/old"] });
    let judge = task("judge", json!({ "type": "verifier", "verifies": "scout" }));

    project
        .run_tasks(json!([task("a", lane), task("scout", json!({ "readOnly": true })), judge]), &[])
        .exits(0);

    assert_has(&project.prompt("verifier:a", 1), &["outside `a.txt`, `src`", "Change `src/old`", "in-base"]);
    assert_lacks(&project.prompt("verifier:scout", 1), &["in-base", "The author must not"]);
}
