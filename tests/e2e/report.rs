//! The ledger and the morning report say what happened, and no more than that.

use std::fs;

use serde_json::{Value, json};

use crate::harness::expect::after;
use crate::harness::{Project, RESULT, Running, revise, task, wait_until, worker};

/// Markup of every kind that a view could obey.
const HOSTILE: &str =
    "<img src=x onerror=alert(1)> ![i](http://127.0.0.1:9/i.png) [l](javascript:alert(1)) | \u{1b}[2J";

#[track_caller]
fn has(page: &str, parts: &[&str]) {
    for part in parts {
        assert!(page.contains(part), "no `{part}` in:\n{page}");
    }
}

/// The text under a `##` heading.
#[track_caller]
fn section<'a>(page: &'a str, title: &str) -> &'a str {
    let (_, rest) =
        page.split_once(&format!("\n## {title}\n")).unwrap_or_else(|| panic!("no {title} in:\n{page}"));
    rest.split("\n## ").next().unwrap()
}

#[test]
fn a_criterion_has_the_evidence_that_a_verifier_gave_for_it_and_no_other() {
    let project = Project::new();
    let first = revise(json!({
        "acceptanceCriteria": ["The file a.txt exists", "The moon is cheese"],
        "tasks": [task("a", json!({ "acceptance": ["It names its worker"] }))],
    }));
    project.script(&format!(
        "case $WHO.$N in planner.1) {first};;
         verifier:.*) verdict unit-test-verified '## Findings\n- PASS: the file a.txt exists; ls shows it\n- PASS: all is well';;
         verifier:a.*) verdict type-check-only '## Findings\n- PASS: it names its worker';; esac"
    ));
    project.run(&["Add a", "--yes", "--check", "true"]).exits(0);

    let (report, commit) = (project.read("report.md"), &project.git(&["rev-parse", RESULT])[..10]);
    has(&report, &["**Done**", "1 of 1 task landed", "`orchestrate merge --slug t`"]);
    has(
        section(&report, "Criteria"),
        &[
            &format!(
                "- **met**: The file a.txt exists\n  - PASS: the file a.txt exists; ls shows it (the audit on `{commit}`)"
            ),
            "- **no evidence**: The moon is cheese\n\nFindings that quote no criterion:\n\n- PASS: all is well",
            "### Of `a`\n\n- **met**: It names its worker",
        ],
    );
    has(section(&report, "What landed"), &[&format!("`a` as `{commit}`, type-check-only: Do a")]);
    has(
        section(&report, "Cost"),
        &["| planner | 2 |", "| verifier | 2 |", "| all | 5 |", "5.0 sessions and"],
    );
    has(&project.read("report.html"), &["The work of worker:a.", "The work of planner.", "ls shows it"]);
    assert_eq!(project.orchestrate(&["report"]).exits(0).stdout, report);

    // More work lands, and the run stops before the result is judged again.
    let second = revise(json!({ "tasks": [worker("b")] }));
    project.script(&format!("[ $WHO.$N != planner.3 ] || {second}"));
    project.orchestrate(&["tell", "Add b too"]).exits(0);
    has(&project.read("report.md"), &["**Stopped**: the run was reopened"]);
    project.orchestrate(&["resume", "--max-sessions", "8"]).exits(3);
    let report = project.read("report.md");
    has(
        &report,
        &[
            "- **no evidence**: The file a.txt exists",
            "an earlier commit",
            "resume --max-sessions N --slug t",
        ],
    );
}

#[test]
fn what_needs_the_person_comes_first_with_its_command_and_unlanded_work_with_its_ref() {
    let project = Project::new();
    project.script(
        "case $WHO in worker:bad) echo half > half.txt; handoff partial;;
         worker:curious) orchestrate ask 'Tabs or spaces?'; handoff blocked;; esac",
    );
    let tasks = json!([
        worker("good"),
        worker("bad"),
        worker("curious"),
        task("risky", json!({ "needsApproval": true }))
    ]);
    project.run_tasks(tasks, &["--verifiers", "planned"]).exits(3);

    let report = project.read("report.md");
    has(
        section(&report, "Needs you"),
        &[
            "`curious` asks Q-1: Tabs or spaces?\n  `orchestrate answer Q-1 TEXT --slug t`",
            "`orchestrate approve risky --slug t`",
            "`orchestrate retry bad --slug t`",
            "`orchestrate merge --partial --slug t`",
        ],
    );
    has(&report, &["1 of 4 tasks landed", "with no verdict: Do good", "The run has no checks"]);
    let (_, work) = section(&report, "What did not").split_once("Its work: `").unwrap();
    assert_eq!(project.git(&["show", &format!("{}:half.txt", work.split('`').next().unwrap())]), "half");
}

