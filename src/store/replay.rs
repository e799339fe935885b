//! Reading a journal of any format, and telling a tail that never reached the disk from damage.

use std::fs::File;
use std::io::{BufRead, BufReader, Seek};
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use jiff::Timestamp;
use serde::Deserialize;
use serde_json::Value;

use super::format::{FORMAT_VERSION, v1, v2};
use crate::run::Changes;

/// The start of a journal's first line, which is the same in every format.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Header {
    pub format_version: u32,
    /// When the run was created.
    pub at: Timestamp,
}

pub struct ReadJournal {
    pub format_version: u32,
    /// The whole run.
    pub records: Changes,
    /// Of the lines that gave it. The rest of the file was never synced, so nothing was done on its word.
    pub length: u64,
}

/// Refuses a run that a newer version wrote.
pub fn header(path: &Path) -> Result<Header> {
    let read = || read_header(&mut BufReader::new(File::open(path)?));
    read().with_context(|| format!("cannot open {}", path.display()))
}

fn read_header(reader: &mut impl BufRead) -> Result<Header> {
    let mut line = Vec::new();
    reader.read_until(b'\n', &mut line)?;
    let header: Header =
        serde_json::from_slice(&line).context("its first line is damaged, or it is not a run's journal")?;
    ensure!(
        header.format_version <= FORMAT_VERSION,
        "it has format version {}, from a newer orchestrate, and this one reads up to {FORMAT_VERSION}. Upgrade \
             orchestrate; nothing was changed",
        header.format_version
    );
    Ok(header)
}

pub fn replay(path: &Path) -> Result<ReadJournal> {
    let read = || {
        let mut reader = BufReader::with_capacity(1 << 16, File::open(path)?);
        let format_version = read_header(&mut reader)?.format_version;
        reader.rewind()?;
        let (mut old, mut records) = (v1::ChangesV1::default(), Changes::default());
        let length = match format_version {
            1 => lines(reader, |line, _| old.read(line), v1::vouches_for)?,
            _ => lines(reader, |line, at| v2::read(line, at).map(|set| records.merge(set)), v2::vouches_for)?,
        };
        let records = if format_version == 1 { old.convert().context("it lacks records")? } else { records };
        anyhow::Ok(ReadJournal { format_version, records, length })
    };
    read().with_context(|| format!("cannot open {}", path.display()))
}

/// Gives each line and its offset to `take`, up to a torn one, and returns their length. A power cut can leave half a
/// last line, or zeros in place of lines that were not yet synced. Any other fault is damage, and so are zeros that a
/// later line vouches for.
fn lines(
    mut reader: impl BufRead,
    mut take: impl FnMut(&[u8], u64) -> serde_json::Result<()>,
    vouches_for: fn(&Value, u64) -> bool,
) -> Result<u64> {
    let (mut line, mut length, mut number) = (Vec::new(), 0, 0);
    loop {
        line.clear();
        number += 1;
        reader.read_until(b'\n', &mut line)?;
        let fault = match line.ends_with(b"\n").then(|| take(&line, length)) {
            None => return Ok(length),
            Some(Ok(())) => {
                length += line.len() as u64;
                continue;
            }
            Some(Err(error)) => error,
        };
        let has_zeros = line.contains(&0);
        let start = line.len();
        reader.read_to_end(&mut line)?;
        let mut later =
            line.split(|&byte| byte == 0 || byte == b'\n').filter_map(|it| serde_json::from_slice(it).ok());
        let is_torn = if has_zeros {
            !later.any(|it| vouches_for(&it, length))
        } else {
            !fault.is_data() && start == line.len()
        };
        if is_torn {
            return Ok(length);
        }
        bail!(
            "line {number} is damaged ({fault}), and the run went on from it. Nothing was changed. Restore the file \
             from a backup; the run's work is still under its refs"
        );
    }
}
