//! What needs a real terminal: the approval prompt, the live footer, folding, `watch` and `--panes`.

use std::cell::RefCell;
use std::fs;

use serde_json::json;

use crate::harness::{BINARY, Project, Running, revise, task, wait_until, worker};

const RUN: &str = r#"o run --slug t --no-sandbox --agent-cmd 'sh "$STAGE/agent.sh"' --verifiers planned"#;
const CHOICES: &str = "[n] not now:";

/// A tmux server of its own with one shell, in which `o` runs the binary and then prints its exit code.
struct Terminal<'a> {
    project: &'a Project,
    /// For the message of a test that fails.
    last_seen: RefCell<String>,
}

impl<'a> Terminal<'a> {
    fn open(project: &'a Project, width: u16, height: u16) -> Self {
        let terminal = Terminal { project, last_seen: RefCell::default() };
        fs::write(project.stage("rc"), format!("PS1='$ '; o() {{ '{BINARY}' \"$@\"; echo \"exit $?\"; }}"))
            .unwrap();
        let (width, height) = (width.to_string(), height.to_string());
        terminal.tmux(&["new-session", "-d", "-x", &width, "-y", &height, "ENV=\"$STAGE/rc\" exec sh -i"]);
        terminal.sees("$");
        terminal
    }

    fn tmux(&self, args: &[&str]) -> String {
        let mut tmux = self.project.command("tmux");
        tmux.env("LANG", "C.UTF-8").args(["-u", "-f", "/dev/null", "-S"]).arg(self.project.stage("tmux"));
        Running::start(tmux.args(args)).finish().stdout
    }

    fn press(&self, keys: &[&str]) {
        self.tmux(&[&["send-keys"], keys].concat());
    }

    fn enter(&self, line: &str) {
        self.press(&["-l", line]);
        self.press(&["Enter"]);
    }

    fn screen(&self) -> String {
        self.last_seen.replace(self.tmux(&["capture-pane", "-p", "-J"]));
        self.last_seen.borrow().clone()
    }

    #[track_caller]
    fn sees(&self, text: &str) -> String {
        wait_until(&format!("the screen shows `{text}`"), || self.screen().contains(text));
        self.last_seen.borrow().clone()
    }

    /// Waits for the approval screen that shows `text` to ask its question.
    #[track_caller]
    fn is_asked(&self, text: &str) {
        wait_until(&format!("a plan with `{text}` is offered"), || {
            let screen = self.screen();
            screen.rsplit("GOAL").next().unwrap().contains(text) && screen.trim_end().ends_with(CHOICES)
        });
    }

    fn has_colour(&self) -> bool {
        let screen = self.tmux(&["capture-pane", "-p", "-e"]);
        (31..=36).any(|colour| screen.contains(&format!("\x1b[{colour}m")) || screen.contains("\x1b[38;"))
    }
}

impl Drop for Terminal<'_> {
    fn drop(&mut self) {
        println!("The screen was:\n{}", self.last_seen.borrow());
        self.tmux(&["kill-server"]);
    }
}

#[test]
#[ignore = "needs tmux"]
fn at_the_prompt_a_person_comments_edits_badly_mends_that_and_approves() {
    let project = Project::new();
    let (first, second) =
        (json!({ "checks": ["true"], "tasks": [worker("a")] }), json!({ "tasks": [worker("b")] }));
    project.script(&format!(
        "case $WHO.$N in planner.1) {};; planner.2) {};; esac",
        revise(first),
        revise(second)
    ));
    let edit = |script: &str| fs::write(project.stage("edit.sed"), script).unwrap();
    fs::write(
        project.stage("editor"),
        "sed -f \"$STAGE/edit.sed\" \"$1\" >\"$STAGE/new\"; cp \"$STAGE/new\" \"$1\"",
    )
    .unwrap();
    let terminal = Terminal::open(&project, 110, 70);
    terminal.enter(&format!("export EDITOR=\"sh $STAGE/editor\"; {RUN} Things"));

    terminal.is_asked("Do a");
    terminal.enter("c");
    terminal.sees("Your comment for the planner:");
    terminal.enter("Add b as well");
    terminal.is_asked("Do b");
    assert!(project.prompt("planner", 2).contains("Add b as well"));

    edit("s/scopedGoal/scopedGaol/");
    terminal.enter("e");
    terminal.is_asked("YOUR EDIT WAS REFUSED");
    edit("s/scopedGaol/scopedGoal/; s/Do b/Do b with care/");
    terminal.enter("e");
    terminal.is_asked("Do b with care");
    assert_eq!(project.sessions(), ["planner", "planner"]);

    terminal.enter("y");
    terminal.sees("exit 0");
    assert!(project.prompt("worker:b", 1).contains("Do b with care"));
}

