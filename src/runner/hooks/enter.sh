# shellcheck shell=sh disable=SC1091,SC2154
# Read by a check's shell before its command, with $orchestrate_hooks set.

unset ORCHESTRATE_IN_TEST ORCHESTRATE_HOLD_BACK
. "$orchestrate_hooks/variables.sh"
# A script may ask which tools there are, so one that is missing gets no wrapper.
for orchestrate_wrapper in "$orchestrate_hooks"/wrappers/*; do
    if command -v "${orchestrate_wrapper##*/}" >/dev/null; then
        PATH=$orchestrate_wrapper:$PATH
    fi
done
# The programs of the worktree's own virtual environment may be started by their paths, past any wrapper.
for orchestrate_site in .venv/lib/python*/site-packages venv/lib/python*/site-packages; do
    if [ -w "$orchestrate_site" ] && [ ! -L "${orchestrate_site%%/*}" ]; then
        printf '%s\n' "$orchestrate_hooks/python" >"$orchestrate_site/orchestrate-pytest.pth"
    fi
done
