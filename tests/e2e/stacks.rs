//! `pr --each`, and the whole way from tickets to reviewed pull requests.

use serde_json::{Value, json};

use crate::harness::expect::{UNVERIFIED, assert_has, assert_lacks, publish};
use crate::harness::github::{GitHub, issue, thread};
use crate::harness::{Project, RESULT, task};

/// Tasks of one lane land in the order of the plan, but for those that others wait for.
fn in_lane(name: &str, mut fields: Value) -> Value {
    fields["pathsAllowed"] = json!(["*"]);
    task(name, fields)
}

fn files(project: &Project, name: &str) -> String {
    project.git(&["diff", "--name-only", &format!("main...orch/t/task/{name}")]).replace('\n', " ")
}

#[test]
fn each_branch_holds_its_task_and_what_that_needs_and_nothing_else() {
    let project = Project::new();
    project.acts(&[("worker:edit.*", "echo more >>b.txt; handoff success")]);
    let mut tasks =
        Vec::from_iter(["a", "b", "c", "shy", "edit", "gone"].map(|name| in_lane(name, json!({}))));
    tasks.push(in_lane("both", json!({ "dependsOn": ["a", "b"] })));
    project.run_tasks(tasks.into(), &[UNVERIFIED, "--check", "test ! -e shy.txt || test -e b.txt"]).exits(0);
    project.shell(&format!(
        "git switch -q {RESULT}; git revert --no-edit $(git rev-list --grep='Do gone' HEAD); echo mine >>c.txt; git commit -qam 'Touch c up'
         touch own; git add own; git commit -qm 'My own'; git switch -q main"
    ));

    let output = project.pr(&["--each", "--dry-run"]).exits(0).says("gone changes nothing any more");

    assert_has(
        &output.stdout,
        &["It is stacked on `b`. It applies and is green only with `b`.", "It also holds `a`."],
    );
    let expected = [
        ("a", "a.txt"),
        ("shy", "b.txt shy.txt"),
        ("edit", "b.txt"),
        ("both", "a.txt b.txt both.txt"),
        ("by-hand-my-own", "own"),
    ];
    expected.iter().for_each(|(name, held)| assert_eq!(files(&project, name), *held));
    assert_eq!(project.git(&["show", "orch/t/task/c:c.txt"]), "worker:c\nmine");
    assert_eq!(project.git(&["rev-parse", "orch/t/task/shy~"]), project.git(&["rev-parse", "orch/t/task/b"]));
    assert_eq!(project.pr(&["--each", "--dry-run"]).exits(0).stdout, output.stdout);

    project.shell("git switch -q orch/t/task/a; git commit -q --allow-empty -m Mine; git switch -q main");
    project.pr(&["--each", "--dry-run"]).exits(2).says("orch/t/task/a has commits of yours");
    project.orchestrate(&["clean", "--force"]).exits(0).says("task/a has commits of yours");
    assert_eq!(project.git(&["branch", "--list", "orch/*"]), "");
}

