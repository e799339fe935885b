//! The handoff that the engine writes for a session that ended without one.

use crate::text::{one_line, printable, tail};

const OUTPUT_LIMIT: usize = 4000;

/// A `blocked` handoff that says why the session ended, where its work is, and what it printed last.
pub fn failure(task: &str, reason: &str, output_tail: &str, work_ref: Option<&str>) -> String {
    let who =
        if task.is_empty() { "the root planner".to_owned() } else { format!("`{}`", one_line(task, 400)) };
    let work = match work_ref {
        Some(name) => format!("Its work so far is kept at `{}`.", one_line(name, 600)),
        None => "It left no changes.".to_owned(),
    };
    let mut text = format!(
        "## Status\nblocked\n\n## Notes\nThe engine wrote this handoff, because the session of {who} left none \
         that counts.\n\nReason: {}\n\n{work}\n",
        one_line(reason, 1000)
    );
    let output = printable(output_tail);
    if !output.trim().is_empty() {
        text += &format!("\n## End of its output\n{}\n", fence(tail(&output, OUTPUT_LIMIT)));
    }
    text
}

/// The text in a code fence that it cannot close. There is no line break after the fence.
pub fn fence(text: &str) -> String {
    let longest = text.split(|c| c != '`').map(str::len).max().unwrap_or(0);
    let marks = "`".repeat(longest.max(2) + 1);
    format!("{marks}\n{}\n{marks}", text.trim_end_matches(['\n', '\r']))
}
