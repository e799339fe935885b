//! The secrets that were found in a run's work. They stay secrets after their source has changed.
//!
//! A job's record says only where in the repository each one stands, so no value is written anywhere new.

use std::ops::Range;
use std::path::PathBuf;

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::mask::Secret;
use crate::disk;
use crate::git::{Oid, Repo};
use crate::job::JobDir;

/// Where a secret stands in a git object.
#[derive(Serialize, Deserialize)]
pub struct SecretPlace {
    pub name: String,
    pub source: String,
    pub object: Oid,
    pub bytes: Range<usize>,
}

/// In the run's folder, with a file for each job that has found any.
fn records(dir: &JobDir) -> PathBuf {
    dir.0.parent().unwrap_or(&dir.0).with_file_name("secrets-found")
}

pub fn remember(dir: &JobDir, places: &[SecretPlace]) -> Result<()> {
    let record = records(dir).join(dir.0.file_name().unwrap_or_default());
    disk::replace_durably(&record, disk::json(&places)?)
}

/// Those that any job of the run has found.
pub fn recall(dir: &JobDir, repo: &Repo) -> Vec<Secret> {
    let files = records(dir).read_dir().into_iter().flatten().flatten();
    let records = files.filter_map(|file| disk::read_json::<Vec<SecretPlace>>(&file.path()).ok());
    let read = |SecretPlace { name, source, object, bytes }| {
        let as_kind = |kind| repo.git().args(["cat-file", kind, object.as_str()]).run().ok();
        let contents = ["blob", "tree"].into_iter().find_map(as_kind)?.stdout;
        Some(Secret::new(&name, &source, String::from_utf8(contents.get(bytes)?.to_vec()).ok()?))
    };
    records.flatten().filter_map(read).collect()
}