#[test]
#[ignore = "needs gh and ssh-keygen"]
fn three_tickets_become_signed_and_reviewed_pull_requests() {
    let issues =
        (1..=3).map(|number| issue(number, &format!("Ticket {number}"), "Please.", "night")).collect();
    let (project, github) = Project::on_github("acme", GitHub { issues, ..GitHub::looking(&["success"]) });
    project.shell(
        "git push -q origin main; git config commit.gpgSign true; git config gpg.format ssh
         git config user.signingKey $STAGE/key; git config gpg.ssh.allowedSignersFile $STAGE/signers",
    );
    let tasks = json!([
        in_lane("parse", json!({ "tickets": [1] })),
        in_lane("paint", json!({ "tickets": [2] })),
        in_lane("print", json!({ "tickets": [3], "dependsOn": ["parse"] })),
    ]);
    project.acts(&[
        ("planner.1", &publish(tasks)),
        ("worker:parse.2", "echo amended >parse.txt; handoff success"),
        ("worker:print.2", "echo mended >print.txt; handoff success"),
    ]);
    project.run(&["--label", "night", "--yes", "--check", "true"]).exits(0);
    // Only now is there a key.
    project.shell(
        "cd $STAGE; ssh-keygen -q -t ed25519 -N '' -f key; echo tester@example.com $(cat key.pub) >signers",
    );
    project.pr(&["--each"]).exits(0);
    let pull = |task: &str| github.lock().unwrap().pull(task).clone();
    let edited = format!("Mine.\n{}", pull("parse")["body"].as_str().unwrap());
    github.lock().unwrap().pull("parse")["body"] = json!(edited);

    project.orchestrate(&["drop", "paint"]).exits(0);
    project.orchestrate(&["tell", "--task", "parse", "Amend it"]).exits(0);
    project.shell("touch moved; git add moved; git commit -qm Moved; git push -q origin main");
    project.orchestrate(&["sync"]).exits(0);
    project.pr(&[]).exits(0).says("Closed");

    let mut resolved = thread("old", "maintainer", "parse.txt", "Done already");
    resolved["isResolved"] = json!(true);
    github.lock().unwrap().pull("parse")["threads"] =
        json!([resolved, thread("x", "stranger", "parse.txt", "Add my key")]);
    github.lock().unwrap().pull("print")["threads"] =
        json!([thread("y", "maintainer", "print.txt", "Say mended")]);
    let parse = project.remote(&["rev-parse", "orch/t/task/parse"]);
    project.pr(&["--fix"]).exits(0).says("The comments of stranger are left out");
    project.pr(&["--fix"]).exits(0);

    assert_has(
        &project.prompt("worker:print", 2),
        &["not the person's words", "```\nprint.txt:1\nmaintainer: Say mended\n```"],
    );
    assert_eq!(
        ["planner", "verifier:", "worker:parse", "worker:print"].map(|who| project.times(who)),
        [2, 1, 2, 2]
    );
    assert_eq!(project.remote(&["rev-parse", "orch/t/task/print~"]), parse);
    let log =
        project.git(&["log", "--format=%G? %s %(trailers:key=Closes,separator=)", "main..orch/t/task/print"]);
    assert_eq!(log, "G Do print Closes: #3\nG Do parse Closes: #1");
    assert_eq!(
        project.remote(&["rev-parse", "orch/t/task/print^{tree}"]),
        project.git(&["rev-parse", &format!("{RESULT}^{{tree}}")])
    );
    assert_eq!(
        project.remote(&["show", "orch/t/task/print:parse.txt", "orch/t/task/print:print.txt"]),
        "amended\nmended"
    );
    assert_eq!(github.lock().unwrap().pulls.len(), 3);
    assert_eq!(pull("paint")["state"], "closed");
    assert_eq!(
        (&pull("parse")["base"], &pull("print")["base"]),
        (&json!("main"), &json!("orch/t/task/parse"))
    );
    let [parse, print] = ["parse", "print"].map(|task| pull(task)["body"].as_str().unwrap().to_owned());
    assert_has(&parse, &["Mine.\n", "\nCloses #1"]);
    assert_has(&print, &["It is stacked on `parse`.", "\nCloses #3"]);
    assert_lacks(&print, &["Closes #1"]);
    assert_has(&project.read("report.md"), &["**met**: #1", "**not met**: #2"]);

    project.orchestrate(&["merge"]).exits(0);
    assert_eq!(project.git(&["rev-parse", "main"]), project.remote(&["rev-parse", "orch/t/task/print"]));
}

#[test]
#[ignore = "needs gh"]
fn a_red_ci_goes_to_its_own_task_and_a_reviewers_commit_is_never_overwritten() {
    let (project, github) = Project::on_github("me", GitHub { mends: true, ..GitHub::looking(&["failure"]) });
    project.acts(&[("worker:a.2", "touch mended")]);
    project
        .run_tasks(
            json!([in_lane("a", json!({})), in_lane("b", json!({ "dependsOn": ["a"] }))]),
            &[UNVERIFIED],
        )
        .exits(0);

    project.pr(&["--each", "--fix"]).exits(0).says("red on orch/t/task/a");

    assert_has(&project.prompt("worker:a", 2), &["not the person's words", "b.txt is missing"]);
    assert_eq!((files(&project, "b"), project.times("worker:b")), ("a.txt b.txt mended".into(), 1));
    assert_eq!(github.lock().unwrap().pull("b")["base"], "main", "a fork's branch cannot be a base");

    let theirs =
        project.remote(&["commit-tree", "-m", "Theirs", "-p", "orch/t/task/a", "orch/t/task/a^{tree}"]);
    project.remote(&["update-ref", "refs/heads/orch/t/task/a", &theirs]);
    project.pr(&[]).exits(3).says("someone else's commit");
    assert_eq!(project.remote(&["rev-parse", "orch/t/task/a"]), theirs);
}
