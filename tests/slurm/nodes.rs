//! What a job finds on its node, and what comes back from there.

use std::fs;

use rustix::process::Signal;
use serde_json::json;

use crate::cluster::{end, lives, on_a_cluster};
use crate::harness::{RESULT, task, wait_until, worker};

#[test]
#[ignore = "needs Slurm and root"]
fn slots_stay_warm_and_apart_and_nothing_secret_travels() {
    on_a_cluster(|cluster| {
        cluster.configure("copy = ['.env']\n[slurm]\nargs = ['--nodelist=n1']");
        cluster.write(".gitignore", ".env\nnode_modules/\n");
        cluster.commit();
        cluster.write(".env", "hush");
        cluster.script(
            r#"echo "$WHO $(basename "$PWD") $(cat node_modules/by .env)${ONLY_HERE-}" >>"$STAGE/found"
            mkdir -p node_modules; echo "$WHO" >node_modules/by
            grep -qF "$ORCHESTRATE_OUTBOX" "$PROMPT" || exit 1
            echo "said by $WHO"
            case $WHO.$N in verifier:a.1) verdict verifier-failed "$(yes 'FAIL: a long story' | head -1000)" ;;
            worker:a.2) test -s "$ORCHESTRATE_OUTBOX"/../reports/*.md || exit 1 ;; esac"#,
        );

        cluster.run_tasks(json!([worker("a")]), &cluster.args(&[])).exits(0).says("stay here");

        assert_eq!(
            cluster.lines("found"),
            [
                "worker:a work-0 ",
                "verifier:a verify-0 ",
                "worker:a work-0 worker:a",
                "verifier:a verify-0 verifier:a"
            ]
        );
        assert!(!cluster.prompt("worker:a", 2).contains(cluster.home().to_str().unwrap()));
        let sessions = fs::read_dir(cluster.file("sessions")).unwrap().flatten();
        let logs = sessions.map(|session| fs::read_to_string(session.path().join("output.log")).unwrap());
        assert_eq!(logs.filter(|log| log.starts_with("said by")).count(), 4);
        let history = cluster.git(&["-C", &cluster.remote, "log", "--all", "--patch", "-m"]);
        assert!(history.contains("order.json") && !history.contains("hush"));
    });
}

#[test]
#[ignore = "needs Slurm and root"]
fn a_conflict_and_a_question_make_the_round_trip() {
    on_a_cluster(|cluster| {
        cluster.script(
            r#"case $WHO.$N in
            worker:a.1) await b-began; echo a >same.txt ;;
            worker:b.1) signal b-began; await a-landed; echo b >same.txt ;;
            worker:b.2) grep -q '<<<<<<<' same.txt && echo both >same.txt ;;
            worker:c.1) orchestrate ask 'Which colour?' ;;
            esac"#,
        );
        let run = cluster.start_workers(json!([worker("a"), worker("b"), worker("c")]), &[]);
        cluster.wait_for_status("a", "landed");
        wait_until("c has asked", || cluster.read("attention.log").contains("Which colour?"));
        cluster.orchestrate(&["answer", "q1", "Teal"]).exits(0);
        cluster.signal("a-landed");

        run.finish().exits(0);
        assert_eq!(cluster.git(&["show", &format!("{RESULT}:same.txt")]), "both");
        assert!(cluster.prompt("worker:c", 2).contains("Teal"));
    });
}

#[test]
#[ignore = "needs Slurm and root"]
fn a_lost_attempt_keeps_its_slot_and_ports_until_its_last_process_is_gone() {
    on_a_cluster(|cluster| {
        cluster.configure("[slurm]\nargs = ['--nodelist=n1']");
        cluster.script(
            r#"echo "$(basename "$PWD") $ORCHESTRATE_PORT" >>"$STAGE/seats"
            case $WHO.$N in
            worker:a.1) echo half >half.txt; echo $$ >"$STAGE/agent"
                signal first; await never ;;
            worker:a.2) signal second; await go ;;
            esac"#,
        );
        let run = cluster.start_workers(json!([worker("a"), task("b", json!({ "dependsOn": ["a"] }))]), &[]);
        cluster.await_signal("first");
        let agent = cluster.lines("agent").remove(0);
        let (keeper, job) = (ancestor(&agent, "keep"), ancestor(&agent, "node"));

        end(&job, Signal::KILL);
        cluster.await_signal("second");
        end(&keeper, Signal::KILL);
        assert!(lives(&agent));
        cluster.signal("go");
        run.finish().exits(0);

        let seats = cluster.lines("seats");
        let (slots, ports): (Vec<_>, Vec<_>) = seats.iter().filter_map(|seat| seat.split_once(' ')).unzip();
        assert_eq!(slots, ["work-0", "work-1", "work-0"]);
        assert_ne!(ports[0], ports[1]);
        assert!(!lives(&agent));
        let clone = cluster.on_nodes("clone.git").remove(0).display().to_string();
        assert_ne!(cluster.git(&["-C", &clone, "log", "--all", "--oneline", "--", "half.txt"]), "");
    });
}

#[test]
#[ignore = "needs Slurm, root and bubblewrap"]
fn the_sandbox_holds_on_a_node() {
    on_a_cluster(|cluster| {
        let agent = r#"touch "$HOME/escaped"; echo a >a.txt; git add a.txt && git commit -qm a &&
            printf '## Status\nsuccess\n' >"$ORCHESTRATE_OUTBOX/handoff.md""#;
        let plan = cluster.plan_file(json!({ "tasks": [worker("a")] }));
        let run = ["run", "--plan", &plan, "--no-replan", "--verifiers", "planned", "--agent-cmd", agent];

        cluster.orchestrate(&[&run[..], &cluster.args(&[])].concat()).exits(0);

        assert_eq!(cluster.landed(), ["README.md", "a.txt"]);
        assert!(!cluster.node_home().join("escaped").exists());
    });
}

/// The nearest process, from this one upwards, that runs this verb.
fn ancestor(pid: &str, verb: &str) -> String {
    let read = |file| fs::read_to_string(format!("/proc/{pid}/{file}")).unwrap();
    match read("cmdline").split('\0').nth(1) == Some(verb) {
        true => pid.to_owned(),
        false => ancestor(read("stat").split(' ').nth(3).unwrap(), verb),
    }
}

#[test]
#[ignore = "needs Slurm and root"]
fn a_sessions_own_commits_and_its_stash_come_back() {
    on_a_cluster(|cluster| {
        cluster.script("touch aside; git stash -qu; touch own; git add own; git commit -qm own");
        cluster.start_workers(json!([worker("a")]), &[]).finish().exits(0);
        assert_eq!(cluster.landed(), ["README.md", "a.txt", "own"]);
        assert!(cluster.keeps("aside"));
    });
}

#[test]
#[ignore = "needs Slurm and root"]
fn what_is_too_large_for_the_remote_does_not_cost_the_work() {
    on_a_cluster(|cluster| {
        cluster.git(&["-C", &cluster.remote, "config", "receive.maxInputSize", "100k"]);
        cluster.script("head -c 500000 /dev/urandom >aside; git stash -qu");
        cluster.start_workers(json!([worker("a")]), &[]).finish().exits(0);
        assert_eq!(cluster.landed(), ["README.md", "a.txt"]);
    });
}