#[test]
fn decisions_stand_under_the_authority_that_was_given() {
    let project = Project::new();
    project.write(
        "orchestrate.toml",
        "[grants.db]\nmeaning = \"May *reset* the test database.\"\n[grants.prod]\nmeaning = \"Deploy.\"",
    );
    let decisions = json!([{ "decision": "Use SQLite", "reason": "No server", "undo": "Revert a" }, { "decision": "Tabs" }]);
    project.script(&format!(
        "[ $WHO.$N != planner.1 ] || {}",
        revise(json!({ "tasks": [worker("a")], "decisions": decisions }))
    ));
    let args = [
        "Store  *it*\nwell",
        "--full-authority",
        "--grant",
        "db",
        "--check",
        "true",
        "--verifiers",
        "planned",
    ];
    project.run(&args).exits(0);

    for page in ["report.md", "ORCHESTRATION.md"].map(|name| project.read(name)) {
        let parts = [
            "`--full-authority`",
            "```\nStore  *it*\nwell\n```",
            "`db`:\n\n```\nMay *reset* the test database.\n```",
            "Use SQLite\n  - Reason: No server\n  - To undo: Revert a\n- **D-2**",
            "To undo: no way was given",
        ];
        has(section(&page, "Decisions"), &parts);
        assert!(!page.contains("Deploy."));
    }
}

#[test]
fn checks_that_began_red_or_are_flaky_and_changed_guards_are_named() {
    let project = Project::new();
    project.write("tests/old.sh", "exit 1\n");
    project.write("check.sh", "test -e a.txt\n");
    project.commit();
    project.script("echo true > tests/old.sh; echo '# More.' >> check.sh");
    let flaky = "mkdir $STAGE/once && exit 1; true";
    let lane = ["a.txt", "tests", "check.sh"];
    let tasks = [task("a", json!({ "pathsAllowed": lane, "checks": [flaky] }))];
    let plan =
        project.plan_file(json!({ "tasks": tasks, "checks": ["sh check.sh"], "expectRed": ["sh check.sh"] }));
    project.run(&["--plan", &plan, "--no-replan", "--verifiers", "planned"]).exits(0);

    let parts = [
        "**passed**: `sh check.sh`, which began red",
        &format!("**flaky**: `{flaky}`"),
        "The protected file `check.sh`, by a",
        "The modified test `tests/old.sh`, by a",
    ];
    has(&project.read("report.md"), &parts);
}

#[test]
fn tasks_that_accept_dropped_are_listed() {
    let project = Project::new();
    let (inner, accept) =
        (revise(json!({ "tasks": [worker("x"), worker("y")] })), revise(json!({ "accept": ["sub"] })));
    project.script(&format!(
        "case $WHO.$N in subplanner:sub.1) {inner};; worker:sub/y.*) await landed; handoff blocked;;
         subplanner:*) handoff partial;; planner.1) {accept};; esac"
    ));
    let plan = project.plan_file(json!({ "tasks": [task("sub", json!({ "type": "subplanner" }))] }));
    let run = project.start_run(&["--plan", &plan, "--check", "true", "--verifiers", "planned"]);
    project.wait_for_status("sub/x", "landed");
    project.signal("landed");
    run.finish().exits(0);

    let report = project.read("report.md");
    has(
        section(&report, "What did not"),
        &["`sub/y`, **dropped**", "dropped when `sub` was accepted as it was"],
    );
    has(&report, &["1 of 1 task landed, and 1 more dropped"]);
}

#[test]
fn rounds_mode_goes_by_its_four_names() {
    let project = Project::new();
    project.script(&format!("[ $WHO.$N != planner.1 ] || {}", revise(json!({ "tasks": [worker("a")] }))));
    project.run(&["Add a", "--yes", "--check", "true", "--mode", "rounds"]).exits(0);

    let report = project.read("report.md");
    let roles =
        section(&report, "Cost").lines().filter_map(|line| line.strip_prefix("| ")?.split(' ').next());
    assert_eq!(roles.collect::<Vec<_>>(), ["Role", "Planner", "Developer", "Test", "Auditor", "all"]);
    has(&project.read("ORCHESTRATION.md"), &["| `a` (phase 1, round 1) | Developer | landed |"]);
}

