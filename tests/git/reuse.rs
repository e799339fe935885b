//! A slot keeps its caches between tenants, and nothing else.

use std::fs;

use orchestrate::git::SlotOptions;

use crate::project::with_project;

#[test]
fn only_caches_survive() {
    with_project(|p| {
        let start = p.commit(&p.base, "mkdir -p packages/a; echo '{}' > packages/a/package.json").commit;
        p.person("echo target >> .git/info/exclude");
        let declared = ["out/cache/".to_owned(), ".ccache".to_owned()];
        let options = SlotOptions { caches: &declared, ..p.options() };
        p.worktree.prepare(&start, None, &options).unwrap();
        p.agent(
            "for d in target packages/a/node_modules new/node_modules src/__pycache__ out out/cache src/.ccache; do
               mkdir -p $d; echo x > $d/x
             done
             mkdir empty; echo x > .env; echo x > src/x.log",
        );
        p.worktree.prepare(&start, None, &options).unwrap();
        let expected = ".gitignore a.txt out/cache/x packages/a/node_modules/x packages/a/package.json \
                        src/.ccache/x src/b.txt target/x";
        assert_eq!(p.files(), expected);
        p.worktree.prepare(&p.base, None, &options).unwrap();
        assert_eq!(p.files(), ".gitignore a.txt out/cache/x src/.ccache/x src/b.txt target/x");
    });
}

#[test]
fn a_cache_goes_when_the_commit_has_files_in_its_place() {
    with_project(|p| {
        p.session(&p.base, "mkdir target; echo x > target/old");
        p.prepare(&p.commit(&p.base, "mkdir target; echo x > target/tracked").commit);
        assert_eq!(p.files(), ".gitignore a.txt src/b.txt target/tracked");
    });
}

#[test]
fn build_tools_see_which_files_changed() {
    with_project(|p| {
        p.person("echo target >> .git/info/exclude");
        let modified = |name| fs::metadata(p.slot.join(name)).unwrap().modified().unwrap();
        p.prepare(&p.base);
        let first = modified("src/b.txt");
        // The session builds from an edit, and then puts the old file back with an old time.
        p.agent(
            "echo x > a.txt; mkdir target; touch target/built; echo a > a.txt; touch -t 200001010000 a.txt",
        );
        p.snapshot();
        p.prepare(&p.base);
        assert_eq!(modified("src/b.txt"), first);
        assert!(modified("a.txt") >= modified("target/built"));
    });
}

#[test]
fn permissions_that_git_does_not_track_are_reset() {
    with_project(|p| {
        p.session(&p.base, "chmod a-w a.txt src");
        p.session(&p.base, "echo x > a.txt; echo n > src/n");
    });
}

#[test]
fn a_renamed_directory_does_not_pass_for_the_one_it_replaced() {
    with_project(|p| {
        let start = p.commit(&p.base, "mkdir lib; echo l > lib/b.txt").commit;
        p.session(&start, "rm -r src; mv lib src");
        p.prepare(&start);
        assert_eq!(p.agent("cat src/b.txt lib/b.txt"), "b\nl");
    });
}

#[test]
fn new_attributes_reach_unchanged_files() {
    with_project(|p| {
        p.prepare(&p.base);
        p.prepare(&p.commit(&p.base, "echo '*.txt text eol=crlf' > .gitattributes").commit);
        assert_eq!(fs::read(p.slot.join("a.txt")).unwrap(), b"a\r\n");
    });
}

#[test]
fn no_link_is_followed_out_of_the_slot() {
    with_project(|p| {
        p.session(&p.base, "mkdir ~/outside; echo mine > ~/outside/b.txt; rm -r src; ln -s ~/outside src");
        p.session(&p.base, "rm -rf \"$PWD\"; ln -s ~/outside \"$PWD\"");
        p.prepare(&p.base);
        p.worktree.remove().unwrap();
        assert_eq!(p.person("ls -A ~/outside; cat ~/outside/b.txt"), "b.txt\nmine");
    });
}

#[test]
fn tracked_finds_names_at_any_depth() {
    with_project(|p| {
        p.prepare(&p.commit(&p.base, "echo x > b.txt; echo x > web.txt").commit);
        let found = p.worktree.tracked(&["b.txt"]).unwrap();
        assert_eq!(found.iter().map(|(path, _)| path.as_str()).collect::<Vec<_>>(), ["b.txt", "src/b.txt"]);
        assert_eq!(found[1].1.as_str(), p.person("git rev-parse HEAD:src/b.txt"));
    });
}

#[test]
fn removal_leaves_nothing() {
    with_project(|p| {
        p.session(&p.base, "mkdir -p target/d; touch target/d/x; chmod -R a-w .");
        p.worktree.remove().unwrap();
        p.worktree.remove().unwrap();
        assert_eq!(p.person("git worktree list | wc -l").trim(), "1");
        assert_eq!(p.person("find ~/état -mindepth 2; find .git -name 'orchestrate-*'"), "");
    });
}
