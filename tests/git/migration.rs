//! A slot that version 0.1 left, as a linked worktree with unsaved work, is saved whole.

use std::path::Path;

use orchestrate::git::SaveAs;

use crate::project::{Project, SAVE, WORK_REF, with_project};

/// The name that version 0.1 gave a path.
fn name_for(path: &Path) -> String {
    let parts: String = path.iter().map(|part| format!("{}/", part.display())).collect();
    let step = |hash: u64, byte| (hash ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3);
    format!("orchestrate-{:016x}", parts.bytes().fold(0xcbf2_9ce4_8422_2325, step))
}

/// Links a new worktree to `git_dir`, under the entry that version 0.1 would have made.
fn link(p: &Project, git_dir: &Path, worktree: &Path, commit: &str) {
    let (git_dir, name, worktree) = (git_dir.display(), name_for(worktree), worktree.display());
    p.person(&format!(
        "git --git-dir '{git_dir}' worktree add -q --lock --detach ~/{name} {commit}
         rm -rf '{worktree}'; mkdir -p \"$(dirname '{worktree}')\"; mv ~/{name} '{worktree}'
         git --git-dir '{git_dir}' worktree repair '{worktree}'"
    ));
}

/// The slot and its record, as that version wrote them.
fn old_slot(p: &Project) {
    link(p, p.repo.git_dir(), &p.slot, "HEAD");
    p.agent(&format!(
        r#"record=~/état/slots/work-0/git; mkdir -p $record
           cp -p "$(git rev-parse --git-path index)" $record; git ls-files --stage -z > $record/listing
           echo '{{"head":"{}","merging":null,"conflicts":[],"caches":[],"submodules":[]}}' > $record/tenancy.json
           echo '{{"made":{MADE},"edited":{MADE}}}' > $record/given.json; echo made | tee made > edited
           git config user.name Agent; git config user.email agent@example.com"#,
        p.base
    ));
}

/// That version's hash of a file that holds `made`.
const MADE: u64 = 8493369010599458119;

fn assert_unlinked(p: &Project) {
    assert_eq!(
        p.person("find .git -name 'orchestrate-*'; git fsck --no-dangling; git worktree list | wc -l").trim(),
        "1"
    );
}

#[test]
fn its_commits_index_and_files_are_saved_and_its_entry_goes() {
    with_project(|p| {
        old_slot(p);
        p.agent(
            "git commit -q --allow-empty -m left; git reset -q --hard HEAD~; git switch -qc topic
             echo x > a.txt; git commit -qam own; echo i > i.log; git add -f i.log; echo n > n; echo more >> edited",
        );
        for _ in 0..2 {
            assert_eq!(p.changes(&p.base, &p.snapshot().work.commit), "M:a.txt A:edited A:i.log A:n");
            let subjects =
                format!("git log --no-walk=unsorted --format=%s {WORK_REF}~ {WORK_REF}-abandoned~");
            assert_eq!(p.person(&subjects), "own\nleft");
            assert_unlinked(p);
        }
        assert_eq!(p.session(&p.base, "git status"), p.base);
    });
}

#[test]
fn so_is_the_work_inside_its_submodule() {
    with_project(|p| {
        p.person(
            "git init -q ~/lib; (cd ~/lib; echo 1 > f; git add f; git commit -qm 1)
             git config --global protocol.file.allow always; git submodule -q add ~/lib lib; git commit -qm lib",
        );
        let p = p.rebased();
        old_slot(&p);
        let store = p
            .repo
            .git_dir()
            .join("orchestrate-modules")
            .join(name_for(&p.slot))
            .join(name_for("lib".as_ref()));
        p.person(&format!("git clone -q --bare ~/lib '{}'", store.display()));
        link(&p, &store, &p.slot.join("lib"), "HEAD");
        p.agent(
            "cd lib; echo 2 > f; git -c user.name=A -c user.email=a@example.com commit -qam own; echo n > n",
        );

        let saved = p.snapshot_as(SaveAs { from: Some(&p.base), ..SAVE });

        assert_eq!(saved.refusals.len(), 1);
        assert_unlinked(&p);
        p.prepare(&saved.work.commit);
        assert_eq!(p.agent("cd lib; cat f n; git log -1 --format=%s HEAD~"), "2\nn\nown");
    });
}

#[test]
fn an_idle_one_loses_its_entry_when_it_is_used_again_or_removed() {
    with_project(|p| {
        old_slot(p);
        assert_eq!(p.session(&p.base, "git status"), p.base);
        assert_unlinked(p);
        p.worktree.remove().unwrap();
        old_slot(p);
        p.worktree.remove().unwrap();
        assert_unlinked(p);
    });
}
