//! The project's `commit-msg` hook, on the message with which a worker's task would land.

use super::job::ActiveJob;
use crate::forge;
use crate::handoff::{Handoff, Status};
use crate::job::CommitHook;
use crate::text::{one_line, shell_path, shell_word};

/// Why the hook refuses the message, if it does. A hook that cannot be started in the sandbox judges nothing.
pub fn refusal(job: &ActiveJob, hook: &CommitHook, handoff: &str) -> Option<String> {
    let handoff = Handoff::parse(handoff);
    if handoff.status() != Ok(Status::Success) || handoff.section("No change").is_some() {
        return None;
    }
    let (subject, body) = handoff.commit_words(&hook.subject);
    let message = shell_word(&forge::commit_message(&subject, &body, &hook.trailers));
    let script = format!(
        "file=$TMPDIR/COMMIT_EDITMSG; printf '%s\\n' {message} >\"$file\" && {} \"$file\"\n\
         code=$?; case $code in 126 | 127) ;; *) exit $code ;; esac",
        shell_path(&hook.program)
    );
    let said = job.run_confined(&script).unwrap_or_else(|error| Some(format!("{error:#}")))?;
    Some(format!(
        "the project's commit-msg hook refuses the message with the subject \"{}\". Give one that it accepts under \
         `## Commit message` in your handoff. It says: {}",
        one_line(&subject, 300),
        one_line(&said, 1_500)
    ))
}
