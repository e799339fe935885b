//! The job's git directory is data: nothing in it is obeyed, and nothing in it is believed.

use std::fs;

use crate::project::with_project;

/// Leaves programs wherever git would run one.
const TRAPS: &str =
    "dir=$(git rev-parse --git-dir); printf '#!/bin/sh\\ntouch ~/obeyed; cat\\n' > ~/trap; chmod +x ~/trap
    for hook in post-index-change reference-transaction pre-commit; do cp ~/trap \"$dir/hooks/$hook\"; done
    mkdir -p \"$dir/info\"; echo '* filter=trap' > \"$dir/info/attributes\"; echo n >> \"$dir/info/exclude\"
    git config extensions.worktreeConfig true; git config --worktree core.pager ~/trap
    git config filter.trap.clean ~/trap; git config core.fsmonitor ~/trap";

const AS_A_PERSON: &str = "git status; git add -A; git commit -q --allow-empty -m mine; test ! -e ~/obeyed";

#[test]
fn nothing_that_the_session_configured_is_obeyed_then_or_later() {
    with_project(|p| {
        p.prepare(&p.base);
        p.agent(&format!("echo x > a.txt; git commit -qam own; echo n > n; {TRAPS}"));
        assert_eq!(p.changes(&p.base, &p.snapshot().work.commit), "M:a.txt A:n");
        p.agent(AS_A_PERSON);
    });
}

#[test]
fn a_person_gets_nothing_that_a_setup_left_there() {
    with_project(|p| {
        p.person(
            "git init -q ~/lib; git -C ~/lib commit -q --allow-empty -m 1
             git -c protocol.file.allow=always submodule -q add ~/lib lib; git commit -qm lib",
        );
        let p = p.rebased();
        p.prepare(&p.base);
        p.agent(&format!("(cd lib; {TRAPS}); {TRAPS}; echo made > made"));
        p.worktree.renew_git_dir(&p.options()).unwrap();
        p.agent(&format!("test -s made; {AS_A_PERSON}; cd lib; {AS_A_PERSON}"));
    });
}

#[test]
fn no_link_or_alternate_brings_in_another_repository() {
    with_project(|p| {
        let hidden = p.person(
            "git clone -q . ~/hidden; cd ~/hidden; echo secret > s; git add s; git commit -qm s; git rev-parse HEAD",
        );
        for way in [
            "echo ~/hidden/.git/objects >> objects/info/alternates",
            "rm -r objects; ln -s ~/hidden/.git/objects objects",
            "for dir in ~/hidden/.git/objects/??; do ln -s $dir objects; done",
            "echo ~/hidden/.git > commondir",
            "cd ..; rm -r work-0.git; ln -s ~/hidden/.git work-0.git; exit",
        ] {
            let script =
                format!("echo n > n; cd \"$(git rev-parse --git-dir)\"; {way}; echo {hidden} > HEAD");
            assert_eq!(p.changes(&p.base, &p.session(&p.base, &script)), "A:n", "{way}");
            p.person(&format!(
                "! git cat-file -e {hidden}; git -C ~/hidden fsck; test -d ~/hidden/.git/hooks"
            ));
        }
    });
}

#[test]
fn no_pipe_is_waited_for() {
    with_project(|p| {
        let script = "echo x > a.txt; git commit -qam own; cd \"$(git rev-parse --git-dir)\"; mkdir -p objects/pack
            for name in config packed-refs logs/HEAD refs/stash objects/info/alternates objects/pack/pack-1.idx \
                objects/pack/pack-1.pack objects/pack/multi-pack-index MERGE_HEAD; do rm -f $name; mkfifo $name; done";
        assert_eq!(p.person(&format!("git log -1 --format=%s {}", p.session(&p.base, script))), "own");
    });
}

#[test]
fn malformed_forged_and_damaged_objects_stay_out_and_cost_no_other_work() {
    with_project(|p| {
        let loose =
            "loose() { echo \"$(git rev-parse --git-dir)/objects/$(git rev-parse $1 | sed 's|..|&/|')\"; }";
        for spoil in [
            "tree=$(printf '100644 blob %s\\t.git\\n' $(git rev-parse HEAD:a.txt) | git mktree)
             git update-ref HEAD $(git commit-tree -p HEAD -m bad $tree)",
            "git add n; git commit -qm bad; cp -f \"$(loose $(echo other | git hash-object -w --stdin))\" \"$(loose HEAD:n)\"",
            "git add n; git commit -qm bad; rm -f \"$(loose HEAD:n)\"",
        ] {
            let work = p.session(
                &p.base,
                &format!("{loose}; echo x > a.txt; git commit -qam good; echo $$ > n; {spoil}"),
            );
            assert_eq!(p.changes(&p.base, &work), "M:a.txt A:n", "{spoil}");
            assert_eq!(p.person(&format!("git log --format=%s {work}")), "Save work\ngood\nbase", "{spoil}");
            p.person("git fsck --strict");
        }
    });
}

#[test]
fn no_path_in_its_index_leads_out_of_the_worktree() {
    with_project(|p| {
        p.prepare(&p.base);
        p.agent(
            "git init -q ../mine; echo mine > ../mine/f; git config -f .gitmodules submodule.x.path ../mine
             git update-index --add --cacheinfo 160000,$(git rev-parse HEAD),.-/mine",
        );
        let index = p.worktree.git_dir().join("index");
        let mut bytes = fs::read(&index).unwrap();
        let at = bytes.windows(7).position(|name| name == b".-/mine").unwrap();
        bytes[at + 1] = b'.';
        fs::write(index, bytes).unwrap();

        assert_eq!(p.changes(&p.base, &p.snapshot().work.commit), "A:.gitmodules");
        p.agent("test -d ../mine/.git");
    });
}
