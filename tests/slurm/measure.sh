#!/bin/sh
# Usage: tests/slurm/cluster.sh sh tests/slurm/measure.sh /path/to/orchestrate
#
# Prints the figures of docs/slurm.md. The agent writes one file and its handoff, so all the time is overhead.
set -eu
binary=$1
export HOME="$CLUSTER/home" GIT_CONFIG_NOSYSTEM=1
# shellcheck disable=SC2016 # The session expands these.
agent='echo x >"$ORCHESTRATE_TASK"; printf "## Status\nsuccess\n" >"$ORCHESTRATE_OUTBOX/handoff.md"'

# start NAME COUNT chained|free ARGS... starts a run in a new repository, with a new remote.
start() {
    mkdir -p "$HOME/$1" && cd "$HOME/$1"
    git init -q && git init -q --bare ../"$1".git
    git -c user.name=A -c user.email=a@example.com commit -q --allow-empty -m Base
    remote=$HOME/$1.git tasks='' needs=''
    for number in $(seq "$2"); do
        tasks="$tasks${tasks:+,}{\"name\":\"w$number\",\"type\":\"worker\",\"scopedGoal\":\"x\",\"dependsOn\":[$needs]}"
        [ "$3" = free ] || needs="\"w$number\""
    done
    echo "{\"goal\":\"x\",\"rootSlug\":\"$1\",\"tasks\":[$tasks]}" >../plan.json
    shift 3
    "$binary" run --plan ../plan.json --no-replan --verifiers planned --no-sandbox --max-sessions 2000 \
        --agent-cmd "$agent" --executor slurm --remote "$remote" --detach "$@" >/dev/null 2>&1
}
timed() {
    label=$1 since=$(date +%s%N)
    shift
    "$@" >/dev/null 2>&1
    echo "$label: $((($(date +%s%N) - since) / 1000000)) ms"
}
await_queued() {
    until [ "$(squeue --noheader --states=PENDING | wc -l)" = "$1" ]; do sleep 1; done
}

start chain 10 chained
timed "10 workers, one after another" "$binary" wait
start checked 10 chained --check true
timed "the same, with a check on each merge" "$binary" wait
start wide 100 free --jobs 100 --check true
timed "100 workers at once, with a check" "$binary" wait
echo "their remote: $(git -C "$remote" for-each-ref | wc -l) refs, $(du -sk --apparent-size "$remote/objects" | cut -f1) KiB"

scontrol update PartitionName=agents State=DOWN
start queue 1000 free --jobs 1000
timed "queueing 1,000 jobs" await_queued 1000
timed "one squeue" squeue --me --all --states=all
timed "one ls-remote" git ls-remote "$remote"
echo "the list of refs: $(git ls-remote "$remote" | wc -c) bytes"
echo "the engine's memory: $(ps -o rss= -o args= -e | awk '/ engine/ && !/awk/ { print $1 }') KiB"
"$binary" andon raise >/dev/null
timed "withdrawing them" await_queued 0
"$binary" stop >/dev/null
