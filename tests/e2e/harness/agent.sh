#!/bin/sh
# shellcheck disable=SC2317 # The test's own script calls these functions.
# The scripted agent. A test's own script runs first and may end the session; otherwise each role does the plain thing.
#
#   $WHO     planner, subplanner:PATH, worker:PATH or verifier:TARGET (verifier: alone judges the result)
#   $N       which session of that $WHO this is, from 1
#   $PROMPT  the prompt, as a file
#   $STAGE   a directory outside the repository that the test and all sessions share

WHO=$ORCHESTRATE_ROLE
case $WHO in
verifier) WHO=$WHO:$ORCHESTRATE_TARGET ;;
worker | subplanner) WHO=$WHO:$ORCHESTRATE_TASK ;;
esac
prompts=$STAGE/prompts/$(echo "$WHO" | tr / .)
N=1
until (set -C && true >"$prompts.$N") 2>/dev/null || [ ! -e "$prompts.$N" ]; do N=$((N + 1)); done
PROMPT=$prompts.$N
cat >"$PROMPT"
echo "$WHO" >>"$STAGE/sessions"

# handoff STATUS [MORE], verdict WORD [MORE] and plan JSON each end the session.
handoff() {
    printf '## Status\n%s\n\n## What I did\nThe work of %s.\n\n%s\n' "$1" "$WHO" "${2-}" >"$ORCHESTRATE_OUTBOX/handoff.md"
    exit 0
}
verdict() {
    printf '## Verification\n%s\n\n%s\n' "$1" "${2-}" >"$ORCHESTRATE_OUTBOX/handoff.md"
    exit 0
}
plan() {
    printf '%s\n' "$1" >"$ORCHESTRATE_OUTBOX/plan.json"
    exit 0
}
# signal NAME and await NAME let sessions and the test wait for each other.
signal() { : >"$STAGE/signals/$1"; }
await() { until [ -e "$STAGE/signals/$1" ]; do [ -d "$STAGE" ] || exit 1; sleep 0.02; done; }
# in_repository ARGS runs git on the person's repository, where the run's own refs are.
in_repository() { git --git-dir "$(cat "$(git rev-parse --git-dir)/objects/info/alternates")/.." "$@"; }

# shellcheck source=/dev/null
. "$STAGE/script.sh"

case $ORCHESTRATE_ROLE in
verifier) verdict unit-test-verified ;;
worker) echo "$WHO" >"$(echo "$ORCHESTRATE_TASK" | tr / -).txt" ;;
esac
handoff success
