//! A cluster that is set up wrongly says how.

use serde_json::json;

use crate::cluster::on_a_cluster;
use crate::harness::{BINARY, Project, wait_until, worker};

#[test]
fn a_remote_that_cannot_carry_the_run_is_refused_before_anything_starts() {
    let project = Project::new().unconfined();
    let run = |more: &[&str]| project.run(&[&["A goal", "--executor", "slurm"], more].concat()).exits(2);

    run(&[]).says("--remote");
    run(&["--remote", "ext::true"]).says("not allowed");
    run(&["--remote", project.stage("nothing.git").to_str().unwrap()]).says("cannot reach the remote");
    let remote = project.stage("remote.git").display().to_string();
    project.git(&["init", "-q", "--bare", &remote]);
    project.git(&["-C", &remote, "config", "receive.hideRefs", "refs/orchestrate"]);
    run(&["--remote", &remote]).says("the remote refused");
    project.write(".gitattributes", "*.png filter=lfs\n");
    project.commit();
    run(&["--remote", &remote]).says("Git LFS");
    project.write(".gitattributes", "*.key filter=git-crypt-team\n");
    project.commit();
    run(&["--remote", &remote]).says("git-crypt");
    assert!(!project.file("").exists());
}

#[test]
#[ignore = "needs Slurm and root"]
fn a_partition_that_does_not_exist_is_refused_before_anything_starts() {
    on_a_cluster(|cluster| {
        cluster.configure("[slurm]\npartition = 'nowhere'");
        cluster.start_workers(json!([worker("a")]), &[]).finish().exits(2).says("invalid partition");
    });
}

#[test]
#[ignore = "needs Slurm and root"]
fn a_missing_binary_and_another_version_are_named_and_cost_no_attempt() {
    on_a_cluster(|cluster| {
        let binary = cluster.stage("on the node").display().to_string();
        cluster.configure(&format!("max_wait = '15s'\n[slurm]\nbinary = '{binary}'"));
        let run = cluster.start_workers(json!([worker("a")]), &[]);
        wait_until("it is missed", || run.output().stderr.contains("on the node does not run"));

        cluster.program("on the node", "#!/bin/sh\necho orchestrate 0.0.0");

        run.finish().exits(3).says("is orchestrate 0.0.0, but the run needs orchestrate");
        assert_eq!(cluster.task("a")["attempts"], 0);

        cluster.configure("");
        cluster.orchestrate(&["resume"]).exits(0);
    });
}

#[test]
#[ignore = "needs Slurm and root"]
fn clean_removes_the_runs_refs_from_the_remote_and_no_others() {
    on_a_cluster(|cluster| {
        cluster.git(&["push", "-q", &cluster.remote, "main"]);
        cluster.start_workers(json!([worker("a")]), &[]).finish().exits(0);
        cluster.orchestrate(&["clean", "--force", "--dry-run"]).exits(0);
        assert_eq!(cluster.stages(), ["A commit", "Return its result"]);

        cluster.orchestrate(&["clean", "--force"]).exits(0).says("its refs on the remote");
        assert_eq!(cluster.stages(), ["A commit"]);
    });
}

#[test]
#[ignore = "needs Slurm and root"]
fn doctor_runs_one_job_and_says_what_its_node_lacks() {
    on_a_cluster(|cluster| {
        let doctor = || cluster.orchestrate(&[&["doctor", "--no-sandbox"], &cluster.args(&[])[..]].concat());
        cluster.configure("agent_cmd = 'true'");
        doctor().exits(0).says("this version of orchestrate runs");
        assert_eq!((cluster.jobs("all", "%i").len(), cluster.stages()), (1, vec![]));

        let bare = cluster.stage("only-git");
        let wrapper = format!(
            "#!/bin/sh\nmkdir -p {0}; ln -sf \"$(command -v git)\" {0}; PATH={0} exec {BINARY} \"$@\"",
            bare.display()
        );
        let binary = cluster.program("wrapper", &wrapper);
        cluster
            .configure(&format!("agent = 'codex'\n[slurm]\nbinary = '{binary}'\nargs = ['--nodelist=n2']"));
        doctor().exits(2).says("on n2, `codex` is not on PATH");
    });
}
