//! The person's git config neither breaks a run nor is changed by one.

use crate::project::with_project;
use crate::reading::assert_a_task_lands;

#[test]
fn unusual_settings_change_nothing() {
    with_project(|p| {
        p.person(
            "echo stashed > a.txt; git stash -q; echo dirty > a.txt
             for hook in post-checkout pre-commit prepare-commit-msg post-commit reference-transaction post-index-change; do
               printf '#!/bin/sh\\ntouch ~/hooked; exit 1\\n' > .git/hooks/$hook; chmod +x .git/hooks/$hook
             done
             for setting in commit.gpgsign=true gpg.program=false merge.ff=only merge.verifySignatures=true \
                 status.showUntrackedFiles=no color.ui=always diff.external=false diff.renames=copies \
                 diff.relative=true core.splitIndex=true core.untrackedCache=true core.ignoreStat=true \
                 core.autocrlf=true core.safecrlf=warn user.useConfigOnly=true index.version=4; do
               git config --global \"${setting%=*}\" \"${setting#*=}\"
             done",
        );
        let theirs = || p.person("cat .git/index .git/config .git/HEAD .git/logs/refs/stash a.txt | cksum");
        let (before, fingerprint) = (theirs(), p.repo.fingerprint().unwrap());
        assert_a_task_lands(p);
        assert_eq!(p.repo.fingerprint().unwrap().changes_since(&fingerprint), [""; 0]);
        assert_eq!(theirs(), before);
        assert!(!p.root.join("hooked").exists());
    });
}

#[test]
fn an_unreadable_ignore_file_is_no_reason_to_fail() {
    with_project(|p| {
        p.person("mkdir -p ~/.config/git; touch ~/.config/git/ignore; chmod 000 ~/.config/git/ignore");
        assert_a_task_lands(p);
    });
}

#[test]
fn commits_are_the_persons_if_git_knows_them() {
    with_project(|p| {
        let authors = || {
            let work = p.session(&p.base, "echo x > a.txt; git commit -qam own; echo n > n");
            p.person(&format!("git log -2 --format=%ae {work}"))
        };
        p.person("git config user.useConfigOnly true");
        assert_eq!(authors(), "orchestrate@localhost\norchestrate@localhost");
        p.person("git config user.name Test; git config user.email test@example.com");
        assert_eq!(authors(), "test@example.com\ntest@example.com");
    });
}

#[test]
fn preflight_names_a_missing_filter_that_the_base_needs() {
    with_project(|p| {
        let needs = p.commit(&p.base, "echo '*.bin filter=big' > src/.gitattributes").commit;
        p.person(
            "git config filter.big.process 'no-such-program serve'; git config filter.big.required true",
        );
        p.repo.preflight(&p.base, "run").unwrap();
        let error = p.repo.preflight(&needs, "run").unwrap_err();
        assert!(error.to_string().contains("no-such-program is not on PATH"), "{error}");
    });
}

#[test]
fn preflight_names_a_branch_in_the_way() {
    with_project(|p| {
        for branch in ["orch", "orch/run", "orch/run/result/old"] {
            p.person(&format!("git branch {branch}"));
            let error = p.repo.preflight(&p.base, "run").unwrap_err();
            assert!(error.to_string().contains(&format!("while {branch} exists")), "{error}");
            p.person(&format!("git branch -D {branch}"));
        }
        p.person("git branch orchard; git branch orch/runner");
        p.repo.preflight(&p.base, "run").unwrap();
    });
}

#[test]
fn a_push_address_that_is_the_fetch_address_too_can_be_fetched_from() {
    with_project(|p| {
        p.person("git clone -q --bare . ~/up.git; git remote add up ~/up.git; git config remote.up.pushurl ~/up.git");
        p.prepare(&p.base);
        let said = p.agent("git fetch -q up && { git push up HEAD:refs/heads/new 2>&1 || true; }");
        assert!(said.contains("sessions-may-not-push"), "{said}");
    });
}

#[test]
fn an_ignore_file_that_is_given_by_the_repositorys_place_holds_in_a_slot() {
    with_project(|p| {
        p.person(
            "echo '*.local' > ~/ignored; git config -f ~/work.inc core.excludesFile ~/ignored
             git config --global \"includeIf.gitdir:$(pwd -P)/.path\" ~/work.inc",
        );
        p.prepare(&p.base);
        assert_eq!(p.agent("git check-ignore my.local"), "my.local");
        let work = p.session(&p.base, "touch my.local n");
        assert_eq!(p.changes(&p.base, &work), "A:n");
    });
}
