//! Another repository as a place to exchange commits, and commits that carry a directory of files.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};

use super::command::joined;
use super::id::Oid;
use super::listing::{Entry, entries};
use super::repo::Repo;
use crate::text;

const SCHEMES: [&str; 5] = ["ssh", "https", "http", "git", "file"];

/// A remote that takes longer to list its refs is away, or its `ssh` waits for a password.
const LISTING: Duration = Duration::from_secs(60);

/// How many refs one push names, so that its command line fits.
const REFS_AT_ONCE: usize = 500;

/// An address that means the same on every machine, runs no helper program, and holds no secret.
#[derive(Clone, Debug)]
pub struct Remote(String);

/// A change to one of a remote's refs, made only if the ref is still at `from`. `None` is no ref.
pub struct Swap {
    pub name: String,
    pub from: Option<Oid>,
    pub to: Option<Oid>,
}

impl Remote {
    /// No error repeats the address, since it may hold a secret.
    pub fn parse(url: &str) -> Result<Remote> {
        let forms = "give an ssh://, https:// or git:// URL, `host:path`, or an absolute path";
        ensure!(
            !url.starts_with('-') && !url.contains(char::is_control),
            "the remote is no address; {forms}"
        );
        if url.starts_with('/') {
            return Ok(Remote(url.into()));
        }
        let Some((head, rest)) = url.split_once(':').filter(|(head, _)| !head.contains('/')) else {
            bail!("the remote is a name or a relative path, which means nothing on a node; {forms}");
        };
        let holds_secret = match rest.strip_prefix("//") {
            Some(rest) if SCHEMES.contains(&head) => {
                let login = rest.split('/').next().and_then(|authority| authority.rsplit_once('@'));
                // Over HTTP a token is often given as the user's name.
                rest.contains('?') || login.is_some_and(|(login, _)| head != "ssh" || login.contains(':'))
            }
            None if !rest.starts_with(':') => rest.split('/').next().is_some_and(|it| it.contains('@')),
            _ => bail!("the remote names a transport that is not allowed; {forms}"),
        };
        ensure!(
            !holds_secret,
            "the remote's URL holds a login, which would be written into every job's script; leave it out, and \
             give git an SSH key or a credential helper, here and on the nodes"
        );
        Ok(Remote(url.into()))
    }

    pub fn url(&self) -> &str {
        &self.0
    }

    /// The refs that match a glob, by full name.
    pub fn refs(&self, repo: &Repo, glob: &str) -> Result<BTreeMap<String, Oid>> {
        let list = repo.git().args(["ls-remote", "--refs", "--", &self.0, glob]).deadline(LISTING).run();
        let list = list.with_context(|| format!("cannot reach the remote {}", self.0))?.text();
        let pairs = list.lines().filter_map(|line| line.split_once('\t'));
        // Git also matches the glob against the tails of longer names.
        let pairs = pairs.filter(|(_, name)| name.starts_with(glob.trim_end_matches('*')));
        Ok(pairs.map(|(at, name)| (name.into(), Oid::new(at))).collect())
    }

    /// Brings the objects of these refs, and moves no ref.
    pub fn fetch(&self, repo: &Repo, names: &[String]) -> Result<()> {
        let fetch = repo.git().args(["fetch", "--quiet", "--no-tags", "--no-write-fetch-head", "--stdin"]);
        let fetch = fetch.args(["--no-recurse-submodules", "--update-shallow", "--", &self.0]);
        let fetched = fetch.input(names.join("\n") + "\n").run();
        fetched.map(drop).with_context(|| format!("cannot fetch from the remote {}", self.0))
    }

    /// Returns the refs that were refused, with the reason. One that is already where it should go is not refused,
    /// so a swap whose answer was lost can be repeated.
    pub fn swap(&self, repo: &Repo, swaps: &[Swap]) -> Result<BTreeMap<String, String>> {
        let mut refused = BTreeMap::new();
        for batch in swaps.chunks(REFS_AT_ONCE) {
            refused.extend(self.push(repo, batch)?);
        }
        Ok(refused)
    }

    fn push(&self, repo: &Repo, swaps: &[Swap]) -> Result<BTreeMap<String, String>> {
        let hex = |oid: &Option<Oid>| oid.as_ref().map(Oid::to_string).unwrap_or_default();
        let push = repo.git().args(["push", "--porcelain", "--no-verify", "--no-signed", "--no-follow-tags"]);
        let output = push
            .arg("--recurse-submodules=no")
            .args(swaps.iter().map(|swap| format!("--force-with-lease={}:{}", swap.name, hex(&swap.from))))
            .args(["--", &self.0])
            .args(swaps.iter().map(|swap| format!("{}:{}", hex(&swap.to), swap.name)))
            .attempt()?;
        let said = output.stderr.lines().filter_map(|line| line.strip_prefix("remote:")).collect::<String>();
        let refusal = |line: &str| {
            let (refspec, why) = line.strip_prefix("!\t")?.split_once('\t')?;
            // `[remote failure]` is a connection that broke, and no answer.
            let why = why.contains("rejected]").then(|| text::one_line(&format!("{why} {said}"), 400))?;
            Some((refspec.split_once(':')?.1.to_owned(), why))
        };
        let refused = output.text().lines().filter_map(refusal).collect::<BTreeMap<_, _>>();
        if refused.is_empty() && !output.succeeded() {
            return Err(output.error().context(format!("cannot push to the remote {}", self.0)));
        }
        Ok(refused)
    }
}

