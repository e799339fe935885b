//! Git LFS: real files in the worktree, pointers in commits, and no login for an address that an agent wrote.

use crate::project::{Project, with_project};

fn with_lfs(p: &Project) -> Project {
    p.person("git lfs install --skip-repo; git lfs track '*.bin'; echo big > old.bin; git add -A; git commit -qm big");
    p.rebased()
}

#[test]
#[ignore = "needs git-lfs"]
fn what_a_session_adds_reaches_the_persons_store_if_it_is_what_its_name_says() {
    with_project(|p| {
        let p = with_lfs(p);
        let fingerprint = p.repo.fingerprint().unwrap();
        let work = p.session(
            &p.base,
            "rm old.bin; git checkout -q old.bin; grep -x big old.bin
             echo first > new.bin; git add -A; git commit -qm first; echo second > new.bin
             forged=$(git rev-parse --git-dir)/lfs/objects/aa/aa; mkdir -p \"$forged\"
             echo forged > \"$forged/$(printf %064d 0 | tr 0 a)\"",
        );
        assert_eq!(p.changes(&p.base, &work), "A:new.bin");
        assert!(p.read(&work, "new.bin").contains("oid sha256:"));
        assert_eq!(p.person("find .git/lfs/objects -type f | xargs cat | sort | xargs"), "big first second");
        p.prepare(&work);
        p.agent("echo spoiled > new.bin");
        p.worktree.restore(&["new.bin"], &[]).unwrap();
        assert_eq!(p.agent("cat new.bin"), "second");
        assert_eq!(p.repo.fingerprint().unwrap().changes_since(&fingerprint), [""; 0]);
    });
}

#[test]
#[ignore = "needs git-lfs"]
fn a_pointer_to_nothing_is_refused_and_a_new_address_gets_no_login() {
    with_project(|p| {
        // This stands in for ssh, and opens no connection.
        p.person(
            "printf '#!/bin/sh\\necho \"${NO_LOGIN:-login} $*\" >> ~/asked; exit 255\\n' > ~/ssh; chmod +x ~/ssh
             git config --global core.sshCommand ~/ssh; git config --global lfs.ssh.retries 0
             git config -f .lfsconfig lfs.url ssh://base.invalid/r",
        );
        let p = with_lfs(p);
        let asked = || {
            p.person(
                "touch ~/asked; grep -o '^[a-z1]*\\|[a-z]*\\.invalid' ~/asked | sort -u | xargs; rm ~/asked",
            )
        };
        let dangle = "echo lost > ~/lost; git lfs pointer --file ~/lost > .a.bin";

        let first =
            p.worker(&p.base, &format!("{dangle}; git config -f .lfsconfig lfs.url ssh://agent.invalid/r"));
        let second = p.worker(&first.work.commit, "grep -x big old.bin");
        assert!(second.refusals.len() == 1 && second.refusals[0].contains(".a.bin"), "{second:?}");
        assert_eq!(asked(), "1 agent.invalid");

        let third = p.worker(&second.work.commit, &format!("git show {}:.lfsconfig > .lfsconfig", p.base));
        asked();
        assert!(p.worker(&third.work.commit, "echo real > .a.bin").refusals.is_empty());
        assert_eq!(asked(), "base.invalid login");
    });
}

#[test]
#[ignore = "needs git-lfs"]
fn a_huge_file_may_land_through_it() {
    with_project(|p| {
        let p = with_lfs(p);
        let saved = p.worker(&p.base, "head -c 53000000 /dev/zero > huge.bin");
        assert_eq!((p.changes(&p.base, &saved.work.commit), saved.refusals), ("A:huge.bin".into(), vec![]));
    });
}