#[test]
fn the_ledger_follows_a_live_run_and_a_report_knows_when_the_engine_is_gone() {
    let project = Project::new();
    project.script("[ $WHO != worker:b ] || await go");
    let run = project.start_tasks(json!([worker("a"), worker("b")]), &["--verifiers", "planned"]);
    wait_until("the ledger has a", || project.read("ORCHESTRATION.md").contains("- `a` landed as"));
    has(&project.read("ORCHESTRATION.md"), &["**Running**", "| `b` | worker | running |"]);
    project.orchestrate(&["report"]).exits(0).says("**Running**").says("report.html");

    drop(run);
    project
        .orchestrate(&["report"])
        .exits(0)
        .says("**Stopped**: its engine is gone")
        .says("orchestrate resume");
    project.signal("go");
    project.orchestrate(&["resume"]).exits(0);
    has(&project.read("ORCHESTRATION.md"), &["**Done**", "- `b` landed as"]);
}

#[test]
fn the_critical_path_goes_through_the_tasks_that_the_end_waited_for() {
    let project = Project::new();
    project.script("[ $WHO != worker:slow ] || await go");
    let tasks = json!([worker("quick"), worker("slow"), task("last", json!({ "dependsOn": ["slow"] }))]);
    let run = project.start_tasks(tasks, &["--verifiers", "planned"]);
    project.wait_for_status("quick", "landed");
    project.signal("go");
    run.finish().exits(0);

    let rows = [
        "task-1\" class=\"task in\"",
        "task-2\" class=\"task in critical",
        "task-3\" class=\"task in critical",
    ];
    has(&project.read("report.html"), &rows);
}

/// A run with markup in all that an agent or a person writes.
fn hostile_run() -> Project {
    let project = Project::new();
    fs::write(project.stage("hostile"), format!("{HOSTILE}\n\n<script>alert(1)</script>\n")).unwrap();
    let texts = json!({ "scopedGoal": HOSTILE, "acceptance": [HOSTILE] });
    let first = revise(json!({
        "acceptanceCriteria": [HOSTILE],
        "tasks": [task("a", texts.clone()), task("b", texts)],
        "decisions": [{ "decision": HOSTILE, "reason": HOSTILE, "undo": HOSTILE }],
    }));
    project.script(&format!(
        "text=$(cat $STAGE/hostile); case $WHO.$N in planner.1) {first};; planner.*) plan '{{}}';;
         worker:b.*) orchestrate ask \"$text\"; handoff blocked \"$text\";;
         worker:a.*) echo a > a.txt; handoff success \"$text\";;
         verifier:*) verdict unit-test-verified \"## Findings\n- PASS: $text\";; esac"
    ));
    project.run(&[HOSTILE, "--yes", "--check", "true '<b>|'"]).exits(3);
    project
}

#[test]
fn markup_from_agents_stays_text() {
    use pulldown_cmark::{Event, Options, Parser, Tag};
    let project = hostile_run();
    for page in ["report.md", "ORCHESTRATION.md"].map(|name| project.read(name)) {
        assert!(page.contains("onerror") && !page.contains('\u{1b}'));
        for event in Parser::new_ext(&page, Options::ENABLE_TABLES) {
            let acts = matches!(
                event,
                Event::Html(_) | Event::InlineHtml(_) | Event::Start(Tag::Link { .. } | Tag::Image { .. })
            );
            assert!(!acts, "{event:?} in:\n{page}");
        }
    }
    let page = project.read("report.html");
    has(&page, &["default-src 'none'", "&lt;img src=x", "&lt;script&gt;"]);
    for live in ["<img", "<script", "\u{1b}"] {
        assert!(!page.contains(live), "{live} in:\n{page}");
    }
    assert_eq!(page.matches("href=").count(), page.matches("href=\"#").count());
}

#[test]
fn a_run_of_ten_thousand_tasks_has_a_report_of_bounded_size_that_shows_its_trouble() {
    let project = Project::new();
    project.script("handoff blocked");
    let waiting = (0..10_000).map(|n| task(&format!("t{n}"), json!({ "dependsOn": ["last"] })));
    let tasks = waiting.chain([worker("last")]).collect::<Value>();
    project.run_tasks(tasks, &[]);

    has(&project.read("report.md"), &["0 of 10001 tasks landed", "- `last`, **blocked**", "9001 tasks"]);
    for (name, most) in [("ORCHESTRATION.md", 200_000), ("report.md", 200_000), ("report.html", 2_000_000)] {
        assert!((1..most).contains(&project.read(name).len()), "{name}");
    }
}