impl Repo {
    /// A commit that holds those entries of `dir` whose names are `wanted`, byte for byte.
    pub fn pack(&self, dir: &Path, wanted: fn(&str) -> bool, parents: &[Oid], subject: &str) -> Result<Oid> {
        Ok(self.commit(self.tree_of(dir, wanted)?, parents, subject)?.commit)
    }

    /// A commit that says something and holds nothing.
    pub fn remark(&self, parents: &[Oid], subject: &str) -> Result<Oid> {
        Ok(self.commit(self.git().arg("mktree").run()?.oid(), parents, subject)?.commit)
    }

    fn tree_of(&self, dir: &Path, wanted: fn(&str) -> bool) -> Result<Oid> {
        let (mut lines, mut files) = (Vec::new(), Vec::new());
        for entry in fs::read_dir(dir).with_context(|| format!("cannot read {}", dir.display()))? {
            let entry = entry?;
            let Some(name) = entry.file_name().into_string().ok().filter(|name| wanted(name)) else {
                continue;
            };
            if entry.file_type()?.is_dir() {
                lines.push(format!("040000 tree {}\t{name}", self.tree_of(&entry.path(), |_| true)?));
            } else {
                files.push(name);
            }
        }
        let hash = self.git().args(["hash-object", "-w", "--no-filters", "--"]);
        let blobs = hash.args(files.iter().map(|name| dir.join(name))).run()?.text();
        lines.extend(blobs.lines().zip(&files).map(|(blob, name)| format!("100644 blob {blob}\t{name}")));
        Ok(self.git().args(["mktree", "-z"]).input(joined(lines)).run()?.oid())
    }

    /// The files of a commit, by path.
    pub fn unpack(&self, commit: &Oid) -> Result<BTreeMap<String, Vec<u8>>> {
        let listing = self.listing(commit)?;
        entries(&listing)
            .filter(Entry::is_file)
            .map(|file| Ok((file.name(), self.blob(&file.oid())?)))
            .collect()
    }

    pub fn subject(&self, commit: &Oid) -> Result<String> {
        let list = self.git().args(["rev-list", "-1", "--no-commit-header", "--format=%s", commit.as_str()]);
        Ok(list.run()?.text())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_plain_addresses_are_remotes() {
        for url in
            ["/srv/a b.git", "git@host:a/b@c.git", "ssh://me@[::1]:22/a", "https://host/a@b", "file:///a"]
        {
            assert!(Remote::parse(url).is_ok(), "{url}");
        }
        for url in ["", "origin", "../a:b", "--upload-pack=x:y", "ext::sh -c x", "fd::3", "s3://a", "/a\nb"] {
            assert!(Remote::parse(url).is_err(), "{url}");
        }
    }

    #[test]
    fn a_login_in_the_address_is_refused_and_not_repeated() {
        let urls =
            ["https://me:hush@host/a", "https://hush@host/a", "ssh://me:hush@host/a", "me:hush@host:a"];
        for url in urls.into_iter().chain(["https://host/a?token=hush"]) {
            let error = Remote::parse(url).unwrap_err().to_string();
            assert!(error.contains("holds a login") && !error.contains("hush"), "{url}: {error}");
        }
    }

    #[test]
    fn of_two_swaps_from_one_commit_only_the_first_is_made_and_it_can_be_repeated() {
        let dir = tempfile::tempdir().unwrap();
        let remote = Remote::parse(dir.path().join("remote").to_str().unwrap()).unwrap();
        let [_, repo] = ["remote", "here"]
            .map(|name| Repo::ensure_bare(&dir.path().join(name), remote.url(), &Oid::new("")).unwrap());
        let order = repo.remark(&[], "order").unwrap();
        let [first, second] = ["1", "2"].map(|it| repo.remark(std::slice::from_ref(&order), it).unwrap());
        let is_made = |from: Option<&Oid>, to: &Oid| {
            let swap = Swap { name: "refs/jobs/a".into(), from: from.cloned(), to: Some(to.clone()) };
            remote.swap(&repo, &[swap]).unwrap().is_empty()
        };

        assert!(is_made(None, &order));
        assert_eq!([&first, &second, &first].map(|to| is_made(Some(&order), to)), [true, false, true]);
        assert_eq!(remote.refs(&repo, "refs/jobs/*").unwrap()["refs/jobs/a"], first);
    }
}
