#!/bin/sh
# The demo's scripted agent. It stands where a model would, on the same terms as any `--agent-cmd`.
#
# Its plans and edits are fixed, and two of the edits have a bug. Its verdicts are not fixed: it runs the code.
# It keeps no state, and tells from the files in its worktree how far the run has come.
# shellcheck disable=SC2016 # Backticks in single quotes are Markdown.
set -eu
sleep "$1"
export LEDGER=tests/march.tsv

plan() { tee "$ORCHESTRATE_OUTBOX/plan.json"; }

# handoff WHAT-I-DID [VERIFICATION [FOLLOW-UP]]
handoff() {
    {
        printf '## Status\nsuccess\n\n## What I did\n%s\n\n' "$1"
        printf '## Verification\n%s\n' "${2:-"\`sh test.sh\`: $(sh test.sh)."}"
        [ -z "${3-}" ] || printf '\n## Suggested follow-ups\n- %s\n' "$3"
    } | tee "$ORCHESTRATE_OUTBOX/handoff.md"
}

# judge CRITERION COMMAND EXPECTED adds a finding to the verdict.
verdict=live-ui-verified commands='' findings=''
judge() {
    got=$(sh -c "$2" 2>&1) || true
    commands="$commands    $2
"
    if [ "$got" = "$3" ]; then
        findings="$findings- PASS: $1: it printed \`$got\`.
"
    else
        verdict=verifier-failed
        findings="$findings- FAIL: $1: it printed \`$got\`, not \`$3\`.
"
    fi
}

plan_the_goal() {
    plan <<'EOF'
{
  "summary": "The export and the reports share no file, so they go side by side. The reports need their own plan.",
  "acceptanceCriteria": [
    "`spend total` and `spend by-category` are exact to the cent",
    "`spend export` prints valid CSV, whatever a note holds",
    "The README shows every command"
  ],
  "tasks": [
    {
      "name": "export", "type": "worker", "scopedGoal": "Export the ledger as CSV",
      "acceptance": ["A header comes first", "A note with a comma stays one field"],
      "pathsAllowed": ["commands/export.sh", "tests/export.*"]
    },
    {
      "name": "reports", "type": "subplanner", "scopedGoal": "Report the total, and totals by category",
      "acceptance": ["Both reports are exact to the cent"],
      "pathsAllowed": ["lib", "tests/money.sh", "*/total.sh", "*/by-category.sh"]
    }
  ]
}
EOF
}

plan_the_reports() {
    plan <<'EOF'
{
  "summary": "sh has only whole numbers, so both reports need cents. That lands first, and then they go side by side.",
  "tasks": [
    {
      "name": "money", "type": "worker", "scopedGoal": "Convert between amounts and cents",
      "brief": "Write `cents AMOUNT` and `amount CENTS` in lib/money.sh.",
      "pathsAllowed": ["lib/money.sh", "tests/money.sh"], "checks": ["sh test.sh"]
    },
    {
      "name": "total", "type": "worker", "scopedGoal": "Print the total of all expenses",
      "dependsOn": ["money"], "pathsAllowed": ["commands/total.sh", "tests/total.sh"]
    },
    {
      "name": "by-category", "type": "worker", "scopedGoal": "Print a total for each category",
      "dependsOn": ["money"], "pathsAllowed": ["commands/by-category.sh", "tests/by-category.sh"]
    }
  ]
}
EOF
}

plan_the_docs() {
    plan <<'EOF'
{
  "tasks": [
    { "name": "docs", "type": "worker", "scopedGoal": "Show the new commands in the README", "pathsAllowed": ["README.md"] }
  ],
  "decisions": [
    {
      "decision": "Document all three commands in one last task",
      "reason": "Both handoffs say that the README is behind, and two tasks would have clashed in it",
      "undo": "Revert its commit"
    }
  ]
}
EOF
}

write_export() {
    cat >commands/export.sh <<'EOF'
echo date,amount,category,note
tr '\t' , <"$LEDGER"
EOF
    cat >tests/export.sh <<'EOF'
expect './spend export | head -n 1' 'date,amount,category,note'
expect './spend export | tail -n 1' '2026-03-09,31.00,books,Atlas'
EOF
    handoff 'Added `spend export`, which prints a header and a row for each expense.'
}

mend_export() {
    cat >commands/export.sh <<'EOF'
field() {
    case $1 in
    *[,\"]*) printf '"%s"' "$(printf %s "$1" | sed 's/"/""/g')" ;;
    *) printf %s "$1" ;;
    esac
}

echo date,amount,category,note
while IFS=$TAB read -r date amount category note; do
    printf '%s,%s,%s,%s\n' "$date" "$amount" "$(field "$category")" "$(field "$note")"
done <"$LEDGER"
EOF
    printf '2026-04-01\t9.00\tbooks\t"Dune", used\n' >tests/export.tsv
    cat >>tests/export.sh <<'EOF'
expect 'LEDGER=tests/export.tsv ./spend export | tail -n 1' '2026-04-01,9.00,books,"""Dune"", used"'
EOF
    handoff 'Added `spend export`. A field with a comma or a quote is quoted, as RFC 4180 asks, and a test covers both.' \
        '' 'The README does not show `spend export`. It is outside my lane.'
}

write_money() {
    mkdir -p lib
    cat >lib/money.sh <<'EOF'
cents() { echo $((${1%.*} * 100 + ${1#*.})); }
amount() { printf '%d.%02d\n' $(($1 / 100)) $(($1 % 100)); }
EOF
    cat >tests/money.sh <<'EOF'
expect '. ./lib/money.sh; cents 12.50' 1250
expect '. ./lib/money.sh; cents 4.08' 408
expect '. ./lib/money.sh; amount 1205' 12.05
EOF
    handoff 'Added `cents` and `amount` in lib/money.sh, with tests.' 'It is plain arithmetic, so the tests should pass.'
}

mend_money() {
    cat >lib/money.sh <<'EOF'
# sh reads a number with a leading zero as octal, so 08 is read as 108 - 100.
cents() { echo $((${1%.*} * 100 + 1${1#*.} - 100)); }
amount() { printf '%d.%02d\n' $(($1 / 100)) $(($1 % 100)); }
EOF
    handoff 'Added `cents` and `amount` in lib/money.sh. `cents` keeps sh from reading the 08 of 4.08 as octal.'
}

write_total() {
    cat >commands/total.sh <<'EOF'
. "$ROOT/lib/money.sh"
sum=0
while IFS=$TAB read -r _ spent _; do sum=$((sum + $(cents "$spent"))); done <"$LEDGER"
amount $sum
EOF
    echo "expect './spend total' 50.48" >tests/total.sh
    handoff 'Added `spend total`, which adds in cents and so never rounds.'
}

write_by_category() {
    cat >commands/by-category.sh <<'EOF'
. "$ROOT/lib/money.sh"
cut -f 3 "$LEDGER" | sort -u | while read -r name; do
    sum=0
    while IFS=$TAB read -r _ spent category _; do
        [ "$category" != "$name" ] || sum=$((sum + $(cents "$spent")))
    done <"$LEDGER"
    printf '%s %s\n' "$name" "$(amount $sum)"
done
EOF
    echo "expect './spend by-category | grep food' 'food 16.58'" >tests/by-category.sh
    handoff 'Added `spend by-category`, which prints a line for each category, sorted by name.'
}

write_docs() {
    cat >>README.md <<'EOF'

## Reports

    ./spend total                     # all that was spent
    ./spend by-category               # a total for each category
    ./spend export >march.csv         # for a spreadsheet
EOF
    handoff 'Added a section on reports to the README, with a line for each new command.'
}

judge_export() {
    judge 'A header comes first' './spend export | head -n 1' 'date,amount,category,note'
    judge 'A note with a comma stays one field' \
        'export LEDGER=try.tsv; ./spend add 3.20 food "Tea, milk"; ./spend export | tail -n 1 | cut -d, -f2-' \
        '3.20,food,"Tea, milk"'
}
judge_money() { judge 'An amount survives the trip to cents' '. ./lib/money.sh; amount "$(cents 0.09)"' 0.09; }
judge_total() { judge 'The total is exact' './spend total' 50.48; }
judge_by_category() { judge 'A category adds up' './spend by-category | grep food' 'food 16.58'; }
judge_reports() { judge "$1" 'echo $(./spend total) $(./spend by-category | grep food)' '50.48 food 16.58'; }
judge_docs() { judge 'The README shows every command' 'grep -c "^    ./spend" README.md' 5; }

case $ORCHESTRATE_ROLE:$ORCHESTRATE_TASK in
planner:)
    if [ ! -e commands/export.sh ]; then
        plan_the_goal
    elif ! grep -q export README.md; then
        plan_the_docs
    else
        handoff '`spend` has three new commands: `total`, `by-category` and `export`. Each has tests and is in the README.'
    fi
    ;;
subplanner:reports)
    if [ ! -e lib/money.sh ]; then
        plan_the_reports
    else
        handoff 'Added `spend total` and `spend by-category`. Both count in cents, through lib/money.sh.' \
            '' 'The README shows neither report.'
    fi
    ;;
worker:export) if [ -e commands/export.sh ]; then mend_export; else write_export; fi ;;
worker:reports/money) if [ -e lib/money.sh ]; then mend_money; else write_money; fi ;;
worker:reports/total) write_total ;;
worker:reports/by-category) write_by_category ;;
worker:docs) write_docs ;;
verifier:*)
    case $ORCHESTRATE_TARGET in
    export) judge_export ;;
    reports/money) judge_money ;;
    reports/total) judge_total ;;
    reports/by-category) judge_by_category ;;
    reports) judge_reports 'Both reports are exact to the cent' ;;
    docs) judge_docs ;;
    '')
        judge_reports '`spend total` and `spend by-category` are exact to the cent'
        judge '`spend export` prints valid CSV, whatever a note holds' \
            'export LEDGER=try.tsv; ./spend add 1.00 food "Tea, milk"; ./spend export | tail -n 1 | cut -d, -f4-' \
            '"Tea, milk"'
        judge_docs
        ;;
    esac
    rm -f try.tsv
    printf '## Verification\n%s\n\n## Execution\n%s\n## Findings\n%s' "$verdict" "$commands" "$findings" |
        tee "$ORCHESTRATE_OUTBOX/handoff.md"
    ;;
esac
