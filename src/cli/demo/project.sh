#!/bin/sh
# Makes the demo's project in the current directory: `spend`, a small expense log written in sh.
set -eu
mkdir commands tests

cat >README.md <<'EOF'
# spend

An expense log for the terminal. The ledger is `spend.tsv`, or the file that `LEDGER` names.

    ./spend add 12.50 food "Lunch"    # record an expense, dated today
    ./spend list                      # show them all

Each command is a file in `commands/`. `sh test.sh` runs the tests.
EOF

cat >spend <<'EOF'
#!/bin/sh
# A line of the ledger holds a date, an amount, a category and a note, with tabs between them.
set -eu
ROOT=$(dirname "$0") LEDGER=${LEDGER:-spend.tsv} TAB=$(printf '\t')
command=$ROOT/commands/${1:-list}.sh
[ -f "$command" ] || { echo "spend: there is no command $1" >&2; exit 2; }
[ $# = 0 ] || shift
. "$command"
EOF
chmod +x spend

cat >commands/add.sh <<'EOF'
case ${1-} in
*[0-9].[0-9][0-9]) printf '%s\t%s\t%s\t%s\n' "$(date +%Y-%m-%d)" "$1" "$2" "${3-}" >>"$LEDGER" ;;
*) echo "spend: write the amount like 12.50" >&2; exit 2 ;;
esac
EOF

cat >commands/list.sh <<'EOF'
while IFS=$TAB read -r date amount category note; do
    printf '%s %8s  %-8s %s\n' "$date" "$amount" "$category" "$note"
done <"$LEDGER"
EOF

printf '%s\t%s\t%s\t%s\n' \
    2026-03-02 12.50 food Lunch \
    2026-03-02 2.90 travel Bus \
    2026-03-05 4.08 food Coffee \
    2026-03-09 31.00 books Atlas >tests/march.tsv

cat >tests/list.sh <<'EOF'
expect './spend list | tail -n 1' '2026-03-09    31.00  books    Atlas'
expect './spend add twelve food' 'spend: write the amount like 12.50'
EOF

cat >test.sh <<'EOF'
#!/bin/sh
export LEDGER=tests/march.tsv
passed=0 failed=0

# expect COMMAND OUTPUT
expect() {
    got=$(sh -c "$1" 2>&1)
    if [ "$got" = "$2" ]; then
        passed=$((passed + 1))
    else
        failed=$((failed + 1))
        printf 'FAILED %s\n  expected: %s\n  got:      %s\n' "$1" "$2" "$got"
    fi
}

for file in tests/*.sh; do . "./$file"; done
echo "$passed passed, $failed failed"
[ $failed = 0 ]
EOF

cat >orchestrate.toml <<'EOF'
checks = ["sh test.sh"]

# The demo needs next to no disk, and a temporary directory may be small.
min_free_mb = 0
EOF

git init -q -b main
git config user.name "orchestrate demo"
git config user.email demo@localhost
git add -A
git commit -q -m "Record and list expenses"