/// Shows the page in a frame of a page of ours, whose script measures it, since its own may run none.
#[test]
#[ignore = "needs chromium"]
fn in_a_browser_the_page_is_inert_fits_its_window_and_follows_the_colour_scheme() {
    let project = hostile_run();
    let probe = "<iframe src=report.html width=420 onload=\"
        const page = this.contentDocument, all = query => [...page.querySelectorAll(query)];
        all('details').forEach(it => it.open = true);
        const rows = () => all('.task').filter(it => it.checkVisibility()).length, before = rows();
        page.getElementById('only-out').click();
        document.body.textContent = [
            'active', all('script, img, iframe, link, object, [src], [onerror]').length,
            'loaded', this.contentWindow.performance.getEntriesByType('resource').length,
            'overflows', page.documentElement.scrollWidth > 420, 'rows', before, rows(),
            'on', this.contentWindow.getComputedStyle(page.body).backgroundColor].join(' ')\"></iframe>";
    fs::write(project.file("probe.html"), probe).unwrap();
    for (scheme, colour) in [(1, "rgb(246, 247, 249)"), (0, "rgb(16, 19, 25)")] {
        let mut chromium = project.command("chromium");
        chromium.args(["--headless", "--no-sandbox", "--allow-file-access-from-files", "--dump-dom"]);
        chromium.args(["--disable-background-networking", "--host-resolver-rules=MAP * ~NOTFOUND"]);
        chromium
            .arg(format!("--blink-settings=preferredColorScheme={scheme}"))
            .arg(project.file("probe.html"));
        let seen = format!("active 0 loaded 0 overflows false rows 3 2 on {colour}");
        Running::start(&mut chromium).finish().exits(0).says(&seen);
    }
}

#[test]
fn the_report_leads_with_what_landed_and_diff_shows_it() {
    let project = Project::new();
    project.acts(&[
        ("worker:a.*", "echo '<b>one' >a.txt; handoff success '## Suggested follow-ups\n- Cache it'"),
        ("worker:big.*", "seq 50000 >big.txt; handoff success '## Suggested follow-ups\n- Cache it\n- Shrink it'"),
        ("worker:idle.*", "handoff success '## No change\nIt holds.'"),
        ("worker:stuck.*", "echo half >half.txt; handoff blocked"),
        ("verifier:a.*", "verdict unit-test-verified '## Findings\n- PASS: it works\n  ```\n  $ cat a\n    one\n  ```\n  So there.\n- PASS: more'"),
    ]);
    let a = task("a", json!({ "acceptance": ["It works"] }));
    project
        .run_tasks(json!([a, after("big", "a"), after("idle", "big"), after("stuck", "big")]), &[])
        .exits(1);

    let (report, page) = (project.read("report.md"), project.read("report.html"));
    let titles: Vec<_> = report.lines().filter_map(|line| line.strip_prefix("## ")).collect();
    assert_eq!((titles[1], titles[titles.len() - 1]), ("What landed", "Criteria"));
    has(&report, &["Do a\n  - Files: `a.txt` (+1 -0)\n", "no change was needed)\n\n"]);
    assert_eq!(section(&report, "Follow-ups").trim(), "- Cache it (`a`)\n- Shrink it (`big`)");
    has(section(&report, "Criteria"), &["`)\n    ```\n    $ cat a\n      one\n    ```\n    So there.\n"]);
    has(&page, &["<ins>+&lt;b&gt;one</ins>", "orchestrate diff big --slug t", "\">$ cat a\n  one\n</pre>"]);
    assert!(page.len() < 250_000);

    let diff = |args: &[&str]| project.orchestrate(&[&["diff"], args].concat()).exits(0);
    assert!(!diff(&["a"]).says("+<b>one").stdout.contains("big.txt"));
    diff(&["--stat"]).says("2 files changed, 50001 insertions");
    diff(&["stuck", "--stat"]).says("half.txt").says("1 file changed");
    assert_eq!(diff(&["idle"]).says("has changed nothing").stdout, "");
    project.orchestrate(&["diff", "bigg"]).exits(2).says("did you mean `big`");
}
