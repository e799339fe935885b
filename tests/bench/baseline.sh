#!/bin/sh
# What a person would write by hand: for each task in turn, a worktree, the agent, a commit and a merge.
# Usage: baseline.sh TASKS AGENT
set -e
export ORCHESTRATE_OUTBOX="$STAGE"
number=0
while [ "$number" -lt "$1" ]; do
    export ORCHESTRATE_TASK="t$number"
    git worktree add -q -b "$ORCHESTRATE_TASK" "$STAGE/worktree"
    (cd "$STAGE/worktree" && sh -c "$2" && git add -A && git commit -q -m "$ORCHESTRATE_TASK")
    git merge -q --no-edit "$ORCHESTRATE_TASK"
    git worktree remove "$STAGE/worktree"
    number=$((number + 1))
done