#[test]
#[ignore = "needs tmux"]
fn at_the_prompt_a_person_leaves_and_later_switches_the_mode() {
    let project = Project::new();
    let first = revise(json!({ "checks": ["true"], "tasks": [worker("a")] }));
    project.script(&format!("[ $WHO.$N != planner.1 ] || {first}"));
    let terminal = Terminal::open(&project, 60, 60);
    terminal.enter(&format!("{RUN} Things"));

    terminal.is_asked("Do a");
    terminal.enter("n");
    terminal.sees("exit 3");
    assert_eq!(project.sessions(), ["planner"]);

    terminal.enter("o resume");
    terminal.is_asked("Do a");
    terminal.enter("m");
    terminal.sees("exit 0");
    assert_eq!(project.state()["mode"], "rounds");
}

#[test]
#[ignore = "needs tmux"]
fn progress_has_a_footer_that_leaves_no_trace() {
    let project = Project::new();
    project.script("[ $WHO != worker:b ] || await go");
    let plan = project.plan_file(json!({ "tasks": [worker("a"), worker("b")] }));
    let terminal = Terminal::open(&project, 60, 40);
    terminal.enter(&format!("{RUN} --no-replan --plan {plan}"));

    terminal.sees("1 landed · 1 running\nb ");
    assert!(terminal.has_colour());
    project.signal("go");

    let screen = terminal.sees("exit 0");
    assert!(screen.contains("✓ b: landed") && !screen.contains(" · "));
}

#[test]
#[ignore = "needs tmux"]
fn status_folds_a_large_tree_onto_a_small_screen_and_keeps_what_is_at_work() {
    let project = Project::new();
    let parts = revise(json!({ "tasks": [worker("x"), worker("y")] }));
    project.script(&format!("case $WHO.$N in subplanner:api.1) {parts};; worker:last.1) await go;; esac"));
    let waiting = (1..=40).map(|number| task(&format!("w{number}"), json!({ "dependsOn": ["last"] })));
    let tasks =
        [task("api", json!({ "type": "subplanner" }))].into_iter().chain(waiting).chain([worker("last")]);
    let _run = project.start_tasks(tasks.collect(), &["--verifiers", "planned"]);
    project.wait_for_status("api", "landed");
    let terminal = Terminal::open(&project, 60, 20);

    terminal.enter("export NO_COLOR=1; clear; o status");
    let screen = terminal.sees("exit 0");
    assert!(screen.lines().all(|line| line.chars().count() <= 60) && !terminal.has_colour());
    assert!(screen.contains("● last") && screen.contains("3 landed · 1 running · 40 pending"));
    assert!(screen.contains(" more ") && screen.contains("status --all") && !screen.contains("w40"));

    terminal.enter("o status --all");
    terminal.sees("w40");
}

