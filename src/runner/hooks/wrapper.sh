# shellcheck shell=sh disable=SC1091,SC2154
# Stands ahead of $orchestrate_tool on PATH.

# It leaves PATH first: a version manager's shim looks there too, and the two would call each other for ever.
orchestrate_own=:$orchestrate_hooks/wrappers/$orchestrate_tool:
orchestrate_path=:$PATH:
while [ "${orchestrate_path#*"$orchestrate_own"}" != "$orchestrate_path" ]; do
    orchestrate_path=${orchestrate_path%%"$orchestrate_own"*}:${orchestrate_path#*"$orchestrate_own"}
done
orchestrate_path=${orchestrate_path#:}
PATH=${orchestrate_path%:}

if [ -z "${ORCHESTRATE_IN_TEST-}" ]; then
    case $orchestrate_tool in
    cargo | go) exec "$orchestrate_hooks/orchestrate" wrap "$orchestrate_hooks" "$orchestrate_tool" -- "$@" ;;
    # As in `PYTHONPATH=src pytest`, the command may have replaced the variable.
    *) . "$orchestrate_hooks/variables.sh" ;;
    esac
fi
exec "$orchestrate_tool" "$@"
