//! Many questions about one commit's files, each kind answered by one process.

use std::collections::BTreeMap;

use anyhow::{Context, Result};

use super::command::joined;
use super::id::Oid;
use super::listing::entries;
use super::repo::Repo;

/// A file or a symbolic link in a commit.
#[derive(Clone, Debug)]
pub struct Blob {
    pub id: Oid,
    pub is_link: bool,
}

impl Repo {
    /// A commit's files, by path.
    pub fn blobs(&self, commit: &Oid) -> Result<BTreeMap<String, Blob>> {
        let listing = self.listing(commit)?;
        let files = entries(&listing).filter(|entry| entry.is_file());
        Ok(files
            .map(|file| (file.name(), Blob { id: file.oid(), is_link: file.line.starts_with(b"12") }))
            .collect())
    }

    /// The contents of each blob, in order.
    pub fn contents(&self, blobs: &[&Blob]) -> Result<Vec<Vec<u8>>> {
        if blobs.is_empty() {
            return Ok(Vec::new());
        }
        let ids: String = blobs.iter().map(|blob| format!("{}\n", blob.id)).collect();
        let output = self.git().args(["cat-file", "--batch=%(objectsize)"]).input(ids).run()?.stdout;
        let mut rest = &output[..];
        let mut next = || {
            let (size, after) = rest.split_at(rest.iter().position(|&byte| byte == b'\n')?);
            let (contents, after) = after[1..].split_at_checked(str::from_utf8(size).ok()?.parse().ok()?)?;
            rest = after.get(1..)?;
            Some(contents.to_vec())
        };
        blobs
            .iter()
            .map(|blob| next().with_context(|| format!("the object {} is missing", blob.id)))
            .collect()
    }

    /// How a commit's attributes make a checkout of these paths differ from what is stored: `(path, attribute, value)`.
    pub fn rewrites(&self, commit: &Oid, paths: &[&str]) -> Result<Vec<(String, String, String)>> {
        // `check-attr --source` is newer than the oldest git that is supported.
        let dir = tempfile::tempdir()?;
        let git = || self.with_index(&dir.path().join("index"));
        git().args(["read-tree", commit.as_str()]).run()?;
        let attributes = ["eol", "filter", "ident", "working-tree-encoding"];
        let ask = git().args(["check-attr", "--cached", "--stdin", "-z"]).args(attributes);
        let answer = ask.input(joined(paths)).run()?;
        // A value may be empty, and `fields` would leave it out.
        let fields: Vec<_> = answer.stdout.split(|&byte| byte == 0).map(String::from_utf8_lossy).collect();
        let rewrites = fields.as_chunks().0.iter().filter(|[_, name, value]| {
            !matches!((&**name, &**value), (_, "unspecified" | "unset") | ("eol", "lf"))
        });
        Ok(rewrites
            .map(|[path, name, value]| (path.to_string(), name.to_string(), value.to_string()))
            .collect())
    }
}