#[test]
#[ignore = "needs tmux"]
fn watch_shows_live_output_and_its_keys_steer_the_run() {
    let project = Project::new();
    project.script(&format!(
        r#"case $WHO.$N in
        worker:slow.1) printf '日本語 \033[2J\033]0;x\007first\n'; await more; echo second; await never;;
        worker:asks.1) '{BINARY}' ask 'Which port?'; handoff blocked;;
        worker:bad.1) handoff blocked 'No way through.';;
        esac"#
    ));
    let run = project
        .start_tasks(json!([worker("slow"), worker("asks"), worker("bad")]), &["--verifiers", "planned"]);
    project.wait_for_status("bad", "blocked");
    project.wait_for_status("asks", "blocked");
    let terminal = Terminal::open(&project, 60, 30);
    terminal.enter("o watch");

    terminal.sees("日本語 first");
    project.signal("more");
    terminal.sees("second");
    assert!(terminal.has_colour());

    terminal.press(&["a"]);
    terminal.sees("The andon is raised, so");
    assert!(project.file("andon").exists());
    terminal.press(&["a", "Enter"]);
    terminal.sees("Q-1: Which port?");
    terminal.tmux(&["set-buffer", "Port 80\nd y q", ";", "paste-buffer", "-p"]);
    terminal.press(&["Enter"]);
    project.wait_for_status("asks", "landed");
    assert!(project.prompt("worker:asks", 2).contains("d y q"));

    terminal.press(&["G", "Tab"]);
    terminal.sees("No way through.");
    terminal.press(&["r"]);
    project.wait_for_status("bad", "landed");

    terminal.press(&["g", "Down", "d"]);
    terminal.sees("Drop slow?");
    terminal.press(&["n"]);
    terminal.sees("q quit");
    assert_eq!(project.task("slow")["status"], "running");
    terminal.press(&["d", "y"]);
    run.finish().exits(0);
    terminal.sees("t · done");

    terminal.press(&["q"]);
    assert!(terminal.sees("exit 0").starts_with("$ o watch"));
}

#[test]
#[ignore = "needs tmux"]
fn watch_works_on_a_stopped_run_at_any_size_and_restores_the_terminal_when_it_is_ended() {
    let project = Project::new();
    project.run_tasks(json!([task("deploy", json!({ "needsApproval": true }))]), &[]).exits(3);
    let terminal = Terminal::open(&project, 100, 24);
    let watch = format!("NO_COLOR=1 sh -c 'echo $$ >\"$STAGE/pid\"; exec \"$0\" watch' '{BINARY}'");
    terminal.enter(&format!("was=$(stty -g); {watch}; [ $was = $(stty -g) ]; echo same $?"));

    terminal.sees("orchestrate approve deploy");
    assert!(!terminal.has_colour());
    terminal.tmux(&["resize-window", "-x", "3", "-y", "2"]);
    terminal.press(&["Down", "d", "y"]);
    project.wait_for_status("deploy", "dropped");
    terminal.tmux(&["resize-window", "-x", "100", "-y", "24"]);
    terminal.sees("1 dropped");

    Running::start(project.command("sh").args(["-c", "kill $(cat \"$STAGE/pid\")"])).finish().exits(0);
    terminal.sees("same 0");
    assert_eq!(terminal.tmux(&["display", "-p", "#{alternate_on} #{cursor_flag}"]), "0 1\n");
}

#[test]
#[ignore = "needs tmux"]
fn panes_are_stacked_on_the_right_and_close_with_their_sessions() {
    let project = Project::new();
    project.script("echo \"this is $WHO\"; await $ORCHESTRATE_TASK");
    let plan = project.plan_file(json!({ "tasks": [worker("a"), worker("b"), worker("c")] }));
    let terminal = Terminal::open(&project, 120, 38);
    terminal.enter(&format!("{RUN} --no-replan --panes --plan {plan}"));
    let panes = |format| terminal.tmux(&["list-panes", "-F", format]);
    let shown = || {
        let ids = panes("#{pane_id}");
        ids.lines().skip(1).map(|id| terminal.tmux(&["capture-pane", "-p", "-t", id])).collect::<String>()
    };

    wait_until("three sessions are shown", || shown().matches("this is worker:").count() == 3);
    wait_until("they are even", || {
        panes("#{pane_left} #{pane_height} #{pane_active}") == format!("0 38 1\n{}", "61 12 0\n".repeat(3))
    });
    project.signal("b");
    wait_until("b's pane has closed", || panes("x").lines().count() == 3);
    assert!(!shown().contains("worker:b"));

    project.signal("a");
    project.signal("c");
    terminal.sees("exit 0");
    wait_until("all have closed", || panes("x") == "x\n");
}
